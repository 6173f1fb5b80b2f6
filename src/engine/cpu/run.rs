//! One launch from start to end: decoding its kernel, trying it until it runs through, and what comes of it.

use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::time::Instant;

use super::checkers::Log;
use super::decode::{self, Refusal};
use super::launch::{Interrupt, Launch, Owners};
use super::memory::{Label, Snapshot};
use super::program::Program;
use super::schedule::{self, Attempt};
use super::{Cpu, heap};
use crate::engine::{Stop, limits};
use crate::finding::{Finding, Kind};
use crate::witness::Witness;
use crate::{plan, words};

/// The most that any GPU gives a block.
const SHARED_LIMIT: u64 = 227 << 10;

pub struct Kernel {
    program: Program,
    /// The allocation of each parameter.
    parameters: Vec<usize>,
    /// From `__launch_bounds__`.
    thread_limit: Option<u64>,
}

impl Cpu {
    fn kernel(&mut self, launch: &plan::Launch) -> Result<Rc<Kernel>, Stop> {
        if let Some(kernel) = self.kernels.get(&launch.entry) {
            return Ok(kernel.clone());
        }
        let missing = || Stop::Unable(format!("the compiled code has no kernel `{}`", launch.name));
        let image = self.image.clone().ok_or_else(missing)?;
        let number = image
            .module
            .functions
            .iter()
            .rposition(|function| function.name == launch.entry && function.body.is_some())
            .ok_or_else(missing)?;
        let written = &image.module.functions[number];

        let parameters: Vec<_> = written
            .params
            .iter()
            .map(|param| self.memory.allocate(param.bytes().next_multiple_of(4), Label::Parameters))
            .collect();
        parameters.iter().for_each(|&index| self.memory.allocations[index].is_read_only = true);
        let addresses: Vec<_> = parameters.iter().map(|&index| self.memory.allocations[index].start).collect();
        let program = decode::decode(&image, number, &addresses).map_err(|refused| match refused.refusal {
            Refusal::Malformed(problem) => self.malformed(&format!("in {}, {problem}", refused.what), refused.at),
            Refusal::Unsupported => {
                let (name, what, at) = (&launch.name, refused.what, refused.at);
                Stop::Unable(format!(
                    "the CPU engine does not support {what}, which `{name}` uses at {}:{}; run it on a GPU",
                    at.file, at.line
                ))
            }
        })?;
        if program.uses_heap
            && !self.memory.allocations.iter().any(|allocation| matches!(allocation.label, Label::Heap))
        {
            self.memory.allocate(heap::BYTES, Label::Heap);
        }
        let bounds = written.tuning.get("maxntid").or(written.tuning.get("reqntid"));
        let thread_limit =
            bounds.map(|sizes| sizes.iter().fold(1, |threads: u64, &size| threads.saturating_mul(size.into())));
        Ok(self
            .kernels
            .entry(launch.entry.clone())
            .or_insert(Kernel { program, parameters, thread_limit }.into())
            .clone())
    }

    pub(super) fn run(&mut self, shape: &plan::Launch, arguments: &[Vec<u8>]) -> Result<(), Stop> {
        let kernel = self.kernel(shape)?;
        if let Some(reason) = limits::passed_limit(shape).or_else(|| kernel.passed_limit(shape)) {
            return Err(limits::refused(Witness::Cpu, shape, &reason).into());
        }
        let padded_threads = shape.block.iter().product::<u32>().next_multiple_of(32);
        let blocks = shape
            .grid
            .iter()
            .try_fold(1u32, |blocks, &size| blocks.checked_mul(size))
            .filter(|blocks| blocks.checked_mul(padded_threads).is_some());
        let blocks = blocks.ok_or_else(|| {
            Stop::Unable(
                "the CPU engine runs fewer than 2^32 threads in a launch; use a smaller size or the GPU".into(),
            )
        })?;
        for (&index, bytes) in kernel.parameters.iter().zip(arguments) {
            let mut padded = bytes.clone();
            padded.resize(self.memory.allocations[index].length as usize, 0);
            self.memory.allocations[index].bytes.write(0, &padded);
        }

        let started = Instant::now();
        let (attempt, steps) = self.attempt_until_sound(&kernel.program, shape, blocks, started);
        self.launches += 1;
        self.allowance.time = self.allowance.time.saturating_sub(started.elapsed());
        self.allowance.steps = self.allowance.steps.saturating_sub(steps);
        self.conclude(attempt, &kernel.program, blocks)
    }

    /// Returns the last attempt, and the instructions that it ran.
    fn attempt_until_sound(
        &mut self,
        program: &Program,
        shape: &plan::Launch,
        blocks: u32,
        started: Instant,
    ) -> (Attempt, u64) {
        let mut snapshots: Vec<Option<Snapshot>> = (self.memory.allocations.iter())
            .map(|allocation| {
                (allocation.was_written || allocation.bytes.tagged().next().is_some())
                    .then(|| allocation.bytes.snapshot())
            })
            .collect();
        let mut is_parallel = blocks > 1;
        loop {
            let origins = self.origins.clone();
            let owners = |length: u64| {
                Owners((0..if is_parallel { length.div_ceil(4) } else { 0 }).map(|_| AtomicU32::new(0)).collect())
            };
            let launch = Launch {
                program,
                shape,
                memory: &self.memory,
                textures: &self.textures,
                origins: &origins,
                number: self.launches,
                watched: snapshots
                    .iter()
                    .zip(&self.memory.allocations)
                    .map(|(kept, each)| kept.as_ref().map(|_| owners(each.length)))
                    .collect(),
                is_parallel,
                deadline: started + self.allowance.time,
                budget: self.allowance.steps,
                steps: 0.into(),
                is_abandoned: false.into(),
            };
            let attempt = schedule::attempt(&launch, blocks, &self.heap, self.allowance.threads);
            let steps = launch.steps.into_inner();
            match attempt.interrupt {
                Some(Interrupt::Watch(index)) => {
                    snapshots[index] = Some(self.memory.allocations[index].bytes.snapshot())
                }
                Some(Interrupt::Serialize) => is_parallel = false,
                _ => {
                    self.origins = origins;
                    self.memory
                        .allocations
                        .iter_mut()
                        .zip(&snapshots)
                        .for_each(|(allocation, kept)| allocation.was_written = kept.is_some());
                    return (attempt, steps);
                }
            }
            for (allocation, snapshot) in self.memory.allocations.iter().zip(&snapshots) {
                snapshot.iter().for_each(|snapshot| allocation.bytes.restore(snapshot));
            }
        }
    }

    fn conclude(
        &mut self,
        Attempt { runners, interrupt, blocks_finished }: Attempt,
        program: &Program,
        blocks: u32,
    ) -> Result<(), Stop> {
        // How far an abandoned launch got depends on the threads, so nothing of it is kept.
        if matches!(interrupt, Some(Interrupt::OverBudget)) {
            return Err(Stop::Unable(
                "the trial is larger than its budget of instructions; `--require cpu` lifts that".into(),
            ));
        }
        let (mut logs, mut printed) = (Vec::new(), Vec::new());
        for runner in runners {
            logs.push(runner.log);
            printed.extend(runner.printed);
            self.heap = runner.heap;
        }
        Log::merge(logs).into_iter().for_each(|finding| self.tell(finding.into()));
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
                let at = (blocks_finished == 0)
                    .then(|| crate::finding::Location::new(file, *line).labelled("it was running this"));
                let finding = Finding::new(
                    Witness::Process,
                    Kind::Timeout,
                    format!("`{}` reached the time limit on the CPU engine", program.name),
                );
                Err(finding
                    .at(at)
                    .note(progress)
                    .help("if no loop is endless, use a smaller size or the GPU, or raise `timeout`")
                    .into())
            }
            _ => Ok(()),
        }
    }
}

impl Kernel {
    fn passed_limit(&self, launch: &plan::Launch) -> Option<String> {
        let shared =
            self.program.shared.iter().map(|variable| variable.bytes).sum::<u64>() + u64::from(launch.shared_bytes);
        let threads = u64::from(launch.block.iter().product::<u32>());
        match self.thread_limit.filter(|&limit| threads > limit) {
            Some(limit) => Some(format!("a block has {threads} threads, and the kernel's launch bounds allow {limit}")),
            None => (shared > SHARED_LIMIT)
                .then(|| format!("it needs {shared} bytes of shared memory, and the limit is {SHARED_LIMIT}")),
        }
    }
}
