//! Happens-before among the streams and the host, by vector clocks.
//!
//! The host's threads share one clock, so what any of them has waited for counts for all.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use super::Ordinal;
use crate::command::{Call, ThreadId};
use crate::site::CallSite;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId(pub(super) usize);

impl StreamId {
    /// The default stream of the first device.
    pub const LEGACY: StreamId = StreamId(0);
}

/// An operation's place in its stream.
#[derive(Clone, Copy, PartialEq)]
pub struct Epoch {
    pub stream: StreamId,
    tick: u64,
}

impl Epoch {
    pub fn is_next_after(self, earlier: Epoch) -> bool {
        self.stream == earlier.stream && self.tick == earlier.tick + 1
    }
}

/// For each stream, how many of its operations come before.
#[derive(Clone, Default)]
pub struct VectorClock(Vec<u64>);

impl VectorClock {
    pub fn join(&mut self, other: &VectorClock) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, &theirs)| *own = theirs.max(*own));
    }

    pub fn add(&mut self, Epoch { stream, tick }: Epoch) {
        self.0.resize(self.0.len().max(stream.0 + 1), 0);
        self.0[stream.0] = tick.max(self.0[stream.0]);
    }

    pub fn covers(&self, other: &VectorClock) -> bool {
        other.0.iter().enumerate().all(|(stream, &tick)| tick <= self.0.get(stream).copied().unwrap_or(0))
    }

    pub fn includes(&self, epoch: Epoch) -> bool {
        self.0.get(epoch.stream.0).is_some_and(|&tick| tick >= epoch.tick)
    }
}

/// One thing that was put into a stream: a launch, a copy, a memset, an allocation, a host function, and so on.
pub struct Operation {
    pub epoch: Epoch,
    pub site: CallSite,
    call_name: Cow<'static, str>,
    kernel: Option<KernelName>,
    /// It is a copy that looks synchronous, and whose call returns once the bytes are in a staging buffer.
    pub is_staged: Cell<bool>,
}

#[derive(Clone)]
pub enum KernelName {
    Simulated(Rc<str>),
    /// All that is known of its accesses is where its arguments point.
    Opaque(Rc<str>),
}

impl Operation {
    /// A launch that this one's kernel has made. It is a part of the same place in the stream.
    pub(super) fn child(&self, site: CallSite, kernel: &str) -> Operation {
        Operation {
            epoch: self.epoch,
            site,
            call_name: self.call_name.clone(),
            kernel: Some(KernelName::Simulated(kernel.into())),
            is_staged: Cell::default(),
        }
    }

    pub fn kernel_name(&self) -> Option<&str> {
        self.kernel.as_ref().map(|(KernelName::Simulated(name) | KernelName::Opaque(name))| &**name)
    }

    pub fn is_opaque(&self) -> bool {
        matches!(self.kernel, Some(KernelName::Opaque(_)))
    }

    /// As a message names it: a kernel in backticks, or a call.
    pub fn name(&self) -> String {
        self.kernel_name().map_or_else(|| self.call_name.to_string(), |kernel| format!("`{kernel}`"))
    }
}

#[derive(Default)]
pub struct Stream {
    /// As a message names it.
    pub name: String,
    /// It includes the stream's latest operation, and all that came before that.
    pub clock: VectorClock,
    pub ordinal: Ordinal,
    /// It is its device's default stream, which waits for the blocking streams there and holds them up.
    pub is_legacy: bool,
    /// It is one of our own, for the nodes of graphs.
    pub is_branch: bool,
    pub is_non_blocking: bool,
    pub priority: i32,
    pub is_destroyed: bool,
    /// Where it was told to wait for an event that had not been recorded.
    pub waited_in_vain: Option<CallSite>,
}

pub struct Streams {
    /// What the host has waited for.
    pub host: VectorClock,
    /// By their ids. Destroyed ones stay, since findings name them.
    all: Vec<Stream>,
    live: BTreeSet<StreamId>,
    /// The default streams of the devices and of their threads.
    defaults: HashMap<(Ordinal, Option<ThreadId>), StreamId>,
    branches: Vec<StreamId>,
    /// The variables that streams are named after.
    variables: HashSet<String>,
    /// The operations of the destroyed streams, by their device and by whether they were non-blocking.
    destroyed: HashMap<(Ordinal, bool), VectorClock>,
    /// What all later work comes after, whatever its stream.
    pub(super) barrier: VectorClock,
}

impl Default for Streams {
    fn default() -> Streams {
        Streams {
            host: VectorClock::default(),
            all: vec![Stream { name: "the default stream".into(), is_legacy: true, ..Stream::default() }],
            live: [StreamId::LEGACY].into(),
            defaults: [((Ordinal(0), None), StreamId::LEGACY)].into(),
            branches: Vec::new(),
            variables: HashSet::new(),
            destroyed: HashMap::new(),
            barrier: VectorClock::default(),
        }
    }
}

impl Index<StreamId> for Streams {
    type Output = Stream;

    fn index(&self, id: StreamId) -> &Stream {
        &self.all[id.0]
    }
}

impl IndexMut<StreamId> for Streams {
    fn index_mut(&mut self, id: StreamId) -> &mut Stream {
        &mut self.all[id.0]
    }
}

impl Streams {
    /// How many there have been, with the default stream.
    pub(super) fn count(&self) -> usize {
        self.all.len()
    }

    fn add(&mut self, stream: Stream) -> StreamId {
        let id = StreamId(self.all.len());
        self.all.push(stream);
        self.live.insert(id);
        id
    }

    /// It is named after `variable`, unless that would give the streams of an array or of a helper one name.
    pub(super) fn create(
        &mut self,
        variable: Option<&str>,
        ordinal: Ordinal,
        is_non_blocking: bool,
        priority: i32,
    ) -> StreamId {
        let variable = variable.filter(|&name| !name.contains('[') && self.variables.insert(name.to_owned()));
        let name = variable.map_or(format!("stream {}", self.all.len()), |name| format!("the stream `{name}`"));
        self.add(Stream { name, ordinal, is_non_blocking, priority, ..Stream::default() })
    }

    /// The default stream of a device, or that of one thread on it.
    pub(super) fn default_of(&mut self, ordinal: Ordinal, thread: Option<ThreadId>) -> StreamId {
        self.defaults.get(&(ordinal, thread)).copied().unwrap_or_else(|| {
            let name =
                thread.map_or(format!("the default stream of {ordinal}"), |_| "a thread's default stream".into());
            let id = self.add(Stream { name, ordinal, is_legacy: thread.is_none(), ..Stream::default() });
            *self.defaults.entry((ordinal, thread)).or_insert(id)
        })
    }

    /// A stream for a graph's node, which comes after `clock` and after nothing else.
    pub fn branch_after(&mut self, clock: &VectorClock, ordinal: Ordinal) -> StreamId {
        let mut known = self.host.clone();
        known.join(clock);
        let free =
            self.branches.iter().copied().find(|&id| self[id].ordinal == ordinal && known.covers(&self[id].clock));
        let id = free.unwrap_or_else(|| {
            let name = format!("branch {} of the graph", self.branches.len() + 1);
            let id = self.add(Stream { name, ordinal, is_branch: true, is_non_blocking: true, ..Stream::default() });
            *self.branches.push_mut(id)
        });
        self[id].clock = known;
        id
    }

    pub(super) fn any_is_non_blocking(&self) -> bool {
        self.live.iter().any(|&id| self[id].is_non_blocking)
    }

    /// Its operations still count for whatever waits for all streams.
    pub(super) fn destroy(&mut self, id: StreamId) {
        self.live.remove(&id);
        self[id].is_destroyed = true;
        let clock = std::mem::take(&mut self[id].clock);
        self.destroyed.entry((self[id].ordinal, self[id].is_non_blocking)).or_default().join(&clock);
    }

    /// A thread gets a new default stream when it next uses one.
    pub(super) fn destroy_all(&mut self, ordinal: Ordinal) {
        self.defaults.retain(|&(own, thread), _| own != ordinal || thread.is_none());
        let doomed = self
            .live
            .iter()
            .copied()
            .filter(|&id| self[id].ordinal == ordinal && !self[id].is_legacy && !self[id].is_branch);
        doomed.collect::<Vec<_>>().into_iter().for_each(|id| self.destroy(id));
    }

    /// All that the stream's next operation comes after.
    pub fn frontier(&self, id: StreamId) -> VectorClock {
        let (stream, mut clock) = (&self[id], self[id].clock.clone());
        clock.join(&self.host);
        clock.join(&self.barrier);
        if stream.is_legacy {
            clock.join(&self.all_where(|ordinal, is_non_blocking| ordinal == stream.ordinal && !is_non_blocking));
        } else if let Some(&legacy) = self.defaults.get(&(stream.ordinal, None)).filter(|_| !stream.is_non_blocking) {
            clock.join(&self[legacy].clock);
        }
        clock
    }

    pub fn enqueue(&mut self, stream: StreamId, call: &Call, kernel: Option<KernelName>) -> Rc<Operation> {
        let mut clock = self.frontier(stream);
        clock.0.resize(clock.0.len().max(stream.0 + 1), 0);
        clock.0[stream.0] += 1;
        let epoch = Epoch { stream, tick: clock.0[stream.0] };
        self[stream].clock = clock;
        Rc::new(Operation {
            epoch,
            site: call.site.clone(),
            call_name: call.name.clone(),
            kernel,
            is_staged: Cell::default(),
        })
    }

    /// The operations of the streams that are chosen by their device and by whether they are non-blocking.
    fn all_where(&self, is_wanted: impl Fn(Ordinal, bool) -> bool) -> VectorClock {
        let live = self.live.iter().map(|&id| ((self[id].ordinal, self[id].is_non_blocking), &self[id].clock));
        let (all, mut clock) =
            (live.chain(self.destroyed.iter().map(|(&key, clock)| (key, clock))), VectorClock::default());
        all.filter(|&((ordinal, is_non_blocking), _)| is_wanted(ordinal, is_non_blocking))
            .for_each(|(_, each)| clock.join(each));
        clock
    }

    pub fn everything(&self) -> VectorClock {
        self.all_where(|_, _| true)
    }

    pub(super) fn all_on(&self, ordinal: Ordinal) -> VectorClock {
        self.all_where(|own, _| own == ordinal)
    }
}
