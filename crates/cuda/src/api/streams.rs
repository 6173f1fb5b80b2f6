//! Streams and events, and the host's waiting for them.

use std::time::Instant;
use warpcheck_diagnostics::Confidence;

use crate::Runtime;
use crate::order::{Clock, Event, LEGACY, Stream};
use crate::status::{Outcome, Status};
use warpcheck_diagnostics::Kind;

/// Handles count up from these, and are the addresses of nothing.
const FIRST_STREAM: u64 = 0x5100_0000_0000;
const FIRST_EVENT: u64 = 0x5200_0000_0000;
const LEGACY_HANDLE: u64 = 1;
const PER_THREAD_HANDLE: u64 = 2;
const GREATEST_PRIORITY: i32 = -5;
const DISABLE_TIMING: u64 = 2;

impl Runtime<'_> {
    pub(super) fn stream(&mut self, handle: u64) -> Outcome<usize> {
        let number = handle.wrapping_sub(FIRST_STREAM) as usize;
        match (handle, self.order.streams.get(number)) {
            (0, _) if self.call.has_stream_per_thread => self.stream(PER_THREAD_HANDLE),
            (0 | LEGACY_HANDLE, _) => Ok(LEGACY),
            (PER_THREAD_HANDLE, _) => Ok(self.order.stream_of_thread(self.call.thread)),
            (_, Some(stream)) if !stream.is_destroyed => Ok(number),
            (_, Some(stream)) => {
                self.refuse(Status::InvalidResourceHandle, format!("{} has been destroyed", stream.name))
            }
            (_, None) => self.refuse(Status::InvalidResourceHandle, "its stream was never created"),
        }
    }

    pub(super) fn event(&mut self, handle: u64) -> Outcome<usize> {
        let number = handle.wrapping_sub(FIRST_EVENT) as usize;
        match self.order.events.get(number) {
            Some(event) if !event.is_destroyed => Ok(number),
            Some(_) => self.refuse(Status::InvalidResourceHandle, "its event has been destroyed"),
            None => self.refuse(Status::InvalidResourceHandle, "its event was never created"),
        }
    }

    pub(super) fn wait_for(&mut self, clock: &Clock) -> Outcome {
        self.flush_until(clock).and_then(|()| self.require_context())
    }

    /// What kernels have printed appears when the host waits.
    pub(crate) fn flush_until(&mut self, clock: &Clock) -> Outcome {
        self.order.host.join(clock);
        match self.code.unshown_print.take() {
            Some(_) => Ok(self.wire.print(&self.simulator.empty_print_buffer())?),
            None => Ok(()),
        }
    }

    pub(super) fn priority_range(&mut self, least: u64, greatest: u64) -> Outcome {
        self.put_each([(least, &[0; 4]), (greatest, &GREATEST_PRIORITY.to_le_bytes())])
    }

    pub(super) fn create_stream(&mut self) -> Outcome {
        let [out, flags, priority, ..] = self.call.words;
        if flags > 1 {
            return self.refuse(Status::InvalidValue, "its flags must be cudaStreamDefault or cudaStreamNonBlocking");
        }
        let number = self.order.streams.len();
        // Those of an array or of a helper would all have one name.
        let (site, callee) = (&self.call.site, &self.call.name);
        let variable = self.sites.callers_name(site, callee).or_else(|| self.sites.result_name(site, callee));
        let is_new = |name: &String| self.order.streams.iter().all(|other| !other.name.contains(&format!("`{name}`")));
        let variable = variable.filter(|name| !name.contains('[') && is_new(name));
        self.order.streams.push(Stream {
            is_non_blocking: flags == 1,
            priority: (priority as i32).clamp(GREATEST_PRIORITY, 0),
            name: variable.map_or(format!("stream {number}"), |name| format!("the stream `{name}`")),
            ..Stream::default()
        });
        self.put(out, &(FIRST_STREAM + number as u64).to_le_bytes())
    }

    pub(super) fn destroy_stream(&mut self, handle: u64) -> Outcome {
        if handle <= PER_THREAD_HANDLE {
            return self.refuse(Status::InvalidResourceHandle, "a default stream cannot be destroyed");
        }
        self.stream(handle).map(|stream| self.order.destroy(stream))
    }

    pub(super) fn describe_stream(&mut self, property: fn(&Stream) -> i32) -> Outcome {
        let [handle, out, ..] = self.call.words;
        let stream = self.stream(handle)?;
        self.put(out, &property(&self.order.streams[stream]).to_le_bytes())
    }

    pub(super) fn create_event(&mut self, out: u64, flags: u64) -> Outcome {
        if flags > 7 {
            return self.refuse(Status::InvalidValue, format!("{flags:#x} is no set of event flags"));
        }
        self.order.events.push(Event { is_untimed: flags & DISABLE_TIMING != 0, ..Event::default() });
        self.put(out, &(FIRST_EVENT + self.order.events.len() as u64 - 1).to_le_bytes())
    }

    /// A record is work in its stream, so in the default stream it holds up the blocking ones.
    pub(super) fn record_event(&mut self, event: u64, stream: u64) -> Outcome {
        let (event, stream) = (self.event(event)?, self.stream(stream)?);
        self.order.enqueue(stream, self.call.name.clone(), self.call.site.clone());
        self.order.events[event].recorded = Some((self.order.streams[stream].clock.clone(), Instant::now()));
        Ok(())
    }

    /// An event that has not been recorded holds up nothing.
    fn clock_of(&mut self, event: u64) -> Outcome<Clock> {
        let event = self.event(event)?;
        Ok(self.order.events[event].recorded.as_ref().map(|(clock, _)| clock.clone()).unwrap_or_default())
    }

    pub(super) fn wait_in_stream(&mut self, stream: u64, event: u64) -> Outcome {
        let (stream, clock) = (self.stream(stream)?, self.clock_of(event)?);
        let is_in_vain = self.event(event).map(|event| self.order.events[event].recorded.is_none())?;
        let stream = &mut self.order.streams[stream];
        stream.waited_in_vain = is_in_vain.then(|| self.call.site.clone());
        stream.clock.join(&clock);
        Ok(())
    }

    pub(super) fn wait_for_event(&mut self, event: u64) -> Outcome {
        self.clock_of(event).and_then(|clock| self.wait_for(&clock))
    }

    pub(super) fn elapsed_time(&mut self, out: u64, events: [u64; 2]) -> Outcome {
        let (mut times, mut is_early) = (Vec::new(), false);
        for handle in events {
            let number = self.event(handle)?;
            match &self.order.events[number] {
                Event { is_untimed: true, .. } => {
                    return self
                        .refuse(Status::InvalidResourceHandle, "an event was created with cudaEventDisableTiming");
                }
                Event { recorded: Some((clock, time)), .. } => {
                    times.push(*time);
                    is_early |= !self.order.host.covers(clock);
                }
                _ => return self.refuse(Status::InvalidResourceHandle, "an event has not been recorded"),
            }
        }
        if is_early {
            let message = "cudaEventElapsedTime is called before the host has waited for its events, \
                so on a GPU it may give no time";
            let finding =
                self.finding(Kind::StreamRace, message).help("call cudaEventSynchronize on the later event first");
            self.report(finding.with_confidence(Confidence::Likely));
        }
        let milliseconds = |later: Instant, earlier| later.saturating_duration_since(earlier).as_secs_f32() * 1e3;
        self.put(out, &(milliseconds(times[1], times[0]) - milliseconds(times[0], times[1])).to_le_bytes())
    }
}
