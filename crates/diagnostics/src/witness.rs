//! Everything that raises findings.

use serde::{Deserialize, Serialize};
use strum::Display;

/// Reports list witnesses in this order, and nothing else depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Witness {
    Compiler,
    /// How the process that ran the code ended.
    Process,
    /// The comparison with expected values.
    Values,
    /// Poisoned outputs, and poisoned bands around each buffer.
    Guards,
    /// A second run on the GPU, under different poison.
    Repeat,
    /// The errors that the GPU's driver returns.
    Driver,
    Memcheck,
    Racecheck,
    Synccheck,
    Initcheck,
    /// The CPU engine's checkers.
    Cpu,
    /// The rules for a program's host code, in the CPU engine's runtime.
    Host,
    /// A program's second run on the CPU engine, built with `-G`. It adds findings, but no coverage.
    Unoptimized,
}

/// How well a kind of fault is seen, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sight {
    Blind,
    Partial,
    Complete,
}

impl Witness {
    /// Whether the witness is the GPU's driver or one of compute-sanitizer's tools.
    pub fn is_gpu_tool(self) -> bool {
        use Witness::*;
        matches!(self, Driver | Memcheck | Racecheck | Synccheck | Initcheck)
    }

    /// Whether the witness checks more than that the code builds and ends well. Summaries name only these.
    pub fn is_checker(self) -> bool {
        !matches!(self, Witness::Compiler | Witness::Process)
    }
}
