//! Takes trials through their builds, their engines and the sanitizer to a report.

mod builds;
pub mod builtin;
mod bundle;
mod cards;
mod diagnosis;
pub mod export;
mod gate;
mod hosted;
mod input;
mod keep;
mod kernels;
mod machine;
mod matrix;
mod observation;
mod options;
mod parallel;
mod prepare;
mod program;
pub mod publish;
mod quota;
mod references;
mod repeat;
mod sanitize;
mod session;
mod stage;
mod suite;
mod workers;

use std::time::Instant;

pub use bundle::build_bundle;
pub use diagnosis::Subject;
pub use gate::Gate;
pub use input::Input;
pub use keep::Keeper;
pub use machine::Machine;
pub use matrix::{columns, run as run_matrix};
pub use options::Options;
pub use parallel::Progress;
pub use prepare::mistakes_of;
pub use suite::Suite;

use self::cards::{Cards, Seat};
use self::kernels::KernelRun;
use self::observation::Observation;
use self::prepare::{NotReady, Ready, Work};
use self::program::ProgramRun;
use self::references::{Lack, Reference};
use self::sanitize::Candidate;
use crate::case::{Denial, Trial};
use crate::engine::Engine;
use crate::exit::Exit;
use crate::interrupt;
use crate::judge::Verdict;
use crate::mistake::Mistakes;
use crate::report::{Report, TrialReport};
use crate::toolkit::{Prebuilt, Recipe};
use warpcheck_diagnostics::Kind;
use warpcheck_diagnostics::Witness;

/// Each worker holds a CUDA context, which takes hundreds of MiB of the card.
const MOST_GPU_WORKERS: usize = 8;

/// The witnesses of an engine's plain run.
fn witnesses_of(engine: Engine, trial: &Trial) -> &'static [Witness] {
    match engine {
        Engine::Gpu if trial.is_program() => &[Witness::Process, Witness::Values],
        Engine::Cpu if trial.is_program() => &[Witness::Process, Witness::Values, Witness::Cpu, Witness::Host],
        Engine::Cpu if trial.calls_host_code() => {
            &[Witness::Process, Witness::Values, Witness::Guards, Witness::Cpu, Witness::Host]
        }
        Engine::Gpu => &[Witness::Process, Witness::Values, Witness::Guards, Witness::Repeat, Witness::Driver],
        Engine::Cpu => &[Witness::Process, Witness::Values, Witness::Guards, Witness::Cpu],
    }
}

pub fn is_prebuilt(trial: &Trial) -> bool {
    trial.first_source().is_some_and(|source| Prebuilt::of(&source).is_some())
}

pub fn follows_the_toolkit(trial: &Trial) -> bool {
    trial.variant.build.toolkit.is_none() && !is_prebuilt(trial)
}

/// Returns the report, and the mistakes in the suite's files with those found on the way.
pub fn run(suite: &Suite, machine: &mut Machine, progress: &Progress) -> (Report, Mistakes) {
    let Suite { options, trials, .. } = suite;
    let needs_toolkit =
        |trial| machine.engines_for(trial, options).is_ok() && Recipe::of(trial).is_ok() && !is_prebuilt(trial);
    if machine.wanted.is_some() && trials.iter().any(needs_toolkit) {
        machine.install();
    }
    let shares_a_worker = trials.iter().any(|trial| !trial.is_program() && !trial.calls_host_code());
    let cards = Cards::new(machine, options, shares_a_worker.then(|| machine.take_prober(options)).flatten());
    let with_references: Vec<_> = trials.iter().flat_map(Trial::with_references).collect();
    let prepared = prepare::prepare(&with_references, machine, options, progress);
    // Each trial is followed by its references.
    let mut rest = &prepared[..];
    let pairs: Vec<_> =
        trials.iter().map(|trial| (trial, rest.split_off(..=trial.references.len()).unwrap_or_default())).collect();

    let jobs = if machine.card().is_some() { options.jobs.min(MOST_GPU_WORKERS * cards.len()) } else { options.jobs };
    let mut observations = progress.map("running", jobs, &pairs, |seat, &(trial, prepared)| {
        let seat = cards.seat(seat);
        let _room = cards.reserve(seat, prepared.iter().flatten().map(Ready::allocated_bytes).sum());
        // What a trial shows while its processes are being killed is no result.
        let observed = (!interrupt::has_come()).then(|| observe(trial, prepared, seat, machine.host_room));
        observed.filter(|_| !interrupt::has_come()).unwrap_or_else(|| {
            let mut interrupted = Observation::default();
            interrupted.hinder(interrupt::REASON);
            interrupted
        })
    });

    cards.dismiss_workers();
    observation::raise_weak_checks(trials, &mut observations);
    let ran_on_gpu = pairs
        .iter()
        .zip(&mut observations)
        .filter(|(_, seen)| seen.engines.contains(&Engine::Gpu) && seen.mistakes.is_empty());
    let candidates = ran_on_gpu.filter_map(|(&(trial, ready), observation)| {
        Some(Candidate { trial, ready: ready[0].as_ref().ok()?, observation })
    });
    let mut candidates: Vec<_> = candidates.collect();
    let sanitizer = (!candidates.is_empty() && !options.tools.is_empty()).then(|| machine.sanitizer());
    if let Some(sanitizer) = &sanitizer {
        sanitize::sanitize(sanitizer.as_ref(), &mut candidates, &cards, progress);
    }

    let gpu = machine.card().filter(|_| options.setup.card.is_some()).map(|card| &card.name);
    let mut mistakes = suite.mistakes.clone();
    observations.iter().for_each(|observation| mistakes.extend(&observation.mistakes));
    let trials: Vec<_> = trials
        .iter()
        .zip(observations)
        .map(|(trial, observation)| TrialReport { gpu: gpu.cloned(), ..observation.conclude(trial, options) })
        .collect();
    let exit = if mistakes.is_empty() { exit(&trials, options) } else { Exit::BadInput }.code();
    let report = Report::new(machine.environment(sanitizer.and_then(Result::ok).as_ref()), exit, trials);
    let report = Report { mistakes: mistakes.iter().map(Into::into).collect(), ..report };
    (report, mistakes)
}

fn observe(trial: &Trial, prepared: &[Result<Ready<'_>, NotReady>], seat: &Seat, host_room: usize) -> Observation {
    let options = &seat.options;
    let mut observation = Observation::default();
    observation.card_number = options.card;
    match &prepared[0] {
        Err(NotReady::Refused(refusal)) => observation.refuse(refusal),
        Err(NotReady::Mistaken(mistakes)) => observation.note_mistakes(mistakes),
        Err(NotReady::Rejected(finding)) => {
            observation.evidence.coverage.watched([Witness::Compiler]);
            observation.evidence.findings.push((**finding).clone());
        }
        Ok(ready) => {
            observation.evidence.coverage.watched([Witness::Compiler]);
            match ready.build_reports(options) {
                Ok(builds) => observation.builds = builds,
                Err(cause) => observation.hinder(format!("cannot keep its code: {cause}")),
            }
            if let Some(program) = &ready.builds[0].1.program {
                observation.notes = program.notes();
                observation.evidence.findings.extend(program.findings());
            }
            let references = trial.references.iter().zip(&prepared[1..]).map(|(trial, prepared)| Reference {
                trial,
                prepared,
                options,
                host_room,
            });
            match run_ready(trial, (ready, references.collect()), seat, &mut observation) {
                Ok(()) => {}
                Err(Lack::Refused(refusal)) => observation.refuse(&refusal),
                Err(Lack::Mistaken(mistakes)) => observation.note_mistakes(&mistakes),
            }
        }
    }
    observation
}

fn run_ready(
    trial: &Trial,
    (ready, references): (&Ready<'_>, Vec<Reference<'_>>),
    Seat { options, workers, .. }: &Seat,
    observation: &mut Observation,
) -> Result<(), Lack> {
    let (mut inputs, mut recorded, mut runs) = (Vec::new(), Vec::new(), Vec::new());
    if let Work::Kernels(data, _) = &ready.work {
        inputs = data.inputs(Instant::now() + options.time_limit(trial))?;
        recorded.resize_with(inputs.len(), Vec::new);
    }
    for reference in &references {
        match &ready.work {
            Work::Kernels(data, _) => reference.record(data, &inputs, workers, &mut recorded)?,
            Work::Program(_) => runs.push((&*reference.trial.name, reference.run_program()?)),
        }
        observation.evidence.findings.extend(reference.sameness(trial, ready));
    }
    ready.cpu_setback.iter().for_each(|reason| observation.miss(Witness::Cpu, reason));
    // The CPU engine goes first, which spares the GPU a kernel that is proved to hang.
    for (position, &(engine, ref build)) in ready.builds.iter().enumerate().rev() {
        let gives_values = position == 0;
        match &ready.work {
            _ if observation.has_found(Kind::Deadlock) => {}
            Work::Program(invocation) => {
                ProgramRun { trial, invocation, build, options, gives_values, references: &runs }
                    .observe(engine, observation)?
            }
            Work::Kernels(data, plans) => {
                let may_launch_unseen =
                    engine == Engine::Gpu && build.program.as_ref().is_some_and(|program| program.uses_libraries);
                KernelRun {
                    trial,
                    data,
                    inputs: &inputs,
                    recorded: &recorded,
                    plan: &plans[position],
                    engine,
                    options,
                    workers,
                    gives_values,
                    may_launch_unseen,
                }
                .observe(observation)?
            }
        }
    }
    Ok(())
}

fn exit(trials: &[TrialReport], options: &Options) -> Exit {
    let of_trial = |trial: &TrialReport| match trial.verdict {
        Verdict::Failed => Exit::Failed,
        Verdict::Error => Exit::CouldNotCheck,
        Verdict::Skipped if options.deny.contains(&Denial::Skipped) => Exit::CouldNotCheck,
        _ => Exit::AsExpected,
    };
    let has_checked = trials.iter().any(|trial| trial.verdict.is_good());
    trials
        .iter()
        .map(of_trial)
        .fold(if has_checked && !interrupt::has_come() { Exit::AsExpected } else { Exit::CouldNotCheck }, Exit::max)
}
