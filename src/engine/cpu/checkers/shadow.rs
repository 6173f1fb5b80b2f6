//! The accesses that the race checker remembers, in sparse pages.

use rustc_hash::FxHashMap;

use super::Mode;
use crate::engine::cpu::order::Stamp;
use crate::engine::cpu::program::{Line, Scope};

pub const PAGE_BYTES: u64 = 512;

/// One access, in 12 bytes. The default is none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Record {
    pub stamp: Stamp,
    details: u32,
}

impl Record {
    const PRESENT: u32 = 1;
    const WRITES: u32 = 2;
    const REPEATS: u32 = 4;
    const OBSERVED: u32 = 8;
    const SCOPE_SHIFT: u32 = 4;
    const LINE_SHIFT: u32 = 6;

    pub fn new(stamp: Stamp, line: Line, mode: Mode, scope: Option<Scope>) -> Record {
        let mode = match mode {
            Mode::Read => 0,
            Mode::Update { is_observed: true } => Self::WRITES | Self::OBSERVED,
            _ => Self::WRITES,
        };
        let scope = scope.map_or(0, |scope| scope as u32 + 1) << Self::SCOPE_SHIFT;
        Record { stamp, details: Self::PRESENT | mode | scope | line.0 << Self::LINE_SHIFT }
    }

    pub fn by_thread(self, thread: u32) -> Record {
        Record { stamp: Stamp { thread, ..self.stamp }, ..self }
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

    pub fn repeats(self) -> bool {
        self.details & Self::REPEATS != 0
    }

    pub fn scope(self) -> Option<Scope> {
        [None, Some(Scope::Block), Some(Scope::Device), None][(self.details >> Self::SCOPE_SHIFT & 3) as usize]
    }

    pub fn line(self) -> Line {
        Line(self.details >> Self::LINE_SHIFT)
    }
}

/// Each list has an entry for each cell, or is empty until an access of its sort needs it.
pub struct Page {
    /// A cell is a word, until a narrower access splits the page's cells.
    pub cell_shift: u32,
    pub writes: Vec<Record>,
    pub reads: [Vec<Record>; 2],
    pub strong_writes: [Vec<Record>; 2],
}

impl Page {
    pub fn cells(&self) -> usize {
        (PAGE_BYTES >> self.cell_shift) as usize
    }

    fn split(&mut self, cell_shift: u32) {
        let copies = 1 << (self.cell_shift - cell_shift);
        for list in [&mut self.writes].into_iter().chain(&mut self.reads).chain(&mut self.strong_writes) {
            *list = list.iter().flat_map(|&record| std::iter::repeat_n(record, copies)).collect();
        }
        self.cell_shift = cell_shift;
    }
}

#[derive(Default)]
pub struct Shadow(FxHashMap<u64, Page>);

impl Shadow {
    /// The page of an address, with cells no wider than `bytes`.
    pub fn page(&mut self, address: u64, bytes: u32) -> &mut Page {
        let new =
            || Page { cell_shift: 2, writes: Vec::new(), reads: Default::default(), strong_writes: Default::default() };
        let page = self.0.entry(address / PAGE_BYTES).or_insert_with(new);
        if bytes.ilog2() < page.cell_shift {
            page.split(bytes.ilog2());
        }
        page
    }
}
