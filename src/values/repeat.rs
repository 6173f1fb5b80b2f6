//! Compares the results of two runs of one trial, made under different poison.

use warpcheck_diagnostics::words::{count, grouped};
use warpcheck_diagnostics::{Finding, Kind, Witness};

use super::tolerance::AppliedTolerance;
use crate::array::{Array, Poison};
use crate::expr::Leeway;

/// Two results that both pass are both right however they differ, so they give no finding.
pub fn compare_runs(
    name: &str,
    runs: [&Array; 2],
    expected: &Array,
    leeway: &Leeway,
    tolerance: &AppliedTolerance,
) -> Option<Finding> {
    let (ty, element) = (&expected.ty, expected.ty.element);
    let poisons = [Poison::First, Poison::Second].map(|poison| poison.bits(element));
    let differs = |&index: &usize| {
        let (bits, slack) = (runs.map(|run| run.bits(index)), leeway.slack(index));
        let is_right = |bits| tolerance.accepts(element, [bits, expected.bits(index)], slack.unwrap_or(0.0));
        slack.is_some_and(|slack| match bits.map(is_right) {
            [true, is_still_right] => !is_still_right,
            [false, _] => bits != poisons && !tolerance.accepts(element, bits, slack),
        })
    };
    let mut differing = (0..ty.len()).filter(differs);
    let first = differing.next()?;
    let how_many = grouped(1 + differing.count());
    let [one, other] = runs.map(|run| element.show(run.get(first)));
    let message =
        format!("two runs on the same inputs differ in {how_many} of {} of `{name}`", count(ty.len(), "element"));
    let example = format!(
        "at {:?} one gives {one} and the other {other}, and {} is expected",
        ty.coordinates(first),
        element.show(expected.get(first))
    );
    let help = "look for a race, or for a read of memory that nothing has written: the runs had different poison there";
    Some(Finding::new(Witness::Repeat, Kind::Nondeterministic, message).about_object(name).note(example).help(help))
}
