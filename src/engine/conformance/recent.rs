//! The forms that came with sm_89 and sm_90, and those that compilers seldom emit.

use super::form::{Form, expand};
use super::operands::Operand::{self, Below, Clustered, Count, Float, Int, Packed};
use crate::array::Element::{Bf16, F16, F32};

pub fn forms() -> Vec<Form> {
    let mut forms = Vec::new();
    let mut add = |pattern: &str, result: &str, operands: &[Operand]| {
        forms.extend(expand(pattern).iter().map(|body| Form::new(&body.replace('!', "|"), result, operands)))
    };
    conversions(&mut add);
    video(&mut add);
    atomics(&mut add);
    asynchronous(&mut add);
    forms
}

fn conversions(add: &mut impl FnMut(&str, &str, &[Operand])) {
    let floats = [Float(F32); 2];
    add("cvt.rn.satfinite<|.relu>.<e4m3|e5m2>x2.f32 rh, aw, bw;", "b16", &floats);
    add("cvt.rn.satfinite<|.relu>.<e4m3|e5m2>x2.f16x2 rh, aw;", "b16", &[Packed(F16)]);
    add("cvt.u16.u32 th, id; mul.lo.u16 th, th, 771; cvt.rn<|.relu>.f16x2.<e4m3|e5m2>x2 rw, th;", "f16x2", &[]);
    add("cvt.<rn|rz><|.relu>.tf32.f32 rw, aw;", "f32", &floats[..1]);
    add("cvt.rna.satfinite.tf32.f32 rw, aw;", "f32", &floats[..1]);
    for ty in ["f16", "bf16"] {
        add(&format!("cvt.<rn|rz><|.relu>.satfinite.{ty}.f32 rh, aw;"), ty, &floats[..1]);
        add(&format!("cvt.<rn|rz><|.relu>.satfinite.{ty}x2.f32 rw, aw, bw;"), &format!("{ty}x2"), &floats);
    }
    add("cvt.pack.sat.<u16|s16>.s32 rw, aw, bw;", "b32", &[Int(32); 2]);
    add("cvt.pack.sat.<u8|s8|u4|s4|u2|s2>.s32.b32 rw, aw, bw, cw;", "b32", &[Int(32); 3]);
}

fn video(add: &mut impl FnMut(&str, &str, &[Operand])) {
    let (words, types) = ([Int(32); 3], "<u32.u32.u32|s32.s32.u32>");
    let endings = "<rw, aw, bw|rw, aw.b1, bw.h1|rw.b2, aw.h0, bw.b3, cw>";
    add(&format!("v<add|sub|absdiff|min|max>.{types}<|.sat> {endings};"), "b32", &words);
    add(&format!("v<add|absdiff>.{types}.<add|min|max> rw, aw.h1, bw.b0, cw;"), "b32", &words);
    add(&format!("v<shl|shr>.{types}<|.sat>.<clamp|wrap> rw, aw.h0, bw;"), "b32", &[Int(32), Count]);
    add(&format!("v<shl|shr>.{types}.clamp.add rw, aw, bw, cw;"), "b32", &[Int(32), Count, Int(32)]);
    add(&format!("vmad.{types}<|.po><|.sat><|.shr7|.shr15> rw, aw.h0, bw.h1, cw;"), "b32", &words);
    add("vmad.s32.s32.s32<|.sat> rw, <-aw, bw, cw|aw, bw, -cw|aw.b1, -bw.b2, cw>;", "b32", &words);
    add("vset.s32.<u32|s32>.<eq|ne|lt|le|gt|ge><.add rw, aw.b0, bw.b0, cw| rw, aw, bw>;", "b32", &words);
    for (width, choice) in [(2, "rw.h0, aw.h21, bw.h03"), (4, "rw.b310, aw.b7150, bw.b2243")] {
        let operands = format!("<rw, aw, bw|{choice}>, cw;");
        add(
            &format!("v<add|sub|avrg|absdiff|min|max>{width}.<u32.u32.u32|s32.s32.s32><|.sat|.add> {operands}"),
            "b32",
            &words,
        );
        add(&format!("vset{width}.s32.u32.<eq|lt|ge><|.add> {operands}"), "b32", &words);
    }
}

/// The kinds of scalar video instruction that have a form on which an H100 contradicts the manual.
pub fn is_doubtful(name: &str) -> bool {
    let has = |part| name.contains(part);
    let saturates = name.starts_with('v') && has(".sat");
    saturates && (has("rw.b2") || has("vshl.") || has("vadd.u32")) || has("vmad.u32") && (saturates || has(".shr"))
}

fn atomics(add: &mut impl FnMut(&str, &str, &[Operand])) {
    let fill = "st.global.v4.b32 [g], {aw, bw, cw, dw};";
    for (spelling, values, operand) in [
        ("add.v2.f32", "{bw, aw}", Float(F32)),
        ("add.v4.f32", "{dw, cw, bw, bw}", Float(F32)),
        ("<add|min|max>.noftz.v2.f16", "{bh, ch}", Packed(F16)),
        ("<add|min|max>.noftz.v4.bf16", "{bh, ch, ah, dh}", Packed(Bf16)),
        ("<add|min|max>.noftz.v8.f16", "{bh, ch, ah, dh, ah, bh, ch, dh}", Packed(F16)),
        ("<add|min|max>.noftz.v2.bf16x2", "{bw, cw}", Packed(Bf16)),
        ("<add|min|max>.noftz.v4.f16x2", "{bw, cw, dw, aw}", Packed(F16)),
    ] {
        let result = match operand {
            Packed(element) => format!("{element}x2"),
            _ => "f32".to_owned(),
        };
        add(
            &format!("{fill} red.global.{spelling} [g], {values}; ld.global.b32 rw, [g<|+4>];"),
            &result,
            &[operand; 4],
        );
    }
    add(&format!("{fill} atom.global.add.v2.f32 {{tw, rw}}, [g], {{cw, dw}};"), "f32", &[Float(F32); 4]);
    let wide = "{ .reg .b128 old, new, other; mov.b128 old, {al, bl}; mov.b128 new, {cl, dl}; selp.b64 tl, bl, cl, ap;
        mov.b128 other, {al, tl};"
        .replace("\n       ", "");
    for (space, at) in [("global", "[g]"), ("shared", "[s]")] {
        let update = format!("<exch.b128 other, {at}, new|cas.b128 other, {at}, other, new>");
        let result =
            format!("<|ld.{space}.b128 other, {at};> mov.b128 {{tl, ul}}, other; mad.lo.u64 rl, tl, 3, ul; }}");
        add(&format!("{wide} st.{space}.b128 {at}, old; atom.{space}.{update}; {result}"), "b64", &[Int(64); 4]);
    }
}

fn asynchronous(add: &mut impl FnMut(&str, &str, &[Operand])) {
    let longs = [Int(64); 4];
    add("elect.sync tw!tp, -1; selp.u32 rw, 100, tw, tp;", "b32", &[]);
    add("mov.u32 tw, %laneid; and.b32 tw, tw, 16; shl.b32 vw, 0xffff, tw; elect.sync _!rp, vw;", "pred", &[]);
    add("mov.u32 rw, %<clusterid|nclusterid|cluster_ctaid|cluster_nctaid>.<x|y>;", "b32", &[]);
    add("mov.u32 rw, %<cluster_ctarank|cluster_nctarank>;", "b32", &[]);
    add("mov.pred rp, %is_explicit_cluster;", "pred", &[]);
    add("st.shared.b32 [s], aw; mapa.shared::cluster.u32 tw, s, 0; ld.shared::cluster.b32 rw, [tw];", "b32", &longs);
    add("getctarank.shared::cluster.u32 rw, s;", "b32", &[]);
    add("cvt.u64.u32 ul, s; cvta.shared::cluster.u64 ul, ul; isspacep.shared::<cta|cluster> rp, ul;", "pred", &[]);
    add(
        "griddepcontrol.launch_dependents; griddepcontrol.wait; fence.<proxy.async|proxy.alias|acq_rel.cluster>; \
         barrier.cluster.arrive<|.relaxed>.aligned; barrier.cluster.wait.aligned; mov.b32 rw, aw;",
        "b32",
        &longs,
    );
    add(
        "stacksave.u64 tl; alloca.u64 ul, 24, 16; st.local.v2.b64 [ul], {al, bl}; mad.wide.u32 ul, cw, 4, ul; \
         ld.local.b32 rw, [ul]; stackrestore.u64 tl;",
        "b32",
        &[Int(64), Int(64), Below(4)],
    );
    add(
        "mbarrier.init.shared.b64 [s], 9; mbarrier.arrive.noComplete.shared.b64 tl, [s], 2; \
         mbarrier.arrive.noComplete.shared.b64 tl, [s], 3; mbarrier.pending_count.b64 rw, tl;",
        "b32",
        &[Clustered],
    );
    let start = "mbarrier.init.shared.b64 [s+16], 1; fence.proxy.async; \
                 mbarrier.arrive.expect_tx.shared.b64 _, [s+16], 16;";
    let wait = "again: mbarrier.try_wait.parity.shared.b64 tp, [s+16], 0; selp.u32 tw, 0, 1, tp; \
                setp.eq.u32 tp, tw, 1; @tp bra again;";
    add(
        &format!(
            "{start} cp.async.bulk.prefetch.L2.global [tl], 16; \
             cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [tl+16], 16, [s+16]; {wait} \
             ld.shared.b64 rl, [s+8];"
        ),
        "b64",
        &longs,
    );
    let fill = "st.shared.v2.b64 [s], {bl, bl}; st.global.v2.b64 [g], {al, al}; fence.proxy.async;";
    let finish = "[g], [s], 16; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;";
    add(&format!("{fill} cp.async.bulk.global.shared::cta.bulk_group {finish} ld.global.b64 rl, [g];"), "b64", &longs);
    let operations = "<add.u32|add.s32|add.u64|add.f32|add.f64|add.noftz.f16|add.noftz.bf16|min.u32|min.s64|min.f16\
                      |max.s32|max.u64|max.bf16|inc.u32|dec.u32|and.b32|or.b64|xor.b32>";
    for operation in expand(operations) {
        let ty = operation.rsplit('.').next().unwrap();
        let (bits, result) = (ty.trim_start_matches(char::is_alphabetic), super::form::register('r', ty));
        let reduce = format!("cp.reduce.async.bulk.global.shared::cta.bulk_group.{operation}");
        add(&format!("{fill} {reduce} {finish} ld.global.b{bits} {result}, [g];"), ty, &[Operand::of(ty); 2]);
    }
}
