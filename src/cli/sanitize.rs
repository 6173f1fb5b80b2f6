//! `warpcheck sanitize`: gates an existing command on compute-sanitizer.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, io};

use tempfile::TempDir;
use warpcheck_diagnostics::{Ending, Witness, relative_path, words};

use crate::case::{Choices, EngineChoice, Requirement};
use crate::engine::Engine;
use crate::engine::gpu::Probe;
use crate::error::{Doing, Error, Result};
use crate::execute::{observation, program, sanitize};
use crate::judge::{self, Absence, Evidence, Judgement};
use crate::machine::Machine;
use crate::output::paths;
use crate::process::{Finished, ReplayableStdin};
use crate::report::{self, Report, TrialReport, terminal};
use crate::sanitizer::{self, Application, Sanitizer, Watched};
use crate::suite::Options;
use crate::toolkit::{self, Launches};
use crate::{process, runner, values};

/// A test suite takes far longer than a trial.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
/// PyTorch's pool would hide overruns.
const NO_POOL: &str = "PYTORCH_NO_CUDA_MEMORY_CACHING";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    gate: Gate,
    #[command(flatten)]
    views: super::views::Views,
    #[command(flatten)]
    findings: super::views::Findings,
    #[command(flatten)]
    choices: Choices,
}

pub fn run(args: Args) -> Result<u8> {
    args.views.check(|| args.gate.command.iter().map(PathBuf::from).chain(args.findings.baseline.clone()).collect())?;
    let report = args.gate.run(args.choices, &args.findings)?;
    super::print(terminal::render_diagnosis(&report, args.findings.detail()));
    args.views.write(&report)
}

#[derive(clap::Args)]
pub struct Gate {
    /// Check only the kernels whose mangled names contain TEXT
    #[arg(long, value_name = "TEXT", value_parser = name_part)]
    kernel: Vec<String>,
    /// Leave out the kernels whose mangled names contain TEXT
    #[arg(long, value_name = "TEXT", value_parser = name_part)]
    exclude_kernel: Vec<String>,
    /// A test binary, ctest, pytest or any other command. Its child processes are followed
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<String>,
}

fn name_part(text: &str) -> std::result::Result<String, &'static str> {
    let is_plain = !text.is_empty() && text.chars().all(words::is_name_character);
    is_plain
        .then(|| text.to_owned())
        .ok_or("a mangled name has only letters, digits and `_`; give one word of the kernel's name")
}

struct Runs<'a> {
    input: ReplayableStdin,
    scratch: TempDir,
    limit: Duration,
    variables: Vec<(&'static str, String)>,
    gate: &'a Gate,
}

impl Runs<'_> {
    fn run(&self, mut command: Command, limit: Duration) -> io::Result<Finished> {
        command.envs(self.variables.clone()).env(NO_POOL, env::var_os(NO_POOL).unwrap_or("1".into()));
        process::run_program(command, self.input.replay()?, limit, self.scratch.path())
    }

    fn plain(&self) -> Result<(Finished, Launches)> {
        let (log, mut command) = (self.scratch.path().join("launches"), Command::new(&self.gate.command[0]));
        toolkit::log_launches(command.args(&self.gate.command[1..]), &log)?;
        let finished = self.run(command, self.limit);
        let finished =
            finished.map_err(|cause| Error::bad_input(format!("cannot run `{}`: {cause}", self.gate.command[0])))?;
        Ok((finished, Launches::read(&log)))
    }

    /// Runs the command under one tool. The error says why the tool checked nothing.
    fn watched(
        &self,
        sanitizer: &Sanitizer,
        tool: Witness,
        launches: &Launches,
    ) -> std::result::Result<(Ending, String, Watched), String> {
        let not_started = |cause| format!("it could not be started: {cause}");
        let (mut command, watch) =
            sanitizer.watch(tool, Application::Command { uses_graphs: launches.has_graphs }).map_err(not_started)?;
        for (flag, parts) in sanitizer.kernel_filters().into_iter().zip([&self.gate.kernel, &self.gate.exclude_kernel])
        {
            command.args(parts.iter().flat_map(|part| [flag.to_owned(), format!("kns={part}")]));
        }
        command.args(&self.gate.command);
        let finished = self.run(command, sanitize::SLOWDOWN * self.limit).map_err(not_started)?;
        let printed = finished.stdout + &finished.stderr;
        watch.findings(finished.ending, &printed, &[]).map(|watched| (finished.ending, printed, watched))
    }
}

impl Gate {
    fn why_nothing_is_checked(&self, launches: &Launches) -> Option<String> {
        let has = |name: &str, parts: &[String]| parts.iter().any(|part| name.contains(part));
        let is_checked =
            |name: &&String| (self.kernel.is_empty() || has(name, &self.kernel)) && !has(name, &self.exclude_kernel);
        match launches.kernels.iter().find(is_checked) {
            Some(_) => None,
            None if launches.has_graphs && self.kernel.is_empty() && self.exclude_kernel.is_empty() => None,
            None if launches.kernels.is_empty() && !launches.has_graphs => Some("the command ran no kernel".into()),
            None => Some(format!(
                "the filters leave none of the kernels that it ran: {}",
                words::clipped(&words::joined(&launches.kernels), 600)
            )),
        }
    }

    pub fn run(&self, choices: Choices, flags: &super::views::Findings) -> Result<Report> {
        let limit = choices.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let (mut options, settings) = Options::of_project(choices, &[])?;
        if options.tools.is_empty() || options.requires(Requirement::Cpu) {
            return Err(Error::bad_input("`sanitize` runs compute-sanitizer's tools on a GPU, and nothing else"));
        }
        options.check_single()?;
        flags.load_baseline([&mut options])?;
        options.engine = EngineChoice::Gpu;
        let machine = Machine::survey(&options)?;
        match &machine.gpu {
            Probe::Ready(card) if let Some(arch) = options.arch.filter(|&arch| !card.arch.runs(arch)) => {
                return Err(Error::could_not_check(format!("{arch} was asked for, and the GPU is {}", card.arch)));
            }
            Probe::Ready(_) => {}
            Probe::NoDriver => {
                return Err(Error::could_not_check(
                    "there is no NVIDIA driver; `warpcheck diagnose` works from source without one",
                ));
            }
            Probe::Broken(reason) => {
                return Err(Error::could_not_check(format!("the NVIDIA driver does not work: {reason}")));
            }
        }
        let sanitizer = machine.sanitizer(&options).map_err(Error::could_not_check)?;
        let scratch = TempDir::with_prefix("warpcheck").doing("make a scratch folder")?;
        let runs = Runs {
            input: ReplayableStdin::of_this_process(),
            scratch,
            limit,
            variables: options.gpu_environment(),
            gate: self,
        };
        let (plain, launches) = runs.plain()?;

        let mut evidence = Evidence::default();
        evidence.coverage.watched([Witness::Process]);
        match plain.ending {
            Ending::KILLED => evidence.harness_errors.push(format!("the command {}", plain.ending)),
            _ => evidence.add(program::bad_ending(&plain, limit)),
        }
        evidence
            .add(values::printed_failure([&plain.stdout, &plain.stderr]).filter(|_| plain.ending == Ending::SUCCESS));
        evidence.harness_errors.extend(self.why_nothing_is_checked(&launches));
        let is_worth_running =
            evidence.harness_errors.is_empty() && !matches!(plain.ending, Ending::TimedOut | Ending::Flooded);
        for &tool in options.tools.iter().filter(|_| is_worth_running) {
            add_run(tool, runs.watched(&sanitizer, tool, &launches), plain.ending, &mut evidence);
        }
        runs.input.check_whole()?;
        let name = Path::new(&self.command[0]).file_name().unwrap_or_default().display().to_string();
        let stopped_early = !evidence.early_endings.is_empty();
        let Judgement { verdict, reason, findings, gone, not_checked, partly_checked } =
            judge::judge_command(&settings.waivers, &options.policy(&name), &mut evidence);
        let script = self.command.iter().rev().map(PathBuf::from).find(|word| word.is_relative() && word.is_file());
        let trial = TrialReport {
            name,
            file: script.or(settings.file()).as_deref().map(relative_path),
            stopped_early,
            gone,
            engines: if is_worth_running { vec![Engine::Gpu] } else { Vec::new() },
            notes: judge::stale_waivers(&settings.waivers, &findings, &evidence.coverage),
            not_checked,
            partly_checked,
            witnesses: evidence.coverage.witnesses(),
            stdout: observation::clipped_output(&paths::relative_in(&plain.stdout)),
            stderr: observation::clipped_output(&paths::relative_in(&plain.stderr)),
            verdict,
            reason,
            absent: evidence.absent,
            findings,
            ..TrialReport::default()
        };
        let worst = runner::worst(std::slice::from_ref(&trial), &options);
        let mut report = Report {
            command: report::Command::Sanitize,
            ..Report::new(machine.environment(Some(&sanitizer)), vec![trial])
        };
        report.decide(worst);
        Ok(report)
    }
}

/// Adds what came of one tool's run. `plain` is how the command ended with no tool.
fn add_run(
    tool: Witness,
    run: std::result::Result<(Ending, String, Watched), String>,
    plain: Ending,
    evidence: &mut Evidence,
) {
    let gap = match run {
        Ok((ending, printed, Watched { findings, gap })) => {
            let fails_only_here = plain == Ending::SUCCESS && ending != plain && findings.is_empty();
            evidence.add(findings);
            let gap = gap.or(fails_only_here.then(|| sanitizer::fails_only_under_it(ending, &printed)));
            if judge::ended_the_context(tool, evidence) {
                evidence.coverage.watched_until_a_fault(tool);
                evidence
                    .early_endings
                    .push(format!("{tool} ended the context at a fault, so it may not all have been checked"));
            } else if gap.is_none() && ending != Ending::SUCCESS {
                evidence.coverage.watched_until_a_fault(tool);
                evidence
                    .early_endings
                    .push(format!("under {tool} the command {ending}, so it may not all have been checked"));
            } else if gap.is_none() {
                evidence.coverage.watched([tool]);
            }
            gap.map(|reason| (format!("{tool} did not check all of it"), reason))
        }
        Err(reason) => Some((format!("{tool} checked nothing"), reason)),
    };
    if let Some((summary, reason)) = gap {
        evidence.harness_errors.push(summary);
        evidence.absent.push(Absence { witness: tool, reason });
    }
}
