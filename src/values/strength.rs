//! Whether a check would notice a kernel that is plainly wrong.

use rayon::prelude::*;
use warpcheck_diagnostics::{Finding, Kind, Location, Witness, words};

use super::diff::Diff;
use super::scale;
use super::tolerance::AppliedTolerance;
use crate::array::{Array, ArrayType, Number, Overflow};
use crate::expr::Leeway;

/// A check is weak if this share of the values that are not zero would pass as zeros.
const LARGE_SHARE: f64 = 0.25;

/// Whether an array's check would catch a broken kernel.
#[derive(Clone)]
pub enum Strength {
    Strong,
    /// The check lets a plainly wrong result pass.
    Loose(Box<Finding>),
    /// The right answer is itself what a broken kernel would give, such as all zeros. That may hold for only one size
    /// of several.
    Trivial(Box<Finding>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weakness {
    /// With `is_exact`, the wrong result equals the right one, so the inputs are at fault and not the tolerance.
    Passes { wrong: WrongResult, is_exact: bool },
    /// This share of the values that are not zero would pass as zeros.
    ManyPassAsZeros(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum WrongResult {
    #[strum(to_string = "zeros")]
    Zeros,
    #[strum(to_string = "its untouched fill")]
    Input,
    #[strum(to_string = "values 10% off")]
    TenPercentOff,
}

impl Strength {
    /// `input` is what the array held before the run, and `at` is where its expected values are stated.
    pub fn of(diff: &Diff, expected: &Array, leeway: &Leeway, input: Option<&Array>, at: Option<Location>) -> Strength {
        let name = &diff.name;
        let weak = |message| Finding::new(Witness::Values, Kind::WeakCheck, message).about_object(name).at(at.clone());
        let loose = |message| {
            let help = "tighten the tolerance, or choose inputs whose results stand out from it";
            Strength::Loose(weak(message).note(format!("its tolerance is {}", diff.tolerance)).help(help).into())
        };
        if let Some(overflow) = leeway.overflow {
            return Strength::Loose(overflowed(name, &diff.ty, overflow).at(at).into());
        } else if diff.mismatches > 0 {
            // A check that has caught something needs no warning.
            return Strength::Strong;
        } else if diff.expected.nan + diff.expected.infinite == diff.checked {
            let finding = weak(format!("every expected value of `{name}` is NaN or infinite"));
            return Strength::Trivial(
                finding.help("wrong code gives those too; choose inputs with finite results").into(),
            );
        }
        match weakness(expected, leeway, &diff.tolerance, input) {
            None => Strength::Strong,
            Some(Weakness::Passes { wrong, is_exact: true }) => {
                let finding = weak(format!("`{name}` would pass with {wrong}"));
                Strength::Trivial(finding.help("that is the expected result; choose inputs for which it is not").into())
            }
            Some(Weakness::Passes { wrong, is_exact: false }) => loose(format!("`{name}` would pass with {wrong}")),
            Some(Weakness::ManyPassAsZeros(share)) => {
                loose(format!("about {:.0}% of the non-zero values of `{name}` would pass as zeros", 100.0 * share))
            }
        }
    }

    pub fn into_finding(self) -> Option<Finding> {
        match self {
            Strength::Strong => None,
            Strength::Loose(finding) | Strength::Trivial(finding) => Some(*finding),
        }
    }
}

fn overflowed(name: &str, ty: &ArrayType, Overflow { index, value }: Overflow) -> Finding {
    let (element, at) = (ty.element, words::joined(ty.coordinates(index)));
    let message =
        format!("an expected value of `{name}` does not fit {element}, so a result that overflows would pass");
    let finding = Finding::new(Witness::Values, Kind::WeakCheck, message).about_object(name);
    finding
        .note(format!("element [{at}] is {value}, which becomes {}", element.show(element.convert(value))))
        .help(format!("use a wider type or smaller inputs; if this is meant, write the formula as {element}(...)"))
}

pub fn weakness(
    expected: &Array,
    leeway: &Leeway,
    tolerance: &AppliedTolerance,
    input: Option<&Array>,
) -> Option<Weakness> {
    let element = expected.ty.element;
    // A strong check usually shows in the first few elements, so those are tried before the parallel pass.
    let holds = |is_true: &(dyn Fn(usize, f64) -> bool + Sync)| {
        let of = |index| leeway.slack(index).is_none_or(|slack| is_true(index, slack));
        (0..expected.ty.len().min(256)).all(of) && (0..expected.ty.len()).into_par_iter().all(of)
    };
    let passes = |wrong, bits_at: &(dyn Fn(usize) -> u64 + Sync)| {
        holds(&|index, slack| tolerance.accepts(element, [bits_at(index), expected.bits(index)], slack)).then(|| {
            let is_exact = holds(&|index, _| {
                AppliedTolerance::default().accepts(element, [bits_at(index), expected.bits(index)], 0.0)
            });
            Weakness::Passes { wrong, is_exact }
        })
    };
    // The error is taken before rounding, which would take a small integer back to itself.
    let is_too_wide = |index, slack| {
        let value = expected.get(index).as_f64();
        let wrong = element.encode(Number::Float(0.9 * value));
        let steps = element.rank(wrong).abs_diff(element.rank(expected.bits(index)));
        !value.is_normal() || tolerance.admits(value, 0.1 * value.abs(), steps.max(1), slack)
    };
    let has_coarse_steps = element.size() == 1 && tolerance.is_default;
    let has_a_size = || !holds(&|index, _| !expected.get(index).as_f64().is_normal());
    let off = || {
        (!has_coarse_steps && holds(&is_too_wide) && has_a_size())
            .then_some(Weakness::Passes { wrong: WrongResult::TenPercentOff, is_exact: false })
    };
    passes(WrongResult::Zeros, &|_| 0)
        .or_else(|| input.and_then(|input| passes(WrongResult::Input, &|index| input.bits(index))))
        .or_else(off)
        .or_else(|| many_pass_as_zeros(expected, leeway, tolerance))
}

fn many_pass_as_zeros(expected: &Array, leeway: &Leeway, tolerance: &AppliedTolerance) -> Option<Weakness> {
    // In a short array, a few values may be small by chance.
    const FEW: usize = 3;
    let has_a_size = |&index: &usize| expected.get(index).as_f64().is_normal();
    let sized = scale::sample(expected.ty.len()).filter(has_a_size);
    let (mut all, mut passing) = (0, 0);
    for (index, slack) in sized.filter_map(|index| Some((index, leeway.slack(index)?))) {
        all += 1;
        passing += usize::from(tolerance.accepts(expected.ty.element, [0, expected.bits(index)], slack));
    }
    let share = passing as f64 / f64::from(all);
    (passing > FEW && share >= LARGE_SHARE).then_some(Weakness::ManyPassAsZeros(share))
}
