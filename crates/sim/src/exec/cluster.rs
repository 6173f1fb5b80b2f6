//! One cluster: the blocks that run together, their shared memory, and the barrier between them.
//!
//! A launch without clusters has one block in each.

use rustc_hash::FxHashMap;
use warpcheck_diagnostics::Kind;

use super::block::Block;
use super::warp::Group;
use super::{Interpreter, Interruptible, Worker};
use crate::Tag;
use crate::check::Waiting;
use crate::isa::lanes::{self, WARP};
use crate::isa::program::{Function, Scope};
use crate::launch::context::LaunchContext;
use crate::memory::bytes::Bytes;
use crate::sync::Knowledge;
use crate::sync::mbarrier::Mbarrier;

pub struct SharedMemory {
    /// By slot.
    pub variables: Vec<Bytes>,
    /// By the generic address that their own block has for them.
    pub mbarriers: FxHashMap<u64, Mbarrier>,
}

/// All of a cluster that its blocks share.
pub struct ClusterState {
    pub index: u32,
    /// By rank.
    pub memories: Vec<SharedMemory>,
    /// How many copies have been told to signal an mbarrier.
    pub signals: u32,
    barrier: ClusterBarrier,
}

#[derive(Default)]
struct ClusterBarrier {
    phase: u32,
    /// The threads that have not exited, and those of them that have arrived in this phase.
    live: u32,
    arrived: u32,
    /// What the arrivals so far have released, and what those of the completed phases did.
    released: Knowledge,
    completed: Knowledge,
}

impl ClusterBarrier {
    fn advance(&mut self) {
        if self.arrived == self.live {
            (self.phase, self.arrived, self.completed) = (self.phase + 1, 0, self.released.clone());
        }
    }
}

/// For each lane of a warp, how often it has arrived at the cluster's barrier, and how often it has waited.
#[derive(Default)]
pub struct ClusterPhases {
    arrivals: [u32; WARP],
    waits: [u32; WARP],
}

pub struct Cluster {
    state: ClusterState,
    /// Those that have not ended.
    blocks: Vec<Block>,
    rounds: u32,
}

impl Cluster {
    pub fn new(launch: &LaunchContext<'_>, kernel: &Function, index: u32) -> Cluster {
        let variable = |slot: usize| {
            let (length, is_reserved) = (launch.shared_bytes(slot) as usize, launch.program.shared[slot].is_reserved);
            let bytes = Bytes::unwritten(length);
            if is_reserved {
                bytes.fill_values(0..length, 0);
                bytes.fill_tags(0..length, Tag::NONE);
            }
            bytes
        };
        let memory = |_| SharedMemory {
            variables: (0..launch.program.shared.len()).map(variable).collect(),
            mbarriers: FxHashMap::default(),
        };
        let blocks = launch.blocks_of(index);
        let barrier = ClusterBarrier { live: blocks.len() as u32 * launch.threads_per_block(), ..Default::default() };
        let state = ClusterState { index, memories: blocks.clone().map(memory).collect(), signals: 0, barrier };
        Cluster {
            state,
            blocks: blocks.clone().map(|block| Block::new(launch, kernel, block, blocks.clone())).collect(),
            rounds: 0,
        }
    }

    pub fn index(&self) -> u32 {
        self.state.index
    }

    pub fn is_done(&self) -> bool {
        self.blocks.is_empty()
    }

    /// Nothing in it can go on unless memory changes.
    pub fn is_stuck(&self) -> bool {
        self.blocks.iter().all(Block::is_stuck)
    }

    pub fn waiting<'a>(&'a self, launch: &'a LaunchContext<'_>) -> impl Iterator<Item = Waiting> {
        self.blocks.iter().flat_map(|block| block.waiting(launch, &self.state))
    }

    /// Gives each warp one turn.
    pub fn round(&mut self, launch: &LaunchContext<'_>, worker: &mut Worker) -> Interruptible {
        self.rounds = self.rounds.wrapping_add(1);
        for turn in launch.schedule.turns(self.blocks.len(), (!self.state.index, self.rounds)) {
            self.blocks[turn].round(launch, worker, &mut self.state)?;
        }
        self.blocks.extract_if(.., |block| block.is_done()).for_each(|block| block.end(launch, worker));
        Ok(())
    }

    pub fn finish_recordings(&mut self, worker: &mut Worker) {
        self.blocks.iter_mut().for_each(|block| block.finish_recordings(worker));
    }
}

impl Interpreter<'_> {
    pub(super) fn arrive_in_cluster(&mut self, is_relaxed: bool, mask: u32) -> Interruptible {
        let (phases, phase) = (self.warp.cluster_phases.get_or_insert_default(), self.cluster.barrier.phase);
        let twice = mask & lanes::such_that(|lane| phases.arrivals[lane] > phases.waits[lane]);
        lanes::each(mask).for_each(|lane| phases.arrivals[lane] = phase + 1);
        if twice != 0 {
            return Err(self.fault(
                Kind::DivergentBarrier,
                "arrives at the cluster's barrier twice with no wait between",
                twice,
            ));
        }
        let released = match is_relaxed {
            true => self.warp.order.gather_relaxed(&self.block.order, mask, Scope::Cluster),
            false => self.warp.order.gather_all(&mut self.block.order, mask),
        };
        let barrier = &mut self.cluster.barrier;
        barrier.released.join(&released);
        barrier.arrived += mask.count_ones();
        barrier.advance();
        self.worker.changes += 1;
        Ok(())
    }

    pub(super) fn wait_in_cluster(&mut self, group: &mut Group) {
        let (phases, barrier) = (self.warp.cluster_phases.get_or_insert_default(), &self.cluster.barrier);
        if lanes::each(group.mask).any(|lane| phases.waits[lane] >= barrier.phase) {
            return group.retry();
        }
        lanes::each(group.mask).for_each(|lane| phases.waits[lane] += 1);
        self.warp.order.learn(group.mask, self.warp.live, &barrier.completed);
        self.worker.changes += 1;
    }

    /// The barrier does not wait for threads that have exited.
    pub(super) fn leave_cluster(&mut self, mask: u32) {
        let barrier = &mut self.cluster.barrier;
        let has_arrived = |phases: &ClusterPhases| lanes::such_that(|lane| phases.arrivals[lane] > barrier.phase);
        barrier.arrived -= (mask & self.warp.cluster_phases.as_deref().map_or(0, has_arrived)).count_ones();
        barrier.live -= mask.count_ones();
        if self.cluster.memories.len() > 1 {
            barrier.released.join(&self.warp.order.gather_all(&mut self.block.order, mask).weakened());
        }
        barrier.advance();
    }
}
