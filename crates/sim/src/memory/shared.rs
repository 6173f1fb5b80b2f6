//! Where a kernel's shared variables lie.
//!
//! Addresses in the shared space are compact, as on hardware: they stay below 256 KiB, because code packs them into
//! few bits. The variables are then too close for an address alone to tell an overrun from a neighbour's element.
//! So an access is checked against the variable that its address was derived from, its *provenance*:
//!
//! - A generic address holds its provenance, since each variable has a slot of its own there. See `address`.
//! - For an address in the shared space, the decoder follows it through registers. See `isa::decode::provenance`.
//! - Where that trail is lost, as through memory, the nearest variable stands in, and red zones catch near misses.

use super::address::{self, SLOT_ROOM};
use crate::DeviceProfile;
use crate::isa::program::SharedVariable;

/// Every address in the shared space is below this.
const SPACE_BYTES: u64 = 256 << 10;
/// The alignment that swizzled tiles need, and the least size of a red zone where there is room.
const WIDEST_GAP: u64 = 1024;

/// The provenance of a value that is no known variable's address. Any other is the start of a variable's slot.
pub const NO_PROVENANCE: u64 = 0;
/// The provenance of a value that is derived from several variables' addresses.
pub const MIXED_PROVENANCE: u64 = 1;

/// For each variable in ascending order, the least address that is nearest to it, and its slot.
#[derive(Clone, Default)]
pub struct SharedLayout(Vec<(u64, usize)>);

impl SharedLayout {
    /// Gives each variable its address. The dynamic shared memory comes last, since each launch chooses its size.
    pub fn arrange(variables: &mut [SharedVariable], profile: &DeviceProfile) -> SharedLayout {
        let spare = SPACE_BYTES - profile.max_shared_bytes - profile.reserved_shared_bytes;
        let gap = (1 << (spare / (2 * variables.len() as u64)).max(16).ilog2()).min(WIDEST_GAP);
        let (mut end, mut layout) = (0, Vec::new());
        for slot in (1..variables.len()).chain([0]) {
            let variable = &mut variables[slot];
            variable.address = (end + gap).next_multiple_of(gap.max(variable.align));
            layout.push((if layout.is_empty() { 0 } else { variable.address - gap / 2 }, slot));
            end = variable.address + variable.bytes;
        }
        SharedLayout(layout)
    }

    /// The generic address for one in the shared space.
    #[inline]
    pub fn generic(&self, address: u64, provenance: u64) -> u64 {
        let (address, rank) = address::split_rank(address);
        let slot_start = match u64::from(address as u32) {
            _ if provenance > MIXED_PROVENANCE => provenance,
            // Hardware lets code use the low half of a generic address, and here that holds its slot already.
            SLOT_ROOM.. => 0,
            compact => address::slot_start(self.0[self.0.partition_point(|&(least, _)| least <= compact) - 1].1),
        };
        address::with_rank(address::generic_in_shared(slot_start, address), rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_that_a_block_may_have_fits_the_space_with_gaps() {
        let profile = DeviceProfile::DEFAULT;
        for count in [1, 2, 13, 14, 15, 100, 800] {
            let variable =
                |slot| SharedVariable { bytes: if slot == 0 { 0 } else { 33 }, align: 4, ..Default::default() };
            let mut variables: Vec<_> = (0..count).map(variable).collect();
            let layout = SharedLayout::arrange(&mut variables, &profile);
            assert!(variables[0].address + profile.max_shared_bytes - 33 * (count as u64 - 1) <= SPACE_BYTES);
            for (slot, variable) in variables.iter().enumerate() {
                for address in [variable.address - 4, variable.address, variable.address + variable.bytes + 3] {
                    assert_eq!(address::window(layout.generic(address, NO_PROVENANCE)), address::Window::Shared(slot));
                }
            }
        }
    }
}
