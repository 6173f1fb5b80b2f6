//! `cp.async`. A copy is an agent of its own, which may touch its source and its target at any time until it is waited
//! for. The race checker is told of both at the start. The bytes land at the end, so a missing wait gives stale values.

use std::collections::VecDeque;

use super::access::Region;
use super::{Interpreter, Interruptible};
use crate::check::{Access, Actor, Mode};
use crate::isa::lanes::{self, Lanes, WARP};
use crate::isa::program::{Address, Source};
use crate::memory::bytes::Tagged;
use crate::sync::{Agent, Knowledge};
use warpcheck_ptx::Space;

fn access(addresses: &Lanes, mask: u32, bytes: u32, mode: Mode) -> Access<'_> {
    Access { element_bytes: bytes.min(4), actor: Actor::Copy, ..Access::new(addresses, mask, bytes, mode) }
}

/// One thread's copies that have not been waited for.
#[derive(Default)]
pub struct Copies {
    /// Oldest first, each with the block's clock at its start.
    pending: VecDeque<(u32, PendingCopy)>,
    /// The block's clock at the commit of each group.
    groups: VecDeque<u32>,
    pub(super) bulk_groups: VecDeque<u32>,
}

/// Bytes that have been read, and are yet to be written.
struct PendingCopy {
    region: Region,
    offset: usize,
    words: [Tagged; 4],
    bytes: u32,
}

impl Interpreter<'_> {
    pub(super) fn start_copy(
        &mut self,
        to: &Address,
        from: &Address,
        bytes: u32,
        present: Source,
        mask: u32,
    ) -> Interruptible {
        let (destinations, sources, present) =
            (self.addresses(to, mask), self.addresses(from, mask), *self.value(present));
        let mut words = [[Tagged::default(); 4]; WARP];
        let whole = mask & lanes::such_that(|lane| present[lane] as u32 >= bytes);
        self.read_pieces(&sources, whole, bytes, 0, &mut words)?;
        // The bytes beyond those that are present are zeros, and are not read.
        for byte in 0..bytes {
            let partial = mask & !whole & lanes::such_that(|lane| present[lane] as u32 > byte);
            self.read_pieces(
                &sources.map(|address| address.wrapping_add(byte.into())),
                partial,
                1,
                byte as usize,
                &mut words,
            )?;
        }

        let access = access(&destinations, mask, bytes, Mode::Write);
        let spans = self.spans(&access, to.space)?;
        self.warp.copies.resize_with(WARP, Copies::default);
        for (span, lane) in spans.iter().flat_map(|span| lanes::each(span.mask).map(move |lane| (span, lane))) {
            let copy =
                PendingCopy { region: span.region, offset: span.offset(destinations[lane]), words: words[lane], bytes };
            self.warp.copies[lane].pending.push_back((self.block.order.clock, copy));
        }
        self.accessed(spans, &access)
    }

    /// Reads `bytes` from each address into its lane's words, from byte `start` on.
    fn read_pieces(
        &mut self,
        addresses: &Lanes,
        mask: u32,
        bytes: u32,
        start: usize,
        words: &mut [[Tagged; 4]; WARP],
    ) -> Interruptible {
        let (access, width) = (access(addresses, mask, bytes, Mode::Read), bytes.min(4));
        let spans = self.spans(&access, Some(Space::Global))?;
        for (span, lane) in spans.iter().flat_map(|span| lanes::each(span.mask).map(move |lane| (span, lane))) {
            for step in (0..bytes as usize).step_by(4) {
                let Tagged { value, tags } =
                    self.bytes(span.region, lane).load(span.offset(addresses[lane]) + step, width);
                let tags = if tags == 0 {
                    0
                } else {
                    self.taint_of(tags, lane, addresses[lane] + step as u64, width).to_bytes(width, false)
                };
                let (word, shift) = (&mut words[lane][(start + step) / 4], start % 4 * 8);
                *word = Tagged { value: word.value | value << shift, tags: word.tags | tags << shift };
            }
        }
        self.accessed(spans, &access)
    }

    pub(super) fn commit_copies(&mut self, mask: u32) {
        self.warp.copies.resize_with(WARP, Copies::default);
        self.block.order.tick();
        lanes::each(mask).for_each(|lane| self.warp.copies[lane].groups.push_back(self.block.order.clock));
    }

    /// Waits for all but the latest `unfinished` groups.
    pub(super) fn wait_for_copies(&mut self, unfinished: usize, mask: u32) {
        for lane in lanes::each(mask) {
            let Some(Copies { groups, .. }) = self.warp.copies.get_mut(lane) else { break };
            let latest = groups.drain(..groups.len().saturating_sub(unfinished)).next_back();
            if let Some(clock) = latest {
                let finished = self.finish_copies(lane, clock);
                self.warp.order.learn(1 << lane, self.warp.live, &finished);
            }
        }
    }

    /// Lands a lane's copies that started before `clock`, and returns the knowledge of that.
    pub(super) fn finish_copies(&mut self, lane: usize, clock: u32) -> Knowledge {
        let is_due = |&mut (started, _): &mut (u32, PendingCopy)| started < clock;
        while let Some((_, copy)) =
            self.warp.copies.get_mut(lane).and_then(|copies| copies.pending.pop_front_if(is_due))
        {
            for (word, step) in copy.words.into_iter().zip((0..copy.bytes as usize).step_by(4)) {
                self.bytes(copy.region, lane).store(copy.offset + step, 4, word);
            }
            self.worker.changes += 1;
        }
        Knowledge::of(Agent::Copies(self.warp.order.first_thread + lane as u32), clock)
    }
}
