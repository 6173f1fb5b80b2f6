//! One launch from start to end: its limits and parameters, its trace and its findings.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use warpcheck_diagnostics::{Finding, Kind, Location, Witness, words};

use super::attempts::FinalAttempt;
use super::context::Interrupt;
use super::explore::{self, FirstRun};
use super::repeats::{Inputs, Recall};
use super::schedule::Schedule;
use super::workers::Attempt;
use super::{LaunchConfig, LaunchOutcome, LaunchRequest, Overlap, TextureUse, Trace};
use crate::check::Log;
use crate::exec::WorkerOutput;
use crate::exec::footprints::Recorders;
use crate::isa::program::{Line, Program};
use crate::memory::footprint::Footprint;
use crate::memory::{Label, transaction};
use crate::{AllocationId, GARBAGE, MOST_CLUSTER_BLOCKS, Simulator, Stop};

const OVER_BUDGET: &str = "the trial is larger than its budget of instructions; `--require cpu` lifts that";

impl Simulator {
    /// Runs a kernel to its end.
    pub fn launch(&mut self, request: LaunchRequest<'_>) -> LaunchOutcome {
        let widened = self.with_wide_indices(request.kernel);
        let host = request.host.map(|host| host as _);
        let mut request = LaunchRequest { kernel: widened.as_ref().unwrap_or(request.kernel), host, ..request };
        request.config.cluster = request.config.cluster.or(request.kernel.required_cluster);
        let recall =
            if request.is_child { Recall::Run(None) } else { self.repeats.recall(&mut request, &mut self.memory) };
        let inputs = match recall {
            Recall::Done(trace) => return LaunchOutcome { trace, findings: Vec::new(), result: Ok(()) },
            Recall::Run(inputs) => inputs,
        };
        self.run(&mut request, inputs).unwrap_or_else(|stop| LaunchOutcome {
            trace: Rc::default(),
            findings: Vec::new(),
            result: Err(stop),
        })
    }

    fn run(&mut self, request: &mut LaunchRequest<'_>, inputs: Option<Inputs>) -> Result<LaunchOutcome, Stop> {
        let LaunchRequest { kernel, config, arguments, .. } = *request;
        kernel
            .exceeded_limit(&self.profile, &config)
            .or_else(|| kernel.unfit_cluster(&config, MOST_CLUSTER_BLOCKS))
            .map_or(Ok(()), |reason| Err(Stop::Refused(reason)))?;
        let blocks = count_blocks(&config)?;
        let barrier = request.is_cooperative.then(|| self.allocate(8, "the grid's barrier".into())).transpose()?;
        barrier.into_iter().for_each(|barrier| self.fill(barrier, 0..8, 0));
        let grid_barrier = barrier.map_or(0, |barrier| self.memory[barrier].start);
        // Until now a program may still set the heap's size.
        if kernel.program.uses_heap && self.memory.heap.is_none() {
            let heap = self.memory.allocate(self.heap.capacity(), Label::Heap)?;
            self.poison(heap, 0..self.heap.capacity(), GARBAGE);
            self.memory.heap = Some(heap);
        }
        for (&id, bytes) in kernel.parameters.iter().zip(arguments) {
            let mut padded = bytes.clone();
            padded.resize(self.memory[id].length as usize, 0);
            self.memory[id].store(0, &padded, &[]);
        }
        let started = Instant::now();
        let mut attempts = self.begin_attempts(request, blocks, grid_barrier);
        let FinalAttempt { mut attempt, steps, origins, changes } =
            self.attempt_until_final(request, &mut attempts, Schedule::InOrder, self.budget.steps);
        let is_advancing = attempt.is_advancing;
        let mut recorders = Recorders::default();
        // Without a host, they have only what was recorded to judge the kernel's progress.
        for worker in attempt.workers.iter_mut().filter(|_| request.host.is_some()) {
            recorders.join(std::mem::take(&mut worker.recorders));
        }
        let [mut footprints, early, late, changed_bytes] =
            [recorders.all, recorders.early, recorders.late, recorders.changes]
                .map(|each| each.footprints(&kernel.program));
        footprints.retain(|&(id, _)| Some(id) != barrier);
        let is_deadlocked =
            matches!(&attempt.interrupt, Some(Interrupt::Fault(finding)) if finding.kind == Kind::Deadlock);
        if is_deadlocked && request.is_stalled.is_some_and(|is_stalled| is_stalled(&footprints)) {
            changes.roll_back(&mut self.memory);
            self.end_attempts(attempts);
            barrier.into_iter().for_each(|barrier| self.free(barrier));
            let trace = Trace { footprints, is_stalled: true, ..Trace::default() }.into();
            return Ok(LaunchOutcome { trace, findings: Vec::new(), result: Ok(()) });
        }
        let mut findings =
            Log::merge(attempt.workers.iter_mut().map(|worker| std::mem::take(&mut worker.log)).collect());
        let communicates = attempt.workers.iter().any(|worker| !worker.communicating_lines.is_empty());
        self.has_sampled_schedules |= communicates;
        let communicating_line =
            explore::communicating_line(&attempt, &kernel.program).filter(|_| attempt.interrupt.is_none());
        let changed = match communicating_line.map(|line| (line, explore::schedules(request, steps))) {
            Some((communicating_line, schedules @ [_, ..])) => {
                let results = changes.take_results(&mut self.memory);
                let first = FirstRun { steps, results: &results, communicating_line };
                self.explore(request, &mut attempts, schedules, &first, &mut findings);
                transaction::restore_results(results, &mut self.memory)
            }
            _ => changes.commit(&mut self.memory),
        };
        self.end_attempts(attempts);
        self.origins = origins;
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
        let is_abandoned = matches!(attempt.interrupt, Some(Interrupt::OverBudget));
        let (mut lost_prints, mut children) = (0, Vec::new());
        if !is_abandoned {
            attempt.workers.iter().for_each(|worker| self.heap = worker.heap.clone());
            lost_prints = self.keep_printed(&mut attempt.workers);
            children = self.take_children(kernel, request.most_children, &mut attempt.workers, &mut findings)?;
        }
        let is_settled =
            |(id, footprint): &(AllocationId, Footprint)| !(changed.binary_search(id).is_ok() && footprint.reads());
        let only_touches_memory = request.host.is_some() && !request.is_child && !prints && !kernel.program.uses_heap;
        let trace = Trace {
            is_repeatable: only_touches_memory && footprints.iter().all(is_settled),
            is_unfinished: attempt.interrupt.is_some(),
            is_advancing,
            overlap: Overlap {
                early,
                late,
                triggers: recorders.has_triggered,
                triggers_early: recorders.has_triggered_early,
            },
            fetches: reaches.into_iter().map(sampled).collect(),
            footprints,
            prints,
            lost_prints,
            accesses: if children.is_empty() { Default::default() } else { recorders.visits.finish(&kernel.program) },
            children,
            changes: changed_bytes,
            is_stalled: false,
            steps,
            communicates,
        };
        // How far an abandoned launch got depends on the threads, so its findings are kept only on request.
        findings.retain(|finding| (!is_abandoned || request.wants_partial_findings) && self.is_new(finding));
        let trace = Rc::new(trace);
        let result = conclude(attempt, &kernel.program, blocks);
        if only_touches_memory && request.aliases.is_none() && result.is_ok() {
            self.repeats.remember(request, &trace, inputs, &self.memory);
        }
        barrier.into_iter().for_each(|barrier| self.free(barrier));
        Ok(LaunchOutcome { trace, findings, result })
    }

    /// Returns how many calls the buffer has lost.
    fn keep_printed(&mut self, workers: &mut [WorkerOutput]) -> u64 {
        let mut printed: Vec<_> = workers.iter_mut().flat_map(|worker| worker.printed.drain(..)).collect();
        printed.sort_by_key(|&(block, _)| block);
        workers.iter().map(|worker| worker.lost_prints).sum::<u64>()
            + self.print(printed.into_iter().map(|(_, text)| text))
    }
}

fn conclude(Attempt { interrupt, blocks_finished, .. }: Attempt, program: &Program, blocks: u32) -> Result<(), Stop> {
    match interrupt {
        Some(Interrupt::OverBudget) => Err(Stop::Unable(OVER_BUDGET.into())),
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

fn count_blocks(config: &LaunchConfig) -> Result<u32, Stop> {
    let padded_threads = config.block.iter().product::<u32>().next_multiple_of(32);
    let blocks = config.grid.iter().try_fold(1u32, |blocks, &size| blocks.checked_mul(size));
    blocks.filter(|blocks| blocks.checked_mul(padded_threads).is_some()).ok_or_else(|| {
        Stop::Unable("the CPU engine runs fewer than 2^32 threads in a launch; use a smaller size or the GPU".into())
    })
}
