//! The accesses that the race checker remembers, in sparse pages.

use rustc_hash::FxHashMap;

use super::crowd::Crowd;
use super::site::SiteId;
use super::tiles::Tiles;
use crate::memory::address;
use crate::sync::Epoch;

pub const PAGE_BYTES: u64 = 512;

/// One access, in 12 bytes. The default is none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Record {
    pub epoch: Epoch,
    pub site: SiteId,
}

impl Record {
    #[inline(always)]
    pub fn by_thread(self, thread: u32) -> Record {
        Record { epoch: Epoch { thread, ..self.epoch }, ..self }
    }

    #[inline(always)]
    pub fn is_present(self) -> bool {
        self.site != SiteId::default()
    }
}

/// A cell's entry in one of a page's lists.
#[inline(always)]
pub fn get(list: &[Record], cell: usize) -> Record {
    list.get(cell).copied().unwrap_or_default()
}

/// `cells` is the page's number of them.
#[inline(always)]
pub fn set(list: &mut Vec<Record>, cells: usize, cell: usize, record: Record) {
    if list.is_empty() && record.is_present() {
        list.resize(cells, Record::default());
    }
    if let Some(entry) = list.get_mut(cell) {
        *entry = record;
    }
}

/// Records that differ only by a steady step from each one's thread to the next.
struct Run {
    first: Record,
    step: u32,
    length: u32,
}

impl Run {
    fn at(&self, position: u32) -> Record {
        self.first.by_thread(self.first.epoch.thread.wrapping_add(self.step.wrapping_mul(position)))
    }

    fn encode(list: &[Record]) -> Vec<Run> {
        let mut runs: Vec<Run> = Vec::new();
        for &record in list {
            match runs.last_mut() {
                Some(run) if run.length == 1 && run.first == record.by_thread(run.first.epoch.thread) => {
                    (run.step, run.length) = (record.epoch.thread.wrapping_sub(run.first.epoch.thread), 2);
                }
                Some(run) if run.at(run.length) == record => run.length += 1,
                _ => runs.push(Run { first: record, step: 0, length: 1 }),
            }
        }
        runs
    }
}

/// Each list has an entry for each cell, or is empty until an access of its sort needs it.
#[derive(Default)]
pub struct Page {
    /// A cell is a word, until a narrower access splits the page's cells.
    pub cell_shift: u32,
    pub writes: Vec<Record>,
    pub reads: [Vec<Record>; 2],
    pub updates: [Vec<Record>; 2],
    /// The accesses that the lists have no room for, in the exact analysis.
    pub crowds: Vec<Option<Box<Crowd>>>,
    pub tiles: Option<Box<Tiles>>,
    /// The lists, while the page is packed.
    packed: Vec<Vec<Run>>,
}

impl Page {
    pub fn cells(&self) -> usize {
        (PAGE_BYTES >> self.cell_shift) as usize
    }

    fn lists(&mut self) -> impl Iterator<Item = &mut Vec<Record>> {
        [&mut self.writes].into_iter().chain(&mut self.reads).chain(&mut self.updates)
    }

    fn split(&mut self, cell_shift: u32) {
        let copies = 1 << (self.cell_shift - cell_shift);
        self.lists()
            .for_each(|list| *list = list.iter().flat_map(|&record| std::iter::repeat_n(record, copies)).collect());
        if copies > 1 {
            self.crowds = std::mem::take(&mut self.crowds)
                .into_iter()
                .flat_map(|crowd| std::iter::repeat_n(crowd, copies))
                .collect();
        }
        self.cell_shift = cell_shift;
    }

    /// A page of scattered accesses would only grow, and stays as it is.
    fn pack(&mut self) {
        let packed: Vec<_> = self.lists().map(|list| Run::encode(list)).collect();
        if 2 * packed.iter().map(Vec::len).sum::<usize>() < self.lists().map(|list| list.len()).sum() {
            *self = Page {
                cell_shift: self.cell_shift,
                packed,
                crowds: std::mem::take(&mut self.crowds),
                tiles: self.tiles.take(),
                ..Page::default()
            };
        }
    }

    fn unpack(&mut self) {
        for (runs, list) in std::mem::take(&mut self.packed).into_iter().zip(self.lists()) {
            *list = runs.iter().flat_map(|run| (0..run.length).map(|position| run.at(position))).collect();
        }
    }
}

/// A record for each byte would outweigh the data many times over, so only the latest split pages stay unpacked.
#[derive(Default)]
pub struct Shadow {
    pages: FxHashMap<u64, Page>,
    unpacked: Vec<u64>,
    /// How many of those had been packed before.
    returned: usize,
    /// How often the limit on unpacked pages has been doubled.
    doublings: u32,
}

impl Shadow {
    const MOST_UNPACKED: usize = 2048;

    /// The page of an address, with cells no wider than `bytes`.
    pub fn page(&mut self, address: u64, bytes: u32) -> &mut Page {
        let address = address::in_own_block(address);
        let is_full = |shadow: &Shadow| shadow.unpacked.len() >= Self::MOST_UNPACKED << shadow.doublings;
        // Scattered accesses would unpack and pack a whole page for each byte, so their pages stay unpacked.
        if is_full(self) && 2 * std::mem::take(&mut self.returned) > self.unpacked.len() {
            self.doublings += 1;
        }
        if is_full(self) {
            for number in self.unpacked.drain(..) {
                self.pages.entry(number).and_modify(Page::pack);
            }
        }
        let page = self.pages.entry(address / PAGE_BYTES).or_insert_with(|| Page { cell_shift: 2, ..Page::default() });
        let must_split = bytes.ilog2() < page.cell_shift;
        if must_split || !page.packed.is_empty() {
            self.unpacked.push(address / PAGE_BYTES);
            self.returned += usize::from(!page.packed.is_empty());
            page.unpack();
            page.split(bytes.ilog2().min(page.cell_shift));
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_the_same_after_being_packed() {
        let record = |cell: u32| Record { epoch: Epoch { thread: 900 - cell, clock: cell / 100 }, site: SiteId::ANY };
        let records: Vec<_> =
            (0..512).map(|cell| if cell % 200 < 3 { Record::default() } else { record(cell) }).collect();
        let mut shadow = Shadow::default();
        shadow.page(0, 1).reads[1] = records.clone();
        for page in 1..=Shadow::MOST_UNPACKED as u64 {
            shadow.page(page * PAGE_BYTES, 1);
        }
        assert!(shadow.pages[&0].reads[1].is_empty());
        assert!(shadow.page(0, 4).reads[1] == records && shadow.page(0, 4).writes.is_empty());
    }
}
