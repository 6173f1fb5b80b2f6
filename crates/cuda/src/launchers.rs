//! Host code that runs one function at a time, on request.
//!
//! The host code is a program whose `main` only asks which call to make next. While it waits for the answer, the
//! caller sets up and reads its buffers in the simulator directly.

use std::collections::HashSet;
use std::process::Child;
use std::time::{Duration, Instant};
use warpcheck_sim::AllocationId;

use warpcheck_diagnostics::{Confidence, Ending, Finding, Kind, Location};
use warpcheck_sim::Simulator;

use super::Runtime;
use super::blocks::{Home, Rows};
use super::job::{Conclusion, Job};
use super::log::Log;
use super::sites::Site;
use super::status::{Failure, Outcome, Status};

pub struct Launchers<'a> {
    runtime: Runtime<'a>,
    program: Child,
    /// The allocations that are the caller's buffers.
    buffers: Vec<AllocationId>,
    /// The log's findings that have been handed over. A surer one may take the number of another.
    taken: HashSet<(usize, Confidence)>,
}

/// The kind of memory that host code takes one of the caller's buffers for.
#[derive(Clone, Copy)]
pub enum BufferMemory {
    Device,
    Pitched { pitch: u64, row_bytes: u64, rows: u64 },
    Managed,
    Pinned,
    Variable,
}

/// Why host code did not return with success.
pub enum CallError {
    /// A kernel has had a fault that ends it.
    Fault(Box<Finding>),
    /// The function returned this error, although none of its CUDA calls failed.
    Returned(String),
    /// The program has ended, at this line.
    Ended(Ending, Option<Location>),
    Unable(String),
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> CallError {
        CallError::Unable(if let Failure::Unable(reason) = failure { reason } else { "the host code has gone".into() })
    }
}

impl<'a> Launchers<'a> {
    pub fn spawn(job: &'a Job) -> Result<Self, CallError> {
        let started = Runtime::start(job, Log::default());
        let (runtime, program) =
            started.map_err(|cause| CallError::Unable(format!("cannot start the host code: {cause}")))?;
        Ok(Launchers { runtime, program, buffers: Vec::new(), taken: HashSet::new() })
    }

    /// Loads the modules, and runs the program until it asks for its first call.
    pub fn start_up(&mut self) -> Result<(), CallError> {
        let loaded = self.runtime.load_modules();
        self.resume(loaded)
    }

    /// It has the time that is left of the job's.
    pub fn simulator(&mut self) -> &mut Simulator {
        self.runtime.simulator.set_time_left(self.runtime.deadline.saturating_duration_since(Instant::now()));
        &mut self.runtime.simulator
    }

    /// Makes an allocation of the simulator's known to the host code.
    pub fn add_buffer(&mut self, id: AllocationId, name: String, memory: BufferMemory) -> Result<(), CallError> {
        let runtime = &mut self.runtime;
        let home = match memory {
            BufferMemory::Device | BufferMemory::Pitched { .. } => Home::Device,
            BufferMemory::Managed => Home::Managed,
            BufferMemory::Pinned => Home::Pinned,
            BufferMemory::Variable => Home::Variable,
        };
        let block = runtime.add_block(id, name, home);
        (block.made_at, block.is_users) = (Site::default(), false);
        if let BufferMemory::Pitched { pitch, row_bytes, rows } = memory {
            block.rows = Some(Rows { pitch, row_bytes, count: rows });
        }
        let (addresses, length) = (block.addresses.clone(), block.length());
        if home.is_shared_with_host() && !runtime.wire.map(&addresses, 0).map_err(Failure::from)? {
            return Err(CallError::Unable(format!("this machine cannot give the host code {length} bytes")));
        }
        runtime.live_bytes += length;
        self.buffers.push(id);
        Ok(())
    }

    /// Whether the address is in memory that the host code has not freed.
    pub fn is_live(&self, address: u64) -> bool {
        self.runtime.live_block_at(address).is_some()
    }

    /// Gives the program what the simulator holds in the buffer at this address, if the host can touch it.
    pub fn share(&mut self, address: u64) -> Result<(), CallError> {
        if let Some(id) = self.runtime.shared_block_at(address) {
            self.runtime.write_back(id, &(0..self.runtime.blocks[&id].length()).into())?;
        }
        Ok(())
    }

    pub fn share_all(&mut self) -> Result<(), CallError> {
        let starts: Vec<_> = self.buffers.iter().map(|id| self.runtime.blocks[id].origin).collect();
        starts.into_iter().try_for_each(|address| self.share(address))
    }

    /// Runs the function with this number, and waits for its work. Says whether any call has launched a kernel.
    pub fn call(&mut self, name: &str, number: usize, arguments: &[Vec<u8>]) -> Result<bool, CallError> {
        let sent = self.send(name, number, arguments);
        self.resume(sent)?;
        let runtime = &mut self.runtime;
        let returned = runtime.call.words[0] as i32;
        runtime.flush_until(&runtime.order.everything())?;
        if runtime.fault.is_some() {
            return Err(self.fatal());
        } else if returned != 0 && !runtime.has_failed_a_call {
            let known = Status::from_repr(returned as usize);
            return Err(CallError::Returned(known.map_or(format!("error {returned}"), |known| known.to_string())));
        }
        self.gather().map(|()| self.runtime.code.launches > 0)
    }

    pub fn extend_deadline(&mut self, time: Duration) {
        self.runtime.deadline += time;
    }

    /// Those that have arisen since the last call.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        let logged = self.runtime.log.findings().enumerate();
        logged
            .filter(|(number, finding)| self.taken.insert((*number, finding.confidence)))
            .map(|(_, finding)| finding.clone())
            .collect()
    }

    /// Applies the rules for a program's end. The caller has read its buffers, and they are not the host code's to free.
    pub fn finish(&mut self) {
        for &id in &self.buffers {
            let block = self.runtime.block(id);
            block.usage.note_host_read(&Site::default(), u64::MAX);
            block.freed_at = Some(Site::default());
        }
        self.runtime.conclude(&Conclusion::Ended(Ending::SUCCESS, None));
    }

    /// Serves the program until it asks for its next call.
    fn resume(&mut self, outcome: Outcome) -> Result<(), CallError> {
        match self.runtime.run(&mut self.program, outcome).map_err(Failure::from)? {
            None => Ok(()),
            Some(Conclusion::Unable(reason)) => Err(CallError::Unable(reason)),
            Some(Conclusion::Stopped) => Err(self.fatal()),
            Some(Conclusion::Ended(ending, at)) => Err(CallError::Ended(ending, at)),
        }
    }

    /// The finding that has ended a kernel.
    fn fatal(&mut self) -> CallError {
        let ends_it =
            |kind| matches!(kind, Kind::Timeout | Kind::Deadlock | Kind::Assertion | Kind::Crash | Kind::OutOfBounds);
        match self.runtime.log.findings().enumerate().filter(|(_, finding)| ends_it(finding.kind)).last() {
            Some((number, finding)) => {
                self.taken.insert((number, finding.confidence));
                CallError::Fault(finding.clone().into())
            }
            None => CallError::Unable("a kernel stopped, for no reason that was found".into()),
        }
    }

    /// Gives the engine what the host code has written.
    fn gather(&mut self) -> Result<(), CallError> {
        for &id in self.buffers.iter().filter(|id| self.runtime.shared.contains(id)) {
            let values = self.runtime.wire.read(self.runtime.blocks[&id].addresses.clone()).map_err(Failure::from)?;
            self.runtime.simulator.absorb(id, 0, &values);
        }
        Ok(())
    }

    /// The program has said where its arguments go, and how much room is there.
    fn send(&mut self, name: &str, number: usize, arguments: &[Vec<u8>]) -> Outcome {
        let [_, place, room, ..] = self.runtime.call.words;
        let (mut table, mut values) = (Vec::new(), Vec::new());
        for argument in arguments {
            table.extend((place + (8 * arguments.len() + values.len()) as u64).to_le_bytes());
            values.extend(argument);
        }
        if (table.len() + values.len()) as u64 > room {
            return Err(Failure::Unable(format!("the arguments of `{name}` take more than {room} bytes")));
        }
        self.runtime.wire.write(place, &[table, values].concat())?;
        Ok(self.runtime.wire.answer(number as u64, 0)?)
    }
}

impl Drop for Launchers<'_> {
    fn drop(&mut self) {
        let _already_gone = self.program.kill().and_then(|()| self.program.wait());
    }
}
