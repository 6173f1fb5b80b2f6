//! Judges a command that `warpcheck sanitize` ran, which has no case.

use warpcheck_diagnostics::{Coverage, Kind, Note, Scope, Sight, Witness};

use super::verdict::{decide, resolve};
use super::waivers::waives;
use super::{Evidence, JudgedFinding, Judgement, Policy, baseline};
use crate::case::{Declared, Waiver};
use crate::frameworks::Test;
use crate::process::interrupt;

/// Whether `tool` found a fault that destroys the CUDA context. Even if the fault is waived and the command does not
/// mind, the command's later kernels have not run.
pub fn ended_the_context(tool: Witness, evidence: &Evidence) -> bool {
    use Kind::*;
    let is_fatal = |kind| matches!(kind, OutOfBounds | Misaligned | UseAfterFree | Assertion | Crash);
    evidence.findings.iter().any(|finding| finding.witnesses == [tool] && is_fatal(finding.kind))
}

/// Takes the findings out of `evidence`, and leaves the rest for the report.
pub fn judge_command(waivers: &[Waiver], tests: &[Test], policy: &Policy<'_>, evidence: &mut Evidence) -> Judgement {
    if interrupt::is_requested() {
        // How a command ends while it is being killed says nothing about the command.
        evidence.findings.retain(|finding| finding.witnesses != [Witness::Process]);
        (evidence.harness_errors, evidence.early_endings) = (vec![interrupt::REASON.into()], Vec::new());
    }
    let declared = Declared { allow: waivers.to_vec(), ..Declared::default() };
    let mut findings = resolve(&declared, tests, evidence.findings.drain(..).map(JudgedFinding::alone).collect());
    let gone = baseline::forgive(policy.known, &mut findings, &[]);
    if !findings.iter().any(|finding| finding.in_baseline && finding.is_error()) {
        evidence.harness_errors.append(&mut evidence.early_endings);
    }
    Judgement::new(decide(&declared, policy.deny, &findings, evidence), (findings, gone), |kind| match kind {
        _ if kind.scope() == Scope::Buffers => None,
        Kind::CompileError | Kind::UnusedName => None,
        // Pools and libraries keep memory on purpose, so leaks are not looked for.
        Kind::Leak => Some(Sight::Blind),
        _ => Some(evidence.coverage.sight(kind)),
    })
}

/// A note for each waiver whose kind was looked for, and that covers none of the findings.
pub fn stale_waivers(waivers: &[Waiver], findings: &[JudgedFinding], coverage: &Coverage) -> Vec<Note> {
    let is_stale = |waiver: &&Waiver| {
        coverage.sight(waiver.kind) != Sight::Blind && !findings.iter().any(|finding| waives(waiver, finding))
    };
    let note = |waiver: &Waiver| Note {
        message: format!("the waiver of {} matches nothing here: {}", waiver.kind, waiver.reason),
        location: None,
    };
    waivers.iter().filter(is_stale).map(note).collect()
}
