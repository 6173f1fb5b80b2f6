//! Findings with their repeats counted, in an order that does not depend on which thread ran which block.

use rustc_hash::FxHashMap;
use warpcheck_diagnostics::{Finding, Kind};

use super::EventContext;
use crate::isa::program::Line;

/// A kind, its lines, and a number by which a checker tells its faults on those lines apart.
type Key = (Kind, [Line; 2], u64);

#[derive(Default)]
pub struct Log {
    /// With the block that the example is from.
    entries: FxHashMap<Key, (u32, Finding)>,
}

impl Log {
    pub fn report(&mut self, context: &EventContext<'_>, key: Key, times: u32, describe: impl FnOnce() -> Finding) {
        let key = (key.0, key.1.map(|line| context.launch.program.first_copies[line.0 as usize]), key.2);
        let (_, finding) =
            self.entries.entry(key).or_insert_with(|| (context.block.index, Finding { count: 0, ..describe() }));
        finding.count += u64::from(times);
    }

    /// Each fault keeps the example of its lowest block.
    pub fn merge(logs: Vec<Log>) -> Vec<Finding> {
        let mut entries: Vec<_> = logs.into_iter().flat_map(|log| log.entries).collect();
        entries.sort_by_key(|&(key, (block, _))| (key, block));
        let combine = |same: &[(Key, (_, Finding))]| Finding {
            count: same.iter().map(|entry| entry.1.1.count).sum(),
            ..same[0].1.1.clone()
        };
        entries.chunk_by(|a, b| a.0 == b.0).map(combine).collect()
    }
}
