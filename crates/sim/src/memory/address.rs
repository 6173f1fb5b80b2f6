//! The generic address space.
//!
//! An address is only ever looked up in the engine's tables and never dereferenced, so nothing that a kernel
//! computes can reach the harness's memory. The ranges lie where Linux and AddressSanitizer put nothing, so a
//! host program can hold these pointers beside its own. Objects are far apart and an address is never reused,
//! which keeps an overrun from landing in a neighbour.

use warpcheck_ptx::Space;

const WINDOW: u64 = 1 << 32;
pub const SHARED: u64 = 0x2000_0000_0000;
pub const LOCAL: u64 = SHARED + 2 * WINDOW;
/// The device functions, by their number in the module.
pub const CODE: u64 = SHARED + 4 * WINDOW;
/// The shared memory of each block of the cluster, by its rank.
const CLUSTER: u64 = SHARED + 16 * WINDOW;
/// Global memory, constant memory and kernel parameters.
pub const GLOBAL: u64 = SHARED + 32 * WINDOW;
/// The top bits of an address in the shared space that is another block's. The next four are its rank.
const REMOTE: u64 = 0x8000_0000;
/// The room before an allocation, by its number. It shrinks so that millions of them fit below the host's heap.
pub fn global_gap(number: usize) -> u64 {
    match number {
        ..8192 => 1 << 30,
        8192..262_144 => 1 << 25,
        _ => 1 << 16,
    }
}

/// Whether an address is in the engine's ranges, and so not the host's.
pub fn is_device_address(address: u64) -> bool {
    (SHARED..0x5000_0000_0000).contains(&address)
}

/// An address below this is taken to be an offset from a null pointer.
pub const NULL_REACH: u64 = 1 << 20;
/// Reads as zero and ignores writes: where a surface access outside the surface goes.
pub const NOWHERE: u64 = SHARED + 6 * WINDOW;

/// Each shared variable, and each frame of a thread's stack, lies near the middle of a slot of its own.
const SLOT: u64 = 1 << 22;
pub const SLOTS: usize = (WINDOW / SLOT) as usize;
pub const SLOT_ROOM: u64 = SLOT / 2;

pub fn slot_start(slot: usize) -> u64 {
    slot as u64 * SLOT + SLOT_ROOM
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    /// With the slot that the address is in.
    Shared(usize),
    Local(usize),
    Global,
}

#[inline]
pub fn window(address: u64) -> Window {
    let slot = (address % WINDOW / SLOT) as usize;
    match address - address % WINDOW {
        SHARED | CLUSTER..GLOBAL => Window::Shared(slot),
        LOCAL => Window::Local(slot),
        _ => Window::Global,
    }
}

/// For a generic address in the shared memory of another block of the cluster, that block's rank.
#[inline(always)]
pub fn rank(address: u64) -> Option<u32> {
    (CLUSTER..GLOBAL).contains(&address).then(|| ((address - CLUSTER) / WINDOW) as u32)
}

/// A generic address in shared memory, moved to the block of this rank. No rank is the thread's own block.
#[inline(always)]
pub fn with_rank(address: u64, rank: Option<u32>) -> u64 {
    rank.map_or(SHARED, |rank| CLUSTER + u64::from(rank % 16) * WINDOW) + address % WINDOW
}

/// Any generic address. One in another block's shared memory becomes the address that that block has for it.
#[inline(always)]
pub fn in_own_block(address: u64) -> u64 {
    if rank(address).is_some() { with_rank(address, None) } else { address }
}

/// Takes the rank out of an address in the shared space.
#[inline(always)]
pub fn split_rank(address: u64) -> (u64, Option<u32>) {
    match address & 0xf000_0000 {
        REMOTE => (address & 0xff_ffff, Some((address >> 24 & 15) as u32)),
        _ => (address, None),
    }
}

pub fn join_rank(address: u64, rank: Option<u32>) -> u64 {
    rank.map_or(address, |rank| REMOTE | u64::from(rank.min(15)) << 24 | address & 0xff_ffff)
}

/// An address in the shared space as a generic one, in the slot that has this start.
#[inline(always)]
pub fn generic_in_shared(slot_start: u64, address: u64) -> u64 {
    SHARED + slot_start.wrapping_add(address) % WINDOW
}

/// The start of the slot of a generic address in shared memory. Any other gets the first slot's.
pub fn shared_provenance(address: u64) -> u64 {
    slot_start(if let Window::Shared(slot) = window(address) { slot } else { 0 })
}

/// An address in `space`, which is not the shared one, as a generic one.
#[inline]
pub fn generic(space: Option<Space>, address: u64) -> u64 {
    match space {
        Some(Space::Local) => LOCAL + address % WINDOW,
        // A device function's parameters are in its frame, and a kernel's are global.
        Some(Space::Param) if address < WINDOW => LOCAL + address,
        _ => address,
    }
}

/// A generic address as one in `space`. A pointer into another space gives an address that is valid in none.
pub fn specific(space: Space, address: u64) -> u64 {
    match (space, window(address)) {
        (Space::Shared, Window::Shared(slot)) => {
            join_rank((address % WINDOW).wrapping_sub(slot_start(slot)), rank(address))
        }
        (Space::Local, Window::Local(_)) => address % WINDOW,
        (Space::Shared | Space::Local, _) => 0,
        _ => address,
    }
}
