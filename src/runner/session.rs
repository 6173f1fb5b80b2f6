//! Sees one job through in a worker.

use std::time::{Duration, Instant};

use super::machine::START_LIMIT;
use crate::engine::Notice;
use crate::mistake::Mistake;
use crate::worker::{Event, Job, Lost, Outcome, Request, Worker};

/// What a worker said about one job.
pub struct Transcript {
    pub outcome: Result<Outcome, Lost>,
    pub notices: Vec<Notice>,
    /// Those of the buffers, once the job has started.
    pub addresses: Option<Vec<u64>>,
}

impl Transcript {
    pub fn is_complete(&self) -> bool {
        matches!(self.outcome, Ok(Outcome::Completed))
    }
}

/// `limit` counts only the worker's time, not that of `after_round`.
pub fn drive(
    worker: &mut Worker,
    job: Job,
    limit: Duration,
    mut after_round: impl FnMut() -> Result<(), Mistake>,
) -> Result<Transcript, Mistake> {
    let (mut notices, mut addresses, mut time_left) = (Vec::new(), None, START_LIMIT);
    worker.send(&Request::Run(job.into()));
    loop {
        let asked = Instant::now();
        let event = worker.receive(time_left);
        time_left = time_left.saturating_sub(asked.elapsed());
        match event {
            Ok(Event::Started(placed)) => (addresses, time_left) = (Some(placed), limit),
            Ok(Event::Found(notice)) => notices.push(notice),
            Ok(Event::RoundDone) => after_round().map(|()| worker.send(&Request::Continue))?,
            Ok(Event::Probed(_)) => {}
            Ok(Event::Done(outcome)) => return Ok(Transcript { outcome: Ok(outcome), notices, addresses }),
            Err(lost) => return Ok(Transcript { outcome: Err(lost), notices, addresses }),
        }
    }
}
