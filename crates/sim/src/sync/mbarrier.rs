//! An mbarrier object (PTX manual, 9.7.13.15).

use super::Knowledge;

pub struct Mbarrier {
    /// How many phases have completed.
    pub phase: u64,
    /// The arrivals that a whole phase takes, and those that this one still lacks.
    expected: u32,
    pending: u32,
    /// The bytes of asynchronous work that this phase still waits for. The work may finish before it is expected.
    transactions: i64,
    /// What the arrivals so far have released, and what those of the completed phases did.
    arrived: Knowledge,
    completed: Knowledge,
}

/// A phase has had more arrivals than it takes.
pub struct TooManyArrivals;

impl Mbarrier {
    pub fn new(count: u32) -> Mbarrier {
        let (arrived, completed) = Default::default();
        Mbarrier { phase: 0, expected: count, pending: count, transactions: 0, arrived, completed }
    }

    /// What a wait that succeeds acquires.
    pub fn completed(&self) -> &Knowledge {
        &self.completed
    }

    pub fn release(&mut self, knowledge: &Knowledge) {
        self.arrived.join(knowledge);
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

    fn advance(&mut self) {
        if self.pending == 0 && self.transactions == 0 {
            (self.phase, self.pending, self.completed) = (self.phase + 1, self.expected, self.arrived.clone());
        }
    }
}
