//! Gates an existing command: watches its calls to the driver, and runs it under compute-sanitizer.

mod cases;
mod doubts;
mod questions;
mod seen;
pub mod session;
mod tools;
mod watch;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, io};

use tempfile::TempDir;
use warpcheck_cuda::driver::{Job, Role};
use warpcheck_diagnostics::{Ending, Witness, relative_path, words};
use warpcheck_sim::DeviceProfile;

pub use self::cases::Destination;
use self::seen::Seen;
use self::watch::Watch;
use crate::case::{EngineChoice, Requirement, Settings};
use crate::engine::gpu::Probe;
use crate::engine::{Engine, cpu};
use crate::error::{Doing, Error, Result};
use crate::execute::{observation, program};
use crate::frameworks::{Test, catch2, ctest, google_test, pytest};
use crate::judge::{self, Absence, Evidence, Judgement};
use crate::machine::Machine;
use crate::output::paths;
use crate::process::{self, Finished, Progress, ReplayableStdin};
use crate::report::{self, Report, TrialReport};
use crate::sanitizer::{self, Sanitizer};
use crate::suite::Options;
use crate::toolkit::{self, Launches};
use crate::{runner, values};

/// Beside a GPU, a replay that takes longer is given up for a smaller one.
const REPLAY_LIMIT: Duration = Duration::from_secs(10);

/// Parts of the mangled names of the kernels to check, and of those to leave out.
#[derive(Default)]
pub struct Filters {
    pub kernels: Vec<String>,
    pub excluded: Vec<String>,
}

impl Filters {
    fn why_nothing_is_checked(&self, launches: &Launches) -> Option<String> {
        let has = |name: &str, parts: &[String]| parts.iter().any(|part| name.contains(part));
        let is_checked =
            |name: &&String| (self.kernels.is_empty() || has(name, &self.kernels)) && !has(name, &self.excluded);
        match launches.kernels.iter().find(is_checked) {
            Some(_) => None,
            None if launches.has_graphs && self.kernels.is_empty() && self.excluded.is_empty() => None,
            None if launches.kernels.is_empty() && !launches.has_graphs => Some("the command ran no kernel".into()),
            None => Some(format!(
                "the filters leave none of the kernels that it ran: {}",
                words::clipped(&words::joined(&launches.kernels), 600)
            )),
        }
    }
}

pub struct Gate {
    command: Vec<String>,
    filters: Filters,
    options: Options,
    settings: Settings,
    machine: Machine,
    /// Nothing if no tool is to run.
    sanitizer: Option<Sanitizer>,
    /// Nothing if the command is not to be watched.
    job: Option<Job>,
    scratch: TempDir,
}

/// What came of the command's first run.
struct FirstRun {
    finished: Finished,
    launches: Launches,
    tests: Vec<Test>,
    /// Nothing unless it was watched.
    seen: Option<Seen>,
}

impl Gate {
    /// `options.timeout` is for each run of the command.
    pub fn new(command: Vec<String>, filters: Filters, (mut options, settings): (Options, Settings)) -> Result<Gate> {
        options.check_single()?;
        if options.engine == EngineChoice::Gpu && (options.tools.is_empty() || options.requires(Requirement::Cpu)) {
            return Err(Error::bad_input(
                "with `--engine gpu`, `sanitize` runs compute-sanitizer's tools and nothing else",
            ));
        }
        let machine = Machine::survey(&options)?;
        let needs_gpu = options.engine == EngineChoice::Gpu
            || [Requirement::Gpu, Requirement::Sanitizer].into_iter().any(|each| options.requires(each));
        let (role, arch) = match &machine.gpu {
            Probe::Ready(card) if let Some(arch) = options.arch.filter(|&arch| !card.arch.runs(arch)) => {
                return Err(Error::could_not_check(format!("{arch} was asked for, and the GPU is {}", card.arch)));
            }
            Probe::Ready(card) if options.requires(Requirement::Cpu) => (Role::BesideGpuInFull, card.arch),
            Probe::Ready(card) => (Role::BesideGpu, card.arch),
            Probe::NoDriver if needs_gpu => {
                return Err(Error::could_not_check("a GPU is required, and there is no NVIDIA driver"));
            }
            Probe::NoDriver => (Role::InPlaceOfGpu, options.arch.unwrap_or(cpu::ARCH)),
            Probe::Broken(reason) => {
                return Err(Error::could_not_check(format!("the NVIDIA driver does not work: {reason}")));
            }
        };
        if options.requires(Requirement::Sanitizer) && options.tools.is_empty() {
            return Err(Error::bad_input("`sanitizer` is required, and `--sanitize none` leaves it out"));
        } else if role == Role::InPlaceOfGpu {
            options.tools.clear();
        }
        let sanitizer = (!options.tools.is_empty())
            .then(|| machine.sanitizer(&options))
            .transpose()
            .map_err(Error::could_not_check)?;
        let job = (options.engine != EngineChoice::Gpu).then(|| Job {
            profile: DeviceProfile::of(arch.number),
            devices: options.devices.unwrap_or(cpu::DEVICES),
            role,
            threads: options.jobs,
            time_limit: if role == Role::BesideGpu { REPLAY_LIMIT } else { options.timeout },
            kernels: filters.kernels.clone(),
            excluded_kernels: filters.excluded.clone(),
            recordings: None,
        });
        let scratch = TempDir::with_prefix("warpcheck").doing("make a scratch folder")?;
        Ok(Gate { command, filters, options, settings, machine, sanitizer, job, scratch })
    }

    /// Runs the command, and records its launches in `destination` if there is one.
    pub fn run(mut self, destination: Option<&Destination>) -> Result<Report> {
        if let Some(destination) = destination {
            let job = self.job.as_mut().filter(|job| job.role != Role::InPlaceOfGpu);
            let job = job.ok_or_else(|| {
                Error::bad_input("`--record` needs a GPU and the CPU engine, as `--engine auto` has on a GPU")
            })?;
            job.recordings = Some(destination.prepare()?);
        }
        let (input, mut evidence) = (ReplayableStdin::of_this_process(), Evidence::default());
        let mut first = self.run_first(&input)?;
        self.confirm_failure(&mut first, &input, &mut evidence)?;
        let notes = destination
            .zip(first.seen.as_mut())
            .map(|(destination, seen)| destination.write(seen, &self.machine, &mut evidence));
        let is_worth_running = self.weigh(&mut first, &mut evidence);
        if let Some(sanitizer) = self.sanitizer.as_ref().filter(|_| is_worth_running) {
            self.run_tools(sanitizer, &first, &input, &mut evidence);
        }
        input.check_whole()?;
        let mut report = self.report(first, evidence, is_worth_running);
        report.trials[0].notes.extend(notes.into_iter().flatten());
        Ok(report)
    }

    /// Of the whole command's trial.
    fn name(&self) -> String {
        Path::new(&self.command[0]).file_name().unwrap_or_default().display().to_string()
    }

    fn start(&self, mut command: Command, input: &ReplayableStdin, limit: Duration) -> io::Result<Finished> {
        command.envs(self.options.gpu_environment());
        let _is_shown_until_the_end = Progress::waiting(self.name());
        process::run_program(command, input.replay()?, limit, self.scratch.path())
    }

    fn run_itself(
        &self,
        input: &ReplayableStdin,
        prepare: impl FnOnce(&mut Command) -> Result<()>,
    ) -> Result<Finished> {
        let mut command = Command::new(&self.command[0]);
        prepare(command.args(&self.command[1..]))?;
        let finished = self.start(command, input, self.options.timeout);
        finished.map_err(|cause| Error::bad_input(format!("cannot run `{}`: {cause}", self.command[0])))
    }

    fn run_first(&self, input: &ReplayableStdin) -> Result<FirstRun> {
        let Some(job) = &self.job else {
            let log = self.scratch.path().join("launches");
            let finished =
                self.run_itself(input, |command| toolkit::log_launches(tools::without_pools(command), &log))?;
            return Ok(FirstRun { finished, launches: Launches::read(&log), tests: Vec::new(), seen: None });
        };
        let (watch, catch2s) = (
            Watch::start(job, self.scratch.path(), self.machine.toolkit.as_ref().ok())?,
            catch2::names(self.command[0].as_ref(), &self.command[1..]),
        );
        self.answer_questions(job)?;
        let finished = self.run_itself(input, |command| {
            command
                .envs(watch.variables.clone())
                .env(ctest::OUTPUT_ON_FAILURE, "1")
                .args(catch2s.iter().flat_map(|_| catch2::DURATIONS));
            Ok(())
        })?;
        let (transcripts, failures) = watch.finish();
        let folder = transcripts.iter().find_map(|transcript| Some(&*transcript.ctest.as_ref()?.folder));
        let mut printed = catch2s.map_or_else(
            || google_test::tests(&finished.stdout),
            |names| catch2::tests(&finished.stdout, Some(&names)),
        );
        let is_filter = |word: &&String| word.starts_with("--gtest_filter");
        for test in &mut printed {
            // GoogleTest reads its flags from the environment too, which reaches it through any script.
            test.alone = match test.alone[0].strip_prefix("--gtest_filter=") {
                Some(name) => ["env".into(), format!("GTEST_FILTER={name}")]
                    .into_iter()
                    .chain(self.command.iter().filter(|word| !is_filter(word)).cloned())
                    .collect(),
                None => vec![self.command[0].clone(), test.alone[0].clone()],
            };
        }
        let frameworks =
            [ctest::tests(&finished.stdout, folder), pytest::tests(self.scratch.path(), &self.command), printed];
        let tests = frameworks.into_iter().find(|tests| !tests.is_empty()).unwrap_or_default();
        let seen = Seen::of(transcripts, failures, &tests);
        Ok(FirstRun { finished, launches: seen.launches(), tests, seen: Some(seen) })
    }

    /// A command that fails while it is watched on a GPU runs again unwatched, since the fault may be ours.
    fn confirm_failure(&self, first: &mut FirstRun, input: &ReplayableStdin, evidence: &mut Evidence) -> Result<()> {
        let is_beside_gpu = self.job.as_ref().is_some_and(|job| job.role != Role::InPlaceOfGpu);
        let is_explained = || first.seen.as_ref().is_some_and(Seen::has_errors);
        if !is_beside_gpu
            || matches!(first.finished.ending, Ending::SUCCESS | Ending::KILLED)
            || is_explained()
            || process::interrupt::is_requested()
        {
            return Ok(());
        }
        let unwatched = self.run_itself(input, |_| Ok(()))?;
        if unwatched.ending == Ending::SUCCESS {
            let Finished { ending, stdout, stderr } = std::mem::replace(&mut first.finished, unwatched);
            evidence.absent.push(Absence {
                witness: Witness::Cpu,
                reason: sanitizer::fails_only_under_it(ending, &(stdout + &stderr)),
            });
            evidence.harness_errors.push("cpu did not check all of it".into());
        }
        Ok(())
    }

    /// Adds what the first run has shown. Says whether it went far enough for the tools to have anything to check.
    fn weigh(&self, FirstRun { finished, launches, tests, seen }: &mut FirstRun, evidence: &mut Evidence) -> bool {
        evidence.coverage.watched([Witness::Process]);
        let (ending, is_blameless) =
            (finished.ending, seen.as_ref().zip(self.job.as_ref()).is_some_and(|(seen, job)| seen.has_refused(job)));
        let is_refused =
            |test: &&Test| is_blameless && seen.as_ref().is_some_and(|seen| seen.refusal_in(&test.name).is_some());
        let failures: Vec<_> = tests
            .iter()
            .filter(|test| ending != Ending::SUCCESS && !is_refused(test))
            .filter_map(Test::failure)
            .collect();
        let (mut gaps, limit) = (Vec::new(), self.options.timeout);
        let was_busy = seen.as_ref().zip(self.job.as_ref()).is_some_and(|(seen, job)| seen.was_busy(job, limit));
        match program::bad_ending(finished, limit) {
            _ if ending == Ending::KILLED => gaps.push(format!("the command {ending}")),
            _ if ending == Ending::TimedOut && was_busy => gaps.push(format!(
                "it was still making CUDA calls after {limit:?}; the CPU engine is far slower than a GPU, so use smaller sizes or raise `--timeout`"
            )),
            Some(_) if is_blameless => {}
            finding => evidence.add(finding.map(|finding| judge::after_failed_tests(finding, &failures))),
        }
        evidence.add(failures);
        evidence.add(
            values::printed_failure([&finished.stdout, &finished.stderr])
                .filter(|_| ending == Ending::SUCCESS && tests.is_empty()),
        );
        gaps.extend(self.filters.why_nothing_is_checked(launches));
        let is_worth_running = gaps.is_empty() && !matches!(ending, Ending::TimedOut | Ending::Flooded);
        if let Some((seen, job)) =
            seen.as_mut().zip(self.job.as_ref()).filter(|_| !launches.kernels.is_empty() || ending != Ending::SUCCESS)
        {
            seen.add_to(evidence, job, self.sanitizer.is_none() && gaps.is_empty());
        }
        evidence.harness_errors.extend(gaps);
        is_worth_running
    }

    fn report(
        &self,
        FirstRun { finished, launches, tests, seen }: FirstRun,
        mut evidence: Evidence,
        has_run: bool,
    ) -> Report {
        let name = self.name();
        evidence.absent.sort_by_key(|absence| absence.witness == Witness::Cpu);
        let (stopped_early, waivers, policy) =
            (!evidence.early_endings.is_empty(), &self.settings.waivers, self.options.policy(&name));
        let Judgement { verdict, reason, findings, gone, not_checked, partly_checked } =
            judge::judge_command(waivers, &tests, &policy, &mut evidence);
        let script = self.command.iter().rev().map(PathBuf::from).find(|word| word.is_relative() && word.is_file());
        let witnesses = evidence.coverage.witnesses();
        let has_run = has_run || !launches.kernels.is_empty();
        let engines =
            [(Engine::Gpu, has_run && self.machine.card().is_some()), (Engine::Cpu, witnesses.contains(&Witness::Cpu))];
        let approximations = seen.iter().flat_map(|seen| seen.approximations.clone()).map(cpu::approximation);
        let whole = TrialReport {
            name,
            file: script.or(self.settings.file()).as_deref().map(relative_path),
            stopped_early,
            gone,
            engines: engines.into_iter().filter_map(|(engine, has_run)| has_run.then_some(engine)).collect(),
            notes: approximations.chain(judge::stale_waivers(waivers, &findings, &evidence.coverage)).collect(),
            not_checked,
            partly_checked,
            witnesses,
            stdout: observation::clipped_output(&paths::relative_in(&finished.stdout)),
            stderr: observation::clipped_output(&paths::relative_in(&finished.stderr)),
            verdict,
            reason,
            absent: evidence.absent,
            findings,
            launches: seen.iter().flat_map(Seen::launch_reports).collect(),
            ..TrialReport::default()
        };
        let is_refusing = seen.as_ref().zip(self.job.as_ref()).filter(|(seen, job)| seen.has_refused(job));
        let filters = [("--kernel", &self.filters.kernels), ("--exclude-kernel", &self.filters.excluded)];
        let filters = filters.into_iter().flat_map(|(flag, parts)| parts.iter().flat_map(move |part| [flag, part]));
        let prefix: Vec<_> = ["warpcheck", "sanitize"]
            .into_iter()
            .chain(self.options.flags.iter().map(String::as_str))
            .chain(filters)
            .chain(["--"])
            .collect();
        let is_session = self.command.iter().any(|word| word == session::FLAG);
        let trials = whole.with_tests(&tests, policy.deny, if is_session { &[] } else { &prefix }, |test| {
            is_refusing?.0.refusal_in(test)
        });
        let worst = runner::worst(&trials[..1], &self.options);
        let environment = self.machine.environment(self.sanitizer.as_ref());
        let arch = environment.arch.or(self.job.as_ref().map(|job| format!("sm_{}", job.profile.arch)));
        let mut report = Report {
            command: report::Command::Sanitize,
            ..Report::new(report::Environment { arch, ..environment }, trials)
        };
        report.decide(worst);
        report
    }
}

/// A variable's present value with `own` in front, as the paths of a loader are listed.
fn prepended(variable: &str, own: &Path) -> std::ffi::OsString {
    let mut value = own.as_os_str().to_owned();
    value.extend(
        env::var_os(variable)
            .iter()
            .filter(|theirs| !theirs.is_empty())
            .flat_map(|theirs| [":".as_ref(), theirs.as_os_str()]),
    );
    value
}
