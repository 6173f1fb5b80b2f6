//! Skips a launch that repeats an earlier one on the same data.
//!
//! Benchmarks run their launches hundreds of times. The simulator is deterministic, so an earlier launch's trace stands
//! for running it again in two cases:
//!
//! - nothing that it touched has changed since, and running it again would change nothing;
//! - all that it touched holds again what it held before that launch. Its results are then copied into place.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::{LaunchConfig, LaunchRequest, Trace};
use crate::memory::transaction::Transaction;
use crate::memory::{Backing, Memory};
use crate::{AllocationId, Contents, Kernel, Touch};

/// How many launches are remembered in case they come again.
const REMEMBERED: usize = 512;
/// The most bytes of results that are kept, for all launches together.
const KEPT_BYTES: u64 = 256 << 20;
/// Hashing this many bytes costs about as much as one step. A launch that took fewer steps is run again.
const BYTES_PER_STEP: u64 = 64;
/// A launch that has had new data this many times in a row is no benchmark's, and is not hashed again.
const MOST_MISSES: u32 = 3;
const CHUNK_BYTES: usize = 1 << 16;

#[derive(Default)]
pub struct Repeats(HashMap<Signature, Remembered>);

#[derive(PartialEq, Eq, Hash)]
struct Signature {
    kernel: *const Kernel,
    config: LaunchConfig,
    is_cooperative: bool,
    arguments: Vec<Vec<u8>>,
}

struct Remembered {
    trace: Rc<Trace>,
    /// The version of each allocation in the trace, when the launch ended.
    versions: Vec<u64>,
    replay: Option<Replay>,
    misses: u32,
}

/// For each allocation, its offsets from the first that a launch touches to the last.
type Hulls = Vec<(AllocationId, Range<u64>)>;

/// What some hulls held before a launch.
#[derive(PartialEq)]
pub struct Inputs(Hulls, blake3::Hash);

struct Replay {
    inputs: Inputs,
    /// What each hull that it wrote to held after it.
    results: Vec<(AllocationId, u64, Contents)>,
}

pub enum Recall {
    /// Memory is as the launch would leave it.
    Done(Rc<Trace>),
    /// It has to run. With its inputs, its results can be kept.
    Run(Option<Inputs>),
}

impl Signature {
    fn of(request: &LaunchRequest<'_>) -> Signature {
        let LaunchRequest { kernel, config, is_cooperative, arguments, .. } = *request;
        Signature { kernel: Rc::as_ptr(kernel), config, is_cooperative, arguments: arguments.to_vec() }
    }
}

fn versions(trace: &Trace, memory: &Memory) -> Vec<u64> {
    trace.footprints.iter().map(|&(id, _)| memory[id].version).collect()
}

fn hulls(trace: &Trace) -> Hulls {
    trace.footprints.iter().filter_map(|(id, footprint)| Some((*id, footprint.hull()?))).collect()
}

/// Fetches what the host may have changed.
fn refresh(
    request: &mut LaunchRequest<'_>,
    memory: &mut Memory,
    parts: impl Iterator<Item = (AllocationId, Range<u64>)>,
) {
    let host = request.host();
    let transaction = Transaction::begin(memory, host.as_ref());
    parts.for_each(|(id, offsets)| transaction.refresh(id, offsets));
    transaction.end().commit(memory);
}

impl Inputs {
    /// Nothing where that would cost more than the launch, or the memory is not the simulator's to keep.
    fn now(trace: &Trace, request: &mut LaunchRequest<'_>, memory: &mut Memory) -> Option<Inputs> {
        let hulls = hulls(trace);
        let bytes: u64 = hulls.iter().map(|(_, hull)| hull.end - hull.start).sum();
        let is_kept = |&(id, _): &(AllocationId, _)| !memory[id].is_freed && memory[id].backing != Backing::Mirror;
        if bytes > KEPT_BYTES.min(trace.steps.saturating_mul(BYTES_PER_STEP)) || !hulls.iter().all(is_kept) {
            return None;
        }
        refresh(request, memory, hulls.iter().cloned());
        let mut hasher = blake3::Hasher::new();
        for &(id, Range { start, end }) in &hulls {
            for start in (start as usize..end as usize).step_by(CHUNK_BYTES) {
                let Contents { values, tags } =
                    memory[id].pages.contents(start..(start + CHUNK_BYTES).min(end as usize));
                hasher.update(&values).update(&[tags.is_empty().into()]).update(&tags);
            }
        }
        Some(Inputs(hulls, hasher.finalize()))
    }
}

impl Replay {
    fn bytes(&self) -> u64 {
        self.results.iter().map(|(.., contents)| (contents.values.len() + contents.tags.len()) as u64).sum()
    }
}

impl Repeats {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn recall(&mut self, request: &mut LaunchRequest<'_>, memory: &mut Memory) -> Recall {
        let Some(known) = self.0.get_mut(&Signature::of(request)) else { return Recall::Run(None) };
        if known.trace.is_repeatable {
            let runs = known.trace.footprints.iter().flat_map(|(id, footprint)| {
                Touch::ALL.into_iter().flat_map(|touch| footprint[touch].runs()).map(|run| (*id, run.clone()))
            });
            refresh(request, memory, runs);
            if versions(&known.trace, memory) == known.versions {
                return Recall::Done(known.trace.clone());
            }
        }
        let inputs = (known.misses < MOST_MISSES).then(|| Inputs::now(&known.trace, request, memory)).flatten();
        let Some(replay) = known.replay.as_ref().filter(|replay| Some(&replay.inputs) == inputs.as_ref()) else {
            return Recall::Run(inputs);
        };
        for &(id, start, Contents { ref values, ref tags }) in &replay.results {
            memory[id].store(start, values, tags);
        }
        (known.versions, known.misses) = (versions(&known.trace, memory), 0);
        Recall::Done(known.trace.clone())
    }

    /// For a launch that has done nothing but touch memory.
    pub(super) fn remember(
        &mut self,
        request: &LaunchRequest<'_>,
        trace: &Rc<Trace>,
        inputs: Option<Inputs>,
        memory: &Memory,
    ) {
        let signature = Signature::of(request);
        let misses = self.0.remove(&signature).map_or(0, |known| known.misses) + u32::from(inputs.is_some());
        // Other data may have led it to other bytes than those that were hashed.
        let replay = inputs.filter(|Inputs(hashed, _)| *hashed == hulls(trace)).map(|inputs| {
            let written = trace.footprints.iter().filter(|(_, footprint)| footprint.writes());
            let results = written.filter_map(|(id, footprint)| {
                let Range { start, end } = footprint.hull()?;
                Some((*id, start, memory[*id].pages.contents(start as usize..end as usize)))
            });
            Replay { inputs, results: results.collect() }
        });
        if self.0.len() >= REMEMBERED {
            self.clear();
        }
        if let Some(replay) = &replay
            && self.0.values().flat_map(|known| &known.replay).chain([replay]).map(Replay::bytes).sum::<u64>()
                > KEPT_BYTES
        {
            self.0.retain(|_, known| known.replay.is_none());
        }
        self.0
            .insert(signature, Remembered { trace: trace.clone(), versions: versions(trace, memory), replay, misses });
    }
}
