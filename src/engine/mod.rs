//! Engines run plans. They produce bytes and findings, and never judge.

pub mod gpu;
mod limits;

use serde::{Deserialize, Serialize};

use crate::finding::Finding;
use crate::plan::{Buffer, Code, Launch, Texture};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Engine {
    Gpu,
}

/// Why a trial cannot go on.
#[derive(Debug)]
pub enum Stop {
    /// The code under test is at fault.
    Fault(Box<Finding>),
    /// The machine or the harness is.
    Unable(String),
}

impl From<Finding> for Stop {
    fn from(finding: Finding) -> Self {
        Stop::Fault(finding.into())
    }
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
    /// Comes first in each trial.
    fn load(&mut self, code: &Code) -> Result<(), Stop>;

    /// Returns the buffer's address. `margin` more bytes on each side belong to the allocation.
    fn allocate(&mut self, buffer: &Buffer, margin: usize) -> Result<u64, Stop>;

    /// Sets the bytes that a kernel finds in memory that nobody wrote.
    fn poison(&mut self, address: u64, length: usize, byte: u8) -> Result<(), Stop>;

    fn write(&mut self, rows: Rows, bytes: &[u8]) -> Result<(), Stop>;

    fn read(&mut self, rows: Rows, bytes: &mut [u8]) -> Result<(), Stop>;

    /// Returns the handle that kernels take. The other methods number textures in the order of their creation.
    fn create_texture(&mut self, texture: &Texture) -> Result<u64, Stop>;

    fn write_texture(&mut self, texture: usize, bytes: &[u8]) -> Result<(), Stop>;

    fn read_texture(&mut self, texture: usize, bytes: &mut [u8]) -> Result<(), Stop>;

    /// Returns when the kernel has finished.
    fn launch(&mut self, launch: &Launch, arguments: &mut [Vec<u8>]) -> Result<(), Stop>;

    /// Frees all that the trial made.
    fn release(&mut self) -> Result<(), Stop>;
}
