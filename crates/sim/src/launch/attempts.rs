//! Tries a launch until an attempt stands.
//!
//! The first attempt is optimistic: blocks run side by side, and only the allocations that the kernel is expected to
//! write are watched. When either assumption fails, memory is rolled back and the launch starts again without it.

use std::time::Instant;

use super::context::{Interrupt, LaunchContext};
use super::schedule::{self, Attempt};
use super::{LaunchRequest, argument_words};
use crate::memory::transaction::Transaction;
use crate::{AllocationId, Simulator};

/// A kernel that writes through a table of pointers would otherwise start again for each of them.
const MOST_SURPRISES: usize = 8;

pub struct FinalAttempt {
    pub attempt: Attempt,
    pub steps: u64,
    /// The allocations whose contents differ from before, in order.
    pub changed: Vec<AllocationId>,
}

impl Simulator {
    /// `grid_barrier` is the address of a cooperative launch's barrier, or 0.
    pub(super) fn attempt_until_final(
        &mut self,
        request: &mut LaunchRequest<'_>,
        grid_barrier: u64,
        blocks: u32,
    ) -> FinalAttempt {
        let LaunchRequest { kernel, config, arguments, .. } = *request;
        let pointees: Vec<_> = argument_words(arguments).map(|(_, word)| self.memory.near(word)).collect();
        let mut with_expectations: Vec<_> = pointees.iter().flatten().copied().collect();
        for (word, id) in pointees.iter().enumerate().filter_map(|(word, &id)| Some((word, id?))) {
            let allocation = &mut self.memory[id];
            // Memory that is still unwritten is usually an output.
            let is_likely = allocation.pages.has_tags() || kernel.written_through.borrow().contains(&word);
            *allocation.is_expected_written.get_or_insert_default() |= is_likely;
        }

        let (deadline, mut is_parallel, mut surprises) = (Instant::now() + self.budget.time, blocks > 1, 0);
        let host = request.host();
        loop {
            let origins = self.origins.clone();
            let launch = LaunchContext {
                program: &kernel.program,
                profile: &self.profile,
                config,
                memory: &self.memory,
                samplers: &self.samplers,
                origins: &origins,
                number: self.launches,
                watches_all: surprises >= MOST_SURPRISES,
                records_footprints: host.is_some(),
                transaction: Transaction::begin(&self.memory, host.as_ref()),
                grid_barrier,
                is_parallel,
                deadline,
                budget: self.budget.steps,
                steps: 0.into(),
                is_abandoned: false.into(),
            };
            let attempt = schedule::attempt(&launch, blocks, &self.heap, self.budget.threads);
            let (steps, changes) = (launch.steps.into_inner(), launch.transaction.end());
            match attempt.interrupt {
                Some(Interrupt::Serialize) => is_parallel = false,
                Some(Interrupt::Watch(id)) => {
                    let words = (0..pointees.len()).filter(|&word| pointees[word] == Some(id));
                    kernel.written_through.borrow_mut().extend(words);
                    self.memory[id].is_expected_written = Some(true);
                    with_expectations.push(id);
                    surprises += 1;
                }
                _ => {
                    self.origins = origins;
                    with_expectations.into_iter().for_each(|id| self.memory[id].is_expected_written = None);
                    return FinalAttempt { attempt, steps, changed: changes.commit(&mut self.memory) };
                }
            }
            changes.roll_back(&mut self.memory);
        }
    }
}
