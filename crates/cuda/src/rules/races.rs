//! Races between streams, and between a stream and the host: two accesses to one byte, one of them a write, that
//! nothing orders. Atomic and volatile accesses are safe beside each other.
//!
//! The rule is approximate, and says so, for a program with several host threads, a host function or a polled flag,
//! where strong accesses of two streams meet, and where it has had to forget an operation that it needs.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use warpcheck_diagnostics::{Access, AccessKind, Confidence, Finding, Kind, Location, Witness};
use warpcheck_sim::{AllocationId, Footprint, Touch};

use super::polls::{Polls, Reading};
use super::{Request, Response, Rule, View, overlap};
use crate::command::ThreadId;
use crate::host::{Gone, HostAccess, HostEvent};
use crate::model::{AboutAllocation, Allocation, Epoch, Event, OldFlags, Operation, Streams, VectorClock};
use crate::site::CallSite;

/// An allocation remembers this many of the latest operations that the host has not waited for. That bounds what an
/// operation costs, and a race with an older one is missed.
const MOST_PENDING: usize = 1024;
/// The widest atomic access.
const MOST_FLAG_BYTES: u64 = 16;
const APPROXIMATE: Request = Request::PartlyChecked(Kind::StreamRace);

#[derive(Default)]
pub struct StreamRaces {
    /// The oldest first.
    pending: HashMap<AllocationId, VecDeque<Pending>>,
    /// The operations that have been dropped for want of room.
    forgotten: HashMap<AllocationId, VectorClock>,
    polls: Polls,
    /// The allocations that the host has updated atomically beside a kernel's atomics of system scope.
    updated_by_both: HashSet<AllocationId>,
    /// The latest read that was shown an old value.
    undecided: Option<FlagRead>,
    first_thread: Option<ThreadId>,
    has_several_threads: bool,
}

struct FlagRead {
    kernel: Epoch,
    site: CallSite,
    address: u64,
    released: VectorClock,
}

/// The strong writes of a kernel that may be meant for the host.
struct Flags {
    old: Rc<OldFlags>,
    /// All that a host which has polled one is taken to have waited for.
    released: VectorClock,
}

impl Flags {
    fn old_bytes(&self, offsets: &Range<u64>) -> Option<(u64, Vec<u8>)> {
        let (&start, bytes) = self.old.range(..offsets.end).next_back()?;
        let part = overlap(offsets, &(start..start + bytes.len() as u64));
        (!part.is_empty())
            .then(|| (part.start, bytes[(part.start - start) as usize..(part.end - start) as usize].into()))
    }
}

/// What an operation does to one allocation. The first two fields let most be passed over without a look at the rest.
struct Pending {
    epoch: Epoch,
    /// From its first offset to its last.
    hull: Range<u64>,
    operation: Rc<Operation>,
    footprint: Box<Footprint>,
    flags: Option<Flags>,
    /// It has touched a tensor that was at these addresses before.
    is_inherited: bool,
}

impl Rule for StreamRaces {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        let memory = &view.device.memory;
        if matches!(event, Event::Accessed { .. } | Event::Launched(_) | Event::Host(HostEvent::Access(_)))
            && *self.first_thread.get_or_insert(view.call.thread) != view.call.thread
        {
            self.has_several_threads = true;
            out.request(APPROXIMATE);
        }
        self.polls.settle((!matches!(event, Event::Ended(_))).then_some(&view.device.streams.host), out);
        match *event {
            Event::Accessed { operation, allocation, footprint } => {
                self.add(operation, allocation, footprint, None, view, out)
            }
            Event::Launched(launched) => {
                for (id, footprint) in &launched.trace.footprints {
                    if let Some(allocation) = memory.get(*id) {
                        self.add(launched.operation, allocation, footprint, launched.old_flags.get(id), view, out);
                    }
                }
            }
            Event::Host(HostEvent::Access(access)) => {
                if let Some(allocation) = memory.shared_at(access.addresses.start) {
                    self.check_host(access, allocation, view, out);
                }
            }
            Event::Host(HostEvent::Reminder) => {
                if let Some(FlagRead { kernel, site, address, released }) = self.undecided.take() {
                    self.polls.note_silent_loop(kernel, site, address);
                    accept_poll(released, out);
                }
            }
            Event::Reused { old, offsets, new, to } => self.inherit([old, new], offsets, to, &view.device.streams.host),
            Event::HostFunctionEnqueued => out.request(APPROXIMATE),
            Event::FreeingAtOnce(allocation) => self.check_free(allocation, view, out),
            Event::Freeing(allocation) => {
                self.pending.remove(&allocation.id);
                self.forgotten.remove(&allocation.id);
            }
            Event::EarlyElapsedTime => {
                let message = "cudaEventElapsedTime is called before the host has waited for its events, \
                    so on a GPU it may give no time";
                let finding = view.call.finding(Kind::StreamRace, message).with_confidence(Confidence::Likely);
                out.report(finding.help("call cudaEventSynchronize on the later event first"));
            }
            _ => {}
        }
        Ok(())
    }
}

impl StreamRaces {
    fn add(
        &mut self,
        operation: &Rc<Operation>,
        allocation: &Allocation,
        footprint: &Footprint,
        old_flags: Option<&Rc<OldFlags>>,
        view: &View<'_>,
        out: &mut Response,
    ) {
        let (streams, epoch) = (&view.device.streams, operation.epoch);
        let clock = view.device.clock_of(epoch.stream);
        self.note_forgotten(allocation, clock, out);
        let pending = self.pending.entry(allocation.id).or_default();
        let Some(hull) = footprint.hull() else { return };
        let flags = old_flags.map(|old| Flags { old: old.clone(), released: clock.clone() });
        let mut later = Pending {
            epoch,
            hull,
            operation: operation.clone(),
            footprint: footprint.clone().into(),
            flags,
            is_inherited: false,
        };

        pending.retain(|earlier| {
            if streams.host.includes(earlier.epoch) {
                return false;
            }
            let is_repeated = earlier.hull == later.hull
                && earlier.epoch.stream == epoch.stream
                && earlier.footprint == later.footprint;
            if is_repeated && let (Some(first), Some(flags)) = (&earlier.flags, &mut later.flags) {
                flags.old = first.old.clone();
            }
            !is_repeated
        });
        let near = pending.iter().rev().filter(|earlier| !overlap(&earlier.hull, &later.hull).is_empty());
        let unordered = near.filter(|earlier| !clock.includes(earlier.epoch));
        // A footprint does not say whether a strong access is atomic or only volatile.
        if unordered.clone().any(|earlier| earlier.meets_strongly(&later)) {
            out.request(APPROXIMATE);
        }
        let mut conflicts = unordered.filter_map(|each| Some((each, Conflict::between(each, &later)?)));
        let is_sure = |(each, _): &(&Pending, _)| !each.operation.is_opaque();
        if let Some((earlier, conflict)) = conflicts.clone().find(is_sure).or_else(|| conflicts.next()) {
            let mut lines = [operation.site.position(), earlier.operation.site.position()];
            lines.sort();
            // Code with no line information still has its kernels' names.
            let names = lines[0].is_none().then(|| BTreeSet::from([operation.name(), earlier.operation.name()]));
            out.report_once_per((lines, names), between_streams(earlier, &later, &conflict, allocation, view));
        }
        if allocation.kind.is_shared_with_host() {
            out.request(Request::Watch(allocation.origin + later.hull.start..allocation.origin + later.hull.end));
        }
        for oldest in pending.drain(..pending.len().saturating_sub(MOST_PENDING)) {
            self.forgotten.entry(allocation.id).or_default().add(oldest.epoch);
        }
        pending.push_back(later);
    }

    /// Keeps each stream's latest use of the memory, since whatever comes after that comes after its earlier ones too.
    fn inherit(&mut self, [old, new]: [AllocationId; 2], offsets: &Range<u64>, to: u64, host: &VectorClock) {
        let mut streams = BTreeSet::new();
        let unfinished = self.pending.get(&old).into_iter().flatten().rev().filter(|each| !host.includes(each.epoch));
        let inherited = unfinished.filter_map(|each| {
            let footprint = (!streams.contains(&each.epoch.stream)).then(|| each.footprint.moved(offsets, to))?;
            let (hull, epoch, operation) = (footprint.hull()?, each.epoch, each.operation.clone());
            streams.insert(epoch.stream);
            Some(Pending { epoch, hull, operation, footprint: footprint.into(), flags: None, is_inherited: true })
        });
        let inherited: Vec<_> = inherited.collect();
        if !inherited.is_empty() {
            self.pending.entry(new).or_default().extend(inherited);
        }
    }

    /// An access that does not come after all that has been forgotten may race with some of it.
    fn note_forgotten(&self, allocation: &Allocation, clock: &VectorClock, out: &mut Response) {
        if self.forgotten.get(&allocation.id).is_some_and(|forgotten| !clock.covers(forgotten)) {
            out.request(APPROXIMATE);
        }
    }

    fn check_free(&self, allocation: &Allocation, view: &View<'_>, out: &mut Response) {
        let streams = &view.device.streams;
        self.note_forgotten(allocation, &streams.host, out);
        // The allocation is an operation too, but no access.
        let is_in_flight =
            |each: &&Pending| !streams.host.includes(each.epoch) && each.operation.site != allocation.allocated_at;
        let Some(user) = self.pending.get(&allocation.id).and_then(|all| all.iter().rfind(is_in_flight)) else {
            return;
        };
        let touch = Touch::ALL.into_iter().rfind(|&touch| !user.footprint[touch].is_empty()).unwrap_or(Touch::Write);
        let (call, name) = (view.call, user.operation.name());
        let message = format!("{} frees {} while {name} may still be {} it", call.name, allocation.name, doing(touch));
        let help = "cudaFree waits for nothing when the memory is from cudaMallocAsync; \
            use cudaFreeAsync in the same stream, or synchronise first";
        out.report(user.add_to(call.finding(Kind::StreamRace, message), touch, streams).about(allocation).help(help));
    }

    fn check_host(&mut self, access: &HostAccess, allocation: &Allocation, view: &View<'_>, out: &mut Response) {
        let (offsets, mut host) = (allocation.offsets(&access.addresses), view.device.streams.host.clone());
        self.note_forgotten(allocation, &host, out);
        let Some(pending) = self.pending.get_mut(&allocation.id) else { return };
        let is_atomic = |each: &Pending, touch: Touch| touch.is_strong() && each.flags.is_some();
        let meets = |each: &Pending| {
            is_atomic(each, Touch::StrongWrite) && each.footprint[Touch::StrongWrite].first_in(&offsets).is_some()
        };
        if access.writes
            && view.call.site.is_atomic()
            && pending.iter().any(|each| !host.includes(each.epoch) && meets(each))
        {
            self.updated_by_both.insert(allocation.id);
            out.request(APPROXIMATE);
        }
        let is_shared = self.updated_by_both.contains(&allocation.id);
        let may_be_poll = !access.writes && !is_shared && offsets.end - offsets.start <= MOST_FLAG_BYTES;
        let unfinished = pending.iter().filter(|each| may_be_poll && !host.includes(each.epoch));
        let setters: Vec<_> = unfinished
            .filter_map(|each| each.flags.as_ref().and_then(|flags| Some((each, flags, flags.old_bytes(&offsets)?))))
            .collect();
        if let Some(&(first, _, (offset, ref old))) = setters.first() {
            let (kernel, site, address) = (first.epoch, &view.call.site, access.addresses.start);
            let mut released = VectorClock::default();
            setters.iter().for_each(|(_, flags, _)| released.join(&flags.released));
            let race = || {
                let finding = with_host(access, first, Touch::StrongWrite, offset, allocation, view);
                let note = "the load is atomic, so this is harmless if either value will do";
                if site.is_atomic() { finding.with_confidence(Confidence::Likely).note(note) } else { finding }
            };
            // Another thread's call would take the old value away again, perhaps before it is read.
            let reading =
                if self.has_several_threads { Reading::Poll } else { self.polls.read(kernel, site, address, race) };
            match reading {
                Reading::Undecided => {
                    self.undecided = Some(FlagRead { kernel, site: site.clone(), address, released });
                    out.request(Request::ShowOldFlag(allocation.origin + offset, old.clone()));
                    out.request(Request::KeepWatching);
                    return out.request(Request::Quiet(0..0));
                }
                Reading::Poll => {
                    host.join(&released);
                    accept_poll(released, out);
                }
                Reading::Race => {}
            }
        }
        pending.retain(|each| !host.includes(each.epoch));
        if !pending.is_empty() {
            out.request(Request::KeepWatching);
        }

        let touches: &[Touch] = match access.writes {
            true => &[Touch::Write, Touch::StrongWrite, Touch::Read],
            false => &[Touch::Write, Touch::StrongWrite],
        };
        let hazards = pending.iter().rev().flat_map(|each| touches.iter().map(move |&touch| (each, touch)));
        let hazards =
            hazards.filter(|&(each, touch)| !(is_shared && view.call.site.is_atomic() && is_atomic(each, touch)));
        let race =
            hazards.clone().find_map(|(each, touch)| Some((each, touch, each.footprint[touch].first_in(&offsets)?)));
        let Some((earlier, touch, offset)) = race else {
            // A plain access to the same bytes would race, so the program must go on telling of them.
            if is_shared && view.call.site.is_atomic() {
                return out.request(Request::Quiet(0..0));
            }
            let gaps = hazards.map(|(each, touch)| each.footprint[touch].gap_around(offsets.start));
            let quiet = gaps.fold(0..u64::MAX, |quiet, gap| overlap(&quiet, &gap));
            return out
                .request(Request::Quiet(allocation.origin + quiet.start..allocation.origin.saturating_add(quiet.end)));
        };
        let finding = with_host(access, earlier, touch, offset, allocation, view);
        if is_shared && !access.writes && is_atomic(earlier, touch) {
            let note = "a plain read beside atomic updates may be stale, which is harmless only if a compare-and-swap checks it";
            let finding = finding.with_confidence(Confidence::Likely).note(note);
            return out.report_once_per((earlier.operation.site.position(), Confidence::Likely as u8), finding);
        }
        out.report_once_per(earlier.operation.site.position(), finding);
    }
}

/// The flag stands for all of its kernel, although it orders only what the kernel has released before setting it.
fn accept_poll(released: VectorClock, out: &mut Response) {
    out.request(Request::HostHasSeen(released));
    out.request(APPROXIMATE);
}

fn with_host(
    access: &HostAccess,
    earlier: &Pending,
    touch: Touch,
    offset: u64,
    allocation: &Allocation,
    view: &View<'_>,
) -> Finding {
    let (verb, name) = (access.kind().verb(), earlier.operation.name());
    let message = format!("the host {verb} {} while {name} may still be {} it", allocation.name, doing(touch));
    let finding = view.call.finding(Kind::StreamRace, message).with_accesses([access.as_data(view.call)]);
    let help = "launches and asynchronous copies return at once; \
        wait with cudaDeviceSynchronize or cudaStreamSynchronize first";
    earlier
        .add_to(finding, touch, &view.device.streams)
        .note(format!("for example at {}", view.usage.element_at(allocation, offset)))
        .about(allocation)
        .help(help)
}

/// How two operations touch one byte.
struct Conflict {
    earlier: Touch,
    later: Touch,
    offset: u64,
}

impl Conflict {
    fn between(earlier: &Pending, later: &Pending) -> Option<Conflict> {
        Touch::hazards().find_map(|(a, b)| {
            Some(Conflict {
                earlier: a,
                later: b,
                offset: earlier.footprint[a].first_shared_with(&later.footprint[b])?,
            })
        })
    }
}

fn access_kind(touch: Touch) -> AccessKind {
    if touch.writes() { AccessKind::Write } else { AccessKind::Read }
}

fn doing(touch: Touch) -> &'static str {
    if touch.writes() { "writing" } else { "reading" }
}

impl Pending {
    /// Whether both touch a byte with strong accesses, one of them a write.
    fn meets_strongly(&self, other: &Pending) -> bool {
        use Touch::{StrongRead, StrongWrite};
        let pairs = [(StrongWrite, StrongWrite), (StrongWrite, StrongRead), (StrongRead, StrongWrite)];
        pairs.into_iter().any(|(own, theirs)| self.footprint[own].first_shared_with(&other.footprint[theirs]).is_some())
    }

    /// Adds this side of a race: the line of the call, and for a kernel the line that touches the memory. The finding
    /// is about the first kernel that is added.
    fn add_to(&self, finding: Finding, touch: Touch, streams: &Streams) -> Finding {
        let (kind, operation) = (access_kind(touch), &self.operation);
        let label = format!("{} it, in {}", kind.verb(), streams[self.epoch.stream].name);
        let call = operation.site.line().map(|at| at.labelled(label));
        let inner = self.footprint.line(touch).map(|(file, line)| {
            Location::new(file, *line).into_context(format!("{} {} it here", operation.name(), kind.verb()))
        });
        let location = (call.is_some() || inner.is_some()).then_some(finding.locations.len());
        let access = Access { kind, location, bytes: None, thread: None, block: None };
        let kernel = operation.kernel_name().filter(|_| finding.kernel.is_none());
        kernel.into_iter().fold(finding, Finding::in_kernel).at(call).at(inner).with_accesses([access])
    }
}

fn between_streams(
    earlier: &Pending,
    later: &Pending,
    conflict: &Conflict,
    allocation: &Allocation,
    view: &View<'_>,
) -> Finding {
    let (streams, both) = (&view.device.streams, [earlier.epoch.stream, later.epoch.stream]);
    let message = format!(
        "{} {} {} while {} in another stream may still be {} it",
        later.operation.name(),
        access_kind(conflict.later).verb(),
        allocation.name,
        earlier.operation.name(),
        doing(conflict.earlier)
    );
    let mut finding = Finding::new(Witness::Host, Kind::StreamRace, message)
        .note(format!("for example at {}", view.usage.element_at(allocation, conflict.offset)));
    if both.iter().any(|&stream| streams[stream].is_legacy)
        && both.iter().any(|&stream| streams[stream].is_non_blocking)
    {
        finding = finding.note("a non-blocking stream and the default stream do not wait for each other");
    }
    if earlier.operation.is_staged.get() {
        finding = finding.note("a copy from pageable memory may return before its bytes have reached the device");
    }
    for opaque in [later, earlier].map(|each| &each.operation).into_iter().filter(|each| each.is_opaque()) {
        let note = format!("{} was not simulated, so this rests on where its arguments point", opaque.name());
        finding = finding.with_confidence(Confidence::Likely).note(note);
    }
    finding.notes.dedup();
    let help = match earlier.is_inherited {
        true => {
            "the pool has handed out a freed tensor's memory while another stream still uses it; \
                 call `record_stream` on that tensor, or keep it until the stream has been waited for"
        }
        false if later.operation.site.position().is_some_and(|(file, _)| file.ends_with(".py")) => {
            "use one stream for both, or make one wait for the other with `wait_stream` or an event"
        }
        false if both.iter().all(|&stream| streams[stream].is_branch) => {
            "the graph has no path between the two; add the edge, or in a capture wait for the event before the work that needs it"
        }
        false => "use one stream for both, or order them with cudaEventRecord and cudaStreamWaitEvent",
    };
    let vain_wait = streams[later.epoch.stream].waited_in_vain.as_ref();
    earlier
        .add_to(later.add_to(finding, conflict.later, streams), conflict.earlier, streams)
        .at(vain_wait.and_then(|site| site.context("this waits for nothing: the event is not recorded yet")))
        .about(allocation)
        .help(help)
}
