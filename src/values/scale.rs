//! How large an array's values typically are, which the default tolerance follows.
//!
//! A root mean square suits data of one size, but a few large values, such as the -1e9 of a masked score, would lift it
//! above all the others. So it is taken twice: of all values, and of those that are not far above the small ones.

use multiversion::multiversion;
use rayon::prelude::*;

use super::tally::{self, STRIP, TILE};
use crate::array::{Array, Element};
use crate::expr::Leeway;

const MOST_SAMPLES: usize = 1 << 14;
/// A value is large if it is this many times the tenth percentile. In normal data that is 8 standard deviations.
const LARGE: f64 = 64.0;
/// Values of one size that are this many times all the others are markers, however many they are.
const MARKER_GAP: f64 = 1024.0;

pub struct Scale {
    /// The root mean square of the checked values, without the large ones.
    pub typical: f64,
    /// The same with the large ones, except those at the far end of the type's range.
    pub overall: f64,
}

/// The indices of a fixed sample of an array's elements, or of all of them if they are few.
pub fn sample(length: usize) -> impl Iterator<Item = usize> {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    // A constant stride could fall on one column of a matrix.
    let scattered =
        move |nth: usize| ((u128::from((nth as u64).wrapping_mul(GOLDEN_RATIO)) * length as u128) >> 64) as usize;
    (0..length.min(MOST_SAMPLES)).map(move |nth| if length <= MOST_SAMPLES { nth } else { scattered(nth) })
}

impl Scale {
    pub fn of(expected: &Array, leeway: &Leeway) -> Scale {
        let far_end = if expected.ty.element == Element::F16 { 6e4 } else { 1e20 };
        let limits = [least_large_value(expected, leeway).min(far_end), far_end];
        let starts = (0..expected.ty.len()).into_par_iter().step_by(TILE);
        let tiles: Vec<_> = starts.map(|start| squares_in_tile(expected, leeway, start, limits)).collect();
        // The tiles are added in order, so that the tolerance does not depend on the number of threads.
        let [typical, overall] = [0, 1].map(|which| {
            let (squares, count) =
                tiles.iter().fold((0.0, 0), |sum, tile| (sum.0 + tile[which].0, sum.1 + tile[which].1));
            (squares / count.max(1) as f64).sqrt()
        });
        Scale { typical: typical.min(overall), overall }
    }
}

fn least_large_value(expected: &Array, leeway: &Leeway) -> f64 {
    // A few values may be small by chance, so they never set the scale alone.
    const FEW: usize = 3;
    let checked = sample(expected.ty.len()).filter(|&index| leeway.slack(index).is_some());
    let mut sizes: Vec<_> =
        checked.map(|index| expected.get(index).as_f64().abs()).filter(|size| size.is_normal()).collect();
    let largest = sizes.iter().copied().fold(0.0, f64::max);
    let is_other = |size: &f64| *size < largest / 2.0;
    let others = || sizes.iter().copied().filter(is_other);
    if others().count() > FEW && others().all(|size| size * MARKER_GAP < largest) {
        sizes.retain(is_other);
    }
    match sizes.len() {
        0 => f64::INFINITY,
        count => LARGE * *sizes.select_nth_unstable_by((count / 10).max(FEW.min(count / 2)), f64::total_cmp).1,
    }
}

/// For each limit, the sum of the squares of a tile's checked values below it, and how many there are.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn squares_in_tile(expected: &Array, leeway: &Leeway, start: usize, limits: [f64; 2]) -> [(f64, u64); 2] {
    const LANES: usize = 16;
    let (mut values, mut slacks, mut squares) = ([0.0; STRIP], [0.0; STRIP], [0.0; STRIP]);
    let mut totals = [([0.0; LANES], 0); 2];
    for strip in tally::strips(start, expected.ty.len()) {
        expected.widen(strip.start, &mut values[..strip.len()]);
        leeway.slacks(strip.start, &mut slacks);
        values[strip.len()..].fill(f64::INFINITY);
        let (mut sums, mut count) = ([0.0; LANES], 0);
        for (limit, total) in limits.into_iter().zip(&mut totals) {
            // Most strips have no large value, and so need one pass.
            if count < STRIP as u64 {
                (sums, count) = ([0.0; LANES], 0);
                for ((square, value), &slack) in squares.iter_mut().zip(&values).zip(&slacks) {
                    let counts = (slack >= 0.0) & (value.abs() < limit);
                    *square = if counts { value * value } else { 0.0 };
                    count += u64::from(counts);
                }
                for squares in squares.as_chunks::<LANES>().0 {
                    sums.iter_mut().zip(squares).for_each(|(sum, square)| *sum += square);
                }
            }
            total.0.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
            total.1 += count;
        }
    }
    totals.map(|(sums, count)| (sums.iter().sum(), count))
}
