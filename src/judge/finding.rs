//! A finding with what the judge has decided about it.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use warpcheck_diagnostics::{Confidence, Finding, Severity};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JudgedFinding {
    #[serde(flatten)]
    pub(super) finding: Finding,
    pub(super) severity: Severity,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) consequence: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) waived: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) in_baseline: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) same_cause_as: Option<usize>,
}

/// A finding is an error only if its kind is one and its witness is certain.
pub(super) fn severity_of(finding: &Finding) -> Severity {
    match finding.confidence {
        Confidence::Certain => finding.kind.default_severity(),
        Confidence::Likely | Confidence::Suspected => Severity::Warning,
    }
}

impl JudgedFinding {
    /// Judges a finding on its own, before waivers and the trial's other findings are considered.
    pub(super) fn alone(mut finding: Finding) -> JudgedFinding {
        let consequence = std::mem::take(&mut finding.follows_earlier_fault);
        JudgedFinding {
            severity: severity_of(&finding),
            consequence,
            waived: None,
            in_baseline: false,
            same_cause_as: None,
            finding,
        }
    }

    pub fn severity(&self) -> Severity {
        self.severity
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Whether the finding follows from another one, and so decides no verdict.
    pub fn is_consequence(&self) -> bool {
        self.consequence
    }

    /// The reason given by the waiver that covers the finding.
    pub fn waived(&self) -> Option<&str> {
        self.waived.as_deref()
    }

    /// Whether it is waived because the `--baseline` report has it too.
    pub fn is_in_baseline(&self) -> bool {
        self.in_baseline
    }

    /// The index of the trial's earlier finding that seems to have the same cause, and is shown for both.
    pub fn same_cause_as(&self) -> Option<usize> {
        self.same_cause_as
    }

    pub fn counts_for_verdict(&self) -> bool {
        !self.consequence && self.waived.is_none()
    }
}

impl Deref for JudgedFinding {
    type Target = Finding;

    fn deref(&self) -> &Finding {
        &self.finding
    }
}
