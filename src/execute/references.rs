//! Runs the variants that give a trial its expected values.

use std::time::Instant;

use warpcheck_diagnostics::{Finding, Kind, Witness, words};

use super::kernels::GRACE;
use super::program::{FinishedProgram, ProgramRun};
use crate::array::{Array, Poison};
use crate::case::Trial;
use crate::engine::{Budget, Engine};
use crate::error::{Mistake, Mistakes, Refusal};
use crate::judge;
use crate::plan::{Check, Data};
use crate::prepare::{NotReady, Ready, Work};
use crate::suite::Options;
use crate::worker::{Outcome, RunRequest, WorkerLost, WorkerPool, session};

/// Why a trial stopped before its own run could be checked.
pub enum TrialError {
    Refused(Refusal),
    Mistaken(Mistakes),
}

impl From<Mistake> for TrialError {
    fn from(mistake: Mistake) -> TrialError {
        TrialError::Mistaken(mistake.into())
    }
}

pub struct ReferenceVariant<'a> {
    pub trial: &'a Trial,
    pub prepared: &'a Result<Ready<'a>, NotReady>,
    pub options: &'a Options,
    pub host_memory_limit: usize,
}

impl ReferenceVariant<'_> {
    fn error(&self, what: impl std::fmt::Display) -> TrialError {
        TrialError::Refused(Refusal::Error(format!(
            "the variant `{}`, which gives the expected values, {what}",
            self.trial.name
        )))
    }

    fn ready(&self) -> Result<&Ready<'_>, TrialError> {
        self.prepared.as_ref().map_err(|not_ready| match not_ready {
            NotReady::Refused(Refusal::Skip(reason)) => TrialError::Refused(Refusal::Skip(format!(
                "the variant `{}` gives the expected values, and {reason}",
                self.trial.name
            ))),
            NotReady::Refused(Refusal::Error(reason)) => self.error(format!("cannot run: {reason}")),
            NotReady::Rejected(finding) => self.error(format!("does not build: {}", finding.message)),
            NotReady::Mistaken(mistakes) => TrialError::Mistaken(mistakes.clone()),
        })
    }

    fn check_no_errors<'f>(&self, findings: impl Iterator<Item = &'f Finding>) -> Result<(), TrialError> {
        match judge::first_unwaived_error(findings, &self.trial.variant.declared.allow) {
            Some(fault) => Err(self.error(format!("has a fault: {}", fault.message))),
            None => Ok(()),
        }
    }

    /// Warns if this variant is built and run exactly as the trial is, since the two then cannot disagree.
    pub fn check_differs(&self, trial: &Trial, ready: &Ready<'_>) -> Option<Finding> {
        let identity = |ready: &Ready<'_>| {
            let work = match &ready.work {
                Work::Kernels(_, plans) => format!("{:?}", plans[0].steps),
                Work::Program(invocation) => format!("{:?}", (&invocation.args, &invocation.stdin, &invocation.inputs)),
            };
            (ready.builds[0].1.ptx.clone(), ready.builds[0].1.binary.clone(), work)
        };
        let named = trial
            .variant
            .expectations
            .iter()
            .find_map(|each| each.oracle.variant().filter(|name| name.value == self.trial.name))?;
        (identity(self.prepared.as_ref().ok()?) == identity(ready)).then(|| {
            let message = format!(
                "the variant `{}` is built and run just as this one is, so the two cannot disagree",
                named.value
            );
            Finding::new(Witness::Values, Kind::WeakCheck, message).at([named.span.location()])
        })
    }

    pub fn run_program(&self) -> Result<FinishedProgram, TrialError> {
        let ready = self.ready()?;
        let (Work::Program(invocation), (engine, build)) = (&ready.work, &ready.builds[0]) else {
            return Err(self.error("is no program"));
        };
        let run = ProgramRun {
            trial: self.trial,
            invocation,
            build,
            options: self.options,
            gives_values: true,
            references: &[],
        };
        let mut observation = Default::default();
        let ran = run.run(*engine, &mut observation).map_err(|cause| self.error(format!("cannot run: {cause}")))?;
        let ending =
            ran.as_ref().and_then(|ran| super::program::bad_ending(&ran.finished, self.options.time_limit(self.trial)));
        self.check_no_errors(observation.evidence.findings().iter().chain(&ending))?;
        ran.ok_or_else(|| {
            self.error(format!("did not finish: {}", words::joined(&observation.evidence.harness_errors)))
        })
    }

    /// Runs this variant. For each of `data`'s buffers that expects its values, adds the values after each round to
    /// `recorded`.
    pub fn record(
        &self,
        data: &Data,
        inputs: &[Option<Array>],
        workers: &WorkerPool,
        recorded: &mut [Vec<Array>],
    ) -> Result<(), TrialError> {
        let ready = self.ready()?;
        let Work::Kernels(own, plans) = &ready.work else { return Err(self.error("is a program")) };
        let (engine, plan, limit) = (ready.builds[0].0, &plans[0], self.options.time_limit(self.trial));
        let twin = |index: usize| own.buffers.iter().position(|buffer| buffer.name == data.buffers[index].name);
        let mut wanted = Vec::new();
        for (index, check) in data.checks.iter().enumerate() {
            if matches!(check, Check::Equals(source, _) if source.variant() == Some(&self.trial.name)) {
                let (name, ty) = (&data.buffers[index].name, &data.buffers[index].ty);
                let is_like = |&at: &usize| {
                    own.buffers[at].ty.len() == ty.len()
                        && own.buffers[at].ty.element.is_float() == ty.element.is_float()
                };
                wanted.push((
                    index,
                    twin(index)
                        .filter(is_like)
                        .ok_or_else(|| self.error(format!("has no buffer `{name}` like {ty}")))?,
                ));
            }
        }
        let bytes: usize = wanted.iter().map(|&(index, _)| data.buffers[index].ty.bytes()).sum();
        if own.rounds != data.rounds {
            return Err(self.error(format!(
                "has {}, and this trial {}",
                words::count(own.rounds as usize, "round"),
                data.rounds
            )));
        } else if bytes.saturating_mul(own.rounds as usize) > self.host_memory_limit {
            return Err(self.error("has more results in all its rounds than the host can keep"));
        }
        let no_memory = |cause| self.error(format!("cannot get its memory: {cause}"));
        let mut theirs = own.inputs(Instant::now() + limit)?;
        for (input, at) in inputs.iter().enumerate().filter_map(|(index, input)| Some((input.as_ref()?, twin(index)?)))
        {
            if theirs[at].is_some() && own.buffers[at].ty.len() == input.ty.len() {
                theirs[at] = Some(input.copy_as(&own.buffers[at].ty).map_err(no_memory)?);
            }
        }
        let mut results: Vec<_> = own.buffers.iter().map(|_| None).collect();
        for &(_, at) in &wanted {
            results[at] = Some(Array::zeroed(own.buffers[at].ty.clone()).map_err(no_memory)?);
        }
        let mut worker = workers.lend(engine, plan).map_err(no_memory)?;
        let budget = Budget { time: limit, steps: u64::MAX, threads: self.options.jobs };
        let worker_limit = if engine == Engine::Cpu { limit + GRACE } else { limit };
        let run = session::drive(
            &mut worker,
            RunRequest::new(engine, plan, budget, &theirs, &results),
            worker_limit,
            || -> Result<(), TrialError> {
                for (index, result) in wanted.iter().filter_map(|&(index, at)| Some((index, results[at].as_ref()?))) {
                    recorded[index].push(result.copy_as(&data.buffers[index].ty).map_err(no_memory)?);
                }
                Ok(())
            },
        )?;
        self.check_no_errors(run.findings.iter())?;
        match run.outcome {
            Ok(Outcome::Completed) => worker.give_back(),
            Ok(Outcome::Faulted) => return Err(self.error("ended early")),
            Ok(Outcome::Unable(reason)) => return Err(self.error(format!("cannot run: {reason}"))),
            Err(WorkerLost(ending)) => return Err(self.error(ending)),
        }
        // Unwritten elements would match the same poison in the trial's buffer. One right byte in 256 equals the
        // poison, so a buffer of bytes counts only if all of it does.
        for result in wanted
            .iter()
            .filter(|&&(_, at)| theirs[at].is_none())
            .filter_map(|&(_, at)| Some((at, results[at].as_ref()?)))
        {
            let ((at, result), poison) = (result, Poison::First.bits(result.1.ty.element));
            let unwritten = (0..result.ty.len()).filter(|&index| result.bits(index) == poison).count();
            if unwritten > if result.ty.element.size() == 1 { result.ty.len() - 1 } else { 0 } {
                let name = &own.buffers[at].name;
                return Err(self.error(format!(
                    "leaves {} of `{name}` unwritten; fill it if that is meant",
                    words::count(unwritten, "element")
                )));
            }
        }
        Ok(())
    }
}
