//! Skips a launch that repeats an earlier one on unchanged memory.
//!
//! Benchmarks run one launch hundreds of times on the same data. The simulator is deterministic, so while nothing
//! that a repeatable launch touched has changed, its trace stands for running it.

use std::collections::HashMap;
use std::rc::Rc;

use super::{LaunchConfig, LaunchRequest, Trace};
use crate::memory::Memory;
use crate::memory::transaction::Transaction;
use crate::{Kernel, Touch};

/// How many launches are remembered in case they come again.
const REMEMBERED: usize = 512;

#[derive(Default)]
pub struct Repeats(HashMap<Signature, Remembered>);

#[derive(PartialEq, Eq, Hash)]
struct Signature {
    kernel: *const Kernel,
    config: LaunchConfig,
    arguments: Vec<Vec<u8>>,
}

struct Remembered {
    trace: Rc<Trace>,
    /// The version of each allocation in the trace, when the launch ended.
    versions: Vec<u64>,
}

impl Signature {
    fn of(request: &LaunchRequest<'_>) -> Signature {
        Signature { kernel: Rc::as_ptr(request.kernel), config: request.config, arguments: request.arguments.to_vec() }
    }
}

fn versions(trace: &Trace, memory: &Memory) -> Vec<u64> {
    trace.footprints.iter().map(|&(id, _)| memory[id].version).collect()
}

impl Repeats {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn recall(&self, request: &mut LaunchRequest<'_>, memory: &mut Memory) -> Option<Rc<Trace>> {
        let known = self.0.get(&Signature::of(request))?;
        let host = request.host();
        let transaction = Transaction::begin(memory, host.as_ref());
        for (id, footprint) in &known.trace.footprints {
            let runs = Touch::ALL.into_iter().flat_map(|touch| footprint[touch].runs());
            runs.for_each(|offsets| transaction.refresh(*id, offsets.clone()));
        }
        transaction.end().commit(memory);
        (versions(&known.trace, memory) == known.versions).then(|| known.trace.clone())
    }

    pub(super) fn remember(&mut self, request: &LaunchRequest<'_>, trace: &Rc<Trace>, memory: &Memory) {
        if self.0.len() >= REMEMBERED {
            self.clear();
        }
        self.0.insert(Signature::of(request), Remembered { trace: trace.clone(), versions: versions(trace, memory) });
    }
}
