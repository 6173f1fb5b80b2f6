//! The types of a matrix's elements.

use strum::EnumString;

use crate::isa::float::Format;

#[derive(Clone, Copy, Debug, PartialEq, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Element {
    E4m3,
    E5m2,
    F16,
    Bf16,
    Tf32,
    F32,
    F64,
    B1,
    S4,
    U4,
    S8,
    U8,
    S32,
}

impl Element {
    #[inline]
    pub fn bits(self) -> u32 {
        use Element::*;
        match self {
            B1 => 1,
            S4 | U4 => 4,
            E4m3 | E5m2 | S8 | U8 => 8,
            F16 | Bf16 => 16,
            Tf32 | F32 | S32 => 32,
            F64 => 64,
        }
    }

    pub fn per_register(self) -> usize {
        (32 / self.bits()).max(1) as usize
    }

    pub fn is_float(self) -> bool {
        use Element::*;
        matches!(self, E4m3 | E5m2 | F16 | Bf16 | Tf32 | F32 | F64)
    }

    /// For a float of up to 32 bits, the widths of its exponent and of the fraction that counts.
    #[inline]
    pub fn fields(self) -> (u32, u32) {
        match self {
            Element::E4m3 => (4, 3),
            Element::E5m2 => (5, 2),
            Element::F16 => (5, 10),
            Element::Bf16 => (8, 7),
            Element::Tf32 => (8, 10),
            _ => (8, 23),
        }
    }

    /// For the type of an accumulator of up to 32 bits.
    pub fn format(self) -> Format {
        if self == Element::F16 { Format::F16 } else { Format::F32 }
    }

    /// The value of a float of up to 32 bits.
    pub fn value(self, bits: u32) -> f64 {
        match self {
            Element::E4m3 if bits & 0x7f == 0x7f => f64::NAN,
            // Its bits in an f16's places give a value that is 2^8 too small.
            Element::E4m3 => 256.0 * Element::F16.value((bits & 0x80) << 8 | (bits & 0x7f) << 7),
            Element::E5m2 => Element::F16.value(bits << 8),
            Element::F16 => half::f16::from_bits(bits as u16).to_f64(),
            Element::Bf16 => f32::from_bits(bits << 16).into(),
            Element::Tf32 => f32::from_bits(bits & 0xffff_e000).into(),
            _ => f32::from_bits(bits).into(),
        }
    }

    #[inline]
    pub fn integer(self, bits: u32) -> i32 {
        let spare = if matches!(self, Element::S4 | Element::S8) { 32 - self.bits() } else { 0 };
        (bits << spare) as i32 >> spare
    }
}
