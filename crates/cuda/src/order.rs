//! Happens-before among the streams and the host, by vector clocks.
//!
//! The host's threads share one clock, so what any of them has waited for counts for all.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use super::sites::Site;

/// The default stream, which waits for the blocking streams and holds them up.
pub const LEGACY: usize = 0;

/// For each stream, how much of its work comes before.
#[derive(Clone, Default)]
pub struct Clock(Vec<u64>);

impl Clock {
    pub fn join(&mut self, other: &Clock) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, &theirs)| *own = theirs.max(*own));
    }

    pub fn covers(&self, other: &Clock) -> bool {
        other.0.iter().enumerate().all(|(stream, &tick)| tick <= self.0.get(stream).copied().unwrap_or(0))
    }

    pub fn is_after(&self, work: &Work) -> bool {
        self.0.get(work.stream).is_some_and(|&tick| tick >= work.tick)
    }
}

/// One thing that was put into a stream.
pub struct Work {
    pub stream: usize,
    tick: u64,
    /// A kernel's name in backticks, or a call's.
    pub name: String,
    pub site: Site,
}

#[derive(Default)]
pub struct Stream {
    pub clock: Clock,
    pub is_non_blocking: bool,
    pub priority: i32,
    pub is_destroyed: bool,
    /// Where it was told to wait for an event that had not been recorded.
    pub waited_in_vain: Option<Site>,
    /// As a message names it.
    pub name: String,
}

#[derive(Default)]
pub struct Event {
    pub recorded: Option<(Clock, Instant)>,
    pub is_untimed: bool,
    pub is_destroyed: bool,
}

pub struct Order {
    pub host: Clock,
    pub streams: Vec<Stream>,
    pub events: Vec<Event>,
    per_thread: HashMap<u64, usize>,
    /// The first blocking stream to be destroyed, and the first non-blocking one.
    heirs: [Option<usize>; 2],
}

impl Default for Order {
    fn default() -> Order {
        let legacy = Stream { name: "the default stream".into(), ..Stream::default() };
        Order {
            host: Clock::default(),
            streams: vec![legacy],
            events: Vec::new(),
            per_thread: HashMap::new(),
            heirs: [None; 2],
        }
    }
}

impl Order {
    pub fn stream_of_thread(&mut self, thread: u64) -> usize {
        *self.per_thread.entry(thread).or_insert_with(|| {
            self.streams.push(Stream { name: "a thread's default stream".into(), ..Stream::default() });
            self.streams.len() - 1
        })
    }

    /// All that the stream's next work comes after.
    pub fn frontier(&self, stream: usize) -> Clock {
        let mut clock = self.streams[stream].clock.clone();
        clock.join(&self.host);
        if stream == LEGACY {
            self.streams.iter().filter(|other| !other.is_non_blocking).for_each(|other| clock.join(&other.clock));
        } else if !self.streams[stream].is_non_blocking {
            clock.join(&self.streams[LEGACY].clock);
        }
        clock
    }

    pub fn enqueue(&mut self, stream: usize, name: String, site: Site) -> Rc<Work> {
        let mut clock = self.frontier(stream);
        clock.0.resize(clock.0.len().max(stream + 1), 0);
        clock.0[stream] += 1;
        let work = Work { stream, tick: clock.0[stream], name, site };
        self.streams[stream].clock = clock;
        work.into()
    }

    /// Its work is kept in the clock of an earlier such stream, since clocks grow with the number of streams.
    pub fn destroy(&mut self, stream: usize) {
        self.streams[stream].is_destroyed = true;
        let heir = *self.heirs[usize::from(self.streams[stream].is_non_blocking)].get_or_insert(stream);
        let clock = std::mem::take(&mut self.streams[stream].clock);
        self.streams[heir].clock.join(&clock);
    }

    pub fn everything(&self) -> Clock {
        let mut clock = Clock::default();
        self.streams.iter().for_each(|stream| clock.join(&stream.clock));
        clock
    }
}
