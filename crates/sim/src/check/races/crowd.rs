//! The accesses to one cell that its page's lists have no room for.
//!
//! They are grouped by site, so that a whole group which cannot conflict with an access is skipped.

use rustc_hash::FxHashMap;

use super::site::{Site, SiteId, Sites};
use crate::isa::program::Strength;
use crate::sync::{BlockClocks, Chain, ChainPosition, Epoch, Maker, PastAccess};

#[derive(Clone, Default)]
pub struct Crowd {
    pub groups: Vec<Group>,
    /// At the first cell of a location that has strong accesses.
    pub chain: Option<Box<Chain>>,
}

/// The accesses of one site, in the order in which they were made.
#[derive(Clone)]
pub struct Group {
    pub site: SiteId,
    pub entries: Vec<Entry>,
    /// The block that made them all, if one did.
    pub block: Option<u32>,
    /// How many were left when repeats were last dropped.
    compacted: usize,
    /// A block, and how many of the first entries happen before all that it does from now on.
    settled: (u32, usize),
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub warp: u32,
    pub lanes: u32,
    pub clock: u32,
    /// For a strong access, the end of the location's chain as it found it.
    pub place: ChainPosition,
}

impl Entry {
    pub fn at(epoch: Epoch, place: ChainPosition) -> Entry {
        let PastAccess { warp, lanes, clock, .. } = epoch.into();
        Entry { warp, lanes, clock, place }
    }

    pub fn past(&self, site: &Site) -> PastAccess {
        let write = (site.writes() && site.strength != Strength::Weak).then_some(self.place);
        let maker = if site.is_copy() { Maker::Copies } else { Maker::Lanes };
        PastAccess { warp: self.warp, lanes: self.lanes, clock: self.clock, maker, layer: site.layer(), write }
    }
}

impl Crowd {
    pub fn add(&mut self, id: SiteId, site: &Site, entry: Entry, block: &BlockClocks) {
        let maker = block.block_of(entry.warp);
        let position = self.groups.iter().position(|group| group.site == id).unwrap_or_else(|| {
            self.groups.push(Group { site: id, entries: Vec::new(), block: None, compacted: 0, settled: (0, 0) });
            self.groups.len() - 1
        });
        let group = &mut self.groups[position];
        // Observing a strong write orders that write alone, so it stands in for none from another chain.
        let is_observable = site.writes() && site.strength != Strength::Weak;
        let is_outdated = |last: &Entry| block.is_before_barrier(Epoch { thread: last.warp, clock: last.clock });
        if !is_observable
            && !site.is_copy()
            && maker == block.index
            && group.block == Some(maker)
            && group.entries.last().is_some_and(is_outdated)
            && !is_outdated(&entry)
        {
            group.clear();
        }
        group.block = if group.entries.is_empty() { Some(maker) } else { group.block.filter(|&only| only == maker) };
        match group.entries.last_mut() {
            Some(last) if (last.warp, last.clock, last.place) == (entry.warp, entry.clock, entry.place) => {
                last.lanes |= entry.lanes;
                group.settled.1 = group.settled.1.min(group.entries.len() - 1);
            }
            _ => group.entries.push(entry),
        }
        if group.entries.len() >= 2 * group.compacted + 32 {
            group.compact(is_observable);
        }
    }

    /// Notes that the stores so far no longer hold the cell's value.
    pub fn overwrite(&mut self, sites: &Sites) {
        for position in 0..self.groups.len() {
            let Group { site, block, ref entries, .. } = self.groups[position];
            if site.is_overwritten() || entries.is_empty() || !sites[site].is_store() {
                continue;
            }
            match self.groups.iter().position(|group| group.site == site.overwritten()) {
                Some(older) => {
                    let entries = std::mem::take(&mut self.groups[position].entries);
                    self.groups[position].clear();
                    let older = &mut self.groups[older];
                    older.block =
                        if older.entries.is_empty() { block } else { older.block.filter(|&only| Some(only) == block) };
                    older.entries.extend(entries);
                }
                None => self.groups[position].site = site.overwritten(),
            }
        }
    }
}

impl Group {
    pub fn clear(&mut self) {
        self.entries.clear();
        (self.compacted, self.settled) = (0, (0, 0));
    }

    /// Keeps each thread's latest access, or its latest in each chain.
    fn compact(&mut self, by_chain: bool) {
        let mut seen = FxHashMap::<_, u32>::default();
        for entry in self.entries.iter_mut().rev() {
            let later = seen.entry((entry.warp, by_chain.then_some(entry.place.chain))).or_default();
            (entry.lanes, *later) = (entry.lanes & !*later, *later | entry.lanes);
        }
        self.entries.retain(|entry| entry.lanes != 0);
        (self.compacted, self.settled) = (self.entries.len(), (0, 0));
    }

    /// The entries that may be unordered with an access by this block. Many threads that read a sum after a grid's
    /// barrier would otherwise each look at every term.
    pub fn unsettled(&mut self, site: &Site, block: &BlockClocks) -> &[Entry] {
        if self.entries.len() <= 2 {
            return &self.entries;
        }
        let start = if self.settled.0 == block.index { self.settled.1 } else { 0 };
        let more = self.entries[start..].iter().take_while(|entry| block.all_follow(&entry.past(site))).count();
        self.settled = (block.index, start + more);
        &self.entries[start + more..]
    }
}
