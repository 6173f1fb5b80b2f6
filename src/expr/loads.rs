//! Which elements of its inputs a formula loads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::array::{Array, ElementSet};

/// For each buffer, a bit for each element.
pub struct Loads(Vec<Vec<AtomicU64>>);

impl Loads {
    pub fn none(inputs: &[Option<Array>]) -> Loads {
        let words = |input: &Option<Array>| input.as_ref().map_or(0, |array| array.ty.len().div_ceil(64));
        Loads(inputs.iter().map(|input| (0..words(input)).map(|_| 0.into()).collect()).collect())
    }

    pub(super) fn mark(&self, buffer: usize, index: usize) {
        let (word, bit) = (&self.0[buffer][index / 64], 1 << (index % 64));
        if word.load(Relaxed) & bit == 0 {
            word.fetch_or(bit, Relaxed);
        }
    }

    /// Those of a buffer's `elements` that have been loaded.
    pub fn among(&self, buffer: usize, elements: &ElementSet) -> ElementSet {
        let words = self.0[buffer].iter().zip(&elements.words).map(|(loaded, word)| loaded.load(Relaxed) & word);
        ElementSet { words: words.collect() }
    }
}
