//! The orders in which a launch's blocks and warps can run.
//!
//! Where threads communicate, the order can change what they do, and so which races there are to see.

use std::fmt;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

/// Blocks are reordered within windows of this many. A GPU starts blocks roughly in order, and scans that look back
/// rely on it; any window fits on the device at once, so no order here makes them wait for ever.
const WINDOW: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Schedule {
    /// One block at a time, and each warp for as long as it can run.
    InOrder,
    /// The same, with blocks, warps and the lanes of an atomic from last to first.
    Reversed,
    /// Several blocks at once, in shuffled turns that end at one strong access in `seed`, on average.
    Interleaved { seed: u32 },
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Schedule::InOrder => write!(f, "blocks and warps run in order"),
            Schedule::Reversed => write!(f, "blocks and warps run in reverse order"),
            Schedule::Interleaved { seed } => write!(f, "blocks and warps are interleaved, with seed {seed}"),
        }
    }
}

fn random(seed: u32, key: impl std::hash::Hash) -> u64 {
    FxBuildHasher.hash_one(FxBuildHasher.hash_one((seed, key))) >> 8
}

impl Schedule {
    /// Those that follow the first, most telling first.
    pub const OTHERS: [Schedule; 3] =
        [Schedule::Reversed, Schedule::Interleaved { seed: 1 }, Schedule::Interleaved { seed: 2 }];

    #[inline]
    pub fn reverses_lanes(self) -> bool {
        self == Schedule::Reversed
    }

    /// How many blocks run at once without any having to wait.
    pub fn concurrent_blocks(self) -> usize {
        if matches!(self, Schedule::Interleaved { .. }) { 8 } else { 1 }
    }

    /// The block that starts `nth`, of `blocks`. The windows are counted from the end, so the last block is in a full one.
    pub fn block(self, nth: u32, blocks: u32) -> u32 {
        let end = blocks - (blocks - 1 - nth) / WINDOW * WINDOW;
        let start = end.saturating_sub(WINDOW);
        self.turns((end - start) as usize, (start, 0))
            .nth((nth - start) as usize)
            .map_or(nth, |within| start + within as u32)
    }

    /// The order in which `count` blocks or warps take their turns. `key` tells one round from the others.
    #[inline]
    pub fn turns(self, count: usize, key: (u32, u32)) -> impl Iterator<Item = usize> {
        let (first, is_backward) = match self {
            Schedule::InOrder => (0, false),
            Schedule::Reversed => (0, true),
            Schedule::Interleaved { seed } => {
                ((random(seed, key) / 2) as usize % count.max(1), random(seed, key) % 2 == 1)
            }
        };
        (first..count).chain(0..first).map(move |turn| if is_backward { count - 1 - turn } else { turn })
    }

    /// Whether a warp's turn ends after the strong access at this step.
    #[inline]
    pub fn preempts(self, warp: u32, step: u64) -> bool {
        matches!(self, Schedule::Interleaved { seed } if random(seed, (warp, step)).is_multiple_of(seed.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_block_starts_once_and_near_its_place() {
        for (schedule, blocks) in
            Schedule::OTHERS.into_iter().flat_map(|each| [1, 2, 64, 65, 200].map(|blocks| (each, blocks)))
        {
            let mut order: Vec<_> = (0..blocks).map(|nth| schedule.block(nth, blocks)).collect();
            assert!(order.iter().zip(0..).all(|(block, nth)| block.abs_diff(nth) < WINDOW));
            order.sort();
            assert!(order.into_iter().eq(0..blocks));
        }
        assert_eq!(Schedule::Reversed.block(1, 65), 64);
    }
}
