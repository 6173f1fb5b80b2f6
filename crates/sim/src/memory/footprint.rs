//! Which bytes of global memory a launch touches. The rules for a program's host code are built on it.

use std::ops::{Index, IndexMut, Range};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::isa::program::{Line, Program};
use crate::memory::Memory;
use crate::memory::ranges::Ranges;
use std::path::PathBuf;

/// A strong access is an atomic or a volatile one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Touch {
    Read,
    Write,
    StrongRead,
    StrongWrite,
}

impl Touch {
    pub const ALL: [Touch; 4] = [Touch::Read, Touch::Write, Touch::StrongRead, Touch::StrongWrite];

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

    pub fn end(&self) -> u64 {
        self.sets.iter().map(Ranges::end).max().unwrap_or(0)
    }
}

/// A bit for each byte.
struct Marks {
    bits: Vec<AtomicU64>,
    line: AtomicU32,
    element_bytes: AtomicU32,
}

impl Marks {
    #[inline]
    fn set(&self, bytes: Range<usize>) {
        for word in bytes.start / 64..bytes.end.div_ceil(64) {
            let (low, high) = (bytes.start.max(64 * word) - 64 * word, bytes.end.min(64 * word + 64) - 64 * word);
            let wanted = (u64::MAX >> (64 - (high - low))) << low;
            if self.bits[word].load(Relaxed) & wanted != wanted {
                self.bits[word].fetch_or(wanted, Relaxed);
            }
        }
    }

    fn ranges(&self) -> Ranges {
        let runs_of = |(word, bits): (usize, &AtomicU64)| {
            let mut bits = bits.load(Relaxed);
            std::iter::from_fn(move || {
                let low = Some(bits.trailing_zeros()).filter(|_| bits != 0)?;
                let high = low + (bits >> low).trailing_ones();
                bits = bits.checked_shr(high).map_or(0, |rest| rest << high);
                Some(64 * word as u64 + u64::from(low)..64 * word as u64 + u64::from(high))
            })
        };
        self.bits.iter().enumerate().flat_map(runs_of).collect()
    }
}

/// The footprints of a launch that is running, by allocation.
pub struct Recorder(Vec<OnceLock<Box<[OnceLock<Marks>; 4]>>>);

impl Recorder {
    pub fn new(memory: &Memory) -> Recorder {
        Recorder(memory.allocations.iter().map(|_| OnceLock::new()).collect())
    }

    /// `length` is the allocation's.
    #[inline]
    pub fn mark(
        &self,
        (allocation, length): (usize, u64),
        (touch, line, element_bytes): (Touch, Line, u32),
        pieces: impl Iterator<Item = Range<usize>>,
    ) {
        let marks = self.0[allocation].get_or_init(Box::default)[touch as usize].get_or_init(|| Marks {
            bits: (0..length.div_ceil(64)).map(|_| AtomicU64::new(0)).collect(),
            line: u32::MAX.into(),
            element_bytes: u32::MAX.into(),
        });
        for (least, value) in [(&marks.line, line.0), (&marks.element_bytes, element_bytes)] {
            if value < least.load(Relaxed) {
                least.fetch_min(value, Relaxed);
            }
        }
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

    pub fn finish(self, program: &Program) -> Vec<(crate::AllocationId, Footprint)> {
        let footprint = |all: Box<[OnceLock<Marks>; 4]>| {
            let all = all.each_ref().map(OnceLock::get);
            Footprint {
                sets: all.map(|marks| marks.map(Marks::ranges).unwrap_or_default()),
                lines: all.map(|marks| program.lines.get(marks?.line.load(Relaxed) as usize).cloned()),
                speaks_to_host: program.speaks_to_host,
                element_bytes: all.iter().flatten().map(|marks| marks.element_bytes.load(Relaxed)).min(),
            }
        };
        self.0
            .into_iter()
            .enumerate()
            .filter_map(|(index, all)| Some((crate::AllocationId::at(index), footprint(all.into_inner()?))))
            .collect()
    }
}
