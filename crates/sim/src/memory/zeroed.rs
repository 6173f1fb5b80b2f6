//! Arrays of atomic words that start as zeros, and cost only the parts that are touched.

use std::io;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;

use memmap2::{Advice, MmapOptions, MmapRaw};

/// A smaller array is cheaper to clear than to map.
const MAPPED_BYTES: usize = 128 << 10;
/// Arrays of these sizes are usually touched throughout, so huge pages save most of their page faults. A larger one is
/// likely to be touched here and there, where they would waste memory.
const DENSE_BYTES: Range<usize> = 4 << 20..1 << 30;

pub struct Zeroed {
    /// It points into `_owner`, and saves the interpreter a branch on each access.
    words: NonNull<[AtomicU32]>,
    _owner: Owner,
}

enum Owner {
    Heap { _words: Vec<AtomicU32> },
    Mapped { _mapping: MmapRaw },
}

// SAFETY: the words are atomics, and the value owns them.
unsafe impl Send for Zeroed {}
// SAFETY: as for `Send`.
unsafe impl Sync for Zeroed {}

impl Zeroed {
    pub fn small(length: usize) -> Zeroed {
        let words: Vec<_> = (0..length).map(|_| AtomicU32::new(0)).collect();
        Zeroed { words: NonNull::from(&words[..]), _owner: Owner::Heap { _words: words } }
    }

    pub fn new(length: usize) -> io::Result<Zeroed> {
        let bytes = length.checked_mul(size_of::<AtomicU32>()).ok_or(io::ErrorKind::OutOfMemory)?;
        if bytes < MAPPED_BYTES {
            return Ok(Zeroed::small(length));
        }
        let mapping = MmapRaw::from(MmapOptions::new().len(bytes).no_reserve_swap().map_anon()?);
        if bytes >= DENSE_BYTES.start {
            let _only_a_hint =
                mapping.advise(if DENSE_BYTES.contains(&bytes) { Advice::HugePage } else { Advice::NoHugePage });
        }
        let start = NonNull::new(mapping.as_mut_ptr().cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Zeroed { words: NonNull::slice_from_raw_parts(start, length), _owner: Owner::Mapped { _mapping: mapping } })
    }
}

impl Default for Zeroed {
    fn default() -> Zeroed {
        Zeroed::small(0)
    }
}

impl Deref for Zeroed {
    type Target = [AtomicU32];

    #[inline(always)]
    fn deref(&self) -> &[AtomicU32] {
        // SAFETY: the owner keeps the words alive and in place, and nothing else refers to them. An anonymous mapping
        // is aligned to a page and holds zeros, which are valid atomics.
        unsafe { self.words.as_ref() }
    }
}
