//! Chapter 8 of the PTX manual, applied to one execution as a graph, with no thought for speed.
//!
//! It also has the rules that warpcheck adds: the lenient order, unused reads, `volatile` data and the read-only cache.

use std::collections::{HashMap, HashSet};

use super::programs::{Fate, LOCATIONS, Order, Program, Scope, Statement, Thread};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Clean,
    Warning,
    Error,
}

/// A memory operation or a fence.
#[derive(Clone, Copy)]
struct Operation {
    thread: Thread,
    order: Order,
    /// With the block, for a location in shared memory. A fence has none.
    location: Option<(usize, u32)>,
    /// Whether it is a read that a thread can learn from, and what becomes of its value.
    reads: Option<Fate>,
    writes: bool,
    is_atomic: bool,
    is_copy: bool,
    /// Its nodes: just before it, itself, and where the edges out of it start. Only a copy's last is apart.
    before: usize,
    node: usize,
    end: usize,
}

impl Operation {
    fn scope(&self) -> Option<Scope> {
        match self.order {
            Order::Weak | Order::NonCoherent => None,
            Order::Volatile => Some(Scope::Gpu),
            Order::Relaxed(scope)
            | Order::Acquire(scope)
            | Order::Release(scope)
            | Order::AcqRel(scope)
            | Order::Sc(scope) => Some(scope),
        }
    }

    fn releases(&self) -> bool {
        matches!(self.order, Order::Release(_) | Order::AcqRel(_) | Order::Sc(_))
    }

    fn acquires(&self) -> bool {
        matches!(self.order, Order::Acquire(_) | Order::AcqRel(_) | Order::Sc(_))
    }

    fn is_fence(&self) -> bool {
        self.location.is_none()
    }

    fn reaches(&self, thread: Thread) -> bool {
        self.scope().is_some_and(|scope| scope == Scope::Gpu || self.thread.block() == thread.block())
    }

    /// Section 8.7.
    fn is_morally_strong_with(&self, other: &Operation) -> bool {
        self.reaches(other.thread) && other.reaches(self.thread)
    }

    fn is_data(&self) -> bool {
        !matches!(self.reads, Some(Fate::BranchedOn | Fate::Polled))
    }
}

#[derive(Clone, Default)]
struct Graph(Vec<Vec<usize>>);

impl Graph {
    fn edge(&mut self, from: usize, to: usize) {
        self.0.resize(self.0.len().max(from.max(to) + 1), Vec::new());
        self.0[from].push(to);
    }

    /// For each node, itself and those that it leads to.
    fn closure(&self, nodes: usize) -> Vec<Vec<bool>> {
        let from = |start| {
            let (mut reached, mut waiting) = (vec![false; nodes], vec![start]);
            while let Some(node) = waiting.pop() {
                if !std::mem::replace(&mut reached[node], true) {
                    waiting.extend(self.0.get(node).into_iter().flatten());
                }
            }
            reached
        };
        (0..nodes).map(from).collect()
    }
}

/// One execution: its operations in the order in which they ran, with program order and barriers as edges.
#[derive(Default)]
struct Execution {
    operations: Vec<Operation>,
    nodes: usize,
    strict: Graph,
    lenient: Graph,
    /// Each thread's latest node.
    latest: HashMap<Thread, usize>,
    /// The node of each barrier, by its statement or its mbarrier, and by its block.
    meetings: HashMap<(bool, usize, u32), usize>,
    /// The ends of each thread's copies, and how many of them each of its commits covers.
    copies: HashMap<Thread, (Vec<usize>, Vec<usize>)>,
}

impl Execution {
    fn node(&mut self) -> usize {
        self.nodes += 1;
        self.nodes - 1
    }

    fn edge(&mut self, from: usize, to: usize) {
        self.strict.edge(from, to);
        self.lenient.edge(from, to);
    }

    fn advance(&mut self, thread: Thread) -> usize {
        let node = self.node();
        self.latest.insert(thread, node).into_iter().for_each(|before| self.edge(before, node));
        node
    }

    fn meeting(&mut self, key: (bool, usize, u32)) -> usize {
        let new = self.node();
        *self.meetings.entry(key).or_insert(new)
    }

    fn of(program: &Program, order: &[Thread]) -> Execution {
        let (mut execution, mut next, mut exits) = (Execution::default(), HashMap::new(), Vec::new());
        for &thread in order {
            let from = next.get(&thread).copied().unwrap_or(0);
            let number = (from..).find(|&number| program.statements[number].0.has(thread)).unwrap();
            next.insert(thread, number + 1);
            execution.run(thread, number, program.statements[number].1);
            exits.extend(matches!(program.statements[number].1, Statement::Exit).then_some((thread, number)));
        }
        for (thread, exit) in exits {
            for number in (exit..program.statements.len()).filter(|&number| program.statements[number].0.has(thread)) {
                if let Some(&barrier) = execution.meetings.get(&(false, number, thread.block())) {
                    execution.lenient.edge(execution.latest[&thread], barrier);
                }
            }
        }
        execution
    }

    fn run(&mut self, thread: Thread, number: usize, statement: Statement) {
        let (before, node) = (self.advance(thread), self.advance(thread));
        let at = |location: usize| Some((location, if location % 2 == 1 { thread.block() } else { 0 }));
        let plain = Operation {
            thread,
            order: Order::Weak,
            location: None,
            reads: None,
            writes: false,
            is_atomic: false,
            is_copy: false,
            before,
            node,
            end: node,
        };
        match statement {
            Statement::Load {
                order: Order::Weak | Order::NonCoherent | Order::Volatile, fate: Fate::Dropped, ..
            }
            | Statement::Exit => {}
            Statement::Load { location, order, fate } => {
                self.operations.push(Operation { location: at(location), order, reads: Some(fate), ..plain })
            }
            Statement::Store { location, order } => {
                self.operations.push(Operation { location: at(location), order, writes: true, ..plain })
            }
            Statement::Atomic { location, order, fate } => {
                let reads = Some(fate).filter(|&fate| fate != Fate::Dropped);
                self.operations.push(Operation {
                    location: at(location),
                    order,
                    reads,
                    writes: true,
                    is_atomic: true,
                    ..plain
                })
            }
            Statement::Fence(order) => self.operations.push(Operation { order, ..plain }),
            Statement::Barrier | Statement::NamedBarrier { .. } | Statement::SyncWarp(_) => {
                let barrier = self.meeting((false, number, thread.block()));
                self.edge(before, barrier);
                if !matches!(statement, Statement::NamedBarrier { leavers, .. } if leavers.has(thread)) {
                    self.edge(barrier, node);
                }
            }
            Statement::Copy { to, from } => {
                let end = self.node();
                self.copies.entry(thread).or_default().0.push(end);
                self.operations.push(Operation { location: at(from), is_copy: true, end, ..plain });
                self.operations.push(Operation { location: at(to), writes: true, is_copy: true, end, ..plain });
            }
            Statement::Commit => {
                let (ends, commits) = self.copies.entry(thread).or_default();
                commits.push(ends.len());
            }
            Statement::WaitGroup(pending) => {
                let (ends, commits) = self.copies.entry(thread).or_default().clone();
                let finished = commits.iter().rev().nth(pending).copied().unwrap_or(0);
                ends[..finished].iter().for_each(|&end| self.edge(end, node));
            }
            Statement::Arrive { mbarrier, after_copies } => {
                let phase = self.meeting((true, mbarrier, thread.block()));
                let released = if after_copies { self.copies.entry(thread).or_default().0.clone() } else { vec![node] };
                released.into_iter().for_each(|from| self.edge(from, phase));
            }
            Statement::Wait { mbarrier } => {
                let phase = self.meeting((true, mbarrier, thread.block()));
                self.edge(phase, node);
            }
        }
    }

    fn latest_write(&self, before: usize) -> Option<usize> {
        self.operations[..before]
            .iter()
            .rposition(|each| each.writes && each.location == self.operations[before].location)
    }

    /// Section 8.9.2: the writes that precede an operation in observation order.
    fn observed_by(&self, read: usize) -> Vec<usize> {
        let is_strong = |&write: &usize| self.operations[write].is_morally_strong_with(&self.operations[read]);
        match self.latest_write(read).filter(is_strong) {
            Some(write) if self.operations[write].is_atomic => [self.observed_by(write), vec![write]].concat(),
            write => write.into_iter().collect(),
        }
    }

    /// Whether a store, or an atomic that does not observe the write before it, comes between two operations.
    fn is_chain_broken(&self, first: usize, second: usize) -> bool {
        (first + 1..second).any(|between| {
            let write = &self.operations[between];
            let follows_a_strong_write =
                self.latest_write(between).is_some_and(|before| self.operations[before].scope().is_some());
            write.writes
                && write.location == self.operations[first].location
                && (!write.is_atomic || follows_a_strong_write && self.observed_by(between).is_empty())
        })
    }
}

/// For each location its worst race, and whether something other than a barrier orders a conflict there.
pub fn judge(program: &Program, order: &[Thread]) -> [(Verdict, bool); LOCATIONS] {
    let mut execution = Execution::of(program, order);
    let (operations, nodes) = (execution.operations.clone(), execution.nodes);
    let reads = (0..operations.len()).filter(|&read| operations[read].reads.is_some());
    let observations: HashSet<_> =
        reads.flat_map(|read| execution.observed_by(read).into_iter().map(move |write| (write, read))).collect();

    // Sections 8.8 and 8.9.4.
    let (by_barriers, by_barriers_leniently) = (execution.strict.closure(nodes), execution.lenient.closure(nodes));
    for &(w, r) in &observations {
        let (write, read) = (&operations[w], &operations[r]);
        let is_in_pattern = |each: &Operation, with: &Operation| {
            each.thread == with.thread && (each.is_fence() || each.location == with.location)
        };
        for first in operations[..=w].iter().filter(|first| first.releases()) {
            let starts_pattern = is_in_pattern(first, write);
            for last in operations[r..].iter().filter(|last| last.acquires() && first.is_morally_strong_with(last)) {
                let is_forced = matches!((first.order, last.order), (Order::Sc(_), Order::Sc(_)))
                    && by_barriers[first.node][write.node]
                    && by_barriers[read.node][last.node];
                if starts_pattern && is_in_pattern(last, read) || is_forced {
                    execution.edge(first.node, last.node);
                }
            }
            if (starts_pattern || first.is_fence() && by_barriers_leniently[first.node][write.node])
                && first.reaches(read.thread)
            {
                execution.lenient.edge(first.node, read.node);
            }
        }
    }

    // Section 8.9.5. A copy follows the accesses to its target that come before it.
    let [strict, lenient] = [&execution.strict, &execution.lenient].map(|graph| graph.closure(nodes));
    let directly = |base: &[Vec<bool>], a: usize, node: usize| {
        base[operations[a].end][node]
            || observations.iter().any(|&(write, read)| write == a && base[operations[read].node][node])
    };
    fn through_copies(
        operations: &[Operation],
        directly: &dyn Fn(usize, usize) -> bool,
        a: usize,
        b: usize,
        node: usize,
    ) -> bool {
        let replaces = |&copy: &usize| {
            operations[copy].is_copy && operations[copy].writes && operations[copy].location == operations[a].location
        };
        directly(a, node)
            || (a + 1..b)
                .filter(replaces)
                .any(|copy| directly(a, operations[copy].node) && through_copies(operations, directly, copy, b, node))
    }
    let precedes =
        |base: &[Vec<bool>], a, b, node| through_copies(&operations, &|a, node| directly(base, a, node), a, b, node);

    let mut outcomes = [(Verdict::Clean, false); LOCATIONS];
    for (a, b) in (0..operations.len()).flat_map(|b| (0..b).map(move |a| (a, b))) {
        let (first, second) = (&operations[a], &operations[b]);
        let Some((location, _)) =
            first.location.filter(|_| first.location == second.location && (first.writes || second.writes))
        else {
            continue;
        };
        let is_volatile_data = |one: &Operation, other: &Operation| {
            one.order == Order::Volatile
                && one.reads != Some(Fate::Polled)
                && other.writes
                && (other.is_data() || !one.writes)
        };
        let node = match first.is_morally_strong_with(second) {
            false => second.node,
            true if (is_volatile_data(first, second) || is_volatile_data(second, first))
                && !execution.is_chain_broken(a, b) =>
            {
                second.before
            }
            true => continue,
        };
        let is_volatile_test = |each: &Operation| each.order == Order::Volatile && each.reads == Some(Fate::BranchedOn);
        let verdict = match () {
            _ if second.order == Order::NonCoherent => Verdict::Error,
            _ if precedes(&strict, a, b, node) => Verdict::Clean,
            _ if precedes(&lenient, a, b, node) => Verdict::Warning,
            _ if node == second.before && location % 2 == 0 && [first, second].into_iter().any(is_volatile_test) => {
                Verdict::Warning
            }
            _ => Verdict::Error,
        };
        let (worst, needs_more) = &mut outcomes[location];
        (*worst, *needs_more) =
            ((*worst).max(verdict), *needs_more || verdict == Verdict::Clean && !by_barriers[first.end][node]);
    }
    outcomes
}
