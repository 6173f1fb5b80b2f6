//! Which block has touched each word of an allocation, while blocks run side by side.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use super::zeroed::Zeroed;

/// What a block is about to do to a word. Any number of blocks may read one, or else add to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Read,
    Add,
    Write,
}

pub struct Owners(Zeroed);

impl Owners {
    const NOBODY: u32 = 0;
    /// The low bit of a state means written.
    const MANY_READERS: u32 = u32::MAX - 1;
    const ADDERS: u32 = u32::MAX;

    pub fn new(words: usize) -> io::Result<Owners> {
        Zeroed::new(words).map(Owners)
    }

    /// Says whether the block can touch the word without meeting another.
    #[inline]
    pub fn claim(&self, word: usize, block: u32, intent: Intent) -> bool {
        let (own, written) = ((block + 1) << 1, u32::from(intent != Intent::Read));
        let mut state = self.0[word].load(Relaxed);
        loop {
            let wanted = match state {
                Self::NOBODY | Self::ADDERS if intent == Intent::Add => Self::ADDERS,
                Self::NOBODY => own | written,
                _ if state & !1 == own => state | written,
                _ if (written | state) & 1 == 1 => return false,
                _ => Self::MANY_READERS,
            };
            if wanted == state {
                return true;
            }
            match self.0[word].compare_exchange(state, wanted, Relaxed, Relaxed) {
                Ok(_) => return true,
                Err(now) => state = now,
            }
        }
    }
}
