//! What each operation reads and writes.

use warpcheck_ptx::Space;

use super::program::*;

impl Action {
    /// The registers that it writes.
    pub fn destinations(&self) -> Vec<Register> {
        match self {
            Action::Compute(Compute { destination, .. })
            | Action::Special(destination, _)
            | Action::QueryExtent { destination, .. }
            | Action::Unset(destination) => vec![*destination],
            Action::Load(_, destinations) => destinations.clone(),
            Action::Atomic(atomic) => {
                atomic.destination.into_iter().chain(atomic.upper.map(|(_, high)| high)).collect()
            }
            Action::Multiply(multiply) => multiply.d.registers.clone(),
            Action::Warpgroup(WarpgroupOp::Product(product)) => product.multiply.d.registers.clone(),
            Action::MoveMatrix(transfer) if let Direction::Load(held) = &transfer.direction => held.registers.clone(),
            Action::Mbarrier(op) => op.destination.into_iter().collect(),
            Action::Fetch(fetch) => fetch.destinations.clone(),
            Action::LocateTexel(texel) => vec![texel.destination],
            Action::Collective(collective) => collective.destinations.into_iter().flatten().collect(),
            Action::Barrier(barrier) => barrier.reduction.map(|(.., result)| result).into_iter().collect(),
            _ => Vec::new(),
        }
    }

    /// The operands that decide where it acts and how, and the values that it hands to other lanes as a tile.
    pub fn controls(&self) -> Vec<Source> {
        let place = |place: &Place| place.coordinates.iter().copied().chain([place.handle, place.layer]).collect();
        match self {
            Action::Mbarrier(op) => vec![op.address.base, op.operand],
            Action::AsyncCopy { to, from, present, .. } => vec![to.base, from.base, *present],
            Action::Fetch(fetch) => place(&fetch.place),
            Action::LocateTexel(texel) => place(&texel.place),
            Action::Barrier(barrier) => barrier.threads.into_iter().chain([barrier.id]).collect(),
            Action::Switch(index, _) | Action::QueryExtent { handle: index, .. } => vec![*index],
            Action::BulkCopy(copy) => copy.sources(),
            Action::TensorMap(op) => match op.kind {
                TensorMapKind::Replace(_, other) | TensorMapKind::CopyFrom(Address { base: other, .. }) => {
                    vec![op.address.base, other]
                }
                TensorMapKind::Acquire => vec![op.address.base],
            },
            Action::Multiply(multiply) => multiply.sources().collect(),
            Action::Warpgroup(WarpgroupOp::Product(product)) => {
                let tiles = product.a.iter().chain([&product.b]).map(|tile| tile.descriptor);
                product.multiply.sources().chain(tiles).chain([product.accumulates]).collect()
            }
            Action::MoveMatrix(transfer) => {
                let stored = if let Direction::Store(held) = &transfer.direction { &held.registers[..] } else { &[] };
                stored.iter().copied().chain([transfer.address.base]).chain(transfer.stride).collect()
            }
            _ => Vec::new(),
        }
    }

    /// All that it reads.
    pub fn sources(&self) -> Vec<Source> {
        let values = match self {
            Action::Compute(compute) => compute.sources.into(),
            Action::Load(transfer, _) => vec![transfer.address.base],
            Action::Store(transfer, sources) => [&[transfer.address.base], &sources[..]].concat(),
            Action::Atomic(atomic) => [&[atomic.address.base][..], &atomic.operands].concat(),
            Action::Collective(collective) => collective.sources.into(),
            _ => Vec::new(),
        };
        [values, self.controls()].concat()
    }

    /// Its addresses in the shared space.
    pub fn shared_addresses(&mut self) -> Vec<&mut Address> {
        let mut addresses = match self {
            Action::Load(transfer, _) | Action::Store(transfer, _) => vec![&mut transfer.address],
            Action::Atomic(atomic) => vec![&mut atomic.address],
            Action::Mbarrier(op) => vec![&mut op.address],
            Action::AsyncCopy { to, .. } => vec![to],
            Action::MoveMatrix(transfer) => vec![&mut transfer.address],
            Action::TensorMap(op) => match &mut op.kind {
                TensorMapKind::CopyFrom(from) => vec![from],
                _ => vec![&mut op.address],
            },
            Action::BulkCopy(copy) => {
                let places = [&mut copy.to, &mut copy.from].into_iter();
                let places = places
                    .filter_map(|place| if let BulkPlace::Memory(address) = place { Some(address) } else { None });
                places.chain(&mut copy.mbarrier).collect()
            }
            _ => Vec::new(),
        };
        addresses.retain(|address| address.space == Some(Space::Shared));
        addresses
    }

    pub fn is_bulk_copy(&self) -> bool {
        matches!(self, Action::BulkCopy(_))
    }
}
