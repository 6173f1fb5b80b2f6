//! The operands that each form is run on: every pair of edge values, then random ones.

use half::{bf16, f16};
use rand::Rng;
use rand_pcg::Pcg64;

use crate::array::Element;

pub const SAMPLES: usize = 384;
const PAIRED_EDGES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Int(u32),
    /// A shift, a position or a length.
    Count,
    /// An integer from 0 up to, but not including, this limit.
    Below(u64),
    /// The same in all of a warp's lanes, or in runs of them, so that votes and matches can go either way.
    Clustered,
    Float(Element),
    Packed(Element),
    /// An f32 between the first two numbers, often on or beside a multiple of the third.
    Between(f32, f32, f32),
}

impl Operand {
    /// The operand for the PTX type of this name.
    pub fn of(ty: &str) -> Operand {
        match (ty.strip_suffix("x2").unwrap_or(ty).parse::<Element>(), ty.ends_with("x2")) {
            (Ok(element), true) => Operand::Packed(element),
            (Ok(element), false) if element.is_float() => Operand::Float(element),
            _ => Operand::Int(ty[1..].parse().unwrap_or(1)),
        }
    }

    fn edges(self) -> Vec<u64> {
        match self {
            Operand::Int(bits) => {
                let (top, all) = (1u64 << (bits - 1), u64::MAX >> (64 - bits));
                let edges = [
                    0,
                    1,
                    2,
                    3,
                    all,
                    all - 1,
                    top,
                    top + 1,
                    top - 1,
                    0x7f,
                    0x80,
                    0x8000,
                    0x7f_ffff,
                    0x80_0000,
                    u64::MAX / 3,
                    all >> (bits / 2),
                ];
                edges.map(|edge| edge & all).into()
            }
            Operand::Count => vec![0, 1, 2, 7, 8, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 255],
            Operand::Float(element) => float_edges(element),
            Operand::Packed(element) => float_edges(element)
                .iter()
                .zip(float_edges(element).iter().cycle().skip(5))
                .map(|(low, high)| high << 16 | low)
                .collect(),
            _ => Vec::new(),
        }
    }

    fn random(self, random: &mut Pcg64, sample: usize) -> u64 {
        let (bits, choice) = (random.next_u64(), random.next_u64());
        let unit = (bits >> 11) as f64 / (1u64 << 53) as f64;
        match self {
            Operand::Int(width) => {
                bits >> (64 - width) >> if choice & 1 == 0 { 0 } else { (choice >> 1) % u64::from(width) }
            }
            Operand::Count => bits % 70,
            Operand::Below(limit) => bits % limit,
            Operand::Clustered => (sample as u64 >> (sample / 32 % 6)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 3,
            Operand::Float(element) if choice % 4 == 0 => bits >> (64 - 8 * element.size()),
            Operand::Float(element) => {
                let spread = if choice % 4 == 1 && element != Element::F16 { 140 } else { 12 };
                encode(element, (2.0 * unit - 1.0) * 2f64.powi(((choice >> 2) % spread) as i32 - spread as i32 / 2))
            }
            Operand::Packed(element) => {
                (0..2).fold(0, |pair, _| pair << 16 | Operand::Float(element).random(random, sample))
            }
            Operand::Between(low, high, step) => {
                let value = low + (high - low) * unit as f32;
                let on_step = ((value / step).round() * step).to_bits();
                u64::from([value.to_bits(), on_step, on_step + 1, on_step.max(1) - 1][choice as usize % 4])
            }
        }
    }
}

/// Rounds through f32, so that the operands are the same whichever instructions the host has.
fn encode(element: Element, value: f64) -> u64 {
    match element {
        Element::F16 => f16::from_f32(value as f32).to_bits().into(),
        Element::Bf16 => bf16::from_f32(value as f32).to_bits().into(),
        Element::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

fn float_edges(element: Element) -> Vec<u64> {
    let (sign, infinity, one) = (encode(element, -0.0), encode(element, f64::INFINITY), encode(element, 1.0));
    let least_normal = 1 << infinity.trailing_zeros();
    let mut edges =
        vec![0, sign, one, sign | one, one + 1, one - 1, 1, sign | (least_normal - 1), least_normal, infinity - 1];
    edges.extend([
        sign | (infinity - 1),
        infinity,
        sign | infinity,
        sign - 1,
        encode(element, 0.5),
        encode(element, -3.0),
    ]);
    // Ties, and the limits of the integer types and the narrower formats.
    let powers =
        [7, 8, 15, 16, 31, 32, 63, 64, -14, -24, -25, -126, -127, -149, -150, 128].map(|power| 2f64.powi(power));
    let values =
        [1.5, 2.5, 127.5, 255.5, 65_504.0, 65_520.0, 1.0 + 2f64.powi(-8), 1.0 + 2f64.powi(-11), 1.0 + 2f64.powi(-24)];
    for bits in powers.into_iter().chain(values).map(|value| encode(element, value)) {
        edges.extend([bits, sign | bits, bits.max(1) - 1, bits + 1]);
    }
    edges
}

/// Four values for each sample.
pub fn samples(operands: &[Operand]) -> Vec<[u64; 4]> {
    let mut random = Pcg64::new(0xcafe, 0xf00d);
    let edges: Vec<_> = operands.iter().map(|operand| operand.edges()).collect();
    let sample = |sample: usize| {
        std::array::from_fn(|position| {
            let edge = match position {
                0 if operands.len() == 1 => Some(sample),
                _ if sample >= PAIRED_EDGES * PAIRED_EDGES => None,
                0 => Some(sample / PAIRED_EDGES),
                _ => Some((sample + (position - 1) * (3 * (sample / PAIRED_EDGES) + sample * position)) % PAIRED_EDGES),
            };
            let edge = edge.and_then(|edge| edges.get(position)?.get(edge)).copied();
            edge.or_else(|| Some(operands.get(position)?.random(&mut random, sample))).unwrap_or(0)
        })
    };
    (0..SAMPLES).map(sample).collect()
}
