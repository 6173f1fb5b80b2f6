//! Bulk copies, the asynchronous stores that signal an mbarrier, and the instructions on tensor maps.

use warpcheck_ptx::{Operand, Space, Type};

use super::builder::Builder;
use super::spelling::Spelling;
use super::{Decoded, Refusal, exactly, malformed};
use crate::isa::combine;
use crate::isa::program::*;
use crate::tensor_map::{Field, Reduction};

const SIGNALS: &str = "mbarrier::complete_tx::bytes";

fn unfit() -> Refusal {
    malformed("its operands do not fit")
}

fn typed(spelling: &mut Spelling<'_>, reduction: Reduction, ty: Type) -> Decoded<BulkReduction> {
    spelling.take("noftz");
    Ok(BulkReduction::Typed(combine::in_bulk(reduction.into(), ty, false).ok_or(Refusal::Unsupported)?, ty.bytes()))
}

fn reduction(spelling: &mut Spelling<'_>) -> Decoded<Reduction> {
    spelling.take_with(|modifier| modifier.parse().ok()).ok_or(Refusal::Unsupported)
}

/// `cp.async.bulk` and `cp.reduce.async.bulk`.
pub fn copy(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let action = match (spelling.one_of(&["commit_group", "wait_group", "prefetch"]), operands) {
        (Some("commit_group"), []) => Action::BulkCommit,
        (Some("wait_group"), &[Operand::Int(groups @ 0..)]) => {
            Action::BulkWait { unfinished: groups as usize, only_reads: spelling.take("read") }
        }
        (Some("prefetch"), _) => {
            spelling.drop_all();
            return Ok(());
        }
        (None, [to, from, rest @ ..]) => Action::BulkCopy(start(builder, spelling, [to, from], rest)?.into()),
        _ => return Err(unfit()),
    };
    builder.emit(action);
    Ok(())
}

fn start(
    builder: &mut Builder<'_, '_>,
    spelling: &mut Spelling<'_>,
    places: [&Operand; 2],
    rest: &[Operand],
) -> Decoded<BulkCopy> {
    let (spaces, is_tensor) = ([spelling.space(), spelling.space()], spelling.take("tensor"));
    let signals = match spaces {
        [Some(Space::Global), Some(Space::Shared)] => spelling.require("bulk_group").map(|()| false)?,
        [Some(Space::Shared), Some(Space::Global)] => spelling.require(SIGNALS).map(|()| true)?,
        [Some(Space::Shared), Some(Space::Shared)] if !is_tensor => spelling.require(SIGNALS).map(|()| true)?,
        _ => return Err(Refusal::Unsupported),
    };
    let mut rest = rest.iter();
    let mut next = |is_there: bool| is_there.then(|| rest.next().ok_or_else(unfit)).transpose();
    let bytes = next(!is_tensor)?.map_or(Ok(ZERO), |bytes| builder.source(bytes, Type::U32))?;
    let mbarrier = next(signals)?.map(|address| builder.address(address, Some(Space::Shared))).transpose()?;
    let mode = spelling.one_of(&["tile", "im2col", "im2col_no_offs"]).unwrap_or("tile");
    let offsets = next(mode == "im2col")?;
    let multicast =
        next(spelling.take("multicast::cluster"))?.map(|mask| builder.source(mask, Type::U16)).transpose()?;
    let rank = spelling.choice(&[("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)]);
    let mut place = |side: usize| match (places[side], rank) {
        (Operand::Address(parts), Some(rank)) if is_tensor && spaces[side] == Some(Space::Global) => {
            let [map, coordinates] = exactly(parts)?;
            if mode != "tile" && rank < 3 {
                return Err(Refusal::Unsupported);
            }
            let offsets = offsets.map(|offsets| Builder::vector(offsets, rank - 2)).transpose()?.unwrap_or_default();
            Ok(BulkPlace::Tensor(TensorPlace {
                map: builder.address(&Operand::Address(vec![map.clone()]), None)?,
                coordinates: builder.sources(Builder::vector(coordinates, rank)?, &[Type::S32; 5][..rank])?,
                is_im2col: mode != "tile",
                offsets: builder.sources(offsets, &[Type::U16; 3][..offsets.len()])?,
            }))
        }
        (_, None) if is_tensor => Err(Refusal::Unsupported),
        (address, _) => builder.address(address, spaces[side]).map(BulkPlace::Memory),
    };
    let (to, from) = (place(0)?, place(1)?);
    let reduction = match spelling.take("reduce").then(|| reduction(spelling)).transpose()? {
        Some(reduction) if is_tensor && !signals => Some(BulkReduction::OfMap(reduction)),
        Some(reduction) => Some(spelling.ty().and_then(|ty| typed(spelling, reduction, ty))?),
        None => None,
    };
    Ok(BulkCopy { to, from, bytes, mbarrier, multicast, reduction })
}

/// `st.async` and `red.async`.
pub fn store(
    builder: &mut Builder<'_, '_>,
    spelling: &mut Spelling<'_>,
    operands: &[Operand],
    space: Option<Space>,
) -> Decoded {
    spelling.require(SIGNALS)?;
    let ([to, values, mbarrier], length, ty) = (exactly(operands)?, spelling.vector_length(), spelling.ty()?);
    let operation = (spelling.opcode == "red").then(|| reduction(spelling)).transpose()?;
    let copy = BulkCopy {
        to: BulkPlace::Memory(builder.address(to, space)?),
        from: BulkPlace::Values(builder.sources(Builder::vector(values, length)?, &vec![ty; length])?, ty.bytes()),
        bytes: builder.linker.constant(length as u64 * u64::from(ty.bytes())),
        mbarrier: Some(builder.address(mbarrier, space)?),
        multicast: None,
        reduction: operation.map(|operation| typed(spelling, operation, ty)).transpose()?,
    };
    builder.emit(Action::BulkCopy(copy.into()));
    Ok(())
}

pub fn tensor_map(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let (address, rest) = operands.split_first().ok_or_else(unfit)?;
    let address = builder.address(address, spelling.space())?;
    if spelling.take("cp_fenceproxy") {
        ["tensormap::generic", "release", "sync", "aligned"].into_iter().try_for_each(|each| spelling.require(each))?;
        let ([from, _], _) = (exactly(rest)?, spelling.scope());
        let kind = TensorMapKind::CopyFrom(builder.address(from, spelling.space())?);
        builder.emit(Action::TensorMap(TensorMapOp { address, kind }.into()));
        builder.emit(Action::SpecialFence(SpecialFence::ReleaseMaps));
        return Ok(());
    }
    ["replace", "tile", "b1024"].into_iter().try_for_each(|each| spelling.require(each))?;
    let (axis, value) = match rest {
        [value] => (0, value),
        [Operand::Int(axis @ 0..5), value] => (*axis as usize, value),
        _ => return Err(unfit()),
    };
    let fields = [
        ("global_address", Field::Address),
        ("rank", Field::Rank),
        ("box_dim", Field::Box(axis)),
        ("global_dim", Field::Size(axis)),
        ("global_stride", Field::Stride(axis)),
        ("element_stride", Field::Step(axis)),
        ("elemtype", Field::Type),
        ("interleave_layout", Field::Interleave),
        ("swizzle_mode", Field::Swizzle),
        ("fill_mode", Field::Fill),
    ];
    let field = spelling.choice(&fields).ok_or(Refusal::Unsupported)?;
    let kind = TensorMapKind::Replace(field, builder.source(value, spelling.ty_of(&[Type::B32, Type::B64])?)?);
    builder.emit(Action::TensorMap(TensorMapOp { address, kind }.into()));
    Ok(())
}
