//! A set of an array's elements, as one bit for each.

use std::iter::successors;
use std::ops::Range;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct ElementSet {
    pub words: Vec<u64>,
}

impl ElementSet {
    pub fn none(length: usize) -> ElementSet {
        ElementSet { words: vec![0; length.div_ceil(64)] }
    }

    pub fn set(&mut self, index: usize) {
        self.words[index / 64] |= 1 << (index % 64);
    }

    /// Adds a row of another set: the `length` elements from `start` on.
    pub fn add_row(&mut self, other: &ElementSet, start: usize, length: usize) {
        let word = |at: usize| u128::from(other.words.get(at).copied().unwrap_or(0));
        for (at, own) in self.words.iter_mut().enumerate() {
            let pair = word(start / 64 + at) | word(start / 64 + at + 1) << 64;
            *own |= (pair >> (start % 64)) as u64 & u64::MAX >> (64 - (length - 64 * at).min(64));
        }
    }

    pub fn has(&self, index: usize) -> bool {
        self.words[index / 64] >> (index % 64) & 1 == 1
    }

    pub fn count(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.parts(1, 64 * self.words.len())
    }

    pub fn last(&self) -> Option<usize> {
        self.words.iter().rposition(|&word| word != 0).map(|at| 64 * at + self.words[at].ilog2() as usize)
    }

    pub fn first_in(&self, range: Range<usize>) -> Option<usize> {
        self.find(range, true)
    }

    pub fn first_missing_in(&self, range: Range<usize>) -> Option<usize> {
        self.find(range, false)
    }

    #[inline]
    fn find(&self, range: Range<usize>, is_marked: bool) -> Option<usize> {
        let first_from = |at: usize| {
            let rest = if is_marked { self.words[at / 64] } else { !self.words[at / 64] } >> (at % 64);
            (rest != 0).then(|| at + rest.trailing_zeros() as usize)
        };
        let mut starts = successors(Some(range.start), |at| Some((at | 63) + 1)).take_while(|&at| at < range.end);
        starts.find_map(first_from).filter(|&index| index < range.end)
    }

    /// Cuts an array of `length` elements into parts of `part`, such as rows, and returns the indices of the parts that
    /// hold an element of the set.
    pub fn parts(&self, part: usize, length: usize) -> impl Iterator<Item = usize> {
        let from = move |number: usize| self.first_in(number * part..length).map(|index| index / part);
        successors(from(0), move |number| from(number + 1))
    }
}
