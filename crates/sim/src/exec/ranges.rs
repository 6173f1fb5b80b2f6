//! Reads and writes of whole tiles, with the checks that a thread's own accesses get.

use super::access::{Object, Region};
use super::{Interpreter, Interruptible};
use crate::check::{Access, Actor, Mode, Piece, RangeAccess, Violation};
use crate::isa::lanes::{self, WARP};
use crate::isa::program::{Combine, Semantics};
use crate::launch::context::Interrupt;
use crate::memory::bytes::{Contents, Tagged};
use crate::memory::owners::Intent;
use crate::memory::pages::Pages;
use crate::memory::taint::Tag;
use crate::sync::Maker;

impl Object {
    #[inline]
    fn holds(&self, piece: &Piece) -> bool {
        piece.address.checked_sub(self.start).is_some_and(|offset| offset + u64::from(piece.bytes) <= self.length)
    }

    #[inline]
    fn offsets(&self, piece: &Piece) -> std::ops::Range<usize> {
        let start = piece.address.wrapping_sub(self.origin) as usize;
        start..start + piece.bytes as usize
    }
}

impl Piece {
    #[inline]
    fn in_buffer(&self) -> std::ops::Range<usize> {
        self.at as usize..(self.at + self.bytes) as usize
    }
}

impl Interpreter<'_> {
    /// A weak access that the lanes in `mask` make as one, now.
    pub(super) fn range<'p>(&self, pieces: &'p [Piece], mask: u32, mode: Mode, element_bytes: u32) -> RangeAccess<'p> {
        RangeAccess {
            pieces,
            mask,
            mode,
            semantics: Semantics::default(),
            element_bytes,
            actor: Actor::Warp,
            maker: Maker::Warp,
            clock: self.block.order.clock,
            is_unchanged: false,
            acquired: None,
        }
    }

    /// The places in the buffer of pieces that are invalid stay as they were.
    pub(super) fn read_range(&mut self, access: &RangeAccess<'_>, buffer: &mut Contents) -> Interruptible {
        self.each_object(access, |step, object, pieces| {
            let (bytes, mut has_tags) = (step.bytes(object.region, 0), false);
            for piece in pieces {
                let (offset, values) = (object.offsets(piece).start, &mut buffer.values[piece.in_buffer()]);
                // A matrix comes in pieces of 16 bytes, for which the loops unroll.
                has_tags |= match <&mut [u8; 16]>::try_from(&mut *values) {
                    Ok(values) => bytes.read_run(offset, values),
                    Err(_) => bytes.read_run(offset, values),
                };
            }
            if has_tags {
                buffer.tags.resize(buffer.values.len(), 0);
                pieces
                    .iter()
                    .for_each(|piece| step.read_tags(access, object, piece, &mut buffer.tags[piece.in_buffer()]));
            }
            false
        })
    }

    /// Bytes that nothing has written get this access as their origin.
    fn read_tags(&mut self, access: &RangeAccess<'_>, object: &Object, piece: &Piece, tags: &mut [u8]) {
        self.bytes(object.region, 0).read_tags(object.offsets(piece).start, tags);
        if let Some(first) = tags.iter().position(|&tag| Tag(tag) == Tag::UNWRITTEN) {
            let (lane, address) = (lanes::first(access.mask), piece.address + first as u64);
            let Tag(origin) = self.taint_of(Tag::UNWRITTEN.0.into(), lane, address, access.element_bytes).tag;
            tags.iter_mut().filter(|tag| Tag(**tag) == Tag::UNWRITTEN).for_each(|tag| *tag = origin);
        }
    }

    pub(super) fn write_range(
        &mut self,
        access: &RangeAccess<'_>,
        buffer: &Contents,
        combine: Option<&Combine>,
    ) -> Interruptible {
        self.each_object(access, |step, object, pieces| {
            let mut has_changed = false;
            for piece in pieces {
                let (bytes, offsets) = (step.bytes(object.region, 0), object.offsets(piece));
                let (values, tags) =
                    (&buffer.values[piece.in_buffer()], buffer.tags.get(piece.in_buffer()).unwrap_or_default());
                has_changed |= match combine {
                    None => bytes.write_values(offsets.start, values) | bytes.write_tags(offsets, tags),
                    Some(combine) => step.reduce(access, object, piece, (values, tags), combine),
                };
            }
            step.worker.changes += u64::from(has_changed);
            !has_changed
        })
    }

    fn reduce(
        &mut self,
        access: &RangeAccess<'_>,
        object: &Object,
        piece: &Piece,
        (values, tags): (&[u8], &[u8]),
        combine: &Combine,
    ) -> bool {
        let (width, lane) = (access.element_bytes, lanes::first(access.mask));
        let element = |bytes: &[u8], at: usize| {
            bytes.iter().skip(at).take(width as usize).rfold(0, |value, &byte| value << 8 | u64::from(byte))
        };
        for (at, offset) in (0..).zip(object.offsets(piece)).step_by(width as usize) {
            let old = self.bytes(object.region, 0).load(offset, width);
            let taints =
                [old.tags, element(tags, at)].map(|tags| self.taint_of(tags, lane, piece.address + at as u64, width));
            let tags = taints[0].or(taints[1]).spread(8 * width).to_bytes(width, false);
            let bytes = self.bytes(object.region, 0);
            bytes.store(offset, width, Tagged { value: combine(old.value, element(values, at), 0, false), tags });
        }
        true
    }

    /// Has `make` carry out the pieces that lie in each object, and say whether a write has changed nothing.
    fn each_object(
        &mut self,
        access: &RangeAccess<'_>,
        mut make: impl FnMut(&mut Self, &Object, &[Piece]) -> bool,
    ) -> Interruptible {
        let mut rest = access.pieces;
        while let [first, after @ ..] = rest {
            let found = self.object(first.address, (1, access.mode), None).and_then(|object| match object.region {
                Region::Local => Err(Violation::Outside),
                _ => Ok(object),
            });
            match found {
                Ok(object) if object.holds(first) => {
                    let pieces;
                    (pieces, rest) = rest.split_at(rest.iter().take_while(|piece| object.holds(piece)).count());
                    self.claim_pieces(access, &object, pieces)?;
                    let is_unchanged = make(self, &object, pieces);
                    if !matches!(object.region, Region::Unwatched(_)) {
                        let access = RangeAccess { pieces, is_unchanged, ..*access };
                        self.announce(|observer, context, log| observer.accessed_range(context, log, &access));
                    }
                }
                found => {
                    let stray = found.as_ref().map_or(first.address, |object| object.start + object.length);
                    let (addresses, lane) = ([stray; WARP], 1 << lanes::first(access.mask));
                    let bytes = (first.address + u64::from(first.bytes) - stray) as u32;
                    let dropped = Access {
                        element_bytes: access.element_bytes,
                        ..Access::new(&addresses, lane, bytes, access.mode)
                    };
                    let violation = found.err().unwrap_or(Violation::Outside);
                    self.announce(|observer, context, log| observer.violated(context, log, &dropped, violation));
                    rest = after;
                }
            }
        }
        if self.worker.checkers.races.has_given_up { Err(Interrupt::NextPass) } else { Ok(()) }
    }

    /// Readies the pages of pieces in global memory, claims their words for this cluster, and records them.
    fn claim_pieces(&mut self, access: &RangeAccess<'_>, object: &Object, pieces: &[Piece]) -> Interruptible {
        let (Region::Global(id) | Region::Unwatched(id)) = object.region else { return Ok(()) };
        let (transaction, writes) = (&self.launch.transaction, access.mode != Mode::Read);
        let (runs, is_watched) =
            (pieces.iter().map(|piece| object.offsets(piece)), object.region == Region::Global(id));
        if writes && !is_watched {
            return Err(Interrupt::Watch(id));
        }
        transaction.prepare(id, runs.clone().flat_map(Pages::pieces).map(|(_, part)| part.start), writes);
        if is_watched && self.launch.is_parallel {
            let (owners, intent) = (transaction.owners(id), if writes { Intent::Write } else { Intent::Read });
            if !owners.is_some_and(|owners| runs.clone().all(|run| owners.claim(run, self.cluster.index, intent))) {
                return Err(Interrupt::Serialize);
            }
        }
        for reads in self.launch.memory[id].reads.iter().filter(|_| access.mode != Mode::Write) {
            runs.clone().for_each(|run| reads.mark(run.start as u64..run.end as u64));
        }
        if self.records_footprints() {
            let is_early = self.early_lanes(access.mask) == access.mask;
            let touch = super::footprints::touch(access.mode, access.semantics.strength);
            self.mark(id, (touch, access.element_bytes), runs.clone(), is_early.then_some(runs));
        }
        Ok(())
    }
}
