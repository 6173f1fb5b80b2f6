//! The forms that work on registers alone.

use super::form::{Bound, Form, expand, register};
use super::operands::Operand;

/// A pattern of spellings, then the result and the operands. `T` is the spelling's last type, `S` the one before
/// it and `W` twice as wide as `T`; `#` is a count, and anything else is a type.
#[rustfmt::skip]
const EXACT: &[(&str, &str)] = &[
    ("<add|sub|min|max|div|rem>.<s|u><16|32|64>", "T T T"),
    ("<add|sub>.sat.s32", "T T T"),
    ("<abs|neg>.s<16|32|64>", "T T"),
    ("mul.<lo|hi>.<s|u><16|32|64>", "T T T"),
    ("mul.wide.<s|u><16|32>", "W T T"),
    ("<mad.lo|mad.hi|sad>.<s|u><16|32|64>", "T T T T"),
    ("mad.wide.<s|u><16|32>", "W T T W"),
    ("mad.hi.sat.s32", "T T T T"),
    ("mul24.<lo|hi>.<s|u>32", "T T T"),
    ("mad24.<lo|hi>.<s|u>32", "T T T T"),
    ("<dp4a|dp2a.lo|dp2a.hi>.<s|u>32.<s|u>32", "T T T T"),
    ("<and|or|xor>.<pred|b16|b32|b64>", "T T T"),
    ("<not|mov>.<pred|b16|b32|b64>", "T T"),
    ("cnot.b<16|32|64>", "T T"),
    ("<shl.b|shr.b|shr.u|shr.s><16|32|64>", "T T #"),
    ("shf.<l|r>.<clamp|wrap>.b32", "T T T #"),
    ("<popc|clz>.b<32|64>", "b32 T"),
    ("brev.b<32|64>", "T T"),
    ("bfind<|.shiftamt>.<s|u><32|64>", "b32 T"),
    ("bfe.<s|u><32|64>", "T T # #"),
    ("bfi.b<32|64>", "T T T # #"),
    ("szext.<clamp|wrap>.<s|u>32", "T T #"),
    ("bmsk.<clamp|wrap>.b32", "T # #"),
    ("prmt.b32<|.f4e|.b4e|.rc8|.ecl|.ecr|.rc16>", "T T T T"),

    ("<add|sub|mul><|.rn|.rz|.rm|.rp><.f64|.f32|.ftz.f32|.sat.f32|.ftz.sat.f32>", "T T T"),
    ("<fma|mad>.<rn|rz|rm|rp><.f64|.f32|.ftz.f32|.sat.f32|.ftz.sat.f32>", "T T T T"),
    ("div.<rn|rz|rm|rp><.f64|.f32|.ftz.f32>", "T T T"),
    ("<rcp|sqrt>.<rn|rz|rm|rp><.f64|.f32|.ftz.f32>", "T T"),
    ("<abs|neg>.<f64|f32|ftz.f32|f16|ftz.f16|f16x2|ftz.f16x2|bf16|bf16x2>", "T T"),
    ("<min|max>.f64", "T T T"),
    ("<min|max><|.ftz><|.NaN>.<f32|f16|f16x2>", "T T T"),
    ("<min|max><|.NaN>.<bf16|bf16x2>", "T T T"),
    ("copysign.<f32|f64>", "T T T"),
    ("<add|sub|mul><|.rn><|.ftz><|.sat>.<f16|f16x2>", "T T T"),
    ("fma.rn<|.ftz><|.sat|.relu>.<f16|f16x2>", "T T T T"),
    ("fma.rn<|.relu>.<bf16|bf16x2>", "T T T T"),
    ("testp.<finite|infinite|number|notanumber|normal|subnormal>.<f32|f64>", "pred T"),

    ("setp.<eq|ne|lt|le|gt|ge>.<s|u><16|32|64>", "pred T T"),
    ("setp.<eq|ne>.b<16|32|64>", "pred T T"),
    ("setp.<lo|ls|hi|hs>.u<16|32|64>", "pred T T"),
    ("setp.<eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan>.<f64|f32|ftz.f32|f16|ftz.f16>", "pred T T"),
    ("setp.lt.<and|or|xor>.<s32|f32>", "pred T T pred"),
    ("set.<eq|lt|ge>.<u32|s32|f32>.<s16|u32|s64|f32|f64>", "S T T"),
    ("set.<eq|gt|leu|nan>.<f16.f16|f16.f32|u16.f16|u32.f16|f16x2.f16x2|u32.f16x2>", "S T T"),
    ("set.gt.<and|or|xor>.u32.f32", "S T T pred"),
    ("selp.<b16|s32|u64|f32|f64>", "T T T pred"),
    ("slct.<b16|u32|f64>.<s32|f32>", "S S S T"),
    ("slct.ftz.u32.f32", "S S S T"),

    ("cvt.<s|u><8|16|32|64>.<s|u><8|16|32|64>", "S T"),
    ("cvt.sat.<s8|u8>.<s|u><16|32|64>", "S T"),
    ("cvt.sat.<s16|u16>.<s|u><32|64>", "S T"),
    ("cvt.sat.<s32.u32|u32.s32|s32.s64|u32.u64|s32.u64|u32.s64|u64.s64|s64.u64|u64.s32>", "S T"),
    ("cvt.<rn|rz|rm|rp>.<f16|f32|f64>.<s|u><8|16|32|64>", "S T"),
    ("cvt.<rni|rzi|rmi|rpi>.<s|u><8|16|32|64>.<f16|f32|f64>", "S T"),
    ("cvt.<rni|rzi|rmi|rpi>.<ftz|sat>.s32.f32", "S T"),
    ("cvt.<rni|rzi|rmi|rpi>.<f16.f16|f32.f32|ftz.f32.f32|f64.f64>", "S T"),
    ("cvt.<rn|rz|rm|rp>.<f16.f32|f16.f64|f32.f64|ftz.f32.f64|ftz.f16.f32|sat.f32.f64|sat.f16.f32>", "S T"),
    ("cvt.<f32.f16|f64.f16|f64.f32|ftz.f64.f32|f32.bf16|sat.f32.f32|ftz.f32.f32|sat.f64.f64|sat.f32.f16>", "S T"),
    ("cvt.<rn|rz><|.relu>.bf16.f32", "S T"),
    ("cvt.<rn|rz>.relu.f16.f32", "S T"),
    ("cvt.<rn|rz><|.relu>.<f16x2|bf16x2>.f32", "S T T"),

    // From sm_90 on.
    ("<min|max>.relu.s32", "T T T"),
    ("<add|sub|mul><|.rn>.<bf16|bf16x2>", "T T T"),
    ("setp.<eq|lt|geu|nan>.bf16", "pred T T"),
    ("set.<eq|gt|leu>.<bf16.f32|u32.bf16|bf16x2.bf16x2|u32.bf16x2>", "S T T"),
    ("cvt.<rn|rz|rm|rp>.bf16.<s16|u16|s32|u32|s64|u64|f64>", "S T"),
    ("cvt.<rni|rzi|rmi|rpi>.<s16|u16|s32|u32|s64|u64|bf16>.bf16", "S T"),
];

/// Each row ends with the manual's bounds: the absolute and the relative error as powers of two, and then ULP.
#[rustfmt::skip]
const APPROXIMATE: &[(&str, &str, f64, f64, u64)] = &[
    ("div.<approx|full><|.ftz>.f32", "T T T", NONE, NONE, 2),
    ("rcp.approx<|.ftz>.f32", "T T", NONE, NONE, 1),
    ("sqrt.approx<|.ftz>.f32", "T T", NONE, -23.0, 0),
    ("rsqrt.approx<|.ftz>.f32", "T T", NONE, -22.9, 0),
    ("<sin|cos>.approx<|.ftz>.f32", "T turn", -20.5, NONE, 0),
    ("lg2.approx<|.ftz>.f32", "T T", -22.0, -22.0, 0),
    ("ex2.approx<|.ftz>.f32", "T T", NONE, NONE, 2),
    ("tanh.approx.f32", "T T", NONE, -11.0, 0),
    ("tanh.approx.<f16|f16x2>", "T T", -10.987, NONE, 0),
    ("ex2.approx.<f16|f16x2>", "T T", NONE, -9.9, 1),
    ("tanh.approx.<bf16|bf16x2>", "T T", -8.0, NONE, 0),
    ("ex2.approx.ftz.<bf16|bf16x2>", "T T", NONE, -7.0, 0),
    // These give 20 bits of fraction, in the upper word.
    ("<rcp|rsqrt>.approx.ftz.f64", "T T", NONE, NONE, 1 << 32),
    ("rsqrt.approx.f64", "T T", NONE, NONE, 1),
];

const NONE: f64 = f64::NEG_INFINITY;

pub fn forms() -> Vec<Form> {
    let exact = EXACT.iter().map(|&(pattern, signature)| (pattern, signature, NONE, NONE, 0));
    let mut forms = Vec::new();
    for (pattern, signature, abs, rel, ulps) in exact.chain(APPROXIMATE.iter().copied()) {
        let bound = Bound { abs: abs.exp2(), rel: rel.exp2(), ulps };
        forms.extend(expand(pattern).iter().map(|spelling| Form { bound, ..plain(spelling, signature) }));
    }

    let (word, long, single) = (Operand::Int(32), Operand::Int(64), Operand::of("f32"));
    let mut add = |pattern: &str, result, operands: &[Operand]| {
        forms.extend(expand(pattern).iter().map(|body| Form::new(body, result, operands)))
    };
    add("lop3.b32 rw, aw, bw, cw, <0x00|0x1a|0x80|0x96|0xca|0xe8|0xfe>;", "b32", &[word; 3]);
    add("fns.b32 rw, aw, bw, <0|1|2|5|-1|-2|-7>;", "b32", &[word, Operand::Below(32)]);
    add(
        "add.cc.<u|s>32 tw, aw, bw; addc.cc.u32 uw, cw, dw; addc.u32 vw, tw, 0; mov.b64 rl, {uw, vw};",
        "b64",
        &[word; 4],
    );
    add(
        "sub.cc.<u|s>32 tw, aw, bw; subc.cc.u32 uw, cw, dw; subc.u32 vw, tw, 0; mov.b64 rl, {uw, vw};",
        "b64",
        &[word; 4],
    );
    add(
        "mad.<lo|hi>.cc.<u|s>32 tw, aw, bw, cw; madc.<lo|hi>.cc.u32 uw, aw, cw, dw; addc.u32 vw, tw, 0; mov.b64 rl, {uw, vw};",
        "b64",
        &[word; 4],
    );
    add(
        "<add.u16x2|add.s16x2|min.u16x2|min.s16x2|max.u16x2|max.s16x2|min.relu.s16x2|max.relu.s16x2> rw, aw, bw;",
        "b32",
        &[word; 2],
    );
    add("cvt.rna.tf32.f32 rw, aw;", "f32", &[single]);
    add("add.cc.u64 tl, al, bl; addc.u64 rl, cl, tl;", "b64", &[long; 3]);
    add("sub.cc.u64 tl, al, bl; subc.u64 rl, cl, tl;", "b64", &[long; 3]);
    add("mad.lo.cc.u64 tl, al, bl, cl; madc.hi.u64 rl, al, bl, tl;", "b64", &[long; 3]);
    add("mov.b64 {tw, uw}, al; mov.b64 rl, {uw, tw};", "b64", &[long]);
    add("mov.b64 {th, uh, vh, rh}, al; mov.b64 rl, {rh, th, vh, uh};", "b64", &[long]);
    add("mov.b32 {th, uh}, aw; mov.b32 rw, {uh, th};", "b32", &[word]);
    add("cvt.s32.s8 rw, aw; cvt.<s8|u8>.s32 tw, bw; add.s32 rw, rw, tw;", "b32", &[word; 2]);
    add("add.f32 rw, aw, <0f3F800001|1.5|-2.0>;", "f32", &[single]);
    let both = "selp.u32 tw, 1, 0, tp; selp.u32 uw, 2, 0, up; or.b32 rw, tw, uw;";
    for (comparison, operands) in [
        ("ltu.and.f32 tp|up, aw, bw, !cp", [single, single, word]),
        ("gt.f16x2 tp|up, aw, bw", [Operand::of("f16x2"); 3]),
    ] {
        forms.push(Form::new(&format!("setp.{comparison}; {both}"), "b32", &operands));
    }
    forms
}

fn plain(spelling: &str, signature: &str) -> Form {
    let types: Vec<_> = spelling.split('.').filter(|part| part.parse::<warpcheck_ptx::Type>().is_ok()).collect();
    let (first, last) = (types[0], types[types.len() - 1]);
    let resolve = |name: &str| match name {
        "T" => (last.to_owned(), Operand::of(last)),
        "S" => (first.to_owned(), Operand::of(first)),
        "W" => {
            (format!("b{}", 2 * last[1..].parse::<u32>().unwrap()), Operand::Int(2 * last[1..].parse::<u32>().unwrap()))
        }
        "#" => ("b32".to_owned(), Operand::Count),
        "turn" => (
            "f32".to_owned(),
            Operand::Between(-std::f32::consts::TAU, std::f32::consts::TAU, std::f32::consts::FRAC_PI_2),
        ),
        ty => (ty.to_owned(), Operand::of(ty)),
    };
    let (types, operands): (Vec<_>, Vec<_>) = signature.split(' ').map(resolve).unzip();
    let registers: Vec<_> = "rabcd".chars().zip(&types).map(|(letter, ty)| register(letter, ty)).collect();
    Form {
        name: spelling.to_owned(),
        ..Form::new(&format!("{spelling} {};", registers.join(", ")), &types[0], &operands[1..])
    }
}
