//! One block: its barriers, and the turns of its warps.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::check::{BarrierEvent, EventContext, Waiting};
use crate::exec::cluster::ClusterState;
use crate::exec::warp::{Frame, Group, State, Warp};
use crate::exec::warpgroups::Warpgroup;
use crate::exec::{self, Interpreter, Interruptible, Worker};
use crate::isa::lanes::{self, WARP, low_bits};
use crate::isa::program::{Action, Function, Line, Reduction};
use crate::launch::context::LaunchContext;
use crate::sync::{BlockClocks, Entries, Knowledge, WarpClocks};

pub const BARRIERS: usize = 16;

#[derive(Clone, Copy)]
pub struct Arrival {
    pub pc: u32,
    pub line: Line,
    pub thread: u32,
    pub is_aligned: bool,
}

#[derive(Default)]
pub struct BarrierState {
    pub first: Option<Arrival>,
    /// The lanes of each warp.
    pub arrived: [u32; 32],
    /// How many warps it waits for, unless it is the whole block.
    pub warps: Option<u32>,
    pub votes: u32,
    /// What the threads that have arrived without waiting knew.
    pub knowledge: Knowledge,
}

/// All of a block that its warps share.
pub struct BlockState {
    pub order: BlockClocks,
    pub barriers: [BarrierState; BARRIERS],
    pub warpgroups: Vec<Warpgroup>,
    /// By a tensor map's address, the writes that a thread has acquired for the tensor map proxy.
    pub acquired_maps: FxHashMap<u64, Entries>,
    /// A thread has let the dependent grids start.
    pub has_triggered: bool,
}

pub struct Block {
    state: BlockState,
    warps: Vec<Warp>,
    rounds: u32,
}

impl Block {
    pub fn new(launch: &LaunchContext<'_>, kernel: &Function, index: u32, cluster: std::ops::Range<u32>) -> Block {
        let (threads, first_thread) = (launch.threads_per_block(), index * launch.padded_threads_per_block());
        let frame = Rc::new(Frame {
            function: launch.program.kernel,
            register_base: 0,
            storage: 0,
            depth: 0,
            user_line: None,
            caller: None,
        });
        let warp = |first: u32| {
            let live = low_bits((threads - first).min(WARP as u32)) as u32;
            let mut warp = Warp {
                index: first as usize / WARP,
                live,
                groups: vec![Group {
                    pc: kernel.entry,
                    mask: live,
                    frame: frame.clone(),
                    state: State::Ready,
                    polling: Default::default(),
                }],
                registers: Default::default(),
                stacks: Vec::new(),
                copies: Vec::new(),
                fragments: Default::default(),
                cluster_phases: None,
                awaited: Vec::new(),
                order: WarpClocks::new(first_thread + first, live),
                steps: 0,
                clock: Default::default(),
                preempted_at: None,
                recording: Default::default(),
            };
            warp.enter(&frame, kernel, live);
            warp
        };
        let state = BlockState {
            order: BlockClocks::new(index, first_thread..first_thread + launch.padded_threads_per_block(), cluster),
            barriers: Default::default(),
            warpgroups: Vec::new(),
            acquired_maps: FxHashMap::default(),
            has_triggered: false,
        };
        Block { state, rounds: 0, warps: (0..threads).step_by(WARP).map(warp).collect() }
    }

    pub fn index(&self) -> u32 {
        self.state.order.index
    }

    pub fn is_done(&self) -> bool {
        self.warps.iter().all(|warp| warp.live == 0)
    }

    /// Nothing in it can go on unless memory changes.
    pub fn is_stuck(&self) -> bool {
        self.groups().all(|(_, group)| !matches!(group.state, State::Ready | State::Yielded { is_stuck: false }))
    }

    fn groups(&self) -> impl Iterator<Item = (&Warp, &Group)> {
        self.warps.iter().flat_map(|warp| warp.groups.iter().map(move |group| (warp, group)))
    }

    pub fn waiting<'a>(
        &'a self,
        launch: &'a LaunchContext<'_>,
        cluster: &'a ClusterState,
    ) -> impl Iterator<Item = Waiting> {
        self.groups().map(|(warp, group)| {
            let (pc, what) = match (
                group.state,
                &launch.program.ops[(group.pc as usize).min(launch.program.ops.len() - 1)].action,
            ) {
                (State::AtBarrier(_), _) => (group.pc - 1, "waits at this barrier"),
                (State::InCollective(_), _) => (group.pc - 1, "waits for the other lanes of its mask"),
                (State::Converging, _) => (group.pc, "waits for the other lanes of its warp"),
                (_, Action::ClusterWait) => (group.pc, "waits for the rest of its cluster"),
                (_, Action::Warpgroup(_)) => {
                    (group.pc, "waits for a wgmma that other warps of its warpgroup never start")
                }
                _ => (group.pc, "waits for memory to change"),
            };
            let (line, thread) = (
                exec::line_of(&launch.program.ops[pc as usize], &group.frame),
                warp.order.first_thread + lanes::first(group.mask) as u32,
            );
            let awaited = warp.awaited.iter().find(|awaited| awaited.lanes & group.mask != 0 && pc == group.pc);
            let Some(awaited) = awaited else { return Waiting { line, thread, what: what.into(), mbarrier: None } };
            let barrier = cluster.memories[self.state.order.rank() as usize].mbarriers.get(&awaited.address);
            let name = launch.name_element(&Default::default(), awaited.address, 8);
            let state = barrier.map_or("has not been initialised".into(), |barrier| barrier.describe());
            let what = format!("waits for a phase of parity {} to complete", awaited.phase % 2);
            Waiting { line: awaited.line, thread, what, mbarrier: Some(format!("the mbarrier in {name}, {state}")) }
        })
    }

    /// Tells the checkers, once all its threads have exited.
    pub fn end(mut self, launch: &LaunchContext<'_>, worker: &mut Worker) {
        self.finish_recordings(worker);
        if launch.pass.keeps_history() {
            self.state.order.synchronize(self.warps.iter_mut().map(|warp| &mut warp.order));
            let (block, warp) = (&self.state.order, &mut self.warps[0].order);
            let mut context =
                EventContext { launch, heap: &worker.heap, block, warp, line: Line::default(), pc: 0, step: 0 };
            worker.checkers.announce(|observer, log| observer.block_ended(&mut context, log));
        }
    }

    /// Gives each warp one turn.
    pub fn round(
        &mut self,
        launch: &LaunchContext<'_>,
        worker: &mut Worker,
        cluster: &mut ClusterState,
    ) -> Interruptible {
        self.rounds = self.rounds.wrapping_add(1);
        for index in launch.schedule.turns(self.warps.len(), (self.index(), self.rounds)) {
            Interpreter::turn(launch, worker, cluster, &mut self.state, &mut self.warps[index])?;
            for id in 0..BARRIERS {
                if let Some(first) = self.state.barriers[id].first.filter(|_| self.has_everyone(id)) {
                    self.open(launch, worker, id, first);
                }
            }
        }
        Ok(())
    }

    /// A thread that has exited is not waited for.
    fn has_everyone(&self, id: usize) -> bool {
        let barrier = &self.state.barriers[id];
        let is_there = |warp: &&Warp| warp.live & !barrier.arrived[warp.index] == 0;
        let has_enough = |count| {
            self.warps.iter().filter(is_there).filter(|warp| barrier.arrived[warp.index] != 0).count() as u32 >= count
        };
        let is_whole_block = barrier.warps.is_none_or(|count| count as usize == self.warps.len());
        barrier.warps.is_some_and(has_enough) || (is_whole_block && self.warps.iter().rev().all(|warp| is_there(&warp)))
    }

    /// Orders what the threads at a barrier have done before what those that wait at it go on to do.
    fn exchange_knowledge(&mut self, id: usize, barrier: &BarrierState) {
        let waiting = |warp: &Warp| {
            warp.groups
                .iter()
                .filter(|group| group.state == State::AtBarrier(id))
                .fold(0, |mask, group| mask | group.mask)
        };
        let order = &mut self.state.order;
        if self.warps.iter().all(|warp| waiting(warp) == warp.order.all_lanes) {
            return order.synchronize(self.warps.iter_mut().map(|warp| &mut warp.order));
        }
        let is_whole_block = barrier.warps.is_none_or(|count| count as usize == self.warps.len());
        let mut knowledge = barrier.knowledge.clone();
        for warp in self.warps.iter().filter(|warp| is_whole_block || barrier.arrived[warp.index] != 0) {
            let exited = warp.order.all_lanes & !warp.live & !barrier.arrived[warp.index];
            knowledge.join(&warp.order.gather(order, waiting(warp)));
            knowledge.join(&warp.order.gather(order, exited).weakened());
            order.has_left_threads_behind |= exited != 0;
        }
        if self.warps.iter().all(|warp| waiting(warp) == warp.live) {
            return order.learn(&knowledge);
        }
        for warp in &mut self.warps {
            warp.order.learn(waiting(warp), warp.live, &knowledge);
        }
    }

    /// Finds what the reads of its warps were for, in the pass that records that.
    pub fn finish_recordings(&mut self, worker: &mut Worker) {
        for warp in &mut self.warps {
            warp.recording.flows.finish(warp.live != 0, warp.order.first_thread, &mut worker.uses);
        }
    }

    fn open(&mut self, launch: &LaunchContext<'_>, worker: &mut Worker, id: usize, first: Arrival) {
        let barrier = std::mem::take(&mut self.state.barriers[id]);
        let present: u32 = barrier.arrived.iter().map(|mask| mask.count_ones()).sum();
        self.exchange_knowledge(id, &barrier);
        if barrier.warps.is_none() {
            let is_missing =
                |&thread: &u32| !lanes::has(barrier.arrived[thread as usize / WARP], thread as usize % WARP);
            if present < launch.threads_per_block()
                && let Some(missing) = (0..launch.threads_per_block()).find(is_missing)
            {
                let event = BarrierEvent::OpenedWithout {
                    threads: launch.threads_per_block() - present,
                    example: self.state.order.threads.start + missing,
                };
                let mut context = EventContext {
                    launch,
                    heap: &worker.heap,
                    block: &self.state.order,
                    warp: &mut self.warps[0].order,
                    line: first.line,
                    pc: first.pc,
                    step: 0,
                };
                worker.checkers.announce(|observer, log| observer.synchronized(&mut context, log, event));
            }
        }
        worker.changes += 1;

        for warp in &mut self.warps {
            for group in warp.groups.iter_mut().filter(|group| group.state == State::AtBarrier(id)) {
                group.state = State::Ready;
                if let Action::Barrier(waited_at) = &launch.program.ops[group.pc as usize - 1].action
                    && let Some((reduction, _, result)) = waited_at.reduction
                {
                    let value = match reduction {
                        Reduction::And => (barrier.votes == present).into(),
                        Reduction::Or => (barrier.votes > 0).into(),
                        _ => barrier.votes.into(),
                    };
                    warp.registers.write(group.frame.register_base + result.0 as usize, group.mask, &[value; WARP]);
                }
            }
        }
    }
}
