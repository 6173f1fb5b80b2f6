//! One device with the rules that watch it. This is all that a front end drives.

use std::ops::Range;

use warpcheck_diagnostics::Ending;
use warpcheck_sim::AllocationId;

use crate::command::{Call, Command};
use crate::driver::Checked;
use crate::host::{Host, HostEvent};
use crate::log::Log;
use crate::model::{Context, Device, Event, Failure, Observer, Options, Outcome, RunEnd};
use crate::rules::Rules;

pub struct Session {
    pub device: Device,
    rules: Rules,
}

impl Session {
    pub fn new(options: Options) -> Session {
        Session { device: Device::new(options), rules: Rules::default() }
    }

    /// For a front end whose allocations are mirrors, and which carries out their copies and launches itself.
    pub fn of_mirrors(options: Options) -> Session {
        Session { device: Device::new(options), rules: Rules::for_mirrors() }
    }

    /// For a program whose host code is not instrumented, so that only its calls are seen.
    pub fn of_calls(options: Options) -> Session {
        Session { device: Device::new(options), rules: Rules::for_calls() }
    }

    /// Tells the rules of what a front end with mirrors has done.
    pub fn announce<'a>(&'a mut self, host: &mut dyn Host, call: &Call, event: impl FnOnce(&'a Device) -> Event<'a>) {
        let _needs_no_host = self.rules.observe(&event(&self.device), &self.device, call, host);
    }

    /// The symbol of each launch since the last call, in a session of calls.
    pub fn take_launched(&mut self) -> Vec<(String, Checked)> {
        self.rules.launched.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn log(&mut self) -> &mut Log {
        &mut self.rules.log
    }

    /// Returns what the call returns. A failure ends the check.
    pub fn execute(&mut self, host: &mut dyn Host, call: &Call, command: &Command) -> Outcome<u64> {
        self.rules.restore_flag(host)?;
        let outcome = self.device.execute(&mut Context { call, host, observer: &mut self.rules }, command);
        self.device.memory.simulator.partly_checked().iter().for_each(|&kind| self.rules.log.note_partly_checked(kind));
        outcome.map_err(|failure| placed(failure, call))
    }

    /// For an access, returns the addresses at which the same instruction is of no interest until the next command.
    pub fn notify(&mut self, host: &mut dyn Host, call: &Call, event: &HostEvent) -> Outcome<Range<u64>> {
        // Unless the program has done nothing since it read a flag, a reminder is for a stalled kernel.
        if !self.rules.restore_flag(host)? && matches!(event, HostEvent::Reminder) {
            let resumed = self.device.resume_stalled(&mut Context { call, host, observer: &mut self.rules });
            return resumed.map(|()| 0..0).map_err(|failure| placed(failure, call));
        }
        self.rules.observe(&Event::Host(event), &self.device, call, host)?;
        let feedback = self.rules.take_feedback();
        self.device.streams.host.join(&feedback.host_has_seen);
        for (id, offsets) in feedback.stale {
            self.device.memory.refresh(host, id, offsets)?;
        }
        Ok(feedback.quiet)
    }

    /// The front end's own allocation leaves the program's care, and counts as read.
    pub fn take_back(&mut self, host: &mut dyn Host, id: AllocationId) -> Outcome {
        let call = Call::default();
        self.rules.observe(&Event::ReturnedToHost(&self.device.memory[id]), &self.device, &call, host)?;
        self.device.memory.mark_freed(id, call.site);
        Ok(())
    }

    /// Applies the rules that have to see the whole run. There is no `ending` if the check has stopped first.
    pub fn conclude(&mut self, host: &mut dyn Host, ending: Option<Ending>) {
        let status = match ending {
            Some(Ending::Exited(status)) if !self.device.has_fault() => Some(status),
            _ => None,
        };
        let is_success = status == Some(0);
        let end =
            RunEnd { is_success, is_complete: is_success || (status.is_some() && !self.device.has_failed_a_call) };
        let _needs_no_host = self.rules.observe(&Event::Ended(end), &self.device, &Call::default(), host);
    }
}

fn placed(failure: Failure, call: &Call) -> Failure {
    if let Failure::Unsupported(what) = failure { unsupported(&what, call) } else { failure }
}

pub fn unsupported(what: &str, call: &Call) -> Failure {
    let place = call.site.position().map(|(file, line)| format!(" ({file}:{line})")).unwrap_or_default();
    Failure::Unable(format!("the CPU engine does not support {what}{place}; run it on a GPU"))
}
