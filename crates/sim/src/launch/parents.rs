//! What a parent kernel's threads have touched, and when. A child follows only those of the accesses that happen before
//! its launch, and runs beside the rest.

use std::ops::Range;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use crate::isa::program::{Line, Program};
use crate::sync::{Epoch, Predecessors};
use crate::{AllocationId, ChildLaunch, Footprint, Touch};

/// One thread's accesses of one kind to one place count once.
const MOST_VISITS: usize = 1 << 20;
/// The widest access of one thread.
const MOST_BYTES: u64 = 32;

/// The latest of a thread's accesses of one kind to one place.
#[derive(Clone, Copy)]
pub struct Visit {
    pub offset: u64,
    pub bytes: u32,
    pub epoch: Epoch,
    pub line: Line,
    /// It is a strong read whose thread learns from it.
    pub observes: bool,
    /// It, or one that it stands for, has changed the memory.
    pub changes: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct VisitKey {
    id: AllocationId,
    touch: Touch,
    offset: u64,
    bytes: u32,
    thread: u32,
}

#[derive(Default)]
pub struct VisitLog {
    /// Each with its number in the order of the run.
    visits: FxHashMap<VisitKey, (Visit, u64)>,
    count: u64,
    is_partial: bool,
}

impl VisitLog {
    pub fn add(&mut self, id: AllocationId, touch: Touch, visit: Visit) {
        let key = VisitKey { id, touch, offset: visit.offset, bytes: visit.bytes, thread: visit.epoch.thread };
        let is_full = self.visits.len() >= MOST_VISITS;
        self.count += 1;
        match self.visits.get_mut(&key) {
            Some(known) => *known = (Visit { changes: visit.changes || known.0.changes, ..visit }, self.count),
            None if is_full => self.is_partial = true,
            None => drop(self.visits.insert(key, (visit, self.count))),
        }
    }

    pub fn finish(self, program: &Program) -> ParentAccesses {
        let mut lists = FxHashMap::<_, Vec<_>>::default();
        self.visits.into_iter().for_each(|(key, visit)| lists.entry((key.id, key.touch)).or_default().push(visit));
        lists.values_mut().for_each(|list| list.sort_unstable_by_key(|&(visit, number)| (visit.offset, number)));
        ParentAccesses { lists, lines: program.lines.clone(), is_partial: self.is_partial }
    }
}

#[derive(Default)]
pub struct ParentAccesses {
    /// By offset, and then in the order of the run.
    lists: FxHashMap<(AllocationId, Touch), Vec<(Visit, u64)>>,
    lines: Vec<(PathBuf, u32)>,
    /// There were too many to keep.
    pub is_partial: bool,
}

/// An access of a parent's that does not happen before a launch, and meets one of the child's.
pub struct Unordered<'a> {
    pub parent: Touch,
    pub child: Touch,
    pub offset: u64,
    pub line: &'a (PathBuf, u32),
    /// The result is the same in either order.
    pub is_same_value: bool,
}

impl ParentAccesses {
    /// The worst of them in one allocation, for `child` or a grid below it. `changed` has the writes of that grid
    /// which have changed the memory.
    pub fn race_with(
        &self,
        child: &ChildLaunch,
        id: AllocationId,
        [footprint, changed]: [&Footprint; 2],
    ) -> Option<Unordered<'_>> {
        let (known, mut harmless) = (&child.predecessors, None);
        for (parent, child) in Touch::hazards().filter(|&(parent, _)| self.lists.contains_key(&(id, parent))) {
            for run in footprint[child].runs() {
                let near = self.starting_in(id, parent, run.start.saturating_sub(MOST_BYTES - 1)..run.end);
                for place in near.chunk_by(|(a, _), (b, _)| a.offset == b.offset) {
                    let Some(visit) = self.unordered(id, parent, place, known, run.start) else { continue };
                    let bytes = visit.offset.max(run.start)..(visit.offset + u64::from(visit.bytes)).min(run.end);
                    let is_same_value = match (parent, child) {
                        (Touch::Write, Touch::Write) => changed[child].first_in(&bytes).is_none(),
                        (Touch::Write, Touch::Read) => is_settled(place, known),
                        _ => false,
                    };
                    let line = &self.lines[visit.line.0 as usize];
                    let race = Unordered { parent, child, offset: bytes.start, line, is_same_value };
                    if !is_same_value {
                        return Some(race);
                    }
                    harmless.get_or_insert(race);
                }
            }
        }
        harmless
    }

    fn starting_in(&self, id: AllocationId, touch: Touch, offsets: Range<u64>) -> &[(Visit, u64)] {
        let list = self.lists.get(&(id, touch)).map_or(&[][..], Vec::as_slice);
        let [start, end] = [offsets.start, offsets.end].map(|end| list.partition_point(|(each, _)| each.offset < end));
        &list[start..end]
    }

    /// One of the visits to a place that reaches as far as `from`, and does not happen before the launch.
    fn unordered(
        &self,
        id: AllocationId,
        touch: Touch,
        place: &[(Visit, u64)],
        known: &Predecessors,
        from: u64,
    ) -> Option<Visit> {
        // A strong write happens before whatever follows a read that observes it, as when the last block to count
        // itself makes the launch.
        let offset = place[0].0.offset;
        let readers = [Touch::StrongRead, Touch::StrongWrite].into_iter().filter(|_| touch == Touch::StrongWrite);
        let latest = |reader| {
            let mut visits = self.starting_in(id, reader, offset..offset + 1).iter();
            visits.rfind(|(each, _)| each.observes && known.include(each.epoch)).map(|&(_, number)| number)
        };
        let observed = readers.filter_map(latest).max().unwrap_or(0);
        let mut later = place.iter().rev().take_while(|&&(_, number)| number > observed).map(|&(visit, _)| visit);
        later.find(|visit| offset + u64::from(visit.bytes) > from && !known.include(visit.epoch))
    }
}

/// Whether all these stores are of one value, which one that happens before the launch has put there.
fn is_settled(place: &[(Visit, u64)], known: &Predecessors) -> bool {
    place[1..].iter().all(|(each, _)| !each.changes) && place.iter().any(|(each, _)| known.include(each.epoch))
}
