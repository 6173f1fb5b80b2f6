//! Comparisons and selections.

use std::cmp::Ordering;

use warpcheck_ptx::{Operand, Type};

use super::builder::Builder;
use super::float::Finish;
use super::integer::Int;
use super::spelling::{self, Spelling};
use super::{Decoded, Refusal, wrong_count};
use crate::isa::float::{Format, Round};
use crate::isa::lanes::low_bits;
use crate::isa::program::{Evaluate, Flow, lanewise};

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

/// Each comparison as the relations that make it true.
#[rustfmt::skip]
const COMPARISONS: &[(&str, u8)] = &[
    ("eq", EQUAL), ("ne", LESS | GREATER), ("lt", LESS), ("le", LESS | EQUAL), ("gt", GREATER), ("ge", GREATER | EQUAL),
    ("lo", LESS), ("ls", LESS | EQUAL), ("hi", GREATER), ("hs", GREATER | EQUAL),
    ("equ", EQUAL | UNORDERED), ("neu", !EQUAL), ("ltu", LESS | UNORDERED), ("leu", !GREATER),
    ("gtu", GREATER | UNORDERED), ("geu", !LESS), ("num", !UNORDERED), ("nan", UNORDERED),
];

#[derive(Clone, Copy)]
struct Comparison {
    relations: u8,
    int: Int,
    float: Option<Finish>,
    /// The truth table of the operation that joins in a third predicate, by `2 * result + predicate`.
    join: u8,
}

impl Comparison {
    #[inline]
    fn holds(self, a: u64, b: u64, third: u64, is_negated: bool) -> u64 {
        let order = match self.float {
            Some(finish) => finish.input(a).partial_cmp(&finish.input(b)),
            None if self.int.is_signed => Some((self.int.extend(a) as i64).cmp(&(self.int.extend(b) as i64))),
            None => Some(self.int.extend(a).cmp(&self.int.extend(b))),
        };
        let relation = match order {
            Some(Ordering::Less) => LESS,
            Some(Ordering::Equal) => EQUAL,
            Some(Ordering::Greater) => GREATER,
            None => UNORDERED,
        };
        let result = (self.relations & relation != 0) != is_negated;
        u64::from(self.join) >> (2 * u64::from(result) + (third & 1)) & 1
    }
}

/// The usual comparisons, with no branch, so that a warp's are vectorised.
fn plainly<T: PartialOrd>(relations: u8, value: impl Fn(u64) -> T + Send + Sync + 'static) -> Evaluate {
    let [if_less, if_equal, if_greater, if_unordered] =
        [LESS, EQUAL, GREATER, UNORDERED].map(|each| relations & each != 0);
    lanewise(move |a, b, _, _| {
        let (a, b) = (value(a), value(b));
        let (less, equal, greater) = (a < b, a == b, a > b);
        ((less & if_less) | (equal & if_equal) | (greater & if_greater) | (!(less | equal | greater) & if_unordered))
            .into()
    })
}

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let ty = spelling.ty()?;
    let bits = spelling::bits(ty);
    match spelling.opcode {
        "selp" => {
            builder.apply(
                operands,
                &[ty, ty, Type::Pred],
                bits,
                Flow::Select,
                lanewise(|a, b, choice, _| if choice & 1 == 1 { a } else { b }),
            )?;
            builder.watch_constants(ty);
            Ok(())
        }
        "slct" => {
            let chooser = spelling.ty_of(&[Type::S32, Type::F32])?;
            let sign = comparison(spelling, chooser, GREATER | EQUAL, None);
            builder.apply(
                operands,
                &[ty, ty, chooser],
                bits,
                Flow::All,
                lanewise(move |a, b, c, _| if sign.holds(c, 0, 0, false) == 1 { a } else { b }),
            )
        }
        "testp" => {
            let (format, _) = Format::of(ty).ok_or(Refusal::Unsupported)?;
            let class = spelling
                .one_of(&["finite", "infinite", "number", "notanumber", "normal", "subnormal"])
                .ok_or(Refusal::Unsupported)?;
            builder.apply(
                operands,
                &[ty],
                1,
                Flow::All,
                lanewise(move |a, _, _, _| is_of_class(format, a & low_bits(bits), class).into()),
            )
        }
        _ => compare(builder, spelling, ty, operands),
    }
}

fn is_of_class(format: Format, bits: u64, class: &str) -> bool {
    let is_subnormal = format.flush(bits) != bits;
    match class {
        "finite" => format.is_finite(bits),
        "infinite" => !format.is_finite(bits) && !format.is_nan(bits),
        "number" => !format.is_nan(bits),
        "notanumber" => format.is_nan(bits),
        // PTX counts zero as normal.
        "normal" => format.is_finite(bits) && !is_subnormal,
        _ => is_subnormal,
    }
}

fn comparison(spelling: &mut Spelling<'_>, ty: Type, relations: u8, join: Option<u8>) -> Comparison {
    let float = Format::of(ty).map(|(format, _)| Finish {
        format,
        flushes: spelling.take("ftz"),
        saturates: false,
        rectifies: false,
    });
    Comparison { relations, int: Int::of(ty), float, join: join.unwrap_or(0b1100) }
}

/// `setp`, whose only type is that of its operands, and `set`, whose first is that of its result.
fn compare(
    builder: &mut Builder<'_, '_>,
    spelling: &mut Spelling<'_>,
    first_type: Type,
    operands: &[Operand],
) -> Decoded {
    let ty = if spelling.opcode == "set" { spelling.ty()? } else { first_type };
    let relations = spelling.choice(COMPARISONS).ok_or(Refusal::Unsupported)?;
    let join = spelling.choice(&[("and", 0b1000), ("or", 0b1110), ("xor", 0b0110)]);
    let comparison = comparison(spelling, ty, relations, join);
    let is_packed = Format::of(ty).is_some_and(|(_, is_packed)| is_packed);
    let types = &[ty, ty, Type::Pred][..2 + usize::from(join.is_some())];

    if spelling.opcode == "set" {
        let bits = spelling::bits(first_type);
        let truth = Format::of(first_type)
            .map_or(low_bits(if is_packed { 16 } else { bits }), |(format, _)| format.narrow(1.0, Round::Nearest));
        let half =
            move |a: u64, b: u64, c, shift: u32| (truth * comparison.holds(a >> shift, b >> shift, c, false)) << shift;
        let evaluate = lanewise(move |a, b, c, _| half(a, b, c, 0) | if is_packed { half(a, b, c, 16) } else { 0 });
        return builder.apply(operands, types, bits, if is_packed { Flow::Halves } else { Flow::All }, evaluate);
    }

    let (destination, sources) = operands.split_first().ok_or_else(|| wrong_count(3, 0))?;
    let Operand::Pair(first, second) = destination else {
        let evaluate = match ty {
            _ if join.is_some() || comparison.float.is_some_and(|finish| finish.flushes) => None,
            Type::S32 => Some(plainly(relations, |bits| bits as i32)),
            Type::U32 | Type::B32 => Some(plainly(relations, |bits| bits as u32)),
            Type::S64 => Some(plainly(relations, |bits| bits as i64)),
            Type::U64 | Type::B64 => Some(plainly(relations, |bits| bits)),
            Type::F32 => Some(plainly(relations, |bits| f32::from_bits(bits as u32))),
            _ => None,
        };
        let evaluate = evaluate.unwrap_or_else(|| lanewise(move |a, b, c, _| comparison.holds(a, b, c, false)));
        let (sources, destination) = (builder.sources(sources, types)?, builder.destination(destination)?);
        if comparison.float.is_none() {
            builder.function.comparisons.push(([sources[0], sources[1]], spelling::bits(ty)));
        }
        builder.compute(destination, &sources, 1, Flow::All, evaluate);
        return Ok(());
    };
    // The second result is of the upper halves, or else of the opposite comparison.
    let (sources, shift) = (builder.sources(sources, types)?, if is_packed { 16 } else { 0 });
    let other = builder.derive(
        &sources,
        1,
        Flow::All,
        lanewise(move |a, b, c, _| comparison.holds(a >> shift, b >> shift, c, !is_packed)),
    );
    let (first, second) = (builder.destination(first)?, builder.destination(second)?);
    builder.compute(first, &sources, 1, Flow::All, lanewise(move |a, b, c, _| comparison.holds(a, b, c, false)));
    builder.copy(second, other, 1);
    Ok(())
}
