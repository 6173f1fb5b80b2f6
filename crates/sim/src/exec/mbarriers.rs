//! The operations on an mbarrier, lane after lane.

use warpcheck_diagnostics::Kind;

use super::{Interpreter, Interruptible};
use crate::check::{Access, Mode, Use};
use crate::isa::lanes::{self, WARP};
use crate::isa::program::{AtomicKind, MbarrierKind, MbarrierOp, Scope, Strength};
use crate::memory::bytes::Tagged;
use crate::sync::Knowledge;
use crate::sync::mbarrier::{Mbarrier, TooManyArrivals};

impl Interpreter<'_> {
    pub(super) fn mbarrier(&mut self, op: &MbarrierOp, mask: u32) -> Interruptible {
        let addresses = self.addresses(&op.address, mask);
        self.require_defined(op.operand, mask, Use::Branch);
        // Its word in shared memory can race like any other, as when it is used before its initialisation is seen.
        let (mode, strength) = match op.kind {
            MbarrierKind::Init | MbarrierKind::Invalidate => (Mode::Write, Strength::Weak),
            MbarrierKind::Wait { .. } => (Mode::Read, Strength::Strong(Scope::Block)),
            _ => (Mode::Update { kind: AtomicKind::Other, commutes: false }, Strength::Strong(Scope::Block)),
        };
        let mut access = Access::new(&addresses, mask, 8, mode);
        access.semantics.strength = strength;
        let spans = self.spans(&access, op.address.space)?;
        for span in spans.iter().filter(|_| op.kind == MbarrierKind::Init) {
            for lane in lanes::each(span.mask) {
                self.bytes(span.region, lane).store(span.offset(addresses[lane]), 8, Tagged::plain(0));
            }
        }
        let (valid, mut results) = (spans.iter().fold(0, |valid, span| valid | span.mask), [0; WARP]);
        // A wait is judged with what it acquires, and an arrival is a part of what it releases.
        if let MbarrierKind::Wait { by_parity } = op.kind {
            for (address, lanes) in lanes::by_value(&addresses, valid) {
                let Some(barrier) = self.block.mbarriers.get(&address) else { continue };
                let (waited_for, significant) = (self.value(op.operand), if by_parity { 1 } else { u64::MAX });
                let done = lanes & lanes::such_that(|lane| (waited_for[lane] ^ barrier.phase) & significant != 0);
                lanes::each(done).for_each(|lane| results[lane] = 1);
                if !op.is_relaxed {
                    self.warp.order.learn(done, self.warp.live, barrier.completed());
                }
            }
            self.polled(&spans, &results, mask);
        }
        self.accessed(spans, &access)?;
        for lane in lanes::each(valid) {
            results[lane] |= self.change_mbarrier(op, addresses[lane], lane)?;
        }
        op.destination.into_iter().for_each(|destination| self.write(destination, mask, &results));
        Ok(())
    }

    /// Returns an arrival's token, which is the phase that it arrived in.
    fn change_mbarrier(&mut self, op: &MbarrierOp, address: u64, lane: usize) -> Interruptible<u64> {
        let operand = self.value(op.operand)[lane] as u32;
        let released = match op.kind {
            MbarrierKind::Init => {
                self.block.mbarriers.insert(address, Mbarrier::new(operand));
                return Ok(0);
            }
            MbarrierKind::Invalidate => {
                self.block.mbarriers.remove(&address);
                return Ok(0);
            }
            MbarrierKind::Arrive { .. } if !op.is_relaxed => self.warp.order.gather(&mut self.block.order, 1 << lane),
            MbarrierKind::ArriveAfterCopies => {
                self.block.order.tick();
                self.finish_copies(lane, self.block.order.clock)
            }
            _ => Knowledge::default(),
        };
        let Some(barrier) = self.block.mbarriers.get_mut(&address) else {
            return Err(self.fault(
                Kind::UninitializedRead,
                "uses an mbarrier that has not been initialised",
                1 << lane,
            ));
        };
        let phase = barrier.phase;
        barrier.release(&released);
        let arrived = match op.kind {
            MbarrierKind::Arrive { drops } => barrier.arrive(operand, drops),
            MbarrierKind::ArriveAfterCopies => barrier.arrive(operand, false),
            MbarrierKind::ExpectTransactions => {
                barrier.expect_transactions(operand.into());
                Ok(())
            }
            MbarrierKind::CompleteTransactions => {
                barrier.expect_transactions(-i64::from(operand));
                Ok(())
            }
            _ => return Ok(0),
        };
        self.worker.changes += 1;
        arrived.map(|()| phase).map_err(|TooManyArrivals| {
            self.fault(Kind::Crash, "arrives at an mbarrier more often than its phase expects", 1 << lane)
        })
    }
}
