//! Judges a trial of a case.

use std::collections::HashSet;
use std::sync::Arc;

use warpcheck_diagnostics::{Confidence, Finding, Kind, Scope, Sight, Witness, words};

use super::verdict::{decide, resolve, satisfies};
use super::{Absence, Evidence, JudgedFinding, Judgement, Verdict, baseline};
use crate::case::{Declared, Denial, Requirement, Trial};
use crate::engine::Engine;
use crate::sanitizer;
use crate::values::Strength;

/// What a run asks of a trial.
pub struct Policy<'a> {
    pub require: &'a [Requirement],
    pub deny: &'a [Denial],
    /// The tools of compute-sanitizer that were asked for.
    pub tools: &'a [Witness],
    /// Three of the tools flag some correct idioms. A case can waive those, and a program under `diagnose` cannot.
    pub doubts_unconfirmed_tools: bool,
    /// The trial's findings in the baseline.
    pub known: &'a [JudgedFinding],
}

/// Takes the findings out of `evidence`, and leaves the rest for the report.
pub fn judge_trial(trial: &Trial, policy: &Policy<'_>, evidence: &mut Evidence) -> Judgement {
    let declared = &trial.variant.declared;
    let has_made_up_values = has_made_up_values(declared, evidence);
    evidence.harness_errors.extend(unmet_requirements(policy, evidence));
    if policy.doubts_unconfirmed_tools {
        doubt_unconfirmed_tools(evidence);
    }
    admit_suspicions(trial, evidence);
    let limits = take_the_engines_limits(declared, evidence);
    evidence.harness_errors.extend(limits.iter().cloned());
    check_that_all_was_checked(trial, evidence);

    let mut findings: Vec<_> = evidence.findings.drain(..).map(JudgedFinding::alone).collect();
    for finding in findings.iter_mut().filter(|finding| has_made_up_values && !declared.fails.contains(&finding.kind)) {
        finding.consequence |= matches!(finding.kind, Kind::Mismatch | Kind::UnwrittenOutput);
    }
    let mut gone = Vec::new();
    let outcome = match &evidence.skipped {
        Some(reason) => (Verdict::Skipped, Some(reason.clone())),
        None => {
            findings = resolve(declared, &[], findings);
            free_unexplained_exit(declared, evidence, &mut findings);
            gone = baseline::forgive(policy.known, &mut findings, &declared.fails);
            check_that_it_finished(declared, &findings, evidence);
            decide(declared, policy.deny, &findings, evidence)
        }
    };
    // A failure's reason names only its findings, and so would not say why the run stopped.
    if outcome.0 == Verdict::Failed {
        evidence.absent.extend(limits.into_iter().map(|reason| Absence { witness: Witness::Cpu, reason }));
    }
    Judgement::new(outcome, (findings, gone), |kind| match evidence.coverage.sight(kind) {
        // A declared kind is either seen for sure or not checked.
        Sight::Complete => Some(Sight::Complete),
        _ if declared.fails.contains(&kind) => Some(Sight::Blind),
        sight => applies(kind, trial).then_some(sight),
    })
}

fn applies(kind: Kind, trial: &Trial) -> bool {
    match kind.scope() {
        Scope::AnyTrial => true,
        Scope::Buffers => !trial.is_program(),
        Scope::HostCode => trial.is_program() || trial.calls_host_code(),
    }
}

/// Where a GPU would fault or read garbage, the CPU engine carries on with zeros. Wrong values then follow from that.
fn has_made_up_values(declared: &Declared, evidence: &Evidence) -> bool {
    let is_invalid_access = |finding: &Finding| {
        matches!(finding.kind, Kind::OutOfBounds | Kind::Misaligned | Kind::UseAfterFree)
            && declared.allow.iter().all(|waiver| waiver.kind != finding.kind)
    };
    evidence.buffers_from == Some(Engine::Cpu)
        && evidence.findings.iter().chain(&evidence.suspicions).any(is_invalid_access)
}

/// A sentence for each `--require` that a trial which ran has not met.
fn unmet_requirements(policy: &Policy<'_>, evidence: &Evidence) -> Vec<String> {
    let ran = |engine| evidence.engines.contains(&engine);
    let absent = evidence.absent.iter().map(|absence| absence.witness);
    let absent_tools: Vec<_> = absent.filter(|witness| sanitizer::TOOLS.contains(witness)).collect();
    let shortfall = |requirement| match requirement {
        _ if evidence.engines.is_empty() => None,
        Requirement::Gpu | Requirement::Sanitizer if !ran(Engine::Gpu) => Some("did not run on the GPU".into()),
        Requirement::Cpu if !ran(Engine::Cpu) => Some("did not run on the CPU engine".into()),
        Requirement::Sanitizer if policy.tools.is_empty() => Some("ran with `--sanitize none`".into()),
        Requirement::Sanitizer if !absent_tools.is_empty() => {
            Some(format!("was not checked by {}", words::joined(&absent_tools)))
        }
        _ => None,
    };
    let sentence = |&required| Some(format!("`{required}` is required, and the trial {}", shortfall(required)?));
    policy.require.iter().filter_map(sentence).collect()
}

/// What only racecheck, synccheck or initcheck reports becomes a warning, if the CPU engine ran all of the program.
fn doubt_unconfirmed_tools(Evidence { findings, coverage, .. }: &mut Evidence) {
    let is_lone = |finding: &Finding| {
        matches!(finding.witnesses[..], [Witness::Racecheck | Witness::Synccheck | Witness::Initcheck])
    };
    let confirmed: Vec<_> = findings.iter().filter(|finding| !is_lone(finding)).map(|finding| finding.kind).collect();
    // Only the CPU engine sees global races, and it is sure to only in a whole run.
    if coverage.is_sure_to_see(Kind::GlobalRace) {
        // The CPU engine cannot vouch for a fault that warpcheck has no name for.
        let is_doubted = |kind| !confirmed.contains(&kind) && kind != Kind::SanitizerError;
        for finding in findings.iter_mut().filter(|finding| is_doubted(finding.kind)) {
            finding.confidence = Confidence::Likely;
            finding
                .notes
                .push("the CPU engine ran the whole program and saw no such fault, so this may be harmless".into());
        }
    }
}

/// A suspicion is reported if the variant declares it, or if the values are not known to be right.
fn admit_suspicions(trial: &Trial, evidence: &mut Evidence) {
    // A program that is compared with nothing is trusted to check its own results.
    let are_values_right = !evidence.has_found(Kind::Mismatch)
        && match trial.is_program() {
            true => ![Kind::ExitStatus, Kind::Assertion, Kind::PrintedFailure]
                .into_iter()
                .any(|kind| evidence.has_found(kind)),
            false => evidence.coverage.is_sure_to_see(Kind::Mismatch),
        };
    let is_admitted = |finding: &Finding| !are_values_right || trial.variant.declared.fails.contains(&finding.kind);
    evidence.findings.extend(evidence.suspicions.drain(..).filter(is_admitted));
}

/// Code that was still making progress at the time limit has shown no fault, unless the variant says that it has one.
fn take_the_engines_limits(declared: &Declared, evidence: &mut Evidence) -> Vec<String> {
    let is_limit = |finding: &mut Finding| finding.kind == Kind::Timeout && finding.confidence == Confidence::Likely;
    match declared.fails.contains(&Kind::Timeout) {
        true => Vec::new(),
        false => evidence.findings.extract_if(.., is_limit).map(|finding| finding.message).collect(),
    }
}

/// A trial that launched nothing, or whose file could have any length, must not pass for lack of findings.
fn check_that_all_was_checked(trial: &Trial, evidence: &mut Evidence) {
    if evidence.ran_no_kernel && !evidence.has_errors() {
        let subject = if trial.is_program() { "program" } else { "host code" };
        evidence.harness_errors.push(format!("the {subject} ran no kernel"));
    }
    let Declared { fails, allow, .. } = &trial.variant.declared;
    if fails.is_empty() && allow.iter().all(|waiver| waiver.kind != Kind::WeakCheck) {
        evidence.harness_errors.extend(evidence.unsized_files.iter().map(|name| {
            format!("nothing says how long `{name}` must be; expect it as {{ type = \"f32[n]\", values = \"...\" }}")
        }));
    }
}

/// A waiver forgives a finding, but the values that it kept from being computed are still unchecked. With a fault from
/// the baseline, they were unchecked before too.
fn check_that_it_finished(declared: &Declared, findings: &[JudgedFinding], evidence: &mut Evidence) {
    let is_as_before = findings.iter().any(|finding| finding.in_baseline && finding.is_error());
    let was_stopped = evidence.was_cut_short || findings.iter().any(|finding| finding.kind == Kind::Deadlock);
    let ended_early = evidence.engines.is_empty() || (was_stopped && !is_as_before);
    if ended_early && declared.fails.is_empty() && evidence.harness_errors.is_empty() {
        evidence.harness_errors.push("a waived finding ended it before its results could be checked".into());
    }
}

/// A failing exit status is shown under the error that probably caused it. But where that error is declared, the status
/// is all that is left to fail the trial, so it follows only if the program exited straight after a failed call.
fn free_unexplained_exit(declared: &Declared, evidence: &Evidence, findings: &mut [JudgedFinding]) {
    let is_declared =
        |finding: &JudgedFinding| declared.fails.iter().chain(&declared.may).any(|&kind| satisfies(finding, kind));
    let mut errors = findings.iter().filter(|finding| finding.counts_for_verdict() && finding.is_error());
    if evidence.went_on_to_fail && errors.all(is_declared) {
        for finding in findings.iter_mut().filter(|finding| finding.kind == Kind::ExitStatus && finding.consequence) {
            finding.consequence = is_declared(finding);
            finding.finding.help =
                Some("if the declared bug fails the program's own check, add \"exit-status\" to `may`".into());
        }
    }
}

/// Turns weak checks into findings. A trivial answer is no weakness where another trial of the variant checks that
/// buffer well, so this needs the whole suite.
pub fn raise_weak_checks<'a>(trials: impl IntoIterator<Item = (&'a Trial, &'a mut Evidence)>) {
    let trials: Vec<_> = trials.into_iter().collect();
    let mut strong = HashSet::new();
    for (trial, evidence) in &trials {
        let checks = evidence.strengths.iter().filter(|(_, strength)| matches!(strength, Strength::Strong));
        strong.extend(checks.map(|(name, _)| (Arc::as_ptr(&trial.variant), name.clone())));
    }
    for (trial, evidence) in trials {
        for (name, strength) in evidence.strengths.drain(..) {
            evidence.findings.extend(match strength {
                Strength::Trivial(_) if strong.contains(&(Arc::as_ptr(&trial.variant), name)) => None,
                other => other.into_finding(),
            });
        }
    }
}
