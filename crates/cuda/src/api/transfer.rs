//! Carries out a copy or a memset of any shape, between memory of any kind.

use std::ops::Range;
use std::rc::Rc;
use warpcheck_sim::AllocationId;

use crate::Runtime;
use crate::blocks::{Home, bytes};
use crate::order::Work;
use crate::status::{Outcome, Status};
use warpcheck_diagnostics::Kind;
use warpcheck_sim::{self as sim, Contents, Footprint, Ranges, Touch};

/// The bytes of a row, the rows of a plane, and the planes.
#[derive(Clone, Copy)]
pub struct Extent(pub [u64; 3]);

impl Extent {
    pub fn flat(length: u64) -> Extent {
        Extent([length, 1, 1])
    }

    pub fn is_empty(self) -> bool {
        self.0.contains(&0)
    }
}

/// One side of a transfer.
#[derive(Clone, Copy)]
pub struct End {
    pub address: u64,
    /// 0 in a call that has no rows.
    pub pitch: u64,
    pub plane_pitch: u64,
    /// Its position among the call's arguments in the source.
    pub argument: Option<usize>,
    /// It is an array or a symbol, which the call itself says is on the device.
    pub is_on_device: bool,
}

impl End {
    pub fn flat(address: u64, argument: usize) -> End {
        End::rows(address, 0, argument)
    }

    pub fn rows(address: u64, pitch: u64, argument: usize) -> End {
        End { address, pitch, plane_pitch: 0, argument: Some(argument), is_on_device: false }
    }

    pub fn span(self, Extent([width, height, depth]): Extent) -> Range<u64> {
        let last_row =
            (height - 1).saturating_mul(self.pitch).saturating_add((depth - 1).saturating_mul(self.plane_pitch));
        self.address..self.address.saturating_add(last_row).saturating_add(width)
    }

    /// Its span must have been checked.
    fn pieces(self, Extent([width, height, depth]): Extent) -> Ranges {
        let rows =
            (0..depth).flat_map(|z| (0..height).map(move |y| self.address + z * self.plane_pitch + y * self.pitch));
        rows.map(|start| start..start + width).collect()
    }
}

/// `cudaMemcpyKind`.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::FromRepr)]
#[strum(prefix = "cudaMemcpy")]
pub enum Direction {
    HostToHost,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    Default,
}

/// What an end points into.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Pageable,
    Block(AllocationId),
}

impl Runtime<'_> {
    /// `role` is "source" or "destination".
    fn target(&mut self, end: End, role: &str) -> Outcome<Target> {
        match self.block_near(end.address) {
            Some(id) if self.blocks[&id].freed_at.is_some() => {
                let message =
                    format!("the {role} of {} is {}, which has been freed", self.call.name, self.blocks[&id].name);
                let finding = self.finding(Kind::UseAfterFree, message).at(self.whole_history(id));
                self.fail(Status::InvalidValue, finding.help("free the memory after its last use"))
            }
            Some(id) => Ok(Target::Block(id)),
            None if end.address < sim::NULL_REACH => {
                let finding = self.api_error(Status::InvalidValue, &format!("its {role} is a null pointer"));
                let help = "a function that allocates must take the pointer by address or by reference, or return it";
                self.fail(Status::InvalidValue, finding.help(help))
            }
            None if sim::is_device_address(end.address) => {
                self.refuse(Status::InvalidValue, format!("its {role} is in no allocation"))
            }
            None => Ok(Target::Pageable),
        }
    }

    /// Returns where the valid part ends. The runtime checks its own blocks, and knows nothing of the host's objects.
    fn check_bounds(&mut self, (end, target): (End, Target), extent: Extent, verb: &str) -> Outcome<u64> {
        let span = end.span(extent);
        let Target::Block(id) = target else { return self.check_host_object(&span, verb, end.argument) };
        let block = &self.blocks[&id];
        if block.addresses.start <= span.start && span.end <= block.addresses.end {
            self.note_rows(id, end, extent);
            return Ok(span.end);
        }
        let offset = span.start.wrapping_sub(block.addresses.start) as i64;
        let place = if offset == 0 { String::new() } else { format!(", starting at byte {offset}") };
        let length = match extent.0 {
            [length, 1, 1] if (length as i64) < 0 => format!("{} bytes", length as i64),
            [length, 1, 1] => bytes(length),
            [_, height, depth] => format!("{} rows, {} apart,", height.saturating_mul(depth), bytes(end.pitch)),
        };
        let deed = format!("{verb} {length} in {}{place}, which has {}", block.name, bytes(block.length()));
        let finding = match (block.home.is_pinned(), extent.0) {
            (true, _) => self.finding(Kind::HostOverrun, format!("{} {deed}", self.call.name)),
            (false, [_, 1, 1]) => self.api_error(Status::InvalidValue, &format!("it {deed}")),
            (false, _) => self.finding(Kind::PitchMismatch, format!("{} {deed}", self.call.name)),
        };
        let finding = finding
            .at(self.history(id))
            .help("sizes count bytes: an allocation of n elements needs n * sizeof(element)");
        self.fail(Status::InvalidValue, finding)
    }

    fn enqueue_call(&mut self) -> Outcome<Rc<Work>> {
        let stream = self.stream(self.call.words[0])?;
        Ok(self.order.enqueue(stream, self.call.name.clone(), self.call.site.clone()))
    }

    fn finish_call(&mut self, work: &Work, blocks_the_host: bool) -> Outcome {
        if blocks_the_host { self.wait_for(&self.order.streams[work.stream].clock.clone()) } else { Ok(()) }
    }

    fn note_pieces(&mut self, work: &Rc<Work>, id: AllocationId, touch: Touch, pieces: &Ranges) -> Outcome {
        let footprint =
            Footprint::of(touch, pieces.runs().iter().map(|piece| self.blocks[&id].offsets(piece)).collect());
        self.note_use(work, id, &footprint)
    }

    pub(super) fn transfer(&mut self, to: End, from: End, extent: Extent, kind: u64) -> Outcome {
        let Some(direction) = Direction::from_repr(kind as usize) else {
            return self.refuse(Status::InvalidMemcpyDirection, format!("{} is no cudaMemcpyKind", kind as i32));
        };
        if extent.is_empty() {
            return Ok(());
        }
        let (destination, source) = ((to, self.target(to, "destination")?), (from, self.target(from, "source")?));
        self.check_direction(direction, destination, source)?;
        // The runtime refuses a copy that overruns its own memory before it touches the host's.
        let (writable, readable) = if destination.1 == Target::Pageable {
            let readable = self.check_bounds(source, extent, "reads")?;
            (self.check_bounds(destination, extent, "writes")?, readable)
        } else {
            (self.check_bounds(destination, extent, "writes")?, self.check_bounds(source, extent, "reads")?)
        };
        let work = self.enqueue_call()?;
        if self.fault.is_none() {
            let contents = self.gather(&work, source, extent)?;
            if writable < to.span(extent).end {
                // This kills the program if the real copy would. Otherwise the neighbours are spared.
                self.wire.read(to.span(extent))?;
            }
            let pieces = to.pieces(extent);
            self.scatter(&work, destination.1, &pieces, &contents, writable)?;
            self.note_copy(destination, source, extent);
            self.suspect_copied(destination.1, &pieces, (source, extent), contents)?;
            self.spoil((readable < from.span(extent).end).then_some(to.address));
        }
        let is_on = |target, home: fn(Home) -> bool| matches!(target, Target::Block(id) if home(self.blocks[&id].home));
        let stays_on_device =
            [destination.1, source.1].into_iter().all(|target| is_on(target, |home| !home.is_shared_with_host()));
        let is_async = self.call.name.ends_with("Async");
        self.finish_call(&work, destination.1 == Target::Pageable || !(is_async || stays_on_device))
    }

    fn gather(&mut self, work: &Rc<Work>, (from, source): (End, Target), extent: Extent) -> Outcome<Contents> {
        let Target::Block(id) = source else {
            let all = self.wire.read(from.span(extent))?;
            let part =
                |piece: &Range<u64>| &all[(piece.start - from.address) as usize..(piece.end - from.address) as usize];
            let values = if extent.0[1..] == [1, 1] {
                all
            } else {
                from.pieces(extent).runs().iter().map(part).collect::<Vec<_>>().concat()
            };
            return Ok(Contents { values, tags: Vec::new() });
        };
        let (pieces, mut whole) = (from.pieces(extent), Contents::default());
        self.note_pieces(work, id, Touch::Read, &pieces)?;
        for piece in pieces.runs() {
            whole.append(self.load(id, piece)?);
        }
        Ok(whole)
    }

    fn scatter(&mut self, work: &Rc<Work>, to: Target, pieces: &Ranges, contents: &Contents, writable: u64) -> Outcome {
        let mut taken = 0;
        self.moved_bytes += contents.values.len() as u64;
        for piece in pieces.runs() {
            let part = taken..taken + (piece.end.min(writable).saturating_sub(piece.start)) as usize;
            let (values, tags) = (&contents.values[part.clone()], contents.tags.get(part).unwrap_or_default());
            match to {
                Target::Block(id) => self.store(id, piece.start, values, tags)?,
                Target::Pageable => self.wire.write(piece.start, values)?,
            }
            taken += (piece.end - piece.start) as usize;
        }
        match to {
            Target::Block(id) => self.note_pieces(work, id, Touch::Write, pieces),
            Target::Pageable => Ok(self.wire.confirm()?),
        }
    }

    pub(super) fn fill(&mut self, to: End, extent: Extent, value: i32) -> Outcome {
        if extent.is_empty() {
            self.note_empty_memset(value);
            return Ok(());
        }
        let target = self.target(to, "destination")?;
        let Target::Block(id) = target else {
            let finding = self.api_error(Status::InvalidValue, "its destination is host memory");
            return self.fail(
                Status::InvalidValue,
                finding.help("pass the device pointer itself, and not its address or the host's copy"),
            );
        };
        self.check_bounds((to, target), extent, "writes")?;
        let (work, pieces) = (self.enqueue_call()?, to.pieces(extent));
        if self.fault.is_none() {
            let values = vec![value as u8; extent.0.iter().product::<u64>() as usize];
            self.scatter(&work, target, &pieces, &Contents { values, tags: Vec::new() }, u64::MAX)?;
            self.note_memset(id, to.span(extent).end, value);
            self.suspect_managed(id)?;
        }
        self.finish_call(&work, self.blocks[&id].home.is_shared_with_host() && !self.call.name.ends_with("Async"))
    }
}
