//! The functions that the driver provides: `printf`, `assert`, `malloc`, `free` and `cudaGraphSetConditional`.

use std::sync::Arc;

use warpcheck_diagnostics::Kind;

use super::printf::{self, Arguments};
use super::{Interpreter, Interruptible};
use crate::check::{Access, Mode, Use, Violation};
use crate::isa::lanes::{self, WARP};
use crate::isa::program::{Builtin, Call};
use crate::launch::context::Interrupt;
use crate::memory::bytes::Tagged;
use crate::memory::heap::Full;

const LONGEST_STRING: usize = 1 << 16;

impl Interpreter<'_> {
    pub(super) fn builtin(&mut self, builtin: Builtin, call: &Call, mask: u32) -> Interruptible {
        for lane in lanes::each(mask) {
            let [first, second] = [0, 1].map(|position| self.argument(call, position, lane));
            let result = match builtin {
                Builtin::Printf => self.print(lane, first, second)?,
                Builtin::AssertFail => {
                    let claim = String::from_utf8_lossy(&self.string(lane, first)?).into_owned();
                    return Err(self.fault(Kind::Assertion, &format!("fails the assertion `{claim}`"), 1 << lane));
                }
                Builtin::SetCondition => self.set_condition(call, lane, first).map(|()| 0)?,
                // Blocks share the heap, so the addresses that they get depend on their order.
                _ if self.launch.is_parallel => return Err(Interrupt::Serialize),
                Builtin::Malloc => self.malloc(first)?,
                Builtin::Runtime(function) => self.call_runtime(function, call, lane)?,
                Builtin::Free => self.free(lane, first),
            };
            if let Some(slot) =
                call.results.first().filter(|slot| matches!(slot.bytes, 4 | 8) && slot.offset.is_multiple_of(4))
            {
                self.warp.stacks[lane].store(
                    self.frame.storage + slot.offset as usize,
                    slot.bytes,
                    Tagged::plain(result),
                );
            }
        }
        Ok(())
    }

    pub(super) fn argument(&self, call: &Call, position: usize, lane: usize) -> u64 {
        let slot = call.arguments.get(position).filter(|slot| slot.bytes == 8 && slot.offset.is_multiple_of(4));
        slot.map_or(0, |slot| self.warp.stacks[lane].value(self.frame.storage + slot.offset as usize, 8))
    }

    fn set_condition(&mut self, call: &Call, lane: usize, handle: u64) -> Interruptible {
        if self.launch.most_children.is_none() {
            return Err(Interrupt::Unavailable(
                "the CPU engine has conditional nodes only in a program that it has built; run it on a GPU".into(),
            ));
        }
        let slot = call.arguments.get(1).filter(|slot| slot.bytes == 4 && slot.offset.is_multiple_of(4));
        let value = slot.map_or(0, |slot| self.warp.stacks[lane].value(self.frame.storage + slot.offset as usize, 4));
        self.store_for_lane(lane, handle, 4, value)
    }

    pub(super) fn store_for_lane(&mut self, lane: usize, address: u64, bytes: u32, value: u64) -> Interruptible {
        let addresses = [address; WARP];
        let access = Access::new(&addresses, 1 << lane, bytes, Mode::Write);
        let spans = self.spans(&access, None)?;
        if let Some(span) = spans.first() {
            self.bytes(span.region, lane).store(span.offset(address), bytes, Tagged::plain(value));
        }
        self.accessed(spans, &access)
    }

    /// Null if the heap is full.
    pub(super) fn malloc(&mut self, bytes: u64) -> Interruptible<u64> {
        const EXHAUSTED: &str =
            "the kernels call malloc more often than the CPU engine's heap allows, since it uses no byte twice";
        match Arc::make_mut(&mut self.worker.heap).allocate(bytes) {
            Ok(offset) => Ok(self.heap_start() + offset),
            Err(Full::OverLimit) => Ok(0),
            Err(Full::OutOfAddresses) => Err(Interrupt::Unavailable(EXHAUSTED.into())),
        }
    }

    fn heap_start(&self) -> u64 {
        self.launch.memory.heap.map_or(0, |heap| self.launch.memory[heap].start)
    }

    pub(super) fn free(&mut self, lane: usize, pointer: u64) -> u64 {
        let offset = pointer.wrapping_sub(self.heap_start());
        if pointer != 0 && !Arc::make_mut(&mut self.worker.heap).free(offset) {
            let addresses = [pointer; WARP];
            let access = Access::new(&addresses, 1 << lane, 1, Mode::Write);
            self.announce(|observer, context, log| observer.violated(context, log, &access, Violation::InvalidFree));
        }
        0
    }

    /// A checked load, for one lane, of something that is about to be printed.
    fn read(&mut self, lane: usize, address: u64, bytes: u32) -> Interruptible<u64> {
        let addresses = [address; WARP];
        let access = Access::new(&addresses, 1 << lane, bytes, Mode::Read);
        let spans = self.spans(&access, None)?;
        let loaded = spans
            .first()
            .map(|span| self.bytes(span.region, lane).load(span.offset(address), bytes))
            .unwrap_or_default();
        self.accessed(spans, &access)?;
        let taint = self.taint_of(loaded.tags, lane, address, bytes);
        if taint.is_undefined() {
            self.announce(|observer, context, log| observer.used_undefined(context, log, lane, taint, Use::Printed));
        }
        Ok(loaded.value)
    }

    fn string(&mut self, lane: usize, address: u64) -> Interruptible<Vec<u8>> {
        let bytes = (0..LONGEST_STRING as u64)
            .map(|step| self.read(lane, address.wrapping_add(step), 1).map(|byte| byte as u8));
        bytes.take_while(|byte| !matches!(byte, Ok(0))).collect()
    }

    /// Returns the number of arguments, as a GPU's `printf` does.
    fn print(&mut self, lane: usize, format: u64, values: u64) -> Interruptible<u64> {
        let format = self.string(lane, format)?;
        let mut arguments = PackedArguments { step: self, lane, next: values, taken: 0 };
        let (text, taken) = (printf::format(&format, &mut arguments)?, arguments.taken);
        self.worker.printed.push_back((self.block.order.index, String::from_utf8_lossy(&text).into_owned()));
        if self.worker.printed.len() > self.launch.most_prints {
            // Which calls are the oldest depends on the order of the blocks.
            if self.launch.is_parallel {
                return Err(Interrupt::Serialize);
            }
            self.worker.printed.pop_front();
            self.worker.lost_prints += 1;
        }
        Ok(taken)
    }
}

/// Each argument lies at the next multiple of its size.
struct PackedArguments<'s, 'a> {
    step: &'s mut Interpreter<'a>,
    lane: usize,
    next: u64,
    taken: u64,
}

impl Arguments for PackedArguments<'_, '_> {
    type Error = Interrupt;

    fn next(&mut self, bytes: u32) -> Interruptible<u64> {
        let address = self.next.checked_next_multiple_of(bytes.into()).unwrap_or_default();
        (self.next, self.taken) = (address.wrapping_add(bytes.into()), self.taken + 1);
        self.step.read(self.lane, address, bytes)
    }

    fn string(&mut self, address: u64) -> Interruptible<Vec<u8>> {
        self.step.string(self.lane, address)
    }
}
