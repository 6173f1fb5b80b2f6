//! Drives one request to its end in a worker, and collects the worker's events.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use warpcheck_diagnostics::{Finding, Kind};

use super::{Event, Outcome, Request, RunRequest, START_LIMIT, Worker, WorkerLost};
use crate::array::ElementSet;
use crate::engine::Resources;

/// What a worker reported about one request.
pub struct RunResult {
    pub outcome: Result<Outcome, WorkerLost>,
    pub findings: Vec<Finding>,
    /// The buffers' addresses, once the run has started.
    pub addresses: Option<Vec<u64>>,
    /// The host function that was called last.
    pub callee: Option<String>,
    pub ran_no_kernel: bool,
    pub unread: Vec<(usize, ElementSet)>,
    pub partly_checked: Vec<Kind>,
    pub resources: HashMap<String, Resources>,
}

impl RunResult {
    pub fn is_complete(&self) -> bool {
        matches!(self.outcome, Ok(Outcome::Completed))
    }
}

/// `limit` counts only the worker's time, not that of `after_round`.
pub fn drive<E>(
    worker: &mut Worker,
    request: RunRequest,
    limit: Duration,
    mut after_round: impl FnMut() -> Result<(), E>,
) -> Result<RunResult, E> {
    let mut result = RunResult {
        outcome: Ok(Outcome::Completed),
        findings: Vec::new(),
        addresses: None,
        callee: None,
        ran_no_kernel: false,
        unread: Vec::new(),
        partly_checked: Vec::new(),
        resources: HashMap::new(),
    };
    let mut time_left = START_LIMIT;
    worker.send(&Request::Run(request.into()));
    loop {
        let asked = Instant::now();
        let event = worker.receive(time_left);
        time_left = time_left.saturating_sub(asked.elapsed());
        match event {
            Ok(Event::Started(placed)) => (result.addresses, time_left) = (Some(placed), limit),
            Ok(Event::Resources(entry, resources)) => result.resources.extend([(entry, resources)]),
            Ok(Event::Found(finding)) => result.findings.push(finding),
            Ok(Event::RoundDone) => after_round().map(|()| worker.send(&Request::Continue))?,
            Ok(Event::Calling(name)) => result.callee = Some(name),
            Ok(Event::RanNoKernel) => result.ran_no_kernel = true,
            Ok(Event::Unread(buffer, elements)) => result.unread.push((buffer, elements)),
            Ok(Event::PartlyChecked(kinds)) => result.partly_checked = kinds,
            Ok(Event::Probed(_) | Event::Opened) => {}
            Ok(Event::Done(outcome)) => return Ok(RunResult { outcome: Ok(outcome), ..result }),
            Err(lost) => return Ok(RunResult { outcome: Err(lost), ..result }),
        }
    }
}
