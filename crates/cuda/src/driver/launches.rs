//! What is done about one launch: whether it is replayed, and what then becomes of its findings and its results.

use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use warpcheck_diagnostics::{Confidence, Finding, Kind};
use warpcheck_sim::{AllocationId, Cause, Footprint, Kernel, Ranges, Stop, Tag, Touch, argument_words};

use super::card::pieces;
use super::client::Waited;
use super::code::{Function, Shape};
use super::job::{Checked, Role};
use super::message::{Launch, Memory, Stream};
use super::regions::Region;
use super::replay::Replay;
use super::watcher::Watcher;
use crate::command::Call;
use crate::model::{Event, KernelName, Launched, StreamId, is_outside_cuda};

/// The driver's statuses, for a launch that the simulator makes in place of a GPU.
const INVALID_VALUE: u64 = 1;
const LAUNCH_FAILED: u64 = 719;
const NOT_SUPPORTED: u64 = 801;

/// A launch with all that is known of it.
pub struct Known<'a> {
    pub call: &'a Call,
    pub launch: &'a Launch,
    pub stream: StreamId,
    pub function: Rc<Function>,
    /// Their tensor maps are the simulator's.
    pub arguments: Vec<Vec<u8>>,
    pub has_tensor_maps: bool,
    /// For each word of the arguments that points into a region: its number, its argument, the region and the offset.
    pub pointers: Vec<(usize, usize, AllocationId, u64)>,
}

impl Known<'_> {
    pub fn pointees(&self) -> Vec<AllocationId> {
        self.pointers.iter().map(|&(.., id, _)| id).collect()
    }
}

impl Watcher {
    pub fn know<'a>(&self, call: &'a Call, launch: &'a Launch, stream: StreamId) -> io::Result<Known<'a>> {
        let function = self.code.functions.get(&launch.function).ok_or(io::ErrorKind::InvalidData)?.clone();
        let mut arguments: Vec<_> = launch.arguments.iter().map(|bytes| bytes.0.clone()).collect();
        if let (true, Ok(kernel)) = (launch.is_packed, &function.kernel) {
            arguments = kernel.unpack(&arguments.concat());
        }
        let has_tensor_maps = arguments.iter_mut().fold(false, |any, bytes| self.tensor_maps.translate(bytes) | any);
        let pointer = |(number, (position, word))| {
            let region = self.regions.at(word)?;
            Some((number, position, region.id, word - region.addresses.start))
        };
        let pointers = argument_words(&arguments).enumerate().filter_map(pointer).collect();
        Ok(Known { call, launch, stream, function, arguments, has_tensor_maps, pointers })
    }

    pub fn shape(&self, known: &Known<'_>) -> Shape {
        (known.launch.config(), known.pointees().into_iter().map(|id| self.regions[id].length()).collect())
    }

    /// The kernel, if this launch of it is to be replayed.
    pub fn choose(&mut self, known: &Known<'_>) -> Result<Rc<Kernel>, Checked> {
        let is_optional = self.job.role != Role::InPlaceOfGpu;
        if is_optional && !self.job.wants(&known.function.symbol) {
            return Err(Checked::Filtered);
        }
        let kernel = known.function.kernel.clone().map_err(Checked::Not)?;
        if kernel.parameter_bytes.len() != known.arguments.len() {
            return Err(Checked::Not("its arguments do not fit its PTX".into()));
        }
        let shape = self.shape(known);
        if is_optional && !self.code.takes_replay(known.launch.function, shape) {
            Err(Checked::Skipped)
        } else {
            Ok(kernel)
        }
    }

    pub fn launch(&mut self, call: &Call, launch: &Launch, stream: Stream) -> io::Result<()> {
        let stream = self.stream(call, stream);
        let known = &self.know(call, launch, stream)?;
        let chosen = self.choose(known);
        let checked = match self.job.role {
            Role::InPlaceOfGpu => self.launch_in_place(known, chosen)?,
            Role::BesideGpu | Role::BesideGpuInFull => self.launch_beside(known, chosen)?,
        };
        self.count_launch(&known.function.symbol, checked);
        self.drop_snapshot();
        Ok(())
    }

    pub fn drop_snapshot(&mut self) {
        self.snapshot.clear().into_iter().for_each(|id| self.session.device.memory.simulator.mirror(id));
    }

    fn launch_beside(&mut self, known: &Known<'_>, mut chosen: Result<Rc<Kernel>, Checked>) -> io::Result<Checked> {
        let is_recorded = self.wants_recording(known);
        if !(is_recorded || chosen.is_ok()) || self.client.wait()? != Waited::Finished {
            self.client.proceed()?;
            let checked = chosen.err().unwrap_or(Checked::Not("the work before it did not finish".into()));
            return Ok(self.assume(known, checked));
        }
        let recording = is_recorded.then(|| self.begin_recording(known)).transpose()?.flatten();
        let mut replay = chosen.clone().and_then(|kernel| self.replay_named(&kernel, known));
        let is_accepted = self.client.make_call()?;
        let waited = if is_accepted { self.client.wait()? } else { Waited::StillBusy };
        if let Some(reason) = replay.as_ref().ok().and_then(|replay| distrust(replay, is_accepted, waited)) {
            (replay, chosen) = (Err(reason.clone()), Err(reason));
        }
        let checked = match (chosen, replay) {
            (Ok(kernel), Ok(mut replay)) => {
                let is_identical = waited == Waited::Finished && self.compare(known, &kernel, &mut replay)?;
                match self.accept(known, &kernel, replay) {
                    Checked::Whole if is_identical => Checked::Identical,
                    checked => checked,
                }
            }
            (Err(checked), _) | (_, Err(checked)) if is_accepted => self.assume(known, checked),
            (Err(checked), _) | (_, Err(checked)) => checked,
        };
        if let Some(recording) = recording.filter(|_| waited == Waited::Finished) {
            self.finish_recording(recording)?;
        }
        self.write_findings();
        self.client.finish(0).map(|()| checked)
    }

    fn launch_in_place(&mut self, known: &Known<'_>, chosen: Result<Rc<Kernel>, Checked>) -> io::Result<Checked> {
        let (status, checked) = match (chosen, self.recall(known)?) {
            (Ok(kernel), Some(replay)) => (0, self.accept(known, &kernel, replay)),
            (chosen, _) => self.run_in_place(known, chosen)?,
        };
        self.write_findings();
        self.client.finish(status).map(|()| checked)
    }

    /// Returns the driver's status too.
    fn run_in_place(&mut self, known: &Known<'_>, chosen: Result<Rc<Kernel>, Checked>) -> io::Result<(u64, Checked)> {
        let replayed = chosen.and_then(|kernel| Ok((self.replay_named(&kernel, known)?, kernel)));
        Ok(match replayed {
            Ok((Replay { result: Err(Stop::Refused(reason)), .. }, kernel)) => {
                let finding = known
                    .call
                    .finding(Kind::LaunchFailed, format!("the launch of `{}` failed: {reason}", kernel.name()));
                self.session.log().report_by_line(finding.in_kernel(kernel.name()));
                (INVALID_VALUE, Checked::Whole)
            }
            Ok((replay, kernel)) => {
                self.write_back(&replay)?;
                self.remember(known, &replay)?;
                (if replay.result.is_ok() { 0 } else { LAUNCH_FAILED }, self.accept(known, &kernel, replay))
            }
            Err(checked) => (NOT_SUPPORTED, checked),
        })
    }

    /// Between the written bytes of a chunk, the mirror holds what the process does.
    fn write_back(&mut self, replay: &Replay) -> io::Result<()> {
        let simulator = &mut self.session.device.memory.simulator;
        for (id, footprint) in &replay.trace.footprints {
            let Some(region) = self.regions.get(*id) else { continue };
            for piece in pieces(&footprint.written()) {
                let mut values = vec![0; (piece.end - piece.start) as usize];
                simulator.read(*id, piece.start, &mut values);
                self.client.write(region.addresses.start + piece.start, &values)?;
            }
        }
        let printed = simulator.empty_print_buffer();
        if printed.is_empty() { Ok(()) } else { self.client.print(&printed) }
    }

    /// Findings within a kernel call a tensor what the kernel does, where its parameters have names.
    pub fn replay_named(&mut self, kernel: &Rc<Kernel>, known: &Known<'_>) -> Result<Replay, Checked> {
        let memory = &mut self.session.device.memory;
        for &(_, position, id, _) in known.pointers.iter().rev() {
            match known.function.module.parameters.get(position) {
                Some(parameter) => parameter.label(&mut memory.simulator, id, self.regions[id].length()),
                None if memory[id].allocated_at.line().is_none() && self.regions[id].variable.is_none() => {
                    memory.rename(id, format!("the memory of argument {}", position + 1))
                }
                None => memory.rename(id, memory[id].name.clone()),
            }
        }
        self.replay(kernel, known.launch, &known.arguments).map_err(Checked::Not)
    }

    /// Gives the rules a launch that has been replayed, and notes what it has written.
    pub fn accept(&mut self, known: &Known<'_>, kernel: &Kernel, mut replay: Replay) -> Checked {
        let name = KernelName::Simulated(known.function.name.clone());
        let operation = &self.session.device.streams.enqueue(known.stream, known.call, Some(name));
        replay.findings.iter_mut().for_each(|finding| self.trace_to_origin(finding));
        let launched = &Launched {
            parent: None,
            operation,
            kernel,
            config: &known.launch.config(),
            arguments: if replay.findings.iter().any(is_outside_cuda) { &known.arguments } else { &replay.arguments },
            trace: &replay.trace,
            findings: &replay.findings,
            old_flags: &HashMap::new(),
        };
        self.session.announce(&mut self.host, known.call, |_| Event::Launched(launched));
        if let Err(Stop::Fault(finding)) = &replay.result {
            self.session.announce(&mut self.host, known.call, |_| Event::KernelStopped(launched, finding));
        }

        known.pointees().into_iter().for_each(|id| self.regions.change(id, |region| region.is_launched_on = true));
        let written = replay.trace.footprints.iter().filter(|(_, footprint)| footprint.writes());
        let written: Vec<_> = written.map(|(id, footprint)| (*id, footprint.written())).collect();
        let is_written = |id| written.iter().any(|(each, _)| *each == id);
        let words = known.pointers.iter().filter(|&&(.., id, _)| is_written(id)).map(|&(word, ..)| word);
        self.code.written_through.entry(known.launch.function).or_default().extend(words);
        let spoiled: Vec<_> =
            written.iter().map(|(id, offsets)| self.inspect_results(known, launched, *id, offsets)).collect();
        // What a stray access would have written is not known either.
        let has_strayed =
            replay.findings.iter().any(|finding| matches!(finding.kind, Kind::OutOfBounds | Kind::Misaligned));
        if replay.is_sampled || replay.result.is_err() || has_strayed {
            self.regions.assume_written_from(&known.pointees());
        }
        for ((id, offsets), spoiled) in written.iter().zip(spoiled) {
            self.regions.change(*id, |region| {
                region.write(offsets);
                region.spoiled.extend(spoiled);
            });
            // The host reads and writes such memory with no call, so this is the last that is seen of the values.
            if self.regions.get(*id).is_some_and(|region| region.memory == Memory::Shared) {
                self.use_values(&Call::default(), *id, offsets, "", Confidence::Certain);
                self.regions.change(*id, Region::assume_written);
            }
        }
        if replay.is_sampled { Checked::Sampled } else { Checked::Whole }
    }

    /// A value that an earlier kernel has spoiled looks unwritten, and that kernel is the one at fault.
    fn trace_to_origin(&self, finding: &mut Finding) {
        let origin = finding.address.filter(|_| finding.kind == Kind::UninitializedRead).and_then(|address| {
            let region = self.regions.mirrored_at(address)?;
            let at = address - region.mirror;
            region.spoiled.iter().find(|(offsets, _)| offsets.first_in(&(at..at + 8)).is_some())
        });
        if let Some((_, origin)) = origin {
            *finding = origin.clone();
        }
    }

    /// Notes the pointers among a launch's results, and returns those results that come from unwritten memory.
    fn inspect_results(
        &mut self,
        known: &Known<'_>,
        launched: &Launched<'_>,
        id: AllocationId,
        written: &Ranges,
    ) -> Vec<(Ranges, Finding)> {
        let (memory, mut runs) = (&self.session.device.memory, HashMap::<Tag, Vec<_>>::new());
        let Some(allocation) = memory.get(id) else { return Vec::new() };
        let may_hold_pointers = launched.arguments == known.arguments;
        for piece in pieces(written).into_iter().map(|piece| piece.start & !7..piece.end) {
            let contents = memory.simulator.load(id, piece.clone());
            let words = contents.values.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            self.regions.escape(words.take_while(|_| may_hold_pointers));
            let mut start = piece.start;
            for run in contents.tags.chunk_by(u8::eq) {
                let (tag, end) = (Tag(run[0]), start + run.len() as u64);
                if tag.cause() == Some(Cause::Unwritten) {
                    runs.entry(tag).or_default().push(start..end);
                }
                start = end;
            }
        }
        let mut runs: Vec<_> = runs.into_iter().collect();
        runs.sort_by_key(|(_, runs)| runs[0].start);
        let explained = runs.into_iter().filter_map(|(tag, runs)| {
            let finding =
                memory.simulator.explain(tag, &format!("at byte {} of {}", runs[0].start, allocation.name), true)?;
            let mut finding = finding.at(known.call.site.context(launched.label()));
            self.trace_to_origin(&mut finding);
            Some((runs.into_iter().collect(), finding))
        });
        explained.collect()
    }

    /// Stands in for a launch that has not been replayed. Each pointer is taken to be used, and to be written through
    /// if a replay has done so or nothing has written there yet.
    pub fn assume(&mut self, known: &Known<'_>, checked: Checked) -> Checked {
        let name = KernelName::Opaque(known.function.name.clone());
        let operation = self.session.device.streams.enqueue(known.stream, known.call, Some(name));
        for &(word, _, id, offset) in &known.pointers {
            let (region, first) = (&self.regions[id], offset..offset + 1);
            let replayed = self.code.written_through.get(&known.launch.function);
            let writes = replayed.map_or(region.unwritten.first_in(&first).is_some(), |words| words.contains(&word));
            if !(writes || region.spoiled.is_empty()) {
                let is_whole =
                    region.spoiled.iter().map(|(offsets, _)| offsets.count()).sum::<u64>() == region.length();
                let confidence = if is_whole { Confidence::Certain } else { Confidence::Likely };
                let how = format!("it is given to `{}` here", known.function.name);
                self.use_values(known.call, id, &(0..region.length()).into(), &how, confidence);
            }
            self.touch(
                known.call,
                &operation,
                id,
                Footprint::of(if writes { Touch::Write } else { Touch::Read }, first.into()),
            );
        }
        match known.arguments.is_empty() && known.function.kernel.is_err() {
            // The driver is too old to say what the arguments are.
            true => self.regions.assume_all_written(),
            false => self.regions.assume_written_from(&known.pointees()),
        }
        checked
    }
}

/// Why a replay does not stand, given how the launch has fared on the GPU.
pub fn distrust(replay: &Replay, is_accepted: bool, waited: Waited) -> Option<Checked> {
    let reason = match &replay.result {
        _ if !is_accepted => "the driver refused the launch",
        _ if waited == Waited::Faulted => return None,
        _ if replay.findings.iter().any(is_outside_cuda) => "it uses memory whose allocation was not seen",
        Err(Stop::Fault(finding)) if finding.kind == Kind::InvalidOperand => {
            "an operand is invalid on the CPU engine only, as is a tensor map that an earlier kernel has made"
        }
        Err(Stop::Fault(finding)) if finding.kind == Kind::Crash => {
            "it traps on the CPU engine only, as calls through pointers from memory do"
        }
        Err(Stop::Refused(_)) => "it is beyond the simulated device's limits",
        _ => return None,
    };
    Some(Checked::Not(reason.into()))
}
