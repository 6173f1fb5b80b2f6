//! The diff's pass over the elements: what it counts, and which it marks as wrong.
//!
//! A thread takes a tile at a time, and widens a strip of it at a time, so that one loop without branches serves
//! every type. Elements that are `any` or not finite are put right afterwards.

use std::ops::Range;

use multiversion::multiversion;

use super::diff::{Comparison, Largest, NonFinite};
use super::tolerance::AppliedTolerance;

pub const TILE: usize = 1 << 16;
pub const STRIP: usize = 256;
/// The ULP histogram has a bucket for 0, and one for each bit width of a distance.
const BUCKETS: usize = 65;

pub struct Tally {
    buckets: [usize; BUCKETS],
    pub checked: usize,
    pub mismatches: usize,
    pub unwritten: usize,
    /// The error and the index of the worst mismatch.
    pub worst: Option<(f64, usize)>,
    pub largest: Largest,
    /// The counts among the actual values, and among the expected ones.
    pub non_finite: [NonFinite; 2],
}

impl Default for Tally {
    fn default() -> Tally {
        let (largest, non_finite) = Default::default();
        Tally { buckets: [0; BUCKETS], checked: 0, mismatches: 0, unwritten: 0, worst: None, largest, non_finite }
    }
}

impl Tally {
    /// Merges two tallies. `self` covers the earlier elements, which win a tie.
    pub fn then(mut self, later: Tally) -> Tally {
        self.buckets.iter_mut().zip(later.buckets).for_each(|(sum, more)| *sum += more);
        self.checked += later.checked;
        self.mismatches += later.mismatches;
        self.unwritten += later.unwritten;
        self.worst = later.worst.filter(|&(error, _)| self.is_worse(error)).or(self.worst);
        self.note_errors(later.largest);
        for (sum, more) in self.non_finite.iter_mut().zip(later.non_finite) {
            *sum = NonFinite { nan: sum.nan + more.nan, infinite: sum.infinite + more.infinite };
        }
        self
    }

    pub fn histogram(&self) -> Vec<usize> {
        self.buckets[..self.buckets.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1)].to_vec()
    }

    fn is_worse(&self, error: f64) -> bool {
        self.worst.is_none_or(|(worst, _)| error > worst)
    }

    fn note_errors(&mut self, errors: Largest) {
        let largest = &mut self.largest;
        largest.max_abs_error = largest.max_abs_error.max(errors.max_abs_error.min(f64::MAX));
        largest.max_rel_error = largest.max_rel_error.max(errors.max_rel_error.min(f64::MAX));
        largest.max_ulp_error = largest.max_ulp_error.max(errors.max_ulp_error);
    }

    /// Counts a pair with a non-finite value, and returns whether the actual value is right.
    fn note_non_finite(&mut self, actual: f64, expected: f64, is_unwritten: bool) -> bool {
        for (count, value) in self.non_finite.iter_mut().zip([if is_unwritten { 0.0 } else { actual }, expected]) {
            count.nan += usize::from(value.is_nan());
            count.infinite += usize::from(value.is_infinite());
        }
        actual == expected || (actual.is_nan() && expected.is_nan() && !is_unwritten)
    }
}

/// The strips of the tile at `start`, in an array of `length` elements.
pub fn strips(start: usize, length: usize) -> impl Iterator<Item = Range<usize>> {
    (start..length.min(start + TILE)).step_by(STRIP).map(move |at| at..length.min(at + STRIP))
}

/// The absolute error. For integers it is the distance in steps, since a wide integer is rounded as an f64.
#[inline(always)]
pub fn error(is_float: bool, actual: f64, expected: f64, ulps: u64) -> f64 {
    if is_float { (actual - expected).abs() } else { ulps as f64 }
}

/// A strip's elements, widened. Each pair of arrays holds the actual elements and then the expected ones.
struct Strip {
    length: usize,
    values: [[f64; STRIP]; 2],
    ranks: [[i64; STRIP]; 2],
    slacks: [f32; STRIP],
    /// The error of a wrong element, which is above 0, and 0 for any other.
    wrong_by: [f64; STRIP],
}

impl Strip {
    #[inline(always)]
    fn is_plain(&self, at: usize) -> bool {
        (self.slacks[at] >= 0.0)
            & (self.values[0][at].abs() < f64::INFINITY)
            & (self.values[1][at].abs() < f64::INFINITY)
    }

    /// Measures the finite, checked elements. It treats the others as equal, and returns whether there are any.
    #[inline(always)]
    fn measure(&mut self, is_float: bool, tolerance: &AppliedTolerance, tally: &mut Tally) -> bool {
        let (mut buckets, mut plain) = ([0u8; STRIP], 0);
        // Floats without a sign are in the order of their bits, whose maximum vectorises.
        let (mut most_abs, mut most_rel, mut most_ulps) = (0, 0, 0);
        let length = self.length.min(STRIP);
        for (at, bucket) in buckets[..length].iter_mut().enumerate() {
            let (is_plain, actual, expected) = (self.is_plain(at), self.values[0][at], self.values[1][at]);
            let ulps = if is_plain { self.ranks[0][at].abs_diff(self.ranks[1][at]) } else { 0 };
            let error = if is_plain { error(is_float, actual, expected, ulps) } else { 0.0 };
            let relative = if is_plain & (expected != 0.0) { error / expected.abs() } else { 0.0 };
            (most_abs, most_rel) = (most_abs.max(error.to_bits() as i64), most_rel.max(relative.to_bits() as i64));
            (most_ulps, plain) = (most_ulps.max(ulps), plain + usize::from(is_plain));
            *bucket = (u64::BITS - ulps.leading_zeros()) as u8;
            self.wrong_by[at] =
                if tolerance.admits(expected, error, ulps, self.slacks[at].into()) { 0.0 } else { error };
        }
        let [max_abs_error, max_rel_error] = [most_abs, most_rel].map(|bits| f64::from_bits(bits as u64));
        tally.note_errors(Largest { max_abs_error, max_rel_error, max_ulp_error: most_ulps });
        let buckets = &buckets[..length];
        let (low, high) = buckets.iter().fold((u8::MAX, 0), |(low, high), &bucket| (low.min(bucket), high.max(bucket)));
        for wanted in low..high + 1 {
            tally.buckets[usize::from(wanted)] +=
                usize::from(buckets.iter().map(|&bucket| u16::from(bucket == wanted)).sum::<u16>());
        }
        tally.buckets[0] -= length - plain;
        plain < length
    }
}

/// Tallies the tile at `start`, and sets the bits of its wrong elements in `marks`.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512cd+avx512dq+avx512vl", "x86_64+avx2+lzcnt+popcnt"))]
pub fn tile(comparison: &Comparison<'_>, tolerance: &AppliedTolerance, start: usize, marks: &mut [u64]) -> Tally {
    let (arrays, ty) = ([comparison.actual, comparison.expected], &comparison.expected.ty);
    let mut strip = Strip {
        length: 0,
        values: [[0.0; STRIP]; 2],
        ranks: [[0; STRIP]; 2],
        slacks: [0.0; STRIP],
        wrong_by: [0.0; STRIP],
    };
    let mut tally = Tally::default();
    for (Range { start, end }, marks) in strips(start, ty.len()).zip(marks.chunks_mut(STRIP / 64)) {
        let length = (end - start).min(STRIP);
        (strip.length, tally.checked) = (length, tally.checked + length);
        comparison.leeway.slacks(start, &mut strip.slacks);
        for (array, values) in arrays.iter().zip(&mut strip.values) {
            array.widen(start, &mut values[..length]);
        }
        let bytes = arrays.map(|array| array.bytes_of(start..end));
        if bytes[0] == bytes[1] && (0..length).fold(true, |all, at| all & strip.is_plain(at)) {
            tally.buckets[0] += length;
            continue;
        }
        for (bytes, ranks) in bytes.iter().zip(&mut strip.ranks) {
            ty.element.map_into(
                bytes,
                ranks,
                #[inline(always)]
                |element, bits| element.rank(bits),
            );
        }
        if strip.measure(ty.element.is_float(), tolerance, &mut tally) {
            for at in 0..length {
                let (actual, expected) = (strip.values[0][at], strip.values[1][at]);
                if strip.slacks[at] < 0.0 {
                    tally.checked -= 1;
                } else if !strip.is_plain(at)
                    && !tally.note_non_finite(actual, expected, comparison.holds_poison(start + at))
                {
                    strip.wrong_by[at] = f64::INFINITY;
                }
            }
        }

        let wrong_by = &strip.wrong_by[..length];
        let most = f64::from_bits(wrong_by.iter().fold(0, |most, error| most.max(error.to_bits() as i64)) as u64);
        if most == 0.0 {
            continue;
        } else if tally.is_worse(most) {
            tally.worst = wrong_by.iter().position(|&error| error == most).map(|at| (most, start + at));
        }
        for (word, wrong_by) in marks.iter_mut().zip(wrong_by.chunks(64)) {
            *word = wrong_by.iter().enumerate().fold(0, |word, (at, &error)| word | u64::from(error > 0.0) << at);
            tally.mismatches += word.count_ones() as usize;
        }
        if comparison.is_poisoned {
            tally.unwritten +=
                (0..length).filter(|&at| wrong_by[at] > 0.0 && comparison.holds_poison(start + at)).count();
        }
    }
    tally
}
