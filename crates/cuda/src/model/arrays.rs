//! CUDA arrays. An array's handle is the address of its texels, whose rows have no padding here.

use std::ops::RangeInclusive;

use warpcheck_diagnostics::Kind;
use warpcheck_sim::{ChannelType, FACES, Layout, TextureLimits};

use super::failure::unsupported;
use super::{AboutAllocation, Allocation, Context, Device, MemoryKind, Outcome, Rows, Status};
use crate::command::{ArrayFlags, ArrayHandle, Call, ChannelFormat, ChannelKind, Extent, Out};

/// The values of `cudaChannelFormatKind` that exist besides those of [`ChannelKind`].
const SPECIAL_CHANNEL_KINDS: RangeInclusive<i32> = 4..=40;

/// A [`ChannelFormat`] that is valid.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TexelFormat {
    pub element: ChannelType,
    pub channels: usize,
    bits: [i32; 4],
    kind: ChannelKind,
}

impl TexelFormat {
    pub fn of(ChannelFormat { bits, kind }: ChannelFormat) -> Outcome<TexelFormat> {
        use ChannelType::*;
        let channels = bits.iter().take_while(|&&each| each == bits[0]).count();
        let element = match (kind, bits[0]) {
            (Ok(ChannelKind::Signed), 8) => Some(I8),
            (Ok(ChannelKind::Signed), 16) => Some(I16),
            (Ok(ChannelKind::Signed), 32) => Some(I32),
            (Ok(ChannelKind::Unsigned), 8) => Some(U8),
            (Ok(ChannelKind::Unsigned), 16) => Some(U16),
            (Ok(ChannelKind::Unsigned), 32) => Some(U32),
            (Ok(ChannelKind::Float), 16) => Some(F16),
            (Ok(ChannelKind::Float), 32) => Some(F32),
            (Err(number), _) if SPECIAL_CHANNEL_KINDS.contains(&number) => {
                return unsupported("compressed, normalized and video channel formats");
            }
            _ => None,
        };
        match element.zip(kind.ok()).filter(|_| channels != 3 && bits[channels..].iter().all(|&each| each == 0)) {
            Some((element, kind)) => Ok(TexelFormat { element, channels, bits, kind }),
            None => Status::InvalidChannelDescriptor.because(format!(
                "its channels have {bits:?} bits; \
                 a texel has 1, 2 or 4 equal channels of up to 32, so no double or float3"
            )),
        }
    }

    pub fn texel_bytes(self) -> u64 {
        (self.channels * self.element.size()) as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ArrayShape {
    pub format: TexelFormat,
    /// In texels, as it was asked for, with 0 for the axes that it lacks.
    extent: Extent,
    flags: ArrayFlags,
}

impl ArrayShape {
    /// The width, the height, and the depth or the layers.
    pub fn sizes(&self) -> [u64; 3] {
        self.extent.sizes().map(|size| size.max(1))
    }

    pub fn row_bytes(&self) -> u64 {
        self.extent.width * self.format.texel_bytes()
    }

    pub fn layout(&self) -> Layout {
        match self.flags {
            flags if flags.is_cubemap() => Layout::Cubes(self.extent.depth / FACES),
            flags if flags.is_layered() => Layout::Layered(self.extent.depth),
            _ => Layout::Plain,
        }
    }

    /// The axes that a fetch has coordinates for.
    pub fn axes(&self) -> Vec<u64> {
        let rank = if self.layout() == Layout::Plain { 3 } else { 2 };
        self.extent.sizes().into_iter().take(rank).take_while(|&size| size > 0).collect()
    }

    fn why_invalid(&self, limits: &TextureLimits) -> Option<String> {
        let sizes @ [width, height, depth] = self.extent.sizes();
        let largest = match self.layout() {
            Layout::Plain if depth == 0 => [limits.max_2d[0], limits.max_2d[1], 0],
            Layout::Plain => [limits.max_3d; 3],
            _ => [limits.max_layer, limits.max_layer, limits.max_layers],
        };
        let rule = match self.layout() {
            _ if width == 0 => "its width is 0",
            Layout::Plain if height == 0 && depth > 0 => "it has a depth but no height",
            Layout::Layered(0) => "it has no layers",
            Layout::Cubes(cubes) if width != height || cubes == 0 || depth % FACES != 0 => {
                "a cube is square, with 6 faces"
            }
            _ if sizes.iter().zip(largest).all(|(&size, largest)| size <= largest) => return None,
            _ => return Some(format!("its extent is {sizes:?}, and the limit is {largest:?}")),
        };
        Some(format!("its extent is {sizes:?}, and {rule}"))
    }
}

impl Device {
    pub(super) fn malloc_array(
        &mut self,
        cx: &mut Context<'_>,
        out: Out,
        format: ChannelFormat,
        extent: Extent,
        flags: ArrayFlags,
    ) -> Outcome {
        const ALL_ARRAY_FLAGS: u32 = 0xef;
        super::require_flags(flags.0, ALL_ARRAY_FLAGS)?;
        let shape = ArrayShape { format: TexelFormat::of(format)?, extent, flags };
        if let Some(reason) = shape.why_invalid(&self.options.profile.texture_limits()) {
            return Status::InvalidValue.because(reason);
        }
        let ([_, height, depth], row_bytes) = (shape.sizes(), shape.row_bytes());
        let rows = Rows { pitch: row_bytes, row_bytes, count: height * depth };
        self.allocate(cx, out, MemoryKind::Array(shape), row_bytes * rows.count, Some(rows)).map(drop)
    }

    pub(super) fn array(&self, call: &Call, ArrayHandle(address): ArrayHandle) -> Outcome<(&Allocation, ArrayShape)> {
        match self.memory.near(address).filter(|near| near.origin == address).map(|found| (found, found.kind)) {
            Some((array, MemoryKind::Array(_))) if array.is_freed() => {
                let message = format!("{} is given {}, which has been freed", call.name, array.name);
                Status::InvalidResourceHandle
                    .with_finding(call.finding(Kind::UseAfterFree, message).about_lifetime(array))
            }
            Some((array, MemoryKind::Array(shape))) => Ok((array, shape)),
            _ => Status::InvalidResourceHandle.because("its array is not from cudaMallocArray or cudaMalloc3DArray"),
        }
    }

    pub(super) fn get_array_info(
        &self,
        cx: &mut Context<'_>,
        [format, extent, flags]: [Out; 3],
        array: ArrayHandle,
    ) -> Outcome {
        let (_, shape) = self.array(cx.call, array)?;
        let [x, y, z, w] = shape.format.bits;
        let channels = [x, y, z, w, shape.format.kind as i32].map(i32::to_le_bytes);
        let sizes = shape.extent.sizes().map(u64::to_le_bytes);
        self.put_wanted(
            cx,
            &[(format, channels.as_flattened()), (extent, sizes.as_flattened()), (flags, &shape.flags.0.to_le_bytes())],
        )
    }
}
