//! Runs trials under compute-sanitizer.
//!
//! Starting a tool costs far more than a small trial, so kernel trials share a worker in batches. The tool's records
//! name no trial, so a batch with findings is split until each finding belongs to one trial. The trials whose kernels
//! the findings name are split off first, so one split is usually enough.

use std::thread;
use std::time::{Duration, Instant};

use warpcheck_diagnostics::{Ending, Finding, Kind, Sight, Witness};

use super::observation::Observation;
use super::program::ProgramRun;
use crate::case::Trial;
use crate::engine::{Budget, Engine};
use crate::machine::GpuPool;
use crate::prepare::{Ready, Work};
use crate::process::{Progress, Quota, interrupt};
use crate::sanitizer::{self, Application, PlacedBuffer, Sanitizer, Watched};
use crate::suite::{Mode, Options};
use crate::worker::session::RunResult;
use crate::worker::{Outcome, RunRequest, Worker, WorkerLost, session, with_one_stream};

/// A tool may take this many times a trial's limit.
pub const SLOWDOWN: u32 = 4;
const MOST_AT_ONCE: usize = 8;
const LARGEST_BATCH: usize = 256;

/// A trial that ran on the GPU.
pub struct Candidate<'a> {
    pub trial: &'a Trial,
    pub ready: &'a Ready<'a>,
    pub observation: &'a mut Observation,
}

#[derive(Clone, Debug, PartialEq)]
struct ToolOutcome {
    findings: Vec<Finding>,
    /// The application did not reach its end.
    was_cut_short: bool,
    /// Why the tool did not check all of it.
    gap: Option<String>,
    /// For each member of the batch, whether it is a likely cause. This only guides the split.
    suspects: Vec<bool>,
}

/// The error says why the tool checked nothing.
type Attempt = Result<ToolOutcome, String>;

pub fn sanitize(
    sanitizer: Result<&Sanitizer, &String>,
    candidates: &mut [Candidate<'_>],
    gpus: &GpuPool,
    progress: &Progress,
) {
    let options = gpus.first();
    let mut attempts = Vec::new();
    let mut batches: Vec<(Witness, Vec<usize>)> = Vec::new();
    for &tool in &options.tools {
        let mut sharing = Vec::new();
        for (index, candidate) in candidates.iter().enumerate() {
            match sanitizer {
                Err(reason) => attempts.push((tool, index, Err(reason.clone()))),
                Ok(_) if candidate.observation.evidence.has_found(Kind::Timeout) => {
                    attempts.push((tool, index, Err("the plain run did not finish".into())))
                }
                Ok(_) if runs_alone(candidate, tool) => batches.push((tool, vec![index])),
                Ok(_) => sharing.push(index),
            }
        }
        batches.splice(0..0, sharing.chunks(LARGEST_BATCH).map(|batch| (tool, batch.to_vec())));
    }

    if let Ok(sanitizer) = sanitizer {
        let shared = &*candidates;
        // Runs that share a folder could write over each other's files.
        let jobs = if matches!(options.mode, Mode::Diagnose { .. }) { 1 } else { options.jobs.min(MOST_AT_ONCE) };
        let turns = Quota::new(jobs);
        let results = progress.map("sanitizing", jobs, &batches, |slot, (tool, batch)| {
            let slot = gpus.slot(slot);
            let attempts = attribute(batch, &|batch| {
                let members: Vec<_> = batch.iter().map(|&index| &shared[index]).collect();
                let largest = members.iter().map(|member| member.ready.allocated_bytes()).max();
                let (_turn, _room) = (turns.take(1), gpus.reserve(slot, largest.unwrap_or(0)));
                watch(sanitizer, *tool, &members, &slot.options)
            });
            if interrupt::is_requested() { vec![Err(interrupt::REASON.into()); batch.len()] } else { attempts }
        });
        for ((tool, batch), results) in batches.iter().zip(results) {
            attempts.extend(batch.iter().zip(results).map(|(&index, attempt)| (*tool, index, attempt)));
        }
    }

    attempts.sort_by_key(|&(tool, ..)| tool);
    for (_, index, attempt) in &attempts {
        candidates[*index].observation.evidence.add(attempt.iter().flat_map(|watched| watched.findings.clone()));
    }
    for (tool, index, attempt) in attempts {
        let observation = &mut *candidates[index].observation;
        match attempt {
            Ok(ToolOutcome { gap: Some(reason), .. }) => observation.record_absence(tool, &reason),
            Ok(ToolOutcome { was_cut_short: false, .. }) => observation.evidence.coverage.watched([tool]),
            Ok(_) if observation.evidence.has_errors() => observation.evidence.coverage.watched_until_a_fault(tool),
            Ok(_) => observation.record_absence(tool, "the trial ended early under it, for no reason that was found"),
            Err(reason) => observation.record_absence(tool, &reason),
        }
    }
}

/// A trial that is known to have findings would only make its batch split.
fn runs_alone(candidate: &Candidate<'_>, tool: Witness) -> bool {
    let declared = &candidate.trial.variant.declared;
    let found = candidate.observation.evidence.findings().iter().map(|finding| finding.kind);
    let mut expected = declared.fails.iter().chain(&declared.may).copied().chain(found);
    candidate.ready.builds[0].1.program.is_some()
        || candidate.observation.evidence.was_cut_short
        || expected.any(|kind| tool.sight(kind) > Sight::Blind)
}

/// Runs a batch, splitting it as needed, and returns an attempt for each of its members.
fn attribute(batch: &[usize], watch: &(impl Fn(&[usize]) -> Attempt + Sync)) -> Vec<Attempt> {
    let whole = watch(batch);
    let is_clean = whole
        .as_ref()
        .is_ok_and(|watched| watched.findings.is_empty() && !watched.was_cut_short && watched.gap.is_none());
    if is_clean || batch.len() == 1 {
        return vec![whole; batch.len()];
    }
    let suspects =
        whole.as_ref().map(|watched| &watched.suspects).ok().filter(|all| all.contains(&true) && all.contains(&false));
    let sides = suspects.cloned().unwrap_or_else(|| (0..batch.len()).map(|at| at < batch.len() / 2).collect());
    let of_side = |side: bool| {
        let members: Vec<_> =
            batch.iter().zip(&sides).filter(|(_, own)| **own == side).map(|(&index, _)| index).collect();
        attribute(&members, watch).into_iter()
    };
    let mut attempts = thread::scope(|scope| {
        let other = scope.spawn(|| of_side(true));
        [of_side(false), other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))]
    });
    let parts: Vec<_> = sides.iter().filter_map(|&side| attempts[usize::from(side)].next()).collect();
    let is_explained = parts.iter().flatten().any(|watched| !watched.findings.is_empty());
    match whole.ok().and_then(|watched| watched.findings.into_iter().next()) {
        Some(stray) if !is_explained => {
            vec![
                Err(format!("it reported \"{}\" for several trials together, but for none alone", stray.message));
                batch.len()
            ]
        }
        _ => parts,
    }
}

fn watch(sanitizer: &Sanitizer, tool: Witness, batch: &[&Candidate<'_>], options: &Options) -> Attempt {
    let limit = |candidate: &Candidate<'_>| SLOWDOWN * options.time_limit(candidate.trial);
    let not_started = |cause| format!("it could not be started: {cause}");
    if let [only] = batch
        && let Work::Program(invocation) = &only.ready.work
    {
        let is_host_checked = only.observation.evidence.coverage.is_sure_to_see(Kind::HostOverrun);
        let uses_graphs =
            only.ready.builds.iter().flat_map(|(_, build)| &build.program).any(|program| program.uses_graphs);
        let (command, watch) =
            sanitizer.watch(tool, Application::Program { is_host_checked, uses_graphs }).map_err(not_started)?;
        let run = ProgramRun {
            trial: only.trial,
            invocation,
            build: &only.ready.builds[0].1,
            options,
            gives_values: false,
            references: &[],
        };
        let ran = run.run_on_gpu(Some(command), limit(only)).map_err(not_started)?;
        let (ending, printed) = (ran.finished.ending, ran.finished.stdout + &ran.finished.stderr);
        let Watched { findings, gap } = watch.findings(ending, &printed, &[])?;
        let evidence = &only.observation.evidence;
        let was_cut_short = ending != Ending::SUCCESS || (ran.ran_no_kernel && !evidence.ran_no_kernel);
        let fails_only_here = ending != Ending::SUCCESS && !evidence.was_cut_short && findings.is_empty();
        let gap = gap.or(fails_only_here.then(|| sanitizer::fails_only_under_it(ending, &printed)));
        return Ok(ToolOutcome { findings, was_cut_short, gap, suspects: Vec::new() });
    }

    // A trial with host code is alone in its batch. The worker frees the case's buffers, so leaks are left to the host
    // rules.
    let host_code = batch[0].ready.builds.iter().filter_map(|(_, build)| build.program.as_ref());
    let (application, variables) = match host_code.map(|program| program.uses_graphs).max() {
        Some(uses_graphs) => (Application::Command { uses_graphs }, options.gpu_environment()),
        None => (Application::Worker, with_one_stream(options.gpu_environment())),
    };
    let (command, watch) = sanitizer.watch(tool, application).map_err(not_started)?;
    let mut worker = Worker::start(Some(command), variables).map_err(not_started)?;
    let (mut buffers, mut failure) = (Vec::new(), None);
    for (position, candidate) in batch.iter().enumerate() {
        let (run, placed) = run_kernels(&mut worker, candidate, limit(candidate))?;
        buffers = placed;
        if !run.is_complete() {
            failure = Some((position, run.outcome));
            break;
        }
        // The limit on output is for each trial.
        let _only_a_failure_needs_it = (worker.child.stdout.take(), worker.child.stderr.take());
    }
    let ending = worker.finish();
    let printed = worker.child.stdout.take().unwrap_or_default() + &worker.child.stderr.take().unwrap_or_default();
    let Watched { findings, gap } = watch.findings(ending, &printed, &buffers)?;
    let is_suspect = |(position, candidate): (usize, &&Candidate<'_>)| match &failure {
        Some((ended_in, _)) => position == *ended_in,
        None => findings.iter().any(|finding| is_about_its_kernel(finding, candidate)),
    };
    let suspects = batch.iter().enumerate().map(is_suspect).collect();
    match failure {
        Some((_, Ok(Outcome::Unable(reason)))) => Err(reason),
        Some((_, Err(WorkerLost(ending)))) if findings.is_empty() => Err(format!("the worker under it {ending}")),
        _ => Ok(ToolOutcome { findings, was_cut_short: failure.is_some(), gap, suspects }),
    }
}

fn is_about_its_kernel(finding: &Finding, candidate: &Candidate<'_>) -> bool {
    candidate.observation.kernels.iter().any(|kernel| finding.kernel.as_ref() == Some(&kernel.name))
}

fn run_kernels(
    worker: &mut Worker,
    candidate: &Candidate<'_>,
    limit: Duration,
) -> Result<(RunResult, Vec<PlacedBuffer>), String> {
    let Work::Kernels(data, plans) = &candidate.ready.work else { return Err("a program cannot share a batch".into()) };
    // The GPU's plan comes first.
    let plan = &plans[0];
    let run = data.inputs(Instant::now() + limit).and_then(|inputs| {
        session::drive(worker, RunRequest::new(Engine::Gpu, plan, Budget::default(), &inputs, &[]), limit, || Ok(()))
    });
    let run = run.map_err(|mistake| mistake.message)?;
    let placed = plan.buffers.iter().cloned().zip(run.addresses.iter().flatten().copied()).collect();
    Ok((run, placed))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    fn seen(trials: impl Iterator<Item = usize>) -> Attempt {
        let findings =
            trials.map(|trial| Finding::new(Witness::Memcheck, Kind::OutOfBounds, format!("in {trial}"))).collect();
        Ok(ToolOutcome { findings, was_cut_short: false, gap: None, suspects: Vec::new() })
    }

    #[test]
    fn a_clean_batch_takes_one_run() {
        let runs = AtomicUsize::new(0);
        let attempts = attribute(&[0, 1, 2, 3, 4], &|_| seen(0..0).inspect(|_| _ = runs.fetch_add(1, Relaxed)));
        assert_eq!((attempts, runs.into_inner()), (vec![seen(0..0); 5], 1));
    }

    #[test]
    fn a_suspect_saves_runs_and_decides_nothing() {
        let runs_with = |suspect: usize| {
            let runs = AtomicUsize::new(0);
            let attempts = attribute(&Vec::from_iter(0..100), &|batch| {
                runs.fetch_add(1, Relaxed);
                let suspects = batch.iter().map(|&trial| trial == suspect).collect();
                Ok(ToolOutcome { suspects, ..seen(batch.iter().copied().filter(|&trial| trial == 57))? })
            });
            let blamed = (0..100).filter(|&trial| !attempts[trial].as_ref().unwrap().findings.is_empty());
            assert_eq!(blamed.collect::<Vec<_>>(), [57]);
            runs.into_inner()
        };
        assert_eq!(runs_with(57), 3);
        assert!(runs_with(3) > 3);
    }

    #[test]
    fn findings_and_failures_land_on_their_own_trials() {
        let hangs = || Err("it ran past its time limit".to_owned());
        let watch = |batch: &[usize]| {
            if batch.contains(&5) { hangs() } else { seen(batch.iter().copied().filter(|trial| trial % 4 == 2)) }
        };
        let expected = [seen(0..0), seen(0..0), seen(2..3), seen(0..0), seen(0..0), hangs(), seen(6..7)];
        assert_eq!(attribute(&[0, 1, 2, 3, 4, 5, 6], &watch), expected);
    }

    #[test]
    fn a_finding_that_no_trial_repeats_alone_leaves_none_clean() {
        let attempts = attribute(&[0, 1], &|batch| seen(1..batch.len()));
        assert!(attempts.iter().all(|attempt| attempt.as_ref().is_err_and(|reason| reason.contains("for none alone"))));
    }
}
