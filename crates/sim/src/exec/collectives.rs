//! Operations that several threads make together: those of a warp, and arrival at a block's barriers.

use multiversion::multiversion;
use warpcheck_diagnostics::Kind;

use super::{Interpreter, Interruptible};
use crate::check::{BarrierEvent, Use, uninitialized};
use crate::exec::block::{Arrival, BARRIERS};
use crate::exec::warp::{Group, State, Taints};
use crate::isa::lanes::{self, ALL, Lanes, WARP, low_bits};
use crate::isa::program::{Action, Barrier, Collective, CollectiveKind, Reduction, Source};
use crate::memory::taint::{Cause, Taint};

impl<'a> Interpreter<'a> {
    /// The operation that a waiting group has just passed.
    fn collective_of(&self, group: &Group) -> Option<&'a Collective> {
        if let Action::Collective(collective) = &self.launch.program.ops[group.pc as usize - 1].action {
            Some(collective)
        } else {
            None
        }
    }

    #[inline(always)]
    fn complete_at_once(&mut self, collective: &Collective, mask: u32) -> bool {
        let [a, b, c] = collective.sources;
        let tainted = self.tainted(collective.members) | self.tainted(a) | self.tainted(b);
        let members = self.value(collective.members).iter().fold(ALL, |all, &members| all & members as u32);
        if mask & members != ALL || tainted != 0 || collective.kind == CollectiveKind::Sync {
            return false;
        }
        if self.launch.pass.keeps_history() {
            self.warp.order.converge(&mut self.block.order, ALL, ALL);
        }
        let (results, _) = outcome(collective.kind, ALL, [self.value(a), self.value(b), self.value(c)]);
        for (destination, values) in collective.destinations.iter().zip(&results) {
            if let Some(destination) = *destination {
                self.write(destination, ALL, values);
            }
        }
        true
    }

    pub(super) fn join_collective(&mut self, collective: &Collective, group: &mut Group) {
        for (members, mut part) in self.split_by(collective.members, u32::MAX.into(), Use::Branch, group) {
            let (members, strays) = (members as u32, part.mask & !(members as u32));
            if strays != 0 {
                let event = BarrierEvent::OutsideItsMask { lane: lanes::first(strays), members };
                self.announce(|observer, context, log| observer.synchronized(context, log, event));
                let strays = part.split(strays);
                self.complete(std::slice::from_ref(&strays));
                self.put_back(strays);
            }
            self.put_back(Group { state: State::InCollective(members), ..part });
        }
    }

    /// Completes each operation that all its members have reached, at whichever instruction, or have exited before.
    pub(super) fn resume_collectives(&mut self) {
        let mut position = 0;
        while let Some(group) = self.warp.groups.get(position) {
            position += 1;
            let State::InCollective(members) = group.state else { continue };
            let kind = |group| self.collective_of(group).map(|collective| collective.kind);
            let parties =
                self.warp.groups.iter().filter(|other| other.state == group.state && kind(other) == kind(group));
            if parties.clone().fold(0, |arrived, party| arrived | party.mask) == members & self.warp.live {
                self.complete(&parties.cloned().collect::<Vec<_>>());
                self.warp
                    .groups
                    .iter_mut()
                    .filter(|party| party.mask & members != 0)
                    .for_each(|party| party.state = State::Ready);
            }
        }
    }

    fn complete(&mut self, parties: &[Group]) {
        let present = parties.iter().fold(0, |present, party| present | party.mask);
        let Some(kind) = parties.first().and_then(|party| self.collective_of(party)).map(|collective| collective.kind)
        else {
            return;
        };
        if kind == CollectiveKind::Sync {
            let exited =
                if let State::InCollective(members) = parties[0].state { members & !self.warp.live } else { 0 };
            return self.warp.order.synchronize(&mut self.block.order, present | exited, self.warp.live);
        }
        if self.launch.pass.keeps_history() {
            self.warp.order.converge(&mut self.block.order, present, self.warp.live);
        }
        let parties: Vec<_> = parties.iter().filter_map(|party| Some((party, self.collective_of(party)?))).collect();
        let (mut operands, mut taints) = ([[0; WARP]; 3], None::<Box<Taints>>);
        for &(party, collective) in &parties {
            self.frame = party.frame.clone();
            self.line = super::line_of(&self.launch.program.ops[party.pc as usize - 1], &party.frame);
            self.require_defined(collective.sources[1], party.mask, Use::Address);
            for (gathered, &source) in operands.iter_mut().zip(&collective.sources) {
                let values = self.value(source);
                lanes::each(party.mask).for_each(|lane| gathered[lane] = values[lane]);
            }
            for lane in lanes::each(party.mask & self.tainted(collective.sources[0])) {
                taints.get_or_insert_default()[lane] = self.taint(collective.sources[0], lane);
            }
        }

        let (results, sources) = outcome(kind, present, operands.each_ref());
        let joined = taints
            .as_ref()
            .map(|taints| taints.iter().copied().fold(Taint::default(), Taint::or).spread(32))
            .unwrap_or_default();
        for (party, collective) in parties {
            self.frame = party.frame.clone();
            for (destination, values) in collective.destinations.iter().zip(&results) {
                destination.iter().for_each(|&destination| self.write(destination, party.mask, values));
            }
            for (destination, lane) in collective.destinations[0]
                .into_iter()
                .flat_map(|to| lanes::each(party.mask).map(move |lane| (to, lane)))
            {
                let taint = match sources.as_ref().map(|sources| sources[lane]) {
                    None => joined,
                    Some(source) if lanes::has(present, source) => {
                        taints.as_ref().map(|taints| taints[source]).unwrap_or_default()
                    }
                    Some(source) => {
                        let tag = self.tag(Cause::Unwritten, u64::MAX, |context| {
                            uninitialized::origin_in_shuffle(context, lane, source)
                        });
                        Taint { tag, undefined: u32::MAX.into(), ..Taint::default() }
                    }
                };
                self.set_taint(destination, lane, taint);
            }
        }
    }

    pub(super) fn arrive(&mut self, barrier: &Barrier, group: &mut Group) -> Interruptible {
        let lane = lanes::first(group.mask);
        let (id, threads) = (
            self.value(barrier.id)[lane] as u32 as usize,
            barrier.threads.map(|threads| self.value(threads)[lane] as u32),
        );
        if id >= BARRIERS || threads.is_some_and(|threads| threads == 0 || !threads.is_multiple_of(WARP as u32)) {
            return Err(self.fault(
                Kind::Crash,
                "names a barrier above 15, or a count of threads that is no multiple of 32",
                group.mask,
            ));
        }
        let votes = barrier.reduction.map_or(0, |(_, predicate, _)| self.votes(predicate, group.mask));
        let arrival = Arrival {
            pc: group.pc,
            line: self.line,
            thread: self.warp.order.first_thread + lane as u32,
            is_aligned: barrier.is_aligned,
        };
        // A thread that goes on hands over only what it has done so far.
        let knowledge = (!barrier.waits).then(|| self.warp.order.gather(&mut self.block.order, group.mask));

        let state = &mut self.block.barriers[id];
        state.arrived[self.warp.index] |= group.mask;
        state.warps = threads.map(|threads| threads / WARP as u32);
        state.votes += votes.count_ones();
        knowledge.iter().for_each(|knowledge| state.knowledge.join(knowledge));
        let first = *state.first.get_or_insert(arrival);
        if threads.is_none() && first.is_aligned && arrival.is_aligned && first.pc != arrival.pc {
            let event = BarrierEvent::Split { lane, other_thread: first.thread, other_line: first.line };
            self.announce(|observer, context, log| observer.synchronized(context, log, event));
        }
        // One that does not wait still yields, so that the barrier can open before it comes round again.
        group.state = if barrier.waits { State::AtBarrier(id) } else { State::Yielded { is_stuck: false } };
        Ok(())
    }

    fn votes(&mut self, predicate: Source, mask: u32) -> u32 {
        self.require_defined(predicate, mask, Use::Branch);
        mask & lanes::such_that(|lane| self.value(predicate)[lane] & 1 == 1)
    }
}

/// The quick way for the commonest: a whole warp, and no operand with a taint. Says whether it served.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl+fma", "x86_64+avx2+bmi2+fma"))]
pub(super) fn complete_at_once(step: &mut Interpreter<'_>, collective: &Collective, mask: u32) -> bool {
    step.complete_at_once(collective, mask)
}

/// Each lane's value and predicate, and for a shuffle the lane that it read.
#[inline(always)]
pub(super) fn outcome(
    kind: CollectiveKind,
    present: u32,
    [a, b, c]: [&Lanes; 3],
) -> ([Lanes; 2], Option<[usize; WARP]>) {
    use CollectiveKind::*;
    let same = |value: u64, predicate: bool| ([[value; WARP], [predicate.into(); WARP]], None);
    let ballot = present & lanes::such_that(|lane| a[lane] & 1 == 1);
    let matching = |lane: usize, bits| present & lanes::such_that(|other| (a[other] ^ a[lane]) & low_bits(bits) == 0);
    match kind {
        Sync => same(0, false),
        VoteAll => same((ballot == present).into(), false),
        VoteAny => same((ballot != 0).into(), false),
        VoteUniform => same((ballot == 0 || ballot == present).into(), false),
        Elect => {
            let leader = lanes::first(present);
            ([[leader as u64; WARP], std::array::from_fn(|lane| (lane == leader).into())], None)
        }
        Ballot => same(ballot.into(), false),
        MatchAny { bits } => ([std::array::from_fn(|lane| matching(lane, bits).into()), [0; WARP]], None),
        MatchAll { bits } if matching(lanes::first(present), bits) == present => same(present.into(), true),
        MatchAll { .. } => same(0, false),
        Reduce(reduction) => same(
            lanes::each(present).map(|lane| a[lane] as u32).reduce(|a, b| reduce(reduction, a, b)).unwrap_or(0).into(),
            false,
        ),
        ShuffleUp => shuffle([a, b, c], true, |lane, operand, _| lane - operand),
        ShuffleDown => shuffle([a, b, c], false, |lane, operand, _| lane + operand),
        ShuffleButterfly => shuffle([a, b, c], false, |lane, operand, _| lane ^ operand),
        ShuffleIndex => shuffle([a, b, c], false, |lane, operand, segment| lane & segment | operand & !segment),
    }
}

/// A lane whose source is outside its segment keeps its own value. The loops have no branch, so that they vectorise.
#[inline(always)]
fn shuffle(
    [a, b, c]: [&Lanes; 3],
    is_up: bool,
    source_of: impl Fn(i32, i32, i32) -> i32,
) -> ([Lanes; 2], Option<[usize; WARP]>) {
    let ([mut values, mut are_inside], mut sources) = ([[0; WARP]; 2], [0; WARP]);
    for lane in 0..WARP {
        let (own, control) = (lane as i32, c[lane] as i32);
        let segment = control >> 8 & 31;
        let (source, bound) = (source_of(own, b[lane] as i32 & 31, segment), own & segment | control & 31 & !segment);
        let is_inside = if is_up { source >= bound } else { source <= bound };
        (sources[lane], are_inside[lane]) = (if is_inside { source } else { own } as usize % WARP, is_inside.into());
    }
    for lane in 0..WARP {
        values[lane] = a[sources[lane] % WARP];
    }
    ([values, are_inside], Some(sources))
}

fn reduce(reduction: Reduction, a: u32, b: u32) -> u32 {
    match reduction {
        Reduction::Add => a.wrapping_add(b),
        Reduction::Min { is_signed: true } => (a as i32).min(b as i32) as u32,
        Reduction::Max { is_signed: true } => (a as i32).max(b as i32) as u32,
        Reduction::Min { .. } => a.min(b),
        Reduction::Max { .. } => a.max(b),
        Reduction::And => a & b,
        Reduction::Or => a | b,
        Reduction::Xor => a ^ b,
    }
}
