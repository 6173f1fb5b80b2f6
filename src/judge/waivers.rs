//! Which findings a waiver covers.

use std::collections::HashMap;
use std::path::Path;

use warpcheck_diagnostics::{Finding, Severity};

use super::finding::severity_of;
use crate::case::Waiver;
use crate::frameworks::Test;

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

pub(super) fn reason_to_waive(waivers: &[Waiver], finding: &Finding) -> Option<String> {
    waivers.iter().find(|waiver| waives(waiver, finding)).map(|waiver| waiver.reason.clone())
}

/// The waivers in the markers of each test, by its name.
pub(super) struct Markers<'a>(HashMap<&'a String, &'a [Waiver]>);

impl Markers<'_> {
    pub fn of(tests: &[Test]) -> Markers<'_> {
        Markers(tests.iter().map(|test| (&test.name, &test.waivers[..])).collect())
    }

    /// A finding is waived if every test that has it waives it.
    pub fn reason_to_waive(&self, finding: &Finding) -> Option<String> {
        let reasons = finding.tests.iter().map(|name| reason_to_waive(self.0.get(name)?, finding));
        reasons.collect::<Option<Vec<_>>>()?.pop()
    }
}

/// The fault that makes a run unfit to give another trial its expected values.
pub fn first_unwaived_error<'a>(
    findings: impl IntoIterator<Item = &'a Finding>,
    waivers: &[Waiver],
) -> Option<&'a Finding> {
    let is_waived = |finding: &Finding| waivers.iter().any(|waiver| waives(waiver, finding));
    findings.into_iter().find(|finding| severity_of(finding) == Severity::Error && !is_waived(finding))
}
