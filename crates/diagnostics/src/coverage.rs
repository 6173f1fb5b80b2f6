//! Which witnesses watched a trial, and so which kinds of fault it was checked for.

use crate::{Kind, Sight, Witness};

/// The witnesses of one trial.
#[derive(Clone, Debug, Default)]
pub struct Coverage(Vec<(Witness, Sight)>);

impl Coverage {
    pub fn watched(&mut self, witnesses: impl IntoIterator<Item = Witness>) {
        self.0.extend(witnesses.into_iter().map(|witness| (witness, Sight::Complete)));
    }

    /// A witness whose run a fault ended early is sure of nothing.
    pub fn watched_until_a_fault(&mut self, witness: Witness) {
        self.0.push((witness, Sight::Partial));
    }

    pub fn is_sure_to_see(&self, kind: Kind) -> bool {
        self.sight(kind) == Sight::Complete
    }

    pub fn sight(&self, kind: Kind) -> Sight {
        self.0.iter().map(|&(witness, most)| witness.sight(kind).min(most)).max().unwrap_or(Sight::Blind)
    }

    pub fn witnesses(&self) -> Vec<Witness> {
        let mut witnesses: Vec<_> = self.0.iter().map(|&(witness, _)| witness).collect();
        witnesses.sort();
        witnesses.dedup();
        witnesses
    }
}
