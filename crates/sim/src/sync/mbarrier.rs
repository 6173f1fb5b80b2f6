//! An mbarrier object (PTX manual, 9.7.13.15).
//!
//! A copy that signals it finishes as late as it can: when a thread has waited in vain. So code that does not wait for
//! the copy, or waits for the wrong phase, never learns of it.

use std::collections::VecDeque;

use warpcheck_diagnostics::words;

use super::{Agent, Knowledge};
use crate::isa::program::Scope;

pub struct Mbarrier {
    /// How many phases have completed.
    pub phase: u32,
    /// The arrivals that a whole phase takes, and those that this one still lacks.
    expected: u32,
    pub pending: u32,
    /// The bytes of asynchronous work that this phase still waits for. The work may finish before it is expected.
    transactions: i64,
    /// The copies that have not finished, oldest first, each with its clock and its bytes.
    signals: VecDeque<(u32, u32)>,
    /// What the arrivals so far have released, and what those of the completed phases did.
    arrived: Released,
    completed: Released,
}

#[derive(Clone, Default)]
struct Released {
    to_any_wait: Knowledge,
    /// What other blocks have added for a wait whose scope is the cluster.
    to_wide_waits: Knowledge,
}

/// A phase has had more arrivals than it takes.
pub struct TooManyArrivals;

impl Mbarrier {
    pub fn new(count: u32) -> Mbarrier {
        let (signals, arrived, completed) = Default::default();
        Mbarrier { phase: 0, expected: count, pending: count, transactions: 0, signals, arrived, completed }
    }

    /// What a wait that succeeds acquires.
    pub fn completed(&self, scope: Scope) -> impl Iterator<Item = &Knowledge> {
        let Released { to_any_wait, to_wide_waits } = &self.completed;
        [to_any_wait].into_iter().chain((scope > Scope::Block).then_some(to_wide_waits))
    }

    pub fn release(&mut self, knowledge: &Knowledge) {
        self.arrived.to_any_wait.join(knowledge);
    }

    /// For an arrival from another block.
    pub fn release_from_afar(&mut self, knowledge: Knowledge, scope: Scope) {
        if scope > Scope::Block {
            self.arrived.to_wide_waits.join(&knowledge);
            self.release(&knowledge.clone().weakened());
        }
        self.release(&knowledge.out_of_scope());
    }

    /// With `drops`, the later phases expect that many fewer.
    pub fn arrive(&mut self, count: u32, drops: bool) -> Result<(), TooManyArrivals> {
        self.pending = self.pending.checked_sub(count).ok_or(TooManyArrivals)?;
        self.expected = self.expected.saturating_sub(if drops { count } else { 0 });
        self.advance();
        Ok(())
    }

    /// `bytes` is negative for work that has finished.
    pub fn expect_transactions(&mut self, bytes: i64) {
        self.transactions += bytes;
        self.advance();
    }

    pub fn start_copy(&mut self, clock: u32, bytes: u32) {
        self.signals.push_back((clock, bytes));
    }

    /// Lets the copies of `agent` finish, in order, until the phase completes. Says whether any did.
    pub fn finish_copies(&mut self, agent: Agent) -> bool {
        let (phase, has_any) = (self.phase, !self.signals.is_empty() && self.pending == 0);
        while has_any
            && self.phase == phase
            && let Some((clock, bytes)) = self.signals.pop_front()
        {
            self.release(&Knowledge::of(agent, clock + 1));
            self.expect_transactions(-i64::from(bytes));
        }
        has_any
    }

    fn advance(&mut self) {
        if self.pending == 0 && self.transactions == 0 {
            (self.phase, self.pending, self.completed) = (self.phase + 1, self.expected, self.arrived.clone());
        }
    }

    /// What its phase lacks, to follow its name in a sentence.
    pub fn describe(&self) -> String {
        let bytes = words::count(self.transactions.unsigned_abs() as usize, "byte");
        let transactions = match self.transactions {
            _ if self.pending > 0 && !self.signals.is_empty() => String::new(),
            0 => String::new(),
            1.. => format!(", and expects {bytes} more than its copies bring"),
            _ => format!(", and its copies have brought {bytes} more than it expects"),
        };
        let arrivals = words::count(self.expected as usize, "arrival");
        let (phase, arrived) = (self.phase, self.expected.saturating_sub(self.pending));
        format!("is in phase {phase}, of parity {}; it has had {arrived} of {arrivals}{transactions}", phase % 2)
    }
}
