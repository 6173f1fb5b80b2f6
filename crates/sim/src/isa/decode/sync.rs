//! Barriers, fences and the operations of a whole warp.

use warpcheck_ptx::{Operand, Type};

use super::builder::Builder;
use super::spelling::{self, Spelling};
use super::{Decoded, Refusal, exactly, malformed, wrong_count};
use crate::isa::program::*;

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    match spelling.opcode {
        "membar" | "fence" => {
            spelling.one_of(&["sc", "acq_rel", "acquire", "release"]);
            spelling.scope().map(|scope| builder.emit(Action::Fence(scope))).ok_or(Refusal::Unsupported)
        }
        "mbarrier" => memory_barrier(builder, spelling, operands),
        "bar" | "barrier" => match spelling.take("warp") {
            true => collective(builder, spelling, operands),
            false => block_barrier(builder, spelling, operands),
        },
        _ => collective(builder, spelling, operands),
    }
}

fn block_barrier(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    spelling.take("cta");
    let is_aligned = spelling.take("aligned") || spelling.opcode == "bar";
    let mode = spelling.one_of(&["sync", "arrive", "red"]).ok_or(Refusal::Unsupported)?;
    let (reduction, sizes) = match (mode, operands) {
        ("red", [result, sizes @ .., predicate]) => {
            let reduction = spelling
                .choice(&[("popc", Reduction::Add), ("and", Reduction::And), ("or", Reduction::Or)])
                .ok_or(Refusal::Unsupported)?;
            spelling.ty()?;
            (Some((reduction, builder.source(predicate, Type::Pred)?, builder.destination(result)?)), sizes)
        }
        _ => (None, operands),
    };
    let ([id] | [id, _]) = sizes else {
        return Err(malformed("it takes a barrier's number and perhaps a count of threads"));
    };
    let (id, threads) =
        (builder.source(id, Type::U32)?, sizes.get(1).map(|threads| builder.source(threads, Type::U32)).transpose()?);
    builder.emit(Action::Barrier(Barrier { id, threads, waits: mode != "arrive", is_aligned, reduction }));
    Ok(())
}

fn collective(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    use CollectiveKind::*;
    spelling.require("sync")?;
    let ty = if spelling.opcode.starts_with("bar") {
        Type::B32
    } else {
        spelling.ty_of(&[Type::Pred, Type::B32, Type::B64, Type::U32, Type::S32])?
    };
    let (bits, is_signed) = (spelling::bits(ty), spelling::is_signed(ty));
    let (kind, types): (_, &[Type]) = match spelling.opcode {
        "shfl" => (
            spelling.choice(&[
                ("up", ShuffleUp),
                ("down", ShuffleDown),
                ("bfly", ShuffleButterfly),
                ("idx", ShuffleIndex),
            ]),
            &[Type::B32; 3],
        ),
        "vote" => (
            spelling.choice(&[("all", VoteAll), ("any", VoteAny), ("uni", VoteUniform), ("ballot", Ballot)]),
            &[Type::Pred],
        ),
        "match" => (spelling.choice(&[("any", MatchAny { bits }), ("all", MatchAll { bits })]), &[ty]),
        "redux" => {
            let (min, max) = (Reduction::Min { is_signed }, Reduction::Max { is_signed });
            let operations = [
                ("add", Reduction::Add),
                ("min", min),
                ("max", max),
                ("and", Reduction::And),
                ("or", Reduction::Or),
                ("xor", Reduction::Xor),
            ];
            (spelling.choice(&operations).map(Reduce), &[ty])
        }
        _ => (Some(Sync), &[]),
    };
    let kind = kind.ok_or(Refusal::Unsupported)?;
    let (members, rest) = operands.split_last().ok_or_else(|| wrong_count(types.len() + 1, 0))?;
    let (results, sources) = rest.split_at(usize::from(kind != Sync).min(rest.len()));
    let sources = builder.sources(sources, types)?;
    let destinations = match results.first() {
        Some(Operand::Pair(value, predicate)) => {
            [Some(builder.destination(value)?), Some(builder.destination(predicate)?)]
        }
        value => [value.map(|value| builder.destination(value)).transpose()?, None],
    };
    let (members, sources) =
        (builder.source(members, Type::B32)?, [0, 1, 2].map(|position| sources.get(position).copied().unwrap_or(ZERO)));
    builder.emit(Action::Collective(Collective { kind, members, sources, destinations }));
    Ok(())
}

// An mbarrier's layout is opaque, so it is built from ordinary atomics on a word of the engine's own design:
// the arrivals still pending, the arrivals of a whole phase, and the phase's parity.
const COUNT_BITS: u32 = 20;
const COUNT: u64 = (1 << COUNT_BITS) - 1;
const PARITY: u32 = 63;

fn after_arrival(state: u64, arrivals: u64, drops: bool) -> u64 {
    let expected = (state >> COUNT_BITS).wrapping_sub(if drops { arrivals } else { 0 }) & COUNT;
    let pending = state.wrapping_sub(arrivals) & COUNT;
    let (parity, pending) = if pending == 0 { (!state >> PARITY, expected) } else { (state >> PARITY, pending) };
    parity << PARITY | expected << COUNT_BITS | pending
}

fn arrive(
    builder: &mut Builder<'_, '_>,
    address: Address,
    arrivals: Source,
    drops: bool,
    destination: Option<Register>,
) {
    let combine: Combine = Box::new(move |state, arrivals, _, _| after_arrival(state, arrivals & COUNT, drops));
    builder.emit(Action::Fence(Scope::Block));
    let atomic = Atomic {
        address,
        bytes: 8,
        scope: Scope::Block,
        operands: [arrivals, ZERO],
        combine,
        destination,
        is_exchange: false,
        checks_a_guess: false,
        commutes: false,
        float_sum: None,
    };
    builder.emit(Action::Atomic(atomic.into()));
}

fn memory_barrier(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let operation =
        spelling.one_of(&["init", "inval", "arrive", "arrive_drop", "test_wait"]).ok_or(Refusal::Unsupported)?;
    let (space, _) = (spelling.space(), spelling.ty_of(&[Type::B64])?);
    spelling.one_of(&["release", "acquire"]);
    spelling.take("cta");
    let word = |address, strength| Transfer { address, element_bytes: 8, is_signed: false, strength };
    match (operation, operands) {
        ("inval", [_]) => {}
        ("init", _) => {
            let [barrier, count] = exactly(operands)?;
            let (address, count) = (builder.address(barrier, space)?, builder.source(count, Type::U32)?);
            let state = builder.derive(
                &[count],
                64,
                Flow::All,
                lanewise(|count, _, _, _| (count & COUNT) << COUNT_BITS | count & COUNT),
            );
            builder.emit(Action::Store(word(address, Strength::Weak), vec![state]));
        }
        ("test_wait", _) => {
            let [result, barrier, phase] = exactly(operands)?;
            let shift = if spelling.take("parity") { 0 } else { PARITY };
            let (address, phase, state) =
                (builder.address(barrier, space)?, builder.source(phase, Type::B64)?, builder.temporary());
            builder.emit(Action::Load(word(address, Strength::Strong(Scope::Block)), vec![state]));
            let has_ended = lanewise(move |state, phase, _, _| (state >> PARITY ^ phase >> shift) & 1);
            builder
                .destination(result)
                .map(|result| builder.compute(result, &[Source::Register(state), phase], 1, Flow::All, has_ended))?;
        }
        ("arrive" | "arrive_drop", [result, barrier, count @ ..]) if count.len() < 2 => {
            spelling.take("noComplete");
            let (address, arrivals) = (
                builder.address(barrier, space)?,
                builder.source(count.first().unwrap_or(&Operand::Int(1)), Type::U32)?,
            );
            builder
                .destination(result)
                .map(|result| arrive(builder, address, arrivals, operation == "arrive_drop", Some(result)))?;
        }
        _ => return Err(malformed("its operands do not fit")),
    }
    Ok(())
}

/// `cp.async.mbarrier.arrive`. The copies finish at once, so unless it counts as an arrival it only publishes them.
pub fn arrive_after_copies(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, barrier: &Operand) -> Decoded {
    spelling.require("arrive").and(spelling.ty_of(&[Type::B64]))?;
    let (address, arrivals) =
        (builder.address(barrier, spelling.space())?, builder.linker.constant(spelling.take("noinc").into()));
    builder.emit(Action::AsyncCommit);
    builder.emit(Action::AsyncWait(0));
    arrive(builder, address, arrivals, false, None);
    Ok(())
}
