//! Sorts a trial's findings into causes and consequences, and merges those that several witnesses saw.

use warpcheck_diagnostics::{Finding, Kind, Placement, Witness};

use super::JudgedFinding;

/// Returns the findings in the order of the report, with their consequences and waivers marked.
pub(super) fn resolve(
    mut findings: Vec<JudgedFinding>,
    reason_to_waive: impl Fn(&Finding) -> Option<String>,
) -> Vec<JudgedFinding> {
    // A GPU's tools cannot trace a fault to an earlier one, so they inherit what the CPU engine found at that line.
    let explained: Vec<_> =
        findings.iter().filter(|finding| finding.consequence && !is_from_a_gpu(finding)).cloned().collect();
    for finding in findings.iter_mut().filter(|finding| is_from_a_gpu(finding)) {
        finding.consequence |= explained.iter().any(|other| other.kind == finding.kind && finding.shares_a_line(other));
    }

    let mut findings = merge_duplicates(findings);
    for finding in &mut findings {
        finding.waived = reason_to_waive(finding);
    }
    free_unexplained_errors(&mut findings);
    let causes: Vec<_> = findings.iter().filter(|finding| finding.counts_for_verdict()).cloned().collect();
    for finding in &mut findings {
        finding.consequence |= causes.iter().any(|cause| follows(finding, cause));
    }

    // An upload that is partly unread is only a lead, which is of no use beside a cause.
    findings.retain(|each| !(each.consequence && each.kind == Kind::UnreadInput && each.witnesses == [Witness::Host]));

    let rank = |finding: &JudgedFinding| match finding.kind.placement() {
        Placement::BySeverity if finding.is_error() => 0,
        Placement::BySeverity => 1,
        Placement::AfterItsCauses => 2,
        Placement::Last => 3,
    };
    findings.sort_by_key(|finding| (!finding.counts_for_verdict(), rank(finding)));
    findings
}

/// A witness only guesses that unwritten or wrong values follow from an earlier fault. If that fault is waived or only
/// a warning, they may be a bug of their own, and so must count.
pub(super) fn free_unexplained_errors(findings: &mut [JudgedFinding]) {
    let errors = || findings.iter().filter(|each| each.is_error() && !each.consequence);
    let has_an_error = errors().next().is_some();
    let has_a_cause = errors().any(|each| !each.kind.is_symptom() && (each.waived.is_none() || each.in_baseline));
    for finding in findings.iter_mut().filter(|finding| finding.is_error()) {
        finding.consequence &= if only_tells_of_its_cause(finding.kind) { has_an_error } else { has_a_cause };
    }
}

/// Whether a consequence is only a status that tells of its cause, so that a waiver of the cause covers it too.
pub(super) fn only_tells_of_its_cause(kind: Kind) -> bool {
    matches!(kind, Kind::ApiError | Kind::LaunchFailed | Kind::ExitStatus)
}

/// Of the findings about one fault, the first that has a source line is kept, and it gains the others' witnesses.
fn merge_duplicates(mut findings: Vec<JudgedFinding>) -> Vec<JudgedFinding> {
    findings.sort_by_key(|finding| (finding.consequence, finding.kind, finding.locations.is_empty()));
    let mut merged: Vec<JudgedFinding> = Vec::new();
    for later in findings {
        match merged.iter_mut().find(|earlier| is_same_fault(earlier, &later)) {
            Some(JudgedFinding { finding: earlier, .. }) => {
                let Finding { witnesses, locations, message, mut tests, .. } = later.finding;
                tests.retain(|test| !earlier.tests.contains(test));
                earlier.tests.extend(tests);
                earlier.witnesses.extend(witnesses);
                earlier.notes.extend(locations.is_empty().then_some(message));
            }
            None => merged.push(later),
        }
    }
    merged
}

fn is_same_fault(earlier: &JudgedFinding, later: &JudgedFinding) -> bool {
    let shares_lines = later.locations.iter().all(|line| earlier.locations.iter().any(|other| other.same_line(line)));
    let is_new_witness = later.witnesses.iter().all(|witness| !earlier.witnesses.contains(witness));
    earlier.kind == later.kind
        && earlier.severity == later.severity
        && earlier.consequence == later.consequence
        && shares_lines
        && is_new_witness
}

pub(super) fn is_from_a_gpu(finding: &Finding) -> bool {
    finding.witnesses.iter().all(|witness| witness.is_gpu_tool())
}

/// Whether `finding` is a consequence of `cause`.
fn follows(finding: &JudgedFinding, cause: &JudgedFinding) -> bool {
    use Kind::*;
    let (shares_a_line, has_no_line) = (finding.shares_a_line(cause), finding.locations.is_empty());
    let is_error = cause.is_error();
    let is_in_host_code = cause.witnesses.contains(&Witness::Host) && is_error;
    let is_in_other_tests = !cause.tests.is_empty() && finding.tests.iter().any(|test| !cause.tests.contains(test));
    let is_in_same_kernel = finding.kernel.is_some() && finding.kernel == cause.kernel;
    let has_same_object = finding.object.is_some() && finding.object == cause.object;
    let cause = cause.kind;
    let is_memory_fault = matches!(cause, OutOfBounds | Misaligned | UseAfterFree | HostPointer);
    let ends_it_early = is_memory_fault || matches!(cause, Assertion | LaunchFailed | ApiError | Crash);
    match finding.kind {
        _ if is_in_other_tests => false,
        // A warning fails no trial, so an error must not hide behind one.
        _ if finding.is_error() && !is_error => false,
        OutOfBounds | UninitializedRead if cause == IndexOverflow => shares_a_line,
        OutOfBounds | UninitializedRead | Misaligned if cause == LayoutMismatch => has_same_object,
        // Threads that read a racing flag part ways.
        DivergentBarrier => {
            !finding.is_error() && is_error && is_in_same_kernel && matches!(cause, GlobalRace | SharedRace)
        }
        AtomicOrder => cause == LostAddends && shares_a_line,
        // The optimiser puts a trap in place of an operand that it knows to be invalid.
        Crash if cause == InvalidOperand => is_in_same_kernel,
        // A race comes out differently with each order of its threads.
        SameValueRace | UninitializedRead => matches!(cause, GlobalRace | SharedRace) && shares_a_line,
        Nondeterministic => matches!(cause, GlobalRace | SharedRace | StreamRace | UninitializedRead | OutOfBounds),
        ModifiedInput => cause == OutOfBounds,
        UnreadInput if finding.witnesses == [Witness::Host] => {
            is_error && !matches!(cause, ExitStatus | Mismatch | Assertion)
        }
        UnreadInput => matches!(cause, Mismatch | UnwrittenOutput),
        PrintedFailure => is_error,
        LostResult => cause == LaunchFailed && shares_a_line,
        // A program's own error check ends it early.
        Leak => ends_it_early,
        // A failed test has its own text to show.
        ExitStatus if !finding.tests.is_empty() => false,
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
