//! What the benchmarks and the fuzz targets call. It is no part of the library's interface.

mod parsers;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;

pub use self::parsers::Parser;
use crate::array::{Array, ArrayType, Element, Number, npy};
use crate::values;

/// A loaded array of f32.
pub struct Floats(Array);

impl Floats {
    pub fn new(shape: &[usize], mut value_at: impl FnMut(usize) -> f32) -> Floats {
        let ty = ArrayType { element: Element::F32, shape: shape.into() };
        Floats(Array::from_fn(ty, |index| Number::Float(value_at(index).into())).expect("room for the array"))
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        npy::write(path, &self.0)
    }

    /// Makes the full diff, as `warpcheck diff` does, and returns its words for the damage.
    pub fn damage(&self, expected: &Floats) -> Option<String> {
        values::compare_arrays("actual", &self.0, &expected.0, None).0.damage
    }
}

/// A proptest configuration that generates the same cases in every run.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
