//! Tries a launch under one schedule until an attempt stands.
//!
//! The first attempt is optimistic: blocks run side by side, only the allocations that the kernel is expected to write
//! are watched, and the race checker makes its cheapest pass. When any of that proves wrong, memory is rolled back and
//! the launch starts again without that assumption.

use std::time::{Duration, Instant};

use super::context::{Interrupt, LaunchContext};
use super::schedule::Schedule;
use super::workers::{self, Attempt};
use super::{LaunchRequest, argument_words};
use crate::check::races::Pass;
use crate::check::races::uses::Uses;
use crate::memory::Backing;
use crate::memory::taint::Origins;
use crate::memory::transaction::{Changes, Transaction};
use crate::{AllocationId, Simulator};

/// A kernel that writes through a table of pointers would otherwise start again for each of them.
const MOST_SURPRISES: usize = 8;

/// What the attempts at one launch share, and have learnt about it.
pub struct Attempts {
    pub blocks: u32,
    /// The address of a cooperative launch's barrier, or 0.
    grid_barrier: u64,
    deadline: Instant,
    is_parallel: bool,
    /// The allocation that each word of the arguments points into.
    pointees: Vec<Option<AllocationId>>,
    /// Those that the kernel has written unexpectedly.
    surprises: Vec<AllocationId>,
}

/// An attempt that stands. Its changes are in memory, and are yet to be committed or rolled back.
pub struct FinalAttempt {
    pub attempt: Attempt,
    pub steps: u64,
    pub origins: Origins,
    pub changes: Changes,
}

impl Simulator {
    pub(crate) fn begin_attempts(&mut self, request: &LaunchRequest<'_>, blocks: u32, grid_barrier: u64) -> Attempts {
        let pointees: Vec<_> = argument_words(request.arguments).map(|(_, word)| self.memory.near(word)).collect();
        for (word, id) in pointees.iter().enumerate().filter_map(|(word, &id)| Some((word, id?))) {
            let allocation = &mut self.memory[id];
            // Memory that is still unwritten is usually an output.
            let is_unwritten = allocation.pages.has_tags() && allocation.backing != Backing::Mirror;
            let is_likely = is_unwritten || request.kernel.written_through.borrow().contains(&word);
            *allocation.is_expected_written.get_or_insert_default() |= is_likely;
        }
        let deadline = Instant::now() + self.budget.time;
        Attempts {
            blocks,
            grid_barrier,
            deadline,
            is_parallel: blocks > request.config.cluster_blocks(),
            pointees,
            surprises: Vec::new(),
        }
    }

    pub(super) fn end_attempts(&mut self, attempts: Attempts) {
        for id in attempts.pointees.into_iter().flatten().chain(attempts.surprises) {
            self.memory[id].is_expected_written = None;
        }
    }

    /// Each attempt may take `budget` steps.
    pub(crate) fn attempt_until_final(
        &mut self,
        request: &mut LaunchRequest<'_>,
        attempts: &mut Attempts,
        schedule: Schedule,
        mut budget: u64,
    ) -> FinalAttempt {
        let LaunchRequest { kernel, config, sample, aliases, wants_partial_findings, most_children, is_child, .. } =
            *request;
        let (host, mut pass, mut uses) = (request.host(), kernel.pass.get(), Uses::default());
        let mut has_timed_out_at = None;
        loop {
            let origins = self.origins.clone();
            let launch = LaunchContext {
                program: &kernel.program,
                profile: &self.profile,
                config,
                cluster: config.cluster.unwrap_or([1; 3]),
                sample,
                memory: &self.memory,
                aliases,
                most_children,
                is_child,
                // Its first launch ends a parallel attempt.
                is_parent: kernel.program.launches_children() && !attempts.is_parallel,
                most_prints: self.most_prints,
                samplers: &self.samplers,
                origins: &origins,
                number: self.launches,
                watches_all: attempts.surprises.len() >= MOST_SURPRISES,
                records_footprints: host.is_some(),
                transaction: Transaction::begin(&self.memory, host.as_ref()),
                grid_barrier: attempts.grid_barrier,
                is_parallel: attempts.is_parallel,
                schedule,
                pass,
                uses: &uses,
                // The races of a kernel that hangs are found only in the pass after this one.
                deadline: attempts.deadline
                    - if pass == Pass::Uses {
                        attempts.deadline.saturating_duration_since(Instant::now()) / 2
                    } else {
                        Duration::ZERO
                    },
                budget,
                steps: 0.into(),
                is_abandoned: false.into(),
            };
            #[cfg(test)]
            crate::model::forget_steps();
            let mut attempt = workers::attempt(&launch, attempts.blocks, &self.heap, self.budget.threads);
            let (steps, changes) = (launch.steps.into_inner(), launch.transaction.end());
            match attempt.interrupt {
                Some(Interrupt::Serialize) => attempts.is_parallel = false,
                Some(Interrupt::Watch(id)) => {
                    let words = (0..attempts.pointees.len()).filter(|&word| attempts.pointees[word] == Some(id));
                    kernel.written_through.borrow_mut().extend(words);
                    self.memory[id].is_expected_written = Some(true);
                    attempts.surprises.push(id);
                }
                Some(Interrupt::NextPass) => {
                    pass = pass.next(&kernel.program);
                    kernel.pass.set(pass);
                }
                None
                | Some(
                    Interrupt::Fault(_) | Interrupt::Unavailable(_) | Interrupt::OutOfTime(_) | Interrupt::OverBudget,
                ) if pass == Pass::Uses
                    && (wants_partial_findings || !matches!(attempt.interrupt, Some(Interrupt::OverBudget))) =>
                {
                    if let Some(Interrupt::OutOfTime(line)) = attempt.interrupt {
                        (has_timed_out_at, budget) = (Some((line, attempt.is_advancing)), steps);
                    }
                    attempt.workers.drain(..).for_each(|worker| uses.join(worker.uses));
                    pass = pass.next(&kernel.program);
                }
                _ => {
                    if let Some((line, is_advancing)) = has_timed_out_at {
                        (attempt.interrupt, attempt.is_advancing) = (Some(Interrupt::OutOfTime(line)), is_advancing);
                    }
                    return FinalAttempt { attempt, steps, origins, changes };
                }
            }
            changes.roll_back(&mut self.memory);
        }
    }
}
