//! Global memory: its allocations, and where they lie.

pub mod address;
pub mod bytes;
pub mod footprint;
pub mod heap;
pub mod owners;
pub mod ranges;
pub mod taint;
pub mod texture;

use std::ops::{Index, IndexMut, Range};
use std::sync::OnceLock;

use self::address::GLOBAL;
use crate::memory::bytes::Bytes;
use crate::{Contents, Host, Stop, Tag};

/// An allocation of one simulator. Later allocations have greater ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AllocationId(usize);

impl AllocationId {
    pub(crate) fn index(self) -> usize {
        self.0
    }

    pub(crate) fn at(index: usize) -> Self {
        AllocationId(index)
    }
}

/// Names the element at a byte offset from an array's start, such as "`image[3, 7]`". The offset may be outside.
pub type ElementNamer = Box<dyn Fn(i64) -> String + Send + Sync>;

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
    pub is_shared_with_host: bool,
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

    pub fn contents(&self, offsets: Range<u64>) -> Contents {
        self.bytes.contents(offsets.start as usize..offsets.end as usize)
    }

    pub fn read(&self, offset: u64, values: &mut [u8]) {
        self.bytes.read(offset as usize, values);
    }

    pub fn store(&mut self, offset: u64, values: &[u8], tags: &[u8]) {
        if self.bytes.write_tagged(offset as usize, values, tags) {
            self.edit();
        }
    }

    pub fn fill(&mut self, offsets: Range<u64>, byte: u8, is_written: bool) {
        let length = (offsets.end - offsets.start) as usize;
        match is_written {
            true => self.store(offsets.start, &vec![byte; length], &[]),
            false => self.edit().forget(offsets.start as usize, length, Some(byte)),
        }
    }

    pub fn absorb(&mut self, offset: u64, values: &[u8]) {
        if self.bytes.absorb(offset as usize, values) {
            self.edit();
        }
    }

    pub fn tainted_bytes(&self) -> impl Iterator<Item = (u64, Tag)> {
        let tagged = self.was_written.then(|| self.bytes.tagged()).into_iter().flatten();
        tagged.filter(|(_, tag)| tag.cause().is_some()).map(|(offset, tag)| (offset as u64, tag))
    }

    pub fn has_tags(&self) -> bool {
        *self.has_tags.get_or_init(|| self.bytes.tagged().next().is_some())
    }
}

pub enum Label {
    /// With its name as a message gives it.
    Named(String),
    Array {
        name: String,
        elements: ElementNamer,
    },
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
    /// What `malloc` in a kernel takes from, once a kernel needs it.
    pub heap: Option<AllocationId>,
}

impl Index<AllocationId> for Memory {
    type Output = Allocation;

    fn index(&self, id: AllocationId) -> &Allocation {
        &self.allocations[id.0]
    }
}

impl IndexMut<AllocationId> for Memory {
    fn index_mut(&mut self, id: AllocationId) -> &mut Allocation {
        &mut self.allocations[id.0]
    }
}

impl Memory {
    /// Returns its index.
    pub fn allocate(&mut self, length: u64, label: Label) -> Result<AllocationId, Stop> {
        let gap = address::global_gap(self.allocations.len());
        let start = (self.end.max(GLOBAL) + gap / 2).next_multiple_of(gap);
        self.end = start + length + gap / 2;
        self.place(start..start + length, gap / 2, label)
    }

    /// The start is lowered to a multiple of 16, which the words of `Bytes` need.
    pub fn adopt(&mut self, addresses: Range<u64>, label: Label) -> Result<AllocationId, Stop> {
        self.place(addresses.start & !15..addresses.end, 0, label)
    }

    fn place(&mut self, Range { start, end }: Range<u64>, margin: u64, label: Label) -> Result<AllocationId, Stop> {
        let (index, length) = (self.allocations.len(), end - start);
        let position = self.surroundings.partition_point(|(near, _)| near.start <= start - margin);
        self.surroundings.insert(position, (start - margin..end + margin, index));
        let mut bytes = Bytes::default();
        bytes.grow_with(length as usize, if matches!(label, Label::Named(_)) { 0 } else { crate::GARBAGE });
        self.allocations.push(Allocation {
            start,
            length,
            bytes,
            label,
            is_read_only: false,
            was_written: false,
            is_freed: false,
            is_stale: false,
            is_shared_with_host: false,
            version: 0,
            has_tags: OnceLock::new(),
        });
        Ok(AllocationId(index))
    }

    pub fn refresh(&mut self, id: AllocationId, host: &mut Option<&mut dyn Host>) {
        let allocation = &mut self[id];
        if std::mem::take(&mut allocation.is_stale)
            && let Some(values) =
                host.as_mut().and_then(|host| host.fetch(allocation.start..allocation.start + allocation.length))
        {
            allocation.absorb(0, &values);
        }
    }

    /// The host may use its own addresses again, so an adopted allocation is forgotten.
    pub fn free(&mut self, AllocationId(index): AllocationId) {
        let allocation = &mut self.allocations[index];
        (allocation.bytes, allocation.is_freed, allocation.is_stale) = (Bytes::default(), true, false);
        allocation.edit();
        if !address::is_device_address(allocation.start) {
            self.surroundings.retain(|&(_, each)| each != index);
        }
    }

    /// The allocation that an address is in, or that a stray one is near.
    #[inline]
    pub fn near(&self, address: u64) -> Option<AllocationId> {
        let position = self.surroundings.partition_point(|(near, _)| near.start <= address).checked_sub(1)?;
        let (near, index) = &self.surroundings[position];
        (address < near.end).then_some(AllocationId(*index))
    }
}
