//! Checks a trial's buffers against their expectations, round after round.

use std::time::Instant;

use warpcheck_diagnostics::words::{count, grouped};
use warpcheck_diagnostics::{Finding, Kind, Location, Witness};

use super::diff::{Comparison, Diff, RoundError};
use super::repeat;
use super::strength::Strength;
use super::tolerance::AppliedTolerance;
use crate::array::{Array, Overflow};
use crate::case::Tolerance;
use crate::engine::Engine;
use crate::error::Mistake;
use crate::expr::{Context, Leeway};
use crate::plan::{Check, Data, FileCheck};

pub struct BufferChecker<'a> {
    data: &'a Data,
    inputs: &'a [Option<Array>],
    /// For each buffer that expects another variant's values, those of each round.
    recorded: &'a [Vec<Array>],
    /// For each buffer, its expected values in the latest round.
    expected: Vec<Option<(Array, Leeway)>>,
    /// For each buffer, the round to report and its diff.
    diffs: Vec<Option<(u32, Diff)>>,
    strengths: Vec<Option<Strength>>,
    round: u32,
}

impl<'a> BufferChecker<'a> {
    pub fn new(data: &'a Data, inputs: &'a [Option<Array>], recorded: &'a [Vec<Array>]) -> Self {
        let buffers = data.buffers.len();
        BufferChecker {
            data,
            inputs,
            recorded,
            strengths: vec![None; buffers],
            expected: (0..buffers).map(|_| None).collect(),
            diffs: vec![None; buffers],
            round: 0,
        }
    }

    pub fn check_round(&mut self, engine: Engine, results: &[Option<Array>], deadline: Instant) -> Result<(), Mistake> {
        self.round += 1;
        let context =
            Context { inputs: self.inputs, round: self.round, stream: 0, deadline: Some(deadline), loads: None };
        let no_leeway = Leeway::default();
        for (index, (check, actual)) in self.data.checks.iter().zip(results).enumerate() {
            let (Some(actual), input) = (actual, &self.inputs[index]) else { continue };
            let buffer = &self.data.buffers[index];
            let (expected, leeway, tolerance) = match (check, input) {
                (Check::Equals(source, tolerance), _) => {
                    let is_current =
                        source.variant().is_none() && source.formula().is_none_or(|formula| !formula.reads_round);
                    let kept = self.expected[index].take().filter(|_| is_current);
                    let recorded = self.recorded.get(index).and_then(|rounds| rounds.get(self.round as usize - 1));
                    let (expected, leeway) =
                        &*self.expected[index].insert(kept.map_or_else(|| source.produce(context, recorded), Ok)?);
                    (expected, leeway, *tolerance)
                }
                (Check::Unchanged, Some(input)) if input.bytes[..] != actual.bytes[..] => {
                    (input, &no_leeway, Some(Tolerance::default()))
                }
                _ => continue,
            };
            let is_poisoned = input.is_none();
            let diff = Comparison {
                name: &buffer.name,
                engine: Some(engine),
                actual,
                expected,
                leeway,
                tolerance,
                is_poisoned,
            }
            .diff();

            if let Check::Equals(source, _) = check
                && diff.checked > 0
                && !matches!(self.strengths[index], Some(Strength::Strong))
            {
                let at = Some(source.span.location());
                self.strengths[index] = Some(Strength::of(&diff, expected, leeway, input.as_ref(), at));
            }
            let error = RoundError { mismatches: diff.mismatches, max_abs_error: diff.largest.max_abs_error };
            let reported = match self.diffs[index].take() {
                Some(earlier) if earlier.1.mismatches > 0 => earlier,
                earlier => {
                    (self.round, Diff { rounds: earlier.map(|(_, diff)| diff.rounds).unwrap_or_default(), ..diff })
                }
            };
            let (_, diff) = self.diffs[index].insert(reported);
            diff.rounds.extend((self.data.rounds > 1 && matches!(check, Check::Equals(..))).then_some(error));
        }
        Ok(())
    }

    /// Compares the last round of a second run with that of the first.
    pub fn check_repeat(&self, first: &[Option<Array>], second: &[Option<Array>]) -> Vec<Finding> {
        let check_one = |(index, check): (usize, &Check)| {
            let Check::Equals(source, stated) = check else { return None };
            let (runs, (expected, leeway)) =
                ([first[index].as_ref()?, second[index].as_ref()?], self.expected[index].as_ref()?);
            let tolerance = || AppliedTolerance::to(expected, leeway, *stated);
            let tolerance = (runs[0].bytes[..] != runs[1].bytes[..]).then(tolerance)?;
            Some(
                repeat::compare_runs(&self.data.buffers[index].name, runs, expected, leeway, &tolerance)?
                    .at([source.span.location()]),
            )
        };
        self.data.checks.iter().enumerate().filter_map(check_one).collect()
    }

    /// The strength of each check, by its buffer's name.
    pub fn strengths(&self) -> Vec<(String, Strength)> {
        self.data
            .buffers
            .iter()
            .zip(&self.strengths)
            .filter_map(|(buffer, each)| Some((buffer.name.clone(), each.clone()?)))
            .collect()
    }

    /// A buffer's expected values in the latest round.
    pub fn expected(&self, buffer: usize) -> Option<&Array> {
        self.expected[buffer].as_ref().map(|(array, _)| array)
    }

    pub fn finish(self) -> (Vec<Diff>, Vec<Finding>) {
        let (mut diffs, mut findings) = (Vec::new(), Vec::new());
        for ((buffer, check), diff) in self.data.buffers.iter().zip(&self.data.checks).zip(self.diffs) {
            let name = &buffer.name;
            let unchecked = |why: &str| {
                Finding::new(Witness::Guards, Kind::UncheckedOutput, format!("nothing checks `{name}`: {why}"))
                    .about_object(name)
            };
            let Some((round, diff)) = diff else {
                if matches!(check, Check::Unchecked) {
                    let help = format!("add `expect.{name}`, or give the buffer `scratch = true`");
                    findings.push(unchecked("it has neither a fill nor an expectation").help(help));
                }
                continue;
            };
            let when = if self.data.rounds > 1 { format!(" after round {round}") } else { String::new() };
            match check {
                Check::Equals(..) if diff.checked == 0 => findings.push(unchecked("every element is `any`")),
                Check::Equals(source, _) => findings.extend(wrong_values(&diff, &when, Some(source.span.location()))),
                _ if diff.mismatches > 0 => findings.push(
                    Finding::new(
                        Witness::Guards,
                        Kind::ModifiedInput,
                        summary(&diff, diff.mismatches, &format!("changed{when}")),
                    )
                    .about_object(name)
                    .help(format!("if that is meant, add `expect.{name}` or give the buffer `scratch = true`")),
                ),
                _ => continue,
            }
            diffs.push(diff);
        }
        (diffs, findings)
    }
}

fn summary(diff: &Diff, how_many: usize, state: &str) -> String {
    let damage = diff
        .damage
        .as_ref()
        .filter(|_| how_many == diff.mismatches && diff.elements > 1)
        .map(|damage| format!(": {damage}"));
    let verb = if how_many == 1 { "is" } else { "are" };
    format!(
        "{} of {} of `{}` {verb} {state}{}",
        grouped(how_many),
        count(diff.checked, "element"),
        diff.name,
        damage.unwrap_or_default()
    )
}

fn wrong_values(diff: &Diff, when: &str, expectation: Option<Location>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if diff.unwritten > 0 {
        let finding = Finding::new(
            Witness::Guards,
            Kind::UnwrittenOutput,
            summary(diff, diff.unwritten, &format!("still unwritten{when}")),
        );
        findings.push(
            finding
                .at(expectation.clone())
                .help("check that the grid covers every element; ceil_div rounds up, and `/` does not"),
        );
    }
    if diff.mismatches > diff.unwritten {
        let message = summary(diff, diff.mismatches - diff.unwritten, &format!("wrong{when}"));
        findings.push(Finding::new(Witness::Values, Kind::Mismatch, message).at(expectation.clone()));
    }
    findings.into_iter().map(|finding| finding.about_object(&diff.name)).collect()
}

pub fn compare_arrays(
    name: &str,
    actual: &Array,
    expected: &Array,
    tolerance: Option<Tolerance>,
) -> (Diff, Vec<Finding>) {
    let leeway = &Leeway::default();
    let diff = Comparison { name, engine: None, actual, expected, leeway, tolerance, is_poisoned: false }.diff();
    let findings = wrong_values(&diff, "", None);
    (diff, findings)
}

/// Compares two array files. `overflow` is an expected value that was lost in giving it the actual values' type.
pub fn compare_files(
    name: &str,
    [actual, expected]: [&Array; 2],
    overflow: Option<Overflow>,
    tolerance: Option<Tolerance>,
) -> (Diff, Vec<Finding>) {
    let (diff, mut findings) = compare_arrays(name, actual, expected, tolerance);
    findings.extend(Strength::of(&diff, expected, &Leeway::with_overflow(overflow), None, None).into_finding());
    (diff, findings)
}

/// Compares a file that a program wrote, or says why it cannot be compared.
pub fn compare_file(
    check: &FileCheck<'_>,
    engine: Engine,
    written: Result<Array, String>,
    recorded: Option<&Array>,
    deadline: Instant,
) -> Result<(Option<Diff>, Vec<Finding>), Mistake> {
    let unfit = |problem: String| {
        Finding::new(Witness::Values, Kind::Mismatch, problem).about_object(&check.name).at([check.location()])
    };
    let actual = match written {
        Ok(actual) => actual,
        Err(cause) => {
            return Ok((None, vec![unfit(format!("the program left no readable `{}`: {cause}", check.name))]));
        }
    };
    if !check.fits(&actual.ty) || recorded.is_some_and(|theirs| theirs.ty.squeezed() != actual.ty.squeezed()) {
        return Ok((
            None,
            vec![unfit(format!(
                "the program wrote `{}` as {}, which is not the expected shape",
                check.name, actual.ty
            ))],
        ));
    }
    let (expected, leeway) =
        check.expected(&actual.ty, Context { round: 1, deadline: Some(deadline), ..Context::default() }, recorded)?;
    let comparison = Comparison {
        name: &check.name,
        engine: Some(engine),
        actual: &actual,
        expected: &expected,
        leeway: &leeway,
        tolerance: check.tolerance,
        is_poisoned: false,
    };
    let diff = comparison.diff();
    let mut findings = wrong_values(&diff, "", Some(check.location()));
    findings.extend(Strength::of(&diff, &expected, &leeway, None, Some(check.location())).into_finding());
    if check.takes_any_size() {
        let message = format!("`{}` would pass if it were shorter, since nothing states its shape", check.name);
        let help = format!("write {{ type = \"{}\", values = \"...\" }}", actual.ty);
        findings.push(
            Finding::new(Witness::Values, Kind::WeakCheck, message)
                .about_object(&check.name)
                .at([check.location()])
                .help(help),
        );
    }
    Ok((Some(diff), findings))
}
