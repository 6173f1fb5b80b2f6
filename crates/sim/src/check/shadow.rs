//! The accesses that the race checker remembers, in sparse pages.

use rustc_hash::FxHashMap;

use super::Mode;
use crate::isa::program::{Line, Scope};
use crate::sync::Epoch;

pub const PAGE_BYTES: u64 = 512;

/// One access, in 12 bytes. The default is none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Record {
    pub epoch: Epoch,
    details: u32,
}

impl Record {
    const PRESENT: u32 = 1;
    const WRITES: u32 = 2;
    const REPEATS: u32 = 4;
    const OBSERVED: u32 = 8;
    const CHECKS_A_GUESS: u32 = 16;
    const SCOPE_SHIFT: u32 = 5;
    const LINE_SHIFT: u32 = 7;

    pub fn new(epoch: Epoch, line: Line, mode: Mode, scope: Option<Scope>) -> Record {
        let mode = match mode {
            Mode::Read => 0,
            Mode::Write => Self::WRITES,
            Mode::Update { is_observed, checks_a_guess, .. } => {
                Self::WRITES
                    | (u32::from(is_observed) * Self::OBSERVED)
                    | (u32::from(checks_a_guess) * Self::CHECKS_A_GUESS)
            }
        };
        let scope = scope.map_or(0, |scope| scope as u32 + 1) << Self::SCOPE_SHIFT;
        Record { epoch, details: Self::PRESENT | mode | scope | line.0 << Self::LINE_SHIFT }
    }

    pub fn by_thread(self, thread: u32) -> Record {
        Record { epoch: Epoch { thread, ..self.epoch }, ..self }
    }

    /// Marks a write of the value that another thread, unordered with it, had written.
    pub fn repeating(self) -> Record {
        Record { details: self.details | Self::REPEATS, ..self }
    }

    pub fn is_present(self) -> bool {
        self.details != 0
    }

    pub fn writes(self) -> bool {
        self.details & Self::WRITES != 0
    }

    pub fn is_observed(self) -> bool {
        self.details & Self::OBSERVED != 0
    }

    pub fn checks_a_guess(self) -> bool {
        self.details & Self::CHECKS_A_GUESS != 0
    }

    pub fn repeats(self) -> bool {
        self.details & Self::REPEATS != 0
    }

    pub fn scope(self) -> Option<Scope> {
        match self.details >> Self::SCOPE_SHIFT & 3 {
            0 => None,
            1 => Some(Scope::Block),
            _ => Some(Scope::Device),
        }
    }

    pub fn line(self) -> Line {
        Line(self.details >> Self::LINE_SHIFT)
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
    pub strong_writes: [Vec<Record>; 2],
    /// The lists, while the page is packed.
    packed: Vec<Vec<Run>>,
}

impl Page {
    pub fn cells(&self) -> usize {
        (PAGE_BYTES >> self.cell_shift) as usize
    }

    #[inline]
    pub fn has_only_plain_writes(&self) -> bool {
        self.reads[0].is_empty() && self.strong_writes[0].is_empty()
    }

    fn lists(&mut self) -> impl Iterator<Item = &mut Vec<Record>> {
        [&mut self.writes].into_iter().chain(&mut self.reads).chain(&mut self.strong_writes)
    }

    fn split(&mut self, cell_shift: u32) {
        let copies = 1 << (self.cell_shift - cell_shift);
        self.lists()
            .for_each(|list| *list = list.iter().flat_map(|&record| std::iter::repeat_n(record, copies)).collect());
        self.cell_shift = cell_shift;
    }

    /// A page of scattered accesses would only grow, and stays as it is.
    fn pack(&mut self) {
        let packed: Vec<_> = self.lists().map(|list| Run::encode(list)).collect();
        if 2 * packed.iter().map(Vec::len).sum::<usize>() < self.lists().map(|list| list.len()).sum() {
            *self = Page { cell_shift: self.cell_shift, packed, ..Page::default() };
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
        let record =
            |cell: u32| Record::new(Epoch { thread: 900 - cell, clock: cell / 100 }, Line(7), Mode::Write, None);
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
