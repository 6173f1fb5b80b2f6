//! Engines run plans. They produce bytes and findings, and never judge.

#[cfg(test)]
mod conformance;
pub mod cpu;
pub mod gpu;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpcheck_diagnostics::{Confidence, Ending, Finding, Kind, Witness};
pub use warpcheck_sim::Budget;

use crate::array::ElementSet;
use crate::plan::{Buffer, Call, Code, Launch, Texture};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Engine {
    Gpu,
    Cpu,
}

/// What a kernel's machine code takes, for each thread.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub registers: u32,
    /// Spills and stack.
    pub local_bytes: u32,
}

/// Why a trial cannot go on.
#[derive(Debug)]
pub enum Stop {
    /// The code under test is at fault.
    Fault(Box<Finding>),
    /// The machine or the harness is at fault.
    Unable(String),
}

impl From<Finding> for Stop {
    fn from(finding: Finding) -> Self {
        Stop::Fault(finding.into())
    }
}

/// The finding for host code that ended its process and never returned. `what` names that code.
pub fn host_code_ended(what: &str, ending: Ending) -> Finding {
    let kind = match ending {
        Ending::Exited(_) => Kind::ExitStatus,
        Ending::Signalled(_) => Kind::Crash,
        Ending::TimedOut | Ending::Flooded => Kind::Timeout,
    };
    Finding::new(Witness::Process, kind, format!("{what} {ending}"))
}

/// The finding for code that the CPU engine was still getting through at the time limit. The judge takes it for the
/// engine's limit, and not for a fault, unless the case declares a `timeout`.
pub fn too_slow(what: &str) -> Finding {
    let message = format!(
        "{what} was still making progress at the time limit on the CPU engine; use a smaller size or a GPU, or raise \
         the time limit"
    );
    Finding::new(Witness::Process, Kind::Timeout, message).with_confidence(Confidence::Likely)
}

/// Rows of device memory, which the host holds without their padding.
#[derive(Clone, Copy)]
pub struct Rows {
    pub address: u64,
    pub pitch: usize,
    pub row_bytes: usize,
}

impl Rows {
    pub fn of(buffer: &Buffer, address: u64) -> Rows {
        Rows { address, pitch: buffer.pitch, row_bytes: buffer.row_bytes() }
    }

    pub fn contiguous(address: u64) -> Rows {
        Rows { address, pitch: 1, row_bytes: 1 }
    }
}

pub trait Device {
    /// Loads a trial's code. This is the first call of each trial.
    fn load(&mut self, code: &Code, budget: Budget) -> Result<(), Stop>;

    /// Whether the device sees every access outside a buffer, and so needs no guard bands.
    fn checks_bounds(&self) -> bool {
        false
    }

    /// Returns the buffer's address. `margin` more bytes on each side belong to the allocation.
    fn allocate(&mut self, buffer: &Buffer, margin: usize) -> Result<u64, Stop>;

    /// Sets the bytes that a kernel finds in memory that nobody wrote.
    fn poison(&mut self, address: u64, length: usize, byte: u8) -> Result<(), Stop>;

    /// Like `poison`, for `length` bytes that lie in rows.
    fn poison_rows(&mut self, rows: Rows, length: usize, byte: u8) -> Result<(), Stop> {
        self.write(rows, &vec![byte; length])
    }

    fn write(&mut self, rows: Rows, bytes: &[u8]) -> Result<(), Stop>;

    fn read(&mut self, rows: Rows, bytes: &mut [u8]) -> Result<(), Stop>;

    /// Returns the handle that kernels take. The other methods number textures in the order of their creation.
    fn create_texture(&mut self, texture: &Texture) -> Result<u64, Stop>;

    fn write_texture(&mut self, texture: usize, bytes: &[u8]) -> Result<(), Stop>;

    fn read_texture(&mut self, texture: usize, bytes: &mut [u8]) -> Result<(), Stop>;

    fn resources(&self, _launch: &Launch) -> Option<Resources> {
        None
    }

    /// Returns when the kernel has finished.
    fn launch(&mut self, launch: &Launch, arguments: &mut [Vec<u8>]) -> Result<(), Stop>;

    /// Returns when the function's work has finished, and says whether host code has launched a kernel so far.
    fn call(&mut self, call: &Call, _arguments: &mut [Vec<u8>]) -> Result<bool, Stop> {
        Err(Stop::Unable(format!("the build has no host code, so `{}` cannot be called", call.name)))
    }

    /// Extends the deadline by the time that the harness took between two rounds.
    fn pause(&mut self, _time: Duration) {}

    /// Lets the device check the buffers' contents for values that must not be results, such as unwritten ones.
    fn inspect_results(&mut self) {}

    /// The elements of a buffer that nothing has read, if it tracks its reads and there are any.
    fn unread(&mut self, _buffer: &Buffer, _address: u64) -> Option<ElementSet> {
        None
    }

    /// The findings that have arisen since the last call.
    fn take_findings(&mut self) -> Vec<Finding> {
        Vec::new()
    }

    /// The kinds that a budget or an approximation has kept the device from checking completely.
    fn partly_checked(&mut self) -> Vec<Kind> {
        Vec::new()
    }

    /// Frees all that the trial made.
    fn release(&mut self) -> Result<(), Stop>;
}
