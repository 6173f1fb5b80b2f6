//! Element types, and the numbers that they hold.

use std::fmt;

use half::{bf16, f16};
use rustc_apfloat::ieee::{Double, Float8E4M3FN, Float8E5M2};
use rustc_apfloat::{Float, FloatConvert};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Element {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    F8e4m3,
    F8e5m2,
}

/// A number that holds any element exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    #[inline]
    pub fn as_f64(self) -> f64 {
        match self {
            // The processor converts 64-bit integers in one instruction, and 128-bit ones need a call.
            Number::Int(value) => i64::try_from(value).map_or_else(|_| wide_as_f64(value), |narrow| narrow as f64),
            Number::Float(value) => value,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Number::Int(value) => write!(f, "{value}"),
            Number::Float(value) => write!(f, "{value:?}"),
        }
    }
}

#[cold]
#[inline(never)]
fn wide_as_f64(value: i128) -> f64 {
    value as f64
}

/// This stays out of line, or the compiler would convert every integer as if it were a float too.
#[inline(never)]
fn truncated(value: f64) -> u64 {
    value as i128 as u64
}

fn recode<From: FloatConvert<To>, To: Float>(bits: u64) -> u64 {
    From::from_bits(bits.into()).convert(&mut false).value.to_bits() as u64
}

impl Element {
    #[inline]
    pub fn size(self) -> usize {
        use Element::*;
        match self {
            I8 | U8 | F8e4m3 | F8e5m2 => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Element::F16 | Element::Bf16 | Element::F32 | Element::F64 | Element::F8e4m3 | Element::F8e5m2)
    }

    #[inline(always)]
    pub fn decode(self, bits: u64) -> Number {
        use Element::*;
        match self {
            I8 => Number::Int((bits as i8).into()),
            I16 => Number::Int((bits as i16).into()),
            I32 => Number::Int((bits as i32).into()),
            I64 => Number::Int((bits as i64).into()),
            U8 | U16 | U32 | U64 => Number::Int(bits.into()),
            F16 => Number::Float(f16::from_bits(bits as u16).to_f64()),
            Bf16 => Number::Float(bf16::from_bits(bits as u16).to_f64()),
            F32 => Number::Float(f32::from_bits(bits as u32).into()),
            F64 => Number::Float(f64::from_bits(bits)),
            F8e4m3 => Number::Float(f64::from_bits(recode::<Float8E4M3FN, Double>(bits))),
            F8e5m2 => Number::Float(f64::from_bits(recode::<Float8E5M2, Double>(bits))),
        }
    }

    /// A value's rank among all values of its type, so that a difference of ranks counts ULP. Both zeros have one rank.
    #[inline(always)]
    pub fn rank(self, bits: u64) -> i64 {
        let (spare, sign) = (64 - 8 * self.size(), 1 << (8 * self.size() - 1));
        match self {
            Element::I8 | Element::I16 | Element::I32 | Element::I64 => (bits << spare) as i64 >> spare,
            Element::U8 | Element::U16 | Element::U32 | Element::U64 => (bits as i64).wrapping_add(i64::MIN),
            _ if bits & sign == 0 => bits as i64,
            _ => -((bits ^ sign) as i64),
        }
    }

    /// Fills `out` from the elements in `bytes`. Each type gets a loop of its own, which can be vectorised.
    #[inline(always)]
    pub fn map_into<T>(self, bytes: &[u8], out: &mut [T], convert: impl Fn(Element, u64) -> T) {
        macro_rules! by_type { ($($name:ident: $bits:ty),*) => { match self { $(
            Element::$name => for (out, &bytes) in out.iter_mut().zip(bytes.as_chunks().0) {
                *out = convert(Element::$name, <$bits>::from_le_bytes(bytes).into());
            }
        ),* } }; }
        by_type!(I8: u8, I16: u16, I32: u32, I64: u64, U8: u8, U16: u16, U32: u32, U64: u64, F16: u16, Bf16: u16, F32: u32, F64: u64, F8e4m3: u8, F8e5m2: u8);
    }

    /// Converts as C does: floats round to nearest, and integers truncate and wrap.
    #[inline(always)]
    pub fn encode(self, number: Number) -> u64 {
        let mask = u64::MAX >> (64 - 8 * self.size());
        match (self, number) {
            (Element::F16, _) => f16::from_f64(number.as_f64()).to_bits().into(),
            (Element::Bf16, _) => bf16::from_f64(number.as_f64()).to_bits().into(),
            (Element::F32, _) => (number.as_f64() as f32).to_bits().into(),
            (Element::F64, _) => number.as_f64().to_bits(),
            (Element::F8e4m3, _) => recode::<Double, Float8E4M3FN>(number.as_f64().to_bits()),
            (Element::F8e5m2, _) => recode::<Double, Float8E5M2>(number.as_f64().to_bits()),
            (_, Number::Int(value)) => value as u64 & mask,
            (_, Number::Float(value)) => truncated(value) & mask,
        }
    }

    /// Whether the type can represent a number. A float type holds any number, by rounding it.
    pub fn holds(self, number: Number) -> bool {
        match number {
            _ if self.is_float() => true,
            Number::Int(_) => self.convert(number) == number,
            Number::Float(value) => value.fract() == 0.0 && self.holds(Number::Int(value as i128)),
        }
    }

    /// Whether a finite number is outside the type's range, so that it would wrap or stop being finite.
    #[inline]
    pub fn overflows(self, number: Number) -> bool {
        // Every float type reaches this far.
        const LEAST_RANGE: f64 = 448.0;
        match number {
            _ if self.is_float() => {
                let size = number.as_f64().abs();
                size > LEAST_RANGE && size.is_finite() && !self.convert(number).as_f64().is_finite()
            }
            Number::Int(_) => !self.holds(number),
            Number::Float(value) => !self.holds(Number::Float(value.trunc())),
        }
    }

    pub fn convert(self, number: Number) -> Number {
        self.decode(self.encode(number))
    }

    #[inline]
    pub fn bits_at(self, bytes: &[u8], index: usize) -> u64 {
        match self.size() {
            1 => bytes[index].into(),
            2 => u16::from_le_bytes(bytes.as_chunks().0[index]).into(),
            4 => u32::from_le_bytes(bytes.as_chunks().0[index]).into(),
            _ => u64::from_le_bytes(bytes.as_chunks().0[index]),
        }
    }

    #[inline(always)]
    pub fn store(self, bytes: &mut [u8], index: usize, number: Number) {
        let bits = self.encode(number);
        match self.size() {
            1 => bytes[index] = bits as u8,
            2 => bytes.as_chunks_mut().0[index] = (bits as u16).to_le_bytes(),
            4 => bytes.as_chunks_mut().0[index] = (bits as u32).to_le_bytes(),
            _ => bytes.as_chunks_mut().0[index] = bits.to_le_bytes(),
        }
    }

    /// The shortest text that reads back as this element.
    pub fn show(self, number: Number) -> String {
        let text = match (self, number) {
            (Element::F64, _) | (_, Number::Int(_)) => number.to_string(),
            (_, Number::Float(value)) => format!("{:?}", value as f32),
        };
        text.strip_suffix(".0").unwrap_or(&text).to_owned()
    }
}

/// What unwritten memory is filled with, in a trial's first run and in its repeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Poison {
    /// A NaN, or an integer that is rarely right.
    #[default]
    First,
    /// A large positive number, since `fmaxf` swallows a NaN and `max` a negative integer.
    Second,
}

impl Poison {
    pub fn byte(self, element: Element) -> u8 {
        match (self, element.is_float()) {
            (Poison::First, true) => 0xff,
            (Poison::First, false) => 0xa5,
            (Poison::Second, true) => 0x7b,
            (Poison::Second, false) => 0x5a,
        }
    }

    pub fn bits(self, element: Element) -> u64 {
        u64::from_le_bytes([self.byte(element); 8]) >> (64 - 8 * element.size())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eight_bit_floats_have_their_standard_values() {
        let decoded = |element: Element| [0x01, 0x38, 0x7b, 0x7e].map(|bits| element.show(element.decode(bits)));
        assert_eq!(decoded(Element::F8e4m3), ["0.001953125", "1", "352", "448"]);
        assert_eq!(decoded(Element::F8e5m2), ["1.5258789e-5", "0.5", "57344", "NaN"]);
        assert_eq!(
            [1.0625, 1.1875, -460.0].map(|value| Element::F8e4m3.encode(Number::Float(value))),
            [0x38, 0x3a, 0xfe]
        );
    }
}
