//! The rules for host code. Each is an observer with its own state, in a module of its own.
//!
//! A rule is given each [`Event`] with a read-only [`View`], and fills in a [`Response`]: its findings, and what it
//! wants done, such as watching some of the host's memory. [`Rules`] runs them all and carries that out.

mod copied_back;
mod copy_kind;
mod dependents;
mod failed_calls;
mod families;
mod handed_over;
mod host_access;
mod host_overruns;
mod kernels;
mod layouts;
mod leaks;
mod managed_reads;
mod memset;
mod overlaps;
mod oversized;
mod pitch;
mod polls;
mod races;
mod response;
mod results;
mod sampling;
mod undefined;
mod unread;
mod unset_variables;
mod usage;
mod watches;

use std::ops::Range;
use std::time::Duration;

use warpcheck_sim::AllocationId;

use self::response::{Request, Response};
use self::usage::Usage;
use self::watches::Watches;
use crate::command::Call;
use crate::driver::Checked;
use crate::host::{Gone, Host, HostEvent, HostReader};
use crate::log::Log;
use crate::model::{Device, Event, Observer, VectorClock};

/// A program that does nothing for this long after it is shown an old flag is taken to spin on it.
const SILENT_SPIN: Duration = Duration::from_millis(500);

trait Rule {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone>;
}

/// All that a rule can look at.
struct View<'a> {
    device: &'a Device,
    /// The call or the access that has caused the event.
    call: &'a Call,
    /// It includes the event.
    usage: &'a Usage,
    /// They are as they were before the event.
    watches: &'a Watches,
    host: &'a mut dyn HostReader,
}

/// What the rules have learnt from an access by the host, for the device and the front end.
pub struct Feedback {
    /// The addresses at which the same instruction is of no interest until the next command.
    pub quiet: Range<u64>,
    /// What the host has waited for, by polling a flag.
    pub host_has_seen: VectorClock,
    /// Offsets in managed memory where the host has written since the simulator last looked.
    pub stale: Vec<(AllocationId, Range<u64>)>,
}

impl Default for Feedback {
    fn default() -> Feedback {
        Feedback { quiet: 0..u64::MAX, host_has_seen: VectorClock::default(), stale: Vec::new() }
    }
}

pub struct Rules {
    pub log: Log,
    /// The symbols of the kernels and routines that have run, if a front end takes them.
    pub launched: Option<Vec<(String, Checked)>>,
    usage: Usage,
    rules: Vec<Box<dyn Rule>>,
    watches: Watches,
    feedback: Feedback,
    /// The address and the true bytes of the flag whose old value the host is being shown.
    hidden_flag: Option<(u64, Vec<u8>)>,
}

impl Default for Rules {
    fn default() -> Rules {
        let rules: Vec<Box<dyn Rule>> = vec![
            Box::new(failed_calls::FailedCalls),
            Box::new(copy_kind::CopyKinds),
            Box::new(overlaps::OverlappingCopies),
            Box::new(host_overruns::HostOverruns),
            Box::new(copied_back::CopiedBack::default()),
            Box::new(managed_reads::ManagedReads::default()),
            Box::new(host_access::HostAccesses),
            Box::new(races::StreamRaces::default()),
            Box::new(dependents::Dependents::default()),
            Box::new(families::Families::default()),
            Box::new(kernels::KernelFindings::default()),
            Box::new(layouts::Layouts::default()),
            Box::new(memset::MemsetValues::default()),
            Box::new(pitch::Pitches::default()),
            Box::new(sampling::Sampling::default()),
            Box::new(oversized::Oversized::default()),
            Box::new(results::LostResults),
            Box::new(unread::UnreadUploads::default()),
            Box::new(unset_variables::UnsetVariables::default()),
            Box::new(leaks::Leaks::default()),
        ];
        Rules::of(rules)
    }
}

impl Rules {
    /// Those that need nothing of the host code but its calls to the driver.
    pub fn for_mirrors() -> Rules {
        Rules::of(vec![
            Box::new(races::StreamRaces::default()),
            Box::new(dependents::Dependents::default()),
            Box::new(kernels::KernelFindings::default()),
        ])
    }

    /// Those that need nothing of the host code but its calls to the runtime.
    pub fn for_calls() -> Rules {
        let mut rules = Rules { launched: Some(Vec::new()), ..Rules::for_mirrors() };
        rules.rules.extend::<[Box<dyn Rule>; 6]>([
            Box::new(unset_variables::UnsetVariables::default()),
            Box::new(families::Families::default()),
            Box::new(failed_calls::FailedCalls),
            Box::new(copy_kind::CopyKinds),
            Box::new(overlaps::OverlappingCopies),
            Box::new(handed_over::HandedOver),
        ]);
        rules
    }

    fn of(rules: Vec<Box<dyn Rule>>) -> Rules {
        let (log, usage, watches, feedback) = Default::default();
        Rules { log, launched: None, usage, rules, watches, feedback, hidden_flag: None }
    }

    pub fn take_feedback(&mut self) -> Feedback {
        std::mem::take(&mut self.feedback)
    }

    /// Undoes [`Request::ShowOldFlag`], and says whether there was one.
    pub fn restore_flag(&mut self, host: &mut dyn Host) -> Result<bool, Gone> {
        self.hidden_flag.take().map_or(Ok(false), |(address, bytes)| host.write(address, &bytes).map(|()| true))
    }

    fn carry_out(&mut self, request: Request, device: &Device, host: &mut dyn Host) -> Result<(), Gone> {
        match request {
            Request::Watch(addresses) => self.watches.start(&device.memory, host, addresses)?,
            Request::Unwatch(addresses) => self.watches.stop(&device.memory, host, &addresses)?,
            Request::KeepWatching => {}
            Request::Quiet(addresses) => self.feedback.quiet = overlap(&self.feedback.quiet, &addresses),
            Request::HostHasSeen(clock) => self.feedback.host_has_seen.join(&clock),
            Request::ShowOldFlag(address, old) => {
                self.hidden_flag = Some((address, host.read(address..address + old.len() as u64)?));
                host.write(address, &old)?;
                host.remind(SILENT_SPIN)?;
            }
            Request::PartlyChecked(kind) => self.log.note_partly_checked(kind),
            Request::Refresh(id, offsets) => self.feedback.stale.push((id, offsets)),
            Request::NoteMissedWrite(id) => self.usage.note_missed_write(id),
            Request::ExplainAway(kind, addresses) => self.log.explain_away(kind, &addresses),
        }
        Ok(())
    }
}

impl Observer for Rules {
    fn observe(&mut self, event: &Event<'_>, device: &Device, call: &Call, host: &mut dyn Host) -> Result<(), Gone> {
        self.usage.record(event, &device.memory, &call.site);
        match (event, &mut self.launched) {
            (Event::Launched(launched), Some(symbols)) => {
                let checked = if launched.trace.is_unfinished { Checked::Sampled } else { Checked::Whole };
                symbols.push((launched.kernel.symbol().into(), checked))
            }
            (Event::RoutineStarted, Some(symbols)) => symbols.push((call.name.to_string(), Checked::Whole)),
            _ => {}
        }
        let mut view = View { device, call, usage: &self.usage, watches: &self.watches, host };
        let mut response = Response::default();
        let observed = self.rules.iter_mut().try_for_each(|rule| rule.observe(event, &mut view, &mut response));
        // What was found before the program died still counts.
        response.findings.into_iter().for_each(|(topic, finding)| self.log.report(topic, finding));
        observed?;

        let is_still_wanted = response.requests.iter().any(|request| matches!(request, Request::KeepWatching));
        response.requests.into_iter().try_for_each(|request| self.carry_out(request, device, host))?;
        let done_with = match event {
            Event::Host(HostEvent::Access(access)) if !is_still_wanted => {
                device.memory.shared_at(access.addresses.start)
            }
            Event::Freeing(allocation) => Some(*allocation),
            _ => None,
        };
        done_with.map_or(Ok(()), |allocation| self.watches.stop_all_in(host, allocation.id))
    }

    fn is_watching(&self, address: u64) -> bool {
        self.watches.has_pageable(address)
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}
