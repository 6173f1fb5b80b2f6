//! Judges the tests of a suite, from the findings of the whole command.

use warpcheck_diagnostics::{Finding, Kind};

use super::verdict::decide;
use super::waivers::reason_to_waive;
use super::{Evidence, JudgedFinding, Verdict, causes, groups};
use crate::case::{Declared, Denial};
use crate::frameworks::{Outcome, Test};

/// How a command has ended follows from the failures of its tests, if it has exited by itself.
pub fn after_failed_tests(ending: Finding, failures: &[Finding]) -> Finding {
    let follows = ending.kind == Kind::ExitStatus && !failures.is_empty();
    ending.after_earlier_fault(follows)
}

/// `findings` are those of the whole command that name the test, and `refusal` says why it was not checked.
pub fn judge_test(
    test: &Test,
    mut findings: Vec<JudgedFinding>,
    deny: &[Denial],
    refusal: Option<String>,
) -> (Verdict, Option<String>, Vec<JudgedFinding>) {
    for finding in &mut findings {
        finding.waived = finding.waived.take().or_else(|| reason_to_waive(&test.waivers, finding));
    }
    // What caused it may have been in another test.
    if !findings.iter().any(|finding| finding.is_error() && !finding.consequence) {
        findings.iter_mut().for_each(|finding| finding.consequence = false);
    }
    causes::free_unexplained_errors(&mut findings);
    groups::mark(&mut findings);
    let evidence = Evidence { harness_errors: refusal.into_iter().collect(), ..Evidence::default() };
    let is_reported = findings.iter().any(|finding| finding.kind == Kind::ExitStatus);
    let (verdict, reason) = match (decide(&Declared::default(), deny, &findings, &evidence), &test.outcome) {
        ((Verdict::Passed, _), Outcome::Skipped(reason)) => (Verdict::Skipped, Some(reason.clone())),
        ((Verdict::Passed, _), Outcome::Failed(_) | Outcome::Unfinished) if !is_reported => {
            (Verdict::Skipped, Some("it did not pass, and the command has not failed for that".into()))
        }
        (decided, _) => decided,
    };
    (verdict, reason, findings)
}
