//! What each thread knows to have happened, and how barriers spread it.

use std::ops::Range;

use super::patterns::Patterns;
use super::vector_clock::{Agent, Entries, VectorClock};
use super::{Epoch, History, Knowledge, Maker, PastAccess, Relation};
use crate::isa::lanes::{self, WARP};
use crate::isa::program::Scope;

pub struct BlockClocks {
    /// Blocks are numbered cluster by cluster.
    pub index: u32,
    pub threads: Range<u32>,
    /// The blocks of its cluster.
    pub cluster: Range<u32>,
    pub clock: u32,
    /// The clock when every thread of the block last met.
    pub(super) barrier: u32,
    /// What every running thread of the block knows.
    pub(super) common: Knowledge,
    /// A barrier has opened without a thread that had exited.
    pub has_left_threads_behind: bool,
}

pub struct WarpClocks {
    pub first_thread: u32,
    /// The lanes that it started with.
    pub all_lanes: u32,
    /// The clock when all of those last met.
    pub(super) synchronized: u32,
    /// What every running lane knows beyond the block's common knowledge, and what each knows beyond that.
    pub(super) common: Knowledge,
    pub(super) lanes: Option<Box<[Knowledge; WARP]>>,
    /// The lanes that have learnt something since the latest shuffle or vote of all that are running.
    informed: u32,
    pub(super) patterns: Option<Box<[Patterns; WARP]>>,
}

/// When all of a warp, and all of its block, last met. Each has its first thread.
#[derive(Clone, Copy)]
pub struct Barriers {
    block: Epoch,
    block_threads: u32,
    warp: Epoch,
}

impl Barriers {
    #[inline(always)]
    pub fn is_in_block(self, thread: u32) -> bool {
        thread.wrapping_sub(self.block.thread) < self.block_threads
    }

    /// Whether they, or program order, put an access before what a thread of the warp does now. It has no branch.
    #[inline(always)]
    pub fn put_before(self, earlier: Epoch, thread: u32) -> bool {
        (earlier.thread == thread)
            | (earlier.clock < self.block.clock) & self.is_in_block(earlier.thread)
            | (earlier.clock < self.warp.clock) & (earlier.thread.wrapping_sub(self.warp.thread) < WARP as u32)
    }
}

impl BlockClocks {
    pub fn new(index: u32, threads: Range<u32>, cluster: Range<u32>) -> Self {
        let common = Knowledge::of(Agent::Start(index), (cluster.len() > 1).into());
        BlockClocks { index, threads, cluster, clock: 0, barrier: 0, common, has_left_threads_behind: false }
    }

    pub fn rank(&self) -> u32 {
        self.index - self.cluster.start
    }

    pub fn block_of(&self, thread: u32) -> u32 {
        thread / self.threads.len() as u32
    }

    /// The least scope that holds this block and another.
    #[inline]
    pub fn distance(&self, block: u32) -> Scope {
        match block {
            _ if block == self.index => Scope::Block,
            _ if self.cluster.contains(&block) => Scope::Cluster,
            _ => Scope::Device,
        }
    }

    #[inline]
    pub fn distance_to_thread(&self, thread: u32) -> Scope {
        if self.threads.contains(&thread) { Scope::Block } else { self.distance(self.block_of(thread)) }
    }

    /// Separates the accesses so far from those to come.
    pub fn tick(&mut self) {
        self.clock += 1;
    }

    /// A barrier at which every thread of the block waits.
    pub fn synchronize<'a>(&mut self, warps: impl Iterator<Item = &'a mut WarpClocks>) {
        for warp in warps {
            warp.pool();
            self.common.join(&std::mem::take(&mut warp.common));
        }
        self.tick();
        self.barrier = self.clock;
    }

    /// Tells every running thread.
    pub fn learn(&mut self, knowledge: &Knowledge) {
        self.common.join(knowledge);
    }

    /// Whether it was in this block, before every thread of it last met.
    #[inline(always)]
    pub fn is_before_barrier(&self, earlier: Epoch) -> bool {
        earlier.clock < self.barrier && self.threads.contains(&earlier.thread)
    }

    /// Whether the access happens before whatever any thread of the block does from now on.
    pub fn all_follow(&self, past: &PastAccess) -> bool {
        (past.maker == Maker::Lanes && self.is_before_barrier(Epoch { thread: past.warp, clock: past.clock }))
            || self.uncovered(&self.common.history.strict, past, past.lanes) == 0
    }

    /// Those of `lanes` whose part of an access a vector clock does not cover.
    #[inline]
    pub(super) fn uncovered(&self, known: &VectorClock, past: &PastAccess, lanes: u32) -> u32 {
        if lanes == 0 {
            return 0;
        }
        let lanes = self.uncovered_by(&known.entries, past, lanes);
        past.layer.and_then(|layer| known.layer(layer)).map_or(lanes, |layer| self.uncovered_by(layer, past, lanes))
    }

    pub fn uncovered_by(&self, known: &Entries, past: &PastAccess, lanes: u32) -> u32 {
        if known.is_empty() || lanes == 0 {
            return lanes;
        }
        let covers = |agent| past.clock < known.get(agent);
        let left = |agent: fn(u32) -> Agent| {
            let uncovered = lanes::each(lanes).filter(|&lane| !covers(agent(past.warp + lane as u32)));
            uncovered.fold(0, |mask, lane| mask | 1 << lane)
        };
        match past.maker {
            Maker::Async(agent) if covers(agent) => 0,
            Maker::Async(_) => lanes,
            Maker::Copies => left(Agent::Copies),
            _ if past.write.is_some_and(|write| write.position < known.get(Agent::Chain(write.chain))) => 0,
            _ if covers(Agent::Block(self.block_of(past.warp))) || covers(Agent::Warp(past.warp)) => 0,
            Maker::Warp if left(Agent::Thread) != lanes => 0,
            Maker::Warp => lanes,
            Maker::Lanes => left(Agent::Thread),
        }
    }

    /// How the worst part of an access stands to a moment with this history, and the lanes that made that part.
    #[inline]
    pub(super) fn relation<const N: usize>(
        &self,
        parts: [&History; N],
        (past, lanes): (&PastAccess, u32),
        is_in_libraries: bool,
    ) -> (Relation, u32) {
        let thread = |lanes: u32| past.warp + lanes::first(lanes) as u32;
        let lanes = parts.into_iter().fold(lanes, |lanes, history| self.uncovered(&history.strict, past, lanes));
        if lanes == 0 {
            return (Relation::Ordered, thread(past.lanes));
        }
        let leniently = parts
            .into_iter()
            .flat_map(|history| [&history.lenient].into_iter().chain(is_in_libraries.then_some(&history.in_libraries)));
        match leniently.fold(lanes, |lanes, known| self.uncovered(known, past, lanes)) {
            0 => (Relation::LenientlyOrdered, thread(lanes)),
            unordered => (Relation::Unordered, thread(unordered)),
        }
    }
}

impl WarpClocks {
    pub fn new(first_thread: u32, all_lanes: u32) -> Self {
        WarpClocks {
            first_thread,
            all_lanes,
            synchronized: 0,
            common: Knowledge::default(),
            lanes: None,
            informed: 0,
            patterns: None,
        }
    }

    pub(super) fn own(&mut self, lane: usize) -> &mut Knowledge {
        self.informed |= 1 << lane;
        &mut self.lanes.get_or_insert_default()[lane]
    }

    /// All the parts of a lane's knowledge.
    pub(super) fn knowledge<'a>(
        &'a self,
        block: &'a BlockClocks,
        lane: usize,
    ) -> impl Iterator<Item = &'a Knowledge> + Clone {
        [&block.common, &self.common].into_iter().chain(self.lanes.iter().map(move |lanes| &lanes[lane]))
    }

    pub fn now(&self, block: &BlockClocks, lane: usize) -> Epoch {
        Epoch { thread: self.first_thread + lane as u32, clock: block.clock }
    }

    /// Whether program order, or a barrier of a whole block or warp, puts an access before what `lane` does now.
    #[inline(always)]
    pub fn follows_by_barriers(&self, block: &BlockClocks, lane: usize, earlier: Epoch) -> bool {
        self.barriers(block).put_before(earlier, self.first_thread + lane as u32)
    }

    #[inline(always)]
    pub fn barriers(&self, block: &BlockClocks) -> Barriers {
        Barriers {
            block: Epoch { thread: block.threads.start, clock: block.barrier },
            block_threads: block.threads.end - block.threads.start,
            warp: Epoch { thread: self.first_thread, clock: self.synchronized },
        }
    }

    /// How the worst part of an access stands to what `lane` does now, and a thread that made that part.
    pub fn relation(
        &self,
        block: &BlockClocks,
        lane: usize,
        past: &PastAccess,
        is_in_libraries: bool,
    ) -> (Relation, u32) {
        let (common, lanes) = (&self.common.history, self.beyond_barriers(block, 1 << lane, past));
        match &self.lanes {
            Some(all) => {
                block.relation([&block.common.history, common, &all[lane].history], (past, lanes), is_in_libraries)
            }
            None => block.relation([&block.common.history, common], (past, lanes), is_in_libraries),
        }
    }

    /// The lanes of an access that neither program order nor a whole barrier puts before what those in `mask` do now.
    #[inline]
    pub(super) fn beyond_barriers(&self, block: &BlockClocks, mask: u32, past: &PastAccess) -> u32 {
        let is_own = past.warp == self.first_thread;
        match past.maker {
            Maker::Copies | Maker::Async(_) => past.lanes,
            _ if block.is_before_barrier(Epoch { thread: past.warp, clock: past.clock }) => 0,
            _ if !is_own => past.lanes,
            Maker::Lanes if past.clock >= self.synchronized => past.lanes & !mask,
            Maker::Lanes | Maker::Warp => 0,
        }
    }

    /// All that happens before what `lane` does at the block's next tick.
    pub(super) fn history(&self, block: &BlockClocks, lane: usize) -> History {
        let mut history = History::default();
        self.knowledge(block, lane).for_each(|knowledge| history.join(&knowledge.history));
        history.strict.raise(Agent::Block(block.index), block.barrier);
        history.strict.raise(Agent::Warp(self.first_thread), self.synchronized);
        history.strict.raise(Agent::Thread(self.first_thread + lane as u32), block.clock + 1);
        history
    }

    /// What the lanes in `mask` bring to a barrier: all that they have done, and know beyond the rest of the block.
    pub fn gather(&self, block: &mut BlockClocks, mask: u32) -> Knowledge {
        if mask == 0 {
            return Knowledge::default();
        }
        let mut gathered = Knowledge { history: self.gather_history(block, mask, mask), ..self.common.clone() };
        self.lanes.iter().for_each(|all| lanes::each(mask).for_each(|lane| gathered.join_fences(&all[lane])));
        gathered
    }

    /// Of what the lanes know beyond the rest of the warp, it has only that of those in `asked`.
    fn gather_history(&self, block: &mut BlockClocks, mask: u32, asked: u32) -> History {
        block.tick();
        let (mut gathered, is_whole) = (self.common.history.clone(), mask == self.all_lanes);
        self.lanes.iter().for_each(|all| lanes::each(asked).for_each(|lane| gathered.join(&all[lane].history)));
        let mut own = VectorClock::default();
        own.raise(Agent::Warp(self.first_thread), if is_whole { block.clock } else { self.synchronized });
        if !is_whole {
            own.entries.join(&Entries::of_lanes(self.first_thread, mask, block.clock));
        }
        gathered.strict.join(&own);
        gathered
    }

    /// Like [`Self::gather`], with what the rest of the block knows too, for threads of other blocks.
    pub fn gather_all(&self, block: &mut BlockClocks, mask: u32) -> Knowledge {
        let mut gathered = self.gather(block, mask);
        gathered.join(&block.common);
        gathered.history.strict.raise(Agent::Block(block.index), block.barrier);
        gathered
    }

    /// Tells the lanes in `mask`. Those in `live` are still running.
    pub fn learn(&mut self, mask: u32, live: u32, knowledge: &Knowledge) {
        match mask == live && mask != 0 {
            true => self.common.join(knowledge),
            false => lanes::each(mask).for_each(|lane| self.own(lane).join(knowledge)),
        }
    }

    /// Makes what any lane knows common to the warp.
    fn pool(&mut self) {
        self.informed = 0;
        self.lanes.take().iter().flat_map(|lanes| lanes.iter()).for_each(|lane| self.common.join(lane));
    }

    /// `__syncwarp` among the `members` that are `live`.
    pub fn synchronize(&mut self, block: &mut BlockClocks, members: u32, live: u32) {
        let (present, exited) = (members & live, members & self.all_lanes & !live);
        if present == self.all_lanes {
            self.pool();
            block.tick();
            self.synchronized = block.clock;
            return;
        }
        let mut knowledge = self.gather(block, present);
        knowledge.join(&self.gather(block, exited).weakened());
        block.has_left_threads_behind |= exited != 0;
        self.learn(present, live, &knowledge);
    }

    /// A shuffle or a vote among the lanes in `present`.
    pub fn converge(&mut self, block: &mut BlockClocks, present: u32, live: u32) {
        // What the other lanes know is in the warp's common `in_libraries` already.
        let in_libraries = self.gather_history(block, present, present & self.informed).merged();
        self.informed &= if present == live { !present } else { lanes::ALL };
        self.learn(
            present,
            live,
            &Knowledge { history: History { in_libraries, ..History::default() }, ..Knowledge::default() },
        );
    }
}
