//! Which parts of an allocation have ever been read. Unlike a footprint, this is cheap enough for every launch.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::isa::lanes::{self, ALL, Lanes, WARP};

/// A bit for each element. An attempt that is rolled back leaves its marks, since the kernel can make those reads.
pub struct Reads {
    words: Vec<AtomicU64>,
    elements: u64,
    /// The logarithm of an element's size.
    shift: u32,
}

impl Reads {
    /// `element_bytes` is a power of two.
    pub fn new(length: u64, element_bytes: u32) -> Reads {
        let elements = length.div_ceil(element_bytes.into());
        Reads { words: (0..elements.div_ceil(64)).map(|_| 0.into()).collect(), elements, shift: element_bytes.ilog2() }
    }

    /// The words that hold the marks of some bytes, each with those marks.
    #[inline]
    fn marks_of(&self, offsets: Range<u64>) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let (start, end) = (offsets.start >> self.shift, offsets.end.div_ceil(1 << self.shift).min(self.elements));
        (start / 64..if start < end { end.div_ceil(64) } else { 0 }).map(move |word| {
            let (low, high) = (start.max(64 * word) - 64 * word, end.min(64 * word + 64) - 64 * word);
            (&self.words[word as usize], (u64::MAX >> (64 - (high - low))) << low)
        })
    }

    #[inline]
    pub fn mark(&self, offsets: Range<u64>) {
        for (word, bits) in self.marks_of(offsets).filter(|(word, bits)| word.load(Relaxed) & bits != *bits) {
            word.fetch_or(bits, Relaxed);
        }
    }

    /// Marks `bytes` at each address in the mask. `origin` is the allocation's own address.
    #[inline]
    pub fn mark_lanes(&self, addresses: &Lanes, mask: u32, origin: u64, bytes: u64) {
        // Neighbouring lanes mostly read neighbouring bytes, or the same ones.
        let gaps = (1..WARP).fold(0, |any, lane| {
            let step = addresses[lane].wrapping_sub(addresses[lane - 1]);
            any | step | bytes.wrapping_sub(step)
        });
        if mask == ALL && gaps >> 63 == 0 {
            return self.mark(addresses[0] - origin..addresses[WARP - 1] - origin + bytes);
        }
        let pieces = lanes::each(mask).map(|lane| addresses[lane] - origin).map(|start| start..start + bytes);
        let last = pieces.reduce(|run, piece| {
            if (run.start..=run.end).contains(&piece.start) {
                return run.start..run.end.max(piece.end);
            }
            self.mark(run);
            piece
        });
        last.into_iter().for_each(|run| self.mark(run));
    }

    pub fn has_any(&self, offsets: Range<u64>) -> bool {
        self.marks_of(offsets).any(|(word, bits)| word.load(Relaxed) & bits != 0)
    }

    pub fn is_complete(&self) -> bool {
        self.marks_of(0..self.elements << self.shift).all(|(word, bits)| word.load(Relaxed) == bits)
    }
}
