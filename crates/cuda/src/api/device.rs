//! The one device that the CPU engine stands in for.

use crate::Runtime;
use crate::blocks::Home;
use crate::status::{Outcome, Status};
use warpcheck_sim::{self as sim};

pub const PROFILE: sim::DeviceProfile = sim::DeviceProfile::DEFAULT;
pub const PROCESSORS: u32 = PROFILE.multiprocessors;
pub const WARPS_PER_PROCESSOR: u32 = PROFILE.warps_per_multiprocessor;
pub const SHARED_LIMIT: u64 = PROFILE.max_shared_bytes;
pub const RESERVED_SHARED_BYTES: u64 = PROFILE.reserved_shared_bytes;
/// All that the engine holds at once.
pub const MEMORY_BYTES: u64 = 4 << 30;
/// What a block gets without asking for more.
pub const DEFAULT_SHARED_BYTES: u64 = 48 << 10;
pub const REGISTERS: u64 = 64 << 10;
pub const BLOCKS_PER_PROCESSOR: u64 = 32;
pub const TEXTURE_ALIGNMENT: u64 = 512;
pub const TEXTURE_PITCH_ALIGNMENT: u64 = 32;
pub const LARGEST_2D: [u64; 2] = [131_072, 65_536];
pub const LARGEST_3D: u64 = 16_384;
pub const LARGEST_LAYER: u64 = 32_768;
pub const MOST_LAYERS: u64 = 2048;
pub const LARGEST_FLAT: u64 = 1 << 28;
pub const LARGEST_PITCHED: [u64; 2] = [131_072, 65_000];
pub const LARGEST_TEXTURE_PITCH: u64 = 2_097_120;
const ATTRIBUTES: u64 = 148;
const HEAP_LIMIT: usize = 2;

pub struct Device {
    pub flags: u32,
    /// By `cudaLimit`.
    limits: [Option<u64>; 7],
}

impl Default for Device {
    fn default() -> Device {
        let heap = Some(sim::DEFAULT_HEAP_LIMIT);
        Device { flags: 0, limits: [Some(1024), Some(1 << 20), heap, None, Some(2048), Some(64), Some(0)] }
    }
}

/// By `cudaDeviceAttr`. The limits are an H200's, and the features that the engine lacks are 0.
fn attribute(number: u64) -> i32 {
    let value = match number {
        // Threads in a block, and the block's and the grid's extents.
        1..=3 => 1024,
        4 => 64,
        5 | 11 => i32::MAX as u64,
        6 | 7 => 65_535,
        8 => DEFAULT_SHARED_BYTES,
        9 => 64 << 10,
        10 => 32,
        12 | 82 => REGISTERS,
        // The clocks in kHz, the bus and the L2 cache, which programs only print or divide by.
        13 | 36 => 1_000_000,
        37 => 64,
        38 | 108 => 1 << 20,
        109 => 128 << 20,
        16 => PROCESSORS.into(),
        39 => 32 * u64::from(WARPS_PER_PROCESSOR),
        106 => BLOCKS_PER_PROCESSOR,
        81 => SHARED_LIMIT + RESERVED_SHARED_BYTES,
        97 => SHARED_LIMIT,
        111 => RESERVED_SHARED_BYTES,
        75 => (PROFILE.arch / 10).into(),
        76 => (PROFILE.arch % 10).into(),
        40 | 87 => 2,
        // Textures and surfaces.
        14 | 30 => TEXTURE_ALIGNMENT,
        51 => TEXTURE_PITCH_ALIGNMENT,
        21 | 22 | 56 => LARGEST_2D[0],
        23 | 57 => LARGEST_2D[1],
        24..=26 | 58..=60 => LARGEST_3D,
        27 | 28 | 42 | 52 | 53 | 55 | 61 | 63 | 64 => LARGEST_LAYER,
        29 | 43 | 54 | 62 | 65 => MOST_LAYERS,
        69 => LARGEST_FLAT,
        70 => LARGEST_PITCHED[0],
        71 => LARGEST_PITCHED[1],
        72 => LARGEST_TEXTURE_PITCH,
        // Overlap, mapping, concurrency, unified and managed memory, priorities, caches, cooperation and pools.
        15 | 19 | 31 | 41 | 78..=80 | 83 | 89..=91 | 95 | 99 | 115 => 1,
        _ => 0,
    };
    value as i32
}

impl Runtime<'_> {
    pub(super) fn require_device(&mut self, device: u64) -> Outcome {
        match device as i32 {
            0 => Ok(()),
            other => self.refuse(Status::InvalidDevice, format!("there is no device {other}; the only one here is 0")),
        }
    }

    pub(super) fn attribute(&mut self, out: u64, number: u64, device: u64) -> Outcome {
        self.require_device(device)?;
        if !(1..ATTRIBUTES).contains(&number) {
            return self.refuse(Status::InvalidValue, format!("{} is no cudaDeviceAttr", number as i32));
        }
        self.put(out, &attribute(number).to_le_bytes())
    }

    pub(super) fn properties(&mut self) -> Outcome {
        let [attributes, count, memory, device, ..] = self.call.words;
        self.require_device(device)?;
        let values: Vec<_> = (0..count.min(ATTRIBUTES)).flat_map(|number| attribute(number).to_le_bytes()).collect();
        self.put(attributes, &values)?;
        self.put(memory, &MEMORY_BYTES.to_le_bytes())
    }

    pub(super) fn memory_info(&mut self, free: u64, total: u64) -> Outcome {
        self.put_each([(free, &(MEMORY_BYTES - self.live_bytes).to_le_bytes()), (total, &MEMORY_BYTES.to_le_bytes())])
    }

    pub(super) fn set_flags(&mut self, flags: u64) -> Outcome {
        if flags > 0xff {
            return self.refuse(Status::InvalidValue, format!("{flags:#x} is no set of device flags"));
        }
        self.device.flags = flags as u32;
        Ok(())
    }

    pub(super) fn limit(&mut self, which: u64) -> Outcome<u64> {
        match self.device.limits.get(which as usize) {
            Some(&Some(value)) => Ok(value),
            _ => self.refuse(Status::UnsupportedLimit, format!("the device has no limit numbered {which}")),
        }
    }

    pub(super) fn set_limit(&mut self, which: u64, value: u64) -> Outcome {
        self.limit(which)?;
        self.device.limits[which as usize] = Some(value);
        if which as usize == HEAP_LIMIT {
            self.simulator.set_heap_limit(value);
        }
        Ok(())
    }

    /// It frees everything, so only what has piled up by then is a leak.
    pub(super) fn reset(&mut self) -> Outcome {
        self.flush_until(&self.order.everything())?;
        self.report_leaks(2);
        let is_allocated = |home| !matches!(home, Home::Variable | Home::ManagedVariable);
        let live = self.blocks.iter().filter(|(_, block)| block.freed_at.is_none() && is_allocated(block.home));
        live.map(|(&id, _)| id).collect::<Vec<_>>().into_iter().try_for_each(|id| self.release(id))?;
        self.device = Device::default();
        Ok(())
    }
}
