//! Describes in words where an array's wrong elements lie. That is often the quickest pointer to the bug.

use multiversion::multiversion;
use rayon::prelude::*;
use warpcheck_diagnostics::words::{brief, count, grouped};

use super::tally::TILE;
use crate::array::ElementSet;
use crate::array::{Array, ArrayType};

/// The marked positions along one axis.
struct Spread {
    length: usize,
    marked: usize,
    first: usize,
    last: usize,
    /// The first few unbroken stretches, each as its first and last position.
    runs: Vec<(usize, usize)>,
    /// The distance between neighbours, if it is always the same.
    stride: Option<usize>,
}

impl Spread {
    const MOST_RUNS: usize = 3;

    fn of(marks: &ElementSet, length: usize) -> Option<Spread> {
        let (first, last, marked) = (marks.first_in(0..length)?, marks.last()?, marks.count());
        let run_at = |start: usize| (start, marks.first_missing_in(start..length).unwrap_or(length) - 1);
        let runs = std::iter::successors(Some(run_at(first)), |&(_, end)| marks.first_in(end + 1..length).map(run_at));
        let is_steady = |&gap: &usize| {
            (marked - 1) * gap == last - first && (gap == 1 || (first..last).step_by(gap).all(|at| marks.has(at)))
        };
        let stride = marks.first_in(first + 1..length).map(|second| second - first).filter(is_steady);
        Some(Spread { length, marked, first, last, runs: runs.take(Self::MOST_RUNS + 1).collect(), stride })
    }

    fn is_whole(&self) -> bool {
        self.marked == self.length
    }

    fn describe(&self, noun: &str) -> String {
        let (first, last) = (grouped(self.first), grouped(self.last));
        let several = if self.marked == 1 { noun.to_owned() } else { count(self.marked, noun) };
        match &self.runs[..] {
            _ if self.is_whole() => format!("every {noun}"),
            [_] if self.last + 1 == self.length && 2 * self.marked <= self.length => format!("the last {several}"),
            [_] if self.marked == 1 => format!("{noun} {first}"),
            runs if runs.len() <= Self::MOST_RUNS => {
                let show = |&(from, to): &(usize, usize)| {
                    if from == to { grouped(from) } else { format!("{} to {}", grouped(from), grouped(to)) }
                };
                format!("{noun}s {}", runs.iter().map(show).collect::<Vec<_>>().join(" and "))
            }
            _ => match self.stride {
                Some(stride) => format!("one {noun} in {}, from {first} to {last}", grouped(stride)),
                None => format!("{several} between {first} and {last}"),
            },
        }
    }
}

/// Where the marked elements lie, or `None` if there are none.
pub fn place(marks: &ElementSet, ty: &ArrayType) -> Option<String> {
    let flat = Spread::of(marks, ty.len())?;
    let (columns, marked) = (ty.columns(), flat.marked);
    let is_tail = flat.runs.len() == 1 && flat.last + 1 == ty.len();
    if ty.squeezed().len() < 2 || flat.is_whole() {
        return Some(if is_tail && flat.first > 0 && marked > 1 {
            format!("the last {}", count(marked, "element"))
        } else {
            flat.describe("element")
        });
    } else if marked == 1 {
        return Some(format!("the element at {:?}", ty.coordinates(flat.first)));
    } else if is_tail && marked > columns && !marked.is_multiple_of(columns) {
        return Some(format!("the last {}", count(marked, "element")));
    }

    // Any axes before the rows are folded into planes.
    let rows = ty.shape[ty.shape.len() - 2];
    let lengths = [columns, rows, ty.len() / (columns * rows)];
    let mut along = lengths.map(ElementSet::none);
    for row in marks.parts(columns, ty.len()) {
        along[0].add_row(marks, row * columns, columns);
        along[1].set(row % rows);
        along[2].set(row / rows);
    }
    let spreads: Vec<_> = along.iter().zip(lengths).filter_map(|(marks, length)| Spread::of(marks, length)).collect();
    let mut parts = Vec::new();
    for (spread, noun) in spreads.iter().zip(["column", "row", "plane"]).filter(|(spread, _)| spread.length > 1) {
        let is_scattered = spread.runs.len() > Spread::MOST_RUNS && spread.stride.is_none();
        match (parts.is_empty(), spread.is_whole()) {
            (true, true) => {}
            (false, true) if spread.length == 2 => parts.push(format!("both {noun}s")),
            (false, true) => parts.push(format!("all {}", count(spread.length, noun))),
            (false, false) if is_scattered => parts.push(count(spread.marked, noun)),
            _ => parts.push(spread.describe(noun)),
        }
    }
    let fills_them = marked == spreads.iter().map(|spread| spread.marked).product::<usize>();
    Some(match (parts.is_empty(), fills_them) {
        (true, _) => "spread over every row and column".to_owned(),
        (false, true) => parts.join(" of "),
        (false, false) => format!("within {}", parts.join(" of ")),
    })
}

/// Adds what the wrong values have in common, if anything.
pub fn with_pattern(place: String, marks: &ElementSet, actual: &Array, expected: &Array) -> String {
    let length = actual.ty.len();
    let has_another = |&first: &usize| marks.first_in(first + 1..length).is_some();
    let Some(first) = marks.first_in(0..length).filter(has_another) else { return place };
    let (value, bits) = (actual.ty.element.show(actual.get(first)), actual.bits(first));
    let are_that_value = |counts: &(dyn Fn(usize) -> bool + Sync)| {
        (0..length).into_par_iter().all(|index| actual.bits(index) == bits || !counts(index))
    };
    let shared = |relation: Relation| {
        let common = relation.of(actual.get(first).as_f64(), expected.get(first).as_f64());
        let tiles = marks.words.par_chunks(TILE / 64).enumerate();
        tiles
            .all(|(tile, words)| holds_in_tile(relation, common, [actual, expected], tile * TILE, words))
            .then_some(common)
    };

    if are_that_value(&|index| marks.has(index)) {
        if are_that_value(&|_| true) { format!("every value is {value}") } else { format!("{place}; each is {value}") }
    } else if let Some(offset) = shared(Relation::Offset) {
        format!("{place}; each is {} too {}", brief(offset.abs()), if offset > 0.0 { "high" } else { "low" })
    } else if let Some(ratio) = shared(Relation::Ratio).filter(|ratio| (ratio - 1.0).abs() > 0.01) {
        format!("{place}; each is {} times the expected value", brief(ratio))
    } else {
        place
    }
}

#[derive(Clone, Copy)]
enum Relation {
    Offset,
    Ratio,
}

impl Relation {
    #[inline(always)]
    fn of(self, actual: f64, expected: f64) -> f64 {
        match self {
            Relation::Offset => actual - expected,
            Relation::Ratio => actual / expected,
        }
    }
}

/// Whether `relation` is about `common` at every marked element of the tile at `start`.
#[multiversion(targets("x86_64+avx2"))]
fn holds_in_tile(relation: Relation, common: f64, arrays: [&Array; 2], start: usize, marks: &[u64]) -> bool {
    let (length, mut values) = (arrays[0].ty.len(), [[0.0; 64]; 2]);
    for (start, &word) in (start..).step_by(64).zip(marks).filter(|(_, word)| **word != 0) {
        for (array, values) in arrays.iter().zip(&mut values) {
            array.widen(start, &mut values[..(length - start).min(64)]);
        }
        let holds = |at: usize| (relation.of(values[0][at], values[1][at]) - common).abs() <= 1e-4 * common.abs();
        if word & !(0..64).fold(0, |held, at| held | u64::from(holds(at)) << at) != 0 {
            return false;
        }
    }
    true
}
