//! A kernel trial's second run on the GPU, under different poison.

use warpcheck_diagnostics::{Ending, Finding, Kind, Witness};

use super::kernels::KernelRun;
use super::observation::Observation;
use crate::array::{Array, Poison};
use crate::engine::Budget;
use crate::judge;
use crate::plan::Check;
use crate::values::BufferChecker;
use crate::worker::{Outcome, RunRequest, WorkerLost, session};

impl KernelRun<'_> {
    /// Runs the plan again and compares the results. The error says why the second run shows nothing.
    pub(super) fn repeat(
        &self,
        (values, first): (&BufferChecker<'_>, &[Option<Array>]),
        was_clean: bool,
        observation: &mut Observation,
    ) -> Result<(), String> {
        if !self.data.checks.iter().any(|check| matches!(check, Check::Equals(..))) {
            return Ok(());
        }
        let (mut worker, second) =
            self.start(|check| matches!(check, Check::Equals(..))).map_err(|cause| cause.to_string())?;
        let request = RunRequest {
            poison: Poison::Second,
            ..RunRequest::new(self.engine, self.plan, Budget::default(), self.inputs, &second)
        };
        let run = session::drive(&mut worker, request, self.options.time_limit(self.trial), || Ok::<_, String>(()))?;
        observation.evidence.add(judge::new_in_second_run(run.findings, was_clean));
        match run.outcome {
            Ok(Outcome::Completed) => {
                worker.give_back();
                let mut pairs = first.iter().zip(&second).filter_map(|(one, other)| one.as_ref().zip(other.as_ref()));
                observation.is_nondeterministic = pairs.any(|(one, other)| one.bytes[..] != other.bytes[..]);
                observation.evidence.add(values.check_repeat(first, &second));
            }
            Ok(Outcome::Faulted) => {}
            Ok(Outcome::Unable(reason)) => return Err(reason),
            // Only a hang, or a crash in the case's own host code, is the fault of the code under test.
            Err(WorkerLost(ending))
                if run.addresses.is_none()
                    || ending == Ending::KILLED
                    || (ending != Ending::TimedOut && run.callee.is_none()) =>
            {
                return Err(format!("its worker {ending}"));
            }
            Err(WorkerLost(ending)) => {
                let message = format!("the first run finished, and a second on the same inputs {ending}");
                observation.evidence.add([Finding::new(Witness::Repeat, Kind::Nondeterministic, message)]);
            }
        }
        observation.evidence.coverage.watched([Witness::Repeat]);
        Ok(())
    }
}
