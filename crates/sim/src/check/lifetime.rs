//! Accesses to the shared memory of a block that may not have started, or may have exited.
//!
//! Another block's access needs the owner's start to happen before it, and must itself happen before the exit of one of
//! the owner's threads. So must an asynchronous operation of the owner's own.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use warpcheck_diagnostics::{Confidence, Finding, Kind, Witness};

use super::{Access, Actor, EventContext, Log, Mode, Observer, RangeAccess};
use crate::isa::lanes::{self, ALL};
use crate::isa::program::Line;
use crate::memory::address;
use crate::sync::{Agent, Layer, Maker, PastAccess, Relation};

#[derive(Default)]
pub struct Lifetime {
    /// By the block whose memory it is.
    owners: FxHashMap<u32, Owner>,
}

#[derive(Default)]
struct Owner {
    has_exited: bool,
    /// The latest of each line by each thread or agent.
    visits: IndexMap<(Line, Maker, u32), Visit, FxBuildHasher>,
}

#[derive(Clone, Copy)]
struct Visit {
    past: PastAccess,
    line: Line,
    address: u64,
    mode: Mode,
    actor: Actor,
}

#[derive(Clone, Copy, PartialEq)]
enum Absence {
    NotStarted,
    Exited,
    /// The block does not wait for an operation of its own.
    Abandoned,
}

impl Visit {
    fn thread(&self) -> u32 {
        self.past.warp + lanes::first(self.past.lanes) as u32
    }

    fn report(&self, context: &EventContext<'_>, log: &mut Log, owner: u32, absence: Absence) {
        let launch = context.launch;
        let key = (Kind::SharedRace, [self.line; 2], u64::MAX - absence as u64);
        log.report(context, key, 1, || {
            let (kernel, object) = (&launch.program.name, launch.name_object(self.address));
            let verb = if self.actor == Actor::Mbarrier { "signals" } else { self.mode.verb() };
            let (clause, help) = match absence {
                Absence::NotStarted => (
                    format!("{verb} {object} of a block that may not have started"),
                    "put cluster.sync() before the first access to another block's shared memory",
                ),
                Absence::Exited => (
                    format!("{verb} {object} of a block that may have exited"),
                    "keep each block running until the others are done with its shared memory, as with cluster.sync() at the end",
                ),
                Absence::Abandoned => (
                    format!("lets a block exit while an asynchronous operation still {verb} {object}"),
                    "wait for the operation before the block ends, since another block may get its shared memory",
                ),
            };
            let confidence = if absence == Absence::Abandoned { Confidence::Likely } else { Confidence::Certain };
            Finding::new(Witness::Cpu, Kind::SharedRace, format!("`{kernel}` {clause}"))
                .with_confidence(confidence)
                .in_kernel(kernel)
                .about_object(&object)
                .at([launch.location(self.line)])
                .note(format!("for example {}, in {}", launch.name_thread(self.thread()), launch.name_block(owner)))
                .help(help)
        });
    }
}

impl Lifetime {
    fn visit(&mut self, context: &EventContext<'_>, log: &mut Log, block: u32, visit: Visit) {
        let owner = self.owners.entry(block).or_default();
        if block != context.block.index
            && !context.warp.view(context.block, visit.past.lanes).has_heard_of(Agent::Start(block))
        {
            visit.report(context, log, block, Absence::NotStarted);
        } else if owner.has_exited {
            visit.report(context, log, block, Absence::Exited);
        } else {
            owner.visits.insert((visit.line, visit.past.maker, visit.thread()), visit);
        }
    }
}

impl Observer for Lifetime {
    #[inline]
    fn accessed(&mut self, context: &mut EventContext<'_>, log: &mut Log, access: &Access<'_>) {
        let Some(rank) = address::rank(access.addresses[lanes::first(access.mask)]) else { return };
        let block = context.block.cluster.start + rank;
        // The signal of a bulk copy is a part of that copy.
        let is_visit =
            block != context.block.index && !context.launch.program.ops[context.pc as usize].action.is_bulk_copy();
        for lane in lanes::each(access.mask).filter(|_| is_visit && context.launch.pass.keeps_history()) {
            let layer = (access.actor == Actor::Mbarrier).then_some(Layer::Barriers);
            let past = PastAccess { layer, ..context.warp.now(context.block, lane).into() };
            let Access { mode, actor, .. } = *access;
            self.visit(
                context,
                log,
                block,
                Visit { past, line: context.line, address: access.addresses[lane], mode, actor },
            );
        }
    }

    fn accessed_range(&mut self, context: &mut EventContext<'_>, log: &mut Log, access: &RangeAccess<'_>) {
        let (address, RangeAccess { mode, actor, .. }) = (access.pieces[0].address, *access);
        if let Some(block) = context.owner(address).filter(|_| matches!(access.maker, Maker::Async(_))) {
            let visit = Visit { past: access.as_past(context.warp), line: context.line, address, mode, actor };
            self.visit(context, log, block, visit);
        }
    }

    fn block_ended(&mut self, context: &mut EventContext<'_>, log: &mut Log) {
        let (block, view) = (context.block.index, context.warp.view(context.block, ALL));
        let owner = self.owners.entry(block).or_default();
        owner.has_exited = true;
        for visit in std::mem::take(&mut owner.visits).into_values() {
            if view.relation(&visit.past, true).0 == Relation::Unordered {
                let is_own = context.block.threads.contains(&visit.past.warp);
                visit.report(context, log, block, if is_own { Absence::Abandoned } else { Absence::Exited });
            }
        }
    }

    fn cluster_ended(&mut self, blocks: std::ops::Range<u32>, _: bool) {
        blocks.for_each(|block| drop(self.owners.remove(&block)));
    }
}
