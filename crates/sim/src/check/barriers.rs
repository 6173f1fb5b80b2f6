//! Barriers that not every thread reaches, and waits that can never end.

use std::collections::HashSet;

use indexmap::IndexSet;
use warpcheck_diagnostics::{Confidence, Finding, Kind, Witness, words};

use super::{EventContext, Log, Observer};
use crate::isa::program::Line;
use crate::launch::context::LaunchContext;

#[derive(Clone, Copy)]
pub enum BarrierEvent {
    /// The lane is at one `__syncthreads` while another thread waits at a different one.
    Split {
        lane: usize,
        other_thread: u32,
        other_line: Line,
    },
    /// A barrier of the whole block opened without the threads that had exited.
    OpenedWithout {
        threads: u32,
        example: u32,
    },
    OutsideItsMask {
        lane: usize,
        members: u32,
    },
}

#[derive(Default)]
pub struct Barriers;

impl Observer for Barriers {
    fn synchronized(&mut self, context: &mut EventContext<'_>, log: &mut Log, event: BarrierEvent) {
        let (kind, line, launch) = (Kind::DivergentBarrier, context.line, context.launch);
        match event {
            BarrierEvent::Split { lane, other_thread, other_line } => {
                log.report(context, (kind, [line.min(other_line), line.max(other_line)], 0), 1, || {
                    let waits = |line, thread: String| launch.location(line).labelled(format!("{thread} waits here"));
                    let message =
                        format!("in `{}`, the threads of one block wait at different barriers", launch.program.name);
                    Finding::new(Witness::Cpu, kind, message)
                        .in_kernel(&launch.program.name)
                        .at([waits(other_line, launch.name_thread(other_thread)), waits(line, context.thread(lane))])
                })
            }
            BarrierEvent::OpenedWithout { threads, example } => log.report(context, (kind, [line; 2], 1), 1, || {
                let finding = context
                    .finding(kind, "passes a barrier that some threads of the block have exited without reaching");
                let missing = format!(
                    "{} missing, for example {}",
                    words::count(threads as usize, "thread"),
                    launch.name_thread(example)
                );
                {
                    finding
                        .with_confidence(Confidence::Likely)
                        .note(missing)
                        .note("a GPU lets the others go on, but what the missing ones were to write is stale")
                }
            }),
            BarrierEvent::OutsideItsMask { lane, members } => log.report(context, (kind, [line; 2], 2), 1, || {
                (context.finding(kind, "calls a warp operation from a lane that its mask leaves out"))
                    .note(format!(
                        "for example {}, which is lane {lane}, with the mask {members:#010x}",
                        context.thread(lane)
                    ))
                    .help("the mask must name exactly the lanes that make the call")
            }),
        }
    }
}

/// What a group of threads is doing.
pub struct Waiting {
    pub line: Line,
    /// One of them.
    pub thread: u32,
    pub what: String,
    /// The state of the mbarrier that they wait for.
    pub mbarrier: Option<String>,
}

pub fn deadlock(launch: &LaunchContext<'_>, waiting: impl Iterator<Item = Waiting>) -> Finding {
    let (mut seen, mut waiting) = (HashSet::new(), Vec::from_iter(waiting));
    waiting.sort_by_key(|each| each.mbarrier.is_none());
    waiting.retain(|each| seen.len() < 4 && seen.insert(each.line));
    let place = |each: &Waiting| {
        launch.location(each.line).labelled(format!("{} {}", launch.name_thread(each.thread), each.what))
    };
    let message = format!("`{}` can never finish: every thread that is left waits for another", launch.program.name);
    let finding = Finding::new(Witness::Cpu, Kind::Deadlock, message).in_kernel(&launch.program.name);
    let states: IndexSet<_> = waiting.iter().filter_map(|each| each.mbarrier.clone()).collect();
    let help = match states.is_empty() {
        true => {
            "check that each barrier and each mask is reached by all its threads, \
                 and that each flag or lock is set or released"
        }
        false => {
            "a phase completes when its arrivals equal the count of mbarrier.init and its copies' bytes equal \
                  expect_tx; the parity to wait for flips with each use"
        }
    };
    states.into_iter().fold(finding, Finding::note).at(waiting.iter().map(place)).help(help)
}
