//! One launch from start to end: its limits and parameters, its trace and its findings.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use warpcheck_diagnostics::{Finding, Kind, Location, Witness, words};

use super::attempts::FinalAttempt;
use super::context::Interrupt;
use super::schedule::Attempt;
use super::{LaunchConfig, LaunchOutcome, LaunchRequest, TextureUse, Trace};
use crate::check::Log;
use crate::isa::program::{Line, Program};
use crate::memory::Label;
use crate::memory::footprint::{Footprint, Recorder};
use crate::{AllocationId, GARBAGE, Simulator, Stop};

impl Simulator {
    /// Runs a kernel to its end.
    pub fn launch(&mut self, mut request: LaunchRequest<'_>) -> LaunchOutcome {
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
        let FinalAttempt { mut attempt, steps, changed } = self.attempt_until_final(request, grid_barrier, blocks);
        let mut recorder = Recorder::default();
        attempt.workers.iter_mut().for_each(|worker| recorder.join(std::mem::take(&mut worker.recorder)));
        let footprints = recorder.footprints(&kernel.program);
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
            |(id, footprint): &(AllocationId, Footprint)| !(changed.binary_search(id).is_ok() && footprint.reads());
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
