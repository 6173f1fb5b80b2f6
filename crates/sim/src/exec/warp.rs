//! A warp's state: its registers, its threads' stacks, and the groups that its threads have split into.

use std::cmp::Ordering;
use std::rc::Rc;

use super::cluster::ClusterPhases;
use super::copies::Copies;
use super::flows::Recording;
use super::fragments::Fragments;
use super::mbarriers::Awaited;
use crate::isa::lanes::{self, ALL, Lanes, WARP};
use crate::isa::program::Line;
use crate::memory::bytes::Bytes;
use crate::memory::taint::Taint;
use crate::sync::WarpClocks;

pub type Taints = [Taint; WARP];

#[derive(Default)]
pub struct Registers {
    pub values: Vec<Lanes>,
    /// For each register, the lanes that have a taint. The entries of the others are stale.
    pub tainted: Vec<u32>,
    taints: Vec<Option<Box<Taints>>>,
}

impl Registers {
    /// Readies a function's window for the lanes that enter it.
    pub fn open(&mut self, window: std::ops::Range<usize>, mask: u32) {
        let length = self.values.len().max(window.end);
        self.values.resize(length, [0; WARP]);
        self.tainted.resize(length, 0);
        self.taints.resize_with(length, || None);
        self.tainted[window].iter_mut().for_each(|tainted| *tainted &= !mask);
    }

    #[inline(always)]
    pub fn write(&mut self, index: usize, mask: u32, values: &Lanes) {
        let register = &mut self.values[index];
        if mask == ALL {
            *register = *values;
        } else {
            for lane in 0..WARP {
                register[lane] ^= (register[lane] ^ values[lane]) & u64::from(lanes::has(mask, lane)).wrapping_neg();
            }
        }
        self.tainted[index] &= !mask;
    }

    #[inline]
    pub fn taint(&self, index: usize, lane: usize) -> Taint {
        match &self.taints[index] {
            Some(taints) if lanes::has(self.tainted[index], lane) => taints[lane],
            _ => Taint::default(),
        }
    }

    /// Follows a `write`.
    pub fn set_taint(&mut self, index: usize, lane: usize, taint: Taint) {
        if !taint.is_none() {
            self.taints[index].get_or_insert_default()[lane] = taint;
            self.tainted[index] |= 1 << lane;
        }
    }
}

/// One call of a function, shared by the lanes that made it together.
pub struct Frame {
    pub function: usize,
    pub register_base: usize,
    /// Where it starts in each lane's stack.
    pub storage: usize,
    pub depth: usize,
    /// The nearest line of the user's own among the calls that led here.
    pub user_line: Option<Line>,
    /// The calling frame, and the position of the call in it.
    pub caller: Option<(Rc<Frame>, u32)>,
}

/// Lanes that are at one instruction, by one chain of calls.
#[derive(Clone)]
pub struct Group {
    pub pc: u32,
    pub mask: u32,
    pub frame: Rc<Frame>,
    pub state: State,
    pub polling: Polling,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Ready,
    /// It lets the others run first. A stuck one will do the same again for ever, unless memory changes.
    Yielded {
        is_stuck: bool,
    },
    AtBarrier(usize),
    /// With the lanes that it waits for.
    InCollective(u32),
    /// It is at an instruction that needs all 32 lanes.
    Converging,
}

/// What tells a loop that waits for another thread from a loop that works.
#[derive(Clone, Copy, Default)]
pub struct Polling {
    /// Digests of what atomic and volatile reads returned, in this iteration and the one before.
    pub seen: u64,
    pub seen_before: u64,
    pub reads_global: bool,
    pub iterations: u32,
    /// A digest of the registers and of the count of changes to memory, when it last yielded.
    pub state_before: u64,
    pub changes_before: u64,
}

impl Polling {
    /// Lanes that meet again pool what they have seen, since a vote may let a few of them poll for the rest.
    fn join(&mut self, other: &Polling) {
        if other.seen != 0 && other.seen != self.seen {
            self.seen = (self.seen.rotate_left(1) ^ other.seen) | 1;
        }
        self.reads_global |= other.reads_global;
    }
}

impl Group {
    /// The positions of its calls, then its own, which order groups as the program's text does.
    fn path(&self) -> Vec<u32> {
        let callers = std::iter::successors(self.frame.caller.as_ref(), |(frame, _)| frame.caller.as_ref());
        let mut path: Vec<u32> = std::iter::once(self.pc).chain(callers.map(|&(_, call)| call)).collect();
        path.reverse();
        path
    }

    pub fn order(&self, other: &Group) -> Ordering {
        if Rc::ptr_eq(&self.frame, &other.frame) { self.pc.cmp(&other.pc) } else { self.path().cmp(&other.path()) }
    }

    /// Has it make the instruction that it has just passed again, once another thread has done something.
    pub fn retry(&mut self) {
        (self.pc, self.state) = (self.pc - 1, State::Yielded { is_stuck: true });
    }

    /// Splits off the lanes in `mask`.
    pub fn split(&mut self, mask: u32) -> Group {
        self.mask &= !mask;
        Group { mask, ..self.clone() }
    }
}

pub struct Warp {
    /// Within its block.
    pub index: usize,
    pub live: u32,
    pub groups: Vec<Group>,
    pub registers: Registers,
    /// Each lane's local memory, once a function has needed any.
    pub stacks: Vec<Bytes>,
    /// By lane, once any has started a copy.
    pub copies: Vec<Copies>,
    pub fragments: Fragments,
    pub cluster_phases: Option<Box<ClusterPhases>>,
    pub awaited: Vec<Awaited>,
    pub order: WarpClocks,
    /// The instructions that it has run.
    pub steps: u64,
    pub clock: Clock,
    /// The count of changes to memory when the schedule last cut its turn short.
    pub preempted_at: Option<u64>,
    /// Only the pass that finds the uses of reads fills it.
    pub recording: Recording,
}

/// It counts instructions, and runs ever faster for a warp that keeps looking at it, so that a delay loop is soon over.
#[derive(Default)]
pub struct Clock {
    looks: u64,
    ahead: u64,
}

impl Clock {
    pub fn read(&mut self, steps: u64) -> u64 {
        const STEADY_LOOKS: u64 = 256;
        const LONGEST_LEAP: u64 = 1 << 24;
        self.looks += 1;
        self.ahead += self.looks.saturating_sub(STEADY_LOOKS).saturating_pow(2).min(LONGEST_LEAP);
        steps + self.ahead
    }
}

impl Warp {
    /// Takes the ready group that is furthest behind, joined with any others at the same place.
    /// Running that one first is what brings diverged lanes together again.
    pub fn next_group(&mut self) -> Option<Group> {
        let ready = self.groups.iter().enumerate().filter(|(_, group)| group.state == State::Ready);
        let (position, _) = ready.min_by(|(_, a), (_, b)| a.order(b))?;
        let mut group = self.groups.remove(position);
        self.groups.retain(|other| {
            let joins = other.state == State::Ready && other.pc == group.pc && other.order(&group).is_eq();
            if joins {
                group.mask |= other.mask;
                group.polling.join(&other.polling);
            }
            !joins
        });
        Some(group)
    }
}
