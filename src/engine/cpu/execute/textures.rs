//! Texture fetches, and finding a surface's texels.

use super::{Flowing, Step};
use crate::engine::cpu::address::NOWHERE;
use crate::engine::cpu::checkers::Use;
use crate::engine::cpu::lanes::{self, WARP};
use crate::engine::cpu::memory::Allocation;
use crate::engine::cpu::program::{Fetch, Outside, Source, Texel};
use crate::engine::cpu::texture::{FIRST_HANDLE, Sampled};
use crate::finding::Kind;
use crate::plan::Texture;

impl<'a> Step<'a> {
    fn texture(&mut self, handle: Source, lane: usize, is_surface: bool) -> Flowing<(&'a Texture, &'a Allocation)> {
        let found = self.launch.textures.get(self.value(handle)[lane].wrapping_sub(FIRST_HANDLE) as usize);
        let found = found
            .filter(|(texture, _)| texture.is_surface == is_surface)
            .map(|(texture, index)| (texture, &self.launch.memory.allocations[*index]));
        let deed = if is_surface {
            "uses a surface handle that is no surface's"
        } else {
            "fetches through a handle that is no texture's"
        };
        found.ok_or_else(|| self.fault(Kind::OutOfBounds, deed, 1 << lane))
    }

    fn coordinates(&self, sources: &[Source], lane: usize) -> [u64; 3] {
        [0, 1, 2].map(|axis| sources.get(axis).map_or(0, |&source| self.value(source)[lane]))
    }

    pub(super) fn fetch(&mut self, fetch: &Fetch, mask: u32) -> Flowing {
        fetch.coordinates.iter().for_each(|&coordinate| self.require_defined(coordinate, mask, Use::Address));
        let mut texels = [[0; 4]; WARP];
        for lane in lanes::each(mask) {
            let (texture, allocation) = self.texture(fetch.texture, lane, false)?;
            let (sampled, coordinates) =
                (Sampled { texture, texels: &allocation.bytes }, self.coordinates(&fetch.coordinates, lane));
            texels[lane] = match (fetch.has_integer_coordinates, fetch.coordinates.len()) {
                // `tex1Dfetch` is for textures over linear memory. From an array, a GPU gives zeros.
                (true, 1) => [0; 4],
                (true, _) => sampled.fetch(coordinates.map(|at| (at as i32).into())),
                (false, _) => sampled.sample(coordinates),
            };
        }
        for (channel, &destination) in fetch.destinations.iter().enumerate() {
            self.write(destination, mask, &texels.map(|texel| texel[channel]));
        }
        Ok(())
    }

    /// A surface's x is in bytes.
    pub(super) fn locate_texel(&mut self, texel: &Texel, mask: u32) -> Flowing {
        texel.coordinates.iter().for_each(|&coordinate| self.require_defined(coordinate, mask, Use::Address));
        let mut addresses = [0; WARP];
        for lane in lanes::each(mask) {
            let (surface, allocation) = self.texture(texel.surface, lane, true)?;
            let [width, height, depth] =
                [0, 1, 2].map(|axis| surface.extent.get(axis).map_or(1, |&extent| extent as i64));
            let (row_bytes, bytes) =
                (width * (surface.channels * surface.element.size()) as i64, i64::from(texel.bytes));
            let last = [(row_bytes / bytes - 1) * bytes, height - 1, depth - 1];
            let asked = self.coordinates(&texel.coordinates, lane).map(|at| i64::from(at as i32));
            let [x, y, z] = [0, 1, 2].map(|axis| asked[axis].min(last[axis]).max(0));
            addresses[lane] = match texel.outside {
                Outside::Zero if [x, y, z] != asked => NOWHERE,
                Outside::Trap if [x, y, z] != asked => {
                    self.announce(|observer, scene, log| {
                        observer.missed_surface(scene, log, lane, surface, &asked[..texel.coordinates.len()])
                    });
                    NOWHERE
                }
                _ => allocation.start + ((z * height + y) * row_bytes + x) as u64,
            };
        }
        self.write(texel.destination, mask, &addresses);
        Ok(())
    }
}
