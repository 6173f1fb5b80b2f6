//! Barriers, fences and the operations of a whole warp.

use warpcheck_ptx::{Operand, Space, Type};

use super::builder::Builder;
use super::spelling::{self, Spelling};
use super::{Decoded, Refusal, malformed, wrong_count};
use crate::isa::program::*;

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let opcode = spelling.opcode;
    match opcode {
        "membar" | "fence" if spelling.take("proxy") => proxy_fence(builder, spelling, operands),
        "fence" if spelling.take("mbarrier_init") => {
            builder.emit(Action::SpecialFence(SpecialFence::MbarrierInit));
            spelling.require("release").and(spelling.require("cluster"))
        }
        "barrier" if spelling.take("cluster") => {
            let (order, _) = (spelling.one_of(&["release", "relaxed", "acquire"]), spelling.take("aligned"));
            let waits = spelling.choice(&[("arrive", false), ("wait", true)]).ok_or(Refusal::Unsupported)?;
            builder.emit(if waits {
                Action::ClusterWait
            } else {
                Action::ClusterArrive { is_relaxed: order == Some("relaxed") }
            });
            Ok(())
        }
        "griddepcontrol" => {
            let waits = spelling.choice(&[("launch_dependents", false), ("wait", true)]).ok_or(Refusal::Unsupported)?;
            builder.emit(if waits { Action::WaitForGrids } else { Action::TriggerDependents });
            Ok(())
        }
        // Registers are no limit here.
        "setmaxnreg" => {
            spelling.one_of(&["inc", "dec"]).ok_or(Refusal::Unsupported)?;
            ["sync", "aligned", "u32"].into_iter().try_for_each(|modifier| spelling.require(modifier))
        }
        "membar" | "fence" => {
            spelling.one_of(RESTRICTIONS);
            let order = spelling.one_of(&["sc", "acq_rel", "acquire", "release"]);
            let fence = Fence {
                scope: spelling.scope().ok_or(Refusal::Unsupported)?,
                acquires: order != Some("release"),
                releases: order != Some("acquire"),
                is_sequential: order == Some("sc") || spelling.opcode == "membar",
            };
            builder.emit(Action::Fence(fence));
            Ok(())
        }
        "bar" | "barrier" => match spelling.take("warp") {
            true => collective(builder, spelling, operands),
            false => block_barrier(builder, spelling, operands),
        },
        _ => collective(builder, spelling, operands),
    }
}

/// A fence that is restricted to shared memory is taken for a whole one.
const RESTRICTIONS: &[&str] = &["sync_restrict::shared::cta", "sync_restrict::shared::cluster"];

fn proxy_fence(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let proxy = spelling.one_of(&["alias", "async", "async::generic", "tensormap::generic"]);
    let (order, _) = (spelling.one_of(&["acquire", "release"]), spelling.scope());
    let space = spelling.one_of(RESTRICTIONS).map(|_| Space::Shared).or(spelling.space());
    let action = match (proxy.ok_or(Refusal::Unsupported)?, order, operands) {
        // No memory has two addresses.
        ("alias", ..) => return Ok(()),
        ("tensormap::generic", Some("release"), []) => Action::SpecialFence(SpecialFence::ReleaseMaps),
        ("tensormap::generic", _, [address, _]) => Action::TensorMap(
            TensorMapOp { address: builder.address(address, None)?, kind: TensorMapKind::Acquire }.into(),
        ),
        ("async" | "async::generic", _, []) => Action::SpecialFence(SpecialFence::Async {
            shared: space != Some(Space::Global),
            global: space != Some(Space::Shared),
        }),
        _ => return Err(malformed("its operands do not fit")),
    };
    builder.emit(action);
    Ok(())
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
    let ty = if spelling.opcode.starts_with("bar") || spelling.opcode == "elect" {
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
        "elect" => (Some(Elect), &[]),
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
