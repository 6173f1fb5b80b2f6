//! The interpreter: one operation at a time, for all the lanes of a warp that are at it.

mod access;
mod aligned;
mod atomics;
pub mod block;
mod builtins;
mod bulk;
mod calls;
mod children;
pub mod cluster;
mod collectives;
mod compute;
mod copies;
mod flows;
pub mod footprints;
mod fragments;
mod matrices;
mod mbarriers;
mod polling;
mod printf;
mod progress;
mod ranges;
mod tensor_maps;
mod textures;
mod transfers;
pub mod warp;
mod warpgroups;

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use multiversion::multiversion;
use rustc_hash::FxHashMap;
use warpcheck_diagnostics::Kind;

use crate::check::races::Pass;
use crate::check::races::uses::Uses;
use crate::check::{Checkers, EventContext, Log, Misuse, Observer, Use};
use crate::exec::block::BlockState;
use crate::exec::cluster::ClusterState;
use crate::exec::footprints::Recorders;
use crate::exec::warp::{Frame, Group, Polling, State, Warp};
use crate::isa::lanes::{self, Lanes};
use crate::isa::program::{Action, Line, Op, Register, Source};
use crate::launch::children::PendingLaunch;
use crate::launch::context::{Interrupt, LaunchContext};
use crate::matrix::Factors;
use crate::memory::heap::Heap;
use crate::memory::taint::{Cause, Origin, Tag, Taint};
use crate::memory::texture::Reach;

/// How many instructions a group runs before others get a turn, and a thread runs before it looks at the limits.
const SLICE: u64 = 20_000;

pub type Interruptible<T = ()> = Result<T, Interrupt>;

/// By texture handle and line.
type Reaches = FxHashMap<(u64, Line), Reach>;

/// What one host thread keeps while it runs blocks.
#[derive(Default)]
pub struct Worker {
    pub checkers: Checkers,
    pub heap: Arc<Heap>,
    /// What each block printed.
    printed: VecDeque<(u32, String)>,
    lost_prints: u64,
    children: children::Children,
    /// Counts whatever could release a waiting thread.
    pub changes: u64,
    /// A thread has been seen to wait on global memory, which another block may have to write.
    pub waits_on_global: bool,
    pub progress: progress::Progress,
    /// The lines where a thread has looked at what another may have written with a strong access.
    communicating_lines: BTreeSet<Line>,
    pub uses: Uses,
    tags: FxHashMap<(Cause, Line, u64), Tag>,
    steps_unreported: u64,
    spans: Vec<access::Span>,
    reaches: Reaches,
    recorders: Recorders,
    /// Room for a matrix product.
    factors: Factors,
}

/// What is kept of a `Worker`.
pub struct WorkerOutput {
    pub log: Log,
    pub heap: Arc<Heap>,
    pub printed: VecDeque<(u32, String)>,
    pub lost_prints: u64,
    pub children: Vec<PendingLaunch>,
    pub reaches: Reaches,
    pub recorders: Recorders,
    pub communicating_lines: BTreeSet<Line>,
    pub uses: Uses,
    /// The kernel was still getting nearer to its end when the time ran out.
    pub is_advancing: bool,
}

impl Worker {
    pub fn with_heap(heap: Arc<Heap>) -> Worker {
        Worker { heap, ..Worker::default() }
    }

    pub fn finish(self) -> WorkerOutput {
        WorkerOutput {
            is_advancing: self.progress.is_advancing(&self.recorders.all),
            log: self.checkers.log,
            heap: self.heap,
            printed: self.printed,
            lost_prints: self.lost_prints,
            children: self.children.launched,
            reaches: self.reaches,
            recorders: self.recorders,
            communicating_lines: self.communicating_lines,
            uses: self.uses,
        }
    }

    pub fn check_limits(&mut self, launch: &LaunchContext<'_>, line: Line) -> Interruptible {
        let (steps, now) = (std::mem::take(&mut self.steps_unreported), Instant::now());
        self.progress.note_time(now, launch.deadline, &self.recorders.all);
        match launch.steps.fetch_add(steps, Relaxed) + steps {
            _ if launch.is_abandoned.load(Relaxed) => Err(Interrupt::Abandoned),
            total if total > launch.budget => Err(Interrupt::OverBudget),
            _ if now > launch.deadline => Err(Interrupt::OutOfTime(line)),
            _ => Ok(()),
        }
    }
}

/// One warp's turn.
pub struct Interpreter<'a> {
    pub launch: &'a LaunchContext<'a>,
    pub worker: &'a mut Worker,
    pub cluster: &'a mut ClusterState,
    pub block: &'a mut BlockState,
    pub warp: &'a mut Warp,
    /// Those of the group that is running.
    frame: Rc<Frame>,
    pc: u32,
    line: Line,
    polling: Polling,
    slice_end: u64,
    /// The schedule has ended the turn.
    is_preempted: bool,
}

impl<'a> Interpreter<'a> {
    /// Runs the warp until each of its lanes has exited, waits or has yielded.
    pub fn turn(
        launch: &'a LaunchContext<'a>,
        worker: &'a mut Worker,
        cluster: &'a mut ClusterState,
        block: &'a mut BlockState,
        warp: &'a mut Warp,
    ) -> Interruptible {
        for group in warp.groups.iter_mut().filter(|group| matches!(group.state, State::Yielded { .. })) {
            group.state = State::Ready;
        }
        let Some(mut group) = warp.next_group() else { return Ok(()) };
        let (frame, slice_end) = (group.frame.clone(), warp.steps + SLICE);
        let mut step = Interpreter {
            launch,
            worker,
            cluster,
            block,
            warp,
            frame,
            line: Line::default(),
            polling: group.polling,
            slice_end,
            pc: 0,
            is_preempted: false,
        };
        loop {
            run(&mut step, group)?;
            step.resume_collectives();
            step.resume_converging()?;
            match if step.is_preempted { None } else { step.warp.next_group() } {
                Some(next) => group = next,
                None => return Ok(()),
            }
        }
    }

    /// Runs a group for as long as no other of the warp's can be behind it, and puts what is left of it back.
    #[inline(always)]
    fn run(&mut self, mut group: Group) -> Interruptible {
        let others = self.warp.groups.iter().filter(|other| other.state == State::Ready);
        let meeting = others.clone().map(|other| other.pc).filter(|&pc| pc > group.pc).min();
        let is_alone = others.count() == 0;
        (self.frame, self.polling) = (group.frame.clone(), group.polling);
        let groups_before = self.warp.groups.len();

        while group.mask != 0 && group.state == State::Ready && Some(group.pc) != meeting && !self.is_preempted {
            let (pc, op) = (group.pc, &self.launch.program.ops[group.pc as usize]);
            (self.pc, self.line) = (pc, line_of(op, &self.frame));
            self.warp.steps += 1;
            self.worker.steps_unreported += 1;
            // A closure here would not be inlined, and so would lack the host's wide vectors.
            let mask = match op.guard {
                Some((predicate, value)) => self.guard(predicate, value, group.mask),
                None => group.mask,
            };
            if self.launch.pass == Pass::Uses {
                self.record_flows(op, mask, group.mask);
            }
            #[cfg(test)]
            crate::model::note_step(self.warp.order.first_thread, mask, op, self.launch);
            group.pc += 1;
            if mask == 0 || !self.act(op, mask, &mut group)? {
                continue;
            }
            if self.worker.steps_unreported >= SLICE {
                self.worker.check_limits(self.launch, self.line)?;
            }
            if self.warp.groups.len() != groups_before || (!is_alone && group.pc != pc + 1) {
                break;
            }
        }
        self.put_back(group);
        Ok(())
    }

    fn put_back(&mut self, group: Group) {
        self.warp.groups.extend((group.mask != 0).then_some(Group { polling: self.polling, ..group }));
    }

    /// Says whether it was one of the operations that steer. `group` is already past it.
    #[inline(always)]
    fn act(&mut self, op: &'a Op, mask: u32, group: &mut Group) -> Interruptible<bool> {
        match &op.action {
            Action::Compute(compute) => self.compute(compute, mask),
            Action::Special(destination, special) => self.special(*destination, *special, mask, group.mask),
            Action::Unset(register) => self.unset(*register, mask),
            Action::Load(transfer, destinations) => self.load(transfer, destinations, mask)?,
            Action::Store(transfer, sources) => self.store(transfer, sources, mask)?,
            Action::Atomic(atomic) => self.atomic(atomic, mask)?,
            Action::Fence(_) if !self.launch.pass.keeps_history() => {}
            Action::Fence(fence) => {
                self.warp.order.fence(&mut self.block.order, mask, *fence);
                // Joining the clocks of thousands of threads can take as long as a whole slice.
                self.worker.check_limits(self.launch, self.line)?
            }
            Action::Mbarrier(op) => self.mbarrier(op, mask)?,
            Action::AsyncCopy { to, from, bytes, present } => self.start_copy(to, from, *bytes, *present, mask)?,
            Action::AsyncCommit => self.commit_copies(mask),
            Action::AsyncWait(unfinished) => self.wait_for_copies(*unfinished, mask),
            Action::SpecialFence(_)
            | Action::BulkCopy(_)
            | Action::BulkCommit
            | Action::CheckIndex(_)
            | Action::BulkWait { .. }
            | Action::TensorMap(_)
            | Action::UseFragments(_)
            | Action::ClusterArrive { .. }
            | Action::TriggerDependents
            | Action::WaitForGrids
            | Action::QueryExtent { .. } => self.act_rarely(&op.action, mask)?,
            Action::Fetch(fetch) => self.fetch(fetch, mask)?,
            Action::LocateTexel(texel) => self.locate_texel(texel, mask)?,
            Action::Collective(collective) if collectives::complete_at_once(self, collective, mask) => {}
            steering => return self.steer(steering, mask, group).map(|()| true),
        }
        Ok(false)
    }

    /// These are kept out of the loop that the common operations are inlined in.
    #[inline(never)]
    fn act_rarely(&mut self, action: &Action, mask: u32) -> Interruptible {
        match *action {
            Action::SpecialFence(fence) => {
                self.warp.order.special_fence(&mut self.block.order, mask, self.warp.live, fence)
            }
            Action::BulkCopy(ref copy) => self.bulk_copy(copy, mask)?,
            Action::CheckIndex(sources) => {
                let [mut addresses, mut unwrapped] = sources.map(|source| *self.value(source));
                let differing = mask & lanes::such_that(|lane| addresses[lane] != unwrapped[lane]);
                [&mut addresses, &mut unwrapped].into_iter().for_each(|each| self.launch.resolve(each, differing));
                for lane in lanes::each(differing) {
                    let both = [addresses[lane], unwrapped[lane]];
                    self.announce(|observer, context, log| observer.wrapped(context, log, lane, both));
                }
            }
            Action::BulkCommit => self.commit_bulk_copies(mask),
            Action::BulkWait { unfinished, only_reads } => self.wait_for_bulk_copies(unfinished, only_reads, mask),
            Action::TensorMap(ref op) => self.change_map(op, mask)?,
            Action::UseFragments(ref used) => self.use_fragments(used),
            Action::ClusterArrive { is_relaxed } => self.arrive_in_cluster(is_relaxed, mask)?,
            Action::TriggerDependents => self.trigger_dependents(mask),
            Action::WaitForGrids => self.wait_for_grids(mask),
            Action::QueryExtent { handle, axis, is_surface, destination } => {
                self.query_extent(handle, (axis, is_surface), destination, mask)?
            }
            _ => {}
        }
        Ok(())
    }

    /// The lanes in `mask` go where the action takes them. If there are others, those go straight on.
    fn steer(&mut self, action: &'a Action, mask: u32, group: &mut Group) -> Interruptible {
        if mask != group.mask {
            let rest = group.split(group.mask & !mask);
            self.put_back(rest);
        }
        match action {
            Action::Branch(target) => self.branch(*target, group),
            Action::Switch(index, targets) => {
                for (index, part) in self.split_by(*index, u32::MAX.into(), Use::Branch, group) {
                    let pc = *targets
                        .get(index as usize)
                        .ok_or_else(|| self.fault(Kind::Crash, "jumps outside a switch's table", part.mask))?;
                    self.put_back(Group { pc, ..part });
                }
                Ok(())
            }
            Action::Call(call) => self.call(call, group),
            Action::Return if self.frame.caller.is_some() => {
                self.leave_function(group);
                Ok(())
            }
            Action::Return | Action::Exit => {
                self.leave_cluster(group.mask);
                self.warp.live &= !std::mem::take(&mut group.mask);
                self.worker.changes += 1;
                Ok(())
            }
            Action::Collective(collective) => {
                self.join_collective(collective, group);
                Ok(())
            }
            Action::Barrier(barrier) => self.arrive(barrier, group),
            Action::Multiply(_) | Action::MoveMatrix(_) | Action::Warpgroup(_) => self.aligned(action, group),
            Action::ClusterWait => {
                self.wait_in_cluster(group);
                Ok(())
            }
            Action::Unavailable(what) => {
                let at = self.launch.location(self.line);
                Err(Interrupt::Unavailable(format!("the CPU engine does not support {what} ({}:{})", at.file, at.line)))
            }
            _ => Err(self.fault(Kind::Crash, "executes a trap", mask)),
        }
    }

    /// Empties `group` into one group for each value that its lanes have in `source`.
    fn split_by(&mut self, source: Source, significant: u64, purpose: Use, group: &mut Group) -> Vec<(u64, Group)> {
        self.require_defined(source, group.mask, purpose);
        let (values, mut parts) = (self.value(source), Vec::new());
        while group.mask != 0 {
            let value = values[lanes::first(group.mask)] & significant;
            parts.push((value, group.split(group.mask & lanes::such_that(|lane| values[lane] & significant == value))));
        }
        parts
    }

    #[inline(always)]
    fn guard(&mut self, predicate: Register, value: bool, mask: u32) -> u32 {
        self.require_defined(Source::Register(predicate), mask, Use::Branch);
        let values = self.value(Source::Register(predicate));
        let (any, all) = values.iter().fold((0, 1), |(any, all), value| (any | value, all & value));
        let set = if (any ^ all) & 1 == 0 {
            (all as u32).wrapping_neg()
        } else {
            lanes::such_that(|lane| values[lane] & 1 == 1)
        };
        mask & if value { set } else { !set }
    }

    #[inline(always)]
    fn index(&self, register: Register) -> usize {
        self.frame.register_base + register.0 as usize
    }

    #[inline(always)]
    fn value(&self, source: Source) -> &Lanes {
        match source {
            Source::Register(register) => &self.warp.registers.values[self.index(register)],
            Source::Constant(index) => &self.launch.program.constants[index as usize],
        }
    }

    #[inline(always)]
    fn tainted(&self, source: Source) -> u32 {
        if let Source::Register(register) = source { self.warp.registers.tainted[self.index(register)] } else { 0 }
    }

    fn taint(&self, source: Source, lane: usize) -> Taint {
        if let Source::Register(register) = source {
            self.warp.registers.taint(self.index(register), lane)
        } else {
            Taint::default()
        }
    }

    #[inline(always)]
    fn write(&mut self, destination: Register, mask: u32, values: &Lanes) {
        self.warp.registers.write(self.index(destination), mask, values);
    }

    fn set_taint(&mut self, destination: Register, lane: usize, taint: Taint) {
        self.warp.registers.set_taint(self.index(destination), lane, taint);
    }

    #[inline(always)]
    fn require_defined(&mut self, source: Source, mask: u32, purpose: Use) {
        let tainted = mask & self.tainted(source);
        if tainted != 0 {
            self.use_tainted(source, tainted, purpose);
        }
    }

    #[cold]
    fn use_tainted(&mut self, source: Source, mask: u32, purpose: Use) {
        for lane in lanes::each(mask) {
            let taint = self.taint(source, lane);
            if taint.is_undefined() {
                self.announce(|observer, context, log| observer.used_undefined(context, log, lane, taint, purpose));
            }
        }
    }

    fn context(&mut self) -> EventContext<'_> {
        EventContext {
            launch: self.launch,
            heap: &self.worker.heap,
            block: &self.block.order,
            pc: self.pc,
            step: self.warp.steps,
            warp: &mut self.warp.order,
            line: self.line,
        }
    }

    #[inline]
    fn announce(&mut self, mut event: impl FnMut(&mut dyn Observer, &mut EventContext<'_>, &mut Log)) {
        let Worker { checkers, heap, .. } = &mut *self.worker;
        let mut context = EventContext {
            launch: self.launch,
            heap,
            block: &self.block.order,
            pc: self.pc,
            step: self.warp.steps,
            warp: &mut self.warp.order,
            line: self.line,
        };
        checkers.announce(|observer, log| event(observer, &mut context, log));
    }

    /// The tag for taints that start at this line. `which` tells apart those of one line.
    fn tag(&mut self, cause: Cause, which: u64, describe: impl FnOnce(&EventContext<'_>) -> Origin) -> Tag {
        let key = (cause, self.line, which);
        let tag = self
            .worker
            .tags
            .get(&key)
            .copied()
            .unwrap_or_else(|| self.launch.origins.tag(cause, describe(&self.context())));
        *self.worker.tags.entry(key).or_insert(tag)
    }

    /// Reports an instruction whose use breaks the manual's rules, and goes on.
    #[cold]
    fn misuse(&mut self, kind: Kind, clause: &str, help: &'static str, lane: usize) {
        let misuse = Misuse { kind, clause, help, lane, other: None };
        self.announce(|observer, context, log| observer.misused(context, log, &misuse));
    }

    /// Likewise, with another line that has a part in it, and that line's label.
    #[cold]
    fn misuse_with(&mut self, kind: Kind, clause: &str, help: &'static str, other: (Line, &'static str)) {
        let misuse = Misuse { kind, clause, help, lane: 0, other: Some(other) };
        self.announce(|observer, context, log| observer.misused(context, log, &misuse));
    }

    /// Ends the launch, as it would on a GPU.
    fn fault(&mut self, kind: Kind, clause: &str, mask: u32) -> Interrupt {
        let context = self.context();
        Interrupt::Fault(
            context.finding(kind, clause).note(format!("in {}", context.thread(lanes::first(mask)))).into(),
        )
    }
}

/// The common operations are inlined here, and so compiled for each width of the host's vectors.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl+fma", "x86_64+avx2+bmi2+fma"))]
fn run(step: &mut Interpreter<'_>, group: Group) -> Interruptible {
    step.run(group)
}

#[inline]
pub fn line_of(op: &Op, frame: &Frame) -> Line {
    frame.user_line.filter(|_| op.is_library).unwrap_or(op.line)
}
