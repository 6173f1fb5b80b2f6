//! The limits on a launch that every current GPU shares.

use crate::finding::{Finding, Kind};
use crate::plan::Launch;
use crate::witness::Witness;

const MOST_THREADS: u128 = 1024;
const LARGEST_BLOCK: [u32; 3] = [1024, 1024, 64];
const LARGEST_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

/// The limit that the launch passes, if any.
pub fn passed_limit(launch: &Launch) -> Option<String> {
    for (what, sizes, largest) in [("grid", launch.grid, LARGEST_GRID), ("block", launch.block, LARGEST_BLOCK)] {
        for ((axis, size), largest) in ["x", "y", "z"].into_iter().zip(sizes).zip(largest) {
            if !(1..=largest).contains(&size) {
                return Some(format!("the {what}'s {axis} is {size}, and must be 1 to {largest}"));
            }
        }
    }
    let threads: u128 = launch.block.iter().map(|&size| u128::from(size)).product();
    (threads > MOST_THREADS).then(|| format!("a block has {threads} threads, and the limit is {MOST_THREADS}"))
}

pub fn refused(witness: Witness, launch: &Launch, reason: &str) -> Finding {
    Finding::new(witness, Kind::LaunchFailed, format!("the launch of `{}` failed: {reason}", launch.name))
        .at([launch.at.clone()])
}
