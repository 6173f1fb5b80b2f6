//! Programmatic dependent launch: what a kernel touches before it waits for the one in front of it.
//!
//! The two run side by side from the earlier kernel's trigger on. Even what that kernel wrote before its trigger is
//! sure to be visible only after the wait. A kernel with no trigger is over before the next one starts.

use std::collections::BTreeMap;
use std::rc::Rc;

use warpcheck_diagnostics::{Confidence, Finding, Kind, Location, Witness};
use warpcheck_sim::{AllocationId, Footprint, Touch};

use super::{Response, Rule, View};
use crate::host::Gone;
use crate::model::{AboutAllocation, Event, Launched, Operation, StreamId};

/// A GPU runs no more kernels than this at once.
const MOST_RUNNING: usize = 128;

#[derive(Default)]
pub struct Dependents {
    /// The launches that a dependent one would run beside, if it came next in their stream.
    running: BTreeMap<StreamId, Vec<Running>>,
}

struct Running {
    operation: Rc<Operation>,
    footprints: Vec<(AllocationId, Footprint)>,
    late: Vec<(AllocationId, Footprint)>,
}

impl Rule for Dependents {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        let Event::Launched(launched) = *event else { return Ok(()) };
        let (epoch, overlap) = (launched.operation.epoch, &launched.trace.overlap);
        let mut running = self.running.remove(&epoch.stream).unwrap_or_default();
        let is_next = running.last().is_some_and(|last| epoch.is_next_after(last.operation.epoch));
        running.retain(|each| {
            is_next && launched.config.is_dependent && !view.device.streams.host.includes(each.operation.epoch)
        });
        running.iter().for_each(|earlier| earlier.compare(launched, view, out));
        if overlap.triggers {
            running.drain(
                ..if overlap.triggers_early { running.len().saturating_sub(MOST_RUNNING) } else { running.len() },
            );
            let (operation, footprints) = (launched.operation.clone(), launched.trace.footprints.clone());
            running.push(Running { operation, footprints, late: overlap.late.clone() });
            self.running.insert(epoch.stream, running);
        }
        Ok(())
    }
}

/// How two footprints touch one byte, and its offset.
fn conflict(earlier: &Footprint, later: &Footprint, only_after_writes: bool) -> Option<(Touch, Touch, u64)> {
    let mut hazards = Touch::hazards().filter(|(first, _)| first.writes() || !only_after_writes);
    hazards.find_map(|(a, b)| Some((a, b, earlier[a].first_shared_with(&later[b])?)))
}

impl Running {
    fn compare(&self, launched: &Launched<'_>, view: &View<'_>, out: &mut Response) {
        for (id, early) in &launched.trace.overlap.early {
            let found = [(&self.late, Confidence::Certain), (&self.footprints, Confidence::Likely)]
                .into_iter()
                .find_map(|(all, confidence)| {
                    let (_, footprint) = all.iter().find(|(each, _)| each == id)?;
                    Some((footprint, confidence, conflict(footprint, early, confidence == Confidence::Likely)?))
                });
            let Some(((footprint, confidence, (first, second, offset)), allocation)) =
                found.zip(view.device.memory.get(*id))
            else {
                continue;
            };
            let verb = |touch: Touch| if touch.writes() { "writes" } else { "reads" };
            let (earlier, later) = (self.operation.name(), launched.operation.name());
            let place = |footprint: &Footprint, touch, name: &str| {
                footprint
                    .line(touch)
                    .map(|(file, line)| Location::new(file, *line).labelled(format!("{name} {} it here", verb(touch))))
            };
            let message = format!(
                "{later} {} {} before it has waited for {earlier}, which {} it",
                verb(second),
                allocation.name,
                verb(first)
            );
            let finding = Finding::new(Witness::Host, Kind::StreamRace, message)
                .with_confidence(confidence)
                .in_kernel(launched.kernel.name())
                .at(place(early, second, &later))
                .at(place(footprint, first, &earlier))
                .at(launched.operation.site.context("this launch may start early"))
                .note(format!("for example at {}", view.usage.element_at(allocation, offset)))
                .about(allocation)
                .help(
                    "call cudaGridDependencySynchronize(), which is griddepcontrol.wait, before the first access to it",
                );
            out.report(match confidence {
                Confidence::Certain => finding,
                _ => finding.note("the write comes before the trigger, but only the wait makes it visible"),
            });
        }
    }
}
