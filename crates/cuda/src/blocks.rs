//! The memory that the program has from the runtime, and how the host's view of it is kept current.

use std::ops::Range;
use warpcheck_sim::AllocationId;

use super::Runtime;
use super::api::ArrayShape;
use super::rules::{Usage, Use};
use super::sites::Site;
use super::status::Outcome;
use warpcheck_diagnostics::Location;
use warpcheck_diagnostics::words;
use warpcheck_sim::{Contents, Ranges};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Device,
    Array(ArrayShape),
    Variable,
    Managed,
    ManagedVariable,
    Pinned,
    /// The program's own memory, pinned where it is.
    Registered,
}

impl Home {
    pub fn is_managed(self) -> bool {
        matches!(self, Home::Managed | Home::ManagedVariable)
    }

    pub fn is_pinned(self) -> bool {
        matches!(self, Home::Pinned | Home::Registered)
    }

    pub fn is_shared_with_host(self) -> bool {
        self.is_managed() || self.is_pinned()
    }

    pub fn description(self) -> &'static str {
        match self {
            Home::Device => "device memory",
            Home::Array(_) => "a CUDA array",
            Home::Variable => "a device variable",
            Home::Managed | Home::ManagedVariable => "managed memory",
            Home::Pinned => "pinned host memory",
            Home::Registered => "registered host memory",
        }
    }
}

/// The layout of pitched memory and of arrays.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rows {
    pub pitch: u64,
    pub row_bytes: u64,
    pub count: u64,
}

pub struct Block {
    /// As a message names it.
    pub name: String,
    pub home: Home,
    pub addresses: Range<u64>,
    /// The address that offsets count from. It is the start, except in registered memory.
    pub origin: u64,
    pub rows: Option<Rows>,
    pub made_at: Site,
    /// The user's own line allocates it, and not a library's such as Thrust's.
    pub is_users: bool,
    /// The function that allocates it only does so for its caller.
    pub is_from_helper: bool,
    pub freed_at: Option<Site>,
    pub usage: Usage,
    /// The work on it that the host has not yet waited for.
    pub uses: Vec<Use>,
    /// It is poisoned in the program, which therefore tells of its accesses.
    pub is_guarded: bool,
    /// Something that should have written it has failed, so what it lacks is no new fault.
    pub is_spoiled: bool,
}

impl Block {
    pub fn length(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }

    pub fn offsets(&self, addresses: &Range<u64>) -> Range<u64> {
        addresses.start - self.origin..addresses.end - self.origin
    }

    /// "element 7 of `x`", once a kernel has shown how wide its elements are.
    pub fn element_at(&self, offset: u64) -> String {
        let offset = offset.saturating_sub(self.addresses.start - self.origin);
        match (self.rows, self.usage.element_bytes) {
            (Some(rows), _) => format!("byte {} of row {} of {}", offset % rows.pitch, offset / rows.pitch, self.name),
            (None, Some(size)) => format!("element {} of {}", offset / size, self.name),
            (None, None) => format!("byte {offset} of {}", self.name),
        }
    }
}

pub fn bytes(count: u64) -> String {
    words::count(count as usize, "byte")
}

impl Runtime<'_> {
    pub(super) fn add_block(&mut self, id: AllocationId, name: String, home: Home) -> &mut Block {
        let addresses = self.simulator.addresses(id);
        if home.is_shared_with_host() {
            self.shared.insert(id);
            self.simulator.share_with_host(id);
        }
        self.blocks.entry(id).or_insert(Block {
            name,
            home,
            origin: addresses.start,
            addresses,
            rows: None,
            made_at: self.call.site.clone(),
            is_users: true,
            is_from_helper: false,
            freed_at: None,
            usage: Usage::default(),
            uses: Vec::new(),
            is_guarded: false,
            is_spoiled: false,
        })
    }

    /// Numbers come only from `block_near` and `add_block`, and no block is ever removed.
    pub(super) fn block(&mut self, id: AllocationId) -> &mut Block {
        self.blocks.get_mut(&id).expect("a block's number")
    }

    /// The block that an address is in, or that a stray one is near. It may have been freed.
    pub(super) fn block_near(&self, address: u64) -> Option<AllocationId> {
        let is_a_block = |id: &AllocationId| {
            self.blocks
                .get(id)
                .is_some_and(|block| block.home != Home::Registered || block.addresses.contains(&address))
        };
        self.simulator.near(address).filter(is_a_block)
    }

    /// The block at an address, if the host can touch it too.
    pub(super) fn shared_block_at(&self, address: u64) -> Option<AllocationId> {
        self.live_block_at(address).filter(|id| self.shared.contains(id))
    }

    pub(super) fn live_block_at(&self, address: u64) -> Option<AllocationId> {
        let holds_it =
            |id: &AllocationId| self.blocks[id].freed_at.is_none() && self.blocks[id].addresses.contains(&address);
        self.block_near(address).filter(holds_it)
    }

    /// Where it was allocated and where it was freed.
    pub(super) fn whole_history(&mut self, id: AllocationId) -> Vec<Location> {
        let freed = self.blocks[&id].freed_at.as_ref().map(|site| self.sites.line_and_caller(site)).unwrap_or_default();
        let labels = ["freed here", "from this line"];
        self.history(id)
            .into_iter()
            .chain(freed.into_iter().zip(labels).map(|(at, label)| at.into_context(label)))
            .collect()
    }

    /// Where it was allocated.
    pub(super) fn history(&mut self, id: AllocationId) -> Vec<Location> {
        let block = &self.blocks[&id];
        let verb = if block.home == Home::Registered { "registered" } else { "allocated" };
        let size = match block.rows {
            Some(Rows { pitch, row_bytes, count }) if pitch != row_bytes => {
                format!("{} of {}, and a pitch of {pitch}", words::count(count as usize, "row"), bytes(row_bytes))
            }
            _ => bytes(block.length()),
        };
        let made = self.sites.context(&block.made_at, format!("{verb} here, with {size}"));
        let caller = self.sites.line_and_caller(&block.made_at).into_iter().skip(1).filter(|_| block.is_from_helper);
        made.into_iter().chain(caller.map(|at| at.labelled("for this call"))).collect()
    }

    /// Pinned memory lives in the program, and the engine fetches it for kernels. Managed memory lives in both.
    pub(super) fn load(&mut self, id: AllocationId, addresses: &Range<u64>) -> Outcome<Contents> {
        let block = &self.blocks[&id];
        if block.home.is_pinned() {
            return Ok(Contents { values: self.wire.read(addresses.clone())?, tags: Vec::new() });
        }
        let offsets = block.offsets(addresses);
        if block.home.is_managed() {
            let start = offsets.start & !3;
            self.simulator.absorb(id, start, &self.wire.read(block.origin + start..addresses.end)?);
        }
        Ok(self.simulator.load(id, offsets))
    }

    pub(super) fn store(&mut self, id: AllocationId, address: u64, values: &[u8], tags: &[u8]) -> Outcome {
        let block = &self.blocks[&id];
        if !block.home.is_pinned() {
            self.simulator.store(id, address - block.origin, values, tags);
        }
        if block.home.is_shared_with_host() {
            self.wire.write(address, values)?;
        }
        Ok(())
    }

    /// Gives the program what a kernel wrote. Its other threads may be writing the gaps, unless those are very many.
    pub(super) fn write_back(&mut self, id: AllocationId, written: &Ranges) -> Outcome {
        const MOST_PIECES: usize = 4096;
        let whole = Ranges::from(written.runs().first().map_or(0, |first| first.start)..written.end());
        let origin = self.blocks[&id].origin;
        for offsets in if written.runs().len() > MOST_PIECES { whole.runs() } else { written.runs() } {
            self.wire.write(origin + offsets.start, &self.simulator.load(id, offsets.clone()).values)?;
        }
        Ok(())
    }
}
