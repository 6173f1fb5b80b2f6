//! Happens-before between the threads of one launch.
//!
//! Each block has a clock, which ticks whenever any of its threads synchronises, and an access is stamped with it.
//! The common cases need one number each: everything in the block stamped before its last barrier has happened,
//! and everything in the warp stamped before its last full `__syncwarp`. The rest goes into sparse vector clocks.
//!
//! A fence takes a snapshot of what its thread knows. A later atomic or volatile write publishes that snapshot at
//! its address, and whoever reads that address the same way learns it.
//!
//! This is more lenient than PTX's memory model in three ways, each of which correct code relies on in practice:
//! the reader needs no fence; a barrier hands a snapshot on, so one thread may signal for others that fenced;
//! and a write joins what was published before, where a plain store would strictly replace it.

mod vector_clock;

use std::ops::Range;

use rustc_hash::FxHashMap;

pub use vector_clock::{Agent, VectorClock};

use crate::isa::lanes::{self, WARP};
use crate::isa::program::Scope;

/// A moment in one thread. Threads are numbered through the launch, with each block padded to whole warps.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Epoch {
    pub thread: u32,
    pub clock: u32,
}

#[derive(Clone, Default)]
pub struct Knowledge {
    view: VectorClock,
    /// The snapshot of the latest fence that covers each scope.
    fenced: [VectorClock; 2],
}

impl Knowledge {
    pub fn join(&mut self, other: &Knowledge) {
        self.view.join(&other.view);
        self.fenced.iter_mut().zip(&other.fenced).for_each(|(own, other)| own.join(other));
    }
}

/// By address.
pub type Published = FxHashMap<u64, VectorClock>;

pub struct BlockClocks {
    pub index: u32,
    pub threads: Range<u32>,
    pub clock: u32,
    barrier: u32,
    /// What every thread of the block knows.
    common: Knowledge,
    published: Published,
}

pub struct WarpClocks {
    pub first_thread: u32,
    synchronized: u32,
    /// What each lane has learnt since the block's last barrier.
    lanes: Option<Box<[Knowledge; WARP]>>,
}

impl BlockClocks {
    pub fn new(index: u32, threads: Range<u32>) -> Self {
        BlockClocks {
            index,
            threads,
            clock: 0,
            barrier: 0,
            common: Knowledge::default(),
            published: Published::default(),
        }
    }

    /// A barrier of the whole block.
    pub fn synchronize<'a>(&mut self, warps: impl Iterator<Item = &'a mut WarpClocks>) {
        for lanes in warps.filter_map(|warp| warp.lanes.take()) {
            lanes.iter().for_each(|lane| self.common.join(lane));
        }
        self.clock += 1;
        self.barrier = self.clock;
    }
}

impl WarpClocks {
    pub fn new(first_thread: u32) -> Self {
        WarpClocks { first_thread, synchronized: 0, lanes: None }
    }

    fn lanes(&mut self) -> &mut [Knowledge; WARP] {
        self.lanes.get_or_insert_default()
    }

    pub fn now(&self, block: &BlockClocks, lane: usize) -> Epoch {
        Epoch { thread: self.first_thread + lane as u32, clock: block.clock }
    }

    /// Whether an access at `earlier` happens before what `lane` does now.
    #[inline(always)]
    pub fn follows(&self, block: &BlockClocks, lane: usize, earlier: Epoch, is_strong_write: bool) -> bool {
        let Epoch { thread, clock } = earlier;
        let lane_there = thread.wrapping_sub(self.first_thread);
        if lane_there == lane as u32
            || (clock < block.barrier && block.threads.contains(&thread))
            || (clock < self.synchronized && lane_there < WARP as u32)
        {
            return true;
        }
        self.may_have_learnt(block) && self.has_learnt(block, lane, earlier, is_strong_write)
    }

    /// If not, barriers are all that order its accesses after those of other threads.
    #[inline]
    pub fn may_have_learnt(&self, block: &BlockClocks) -> bool {
        self.lanes.is_some() || !block.common.view.is_empty()
    }

    fn has_learnt(
        &self,
        block: &BlockClocks,
        lane: usize,
        Epoch { thread, clock }: Epoch,
        is_strong_write: bool,
    ) -> bool {
        let knows = |view: &VectorClock| {
            let its_block = || Agent::Block(thread / block.threads.len() as u32);
            let everyone = || [its_block(), Agent::Warp(thread - thread % WARP as u32), Agent::Thread(thread)];
            !view.is_empty()
                && everyone()
                    .into_iter()
                    .chain(is_strong_write.then_some(Agent::StrongWritesOf(thread)))
                    .any(|who| clock < view.get(who))
        };
        knows(&block.common.view) || self.lanes.as_ref().is_some_and(|lanes| knows(&lanes[lane].view))
    }

    /// What the lanes in `mask` know beyond the block's common knowledge, with all that they have done themselves.
    pub fn gather(&self, block: &mut BlockClocks, mask: u32) -> Knowledge {
        block.clock += 1;
        let mut gathered = Knowledge::default();
        gathered.view.raise(Agent::Warp(self.first_thread), self.synchronized);
        for lane in lanes::each(mask) {
            gathered.view.raise(Agent::Thread(self.first_thread + lane as u32), block.clock);
            self.lanes.iter().for_each(|lanes| gathered.join(&lanes[lane]));
        }
        gathered
    }

    pub fn learn(&mut self, mask: u32, knowledge: &Knowledge) {
        lanes::each(mask).for_each(|lane| self.lanes()[lane].join(knowledge));
    }

    /// `__syncwarp` among `mask`, which `is_whole` when it has every lane that is still running.
    pub fn synchronize(&mut self, block: &mut BlockClocks, mask: u32, is_whole: bool) {
        if !is_whole || self.lanes.is_some() {
            let gathered = self.gather(block, mask);
            lanes::each(mask).for_each(|lane| self.lanes()[lane] = gathered.clone());
        }
        if is_whole {
            block.clock += 1;
            self.synchronized = block.clock;
        }
    }

    pub fn fence(&mut self, block: &mut BlockClocks, mask: u32, scope: Scope) {
        block.clock += 1;
        let (mut shared, first_thread) = (block.common.view.clone(), self.first_thread);
        shared.raise(Agent::Block(block.index), block.barrier);
        shared.raise(Agent::Warp(first_thread), self.synchronized);
        for lane in lanes::each(mask) {
            let own = &mut self.lanes()[lane];
            let mut snapshot = shared.clone();
            snapshot.join(&own.view);
            snapshot.raise(Agent::Thread(first_thread + lane as u32), block.clock);
            own.fenced[..=scope as usize].fill(snapshot);
        }
    }

    pub fn has_fenced(&self, block: &BlockClocks, lane: usize) -> bool {
        self.lanes
            .iter()
            .map(|lanes| &lanes[lane])
            .chain([&block.common])
            .any(|knowledge| !knowledge.fenced[0].is_empty())
    }

    /// If not, no lane has anything to publish.
    pub fn may_have_fenced(&self, block: &BlockClocks) -> bool {
        self.lanes.is_some() || !block.common.fenced[0].is_empty()
    }

    /// An atomic or volatile write.
    pub fn publish(&self, block: &mut BlockClocks, device: &mut Published, lane: usize, address: u64, scope: Scope) {
        for (level, published) in [&mut block.published, device].into_iter().enumerate().take(scope as usize + 1) {
            let own = self.lanes.iter().map(|lanes| &lanes[lane].fenced[level]);
            for snapshot in own.chain([&block.common.fenced[level]]).filter(|snapshot| !snapshot.is_empty()) {
                published.entry(address).or_default().join(snapshot);
            }
        }
    }

    /// An atomic or volatile read.
    pub fn acquire(&mut self, block: &BlockClocks, device: &Published, lane: usize, address: u64, scope: Scope) {
        for view in [&block.published, device]
            .into_iter()
            .take(scope as usize + 1)
            .filter_map(|published| published.get(&address))
        {
            self.lanes()[lane].view.join(view);
        }
    }

    /// The lane has read what a strong write at `write` stored, and so may overwrite it even without a fence.
    pub fn observe(&mut self, lane: usize, write: Epoch) {
        self.lanes()[lane].view.raise(Agent::StrongWritesOf(write.thread), write.clock + 1);
    }
}
