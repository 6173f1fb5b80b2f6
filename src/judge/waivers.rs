//! Which findings a waiver covers.

use std::path::Path;

use warpcheck_diagnostics::{Finding, Severity};

use super::finding::severity_of;
use crate::case::Waiver;

pub(super) fn waives(waiver: &Waiver, finding: &Finding) -> bool {
    let is_at = |(file, line): &(String, u32)| {
        finding
            .locations
            .iter()
            .any(|at| [Some(at.line), at.operand_line].contains(&Some(*line)) && Path::new(&at.file).ends_with(file))
    };
    let is_in = |part: &String| finding.kernel.as_ref().is_some_and(|kernel| kernel.contains(part));
    waiver.kind == finding.kind && waiver.at.as_ref().is_none_or(is_at) && waiver.kernel.as_ref().is_none_or(is_in)
}

/// The fault that makes a run unfit to give another trial its expected values.
pub fn first_unwaived_error<'a>(
    findings: impl IntoIterator<Item = &'a Finding>,
    waivers: &[Waiver],
) -> Option<&'a Finding> {
    let is_waived = |finding: &Finding| waivers.iter().any(|waiver| waives(waiver, finding));
    findings.into_iter().find(|finding| severity_of(finding) == Severity::Error && !is_waived(finding))
}
