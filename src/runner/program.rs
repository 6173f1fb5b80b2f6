//! Runs a program trial on the GPU.

use std::io;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use signal_hook::consts::SIGABRT;
use tempfile::TempDir;

use super::observation::Observation;
use crate::array::npy;
use crate::case::Trial;
use crate::engine::Engine;
use crate::finding::{Finding, Kind, Location};
use crate::mistake::Mistake;
use crate::plan::Invocation;
use crate::process::{self, Ending, Finished};
use crate::witness::Witness;
use crate::{judge, toolkit};

pub struct Ran {
    pub finished: Finished,
    pub has_launched: bool,
    /// The folder that the program ran in.
    scratch: TempDir,
}

/// `wrapper` is a command that runs the one given after it.
pub fn run(executable: &Path, args: &[String], wrapper: Option<Command>, limit: Duration) -> io::Result<Ran> {
    let scratch = TempDir::with_prefix("warpcheck")?;
    let mark = scratch.path().join(".launched");
    let mut command = wrapper.map_or_else(
        || Command::new(executable),
        |mut wrapper| {
            wrapper.arg(executable);
            wrapper
        },
    );
    command.args(args).current_dir(&scratch).env(toolkit::LAUNCH_MARK_VARIABLE, &mark);
    Ok(Ran { finished: process::run(command, limit)?, has_launched: mark.exists(), scratch })
}

pub fn observe(
    trial: &Trial,
    invocation: &Invocation<'_>,
    executable: &Path,
    limit: Duration,
    observation: &mut Observation,
) -> Result<(), Mistake> {
    let Ok(Ran { finished, has_launched, scratch }) = run(executable, &invocation.args, None, limit)
        .map_err(|cause| observation.hinder(format!("cannot run the program: {cause}")))
    else {
        return Ok(());
    };
    observation.engines.push(Engine::Gpu);
    observation.keep_output(&finished.stdout, &finished.stderr);
    observation.evidence.coverage.watched([Witness::Process]);
    // A library's launches are not seen, so with one there is no telling.
    observation.ran_no_kernel = !has_launched && trial.variant.build.link.is_empty();

    // What a program leaves when it ends badly is no result, right or wrong.
    if let Some(finding) = bad_ending(&finished, limit) {
        observation.was_cut_short = true;
        observation.evidence.findings.push(finding);
        return Ok(());
    }
    if let Some((expected, tolerance)) = &invocation.stdout {
        observation.evidence.findings.extend(judge::compare_printed(&finished.stdout, expected, *tolerance));
    }
    for check in &invocation.files {
        let (diff, findings) = judge::compare_file(
            check,
            Engine::Gpu,
            npy::read(&scratch.path().join(&check.name)),
            Instant::now() + limit,
        )?;
        observation.outputs.extend(diff);
        observation.evidence.findings.extend(findings);
    }
    observation.evidence.coverage.watched((!trial.variant.expectations.is_empty()).then_some(Witness::Values));
    Ok(())
}

fn bad_ending(finished: &Finished, limit: Duration) -> Option<Finding> {
    let (kind, message) = match (finished.ending, failed_assertion(&finished.stderr)) {
        (Ending::Exited(_) | Ending::Signalled(SIGABRT), Some(assertion)) => return Some(assertion),
        (Ending::SUCCESS, None) => return None,
        (ending @ Ending::Exited(_), _) => (Kind::ExitStatus, format!("the program {ending}")),
        (ending @ Ending::Signalled(_), _) => (Kind::Crash, format!("the program {ending}")),
        (Ending::TimedOut, _) => (Kind::Timeout, format!("the program had not finished after {limit:?}")),
        (ending @ Ending::Flooded, _) => (Kind::Timeout, format!("the program {ending}, and was stopped")),
    };
    Some(Finding::new(Witness::Process, kind, message))
}

/// Reads what the C library and the driver print: "...file:line: function: Assertion `claim' failed."
pub fn failed_assertion(stderr: &str) -> Option<Finding> {
    let (place, claim) = stderr.lines().find_map(|line| line.strip_suffix(" failed.")?.split_once("Assertion `"))?;
    let parts: Vec<_> = place.split(':').collect();
    let at = parts.windows(2).find_map(|pair| Some(Location::new(Path::new(pair[0].trim()), pair[1].parse().ok()?)));
    let message = format!("the assertion `{}` failed", claim.strip_suffix(['\'', '`'])?);
    Some(Finding::new(Witness::Process, Kind::Assertion, message).at(at))
}
