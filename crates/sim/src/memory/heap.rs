//! The objects that kernels get from `malloc`.

/// What a GPU's heap holds by default.
pub const DEFAULT_LIMIT: u64 = 8 << 20;
const GAP: u64 = 64;

#[derive(Clone, Copy)]
pub struct Object {
    /// From the heap's start.
    pub offset: u64,
    pub length: u64,
    pub is_freed: bool,
}

#[derive(Clone)]
pub struct Heap {
    objects: Vec<Object>,
    live_bytes: u64,
    limit: u64,
}

impl Default for Heap {
    fn default() -> Heap {
        Heap::with_limit(DEFAULT_LIMIT)
    }
}

pub enum Full {
    /// A GPU's `malloc` would fail too.
    OverLimit,
    OutOfAddresses,
}

impl Heap {
    pub fn with_limit(limit: u64) -> Heap {
        Heap { objects: Vec::new(), live_bytes: 0, limit }
    }

    /// The addresses to hand out. They are more than the limit, because no byte is used twice.
    pub fn capacity(&self) -> u64 {
        self.limit.saturating_mul(2).clamp(2 * DEFAULT_LIMIT, 256 << 20)
    }

    pub fn allocate(&mut self, length: u64) -> Result<u64, Full> {
        let offset = self.objects.last().map_or(0, |last| last.offset + last.length).next_multiple_of(16) + GAP;
        if length > self.limit - self.live_bytes {
            return Err(Full::OverLimit);
        } else if offset.saturating_add(length) > self.capacity() {
            return Err(Full::OutOfAddresses);
        }
        self.live_bytes += length;
        self.objects.push(Object { offset, length, is_freed: false });
        Ok(offset)
    }

    /// Says whether a live object started there.
    pub fn free(&mut self, offset: u64) -> bool {
        let position = self.objects.binary_search_by_key(&offset, |object| object.offset).ok();
        let live = position.map(|position| &mut self.objects[position]).filter(|object| !object.is_freed);
        live.map(|object| (object.is_freed, self.live_bytes) = (true, self.live_bytes - object.length)).is_some()
    }

    /// The object that an offset is in or near.
    pub fn near(&self, offset: u64) -> Option<Object> {
        self.objects
            .partition_point(|object| object.offset - GAP / 2 <= offset)
            .checked_sub(1)
            .map(|position| self.objects[position])
    }
}
