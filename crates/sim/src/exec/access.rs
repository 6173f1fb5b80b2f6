//! From a warp's addresses to the bytes behind them. Nothing touches memory without passing here.

use std::ops::Range;

use warpcheck_ptx::Space;

use super::{Interpreter, Interruptible, footprints};
use crate::check::{Access, Mode, Use, Violation, uninitialized};
use crate::isa::lanes::{self, ALL, Lanes, Neighbours};
use crate::isa::program::{Address, Source, Strength};
use crate::launch::context::Interrupt;
use crate::memory::address::{self, NOWHERE, Window};
use crate::memory::bytes::Bytes;
use crate::memory::owners::Intent;
use crate::memory::shared::MIXED_PROVENANCE;
use crate::memory::taint::{Cause, Taint};
use crate::memory::{AllocationId, Label};

#[derive(Clone, Copy, PartialEq)]
pub enum Region {
    /// An allocation that this launch only reads.
    Unwatched(AllocationId),
    Global(AllocationId),
    Shared {
        rank: u32,
        slot: u32,
    },
    Local,
}

/// The lanes of an access that fall within one object.
#[derive(Clone, Copy)]
pub struct Span {
    pub region: Region,
    pub mask: u32,
    /// If not, a load can skip the tags.
    pub may_have_tags: bool,
    pub neighbours: Neighbours,
    /// Subtracted from a generic address, it gives an offset into the region's bytes.
    origin: u64,
}

impl Span {
    #[inline]
    pub fn offset(&self, address: u64) -> usize {
        address.wrapping_sub(self.origin) as usize
    }

    /// The offsets that the lanes in `mask` touch. Neighbours mostly touch neighbouring bytes, or the same ones.
    #[inline(always)]
    fn runs(self, access: &Access<'_>, mask: u32) -> impl Iterator<Item = Range<usize>> + Clone {
        lanes::runs(mask, self.neighbours.adjoining | self.neighbours.repeating).map(move |(first, last)| {
            self.offset(access.addresses[first])..self.offset(access.addresses[last]) + access.bytes as usize
        })
    }
}

pub struct Object {
    pub region: Region,
    pub start: u64,
    pub length: u64,
    pub origin: u64,
}

impl Interpreter<'_> {
    #[inline(always)]
    pub(super) fn addresses(&mut self, address: &Address, mask: u32) -> Lanes {
        self.require_defined(address.base, mask, Use::Address);
        let (mut addresses, offset) = (*self.value(address.base), address.offset as u64);
        match address.space {
            None | Some(Space::Global) => {
                addresses.iter_mut().for_each(|each| *each = each.wrapping_add(offset));
                self.launch.resolve(&mut addresses, mask);
            }
            Some(Space::Shared) => match address.provenance {
                Source::Constant(_)
                    if self.value(address.provenance)[0] > MIXED_PROVENANCE && self.cluster.memories.len() == 1 =>
                {
                    let origin = self.value(address.provenance)[0].wrapping_add(offset);
                    addresses.iter_mut().for_each(|each| *each = address::generic_in_shared(origin, *each));
                }
                _ => {
                    let (layout, provenances) = (&self.launch.program.shared_layout, self.value(address.provenance));
                    for lane in lanes::each(mask) {
                        addresses[lane] = layout.generic(addresses[lane].wrapping_add(offset), provenances[lane]);
                    }
                }
            },
            space => addresses.iter_mut().for_each(|each| *each = address::generic(space, each.wrapping_add(offset))),
        }
        addresses
    }

    #[inline(always)]
    pub(super) fn bytes(&self, region: Region, lane: usize) -> &Bytes {
        match region {
            Region::Unwatched(id) | Region::Global(id) => &self.launch.memory[id].pages.bytes,
            Region::Shared { rank, slot } => &self.cluster.memories[rank as usize].variables[slot as usize],
            Region::Local => &self.warp.stacks[lane],
        }
    }

    /// The valid parts of an access. The other lanes have been reported, and read zero or write nothing.
    /// The list is lent, and goes back through `accessed`.
    #[inline(always)]
    pub(super) fn spans(&mut self, access: &Access<'_>, space: Option<Space>) -> Interruptible<Vec<Span>> {
        let mut spans = std::mem::take(&mut self.worker.spans);
        let (addresses, bytes, mut remaining) = (access.addresses, u64::from(access.bytes), access.mask);
        while remaining != 0 {
            let lane = lanes::first(remaining);
            match self.object(addresses[lane], (access.bytes, access.mode), space) {
                Ok(Object { region, start, length, origin }) => {
                    // The sign bit is set for a lane that is before the object, after it or misaligned.
                    let strays = |address: u64| {
                        let offset = address.wrapping_sub(start);
                        offset | (length - bytes).wrapping_sub(offset) | (address & (bytes - 1)).wrapping_neg()
                    };
                    let are_all_inside =
                        remaining == ALL && addresses.iter().fold(0, |any, &address| any | strays(address)) >> 63 == 0;
                    let mask = if are_all_inside {
                        ALL
                    } else {
                        remaining & lanes::such_that(|lane| strays(addresses[lane]) >> 63 == 0)
                    };
                    let neighbours = Neighbours::of(addresses, mask, bytes);
                    let mut span = Span { region, mask, origin, may_have_tags: true, neighbours };
                    self.claim(&mut span, access)?;
                    spans.push(span);
                    remaining &= !mask;
                }
                Err(violation) => {
                    if addresses[lane] != NOWHERE {
                        self.announce(|observer, context, log| {
                            observer.violated(context, log, &Access { mask: 1 << lane, ..*access }, violation)
                        });
                    }
                    remaining &= remaining - 1;
                }
            }
        }
        Ok(spans)
    }

    /// The object that wholly holds one lane's access.
    #[inline(always)]
    pub(super) fn object(
        &self,
        address: u64,
        (bytes, mode): (u32, Mode),
        space: Option<Space>,
    ) -> Result<Object, Violation> {
        let object = match address::window(address) {
            Window::Global => self.global_object(address, mode)?,
            _ if matches!(space, Some(Space::Global | Space::Const)) => return Err(Violation::Outside),
            Window::Shared(slot) if slot < self.launch.program.shared.len() => {
                let (start, rank) = (
                    address::with_rank(self.launch.shared_start(slot), address::rank(address)),
                    address::rank(address).unwrap_or(self.block.order.rank()),
                );
                if rank as usize >= self.cluster.memories.len() {
                    return Err(Violation::Outside);
                }
                Object {
                    region: Region::Shared { rank, slot: slot as u32 },
                    start,
                    length: self.launch.shared_bytes(slot),
                    origin: start,
                }
            }
            Window::Local(depth) if depth <= self.frame.depth => {
                let mut frames =
                    std::iter::successors(Some(&self.frame), |frame| frame.caller.as_ref().map(|(caller, _)| caller));
                let frame = frames.nth(self.frame.depth - depth).ok_or(Violation::Outside)?;
                let function = self.launch.program.functions[frame.function].as_ref().ok_or(Violation::Outside)?;
                let length = if space == Some(Space::Param) { function.frame_bytes } else { function.local_bytes };
                let start = address::LOCAL + address::slot_start(depth);
                Object { region: Region::Local, start, length: length.into(), origin: start - frame.storage as u64 }
            }
            _ => return Err(Violation::Outside),
        };
        match address.checked_sub(object.start) {
            Some(offset) if offset < object.length && !address.is_multiple_of(bytes.into()) => {
                Err(Violation::Misaligned)
            }
            Some(offset) if offset + u64::from(bytes) <= object.length => Ok(object),
            _ => Err(Violation::Outside),
        }
    }

    #[inline(always)]
    fn global_object(&self, address: u64, mode: Mode) -> Result<Object, Violation> {
        let id = self.launch.memory.near(address).ok_or(Violation::Outside)?;
        let allocation = &self.launch.memory[id];
        let region = if self.launch.watches(allocation) { Region::Global(id) } else { Region::Unwatched(id) };
        let (offset, length) = match allocation.label {
            _ if allocation.is_freed => return Err(Violation::Freed),
            _ if allocation.is_read_only && mode != Mode::Read => return Err(Violation::ReadOnly),
            Label::Heap => {
                match self.worker.heap.near(address.wrapping_sub(allocation.start)).ok_or(Violation::Outside)? {
                    object if object.is_freed => return Err(Violation::Freed),
                    object => (object.offset, object.length),
                }
            }
            _ => (0, allocation.length),
        };
        Ok(Object { region, start: allocation.start + offset, length, origin: allocation.start })
    }

    /// Readies the pages of a span in global memory, and claims its words for this block.
    #[inline(always)]
    fn claim(&self, span: &mut Span, access: &Access<'_>) -> Interruptible {
        let (transaction, writes) = (&self.launch.transaction, access.mode != Mode::Read);
        // A run is shorter than a page.
        let mut runs = span.runs(access, span.mask);
        let offsets = runs.clone().flat_map(|run| [run.start, run.end - 1]);
        let id = match span.region {
            Region::Unwatched(id) if writes => return Err(Interrupt::Watch(id)),
            Region::Unwatched(id) => {
                span.may_have_tags = transaction.prepare(id, offsets, false);
                return Ok(());
            }
            Region::Global(id) => id,
            Region::Shared { .. } | Region::Local => return Ok(()),
        };
        transaction.prepare(id, offsets, writes);
        if !self.launch.is_parallel {
            return Ok(());
        }
        let intent = match access.mode {
            Mode::Read => Intent::Read,
            Mode::Update { commutes: true, .. } => Intent::Add,
            _ => Intent::Write,
        };
        let owners = transaction.owners(id).ok_or(Interrupt::Serialize)?;
        if runs.all(|run| owners.claim(run, self.cluster.index, intent)) { Ok(()) } else { Err(Interrupt::Serialize) }
    }

    /// Tells the checkers of an access that has been made, which lets a strong one synchronise.
    #[inline(always)]
    pub(super) fn accessed(&mut self, mut spans: Vec<Span>, access: &Access<'_>) -> Interruptible {
        for span in &spans {
            self.record(span, access);
            if matches!(span.region, Region::Global(_) | Region::Shared { .. }) {
                let access = Access { mask: span.mask, neighbours: span.neighbours, ..*access };
                self.announce(|observer, context, log| observer.accessed(context, log, &access));
                if access.semantics.strength != Strength::Weak {
                    self.after_strong_access(&access);
                }
            }
        }
        spans.clear();
        self.worker.spans = spans;
        if self.worker.checkers.races.has_given_up { Err(Interrupt::NextPass) } else { Ok(()) }
    }

    #[inline]
    fn record(&mut self, span: &Span, access: &Access<'_>) {
        if let Region::Global(id) | Region::Unwatched(id) = span.region
            && let Some(reads) = self.launch.memory[id].reads.as_ref().filter(|_| access.mode != Mode::Write)
        {
            reads.mark_lanes(access.addresses, span.mask, span.origin, access.bytes.into());
        }
        if self.records_footprints()
            && let Region::Global(id) | Region::Unwatched(id) = span.region
        {
            let runs = |mask| span.runs(access, mask);
            let (touch, early) =
                (footprints::touch(access.mode, access.semantics.strength), self.early_lanes(span.mask));
            self.mark(id, (touch, access.element_bytes), runs(span.mask), (early != 0).then(|| runs(early)));
            if self.launch.is_parent || self.launch.is_child {
                self.mark_for_family(id, touch, span, access);
            }
        }
    }

    /// The taint of a value whose bytes had these tags.
    pub(super) fn taint_of(&mut self, tags: u64, lane: usize, address: u64, element_bytes: u32) -> Taint {
        Taint::of_bytes(tags, address, element_bytes, || {
            let object = self.context().object_number(address);
            self.tag(Cause::Unwritten, object, |context| uninitialized::origin(context, lane, address, element_bytes))
        })
    }
}
