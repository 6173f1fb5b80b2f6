//! Runs a program trial on the CPU engine: with `-G` for the bugs that the optimiser erases, then optimised.

use std::io;
use std::time::Duration;

use warpcheck_cuda::{Conclusion, Job, Transcript, not_started};
use warpcheck_diagnostics::{Ending, Witness};

use super::kernels::GRACE;
use super::observation::Observation;
use super::program::{FinishedProgram, ProgramRun};
use super::run_folder::RunFolder;
use crate::case::Requirement;
use crate::engine::{self, Budget, Engine};
use crate::frameworks::running_at;
use crate::judge;
use crate::output::words::with_last_lines;
use crate::process::{Finished, Role};
use crate::suite::Mode;
use crate::toolkit::Optimization;

/// Budgets count instructions of a whole warp. `--require cpu` lifts both.
const BUDGET_BESIDE_A_GPU: u64 = 500_000_000;
const UNOPTIMIZED_BUDGET: u64 = 10_000_000;

struct CpuRun {
    run_folder: RunFolder,
    finished: Finished,
    transcript: Transcript,
    /// The transcript's own, or else what the end of the engine's process says.
    conclusion: Conclusion,
}

impl ProgramRun<'_> {
    fn run_on_cpu(&self, optimization: Optimization, time: Duration) -> io::Result<CpuRun> {
        let mut run_folder = RunFolder::create(self.invocation, self.options)?;
        let program = self.build.program.clone().unwrap_or_default();
        let steps = match optimization {
            _ if self.options.requires(Requirement::Cpu) => u64::MAX,
            Optimization::None => UNOPTIMIZED_BUDGET,
            Optimization::Full if self.gives_values => u64::MAX,
            Optimization::Full => BUDGET_BESIDE_A_GPU,
        };
        let is_posted = matches!(self.options.mode, Mode::Diagnose { .. });
        let job = Job {
            executable: self.build.host_code().to_owned(),
            args: [std::slice::from_ref(&self.invocation.name), &self.invocation.args].concat(),
            folder: run_folder.path.clone(),
            modules: program.modules(self.build.host_code(), optimization),
            registers: if self.gives_values { program.registers } else { Default::default() },
            profile: self.build.profile(),
            devices: self.options.devices.unwrap_or(if is_posted && self.gives_values {
                engine::cpu::DEVICES
            } else {
                1
            }),
            budget: Budget { time, steps, threads: self.options.jobs },
            outlives_faults: optimization == Optimization::None,
        };
        let job_file = run_folder.scratch.path().join("job.json");
        job.write(&job_file)?;
        let mut command = Role::Runtime.command()?;
        command.arg(&job_file);
        let finished = run_folder.run(command, time + GRACE)?;
        let mut transcript = Transcript::read(&job_file);
        let tests = self.tests_in(&finished.stdout);
        for (finding, moments) in transcript.findings.iter_mut().zip(&transcript.seen_at) {
            finding.tests = moments.iter().filter_map(|&lines| Some(running_at(&tests, lines)?.name.clone())).collect();
            finding.tests.dedup();
        }
        let conclusion = match (transcript.conclusion.take(), finished.ending) {
            (Some(Conclusion::NotStarted(ending)), _) => Conclusion::Unable(not_started(ending)),
            (Some(conclusion), _) => conclusion,
            (None, Ending::Flooded) => Conclusion::Ended(Ending::Flooded, None),
            (None, ending) => Conclusion::Unable(with_last_lines(format!("the CPU engine {ending}"), &finished.stderr)),
        };
        Ok(CpuRun { run_folder, finished, transcript, conclusion })
    }

    /// Returns the finished program, if its results are the ones to compare.
    pub(super) fn observe_on_cpu(&self, observation: &mut Observation) -> io::Result<Option<FinishedProgram>> {
        let limit = self.options.time_limit(self.trial);
        // The `-G` run goes first, so that the files which the program leaves are those of the optimised run.
        let unoptimized = self
            .run_on_cpu(Optimization::None, if self.options.requires(Requirement::Cpu) { limit } else { limit / 4 })?;
        let mut run = self.run_on_cpu(Optimization::Full, limit)?;
        let has_timed_out = matches!(run.conclusion, Conclusion::Ended(Ending::TimedOut, _) | Conclusion::TooSlow);
        if !self.gives_values && (judge::drop_timeouts_beside_a_gpu(&mut run.transcript.findings) || has_timed_out) {
            run.conclusion = Conclusion::Unable("the program reached the time limit on it".into());
        }
        if let (Conclusion::Ended(Ending::Exited(_), _), Some(reason)) = (&run.conclusion, shortfall(&unoptimized)) {
            observation.record_absence(Witness::Unoptimized, &reason);
        }
        observation.notes.extend(run.transcript.approximations.into_iter().map(engine::cpu::approximation));
        let has_finished = shortfall(&unoptimized).is_none();
        observation.evidence.add(judge::merge_unoptimized(
            run.transcript.findings,
            unoptimized.transcript.findings,
            has_finished,
        ));
        if self.gives_values {
            observation.record_output(&run.finished.stdout, &run.finished.stderr);
        }
        observation.evidence.add((run.conclusion == Conclusion::TooSlow).then(|| engine::too_slow("the program")));
        observation.evidence.went_on_to_fail =
            run.transcript.went_on && matches!(run.conclusion, Conclusion::Ended(Ending::Exited(1..), _));
        let (coverage, witnesses) = (&mut observation.evidence.coverage, [Witness::Cpu, Witness::Host]);
        coverage.limited_on_cpu.extend(run.transcript.partly_checked);
        match run.conclusion {
            Conclusion::Ended(Ending::SUCCESS, _) => coverage.watched(witnesses),
            _ => witnesses.into_iter().for_each(|witness| coverage.watched_until_a_fault(witness)),
        }
        if let Conclusion::Unable(reason) = &run.conclusion {
            // An error decides the verdict, and the reader must still learn that the rest was not seen.
            if !self.gives_values || observation.evidence.has_errors() {
                observation.record_absence(Witness::Cpu, reason);
            }
            if self.gives_values {
                observation.record_error(reason);
            }
        } else {
            observation.evidence.engines.push(Engine::Cpu);
            observation.evidence.was_cut_short |= run.transcript.has_dropped_a_kernel
                || matches!(run.conclusion, Conclusion::Stopped | Conclusion::TooSlow);
        }
        Ok(match run.conclusion {
            Conclusion::Ended(ending, at) if self.gives_values => Some(FinishedProgram {
                finished: Finished { ending, ..run.finished },
                at,
                ran_no_kernel: !run.transcript.has_launched,
                run_folder: run.run_folder,
            }),
            _ => None,
        })
    }
}

/// Why the `-G` run did not see the whole program.
fn shortfall(unoptimized: &CpuRun) -> Option<String> {
    match &unoptimized.conclusion {
        Conclusion::Ended(Ending::Exited(_), _) => None,
        Conclusion::Ended(ending, _) | Conclusion::NotStarted(ending) => Some(format!("the -G build {ending}")),
        Conclusion::Stopped | Conclusion::TooSlow => Some("the -G build did not finish".into()),
        Conclusion::Unable(reason) => Some(format!("the -G run was cut short: {reason}")),
    }
}
