//! Global memory: its allocations, and where they lie.

use std::ops::Range;
use std::sync::OnceLock;

use super::address::{self, GLOBAL};
use super::bytes::Bytes;
use crate::plan::Buffer;

pub struct Allocation {
    pub start: u64,
    pub length: u64,
    pub bytes: Bytes,
    pub label: Label,
    pub is_read_only: bool,
    /// A kernel has changed it.
    pub was_written: bool,
    /// It keeps its addresses, so that a later use can be named.
    pub is_freed: bool,
    /// The host shares it, and may have changed it since it was last fetched.
    pub is_stale: bool,
    /// Counts its changes.
    pub version: u64,
    has_tags: OnceLock<bool>,
}

impl Allocation {
    /// For every change but a running kernel's.
    pub fn edit(&mut self) -> &Bytes {
        (self.version, self.has_tags) = (self.version + 1, OnceLock::new());
        &self.bytes
    }

    pub fn has_tags(&self) -> bool {
        *self.has_tags.get_or_init(|| self.bytes.tagged().next().is_some())
    }
}

pub enum Label {
    Buffer(Buffer),
    Variable(String),
    /// A program's, as a message names it.
    Object(String),
    Parameters,
    /// What `malloc` in a kernel takes from.
    Heap,
}

#[derive(Default)]
pub struct Memory {
    pub allocations: Vec<Allocation>,
    /// The addresses that are in or near each allocation, in their order.
    surroundings: Vec<(Range<u64>, usize)>,
    end: u64,
}

impl Memory {
    /// Returns its index.
    pub fn allocate(&mut self, length: u64, label: Label) -> usize {
        let gap = address::global_gap(self.allocations.len());
        let start = (self.end.max(GLOBAL) + gap / 2).next_multiple_of(gap);
        self.end = start + length + gap / 2;
        self.place(start..start + length, gap / 2, label)
    }

    /// The start is lowered to a multiple of 16, which the words of `Bytes` need.
    pub fn adopt(&mut self, addresses: Range<u64>, label: Label) -> usize {
        self.place(addresses.start & !15..addresses.end, 0, label)
    }

    fn place(&mut self, Range { start, end }: Range<u64>, margin: u64, label: Label) -> usize {
        let (index, length) = (self.allocations.len(), end - start);
        let position = self.surroundings.partition_point(|(near, _)| near.start <= start - margin);
        self.surroundings.insert(position, (start - margin..end + margin, index));
        let mut bytes = Bytes::default();
        bytes.grow_with(length as usize, if matches!(label, Label::Object(_)) { 0 } else { Bytes::GARBAGE });
        self.allocations.push(Allocation {
            start,
            length,
            bytes,
            label,
            is_read_only: false,
            was_written: false,
            is_freed: false,
            is_stale: false,
            version: 0,
            has_tags: OnceLock::new(),
        });
        index
    }

    /// The host may use its own addresses again, so an adopted allocation is forgotten.
    pub fn free(&mut self, index: usize) {
        let allocation = &mut self.allocations[index];
        (allocation.bytes, allocation.is_freed, allocation.is_stale) = (Bytes::default(), true, false);
        allocation.edit();
        if !address::is_the_engines(allocation.start) {
            self.surroundings.retain(|&(_, each)| each != index);
        }
    }

    /// The allocation that an address is in, or that a stray one is near.
    #[inline]
    pub fn near(&self, address: u64) -> Option<usize> {
        let position = self.surroundings.partition_point(|(near, _)| near.start <= address).checked_sub(1)?;
        let (near, index) = &self.surroundings[position];
        (address < near.end).then_some(*index)
    }
}
