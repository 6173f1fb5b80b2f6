//! Integer arithmetic.

use warpcheck_ptx::Operand;
use warpcheck_ptx::Type::{self, *};

use super::builder::{Builder, CARRY};
use super::float::halfwise;
use super::spelling::{self, Spelling};
use super::{Decoded, Refusal, wrong_count};
use crate::isa::lanes::{low_bits, sign_extend};
use crate::isa::program::{Flow, Source, ZERO, lanewise};

/// An integer type.
#[derive(Clone, Copy)]
pub struct Int {
    pub bits: u32,
    pub is_signed: bool,
}

impl Int {
    pub fn of(ty: Type) -> Int {
        Int { bits: spelling::bits(ty), is_signed: spelling::is_signed(ty) }
    }

    /// Extended to 64 bits.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        if self.is_signed { sign_extend(value, self.bits) as u64 } else { value & low_bits(self.bits) }
    }

    #[inline]
    pub fn exact(self, value: u64) -> i128 {
        if self.is_signed { sign_extend(value, self.bits).into() } else { (value & low_bits(self.bits)).into() }
    }

    pub fn saturate(self, value: i128) -> u64 {
        let magnitude = self.bits - u32::from(self.is_signed);
        value.clamp(if self.is_signed { -1 << magnitude } else { 0 }, (1 << magnitude) - 1) as u64
    }

    fn high_product(self, a: u64, b: u64) -> u64 {
        (self.exact(a).wrapping_mul(self.exact(b)) >> self.bits) as u64
    }
}

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    match (spelling.opcode, spelling.choice(&[("s16x2", S16), ("u16x2", U16)])) {
        (_, Some(half)) => return packed(builder, spelling, Int::of(half), operands),
        ("dp4a" | "dp2a", _) => return dot_product(builder, spelling, operands),
        _ => {}
    }
    let ty = spelling.ty_of(&[S16, U16, S32, U32, S64, U64])?;
    let (int, part) = (Int::of(ty), spelling.one_of(&["lo", "hi", "wide"]));
    let sets_carry = spelling.take("cc");
    if sets_carry || spelling.opcode.ends_with('c') {
        return with_carry(builder, spelling.opcode, ty, part, sets_carry, operands);
    }
    let saturates = ty == S32 && spelling.take("sat");
    let rectifies = matches!(spelling.opcode, "min" | "max") && spelling.take("relu");
    let narrow = Int { bits: 24, ..int };
    let product24 =
        move |a, b| narrow.extend(a).wrapping_mul(narrow.extend(b)) as i64 >> if part == Some("hi") { 16 } else { 0 };

    let (arity, flow, evaluate) = match (spelling.opcode, part, saturates) {
        ("add", None, false) => (2, Flow::Upward, lanewise(|a, b, _, _| a.wrapping_add(b))),
        ("sub", None, false) => (2, Flow::Upward, lanewise(|a, b, _, _| a.wrapping_sub(b))),
        ("add", None, true) => (2, Flow::All, lanewise(move |a, b, _, _| int.saturate(int.exact(a) + int.exact(b)))),
        ("sub", None, true) => (2, Flow::All, lanewise(move |a, b, _, _| int.saturate(int.exact(a) - int.exact(b)))),
        ("mul", Some("lo"), false) => (2, Flow::Upward, lanewise(|a, b, _, _| a.wrapping_mul(b))),
        ("mad", Some("lo"), false) => (3, Flow::Upward, lanewise(|a, b, c, _| a.wrapping_mul(b).wrapping_add(c))),
        ("mul" | "mad", Some("hi"), false) => {
            (0, Flow::All, lanewise(move |a, b, c, _| int.high_product(a, b).wrapping_add(c)))
        }
        ("mad", Some("hi"), true) => {
            (3, Flow::All, lanewise(move |a, b, c, _| int.saturate(int.exact(int.high_product(a, b)) + int.exact(c))))
        }
        ("mul" | "mad", Some("wide"), false) if ty == S32 => (
            0,
            Flow::Upward,
            lanewise(|a, b, c, _| ((i64::from(a as i32) * i64::from(b as i32)) as u64).wrapping_add(c)),
        ),
        ("mul" | "mad", Some("wide"), false) if int.bits < 64 => {
            (0, Flow::Upward, lanewise(move |a, b, c, _| int.extend(a).wrapping_mul(int.extend(b)).wrapping_add(c)))
        }
        ("mul24" | "mad24", Some("lo" | "hi"), false) => {
            (0, Flow::All, lanewise(move |a, b, c, _| (product24(a, b) as u64).wrapping_add(c)))
        }
        ("sad", None, false) => {
            (3, Flow::All, lanewise(move |a, b, c, _| c.wrapping_add(int.exact(a).abs_diff(int.exact(b)) as u64)))
        }
        ("div" | "rem", None, false) => {
            let wants_quotient = spelling.opcode == "div";
            (2, Flow::All, lanewise(move |a, b, _, _| divide(int, a, b, wants_quotient)))
        }
        ("abs", None, false) => (1, Flow::All, lanewise(move |a, _, _, _| int.exact(a).unsigned_abs() as u64)),
        ("neg", None, false) => (1, Flow::Upward, lanewise(|a, _, _, _| a.wrapping_neg())),
        ("min" | "max", None, false) if rectifies => {
            let choose = if spelling.opcode == "max" { i128::max } else { i128::min };
            (2, Flow::All, lanewise(move |a, b, _, _| choose(int.exact(a), int.exact(b)).max(0) as u64))
        }
        ("min", None, false) if ty == S32 => (2, Flow::All, lanewise(|a, b, _, _| (a as i32).min(b as i32) as u64)),
        ("max", None, false) if ty == S32 => (2, Flow::All, lanewise(|a, b, _, _| (a as i32).max(b as i32) as u64)),
        ("min", None, false) => (2, Flow::All, lanewise(move |a, b, _, _| int.exact(a).min(int.exact(b)) as u64)),
        ("max", None, false) => (2, Flow::All, lanewise(move |a, b, _, _| int.exact(a).max(int.exact(b)) as u64)),
        _ => return Err(Refusal::Unsupported),
    };
    // A multiplication is the same operation with nothing to add.
    let arity = if arity > 0 {
        arity
    } else if spelling.opcode.starts_with("mul") {
        2
    } else {
        3
    };
    let result_bits = if part == Some("wide") { 2 * int.bits } else { int.bits };
    builder.apply(operands, &[ty; 3][..arity], result_bits, flow, evaluate)
}

/// PTX leaves division by zero to the machine. All ones is what GPUs give.
fn divide(int: Int, a: u64, b: u64, wants_quotient: bool) -> u64 {
    match (int.extend(a), int.extend(b), int.is_signed, wants_quotient) {
        (_, 0, ..) => u64::MAX,
        (a, b, true, true) => (a as i64).wrapping_div(b as i64) as u64,
        (a, b, true, false) => (a as i64).wrapping_rem(b as i64) as u64,
        (a, b, false, true) => a / b,
        (a, b, false, false) => a % b,
    }
}

fn with_carry(
    builder: &mut Builder<'_, '_>,
    opcode: &str,
    ty: Type,
    part: Option<&str>,
    sets_carry: bool,
    operands: &[Operand],
) -> Decoded {
    let (int, unsigned) = (Int::of(ty), Int { is_signed: false, ..Int::of(ty) });
    let (is_product, subtracts, is_high) = match (opcode.trim_end_matches('c'), part) {
        ("add", None) => (false, false, false),
        ("sub", None) => (false, true, false),
        ("mad", Some(part @ ("lo" | "hi"))) => (true, false, part == "hi"),
        _ => return Err(Refusal::Unsupported),
    };
    let total = move |a: u64, b: u64, c: u64, carry: u64| {
        let product = if is_high { int.high_product(a, b) } else { a.wrapping_mul(b) };
        let (left, right) = if is_product { (product, c) } else { (a, b) };
        let (left, right) = (unsigned.exact(left), unsigned.exact(right) + i128::from(carry & 1));
        if subtracts { left - right } else { left + right }
    };

    let (destination, sources) = operands.split_first().ok_or_else(|| wrong_count(3, 0))?;
    let mut sources = builder.sources(sources, &[ty; 3][..2 + usize::from(is_product)])?;
    sources.resize(3, ZERO);
    sources.extend(opcode.ends_with('c').then_some(Source::Register(CARRY)));
    let result =
        builder.derive(&sources, int.bits, Flow::All, lanewise(move |a, b, c, carry| total(a, b, c, carry) as u64));
    if sets_carry {
        builder.compute(
            CARRY,
            &sources,
            1,
            Flow::All,
            lanewise(move |a, b, c, carry| (total(a, b, c, carry) >> int.bits) as u64 & 1),
        );
    }
    builder.destination(destination).map(|destination| builder.copy(destination, result, int.bits))
}

fn dot_product(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let (terms, first_byte) = match spelling.opcode {
        "dp4a" => (4, 0),
        _ => (2, spelling.choice(&[("lo", 0), ("hi", 2)]).ok_or(Refusal::Unsupported)?),
    };
    let left = Int { bits: 32 / terms, ..Int::of(spelling.ty_of(&[S32, U32])?) };
    let right = Int { bits: 8, ..Int::of(spelling.ty_of(&[S32, U32])?) };
    let term = move |a: u64, b: u64, index: u32| {
        left.extend(a >> (index * left.bits)).wrapping_mul(right.extend(b >> (8 * (first_byte + index))))
    };
    builder.apply(
        operands,
        &[B32; 3],
        32,
        Flow::All,
        lanewise(move |a, b, c, _| (0..terms).fold(c, |sum, index| sum.wrapping_add(term(a, b, index)))),
    )
}

fn packed(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, half: Int, operands: &[Operand]) -> Decoded {
    let (combine, floor): (fn(i128, i128) -> i128, _) = match (spelling.opcode, spelling.take("relu")) {
        ("add", false) => (|a, b| a + b, i128::MIN),
        ("min", rectifies) => (i128::min, if rectifies { 0 } else { i128::MIN }),
        ("max", rectifies) => (i128::max, if rectifies { 0 } else { i128::MIN }),
        _ => return Err(Refusal::Unsupported),
    };
    builder.apply(
        operands,
        &[B32; 2],
        32,
        Flow::Halves,
        halfwise(true, move |a, b, _| combine(half.exact(a), half.exact(b)).max(floor) as u64),
    )
}
