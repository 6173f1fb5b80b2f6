//! Races under dynamic parallelism: between a child kernel and its ancestors, and between two children.
//!
//! A child follows what happens before its launch in its parent, and the earlier children of its stream with all that
//! they have launched. A tail launch follows the whole of its parent. Children are announced depth first.
//!
//! The rule does not follow flags from one grid to another. Where one may order the two, a race is only a warning.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use warpcheck_diagnostics::{Confidence, Finding, Kind, Location, Witness};
use warpcheck_sim::{AllocationId, ChildLaunch, Footprint, Touch, Trace};

use super::{Request, Response, Rule, View, overlap};
use crate::host::Gone;
use crate::model::{AboutAllocation, Event, Launched, Operation};

/// An allocation remembers this many of the grids that have touched it. A race with an older one is missed.
const MOST_VISITORS: usize = 2048;
const APPROXIMATE: Request = Request::PartlyChecked(Kind::StreamRace);

#[derive(Default)]
pub struct Families {
    /// Of the latest grid, from the top. One whose last child is under way, as a tail launch, is left out.
    ancestors: Vec<Ancestor>,
    /// The oldest first.
    visitors: HashMap<AllocationId, VecDeque<Visitor>>,
    count: u64,
}

/// The span of offsets that a grid has touched in an allocation, and that grid.
type Visitor = (Range<u64>, Rc<Grid>);

struct Grid {
    /// In the order in which they have run.
    number: u64,
    operation: Rc<Operation>,
    trace: Rc<Trace>,
    /// It has a fence and a strong write, so it may hand its work to another grid.
    signals: bool,
}

struct Ancestor {
    grid: Rc<Grid>,
    /// For each child that has started, its grid's number and its place among the trace's children.
    started: Vec<(u64, usize)>,
}

impl Ancestor {
    /// The child below which a grid is. Nothing for the ancestor itself.
    fn branch_of(&self, number: u64) -> Option<&ChildLaunch> {
        let started = &self.started[..self.started.partition_point(|&(first, _)| first <= number)];
        started.last().map(|&(_, place)| &self.grid.trace.children[place])
    }
}

/// One grid's side of a race.
struct Side<'a> {
    operation: &'a Operation,
    touch: Touch,
    line: Option<&'a (PathBuf, u32)>,
}

struct Race<'a> {
    earlier: Side<'a>,
    later: Side<'a>,
    id: AllocationId,
    offset: u64,
    is_with_ancestor: bool,
    is_same_value: bool,
    may_be_signalled: bool,
}

impl Rule for Families {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        let Event::Launched(launched) = *event else { return Ok(()) };
        self.count += 1;
        match launched.parent {
            Some((parent, place)) => self.descend(parent, place),
            None if launched.trace.children.is_empty() => return Ok(()),
            None => *self = Families::default(),
        }
        let writes_strongly = launched.trace.footprints.iter().any(|(_, each)| !each[Touch::StrongWrite].is_empty());
        let grid = Rc::new(Grid {
            number: self.count,
            operation: launched.operation.clone(),
            trace: launched.trace.clone(),
            signals: writes_strongly && launched.kernel.releases(),
        });
        for (id, footprint) in &launched.trace.footprints {
            let races = self.races_in(launched, *id, footprint);
            let worst = races.min_by_key(|race| race.is_same_value || race.may_be_signalled);
            worst.into_iter().for_each(|race| out.report(race.finding(view).in_kernel(launched.kernel.name())));
            let visitors = self.visitors.entry(*id).or_default();
            visitors.extend(footprint.hull().map(|hull| (hull, grid.clone())));
            if visitors.len() > MOST_VISITORS {
                visitors.pop_front();
                out.request(APPROXIMATE);
            }
        }
        if !launched.trace.children.is_empty() {
            self.ancestors.push(Ancestor { grid, started: Vec::new() });
        }
        if launched.trace.accesses.is_partial {
            out.request(APPROXIMATE);
        }
        Ok(())
    }
}

fn footprint_in(footprints: &[(AllocationId, Footprint)], id: AllocationId) -> Option<&Footprint> {
    footprints.binary_search_by_key(&id, |&(each, _)| each).ok().map(|place| &footprints[place].1)
}

impl Families {
    fn descend(&mut self, parent: &Rc<Trace>, place: usize) {
        while let Some(mut ancestor) = self.ancestors.pop() {
            if Rc::ptr_eq(&ancestor.grid.trace, parent) {
                ancestor.started.push((self.count, place));
                // A loop of tail launches would otherwise be as deep as it is long.
                if !(parent.children[place].is_tail() && ancestor.started.len() == parent.children.len()) {
                    self.ancestors.push(ancestor);
                }
                return;
            }
        }
    }

    /// Whether a grid that is none of the latest one's ancestors may still be running beside it.
    fn is_beside(&self, earlier: &Grid) -> bool {
        let common = &self.ancestors[..self.ancestors.partition_point(|each| each.grid.number <= earlier.number)];
        let branches = common.last().and_then(|it| it.branch_of(earlier.number).zip(it.branch_of(self.count)));
        branches.is_some_and(|(first, second)| !second.follows(first))
    }

    fn races_in<'a>(
        &'a self,
        launched: &'a Launched<'_>,
        id: AllocationId,
        footprint: &'a Footprint,
    ) -> impl Iterator<Item = Race<'a>> {
        static UNTOUCHED: std::sync::LazyLock<Footprint> = std::sync::LazyLock::new(Footprint::default);
        let changed = footprint_in(&launched.trace.changes, id).unwrap_or(&UNTOUCHED);
        let later = move |touch| Side { operation: launched.operation, touch, line: footprint.line(touch) };
        let listens = launched.trace.communicates;

        let with_ancestors = self.ancestors.iter().filter_map(move |ancestor @ Ancestor { grid, .. }| {
            let child = ancestor.branch_of(self.count).filter(|child| !child.is_tail())?;
            let race = grid.trace.accesses.race_with(child, id, [footprint, changed])?;
            Some(Race {
                earlier: Side { operation: &grid.operation, touch: race.parent, line: Some(race.line) },
                later: later(race.child),
                id,
                offset: race.offset,
                is_with_ancestor: true,
                is_same_value: race.is_same_value,
                may_be_signalled: grid.signals && listens,
            })
        });

        let hull = footprint.hull().unwrap_or_default();
        let near = self.visitors.get(&id).into_iter().flatten().filter(move |(its, _)| !overlap(its, &hull).is_empty());
        let with_others = near.filter(|(_, grid)| self.is_beside(grid)).filter_map(move |(_, grid)| {
            let earlier = footprint_in(&grid.trace.footprints, id)?;
            let meetings = Touch::hazards().filter_map(|(first, second)| {
                let offset = earlier[first].first_shared_with(&footprint[second])?;
                let are_stores = (first, second) == (Touch::Write, Touch::Write);
                let differing =
                    if are_stores { earlier[first].first_shared_with(&changed[second]) } else { Some(offset) };
                Some((differing.is_none(), first, second, differing.unwrap_or(offset)))
            });
            let (is_same_value, first, second, offset) = meetings.min_by_key(|&(is_same_value, ..)| is_same_value)?;
            let mut since = self.ancestors.iter().rev().take_while(|each| each.grid.number > grid.number);
            Some(Race {
                earlier: Side { operation: &grid.operation, touch: first, line: earlier.line(first) },
                later: later(second),
                id,
                offset,
                is_with_ancestor: false,
                is_same_value,
                may_be_signalled: grid.signals && (listens || since.any(|each| each.grid.trace.communicates)),
            })
        });
        with_ancestors.chain(with_others)
    }
}

impl Side<'_> {
    fn verb(&self) -> &'static str {
        if self.touch.writes() { "writes" } else { "reads" }
    }

    fn place(&self) -> Option<Location> {
        let label = format!("{} {} it here", self.operation.name(), self.verb());
        self.line.map(|(file, line)| Location::new(file, *line).labelled(label))
    }
}

impl Race<'_> {
    fn finding(&self, view: &View<'_>) -> Finding {
        let (Race { earlier, later, .. }, allocation) = (self, view.device.memory.get(self.id));
        let (other, help) = match (self.is_with_ancestor, later.touch.writes()) {
            (true, true) => (
                format!("{}, which has launched it,", earlier.operation.name()),
                "a launch does not wait for the child; put the work that needs its results in a kernel launched into cudaStreamTailLaunch",
            ),
            (true, false) => (
                format!("{}, which has launched it,", earlier.operation.name()),
                "a child follows only what its launching thread has done or waited for; put __syncthreads() before the launch, or launch into cudaStreamTailLaunch",
            ),
            (false, _) => (
                format!("another child, {},", earlier.operation.name()),
                "each block has its own default stream; give the children separate data, or launch them into one stream or into cudaStreamTailLaunch",
            ),
        };
        let message = format!(
            "the child kernel {} {} {} while {other} may still be {} it",
            later.operation.name(),
            later.verb(),
            allocation.map_or("memory from malloc", |allocation| &allocation.name),
            if earlier.touch.writes() { "writing" } else { "reading" }
        );
        let (witness, kind) =
            if self.is_same_value { (Witness::Cpu, Kind::SameValueRace) } else { (Witness::Host, Kind::StreamRace) };
        let mut finding = Finding::new(witness, kind, message)
            .at(later.place())
            .at(earlier.place())
            .at(later.operation.site.context(format!("{} is launched here", later.operation.name())))
            .help(help);
        if let Some(allocation) = allocation {
            let example = view.usage.element_at(allocation, self.offset);
            finding = finding.note(format!("for example at {example}")).about(allocation);
        }
        match self {
            Race { is_same_value: true, .. } => finding.note("the stores are of the same value"),
            Race { may_be_signalled: true, .. } => finding
                .with_confidence(Confidence::Likely)
                .note("one has a fence and the other reads a flag or a counter, which may order them"),
            _ => finding,
        }
    }
}
