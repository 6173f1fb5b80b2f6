//! Findings with their repeats counted, in an order that does not depend on which thread ran which block.

use rustc_hash::{FxHashMap, FxHashSet};
use warpcheck_diagnostics::{Finding, Kind};

use super::EventContext;
use crate::isa::program::Line;

/// A kind, its lines, and a number by which a checker tells its faults on those lines apart.
type Key = (Kind, [Line; 2], u64);

#[derive(Default)]
pub struct Log {
    /// With the block that the example is from.
    entries: FxHashMap<Key, (u32, Finding)>,
    /// The lines whose reads are guesses that an atomic checks, and the races that are forgiven if a line is one.
    guesses: FxHashSet<Line>,
    forgivable: FxHashSet<(Key, Line)>,
}

impl Log {
    pub fn report(&mut self, context: &EventContext<'_>, key: Key, times: u32, describe: impl FnOnce() -> Finding) {
        let (_, finding) =
            self.entries.entry(key).or_insert_with(|| (context.block.index, Finding { count: 0, ..describe() }));
        finding.count += u64::from(times);
    }

    pub fn note_guess(&mut self, line: Line) {
        self.guesses.insert(line);
    }

    pub fn forgive_if_guess(&mut self, key: Key, line: Line) {
        self.forgivable.insert((key, line));
    }

    /// Each fault keeps the example of its lowest block.
    pub fn merge(logs: Vec<Log>) -> Vec<Finding> {
        let is_guess = |line| logs.iter().any(|log| log.guesses.contains(line));
        let forgiven: FxHashSet<Key> = logs
            .iter()
            .flat_map(|log| &log.forgivable)
            .filter(|(_, line)| is_guess(line))
            .map(|&(key, _)| key)
            .collect();
        let mut entries: Vec<_> =
            logs.into_iter().flat_map(|log| log.entries).filter(|(key, _)| !forgiven.contains(key)).collect();
        entries.sort_by_key(|&(key, (block, _))| (key, block));
        let combine = |same: &[(Key, (_, Finding))]| Finding {
            count: same.iter().map(|entry| entry.1.1.count).sum(),
            ..same[0].1.1.clone()
        };
        entries.chunk_by(|a, b| a.0 == b.0).map(combine).collect()
    }
}
