//! Carries out a copy or a memset of any shape, between memory of any kind.

use std::ops::Range;
use std::rc::Rc;

use warpcheck_diagnostics::Kind;
use warpcheck_sim::{AllocationId, Contents, Footprint, NULL_REACH, Ranges, Tag, Touch, is_device_address};

use super::copies::Manner;
use super::{
    AboutAllocation, Allocation, Cause, Context, Device, Event, FRESH_WORD, Failure, HostOverrun, Memory, MemoryKind,
    Operation, Outcome, Status, StreamId, Verb,
};
use crate::bytes;
use crate::command::{ArgumentIndex, Call, CopyKind, Extent, PitchedPointer, Submission};
use crate::host::{Located, Storage};

/// One side of a transfer.
#[derive(Clone, Copy)]
pub struct Operand {
    pub address: u64,
    /// 0 in a call that has no rows.
    pub pitch: u64,
    pub plane_pitch: u64,
    pub argument: Option<ArgumentIndex>,
    /// It is given as an array or a symbol, so the call itself says that it is on the device.
    pub is_handle: bool,
    /// Nothing for pageable host memory, and until the operand has been resolved.
    pub allocation: Option<AllocationId>,
}

impl Operand {
    pub(super) fn at(address: u64) -> Operand {
        Operand { address, pitch: 0, plane_pitch: 0, argument: None, is_handle: false, allocation: None }
    }

    /// From its first byte to its last.
    pub fn span(&self, Extent { width, height, depth }: Extent) -> Range<u64> {
        let last_row =
            (height - 1).saturating_mul(self.pitch).saturating_add((depth - 1).saturating_mul(self.plane_pitch));
        self.address..self.address.saturating_add(last_row).saturating_add(width)
    }

    /// The addresses of its rows. Its span must have been checked.
    pub fn rows(&self, Extent { width, height, depth }: Extent) -> Ranges {
        let starts =
            (0..depth).flat_map(|z| (0..height).map(move |y| self.address + z * self.plane_pitch + y * self.pitch));
        starts.map(|start| start..start + width).collect()
    }

    /// Nothing for pageable host memory.
    pub fn memory_kind(&self, memory: &Memory) -> Option<MemoryKind> {
        self.allocation.map(|id| memory[id].kind)
    }

    pub fn is_device_only(&self, memory: &Memory) -> bool {
        self.memory_kind(memory).is_some_and(|kind| !kind.is_shared_with_host())
    }
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Destination,
    Source,
}

impl Role {
    pub const BOTH: [Role; 2] = [Role::Destination, Role::Source];

    pub fn other(self) -> Role {
        if self == Role::Source { Role::Destination } else { Role::Source }
    }
}

/// A copy whose operands have been resolved.
pub struct Transfer {
    pub to: Operand,
    pub from: Operand,
    pub extent: Extent,
    pub kind: CopyKind,
}

/// How a copy's stated kind contradicts its pointers.
pub struct WrongKind {
    /// The side that is not where the kind says.
    pub role: Role,
    /// What the call returns. The real runtime goes by the pointers where it can.
    pub status: Option<Status>,
}

/// What a memset writes.
#[derive(Clone, Copy)]
pub(super) enum Filling {
    /// The low byte of the value of this argument.
    Byte(i32, ArgumentIndex),
    /// The bytes of each aligned word.
    Word([u8; 4]),
}

/// How long a copy or a memset keeps the host.
#[derive(Clone, Copy, PartialEq)]
enum HostWait {
    None,
    /// For the earlier work in its stream, and not for itself.
    ForStream,
    ForCompletion,
}

impl Transfer {
    /// By "API synchronization behavior" in the runtime's manual.
    fn host_wait(&self, memory: &Memory, is_async: bool) -> HostWait {
        let is_on_host = |side: &Operand| side.memory_kind(memory).is_none_or(MemoryKind::is_pinned);
        // Into pageable memory, the manual only says that the asynchronous form may wait. It always does.
        if self.to.allocation.is_none() || (is_on_host(&self.to) && is_on_host(&self.from)) {
            HostWait::ForCompletion
        } else if is_async || (self.to.is_device_only(memory) && self.from.is_device_only(memory)) {
            HostWait::None
        } else if self.to.is_device_only(memory) && self.from.allocation.is_none() {
            // The call returns once the bytes are in a staging buffer.
            HostWait::ForStream
        } else {
            HostWait::ForCompletion
        }
    }

    pub fn operand(&self, role: Role) -> &Operand {
        if role == Role::Source { &self.from } else { &self.to }
    }

    pub fn is_said_to_be_on_device(&self, role: Role) -> bool {
        let one_way = if role == Role::Source { CopyKind::DeviceToHost } else { CopyKind::HostToDevice };
        self.kind == one_way || self.kind == CopyKind::DeviceToDevice
    }

    /// The first side that only the device can touch, and that the kind calls the host's.
    pub fn miscalled_host(&self, memory: &Memory) -> Option<Role> {
        Role::BOTH
            .into_iter()
            .find(|&role| !self.is_said_to_be_on_device(role) && self.operand(role).is_device_only(memory))
    }

    pub fn wrong_kind(&self, memory: &Memory) -> Option<WrongKind> {
        if self.kind == CopyKind::Default {
            return None;
        }
        let sides = Role::BOTH.map(|role| (role, self.operand(role), self.is_said_to_be_on_device(role)));
        let miscalled_device = sides.iter().find(|(_, operand, is_said)| *is_said && operand.allocation.is_none());
        let role = miscalled_device.map(|&(role, ..)| role).or_else(|| self.miscalled_host(memory))?;
        let status = match sides.iter().any(|(_, operand, is_said)| operand.is_handle && !is_said) {
            true => Some(Status::InvalidMemcpyDirection),
            false => miscalled_device.map(|_| Status::InvalidValue),
        };
        Some(WrongKind { role, status })
    }
}

fn require_live(call: &Call, allocation: &Allocation, role: Role) -> Outcome {
    if !allocation.is_freed() {
        return Ok(());
    }
    let message = format!("the {role} of {} is {}, which has been freed", call.name, allocation.name);
    let finding = call.finding(Kind::UseAfterFree, message).about_lifetime(allocation);
    Status::InvalidValue.with_finding(finding.help("free the memory after its last use"))
}

/// Pageable memory is read during the call, whenever the copy is carried out, except in a graph.
fn stage(cx: &mut Context<'_>, from: &Operand, extent: Extent) -> Outcome<Contents> {
    let mut values = cx.host.read(from.span(extent))?;
    if !extent.is_flat() {
        let row = |row: &Range<u64>| &values[(row.start - from.address) as usize..(row.end - from.address) as usize];
        values = from.rows(extent).runs().iter().map(row).collect::<Vec<_>>().concat();
    }
    Ok(Contents { tags: unwritten_tags(&values), values })
}

/// The program's fresh heap memory may hold [`FRESH_WORD`]. Data can hold it once by chance, but hardly twice in a row.
fn unwritten_tags(values: &[u8]) -> Vec<u8> {
    let mut tags = Vec::new();
    for (at, _) in
        values.as_chunks().0.windows(2).enumerate().filter(|(_, pair)| **pair == [FRESH_WORD.to_le_bytes(); 2])
    {
        tags.resize(values.len(), Tag::NONE.0);
        tags[4 * at..][..8].fill(Tag::UNWRITTEN.0);
    }
    tags
}

impl Device {
    pub(super) fn transfer(
        &mut self,
        cx: &mut Context<'_>,
        [to, from]: [Operand; 2],
        extent: Extent,
        Manner { kind, submission }: Manner,
    ) -> Outcome {
        let kind =
            kind.or_else(|kind| Status::InvalidMemcpyDirection.because(format!("{kind} is no cudaMemcpyKind")))?;
        if extent.is_empty() {
            return Ok(());
        }
        let (to, from) = (self.resolve(cx.call, to, Role::Destination)?, self.resolve(cx.call, from, Role::Source)?);
        let transfer = Transfer { to, from, extent, kind };
        let wait =
            if self.is_in_graph { HostWait::None } else { transfer.host_wait(&self.memory, submission.is_async) };
        let stream = self.stream_for_transfer(cx.call, submission, wait)?;
        let owners = self.order_with_owners(stream, [to, from]);
        self.check_kind(cx, &transfer)?;
        // The runtime refuses a copy that overruns its own memory before it touches the host's.
        let (writable, readable) = if to.allocation.is_none() {
            let readable = self.valid_end(cx, &from, extent, Verb::Reads)?;
            (self.valid_end(cx, &to, extent, Verb::Writes)?, readable)
        } else {
            (self.valid_end(cx, &to, extent, Verb::Writes)?, self.valid_end(cx, &from, extent, Verb::Reads)?)
        };
        if wait == HostWait::ForStream {
            self.wait_for(cx, &self.streams.frontier(stream))?;
        }
        let operation = self.streams.enqueue(stream, cx.call, None);
        operation.is_staged.set(wait == HostWait::ForStream);
        let clock = self.streams[stream].clock.clone();
        owners.into_iter().for_each(|owner| self.streams[owner].clock.join(&clock));
        if self.fault.is_none() {
            let staged =
                (from.allocation.is_none() && !self.is_in_graph).then(|| stage(cx, &from, extent)).transpose()?;
            if writable < to.span(extent).end {
                // This kills the program if the real copy would. Otherwise the neighbours are spared.
                cx.host.read(to.span(extent))?;
            }
            self.submit(cx, stream, move |device, cx| {
                if !device.can_carry_out(cx.call, &[(to, Role::Destination), (from, Role::Source)])? {
                    return Ok(());
                }
                let contents = match from.allocation {
                    Some(id) => {
                        // The bytes travel with their tags.
                        device.require_machine_bytes(2 * extent.volume())?;
                        device.gather(cx, &operation, id, &from.rows(extent))?
                    }
                    None => staged.map_or_else(|| stage(cx, &from, extent), Ok)?,
                };
                device.scatter(cx, &operation, &transfer, &contents, writable)?;
                device.announce(cx, Event::Copied { transfer: &transfer, contents: &contents })?;
                if readable < from.span(extent).end {
                    device.announce(cx, Event::WriteMissed(&[to.address]))?;
                }
                Ok(())
            })?;
        }
        self.finish(cx, stream, wait)
    }

    /// A copy in a default stream is in order with those of the other devices whose memory it touches. Returns them.
    fn order_with_owners(&mut self, stream: StreamId, sides: [Operand; 2]) -> Vec<StreamId> {
        let mut owners = Vec::new();
        for id in sides.into_iter().filter(|side| side.is_device_only(&self.memory)).filter_map(|side| side.allocation)
        {
            if self.streams[stream].is_legacy && self.memory[id].ordinal != self.streams[stream].ordinal {
                let earlier = *owners.push_mut(self.streams.default_of(self.memory[id].ordinal, None));
                let earlier = self.streams.frontier(earlier);
                self.streams[stream].clock.join(&earlier);
            }
        }
        owners
    }

    pub(super) fn memset_units(
        &mut self,
        cx: &mut Context<'_>,
        to: &PitchedPointer,
        (unit_bytes, extent): (u64, Extent),
        value: u32,
        submission: Submission,
    ) -> Outcome {
        if !matches!(unit_bytes, 1 | 2 | 4) {
            return Status::InvalidValue
                .because(format!("its elements have {}, and must have 1, 2 or 4", bytes(unit_bytes)));
        } else if !to.pointer.0.is_multiple_of(unit_bytes) {
            let help = "align the pointer to the size of the value";
            return Status::InvalidValue.with_help(cx.call, "its destination is misaligned", help);
        }
        let word = std::array::from_fn(|at| value.to_le_bytes()[at % unit_bytes as usize]);
        let extent = Extent { width: extent.width.saturating_mul(unit_bytes), ..extent };
        let to = self.memset_operand(cx, to, extent)?;
        self.memset(cx, to, extent, Filling::Word(word), submission)
    }

    pub(super) fn memset(
        &mut self,
        cx: &mut Context<'_>,
        to: Operand,
        extent: Extent,
        filling: Filling,
        submission: Submission,
    ) -> Outcome {
        // A word is set whole, so the rule about values that were meant for elements has nothing to doubt.
        let (word, value, value_argument) = match filling {
            Filling::Byte(value, argument) => ([value as u8; 4], value, argument),
            Filling::Word(word) => (word, 0, 1),
        };
        if extent.is_empty() {
            return self.announce(cx, Event::EmptyMemset { value });
        }
        let to = self.resolve(cx.call, to, Role::Destination)?;
        let Some(id) = to.allocation else {
            let help = "pass the device pointer itself, and not its address or the host's copy";
            return Status::InvalidValue.with_help(cx.call, "its destination is host memory", help);
        };
        let blocks = self.memory[id].kind.is_shared_with_host() && !submission.is_async;
        let wait = if blocks { HostWait::ForCompletion } else { HostWait::None };
        let stream = self.stream_for_transfer(cx.call, submission, wait)?;
        let end = self.valid_end(cx, &to, extent, Verb::Writes)? - self.memory[id].origin;
        let (operation, rows) = (self.streams.enqueue(stream, cx.call, None), to.rows(extent));
        self.submit(cx, stream, move |device, cx| {
            if !device.can_carry_out(cx.call, &[(to, Role::Destination)])? {
                return Ok(());
            }
            rows.runs().iter().try_for_each(|row| device.memory.fill(cx.host, id, row, word))?;
            device.moved_bytes += extent.volume();
            device.announce_access(cx, &operation, id, Touch::Write, &rows)?;
            device.announce(cx, Event::Memset { allocation: &device.memory[id], end, value, value_argument })
        })?;
        self.finish(cx, stream, wait)
    }

    /// While a transfer is held, a kernel may have a fault, or its memory may be freed.
    fn can_carry_out(&self, call: &Call, operands: &[(Operand, Role)]) -> Outcome<bool> {
        for &(operand, role) in operands {
            operand.allocation.map_or(Ok(()), |id| require_live(call, &self.memory[id], role))?;
        }
        Ok(self.fault.is_none())
    }

    /// Finds the allocation that an operand points into.
    fn resolve(&self, call: &Call, operand: Operand, role: Role) -> Outcome<Operand> {
        match self.memory.near(operand.address) {
            Some(allocation) => {
                require_live(call, allocation, role).map(|()| Operand { allocation: Some(allocation.id), ..operand })
            }
            None if operand.address < NULL_REACH => {
                let help = "a function that allocates must take the pointer by address or by reference, or return it";
                Status::InvalidValue.with_help(call, &format!("its {role} is a null pointer"), help)
            }
            None if is_device_address(operand.address) => {
                Status::InvalidValue.because(format!("its {role} is in no allocation"))
            }
            None => Ok(operand),
        }
    }

    fn check_kind(&self, cx: &mut Context<'_>, transfer: &Transfer) -> Outcome {
        let Some(wrong) = transfer.wrong_kind(&self.memory) else { return Ok(()) };
        let Operand { address, allocation, argument, .. } = *transfer.operand(wrong.role);
        if allocation.is_none() && !self.modules.is_stand_in(address) && !cx.host.locate(address)?.is_mapped {
            let spelling = argument.and_then(|at| cx.call.site.argument(at));
            let spelling = spelling.map(|text| format!(" `{text}`")).unwrap_or_default();
            let reason = format!("its {}{spelling} points at nothing; it may never have been allocated", wrong.role);
            return Status::InvalidValue.because(reason);
        }
        self.announce(cx, Event::WrongCopyKind(transfer, &wrong))?;
        wrong.status.map_or(Ok(()), |status| Err(Failure::Status(status, Cause::Announced)))
    }

    /// Where the valid part of an operand ends. The runtime refuses to overrun its own allocations, and knows nothing
    /// of the host's objects.
    fn valid_end(&self, cx: &mut Context<'_>, operand: &Operand, extent: Extent, verb: Verb) -> Outcome<u64> {
        let (span, call) = (operand.span(extent), cx.call);
        let Some(id) = operand.allocation else { return self.valid_end_on_host(cx, &span, verb, operand.argument) };
        let allocation = &self.memory[id];
        if allocation.addresses.start <= span.start && span.end <= allocation.addresses.end {
            return self.announce(cx, Event::Spans { allocation, operand, extent }).map(|()| span.end);
        }
        let offset = span.start.wrapping_sub(allocation.addresses.start) as i64;
        let place = if offset == 0 { String::new() } else { format!(", starting at byte {offset}") };
        let length = match extent.is_flat() {
            true if (extent.width as i64) < 0 => format!("{} bytes", extent.width as i64),
            true => bytes(extent.width),
            false => format!("{} rows, {} apart,", extent.row_count(), bytes(operand.pitch)),
        };
        let clause = format!("{verb} {length} in {}{place}, which has {}", allocation.name, bytes(allocation.length()));
        let finding = match (allocation.kind.is_pinned(), extent.is_flat()) {
            (true, _) => call.finding(Kind::HostOverrun, format!("{} {clause}", call.name)),
            (false, true) => Status::InvalidValue.finding(call, &format!("it {clause}")),
            (false, false) => call.finding(Kind::PitchMismatch, format!("{} {clause}", call.name)),
        };
        let help = "sizes count bytes: an allocation of n elements needs n * sizeof(element)";
        Status::InvalidValue.with_finding(finding.about(allocation).help(help))
    }

    /// Where the part of `span` that is inside its host object ends.
    pub(super) fn valid_end_on_host(
        &self,
        cx: &mut Context<'_>,
        span: &Range<u64>,
        verb: Verb,
        argument: Option<ArgumentIndex>,
    ) -> Outcome<u64> {
        let Located { object: Some(object), is_poisoned, .. } = cx.host.locate(span.start)? else {
            return Ok(span.end);
        };
        let (starts_inside, end) = (object.addresses.contains(&span.start), object.addresses.end);
        let starts_at_its_end = is_poisoned && span.start == end;
        let is_freed_block = is_poisoned && object.storage == Storage::Heap && !cx.observer.is_watching(span.start);
        let is_freed = starts_inside && (is_freed_block || object.is_out_of_scope);
        if !is_freed && (span.end <= end || !(starts_inside || starts_at_its_end)) {
            return Ok(span.end);
        }
        self.announce(cx, Event::HostOverrun(&HostOverrun { verb, span: span.clone(), argument, object, is_freed }))?;
        Ok(if is_freed { span.start } else { end })
    }

    fn stream_for_transfer(&mut self, call: &Call, submission: Submission, wait: HostWait) -> Outcome<StreamId> {
        let stream = self.stream_for_work(submission.stream, call.thread)?;
        if wait != HostWait::None {
            self.queue.require_finished(&self.streams.frontier(stream))?;
        }
        Ok(stream)
    }

    fn finish(&mut self, cx: &mut Context<'_>, stream: StreamId, wait: HostWait) -> Outcome {
        if wait == HostWait::ForCompletion { self.wait_for(cx, &self.streams[stream].clock.clone()) } else { Ok(()) }
    }

    pub(super) fn announce_access(
        &self,
        cx: &mut Context<'_>,
        operation: &Rc<Operation>,
        id: AllocationId,
        touch: Touch,
        addresses: &Ranges,
    ) -> Outcome {
        let allocation = &self.memory[id];
        let footprint = Footprint::of(touch, addresses.runs().iter().map(|run| allocation.offsets(run)).collect());
        self.announce(cx, Event::Accessed { operation, allocation, footprint: &footprint })
    }

    /// Reads the source's rows, and leaves out the gaps between them.
    fn gather(
        &mut self,
        cx: &mut Context<'_>,
        operation: &Rc<Operation>,
        id: AllocationId,
        rows: &Ranges,
    ) -> Outcome<Contents> {
        let mut whole = Contents::default();
        self.announce_access(cx, operation, id, Touch::Read, rows)?;
        for row in rows.runs() {
            whole.append(self.memory.load(cx.host, id, row)?);
        }
        Ok(whole)
    }

    /// Writes the destination's rows, as far as the address `writable`.
    fn scatter(
        &mut self,
        cx: &mut Context<'_>,
        operation: &Rc<Operation>,
        Transfer { to, extent, .. }: &Transfer,
        contents: &Contents,
        writable: u64,
    ) -> Outcome {
        let (rows, mut taken) = (to.rows(*extent), 0);
        self.moved_bytes += contents.values.len() as u64;
        for row in rows.runs() {
            let part = taken..taken + (row.end.min(writable).saturating_sub(row.start)) as usize;
            let (values, tags) = (&contents.values[part.clone()], contents.tags.get(part).unwrap_or_default());
            match to.allocation {
                Some(id) => self.memory.store(cx.host, id, row.start, values, tags)?,
                None => cx.host.write(row.start, values)?,
            }
            taken += (row.end - row.start) as usize;
        }
        match to.allocation {
            Some(id) => self.announce_access(cx, operation, id, Touch::Write, &rows),
            None => Ok(cx.host.confirm()?),
        }
    }
}
