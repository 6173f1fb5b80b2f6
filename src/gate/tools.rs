//! Runs the command under each of compute-sanitizer's tools.

use std::env;
use std::process::Command;

use warpcheck_diagnostics::{Ending, Witness};

use super::doubts::Doubts;
use super::{FirstRun, Gate};
use crate::execute::sanitize::SLOWDOWN;
use crate::judge::{self, Absence, Evidence};
use crate::process::ReplayableStdin;
use crate::sanitizer::{self, Application, Sanitizer, Watched};

/// PyTorch's pool would hide overruns from the tools.
pub fn without_pools(command: &mut Command) -> &mut Command {
    const NO_POOL: &str = "PYTORCH_NO_CUDA_MEMORY_CACHING";
    command.env(NO_POOL, env::var_os(NO_POOL).unwrap_or("1".into()))
}

impl Gate {
    pub(super) fn run_tools(
        &self,
        sanitizer: &Sanitizer,
        first: &FirstRun,
        input: &ReplayableStdin,
        evidence: &mut Evidence,
    ) {
        let traits = &first.seen.as_ref().map(|seen| seen.traits.clone()).unwrap_or_default();
        let doubts = Doubts { launched: &first.launches.kernels, traits };
        for &tool in &self.options.tools {
            let mut run = self.run_tool(sanitizer, tool, first, input);
            for finding in run.iter_mut().flat_map(|(.., watched)| &mut watched.findings) {
                first.seen.iter().for_each(|seen| seen.name_test_by_kernel(finding));
                doubts.apply(tool, finding);
            }
            add_run(tool, run, first.finished.ending, evidence);
        }
    }

    /// The error says why the tool checked nothing.
    fn run_tool(
        &self,
        sanitizer: &Sanitizer,
        tool: Witness,
        first: &FirstRun,
        input: &ReplayableStdin,
    ) -> Result<(Ending, String, Watched), String> {
        let (not_started, uses_graphs) =
            (|cause| format!("it could not be started: {cause}"), first.launches.has_graphs);
        let (mut command, watch) = sanitizer.watch(tool, Application::Command { uses_graphs }).map_err(not_started)?;
        for (flag, parts) in sanitizer.kernel_filters().into_iter().zip([&self.filters.kernels, &self.filters.excluded])
        {
            command.args(parts.iter().flat_map(|part| [flag.to_owned(), format!("kns={part}")]));
        }
        // PyTorch cannot capture a graph without its pool.
        if !(uses_graphs && first.seen.is_some()) {
            without_pools(&mut command);
        }
        command.args(&self.command);
        let finished = self.start(command, input, SLOWDOWN * self.options.timeout).map_err(not_started)?;
        let printed = finished.stdout + &finished.stderr;
        watch.findings(finished.ending, &printed, &[]).map(|watched| (finished.ending, printed, watched))
    }
}

/// Adds what came of one tool's run. `plain` is how the command ended with no tool.
fn add_run(tool: Witness, run: Result<(Ending, String, Watched), String>, plain: Ending, evidence: &mut Evidence) {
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
