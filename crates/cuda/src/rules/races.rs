//! Races between streams, and between a stream and the host: two accesses to one byte, one of them a write, that
//! nothing orders. Atomic and volatile accesses are safe beside each other.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use warpcheck_diagnostics::{Access, AccessKind, Confidence, Finding, Kind, Location, Witness};
use warpcheck_sim::{AllocationId, Footprint, Touch};

use super::{Request, Response, Rule, View, overlap};
use crate::host::{Gone, HostAccess, HostEvent};
use crate::model::{AboutAllocation, Allocation, Epoch, Event, Operation, StreamId, Streams, VectorClock};

/// An allocation remembers this many of the latest operations that the host has not waited for. That bounds what an
/// operation costs, and a race with an older one is missed.
const MOST_PENDING: usize = 1024;

#[derive(Default)]
pub struct StreamRaces {
    /// The oldest first.
    pending: HashMap<AllocationId, VecDeque<Pending>>,
}

/// What an operation does to one allocation. The first two fields let most be passed over without a look at the rest.
struct Pending {
    epoch: Epoch,
    /// From its first offset to its last.
    hull: Range<u64>,
    operation: Rc<Operation>,
    footprint: Box<Footprint>,
    /// If its strong writes may be flags for the host: all that a host which sees one has waited for.
    released: Option<VectorClock>,
}

impl Rule for StreamRaces {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        let memory = &view.device.memory;
        match *event {
            Event::Accessed { operation, allocation, footprint } => {
                self.add(operation, allocation, footprint, view, out)
            }
            Event::Launched(launched) => {
                for (id, footprint) in &launched.trace.footprints {
                    if let Some(allocation) = memory.get(*id) {
                        self.add(launched.operation, allocation, footprint, view, out);
                    }
                }
            }
            Event::Host(HostEvent::Access(access)) => {
                if let Some(allocation) = memory.shared_at(access.addresses.start) {
                    self.check_host(access, allocation, view, out);
                }
            }
            Event::Freeing(allocation) => _ = self.pending.remove(&allocation.id),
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
        view: &View<'_>,
        out: &mut Response,
    ) {
        let (streams, epoch) = (&view.device.streams, operation.epoch);
        let (clock, pending) = (&streams[epoch.stream].clock, self.pending.entry(allocation.id).or_default());
        let firsts = Touch::ALL.into_iter().filter_map(|touch| Some(footprint[touch].runs().first()?.start));
        let Some(hull) = firsts.min().map(|start| start..footprint.end()) else { return };
        let released = footprint.speaks_to_host.then(|| clock.clone());
        let later =
            Pending { epoch, hull, operation: operation.clone(), footprint: footprint.clone().into(), released };

        let is_repeated = |earlier: &Pending| {
            earlier.hull == later.hull && earlier.epoch.stream == epoch.stream && earlier.footprint == later.footprint
        };
        pending.retain(|earlier| !streams.host.includes(earlier.epoch) && !is_repeated(earlier));
        let near = pending.iter().rev().filter(|earlier| !overlap(&earlier.hull, &later.hull).is_empty());
        let mut unordered = near.filter(|earlier| !clock.includes(earlier.epoch));
        if let Some((earlier, conflict)) = unordered.find_map(|each| Some((each, Conflict::between(each, &later)?))) {
            let mut lines = [operation.site.position(), earlier.operation.site.position()];
            lines.sort();
            out.report_once_per(lines, between_streams(earlier, &later, &conflict, allocation, view));
        }
        if allocation.kind.is_shared_with_host() {
            out.request(Request::Watch(allocation.origin + later.hull.start..allocation.origin + later.hull.end));
        }
        pending.drain(..pending.len().saturating_sub(MOST_PENDING));
        pending.push_back(later);
    }

    fn check_host(&mut self, access: &HostAccess, allocation: &Allocation, view: &View<'_>, out: &mut Response) {
        let Some(pending) = self.pending.get_mut(&allocation.id) else { return };
        let (offsets, mut host) = (allocation.offsets(&access.addresses), view.device.streams.host.clone());
        // A kernel's volatile and system-scope writes are meant for the host, which is taken to wait for them.
        let flags = pending.iter().filter(|each| each.footprint[Touch::StrongWrite].first_in(&offsets).is_some());
        for released in flags.filter_map(|each| each.released.as_ref()) {
            host.join(released);
            out.request(Request::HostHasSeen(released.clone()));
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
        let race =
            hazards.clone().find_map(|(each, touch)| Some((each, touch, each.footprint[touch].first_in(&offsets)?)));
        let Some((earlier, touch, offset)) = race else {
            let gaps = hazards.map(|(each, touch)| each.footprint[touch].gap_around(offsets.start));
            let quiet = gaps.fold(0..u64::MAX, |quiet, gap| overlap(&quiet, &gap));
            return out
                .request(Request::Quiet(allocation.origin + quiet.start..allocation.origin.saturating_add(quiet.end)));
        };
        let (verb, name) = (access.kind().verb(), earlier.operation.name());
        let message = format!("the host {verb} {} while {name} may still be {} it", allocation.name, doing(touch));
        let finding = view.call.finding(Kind::StreamRace, message).with_accesses([access.as_data(view.call)]);
        let help = "launches and asynchronous copies return at once; \
            wait with cudaDeviceSynchronize or cudaStreamSynchronize first";
        let finding = earlier
            .add_to(finding, touch, &view.device.streams)
            .note(format!("for example at {}", view.usage.element_at(allocation, offset)))
            .about(allocation);
        out.report_once_per(earlier.operation.site.position(), finding.help(help));
    }
}

/// How two operations touch one byte.
struct Conflict {
    earlier: Touch,
    later: Touch,
    offset: u64,
}

impl Conflict {
    fn between(earlier: &Pending, later: &Pending) -> Option<Conflict> {
        let pairs = Touch::ALL.into_iter().rev().flat_map(|first| Touch::ALL.map(|second| (first, second)));
        let mut hazards = pairs.filter(|(a, b)| (a.writes() || b.writes()) && !(a.is_strong() && b.is_strong()));
        hazards.find_map(|(a, b)| {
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
    if both.contains(&StreamId::LEGACY) && both.iter().any(|&stream| streams[stream].is_non_blocking) {
        finding = finding.note("a non-blocking stream and the default stream do not wait for each other");
    }
    let vain_wait = streams[later.epoch.stream].waited_in_vain.as_ref();
    earlier
        .add_to(later.add_to(finding, conflict.later, streams), conflict.earlier, streams)
        .at(vain_wait.and_then(|site| site.context("this waits for nothing: the event is not recorded yet")))
        .about(allocation)
        .help("use one stream for both, or order them with cudaEventRecord and cudaStreamWaitEvent")
}
