//! Groups the findings that seem to have one cause, such as every access behind one missing guard.
//!
//! A group only shortens what is shown. Each finding in it still counts for the verdict, and needs its own waiver.

use warpcheck_diagnostics::{Finding, Kind};

use super::JudgedFinding;

/// The findings must be in their final order.
pub(super) fn mark(findings: &mut [JudgedFinding]) {
    for later in 0..findings.len() {
        let cause = (0..later).find(|&earlier| has_same_cause(&findings[earlier], &findings[later]));
        findings[later].same_cause_as = cause.map(|earlier| findings[earlier].same_cause_as.unwrap_or(earlier));
    }
}

fn is_race(kind: Kind) -> bool {
    matches!(kind, Kind::GlobalRace | Kind::SharedRace | Kind::SameValueRace)
}

fn threads(finding: &Finding) -> impl Iterator<Item = ([u32; 3], [u32; 3])> {
    finding.accesses.iter().filter_map(|access| access.thread.zip(access.block))
}

fn has_same_cause(earlier: &JudgedFinding, later: &JudgedFinding) -> bool {
    // An error must not hide behind a warning.
    let are_alike = earlier.kernel == later.kernel
        && (earlier.is_error() || !later.is_error())
        && !(earlier.consequence || later.consequence)
        && earlier.waived == later.waived;
    let is_in_kernel = earlier.kernel.is_some();
    let has_same_object = earlier.object.is_some() && earlier.object == later.object;
    let has_same_threads = || threads(later).next().is_some() && threads(earlier).eq(threads(later));
    are_alike
        && match (earlier.kind, later.kind) {
            // A thread that no guard stops strays in every buffer, and may land on its neighbours' elements.
            (Kind::OutOfBounds, Kind::OutOfBounds) if is_in_kernel => {
                earlier.shares_a_line(later) || has_same_object || has_same_threads()
            }
            (Kind::OutOfBounds, Kind::GlobalRace | Kind::SameValueRace | Kind::UninitializedRead) if is_in_kernel => {
                earlier.shares_a_line(later) && has_same_object
            }
            // One missing barrier races on many pairs of lines. racecheck does not say on which array.
            (first, second) if is_race(first) && is_race(second) && is_in_kernel => {
                let is_unnamed = first == second && (earlier.object.is_none() || later.object.is_none());
                earlier.shares_a_line(later) || has_same_object || has_same_threads() || is_unnamed
            }
            (Kind::UninitializedRead | Kind::Misaligned, kind) if kind == earlier.kind => {
                earlier.shares_a_line(later) || (has_same_object && is_in_kernel)
            }
            (first, second) => first == second && earlier.message == later.message,
        }
}
