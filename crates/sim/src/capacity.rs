//! How much memory a device has, and how large its textures may be.

use crate::DeviceProfile;

/// Extents count texels, and pitches and alignments count bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TextureLimits {
    pub alignment: u64,
    pub pitch_alignment: u64,
    pub max_2d: [u64; 2],
    /// Along each axis.
    pub max_3d: u64,
    /// Along each axis of a layer or of a cube's face.
    pub max_layer: u64,
    pub max_layers: u64,
    /// Over linear memory.
    pub max_linear: u64,
    /// Over pitched memory.
    pub max_pitched: [u64; 2],
    pub max_pitch: u64,
}

/// These are an H200's for every profile.
impl DeviceProfile {
    pub fn memory_bytes(&self) -> u64 {
        140 << 30
    }

    pub fn constant_bytes(&self) -> u64 {
        64 << 10
    }

    pub fn texture_limits(&self) -> TextureLimits {
        TextureLimits {
            alignment: 512,
            pitch_alignment: 32,
            max_2d: [131_072, 65_536],
            max_3d: 16_384,
            max_layer: 32_768,
            max_layers: 2048,
            max_linear: 1 << 28,
            max_pitched: [131_072, 65_000],
            max_pitch: 2_097_120,
        }
    }
}
