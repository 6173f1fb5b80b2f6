//! The findings of an earlier report, which `--baseline` forgives so that only new ones fail.
//!
//! A finding is known by its trial, its kind, what it is about and the text of its lines. Line numbers, folders and
//! counts play no part, so it stays known when code moves. Each old finding forgives one new one.

use std::collections::HashMap;
use std::path::Path;

use warpcheck_diagnostics::{Finding, Kind};

use super::JudgedFinding;
use super::causes::{is_from_a_gpu, only_tells_of_its_cause};

const REASON: &str = "it is in the baseline";

/// The findings of each trial, by the trial's name and the setup that it ran under.
#[derive(Default)]
pub struct Baseline(HashMap<String, Vec<(String, Vec<JudgedFinding>)>>);

impl Baseline {
    pub fn add(&mut self, trial: String, setup: String, findings: Vec<JudgedFinding>) {
        self.0.entry(trial).or_default().push((setup, findings));
    }

    /// A run under a setup that the baseline lacks, such as a new toolkit, is held to the trial's first run.
    pub fn of(&self, trial: &str, setup: &str) -> &[JudgedFinding] {
        let runs = self.0.get(trial).map_or(&[][..], Vec::as_slice);
        runs.iter().find(|(own, _)| own == setup).or(runs.first()).map_or(&[], |(_, findings)| findings)
    }
}

/// Marks the findings that `known` has, and returns the rest of `known`.
pub(super) fn forgive(
    known: &[JudgedFinding],
    findings: &mut [JudgedFinding],
    declared: &[Kind],
) -> Vec<JudgedFinding> {
    let mut left: Vec<_> = known.iter().map(|old| (lines(old), old)).collect();
    let mut new_consequences = Vec::new();
    // A report from before tests had findings of their own knows only that some failed.
    let failed = || known.iter().filter(|old| old.kind == Kind::ExitStatus);
    let knows_any_failure = failed().next().is_some() && failed().all(|old| old.tests.is_empty());
    for (index, finding) in findings.iter_mut().enumerate() {
        let own_lines = lines(finding);
        let old = left.iter().position(|(lines, old)| *lines == own_lines && is_same(old, finding));
        match old.map(|position| left.remove(position)) {
            Some(_) if finding.counts_for_verdict() && !declared.contains(&finding.kind) => {
                (finding.waived, finding.in_baseline) = (Some(REASON.into()), true)
            }
            None if knows_any_failure && finding.kind == Kind::ExitStatus && !finding.tests.is_empty() => {
                (finding.waived, finding.in_baseline) = (Some(REASON.into()), true)
            }
            None if finding.consequence => new_consequences.push(index),
            _ => {}
        }
    }
    // A known fault must not hide a wrong result that it did not have before.
    let has_live_cause = findings.iter().any(|each| each.counts_for_verdict() && each.is_error());
    if !has_live_cause && findings.iter().any(|each| each.in_baseline) {
        for index in new_consequences {
            findings[index].consequence = !may_be_another_bug(&findings[index]);
        }
    }
    findings.sort_by_key(|finding| !finding.counts_for_verdict());
    left.into_iter().map(|(_, old)| old).filter(|old| !old.consequence).cloned().collect()
}

/// A GPU's tools word a known fault in their own ways, and a known race need not vary the values in every run.
fn may_be_another_bug(consequence: &JudgedFinding) -> bool {
    let kind = consequence.kind;
    let is_the_known_fault =
        only_tells_of_its_cause(kind) || is_from_a_gpu(consequence) || kind == Kind::Nondeterministic;
    kind.is_symptom() || (consequence.is_error() && !is_the_known_fault)
}

/// The name of each line's file, and its text without spaces. A race may name its two lines in either order.
fn lines(finding: &Finding) -> Vec<(String, String)> {
    let mut lines: Vec<_> = finding
        .own_lines()
        .map(|at| {
            let file = Path::new(&at.file).file_name().unwrap_or_default().display().to_string();
            (file, at.text.as_ref().map_or(at.line.to_string(), |text| text.split_whitespace().collect()))
        })
        .collect();
    lines.sort();
    lines.dedup();
    lines
}

fn is_same(old: &JudgedFinding, new: &JudgedFinding) -> bool {
    // The first release's reports name no kernel and no object. An allocation's name may hold its line's number.
    let without_numbers = |text: &str| {
        text.split(' ')
            .filter(|word| !word.contains(|c: char| c.is_ascii_digit()) || word.starts_with('`'))
            .collect::<String>()
    };
    let agree = |old: &Option<String>, new: &Option<String>| {
        old.as_deref().is_none_or(|old| Some(without_numbers(old)) == new.as_deref().map(without_numbers))
    };
    let says_the_same = match new.kind {
        _ if new.own_lines().next().is_some() || old.kernel.is_some() || old.object.is_some() => true,
        Kind::ExitStatus => old.message == new.message,
        _ => without_numbers(&old.message) == without_numbers(&new.message),
    };
    old.kind == new.kind
        && (old.is_error() || !new.is_error())
        && agree(&old.kernel, &new.kernel)
        && agree(&old.object, &new.object)
        && says_the_same
}
