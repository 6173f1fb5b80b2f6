//! The forms of `cvt` for tf32 and fp8, and those that pack integers.

use warpcheck_ptx::{Operand, Type};

use super::builder::Builder;
use super::integer::Int;
use super::spelling::Spelling;
use super::{Decoded, Refusal};
use crate::isa::float::{Format, Round, to_tf32};
use crate::isa::lanes::low_bits;
use crate::isa::program::{Flow, lanewise};
use crate::matrix::Element;

pub fn tf32(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let (round, ty) =
        (spelling.one_of(&["rna", "rn", "rz"]).ok_or(Refusal::Unsupported)?, spelling.ty_of(&[Type::F32])?);
    let (rectifies, stays_finite, format) = (spelling.take("relu"), spelling.take("satfinite"), Format::F32);
    let convert = move |a: u64| {
        let rounded = match round {
            "rna" if format.is_nan(a) => a & 0xffff_e000,
            _ if format.is_nan(a) => return format.nan(),
            _ if rectifies && a & format.sign() != 0 => 0,
            "rna" => (a + 0x1000) & 0xffff_e000,
            "rn" => to_tf32(a as u32).into(),
            _ => a & 0xffff_e000,
        };
        if stays_finite && rounded & format.nan() == format.infinity() { rounded - 0x2000 } else { rounded }
    };
    builder.apply(operands, &[ty], 32, Flow::All, lanewise(move |a, _, _, _| convert(a & low_bits(32))))
}

/// Rounds to the nearest, and gives the largest finite value for all beyond it.
fn to_fp8(element: Element, value: f64, rectifies: bool) -> u64 {
    let (exponent_bits, fraction_bits) = element.fields();
    let (largest, least_exponent) =
        (if element == Element::E4m3 { 0x7e } else { 0x7b }, 2 - (1 << (exponent_bits - 1)));
    if value.is_nan() {
        return 0x7f;
    } else if rectifies && value.is_sign_negative() {
        return 0;
    }
    let magnitude = value.abs().min(element.value(largest));
    let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023).max(least_exponent);
    // A normal value's hidden bit carries into the exponent.
    let steps = (magnitude * 2f64.powi(fraction_bits as i32 - exponent)).round_ties_even() as u64;
    u64::from(value.is_sign_negative()) << 7 | ((((exponent - least_exponent) as u64) << fraction_bits) + steps)
}

/// Only a conversion to fp8 has `.satfinite`.
pub fn fp8(
    builder: &mut Builder<'_, '_>,
    spelling: &mut Spelling<'_>,
    operands: &[Operand],
    element: Element,
) -> Decoded {
    spelling.require("rn")?;
    let (rectifies, is_result, ty) =
        (spelling.take("relu"), spelling.take("satfinite"), spelling.ty_of(&[Type::F32, Type::F16x2])?);
    let narrow = move |format: Format, bits| to_fp8(element, format.widen(bits), rectifies);
    let widen = move |bits: u64| match element.value(bits as u32 & 0xff) {
        value if rectifies && value.is_sign_negative() && !value.is_nan() => 0,
        value => Format::F16.narrow(value, Round::Nearest),
    };
    let (types, bits, evaluate): (&[_], _, _) = match (is_result, ty) {
        (true, Type::F32) => {
            (&[ty; 2], 16, lanewise(move |a, b, _, _| narrow(Format::F32, a) << 8 | narrow(Format::F32, b)))
        }
        (true, _) => {
            (&[ty], 16, lanewise(move |a, _, _, _| narrow(Format::F16, a >> 16) << 8 | narrow(Format::F16, a)))
        }
        (false, Type::F16x2) => (&[Type::B16], 32, lanewise(move |a, _, _, _| widen(a >> 8) << 16 | widen(a))),
        _ => return Err(Refusal::Unsupported),
    };
    builder.apply(operands, types, bits, Flow::Bitwise, evaluate)
}

pub fn pack(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let narrow = spelling.take_with(|modifier| {
        let bits = modifier.strip_prefix(['s', 'u'])?.parse().ok().filter(|bits| [2, 4, 8, 16].contains(bits))?;
        Some(Int { bits, is_signed: modifier.starts_with('s') })
    });
    let narrow = spelling.require("sat").and(spelling.require("s32")).and(narrow.ok_or(Refusal::Unsupported))?;
    let (part, bits) = (move |value: u64| narrow.saturate((value as i32).into()) & low_bits(narrow.bits), narrow.bits);
    let evaluate = lanewise(move |a, b, c, _| (c << bits | part(a)) << bits | part(b));
    builder.apply(operands, &[Type::S32; 3][..2 + usize::from(spelling.take("b32"))], 32, Flow::Bitwise, evaluate)
}
