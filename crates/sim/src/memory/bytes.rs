//! The tagged bytes that all memory is made of.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use crate::isa::lanes::low_bits;
use crate::memory::taint::Tag;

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

/// Most of a long list's cost is in the faults of its fresh pages, which the cores can share.
pub fn tabulate<T: Send>(length: usize, entry: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
    if length < 1 << 18 { (0..length).map(entry).collect() } else { (0..length).into_par_iter().map(entry).collect() }
}

#[derive(Default)]
struct Words(Vec<AtomicU32>);

impl Words {
    fn read(&self, range: Range<usize>) -> Vec<u8> {
        let words: Vec<_> = self.0[range.start / 4..range.end.div_ceil(4)]
            .iter()
            .map(|word| word.load(Relaxed).to_le_bytes())
            .collect();
        let mut bytes = words.into_flattened();
        bytes.drain(..range.start % 4);
        bytes.truncate(range.len());
        bytes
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
        for (index, word) in self.0[whole].iter().enumerate() {
            let value = given.get(index).map_or(0, |&bytes| u32::from_le_bytes(bytes));
            differences |= u64::from(word.load(Relaxed) ^ value);
            word.store(value, Relaxed);
        }
        differences != 0
    }

    fn grow(&mut self, bytes: usize, fill: u8) {
        let words = bytes.div_ceil(4).max(self.0.len());
        let word = || AtomicU32::new(u32::from_le_bytes([fill; 4]));
        if self.0.is_empty() { self.0 = tabulate(words, |_| word()) } else { self.0.resize_with(words, word) }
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

/// The values and tags of some `Bytes`, of which the tags are left out when all are the same.
pub struct Snapshot(Vec<u32>, Result<u32, Vec<u32>>);

impl Bytes {
    pub fn unwritten(bytes: usize) -> Bytes {
        let mut memory = Bytes::default();
        memory.grow(bytes);
        memory
    }

    pub fn grow(&mut self, bytes: usize) {
        self.grow_with(bytes, GARBAGE);
    }

    pub(super) fn grow_with(&mut self, bytes: usize, fill: u8) {
        self.values.grow(bytes, fill);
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

    #[inline(always)]
    pub fn store(&self, offset: usize, bytes: u32, tagged: Tagged) {
        self.values.store(offset, bytes, tagged.value);
        self.tags.store(offset, bytes, tagged.tags);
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

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        self.write_tagged(offset, bytes, &[]);
    }

    /// Says whether anything changed. `tags` may be empty.
    pub fn write_tagged(&self, offset: usize, values: &[u8], tags: &[u8]) -> bool {
        let range = offset..offset + values.len();
        self.values.write(range.clone(), values) | self.tags.write(range, tags)
    }

    /// Like `write`, but a word that keeps its value keeps its tags. A lone one among many changed words has been
    /// written with the value that it happened to hold.
    pub fn absorb(&self, offset: usize, values: &[u8]) -> bool {
        const MANY: usize = 1024;
        let Contents { values: before, mut tags } = self.contents(offset..offset + values.len());
        if before == values {
            return false;
        }
        let changed: Vec<_> =
            tags.chunks(4).zip(before.chunks(4).zip(values.chunks(4))).map(|(_, (a, b))| a != b).collect();
        let is_among_many =
            changed.iter().filter(|&&has| has).count() >= MANY * changed.iter().filter(|&&has| !has).count();
        for (word, tags) in tags.chunks_mut(4).enumerate() {
            let is_lone = [word.wrapping_sub(1), word + 1].iter().all(|&next| changed.get(next) == Some(&true));
            if changed[word] || (is_among_many && is_lone) {
                tags.fill(Tag::NONE.0);
            }
        }
        self.write_tagged(offset, values, &tags)
    }

    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        const PIECE: usize = 1 << 16;
        for (piece, start) in bytes.chunks_mut(PIECE).zip((offset..).step_by(PIECE)) {
            piece.copy_from_slice(&self.values.read(start..start + piece.len()));
        }
    }

    pub fn contents(&self, range: Range<usize>) -> Contents {
        let may_have_tags =
            self.tags.0[range.start / 4..range.end.div_ceil(4)].iter().any(|word| word.load(Relaxed) != 0);
        let tags = may_have_tags.then(|| self.tags.read(range.clone())).filter(|tags| tags.iter().any(|&tag| tag != 0));
        Contents { values: self.values.read(range), tags: tags.unwrap_or_default() }
    }

    /// Makes a range unwritten, holding `byte`.
    pub fn forget(&self, offset: usize, length: usize, byte: Option<u8>) {
        self.values.fill(offset..offset + length, byte.unwrap_or(GARBAGE));
        self.tags.fill(offset..offset + length, Tag::UNWRITTEN.0);
    }

    /// Each tagged byte's offset, with its tag.
    pub fn tagged(&self) -> impl Iterator<Item = (usize, Tag)> {
        let words = self.tags.0.iter().map(|word| word.load(Relaxed)).enumerate().filter(|&(_, word)| word != 0);
        let bytes = words.flat_map(|(index, word)| (4 * index..).zip(word.to_le_bytes().map(Tag)));
        bytes.filter(|&(_, tag)| tag != Tag::NONE)
    }

    pub fn snapshot(&self) -> Snapshot {
        let plain = |words: &Words| tabulate(words.0.len(), |index| words.0[index].load(Relaxed));
        let first = self.tags.0.first().map_or(0, |word| word.load(Relaxed));
        let is_uniform = self.tags.0.iter().all(|word| word.load(Relaxed) == first);
        Snapshot(plain(&self.values), if is_uniform { Ok(first) } else { Err(plain(&self.tags)) })
    }

    pub fn matches(&self, Snapshot(values, tags): &Snapshot) -> bool {
        let tag = |index: usize| tags.as_ref().map_or_else(|tags| tags[index], |&uniform| uniform);
        let mut words = self.values.0.iter().zip(&self.tags.0).enumerate();
        words.all(|(index, (value, tags))| value.load(Relaxed) == values[index] && tags.load(Relaxed) == tag(index))
    }

    pub fn restore(&self, Snapshot(values, tags): &Snapshot) {
        for (index, (value, tag)) in self.values.0.iter().zip(&self.tags.0).enumerate() {
            value.store(values[index], Relaxed);
            tag.store(tags.as_ref().map_or_else(|tags| tags[index], |&uniform| uniform), Relaxed);
        }
    }
}
