//! Global memory, and the tagged bytes that all memory is made of.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::address::{GLOBAL, GLOBAL_GAP};
use super::lanes::low_bits;
use super::taint::Tag;
use crate::plan::Buffer;

/// Bytes, each with a tag.
///
/// Blocks on several threads share them. Each word has one writer at a time, or the launch is run again,
/// so relaxed loads and stores are enough, and they cost what plain ones do.
#[derive(Default)]
pub struct Bytes {
    values: Words,
    tags: Words,
}

#[derive(Default)]
struct Words(Vec<AtomicU32>);

impl Words {
    fn grow(&mut self, bytes: usize, fill: u8) {
        let words = bytes.div_ceil(4).max(self.0.len());
        self.0.resize_with(words, || AtomicU32::new(u32::from_le_bytes([fill; 4])));
    }

    /// `offset` is a multiple of `bytes`, which is 1, 2, 4 or 8.
    #[inline]
    fn load(&self, offset: usize, bytes: u32) -> u64 {
        let word = u64::from(self.0[offset / 4].load(Relaxed));
        match bytes {
            4 => word,
            8 => word | u64::from(self.0[offset / 4 + 1].load(Relaxed)) << 32,
            _ => word >> (offset % 4 * 8) & low_bits(8 * bytes),
        }
    }

    #[inline]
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

/// The values and tags of some `Bytes`, of which the tags are left out when all are the same.
pub struct Snapshot(Vec<u32>, Result<u32, Vec<u32>>);

impl Bytes {
    /// What shared and local memory hold until they are written: NaNs, as floats.
    const GARBAGE: u8 = 0xff;

    pub fn unwritten(bytes: usize) -> Bytes {
        let mut memory = Bytes::default();
        memory.grow(bytes);
        memory
    }

    pub fn grow(&mut self, bytes: usize) {
        self.values.grow(bytes, Self::GARBAGE);
        self.tags.grow(bytes, Tag::UNWRITTEN.0);
    }

    #[inline]
    pub fn value(&self, offset: usize, bytes: u32) -> u64 {
        self.values.load(offset, bytes)
    }

    #[inline]
    pub fn load(&self, offset: usize, bytes: u32) -> Tagged {
        Tagged { value: self.values.load(offset, bytes), tags: self.tags.load(offset, bytes) }
    }

    #[inline]
    pub fn store(&self, offset: usize, bytes: u32, tagged: Tagged) {
        self.values.store(offset, bytes, tagged.value);
        self.tags.store(offset, bytes, tagged.tags);
    }

    /// The widest aligned pieces that cover a range.
    fn pieces(start: usize, length: usize) -> impl Iterator<Item = (usize, u32)> {
        let width = move |at: usize| if at.is_multiple_of(4) && at + 4 <= start + length { 4 } else { 1 };
        let starts = std::iter::successors(Some(start), move |&at| Some(at + width(at) as usize));
        starts.take_while(move |&at| at < start + length).map(move |at| (at, width(at)))
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        for (at, width) in Self::pieces(offset, bytes.len()) {
            let value = bytes[at - offset..][..width as usize]
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u64::from(byte));
            self.store(at, width, Tagged::plain(value));
        }
    }

    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        for (at, width) in Self::pieces(offset, bytes.len()) {
            bytes[at - offset..][..width as usize]
                .copy_from_slice(&self.value(at, width).to_le_bytes()[..width as usize]);
        }
    }

    /// Makes a range unwritten, holding `byte`.
    pub fn forget(&self, offset: usize, length: usize, byte: Option<u8>) {
        let [value, tags] = [byte.unwrap_or(Self::GARBAGE), Tag::UNWRITTEN.0].map(|byte| u64::from_le_bytes([byte; 8]));
        Self::pieces(offset, length).for_each(|(at, width)| self.store(at, width, Tagged { value, tags }));
    }

    /// Each tagged byte's offset, with its tag.
    pub fn tagged(&self) -> impl Iterator<Item = (usize, Tag)> {
        let words = self.tags.0.iter().map(|word| word.load(Relaxed)).enumerate().filter(|&(_, word)| word != 0);
        let bytes = words.flat_map(|(index, word)| (4 * index..).zip(word.to_le_bytes().map(Tag)));
        bytes.filter(|&(_, tag)| tag != Tag::NONE)
    }

    pub fn snapshot(&self) -> Snapshot {
        let plain = |words: &Words| words.0.iter().map(|word| word.load(Relaxed)).collect();
        let first = self.tags.0.first().map_or(0, |word| word.load(Relaxed));
        let is_uniform = self.tags.0.iter().all(|word| word.load(Relaxed) == first);
        Snapshot(plain(&self.values), if is_uniform { Ok(first) } else { Err(plain(&self.tags)) })
    }

    pub fn restore(&self, Snapshot(values, tags): &Snapshot) {
        for (index, (value, tag)) in self.values.0.iter().zip(&self.tags.0).enumerate() {
            value.store(values[index], Relaxed);
            tag.store(tags.as_ref().map_or_else(|tags| tags[index], |&uniform| uniform), Relaxed);
        }
    }
}

pub struct Allocation {
    pub start: u64,
    pub length: u64,
    pub bytes: Bytes,
    pub label: Label,
    pub is_read_only: bool,
    /// A kernel has written to it before, and so probably will again.
    pub was_written: bool,
}

pub enum Label {
    Buffer(Buffer),
    Variable(String),
    Parameters,
    /// What `malloc` in a kernel takes from.
    Heap,
}

#[derive(Default)]
pub struct Memory {
    /// In the order of their addresses.
    pub allocations: Vec<Allocation>,
}

impl Memory {
    /// Returns its index.
    pub fn allocate(&mut self, length: u64, label: Label) -> usize {
        let after_last = self.allocations.last().map_or(GLOBAL, |last| last.start + last.length);
        let start = after_last.next_multiple_of(GLOBAL_GAP) + GLOBAL_GAP;
        let bytes = Bytes::unwritten(length as usize);
        self.allocations.push(Allocation { start, length, bytes, label, is_read_only: false, was_written: false });
        self.allocations.len() - 1
    }

    /// The allocation that an address is in, or that a stray one is near.
    #[inline]
    pub fn near(&self, address: u64) -> Option<usize> {
        let index = self.allocations.partition_point(|each| each.start - GLOBAL_GAP / 2 <= address).checked_sub(1)?;
        let allocation = &self.allocations[index];
        (address < allocation.start + allocation.length + GLOBAL_GAP / 2).then_some(index)
    }
}
