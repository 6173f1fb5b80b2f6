//! One launch from start to end: trying it until it runs through, and what comes of it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use warpcheck_diagnostics::{Finding, Kind, Location, Witness, words};

use super::context::{Interrupt, LaunchContext};
use super::schedule::{self, Attempt};
use super::{LaunchConfig, LaunchOutcome, LaunchRequest, TextureUse, Trace, argument_words};
use crate::check::Log;
use crate::isa::program::{Line, Program};
use crate::memory::Label;
use crate::memory::bytes::Snapshot;
use crate::memory::footprint::{Footprint, Recorder};
use crate::memory::owners::Owners;
use crate::{AllocationId, Simulator, Stop};

/// Up to this size, watching an allocation in vain costs less than starting a launch again for it.
const SMALL_BYTES: u64 = 64 << 10;

/// The last attempt at a launch.
struct FinalAttempt {
    attempt: Attempt,
    steps: u64,
    footprints: Vec<(AllocationId, Footprint)>,
    changed: Vec<usize>,
}

impl Simulator {
    /// Runs a kernel to its end.
    pub fn launch(&mut self, mut request: LaunchRequest<'_>) -> LaunchOutcome {
        for allocation in &mut self.memory.allocations {
            allocation.is_stale = allocation.is_shared_with_host && !allocation.is_freed && request.host.is_some();
        }
        if let Some(trace) = self.repeats.recall(&mut request, &mut self.memory) {
            return LaunchOutcome { trace, findings: Vec::new(), result: Ok(()) };
        }
        self.run(&mut request).unwrap_or_else(|stop| LaunchOutcome {
            trace: Rc::default(),
            findings: Vec::new(),
            result: Err(stop),
        })
    }

    fn run(&mut self, request: &mut LaunchRequest<'_>) -> Result<LaunchOutcome, Stop> {
        let LaunchRequest { kernel, config, arguments, .. } = *request;
        kernel.exceeded_limit(&self.profile, &config).map_or(Ok(()), |reason| Err(Stop::Refused(reason)))?;
        let blocks = count_blocks(&config)?;
        let barrier = request.is_cooperative.then(|| self.allocate(8, "the grid's barrier".into())).transpose()?;
        barrier.into_iter().for_each(|barrier| self.fill(barrier, 0..8, 0));
        let grid_barrier = barrier.map_or(0, |barrier| self.memory[barrier].start);
        // Until now a program may still set the heap's size.
        if kernel.program.uses_heap && self.memory.heap.is_none() {
            self.memory.heap = Some(self.memory.allocate(self.heap.capacity(), Label::Heap)?);
        }
        for (&id, bytes) in kernel.parameters.iter().zip(arguments) {
            let mut padded = bytes.clone();
            padded.resize(self.memory[id].length as usize, 0);
            self.memory[id].store(0, &padded, &[]);
        }
        let started = Instant::now();
        let FinalAttempt { attempt, steps, footprints, changed } =
            self.attempt_until_final(request, grid_barrier, blocks, started);
        self.launches += 1;
        self.budget.time = self.budget.time.saturating_sub(started.elapsed());
        self.budget.steps = self.budget.steps.saturating_sub(steps);

        let mut reaches = BTreeMap::new();
        for (&key, reach) in attempt.workers.iter().flat_map(|worker| &worker.reaches) {
            reaches.entry(key).or_insert(*reach).join(reach);
        }
        let sampled = |((handle, line), reach): ((u64, Line), _)| TextureUse {
            handle,
            line: kernel.program.lines[line.0 as usize].clone(),
            reach,
        };
        let prints = attempt.workers.iter().any(|worker| !worker.printed.is_empty());
        let is_settled =
            |(index, footprint): &(AllocationId, Footprint)| !(changed.contains(&index.index()) && footprint.reads());
        let trace = Trace {
            is_repeatable: request.host.is_some()
                && !prints
                && !kernel.program.uses_heap
                && footprints.iter().all(is_settled),
            is_advancing: attempt.since_last_block.is_some_and(|since| since < started.elapsed() / 4),
            fetches: reaches.into_iter().map(sampled).collect(),
            footprints,
            prints,
        };
        let (trace, mut findings) = (Rc::new(trace), Vec::new());
        let result = self.conclude(attempt, &kernel.program, blocks, &mut findings);
        if trace.is_repeatable && result.is_ok() {
            self.repeats.remember(request, &trace, &self.memory);
        }
        barrier.into_iter().for_each(|barrier| self.free(barrier));
        Ok(LaunchOutcome { trace, findings, result })
    }

    fn attempt_until_final(
        &mut self,
        request: &mut LaunchRequest<'_>,
        grid_barrier: u64,
        blocks: u32,
        started: Instant,
    ) -> FinalAttempt {
        let LaunchRequest { kernel, config, arguments, .. } = *request;
        let pointed_to: Vec<_> =
            argument_words(arguments).map(|(_, word)| self.memory.near(word).map(AllocationId::index)).collect();
        let mut snapshots: Vec<Option<Snapshot>> = Vec::new();
        for index in 0..self.memory.allocations.len() {
            let mut through = (0..pointed_to.len()).filter(|&word| pointed_to[word] == Some(index)).peekable();
            let is_argument = through.peek().is_some();
            let is_small = self.memory.allocations[index].length <= SMALL_BYTES;
            if is_argument || is_small {
                self.memory.refresh(AllocationId::at(index), &mut request.host);
            }
            let allocation = &self.memory.allocations[index];
            let is_expected = match is_argument {
                true => allocation.has_tags() || through.any(|word| kernel.written_through.borrow().contains(&word)),
                false => is_small && (allocation.was_written || allocation.has_tags()),
            };
            snapshots.push((is_expected && !allocation.is_freed).then(|| allocation.bytes.snapshot()));
        }
        let mut is_parallel = blocks > 1;
        loop {
            let origins = self.origins.clone();
            let owners = |length: u64| Owners::new(if is_parallel { length.div_ceil(4) } else { 0 });
            let watched = snapshots.iter().zip(&self.memory.allocations);
            let launch = LaunchContext {
                program: &kernel.program,
                profile: &self.profile,
                config,
                memory: &self.memory,
                samplers: &self.samplers,
                origins: &origins,
                number: self.launches,
                watched: watched.map(|(kept, each)| kept.as_ref().map(|_| owners(each.length))).collect(),
                recorder: request.host.is_some().then(|| Recorder::new(&self.memory)),
                grid_barrier,
                is_parallel,
                deadline: started + self.budget.time,
                budget: self.budget.steps,
                steps: 0.into(),
                is_abandoned: false.into(),
            };
            let attempt = schedule::attempt(&launch, blocks, &self.heap, self.budget.threads);
            let LaunchContext { steps, recorder, .. } = launch;
            if !matches!(attempt.interrupt, Some(Interrupt::Watch(_) | Interrupt::Serialize)) {
                self.origins = origins;
                let mut footprints = recorder.map(|recorder| recorder.finish(&kernel.program)).unwrap_or_default();
                footprints.retain(|(index, _)| !matches!(self.memory[*index].label, Label::Parameters));
                return FinalAttempt {
                    attempt,
                    steps: steps.into_inner(),
                    footprints,
                    changed: self.note_changes(&snapshots),
                };
            }
            for (allocation, snapshot) in self.memory.allocations.iter().zip(&snapshots) {
                snapshot.iter().for_each(|snapshot| allocation.bytes.restore(snapshot));
            }
            match attempt.interrupt {
                Some(Interrupt::Watch(index)) if self.memory.allocations[index].is_stale => {
                    self.memory.refresh(AllocationId::at(index), &mut request.host)
                }
                Some(Interrupt::Watch(index)) => {
                    let through = (0..pointed_to.len()).filter(|&word| pointed_to[word] == Some(index));
                    kernel.written_through.borrow_mut().extend(through);
                    snapshots[index] = Some(self.memory.allocations[index].bytes.snapshot());
                }
                _ => is_parallel = false,
            }
        }
    }

    /// Returns the allocations that differ from their snapshots.
    fn note_changes(&mut self, snapshots: &[Option<Snapshot>]) -> Vec<usize> {
        let mut changed = Vec::new();
        for (index, (allocation, snapshot)) in self.memory.allocations.iter_mut().zip(snapshots).enumerate() {
            if snapshot.as_ref().is_some_and(|snapshot| !allocation.bytes.matches(snapshot)) {
                allocation.edit();
                allocation.was_written = true;
                changed.push(index);
            }
        }
        changed
    }

    fn conclude(
        &mut self,
        attempt: Attempt,
        program: &Program,
        blocks: u32,
        findings: &mut Vec<Finding>,
    ) -> Result<(), Stop> {
        let Attempt { workers, interrupt, blocks_finished, .. } = attempt;
        // How far an abandoned launch got depends on the threads, so nothing of it is kept.
        if matches!(interrupt, Some(Interrupt::OverBudget)) {
            return Err(Stop::Unable(
                "the trial is larger than its budget of instructions; `--require cpu` lifts that".into(),
            ));
        }
        let (mut logs, mut printed) = (Vec::new(), Vec::new());
        for worker in workers {
            logs.push(worker.log);
            printed.extend(worker.printed);
            self.heap = worker.heap;
        }
        findings.extend(Log::merge(logs).into_iter().filter(|finding| self.is_new(finding)));
        printed.sort_by_key(|&(block, _)| block);
        self.print(&printed.into_iter().map(|(_, text)| text).collect::<String>());
        match interrupt {
            Some(Interrupt::Fault(finding)) => Err(Stop::Fault(finding)),
            Some(Interrupt::Unavailable(reason)) => Err(Stop::Unable(reason)),
            Some(Interrupt::OutOfTime(line)) => {
                let progress = format!(
                    "{} of {} had finished",
                    words::grouped(blocks_finished as usize),
                    words::count(blocks as usize, "block")
                );
                let (file, line) = &program.lines[line.0 as usize];
                let at = (blocks_finished == 0).then(|| Location::new(file, *line).labelled("it was running this"));
                let message = format!("`{}` reached the time limit on the CPU engine", program.name);
                Err(Stop::Fault(
                    Finding::new(Witness::Process, Kind::Timeout, message)
                        .in_kernel(&program.name)
                        .at(at)
                        .note(progress)
                        .help("if no loop is endless, use a smaller size or the GPU, or raise `timeout`")
                        .into(),
                ))
            }
            _ => Ok(()),
        }
    }
}

fn count_blocks(config: &LaunchConfig) -> Result<u32, Stop> {
    let padded_threads = config.block.iter().product::<u32>().next_multiple_of(32);
    let blocks = config.grid.iter().try_fold(1u32, |blocks, &size| blocks.checked_mul(size));
    blocks.filter(|blocks| blocks.checked_mul(padded_threads).is_some()).ok_or_else(|| {
        Stop::Unable("the CPU engine runs fewer than 2^32 threads in a launch; use a smaller size or the GPU".into())
    })
}
