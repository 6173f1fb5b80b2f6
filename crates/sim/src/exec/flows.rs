//! Records where each operation's values come from and go to, for `check::races::uses`.

use rustc_hash::FxHashMap;

use super::Interpreter;
use crate::check::races::uses::{Event, Flows, Holder, Read, Sink};
use crate::isa::branches::BranchKind;
use crate::isa::lanes::{self, Lanes, WARP, low_bits};
use crate::isa::program::*;
use crate::memory::address::{self, CODE, Window};

#[derive(Default)]
pub struct Recording {
    pub flows: Flows,
    lineages: FxHashMap<Holder, Lineage>,
}

/// What a holder's value comes from.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Lineage {
    /// Indices, parameters and constants alone.
    #[default]
    Computed,
    Memory,
    /// It is what a compare-and-swap returned.
    Swap,
}

/// The generic address of a byte of the frame at some depth.
fn in_frame(depth: usize, offset: u32) -> u64 {
    address::LOCAL + address::slot_start(depth) + u64::from(offset)
}

fn halfwords(address: u64, bytes: u32) -> impl Iterator<Item = Holder> {
    (address / 2..(address + u64::from(bytes)).div_ceil(2)).map(Holder::Stack)
}

impl Interpreter<'_> {
    fn holder(&self, source: Source) -> Option<Holder> {
        let Source::Register(register) = source else { return None };
        Some(self.register(register))
    }

    fn register(&self, register: Register) -> Holder {
        Holder::Register(self.index(register) as u32)
    }

    fn lineage(&self, holder: Option<Holder>) -> Lineage {
        holder.and_then(|holder| self.warp.recording.lineages.get(&holder)).copied().unwrap_or_default()
    }

    fn push(&mut self, event: Event) {
        self.warp.recording.flows.push(event);
    }

    fn sink(&mut self, sources: impl IntoIterator<Item = Source>, mask: u32, sink: Sink) {
        for source in sources {
            self.holder(source).into_iter().for_each(|holder| self.push(Event::Use(holder, mask, sink)));
        }
    }

    /// Ends an operation whose inputs have been pushed.
    fn results(&mut self, holders: impl IntoIterator<Item = Holder>, replaced: u32, lineage: Lineage) {
        for holder in holders {
            self.push(Event::Result { holder, replaced });
            self.warp.recording.lineages.insert(holder, lineage);
        }
        self.push(Event::End);
    }

    fn record_move(
        &mut self,
        from: impl IntoIterator<Item = Holder>,
        to: impl IntoIterator<Item = Holder>,
        mask: u32,
        replaced: u32,
    ) {
        let mut lineage = Lineage::Computed;
        for holder in from {
            lineage = lineage.max(self.lineage(Some(holder)));
            self.push(Event::Input(holder, mask));
        }
        self.results(to, replaced, lineage);
    }

    fn push_read(&mut self, lanes: u32, semantics: Semantics, always_counts: bool, addresses: Option<&Lanes>) {
        let addresses =
            addresses.filter(|_| self.launch.program.has_tolerant_atomics).map(|&addresses| addresses.into());
        let is_strong = semantics.strength != Strength::Weak;
        self.push(Event::Read(
            Read { step: self.warp.steps, line: self.line, lanes, is_strong, always_counts, addresses }.into(),
        ));
    }

    /// Comes before an operation that the lanes in `active` are at, and that those in `mask` carry out.
    #[cold]
    pub(super) fn record_flows(&mut self, op: &Op, mask: u32, active: u32) {
        let Interpreter { warp, worker, .. } = self;
        warp.recording.flows.trim(warp.order.first_thread, &mut worker.uses);
        let selections = &self.launch.program.selections;
        if let Some(selected) = selections.selected.get(&self.pc) {
            self.record_join(selected, active);
        }
        if let Some((predicate, _)) = op.guard {
            let predicate = self.register(predicate);
            let sink = match (&op.action, self.launch.program.branches[self.pc as usize]) {
                (Action::Compute(_) | Action::Special(..) | Action::Load(..), _) => None,
                (Action::Atomic(atomic), _) if atomic.kind.tolerates_stale_reads() => Some(Sink::Guard),
                (_, BranchKind::Guard) => Some(Sink::Guard),
                (_, BranchKind::Loop) => Some(Sink::Loop),
                (_, BranchKind::GuardedLoop) => Some(Sink::Retry),
                (_, BranchKind::Other) => Some(Sink::Branch),
            };
            match sink.zip(selections.joins.get(&self.pc)) {
                Some((sink, &join)) => {
                    self.push(Event::Selector(predicate, active, sink));
                    self.results([Holder::Way(join)], 0, Lineage::Computed);
                }
                None => sink.into_iter().for_each(|sink| self.push(Event::Use(predicate, active, sink))),
            }
            // Whether a register is written at all is a part of its value.
            let destinations: Vec<_> = op.action.destinations().into_iter().map(|each| self.register(each)).collect();
            self.record_move([predicate], destinations, active, 0);
        }
        match &op.action {
            _ if mask == 0 => {}
            Action::Compute(compute) => self.record_compute(compute, mask),
            Action::Load(transfer, destinations) => self.record_load(transfer, destinations, mask),
            Action::Store(transfer, sources) => self.record_store(transfer, sources, mask),
            Action::Collective(collective) => {
                self.sink([collective.members], mask, Sink::Data);
                let is_together = self.value(collective.members)[lanes::first(mask)] as u32 & self.warp.live == mask;
                if !is_together {
                    self.sink(collective.sources, mask, Sink::Data);
                }
                let [value, selector, bounds] = collective.sources;
                self.sink([selector, bounds], mask, Sink::Data);
                let operands = collective.sources.map(|source| *self.value(source));
                // Only a shuffle takes each lane's result from one lane.
                let givers = match super::collectives::outcome(collective.kind, mask, operands.each_ref()).1 {
                    Some(sources) => std::array::from_fn(|lane| u32::from(lanes::has(mask, lane)) << sources[lane]),
                    None => std::array::from_fn(|lane| if lanes::has(mask, lane) { mask } else { 0 }),
                };
                self.holder(value).into_iter().for_each(|holder| self.push(Event::SharedInput(holder, givers.into())));
                self.record_results(op, mask);
            }
            Action::Call(call) => self.record_call(call, mask),
            Action::Return => {
                let (frame, program) = (self.frame.clone(), self.launch.program);
                if let (Some((_, position)), Some(function)) = (&frame.caller, &program.functions[frame.function])
                    && let Action::Call(call) = &program.ops[*position as usize].action
                {
                    self.record_passing((frame.depth, &function.results), (frame.depth - 1, &call.results), mask);
                }
            }
            // It is recorded once its result is known.
            Action::Atomic(_) => {}
            Action::Fetch(fetch) => {
                self.sink(op.action.controls(), mask, Sink::Data);
                self.push_read(mask, Semantics::default(), fetch.destinations.is_empty(), None);
                self.record_results(op, mask);
            }
            Action::Barrier(Barrier { reduction: Some((_, predicate, _)), .. }) => {
                self.sink([*predicate], mask, Sink::Branch);
                self.sink(op.action.controls(), mask, Sink::Data);
                self.record_results(op, mask);
            }
            other => {
                self.sink(other.controls(), mask, Sink::Data);
                self.record_results(op, mask);
            }
        }
    }

    /// The way that a lane has come is a part of every value that it might have computed on another.
    fn record_join(&mut self, selected: &[Register], active: u32) {
        let way = Holder::Way(self.pc);
        self.push(Event::Input(way, active));
        selected.iter().for_each(|&each| self.push(Event::Result { holder: self.register(each), replaced: 0 }));
        self.push(Event::End);
        self.results([way], active, Lineage::Computed);
    }

    fn record_results(&mut self, op: &Op, mask: u32) {
        let destinations: Vec<_> = op.action.destinations().into_iter().map(|each| self.register(each)).collect();
        self.results(destinations, mask, Lineage::Memory);
    }

    fn record_compute(&mut self, compute: &Compute, mask: u32) {
        let (inputs, result) = (compute.sources.map(|source| self.holder(source)), self.register(compute.destination));
        let lineages = inputs.map(|input| self.lineage(input));
        let is_predicate = compute.result_bits == 1;
        let used = match compute.flow {
            Flow::Select => {
                let first = mask & lanes::such_that(|lane| self.value(compute.sources[2])[lane] & 1 == 1);
                [first, mask & !first, mask, mask]
            }
            Flow::Bitwise if is_predicate && inputs[1].is_some() => {
                // The compiler turns `a && b` into a load of both. Where either would decide alone, one has to count.
                let [first, second] = [0, 1].map(|position| self.lanes_decided_by(compute, position, mask));
                let neither = mask & !(first | second);
                if lineages[0] <= lineages[1] {
                    [first | neither, second, 0, 0]
                } else {
                    [first, second | neither, 0, 0]
                }
            }
            _ => [mask; 4],
        };
        let tests_a_swap = is_predicate && lineages.contains(&Lineage::Swap);
        for (position, input) in inputs.into_iter().enumerate() {
            input.into_iter().for_each(|holder| match tests_a_swap && lineages[position] != Lineage::Swap {
                true => self.push(Event::Use(holder, mask, Sink::SwapTest)),
                false => self.push(Event::Input(holder, used[position])),
            });
        }
        let is_copy = !is_predicate && inputs[1..] == [None; 3];
        let lineage = lineages.into_iter().max().unwrap_or_default();
        self.results([result], mask, if is_copy { lineage } else { lineage.min(Lineage::Memory) });
    }

    /// The lanes whose result would differ if the predicate at this position did.
    fn lanes_decided_by(&self, compute: &Compute, position: usize, mask: u32) -> u32 {
        let [as_is, flipped] = [0, 1].map(|flip| {
            let (mut operands, mut results) = (compute.sources.map(|source| *self.value(source)), [0; WARP]);
            operands[position].iter_mut().for_each(|value| *value ^= flip);
            (compute.evaluate)(operands.each_ref(), mask, &mut results);
            results
        });
        mask & lanes::such_that(|lane| (as_is[lane] ^ flipped[lane]) & 1 == 1)
    }

    /// The addresses of an access, and the lanes that have each of those in local memory.
    fn local_parts(&mut self, address: &Address, mask: u32) -> (Lanes, Vec<(u64, u32)>) {
        self.sink([address.base], mask, Sink::Data);
        let addresses = self.addresses(address, mask);
        let local = mask & lanes::such_that(|lane| matches!(address::window(addresses[lane]), Window::Local(_)));
        (addresses, lanes::by_value(&addresses, local).collect())
    }

    fn record_load(&mut self, transfer: &Transfer, destinations: &[Register], mut mask: u32) {
        let ((addresses, local), width) = (self.local_parts(&transfer.address, mask), transfer.element_bytes);
        let destinations: Vec<_> = destinations.iter().map(|&each| self.register(each)).collect();
        for (address, lanes) in local {
            for (&destination, address) in destinations.iter().zip((address..).step_by(width as usize)) {
                self.record_move(halfwords(address, width), [destination], lanes, lanes);
            }
            mask &= !lanes;
        }
        if mask != 0 {
            let always_counts = matches!(transfer.semantics.strength, Strength::Strong(_));
            self.push_read(mask, transfer.semantics, always_counts, Some(&addresses));
            self.results(
                destinations,
                mask,
                if transfer.address.is_in_frame() { Lineage::Computed } else { Lineage::Memory },
            );
        }
    }

    fn record_store(&mut self, transfer: &Transfer, sources: &[Source], mut mask: u32) {
        let width = transfer.element_bytes;
        for (address, lanes) in self.local_parts(&transfer.address, mask).1 {
            for (&source, address) in sources.iter().zip((address..).step_by(width as usize)) {
                self.record_move(
                    self.holder(source),
                    halfwords(address, width),
                    lanes,
                    if width < 2 { 0 } else { lanes },
                );
            }
            mask &= !lanes;
        }
        self.sink(sources.iter().copied(), mask, Sink::Data);
    }

    fn record_call(&mut self, call: &Call, mask: u32) {
        let Callee::At(pointer) = call.callee else { return self.push(Event::StackEscapes) };
        self.sink([pointer], mask, Sink::Data);
        let (pointers, program, depth) = (*self.value(pointer), self.launch.program, self.frame.depth);
        for (pointer, lanes) in lanes::by_value(&pointers, mask) {
            if let Some(Some(callee)) = program.functions.get(pointer.wrapping_sub(CODE) as usize) {
                self.record_passing((depth, &call.arguments), (depth + 1, &callee.params), lanes);
            }
        }
    }

    /// Each side is the depth of a frame, and slots in it.
    fn record_passing(&mut self, from: (usize, &[Slot]), to: (usize, &[Slot]), mask: u32) {
        for (source, destination) in from.1.iter().zip(to.1) {
            let bytes = source.bytes.min(destination.bytes);
            for step in (0..bytes).step_by(2) {
                let width = (bytes - step).min(2);
                let (source, destination) =
                    (in_frame(from.0, source.offset + step), in_frame(to.0, destination.offset + step));
                let is_whole = width == 2 && destination.is_multiple_of(2);
                self.record_move(
                    halfwords(source, width),
                    halfwords(destination, width),
                    mask,
                    if is_whole { mask } else { 0 },
                );
            }
        }
    }

    /// Comes before the old values are written to their register.
    #[cold]
    pub(super) fn record_atomic(&mut self, atomic: &Atomic, addresses: &Lanes, olds: &[u64; WARP], mask: u32) {
        let is_swap = atomic.kind == AtomicKind::CompareAndSwap;
        self.sink(atomic.upper.into_iter().flat_map(|(upper, _)| upper).chain([atomic.address.base]), mask, Sink::Data);
        self.sink(atomic.operands, mask, if is_swap { Sink::SwapOperand } else { Sink::Data });
        if atomic.kind.tolerates_stale_reads() {
            self.push(Event::TolerantAtomic { addresses: (*addresses).into(), lanes: mask, bytes: atomic.bytes });
        }
        // Where a swap succeeds, the value that it expected is as good as the one that it returns.
        let expected = self.value(atomic.operands[0]);
        let confirmed =
            mask & lanes::such_that(|lane| (expected[lane] ^ olds[lane]) & low_bits(8 * atomic.bytes.min(8)) == 0);
        self.push_read(mask, atomic.semantics, true, None);
        if let Some(holder) = self.holder(atomic.operands[0]).filter(|_| is_swap) {
            self.push(Event::Result { holder, replaced: confirmed });
        }
        self.results(
            atomic.destination.map(|each| self.register(each)),
            mask,
            if is_swap { Lineage::Swap } else { Lineage::Memory },
        );
    }
}
