//! Tolerances: the defaults for each type, and whether a value is within one.

use std::fmt;

use serde::{Deserialize, Serialize};
use warpcheck_diagnostics::words;

use super::scale::Scale;
use super::tally;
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
    /// Under the default, a large value's `abs` is `abs_per_size` times the value, up to `most_abs`.
    #[serde(default)]
    pub abs_per_size: f64,
    #[serde(default)]
    pub most_abs: f64,
}

impl AppliedTolerance {
    /// The default's `abs` follows the data, since a fixed one passes anything small and fails anything large.
    pub fn to(expected: &Array, leeway: &Leeway, stated: Option<Tolerance>) -> AppliedTolerance {
        let element = expected.ty.element;
        let (rel, abs_per_size) = match (stated, element) {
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
        let Scale { typical, overall } = Scale::of(expected, leeway);
        let least_step = if overall > 0.0 { element.decode(1).as_f64() } else { 0.0 };
        AppliedTolerance {
            limits: Tolerance { abs: least_step.max(abs_per_size * typical), rel, ulp: 0 },
            is_default: true,
            sum_rounding: if leeway.has_slack() { rounding } else { 0.0 },
            abs_per_size,
            most_abs: least_step.max(abs_per_size * overall),
        }
    }

    /// A small value may be the difference of two that are near 1, as `1 + tanh(x)` is, and keep their rounding. This
    /// is the default with room for that, if an error of this size needs the room and fits in it.
    pub fn widened_for_cancellation(&self, element: Element, error: f64) -> Option<AppliedTolerance> {
        let abs = self.most_abs.min(if element == Element::F64 { 1e-12 } else { 1e-6 });
        (error <= abs).then_some(AppliedTolerance { limits: Tolerance { abs, ..self.limits }, ..*self })
    }

    #[inline]
    pub fn admits(&self, expected: f64, error: f64, ulps: u64, slack: f64) -> bool {
        let Tolerance { abs, rel, ulp } = self.limits;
        // These comparisons vectorise, where `min` and `max` would look for NaNs.
        let grown = self.abs_per_size * expected.abs();
        let grown = if grown < self.most_abs { grown } else { self.most_abs };
        let abs = if grown > abs { grown } else { abs };
        (ulps <= ulp) | (error <= abs + rel * expected.abs() + slack * self.sum_rounding)
    }

    /// Whether some error that `earlier` refused would now pass. The default follows the data, so it is looser only
    /// than a stated tolerance that allows less for a typical value.
    pub fn is_looser_than(&self, earlier: &AppliedTolerance) -> bool {
        let (is, was) = (self.limits, earlier.limits);
        match self.is_default && self.abs_per_size > 0.0 {
            _ if self.is_default && earlier.is_default => false,
            true => {
                let typical = is.abs / self.abs_per_size;
                is.abs + is.rel * typical > was.abs + was.rel * typical
            }
            false => is.abs > was.abs || is.rel > was.rel || is.ulp > was.ulp,
        }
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

impl fmt::Display for AppliedTolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tolerance { abs, rel, ulp } = self.limits;
        let parts = [
            (abs > 0.0).then(|| match [abs, self.most_abs.max(abs)].map(words::brief) {
                [least, most] if least == most => format!("abs {least}"),
                [least, most] => format!("abs {least} (up to {most} for large values)"),
            }),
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
