//! Loads and stores.

use std::iter::Empty;

use super::access::{Object, Region, Span};
use super::{Interpreter, Interruptible};
use crate::check::{Access, Mode};
use crate::isa::lanes::{self, ALL, Lanes, WARP, low_bits, sign_extend};
use crate::isa::program::{Register, Source, Strength, Transfer};
use crate::memory::address::{self, Window};
use crate::memory::bytes::Tagged;
use crate::memory::footprint::Touch;

fn access<'a>(transfer: &Transfer, addresses: &'a Lanes, mask: u32, elements: usize, mode: Mode) -> Access<'a> {
    let Transfer { element_bytes, semantics, .. } = *transfer;
    let observes = mode == Mode::Read && semantics.strength != Strength::Weak;
    Access { element_bytes, semantics, observes, ..Access::new(addresses, mask, element_bytes * elements as u32, mode) }
}

impl Interpreter<'_> {
    #[inline(always)]
    pub(super) fn load(&mut self, transfer: &Transfer, destinations: &[Register], mask: u32) -> Interruptible {
        let (addresses, width) = (self.addresses(&transfer.address, mask), transfer.element_bytes);
        let access = access(transfer, &addresses, mask, destinations.len(), Mode::Read);
        if self.load_uniform(transfer, destinations, &access) {
            return Ok(());
        }
        let spans = self.spans(&access, transfer.address.space)?;

        for (&destination, step) in destinations.iter().zip((0..).step_by(width as usize)) {
            let (mut values, mut tagged) = ([0; WARP], Vec::new());
            for span in &spans {
                let offset = |lane: usize| span.offset(addresses[lane]) + step;
                if self.load_untagged(span, &addresses, (step, width), &mut values) {
                    continue;
                }
                for lane in lanes::each(span.mask) {
                    let Tagged { value, tags } = self.bytes(span.region, lane).load(offset(lane), width);
                    values[lane] = value;
                    if tags != 0 {
                        tagged.push((lane, tags));
                    }
                }
            }
            if access.observes {
                self.polled(&spans, &values, mask);
            }
            if transfer.is_signed {
                values = values.map(|value| sign_extend(value, 8 * width) as u64);
            }
            self.write(destination, mask, &values);
            for (lane, tags) in tagged {
                let mut taint = self.taint_of(tags, lane, addresses[lane] + step as u64, width);
                if transfer.is_signed {
                    taint.undefined = sign_extend(taint.undefined, 8 * width) as u64;
                }
                self.set_taint(destination, lane, taint);
            }
        }
        self.accessed(spans, &access)
    }

    /// The quick way for parameters and tables: one address, in memory that no thread writes. Says whether it served.
    #[inline(always)]
    fn load_uniform(&mut self, transfer: &Transfer, destinations: &[Register], access: &Access<'_>) -> bool {
        let Access { addresses, mask, bytes, element_bytes: width, .. } = *access;
        let address = addresses[lanes::first(mask)];
        if address::window(address) != Window::Global || mask & lanes::such_that(|lane| addresses[lane] != address) != 0
        {
            return false;
        }
        let object = self.object(address, (bytes, Mode::Read), transfer.address.space);
        let Ok(Object { region: Region::Unwatched(id), origin, .. }) = object else { return false };
        let (allocation, start) = (&self.launch.memory[id], (address - origin) as usize);
        let offsets = start..start + bytes as usize;
        let elements = offsets.clone().step_by(width as usize).map(|offset| allocation.pages.bytes.load(offset, width));
        let may_have_tags = self.launch.transaction.prepare(id, [start, offsets.end - 1].into_iter(), false);
        if access.observes
            || self.launch.config.is_dependent
            || self.launch.is_parent
            || may_have_tags && elements.clone().any(|each| each.tags != 0)
        {
            return false;
        }
        for (&destination, Tagged { value, .. }) in destinations.iter().zip(elements) {
            let value = if transfer.is_signed { sign_extend(value, 8 * width) as u64 } else { value };
            self.write(destination, mask, &[value; WARP]);
        }
        allocation.reads.iter().for_each(|reads| reads.mark(offsets.start as u64..offsets.end as u64));
        if self.records_footprints() {
            self.mark(id, (Touch::Read, width), std::iter::once(offsets), None::<Empty<_>>);
        }
        true
    }

    /// The quick way for the commonest loads: every lane from one place, or each of a word. Says whether it served.
    #[inline(always)]
    fn load_untagged(&self, span: &Span, addresses: &Lanes, (step, width): (usize, u32), values: &mut Lanes) -> bool {
        if span.mask != ALL || span.region == Region::Local {
            return false;
        }
        let (bytes, offset) = (self.bytes(span.region, 0), |lane: usize| span.offset(addresses[lane]) + step);
        let mut tags = 0;
        if span.neighbours.repeating == ALL << 1 {
            let only = bytes.load(offset(0), width);
            (*values, tags) = ([only.value; WARP], only.tags);
        } else if width == 8 {
            for (lane, value) in values.iter_mut().enumerate() {
                let word = bytes.load(offset(lane), 8);
                (*value, tags) = (word.value, tags | word.tags);
            }
        } else if width != 4 {
            return false;
        } else if span.neighbours.adjoining == ALL << 1 && addresses[1] - addresses[0] == 4 {
            tags = bytes.load_row(offset(0), values, span.may_have_tags);
        } else if !span.may_have_tags {
            for (lane, value) in values.iter_mut().enumerate() {
                *value = bytes.value(offset(lane), 4);
            }
        } else {
            for (lane, value) in values.iter_mut().enumerate() {
                let word = bytes.load(offset(lane), 4);
                (*value, tags) = (word.value, tags | word.tags);
            }
        }
        tags == 0
    }

    #[inline(always)]
    pub(super) fn store(&mut self, transfer: &Transfer, sources: &[Source], mask: u32) -> Interruptible {
        let (addresses, width) = (self.addresses(&transfer.address, mask), transfer.element_bytes);
        let access = access(transfer, &addresses, mask, sources.len(), Mode::Write);
        let spans = self.spans(&access, transfer.address.space)?;

        let mut changed = 0;
        for (&source, step) in sources.iter().zip((0..).step_by(width as usize)) {
            let (values, tainted) = (self.value(source), self.tainted(source));
            for span in &spans {
                if (span.mask, width, tainted) == (ALL, 4, 0) && span.region != Region::Local {
                    let bytes = self.bytes(span.region, 0);
                    if span.neighbours.adjoining == ALL << 1 && sources.len() == 1 {
                        changed |= bytes.store_row(span.offset(addresses[0]), values);
                        continue;
                    }
                    for lane in 0..WARP {
                        let (new, offset) =
                            (Tagged::plain(values[lane] & low_bits(32)), span.offset(addresses[lane]) + step);
                        changed |= u32::from(bytes.load(offset, 4) != new) << lane;
                        bytes.store(offset, 4, new);
                    }
                    continue;
                }
                for lane in lanes::each(span.mask) {
                    let tags = if lanes::has(tainted, lane) {
                        self.taint(source, lane).to_bytes(width, span.region == Region::Local)
                    } else {
                        0
                    };
                    let new = Tagged { value: values[lane] & low_bits(8 * width), tags };
                    let (bytes, offset) = (self.bytes(span.region, lane), span.offset(addresses[lane]) + step);
                    changed |= u32::from(bytes.load(offset, width) != new) << lane;
                    bytes.store(offset, width, new);
                }
            }
        }
        let is_visible = spans.iter().any(|span| span.region != Region::Local && span.mask & changed != 0);
        self.worker.changes += u64::from(is_visible);
        self.accessed(spans, &Access { unchanged: !changed, ..access })
    }
}
