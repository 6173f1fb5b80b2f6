//! What happens before a moment in one thread, in a form that outlives the launch.

use super::{Agent, BlockClocks, Epoch, WarpClocks};
use crate::isa::lanes::WARP;

/// It follows the lenient order.
pub struct Predecessors {
    clocks: Vec<(u64, u32)>,
    block_threads: u32,
}

impl WarpClocks {
    /// Of this moment in a lane.
    pub fn predecessors(&self, block: &mut BlockClocks, lane: usize) -> Predecessors {
        let mut history = self.history(block, lane);
        block.tick();
        history.strict.join(&history.lenient);
        Predecessors { clocks: history.strict.entries.flattened(), block_threads: block.threads.len() as u32 }
    }
}

impl Predecessors {
    pub fn include(&self, Epoch { thread, clock }: Epoch) -> bool {
        let (block, warp) = (thread / self.block_threads, thread - thread % WARP as u32);
        [Agent::Thread(thread), Agent::Warp(warp), Agent::Block(block)].into_iter().any(|agent| {
            let place = self.clocks.binary_search_by_key(&agent.key(), |&(key, _)| key);
            place.is_ok_and(|place| clock < self.clocks[place].1)
        })
    }
}
