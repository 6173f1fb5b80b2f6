//! From all that the witnesses saw, and what the case declares, to one verdict.

use std::path::Path;

use serde::{Deserialize, Serialize};
use warpcheck_diagnostics::{Coverage, Finding, Kind, Severity, Witness, words};

use crate::case::{Declared, Denial, Waiver};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::VariantArray,
)]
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

#[derive(Debug, Default)]
pub struct Evidence {
    pub findings: Vec<Finding>,
    pub coverage: Coverage,
    /// Why the harness could not do all that was asked of it.
    pub harness_errors: Vec<String>,
}

impl Evidence {
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Error)
    }

    /// Puts causes first, folds what several witnesses saw, and marks consequences and waivers.
    fn settle(&mut self, waivers: &[Waiver]) {
        let explained: Vec<_> =
            self.findings.iter().filter(|finding| finding.consequence && !is_from_a_gpu(finding)).cloned().collect();
        for finding in self.findings.iter_mut().filter(|finding| is_from_a_gpu(finding)) {
            finding.consequence |=
                explained.iter().any(|other| other.kind == finding.kind && finding.shares_a_line(other));
        }
        self.findings.sort_by_key(|finding| (finding.consequence, finding.kind, finding.locations.is_empty()));
        let mut settled: Vec<Finding> = Vec::new();
        for finding in self.findings.drain(..) {
            match settled.iter_mut().find(|earlier| is_same_fault(earlier, &finding)) {
                Some(earlier) => {
                    earlier.witnesses.extend(finding.witnesses);
                    earlier.notes.extend(finding.locations.is_empty().then_some(finding.message));
                }
                None => settled.push(finding),
            }
        }
        for finding in &mut settled {
            finding.waived = waivers.iter().find(|waiver| waives(waiver, finding)).map(|waiver| waiver.reason.clone());
        }
        let causes: Vec<Finding> = settled.iter().filter(|finding| finding.counts_for_verdict()).cloned().collect();
        for finding in &mut settled {
            finding.consequence |= causes.iter().any(|cause| follows(finding, cause));
        }
        // A warning that would explain wrong values comes before them.
        let rank = |finding: &Finding| match finding.kind {
            Kind::Mismatch | Kind::ExitStatus => 2,
            Kind::SameValueRace | Kind::AtomicOrder | Kind::Leak | Kind::WeakCheck | Kind::UncheckedOutput => 3,
            _ => u8::from(finding.severity == Severity::Warning),
        };
        settled.sort_by_key(|finding| (!finding.counts_for_verdict(), rank(finding)));
        self.findings = settled;
    }
}

fn is_same_fault(earlier: &Finding, later: &Finding) -> bool {
    let shares_lines = later.locations.iter().all(|line| earlier.locations.iter().any(|other| other.same_line(line)));
    let is_new_witness = later.witnesses.iter().all(|witness| !earlier.witnesses.contains(witness));
    earlier.kind == later.kind
        && earlier.severity == later.severity
        && earlier.consequence == later.consequence
        && shares_lines
        && is_new_witness
}

pub fn waives(waiver: &Waiver, finding: &Finding) -> bool {
    let is_at = |(file, line): &(String, u32)| {
        finding.locations.iter().any(|at| at.line == *line && Path::new(&at.file).ends_with(file))
    };
    // A finding about a kernel names it before anything else.
    let is_in = |part: &String| finding.message.split('`').nth(1).is_some_and(|kernel| kernel.contains(part));
    waiver.kind == finding.kind && waiver.at.as_ref().is_none_or(is_at) && waiver.kernel.as_ref().is_none_or(is_in)
}

fn is_from_a_gpu(finding: &Finding) -> bool {
    finding.witnesses.iter().all(|witness| (Witness::Driver..Witness::Cpu).contains(witness))
}

fn follows(finding: &Finding, cause: &Finding) -> bool {
    use Kind::*;
    let (shares_a_line, has_no_line) = (finding.shares_a_line(cause), finding.locations.is_empty());
    let is_in_host_code = cause.witnesses.contains(&Witness::Host) && cause.severity == Severity::Error;
    let cause = cause.kind;
    let is_memory_fault = matches!(cause, OutOfBounds | Misaligned | UseAfterFree | HostPointer);
    let ends_it_early = is_memory_fault || matches!(cause, Assertion | LaunchFailed | ApiError | Crash);
    match finding.kind {
        // A race comes out differently with each order of its threads.
        SameValueRace | UninitializedRead => matches!(cause, GlobalRace | SharedRace) && shares_a_line,
        Nondeterministic => matches!(cause, GlobalRace | SharedRace | StreamRace | UninitializedRead | OutOfBounds),
        ModifiedInput => cause == OutOfBounds,
        LostResult => cause == LaunchFailed && shares_a_line,
        // A program's own error check ends it early.
        Leak => ends_it_early,
        ExitStatus => ends_it_early || is_in_host_code,
        // The sanitizer tells what happened, where the CPU engine tells why.
        ApiError if is_from_a_gpu(finding) => is_in_host_code && cause != ApiError && shares_a_line,
        OutOfBounds if is_from_a_gpu(finding) => matches!(cause, HostPointer | UseAfterFree) && shares_a_line,
        UseAfterFree | InvalidFree if is_from_a_gpu(finding) => cause == StreamRace && has_no_line,
        Crash if is_in_host_code && cause != Crash => shares_a_line || has_no_line || cause == HostOverrun,
        // The driver reports some memory faults only as a failed kernel.
        Crash => is_memory_fault && finding.witnesses == [Witness::Driver],
        _ => false,
    }
}

fn satisfies(finding: &Finding, declared: Kind) -> bool {
    match (finding.kind, declared) {
        // To a GPU, any address that it cannot use is out of bounds.
        (Kind::OutOfBounds, Kind::HostPointer | Kind::UseAfterFree) => {
            finding.witnesses.iter().any(|witness| matches!(witness, Witness::Memcheck | Witness::Driver))
        }
        (Kind::UnwrittenOutput, Kind::Mismatch) => true,
        (found, _) => found == declared,
    }
}

/// The verdict, and for any but a good one a sentence that says why.
pub fn decide(declared: &Declared, deny: &[Denial], evidence: &mut Evidence) -> (Verdict, Option<String>) {
    // A waiver of the very bug that a variant is there to show would leave it nothing to check.
    let waivers: Vec<_> =
        declared.allow.iter().filter(|waiver| !declared.fails.contains(&waiver.kind)).cloned().collect();
    evidence.settle(&waivers);
    let deciding = || evidence.findings.iter().filter(|finding| finding.counts_for_verdict());
    let is_denied = |kind| deny.contains(&Denial::Warnings) || deny.contains(&Denial::Kind(kind));
    let is_declared =
        |finding: &Finding| declared.fails.iter().chain(&declared.may).any(|&kind| satisfies(finding, kind));
    let undeclared = deciding()
        .filter(|finding| (finding.severity == Severity::Error || is_denied(finding.kind)) && !is_declared(finding));
    let mut undeclared: Vec<Kind> = undeclared.map(|finding| finding.kind).collect();
    undeclared.dedup();

    let is_missed = |&&kind: &&Kind| {
        evidence.coverage.is_sure_to_see(kind) && !evidence.findings.iter().any(|finding| satisfies(finding, kind))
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
