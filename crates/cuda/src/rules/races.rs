//! Races between streams, and between a stream and the host: two touches of one byte, one of them a write, that
//! nothing orders. Atomic and volatile accesses are safe beside each other.

use std::ops::Range;
use std::rc::Rc;
use warpcheck_sim::AllocationId;

use super::host_access::{Access, overlap};
use crate::Runtime;
use crate::order::{Clock, LEGACY, Work};
use crate::status::Outcome;
use warpcheck_diagnostics::Witness;
use warpcheck_diagnostics::{Finding, Kind, Location};
use warpcheck_sim::{Footprint, Touch};

/// A block remembers this many pieces of work that the host has not waited for.
const MOST_USES: usize = 1024;

pub struct Use {
    work: Rc<Work>,
    footprint: Footprint,
    /// All that a host which sees its flag has waited for.
    clock: Clock,
}

fn verb(touch: Touch) -> &'static str {
    if touch.writes() { "writes" } else { "reads" }
}

/// How each of the two touches a byte at which they conflict, and that byte.
fn conflict(earlier: &Footprint, later: &Footprint) -> Option<([Touch; 2], u64)> {
    let pairs = Touch::ALL.into_iter().rev().flat_map(|first| Touch::ALL.map(|second| [first, second]));
    let mut hazards = pairs.filter(|[a, b]| (a.writes() || b.writes()) && !(a.is_strong() && b.is_strong()));
    hazards.find_map(|[a, b]| Some(([a, b], earlier[a].first_shared_with(&later[b])?)))
}

impl Runtime<'_> {
    fn forget_finished(&mut self, id: AllocationId) {
        self.blocks.entry(id).and_modify(|block| block.uses.retain(|each| !self.order.host.is_after(&each.work)));
    }

    /// The line of the call, and for a kernel the line that touches the memory.
    fn lines_of(&mut self, work: &Work, footprint: &Footprint, touch: Touch) -> Vec<Location> {
        let label = format!("{} it, in {}", verb(touch), self.order.streams[work.stream].name);
        let inner = footprint.line(touch).map(|(file, line)| {
            Location::new(file, *line).into_context(format!("{} {} it here", work.name, verb(touch)))
        });
        self.sites.line(&work.site).map(|at| at.labelled(label)).into_iter().chain(inner).collect()
    }

    /// `work` is the latest in its stream.
    pub(crate) fn note_use(&mut self, work: &Rc<Work>, id: AllocationId, footprint: &Footprint) -> Outcome {
        self.forget_finished(id);
        let clock = self.order.streams[work.stream].clock.clone();
        let mut uses = std::mem::take(&mut self.block(id).uses);
        let mut unordered = uses.iter().rev().filter(|earlier| !clock.is_after(&earlier.work));
        if let Some((earlier, (touches, offset))) =
            unordered.find_map(|each| Some((each, conflict(&each.footprint, footprint)?)))
        {
            let (block, streams) = (&self.blocks[&id], [earlier.work.stream, work.stream]);
            let message = format!(
                "{} {} {} while {} in another stream may still be {} it",
                work.name,
                verb(touches[1]),
                block.name,
                earlier.work.name,
                if touches[0].writes() { "writing" } else { "reading" }
            );
            let is_non_blocking = streams.iter().any(|&stream| self.order.streams[stream].is_non_blocking);
            let finding = Finding::new(Witness::Host, Kind::StreamRace, message)
                .note(format!("for example at {}", block.element_at(offset)))
                .note(if is_non_blocking && streams.contains(&LEGACY) {
                    "a non-blocking stream and the default stream do not wait for each other"
                } else {
                    ""
                })
                .at(self.lines_of(work, footprint, touches[1]))
                .at(self.lines_of(&earlier.work, &earlier.footprint, touches[0]))
                .at(self.order.streams[work.stream]
                    .waited_in_vain
                    .as_ref()
                    .and_then(|site| self.sites.context(site, "this waits for nothing: the event is not recorded yet")))
                .at(self.history(id))
                .help("use one stream for both, or order them with cudaEventRecord and cudaStreamWaitEvent");
            let mut lines = [self.sites.key(&work.site), self.sites.key(&earlier.work.site)];
            lines.sort();
            self.log.report(lines, finding);
        }
        uses.retain(|earlier| !(earlier.work.stream == work.stream && earlier.footprint == *footprint));
        uses.drain(..uses.len().saturating_sub(MOST_USES));
        uses.push(Use { work: work.clone(), footprint: footprint.clone(), clock });
        self.block(id).uses = uses;
        self.guard(id)
    }

    /// Returns the addresses around the access where another like it would show nothing new.
    pub(super) fn check_host_race(&mut self, id: AllocationId, access: &Access) -> Range<u64> {
        let (origin, offsets) = (self.blocks[&id].origin, self.blocks[&id].offsets(&access.addresses));
        // A kernel's volatile and system-scope writes are meant for the host, which is taken to wait for them.
        for each in self.blocks[&id].uses.iter().filter(|each| each.footprint.speaks_to_host) {
            if each.footprint[Touch::StrongWrite].first_in(&offsets).is_some() {
                self.order.host.join(&each.clock);
            }
        }
        self.forget_finished(id);

        let uses = std::mem::take(&mut self.block(id).uses);
        let hazards: &[Touch] = if access.writes {
            &[Touch::Write, Touch::StrongWrite, Touch::Read]
        } else {
            &[Touch::Write, Touch::StrongWrite]
        };
        let hazards = uses.iter().rev().flat_map(|each| hazards.iter().map(move |&touch| (each, touch)));
        let mut quiet = 0..u64::MAX;
        match hazards.clone().find_map(|(each, touch)| Some((each, touch, each.footprint[touch].first_in(&offsets)?))) {
            Some((earlier, touch, offset)) => self.report_host_race(id, access, (earlier, touch), offset),
            None => hazards
                .for_each(|(each, touch)| quiet = overlap(&quiet, &each.footprint[touch].gap_around(offsets.start))),
        }
        self.block(id).uses = uses;
        origin + quiet.start..origin.saturating_add(quiet.end)
    }

    fn report_host_race(&mut self, id: AllocationId, access: &Access, (earlier, touch): (&Use, Touch), offset: u64) {
        let (block, doing) = (&self.blocks[&id], if touch.writes() { "writing" } else { "reading" });
        let message =
            format!("the host {} {} while {} may still be {doing} it", access.verb(), block.name, earlier.work.name);
        let example = format!("for example at {}", block.element_at(offset));
        let finding = self.finding(Kind::StreamRace, message).note(example);
        let finding = finding.at(self.lines_of(&earlier.work, &earlier.footprint, touch)).at(self.history(id));
        let help = "launches and asynchronous copies return at once; \
            wait with cudaDeviceSynchronize or cudaStreamSynchronize first";
        self.log.report(self.sites.key(&earlier.work.site), finding.help(help));
    }
}
