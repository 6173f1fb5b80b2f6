//! Stream capture: commands become the nodes of a graph, and those that cannot are refused.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexSet;
use strum::FromRepr;
use warpcheck_diagnostics::{Confidence, Kind};

use super::graphs::{GraphId, NodeId};
use super::{Cause, Context, Device, Event, Failure, Outcome, Status, StreamId, require_flags};
use crate::command::{
    Call, CaptureAnswers, Command, Deallocator, EventHandle, GraphCommand, GraphHandle, NodeList, NodeParameters, Out,
    StreamHandle, ThreadId,
};
use crate::site::CallSite;

/// `cudaStreamCaptureMode`.
#[derive(Clone, Copy, Default, PartialEq, FromRepr)]
#[repr(i32)]
enum Mode {
    #[default]
    Global,
    ThreadLocal,
    Relaxed,
}

fn mode(number: i32) -> Outcome<Mode> {
    Mode::from_repr(number)
        .map_or_else(|| Status::InvalidValue.because(format!("{number} is no cudaStreamCaptureMode")), Ok)
}

struct Capture {
    graph: GraphId,
    origin: StreamId,
    mode: Mode,
    thread: ThreadId,
    site: CallSite,
    is_invalidated: bool,
}

/// What a stream's next node depends on, in the capture of this number.
#[derive(Clone)]
pub struct Tail(usize, IndexSet<NodeId>);

#[derive(Default)]
pub struct Captures {
    /// Those that are under way, by their numbers.
    active: BTreeMap<usize, Capture>,
    begun: usize,
    tails: BTreeMap<StreamId, Tail>,
    modes: HashMap<ThreadId, Mode>,
}

impl Captures {
    /// The failure of a call that spoils a capture.
    fn refuse<T>(&mut self, number: usize, call: &Call, status: Status, reason: &str, help: &str) -> Outcome<T> {
        self.invalidate(number);
        let start = self.active.get(&number).and_then(|capture| capture.site.context("the capture begins here"));
        status.with_finding(status.finding(call, reason).at(start).help(help))
    }

    fn invalidate(&mut self, number: usize) {
        self.active.entry(number).and_modify(|capture| capture.is_invalidated = true);
    }

    fn require_valid(&self, number: usize, call: &Call) -> Outcome {
        let status = Status::StreamCaptureInvalidated;
        match self.active[&number].is_invalidated {
            true => status.with_finding(
                status.finding(call, "an earlier call has spoiled the capture").after_earlier_fault(true),
            ),
            false => Ok(()),
        }
    }

    /// The capture that forbids this thread the calls which may wait for the device.
    fn forbidding(&self, thread: ThreadId) -> Option<usize> {
        let own = self.modes.get(&thread).copied().unwrap_or_default();
        let forbids = |capture: &Capture| match capture.thread == thread {
            true => own != Mode::Relaxed && capture.mode != Mode::Relaxed,
            false => own == Mode::Global && capture.mode == Mode::Global,
        };
        self.active.iter().find(|(_, capture)| forbids(capture)).map(|(&number, _)| number)
    }
}

impl Device {
    /// Says whether the command has gone into a graph, and so is not to be carried out.
    pub(super) fn capture(&mut self, cx: &mut Context<'_>, command: &Command) -> Outcome<bool> {
        const EARLIER: &str = "make this call before the capture begins, or after it ends";
        if self.captures.active.is_empty() {
            return Ok(false);
        }
        let (call, mut command) = (cx.call, command.clone());
        let stream = command.stream_mut().map(|&mut stream| self.stream(stream, call.thread)).transpose()?;
        if let Some(legacy) = stream.filter(|&stream| self.streams[stream].is_legacy) {
            let is_beside = |id: StreamId| {
                !self.streams[id].is_non_blocking && self.streams[id].ordinal == self.streams[legacy].ordinal
            };
            if let Some((_, &Tail(number, _))) = self.captures.tails.iter().find(|(id, _)| is_beside(**id)) {
                let reason = "it uses the default stream, which would wait for a stream that is being captured";
                let help = "give the call the captured stream; a copy or a memset needs its Async form, and a library its SetStream";
                return self.captures.refuse(number, call, Status::StreamCaptureImplicit, reason, help);
            }
        }
        if let Command::WaitForEvent { event, flags: 0, .. } = command {
            return stream.map_or(Ok(false), |stream| self.capture_wait(call, stream, event));
        }
        if let Command::SynchronizeEvent { event } | Command::QueryEvent { event } = command
            && let Some(Tail(number, _)) = self.captured_record(event)?
        {
            return self.captures.refuse(
                number,
                call,
                Status::CapturedEvent,
                "its event was recorded in a capture, where nothing runs",
                EARLIER,
            );
        }
        let Some((stream, Tail(number, after))) =
            stream.and_then(|id| Some((id, self.captures.tails.get(&id)?.clone())))
        else {
            self.note_escape(cx, &command)?;
            let spoiled = match command {
                Command::SynchronizeDevice => self.captures.active.keys().next().copied(),
                _ if may_wait_for_device(&command) => self.captures.forbidding(call.thread),
                _ => None,
            };
            let reason = "it is not allowed while a stream is being captured";
            return spoiled.map_or(Ok(false), |number| {
                self.captures.refuse(number, call, Status::StreamCaptureUnsupported, reason, EARLIER)
            });
        };
        let parameters = match command {
            Command::SynchronizeStream { .. }
            | Command::QueryStream { .. }
            | Command::Graph(GraphCommand::Launch { .. }) => {
                return self.captures.refuse(
                    number,
                    call,
                    Status::StreamCaptureUnsupported,
                    "its stream is being captured, and runs nothing",
                    EARLIER,
                );
            }
            Command::RecordEvent { event, flags: 0, .. } => {
                self.captures.require_valid(number, call)?;
                return self.event(event).map(|event| event.captured = Some(Tail(number, after))).map(|()| true);
            }
            Command::RecordEvent { event, stream, .. } => {
                NodeParameters::Work(Command::RecordEvent { event, stream, flags: 0 }.into())
            }
            Command::WaitForEvent { event, stream, .. } => {
                NodeParameters::Work(Command::WaitForEvent { event, stream, flags: 0 }.into())
            }
            Command::MallocInStream { out, bytes, .. } => NodeParameters::Allocate { out, bytes },
            Command::Free { pointer, .. } => NodeParameters::Free(pointer),
            other => NodeParameters::Work(other.into()),
        };
        self.captures.require_valid(number, call)?;
        let work = self.work_of(cx, &parameters).inspect_err(|_| self.captures.invalidate(number))?;
        let node =
            self.graphs.add(self.captures.active[&number].graph, call, self.streams[stream].ordinal, work, after);
        self.captures.tails.insert(stream, Tail(number, [node].into()));
        Ok(true)
    }

    /// Warns of a launch that a capturing thread makes in a stream which is no part of its capture.
    fn note_escape(&mut self, cx: &mut Context<'_>, command: &Command) -> Outcome {
        let own = self.captures.active.values().find(|capture| capture.thread == cx.call.thread);
        let Some(capture) = own.filter(|_| matches!(command, Command::Launch(_) | Command::Compute { .. })) else {
            return Ok(());
        };
        let name = cx.call.name.replace("cudaLaunchKernel", "a launch");
        let message =
            format!("{name} runs once now and is no part of the graph, since its stream is not being captured");
        let finding = cx.call.finding(Kind::ApiError, message).with_confidence(Confidence::Likely);
        let finding = finding.at(capture.site.context("the capture begins here")).help(
            "give it the captured stream, through SetStream for a library; another stream joins by waiting for an event from that one",
        );
        self.announce(cx, Event::Found(&finding))
    }

    fn captured_record(&mut self, event: EventHandle) -> Outcome<Option<Tail>> {
        Ok(self.event(event)?.captured.clone().filter(|Tail(number, _)| self.captures.active.contains_key(number)))
    }

    /// A stream joins a capture by waiting for an event from it.
    fn capture_wait(&mut self, call: &Call, stream: StreamId, event: EventHandle) -> Outcome<bool> {
        const HELP: &str = "record the event in the same capture, or wait with cudaEventWaitExternal";
        match (self.captured_record(event)?, self.captures.tails.get(&stream).map(|tail| tail.0)) {
            (None, None) => Ok(false),
            (None, Some(_)) if self.event(event)?.clock().is_none() => Ok(true),
            (None, Some(own)) => self.captures.refuse(
                own,
                call,
                Status::StreamCaptureIsolation,
                "its event was recorded outside the capture",
                HELP,
            ),
            (Some(Tail(other, _)), Some(own)) if other != own => self.captures.refuse(
                own,
                call,
                Status::StreamCaptureMerge,
                "its event was recorded in another capture",
                HELP,
            ),
            (Some(Tail(number, _)), _) if self.streams[stream].is_legacy => self.captures.refuse(
                number,
                call,
                Status::StreamCaptureUnsupported,
                "the default stream cannot join a capture",
                "use a stream of your own",
            ),
            (Some(Tail(number, nodes)), _) => {
                self.captures.require_valid(number, call)?;
                self.captures.tails.entry(stream).or_insert(Tail(number, IndexSet::new())).1.extend(nodes);
                Ok(true)
            }
        }
    }

    pub(super) fn begin_capture(
        &mut self,
        cx: &mut Context<'_>,
        stream: StreamHandle,
        given: i32,
        into: Option<(GraphHandle, NodeList)>,
    ) -> Outcome {
        let call = cx.call;
        let (origin, mode) = (self.stream(stream, call.thread)?, mode(given)?);
        if self.streams[origin].is_legacy {
            return Status::StreamCaptureUnsupported.with_help(
                call,
                "the default stream cannot be captured",
                "capture a stream from cudaStreamCreate",
            );
        } else if self.captures.tails.contains_key(&origin) {
            return Status::IllegalState.because("its stream is being captured already");
        }
        let (graph, after) = match into {
            Some((graph, after)) => {
                self.graphs.graph(graph).and_then(|graph| Ok((graph, self.graphs.listed(cx, graph, after)?)))?
            }
            None => (self.graphs.create(), Vec::new()),
        };
        let captures = &mut self.captures;
        captures.begun += 1;
        captures.active.insert(
            captures.begun,
            Capture { graph, origin, mode, thread: call.thread, site: call.site.clone(), is_invalidated: false },
        );
        captures.tails.insert(origin, Tail(captures.begun, after.into_iter().collect()));
        Ok(())
    }

    pub(super) fn update_capture(
        &mut self,
        cx: &mut Context<'_>,
        stream: StreamHandle,
        nodes: NodeList,
        flags: u32,
    ) -> Outcome {
        const REPLACES: u32 = 1;
        let stream = require_flags(flags, REPLACES).and_then(|()| self.stream(stream, cx.call.thread))?;
        let Some(Tail(number, after)) = self.captures.tails.get_mut(&stream) else {
            return Status::IllegalState.because("its stream is not being captured");
        };
        let nodes = self.graphs.listed(cx, self.captures.active[number].graph, nodes)?;
        if flags == REPLACES {
            after.clear();
        }
        after.extend(nodes);
        Ok(())
    }

    pub(super) fn end_capture(&mut self, cx: &mut Context<'_>, out: Out, stream: StreamHandle) -> Outcome {
        let stream = self.stream(stream, cx.call.thread)?;
        let Some(Tail(number, last)) = self.captures.tails.get(&stream).cloned() else {
            return Status::IllegalState.because("its stream is not being captured");
        };
        let Capture { graph, origin, mode, thread, .. } = self.captures.active[&number];
        if origin != stream {
            return self.captures.refuse(
                number,
                cx.call,
                Status::StreamCaptureUnmatched,
                "the capture began in another stream",
                "end it where it began",
            );
        }
        let (mut reached, mut waiting) = (HashSet::new(), Vec::from_iter(last));
        while let Some(node) = waiting.pop() {
            waiting.extend(self.graphs[node].after.iter().filter(|_| !reached.contains(&node)));
            reached.insert(node);
        }
        let ends = self.captures.tails.values().filter(|tail| tail.0 == number).flat_map(|tail| &tail.1);
        let stray = ends.copied().filter(|node| !reached.contains(node)).max();
        let mut outcome = self.captures.require_valid(number, cx.call);
        if mode != Mode::Relaxed && thread != cx.call.thread {
            outcome = outcome.and(Status::StreamCaptureWrongThread.because("another thread began the capture"));
        } else if let Some(stray) = stray {
            let status = Status::StreamCaptureUnjoined;
            let finding =
                status.finding(cx.call, "another stream has joined the capture, and its work was not joined back");
            let finding = finding.at(self.graphs[stray].call.site.context("nothing waits for this"));
            outcome =
                outcome.and(status.with_finding(
                    finding.help("record an event after that work, and have the first stream wait for it"),
                ));
        }
        self.captures.active.remove(&number);
        self.captures.tails.retain(|_, tail| tail.0 != number);
        self.put_wanted(cx, &[(out, &outcome.as_ref().map_or(0, |()| graph.handle()).to_le_bytes())]).and(outcome)
    }

    pub(super) fn get_capture(
        &mut self,
        cx: &mut Context<'_>,
        stream: StreamHandle,
        CaptureAnswers { status, id, graph, nodes, edges, count }: CaptureAnswers,
    ) -> Outcome {
        let stream = self.stream(stream, cx.call.thread)?;
        let Some(&Tail(number, ref after)) = self.captures.tails.get(&stream) else {
            let is_implicit = self.streams[stream].is_legacy
                && self.captures.tails.keys().any(|&id| !self.streams[id].is_non_blocking);
            self.put(cx, status, &0i32.to_le_bytes())?;
            return if is_implicit {
                Err(Failure::Status(Status::StreamCaptureImplicit, Cause::Expected))
            } else {
                Ok(())
            };
        };
        let capture = &self.captures.active[&number];
        self.put(cx, status, &(1 + i32::from(capture.is_invalidated)).to_le_bytes())?;
        let handles: Vec<_> = after.iter().flat_map(|node| node.handle().to_le_bytes()).collect();
        // An edge's data is as long as a handle, and all zeros for a plain edge.
        for (out, bytes) in [(edges, vec![0; handles.len()]), (nodes, handles)].iter().filter(|(out, _)| out.0 != 0) {
            self.put_lent(cx, *out, bytes)?;
        }
        let [number, handle, length] =
            [number as u64, capture.graph.handle(), after.len() as u64].map(u64::to_le_bytes);
        self.put_wanted(cx, &[(id, &number), (graph, &handle), (count, &length)])
    }

    pub(super) fn exchange_capture_mode(&mut self, cx: &mut Context<'_>, place: Out) -> Outcome {
        let given = cx
            .host
            .read(place.0..place.0.saturating_add(4))?
            .first_chunk()
            .map_or(0, |&bytes| i32::from_le_bytes(bytes));
        let old = self.captures.modes.insert(cx.call.thread, mode(given)?).unwrap_or_default();
        self.put(cx, place, &(old as i32).to_le_bytes())
    }
}

/// What the runtime's manual calls potentially unsafe during a capture.
fn may_wait_for_device(command: &Command) -> bool {
    use Command::*;
    matches!(
        command,
        Malloc { .. }
            | MallocManaged { .. }
            | MallocPinned { .. }
            | MallocPitch { .. }
            | Malloc3D { .. }
            | MallocArray { .. }
            | Free { by: Deallocator::Free | Deallocator::FreePinned | Deallocator::FreeArray, .. }
            | SynchronizeStream { .. }
            | QueryStream { .. }
            | SynchronizeEvent { .. }
            | QueryEvent { .. }
    )
}
