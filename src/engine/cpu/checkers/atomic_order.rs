//! Float atomics whose order matters: three or more terms, from unordered threads, in a sum that rounds.

use rustc_hash::FxHashMap;

use super::{FloatSum, Log, Observer, Scene};
use crate::engine::cpu::address::{self, Window};
use crate::engine::cpu::float::{self, Round};
use crate::engine::cpu::order::Stamp;
use crate::finding::Kind;

#[derive(Default)]
pub struct AtomicOrder {
    /// By address, and for shared memory by block too.
    sums: FxHashMap<(u64, Option<u32>), Sum>,
}

#[derive(Clone, Copy)]
struct Sum {
    latest: Stamp,
    /// Those that are not 0, with the first value among them. Two commute.
    terms: u8,
    is_contended: bool,
    has_rounded: bool,
}

impl Observer for AtomicOrder {
    fn added_floats(
        &mut self,
        scene: &mut Scene<'_>,
        log: &mut Log,
        &FloatSum { lane, address, format, old, term }: &FloatSum,
    ) {
        if term == 0.0 || !(old + term).is_finite() {
            return;
        }
        let now = scene.warp.now(scene.block, lane);
        let block = matches!(address::window(address), Window::Shared(_)).then_some(scene.block.index);
        let fresh = Sum { latest: now, terms: u8::from(old != 0.0), is_contended: false, has_rounded: false };
        let sum = self.sums.entry((address, block)).or_insert(fresh);
        if old == 0.0 {
            *sum = fresh;
        }
        sum.is_contended |= !scene.warp.follows(scene.block, lane, sum.latest, true);
        sum.has_rounded |=
            format.widen(format.add(old, term, Round::Nearest)) != old + term || float::sum_error(old, term) != 0.0;
        (sum.latest, sum.terms) = (now, sum.terms.saturating_add(1));

        if sum.terms >= 3 && sum.is_contended && sum.has_rounded {
            log.report(scene, (Kind::AtomicOrder, [scene.line; 2], scene.object_number(address)), 1, || {
                (scene.finding(Kind::AtomicOrder, &format!("adds floats to {} in an order that changes their rounding", scene.launch.name_object(address))))
                    .note(format!("for example {}, at {}", scene.thread(lane), scene.element(address, format.bits() / 8)))
                    .help("the last bits will differ from run to run; if that matters, reduce in a fixed order, or else waive it")
            });
        }
    }

    fn block_ended(&mut self, block: u32, is_alone: bool) {
        if is_alone {
            self.sums.clear();
        } else if self.sums.len() < 1 << 16 {
            self.sums.retain(|&(_, owner), _| owner != Some(block));
        }
    }
}
