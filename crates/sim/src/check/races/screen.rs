//! A quick proof that a launch has no race.
//!
//! The screen knows less order than there is, and more conflicts: only program order and the barriers of whole blocks
//! and warps order accesses, and only atomics are safe beside each other. So where it sees no race there is none.
//!
//! In that order threads form a tree of blocks, warps and lanes, and two records of a cell's reads are enough: the
//! latest, and the one from furthest away that is unordered with it. Any other read shares a subtree with the latest
//! that the second is outside of or at the edge of, so a barrier that orders both before a write orders it too. The
//! same goes for atomics. The tests in `model` check this against the manual's rules.

use super::shadow::{PAGE_BYTES, Page, Record, Shadow, get, set};
use super::site::SiteId;
use crate::check::{Access, EventContext, Mode};
use crate::isa::lanes::{self, WARP};
use crate::isa::program::{Proxy, Scope};
use crate::sync::{BlockClocks, WarpClocks};

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Read,
    /// It may not see any write of the launch.
    CachedRead,
    Update,
    Write,
}

/// Records an access. Says whether it is sure to race with no earlier one.
#[inline]
pub fn passes(context: &EventContext<'_>, access: &Access<'_>, is_own_shared: bool, shadow: &mut Shadow) -> bool {
    let class = match access.mode {
        Mode::Read if matches!(access.semantics.proxy, Proxy::ReadOnly | Proxy::Texture) => Class::CachedRead,
        Mode::Read => Class::Read,
        Mode::Update { .. } if is_own_shared || access.semantics.strength.scope() == Some(Scope::Device) => {
            Class::Update
        }
        Mode::Update { .. } | Mode::Write => Class::Write,
    };
    let first = Record { epoch: context.warp.now(context.block, 0), site: SiteId::ANY };
    let (mut remaining, mut passes) = (access.mask, true);
    while remaining != 0 {
        let address = access.addresses[lanes::first(remaining)];
        let in_page = remaining & lanes::such_that(|lane| (access.addresses[lane] ^ address) < PAGE_BYTES);
        let page = shadow.page(address, access.bytes);
        for lane in lanes::each(in_page) {
            let record = first.by_thread(first.epoch.thread + lane as u32);
            let now = Now { block: context.block, warp: context.warp, lane, record };
            let start = (access.addresses[lane] % PAGE_BYTES) as usize >> page.cell_shift;
            for cell in start..start + (access.bytes >> page.cell_shift) as usize {
                passes &= now.cell(class, page, cell);
            }
        }
        remaining &= !in_page;
    }
    passes
}

/// One lane's access.
struct Now<'a> {
    block: &'a BlockClocks,
    warp: &'a WarpClocks,
    lane: usize,
    record: Record,
}

impl Now<'_> {
    #[inline(always)]
    fn cell(&self, class: Class, page: &mut Page, cell: usize) -> bool {
        let (cells, write) = (page.cells(), get(&page.writes, cell));
        let follows_both = |lists: &[Vec<Record>; 2]| {
            lists[0].is_empty() || self.follows(get(&lists[0], cell)) && self.follows(get(&lists[1], cell))
        };
        let passes = self.follows(write)
            && match class {
                Class::Read => follows_both(&page.updates),
                Class::CachedRead => !write.is_present() && !get(&page.updates[0], cell).is_present(),
                Class::Update => follows_both(&page.reads),
                Class::Write => follows_both(&page.reads) && follows_both(&page.updates),
            };
        match class {
            Class::Read | Class::CachedRead => self.keep_two(&mut page.reads, cells, cell),
            Class::Update => self.keep_two(&mut page.updates, cells, cell),
            // The other records may stay: whatever follows this write follows them too.
            Class::Write => set(&mut page.writes, cells, cell, self.record),
        }
        passes
    }

    #[inline(always)]
    fn follows(&self, earlier: Record) -> bool {
        !earlier.is_present() || self.warp.follows_by_barriers(self.block, self.lane, earlier.epoch)
    }

    #[inline(always)]
    fn keep_two(&self, [latest, other]: &mut [Vec<Record>; 2], cells: usize, cell: usize) {
        let distance = |earlier: Record| {
            let is_in_other_warp = earlier.epoch.thread ^ self.record.epoch.thread >= WARP as u32;
            let is_in_other_block = !self.block.threads.contains(&earlier.epoch.thread);
            u8::from(!self.follows(earlier)) * (1 + u8::from(is_in_other_warp) + u8::from(is_in_other_block))
        };
        let before = get(latest, cell);
        if distance(before) > distance(get(other, cell)) {
            set(other, cells, cell, before);
        }
        set(latest, cells, cell, self.record);
    }
}
