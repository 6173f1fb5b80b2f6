//! Sobol's quasirandom sequences, with Joe and Kuo's direction numbers, as cuRAND has them.

use std::f64::consts::{SQRT_2, TAU};
use std::sync::LazyLock;

use sobol::params::JoeKuoD6;

use super::operands::Element;

pub const MOST_DIMENSIONS: u64 = 20_000;

/// For each dimension, what each bit of a point's Gray code adds. The 32-bit vectors are the upper halves.
pub static DIRECTIONS: LazyLock<Vec<Vec<u64>>> =
    LazyLock::new(|| sobol::Sobol::<u64>::init_direction_vals(MOST_DIMENSIONS as usize, 64, &JoeKuoD6::extended()));

#[derive(Clone, Copy)]
pub struct Sobol {
    /// 32 or 64.
    pub bits: u32,
    pub dimensions: u64,
    /// The number of the next point.
    pub position: u64,
}

impl Sobol {
    /// The coordinates of the next points, dimension by dimension.
    pub fn coordinates(self, points: u64) -> impl Iterator<Item = Coordinate> {
        DIRECTIONS[..self.dimensions as usize].iter().flat_map(move |vectors| {
            (0..points).map(move |point| {
                let number = self.position.wrapping_add(point) & u64::MAX >> (64 - self.bits);
                let gray = number ^ number >> 1;
                let set = (0..64 - gray.leading_zeros() as usize).filter(|bit| gray >> bit & 1 == 1);
                Coordinate { fraction: set.fold(0, |sum, bit| sum ^ vectors[bit]), bits: self.bits }
            })
        })
    }
}

#[derive(Clone, Copy)]
pub struct Coordinate {
    /// Of 2^64.
    fraction: u64,
    bits: u32,
}

impl Coordinate {
    pub fn upper_bits(self) -> u32 {
        (self.fraction >> 32) as u32
    }

    /// Above 0, and at most 1.
    pub fn uniform(self, element: Element) -> f64 {
        match (element, self.bits) {
            (Element::F64, 64) => (self.fraction >> 11) as f64 / 2f64.powi(53) + 2f64.powi(-54),
            (Element::F64, _) => (f64::from(self.upper_bits()) + 1.0) / 2f64.powi(32),
            _ => (self.upper_bits() as f32).mul_add(2f32.powi(-32), 2f32.powi(-33)).into(),
        }
    }

    /// The normal number that this share of the distribution lies below.
    pub fn normal(self, element: Element) -> f64 {
        let bits = if element == Element::F64 { self.bits.min(53) } else { 32 };
        let share = ((self.fraction >> (64 - bits)) as f64 + 0.5) / 2f64.powi(bits as i32);
        let tail = share.min(1.0 - share).max(2f64.powi(-54));
        // Newton's method on the logarithm of the tail converges from any start.
        let distance = (0..12).fold(0.0, |x: f64, _| {
            let above = libm::erfc(x / SQRT_2) / 2.0;
            (x + (above / tail).ln() * above * TAU.sqrt() * (x * x / 2.0).exp()).min(9.0)
        });
        if share > 0.5 { distance } else { -distance }
    }
}
