//! Whether a check would notice a kernel that is plainly wrong.

use rayon::prelude::*;

use super::tolerance::AppliedTolerance;
use crate::array::{Array, Number};
use crate::expr::Leeway;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Baseline {
    #[strum(to_string = "zeros")]
    Zeros,
    #[strum(to_string = "its untouched fill")]
    Input,
    #[strum(to_string = "values 10% off")]
    TenPercentOff,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weakness {
    pub baseline: Baseline,
    /// The baseline equals the right answer, so the inputs are at fault and not the tolerance.
    pub is_exact: bool,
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
    let passes = |baseline, bits_at: &(dyn Fn(usize) -> u64 + Sync)| {
        holds(&|index, slack| tolerance.accepts(element, [bits_at(index), expected.bits(index)], slack)).then(|| {
            let is_exact = holds(&|index, _| {
                AppliedTolerance::default().accepts(element, [bits_at(index), expected.bits(index)], 0.0)
            });
            Weakness { baseline, is_exact }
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
            .then_some(Weakness { baseline: Baseline::TenPercentOff, is_exact: false })
    };
    passes(Baseline::Zeros, &|_| 0)
        .or_else(|| input.and_then(|input| passes(Baseline::Input, &|index| input.bits(index))))
        .or_else(off)
}
