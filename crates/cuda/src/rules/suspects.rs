//! Bytes in the host's hands that nothing has written, or that a kernel made from such bytes or by an overflow.
//!
//! Copying them is no fault: programs fetch whole buffers of which they use a part, and structs with padding. So
//! they are poisoned, and reported when the host reads them and they still hold what they arrived with.

use std::ops::Range;
use warpcheck_diagnostics::Confidence;
use warpcheck_sim::AllocationId;

use super::host_access::{Access, overlap};
use crate::Runtime;
use crate::api::{End, Extent, Target};
use crate::blocks::bytes;
use crate::sites::Site;
use crate::status::Outcome;
use crate::wire::Region;
use warpcheck_diagnostics::Witness;
use warpcheck_diagnostics::{Finding, Kind};
use warpcheck_sim::{Cause, Contents, Ranges, Tag};

const MOST_SUSPECTS: usize = 64;
const MOST_MANAGED_BYTES: u64 = 64 << 20;
/// A suspect is given up after this many harmless accesses, since each is a message.
const PATIENCE: u32 = 2000;
const RECHECK_COST: u32 = 250;
/// Fewer unwritten bytes than this in a row, among written ones, are a struct's padding.
const PADDING: usize = 16;

pub struct Suspect {
    pub addresses: Range<u64>,
    contents: Contents,
    /// The block that they are from, and their place in it when they lay there as they lie here.
    source: (AllocationId, Option<u64>),
    /// The call's name and site. Nothing for managed memory, which the host reads in place.
    copy: Option<(String, Site)>,
    /// The start of the host's object, since a stack's addresses are soon another's.
    object: Option<u64>,
    patience: u32,
}

impl Runtime<'_> {
    pub(super) fn is_suspect(&self, address: u64) -> bool {
        self.suspects.iter().any(|suspect| suspect.addresses.contains(&address))
    }

    fn drop_suspect(&mut self, position: usize) -> Outcome {
        let addresses = self.suspects.remove(position).addresses;
        // A block's guard is lifted by the next access, once nothing else needs it.
        if self.block_near(addresses.start).is_none() {
            self.wire.set_poison(&addresses, false)?;
        }
        Ok(())
    }

    pub(crate) fn forget_suspects(&mut self, addresses: &Range<u64>) -> Outcome {
        while let Some(position) = self.suspects.iter().position(|each| !overlap(&each.addresses, addresses).is_empty())
        {
            self.drop_suspect(position)?;
        }
        Ok(())
    }

    fn add_suspect(&mut self, suspect: Suspect) -> Outcome {
        if self.suspects.len() >= MOST_SUSPECTS {
            self.drop_suspect(0)?;
        }
        match self.block_near(suspect.addresses.start) {
            Some(id) => self.guard(id)?,
            None => self.wire.set_poison(&suspect.addresses, true)?,
        }
        self.suspects.push(suspect);
        Ok(())
    }

    /// After anything but the host has changed a block.
    pub(crate) fn suspect_managed(&mut self, id: AllocationId) -> Outcome {
        let block = &self.blocks[&id];
        let (home, length, all) = (block.home, block.length().min(MOST_MANAGED_BYTES), block.addresses.clone());
        if home.is_shared_with_host() {
            self.forget_suspects(&all)?;
        }
        if !(home.is_managed() && self.simulator.has_tags(id)) {
            return Ok(());
        }
        let (addresses, contents) = (all.start..all.start + length, self.simulator.load(id, 0..length));
        match contents.tags.is_empty() {
            true => Ok(()),
            false => self.add_suspect(Suspect {
                addresses,
                contents,
                source: (id, Some(0)),
                copy: None,
                object: None,
                patience: PATIENCE,
            }),
        }
    }

    pub(crate) fn suspect_copied(
        &mut self,
        destination: Target,
        pieces: &Ranges,
        ((from, source), extent): ((End, Target), Extent),
        packed: Contents,
    ) -> Outcome {
        let addresses = pieces.runs()[0].start..pieces.end();
        match destination {
            Target::Block(id) if !self.blocks[&id].home.is_pinned() => return self.suspect_managed(id),
            _ => self.forget_suspects(&addresses)?,
        }
        let (Target::Block(id), false) = (source, packed.tags.is_empty()) else { return Ok(()) };
        let object = if destination == Target::Pageable { self.wire.locate(addresses.start)?.object } else { None };
        if object.as_ref().is_some_and(|object| object.addresses.end < addresses.end) {
            return Ok(());
        }
        let is_as_it_lay = pieces.runs().len() == 1 && from.span(extent).count() == packed.values.len();
        let is_all_unwritten = packed.tags.iter().all(|&tag| tag == Tag::UNWRITTEN.0);
        let mut suspect = Suspect {
            contents: spread(packed, pieces),
            addresses,
            source: (id, is_as_it_lay.then(|| from.address - self.blocks[&id].origin)),
            copy: Some((self.call.name.clone(), self.call.site.clone())),
            object: object.as_ref().map(|object| object.addresses.start),
            patience: PATIENCE,
        };
        let mut seen = [[false; 2]; 256];
        for at in 0..suspect.contents.tags.len() {
            let tag = Tag(suspect.contents.tags[at]);
            let is_non_finite = tag.cause() == Some(Cause::NonFinite);
            let is_finite = is_non_finite && self.is_finite(&suspect, at);
            if tag != Tag::NONE && !std::mem::replace(&mut seen[usize::from(tag.0)][usize::from(is_finite)], true) {
                // The compiler leaves a global's fixed elements unwatched, so the use of those may never be heard of.
                let is_likely = is_all_unwritten
                    || object.as_ref().is_some_and(|object| object.region == Region::Global)
                        && !is_padding(&suspect.contents.tags);
                self.report_suspect(&suspect, at, |finding| match finding.kind {
                    Kind::NonFinite => finding,
                    _ if is_likely => finding.with_confidence(Confidence::Likely),
                    _ => finding.with_confidence(Confidence::Suspected),
                });
            }
        }
        suspect
            .contents
            .tags
            .iter_mut()
            .filter(|tag| Tag(**tag).cause() == Some(Cause::NonFinite))
            .for_each(|tag| *tag = 0);
        if suspect.contents.tags.iter().any(|&tag| tag != 0) { self.add_suspect(suspect) } else { Ok(()) }
    }

    /// Of the float that holds this byte, taken to be as wide as the block's elements.
    fn is_finite(&self, suspect: &Suspect, at: usize) -> bool {
        let size = self.blocks[&suspect.source.0].usage.element_bytes.unwrap_or(4) as usize;
        let top =
            suspect.contents.values.get((at / size * size + size).saturating_sub(2)..).and_then(<[u8]>::first_chunk);
        let exponent = match size {
            2 => 0x7c00,
            4 => 0x7f80,
            _ => 0x7ff0,
        };
        top.is_none_or(|&top| u16::from_le_bytes(top) & exponent != exponent)
    }

    fn report_suspect(&mut self, suspect: &Suspect, at: usize, adjust: impl FnOnce(Finding) -> Finding) {
        let ((id, offset), tag) = (suspect.source, Tag(suspect.contents.tags[at]));
        let block = &self.blocks[&id];
        let element =
            offset.map_or_else(|| format!("in {}", block.name), |offset| block.element_at(offset + at as u64));
        let copied_at = suspect.copy.as_ref().map(|(_, site)| site.clone());
        let mut finding = if tag == Tag::UNWRITTEN {
            let unwritten = bytes(suspect.contents.tags.iter().filter(|&&each| each == tag.0).count() as u64);
            let message = match &suspect.copy {
                Some((call, _)) => format!("{call} brings back {unwritten} of {} that nothing has written", block.name),
                None => format!("the host reads a part of {} that nothing has written", block.name),
            };
            let lines = self.sites.line_and_caller(copied_at.as_ref().unwrap_or(&self.call.site));
            let finding = Finding::new(Witness::Host, Kind::UninitializedRead, message)
                .at(lines)
                .near_address(block.addresses.start);
            let finding = finding.note(format!("the first is {element}"));
            match block.usage.result {
                Some(_) => {
                    finding.help("check that the grid covers every element, and that each thread writes its own")
                }
                None => finding,
            }
        } else {
            let Some(mut finding) = self.simulator.explain(tag, &element, self.is_finite(suspect, at)) else { return };
            finding.locations.extend(copied_at.and_then(|site| self.sites.context(&site, "it is copied back here")));
            finding
        };
        finding = finding.after_earlier_fault(self.blocks[&id].is_spoiled);
        if let Some(result) = &self.blocks[&id].usage.result {
            let label =
                result.label.clone() + if tag == Tag::UNWRITTEN { ", and writes only other parts of it" } else { "" };
            finding.locations.extend(self.sites.context(&result.launch.site, label));
        }
        self.report_about_memory(adjust(finding));
    }

    /// Returns the addresses around the access where another like it would show nothing new.
    pub(super) fn check_suspects(&mut self, access: &Access) -> Outcome<Range<u64>> {
        let start = access.addresses.start;
        let Some(position) = self.suspects.iter().position(|each| each.addresses.contains(&start)) else {
            let ends = self.suspects.iter().map(|each| each.addresses.end).filter(|&end| end <= start);
            let starts = self.suspects.iter().map(|each| each.addresses.start).filter(|&next| next > start);
            return Ok(ends.max().unwrap_or(0)..starts.min().unwrap_or(u64::MAX));
        };
        let mut suspect = self.suspects.remove(position);
        let quiet = self.check_suspect(&mut suspect, access)?;
        suspect.patience = suspect.patience.saturating_sub(1);
        let is_spent = suspect.patience == 0;
        self.suspects.insert(position, suspect);
        if is_spent {
            self.drop_suspect(position)?;
        }
        Ok(quiet)
    }

    fn check_suspect(&mut self, suspect: &mut Suspect, access: &Access) -> Outcome<Range<u64>> {
        const SEARCH: usize = 1 << 20;
        let (base, touched) = (suspect.addresses.start, overlap(&access.addresses, &suspect.addresses));
        let (within, tags) = ((touched.start - base) as usize..(touched.end - base) as usize, &suspect.contents.tags);
        let Some(first) = within.clone().find(|&at| tags[at] != 0) else {
            let before = tags[..within.start].iter().rev().take(SEARCH).take_while(|&&tag| tag == 0).count();
            let after = tags[within.end..].iter().take(SEARCH).take_while(|&&tag| tag == 0).count();
            return Ok(touched.start - before as u64..touched.end + after as u64);
        };
        if access.writes {
            // Only fresh managed memory holds a value that shows whether it has been overwritten.
            if suspect.copy.is_some() || tags[first] != Tag::UNWRITTEN.0 {
                suspect.patience = 0;
            }
            return Ok(suspect.addresses.clone());
        } else if is_padding(&tags[within.clone()]) {
            return Ok(0..0);
        }
        let word = first & !3..((first & !3) + 4).min(tags.len());
        if self.wire.read(base + word.start as u64..base + word.end as u64)? != suspect.contents.values[word] {
            let now = self.wire.read(suspect.addresses.clone())?;
            let Contents { values, tags } = &mut suspect.contents;
            let words = tags.chunks_mut(4).zip(values.chunks(4).zip(now.chunks(4)));
            words.filter(|(_, (then, now))| then != now).for_each(|(tags, _)| tags.fill(0));
            suspect.patience =
                if tags.iter().all(|&tag| tag == 0) { 0 } else { suspect.patience.saturating_sub(RECHECK_COST) };
            return Ok(0..0);
        }
        if suspect.object.is_none()
            || suspect.object == self.wire.locate(touched.start)?.object.map(|object| object.addresses.start)
        {
            let used =
                suspect.copy.as_ref().and_then(|_| self.sites.context(&self.call.site, "the host reads them here"));
            self.report_suspect(suspect, first, |finding| finding.at(used));
        }
        suspect.patience = 0;
        Ok(suspect.addresses.clone())
    }
}

fn is_padding(tags: &[u8]) -> bool {
    tags.contains(&0) && tags.split(|&tag| tag == 0).all(|run| run.len() < PADDING)
}

/// The contents as they lie in the pieces, with nothing suspect in the gaps.
fn spread(packed: Contents, pieces: &Ranges) -> Contents {
    let [first, _, ..] = pieces.runs() else { return packed };
    let (mut whole, mut taken) = (Contents::default(), 0);
    for piece in pieces.runs() {
        let (start, part) = ((piece.start - first.start) as usize, taken..taken + piece.clone().count());
        for (to, from) in [(&mut whole.values, &packed.values), (&mut whole.tags, &packed.tags)] {
            to.resize(start, 0);
            to.extend_from_slice(&from[part.clone()]);
        }
        taken = part.end;
    }
    whole
}
