//! Races in global and shared memory: two accesses to one byte, one of them a write, that the PTX manual's causality
//! order does not relate and that are not morally strong. Comparing by happens-before means that the order in which
//! threads happened to run hides nothing, unless it changes what they do.
//!
//! Most kernels synchronise through barriers alone and have no race, so a launch takes up to three passes:
//!
//! 1. The [`screen`] keeps a few records for each cell. It proves that there is no race, or gives up.
//! 2. If it gives up, and what a kernel does with the values that it reads may matter, [`uses`] finds that out.
//! 3. The [`history`] keeps every access that a later one could race with, and reports.
//!
//! Only the last reports, so the findings do not depend on the route.

mod crowd;
mod describe;
mod history;
mod screen;
mod shadow;
mod site;
mod tiles;
pub mod uses;

use rustc_hash::FxHashMap;

use self::shadow::Shadow;
use self::site::Sites;
use super::{Access, EventContext, Log, Observer, RangeAccess};
use crate::isa::lanes;
use crate::isa::program::{Action, Program, Strength};

/// What one attempt at a launch does about races.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pass {
    Screen,
    /// It takes every value that is read to be used, and gives up at the first race where that matters.
    History,
    Uses,
    HistoryWithUses,
}

impl Pass {
    /// The first that is worth trying.
    pub fn first_for(program: &Program) -> Pass {
        // The screen follows neither tiles nor clusters. Nor does it follow fences, which can put float atomics in a
        // fixed order, pass on that an earlier grid has finished, and put accesses before a child's launch.
        let waits_for_grids = program.has(|action| matches!(action, Action::WaitForGrids));
        let adds_floats = program.has(|action| matches!(action, Action::Atomic(atomic) if atomic.float_sum.is_some()));
        let follows_fences = adds_floats || waits_for_grids || program.launches_children();
        let needs_history = |action: &Action| {
            use Action::*;
            matches!(
                action,
                AsyncCopy { .. } | BulkCopy(_) | MoveMatrix(_) | Warpgroup(_) | ClusterArrive { .. } | TensorMap(_)
            )
        };
        match program.has(needs_history) || follows_fences && program.releases() {
            true => Pass::Screen.next(program),
            false => Pass::Screen,
        }
    }

    pub fn next(self, program: &Program) -> Pass {
        let is_volatile = |action: &Action| matches!(action, Action::Load(transfer, _) | Action::Store(transfer, _) if transfer.semantics.strength == Strength::Volatile);
        match self {
            Pass::Screen if !program.has(is_volatile) => Pass::History,
            Pass::Screen | Pass::History => Pass::Uses,
            Pass::Uses | Pass::HistoryWithUses => Pass::HistoryWithUses,
        }
    }

    pub fn keeps_history(self) -> bool {
        matches!(self, Pass::History | Pass::HistoryWithUses)
    }
}

#[derive(Default)]
pub struct Races {
    global: Shadow,
    /// By block.
    shared: FxHashMap<u32, Shadow>,
    sites: Sites,
    /// How many observation chains have been started.
    chains: u32,
    /// The attempt's pass cannot decide, and the next one must.
    pub has_given_up: bool,
}

impl Observer for Races {
    fn accessed(&mut self, context: &mut EventContext<'_>, log: &mut Log, access: &Access<'_>) {
        let owner = context.owner(access.addresses[lanes::first(access.mask)]);
        let shadow = owner.map_or(&mut self.global, |block| self.shared.entry(block).or_default());
        self.has_given_up |= match context.launch.pass {
            Pass::Screen => {
                !screen::passes(context.block, context.warp, access, owner == Some(context.block.index), shadow)
            }
            Pass::Uses => false,
            Pass::History | Pass::HistoryWithUses => {
                history::check(context, log, access, shadow, &mut self.sites, &mut self.chains)
            }
        };
    }

    fn accessed_range(&mut self, context: &mut EventContext<'_>, log: &mut Log, access: &RangeAccess<'_>) {
        let owner = context.owner(access.pieces[0].address);
        let shadow = owner.map_or(&mut self.global, |block| self.shared.entry(block).or_default());
        if context.launch.pass.keeps_history() {
            self.has_given_up |= tiles::check(context, log, access, shadow, &mut self.sites);
        }
    }

    fn cluster_ended(&mut self, blocks: std::ops::Range<u32>, is_alone: bool) {
        blocks.for_each(|block| drop(self.shared.remove(&block)));
        if is_alone {
            self.global = Shadow::default();
        }
    }
}
