//! The CPU engine as the device of a case that calls host functions.

use std::time::Duration;

use warpcheck_cuda::{BufferMemory, CallError, Job, Launchers};
use warpcheck_diagnostics::{Finding, Kind, Witness};

use super::buffers::{self, Buffers};
use crate::array::ElementSet;
use crate::case::Memory;
use crate::engine::{self, Budget, Device, Rows, Stop};
use crate::plan::{Buffer, Call, Code, Launch, Texture};

pub struct CpuWithHostCode<'a> {
    launchers: Launchers<'a>,
    buffers: Buffers,
    time_limit: Duration,
    /// Those of the case's own launches, and of its results.
    findings: Vec<Finding>,
}

/// `running` names the host code that the error came from.
fn convert(error: CallError, running: &str) -> Stop {
    match error {
        CallError::Fault(finding) => Stop::Fault(finding),
        CallError::Ended(ending, at) => engine::host_code_ended(running, ending).at(at).into(),
        CallError::TooSlow => engine::too_slow(running).into(),
        CallError::Returned(reason) | CallError::Unable(reason) => Stop::Unable(reason),
    }
}

impl From<CallError> for Stop {
    fn from(error: CallError) -> Stop {
        convert(error, "the host code")
    }
}

impl<'a> CpuWithHostCode<'a> {
    pub fn spawn(job: &'a Job) -> Result<Self, Stop> {
        Ok(CpuWithHostCode {
            launchers: Launchers::spawn(job)?,
            buffers: Buffers::default(),
            time_limit: job.budget.time,
            findings: Vec::new(),
        })
    }
}

impl Device for CpuWithHostCode<'_> {
    fn load(&mut self, _: &Code, _: Budget) -> Result<(), Stop> {
        self.launchers.start_up().map_err(|error| convert(error, "the host code's start-up"))
    }

    fn checks_bounds(&self) -> bool {
        true
    }

    fn allocate(&mut self, buffer: &Buffer, _margin: usize) -> Result<u64, Stop> {
        let id = self.buffers.allocate(self.launchers.simulator(), buffer)?;
        let memory = match buffer.memory {
            Memory::Device => BufferMemory::Device,
            Memory::Pitched => BufferMemory::Pitched {
                pitch: buffer.pitch as u64,
                row_bytes: buffer.row_bytes() as u64,
                rows: buffer.rows() as u64,
            },
            Memory::Managed => BufferMemory::Managed,
            Memory::Pinned => BufferMemory::Pinned,
            Memory::Symbol => BufferMemory::Variable,
        };
        self.launchers.add_buffer(id, format!("`{}`", buffer.name), memory)?;
        Ok(self.launchers.simulator().addresses(id).start)
    }

    fn poison(&mut self, address: u64, length: usize, byte: u8) -> Result<(), Stop> {
        self.poison_rows(Rows::contiguous(address), length, byte)
    }

    fn poison_rows(&mut self, rows: Rows, length: usize, byte: u8) -> Result<(), Stop> {
        buffers::poison(self.launchers.simulator(), rows, length, byte)?;
        Ok(self.launchers.share(rows.address)?)
    }

    fn write(&mut self, rows: Rows, bytes: &[u8]) -> Result<(), Stop> {
        buffers::write(self.launchers.simulator(), rows, bytes)?;
        Ok(self.launchers.share(rows.address)?)
    }

    fn read(&mut self, rows: Rows, bytes: &mut [u8]) -> Result<(), Stop> {
        if !self.launchers.is_live(rows.address) {
            return Err(Finding::new(
                Witness::Host,
                Kind::InvalidFree,
                "the host code frees one of the case's buffers",
            )
            .into());
        }
        buffers::read(self.launchers.simulator(), rows, bytes)
    }

    fn create_texture(&mut self, texture: &Texture) -> Result<u64, Stop> {
        self.buffers.create_texture(self.launchers.simulator(), texture)
    }

    fn write_texture(&mut self, texture: usize, bytes: &[u8]) -> Result<(), Stop> {
        buffers::write(self.launchers.simulator(), self.buffers.texels(texture), bytes)
    }

    fn read_texture(&mut self, texture: usize, bytes: &mut [u8]) -> Result<(), Stop> {
        buffers::read(self.launchers.simulator(), self.buffers.texels(texture), bytes)
    }

    fn launch(&mut self, launch: &Launch, arguments: &mut [Vec<u8>]) -> Result<(), Stop> {
        super::run_launch(self.launchers.simulator(), launch, arguments, (false, self.time_limit), &mut self.findings)?;
        Ok(self.launchers.share_all()?)
    }

    fn call(&mut self, call: &Call, arguments: &mut [Vec<u8>]) -> Result<bool, Stop> {
        self.launchers.call(&call.name, call.number, arguments).map_err(|error| match error {
            CallError::Returned(status) => call.failed(Witness::Host, &status).into(),
            other => convert(other, &format!("`{}`", call.name)),
        })
    }

    fn pause(&mut self, time: Duration) {
        self.launchers.extend_deadline(time);
    }

    fn inspect_results(&mut self) {
        self.findings.extend(self.buffers.tainted_results(self.launchers.simulator()));
    }

    fn unread(&mut self, buffer: &Buffer, address: u64) -> Option<ElementSet> {
        buffers::unread(self.launchers.simulator(), buffer, address)
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        self.launchers.take_findings().into_iter().chain(self.findings.drain(..)).collect()
    }

    fn partly_checked(&mut self) -> Vec<Kind> {
        [self.launchers.simulator().partly_checked(), &self.launchers.partly_checked()].concat()
    }

    fn release(&mut self) -> Result<(), Stop> {
        self.launchers.finish();
        Ok(())
    }
}
