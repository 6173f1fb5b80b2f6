//! Pitched memory and arrays whose rows are taken to lie where they do not.
//!
//! Using pitched memory as one flat buffer works if every use does so. So a packed use is a fault only beside a use
//! that follows the pitch, and that is known at the end.

use std::collections::BTreeMap;

use warpcheck_diagnostics::{Finding, Kind};
use warpcheck_sim::{AllocationId, Footprint, Touch, argument_words};

use super::{Request, Response, Rule, View};
use crate::bytes;
use crate::command::{Call, Extent, PitchedPointer};
use crate::host::Gone;
use crate::model::{AboutAllocation, Allocation, Event, Launched, MemoryKind, Operand, PITCHED_POINTER_HELP, Rows};
use crate::site::CallSite;

#[derive(Default)]
pub struct Pitches {
    uses: BTreeMap<AllocationId, Uses>,
}

#[derive(Default)]
struct Uses {
    follows_pitch: Option<CallSite>,
    /// Each with the finding that it is if another use follows the pitch.
    ignores_pitch: Vec<(CallSite, Finding)>,
    /// Copies of every row but of only a part of each, with that part's bytes.
    narrow_copies: Vec<(Call, u64)>,
    has_offset_copies: bool,
}

impl Rule for Pitches {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        let (call, memory) = (view.call, &view.device.memory);
        match *event {
            Event::Spans { allocation, operand, extent } => self.note_transfer(call, allocation, operand, extent, out),
            Event::UsesPitchedPointer(&PitchedPointer { width, pitch, .. }) if width > pitch => {
                let (name, pitch) = (&call.name, bytes(pitch));
                let message =
                    format!("{name} is given a pitched pointer that is {width} wide, with a pitch of only {pitch}");
                out.report(call.finding(Kind::PitchMismatch, message).help(PITCHED_POINTER_HELP));
            }
            Event::TextureRows { allocation, extent: Extent { width, height, .. }, texel_bytes, pitch } => {
                if width * texel_bytes > pitch {
                    let taken = bytes(width * texel_bytes);
                    let message =
                        format!("a texture's rows of {width} texels take {taken}, and its pitch is only {pitch}");
                    let finding = call.finding(Kind::PitchMismatch, message).about(allocation);
                    out.report(finding.help("`width` counts texels, and `pitchInBytes` counts bytes"));
                }
                self.note_pitch(call, allocation, pitch, height);
            }
            Event::Launched(launched) => {
                for (id, footprint) in &launched.trace.footprints {
                    if let Some(allocation) = memory.get(*id) {
                        self.note_kernel(call, allocation, footprint, launched);
                    }
                }
            }
            Event::Ended(_) => {
                std::mem::take(&mut self.uses).into_iter().for_each(|(id, uses)| uses.report(&memory[id], view, out))
            }
            _ => {}
        }
        Ok(())
    }
}

impl Pitches {
    fn of(&mut self, allocation: &Allocation) -> &mut Uses {
        self.uses.entry(allocation.id).or_default()
    }

    /// A call takes the allocation to have rows this far apart.
    fn note_pitch(&mut self, call: &Call, allocation: &Allocation, pitch: u64, rows: u64) {
        match allocation.rows.filter(|_| rows > 1 && !matches!(allocation.kind, MemoryKind::Array(_))) {
            Some(own) if pitch.is_multiple_of(own.pitch) => self.of(allocation).follows_pitch = Some(call.site.clone()),
            Some(_) => {
                let message = format!("{} is given a pitch of {pitch} for {}", call.name, allocation.name);
                self.of(allocation).note_ignored(call, message, None);
            }
            None => {}
        }
    }

    fn note_transfer(
        &mut self,
        call: &Call,
        allocation: &Allocation,
        operand: &Operand,
        extent: Extent,
        out: &mut Response,
    ) {
        let Some(Rows { pitch, row_bytes, count }) = allocation.rows else { return };
        let (offset, width, name) = (operand.address - allocation.origin, extent.width, &allocation.name);
        if operand.pitch == 0 {
            if pitch != row_bytes && count > 1 && (offset, width) == (0, row_bytes * count) {
                let message = format!("{} treats {name} as {} with no gaps", call.name, bytes(width));
                self.of(allocation).note_ignored(call, message, None);
            }
            return;
        } else if operand.pitch == pitch && offset % pitch + width > row_bytes && width != pitch {
            let message =
                format!("{} takes {} of each row of {name}, whose rows have {row_bytes}", call.name, bytes(width));
            let finding = call.finding(Kind::PitchMismatch, message).about(allocation);
            out.report(finding.help("an allocation's width counts bytes, as a copy's does"));
        }
        self.note_pitch(call, allocation, operand.pitch, extent.row_count());
        let uses = self.of(allocation);
        uses.has_offset_copies |= !offset.is_multiple_of(pitch);
        let is_new = uses.narrow_copies.iter().all(|(known, _)| known.site != call.site);
        if width < row_bytes && extent.row_count() == count && is_new {
            uses.narrow_copies.push((call.clone(), width));
        }
    }

    fn note_kernel(&mut self, call: &Call, allocation: &Allocation, footprint: &Footprint, launched: &Launched<'_>) {
        let Some(Rows { pitch, row_bytes, count }) = allocation.rows.filter(|rows| rows.pitch != rows.row_bytes) else {
            return;
        };
        let padding = row_bytes.next_multiple_of(16).min(pitch - 1)..pitch;
        let size = footprint.element_bytes.map_or(1, u64::from);
        let is_told_pitch = launched.arguments.iter().flat_map(|bytes| bytes.as_chunks().0).any(|&half| {
            [1, size, 2 * size, 4 * size].iter().any(|unit| u64::from(u32::from_le_bytes(half)) * unit == pitch)
        });
        let is_argument = argument_words(launched.arguments).any(|(_, word)| allocation.addresses.contains(&word));
        let touches_padding = Touch::ALL.iter().any(|&touch| footprint[touch].first_in(&padding).is_some());
        if footprint.end() > (count - 1) * pitch && !touches_padding {
            self.of(allocation).follows_pitch = Some(call.site.clone());
        } else if touches_padding && is_argument && !is_told_pitch && footprint.end() <= row_bytes * count {
            let (kernel, name) = (launched.kernel.name(), &allocation.name);
            let message =
                format!("`{kernel}` is not given the pitch of {name}, and runs through the padding after its rows");
            self.of(allocation).note_ignored(call, message, Some(kernel));
        }
    }
}

impl Uses {
    fn note_ignored(&mut self, call: &Call, message: String, kernel: Option<&str>) {
        if self.ignores_pitch.iter().all(|(known, _)| *known != call.site) {
            let finding = kernel.into_iter().fold(call.finding(Kind::PitchMismatch, message), Finding::in_kernel);
            self.ignores_pitch.push((call.site.clone(), finding));
        }
    }

    fn report(self, allocation: &Allocation, view: &View<'_>, out: &mut Response) {
        let mut findings = Vec::new();
        if let Some(follower) = &self.follows_pitch {
            let help = "row y starts at (char *)base + y * pitch, with the pitch that the allocation returned";
            findings.extend(self.ignores_pitch.into_iter().map(|(_, finding)| {
                finding.about(allocation).at(follower.context("this follows the pitch")).help(help)
            }));
        }
        let size = match allocation.kind {
            MemoryKind::Array(shape) => Some(shape.format.texel_bytes()),
            _ => view.usage.of(allocation.id).element_bytes,
        };
        let (name, row_bytes) = (&allocation.name, allocation.rows.map_or(0, |rows| rows.row_bytes));
        for (call, width) in self.narrow_copies.into_iter().filter(|_| !self.has_offset_copies) {
            if size.is_some_and(|size| width * size == row_bytes && width > size) {
                let message = format!(
                    "{} takes only {} of each row of {name}, whose rows have {row_bytes}",
                    call.name,
                    bytes(width)
                );
                let finding = call.finding(Kind::PitchMismatch, message).about(allocation);
                findings.push(finding.help("its width counts bytes; multiply by the element's sizeof"));
            }
        }
        if !findings.is_empty() {
            out.request(Request::ExplainAway(Kind::UninitializedRead, allocation.addresses.clone()));
        }
        findings.into_iter().for_each(|finding| out.report(finding));
    }
}
