//! Spreads a run's threads over the visible GPUs that are the same model as the first.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::Machine;
use crate::process::{Quota, Share};
use crate::suite::{Mode, Options};
use crate::worker::{Worker, WorkerPool};

/// A slot for each GPU. A machine with no GPU has one slot.
pub struct GpuPool {
    slots: Vec<GpuSlot>,
    assigned: AtomicUsize,
    host_memory_limit: Quota,
}

pub struct GpuSlot {
    /// The run's options, with this GPU's number filled in.
    pub options: Options,
    pub workers: WorkerPool,
    room: Quota,
}

impl GpuPool {
    /// A program under `diagnose` sees every GPU, as it would alone. `early` is a worker that has started on the first
    /// GPU.
    pub fn new(machine: &Machine, options: &Options, mut early: Option<Worker>) -> GpuPool {
        let alike = machine
            .card()
            .map(|card| &card.alike)
            .filter(|alike| alike.len() > 1 && options.card.is_none() && matches!(options.mode, Mode::Test));
        let cards = alike.map_or(vec![options.card], |alike| alike.iter().copied().map(Some).collect());
        // Buffers get half of the card. The rest is for the contexts, and for other processes.
        let room = machine.card().map_or(usize::MAX, |card| card.memory_bytes / 2);
        let slot = |card| {
            let options = Options { card, ..options.clone() };
            GpuSlot {
                workers: WorkerPool::new(options.gpu_environment(), early.take()),
                options,
                room: Quota::new(room),
            }
        };
        GpuPool {
            slots: cards.into_iter().map(slot).collect(),
            assigned: AtomicUsize::new(0),
            host_memory_limit: Quota::new(machine.host_memory_limit),
        }
    }

    pub fn shut_down_workers(&self) {
        self.slots.iter().for_each(|slot| slot.workers.shut_down());
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn first(&self) -> &Options {
        &self.slots[0].options
    }

    /// `slot` is the calling thread's own state. A thread keeps the slot that it first gets.
    pub fn slot(&self, slot: &mut Option<usize>) -> &GpuSlot {
        &self.slots[*slot.get_or_insert_with(|| self.assigned.fetch_add(1, Ordering::Relaxed) % self.len())]
    }

    /// Waits until the host and the GPU have room for `bytes` of buffers. Trials that each fit need not fit together.
    pub fn reserve<'a>(&'a self, slot: &'a GpuSlot, bytes: usize) -> [Share<'a>; 2] {
        [self.host_memory_limit.take(bytes), slot.room.take(bytes)]
    }
}
