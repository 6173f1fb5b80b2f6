//! Which of one run's findings count. A trial may run on both engines, with `-G`, and under a second poison.

use warpcheck_diagnostics::{Confidence, Finding, Kind, Severity, Witness};

use super::finding::severity_of;
use crate::plan::{Buffer, Check, Data};
use crate::values::Diff;

const ONLY_UNOPTIMIZED: &str =
    "only the run built with -G shows this; the optimiser has erased it, or an earlier fault hides it";

/// Beside a GPU, the GPU says whether the code is valid and finishes in time. If the CPU engine stopped for either
/// reason, this removes that finding, and the engine counts as absent.
pub fn take_finding_left_to_the_gpu(findings: &mut Vec<Finding>) -> Option<Finding> {
    let position = findings.iter().position(|finding| matches!(finding.kind, Kind::Timeout | Kind::CompileError))?;
    Some(findings.remove(position))
}

/// Beside a GPU, only the GPU says whether a program finishes in time. Returns whether there was a timeout to drop.
pub fn drop_timeouts_beside_a_gpu(findings: &mut Vec<Finding>) -> bool {
    findings.extract_if(.., |finding| finding.kind == Kind::Timeout).count() > 0
}

/// The CPU engine warns of a buffer that comes out differently under two schedules. That is no fault in a scratch
/// buffer. Where every element has one right value, one of the two results is wrong.
pub fn weigh_order_dependence(findings: &mut Vec<Finding>, data: &Data, outputs: &[Diff]) {
    let is_wholly_checked =
        |buffer: &Buffer| outputs.iter().any(|diff| diff.name == buffer.name && diff.checked == diff.elements);
    findings.retain_mut(|finding| {
        let is_about = |(buffer, _): &(&Buffer, &Check)| finding.object.as_ref() == Some(&buffer.name);
        match data.buffers.iter().zip(&data.checks).find(is_about).filter(|_| finding.kind == Kind::Nondeterministic) {
            Some((buffer, _)) if buffer.is_scratch => return false,
            Some((buffer, Check::Equals(_, None))) if !buffer.ty.element.is_float() && is_wholly_checked(buffer) => {
                finding.confidence = Confidence::Certain;
                finding.help = Some("the case expects one result, so make the kernel give it in any order".into());
            }
            _ => {}
        }
        true
    });
}

/// A failed assertion in host code ends in an abort, which is no second fault.
pub fn drop_abort_of_assertion(findings: &mut Vec<Finding>) {
    findings.retain(|finding| finding.kind != Kind::Crash);
}

/// The findings of a GPU's second run that the first run has not reported already.
///
/// A write of the very bytes of the first poison shows only under the second, and a fault may need the second too.
pub fn new_in_second_run(findings: Vec<Finding>, was_first_clean: bool) -> impl Iterator<Item = Finding> {
    let is_new = move |finding: &Finding| was_first_clean || finding.witnesses != [Witness::Guards];
    findings
        .into_iter()
        .filter(is_new)
        .map(|finding| finding.note("this was in the second run, under different poison"))
}

/// The findings of a program's optimised run, and those of its `-G` run that are about other faults.
///
/// The host rules look back over a whole program, so their findings count only if the `-G` run reached its end.
pub fn merge_unoptimized(mut findings: Vec<Finding>, unoptimized: Vec<Finding>, has_finished: bool) -> Vec<Finding> {
    let is_new = |finding: &Finding| {
        finding.confidence != Confidence::Suspected
            && !finding.follows_earlier_fault
            && finding.kind != Kind::Timeout
            && (has_finished || finding.witnesses == [Witness::Cpu])
            && !findings.iter().any(|known| covers(known, finding))
    };
    let new: Vec<_> = unoptimized.into_iter().filter(is_new).collect();
    let attributed = |finding| Finding { witnesses: vec![Witness::Unoptimized], ..finding }.note(ONLY_UNOPTIMIZED);
    findings.extend(new.into_iter().map(attributed));
    findings
}

/// Whether `known` reports the fault of `new`, and at least as severely.
fn covers(known: &Finding, new: &Finding) -> bool {
    let context =
        |finding: &Finding| finding.locations.iter().filter(|at| at.context).map(|at| at.line).collect::<Vec<_>>();
    // The optimiser moves lines, so the same allocation and launch also count as the same place.
    let is_at_same_place = new.shares_a_line(known) || (!context(new).is_empty() && context(new) == context(known));
    let is_as_severe_there = match severity_of(new) {
        Severity::Warning => true,
        Severity::Error => severity_of(known) == Severity::Error && is_at_same_place,
    };
    known.kind == new.kind && known.confidence != Confidence::Suspected && is_as_severe_there
}
