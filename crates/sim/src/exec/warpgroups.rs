//! `wgmma`. Each warp computes its quarter of a product when it starts it, and the checkers take the product to go on
//! until a wait covers it. A product is the whole warpgroup's, so it cannot finish before all four warps have started it.

use std::collections::VecDeque;

use warpcheck_diagnostics::Kind;

use super::matrices::{Tainted, taints_in, unpack};
use super::warp::Group;
use super::{Interpreter, Interruptible};
use crate::check::{Actor, Mode, Piece, RangeAccess, Use};
use crate::isa::lanes::{ALL, WARP};
use crate::isa::program::{Described, Line, Proxy, WarpgroupOp, WarpgroupProduct};
use crate::matrix::Element;
use crate::matrix::descriptor::{Descriptor, PIECE_BYTES};
use crate::memory::bytes::Contents;
use crate::memory::shared::NO_PROVENANCE;
use crate::sync::{Agent, Entries, Knowledge, Layer, Maker};

pub const WARPS: usize = 4;

#[derive(Default)]
pub struct Warpgroup {
    /// For each warp, how many products it has started, and how many it has seen finish.
    started: [u32; WARPS],
    finished: [u32; WARPS],
    /// For each warp and each group that it has not waited for, how many products it had started by the commit.
    groups: [VecDeque<u32>; WARPS],
    /// The products that some warp has not seen finish, the latest last.
    products: VecDeque<Started>,
}

struct Started {
    /// As the first warp to start it had them.
    line: Line,
    descriptors: [u64; 2],
    /// The block's clock when each warp did.
    clocks: [u32; WARPS],
}

impl Warpgroup {
    fn product(&mut self, number: u32) -> Option<&mut Started> {
        let dropped = self.finished.into_iter().min().unwrap_or_default();
        self.products.get_mut(number.checked_sub(dropped)? as usize)
    }
}

impl Interpreter<'_> {
    fn warpgroup(&mut self) -> (&mut Warpgroup, usize) {
        let (index, warpgroups) = (self.warp.index, &mut self.block.warpgroups);
        warpgroups.resize_with(warpgroups.len().max(index / WARPS + 1), Warpgroup::default);
        (&mut warpgroups[index / WARPS], index % WARPS)
    }

    fn first_of_warpgroup(&self) -> u32 {
        self.warp.order.first_thread - (self.warp.index % WARPS * WARP) as u32
    }

    pub(super) fn in_warpgroup(&mut self, op: &WarpgroupOp, group: &mut Group) -> Interruptible {
        if (self.warp.index / WARPS + 1) * WARPS * WARP > self.launch.threads_per_block() as usize {
            return Err(self.fault(Kind::DivergentBarrier, "uses wgmma in a warpgroup of fewer than 128 threads", ALL));
        }
        match *op {
            WarpgroupOp::Fence => self.warp.fragments.fence(),
            WarpgroupOp::Product(ref product) => return self.start_product(product),
            WarpgroupOp::Commit => {
                let (warpgroup, quarter) = self.warpgroup();
                warpgroup.groups[quarter].push_back(warpgroup.started[quarter]);
            }
            WarpgroupOp::Wait(unfinished) => self.wait_for_products(unfinished, group),
        }
        Ok(())
    }

    fn wait_for_products(&mut self, unfinished: usize, group: &mut Group) {
        let first = self.first_of_warpgroup();
        let (warpgroup, quarter) = self.warpgroup();
        let waited = warpgroup.groups[quarter].len().saturating_sub(unfinished);
        let Some(count) = waited.checked_sub(1).map(|latest| warpgroup.groups[quarter][latest]) else { return };
        if warpgroup.started.iter().any(|&started| started < count) {
            return group.retry();
        }
        // A warp has the values of its earlier reads by the time that it starts a product.
        let (mut knowledge, mut reads) = (Knowledge::of(Agent::Products(first), count), Entries::default());
        let clocks = count.checked_sub(1).and_then(|latest| warpgroup.product(latest)).map(|product| product.clocks);
        (first..)
            .step_by(WARP)
            .zip(clocks.unwrap_or_default())
            .for_each(|(warp, clock)| reads.raise(Agent::Warp(warp), clock));
        knowledge.add_to(Layer::Finished, &reads);
        let dropped = |warpgroup: &Warpgroup| warpgroup.finished.into_iter().min().unwrap_or_default();
        let before = dropped(warpgroup);
        warpgroup.finished[quarter] = count;
        warpgroup.groups[quarter].drain(..waited);
        warpgroup.products.drain(..(dropped(warpgroup) - before) as usize);
        self.warp.fragments.finish(count);
        self.warp.order.learn(ALL, self.warp.live, &knowledge);
    }

    /// Returns the product's number.
    fn join_product(&mut self, descriptors: [u64; 2]) -> u32 {
        self.block.order.tick();
        self.worker.changes += 1;
        let (line, clock) = (self.line, self.block.order.clock);
        let (warpgroup, quarter) = self.warpgroup();
        let number = warpgroup.started[quarter];
        warpgroup.started[quarter] += 1;
        let Some(product) = warpgroup.product(number) else {
            let mut clocks = [0; WARPS];
            clocks[quarter] = clock;
            warpgroup.products.push_back(Started { line, descriptors, clocks });
            return number;
        };
        product.clocks[quarter] = clock;
        if product.line != line {
            let help =
                "all four warps must start the same products in the same order; branch on the warpgroup's number";
            self.misuse(
                Kind::DivergentBarrier,
                "starts a wgmma while other warps of its warpgroup start another",
                help,
                0,
            );
        } else if product.descriptors != descriptors {
            let help = "a descriptor names the whole warpgroup's tile, and each warp finds its own rows in that";
            self.misuse(
                Kind::InvalidOperand,
                "gives a wgmma descriptors that differ between the warps of a warpgroup",
                help,
                0,
            );
        }
        number
    }

    fn start_product(&mut self, op: &WarpgroupProduct) -> Interruptible {
        let (multiply, product) = (&op.multiply, &op.multiply.product);
        let descriptors = [op.a, Some(op.b)].map(|tile| {
            tile.map_or(0, |Described { descriptor, .. }| {
                self.require_defined(descriptor, ALL, Use::Address);
                self.uniform(&self.value(descriptor).clone(), u64::MAX, "a descriptor")
            })
        });
        let (number, mut factors) = (self.join_product(descriptors), std::mem::take(&mut self.worker.factors));
        self.require_defined(op.accumulates, ALL, Use::Branch);
        let accumulates = self.value(op.accumulates)[0] & 1 == 1;
        self.start_with_fragments(multiply, number);
        let depth = 256 / product.a.bits() as usize;
        let of_a = match (&multiply.a, op.a) {
            (Some(held), _) => self.gather(held, &mut factors.a),
            (None, tile) => {
                let (first_row, is_transposed) =
                    (16 * (self.warp.index % WARPS), tile.is_some_and(|tile| tile.is_transposed));
                let tile =
                    Tile { descriptor: descriptors[0], is_transposed, element: product.a, first_row, rows: 16, depth };
                self.read_tile(&tile, number, [depth, 1], &mut factors.a)?
            }
        };
        let (is_transposed, element) = (op.b.is_transposed, product.b);
        let tile = Tile {
            descriptor: descriptors[1],
            is_transposed,
            element,
            first_row: 0,
            rows: product.n,
            depth: product.k,
        };
        let of_b = self.read_tile(&tile, number, [1, product.n], &mut factors.b)?;
        if op.negates {
            factors.a.iter_mut().for_each(|bits| *bits ^= 1 << (product.a.bits() - 1));
        }
        factors.sums.clear();
        factors.sums.resize(product.m * product.n, 0);
        let of_c = if accumulates { self.gather(&multiply.c, &mut factors.sums) } else { Vec::new() };
        self.finish_product(multiply, factors, [of_a, of_b, of_c])
    }

    /// `steps` are the distances in `matrix` between neighbours along the tile's rows and along K.
    fn read_tile(
        &mut self,
        tile: &Tile,
        number: u32,
        steps: [usize; 2],
        matrix: &mut Vec<u32>,
    ) -> Interruptible<Tainted> {
        let (descriptor, per_piece) = (Descriptor::decode(tile.descriptor), 128 / tile.element.bits() as usize);
        let origin = self.launch.program.shared_layout.generic(descriptor.start, NO_PROVENANCE) - descriptor.start;
        // In memory the tile is `lines` runs of `length` neighbouring elements.
        let ([lines, length], [outer, inner]) = match tile.is_transposed {
            true => ([tile.depth, tile.rows], [steps[1], steps[0]]),
            false => ([tile.rows, tile.depth], steps),
        };
        let mut pieces = Vec::with_capacity(lines * length / per_piece);
        for line in 0..lines as u64 {
            for piece in 0..(length / per_piece) as u64 {
                let address = match tile.is_transposed {
                    true => descriptor.across_k(line, (tile.first_row / per_piece) as u64 + piece),
                    false => descriptor.along_k(tile.first_row as u64 + line, piece),
                };
                pieces.push(Piece {
                    address: origin + address,
                    at: pieces.len() as u32 * PIECE_BYTES as u32,
                    bytes: PIECE_BYTES as u32,
                });
            }
        }
        let maker = Maker::Async(Agent::Products(self.first_of_warpgroup()));
        let mut access = RangeAccess {
            actor: Actor::Product,
            maker,
            clock: number,
            ..self.range(&pieces, ALL, Mode::Read, tile.element.bits().div_ceil(8))
        };
        access.semantics.proxy = Proxy::Async;
        let mut buffer = Contents { values: vec![0; pieces.len() * PIECE_BYTES as usize], tags: Vec::new() };
        self.read_range(&access, &mut buffer)?;
        matrix.resize(lines * length, 0);
        for (line, bytes) in buffer.values.chunks(buffer.values.len() / lines).enumerate() {
            unpack(bytes, tile.element, |at, bits| matrix[line * outer + at * inner] = bits);
        }
        let moved = |(index, taint)| (index / length * outer + index % length * inner, taint);
        Ok(taints_in(&buffer.tags, tile.element).into_iter().map(moved).collect())
    }
}

/// The part of a matrix in shared memory that one warp multiplies. Its rows count along M or N.
struct Tile {
    descriptor: u64,
    is_transposed: bool,
    element: Element,
    first_row: usize,
    rows: usize,
    depth: usize,
}
