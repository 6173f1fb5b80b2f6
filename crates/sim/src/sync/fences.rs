//! The fences between proxies, and how fences combine with barriers that are relaxed.

use super::{Agent, BlockClocks, Entries, Knowledge, Layer, WarpClocks};
use crate::isa::lanes;
use crate::isa::program::{Scope, SpecialFence};

impl WarpClocks {
    /// The lanes in `mask` make the fence, and those in `live` are still running.
    pub fn special_fence(&mut self, block: &mut BlockClocks, mask: u32, live: u32, fence: SpecialFence) {
        let before = self.gather_all(block, mask).history.merged().entries;
        let layers = match fence {
            SpecialFence::Async { shared, global } => {
                [shared.then_some(Layer::SharedProxy), global.then_some(Layer::GlobalProxy)]
            }
            SpecialFence::ReleaseMaps => [Some(Layer::ReleasedMaps), None],
            SpecialFence::MbarrierInit => {
                return lanes::each(mask).for_each(|lane| self.patterns(lane).initialised = before.clone());
            }
        };
        let mut fenced = Knowledge::default();
        layers.into_iter().flatten().for_each(|layer| fenced.add_to(layer, &before));
        self.learn(mask, live, &fenced);
    }

    /// What a relaxed arrival hands on: that the block has started, and what earlier fences of this scope released.
    pub fn gather_relaxed(&self, block: &BlockClocks, mask: u32, scope: Scope) -> Knowledge {
        let mut gathered = Knowledge::of(Agent::Start(block.index), (block.cluster.len() > 1).into());
        for patterns in self.patterns.iter().flat_map(|all| lanes::each(mask).map(|lane| &all[lane])) {
            gathered.history.strict.join(&patterns.released[scope as usize]);
            gathered.add_to(Layer::Barriers, &patterns.initialised);
        }
        gathered
    }

    /// The lanes' operations on mbarriers so far, which an arrival orders even if it is relaxed.
    pub fn gather_barrier_operations(&self, block: &mut BlockClocks, mask: u32) -> Entries {
        self.gather(block, mask).history.strict.entries
    }

    /// A relaxed wait. A later fence of this scope acquires the knowledge.
    pub fn receive(&mut self, mask: u32, scope: Scope, knowledge: &Knowledge) {
        lanes::each(mask).for_each(|lane| self.patterns(lane).received[scope as usize].join(&knowledge.history.strict));
    }
}
