//! Sees one job through in a worker.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::machine::START_LIMIT;
use crate::engine::Resources;
use crate::worker::{Event, Job, Lost, Outcome, Request, Worker};
use warpcheck_diagnostics::Finding;

/// What a worker said about one job.
pub struct Transcript {
    pub outcome: Result<Outcome, Lost>,
    pub findings: Vec<Finding>,
    /// Those of the buffers, once the job has started.
    pub addresses: Option<Vec<u64>>,
    /// The latest host function to be called.
    pub callee: Option<String>,
    pub ran_no_kernel: bool,
    pub resources: HashMap<String, Resources>,
}

impl Transcript {
    pub fn is_complete(&self) -> bool {
        matches!(self.outcome, Ok(Outcome::Completed))
    }
}

/// `limit` counts only the worker's time, not that of `after_round`.
pub fn drive<E>(
    worker: &mut Worker,
    job: Job,
    limit: Duration,
    mut after_round: impl FnMut() -> Result<(), E>,
) -> Result<Transcript, E> {
    let mut said = Transcript {
        outcome: Ok(Outcome::Completed),
        findings: Vec::new(),
        addresses: None,
        callee: None,
        ran_no_kernel: false,
        resources: HashMap::new(),
    };
    let mut time_left = START_LIMIT;
    worker.send(&Request::Run(job.into()));
    loop {
        let asked = Instant::now();
        let event = worker.receive(time_left);
        time_left = time_left.saturating_sub(asked.elapsed());
        match event {
            Ok(Event::Started(placed)) => (said.addresses, time_left) = (Some(placed), limit),
            Ok(Event::Takes(entry, resources)) => said.resources.extend([(entry, resources)]),
            Ok(Event::Found(finding)) => said.findings.push(finding),
            Ok(Event::RoundDone) => after_round().map(|()| worker.send(&Request::Continue))?,
            Ok(Event::Calling(name)) => said.callee = Some(name),
            Ok(Event::RanNoKernel) => said.ran_no_kernel = true,
            Ok(Event::Probed(_) | Event::Opened) => {}
            Ok(Event::Done(outcome)) => return Ok(Transcript { outcome: Ok(outcome), ..said }),
            Err(lost) => return Ok(Transcript { outcome: Err(lost), ..said }),
        }
    }
}
