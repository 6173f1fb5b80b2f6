//! Runs a kernel trial in a worker.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::machine::START_LIMIT;
use super::observation::Observation;
use crate::array::Array;
use crate::case::Trial;
use crate::engine::Engine;
use crate::finding::{Finding, Kind};
use crate::judge::Values;
use crate::mistake::Mistake;
use crate::plan::{Check, Data, Plan, Step};
use crate::process::Ending;
use crate::witness::Witness;
use crate::worker::{Event, Job, Lost, Outcome, Request, Worker};

/// One thread's workers, each kept for as long as it is sound.
pub type Workers = HashMap<Engine, Worker>;

/// What a worker said about one job.
pub struct Transcript {
    pub outcome: Result<Outcome, Lost>,
    pub findings: Vec<Finding>,
    /// Those of the buffers, once the job has started.
    pub addresses: Option<Vec<u64>>,
}

impl Transcript {
    pub fn is_complete(&self) -> bool {
        matches!(self.outcome, Ok(Outcome::Completed))
    }
}

pub fn job(engine: Engine, plan: &Plan, inputs: &[Option<Array>], results: &[Option<Array>]) -> Job {
    let handles = |arrays: &[Option<Array>]| {
        arrays.iter().map(|array| array.as_ref().map(|array| array.bytes.handle())).collect()
    };
    Job { engine, plan: plan.clone(), inputs: handles(inputs), results: handles(results) }
}

/// Sees a job through. `limit` counts only the worker's time, not that of `after_round`.
pub fn drive(
    worker: &mut Worker,
    job: Job,
    limit: Duration,
    mut after_round: impl FnMut() -> Result<(), Mistake>,
) -> Result<Transcript, Mistake> {
    let (mut findings, mut addresses, mut time_left) = (Vec::new(), None, START_LIMIT);
    worker.send(&Request::Run(job.into()));
    loop {
        let asked = Instant::now();
        let event = worker.receive(time_left);
        time_left = time_left.saturating_sub(asked.elapsed());
        match event {
            Ok(Event::Started(placed)) => (addresses, time_left) = (Some(placed), limit),
            Ok(Event::Found(finding)) => findings.push(finding),
            Ok(Event::RoundDone) => after_round().map(|()| worker.send(&Request::Continue))?,
            Ok(Event::Probed(_)) => {}
            Ok(Event::Done(outcome)) => return Ok(Transcript { outcome: Ok(outcome), findings, addresses }),
            Err(lost) => return Ok(Transcript { outcome: Err(lost), findings, addresses }),
        }
    }
}

pub struct KernelRun<'a> {
    pub trial: &'a Trial,
    pub data: &'a Data,
    pub inputs: &'a [Option<Array>],
    pub plan: &'a Plan,
    pub engine: Engine,
    pub limit: Duration,
}

impl KernelRun<'_> {
    pub fn observe(&self, workers: &mut Workers, observation: &mut Observation) -> Result<(), Mistake> {
        let is_read_back = |check: &Check| matches!(check, Check::Equals(..) | Check::Unchanged);
        let buffers = self.data.buffers.iter().zip(&self.data.checks);
        let results =
            buffers.map(|(buffer, check)| is_read_back(check).then(|| Array::zeroed(buffer.ty.clone())).transpose());
        let worker = match workers.remove(&self.engine) {
            Some(worker) => Ok(worker),
            None => Worker::start(None),
        };
        let (results, mut worker) = match (results.collect::<Result<Vec<_>, _>>(), worker) {
            (Ok(results), Ok(worker)) => (results, worker),
            (Err(cause), _) | (_, Err(cause)) => {
                observation.hinder(format!("cannot start a worker: {cause}"));
                return Ok(());
            }
        };

        let mut values = Values::new(self.data, self.inputs);
        let judge = || values.judge_round(self.engine, &results, Instant::now() + self.limit);
        let transcript = drive(&mut worker, job(self.engine, self.plan, self.inputs, &results), self.limit, judge)?;
        let (stdout, stderr) =
            (worker.child.stdout.take().unwrap_or_default(), worker.child.stderr.take().unwrap_or_default());
        observation.keep_output(&stdout, &stderr);
        if transcript.is_complete() {
            workers.insert(self.engine, worker);
        }
        self.record(transcript, values, observation);
        Ok(())
    }

    fn record(&self, transcript: Transcript, values: Values<'_>, observation: &mut Observation) {
        let (outputs, wrong_values) = values.finish();
        let witnesses = super::witnesses_of(self.engine, self.trial);
        let has_started = transcript.addresses.is_some();
        observation.was_cut_short = !transcript.is_complete();
        observation.engines.extend(has_started.then_some(self.engine));
        match transcript.outcome {
            Ok(Outcome::Completed) => {
                observation.evidence.coverage.watched(
                    witnesses.iter().copied().filter(|&witness| witness != Witness::Values || !outputs.is_empty()),
                );
                if !outputs.is_empty() && outputs.iter().all(|diff| diff.checked == 0) {
                    observation.hinder("every expected value is `any`, so nothing was checked");
                }
            }
            Ok(Outcome::Faulted) => observation.evidence.coverage.watched([Witness::Process]),
            Ok(Outcome::Unable(reason)) => observation.hinder(reason),
            Err(Lost(Ending::TimedOut)) if has_started => {
                observation.evidence.coverage.watched([Witness::Process]);
                observation.evidence.findings.push(self.timed_out());
            }
            Err(Lost(ending)) => {
                observation.hinder(format!("its worker {ending}: {}", crate::words::last_lines(&observation.stderr, 3)))
            }
        }
        observation.evidence.findings.extend(transcript.findings.into_iter().chain(wrong_values));
        observation.outputs.extend(outputs);
    }

    fn timed_out(&self) -> Finding {
        let launches = self
            .plan
            .steps
            .iter()
            .filter_map(|step| if let Step::Launch(launch) = step { Some(launch.at.clone()) } else { None });
        Finding::new(Witness::Process, Kind::Timeout, format!("the kernels had not finished after {:?}", self.limit))
            .at(launches.take(1))
            .help("look for a loop that never ends; if the work is just large, raise `timeout`")
    }
}
