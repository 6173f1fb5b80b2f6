//! The runtime's functions that a kernel calls to launch others.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use warpcheck_diagnostics::{Kind, words};

use super::{Interpreter, Interruptible};
use crate::LaunchConfig;
use crate::check::Misuse;
use crate::isa::program::{Call, RuntimeFunction};
use crate::launch::children::{Awaited, PendingLaunch, Place, RAISE_THE_LIMIT, Stream};
use crate::launch::context::Interrupt;
use crate::memory::address::CODE;

/// The handles of streams and events count up from here, above those that have names.
const FIRST_HANDLE: u64 = 0x100;
/// These are values of `cudaError_t`.
const INVALID_VALUE: u64 = 1;
const MEMORY_ALLOCATION: u64 = 2;
const INVALID_CONFIGURATION: u64 = 9;
const PENDING_COUNT_EXCEEDED: u64 = 69;

#[derive(Default)]
pub struct Children {
    pub launched: Vec<PendingLaunch>,
    /// By their buffers.
    prepared: FxHashMap<u64, (usize, LaunchConfig)>,
    /// The threads that have made a launch. Those of one thread may end before its next, so it counts once.
    parents: FxHashSet<u32>,
    /// By thread.
    last_errors: FxHashMap<u32, u64>,
    handles: u64,
    /// What each stream has waited for, and what each event stands for.
    streams: FxHashMap<Stream, Arc<Awaited>>,
    events: FxHashMap<u64, Awaited>,
}

impl Children {
    fn record(&mut self, event: u64, stream: Stream) {
        let mut awaited = self.streams.get(&stream).map(|awaited| (**awaited).clone()).unwrap_or_default();
        awaited.insert(stream, self.launched.len());
        self.events.insert(event, awaited);
    }

    fn wait(&mut self, stream: Stream, event: u64) {
        let awaited = Arc::make_mut(self.streams.entry(stream).or_default());
        for (&other, &end) in self.events.get(&event).into_iter().flatten() {
            awaited.entry(other).and_modify(|own| *own = end.max(*own)).or_insert(end);
        }
    }
}

impl Interpreter<'_> {
    pub(super) fn call_runtime(&mut self, function: RuntimeFunction, call: &Call, lane: usize) -> Interruptible<u64> {
        let Some(limit) = self.launch.most_children else {
            return Err(Interrupt::Unavailable(
                "the CPU engine runs dynamic parallelism only in a program that it has built; run it on a GPU".into(),
            ));
        };
        let ([first, second], thread) =
            ([0, 1].map(|position| self.argument(call, position, lane)), self.warp.order.first_thread + lane as u32);
        let (block, number) = (self.block.order.index, self.worker.children.launched.len());
        let stream = |handle| match handle {
            0 | 1 => Stream::OfBlock(block),
            2 => Stream::OfThread(thread),
            3 => Stream::Tail,
            4 => Stream::FireAndForget(number),
            _ => Stream::Created(handle),
        };
        let status = match function {
            RuntimeFunction::GetLastError => return Ok(self.worker.children.last_errors.remove(&thread).unwrap_or(0)),
            RuntimeFunction::PeekAtLastError => {
                return Ok(self.worker.children.last_errors.get(&thread).copied().unwrap_or(0));
            }
            RuntimeFunction::GetParameterBuffer => match self.prepare_child(call, lane, limit)? {
                Ok(buffer) => return Ok(buffer),
                Err(status) => {
                    self.worker.children.last_errors.insert(thread, status);
                    return Ok(0);
                }
            },
            RuntimeFunction::Launch => match self.worker.children.prepared.remove(&first) {
                Some((function, config)) => {
                    let (stream, children) = (stream(second), &mut self.worker.children);
                    let awaited = children.streams.get(&stream).cloned().unwrap_or_default();
                    children.launched.push(PendingLaunch {
                        function,
                        config,
                        buffer: first,
                        place: Place { stream, number: children.launched.len(), awaited },
                        predecessors: self.warp.order.predecessors(&mut self.block.order, lane),
                        line: self.line,
                    });
                    0
                }
                None => INVALID_VALUE,
            },
            RuntimeFunction::Create => {
                self.worker.children.handles += 1;
                self.store_for_lane(lane, first, 8, FIRST_HANDLE + self.worker.children.handles).map(|()| 0)?
            }
            RuntimeFunction::Destroy => 0,
            RuntimeFunction::RecordEvent => {
                self.worker.children.record(first, stream(second));
                0
            }
            RuntimeFunction::WaitForEvent => {
                self.worker.children.wait(stream(first), second);
                0
            }
            RuntimeFunction::Malloc => {
                let pointer = self.malloc(second)?;
                self.store_for_lane(lane, first, 8, pointer)?;
                if pointer == 0 { MEMORY_ALLOCATION } else { 0 }
            }
            RuntimeFunction::Free => self.free(lane, first),
        };
        self.worker.children.last_errors.extend((status != 0).then_some((thread, status)));
        Ok(status)
    }

    /// Returns the buffer for the launch's arguments, or the status that it fails with.
    fn prepare_child(&mut self, call: &Call, lane: usize, limit: u64) -> Interruptible<Result<u64, u64>> {
        let word = |position: usize, index: u32| {
            let slot =
                call.arguments.get(position).filter(|slot| 4 * index < slot.bytes && slot.offset.is_multiple_of(4));
            slot.map_or(0, |slot| {
                self.warp.stacks[lane].value(self.frame.storage + (slot.offset + 4 * index) as usize, 4) as u32
            })
        };
        let [grid, block] = [1, 2].map(|position| [0, 1, 2].map(|axis| word(position, axis)));
        let (config, function) =
            (LaunchConfig::new(grid, block, word(3, 0)), self.argument(call, 0, lane).wrapping_sub(CODE) as usize);
        let Some(&bytes) = self.launch.program.packed_parameter_bytes.get(function) else {
            return Ok(Err(INVALID_VALUE));
        };
        let (parents, thread) = (&mut self.worker.children.parents, self.warp.order.first_thread + lane as u32);
        let (status, reason, help) = if let Some(reason) = self.launch.profile.exceeded_limit(&config) {
            (INVALID_CONFIGURATION, reason, "the child does not run, and only cudaGetLastError in its parent tells")
        } else if parents.len() as u64 >= limit && !parents.contains(&thread) {
            let reason = format!("more than {} are pending", words::grouped(limit as usize));
            (PENDING_COUNT_EXCEEDED, reason, RAISE_THE_LIMIT)
        } else {
            parents.insert(thread);
            let buffer = self.malloc(bytes.max(1))?;
            if buffer == 0 {
                return Err(Interrupt::Unavailable(
                    "the CPU engine keeps children's arguments in the device's heap, which is full".into(),
                ));
            }
            self.worker.children.prepared.insert(buffer, (function, config));
            return Ok(Ok(buffer));
        };
        let misuse = Misuse {
            kind: Kind::LaunchFailed,
            clause: &format!("makes a launch that is refused: {reason}"),
            help,
            lane,
            other: None,
        };
        self.announce(|observer, context, log| observer.misused(context, log, &misuse));
        Ok(Err(status))
    }
}
