//! The video instructions, which work on chosen bytes or halves of their operands.

use warpcheck_ptx::{Operand, Type};

use super::builder::Builder;
use super::integer::Int;
use super::spelling::Spelling;
use super::{Decoded, Refusal, malformed};
use crate::isa::lanes::low_bits;
use crate::isa::program::{Flow, lanewise};

/// The width of the parts that a suffix such as `.b310` names, and their numbers from the lowest result's on.
#[derive(Clone)]
struct Parts(u32, Vec<u32>);

/// The operand without its suffix and sign, its suffix, and whether it is negated.
fn split(operand: &Operand) -> Decoded<(Operand, Option<Parts>, bool)> {
    match operand {
        Operand::Negated(inner) => split(inner).map(|(plain, parts, _)| (plain, parts, true)),
        Operand::Name(name, 0) if let Some((register, suffix)) = name.split_once('.') => {
            let bits = [('b', 8), ('h', 16)].into_iter().find(|&(letter, _)| suffix.starts_with(letter));
            let (_, bits) = bits.ok_or(Refusal::Unsupported)?;
            let numbers: Option<Vec<_>> = suffix[1..].chars().rev().map(|digit| digit.to_digit(64 / bits)).collect();
            let numbers = numbers.filter(|numbers| !numbers.is_empty()).ok_or(Refusal::Unsupported)?;
            Ok((Operand::Name(register.into(), 0), Some(Parts(bits, numbers)), false))
        }
        plain => Ok((plain.clone(), None, false)),
    }
}

fn operation(name: &str, spelling: &mut Spelling<'_>) -> Option<fn(i128, i128) -> i128> {
    type Apply = fn(i128, i128) -> i128;
    Some(match name {
        "vadd" => |a, b| a + b,
        "vsub" => |a, b| a - b,
        "vavrg" => |a, b| (a + b + i128::from(a + b >= 0)) >> 1,
        "vabsdiff" => |a, b| (a - b).abs(),
        "vmin" => i128::min,
        "vmax" => i128::max,
        "vmad" => |a, b| a * b,
        "vshl" => spelling.choice::<Apply>(&[("clamp", |a, b| a << b.clamp(0, 32)), ("wrap", |a, b| a << (b & 31))])?,
        "vshr" => spelling.choice::<Apply>(&[("clamp", |a, b| a >> b.clamp(0, 32)), ("wrap", |a, b| a >> (b & 31))])?,
        "vset" => spelling.choice::<Apply>(&[
            ("eq", |a, b| (a == b).into()),
            ("ne", |a, b| (a != b).into()),
            ("lt", |a, b| (a < b).into()),
            ("le", |a, b| (a <= b).into()),
            ("gt", |a, b| (a > b).into()),
            ("ge", |a, b| (a >= b).into()),
        ])?,
        _ => return None,
    })
}

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let name = spelling.opcode.trim_end_matches(['2', '4']);
    let ways: u32 = spelling.opcode[name.len()..].parse().unwrap_or(1);
    let apply = operation(name, spelling).filter(|_| ways <= 4).ok_or(Refusal::Unsupported)?;
    let mut is_signed = || spelling.ty_of(&[Type::U32, Type::S32]).map(|ty| ty == Type::S32);
    let (result_is_signed, signs) = (name != "vset" && is_signed()?, [is_signed()?, is_signed()?]);
    let split = operands.iter().map(split).collect::<Decoded<Vec<_>>>()?;
    let [(_, merged, _), (_, left, _), (_, right, _), ..] = &split[..] else {
        return Err(malformed("its operands do not fit"));
    };
    let (saturates, second) = (spelling.take("sat"), spelling.one_of(&["add", "min", "max"]));
    // ptxas emulates these forms, and an H100 then contradicts the manual. Neither answer could be trusted.
    let is_doubtful = saturates && (merged.is_some() || name == "vshl" || name == "vadd" && !result_is_signed);
    if ways == 1 && is_doubtful {
        return Err(Refusal::Unsupported);
    }
    let (merged, bits) = (merged.clone(), 32 / ways);
    let chosen = [(left, 0), (right, ways)]
        .map(|(parts, first)| parts.clone().unwrap_or(Parts(bits, (first..first + ways).collect())));
    if chosen.iter().any(|parts| parts.1.len() != ways as usize)
        || merged.iter().any(|parts| parts.1.iter().any(|&number| number * parts.0 >= 32))
    {
        return Err(malformed("its selectors do not fit"));
    }
    // The result for one of the parts. A scalar instruction's selectors count within their own operand.
    let compute = move |a: u64, b: u64, way: usize| {
        let [left, right] = [0, 1].map(|side| {
            let Parts(bits, numbers) = &chosen[side];
            let pool = if ways > 1 { b << 32 | a & low_bits(32) } else { [a, b][side] };
            Int { bits: *bits, is_signed: signs[side] }.exact(pool >> (numbers[way] * bits % (32 * ways.min(2))))
        });
        apply(left, right)
    };
    let fit = move |value: i128, bits, is_signed| match saturates {
        true => Int { bits, is_signed }.exact(Int { bits, is_signed }.saturate(value)),
        false => value,
    };
    let merge = |whole: u64, value: i128, shift: u32, bits| {
        whole & !(low_bits(bits) << shift) | (value as u64 & low_bits(bits)) << shift
    };
    let evaluate = if name == "vmad" {
        let negates = [split[1].2 != split[2].2, split.get(3).is_some_and(|addend| addend.2)];
        let (one, shift) =
            (i128::from(spelling.take("po")), spelling.choice(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0));
        let is_signed = signs.contains(&true) || negates.contains(&true);
        // Likewise: an H100 takes the addend as signed.
        if !is_signed && (saturates || shift != 0) {
            return Err(Refusal::Unsupported);
        }
        lanewise(move |a, b, c, _| {
            let terms = [compute(a, b, 0), Int { bits: 32, is_signed }.exact(c)];
            let sum: i128 =
                terms.into_iter().zip(negates).map(|(term, negates)| if negates { -term } else { term }).sum();
            fit((sum + one) >> shift, 32, is_signed) as u64
        })
    } else if ways == 1 {
        lanewise(move |a, b, c, _| {
            let value = fit(compute(a, b, 0), merged.as_ref().map_or(32, |parts| parts.0), result_is_signed);
            let other = Int { bits: 32, is_signed: result_is_signed }.exact(c);
            match (second, &merged) {
                (Some("add"), _) => (value + other) as u64,
                (Some("min"), _) => value.min(other) as u64,
                (Some(_), _) => value.max(other) as u64,
                (None, Some(Parts(bits, numbers))) => merge(c, value, numbers[0] * bits, *bits),
                (None, None) => value as u64,
            }
        })
    } else {
        let kept = merged.map_or((0..ways).collect(), |parts| parts.1);
        lanewise(move |a, b, c, _| {
            kept.iter().filter(|&&way| way < ways).fold(c, |whole, &way| {
                match fit(compute(a, b, way as usize), bits, result_is_signed) {
                    value if second.is_some() => whole.wrapping_add(value as u64),
                    value => merge(whole, value, way * bits, bits),
                }
            })
        })
    };
    let plain: Vec<_> = split.into_iter().map(|(operand, ..)| operand).collect();
    builder.apply(&plain, &[Type::B32; 3][..plain.len().min(4) - 1], 32, Flow::All, evaluate)
}
