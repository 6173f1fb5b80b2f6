//! The operations on an mbarrier.

use warpcheck_diagnostics::Kind;

use super::{Interpreter, Interruptible};
use crate::check::{Access, Actor, Mode, Use};
use crate::isa::lanes::{self, Lanes, WARP};
use crate::isa::program::{AtomicKind, Line, MbarrierKind, MbarrierOp, Scope, Strength};
use crate::memory::address;
use crate::memory::bytes::Tagged;
use crate::sync::mbarrier::{Mbarrier, TooManyArrivals};
use crate::sync::{Agent, Knowledge, Layer};

const UPDATE: Mode = Mode::Update { kind: AtomicKind::Other, commutes: false };

/// The latest wait of a warp's that has failed.
#[derive(Clone, Copy)]
pub struct Awaited {
    pub address: u64,
    pub lanes: u32,
    /// The phase, or its parity.
    pub phase: u32,
    pub line: Line,
}

/// Its word in shared memory can race like any other, as when it is used before its initialisation is seen.
fn access(addresses: &Lanes, mask: u32, mode: Mode) -> Access<'_> {
    let mut access = Access { actor: Actor::Mbarrier, ..Access::new(addresses, mask, 8, mode) };
    access.semantics.strength = if mode == Mode::Write { Strength::Weak } else { Strength::Strong(Scope::Cluster) };
    access
}

impl Interpreter<'_> {
    pub(super) fn mbarrier(&mut self, op: &MbarrierOp, mask: u32) -> Interruptible {
        let addresses = self.addresses(&op.address, mask);
        self.require_defined(op.operand, mask, Use::Branch);
        let mut results = [0; WARP];
        match op.kind {
            MbarrierKind::Wait { by_parity } => self.test_phase(op, &addresses, (mask, by_parity), &mut results)?,
            _ => {
                let is_write = matches!(op.kind, MbarrierKind::Init | MbarrierKind::Invalidate);
                let access = access(&addresses, mask, if is_write { Mode::Write } else { UPDATE });
                let spans = self.spans(&access, op.address.space)?;
                for span in spans.iter().filter(|_| op.kind == MbarrierKind::Init) {
                    for lane in lanes::each(span.mask) {
                        self.bytes(span.region, lane).store(span.offset(addresses[lane]), 8, Tagged::plain(0));
                    }
                }
                // An arrival is a part of what it releases.
                let valid = spans.iter().fold(0, |valid, span| valid | span.mask);
                self.accessed(spans, &access)?;
                for lane in lanes::each(valid) {
                    results[lane] = self.change_mbarrier(op, addresses[lane], lane)?;
                }
            }
        }
        op.destination.into_iter().for_each(|destination| self.write(destination, mask, &results));
        Ok(())
    }

    fn test_phase(
        &mut self,
        op: &MbarrierOp,
        addresses: &Lanes,
        (mask, by_parity): (u32, bool),
        results: &mut Lanes,
    ) -> Interruptible {
        let (waited_for, significant) = (*self.value(op.operand), if by_parity { 1 } else { u32::MAX });
        for (address, lanes) in lanes::by_value(addresses, mask) {
            // The lanes' reads of the word are alike, so one stands for them.
            let access = access(addresses, 1 << lanes::first(lanes), Mode::Read);
            let (spans, agent) = (self.spans(&access, op.address.space)?, self.signals_of(address));
            let rank = self.rank_of(address);
            let found = self
                .cluster
                .memories
                .get_mut(rank)
                .and_then(|memory| memory.mbarriers.get_mut(&address::in_own_block(address)));
            if let Some(barrier) = found {
                let done =
                    lanes & lanes::such_that(|lane| (waited_for[lane] as u32 ^ barrier.phase) & significant != 0);
                lanes::each(done).for_each(|lane| results[lane] = 1);
                // A wait is judged with what it acquires.
                for knowledge in barrier.completed(op.scope).filter(|_| done != 0) {
                    match op.is_relaxed {
                        true => self.warp.order.receive(done, op.scope, knowledge),
                        false => self.warp.order.learn(done, self.warp.live, knowledge),
                    }
                }
                self.worker.changes += u64::from(done != lanes && barrier.finish_copies(agent));
            }
            let (failed, phase) = (
                lanes & lanes::such_that(|lane| results[lane] == 0),
                waited_for[lanes::first(lanes)] as u32 & significant,
            );
            self.warp.awaited.retain(|earlier| earlier.lanes & lanes == 0);
            self.warp.awaited.extend((failed != 0).then_some(Awaited {
                address,
                lanes: failed,
                phase,
                line: self.line,
            }));
            self.polled(&spans, results, lanes);
            self.accessed(spans, &access)?;
        }
        Ok(())
    }

    fn rank_of(&self, address: u64) -> usize {
        address::rank(address).unwrap_or(self.block.order.rank()) as usize
    }

    /// The agent of the copies that signal an mbarrier.
    pub(super) fn signals_of(&self, address: u64) -> Agent {
        let block = self.block.order.cluster.start + self.rank_of(address) as u32;
        Agent::Signals { block, address: address as u32 & 0x1f_ffff }
    }

    /// The address is a valid one.
    fn mbarrier_at(&mut self, address: u64, lane: usize) -> Interruptible<&mut Mbarrier> {
        let (rank, key) = (self.rank_of(address), address::in_own_block(address));
        if !self.cluster.memories[rank].mbarriers.contains_key(&key) {
            let whose = if address::rank(address).is_some() { "another block's" } else { "an" };
            return Err(self.fault(
                Kind::UninitializedRead,
                &format!("uses {whose} mbarrier that has not been initialised"),
                1 << lane,
            ));
        }
        Ok(self.cluster.memories[rank].mbarriers.entry(key).or_insert_with(|| Mbarrier::new(0)))
    }

    /// Has a copy signal an mbarrier when it finishes.
    pub(super) fn signal_later(&mut self, address: u64, lane: usize, clock: u32, bytes: u32) -> Interruptible {
        let addresses = [address; WARP];
        let access = access(&addresses, 1 << lane, UPDATE);
        let spans = self.spans(&access, None)?;
        let is_valid = !spans.is_empty();
        self.accessed(spans, &access)?;
        if is_valid {
            self.mbarrier_at(address, lane)?.start_copy(clock, bytes);
            self.worker.changes += 1;
        }
        Ok(())
    }

    fn released_by(&mut self, op: &MbarrierOp, lane: usize, is_remote: bool) -> Knowledge {
        let (warp, block) = (&self.warp.order, &mut self.block.order);
        match op.kind {
            MbarrierKind::ArriveAfterCopies => {
                block.tick();
                self.finish_copies(lane, self.block.order.clock)
            }
            MbarrierKind::Arrive { .. } if !op.is_relaxed && is_remote => warp.gather_all(block, 1 << lane),
            MbarrierKind::Arrive { .. } if !op.is_relaxed => warp.gather(block, 1 << lane),
            _ => {
                let mut released = warp.gather_relaxed(block, 1 << lane, op.scope);
                if is_remote {
                    released.add_to(Layer::Barriers, &warp.gather_barrier_operations(block, 1 << lane));
                }
                released
            }
        }
    }

    /// Returns an arrival's token, which holds the phase that it arrived in and the arrivals that that still lacked.
    fn change_mbarrier(&mut self, op: &MbarrierOp, address: u64, lane: usize) -> Interruptible<u64> {
        let (operand, rank) = (self.value(op.operand)[lane] as u32, self.rank_of(address));
        let mbarriers = &mut self.cluster.memories[rank].mbarriers;
        self.worker.changes += 1;
        match op.kind {
            MbarrierKind::Init => drop(mbarriers.insert(address::in_own_block(address), Mbarrier::new(operand))),
            MbarrierKind::Invalidate => drop(mbarriers.remove(&address::in_own_block(address))),
            _ => return self.advance_mbarrier(op, address, lane),
        }
        Ok(0)
    }

    fn advance_mbarrier(&mut self, op: &MbarrierOp, address: u64, lane: usize) -> Interruptible<u64> {
        let (operand, rank) = (self.value(op.operand)[lane] as u32, self.rank_of(address));
        let is_remote = rank != self.block.order.rank() as usize;
        let released = self.released_by(op, lane, is_remote);
        let barrier = self.mbarrier_at(address, lane)?;
        let token = u64::from(barrier.pending) << 32 | u64::from(barrier.phase);
        if is_remote {
            barrier.release_from_afar(released, op.scope)
        } else {
            barrier.release(&released)
        }
        let arrived = match op.kind {
            MbarrierKind::Arrive { drops } => barrier.arrive(operand, drops),
            MbarrierKind::ArriveAfterCopies => barrier.arrive(operand, false),
            kind => {
                barrier.expect_transactions(if kind == MbarrierKind::ExpectTransactions {
                    operand.into()
                } else {
                    -i64::from(operand)
                });
                Ok(())
            }
        };
        let state = if arrived.is_err() { barrier.describe() } else { String::new() };
        arrived.map(|()| token).map_err(|TooManyArrivals| {
            let name = self.context().element(address, 8);
            self.fault(Kind::Crash, "arrives at an mbarrier more often than its phase expects", 1 << lane)
                .noting(format!("{name}, {state}"))
        })
    }
}
