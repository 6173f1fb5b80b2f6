//! `cp.async`. Its destination counts as unwritten from the copy's start until the wait that covers it,
//! so a missing wait shows as a read of unwritten memory.

use warpcheck_ptx::Space;

use super::{Interpreter, Interruptible};
use crate::check::{Access, Mode};
use crate::exec::warp::PendingCopy;
use crate::isa::lanes::{self, Lanes, WARP};
use crate::isa::program::{Address, Source, Strength};
use crate::memory::bytes::Tagged;

fn access(addresses: &Lanes, mask: u32, bytes: u32, mode: Mode) -> Access<'_> {
    Access { addresses, mask, bytes, element_bytes: bytes.min(4), mode, scope: None, unchanged: 0 }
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
        self.warp.copies.resize_with(WARP, || [Vec::new()].into());
        for (span, lane) in spans.iter().flat_map(|span| lanes::each(span.mask).map(move |lane| (span, lane))) {
            let offset = span.offset(destinations[lane]);
            self.bytes(span.region, lane).forget(offset..offset + bytes as usize);
            let copy = PendingCopy { to: destinations[lane], words: words[lane], bytes, line: self.line };
            self.warp.copies[lane].back_mut().into_iter().for_each(|open| open.push(copy));
        }
        self.accessed(spans, &access, Strength::Weak);
        Ok(())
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
        self.accessed(spans, &access, Strength::Weak);
        Ok(())
    }

    pub(super) fn commit_copies(&mut self, mask: u32) {
        self.warp.copies.resize_with(WARP, || [Vec::new()].into());
        lanes::each(mask).for_each(|lane| self.warp.copies[lane].push_back(Vec::new()));
    }

    pub(super) fn finish_copies(&mut self, unfinished: usize, mask: u32) -> Interruptible {
        for lane in lanes::each(mask) {
            let Some(groups) = self.warp.copies.get_mut(lane) else { break };
            let finished: Vec<_> = groups.drain(..(groups.len() - 1).saturating_sub(unfinished)).flatten().collect();
            for copy in finished {
                let addresses = [copy.to; WARP];
                let access = access(&addresses, 1 << lane, copy.bytes, Mode::Write);
                self.line = copy.line;
                let spans = self.spans(&access, Some(Space::Shared))?;
                for (span, (word, step)) in spans
                    .iter()
                    .flat_map(|span| copy.words.iter().zip((0..copy.bytes).step_by(4)).map(move |piece| (span, piece)))
                {
                    self.bytes(span.region, lane).store(span.offset(copy.to) + step as usize, 4, *word);
                }
                self.worker.changes += 1;
                self.accessed(spans, &access, Strength::Weak);
            }
        }
        Ok(())
    }
}
