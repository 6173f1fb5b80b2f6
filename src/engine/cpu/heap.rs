//! The objects that kernels get from `malloc`.

/// The addresses to hand out. A GPU's heap has 8 MiB by default, but here no byte is used twice.
pub const BYTES: u64 = 16 << 20;
const GAP: u64 = 64;

#[derive(Clone, Copy)]
pub struct Object {
    /// From the heap's start.
    pub offset: u64,
    pub length: u64,
    pub is_freed: bool,
}

#[derive(Clone, Default)]
pub struct Heap(Vec<Object>);

impl Heap {
    pub fn allocate(&mut self, length: u64) -> Option<u64> {
        let offset = self.0.last().map_or(0, |last| last.offset + last.length).next_multiple_of(16) + GAP;
        offset.checked_add(length).filter(|&end| end <= BYTES)?;
        self.0.push(Object { offset, length, is_freed: false });
        Some(offset)
    }

    /// Says whether a live object started there.
    pub fn free(&mut self, offset: u64) -> bool {
        let position = self.0.binary_search_by_key(&offset, |object| object.offset);
        position.is_ok_and(|position| !std::mem::replace(&mut self.0[position].is_freed, true))
    }

    /// The object that an offset is in or near.
    pub fn near(&self, offset: u64) -> Option<Object> {
        self.0
            .partition_point(|object| object.offset - GAP / 2 <= offset)
            .checked_sub(1)
            .map(|position| self.0[position])
    }
}
