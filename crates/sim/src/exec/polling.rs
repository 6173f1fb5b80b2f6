//! Branches, and telling a loop that waits for another thread from one that works.
//!
//! A loop whose atomic or volatile reads return what they returned last time is waiting, and yields. That gives
//! the forward progress that spin locks need, within a warp too. If its registers, its stack and all other memory are also as they
//! were, it will go round for ever unless another thread acts, which is how a deadlock is proved.

use std::hash::{BuildHasher, Hasher};

use rustc_hash::FxBuildHasher;

use super::access::{Region, Span};
use super::{Interpreter, Interruptible, SLICE};
use crate::check::Access;
use crate::exec::warp::{Group, State};
use crate::isa::lanes::{self, Lanes};
use crate::launch::context::Interrupt;

/// A loop that keeps reading new values still yields this often.
const PATIENCE: u32 = 1024;

impl Interpreter<'_> {
    pub(super) fn polled(&mut self, spans: &[Span], values: &Lanes, mask: u32) {
        if spans.iter().any(|span| span.region != Region::Local) {
            let mut hasher = FxBuildHasher.build_hasher();
            hasher.write_u64(self.polling.seen);
            lanes::each(mask).for_each(|lane| hasher.write_u64(values[lane]));
            self.polling.seen = hasher.finish() | 1;
            self.polling.reads_global |=
                spans.iter().any(|span| matches!(span.region, Region::Global(_) | Region::Unwatched(_)));
        }
    }

    /// Other threads may act on a strong access at once, so this is where a schedule can end a warp's turn.
    pub(super) fn after_strong_access(&mut self, access: &Access<'_>) {
        if access.semantics.releases {
            self.block.order.tick();
        }
        if access.observes {
            self.worker.communicating_lines.insert(self.line);
        }
        // A warp that has seen nothing change goes on, so that a deadlock can still be proved.
        if self.warp.preempted_at != Some(self.worker.changes)
            && self.launch.schedule.preempts(self.warp.order.first_thread, self.warp.steps)
        {
            (self.is_preempted, self.warp.preempted_at) = (true, Some(self.worker.changes));
        }
    }

    pub(super) fn branch(&mut self, target: u32, group: &mut Group) -> Interruptible {
        let is_backward = std::mem::replace(&mut group.pc, target) > target;
        if !is_backward {
            return Ok(());
        }
        self.watch_counters(group.mask);
        let polling = &mut self.polling;
        if polling.seen != 0 {
            polling.iterations += 1;
            let is_waiting = polling.seen == polling.seen_before || polling.iterations.is_multiple_of(PATIENCE);
            polling.seen_before = std::mem::take(&mut polling.seen);
            if std::mem::take(&mut polling.reads_global) && is_waiting {
                self.worker.waits_on_global = true;
                if self.launch.is_parallel {
                    return Err(Interrupt::Serialize);
                }
            }
            if is_waiting {
                // The digest is costly, and can match only while memory stays as it is.
                let is_quiet =
                    std::mem::replace(&mut self.polling.changes_before, self.worker.changes) == self.worker.changes;
                let state = if is_quiet { self.digest(group) } else { !self.worker.changes };
                group.state =
                    State::Yielded { is_stuck: std::mem::replace(&mut self.polling.state_before, state) == state };
                return Ok(());
            }
        }
        if self.warp.steps >= self.slice_end {
            (group.state, self.slice_end) = (State::Yielded { is_stuck: false }, self.warp.steps + SLICE);
        }
        Ok(())
    }

    fn digest(&self, group: &Group) -> u64 {
        let function = self.launch.program.functions[self.frame.function].as_ref();
        let (registers, frame_bytes) =
            function.map_or((0, 0), |function| (function.registers as usize, function.frame_bytes as usize));
        let mut hasher = FxBuildHasher.build_hasher();
        [self.worker.changes, group.pc.into(), group.mask.into()].into_iter().for_each(|part| hasher.write_u64(part));
        for register in &self.warp.registers.values[self.frame.register_base..][..registers] {
            lanes::each(group.mask).for_each(|lane| hasher.write_u64(register[lane]));
        }
        for stack in lanes::each(group.mask).filter_map(|lane| self.warp.stacks.get(lane)) {
            (0..self.frame.storage + frame_bytes)
                .step_by(4)
                .for_each(|offset| hasher.write_u64(stack.value(offset, 4)));
        }
        hasher.finish()
    }
}
