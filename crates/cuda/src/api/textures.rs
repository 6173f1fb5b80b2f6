//! Texture and surface objects.

use super::device::{LARGEST_FLAT, LARGEST_PITCHED, LARGEST_TEXTURE_PITCH, TEXTURE_ALIGNMENT, TEXTURE_PITCH_ALIGNMENT};
use crate::Runtime;
use crate::blocks::bytes;
use crate::rules::Texture;
use crate::status::{Outcome, Status};
use warpcheck_diagnostics::Kind;
use warpcheck_sim::AllocationId;
use warpcheck_sim::{AddressMode, Filter};
use warpcheck_sim::{Layout, Sampler};

/// `cudaResourceType`.
const ARRAY: u64 = 0;
const MIPMAPPED_ARRAY: u64 = 1;
const LINEAR: u64 = 2;
const PITCH_2D: u64 = 3;
/// By `cudaTextureAddressMode`.
const MODES: [AddressMode; 4] = [AddressMode::Wrap, AddressMode::Clamp, AddressMode::Mirror, AddressMode::Border];

impl Runtime<'_> {
    /// A sampler with every setting at its plainest.
    fn resource(&mut self) -> Outcome<Sampler> {
        let [_, kind, address, x, y, z, w, format, width, height, pitch, ..] = self.call.words;
        let (id, format, extent, pitch, layout) = match kind {
            ARRAY => self
                .array(address)
                .map(|(id, shape)| (id, shape.format, shape.axes(), shape.row_bytes(), shape.layout()))?,
            MIPMAPPED_ARRAY => return self.unsupported("mipmapped arrays"),
            LINEAR | PITCH_2D => {
                let (id, format) = (self.memory_under_texture(address)?, self.format([x, y, z, w, format])?);
                if kind == LINEAR {
                    (id, format, vec![(width / format.texel_bytes()).clamp(1, LARGEST_FLAT)], width, Layout::Flat)
                } else {
                    self.check_texture_rows(id, [width, height], format.texel_bytes(), pitch)?;
                    (id, format, vec![width, height], pitch, Layout::Plain)
                }
            }
            _ => {
                return self
                    .refuse(Status::InvalidValue, "its resource has no valid `resType`; zero the descriptor first");
            }
        };
        let variable = self.sites.result_name(&self.call.site, &self.call.name);
        let sampler = Sampler {
            name: variable.map_or_else(|| format!("over {}", self.blocks[&id].name), |name| format!("`{name}`")),
            address,
            pitch,
            element: format.element,
            channels: format.channels,
            extent,
            layout,
            filter: Filter::Point,
            modes: [AddressMode::Clamp; 3],
            is_normalized: false,
            reads_as_float: false,
            border: [0; 4],
            is_surface: false,
        };
        Ok(sampler)
    }

    fn memory_under_texture(&mut self, address: u64) -> Outcome<AllocationId> {
        match self.live_block_at(address) {
            Some(id) if address.is_multiple_of(TEXTURE_ALIGNMENT) => Ok(id),
            Some(_) => self.refuse(Status::InvalidValue, format!("its `devPtr` is no multiple of {TEXTURE_ALIGNMENT}")),
            None => self.refuse(Status::InvalidValue, "its `devPtr` is not in any live allocation of the device's"),
        }
    }

    fn check_texture_rows(
        &mut self,
        id: AllocationId,
        [width, height]: [u64; 2],
        texel_bytes: u64,
        pitch: u64,
    ) -> Outcome {
        let [widest, tallest] = LARGEST_PITCHED;
        if !(1..=widest).contains(&width) || !(1..=tallest).contains(&height) || pitch > LARGEST_TEXTURE_PITCH {
            return self.refuse(
                Status::InvalidValue,
                format!("{width} by {height} texels with a pitch of {pitch} pass the limits"),
            );
        }
        let (row_bytes, lines) = (width * texel_bytes, self.history(id));
        if !pitch.is_multiple_of(TEXTURE_PITCH_ALIGNMENT) {
            let message = format!("a texture's pitch is {pitch}, which is no multiple of {TEXTURE_PITCH_ALIGNMENT}");
            let finding = self.finding(Kind::PitchMismatch, message).at(lines);
            return self.fail(
                Status::InvalidValue,
                finding.help("allocate with cudaMallocPitch, and pass the pitch that it gives"),
            );
        } else if row_bytes > pitch {
            let message =
                format!("a texture's rows of {width} texels take {}, and its pitch is only {pitch}", bytes(row_bytes));
            let finding = self.finding(Kind::PitchMismatch, message).at(lines);
            self.report(finding.help("`width` counts texels, and `pitchInBytes` counts bytes"));
        }
        self.note_pitch(id, pitch, height);
        Ok(())
    }

    pub(super) fn create_texture(&mut self) -> Outcome {
        let [.., u, v, w, filter, read_mode, normalized, is_srgb, red, green, blue, alpha, view] =
            self.call.words[..23]
        else {
            return Ok(());
        };
        let mut sampler = self.resource()?;
        if view != 0 || is_srgb == 1 {
            return self.unsupported("resource views and sRGB textures");
        }
        // The mode of an axis that the texture lacks may be anything.
        let modes = [u, v, w].map(|mode| MODES.get(mode as usize).copied());
        if filter > 1
            || read_mode > 1
            || modes[..sampler.extent.len()].contains(&None) && sampler.layout != Layout::Flat
        {
            return self
                .refuse(Status::InvalidValue, "its cudaTextureDesc has a mode that does not exist; zero it first");
        }
        sampler.reads_as_float = read_mode == 1;
        let element = sampler.element;
        if sampler.reads_as_float && (element.is_float() || element.size() > 2) {
            return self.refuse(
                Status::InvalidNormSetting,
                format!("cudaReadModeNormalizedFloat is for 8-bit and 16-bit integers, not {element}"),
            );
        } else if filter == 1 && !sampler.gives_floats() {
            return self.refuse(
                Status::InvalidFilterSetting,
                format!(
                    "linear filtering needs floats, and the texture gives {element}; see cudaReadModeNormalizedFloat"
                ),
            );
        }
        sampler.modes = modes.map(|mode| mode.unwrap_or(AddressMode::Clamp));
        (sampler.filter, sampler.is_normalized) =
            (if filter == 1 { Filter::Linear } else { Filter::Point }, normalized != 0);
        sampler.border =
            if sampler.layout == Layout::Flat { [0; 4] } else { [red, green, blue, alpha].map(|bits| bits as u32) };
        self.add_texture(sampler)
    }

    pub(super) fn create_surface(&mut self) -> Outcome {
        if self.call.words[1] != ARRAY {
            return self.refuse(Status::InvalidValue, "a surface's resource must be an array");
        }
        let sampler = self.resource()?;
        self.add_texture(Sampler { is_surface: true, ..sampler })
    }

    fn add_texture(&mut self, sampler: Sampler) -> Outcome {
        let handle = self.simulator.add_sampler(sampler.clone());
        self.textures.insert(handle, Texture::new(sampler, self.call.site.clone()));
        self.put(self.call.words[0], &handle.to_le_bytes())
    }

    pub(super) fn destroy_texture(&mut self, handle: u64) -> Outcome {
        self.simulator.remove_sampler(handle);
        Ok(())
    }
}
