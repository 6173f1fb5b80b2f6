//! Logic, shifts and bit fields.

use warpcheck_ptx::Operand;
use warpcheck_ptx::Type::*;

use super::builder::Builder;
use super::integer::Int;
use super::spelling::Spelling;
use super::{Decoded, Refusal, exactly, malformed};
use crate::isa::lanes::low_bits;
use crate::isa::program::{Flow, lanewise};

/// A mask of `length` bits, which may be none.
fn field(length: u64) -> u64 {
    if length == 0 { 0 } else { low_bits(length.min(64) as u32) }
}

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let ty = spelling.ty_of(&[Pred, B16, B32, B64, U16, U32, U64, S16, S32, S64])?;
    let int = Int::of(ty);
    let (bits, mask) = (u64::from(int.bits), low_bits(int.bits));
    let count = |operand: u64| u64::from(operand as u32);

    let (arity, flow, evaluate) = match spelling.opcode {
        "and" => (2, Flow::Bitwise, lanewise(|a, b, _, _| a & b)),
        "or" => (2, Flow::Bitwise, lanewise(|a, b, _, _| a | b)),
        "xor" => (2, Flow::Bitwise, lanewise(|a, b, _, _| a ^ b)),
        "not" => (1, Flow::Bitwise, lanewise(move |a, _, _, _| !a & mask)),
        "cnot" => (1, Flow::All, lanewise(move |a, _, _, _| (a & mask == 0).into())),
        "shl" => (2, Flow::Bitwise, lanewise(move |a, b, _, _| a.unbounded_shl(b as u32) & mask)),
        "shr" if int.is_signed => {
            (2, Flow::Bitwise, lanewise(move |a, b, _, _| (int.extend(a) as i64 >> count(b).min(63)) as u64))
        }
        "shr" => (2, Flow::Bitwise, lanewise(move |a, b, _, _| (a & mask).unbounded_shr(b as u32))),
        "popc" => (1, Flow::All, lanewise(move |a, _, _, _| (a & mask).count_ones().into())),
        "clz" => (1, Flow::All, lanewise(move |a, _, _, _| u64::from((a & mask).leading_zeros()) + bits - 64)),
        "brev" => (1, Flow::Bitwise, lanewise(move |a, _, _, _| a.reverse_bits() >> (64 - bits))),
        "bfind" => {
            let wants_shift = spelling.take("shiftamt");
            let highest = move |a: u64| (if int.exact(a) < 0 { !a } else { a } & mask).checked_ilog2().map(u64::from);
            (
                1,
                Flow::All,
                lanewise(move |a, _, _, _| {
                    highest(a).map_or(0xffff_ffff, |at| if wants_shift { bits - 1 - at } else { at })
                }),
            )
        }
        "bfe" => (3, Flow::Bitwise, lanewise(move |a, start, length, _| extract(int, a, start & 0xff, length & 0xff))),
        "bfi" => {
            let insert = |a: u64, b: u64, start: u64, length: u64| {
                let replaced = field(length & 0xff).unbounded_shl(start as u8 as u32);
                b & !replaced | a.unbounded_shl(start as u8 as u32) & replaced
            };
            (4, Flow::Bitwise, lanewise(insert))
        }
        _ if bits != 32 => return Err(Refusal::Unsupported),
        "fns" => (3, Flow::All, lanewise(|a, base, offset, _| nth_set(a as u32, base as u32, offset as i32).into())),
        "lop3" => {
            let [_, _, _, _, Operand::Int(table)] = *exactly(operands)? else {
                return Err(malformed("its truth table must be a constant"));
            };
            let row = |row: i64, a: u64, b: u64, c: u64| {
                [(4, a), (2, b), (1, c)]
                    .iter()
                    .fold(u64::MAX, |all, &(bit, x)| all & if row & bit == 0 { !x } else { x })
            };
            let evaluate = lanewise(move |a, b, c, _| {
                (0..8).filter(|index| table >> index & 1 == 1).fold(0, |any, index| any | row(index, a, b, c))
            });
            return builder.apply(&operands[..4], &[ty; 3], 32, Flow::Bitwise, evaluate);
        }
        "prmt" => {
            let selectors = spelling.choice(PERMUTATIONS);
            (
                3,
                Flow::Bitwise,
                lanewise(move |a, b, c, _| {
                    permute(b << 32 | a & mask, selectors.map_or(c, |table| table[c as usize & 3]))
                }),
            )
        }
        opcode => {
            let clamps = spelling.choice(&[("clamp", true), ("wrap", false)]).ok_or(Refusal::Unsupported)?;
            let limit = move |amount: u64| if clamps { count(amount).min(32) } else { amount & 31 };
            match (opcode, spelling.one_of(&["l", "r"])) {
                ("shf", Some("l")) => {
                    (3, Flow::Bitwise, lanewise(move |a, b, c, _| (b << 32 | a & mask) << limit(c) >> 32))
                }
                ("shf", Some(_)) => {
                    (3, Flow::Bitwise, lanewise(move |a, b, c, _| (b << 32 | a & mask) >> limit(c) & mask))
                }
                ("szext", None) => (2, Flow::Bitwise, lanewise(move |a, b, _, _| extract(int, a, 0, limit(b)))),
                ("bmsk", None) => {
                    (2, Flow::All, lanewise(move |start, length, _, _| field(limit(length)) << limit(start) & mask))
                }
                _ => return Err(Refusal::Unsupported),
            }
        }
    };
    builder.apply(operands, &[ty; 4][..arity], int.bits, flow, evaluate)
}

fn extract(int: Int, value: u64, start: u64, length: u64) -> u64 {
    let bits = u64::from(int.bits);
    let inside = field(length.min(bits.saturating_sub(start)));
    let is_negative = int.is_signed && length > 0 && value >> (start + length - 1).min(bits - 1) & 1 == 1;
    value.unbounded_shr(start as u32) & inside | if is_negative { !inside } else { 0 }
}

fn nth_set(mask: u32, base: u32, offset: i32) -> u32 {
    let is_set = |&bit: &u32| bit < 32 && mask >> bit & 1 == 1;
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    match offset {
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base.min(31)).rev().filter(is_set).nth(skipped),
    }
    .unwrap_or(u32::MAX)
}

/// Each mode as the four selectors that its two control bits choose between.
const PERMUTATIONS: &[(&str, [u64; 4])] = &[
    ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
    ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
    ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
    ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
    ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
    ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
];

fn permute(bytes: u64, selectors: u64) -> u64 {
    (0..4).fold(0, |result, position| {
        let selector = selectors >> (4 * position);
        let byte = (bytes >> (8 * (selector & 7))) as u8;
        let byte = if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 };
        result | u64::from(byte) << (8 * position)
    })
}
