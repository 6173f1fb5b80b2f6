//! Texture sampling, as measured on hardware.
//!
//! It departs from the programming guide's formulas in three ways: a normalized coordinate keeps 21 to 23 bits
//! of fraction; the corners' weights are themselves multiples of 1/256; and a 1D texture is a 2D one read at y = 0.

use super::float::{Format, Round};
use super::lanes::sign_extend;
use super::memory::Bytes;
use crate::array::{Element, Number};
use crate::case::{AddressMode, Filter};
use crate::plan::Texture;

/// The handle of the first texture or surface. It is a valid address of nothing.
pub const FIRST_HANDLE: u64 = 0x7e00;

const ONE: i64 = 256;

pub struct Sampled<'a> {
    pub texture: &'a Texture,
    pub texels: &'a Bytes,
}

impl Sampled<'_> {
    fn extent(&self, axis: usize) -> i64 {
        self.texture.extent.get(axis).map_or(1, |&extent| extent as i64)
    }

    /// Integers are extended to 32 bits, and floats are f32. Outside the texture it is 0.
    fn channel(&self, texel: Option<[i64; 3]>, channel: usize) -> u64 {
        let Some([x, y, z]) = texel else { return 0 };
        let (element, index) = (self.texture.element, ((z * self.extent(1) + y) * self.extent(0) + x) as usize);
        let bits = self.texels.value((index * self.texture.channels + channel) * element.size(), element.size() as u32);
        match element {
            Element::F16 => Format::F32.narrow(Format::F16.widen(bits), Round::Nearest),
            Element::I8 | Element::I16 => sign_extend(bits, 8 * element.size() as u32) as u64,
            _ => bits,
        }
    }

    fn address(&self, texel: [i64; 3], mode: AddressMode) -> Option<[i64; 3]> {
        let along = |axis: usize| {
            let (at, extent) = (texel[axis], self.extent(axis));
            match mode {
                AddressMode::Clamp => Some(at.clamp(0, extent - 1)),
                AddressMode::Wrap => Some(at.rem_euclid(extent)),
                AddressMode::Mirror => Some(at.rem_euclid(2 * extent).min(2 * extent - 1 - at.rem_euclid(2 * extent))),
                AddressMode::Border => Some(at).filter(|at| (0..extent).contains(at)),
            }
        };
        Some([along(0)?, along(1)?, along(2)?])
    }

    /// The channels that the texture lacks are 0, except that a missing fourth is 1.
    fn channels(&self, present: impl Fn(usize) -> u64) -> [u64; 4] {
        let one = if self.texture.element.is_float() { Element::F32 } else { Element::U32 }.encode(Number::Int(1));
        [0, 1, 2, 3].map(|channel| {
            if channel < self.texture.channels {
                present(channel)
            } else if channel == 3 {
                one
            } else {
                0
            }
        })
    }

    pub fn fetch(&self, texel: [i64; 3]) -> [u64; 4] {
        let texel = self.address(texel, self.texture.sampling.address);
        self.channels(|channel| self.channel(texel, channel))
    }

    pub fn sample(&self, coordinates: [u64; 3]) -> [u64; 4] {
        let position = [0, 1, 2].map(|axis| self.in_texels(coordinates[axis], axis));
        if self.texture.sampling.filter == Filter::Point {
            return self.fetch(position.map(|at| at.floor() as i64));
        }
        let mut fixed = position.map(|at| ((at - 0.5) * ONE as f64 + 0.5).floor() as i64);
        if self.texture.sampling.address == AddressMode::Clamp {
            fixed = [0, 1, 2].map(|axis| fixed[axis].clamp(0, (self.extent(axis) - 1) * ONE));
        }
        if self.texture.extent.len() < 3 {
            fixed[2] = 0;
        }
        let corners = corner_weights(fixed.map(|at| at.rem_euclid(ONE)))
            .into_iter()
            .enumerate()
            .filter(|&(_, weight)| weight != 0);
        let texel = |corner: usize| [0, 1, 2].map(|axis| fixed[axis].div_euclid(ONE) + (corner >> axis & 1) as i64);
        self.channels(|channel| {
            let value = |corner| {
                Format::F32.widen(
                    Format::F32
                        .flush(self.channel(self.address(texel(corner), self.texture.sampling.address), channel)),
                )
            };
            let sum = corners.clone().map(|(corner, weight)| value(corner) * weight as f64).sum::<f64>() / ONE as f64;
            let kept = if self.texture.element == Element::F16 {
                Format::F16.widen(Format::F16.narrow(sum, Round::Nearest))
            } else {
                sum
            };
            Format::F32.narrow(kept, Round::Nearest)
        })
    }

    fn in_texels(&self, coordinate: u64, axis: usize) -> f64 {
        const FAR: f64 = (1u64 << 40) as f64;
        let value = Format::F32.widen(Format::F32.flush(coordinate));
        let value = if value.is_nan() { 0.0 } else { value };
        if !self.texture.sampling.normalized {
            return value.clamp(-FAR, FAR);
        }
        let steps = f64::from(match self.texture.extent.iter().max() {
            Some(65_537..) => 1 << 23,
            Some(8193..) => 1 << 22,
            _ => 1 << 21,
        });
        // From this far out every f32 is an even number, so the clamp changes no wrapped position.
        (value.clamp(-f64::from(1 << 24), f64::from(1 << 24)) * steps).floor() / steps * self.extent(axis) as f64
    }
}

/// In 256ths, by `4 * z + 2 * y + x`. The whole is split along z, then x, then y, rounding each time.
fn corner_weights([x, y, z]: [i64; 3]) -> [i64; 8] {
    let share = |weight: i64, fraction: i64| (weight * fraction + ONE / 2) / ONE;
    let plane = |weight: i64| {
        let (left, right) = (weight - share(weight, x), share(weight, x));
        let (first, last) = (share(left, ONE - y), share(right, y));
        [first, right - last, left - first, last]
    };
    let planes = [plane(ONE - z), plane(z)];
    std::array::from_fn(|corner| planes[corner / 4][corner % 4])
}
