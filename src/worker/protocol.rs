//! What a worker and its parent say to each other: a line of JSON for each message, on a socket of their own.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpcheck_diagnostics::{Finding, Kind};

use crate::array::{Array, ElementSet, Poison, SharedHandle};
use crate::engine::{Budget, Engine, Resources, gpu};
use crate::plan::Plan;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Probe,
    /// Create the GPU's context ahead of the first run.
    Open,
    Run(Box<RunRequest>),
    /// The results of a round have been read.
    Continue,
}

#[derive(Serialize, Deserialize)]
pub struct RunRequest {
    pub engine: Engine,
    pub plan: Plan,
    pub budget: Budget,
    pub poison: Poison,
    /// For each buffer, its fill.
    pub inputs: Vec<Option<SharedHandle>>,
    /// For each buffer, where to leave its contents after a round. The list is empty under compute-sanitizer, which
    /// needs exact allocations and unwritten memory. Such a run has no guards and gives no values.
    pub results: Vec<Option<SharedHandle>>,
}

impl RunRequest {
    pub fn new(
        engine: Engine,
        plan: &Plan,
        budget: Budget,
        inputs: &[Option<Array>],
        results: &[Option<Array>],
    ) -> RunRequest {
        let handles = |arrays: &[Option<Array>]| {
            arrays.iter().map(|array| array.as_ref().map(|array| array.bytes.handle())).collect()
        };
        RunRequest {
            engine,
            plan: plan.clone(),
            budget,
            poison: Poison::First,
            inputs: handles(inputs),
            results: handles(results),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Probed(gpu::Probe),
    /// The answer to `Open`, even if that failed: the first run then meets the failure again, and reports it.
    Opened,
    /// The code is loaded and the buffers have these addresses. The trial's time limit starts now.
    Started(Vec<u64>),
    /// The resources of the kernel with this entry name.
    Resources(String, Resources),
    Found(Finding),
    /// The worker is calling this host function, which is to blame if the worker dies.
    Calling(String),
    RoundDone,
    RanNoKernel,
    /// Nothing has read these elements of the buffer with this index.
    Unread(usize, ElementSet),
    PartlyChecked(Vec<Kind>),
    Done(Outcome),
}

/// How a run ended. The worker exits after any outcome but `Completed`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Completed,
    /// The code under test stopped the trial, and a finding says how.
    Faulted,
    Unable(String),
}

pub struct Channel {
    reader: BufReader<UnixStream>,
    /// What has arrived of the next message.
    line: Vec<u8>,
}

impl Channel {
    pub fn new(socket: UnixStream) -> Channel {
        Channel { reader: BufReader::new(socket), line: Vec::new() }
    }

    pub fn socket(&self) -> &UnixStream {
        self.reader.get_ref()
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.socket().write_all(&line)
    }

    /// Returns `None` once the other side has gone. After a time-out, the next call resumes the same message.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        self.reader.read_until(b'\n', &mut self.line)?;
        let line = std::mem::take(&mut self.line);
        Ok(if line.is_empty() { None } else { Some(serde_json::from_slice(&line)?) })
    }
}
