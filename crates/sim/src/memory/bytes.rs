//! The tagged bytes that all memory is made of.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::taint::Tag;
use super::zeroed::Zeroed;
use crate::isa::lanes::{self, Lanes, WARP, low_bits};

/// What shared and local memory hold until they are written. It differs from the harness's poison, so that an output
/// which is given it does not look unwritten.
pub const GARBAGE: u8 = 0xfe;

/// Bytes, each with a tag.
///
/// Blocks on several threads share them. Apart from `add`, each word has one writer at a time, or the launch is run
/// again, so relaxed loads and stores are enough, and they cost what plain ones do.
#[derive(Default)]
pub struct Bytes {
    values: Words,
    tags: Words,
}

#[derive(Default)]
struct Words(Zeroed);

impl Words {
    fn read(&self, offset: usize, bytes: &mut [u8]) {
        let (whole, edges) = Self::split(offset..offset + bytes.len());
        edges.for_each(|at| bytes[at - offset] = self.load(at, 1) as u8);
        let middle = bytes.get_mut(4 * whole.start - offset..).unwrap_or_default().as_chunks_mut().0;
        for (bytes, word) in middle.iter_mut().zip(&self.0[whole]) {
            *bytes = word.load(Relaxed).to_le_bytes();
        }
    }

    fn are_all(&self, range: Range<usize>, byte: u8) -> bool {
        let (whole, mut edges) = Self::split(range);
        self.0[whole].iter().all(|word| word.load(Relaxed) == u32::from_le_bytes([byte; 4]))
            && edges.all(|at| self.load(at, 1) == u64::from(byte))
    }

    /// The words that hold any of a range's bytes.
    fn covering(&self, range: Range<usize>) -> &[AtomicU32] {
        &self.0[range.start / 4..range.end.div_ceil(4)]
    }

    /// The words that a range of bytes covers whole, and its other bytes.
    fn split(range: Range<usize>) -> (Range<usize>, impl Iterator<Item = usize>) {
        let first = range.start.div_ceil(4);
        let whole = first..(range.end / 4).max(first);
        (whole.clone(), (range.start..range.end.min(4 * first)).chain(4 * whole.end..range.end))
    }

    fn fill(&self, range: Range<usize>, byte: u8) {
        let (whole, edges) = Self::split(range);
        edges.for_each(|at| self.store(at, 1, byte.into()));
        self.0[whole].iter().for_each(|word| word.store(u32::from_le_bytes([byte; 4]), Relaxed));
    }

    /// Says whether anything changed. `bytes` is empty for zeros.
    fn write(&self, range: Range<usize>, bytes: &[u8]) -> bool {
        let ((whole, edges), mut differences) = (Self::split(range.clone()), 0);
        for at in edges {
            let byte = bytes.get(at - range.start).map_or(0, |&byte| byte.into());
            differences |= self.load(at, 1) ^ byte;
            self.store(at, 1, byte);
        }
        let given = bytes.get(4 * whole.start - range.start..).unwrap_or_default().as_chunks().0;
        let mut replace = |word: &AtomicU32, value: u32| {
            differences |= u64::from(word.load(Relaxed) ^ value);
            word.store(value, Relaxed);
        };
        match given {
            [] => self.0[whole].iter().for_each(|word| replace(word, 0)),
            _ => self.0[whole].iter().zip(given).for_each(|(word, &bytes)| replace(word, u32::from_le_bytes(bytes))),
        }
        differences != 0
    }

    fn grow(&mut self, bytes: usize, fill: u8) {
        let before = self.0.len();
        if bytes > 4 * before {
            let old = std::mem::replace(&mut self.0, Zeroed::small(bytes.div_ceil(4).max(2 * before)));
            self.0.iter().zip(&*old).for_each(|(word, old)| word.store(old.load(Relaxed), Relaxed));
            self.fill(4 * before..4 * self.0.len(), fill);
        }
    }

    /// `offset` is a multiple of `bytes`, which is 1, 2, 4 or 8.
    #[inline(always)]
    fn load(&self, offset: usize, bytes: u32) -> u64 {
        let word = u64::from(self.0[offset / 4].load(Relaxed));
        match bytes {
            4 => word,
            8 => word | u64::from(self.0[offset / 4 + 1].load(Relaxed)) << 32,
            _ => word >> (offset % 4 * 8) & low_bits(8 * bytes),
        }
    }

    #[inline(always)]
    fn store(&self, offset: usize, bytes: u32, value: u64) {
        let word = &self.0[offset / 4];
        if bytes < 4 {
            let (mask, shift) = (low_bits(8 * bytes) as u32, offset % 4 * 8);
            return word.store(word.load(Relaxed) & !(mask << shift) | (value as u32 & mask) << shift, Relaxed);
        }
        word.store(value as u32, Relaxed);
        if bytes == 8 {
            self.0[offset / 4 + 1].store((value >> 32) as u32, Relaxed);
        }
    }
}

/// Up to 8 bytes and their tags, both little-endian.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Tagged {
    pub value: u64,
    pub tags: u64,
}

impl Tagged {
    pub fn plain(value: u64) -> Tagged {
        Tagged { value, tags: 0 }
    }
}

/// Some bytes as they travel. There are no tags when all would be `Tag::NONE`.
#[derive(Clone, Default)]
pub struct Contents {
    pub values: Vec<u8>,
    pub tags: Vec<u8>,
}

impl Contents {
    pub fn append(&mut self, more: Contents) {
        if self.values.is_empty() {
            *self = more;
            return;
        }
        if !more.tags.is_empty() {
            self.tags.resize(self.values.len(), 0);
            self.tags.extend(more.tags);
        }
        self.values.extend(more.values);
        if !self.tags.is_empty() {
            self.tags.resize(self.values.len(), 0);
        }
    }
}

/// A copy of some bytes, as whole words. It has no tags where all were `Tag::NONE`.
pub struct Snapshot {
    values: Box<[u32]>,
    tags: Box<[u32]>,
}

impl Bytes {
    /// Zeros with no tags, which cost nothing until they are touched.
    pub fn sparse(bytes: usize) -> io::Result<Bytes> {
        Ok(Bytes { values: Words(Zeroed::new(bytes.div_ceil(4))?), tags: Words(Zeroed::new(bytes.div_ceil(4))?) })
    }

    pub fn unwritten(bytes: usize) -> Bytes {
        let mut memory = Bytes::default();
        memory.grow(bytes);
        memory
    }

    /// The new bytes are unwritten.
    pub fn grow(&mut self, bytes: usize) {
        self.values.grow(bytes, GARBAGE);
        self.tags.grow(bytes, Tag::UNWRITTEN.0);
    }

    #[inline(always)]
    pub fn value(&self, offset: usize, bytes: u32) -> u64 {
        self.values.load(offset, bytes)
    }

    #[inline(always)]
    pub fn load(&self, offset: usize, bytes: u32) -> Tagged {
        Tagged { value: self.values.load(offset, bytes), tags: self.tags.load(offset, bytes) }
    }

    /// Gives each lane the next word. Returns their tags together, if `with_tags`.
    #[inline(always)]
    pub fn load_row(&self, offset: usize, values: &mut Lanes, with_tags: bool) -> u64 {
        let row = offset / 4..offset / 4 + WARP;
        values.iter_mut().zip(&self.values.0[row.clone()]).for_each(|(value, word)| *value = word.load(Relaxed).into());
        if with_tags { self.tags.0[row].iter().fold(0, |any, word| any | word.load(Relaxed)).into() } else { 0 }
    }

    #[inline(always)]
    pub fn store(&self, offset: usize, bytes: u32, tagged: Tagged) {
        self.values.store(offset, bytes, tagged.value);
        self.tags.store(offset, bytes, tagged.tags);
    }

    /// Stores each lane's value in the next word, with no tag. Returns the lanes that have changed theirs.
    #[inline(always)]
    pub fn store_row(&self, offset: usize, values: &Lanes) -> u32 {
        let row = offset / 4..offset / 4 + WARP;
        let (words, tags) = (&self.values.0[row.clone()], &self.tags.0[row]);
        let [mut old, mut old_tags] = [[0; WARP]; 2];
        for lane in 0..WARP {
            (old[lane], old_tags[lane]) = (words[lane].load(Relaxed), tags[lane].load(Relaxed));
            words[lane].store(values[lane] as u32, Relaxed);
        }
        if old_tags != [0; WARP] {
            tags.iter().for_each(|tag| tag.store(0, Relaxed));
        }
        lanes::such_that(|lane| (old[lane] ^ values[lane] as u32) | old_tags[lane] != 0)
    }

    /// To the word at `offset`.
    #[inline(always)]
    pub fn add(&self, offset: usize, term: u32, is_contended: bool) {
        let word = &self.values.0[offset / 4];
        if is_contended {
            word.fetch_add(term, Relaxed);
        } else {
            word.store(word.load(Relaxed).wrapping_add(term), Relaxed);
        }
    }

    /// Says whether anything changed.
    pub fn write_values(&self, offset: usize, values: &[u8]) -> bool {
        self.values.write(offset..offset + values.len(), values)
    }

    /// Says whether anything changed. `tags` is empty for `Tag::NONE`.
    pub fn write_tags(&self, range: Range<usize>, tags: &[u8]) -> bool {
        self.tags.write(range, tags)
    }

    pub fn read_values(&self, offset: usize, values: &mut [u8]) {
        self.values.read(offset, values);
    }

    /// Says whether any of the bytes has a tag.
    #[inline(always)]
    pub fn read_run(&self, offset: usize, values: &mut [u8]) -> bool {
        let range = offset..offset + values.len();
        if !(offset | values.len()).is_multiple_of(4) {
            self.values.read(offset, values);
            return !self.are_all_tags(range, Tag::NONE);
        }
        for (bytes, word) in values.as_chunks_mut().0.iter_mut().zip(self.values.covering(range.clone())) {
            *bytes = word.load(Relaxed).to_le_bytes();
        }
        self.tags.covering(range).iter().fold(0, |any, word| any | word.load(Relaxed)) != 0
    }

    pub fn read_tags(&self, offset: usize, tags: &mut [u8]) {
        self.tags.read(offset, tags);
    }

    pub fn fill_values(&self, range: Range<usize>, byte: u8) {
        self.values.fill(range, byte);
    }

    pub fn fill_tags(&self, range: Range<usize>, tag: Tag) {
        self.tags.fill(range, tag.0);
    }

    pub fn are_all_values(&self, range: Range<usize>, byte: u8) -> bool {
        self.values.are_all(range, byte)
    }

    pub fn are_all_tags(&self, range: Range<usize>, tag: Tag) -> bool {
        self.tags.are_all(range, tag.0)
    }

    /// Makes a range unwritten.
    pub fn forget(&self, range: Range<usize>) {
        self.fill_values(range.clone(), GARBAGE);
        self.fill_tags(range, Tag::UNWRITTEN);
    }

    pub fn snapshot(&self, range: Range<usize>, has_tags: bool) -> Snapshot {
        let copy = |words: &Words| words.covering(range.clone()).iter().map(|word| word.load(Relaxed)).collect();
        Snapshot { values: copy(&self.values), tags: if has_tags { copy(&self.tags) } else { Box::default() } }
    }

    /// Each word of values and of tags in a range, with what a snapshot of that range has for it.
    fn beside<'a>(&'a self, range: Range<usize>, snapshot: &'a Snapshot) -> impl Iterator<Item = (&'a AtomicU32, u32)> {
        let tags = snapshot.tags.iter().copied().chain(std::iter::repeat(0));
        let values = self.values.covering(range.clone()).iter().zip(snapshot.values.iter().copied());
        values.chain(self.tags.covering(range).iter().zip(tags))
    }

    pub fn matches(&self, range: Range<usize>, snapshot: &Snapshot) -> bool {
        self.beside(range, snapshot).all(|(word, saved)| word.load(Relaxed) == saved)
    }

    pub fn restore(&self, range: Range<usize>, snapshot: &Snapshot) {
        self.beside(range, snapshot).for_each(|(word, saved)| word.store(saved, Relaxed));
    }
}
