//! From the outcomes of experiments on a failing trial to the stage that is at fault.
//!
//! A stage is named only where its input is shown to be right and its output wrong. A compiler is never named unless
//! the CPU engine's checkers have cleared the source, since a race also comes and goes with the optimiser.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Stage {
    Source,
    Rounding,
    FrontEnd,
    Ptxas,
    Driver,
    Undetermined,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Experiment {
    #[strum(to_string = "-G, under the checkers")]
    Unoptimized,
    #[strum(to_string = "FMA and fast-math off")]
    StrictMath,
    #[strum(to_string = "the optimised PTX on the CPU engine")]
    OnCpu,
    #[strum(to_string = "-G on the CPU engine")]
    UnoptimizedOnCpu,
    #[strum(to_string = "the same PTX through ptxas -O3")]
    PtxasOptimized,
    #[strum(to_string = "the same PTX through ptxas -O0")]
    PtxasPlain,
    #[strum(to_string = "the same PTX through the driver's JIT")]
    Jit,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Right,
    /// Only the values are wrong.
    Wrong,
    /// A checker has found a fault, such as a race.
    Faulty,
    #[strum(to_string = "not run")]
    NotRun,
}

pub struct FailingTrial {
    /// Nothing but floating-point values is wrong.
    pub could_be_rounding: bool,
    pub is_right_with_another_toolkit: bool,
    pub has_source: bool,
    pub has_gpu: bool,
}

/// Returns the stage at fault, and the reason as a sentence.
pub fn decide(suspect: &FailingTrial, outcome_of: &mut dyn FnMut(Experiment) -> Outcome) -> (Stage, &'static str) {
    use Outcome::*;
    let unoptimized = if suspect.has_source { outcome_of(Experiment::Unoptimized) } else { NotRun };
    if unoptimized == Faulty {
        return (Stage::Source, "the checkers find a fault in the unoptimised code");
    } else if suspect.could_be_rounding && suspect.has_source && outcome_of(Experiment::StrictMath) == Right {
        return (Stage::Rounding, "it is right once each operation is rounded as it is written");
    }
    let on_cpu = outcome_of(Experiment::OnCpu);
    if matches!(on_cpu, Wrong | Faulty) {
        return match if suspect.has_gpu && suspect.has_source {
            outcome_of(Experiment::UnoptimizedOnCpu)
        } else {
            unoptimized
        } {
            Right => (
                Stage::FrontEnd,
                "the optimised PTX is wrong, and the unoptimised is right and clean; undefined behaviour that no checker \
                 sees, such as a signed overflow or a broken aliasing rule, would look the same",
            ),
            Wrong if suspect.is_right_with_another_toolkit => {
                (Stage::Undetermined, "it is wrong without optimisation too, and yet right with another toolkit")
            }
            Wrong | Faulty => {
                (Stage::Source, "it is wrong without optimisation too, so the source and the expectation disagree")
            }
            NotRun => (Stage::Undetermined, "the PTX is wrong, and there is no unoptimised run to set against it"),
        };
    } else if !suspect.has_gpu {
        return (Stage::Undetermined, "the failure does not show on the CPU engine, and there is no GPU");
    }
    let [optimized, plain, jit] =
        [Experiment::PtxasOptimized, Experiment::PtxasPlain, Experiment::Jit].map(&mut *outcome_of);
    let is_bad = |outcome| matches!(outcome, Wrong | Faulty);
    match on_cpu {
        NotRun
            if [unoptimized, plain, jit].iter().all(|&outcome| outcome == Wrong)
                && !suspect.is_right_with_another_toolkit =>
        {
            (Stage::Source, "it is wrong however it is compiled, so the source and the expectation disagree")
        }
        NotRun => (Stage::Undetermined, "the CPU engine cannot run it, so nothing clears the source of races"),
        _ if is_bad(optimized) && (plain == Right || jit == Right) => {
            (Stage::Ptxas, "the PTX is right and clean, and only some machine code that is made of it is wrong")
        }
        _ if is_bad(jit) && optimized == Right => {
            (Stage::Driver, "the PTX is right and clean, and so is ptxas's code; the JIT's is not")
        }
        _ => (
            Stage::Undetermined,
            "the PTX is right on the CPU engine, and no two ways to the GPU tell its compilers apart",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `outcomes` has a letter for each experiment, in the order of `Experiment`.
    fn stage(outcomes: &str, could_be_rounding: bool) -> Stage {
        let suspect =
            FailingTrial { could_be_rounding, is_right_with_another_toolkit: false, has_source: true, has_gpu: true };
        let outcome = |letter| match letter {
            b'r' => Outcome::Right,
            b'w' => Outcome::Wrong,
            b'f' => Outcome::Faulty,
            _ => Outcome::NotRun,
        };
        decide(&suspect, &mut |experiment| outcome(outcomes.as_bytes()[experiment as usize])).0
    }

    #[test]
    fn a_stage_is_named_only_with_its_evidence() {
        use Stage::*;
        for (outcomes, expected) in [
            ("frrrwrr", Source),
            ("wwwwwww", Source),
            ("rrrrwrr", Rounding),
            ("rwwrwww", FrontEnd),
            ("rwfrwww", FrontEnd),
            ("rwrrwrw", Ptxas),
            ("rwrrrrw", Driver),
            ("rwrrwww", Undetermined),
            ("rw--wrr", Undetermined),
            ("rwrr--w", Undetermined),
            ("rwrrrrr", Undetermined),
        ] {
            assert_eq!(stage(outcomes, true), expected, "{outcomes}");
        }
        assert_eq!(stage("rrrrwrr", false), Ptxas);
    }
}
