//! Tensor maps: their fields, their limits, and the bytes that a copy through one touches (PTX manual, 5.5).
//!
//! A map is opaque, so its 128 bytes have a layout of our own. One of all zeros is a valid start for
//! `tensormap.replace`. CUTLASS clears a bit in the third word, which is therefore left unused.

use std::ops::Range;

use strum::{EnumString, FromRepr, IntoStaticStr};
use warpcheck_ptx::Type;

pub const MAP_BYTES: usize = 128;
pub const MOST_AXES: usize = 5;
/// Rows start, and stores end, at multiples of this.
const GRAIN: u64 = 16;
/// All the shared memory of a multiprocessor.
const MOST_BOX_BYTES: u64 = 228 << 10;

/// In the order of `tensormap.replace`.
#[derive(Clone, Copy, Debug, PartialEq, FromRepr)]
#[repr(u8)]
pub enum DataType {
    U8,
    U16,
    U32,
    S32,
    U64,
    S64,
    F16,
    F32,
    F32Ftz,
    F64,
    Bf16,
    Tf32,
    Tf32Ftz,
}

impl DataType {
    pub(crate) fn ty(self) -> Type {
        use DataType::*;
        match self {
            U8 => Type::U8,
            U16 => Type::U16,
            U32 => Type::U32,
            S32 => Type::S32,
            U64 => Type::U64,
            S64 => Type::S64,
            F16 => Type::F16,
            Bf16 => Type::Bf16,
            F32 | F32Ftz | Tf32 | Tf32Ftz => Type::F32,
            F64 => Type::F64,
        }
    }

    fn is_float(self) -> bool {
        self as u8 >= DataType::F16 as u8
    }
}

#[derive(Clone, Copy, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Reduction {
    Add,
    Min,
    Max,
    Inc,
    Dec,
    And,
    Or,
    Xor,
}

/// Those with a number are of that axis. The first axis is the innermost.
#[derive(Clone, Copy, Debug)]
pub enum Field {
    Address,
    /// One less than the number of axes.
    Rank,
    Type,
    Interleave,
    Swizzle,
    Fill,
    IsIm2col,
    Size(usize),
    /// The bytes from one element of the next axis to the next.
    Stride(usize),
    /// For im2col, the first counts channels and the second pixels.
    Box(usize),
    Step(usize),
    LowerCorner(usize),
    UpperCorner(usize),
}

impl Field {
    fn bytes(self) -> Range<usize> {
        let (start, width, axis) = match self {
            Field::Address => (0, 8, 0),
            Field::Rank => (12, 1, 0),
            Field::Type => (13, 1, 0),
            Field::Interleave => (14, 1, 0),
            Field::Swizzle => (15, 1, 0),
            Field::Fill => (16, 1, 0),
            Field::IsIm2col => (17, 1, 0),
            Field::Size(axis) => (20, 4, axis),
            Field::Stride(axis) => (40, 8, axis),
            Field::Box(axis) => (80, 2, axis),
            Field::Step(axis) => (90, 1, axis),
            Field::LowerCorner(axis) => (96, 2, axis),
            Field::UpperCorner(axis) => (108, 2, axis),
        };
        start + width * axis..start + width * (axis + 1)
    }
}

#[derive(Clone, Debug)]
pub struct TensorMap(pub [u8; MAP_BYTES]);

/// A part of one row of a box.
pub(crate) struct Row {
    /// Its first byte in the box, before that is swizzled.
    pub at: u64,
    pub address: u64,
    pub bytes: u64,
}

impl TensorMap {
    pub fn set(&mut self, field: Field, value: u64) {
        let (bytes, stored) = (field.bytes(), if let Field::Size(_) = field { value.wrapping_sub(1) } else { value });
        self.0[bytes.clone()].copy_from_slice(&stored.to_le_bytes()[..bytes.len()]);
    }

    pub fn get(&self, field: Field) -> u64 {
        let stored = self.0[field.bytes()].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
        stored + u64::from(matches!(field, Field::Size(_)))
    }

    pub fn rank(&self) -> usize {
        self.get(Field::Rank) as usize + 1
    }

    pub fn is_im2col(&self) -> bool {
        self.get(Field::IsIm2col) != 0
    }

    pub fn data_type(&self) -> DataType {
        DataType::from_repr(self.get(Field::Type) as u8).unwrap_or(DataType::U8)
    }

    /// The bytes of a row of the swizzling pattern, which is one grain if there is none.
    pub(crate) fn span(&self) -> u64 {
        GRAIN << self.get(Field::Swizzle).min(3)
    }

    fn is_interleaved(&self) -> bool {
        self.get(Field::Interleave) != 0
    }

    /// What the first axis counts: an element, or an interleaved slice of channels.
    pub(crate) fn unit_bytes(&self) -> u64 {
        if self.is_interleaved() {
            8 << self.get(Field::Interleave).min(2)
        } else {
            self.data_type().ty().bytes().into()
        }
    }

    /// How far apart the elements are that a copy takes along an axis.
    fn step(&self, axis: usize) -> u64 {
        if axis == 0 && !self.is_interleaved() { 1 } else { self.get(Field::Step(axis)).max(1) }
    }

    /// How many elements a copy takes along an axis of the box. It takes one interleaved slice.
    fn count(&self, axis: usize) -> u64 {
        match axis {
            _ if self.is_im2col() => self.get(Field::Box(axis)),
            _ if self.is_interleaved() && axis + 2 == self.rank() => 1,
            _ => self.get(Field::Box(axis)).div_ceil(self.step(axis)),
        }
    }

    pub(crate) fn row_bytes(&self) -> u64 {
        self.count(0) * self.unit_bytes()
    }

    /// In shared memory, a swizzled row is padded to the pattern's span.
    pub(crate) fn pitch(&self) -> u64 {
        self.row_bytes().max(self.span())
    }

    pub(crate) fn rows(&self) -> u64 {
        (1..if self.is_im2col() { 2 } else { self.rank() }).map(|axis| self.count(axis)).product()
    }

    /// The first and the last place of the filter's base along one of the axes W, H and D.
    fn corners(&self, axis: usize) -> [i64; 2] {
        let corner = |field| i64::from(self.get(field) as i16);
        [
            corner(Field::LowerCorner(axis - 1)),
            self.get(Field::Size(axis)) as i64 - 1 + corner(Field::UpperCorner(axis - 1)),
        ]
    }

    /// Says which rule it breaks, if any, in the words of `cuTensorMapEncodeTiled`.
    pub fn flaw(&self) -> Option<String> {
        let (rank, interleave) = (self.rank(), self.get(Field::Interleave));
        let least_rank = if self.is_interleaved() || self.is_im2col() { 3 } else { 1 };
        if !(least_rank..=MOST_AXES).contains(&rank) {
            return Some(format!("its rank is {rank}, and must be {least_rank} to {MOST_AXES}"));
        } else if DataType::from_repr(self.get(Field::Type) as u8).is_none()
            || interleave > 2
            || self.get(Field::Swizzle) > 3
        {
            return Some("its type, its interleave or its swizzle is none that sm_90 has".into());
        }
        let (alignment, row_bytes) = (if interleave == 2 { 32 } else { GRAIN }, self.row_bytes());
        let is_bad = |stride: u64| !stride.is_multiple_of(alignment) || stride >= 1 << 40;
        let box_limits: &[u64] = if self.is_im2col() { &[256, 1024] } else { &[256; MOST_AXES][..rank] };
        let first =
            |axes: Range<usize>, is_wrong: &dyn Fn(usize) -> bool| axes.into_iter().find(|&axis| is_wrong(axis));
        Some(if !self.get(Field::Address).is_multiple_of(alignment) {
            format!("its global address is no multiple of {alignment}")
        } else if let Some(axis) = first(0..rank - 1, &|axis| is_bad(self.get(Field::Stride(axis)))) {
            let stride = self.get(Field::Stride(axis));
            format!("its globalStrides[{axis}] is {stride}, and must be a multiple of {alignment} bytes below 2^40")
        } else if let Some(axis) =
            first(0..box_limits.len(), &|axis| !(1..=box_limits[axis]).contains(&self.get(Field::Box(axis))))
        {
            format!("its box's size along axis {axis} must be 1 to {}", box_limits[axis])
        } else if let Some(axis) = first(0..rank, &|axis| !(1..=8).contains(&self.get(Field::Step(axis)))) {
            format!("its elementStrides[{axis}] must be 1 to 8")
        } else if !row_bytes.is_multiple_of(GRAIN) {
            format!("a row of its box has {row_bytes} bytes, which is no multiple of {GRAIN}")
        } else if self.span() > GRAIN && row_bytes > self.span() && !self.is_interleaved() {
            format!("a row of its box has {row_bytes} bytes, and its swizzle allows {}", self.span())
        } else if row_bytes * self.rows() > MOST_BOX_BYTES {
            "its box is larger than shared memory".into()
        } else if self.get(Field::Fill) > u64::from(self.data_type().is_float()) {
            "it fills with something else than zeros, which only floats can, with NaNs".into()
        } else {
            let is_empty = |axis| self.is_im2col() && !self.corners(axis).is_sorted();
            return first(1..rank - 1, &is_empty).map(|axis| format!("its corners leave no pixel along axis {axis}"));
        })
    }

    /// The parts of a box that are inside the tensor. A store writes the whole grain that a row ends in.
    pub(crate) fn parts(&self, start: &[i64], offsets: &[i64], is_store: bool) -> Vec<Row> {
        let (rank, unit, pitch) = (self.rank(), self.unit_bytes(), self.pitch());
        let [sizes, strides, steps, counts] = [0, 1, 2, 3].map(|which| -> [i64; MOST_AXES] {
            std::array::from_fn(|axis| {
                [self.get(Field::Size(axis)), self.get(Field::Stride(axis)), self.step(axis), self.count(axis)][which]
                    as i64
            })
        });
        let width =
            if is_store { (sizes[0] as u64 * unit).next_multiple_of(GRAIN) / unit } else { sizes[0] as u64 } as i64;
        // Each run of neighbouring elements: its first one in the box's row, and its range in the tensor's.
        let runs: Vec<_> = match steps[0] {
            1 => vec![((-start[0]).max(0), start[0].max(0)..(start[0] + counts[0]).min(width))],
            step => (0..counts[0])
                .map(|at| (at, start[0] + at * step))
                .map(|(at, x)| (at, x.max(0)..(x + 1).min(width)))
                .collect(),
        };
        let (mut at, mut parts, base) = (start.to_vec(), Vec::new(), self.get(Field::Address));
        for row in 0..self.rows() {
            let place = |axis: usize| at[axis] + offsets.get(axis - 1).copied().unwrap_or(0);
            if (1..rank).all(|axis| (0..sizes[axis]).contains(&place(axis))) {
                let origin = (1..rank)
                    .fold(base, |sum, axis| sum.wrapping_add_signed(place(axis).wrapping_mul(strides[axis - 1])));
                parts.extend(runs.iter().filter(|(_, run)| !run.is_empty()).map(|(first, run)| Row {
                    at: row * pitch + *first as u64 * unit,
                    address: origin.wrapping_add(run.start as u64 * unit),
                    bytes: (run.end - run.start) as u64 * unit,
                }));
            }
            for axis in 1..rank {
                let [first, last] = match self.is_im2col() {
                    true if axis + 1 == rank => [0, i64::MAX],
                    true => self.corners(axis),
                    false => [start[axis], start[axis] + (counts[axis] - 1) * steps[axis]],
                };
                at[axis] += steps[axis];
                if at[axis] <= last {
                    break;
                }
                at[axis] = first;
            }
        }
        parts
    }
}
