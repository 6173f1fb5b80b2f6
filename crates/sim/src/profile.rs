//! The GPU that the simulator stands in for.

use serde::{Deserialize, Serialize};

use crate::LaunchConfig;

/// Beyond the first number, a kernel must opt in to its clusters.
pub const PORTABLE_CLUSTER_BLOCKS: u32 = 8;
pub const MOST_CLUSTER_BLOCKS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceProfile {
    /// The compute capability that code is built for: 80 is sm_80.
    pub arch: u32,
    pub multiprocessors: u32,
    pub warps_per_multiprocessor: u32,
    pub blocks_per_multiprocessor: u32,
    pub registers_per_multiprocessor: u32,
    pub max_threads_per_block: u32,
    pub max_block: [u32; 3],
    pub max_grid: [u32; 3],
    /// The shared memory that a block gets without opting in to more.
    pub default_shared_bytes: u64,
    pub max_shared_bytes: u64,
    /// The shared memory that the runtime keeps for itself in each block.
    pub reserved_shared_bytes: u64,
}

impl DeviceProfile {
    /// The instructions of sm_80 with the sizes of an H200, so that a launch which fits any current GPU fits here.
    pub const DEFAULT: DeviceProfile = DeviceProfile {
        arch: 80,
        multiprocessors: 132,
        warps_per_multiprocessor: 64,
        blocks_per_multiprocessor: 32,
        registers_per_multiprocessor: 64 << 10,
        max_threads_per_block: 1024,
        max_block: [1024, 1024, 64],
        max_grid: [i32::MAX as u32, 65_535, 65_535],
        default_shared_bytes: 48 << 10,
        max_shared_bytes: 227 << 10,
        reserved_shared_bytes: 1 << 10,
    };

    /// A T4, an A100, an A10, an L40S or an H100. Any other capability gets the limits of the one before it.
    pub fn of(arch: u32) -> DeviceProfile {
        let (multiprocessors, warps_per_multiprocessor, blocks_per_multiprocessor, shared_kib) = match arch {
            ..80 => (40, 32, 16, 64),
            80..86 => (108, 64, 32, 163),
            86..89 => (72, 48, 16, 99),
            89 => (142, 48, 24, 99),
            90.. => (132, 64, 32, 227),
        };
        DeviceProfile {
            arch,
            multiprocessors,
            warps_per_multiprocessor,
            blocks_per_multiprocessor,
            max_shared_bytes: shared_kib << 10,
            reserved_shared_bytes: if arch < 80 { 0 } else { 1 << 10 },
            ..DeviceProfile::DEFAULT
        }
    }

    pub fn has_clusters(&self) -> bool {
        self.arch >= 90
    }

    /// How many blocks of a valid launch can run at once, if registers are no limit.
    pub(crate) fn resident_blocks(&self, threads: u32, shared_bytes: u64) -> u32 {
        let each = (shared_bytes + self.reserved_shared_bytes).max(1).next_multiple_of(128);
        let by_shared = ((self.max_shared_bytes + self.reserved_shared_bytes) / each) as u32;
        let by_warps = self.warps_per_multiprocessor / threads.div_ceil(32);
        self.multiprocessors * by_shared.min(by_warps).min(self.blocks_per_multiprocessor)
    }

    /// Says which limit on grids and blocks a launch exceeds, if any.
    pub fn exceeded_limit(&self, config: &LaunchConfig) -> Option<String> {
        for (what, sizes, limits) in [("grid", config.grid, self.max_grid), ("block", config.block, self.max_block)] {
            for ((axis, size), limit) in ["x", "y", "z"].into_iter().zip(sizes).zip(limits) {
                if !(1..=limit).contains(&size) {
                    return Some(format!("the {what}'s {axis} is {size}, and must be 1 to {limit}"));
                }
            }
        }
        let (threads, limit) = (config.block.iter().product::<u32>(), self.max_threads_per_block);
        (threads > limit).then(|| format!("a block has {threads} threads, and the limit is {limit}"))
    }
}
