//! The report as text. It always holds colour codes, which the output stream strips where they do not belong.

use std::collections::BTreeSet;

use anstyle::{AnsiColor, Style};
use indexmap::{IndexMap, IndexSet};
use strum::VariantArray;
use warpcheck_diagnostics::{Severity, Witness, words};

pub use super::outputs::table;
use super::{Report, TrialReport, coverage, explanation, findings, outputs};
use crate::judge::{JudgedFinding, Verdict};
use crate::output::words::last_lines;

const MOST_TESTS: usize = 10;
const MOST_ALIKE: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Show a trial in full only if it needs attention.
    Problems,
    Everything,
}

pub fn render(report: &Report, detail: Detail) -> String {
    let mut lines = vec![witnesses(report)];
    lines.extend((!report.trials.is_empty()).then(String::new));
    let matrix = super::matrix::render(report);
    lines.extend(matrix.clone());
    for trial in report.trials.iter().filter(|_| matrix.is_none()) {
        lines.push(verdict_line(trial));
        let causes = explanation::causes(trial).map(|(_, finding)| finding);
        let shown = causes.filter(|finding| trial.verdict == Verdict::Reproduced && finding.counts_for_verdict());
        lines.extend(shown.map(|finding| format!("{:12}{}", "", findings::headline(finding))));
    }
    let mut detailed: Vec<_> = report.trials.iter().filter(|trial| deserves_detail(trial, detail)).collect();
    // The runs of one trial come together.
    let names: IndexSet<_> = detailed.iter().map(|trial| &trial.name).collect();
    detailed.sort_by_key(|trial| names.get_index_of(&trial.name));
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (position, trial) in detailed.into_iter().enumerate() {
        groups.entry(likeness(trial, detail).ok_or(position)).or_default().push(trial);
    }
    for alike in groups.into_values() {
        lines.extend([String::new(), self::detail(alike[0], detail)]);
        let others = |most| words::joined(alike[1..].iter().take(most).map(|trial| trial.title()));
        lines.extend((alike.len() > 1).then(|| match detail {
            Detail::Everything => format!("\nThe same goes for {}.", others(usize::MAX)),
            Detail::Problems => {
                let more = (alike.len() - 1).saturating_sub(MOST_ALIKE);
                let more = if more > 0 { format!(" and {} more", words::grouped(more)) } else { String::new() };
                format!("\nThe same goes for {}{more}. --verbose shows each.", others(MOST_ALIKE))
            }
        }));
    }
    lines.push(String::new());
    lines.extend(shortfalls(report).into_iter().chain(baseline(report)));
    lines.extend([summary(report)].into_iter().chain(coverage::sentences(report)));
    lines.join("\n")
}

/// Trials with equal likenesses are shown once: those with the same causes on the same lines, or in full detail, those
/// whose findings read the same. A trial with no findings is like no other.
fn likeness(trial: &TrialReport, detail: Detail) -> Option<(Verdict, Vec<String>)> {
    let cause = |(_, finding): (usize, &JudgedFinding)| {
        let lines = words::joined(finding.own_lines().map(|at| format!("{}:{}", at.file, at.line)));
        let place = if lines.is_empty() { &finding.message } else { &lines };
        format!("{:?}", (finding.kind, finding.severity(), &finding.kernel, &finding.object, finding.waived(), place))
    };
    let parts: Vec<_> = match detail {
        Detail::Problems => explanation::causes(trial).map(cause).collect(),
        Detail::Everything => explanation::render(trial, detail),
    };
    (!trial.findings.is_empty() && !parts.is_empty()).then_some((trial.verdict, parts))
}

/// Renders the report on one program: what it printed, then what is wrong with it.
pub fn render_diagnosis(report: &Report, detail: Detail) -> String {
    let trials = report.whole_trials().flat_map(|trial| printed(trial, 40).chain(explanation::render(trial, detail)));
    let tests: Vec<_> = report.trials.iter().filter(|trial| trial.is_test && trial.replay.is_some()).collect();
    let replays = tests.iter().take(if detail == Detail::Everything { usize::MAX } else { MOST_TESTS }).map(|trial| {
        let (reason, replay) =
            (trial.reason.as_deref().unwrap_or_default(), trial.replay.as_deref().unwrap_or_default());
        format!("{}: {reason}\n{:12}to run it alone: {replay}", verdict_line(trial), "")
    });
    let mut replays: Vec<_> = replays.collect();
    replays.extend(
        (replays.len() < tests.len())
            .then(|| format!("and {} more, which --verbose shows", tests.len() - replays.len())),
    );
    let replays = (!replays.is_empty()).then(|| replays.join("\n"));
    let parts = [witnesses(report)].into_iter().chain(trials).chain(replays).chain([render_outcome(report, detail)]);
    parts.collect::<Vec<_>>().join("\n\n")
}

pub fn findings_of(trial: &TrialReport, detail: Detail) -> String {
    explanation::render(trial, detail).join("\n\n")
}

/// The last lines of the report on one program: its verdict, and what was not checked.
pub fn render_outcome(report: &Report, detail: Detail) -> String {
    let mut lines = [absences(report), baseline(report)].concat();
    for trial in report.whole_trials() {
        lines.extend(trial.launches.iter().filter(|_| detail == Detail::Everything).map(|each| {
            let reason = each.reason.as_ref().map(|reason| format!("; {reason}")).unwrap_or_default();
            let ways = [
                (each.whole, "checked whole"),
                (each.identical, "the same bits on the GPU"),
                (each.sampled, "sampled"),
            ];
            let ways = ways.iter().filter(|(count, _)| *count > 0).map(|(count, way)| format!(", {way}: {count}"));
            format!("`{}`: launches: {}{}{reason}", each.kernel, each.launches, ways.collect::<String>())
        }));
        let count = |severity| {
            let causes = explanation::causes(trial).map(|(_, finding)| finding);
            causes.filter(|each| each.counts_for_verdict() && each.severity() == severity).count()
        };
        let (errors, warnings) =
            (words::count(count(Severity::Error), "error"), words::count(count(Severity::Warning), "warning"));
        let (style, name) = (style(trial.verdict), &trial.name);
        lines.push(match (trial.verdict, &trial.reason) {
            (Verdict::Error | Verdict::Skipped, Some(reason)) => {
                format!("{style}could not check{style:#} `{name}`: {reason}")
            }
            (verdict, _) => format!("{style}{verdict}{style:#}  {name}: {errors}, {warnings}"),
        });
    }
    let tests = || report.trials.iter().filter(|trial| trial.is_test);
    lines.extend(tests().next().map(|_| tally(tests(), "test", Vec::new())));
    lines.extend(coverage::sentences(report));
    lines.join("\n")
}

pub fn render_diff(report: &Report) -> String {
    let parts = report.trials.iter().flat_map(|trial| {
        let warnings = trial.findings.iter().filter(|each| !each.is_error()).map(|each| findings::render(each, None));
        trial.outputs.iter().map(outputs::render).chain(warnings).chain([verdict_line(trial).trim_start().to_owned()])
    });
    parts.collect::<Vec<_>>().join("\n\n")
}

pub(super) fn witnesses(report: &Report) -> String {
    let present: BTreeSet<_> =
        report.trials.iter().flat_map(|trial| &trial.witnesses).filter(|witness| witness.is_checker()).collect();
    let environment = &report.environment;
    let context = [
        Some(environment.gpu.clone().unwrap_or("no GPU".into())),
        environment.driver.as_ref().map(|driver| format!("driver {driver}")),
        environment.toolkit.as_ref().map(|toolkit| format!("CUDA {toolkit}")),
        environment.sanitizer.as_ref().map(|sanitizer| format!("compute-sanitizer {sanitizer}")),
    ];
    let names = if present.is_empty() { "none".into() } else { words::joined(present) };
    format!("witnesses: {names} ({})", words::joined(context.iter().flatten()))
}

fn style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Passed => AnsiColor::Green.on_default(),
        Verdict::Reproduced => AnsiColor::Cyan.on_default(),
        Verdict::Skipped => AnsiColor::Yellow.on_default(),
        Verdict::Failed | Verdict::Error => AnsiColor::Red.on_default().bold(),
    }
}

fn verdict_line(trial: &TrialReport) -> String {
    let style = style(trial.verdict);
    format!("{style}{:>10}{style:#}  {}", trial.verdict, trial.name)
}

fn deserves_detail(trial: &TrialReport, detail: Detail) -> bool {
    let is_warning = |finding: &JudgedFinding| finding.severity() == Severity::Warning && finding.counts_for_verdict();
    match detail {
        Detail::Everything => {
            !(trial.findings.is_empty() && trial.outputs.is_empty()) || trial.verdict == Verdict::Failed
        }
        Detail::Problems => {
            trial.verdict == Verdict::Failed
                || (trial.verdict == Verdict::Passed && trial.findings.iter().any(is_warning))
        }
    }
}

/// Renders one trial in full.
pub fn detail(trial: &TrialReport, detail: Detail) -> String {
    let style = style(trial.verdict);
    let reason = trial.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let mut heading = vec![format!("{style}── {} {}{style:#}{reason}", trial.title(), trial.verdict)];
    heading.extend(trial.about.clone());
    heading.extend(
        trial.builds.iter().map(|build| format!("built by {} {} for {}", build.compiler, build.version, build.arch)),
    );
    let mut parts = vec![heading.join("\n")];

    parts.extend(explanation::render(trial, detail));
    parts.extend(
        trial.outputs.iter().filter(|diff| diff.mismatches > 0 || detail == Detail::Everything).map(outputs::render),
    );
    parts.extend(printed(trial, 10));
    parts.extend(trial.replay.iter().map(|command| format!("to run it alone:\n  {command}")));
    parts.join("\n\n")
}

fn printed(trial: &TrialReport, most_lines: usize) -> impl Iterator<Item = String> {
    let streams = [("standard output", &trial.stdout), ("standard error", &trial.stderr)];
    streams.into_iter().filter(|(_, text)| !text.trim().is_empty()).map(move |(stream, text)| {
        let harmless =
            text.replace(|character: char| character.is_control() && !"\n\t".contains(character), "\u{fffd}");
        let part = if text.trim_end().lines().count() > most_lines { "the end of its" } else { "its" };
        format!("{part} {stream}:\n  {}", last_lines(&harmless, most_lines).replace('\n', "\n  "))
    })
}

/// Why trials were skipped, could not run or went without a witness, each reason once, and the run's own gaps.
pub(super) fn shortfalls(report: &Report) -> Vec<String> {
    let unrun = report.trials.iter().filter(|trial| matches!(trial.verdict, Verdict::Skipped | Verdict::Error));
    let reasons =
        unrun.filter_map(|trial| Some(((trial.verdict, trial.verdict.to_string(), trial.reason.as_deref()?), trial)));
    let style = style(Verdict::Error);
    let gaps = report.gaps().into_iter().map(|gap| format!("{style}error{style:#}: {gap}"));
    by_reason(reasons).into_iter().chain(absences(report)).chain(gaps).collect()
}

fn absences(report: &Report) -> Vec<String> {
    by_reason(report.trials.iter().flat_map(|trial| {
        let mut tools_by_reason: IndexMap<&str, Vec<Witness>> = IndexMap::new();
        for absence in &trial.absent {
            tools_by_reason.entry(&absence.reason).or_default().push(absence.witness);
        }
        let heading = |tools| format!("not checked by {}", words::joined(tools));
        tools_by_reason.into_iter().map(move |(reason, tools)| ((Verdict::Skipped, heading(tools), reason), trial))
    }))
}

/// A line for each heading and reason, in the colour of its verdict, with the trials that it is about.
fn by_reason<'a>(reasons: impl Iterator<Item = ((Verdict, String, &'a str), &'a TrialReport)>) -> Vec<String> {
    let mut trials_by_reason = IndexMap::<_, Vec<&str>>::new();
    reasons.for_each(|(reason, trial)| trials_by_reason.entry(reason).or_default().push(&trial.name));
    let line = |((verdict, what, reason), trials): ((Verdict, String, &str), Vec<&str>)| {
        let which = if let [only] = trials[..] { only.to_owned() } else { words::count(trials.len(), "trial") };
        format!("{}{what}{:#} ({which}): {reason}", style(verdict), style(verdict))
    };
    trials_by_reason.into_iter().map(line).collect()
}

/// The baseline's findings that have gone, and how many are still there.
pub(super) fn baseline(report: &Report) -> Vec<String> {
    let gone = report.trials.iter().flat_map(|trial| {
        trial.gone.iter().map(|old| format!("gone since the baseline ({}): {}", trial.title(), findings::headline(old)))
    });
    let known = report.whole_trials().flat_map(|trial| &trial.findings).filter(|each| each.is_in_baseline()).count();
    let verb = if known == 1 { "is" } else { "are" };
    let known = (known > 0)
        .then(|| format!("{} {verb} in the baseline, which --verbose shows", words::count(known, "finding")));
    gone.chain(known).collect()
}

pub(super) fn summary(report: &Report) -> String {
    let mistakes = (!report.mistakes.is_empty())
        .then(|| format!("{} in case files", words::count(report.mistakes.len(), "mistake")));
    tally(
        report.trials.iter(),
        "trial",
        mistakes.into_iter().chain(report.incomplete.then(|| "incomplete".into())).collect(),
    )
}

/// "3 trials: 2 passed, 1 failed", and then `more`.
fn tally<'a>(trials: impl Iterator<Item = &'a TrialReport> + Clone, noun: &str, more: Vec<String>) -> String {
    let counts = Verdict::VARIANTS
        .iter()
        .map(|&verdict| (verdict, trials.clone().filter(|trial| trial.verdict == verdict).count()));
    let parts = counts
        .filter(|&(_, count)| count > 0)
        .map(|(verdict, count)| format!("{}{count} {verdict}{:#}", style(verdict), style(verdict)));
    let (parts, all) = (words::joined(parts.chain(more)), words::count(trials.count(), noun));
    if parts.is_empty() { all } else { format!("{all}: {parts}") }
}
