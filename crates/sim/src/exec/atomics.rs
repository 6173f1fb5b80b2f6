//! Atomics, lane after lane.

use super::access::{Region, Span};
use super::{Interpreter, Interruptible};
use crate::check::races::Pass;
use crate::check::{Access, FloatSum, Mode};
use crate::isa::lanes::{self, Lanes, WARP, low_bits};
use crate::isa::program::{Atomic, AtomicKind, Register, Scope, Source};
use crate::launch::context::Interrupt;
use crate::memory::bytes::Tagged;
use crate::memory::taint::Taint;

impl Interpreter<'_> {
    pub(super) fn atomic(&mut self, atomic: &Atomic, mask: u32) -> Interruptible {
        let (addresses, width) = (self.addresses(&atomic.address, mask), atomic.bytes);
        let (observes, semantics) = (atomic.destination.is_some(), atomic.semantics);
        let commutes = atomic.commutes && !observes && semantics.strength.scope() == Some(Scope::Device);
        let mode = Mode::Update { kind: atomic.kind, commutes };
        let mut access = Access { semantics, observes, ..Access::new(&addresses, mask, width, mode) };
        let spans = self.spans(&access, atomic.address.space)?;
        if let Some(upper) = atomic.upper {
            return self.wide_atomic(atomic, upper, spans, access);
        }

        let (mut olds, mut tainted) = ([0; WARP], Vec::new());
        let (mut others, is_reversed) = (Vec::new(), self.launch.schedule.reverses_lanes());
        let in_order = |span: Span| lanes::in_order(span.mask, is_reversed).map(move |lane| (span, lane));
        for span in &spans {
            if !(commutes && self.add_untainted(span, &addresses, atomic.operands[0])?) {
                others.push(*span);
            }
        }
        for (span, lane) in others.into_iter().flat_map(in_order) {
            let (address, offset) = (addresses[lane], span.offset(addresses[lane]));
            let old = self.bytes(span.region, lane).load(offset, width);
            let [first, second] = atomic.operands.map(|operand| self.value(operand)[lane]);
            let value = (atomic.combine)(old.value, first, second, matches!(span.region, Region::Shared { .. }))
                & low_bits(8 * width);

            let mut taint = self.taint(atomic.operands[0], lane).or(self.taint(atomic.operands[1], lane));
            if old.tags != 0 {
                let old_taint = self.taint_of(old.tags, lane, address, width);
                tainted.push((lane, old_taint));
                taint = if atomic.kind == AtomicKind::Exchange { Taint::default() } else { old_taint }.or(taint);
            }
            let tags = if taint.is_none() { 0 } else { taint.spread(8 * width).to_bytes(width, false) };
            self.bytes(span.region, lane).store(offset, width, Tagged { value, tags });
            self.worker.changes += u64::from(value != old.value);
            access.unchanged |= u32::from(value == old.value) << lane;
            olds[lane] = old.value;

            if let Some((format, is_packed)) = atomic.float_sum {
                for half in 0..=u64::from(is_packed) {
                    let (old, term) = (format.widen(old.value >> (16 * half)), format.widen(first >> (16 * half)));
                    let sum = FloatSum { lane, address: address + 2 * half, format, old, term };
                    self.announce(|observer, context, log| observer.added_floats(context, log, &sum));
                }
            }
        }
        if self.launch.pass == Pass::Uses {
            self.record_atomic(atomic, &addresses, &olds, mask);
        }
        if let Some(destination) = atomic.destination {
            self.polled(&spans, &olds, mask);
            self.write(destination, mask, &olds);
            tainted.into_iter().for_each(|(lane, taint)| self.set_taint(destination, lane, taint));
        }
        self.accessed(spans, &access)
    }

    /// An exchange or a compare-and-swap of 128 bits.
    #[cold]
    fn wide_atomic(
        &mut self,
        atomic: &Atomic,
        (upper, high): ([Source; 2], Register),
        spans: Vec<Span>,
        mut access: Access<'_>,
    ) -> Interruptible {
        let (mut olds, mut tainted) = ([[0; WARP]; 2], Vec::new());
        let is_reversed = self.launch.schedule.reverses_lanes();
        for (span, lane) in
            spans.iter().flat_map(|span| lanes::in_order(span.mask, is_reversed).map(move |lane| (span, lane)))
        {
            let (bytes, offset) = (self.bytes(span.region, lane), span.offset(access.addresses[lane]));
            let (old, halves) = ([0, 8].map(|step| bytes.load(offset + step, 8)), [atomic.operands, upper]);
            let new = halves.map(|[_, new]| Tagged {
                value: self.value(new)[lane],
                tags: self.taint(new, lane).to_bytes(8, false),
            });
            let stores = atomic.kind == AtomicKind::Exchange
                || (0..2).all(|half| old[half].value == self.value(halves[half][0])[lane]);
            for half in 0..2 {
                bytes.store(offset + 8 * half, 8, if stores { new[half] } else { old[half] });
                olds[half][lane] = old[half].value;
                tainted.extend((old[half].tags != 0).then_some((half, lane, old[half].tags)));
            }
            access.unchanged |= u32::from(!stores || new == old) << lane;
        }
        self.worker.changes += u64::from(access.mask & !access.unchanged != 0);
        if self.launch.pass == Pass::Uses {
            self.record_atomic(atomic, access.addresses, &olds[0], access.mask);
        }
        let destinations = [atomic.destination.unwrap_or(high), high];
        for (destination, values) in destinations.into_iter().zip(&olds) {
            self.polled(&spans, values, access.mask);
            self.write(destination, access.mask, values);
        }
        for (half, lane, tags) in tainted {
            let taint = self.taint_of(tags, lane, access.addresses[lane] + 8 * half as u64, 8);
            self.set_taint(destinations[half], lane, taint);
        }
        self.accessed(spans, &access)
    }

    /// Says whether it could. Blocks on other threads may be adding to the same words, which a taint cannot follow.
    fn add_untainted(&mut self, span: &Span, addresses: &Lanes, terms: Source) -> Interruptible<bool> {
        let is_contended = self.launch.is_parallel && matches!(span.region, Region::Global(_));
        let (bytes, values) = (self.bytes(span.region, lanes::first(span.mask)), self.value(terms));
        let offset = |lane: usize| span.offset(addresses[lane]);
        if span.region == Region::Local
            || span.mask & self.tainted(terms) != 0
            || lanes::each(span.mask).any(|lane| bytes.load(offset(lane), 4).tags != 0)
        {
            return if is_contended { Err(Interrupt::Serialize) } else { Ok(false) };
        }
        let mut changes = 0;
        for lane in lanes::each(span.mask) {
            bytes.add(offset(lane), values[lane] as u32, is_contended);
            changes += u64::from(values[lane] as u32 != 0);
        }
        self.worker.changes += changes;
        Ok(true)
    }
}
