//! Pitched memory and arrays whose rows are taken to lie where they do not.
//!
//! Using pitched memory as one flat buffer works if every use does so. So a packed use is a fault only beside a use
//! that follows the pitch, and that is known at the end.

use super::Launched;
use crate::Runtime;
use crate::api::{End, Extent};
use crate::blocks::{Home, Rows, bytes};
use crate::sites::Site;
use warpcheck_diagnostics::Witness;
use warpcheck_diagnostics::{Finding, Kind};
use warpcheck_sim::AllocationId;
use warpcheck_sim::{self as sim, Footprint, Touch};

#[derive(Default)]
pub struct Layouts {
    follows_pitch: Option<Site>,
    /// Each with what it does.
    ignores_pitch: Vec<(Site, String)>,
    /// A copy of every row, but only of a part of each, with that part's bytes.
    narrow_copies: Vec<(Site, String, u64)>,
    has_offset_copies: bool,
}

impl Runtime<'_> {
    fn note_ignored_pitch(&mut self, id: AllocationId, deed: String) {
        let site = self.call.site.clone();
        let known = &mut self.block(id).usage.layouts.ignores_pitch;
        known.extend(known.iter().all(|(other, _)| *other != site).then_some((site, deed)));
    }

    /// A call takes the block to have rows this far apart.
    pub(crate) fn note_pitch(&mut self, id: AllocationId, pitch: u64, rows: u64) {
        let (site, block) = (self.call.site.clone(), &self.blocks[&id]);
        match block.rows.filter(|_| rows > 1 && !matches!(block.home, Home::Array(_))) {
            Some(own) if pitch.is_multiple_of(own.pitch) => self.block(id).usage.layouts.follows_pitch = Some(site),
            Some(_) => self
                .note_ignored_pitch(id, format!("{} is given a pitch of {pitch} for {}", self.call.name, block.name)),
            None => {}
        }
    }

    pub(crate) fn note_rows(&mut self, id: AllocationId, end: End, Extent([width, height, depth]): Extent) {
        let (name, site, block) = (self.call.name.clone(), self.call.site.clone(), &self.blocks[&id]);
        let Some(Rows { pitch, row_bytes, count }) = block.rows else { return };
        let offset = end.address - block.origin;
        if end.pitch == 0 {
            if pitch != row_bytes && count > 1 && (offset, width) == (0, row_bytes * count) {
                self.note_ignored_pitch(id, format!("{name} treats {} as {} with no gaps", block.name, bytes(width)));
            }
            return;
        } else if end.pitch == pitch && offset % pitch + width > row_bytes && width != pitch {
            let message =
                format!("{name} takes {} of each row of {}, whose rows have {row_bytes}", bytes(width), block.name);
            let finding = self.finding(Kind::PitchMismatch, message).at(self.history(id));
            self.report(finding.help("an allocation's width counts bytes, as a copy's does"));
        }
        self.note_pitch(id, end.pitch, height * depth);
        let layouts = &mut self.block(id).usage.layouts;
        layouts.has_offset_copies |= !offset.is_multiple_of(pitch);
        if width < row_bytes
            && height * depth == count
            && layouts.narrow_copies.iter().all(|(known, ..)| *known != site)
        {
            layouts.narrow_copies.push((site, name, width));
        }
    }

    pub(super) fn note_kernel_rows(&mut self, id: AllocationId, footprint: &Footprint, launched: &Launched<'_>) {
        let block = &self.blocks[&id];
        let Some(Rows { pitch, row_bytes, count }) = block.rows.filter(|rows| rows.pitch != rows.row_bytes) else {
            return;
        };
        let padding = row_bytes.next_multiple_of(16).min(pitch - 1)..pitch;
        let size = footprint.element_bytes.map_or(1, u64::from);
        let is_told_pitch = launched.arguments.iter().flat_map(|bytes| bytes.as_chunks().0).any(|&half| {
            [1, size, 2 * size, 4 * size].iter().any(|unit| u64::from(u32::from_le_bytes(half)) * unit == pitch)
        });
        let is_argument = sim::argument_words(launched.arguments).any(|(_, word)| block.addresses.contains(&word));
        let touches_padding = Touch::ALL.iter().any(|&touch| footprint[touch].first_in(&padding).is_some());
        if footprint.end() > (count - 1) * pitch && !touches_padding {
            self.block(id).usage.layouts.follows_pitch = Some(launched.work.site.clone());
        } else if touches_padding && is_argument && !is_told_pitch && footprint.end() <= row_bytes * count {
            let deed = format!(
                "{} is not given the pitch of {}, and runs through the padding after its rows",
                launched.work.name, block.name
            );
            self.note_ignored_pitch(id, deed);
        }
    }

    pub(super) fn report_pitches(&mut self) {
        for id in self.blocks.keys().copied().collect::<Vec<_>>() {
            let Layouts { follows_pitch, ignores_pitch, narrow_copies, has_offset_copies } =
                std::mem::take(&mut self.block(id).usage.layouts);
            let at_site = |runtime: &mut Self, site: &Site, message: String| {
                runtime.log.explain_away(Kind::UninitializedRead, &runtime.blocks[&id].addresses);
                let finding = Finding::new(Witness::Host, Kind::PitchMismatch, message);
                finding.at(runtime.sites.line_and_caller(site)).at(runtime.history(id))
            };
            for ((site, deed), other) in ignores_pitch.into_iter().zip(follows_pitch.iter().cycle()) {
                let finding = at_site(self, &site, deed).at(self.sites.context(other, "this follows the pitch"));
                self.report(
                    finding
                        .help("row y starts at (char *)base + y * pitch, with the pitch that the allocation returned"),
                );
            }
            let block = &self.blocks[&id];
            let size = if let Home::Array(shape) = block.home {
                Some(shape.format.texel_bytes())
            } else {
                block.usage.element_bytes
            };
            let (name, row_bytes) = (block.name.clone(), block.rows.map_or(0, |rows| rows.row_bytes));
            for (site, call, width) in narrow_copies.into_iter().filter(|_| !has_offset_copies) {
                if size.is_some_and(|size| width * size == row_bytes && width > size) {
                    let message = format!(
                        "{call} takes only {} of each row of {name}, whose rows have {row_bytes}",
                        bytes(width)
                    );
                    let finding = at_site(self, &site, message);
                    self.report(finding.help("its width counts bytes; multiply by the element's sizeof"));
                }
            }
        }
    }
}
