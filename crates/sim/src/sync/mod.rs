//! Happens-before between the threads of one launch: the PTX manual's causality order.
//!
//! Each block has a clock, which ticks whenever any of its threads synchronises, and an access is stamped with it. The
//! common cases need one number each: all that the block did before its last barrier has happened, and all that the
//! warp did before its last `__syncwarp`. The rest of what a thread knows is in sparse vector clocks.
//!
//! Two orders are kept. The *strict* one is the manual's. The *lenient* one adds what hardware does in practice:
//!
//! - a strong read acquires, even if no fence follows it;
//! - a barrier hands any fence on, so that one thread may signal for the others;
//! - a thread that has exited counts as having arrived at the barriers that would have waited for it.
//!
//! Accesses that only the lenient order relates are a race by the manual, which is reported as a warning.
//!
//! NVIDIA's own libraries also use shuffles and votes as if they were `__syncwarp`, and their kernels set flags with no
//! fence. That is tracked apart, and counts as lenient only between two accesses that are both in their headers.

mod clocks;
mod fences;
pub mod mbarrier;
mod patterns;
mod predecessors;
mod vector_clock;
mod view;

pub use self::clocks::{Barriers, BlockClocks, WarpClocks};
pub use self::patterns::{Chain, StrongAccess};
pub use self::predecessors::Predecessors;
use self::vector_clock::VectorClock;
pub use self::vector_clock::{Agent, Entries, Layer};
pub use self::view::View;
use crate::isa::lanes::WARP;
use crate::isa::program::SCOPES;

/// A moment in one thread. Threads are numbered through the launch, with each block padded to whole warps.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Epoch {
    pub thread: u32,
    pub clock: u32,
}

/// A place in an observation [`Chain`]. The default is none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct ChainPosition {
    pub chain: u32,
    /// How many writes of the chain come before it.
    pub position: u32,
}

/// An earlier access, by some lanes of one warp at one moment.
#[derive(Clone, Copy, PartialEq)]
pub struct PastAccess {
    /// The warp's first thread.
    pub warp: u32,
    pub lanes: u32,
    pub clock: u32,
    pub maker: Maker,
    /// A layer that is enough to order it.
    pub layer: Option<Layer>,
    /// For a strong write. It happens before whatever follows a read that observes it.
    pub write: Option<ChainPosition>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Maker {
    /// Each lane made its own part.
    Lanes,
    /// The `cp.async` copies of each lane did.
    Copies,
    /// The warp made it as one, as with `ldmatrix`. So it comes before whatever any of the lanes does next.
    Warp,
    /// The access's clock is this agent's.
    Async(Agent),
}

impl From<Epoch> for PastAccess {
    fn from(Epoch { thread, clock }: Epoch) -> PastAccess {
        let lane = thread % WARP as u32;
        PastAccess { warp: thread - lane, lanes: 1 << lane, clock, maker: Maker::Lanes, layer: None, write: None }
    }
}

/// How an earlier access stands to a later one, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relation {
    Ordered,
    LenientlyOrdered,
    Unordered,
}

/// The accesses that happen before some moment.
#[derive(Clone, Default)]
struct History {
    strict: VectorClock,
    /// What the lenient order adds. It need not repeat the strict one.
    lenient: VectorClock,
    /// What the habits of NVIDIA's libraries add.
    in_libraries: VectorClock,
}

impl History {
    fn join(&mut self, other: &History) {
        self.strict.join(&other.strict);
        self.lenient.join(&other.lenient);
        self.in_libraries.join(&other.in_libraries);
    }

    /// All that any of the orders puts before the moment.
    fn merged(mut self) -> VectorClock {
        self.in_libraries.join(&self.strict);
        self.in_libraries.join(&self.lenient);
        self.in_libraries
    }

    fn weaken(&mut self) {
        self.lenient.join(&std::mem::take(&mut self.strict));
    }
}

/// What threads pass to each other at a barrier. The arrays are by `Scope`.
///
/// `fence.sc` operations synchronise in the order in which they happen, which in general may be either. But if one
/// comes before a strong write, and the other after a read of it, their order is forced. The last two fields carry the
/// two halves of that across barriers. It is why `__threadfence(); __syncthreads();` lets one thread signal for all.
#[derive(Clone, Default)]
pub struct Knowledge {
    history: History,
    /// What came before the fences that come before this moment. Only that of a `fence.sc` is strict.
    fenced: [History; SCOPES],
    /// The strict `fenced` of the writes that have been read before this moment, for the next `fence.sc` to acquire.
    observed_fences: [VectorClock; SCOPES],
}

impl Knowledge {
    pub fn join(&mut self, other: &Knowledge) {
        self.history.join(&other.history);
        self.join_fences(other);
    }

    fn join_fences(&mut self, other: &Knowledge) {
        for scope in 0..SCOPES {
            self.fenced[scope].join(&other.fenced[scope]);
            self.observed_fences[scope].join(&other.observed_fences[scope]);
        }
    }

    /// That an agent's accesses before `clock` have happened.
    pub fn of(agent: Agent, clock: u32) -> Knowledge {
        let mut knowledge = Knowledge::default();
        knowledge.history.strict.raise(agent, clock);
        knowledge
    }

    pub fn add_to(&mut self, layer: Layer, entries: &Entries) {
        self.history.strict.add_to(layer, entries);
    }

    /// What is left of it when it reaches another block through an mbarrier, with the scope of one block. That is how
    /// pipelines tell each other that a stage has been read, and it publishes no write.
    pub fn out_of_scope(self) -> Knowledge {
        let mut history = self.history;
        for clock in [&mut history.strict, &mut history.lenient, &mut history.in_libraries] {
            let entries = std::mem::take(&mut clock.entries);
            [Layer::Finished, Layer::Barriers].into_iter().for_each(|layer| clock.add_to(layer, &entries));
        }
        Knowledge { history, ..Knowledge::default() }
    }

    /// The same, for the lenient order only.
    pub fn weakened(mut self) -> Knowledge {
        self.fenced.iter_mut().chain([&mut self.history]).for_each(History::weaken);
        Knowledge { observed_fences: Default::default(), ..self }
    }
}
