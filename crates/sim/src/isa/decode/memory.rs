//! Loads, stores, atomics and asynchronous copies.

use warpcheck_ptx::{Operand, Space, Type};

use super::builder::Builder;
use super::float::Finish;
use super::integer::Int;
use super::spelling::{self, Spelling};
use super::{Decoded, Refusal, exactly, malformed, mbarrier, wrong_count};
use crate::isa::float::{Format, Round};
use crate::isa::program::*;

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    // A cache policy is the last operand.
    let operands = &operands[..operands.len().saturating_sub(spelling.take("L2::cache_hint").into())];
    let proxy = if spelling.take("nc") || spelling.opcode == "ldu" { Proxy::ReadOnly } else { Proxy::Generic };
    spelling.drop_cache_hints();
    if spelling.opcode == "cp" {
        return copy(builder, spelling, operands);
    }
    let (space, scope) = (spelling.space(), spelling.scope());
    let order = spelling.one_of(&["weak", "volatile", "relaxed", "acquire", "release", "acq_rel"]);
    let strength = match order {
        None | Some("weak") if !matches!(spelling.opcode, "atom" | "red") => Strength::Weak,
        // NVIDIA's libraries use `volatile` for what the manual makes it, a relaxed atomic.
        Some("volatile") if !builder.is_from_header => Strength::Volatile,
        _ => Strength::Strong(scope.unwrap_or(Scope::Device)),
    };
    let (acquires, releases) =
        (matches!(order, Some("acquire" | "acq_rel")), matches!(order, Some("release" | "acq_rel")));
    let semantics = Semantics { strength, acquires, releases, proxy };
    match spelling.opcode {
        "prefetch" | "prefetchu" => Ok(()),
        "createpolicy" => {
            spelling.require("fractional")?;
            builder.apply(
                &operands[..operands.len().min(1)],
                &[],
                spelling::bits(spelling.ty()?),
                Flow::All,
                lanewise(|_, _, _, _| 0),
            )
        }
        "atom" | "red" => atomic(builder, spelling, operands, space, semantics),
        opcode => {
            let [first, second] = exactly(operands)?;
            let (address, values) = if opcode == "st" { (first, second) } else { (second, first) };
            let address = builder.address(address, space)?;
            let (length, ty) = (spelling.vector_length(), spelling.ty()?);
            transfer(builder, address, Builder::vector(values, length)?, ty, semantics, opcode == "st")
        }
    }
}

pub fn transfer(
    builder: &mut Builder<'_, '_>,
    address: Address,
    values: &[Operand],
    ty: Type,
    semantics: Semantics,
    is_store: bool,
) -> Decoded {
    let transfer = Transfer { address, element_bytes: ty.bytes(), is_signed: spelling::is_signed(ty), semantics };
    let action = match is_store {
        true => Action::Store(transfer, builder.sources(values, &vec![ty; values.len()])?),
        false => Action::Load(transfer, values.iter().map(|value| builder.destination(value)).collect::<Decoded<_>>()?),
    };
    builder.emit(action);
    Ok(())
}

fn atomic(
    builder: &mut Builder<'_, '_>,
    spelling: &mut Spelling<'_>,
    operands: &[Operand],
    space: Option<Space>,
    semantics: Semantics,
) -> Decoded {
    let operation = spelling
        .one_of(&["add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"])
        .ok_or(Refusal::Unsupported)?;
    let ty = spelling.ty()?;
    let (int, float) = (Int::of(ty), Format::of(ty));
    let combine: Combine = match (operation, float) {
        ("add", Some((format, is_packed))) => {
            spelling.take("noftz");
            let add = move |old: u64, value: u64, is_shared: bool| {
                let finish =
                    Finish { format, flushes: format == Format::F32 && !is_shared, saturates: false, rectifies: false };
                finish.output(format.add(finish.input(old), finish.input(value), Round::Nearest))
            };
            Box::new(move |old, value, _, is_shared| {
                add(old, value, is_shared) | if is_packed { add(old >> 16, value >> 16, is_shared) << 16 } else { 0 }
            })
        }
        ("exch", _) => Box::new(|_, value, _, _| value),
        (_, Some(_)) => return Err(Refusal::Unsupported),
        ("add", _) => Box::new(|old, value, _, _| old.wrapping_add(value)),
        ("min", _) => Box::new(move |old, value, _, _| int.exact(old).min(int.exact(value)) as u64),
        ("max", _) => Box::new(move |old, value, _, _| int.exact(old).max(int.exact(value)) as u64),
        ("and", _) => Box::new(|old, value, _, _| old & value),
        ("or", _) => Box::new(|old, value, _, _| old | value),
        ("xor", _) => Box::new(|old, value, _, _| old ^ value),
        ("inc", _) => Box::new(move |old, top, _, _| if old >= int.extend(top) { 0 } else { old + 1 }),
        ("dec", _) => Box::new(move |old, top, _, _| if old == 0 || old > int.extend(top) { top } else { old - 1 }),
        _ => Box::new(move |old, expected, new, _| if int.extend(old) == int.extend(expected) { new } else { old }),
    };

    let (results, values) = (usize::from(spelling.opcode == "atom"), 1 + usize::from(operation == "cas"));
    if operands.len() != results + 1 + values {
        return Err(wrong_count(results + 1 + values, operands.len()));
    }
    let sources = builder.sources(&operands[results + 1..], &[ty; 2][..values])?;
    let atomic = Atomic {
        address: builder.address(&operands[results], space)?,
        bytes: ty.bytes(),
        semantics,
        operands: [sources[0], sources.get(1).copied().unwrap_or(ZERO)],
        combine,
        destination: operands[..results].first().map(|result| builder.destination(result)).transpose()?,
        kind: match operation {
            "exch" => AtomicKind::Exchange,
            "cas" => AtomicKind::CompareAndSwap,
            "min" | "max" => AtomicKind::Extremum,
            _ => AtomicKind::Other,
        },
        commutes: operation == "add" && float.is_none() && ty.bytes() == 4,
        float_sum: float.filter(|_| operation == "add"),
    };
    builder.emit(Action::Atomic(atomic.into()));
    Ok(())
}

fn copy(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    spelling.require("async")?;
    match (spelling.one_of(&["commit_group", "wait_group", "wait_all", "mbarrier", "bulk"]), operands) {
        (Some("commit_group"), []) => builder.emit(Action::AsyncCommit),
        (Some("wait_group"), &[Operand::Int(groups @ 0..)]) => builder.emit(Action::AsyncWait(groups as usize)),
        (Some("wait_all"), []) => {
            [Action::AsyncCommit, Action::AsyncWait(0)].into_iter().for_each(|action| builder.emit(action))
        }
        (Some("mbarrier"), [barrier]) => return mbarrier::arrive_after_copies(builder, spelling, barrier),
        (None, [to, from, Operand::Int(bytes @ (4 | 8 | 16)), rest @ ..]) if rest.len() < 2 => {
            let (to, from) = (builder.address(to, spelling.space())?, builder.address(from, spelling.space())?);
            let present = match rest.first() {
                Some(ignored @ Operand::Name(name, _)) if builder.is_predicate(name) => {
                    let (ignored, bytes) = (builder.source(ignored, Type::Pred)?, *bytes as u64);
                    builder.derive(&[ignored], 32, Flow::All, lanewise(move |ignored, _, _, _| bytes * (!ignored & 1)))
                }
                present => builder.source(present.unwrap_or(&operands[2]), Type::U32)?,
            };
            builder.emit(Action::AsyncCopy { to, from, bytes: *bytes as u32, present });
        }
        (Some("bulk" | "mbarrier") | None, _) => return Err(Refusal::Unsupported),
        _ => return Err(malformed("its operands do not fit")),
    }
    Ok(())
}
