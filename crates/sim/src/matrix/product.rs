//! One warp's matrix product, D = A × B + C, on the bits of its elements.

use super::Element;
use super::fused::{self, Fused, Parts};
use crate::isa::float::{Format, Round};

#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub m: usize,
    pub n: usize,
    /// The rows of B. A sparse A holds half as many elements in a row.
    pub k: usize,
    pub a: Element,
    pub b: Element,
    pub c: Element,
    pub d: Element,
    pub summation: Summation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Summation {
    Fused(Fused),
    /// One fused multiply-add after another.
    Chain(Round),
    /// The factors become f16. The first two of each four are summed from zero, then the others, and then C is added.
    Halves(Fused),
    /// That of `mma.m8n8k4` in f16, which GPUs since sm_80 make with ordinary arithmetic.
    Quads,
    Integer {
        saturates: bool,
    },
    /// It counts the ones of an `and` or an `xor`.
    Bits {
        is_xor: bool,
    },
}

impl Summation {
    /// How a GPU of this compute capability sums floats of up to 32 bits. Those before sm_90 follow published figures.
    pub fn of_floats(arch: u32, factor: Element) -> Summation {
        let (bits, fraction_bits, result_bits) = match (arch, factor.bits()) {
            (90.., 8) => (256, 13, 13),
            (90.., _) => (256, 25, 23),
            (_, 8) => (128, 13, 13),
            _ => (128, 24, 23),
        };
        Summation::Fused(Fused { length: (bits / factor.bits()) as usize, fraction_bits, result_bits })
    }

    /// An H100's `mma` has no fp8 arithmetic of its own.
    pub fn of_mma(self, arch: u32, factor: Element) -> Summation {
        match Summation::of_floats(arch, Element::F16) {
            Summation::Fused(fused) if arch >= 90 && matches!(factor, Element::E4m3 | Element::E5m2) => {
                Summation::Halves(fused)
            }
            _ => self,
        }
    }

    pub fn of_wmma(self, factor: Element) -> Summation {
        match self {
            Summation::Fused(fused) if factor == Element::Tf32 => Summation::Fused(Fused { length: 4, ..fused }),
            _ => self,
        }
    }
}

/// The matrices, each row by row. An f64 takes two entries, of which the first is its low half.
#[derive(Default)]
pub struct Factors {
    pub a: Vec<u32>,
    pub b: Vec<u32>,
    /// For each element of A, the row of B that it multiplies.
    pub columns: Vec<u16>,
    /// C, and then D.
    pub sums: Vec<u32>,
    /// Room for the work, which is kept between products.
    pub(super) parts: [Parts; 2],
}

/// An element of D that is a NaN or an infinity which no operand was.
#[derive(Clone, Copy)]
pub struct NonFinite {
    pub index: usize,
    pub is_nan: bool,
}

/// To f16 or f32.
fn convert(values: &mut [u32], from: Element, to: Element) {
    values.iter_mut().for_each(|bits| *bits = to.format().narrow(from.value(*bits), Round::Nearest) as u32);
}

impl Product {
    pub fn multiply(&self, factors: &mut Factors) -> Vec<NonFinite> {
        let mut made = Vec::new();
        match self.summation {
            Summation::Fused(fused) if self.c == self.d => fused::multiply(self, fused, factors, &mut made),
            Summation::Fused(fused) => {
                convert(&mut factors.sums, self.c, Element::F32);
                fused::multiply(&Product { c: Element::F32, d: Element::F32, ..*self }, fused, factors, &mut made);
                convert(&mut factors.sums, Element::F32, self.d);
            }
            Summation::Halves(fused) => self.halves(fused, factors, &mut made),
            Summation::Quads => self.quads(factors),
            Summation::Chain(round) => self.chain(factors, round, &mut made),
            Summation::Integer { saturates } => self.integers(factors, saturates, |a, b| a * b),
            Summation::Bits { is_xor: true } => self.integers(factors, false, |a, b| a ^ b),
            Summation::Bits { is_xor: false } => self.integers(factors, false, |a, b| a & b),
        }
        made
    }

    fn halves(&self, fused: Fused, factors: &mut Factors, made: &mut Vec<NonFinite>) {
        let (depth, Factors { a, b, columns, sums, .. }) = (factors.a.len() / self.m, &mut *factors);
        let half = |within: usize| within / (depth / 2);
        let order = (0..a.len()).map(|at| (at - at % depth, at % depth));
        let order = order.map(|(start, within)| start + within % (depth / 2) / 2 * 4 + 2 * half(within) + within % 2);
        (*a, *columns) = order.map(|at| (a[at], columns[at])).unzip();
        convert(a, self.a, Element::F16);
        convert(b, self.b, Element::F16);
        let addends = std::mem::replace(sums, vec![0; self.m * self.n]);
        let (widened, fused) =
            (Product { a: Element::F16, b: Element::F16, c: self.d, ..*self }, Fused { length: depth / 2, ..fused });
        fused::multiply(&widened, fused, factors, made);
        for (sum, addend) in factors.sums.iter_mut().zip(addends) {
            *sum = self.d.format().add(self.d.value(*sum), self.c.value(addend), Round::Nearest) as u32;
        }
    }

    fn quads(&self, Factors { a, b, columns, sums, .. }: &mut Factors) {
        for (index, sum) in sums.iter_mut().enumerate() {
            let term = |k: usize| {
                let at = index / self.n * 4 + k;
                (self.a.value(a[at]) * self.b.value(b[usize::from(columns[at]) * self.n + index % self.n])) as f32
            };
            let addend = self.c.value(*sum) as f32;
            let total = match self.d {
                Element::F32 => addend + (0.0 + term(0) + term(1) + term(2) + term(3)),
                _ => addend + (term(0) + term(1)) + (term(2) + term(3)),
            };
            *sum = self.d.format().narrow(total.into(), Round::Nearest) as u32;
        }
    }

    fn integers(&self, factors: &mut Factors, saturates: bool, term: impl Fn(i32, i32) -> i32) {
        let (depth, mut totals) = (factors.a.len() / self.m, vec![0; self.n]);
        factors.b.iter_mut().for_each(|bits| *bits = self.b.integer(*bits) as u32);
        for (row, sums) in factors.sums.chunks_mut(self.n).enumerate() {
            totals.fill(0);
            for at in row * depth..(row + 1) * depth {
                let (a, b) = (self.a.integer(factors.a[at]), &factors.b[usize::from(factors.columns[at]) * self.n..]);
                totals.iter_mut().zip(b).for_each(|(total, &b)| *total += term(a, b as i32));
            }
            let add = if saturates { i32::saturating_add } else { i32::wrapping_add };
            sums.iter_mut().zip(&totals).for_each(|(sum, &total)| *sum = add(*sum as i32, total) as u32);
        }
    }

    fn chain(&self, factors: &mut Factors, round: Round, made: &mut Vec<NonFinite>) {
        let value =
            |pairs: &[u32], at: usize| f64::from_bits(u64::from(pairs[2 * at + 1]) << 32 | u64::from(pairs[2 * at]));
        let depth = factors.columns.len() / self.m;
        for index in 0..self.m * self.n {
            let (terms, start) = (index / self.n * depth..(index / self.n + 1) * depth, value(&factors.sums, index));
            let pair = |at: usize| {
                [value(&factors.a, at), value(&factors.b, usize::from(factors.columns[at]) * self.n + index % self.n)]
            };
            let sum = terms.clone().map(pair).fold(start, |sum, [a, b]| match round {
                _ if round == Round::Nearest || a.mul_add(b, sum).is_nan() => a.mul_add(b, sum),
                _ => f64::from_bits(Format::F64.multiply_add(a, b, sum, round)),
            });
            let is_passed_on = |operand: f64| if sum.is_nan() { operand.is_nan() } else { !operand.is_finite() };
            if !sum.is_finite() && !terms.flat_map(pair).chain([start]).any(is_passed_on) {
                made.push(NonFinite { index, is_nan: sum.is_nan() });
            }
            factors.sums[2 * index..][..2].copy_from_slice(&[sum.to_bits() as u32, (sum.to_bits() >> 32) as u32]);
        }
    }
}
