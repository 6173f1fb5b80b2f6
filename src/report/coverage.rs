//! Says in a few sentences what a run left out, and how to get it. The JSON report has the lists of kinds.

use warpcheck_diagnostics::{Kind, Witness, words};

use super::{Command, Report, TrialReport};
use crate::engine::Engine;
use crate::judge::Verdict;
use crate::sanitizer::TOOLS;

pub fn sentences(report: &Report) -> Vec<String> {
    let ran: Vec<_> =
        report.whole_trials().filter(|trial| !(trial.engines.is_empty() && trial.outputs.is_empty())).collect();
    if ran.is_empty() {
        let has_begun = report.trials.iter().any(|trial| trial.witnesses.contains(&Witness::Host));
        let why = if has_begun { " after the point where it stopped" } else { ", since no kernel ran" };
        return vec![format!("Nothing was checked{why}.")];
    }
    // The trials that a sentence is about, if there are any.
    let those = |is_one: &dyn Fn(&TrialReport) -> bool| {
        let count = ran.iter().filter(|trial| is_one(trial)).count();
        (count > 0).then(|| match report.command {
            Command::Test => words::count(count, "trial"),
            Command::Sanitize => "the command".into(),
            Command::Diagnose | Command::Diff => "the program".into(),
        })
    };
    let saw = |trial: &TrialReport, witness| trial.witnesses.contains(&witness);
    let is_clean = |trial: &TrialReport| trial.verdict == Verdict::Passed && !trial.stopped_early;
    let stopped = those(&|trial| trial.stopped_early && trial.verdict != Verdict::Reproduced)
        .map(|those| format!("The code after the point where {those} stopped was not checked."));
    let uncompared = those(&|trial| is_clean(trial) && !saw(trial, Witness::Values) && !trial.is_reference);
    let partly =
        |kind| those(&|trial| is_clean(trial) && saw(trial, Witness::Cpu) && trial.partly_checked.contains(&kind));
    let sentences = match report.command {
        Command::Diff => Vec::new(),
        Command::Sanitize => vec![
            stopped,
            Some(launches(ran[0]).unwrap_or_else(|| {
                "Races in global memory and deadlocks were not checked, since only the CPU engine sees them. It needs \
                 the kernels' PTX, and `--engine gpu` leaves it out.".into()
            })),
            match words::joined(TOOLS.iter().filter(|&&tool| !saw(ran[0], tool))) {
                _ if !ran[0].engines.contains(&Engine::Gpu) => {
                    Some("Nothing ran on a GPU, so the machine code was not checked. The same command on a GPU adds that.".into())
                }
                missing => (!missing.is_empty()).then(|| format!("It was not checked by {missing}.")),
            },
        ],
        Command::Test | Command::Diagnose => vec![
            stopped,
            uncompared.map(|those| match report.command {
                Command::Test => format!("The results of {those} were not compared with anything. Add `expect` to check them."),
                _ => "The output was not compared with anything. Pass `--expect FILE` to check it.".into(),
            }),
            those(&|trial| !trial.engines.contains(&Engine::Cpu)).map(|those| {
                format!("Races in global memory and deadlocks were not checked in {those}, since only the CPU engine sees them. \
                         `--require cpu` insists on it.")
            }),
            those(&|trial| trial.engines.contains(&Engine::Gpu) && !TOOLS.iter().all(|&tool| saw(trial, tool))).map(|those| {
                format!("Not all of compute-sanitizer's tools checked {those}. `--sanitize all --require sanitizer` insists on them.")
            }),
            partly(Kind::GlobalRace).map(|those| {
                format!("In {those}, threads use what others have just written, and only a few of their orders were tried.")
            }),
            partly(Kind::StreamRace).map(|those| {
                format!("In {those}, races between streams were checked only approximately. Polled flags, host functions, \
                         host threads and very many launches in flight can hide one.")
            }),
            those(&|trial| !trial.engines.contains(&Engine::Gpu)).map(|those| {
                let which = if ran.iter().any(|trial| trial.engines.contains(&Engine::Gpu)) { format!("{those} did not run") } else { "Nothing ran".into() };
                format!("{which} on a GPU, so the machine code was not checked. The same command on a GPU adds that.")
            }),
        ],
    };
    let sentences: Vec<_> = sentences.into_iter().flatten().collect();
    if sentences.is_empty() { vec!["Every check ran.".into()] } else { sentences }
}

/// How much of a watched command the CPU engine has checked, if anything.
fn launches(TrialReport { launches: kernels, engines, .. }: &TrialReport) -> Option<String> {
    let checked = kernels.iter().filter(|kernel| kernel.whole + kernel.sampled > 0).count();
    let [all, whole, sampled] = kernels
        .iter()
        .fold([0; 3], |sums, each| [sums[0] + each.launches, sums[1] + each.whole, sums[2] + each.sampled]);
    let of = |part: u64, all: u64| format!("{} of {}", words::grouped(part as usize), words::grouped(all as usize));
    let sampled_ones = match sampled {
        0 => String::new(),
        _ if !engines.contains(&Engine::Gpu) => format!(" {sampled} of those stopped before the last block."),
        _ => format!(
            " In {sampled} of those it ran only the first and last blocks and their neighbours; `--require cpu` runs all."
        ),
    };
    let [kernels, launches] = [of(checked as u64, kernels.len() as u64), of(whole + sampled, all)];
    (checked > 0).then(|| format!("The CPU engine checked {kernels} kernels, in {launches} launches.{sampled_ones}"))
}
