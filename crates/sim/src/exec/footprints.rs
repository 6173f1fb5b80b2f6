//! Records what a launch touches in global memory, and which of that may overlap another launch.

use std::ops::Range;

use super::Interpreter;
use super::access::Span;
use crate::check::{Access, Mode};
use crate::isa::lanes;
use crate::isa::program::{Scope, Strength};
use crate::launch::parents::{Visit, VisitLog};
use crate::memory::footprint::{Recorder, Touch};
use crate::memory::{AllocationId, Label};
use crate::sync::{Agent, Knowledge};

#[derive(Default)]
pub struct Recorders {
    pub all: Recorder,
    /// Before the thread knows that the grids which it depends on have finished.
    pub early: Recorder,
    /// After its block has let the dependent grids start.
    pub late: Recorder,
    /// A child's plain stores that have changed the memory.
    pub changes: Recorder,
    /// A parent's accesses. Its blocks all run on one worker.
    pub visits: VisitLog,
    pub has_triggered: bool,
    pub has_triggered_early: bool,
}

impl Recorders {
    pub fn join(&mut self, other: Recorders) {
        self.all.join(other.all);
        self.early.join(other.early);
        self.late.join(other.late);
        self.changes.join(other.changes);
        self.visits = other.visits;
        self.has_triggered |= other.has_triggered;
        self.has_triggered_early |= other.has_triggered_early;
    }
}

#[inline]
pub fn touch(mode: Mode, strength: Strength) -> Touch {
    match (mode, strength.scope() == Some(Scope::Device)) {
        (Mode::Read, false) => Touch::Read,
        (Mode::Read, true) => Touch::StrongRead,
        (_, false) => Touch::Write,
        (_, true) => Touch::StrongWrite,
    }
}

impl Interpreter<'_> {
    /// Those of the lanes that may run beside the launch before this one.
    #[inline]
    pub(super) fn early_lanes(&self, mask: u32) -> u32 {
        let has_waited = |lanes| self.warp.order.view(&self.block.order, lanes).has_heard_of(Agent::EarlierGrids);
        match !self.launch.config.is_dependent || has_waited(0) {
            true => 0,
            false => lanes::each(mask).filter(|lane| !has_waited(1 << lane)).fold(0, |early, lane| early | 1 << lane),
        }
    }

    #[inline]
    pub(super) fn mark(
        &mut self,
        id: AllocationId,
        (touch, element_bytes): (Touch, u32),
        runs: impl Iterator<Item = Range<usize>> + Clone,
        early: Option<impl Iterator<Item = Range<usize>>>,
    ) {
        if matches!(self.launch.memory[id].label, Label::Parameters) {
            return;
        }
        let recorders = &mut self.worker.recorders;
        early.into_iter().for_each(|runs| recorders.early.mark(id, touch, self.line, element_bytes, runs));
        if self.block.has_triggered {
            recorders.late.mark(id, touch, self.line, element_bytes, runs.clone());
        }
        recorders.all.mark(id, touch, self.line, element_bytes, runs);
    }

    /// Records what is needed to find the races of a parent or a child with its relatives.
    #[cold]
    pub(super) fn mark_for_family(&mut self, id: AllocationId, touch: Touch, span: &Span, access: &Access<'_>) {
        let (recorders, changing) = (&mut self.worker.recorders, span.mask & !access.unchanged);
        if self.launch.is_child && touch == Touch::Write {
            let stores = lanes::each(changing).map(|lane| span.offset(access.addresses[lane]));
            recorders.changes.mark(id, touch, self.line, 1, stores.map(|at| at..at + access.bytes as usize));
        }
        if self.launch.is_parent && !matches!(self.launch.memory[id].label, Label::Parameters) {
            for lane in lanes::each(span.mask) {
                let visit = Visit {
                    offset: span.offset(access.addresses[lane]) as u64,
                    bytes: access.bytes,
                    epoch: self.warp.order.now(&self.block.order, lane),
                    line: self.line,
                    observes: access.observes,
                    changes: lanes::has(changing, lane),
                };
                recorders.visits.add(id, touch, visit);
            }
        }
    }

    pub(super) fn trigger_dependents(&mut self, mask: u32) {
        self.worker.recorders.has_triggered_early |= !self.block.has_triggered && self.early_lanes(mask) != 0;
        (self.block.has_triggered, self.worker.recorders.has_triggered) = (true, true);
    }

    pub(super) fn wait_for_grids(&mut self, mask: u32) {
        self.warp.order.learn(mask, self.warp.live, &Knowledge::of(Agent::EarlierGrids, 1));
    }
}
