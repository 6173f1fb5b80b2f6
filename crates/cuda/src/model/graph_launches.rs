//! The launch of a graph. Its nodes go into streams of our own, which are ordered as its edges say.

use warpcheck_sim::GARBAGE;

use super::graphs::{Step, Work};
use super::{Context, Device, Event, Failure, Outcome, StreamId, VectorClock};
use crate::command::{ExecutableHandle, StreamHandle};

impl Device {
    pub(super) fn launch_graph(
        &mut self,
        cx: &mut Context<'_>,
        handle: ExecutableHandle,
        stream: StreamHandle,
    ) -> Outcome {
        let staleness = self.graphs.staleness(cx.call, handle)?;
        staleness.iter().try_for_each(|finding| self.announce(cx, Event::Found(finding)))?;
        let executable = self.graphs.executable(handle)?;
        let (steps, mut start) = (executable.steps.clone(), executable.latest.clone());
        let stream = self.stream_for_work(stream, cx.call.thread)?;
        start.join(&self.streams.frontier(stream));
        self.is_in_graph = true;
        let end = self.reset_conditions(cx, &steps, start).and_then(|start| self.run_steps(cx, &steps, start));
        self.is_in_graph = false;
        self.streams[stream].clock.join(&end?);
        self.streams.enqueue(stream, cx.call, None);
        self.graphs.executable(handle).map(|executable| executable.latest = self.streams[stream].clock.clone())
    }

    /// Returns the clock of them all.
    pub(super) fn run_steps(
        &mut self,
        cx: &mut Context<'_>,
        steps: &[Step],
        start: VectorClock,
    ) -> Outcome<VectorClock> {
        let (mut clocks, mut end) = (Vec::<VectorClock>::new(), start.clone());
        for Step { node, after, is_enabled, .. } in steps {
            let mut clock = start.clone();
            after.iter().for_each(|&earlier| clock.join(&clocks[earlier]));
            let cx = &mut Context { call: &node.call, host: cx.host, observer: cx.observer };
            match &node.work {
                _ if !is_enabled => {}
                Work::Child(child) => clock = self.run_steps(cx, child, clock)?,
                Work::Conditional(conditional) => clock = self.run_conditional(cx, conditional, node.ordinal, clock)?,
                work => {
                    let branch = self.streams.branch_after(&clock, node.ordinal);
                    match self.run_work(cx, work, branch) {
                        // A GPU does not check a node again, so only the rules hear that its memory has gone.
                        Err(Failure::Status(status, cause)) => self.announce(cx, Event::Failed(status, &cause))?,
                        other => other?,
                    }
                    clock.join(&self.streams[branch].clock);
                }
            }
            end.join(&clock);
            clocks.push(clock);
        }
        Ok(end)
    }

    fn run_work(&mut self, cx: &mut Context<'_>, work: &Work, branch: StreamId) -> Outcome {
        match *work {
            Work::Nothing | Work::Child(_) | Work::Conditional(_) => Ok(()),
            Work::Command(ref command) => {
                let mut command = command.clone();
                command.stream_mut().into_iter().for_each(|stream| *stream = branch.handle());
                self.dispatch(cx, &command)
            }
            // What the memory held is lost at either end of its life.
            Work::Allocate(id) | Work::Free(id) => {
                self.claim_in_stream(cx, id, branch)?;
                self.submit(cx, branch, move |device, _| {
                    if !device.memory[id].is_freed() {
                        device.memory.simulator.poison(id, 0..device.memory[id].length(), GARBAGE);
                    }
                    Ok(())
                })
            }
        }
    }
}
