//! The tensor cores' sum of floats.
//!
//! The products are exact. A run of them and the accumulator are aligned to the largest of their exponents, each is cut
//! to a fixed number of fraction bits, and they are added at once. A product's exponent is the sum of its factors',
//! even if its significand reaches 2. An f32 result is cut towards zero, and an f16 one is rounded to the nearest.

use multiversion::multiversion;

use super::{Element, Factors, NonFinite, Product};
use crate::isa::float::{Format, Round};

/// These exponents keep a zero out of the alignment, and make an infinity or a NaN stand out of it.
const OF_ZERO: i32 = -1000;
const OF_NON_FINITE: i32 = 10_000;
/// Nothing is aligned to a smaller exponent.
const LEAST_EXPONENT: i32 = -133;
const MODERATE: i32 = 45;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fused {
    /// How many products are added at once.
    pub length: usize,
    pub fraction_bits: u32,
    /// Of an f32 result's fraction.
    pub result_bits: u32,
}

/// Floats taken apart. A sign is 0 or -1.
#[derive(Default)]
pub struct Parts {
    signs: Vec<i32>,
    exponents: Vec<i32>,
    significands: Vec<u32>,
    /// The same floats as f32, where they are moderate.
    values: Vec<f32>,
    /// All are zero or have an exponent within `MODERATE` of 0, so that their products are exact in f32.
    are_moderate: bool,
}

/// The sign, the exponent and the significand.
#[inline(always)]
fn split(bits: u32, width: u32, (exponent_bits, fraction_bits): (u32, u32), least_non_finite: u32) -> (i32, i32, u32) {
    let magnitude = (bits << (33 - width)) >> (32 - exponent_bits - fraction_bits);
    let biased = (magnitude >> fraction_bits) as i32;
    let exponent = if magnitude == 0 { OF_ZERO } else { biased.max(1) + 1 - (1 << (exponent_bits - 1)) };
    let significand = magnitude & ((1 << fraction_bits) - 1) | u32::from(biased != 0) << fraction_bits;
    (
        (bits << (32 - width)) as i32 >> 31,
        if magnitude >= least_non_finite { OF_NON_FINITE } else { exponent },
        significand,
    )
}

#[inline(always)]
fn least_non_finite(element: Element) -> u32 {
    let (exponent_bits, fraction_bits) = element.fields();
    if element == Element::E4m3 { 0x7f } else { ((1 << exponent_bits) - 1) << fraction_bits }
}

/// For the exponents of normal floats.
#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

impl Parts {
    /// The significands are shifted left by `shift`.
    #[inline(always)]
    fn set(&mut self, values: &[u32], element: Element, shift: u32) {
        let (width, fields, least) = (element.bits(), element.fields(), least_non_finite(element));
        self.signs.resize(values.len(), 0);
        self.exponents.resize(values.len(), 0);
        self.significands.resize(values.len(), 0);
        self.values.resize(values.len(), 0.0);
        let places = self.signs.iter_mut().zip(&mut self.exponents).zip(&mut self.significands).zip(&mut self.values);
        let mut are_moderate = true;
        for ((((sign, exponent), significand), value), &bits) in places.zip(values) {
            let parts = split(bits, width, fields, least);
            (*sign, *exponent, *significand) = (parts.0, parts.1, parts.2 << shift);
            let bounded = parts.1.clamp(-MODERATE, MODERATE);
            *value = ((parts.2 as i32 ^ parts.0) - parts.0) as f32 * power_of_two(bounded - fields.1 as i32);
            are_moderate &= (bounded == parts.1) | (parts.1 == OF_ZERO);
        }
        self.are_moderate = are_moderate;
    }
}

/// C and D have one type.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl+fma", "x86_64+avx2+bmi2+fma"))]
pub fn multiply(product: &Product, fused: Fused, factors: &mut Factors, made: &mut Vec<NonFinite>) {
    let Factors { a, b, columns, sums, parts: [left, right] } = factors;
    left.set(a, product.a, fused.fraction_bits - product.a.fields().1 - product.b.fields().1);
    right.set(b, product.b, 0);
    let (n, depth) = (product.n, a.len() / product.m);
    for start in (0..depth).step_by(fused.length) {
        for row in 0..product.m {
            let terms = row * depth + start..row * depth + depth.min(start + fused.length);
            let run = Run { product, fused, values: [a, b], left, right, columns, terms, row };
            // The compiler does not vectorise a wider window.
            let (wide, narrow) = sums[row * n..][..n].as_chunks_mut::<16>();
            for (position, sums) in wide.iter_mut().enumerate() {
                run.add(16 * position, sums, made);
            }
            if let Ok(sums) = <&mut [u32; 8]>::try_from(narrow) {
                run.add(n - 8, sums, made);
            }
        }
    }
}

/// The elements of a row of A whose products are added at once.
struct Run<'a> {
    product: &'a Product,
    fused: Fused,
    values: [&'a [u32]; 2],
    left: &'a Parts,
    right: &'a Parts,
    columns: &'a [u16],
    terms: std::ops::Range<usize>,
    row: usize,
}

#[inline(always)]
fn window<T, const W: usize>(values: &[T], start: usize) -> &[T; W] {
    &values[start..start + W].as_chunks().0[0]
}

impl Run<'_> {
    /// Adds to `W` neighbouring sums, of which the first is in `column`.
    #[inline(always)]
    fn add<const W: usize>(&self, column: usize, sums: &mut [u32; W], made: &mut Vec<NonFinite>) {
        let (&Run { left, right, .. }, accumulator, fraction_bits) = (self, self.product.d, self.fused.fraction_bits);
        let (width, fields, least) = (accumulator.bits(), accumulator.fields(), least_non_finite(accumulator));
        let start = |term: usize| usize::from(self.columns[term]) * self.product.n + column;
        let mut top = [0; W];
        for lane in 0..W {
            top[lane] = split(sums[lane], width, fields, least).1.max(LEAST_EXPONENT);
        }
        for term in self.terms.clone() {
            let (own, exponents) = (left.exponents[term], window::<_, W>(&right.exponents, start(term)));
            for lane in 0..W {
                top[lane] = top[lane].max(own + exponents[lane]);
            }
        }
        let totals = match left.are_moderate && right.are_moderate {
            true => self.totals_by_floats(&top, start),
            false => self.totals_by_integers(&top, start),
        };
        let (before, mut exact, mut is_unusual) = (*sums, [0.0; W], self.product.d != Element::F32);
        for lane in 0..W {
            let (sign, exponent, significand) = split(before[lane], width, fields, least);
            let cut =
                (significand << (30 - fields.1)).unbounded_shr((top[lane] - exponent) as u32 + 30 - fraction_bits);
            let scale = f64::from_bits(((top[lane] + 1023 - fraction_bits as i32) as u64) << 52);
            exact[lane] = (f64::from(totals[lane]) + f64::from((cut as i32 ^ sign) - sign)) * scale;
            let rounded = f64::from_bits(exact[lane].to_bits() & (u64::MAX << (52 - self.fused.result_bits))) as f32;
            sums[lane] = rounded.to_bits();
            is_unusual |=
                (top[lane] > 120) | ((exact[lane] != 0.0) & (exact[lane].abs() < f64::from(f32::MIN_POSITIVE)));
        }
        if is_unusual {
            for lane in 0..W {
                sums[lane] = self.finish(column + lane, before[lane], top[lane], exact[lane], made);
            }
        }
    }

    /// The sums of the products, each cut below the last place that `top` leaves. `start` is where a term's B lies.
    #[inline(always)]
    fn totals_by_integers<const W: usize>(&self, top: &[i32; W], start: impl Fn(usize) -> usize) -> [i32; W] {
        let Run { left, right, .. } = *self;
        // Each product is below 4, so 16 of them fit in 31 bits even with 25 of fraction.
        let mut totals = [0i32; W];
        for term in self.terms.clone() {
            let (sign, exponent, significand) = (left.signs[term], left.exponents[term], left.significands[term]);
            let (signs, exponents) =
                (window::<_, W>(&right.signs, start(term)), window::<_, W>(&right.exponents, start(term)));
            let significands = window::<_, W>(&right.significands, start(term));
            for lane in 0..W {
                let shift = top[lane].wrapping_sub(exponent).wrapping_sub(exponents[lane]) as u32;
                let (cut, sign) =
                    (significand.wrapping_mul(significands[lane]).unbounded_shr(shift), sign ^ signs[lane]);
                totals[lane] = totals[lane].wrapping_add((cut as i32 ^ sign).wrapping_sub(sign));
            }
        }
        totals
    }

    /// The same for moderate factors, in half the instructions. Only the conversion rounds, and it cuts towards zero.
    #[inline(always)]
    fn totals_by_floats<const W: usize>(&self, top: &[i32; W], start: impl Fn(usize) -> usize) -> [i32; W] {
        let (mut scales, mut totals) = ([0.0; W], [0i32; W]);
        for lane in 0..W {
            // Below the first bound all the products are zero, and above the second the accumulator is not finite.
            scales[lane] = power_of_two(self.fused.fraction_bits as i32 - top[lane].clamp(-2 * MODERATE, 127));
        }
        for term in self.terms.clone() {
            let (own, others) = (self.left.values[term], window::<_, W>(&self.right.values, start(term)));
            for lane in 0..W {
                // SAFETY: the factors are finite, and `top` is at least the sum of their exponents. So the product is
                // below 4 << fraction_bits once it is scaled, and `fraction_bits` is at most 25.
                let cut: i32 = unsafe { (own * others[lane] * scales[lane]).to_int_unchecked() };
                totals[lane] = totals[lane].wrapping_add(cut);
            }
        }
        totals
    }

    /// The slow way to a result, which serves for any. `exact` is the sum if all its terms are finite.
    #[inline(never)]
    fn finish(&self, column: usize, before: u32, top: i32, exact: f64, made: &mut Vec<NonFinite>) -> u32 {
        let (product, [a, b]) = (self.product, self.values);
        let format = product.d.format();
        let index = self.row * product.n + column;
        if top > OF_NON_FINITE / 2 {
            let pair = |term: usize| {
                [product.a.value(a[term]), product.b.value(b[usize::from(self.columns[term]) * product.n + column])]
            };
            let pairs = self.terms.clone().map(pair).chain([[product.d.value(before), 1.0]]);
            let sum: f64 = pairs.clone().map(|[a, b]| a * b).sum();
            let is_made = sum.is_nan() && !pairs.flatten().any(f64::is_nan);
            made.extend(is_made.then_some(NonFinite { index, is_nan: true }));
            return format.narrow(sum, Round::Nearest) as u32;
        }
        let bits = match format {
            Format::F32 if exact.abs() < 2f64.powi(128) => {
                format.narrow(exact, Round::Zero) & (u64::MAX << (23 - self.fused.result_bits))
            }
            _ => format.narrow(exact, Round::Nearest),
        };
        made.extend((!format.is_finite(bits)).then_some(NonFinite { index, is_nan: false }));
        // A result that rounds to zero has no sign.
        if bits == format.sign() { 0 } else { bits as u32 }
    }
}
