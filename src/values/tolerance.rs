//! Tolerances: the defaults for each type, and whether a value is within one.

use std::fmt;

use multiversion::multiversion;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use warpcheck_diagnostics::words;

use super::tally::{self, STRIP, TILE};
use crate::array::{Array, Element};
use crate::case::Tolerance;
use crate::expr::Leeway;

/// The tolerance that a comparison used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AppliedTolerance {
    #[serde(flatten)]
    pub limits: Tolerance,
    pub is_default: bool,
    /// The unit roundoff of the type that sums are added in, or 0 if the formula's sums get no allowance.
    pub sum_rounding: f64,
}

impl AppliedTolerance {
    /// The default's `abs` follows the data, since a fixed one passes anything small and fails anything large.
    pub fn to(expected: &Array, leeway: &Leeway, stated: Option<Tolerance>) -> AppliedTolerance {
        let element = expected.ty.element;
        let (rel, abs_per_rms) = match (stated, element) {
            (Some(limits), _) => return AppliedTolerance { limits, ..AppliedTolerance::default() },
            (None, Element::F64) => (1e-7, 1e-7),
            (None, Element::F32) => (1.3e-6, 1e-5),
            (None, Element::F16) => (1e-3, 1e-3),
            (None, Element::Bf16) => (1.6e-2, 8e-3),
            (None, Element::F8e4m3) => (0.125, 0.01),
            (None, Element::F8e5m2) => (0.25, 0.01),
            (None, _) => return AppliedTolerance { is_default: true, ..AppliedTolerance::default() },
        };
        // Kernels add half-precision terms in f32.
        let rounding = if element == Element::F64 { f64::EPSILON } else { f32::EPSILON.into() } / 2.0;
        // Among subnormal values a step is more than `rel`, and a right result may round either way.
        let magnitude = typical_magnitude(expected, leeway);
        let least_step = if magnitude > 0.0 { element.decode(1).as_f64() } else { 0.0 };
        let limits = Tolerance { abs: least_step.max(abs_per_rms * magnitude), rel, ulp: 0 };
        AppliedTolerance { limits, is_default: true, sum_rounding: if leeway.has_slack() { rounding } else { 0.0 } }
    }

    #[inline]
    pub fn admits(&self, expected: f64, error: f64, ulps: u64, slack: f64) -> bool {
        let Tolerance { abs, rel, ulp } = self.limits;
        (ulps <= ulp) | (error <= abs + rel * expected.abs() + slack * self.sum_rounding)
    }

    /// Whether an actual value passes for an expected one. Either may be non-finite.
    pub fn accepts(&self, element: Element, bits: [u64; 2], slack: f64) -> bool {
        let [actual, expected] = bits.map(|bits| element.decode(bits).as_f64());
        if !(actual.is_finite() && expected.is_finite()) {
            return actual == expected || (actual.is_nan() && expected.is_nan());
        }
        let ulps = element.rank(bits[0]).abs_diff(element.rank(bits[1]));
        self.admits(expected, tally::error(element.is_float(), actual, expected, ulps), ulps, slack)
    }
}

/// The root mean square of the checked values.
///
/// Values at the far end of the type's range are left out. They are markers, such as -1e30 for a masked score,
/// and one of them would lift the tolerance above every real value, unless the rest are markers too.
fn typical_magnitude(expected: &Array, leeway: &Leeway) -> f64 {
    let tiles =
        (0..expected.ty.len()).into_par_iter().step_by(TILE).map(|start| squares_in_tile(expected, leeway, start));
    // Added in order, so that the tolerance does not depend on the number of threads.
    let (squares, count) =
        tiles.collect::<Vec<(f64, f64)>>().iter().fold((0.0, 0.0), |sum, tile| (sum.0 + tile.0, sum.1 + tile.1));
    (squares / f64::max(count, 1.0)).sqrt()
}

/// The sum of the squares of a tile's checked values, and how many there are.
#[multiversion(targets("x86_64+avx2"))]
fn squares_in_tile(expected: &Array, leeway: &Leeway, start: usize) -> (f64, f64) {
    const LANES: usize = 16;
    let marker = if expected.ty.element == Element::F16 { 6e4 } else { 1e20 };
    let (mut values, mut slacks, mut sums, mut count) = ([0.0; STRIP], [0.0; STRIP], [0.0; LANES], 0u64);
    for strip in tally::strips(start, expected.ty.len()) {
        expected.widen(strip.start, &mut values[..strip.len()]);
        leeway.slacks(strip.start, &mut slacks);
        values[strip.len()..].fill(marker);
        for (value, &slack) in values.iter_mut().zip(&slacks) {
            let counts = (slack >= 0.0) & (value.abs() < marker);
            *value = if counts { *value * *value } else { 0.0 };
            count += u64::from(counts);
        }
        for squares in values.as_chunks::<LANES>().0 {
            sums.iter_mut().zip(squares).for_each(|(sum, square)| *sum += square);
        }
    }
    (sums.iter().sum(), count as f64)
}

impl fmt::Display for AppliedTolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tolerance { abs, rel, ulp } = self.limits;
        let parts = [
            (abs > 0.0).then(|| format!("abs {}", words::brief(abs))),
            (rel > 0.0).then(|| format!("rel {}", words::brief(rel))),
            (self.sum_rounding > 0.0).then(|| "the rounding of its sums".to_owned()),
        ];
        let sum = parts.into_iter().flatten().collect::<Vec<_>>().join(" + ");
        match (sum.is_empty(), ulp) {
            (true, 0) => write!(f, "exact"),
            (true, _) => write!(f, "{ulp} ULP"),
            (false, 0) => write!(f, "{sum}"),
            (false, _) => write!(f, "{sum}, or {ulp} ULP"),
        }?;
        f.write_str(if self.is_default { " (the default)" } else { "" })
    }
}
