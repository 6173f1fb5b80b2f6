//! Tells a kernel that is only slow from one that may never end, when its time runs out.
//!
//! In the last moments, each turn of a loop looks at the operands of its function's integer comparisons. If a pair has
//! come closer and never moved apart, a counter is on its way to its bound. The counter of an inner loop starts again
//! and again, so an endless loop around it does not look that way.
//!
//! A turn can take longer than those moments. So a kernel counts as advancing too if it touches new bytes of global
//! memory in the last quarter of its time, which an endless loop cannot keep doing.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::Interpreter;
use crate::isa::lanes::{self, sign_extend};
use crate::memory::footprint::Recorder;

const LONGEST_WATCH: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Progress {
    /// When the attempt's limits were first looked at.
    started: Option<Instant>,
    /// From then on every launch records its footprint, so that an endless loop's bytes are known by the last quarter.
    is_in_second_half: bool,
    /// A block may take longer than the watch, so one counts that finishes in the last quarter of the time.
    is_late: bool,
    /// How many bytes had been touched when that quarter began.
    bytes_when_late: Option<u64>,
    is_watching: bool,
    has_finished_a_block: bool,
    /// By the thread, the function and the comparison's number in it.
    counters: FxHashMap<(u32, usize, usize), Counter>,
}

struct Counter {
    first_distance: u64,
    distance: u64,
    has_receded: bool,
}

impl Progress {
    /// Starts to watch once the deadline is near.
    pub fn note_time(&mut self, now: Instant, deadline: Instant, touched: &Recorder) {
        let span = deadline.saturating_duration_since(*self.started.get_or_insert(now));
        self.is_late = now + span / 4 > deadline;
        if self.is_late && self.is_in_second_half {
            self.bytes_when_late.get_or_insert_with(|| touched.bytes());
        }
        self.is_in_second_half = now + span / 2 > deadline;
        self.is_watching = now + LONGEST_WATCH.min(span / 4) > deadline;
    }

    pub fn note_finished_block(&mut self) {
        self.has_finished_a_block |= self.is_late;
    }

    pub fn is_advancing(&self, touched: &Recorder) -> bool {
        let is_closing_in = |counter: &Counter| !counter.has_receded && counter.distance < counter.first_distance;
        self.has_finished_a_block
            || self.counters.values().any(is_closing_in)
            || self.bytes_when_late.is_some_and(|bytes| touched.bytes() > bytes)
    }
}

impl Interpreter<'_> {
    #[inline]
    pub(super) fn records_footprints(&self) -> bool {
        self.launch.records_footprints || self.worker.progress.is_in_second_half
    }

    #[inline]
    pub(super) fn watch_counters(&mut self, mask: u32) {
        if self.worker.progress.is_watching && !self.worker.progress.has_finished_a_block {
            self.sample_counters(lanes::first(mask));
        }
    }

    #[cold]
    fn sample_counters(&mut self, lane: usize) {
        let (function, thread) = (self.frame.function, self.warp.order.first_thread + lane as u32);
        let comparisons = self.launch.program.functions[function].iter().flat_map(|function| &function.comparisons);
        for (number, &([a, b], bits)) in comparisons.enumerate() {
            let difference = self.value(a)[lane].wrapping_sub(self.value(b)[lane]);
            let distance = sign_extend(difference, bits).unsigned_abs();
            let fresh = Counter { first_distance: distance, distance, has_receded: false };
            let counter = self.worker.progress.counters.entry((thread, function, number)).or_insert(fresh);
            counter.has_receded |= distance > std::mem::replace(&mut counter.distance, distance);
        }
    }
}
