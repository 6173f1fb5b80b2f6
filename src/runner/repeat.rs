//! A kernel trial's second run on the GPU, under different poison.

use super::kernels::KernelRun;
use super::observation::Observation;
use super::session;
use crate::array::{Array, Poison};
use crate::engine::Budget;
use crate::judge::Values;
use crate::plan::Check;
use crate::process::Ending;
use crate::worker::{Job, Lost, Outcome};
use warpcheck_diagnostics::Witness;
use warpcheck_diagnostics::{Finding, Kind};

impl KernelRun<'_> {
    /// The error says why the second run shows nothing.
    pub(super) fn repeat(
        &self,

        (values, first): (&Values<'_>, &[Option<Array>]),
        was_clean: bool,
        observation: &mut Observation,
    ) -> Result<(), String> {
        if !self.data.checks.iter().any(|check| matches!(check, Check::Equals(..))) {
            return Ok(());
        }
        let (mut worker, second) =
            self.start(|check| matches!(check, Check::Equals(..))).map_err(|cause| cause.to_string())?;
        let job =
            Job { poison: Poison::Second, ..Job::new(self.engine, self.plan, Budget::default(), self.inputs, &second) };
        let transcript = session::drive(&mut worker, job, self.options.time_limit(self.trial), || Ok::<_, String>(()))?;
        // A write of the very bytes of the first poison shows only in the second, and a fault may need it too.
        let is_news = |finding: &Finding| was_clean || finding.witnesses != [Witness::Guards];
        let faults = transcript.findings.into_iter().filter(is_news);
        let noted = faults.map(|finding| finding.note("this was in the second run, under different poison"));
        observation.evidence.findings.extend(noted);
        match transcript.outcome {
            Ok(Outcome::Completed) => {
                worker.give_back();
                let mut pairs = first.iter().zip(&second).filter_map(|(one, other)| one.as_ref().zip(other.as_ref()));
                observation.is_nondeterministic = pairs.any(|(one, other)| one.bytes[..] != other.bytes[..]);
                observation.evidence.findings.extend(values.judge_repeat(first, &second));
            }
            Ok(Outcome::Faulted) => {}
            Ok(Outcome::Unable(reason)) => return Err(reason),
            // Only a hang, or the end of the case's own host code, is the doing of the code under test.
            Err(Lost(ending))
                if transcript.addresses.is_none()
                    || ending == Ending::KILLED
                    || (ending != Ending::TimedOut && transcript.callee.is_none()) =>
            {
                return Err(format!("its worker {ending}"));
            }
            Err(Lost(ending)) => {
                let message = format!("the first run finished, and a second on the same inputs {ending}");
                observation.evidence.findings.push(Finding::new(Witness::Repeat, Kind::Nondeterministic, message));
            }
        }
        observation.evidence.coverage.watched([Witness::Repeat]);
        Ok(())
    }
}
