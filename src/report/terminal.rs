//! The report as text. It always holds colour codes, which the output stream strips where they do not belong.

use std::collections::BTreeSet;

use anstyle::{AnsiColor, Style};
use indexmap::{IndexMap, IndexSet};
use strum::VariantArray;
use warpcheck_diagnostics::{Kind, Severity, Sight, Witness, words};

pub use super::outputs::table;
use super::{Report, TrialReport, findings, outputs};
use crate::judge::{JudgedFinding, Verdict};
use crate::output::words::last_lines;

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
        let shown = trial
            .findings
            .iter()
            .filter(|finding| trial.verdict == Verdict::Reproduced && finding.counts_for_verdict());
        lines.extend(shown.map(|finding| format!("{:12}{}", "", findings::headline(finding))));
    }
    let mut detailed: Vec<_> = report.trials.iter().filter(|trial| deserves_detail(trial, detail)).collect();
    // The runs of one trial come together.
    let names: IndexSet<_> = detailed.iter().map(|trial| &trial.name).collect();
    detailed.sort_by_key(|trial| names.get_index_of(&trial.name));
    for alike in detailed.chunk_by(|a, b| reads_alike(a, b)) {
        lines.extend([String::new(), self::detail(alike[0], detail)]);
        lines.extend(
            (alike.len() > 1).then(|| {
                format!("\nThe same goes for {}.", words::joined(alike[1..].iter().map(|trial| trial.title())))
            }),
        );
    }
    lines.push(String::new());
    lines.extend(shortfalls(report));
    lines.extend([summary(report), coverage(report)]);
    lines.join("\n")
}

/// Whether two trials have findings, and would show the same ones. Fields that the text leaves out may differ.
fn reads_alike(a: &TrialReport, b: &TrialReport) -> bool {
    let shown = |finding: &JudgedFinding| (finding.is_consequence(), findings::render(finding, &[]));
    !a.findings.is_empty() && a.verdict == b.verdict && a.findings.iter().map(shown).eq(b.findings.iter().map(shown))
}

/// Renders the report on one program: what it printed, then what is wrong with it.
pub fn render_diagnosis(report: &Report) -> String {
    let mut parts = vec![witnesses(report)];
    let mut lines = shortfalls(report);
    for trial in &report.trials {
        parts.extend(printed(trial, 40).chain(explanation(trial)));
        let count = |severity| {
            trial.findings.iter().filter(|each| each.counts_for_verdict() && each.severity() == severity).count()
        };
        let (errors, warnings) =
            (words::count(count(Severity::Error), "error"), words::count(count(Severity::Warning), "warning"));
        let style = style(trial.verdict);
        lines.push(format!("{style}{}{style:#}  {}: {errors}, {warnings}", trial.verdict, trial.name));
    }
    lines.push(coverage(report));
    parts.push(lines.join("\n"));
    parts.join("\n\n")
}

pub fn render_diff(report: &Report) -> String {
    let parts = report.trials.iter().flat_map(|trial| {
        trial.outputs.iter().map(outputs::render).chain([verdict_line(trial).trim_start().to_owned()])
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

    parts.extend(explanation(trial));
    parts.extend(
        trial.outputs.iter().filter(|diff| diff.mismatches > 0 || detail == Detail::Everything).map(outputs::render),
    );
    parts.extend(printed(trial, 10));
    parts.extend(trial.replay.iter().map(|command| format!("to run it alone:\n  {command}")));
    parts.join("\n\n")
}

/// A trial's findings, with each consequence under its cause, and then its notes.
fn explanation(trial: &TrialReport) -> Vec<String> {
    let (consequences, causes): (Vec<_>, Vec<_>) = trial.findings.iter().partition(|finding| finding.is_consequence());
    // One missing barrier races on many pairs of lines.
    let is_same_race = |a: &&JudgedFinding, b: &&JudgedFinding| {
        matches!(a.kind, Kind::SharedRace | Kind::GlobalRace)
            && (a.kind, &a.message, a.waived()) == (b.kind, &b.message, b.waived())
    };
    let groups: Vec<_> = causes.chunk_by(is_same_race).collect();
    let mut parts: Vec<_> = groups.iter().map(|group| findings::render(group[0], &group[1..])).collect();
    parts.resize(parts.len().max(usize::from(!consequences.is_empty())), String::new());
    for consequence in consequences {
        let shares_a_line = |cause: &&JudgedFinding| {
            cause.locations.iter().any(|at| consequence.locations.iter().any(|other| other.same_line(at)))
        };
        let part = &mut parts[groups.iter().position(|group| group.iter().any(shares_a_line)).unwrap_or(0)];
        *part += &format!("\n   = consequence: {}", findings::headline(consequence));
    }
    parts.extend(trial.notes.iter().map(findings::render_note));
    parts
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

/// Why trials were skipped, could not run or went without a witness, each reason once.
pub(super) fn shortfalls(report: &Report) -> Vec<String> {
    let mut trials_by_reason: IndexMap<(Verdict, String, &str), Vec<&str>> = IndexMap::new();
    for trial in &report.trials {
        if let (Verdict::Skipped | Verdict::Error, Some(reason)) = (trial.verdict, &trial.reason) {
            trials_by_reason.entry((trial.verdict, trial.verdict.to_string(), reason)).or_default().push(&trial.name);
        }
        let mut tools_by_reason: IndexMap<&str, Vec<Witness>> = IndexMap::new();
        trial
            .absent
            .iter()
            .for_each(|absence| tools_by_reason.entry(&absence.reason).or_default().push(absence.witness));
        for (reason, tools) in tools_by_reason {
            trials_by_reason
                .entry((Verdict::Skipped, format!("not checked by {}", words::joined(tools)), reason))
                .or_default()
                .push(&trial.name);
        }
    }
    let line = |((verdict, what, reason), trials): ((Verdict, String, &str), Vec<&str>)| {
        let which = if let [only] = trials[..] { only.to_owned() } else { words::count(trials.len(), "trial") };
        format!("{}{what}{:#} ({which}): {reason}", style(verdict), style(verdict))
    };
    trials_by_reason.into_iter().map(line).collect()
}

pub(super) fn summary(report: &Report) -> String {
    let counts =
        Verdict::VARIANTS.iter().map(|&verdict| (verdict, report.count(verdict))).filter(|&(_, count)| count > 0);
    let mut parts: Vec<_> =
        counts.map(|(verdict, count)| format!("{}{count} {verdict}{:#}", style(verdict), style(verdict))).collect();
    parts.extend(
        (!report.mistakes.is_empty())
            .then(|| format!("{} in case files", words::count(report.mistakes.len(), "mistake"))),
    );
    parts.extend(report.incomplete.then(|| "incomplete".into()));
    let trials = words::count(report.trials.len(), "trial");
    if parts.is_empty() { trials } else { format!("{trials}: {}", words::joined(parts)) }
}

pub(super) fn coverage(report: &Report) -> String {
    let ran: Vec<_> =
        report.trials.iter().filter(|trial| !(trial.engines.is_empty() && trial.outputs.is_empty())).collect();
    if ran.is_empty() {
        let has_begun = report.trials.iter().any(|trial| trial.witnesses.contains(&Witness::Host));
        return format!(
            "not checked: anything{}",
            if has_begun { " after the point where it stopped" } else { ", since no kernel ran" }
        );
    }
    // A trial that stopped at its bug could not go on to show others, which is no gap in the run's witnesses.
    let whole: Vec<_> = ran.iter().filter(|trial| trial.witnesses.contains(&Witness::Values)).collect();
    let considered = if whole.is_empty() { ran.iter().collect() } else { whole };
    let blind: BTreeSet<_> = considered.iter().flat_map(|trial| &trial.not_checked).collect();
    let clean = considered.iter().filter(|trial| trial.findings.is_empty());
    let partial: BTreeSet<_> =
        clean.flat_map(|trial| &trial.partly_checked).filter(|kind| !blind.contains(kind)).collect();
    let is_seen_somewhere = |kind: &&Kind| {
        considered.iter().flat_map(|trial| &trial.witnesses).any(|witness| witness.sight(**kind) > Sight::Blind)
    };
    let (in_some, in_all): (Vec<&Kind>, _) = blind.into_iter().partition(is_seen_somewhere);
    let mut line = format!("not checked: {}", if in_all.is_empty() { "nothing".into() } else { words::joined(in_all) });
    for (heading, kinds) in [("not in every trial", words::joined(in_some)), ("only in part", words::joined(partial))] {
        line.extend((!kinds.is_empty()).then(|| format!("; {heading}: {kinds}")));
    }
    line
}
