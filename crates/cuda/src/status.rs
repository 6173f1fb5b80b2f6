//! How a call fails.

use std::io;

use super::Runtime;
use warpcheck_diagnostics::Witness;
use warpcheck_diagnostics::{Finding, Kind};
use warpcheck_sim::Stop;

/// `cudaError_t`, less `cudaSuccess`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::FromRepr)]
#[strum(prefix = "cudaError")]
pub enum Status {
    InvalidValue = 1,
    MemoryAllocation = 2,
    InvalidConfiguration = 9,
    InvalidPitchValue = 12,
    InvalidSymbol = 13,
    InvalidChannelDescriptor = 20,
    InvalidMemcpyDirection = 21,
    InvalidFilterSetting = 26,
    InvalidNormSetting = 27,
    InvalidDevice = 101,
    UnsupportedLimit = 215,
    PeerAccessUnsupported = 217,
    InvalidResourceHandle = 400,
    IllegalAddress = 700,
    LaunchOutOfResources = 701,
    Assert = 710,
    HostMemoryAlreadyRegistered = 712,
    HostMemoryNotRegistered = 713,
    MisalignedAddress = 716,
    LaunchFailure = 719,
    CooperativeLaunchTooLarge = 720,
}

pub enum Failure {
    /// The program is told, and goes on.
    Status(Status),
    /// The program cannot be checked any further.
    Unable(String),
    /// A kernel never finishes.
    Stopped,
    /// The time limit has come in a launch that had too little of it to be blamed.
    OutOfTime,
    /// The program has died.
    Gone,
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl From<io::Error> for Failure {
    fn from(_: io::Error) -> Failure {
        Failure::Gone
    }
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Failure {
        match stop {
            Stop::Unable(reason) | Stop::Refused(reason) => Failure::Unable(reason),
            Stop::Malformed { problem, at } => {
                Failure::Unable(format!("the CPU engine cannot read line {} of the compiler's PTX: {problem}", at.line))
            }
            Stop::Fault(finding) => Failure::Unable(finding.message),
        }
    }
}

impl Runtime<'_> {
    /// At the line of the call that is being served.
    pub(super) fn finding(&mut self, kind: Kind, message: impl Into<String>) -> Finding {
        Finding::new(Witness::Host, kind, message).at(self.sites.line_and_caller(&self.call.site))
    }

    /// Once for each line.
    pub(super) fn report(&mut self, finding: Finding) {
        self.log.report(finding.locations.iter().map(|at| (at.file.clone(), at.line)).collect::<Vec<_>>(), finding);
    }

    pub(super) fn api_error(&mut self, status: Status, reason: &str) -> Finding {
        self.finding(Kind::ApiError, format!("{} fails with {status}: {reason}", self.call.name))
    }

    pub(super) fn refuse<T>(&mut self, status: Status, reason: impl AsRef<str>) -> Outcome<T> {
        let finding = self.api_error(status, reason.as_ref());
        self.fail(status, finding)
    }

    /// A finding of another kind is the cause, and the failed call is its consequence.
    pub(super) fn fail<T>(&mut self, status: Status, finding: Finding) -> Outcome<T> {
        if !matches!(finding.kind, Kind::ApiError | Kind::LaunchFailed) {
            let error = self.finding(Kind::ApiError, format!("{} fails with {status}", self.call.name));
            self.report(error.after_earlier_fault(true));
        }
        self.report(finding);
        self.has_failed_a_call = true;
        Err(Failure::Status(status))
    }

    pub(super) fn unsupported<T>(&mut self, what: &str) -> Outcome<T> {
        let place = self.sites.line(&self.call.site).map(|at| format!(" ({}:{})", at.file, at.line));
        Err(Failure::Unable(format!(
            "the CPU engine does not support {what}{}; run it on a GPU",
            place.unwrap_or_default()
        )))
    }
}
