//! A sparse vector clock.
//!
//! A lock that passes through thousands of blocks carries an entry for each, and is copied at every step.
//! So it is a persistent Patricia trie: copies share their nodes, and a join skips whatever is shared.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::rc::Rc;

/// Whose accesses an entry covers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Agent {
    Block(u32),
    /// By its first thread.
    Warp(u32),
    Thread(u32),
    /// The `cp.async` copies that a thread has started.
    Copies(u32),
    /// The writes of an observation chain. Its clock counts them.
    Chain(u32),
    /// The two halves of a thread's bulk copies that finish in groups.
    BulkReads(u32),
    BulkWrites(u32),
    /// The copies that signal the mbarrier at this shared address. Its clock counts the cluster's signals.
    Signals {
        block: u32,
        address: u32,
    },
    /// The `wgmma` operations of a warpgroup, by its first thread. Its clock counts them.
    Products(u32),
    /// Its clock is 1 where a block is known to have started.
    Start(u32),
    /// Its clock is 1 where the grids that this one depends on are known to have finished.
    EarlierGrids,
}

impl Agent {
    pub(super) fn key(self) -> u64 {
        let (kind, id): (u64, u64) = match self {
            Agent::Block(id) => (0, id.into()),
            Agent::Warp(id) => (1, id.into()),
            Agent::Thread(id) => (2, id.into()),
            Agent::Copies(id) => (3, id.into()),
            Agent::Chain(id) => (4, id.into()),
            Agent::BulkReads(id) => (5, id.into()),
            Agent::BulkWrites(id) => (6, id.into()),
            Agent::Signals { block, address } => (7, u64::from(block) << 24 | u64::from(address)),
            Agent::Products(id) => (8, id.into()),
            Agent::Start(id) => (9, id.into()),
            Agent::EarlierGrids => (10, 0),
        };
        kind << 56 | id
    }
}

/// Something less, or something more, that can be known of an access than that it has happened.
#[derive(Clone, Copy, PartialEq)]
pub enum Layer {
    /// It has happened if it is a read or an asynchronous operation, which need no fence to be over.
    Finished,
    /// It has happened if it is an operation on an mbarrier.
    Barriers,
    /// A `fence.proxy.async` for its state space has followed it.
    SharedProxy,
    GlobalProxy,
    /// A release fence for the tensor map proxy has followed it.
    ReleasedMaps,
}

/// For each `Agent`, the clock below which its accesses are known to have happened. The layers go wherever that goes.
#[derive(Clone, Default)]
pub struct VectorClock {
    pub entries: Entries,
    layers: Option<Rc<[Entries; 5]>>,
}

impl VectorClock {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.layers.is_none()
    }

    pub fn raise(&mut self, agent: Agent, clock: u32) {
        self.entries.raise(agent, clock);
    }

    #[inline]
    pub fn join(&mut self, other: &VectorClock) {
        self.entries.join(&other.entries);
        if let Some(layers) = &other.layers {
            self.join_layers(layers);
        }
    }

    fn join_layers(&mut self, other: &Rc<[Entries; 5]>) {
        let own = self.layers.get_or_insert_with(|| other.clone());
        if !Rc::ptr_eq(own, other) {
            Rc::make_mut(own).iter_mut().zip(other.iter()).for_each(|(own, other)| own.join(other));
        }
    }

    pub fn layer(&self, layer: Layer) -> Option<&Entries> {
        self.layers.as_ref().map(|layers| &layers[layer as usize])
    }

    pub fn add_to(&mut self, layer: Layer, entries: &Entries) {
        Rc::make_mut(self.layers.get_or_insert_default())[layer as usize].join(entries);
    }
}

#[derive(Clone, Default)]
pub struct Entries(Option<Rc<Node>>);

struct Node {
    /// The bits above `bit` that every key below shares. A leaf has its whole key.
    prefix: u64,
    /// The bit that tells the children apart, or 0 in a leaf.
    bit: u64,
    clock: u32,
    leaves: u32,
    children: Option<[Rc<Node>; 2]>,
}

impl Entries {
    /// The same clock for some threads of a warp. Raising them one by one would copy a path for each.
    pub fn of_lanes(first_thread: u32, mask: u32, clock: u32) -> Entries {
        fn node(first_key: u64, mask: u32, clock: u32) -> Rc<Node> {
            let (low, high) = (mask.trailing_zeros(), mask.ilog2());
            let key = first_key + u64::from(low);
            let Some(level) = (low ^ high).checked_ilog2() else {
                return Rc::new(Node { prefix: key, bit: 0, clock, leaves: 1, children: None });
            };
            let upper = u32::MAX << (high >> level << level);
            branch(
                above(1 << level, key),
                1 << level,
                [mask & !upper, mask & upper].map(|half| node(first_key, half, clock)),
            )
        }
        Entries((mask != 0).then(|| node(Agent::Thread(first_thread).key(), mask, clock)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn get(&self, agent: Agent) -> u32 {
        let (key, Some(mut node)) = (agent.key(), self.0.as_ref()) else { return 0 };
        while let Some(children) = &node.children {
            node = &children[usize::from(key & node.bit != 0)];
        }
        if node.prefix == key { node.clock } else { 0 }
    }

    /// Each agent's key with its clock, in the order of the keys.
    pub(super) fn flattened(&self) -> Vec<(u64, u32)> {
        let (mut flat, mut waiting) = (Vec::new(), Vec::from_iter(&self.0));
        while let Some(node) = waiting.pop() {
            match &node.children {
                Some(children) => waiting.extend(children.iter().rev()),
                None => flat.push((node.prefix, node.clock)),
            }
        }
        flat
    }

    pub fn raise(&mut self, agent: Agent, clock: u32) {
        if self.get(agent) < clock {
            self.join(&Entries(Some(Rc::new(Node { prefix: agent.key(), bit: 0, clock, leaves: 1, children: None }))));
        }
    }

    #[inline]
    pub fn join(&mut self, other: &Entries) {
        if let Some(other) = &other.0 {
            self.0 = Some(self.0.as_ref().map_or_else(|| other.clone(), |own| join(own, other)));
        }
    }
}

fn above(bit: u64, key: u64) -> u64 {
    if bit == 0 { key } else { key & !(2 * bit - 1) }
}

const REMEMBERED_JOINS: usize = 1 << 14;

thread_local! {
    /// Recent joins of large nodes: the two, and the result. Tries that have learnt the same by different routes share
    /// no nodes, and each lane of a warp would walk both again.
    static JOINS: RefCell<Vec<Option<[Rc<Node>; 3]>>> = RefCell::new(vec![None; REMEMBERED_JOINS]);
}

/// Returns one of the two itself whenever it already holds the other.
fn join(a: &Rc<Node>, b: &Rc<Node>) -> Rc<Node> {
    const LARGE: u32 = 8;
    let (a, b) = if a.bit >= b.bit { (a, b) } else { (b, a) };
    if Rc::ptr_eq(a, b) {
        return a.clone();
    } else if a.leaves.min(b.leaves) < LARGE {
        return join_anew(a, b);
    }
    let slot = (rustc_hash::FxBuildHasher.hash_one([a, b].map(Rc::as_ptr)) >> 20) as usize % REMEMBERED_JOINS;
    let is_same = |[first, second, _]: &&[Rc<Node>; 3]| Rc::ptr_eq(first, a) && Rc::ptr_eq(second, b);
    let known = JOINS.with_borrow(|joins| joins[slot].as_ref().filter(is_same).map(|[.., joined]| joined.clone()));
    known.unwrap_or_else(|| {
        let joined = join_anew(a, b);
        JOINS.with_borrow_mut(|joins| joins[slot] = Some([a, b, &joined].map(Rc::clone)));
        joined
    })
}

fn branch(prefix: u64, bit: u64, children: [Rc<Node>; 2]) -> Rc<Node> {
    Rc::new(Node { prefix, bit, clock: 0, leaves: children[0].leaves + children[1].leaves, children: Some(children) })
}

/// `a` has the higher `bit`.
fn join_anew(a: &Rc<Node>, b: &Rc<Node>) -> Rc<Node> {
    if above(a.bit, b.prefix) != a.prefix {
        let bit = 1 << (a.prefix ^ b.prefix).ilog2();
        return branch(above(bit, a.prefix), bit, if a.prefix & bit == 0 { [a, b] } else { [b, a] }.map(Rc::clone));
    }
    let Some(own) = &a.children else { return if a.clock >= b.clock { a } else { b }.clone() };
    let child = |side: usize| match &b.children {
        Some(other) if a.bit == b.bit => join(&own[side], &other[side]),
        _ if side == usize::from(b.prefix & a.bit != 0) => join(&own[side], b),
        _ => own[side].clone(),
    };
    let children = [child(0), child(1)];
    let has_them = |node: &&Rc<Node>| {
        node.children.as_ref().is_some_and(|old| old.iter().zip(&children).all(|(old, new)| Rc::ptr_eq(old, new)))
    };
    [a, b].into_iter().find(has_them).cloned().unwrap_or_else(|| branch(a.prefix, a.bit, children))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn lanes_join_as_their_threads_would(masks in any::<[u32; 2]>(), warp in 0..9u32) {
            let mut joined = Entries::of_lanes(32 * warp, masks[0], 5);
            joined.join(&Entries::of_lanes(32 * warp, masks[1] & masks[1] << 1, 7));
            for thread in 0..320 {
                let has = |mask: u32| thread / 32 == warp && mask >> (thread % 32) & 1 == 1;
                let clock = if has(masks[1] & masks[1] << 1) { 7 } else { 5 * u32::from(has(masks[0])) };
                prop_assert_eq!(joined.get(Agent::Thread(thread)), clock);
            }
        }

        #[test]
        fn a_join_is_the_maximum_of_each_entry(sides in vec(vec((0..300u32, 1..9u32), 0..40), 1..4)) {
            let agent = |id: u32| [Agent::Block, Agent::Warp, Agent::Thread][id as usize % 3](id.wrapping_mul(0x0101_0101));
            let mut joined = Entries::default();
            for entries in &sides {
                let mut side = Entries::default();
                entries.iter().for_each(|&(id, clock)| side.raise(agent(id), clock));
                joined.join(&side);
            }
            for id in 0..300 {
                let greatest = sides.iter().flatten().filter(|entry| entry.0 == id).map(|entry| entry.1).max();
                prop_assert_eq!(joined.get(agent(id)), greatest.unwrap_or(0));
            }
        }
    }
}
