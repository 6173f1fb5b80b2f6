//! Which element of a matrix each lane holds in each of its registers (PTX manual, 9.7.14.5 and 9.7.14.6).

use super::Element;
use crate::isa::lanes::{Lanes, WARP};

#[derive(Clone)]
pub struct Fragment {
    pub element: Element,
    pub rows: usize,
    pub columns: usize,
    /// For each of a lane's elements, from the low bits of its first register on, each lane's index into the matrix.
    places: Vec<[u16; WARP]>,
}

impl Fragment {
    /// `place` gives the row and the column, from the lane and the number of the element.
    pub fn new(element: Element, [rows, columns]: [usize; 2], place: impl Fn(usize, usize) -> [usize; 2]) -> Fragment {
        let index = |[row, column]: [usize; 2]| (row * columns + column) as u16;
        let lanes = |number| std::array::from_fn(|lane| index(place(lane, number)));
        Fragment { element, rows, columns, places: (0..rows * columns / WARP).map(lanes).collect() }
    }

    /// A matrix A. A register covers 8 rows, and its four lanes for each of them hold neighbouring columns. A
    /// matrix of more than 16 rows is several of 16.
    pub fn left(element: Element, [rows, columns]: [usize; 2]) -> Fragment {
        let (per, stacked) = (element.per_register(), rows.min(16) / 8);
        let across = columns / (4 * per);
        Fragment::new(element, [rows, columns], |lane, number| {
            let register = number / per;
            let row = register / (stacked * across) * 16 + register % stacked * 8 + lane / 4;
            [row, (register / stacked % across * 4 + lane % 4) * per + number % per]
        })
    }

    /// A matrix B. A matrix of more than 8 columns is several of 8.
    pub fn right(element: Element, [rows, columns]: [usize; 2]) -> Fragment {
        let per = element.per_register();
        let down = rows / (4 * per);
        Fragment::new(element, [rows, columns], |lane, number| {
            let register = number / per;
            [(register % down * 4 + lane % 4) * per + number % per, register / down * 8 + lane / 4]
        })
    }

    /// A matrix C or D, in squares of 8 that go down and then across.
    pub fn accumulator(element: Element, [rows, columns]: [usize; 2]) -> Fragment {
        Fragment::new(element, [rows, columns], |lane, number| {
            let square = number / 2;
            [square % (rows / 8) * 8 + lane / 4, square / (rows / 8) * 8 + lane % 4 * 2 + number % 2]
        })
    }

    pub fn transposed(&self) -> Fragment {
        Fragment::new(self.element, [self.columns, self.rows], |lane, number| {
            let index = usize::from(self.places[number][lane]);
            [index % self.columns, index / self.columns]
        })
    }

    pub fn registers(&self) -> usize {
        self.places.len() / self.element.per_register()
    }

    /// Each element of a register: where its bits start, and each lane's index into the matrix.
    #[inline]
    pub fn elements(&self, register: usize) -> impl Iterator<Item = (u32, &[u16; WARP])> {
        let per = self.element.per_register();
        (0..).step_by(self.element.bits() as usize).zip(&self.places[register * per..][..per])
    }

    /// The bits of an element that starts at bit 0.
    pub fn mask(&self) -> u64 {
        crate::isa::lanes::low_bits(self.element.bits())
    }

    /// The entries that the matrix takes in [`Factors`](super::Factors).
    pub fn entries(&self) -> usize {
        self.rows * self.columns * self.element.bits().div_ceil(32) as usize
    }

    #[inline]
    pub fn gather(&self, register: usize, values: &Lanes, matrix: &mut [u32]) {
        let mask = self.mask() as u32;
        for (shift, indices) in self.elements(register) {
            for (&value, &index) in values.iter().zip(indices) {
                match self.element {
                    Element::F64 => {
                        matrix[2 * usize::from(index)..][..2].copy_from_slice(&[value as u32, (value >> 32) as u32])
                    }
                    _ => matrix[usize::from(index)] = value as u32 >> shift & mask,
                }
            }
        }
    }

    #[inline]
    pub fn scatter(&self, register: usize, matrix: &[u32]) -> Lanes {
        if self.element.bits() == 32 {
            return std::array::from_fn(|lane| matrix[usize::from(self.places[register][lane])].into());
        }
        let mut values = [0; WARP];
        for (shift, indices) in self.elements(register) {
            for (value, index) in values.iter_mut().zip(indices.map(usize::from)) {
                *value |= match self.element {
                    Element::F64 => u64::from(matrix[2 * index + 1]) << 32 | u64::from(matrix[2 * index]),
                    _ => u64::from(matrix[index]) << shift,
                };
            }
        }
        values
    }
}

/// For each element of a sparse A of 16 rows, each of which holds `depth`, the row of B that it multiplies. Nothing if
/// the metadata names one place twice.
pub fn sparse_columns(
    element: Element,
    depth: usize,
    metadata: &Lanes,
    selector: usize,
    columns: &mut Vec<u16>,
) -> Option<()> {
    // Four bits describe a chunk: which two of its four parts are there. A part is half a tf32, or two 4-bit integers.
    let per_chunk = match element.bits() {
        32 => 1,
        4 => 4,
        _ => 2,
    };
    let first_lane = selector * (depth / per_chunk / 4) % 4;
    let mut is_valid = true;
    columns.clear();
    for (row, position) in (0..16).flat_map(|row| (0..depth).map(move |position| (row, position))) {
        let (chunk, within) = (position / per_chunk, position % per_chunk);
        let (lane, nibble) = match element.bits() {
            16.. => (chunk / 4, row / 8 * 4 + chunk % 4),
            _ => (chunk / 8 * 2 + row / 8, chunk % 8),
        };
        let bits = metadata[row % 8 * 4 + (first_lane + lane) % 4] as usize >> (4 * nibble);
        let parts = [bits & 3, bits >> 2 & 3];
        is_valid &= parts[0] != parts[1];
        let place = match per_chunk {
            1 => parts[0] / 2,
            2 => parts[within],
            _ => 2 * parts[within / 2] + within % 2,
        };
        columns.push((2 * per_chunk * chunk + place) as u16);
    }
    is_valid.then_some(())
}
