//! What all the blocks of one launch share, and how its threads and addresses are named.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use warpcheck_diagnostics::{Access, AccessKind, Finding, Location, words};

use super::Aliases;
use super::schedule::Schedule;
use crate::check::races::Pass;
use crate::check::races::uses::Uses;
use crate::isa::lanes::{self, WARP};
use crate::isa::program::{FileLine, Line, Program};
use crate::memory::address::{self, Window};
use crate::memory::heap::Heap;
use crate::memory::taint::Origins;
use crate::memory::texture::Sampler;
use crate::memory::transaction::Transaction;
use crate::memory::{Allocation, AllocationId, Label, Memory};
use crate::{DeviceProfile, LaunchConfig};

pub struct LaunchContext<'a> {
    pub program: &'a Program,
    pub profile: &'a DeviceProfile,
    pub config: LaunchConfig,
    /// The blocks of a cluster along each axis.
    pub cluster: [u32; 3],
    pub sample: Option<&'a [u32]>,
    pub memory: &'a Memory,
    pub aliases: Option<&'a Aliases<'a>>,
    pub most_children: Option<u64>,
    pub is_child: bool,
    /// It may launch others.
    pub is_parent: bool,
    /// How many calls of `printf` the device's buffer holds.
    pub most_prints: usize,
    /// By handle. One that has been destroyed leaves a hole.
    pub samplers: &'a [Option<Sampler>],
    pub origins: &'a Origins,
    /// How many launches came before it in the trial.
    pub number: u64,
    pub transaction: Transaction<'a>,
    /// Every allocation is watched, because the launch has surprised us too often.
    pub watches_all: bool,
    pub records_footprints: bool,
    /// The address of a cooperative launch's barrier, or 0.
    pub grid_barrier: u64,
    /// Blocks run side by side, on the assumption that they share nothing that they write.
    pub is_parallel: bool,
    pub schedule: Schedule,
    pub pass: Pass,
    /// What the reads are for, once a pass has found that out.
    pub uses: &'a Uses,
    pub deadline: Instant,
    pub budget: u64,
    pub steps: AtomicU64,
    pub is_abandoned: AtomicBool,
}

/// Why an attempt stops before its end.
pub enum Interrupt {
    /// A kernel is about to write an allocation that is not being watched.
    Watch(AllocationId),
    /// Blocks have met, so they must run in one fixed order.
    Serialize,
    /// The race checker's pass cannot decide.
    NextPass,
    Fault(Box<Finding>),
    Unavailable(String),
    OutOfTime(Line),
    OverBudget,
    /// Another thread's interrupt came first.
    Abandoned,
}

impl Interrupt {
    pub fn noting(self, note: String) -> Interrupt {
        if let Interrupt::Fault(finding) = self { Interrupt::Fault(finding.note(note).into()) } else { self }
    }
}

pub fn coordinates(index: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [index % x, index / x % y, index / x / y]
}

impl LaunchContext<'_> {
    /// Whether the checkers see the accesses to an allocation. One that is only read cannot race, so it is left out
    /// until a write proves that wrong.
    #[inline(always)]
    pub fn watches(&self, allocation: &Allocation) -> bool {
        // Up to this size, watching in vain costs less than another attempt.
        const SMALL_BYTES: u64 = 64 << 10;
        let is_likely = || allocation.length <= SMALL_BYTES && (allocation.was_written || allocation.pages.has_tags());
        !allocation.is_read_only && (self.watches_all || allocation.is_expected_written.unwrap_or_else(is_likely))
    }

    /// Turns the aliases among these addresses into the simulator's own.
    #[inline(always)]
    pub fn resolve(&self, addresses: &mut [u64], mask: u32) {
        let Some(aliases) = self.aliases else { return };
        if addresses.iter().fold(true, |all, &each| all & address::is_device_address(each)) {
            return;
        }
        let mut latest = (0..0, 0);
        for lane in lanes::each(mask) {
            let address = &mut addresses[lane];
            if !(latest.0.contains(address) || address::is_device_address(*address)) {
                latest = aliases(*address).unwrap_or_default();
            }
            if latest.0.contains(address) {
                *address = *address - latest.0.start + latest.1;
            }
        }
    }

    pub fn threads_per_block(&self) -> u32 {
        self.config.block.iter().product()
    }

    pub fn padded_threads_per_block(&self) -> u32 {
        self.threads_per_block().next_multiple_of(WARP as u32)
    }

    pub fn cluster_blocks(&self) -> u32 {
        self.cluster.iter().product()
    }

    pub fn blocks_of(&self, cluster: u32) -> std::ops::Range<u32> {
        cluster * self.cluster_blocks()..(cluster + 1) * self.cluster_blocks()
    }

    /// The `blockIdx` of a block, from its number.
    pub fn block_coordinates(&self, block: u32) -> [u32; 3] {
        let (size, grid) = (self.cluster, self.config.grid);
        if size == [1; 3] {
            return coordinates(block, grid);
        }
        let cluster = coordinates(block / self.cluster_blocks(), [0, 1, 2].map(|axis| grid[axis] / size[axis]));
        let within = coordinates(block % self.cluster_blocks(), size);
        [0, 1, 2].map(|axis| cluster[axis] * size[axis] + within[axis])
    }

    pub fn name_block(&self, block: u32) -> String {
        format!("block ({})", words::joined(self.block_coordinates(block)))
    }

    /// The generic address of a shared variable.
    #[inline(always)]
    pub fn shared_start(&self, slot: usize) -> u64 {
        address::SHARED + address::slot_start(slot) + self.program.shared[slot].address
    }

    pub fn shared_bytes(&self, slot: usize) -> u64 {
        if slot == 0 { self.config.shared_bytes.into() } else { self.program.shared[slot].bytes }
    }

    pub fn location(&self, line: Line) -> Location {
        let locate = |(file, line): &FileLine| Location::new(file, *line);
        let inlined_at = self.program.inlined_at[line.0 as usize].iter().map(locate).collect();
        Location { inlined_at, ..locate(&self.program.lines[line.0 as usize]) }
    }

    /// The `threadIdx` and the `blockIdx` of a thread, from its number in the launch.
    fn indices(&self, thread: u32) -> ([u32; 3], [u32; 3]) {
        let (block, within) = (thread / self.padded_threads_per_block(), thread % self.padded_threads_per_block());
        (coordinates(within, self.config.block), self.block_coordinates(block))
    }

    pub fn name_thread(&self, thread: u32) -> String {
        let (thread, block) = self.indices(thread);
        format!("thread ({}) of block ({})", words::joined(thread), words::joined(block))
    }

    /// `location` is the index of the access's line among its finding's.
    pub fn access(&self, kind: AccessKind, thread: u32, location: usize) -> Access {
        let (thread, block) = self.indices(thread);
        Access { kind, location: Some(location), bytes: None, thread: Some(thread), block: Some(block) }
    }

    pub fn is_near_an_object(&self, address: u64) -> bool {
        address::window(address) != Window::Global || self.memory.near(address).is_some()
    }

    /// What an address is in or near, such as "`image`".
    pub fn name_object(&self, address: u64) -> String {
        match (address::window(address), self.memory.near(address).map(|id| &self.memory[id].label)) {
            (Window::Shared(slot), _) => {
                self.program.shared.get(slot).map_or("shared memory".into(), |variable| variable.name.clone())
            }
            (Window::Local(_), _) => "its local variables".into(),
            (_, Some(Label::Named(name) | Label::Array { name, .. })) => name.clone(),
            (_, Some(Label::Parameters)) => "its parameters".into(),
            (_, Some(Label::Heap)) => "memory from malloc".into(),
            (_, None) => "any allocation".into(),
        }
    }

    /// The element at an address. PTX does not keep the types of variables, so theirs are as wide as the access.
    pub fn name_element(&self, heap: &Heap, address: u64, element_bytes: u32) -> String {
        let (object, address) = (self.name_object(address), address::in_own_block(address));
        let within = |start: u64, length: u64| {
            let index = (address.wrapping_sub(start) as i64).div_euclid(element_bytes.into());
            format!("element {index} of {object}, which has room for {}", length / u64::from(element_bytes))
        };
        match (address::window(address), self.memory.near(address).map(|id| &self.memory[id])) {
            (Window::Shared(slot), _) if slot < self.program.shared.len() => {
                within(self.shared_start(slot), self.shared_bytes(slot))
            }
            (Window::Local(slot), _) => {
                format!("byte {} of {object}", address.wrapping_sub(address::LOCAL + address::slot_start(slot)) as i64)
            }
            (_, Some(allocation)) => match (&allocation.label, heap.near(address.wrapping_sub(allocation.start))) {
                (Label::Array { elements, .. }, _) => elements(address.wrapping_sub(allocation.start) as i64),
                (Label::Heap, Some(object)) => within(allocation.start + object.offset, object.length),
                _ => within(allocation.start, allocation.length),
            },
            _ if address < address::NULL_REACH => format!("byte {address} from a null pointer"),
            _ => format!("the address {address:#x}"),
        }
    }
}
