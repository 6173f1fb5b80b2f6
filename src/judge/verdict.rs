//! From a trial's judged findings, and what its case declares, to one verdict.

use serde::{Deserialize, Serialize};
use strum::VariantArray;
use warpcheck_diagnostics::{Finding, Kind, Sight, Witness, words};

use super::waivers::{Markers, reason_to_waive};
use super::{Evidence, JudgedFinding, causes, groups};
use crate::case::{Declared, Denial};
use crate::frameworks::Test;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Passed,
    Reproduced,
    Failed,
    Skipped,
    #[default]
    Error,
}

impl Verdict {
    pub fn is_good(self) -> bool {
        matches!(self, Verdict::Passed | Verdict::Reproduced)
    }
}

/// All that the judge says about one trial.
pub struct Judgement {
    pub verdict: Verdict,
    /// Why the verdict is not a good one.
    pub reason: Option<String>,
    pub findings: Vec<JudgedFinding>,
    /// The baseline's findings that were looked for and not found.
    pub gone: Vec<JudgedFinding>,
    /// The kinds that no witness looked for.
    pub not_checked: Vec<Kind>,
    /// The kinds that some witness looked for, and none was sure to see.
    pub partly_checked: Vec<Kind>,
}

impl Judgement {
    /// `sight` says how well a kind was looked for, or nothing if the kind does not apply to the trial.
    pub(super) fn new(
        (verdict, reason): (Verdict, Option<String>),
        (mut findings, mut gone): (Vec<JudgedFinding>, Vec<JudgedFinding>),
        sight: impl Fn(Kind) -> Option<Sight>,
    ) -> Judgement {
        groups::mark(&mut findings);
        let has_run = !matches!(verdict, Verdict::Skipped | Verdict::Error);
        gone.retain(|old| has_run && sight(old.kind) > Some(Sight::Blind));
        gone.iter_mut().for_each(|old| old.same_cause_as = None);
        let unfound = || Kind::VARIANTS.iter().copied().filter(|&kind| findings.iter().all(|each| each.kind != kind));
        let [not_checked, partly_checked] = [Sight::Blind, Sight::Partial]
            .map(|wanted| unfound().filter(|&kind| sight(kind) == Some(wanted)).collect());
        Judgement { verdict, reason, findings, gone, not_checked, partly_checked }
    }
}

/// Judges a comparison of two arrays that no case stands behind.
pub fn judge_comparison(findings: Vec<Finding>) -> (Verdict, Vec<JudgedFinding>) {
    let findings: Vec<_> = findings.into_iter().map(JudgedFinding::alone).collect();
    (if findings.iter().any(JudgedFinding::is_error) { Verdict::Failed } else { Verdict::Passed }, findings)
}

/// Marks the consequences and the waived findings, and puts the findings in the order of the report.
/// `tests` are those whose markers may waive a finding.
pub(super) fn resolve(declared: &Declared, tests: &[Test], findings: Vec<JudgedFinding>) -> Vec<JudgedFinding> {
    // A waiver of the very bug that a variant is there to show would leave it nothing to check.
    let waivers: Vec<_> =
        declared.allow.iter().filter(|waiver| !declared.fails.contains(&waiver.kind)).cloned().collect();
    let markers = Markers::of(tests);
    causes::resolve(findings, |finding| reason_to_waive(&waivers, finding).or_else(|| markers.reason_to_waive(finding)))
}

/// Whether a finding is the bug that a variant declares.
pub(super) fn satisfies(finding: &Finding, declared: Kind) -> bool {
    match (finding.kind, declared) {
        // To a GPU, any address that it cannot use is out of bounds.
        (Kind::OutOfBounds, Kind::HostPointer | Kind::UseAfterFree) => {
            finding.witnesses.iter().any(|witness| matches!(witness, Witness::Memcheck | Witness::Driver))
        }
        (Kind::UnwrittenOutput, Kind::Mismatch) => true,
        (found, _) => found == declared,
    }
}

/// The verdict on resolved findings, and for any but a good one a sentence that says why.
pub(super) fn decide(
    declared: &Declared,
    deny: &[Denial],
    findings: &[JudgedFinding],
    evidence: &Evidence,
) -> (Verdict, Option<String>) {
    let deciding = || findings.iter().filter(|finding| finding.counts_for_verdict());
    let is_denied = |kind| deny.contains(&Denial::Warnings) || deny.contains(&Denial::Kind(kind));
    let is_declared =
        |finding: &JudgedFinding| declared.fails.iter().chain(&declared.may).any(|&kind| satisfies(finding, kind));
    let undeclared =
        deciding().filter(|finding| (finding.is_error() || is_denied(finding.kind)) && !is_declared(finding));
    let mut undeclared: Vec<Kind> = undeclared.map(|finding| finding.kind).collect();
    undeclared.dedup();

    let is_missed = |&&kind: &&Kind| {
        evidence.coverage.is_sure_to_see(kind) && !findings.iter().any(|finding| satisfies(finding, kind))
    };
    let missed: Vec<_> = declared.fails.iter().filter(is_missed).collect();
    let is_reproduced = declared.fails.iter().any(|&kind| deciding().any(|finding| satisfies(finding, kind)));

    let (verdict, reason) = if !undeclared.is_empty() {
        let not_declared = if declared.fails.is_empty() { "" } else { ", which the variant does not declare" };
        (Verdict::Failed, format!("found {}{not_declared}", words::joined(undeclared)))
    } else if !missed.is_empty() {
        (Verdict::Failed, format!("the variant declares {}, which did not happen", words::joined(missed)))
    } else if !evidence.harness_errors.is_empty() {
        (Verdict::Error, evidence.harness_errors.join("; "))
    } else if declared.fails.is_empty() {
        return (Verdict::Passed, None);
    } else if is_reproduced {
        return (Verdict::Reproduced, None);
    } else {
        (Verdict::Skipped, format!("no witness here is sure to see {}", words::joined(&declared.fails)))
    };
    (verdict, Some(reason))
}
