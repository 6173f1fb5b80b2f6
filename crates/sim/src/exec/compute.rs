//! Operations on registers alone, and how taints pass through them.

use super::Interpreter;
use crate::check::{non_finite, uninitialized};
use crate::exec::warp::Taints;
use crate::isa::lanes::{self, ALL, Lanes, WARP, low_bits};
use crate::isa::program::{Compute, Flow, Register, Source, Special};
use crate::launch::context::coordinates;
use crate::memory::address;
use crate::memory::taint::{Cause, Taint};

/// From this many lanes on, it is quicker to compute for the whole warp in vectors, and drop the other results.
const MANY_LANES: u32 = 10;

impl Interpreter<'_> {
    #[inline(always)]
    pub(super) fn compute(&mut self, compute: &Compute, mask: u32) {
        let [a, b, c, d] = compute.sources;
        let tainted = mask & (self.tainted(a) | self.tainted(b) | self.tainted(c) | self.tainted(d));
        let evaluated = if mask.count_ones() >= MANY_LANES { ALL } else { mask };
        if tainted == 0 && evaluated == mask && self.compute_in_place(compute, mask) {
            return;
        }
        let mut results = [0; WARP];
        (compute.evaluate)([self.value(a), self.value(b), self.value(c), self.value(d)], evaluated, &mut results);
        let special = compute.floats.as_ref().map_or(0, |floats| mask & non_finite::lanes_with_any(floats, &results));
        if tainted | special == 0 {
            return self.write(compute.destination, mask, &results);
        }
        let taints = self.result_taints(compute, &results, tainted, special);
        self.write(compute.destination, mask, &results);
        lanes::each(tainted | special).for_each(|lane| self.set_taint(compute.destination, lane, taints[lane]));
    }

    /// Saves a copy where the destination is no operand. Says whether that has done it, which it has not if a result
    /// needs a taint.
    #[inline(always)]
    fn compute_in_place(&mut self, compute: &Compute, mask: u32) -> bool {
        if compute.sources.contains(&Source::Register(compute.destination)) {
            return false;
        }
        let (base, index) = (self.frame.register_base, self.index(compute.destination));
        let (below, rest) = self.warp.registers.values.split_at_mut(index);
        let Some((results, above)) = rest.split_first_mut() else { return false };
        let operand = |position: usize| match compute.sources[position] {
            Source::Register(register) => {
                let at = base + register.0 as usize;
                if at < index { &below[at] } else { &above[at - index - 1] }
            }
            Source::Constant(at) => &self.launch.program.constants[at as usize],
        };
        (compute.evaluate)([operand(0), operand(1), operand(2), operand(3)], mask, results);
        self.warp.registers.tainted[index] &= !mask;
        match &compute.floats {
            Some(floats) => mask & non_finite::lanes_with_any(floats, results) == 0,
            None => true,
        }
    }

    #[cold]
    fn result_taints(&mut self, compute: &Compute, results: &Lanes, tainted: u32, special: u32) -> Box<Taints> {
        let changed =
            matches!(compute.flow, Flow::Bitwise | Flow::Halves).then(|| self.bits_that_can_change(compute, tainted));
        let mut taints = Box::<Taints>::default();
        for lane in lanes::each(tainted | special) {
            let mut given = compute.sources.map(|source| self.taint(source, lane));
            let operands = compute.sources.map(|source| self.value(source)[lane]);
            if compute.flow == Flow::Select && !given[2].is_undefined() {
                given[(operands[2] & 1) as usize] = Taint::default();
            }
            let (joined, all) = (given.into_iter().fold(Taint::default(), Taint::or), low_bits(compute.result_bits));
            let (undefined, changed) =
                (given.iter().fold(0, |any, taint| any | taint.undefined), changed.map_or(0, |changed| changed[lane]));
            let is_deliberate =
                || self.launch.origins.with(joined.tag, |origin| origin.is_deliberate).unwrap_or_default();

            taints[lane] = match (compute.flow, &compute.floats) {
                (Flow::Nothing, _) => Taint::default(),
                (Flow::Select, _) if joined.is_undefined() && !given[2].is_undefined() => joined,
                (Flow::All | Flow::Select, _) if joined.is_undefined() => joined.spread(compute.result_bits),
                (Flow::Upward, _) if joined.is_undefined() => {
                    joined.with_undefined((undefined | undefined.wrapping_neg()) & all)
                }
                (Flow::Bitwise, _) if joined.is_undefined() => joined.with_undefined(changed & all),
                (Flow::Halves, _) if joined.is_undefined() => joined.with_undefined(
                    [0xffff, 0xffff_0000].into_iter().filter(|half| (changed | undefined) & half != 0).sum(),
                ),
                (_, Some(floats)) if lanes::has(special, lane) => {
                    match non_finite::made(
                        compute,
                        floats,
                        operands,
                        results[lane],
                        !joined.is_none() && !is_deliberate(),
                    ) {
                        Some(made) => {
                            let tag = self.tag(Cause::NonFinite, made.len() as u64, |context| {
                                non_finite::origin(context, lane, floats, made)
                            });
                            Taint { tag, ..Taint::default() }
                        }
                        None => joined,
                    }
                }
                // A comparison with an infinity is an ordinary truth, and a mask's infinity has done its work.
                _ if compute.result_bits == 1 || (compute.floats.is_some() && is_deliberate()) => Taint::default(),
                _ => joined,
            };
        }
        taints
    }

    /// Runs the operation with each operand's undefined bits all 0 and all 1, which needs no rule for each
    /// instruction. It is exact for logic, shifts and moves of bytes, which is where defined and undefined bits mix.
    fn bits_that_can_change(&self, compute: &Compute, mask: u32) -> Lanes {
        let undefined =
            compute.sources.map(|source| -> Lanes { std::array::from_fn(|lane| self.taint(source, lane).undefined) });
        let with = |position: usize, fill: u64| -> Lanes {
            let values = self.value(compute.sources[position]);
            std::array::from_fn(|lane| values[lane] & !undefined[position][lane] | fill & undefined[position][lane])
        };
        let mut changed = [0; WARP];
        for flipped in (0..4).filter(|&position| undefined[position] != [0; WARP]) {
            for background in [0, u64::MAX] {
                let [low, high] = [0, u64::MAX].map(|fill| {
                    let operands = [0, 1, 2, 3]
                        .map(|position| with(position, if position == flipped { fill } else { background }));
                    let mut results = [0; WARP];
                    (compute.evaluate)(operands.each_ref(), mask, &mut results);
                    results
                });
                (0..WARP).for_each(|lane| changed[lane] |= low[lane] ^ high[lane]);
            }
        }
        changed
    }

    pub(super) fn unset(&mut self, register: Register, mask: u32) {
        let tag = self.tag(Cause::Unwritten, u64::MAX - 1, |context| {
            uninitialized::origin_in_variable(context, lanes::first(mask))
        });
        self.write(register, mask, &[0; WARP]);
        lanes::each(mask)
            .for_each(|lane| self.set_taint(register, lane, Taint { tag, undefined: u64::MAX, ..Taint::default() }));
    }

    pub(super) fn special(&mut self, destination: Register, special: Special, mask: u32, active: u32) {
        let (config, block) = (self.launch.config, self.block.order.index);
        let same = |value: u32| [u64::from(value); WARP];
        let values = match special {
            // Only the first lane needs divisions.
            Special::Thread(axis) => {
                let ([width, height, _], mut values) = (config.block, [0; WARP]);
                let mut at = coordinates((self.warp.index * WARP) as u32, config.block);
                for value in &mut values {
                    *value = at[axis].into();
                    at = match at {
                        [x, y, z] if x + 1 < width => [x + 1, y, z],
                        [_, y, z] if y + 1 < height => [0, y + 1, z],
                        [.., z] => [0, 0, z + 1],
                    };
                }
                values
            }
            Special::BlockSize(axis) => same(config.block[axis]),
            Special::Block(axis) => same(self.launch.block_coordinates(block)[axis]),
            Special::Cluster(axis) => same(self.launch.block_coordinates(block)[axis] / self.launch.cluster[axis]),
            Special::Clusters(axis) => same(config.grid[axis] / self.launch.cluster[axis]),
            Special::InCluster(axis) => same(self.launch.block_coordinates(block)[axis] % self.launch.cluster[axis]),
            Special::ClusterSize(axis) => same(self.launch.cluster[axis]),
            Special::Rank => same(self.block.order.rank()),
            Special::Ranks => same(self.block.order.cluster.len() as u32),
            Special::IsExplicitCluster => same(config.cluster.is_some().into()),
            Special::AllSharedBytes => same(self.launch.program.static_shared_bytes() as u32 + config.shared_bytes),
            Special::GridSize(axis) => same(config.grid[axis]),
            Special::Lane => std::array::from_fn(|lane| lane as u64),
            Special::Warp => same(self.warp.index as u32),
            Special::LaneMask(included) => {
                let [lower, own, higher] = included.map(|is_included| u32::from(is_included).wrapping_neg());
                std::array::from_fn(|lane| (lower & !(u32::MAX << lane) | own & 1 << lane | higher & !1 << lane).into())
            }
            Special::ActiveMask => same(active & mask),
            Special::Clock => [self.warp.clock.read(self.warp.steps); WARP],
            Special::DynamicSharedBytes => same(config.shared_bytes),
            Special::GridBarrier { shift } => same((self.launch.grid_barrier >> shift) as u32),
            Special::Processor => same(block % self.launch.profile.multiprocessors),
            Special::Frame(offset) => [address::slot_start(self.frame.depth) + u64::from(offset); WARP],
        };
        self.write(destination, mask, &values);
    }
}
