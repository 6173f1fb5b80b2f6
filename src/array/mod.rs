//! Element types, shapes and array files.

mod element;
mod element_set;
pub mod file;
pub mod npy;
mod shared;
mod text;

use std::ops::Range;
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use warpcheck_diagnostics::words;

pub use self::element::{Element, Number, Poison};
pub use self::element_set::ElementSet;
pub use self::shared::{SharedBytes, SharedHandle};

/// An element type and a row-major shape.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArrayType {
    pub element: Element,
    pub shape: Vec<usize>,
}

impl ArrayType {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.len() * self.element.size()
    }

    /// The size in bytes, unless it overflows.
    pub fn checked_bytes(&self) -> Option<usize> {
        self.shape.iter().try_fold(self.element.size(), |bytes, &extent| bytes.checked_mul(extent))
    }

    /// The shape without its extents of 1, which change no element's position.
    pub fn squeezed(&self) -> Vec<usize> {
        self.shape.iter().copied().filter(|&extent| extent != 1).collect()
    }

    /// The length of the last axis.
    pub fn columns(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    pub fn coordinates(&self, mut index: usize) -> Vec<usize> {
        let mut coordinates = vec![0; self.shape.len()];
        for (coordinate, extent) in coordinates.iter_mut().zip(&self.shape).rev() {
            (*coordinate, index) = (index % extent, index / extent);
        }
        coordinates
    }
}

impl fmt::Display for ArrayType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.element, words::joined(&self.shape))
    }
}

/// A value that wrapped, or stopped being finite, when it was stored at this index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Overflow {
    pub index: usize,
    pub value: Number,
}

#[derive(Debug)]
pub struct Array {
    pub ty: ArrayType,
    pub bytes: SharedBytes,
}

impl Array {
    pub fn zeroed(ty: ArrayType) -> io::Result<Self> {
        Ok(Array { bytes: SharedBytes::zeroed(ty.bytes())?, ty })
    }

    pub fn from_fn(ty: ArrayType, mut number_at: impl FnMut(usize) -> Number) -> io::Result<Self> {
        let mut array = Array::zeroed(ty)?;
        for index in 0..array.ty.len() {
            array.ty.element.store(&mut array.bytes, index, number_at(index));
        }
        Ok(array)
    }

    /// The first value that `element` cannot hold.
    pub fn first_beyond(&self, element: Element) -> Option<Number> {
        let may_differ = element != self.ty.element && !element.is_float();
        (0..if may_differ { self.ty.len() } else { 0 })
            .map(|index| self.get(index))
            .find(|&number| !element.holds(number))
    }

    /// The first value that would overflow as an `element`.
    pub fn first_overflow(&self, element: Element) -> Option<Overflow> {
        (0..if element == self.ty.element { 0 } else { self.ty.len() })
            .map(|index| Overflow { index, value: self.get(index) })
            .find(|each| element.overflows(each.value))
    }

    pub fn converted(self, element: Element) -> io::Result<Array> {
        match element == self.ty.element {
            true => Ok(self),
            false => self.copy_as(&ArrayType { element, shape: self.ty.shape.clone() }),
        }
    }

    /// A copy that is converted to `ty`, which must have as many elements.
    pub fn copy_as(&self, ty: &ArrayType) -> io::Result<Array> {
        match ty.element == self.ty.element {
            true => Array::zeroed(ty.clone()).map(|mut copy| {
                copy.bytes.copy_from_slice(&self.bytes);
                copy
            }),
            false => Array::from_fn(ty.clone(), |index| self.get(index)),
        }
    }

    #[inline]
    pub fn bytes_of(&self, elements: Range<usize>) -> &[u8] {
        &self.bytes[elements.start * self.ty.element.size()..elements.end * self.ty.element.size()]
    }

    /// Fills `values` with the elements from `start` on, as f64.
    #[inline(always)]
    pub fn widen(&self, start: usize, values: &mut [f64]) {
        self.ty.element.map_into(
            self.bytes_of(start..start + values.len()),
            values,
            #[inline(always)]
            |element, bits| element.decode(bits).as_f64(),
        );
    }

    #[inline]
    pub fn bits(&self, index: usize) -> u64 {
        self.ty.element.bits_at(&self.bytes, index)
    }

    #[inline]
    pub fn get(&self, index: usize) -> Number {
        self.ty.element.decode(self.bits(index))
    }
}
