//! How a command fails.

use warpcheck_diagnostics::{Finding, Kind};
use warpcheck_sim::Stop;

use crate::command::Call;
use crate::host::Gone;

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
    IllegalState = 401,
    NotReady = 600,
    IllegalAddress = 700,
    LaunchOutOfResources = 701,
    PeerAccessAlreadyEnabled = 704,
    PeerAccessNotEnabled = 705,
    Assert = 710,
    HostMemoryAlreadyRegistered = 712,
    HostMemoryNotRegistered = 713,
    MisalignedAddress = 716,
    LaunchFailure = 719,
    CooperativeLaunchTooLarge = 720,
    NotPermitted = 800,
    NotSupported = 801,
    StreamCaptureUnsupported = 900,
    StreamCaptureInvalidated = 901,
    StreamCaptureMerge = 902,
    StreamCaptureUnmatched = 903,
    StreamCaptureUnjoined = 904,
    StreamCaptureIsolation = 905,
    StreamCaptureImplicit = 906,
    CapturedEvent = 907,
    StreamCaptureWrongThread = 908,
    GraphExecUpdateFailure = 910,
    InvalidClusterSize = 912,
}

#[derive(Debug)]
pub enum Failure {
    /// The program is told, and goes on.
    Status(Status, Cause),
    /// The program cannot be checked any further, for this reason.
    Unable(String),
    /// The program cannot be checked any further, since the model lacks this.
    Unsupported(String),
    /// The call has to wait for a host function. It has changed nothing, and is to be made again.
    Blocked,
    /// A kernel never finishes.
    Stopped,
    /// The time limit has come in a launch that had too little of it to be blamed.
    OutOfTime,
    /// A kernel was still making progress at the time limit.
    TooSlow,
    /// The program has died.
    Gone,
}

/// Why a call returns an error.
#[derive(Debug)]
pub enum Cause {
    /// It completes "cudaFoo fails with cudaErrorBar: ".
    Reason(String),
    Finding(Box<Finding>),
    /// An event has shown it to the rules.
    Announced,
    /// An event has shown the rules that the call overruns the host's memory. The real runtime would not notice.
    HostOverrun,
    /// The status is an answer that correct programs get too.
    Expected,
    /// A kernel has had a fault, which the host has waited for.
    KernelFault,
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl Status {
    pub fn because<T>(self, reason: impl Into<String>) -> Outcome<T> {
        Err(Failure::Status(self, Cause::Reason(reason.into())))
    }

    pub fn with_finding<T>(self, finding: Finding) -> Outcome<T> {
        Err(Failure::Status(self, Cause::Finding(finding.into())))
    }

    /// The finding that a call returns this status.
    pub fn finding(self, call: &Call, reason: &str) -> Finding {
        call.finding(Kind::ApiError, format!("{} fails with {self}: {reason}", call.name))
    }

    pub fn with_help<T>(self, call: &Call, reason: &str, help: &str) -> Outcome<T> {
        self.with_finding(self.finding(call, reason).help(help))
    }
}

pub fn require_flags(flags: u32, known: u32) -> Outcome {
    match known {
        _ if flags & !known == 0 => Ok(()),
        0 => Status::InvalidValue.because(format!("its flags must be 0, and are {flags:#x}")),
        _ => Status::InvalidValue.because(format!("{:#x} is none of its flags", flags & !known)),
    }
}

pub fn unsupported<T>(what: impl Into<String>) -> Outcome<T> {
    Err(Failure::Unsupported(what.into()))
}

impl From<Gone> for Failure {
    fn from(_: Gone) -> Failure {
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
            Stop::Fault(_) => Failure::Stopped,
        }
    }
}
