//! CUDA arrays. An array's handle is the address of its texels, whose rows have no padding here.

use super::device::{LARGEST_2D, LARGEST_3D, LARGEST_LAYER, MOST_LAYERS};
use crate::Runtime;
use crate::blocks::{Home, Rows};
use crate::status::{Outcome, Status};
use warpcheck_diagnostics::Kind;
use warpcheck_sim::AllocationId;
use warpcheck_sim::ChannelType;
use warpcheck_sim::{FACES, Layout};

const LAYERED: u64 = 1;
const CUBEMAP: u64 = 4;

/// A `cudaChannelFormatDesc` that is valid.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    pub element: ChannelType,
    pub channels: usize,
    words: [u64; 5],
}

impl Format {
    pub fn texel_bytes(self) -> u64 {
        (self.channels * self.element.size()) as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ArrayShape {
    pub format: Format,
    /// As it was asked for, with 0 for the axes that it lacks.
    extent: [u64; 3],
    flags: u64,
}

impl ArrayShape {
    /// The width, the height, and the depth or the layers.
    pub fn sizes(&self) -> [u64; 3] {
        self.extent.map(|size| size.max(1))
    }

    pub fn row_bytes(&self) -> u64 {
        self.extent[0] * self.format.texel_bytes()
    }

    pub fn layout(&self) -> Layout {
        match self.flags {
            flags if flags & CUBEMAP != 0 => Layout::Cubes(self.extent[2] / FACES),
            flags if flags & LAYERED != 0 => Layout::Layered(self.extent[2]),
            _ => Layout::Plain,
        }
    }

    /// The axes that a fetch has coordinates for.
    pub fn axes(&self) -> Vec<u64> {
        let rank = if self.layout() == Layout::Plain { 3 } else { 2 };
        self.extent.into_iter().take(rank).take_while(|&size| size > 0).collect()
    }

    fn fault(&self) -> Option<String> {
        let [width, height, depth] = self.extent;
        let largest = match self.layout() {
            Layout::Plain if depth == 0 => [LARGEST_2D[0], LARGEST_2D[1], 0],
            Layout::Plain => [LARGEST_3D; 3],
            _ => [LARGEST_LAYER, LARGEST_LAYER, MOST_LAYERS],
        };
        let rule = match self.layout() {
            _ if width == 0 => "its width is 0",
            Layout::Plain if height == 0 && depth > 0 => "it has a depth but no height",
            Layout::Layered(0) => "it has no layers",
            Layout::Cubes(cubes) if width != height || cubes == 0 || depth % FACES != 0 => {
                "a cube is square, with 6 faces"
            }
            _ if self.extent.iter().zip(largest).all(|(&size, largest)| size <= largest) => return None,
            _ => return Some(format!("its extent is {:?}, and the limit is {largest:?}", self.extent)),
        };
        Some(format!("its extent is {:?}, and {rule}", self.extent))
    }
}

impl Runtime<'_> {
    pub(super) fn format(&mut self, words: [u64; 5]) -> Outcome<Format> {
        use ChannelType::*;
        let [bits @ .., kind] = words;
        let channels = bits.iter().take_while(|&&each| each == bits[0]).count();
        let element = match (kind, bits[0]) {
            (0, 8) => Some(I8),
            (0, 16) => Some(I16),
            (0, 32) => Some(I32),
            (1, 8) => Some(U8),
            (1, 16) => Some(U16),
            (1, 32) => Some(U32),
            (2, 16) => Some(F16),
            (2, 32) => Some(F32),
            (4..=40, _) => return self.unsupported("compressed, normalized and video channel formats"),
            _ => None,
        };
        match element.filter(|_| channels != 3 && bits[channels..].iter().all(|&each| each == 0)) {
            Some(element) => Ok(Format { element, channels, words }),
            None => self.refuse(
                Status::InvalidChannelDescriptor,
                format!(
                    "its channels have {bits:?} bits; \
                     a texel has 1, 2 or 4 equal channels of up to 32, so no double or float3"
                ),
            ),
        }
    }

    pub(super) fn malloc_array(&mut self) -> Outcome {
        let [out, x, y, z, w, kind, width, height, depth, flags, ..] = self.call.words;
        let shape = ArrayShape { format: self.format([x, y, z, w, kind])?, extent: [width, height, depth], flags };
        if let Some(fault) = shape.fault() {
            return self.refuse(Status::InvalidValue, fault);
        }
        let rows = Rows { pitch: shape.row_bytes(), row_bytes: shape.row_bytes(), count: height.max(1) * depth.max(1) };
        let id = self.allocate(Home::Array(shape), rows.pitch * rows.count)?;
        self.block(id).rows = Some(rows);
        self.put(out, &self.blocks[&id].origin.to_le_bytes())
    }

    pub(super) fn array(&mut self, handle: u64) -> Outcome<(AllocationId, ArrayShape)> {
        let found =
            self.block_near(handle).map(|id| (id, &self.blocks[&id])).filter(|(_, block)| block.origin == handle);
        match found.map(|(id, block)| (id, block.home, block.freed_at.is_some())) {
            Some((id, Home::Array(shape), false)) => Ok((id, shape)),
            Some((id, Home::Array(_), true)) => {
                let message = format!("{} is given {}, which has been freed", self.call.name, self.blocks[&id].name);
                let finding = self.finding(Kind::UseAfterFree, message).at(self.whole_history(id));
                self.fail(Status::InvalidResourceHandle, finding)
            }
            _ => {
                self.refuse(Status::InvalidResourceHandle, "its array is not from cudaMallocArray or cudaMalloc3DArray")
            }
        }
    }

    pub(super) fn array_info(&mut self) -> Outcome {
        let [format, extent, flags, handle, ..] = self.call.words;
        let (_, shape) = self.array(handle)?;
        let narrow = |word: u64| (word as u32).to_le_bytes();
        let (channels, sizes) = (shape.format.words.map(narrow), shape.extent.map(u64::to_le_bytes));
        self.put_each([
            (format, channels.as_flattened()),
            (extent, sizes.as_flattened()),
            (flags, &narrow(shape.flags)),
        ])
    }
}
