//! Bulk copies. The bytes move when the copy starts, and the checkers take it to go on until a wait covers it.

use warpcheck_diagnostics::Kind;

use super::copies::Copies;
use super::{Interpreter, Interruptible};
use crate::check::{Actor, Mode, Piece, RangeAccess, Use};
use crate::isa::combine;
use crate::isa::float::to_tf32;
use crate::isa::lanes::{self, WARP};
use crate::isa::program::*;
use crate::memory::address;
use crate::memory::bytes::Contents;
use crate::sync::{Agent, Knowledge, Maker};
use crate::tensor_map::{DataType, Field, TensorMap};

/// No block has more shared memory.
const MOST_BYTES: u64 = 256 << 10;
/// What a tensor map's NaN fill puts in each pair of bytes.
const NAN_FILL: [u8; 2] = [0xf7, 0x7f];

/// What one lane's copy moves.
#[derive(Default)]
pub struct Plan {
    pub from: Vec<Piece>,
    pub to: Vec<Piece>,
    /// What its mbarrier is told.
    pub bytes: u32,
    pub map: Option<TensorMap>,
}

impl Interpreter<'_> {
    pub(super) fn bulk_copy(&mut self, copy: &BulkCopy, mask: u32) -> Interruptible {
        let values = if let BulkPlace::Values(values, _) = &copy.from { &values[..] } else { &[] };
        for source in copy.sources().into_iter().filter(|source| !values.contains(source)) {
            self.require_defined(source, mask, Use::Address);
        }
        for lane in lanes::each(mask) {
            let plan = match (&copy.to, &copy.from) {
                (BulkPlace::Tensor(tensor), BulkPlace::Memory(tile)) => self.plan_tensor(tensor, tile, true, lane)?,
                (BulkPlace::Memory(tile), BulkPlace::Tensor(tensor)) => self.plan_tensor(tensor, tile, false, lane)?,
                _ => self.plan_run(copy, lane)?,
            };
            let Some(mbarrier) = &copy.mbarrier else {
                let (thread, clock) = (self.warp.order.first_thread + lane as u32, self.block.order.clock);
                self.transfer(copy, &plan, lane, [Agent::BulkReads(thread), Agent::BulkWrites(thread)], clock)?;
                continue;
            };
            let (mbarrier, own) = (self.addresses(mbarrier, 1 << lane)[lane], self.block.order.rank());
            let Some(blocks) = copy.multicast.map(|blocks| self.value(blocks)[lane] as u16) else {
                self.transfer_and_signal(copy, &plan, mbarrier, lane)?;
                continue;
            };
            for rank in lanes::each(blocks.into()).map(|rank| Some(rank as u32).filter(|&rank| rank != own)) {
                let to =
                    plan.to.iter().map(|piece| Piece { address: address::with_rank(piece.address, rank), ..*piece });
                let plan = Plan { to: to.collect(), from: plan.from.clone(), map: plan.map.clone(), ..plan };
                self.transfer_and_signal(copy, &plan, address::with_rank(mbarrier, rank), lane)?;
            }
        }
        Ok(())
    }

    fn transfer_and_signal(&mut self, copy: &BulkCopy, plan: &Plan, mbarrier: u64, lane: usize) -> Interruptible {
        let clock = self.cluster.signals;
        self.cluster.signals += 1;
        self.signal_later(mbarrier, lane, clock, plan.bytes)?;
        self.transfer(copy, plan, lane, [self.signals_of(mbarrier); 2], clock)
    }

    fn plan_run(&mut self, copy: &BulkCopy, lane: usize) -> Interruptible<Plan> {
        let bytes = self.value(copy.bytes)[lane] as u32;
        let alignment = if let BulkPlace::Values(..) = copy.from { bytes } else { 16 };
        if !bytes.is_multiple_of(alignment) || u64::from(bytes) > MOST_BYTES {
            let clause = format!(
                "starts a bulk copy of {bytes} bytes; its size must be a multiple of 16 that fits in shared memory"
            );
            return Err(self.fault(Kind::InvalidOperand, &clause, 1 << lane));
        }
        let [to, from] = [&copy.to, &copy.from].map(|place| {
            let BulkPlace::Memory(address) = place else { return Vec::new() };
            let address = self.addresses(address, 1 << lane)[lane];
            self.require_aligned(address, alignment.into(), lane);
            Vec::from_iter((bytes > 0).then_some(Piece { address, at: 0, bytes }))
        });
        Ok(Plan { from, to, bytes, map: None })
    }

    pub(super) fn require_aligned(&mut self, address: u64, alignment: u64, lane: usize) {
        if !address.is_multiple_of(alignment) {
            let object = self.launch.name_object(address);
            let clause = format!("starts a bulk copy at an address in {object} that is no multiple of {alignment}");
            self.misuse(
                Kind::Misaligned,
                &clause,
                "declare the memory with __align__, and check each offset into it",
                lane,
            );
        }
    }

    /// `agents` are those of its read and of its write.
    fn transfer(&mut self, copy: &BulkCopy, plan: &Plan, lane: usize, agents: [Agent; 2], clock: u32) -> Interruptible {
        let data_type = plan.map.as_ref().map(TensorMap::data_type);
        let of_map = match (&copy.reduction, data_type) {
            (&Some(BulkReduction::OfMap(reduction)), Some(data_type)) => {
                let combine = combine::in_bulk(
                    reduction.into(),
                    data_type.ty(),
                    matches!(data_type, DataType::F32Ftz | DataType::Tf32Ftz),
                );
                Some(combine.ok_or_else(|| {
                    self.fault(Kind::InvalidOperand, "reduces a tensor whose type lacks that operation", 1 << lane)
                })?)
            }
            _ => None,
        };
        let (combine, element_bytes) = match &copy.reduction {
            Some(BulkReduction::Typed(combine, bytes)) => (Some(combine), *bytes),
            _ => (of_map.as_ref(), data_type.map_or(4, |data_type| data_type.ty().bytes())),
        };
        let length = plan.to.iter().chain(&plan.from).map(|piece| piece.at + piece.bytes).max().unwrap_or(0) as usize;
        let fill = if plan.map.as_ref().is_some_and(|map| map.get(Field::Fill) != 0) { NAN_FILL } else { [0; 2] };
        let mut buffer = Contents { values: fill.repeat(length.div_ceil(2)), tags: Vec::new() };
        let mut read = RangeAccess {
            actor: Actor::BulkCopy,
            maker: Maker::Async(agents[0]),
            clock,
            ..self.range(&plan.from, 1 << lane, Mode::Read, element_bytes)
        };
        match &copy.from {
            BulkPlace::Values(values, bytes) => buffer = self.bytes_of(values, *bytes, lane),
            _ => read.semantics.proxy = Proxy::Async,
        }
        self.read_range(&read, &mut buffer)?;
        if matches!((&copy.from, data_type), (BulkPlace::Tensor(_), Some(DataType::Tf32 | DataType::Tf32Ftz))) {
            for piece in &plan.from {
                let words = buffer.values[piece.at as usize..][..piece.bytes as usize].as_chunks_mut().0;
                words.iter_mut().for_each(|word| *word = to_tf32(u32::from_le_bytes(*word)).to_le_bytes());
            }
        }
        let mut write = RangeAccess { pieces: &plan.to, mode: Mode::Write, maker: Maker::Async(agents[1]), ..read };
        if combine.is_some() {
            write.mode = Mode::Update { kind: AtomicKind::Other, commutes: false };
            write.semantics.strength = Strength::Strong(Scope::Device);
        }
        self.write_range(&write, &buffer, combine)
    }

    fn bytes_of(&self, values: &[Source], width: u32, lane: usize) -> Contents {
        let bytes = |word: u64| word.to_le_bytes().into_iter().take(width as usize);
        Contents {
            values: values.iter().flat_map(|&source| bytes(self.value(source)[lane])).collect(),
            tags: values.iter().flat_map(|&source| bytes(self.taint(source, lane).to_bytes(width, false))).collect(),
        }
    }

    pub(super) fn commit_bulk_copies(&mut self, mask: u32) {
        self.warp.copies.resize_with(WARP, Copies::default);
        self.block.order.tick();
        lanes::each(mask).for_each(|lane| self.warp.copies[lane].bulk_groups.push_back(self.block.order.clock));
    }

    /// Waits for all but the latest `unfinished` groups, or only until they have read their sources.
    pub(super) fn wait_for_bulk_copies(&mut self, unfinished: usize, only_reads: bool, mask: u32) {
        for lane in lanes::each(mask) {
            let Some(Copies { bulk_groups: groups, .. }) = self.warp.copies.get_mut(lane) else { break };
            let Some(latest) = groups.len().checked_sub(unfinished + 1) else { continue };
            // The latest stays, since a later wait may still be for its writes.
            groups.drain(..latest);
            let thread = self.warp.order.first_thread + lane as u32;
            let mut finished = Knowledge::of(Agent::BulkReads(thread), groups[0]);
            finished.join(&Knowledge::of(Agent::BulkWrites(thread), if only_reads { 0 } else { groups[0] }));
            self.warp.order.learn(1 << lane, self.warp.live, &finished);
        }
    }
}
