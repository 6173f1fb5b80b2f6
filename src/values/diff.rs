//! The numeric diff of two arrays of one type.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::damage;
use super::picture::{self, Picture};
use super::tally::{self, TILE, Tally};
use super::tolerance::AppliedTolerance;
use crate::array::ElementSet;
use crate::array::{Array, ArrayType, Poison};
use crate::case::Tolerance;
use crate::engine::Engine;
use crate::expr::Leeway;
use crate::output::words::short_digest;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diff {
    pub name: String,
    /// The engine that computed the values. A diff of two files has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<Engine>,
    #[serde(flatten)]
    pub ty: ArrayType,
    /// A digest of the actual values.
    #[serde(default)]
    pub digest: Option<String>,
    pub elements: usize,
    /// The number of elements that the formula does not mark `any`.
    pub checked: usize,
    pub mismatches: usize,
    /// The mismatches that still hold their poison.
    pub unwritten: usize,
    /// The coordinates of the first mismatch, and of the one furthest from its expected value.
    pub first: Option<Vec<usize>>,
    pub worst: Option<Vec<usize>>,
    pub first_values: Option<Pair>,
    pub worst_values: Option<Pair>,
    #[serde(flatten)]
    pub largest: Largest,
    pub actual: NonFinite,
    pub expected: NonFinite,
    pub tolerance: AppliedTolerance,
    /// Where the mismatches lie and what they have in common, in words.
    pub damage: Option<String>,
    /// How many finite values are 0 ULP off, 1, 2 to 3, 4 to 7, and so on.
    #[serde(default)]
    pub ulp_histogram: Vec<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub picture: Option<Picture>,
    /// With several rounds, the figures above are those of the first that went wrong, or else of the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rounds: Vec<RoundError>,
}

/// An expected and an actual value. They are text, since JSON has no NaN and few of its readers have 64-bit integers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub expected: String,
    pub actual: String,
}

/// The largest errors, over the checked elements where both values are finite.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Largest {
    pub max_abs_error: f64,
    /// This leaves out the elements whose expected value is 0.
    pub max_rel_error: f64,
    pub max_ulp_error: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NonFinite {
    pub nan: usize,
    pub infinite: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RoundError {
    pub mismatches: usize,
    pub max_abs_error: f64,
}

pub struct Comparison<'a> {
    pub name: &'a str,
    pub engine: Option<Engine>,
    pub actual: &'a Array,
    pub expected: &'a Array,
    pub leeway: &'a Leeway,
    pub tolerance: Option<Tolerance>,
    /// The array was poisoned before the run, and had no fill.
    pub is_poisoned: bool,
}

impl Comparison<'_> {
    pub fn diff(&self) -> Diff {
        let ty = &self.expected.ty;
        let mut marks = ElementSet::none(ty.len());
        let mut tally_under = |tolerance: &AppliedTolerance| {
            marks = ElementSet::none(ty.len());
            let tiles = marks.words.par_chunks_mut(TILE / 64).enumerate();
            tiles
                .map(|(tile, words)| tally::tile(self, tolerance, tile * TILE, words))
                .reduce(Tally::default, Tally::then)
        };
        let mut tolerance = AppliedTolerance::to(self.expected, self.leeway, self.tolerance);
        let mut tally = tally_under(&tolerance);
        if let Some(wider) = tally.worst.and_then(|(error, _)| tolerance.widened_for_cancellation(ty.element, error)) {
            (tally, tolerance) = (tally_under(&wider), wider);
        }
        // One wrong byte in 256 equals the poison by chance.
        if ty.element.size() == 1 && tally.unwritten < tally.mismatches {
            tally.unwritten = 0;
        }

        let (first, worst) = (marks.first_in(0..ty.len()), tally.worst.map(|(_, index)| index));
        let pair = |index| Pair {
            expected: ty.element.show(self.expected.get(index)),
            actual: if tally.unwritten > 0 && self.holds_poison(index) {
                "unwritten".into()
            } else {
                ty.element.show(self.actual.get(index))
            },
        };
        let place = damage::place(&marks, ty);
        Diff {
            name: self.name.to_owned(),
            engine: self.engine,
            ty: ty.clone(),
            digest: self.engine.map(|_| short_digest(&self.actual.bytes)),
            elements: ty.len(),
            checked: tally.checked,
            mismatches: tally.mismatches,
            unwritten: tally.unwritten,
            first: first.map(|index| ty.coordinates(index)),
            worst: worst.map(|index| ty.coordinates(index)),
            first_values: first.map(pair),
            worst_values: worst.map(pair),
            largest: tally.largest,
            actual: tally.non_finite[0],
            expected: tally.non_finite[1],
            tolerance,
            damage: if tally.unwritten > 0 {
                place
            } else {
                place.map(|place| damage::with_pattern(place, &marks, self.actual, self.expected))
            },
            picture: worst.and_then(|worst| picture::draw(self, &marks, worst, tally.largest.max_abs_error)),
            ulp_histogram: tally.histogram(),
            rounds: Vec::new(),
        }
    }

    pub(super) fn holds_poison(&self, index: usize) -> bool {
        self.is_poisoned && self.actual.bits(index) == Poison::First.bits(self.actual.ty.element)
    }
}
