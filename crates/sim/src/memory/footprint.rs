//! Which bytes of global memory a launch touches. The rules for a program's host code are built on it.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut, Range};
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::AllocationId;
use super::pages::{PAGE_BYTES, Pages};
use super::ranges::Ranges;
use crate::isa::program::{Line, Program};

/// A strong access is a volatile one, or an atomic one whose scope reaches beyond its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Touch {
    Read,
    Write,
    StrongRead,
    StrongWrite,
}

impl Touch {
    pub const ALL: [Touch; 4] = [Touch::Read, Touch::Write, Touch::StrongRead, Touch::StrongWrite];

    /// The pairs of an earlier and a later access that race unless they are ordered.
    pub fn hazards() -> impl Iterator<Item = (Touch, Touch)> {
        let pairs = Touch::ALL.into_iter().rev().flat_map(|first| Touch::ALL.map(|second| (first, second)));
        pairs.filter(|(a, b)| (a.writes() || b.writes()) && !(a.is_strong() && b.is_strong()))
    }

    pub fn writes(self) -> bool {
        matches!(self, Touch::Write | Touch::StrongWrite)
    }

    pub fn is_strong(self) -> bool {
        matches!(self, Touch::StrongRead | Touch::StrongWrite)
    }
}

/// What one operation does to one allocation, as offsets from its start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Footprint {
    sets: [Ranges; 4],
    /// For a kernel, one line that does each.
    lines: [Option<(PathBuf, u32)>; 4],
    /// The narrowest element that a kernel touched.
    pub element_bytes: Option<u32>,
    /// The kernel has volatile stores or instructions of system scope, so its strong writes may be signals.
    pub speaks_to_host: bool,
}

impl Index<Touch> for Footprint {
    type Output = Ranges;

    fn index(&self, touch: Touch) -> &Ranges {
        &self.sets[touch as usize]
    }
}

impl IndexMut<Touch> for Footprint {
    fn index_mut(&mut self, touch: Touch) -> &mut Ranges {
        &mut self.sets[touch as usize]
    }
}

impl Footprint {
    pub fn of(touch: Touch, ranges: Ranges) -> Footprint {
        let mut footprint = Footprint::default();
        footprint[touch] = ranges;
        footprint
    }

    pub fn line(&self, touch: Touch) -> Option<&(PathBuf, u32)> {
        self.lines[touch as usize].as_ref()
    }

    /// Its part at these offsets, moved so that they start at `to`.
    pub fn moved(&self, offsets: &Range<u64>, to: u64) -> Footprint {
        let shifted = |run: Range<u64>| run.start - offsets.start + to..run.end - offsets.start + to;
        let sets = self.sets.each_ref().map(|set| set.within(offsets).map(shifted).collect());
        Footprint { sets, lines: self.lines.clone(), ..*self }
    }

    pub fn read(&self) -> Ranges {
        self[Touch::Read].union(&self[Touch::StrongRead])
    }

    pub fn written(&self) -> Ranges {
        self[Touch::Write].union(&self[Touch::StrongWrite])
    }

    pub fn writes(&self) -> bool {
        !(self[Touch::Write].is_empty() && self[Touch::StrongWrite].is_empty())
    }

    /// An atomic update reads too.
    pub fn reads(&self) -> bool {
        Touch::ALL.into_iter().any(|touch| touch != Touch::Write && !self[touch].is_empty())
    }

    /// From its first offset to its last.
    pub fn hull(&self) -> Option<Range<u64>> {
        self.sets.iter().filter_map(|set| Some(set.runs().first()?.start)).min().map(|start| start..self.end())
    }

    pub fn end(&self) -> u64 {
        self.sets.iter().map(Ranges::end).max().unwrap_or(0)
    }
}

/// A bit for each byte of a page.
type PageBits = [u64; PAGE_BYTES / 64];

/// The bytes of one allocation that have been touched in one way.
struct Marks {
    pages: FxHashMap<usize, Box<PageBits>>,
    /// The least of each, so that neither depends on the order of the blocks.
    line: Line,
    element_bytes: u32,
}

impl Marks {
    #[inline]
    fn set(&mut self, bytes: Range<usize>) {
        for (page, piece) in Pages::pieces(bytes) {
            let bits = self.pages.entry(page).or_insert_with(|| [0; _].into());
            for word in piece.start / 64..piece.end.div_ceil(64) {
                let (low, high) = (piece.start.max(64 * word) - 64 * word, piece.end.min(64 * word + 64) - 64 * word);
                bits[word % (PAGE_BYTES / 64)] |= (u64::MAX >> (64 - (high - low))) << low;
            }
        }
    }

    fn join(&mut self, other: Marks) {
        (self.line, self.element_bytes) = (self.line.min(other.line), self.element_bytes.min(other.element_bytes));
        for (page, theirs) in other.pages {
            let bits = self.pages.entry(page).or_insert_with(|| [0; _].into());
            bits.iter_mut().zip(*theirs).for_each(|(own, theirs)| *own |= theirs);
        }
    }

    fn ranges(&self) -> Ranges {
        let runs_of = |(start, mut bits): (u64, u64)| {
            std::iter::from_fn(move || {
                let low = Some(bits.trailing_zeros()).filter(|_| bits != 0)?;
                let high = low + (bits >> low).trailing_ones();
                bits = bits.checked_shr(high).map_or(0, |rest| rest << high);
                Some(start + u64::from(low)..start + u64::from(high))
            })
        };
        let pages: BTreeMap<_, _> = self.pages.iter().collect();
        let words = pages.into_iter().flat_map(|(page, bits)| (((page * PAGE_BYTES) as u64)..).step_by(64).zip(**bits));
        words.flat_map(runs_of).collect()
    }
}

/// What the blocks of one host thread have touched.
#[derive(Default)]
pub struct Recorder(FxHashMap<(AllocationId, Touch), Marks>);

impl Recorder {
    #[inline]
    pub fn mark(
        &mut self,
        id: AllocationId,
        touch: Touch,
        line: Line,
        element_bytes: u32,
        pieces: impl Iterator<Item = Range<usize>>,
    ) {
        let marks =
            self.0.entry((id, touch)).or_insert_with(|| Marks { pages: Default::default(), line, element_bytes });
        (marks.line, marks.element_bytes) = (marks.line.min(line), marks.element_bytes.min(element_bytes));
        // Neighbouring lanes mostly touch neighbouring bytes, or the same ones.
        let last = pieces.reduce(|run, piece| {
            if (run.start..=run.end).contains(&piece.start) {
                return run.start..run.end.max(piece.end);
            }
            marks.set(run);
            piece
        });
        last.into_iter().for_each(|run| marks.set(run));
    }

    /// A byte counts once for each way in which it has been touched.
    pub fn bytes(&self) -> u64 {
        let words = self.0.values().flat_map(|marks| marks.pages.values()).flat_map(|bits| bits.iter());
        words.map(|word| u64::from(word.count_ones())).sum()
    }

    pub fn join(&mut self, other: Recorder) {
        for (key, marks) in other.0 {
            match self.0.get_mut(&key) {
                Some(own) => own.join(marks),
                None => drop(self.0.insert(key, marks)),
            }
        }
    }

    /// In the order of the allocations.
    pub fn footprints(self, program: &Program) -> Vec<(AllocationId, Footprint)> {
        let mut footprints = BTreeMap::<_, Footprint>::new();
        for ((id, touch), marks) in self.0 {
            let footprint = footprints.entry(id).or_default();
            footprint[touch] = marks.ranges();
            footprint.lines[touch as usize] = program.lines.get(marks.line.0 as usize).cloned();
            footprint.element_bytes = footprint.element_bytes.into_iter().chain([marks.element_bytes]).min();
            footprint.speaks_to_host = program.speaks_to_host;
        }
        footprints.into_iter().collect()
    }
}
