//! What the two rules for undefined values in the host's hands have in common.
//!
//! A byte is undefined if nothing has written it, or if a kernel made it from such bytes or by an overflow. The
//! simulator's tags say which. The host's writes to watched memory are not all heard, so a byte counts as still
//! undefined while its word holds the value that it had.

use std::ops::Range;

use warpcheck_diagnostics::{Finding, Kind, Witness};
use warpcheck_sim::{Contents, Tag};

use super::{Response, View};
use crate::command::Call;
use crate::host::Gone;
use crate::model::Allocation;

/// A watch is given up after this many harmless accesses, since each is a message.
pub const PATIENCE: u32 = 2000;
/// What it counts as to find that the host has overwritten a part, and to read all of it again.
pub const RECHECK_COST: u32 = 250;
/// How far from an access to look for the next undefined byte.
pub const SEARCH_BYTES: usize = 1 << 20;
/// Fewer unwritten bytes than this in a row, among written ones, are a struct's padding.
const PADDING: usize = 16;

pub fn is_padding(tags: &[u8]) -> bool {
    tags.contains(&0) && tags.split(|&tag| tag == 0).all(|run| run.len() < PADDING)
}

/// Bytes that the host holds, of which some are undefined.
pub struct Undefined<'a> {
    /// The host's address of the first. A copy may have put them anywhere.
    pub address: u64,
    pub contents: &'a Contents,
    pub source: &'a Allocation,
    /// The first one's offset in `source`, if they lay there as they lie here.
    pub offset: Option<u64>,
    /// Nothing for managed memory, which the host reads in place.
    pub copy: Option<&'a Call>,
}

impl Undefined<'_> {
    /// Whether the word around a byte still holds its value in the host's memory.
    pub(super) fn is_unchanged(&self, view: &mut View<'_>, at: usize) -> Result<bool, Gone> {
        let Range { start, end } = at & !3..((at & !3) + 4).min(self.contents.values.len());
        Ok(view.host.read(self.address + start as u64..self.address + end as u64)? == self.contents.values[start..end])
    }

    /// Of the float that holds this byte, taken to be as wide as the source's elements.
    pub(super) fn is_finite(&self, view: &View<'_>, at: usize) -> bool {
        let size = view.usage.of(self.source.id).element_bytes.unwrap_or(4) as usize;
        let top = self.contents.values.get((at / size * size + size).saturating_sub(2)..).and_then(<[u8]>::first_chunk);
        let exponent = match size {
            2 => 0x7c00,
            4 => 0x7f80,
            _ => 0x7ff0,
        };
        top.is_none_or(|&top| u16::from_le_bytes(top) & exponent != exponent)
    }

    /// Reports the byte at this index, and says where its value is from.
    pub(super) fn report(
        &self,
        view: &View<'_>,
        out: &mut Response,
        at: usize,
        adjust: impl FnOnce(Finding) -> Finding,
    ) {
        let (source, tag, is_finite) = (self.source, Tag(self.contents.tags[at]), self.is_finite(view, at));
        let usage = view.usage.of(source.id);
        let element = match self.offset {
            Some(offset) => view.usage.element_at(source, offset + at as u64),
            None => format!("in {}", source.name),
        };
        let finding = if tag == Tag::UNWRITTEN {
            let finding = self.never_written(view.call).note(format!("the first is {element}"));
            match usage.result {
                Some(_) => {
                    finding.help("check that the grid covers every element, and that each thread writes its own")
                }
                None => finding,
            }
        } else {
            let Some(finding) = view.device.memory.simulator.explain(tag, &element, is_finite) else { return };
            finding.at(self.copy.and_then(|copy| copy.site.context("it is copied back here")))
        };
        let partly = if tag == Tag::UNWRITTEN { ", and writes only other parts of it" } else { "" };
        let launch = usage.result.as_ref().and_then(|result| result.launch.site.context(result.label.clone() + partly));
        let finding = finding.after_earlier_fault(usage.has_missed_a_write).at(launch);
        out.report_about_memory(view, (tag, is_finite), adjust(finding));
    }

    fn never_written(&self, access: &Call) -> Finding {
        let name = &self.source.name;
        let message = match self.copy {
            Some(copy) => {
                let count = self.contents.tags.iter().filter(|&&tag| tag == Tag::UNWRITTEN.0).count();
                format!("{} brings back {} of {name} that nothing has written", copy.name, crate::bytes(count as u64))
            }
            None => format!("the host reads a part of {name} that nothing has written"),
        };
        Finding::new(Witness::Host, Kind::UninitializedRead, message)
            .at(self.copy.unwrap_or(access).site.line_and_caller())
            .near_address(self.source.addresses.start)
    }
}
