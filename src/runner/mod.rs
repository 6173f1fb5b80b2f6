//! Takes trials through their builds, their engines and the sanitizer to a report.

mod matrix;
mod prebuild;

pub use self::matrix::{columns, run as run_matrix};
pub use self::prebuild::prebuild;
use crate::case::{Denial, Trial};
use crate::engine::Engine;
use crate::error::{Exit, Mistakes};
use crate::execute::observation::Observation;
use crate::execute::sanitize::Candidate;
use crate::execute::{observe, sanitize};
use crate::judge::Verdict;
use crate::machine::{GpuPool, Machine};
use crate::prepare::{Ready, is_prebuilt};
use crate::process::{Progress, interrupt};
use crate::report::{Report, TrialReport};
use crate::suite::{Options, Suite};
use crate::toolkit::Recipe;
use crate::{judge, prepare, toolkit};

/// Each worker holds a CUDA context, which takes hundreds of MiB of the card.
const MOST_GPU_WORKERS: usize = 8;

/// Returns the report, and the mistakes in the suite's files with those found on the way.
pub fn run(suite: &Suite, machine: &mut Machine, progress: &Progress) -> (Report, Mistakes) {
    let Suite { options, trials, .. } = suite;
    let needs_toolkit =
        |trial| machine.engines_for(trial, options).is_ok() && Recipe::of(trial).is_ok() && !is_prebuilt(trial);
    if machine.wanted.is_some() && trials.iter().any(needs_toolkit) {
        machine.install();
    }
    let shares_a_worker = trials.iter().any(|trial| !trial.is_program() && !trial.calls_host_code());
    let gpus = GpuPool::new(machine, options, shares_a_worker.then(|| machine.take_prober(options)).flatten());
    let with_references: Vec<_> = trials.iter().flat_map(Trial::with_references).collect();
    let prepared = prepare::prepare(&with_references, machine, options, progress);
    // In `prepared`, each trial is followed by its references.
    let mut rest = &prepared[..];
    let pairs: Vec<_> =
        trials.iter().map(|trial| (trial, rest.split_off(..=trial.references.len()).unwrap_or_default())).collect();

    let jobs = if machine.card().is_some() { options.jobs.min(MOST_GPU_WORKERS * gpus.len()) } else { options.jobs };
    let mut observations = progress.map("running", jobs, &pairs, |slot, &(trial, prepared)| {
        let slot = gpus.slot(slot);
        let _room = gpus.reserve(slot, prepared.iter().flatten().map(Ready::allocated_bytes).sum());
        // What a trial shows while its processes are being killed is no result.
        let observed = (!interrupt::is_requested()).then(|| observe(trial, prepared, slot, machine.host_memory_limit));
        observed.filter(|_| !interrupt::is_requested()).unwrap_or_else(|| {
            let mut interrupted = Observation::default();
            interrupted.record_error(interrupt::REASON);
            interrupted
        })
    });

    gpus.shut_down_workers();
    for (trial, observation) in trials.iter().zip(&mut observations).filter(|(_, seen)| !seen.builds.is_empty()) {
        observation.evidence.add(toolkit::unused_names(trial, machine.toolkit_for(trial).ok()));
    }
    judge::raise_weak_checks(trials.iter().zip(observations.iter_mut().map(|seen| &mut seen.evidence)));
    let ran_on_gpu = pairs
        .iter()
        .zip(&mut observations)
        .filter(|(_, seen)| seen.evidence.engines.contains(&Engine::Gpu) && seen.mistakes.is_empty());
    let candidates = ran_on_gpu.filter_map(|(&(trial, ready), observation)| {
        Some(Candidate { trial, ready: ready[0].as_ref().ok()?, observation })
    });
    let mut candidates: Vec<_> = candidates.collect();
    let sanitizer = (!candidates.is_empty() && !options.tools.is_empty()).then(|| machine.sanitizer(options));
    if let Some(sanitizer) = &sanitizer {
        sanitize::sanitize(sanitizer.as_ref(), &mut candidates, &gpus, progress);
    }

    let gpu = machine.card().filter(|_| options.setup.card.is_some()).map(|card| &card.name);
    let mut mistakes = suite.mistakes.clone();
    observations.iter().for_each(|observation| mistakes.extend(&observation.mistakes));
    let trials: Vec<_> = trials
        .iter()
        .zip(observations)
        .map(|(trial, observation)| TrialReport { gpu: gpu.cloned(), ..observation.into_report(trial, options) })
        .collect();
    let worst = worst(&trials, options);
    let report = Report::new(machine.environment(sanitizer.and_then(Result::ok).as_ref()), trials);
    let mut report = Report { mistakes: mistakes.iter().map(Into::into).collect(), ..report };
    report.decide(worst);
    (report, mistakes)
}

/// The worst that the trials' verdicts mean for the exit code.
pub fn worst(trials: &[TrialReport], options: &Options) -> Exit {
    let of_trial = |trial: &TrialReport| match trial.verdict {
        Verdict::Failed => Exit::Failed,
        Verdict::Error => Exit::CouldNotCheck,
        Verdict::Skipped if options.deny.contains(&Denial::Skipped) => Exit::CouldNotCheck,
        _ => Exit::AsExpected,
    };
    trials.iter().map(of_trial).fold(Exit::AsExpected, Exit::max)
}
