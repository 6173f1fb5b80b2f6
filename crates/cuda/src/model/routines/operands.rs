//! The arrays that a routine reads and writes, with the checks of their memory.

use std::ops::Range;
use std::rc::Rc;

use half::{bf16, f16};
use nalgebra::{Complex, DMatrix};
use warpcheck_diagnostics::{Finding, Kind, words};
use warpcheck_sim::{AllocationId, Cause, NULL_REACH, Ranges, Tag, Touch};

use super::aliasing::Uses;
use crate::bytes;
use crate::model::allocations::FRESH_WORD;
use crate::model::{AboutAllocation, Context, Device, Event, Failure, Operation, Outcome, Status, Verb};

/// It holds any element exactly.
pub type Number = Complex<f64>;
pub type Matrix = DMatrix<Number>;

#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
    C32,
    C64,
    I8,
    I32,
    U32,
}

impl Element {
    /// From a `cudaDataType`.
    pub fn of_data_type(number: i64) -> Option<Element> {
        use Element::*;
        let all = [(0, F32), (1, F64), (2, F16), (3, I8), (4, C32), (5, C64), (10, I32), (14, Bf16)];
        all.into_iter().find_map(|(own, element)| (own == number).then_some(element))
    }

    pub fn bytes(self) -> u64 {
        match self {
            Element::I8 => 1,
            Element::F16 | Element::Bf16 => 2,
            Element::F32 | Element::I32 | Element::U32 => 4,
            Element::F64 | Element::C32 => 8,
            Element::C64 => 16,
        }
    }

    /// The type of its real part.
    pub fn real(self) -> Element {
        match self {
            Element::C32 => Element::F32,
            Element::C64 => Element::F64,
            other => other,
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Number {
        let part = |bytes: &[u8]| {
            let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            match self.real() {
                Element::F16 => f16::from_bits(bits as u16).into(),
                Element::Bf16 => bf16::from_bits(bits as u16).into(),
                Element::F32 => f32::from_bits(bits as u32).into(),
                Element::I8 => (bits as i8).into(),
                Element::I32 => (bits as i32).into(),
                Element::U32 => bits as f64,
                _ => f64::from_bits(bits),
            }
        };
        let (real, imaginary) = bytes.split_at(self.real().bytes() as usize);
        Number::new(part(real), part(imaginary))
    }

    fn encode(self, value: Number, to: &mut [u8]) {
        for (to, part) in to.chunks_mut(self.real().bytes() as usize).zip([value.re, value.im]) {
            let bits = match self.real() {
                Element::F16 => f16::from_f64(part).to_bits().into(),
                Element::Bf16 => bf16::from_f64(part).to_bits().into(),
                Element::F32 => (part as f32).to_bits().into(),
                Element::I8 | Element::I32 | Element::U32 => part as i64 as u64,
                _ => part.to_bits(),
            };
            to.copy_from_slice(&bits.to_le_bytes()[..to.len()]);
        }
    }
}

/// Which elements of a matrix count.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Whole,
    /// With the diagonal, if this says so.
    Lower(bool),
    Upper(bool),
}

/// An argument, as the routine takes it.
#[derive(Clone)]
pub struct Array {
    /// The parameter's.
    pub name: &'static str,
    pub address: u64,
    pub element: Element,
    /// The size of each axis, and its stride in elements. The first varies fastest.
    pub axes: Vec<(u64, i64)>,
    pub part: Part,
    /// How the arguments give its extent, such as "3 by 4, with lda = 5".
    pub shape: String,
    /// It may be in any of the host's memory.
    pub is_on_host: bool,
}

impl Array {
    pub fn of(name: &'static str, address: u64, element: Element, axes: Vec<(u64, i64)>, shape: String) -> Array {
        Array { name, address, element, axes, part: Part::Whole, shape, is_on_host: false }
    }

    pub fn flat(name: &'static str, address: u64, element: Element, length: u64) -> Array {
        Array::of(name, address, element, vec![(length, 1)], words::count(length as usize, "element"))
    }

    /// It starts this many elements further on.
    pub fn moved(&self, elements: i64) -> Array {
        Array {
            address: self.address.wrapping_add_signed(elements.wrapping_mul(self.element.bytes() as i64)),
            ..self.clone()
        }
    }

    fn count(&self) -> u64 {
        self.axes.iter().fold(1, |count, &(size, _)| count.saturating_mul(size))
    }

    /// A negative stride runs back from the far end, as in the BLAS.
    fn span(&self) -> Range<u64> {
        let last = self.axes.iter().fold(0, |last: u64, &(size, stride)| {
            last.saturating_add((size - 1).saturating_mul(stride.unsigned_abs()))
        });
        self.address..self.address.saturating_add(last.saturating_add(1).saturating_mul(self.element.bytes()))
    }

    /// For each element in order, its bytes within the span, unless it is outside the part.
    fn places(&self) -> impl Iterator<Item = Option<Range<usize>>> {
        (0..self.count()).map(|number| {
            let (mut rest, mut offset, rows) = (number, 0, self.axes[0].0);
            for &(size, stride) in &self.axes {
                offset += stride.unsigned_abs() * if stride < 0 { size - 1 - rest % size } else { rest % size };
                rest /= size;
            }
            let counts = match self.part {
                Part::Whole => true,
                Part::Lower(diagonal) | Part::Upper(diagonal) if number % rows == number / rows => diagonal,
                Part::Lower(_) => number % rows > number / rows,
                Part::Upper(_) => number % rows < number / rows,
            };
            let start = (offset * self.element.bytes()) as usize;
            counts.then(|| start..start + self.element.bytes() as usize)
        })
    }

    fn addresses(&self) -> Ranges {
        let mut runs = Vec::<Range<u64>>::new();
        for place in
            self.places().flatten().map(|place| self.address + place.start as u64..self.address + place.end as u64)
        {
            match runs.last_mut().filter(|last| last.end == place.start) {
                Some(last) => last.end = place.end,
                None => runs.push(place),
            }
        }
        // A stride may be negative, and a batch's members may interleave.
        runs.sort_by_key(|run| run.start);
        runs.into_iter().collect()
    }
}

pub struct Operands<'a, 'b> {
    pub device: &'a mut Device,
    pub cx: &'a mut Context<'b>,
    pub operation: &'a Rc<Operation>,
    pub uses: Uses,
}

impl Operands<'_, '_> {
    pub fn fault<T>(finding: Finding) -> Outcome<T> {
        Status::IllegalAddress.with_finding(finding)
    }

    /// Nothing for the host's own memory, where that is allowed.
    fn allocation(&self, array: &Array, verb: &str) -> Outcome<Option<AllocationId>> {
        let (call, span, Array { name, shape, .. }) = (self.cx.call, array.span(), array);
        let finding = |kind, clause: String| call.finding(kind, format!("{} {verb} its `{name}` {clause}", call.name));
        let user = self.device.streams[self.operation.epoch.stream].ordinal;
        match self.device.memory.near(array.address) {
            None if array.address < NULL_REACH => {
                Self::fault(finding(Kind::OutOfBounds, "through a null pointer".into()))
            }
            None if array.is_on_host => Ok(None),
            None => Self::fault(finding(Kind::HostPointer, "in host memory".into()).help(match *name {
                "alpha" | "beta" | "result" => {
                    "the handle has CUBLAS_POINTER_MODE_DEVICE, so its scalars must be in device memory"
                }
                name if name.ends_with("array") => "a batched routine's array of pointers must be in device memory too",
                _ => "pass a device copy, or use cudaMallocManaged",
            })),
            Some(freed) if freed.is_freed() => Self::fault(
                finding(Kind::UseAfterFree, format!("in {}, which has been freed", freed.name)).about_lifetime(freed),
            ),
            Some(small) if span.start < small.addresses.start || span.end > small.addresses.end => {
                let (needed, room) = (span.end.wrapping_sub(small.addresses.start), small.length());
                let finding = finding(Kind::OutOfBounds, format!("outside {}", small.name)).about(small);
                let note = format!(
                    "it is {shape}, which needs {}, and there are {}",
                    bytes(needed),
                    words::grouped(room as usize)
                );
                Self::fault(
                    finding
                        .note(note)
                        .help("check the sizes, the strides and the element's type against the allocation"),
                )
            }
            Some(far) if !self.device.ordinals.can_reach(user, far) => Self::fault(
                finding(Kind::WrongDevice, format!("on {user}, and {} is on {}", far.name, far.ordinal)).about(far),
            ),
            Some(allocation) => self
                .device
                .require_machine_bytes(array.count().saturating_mul(4 * size_of::<Number>() as u64))
                .map(|()| Some(allocation.id)),
        }
    }

    fn require_host_room(&mut self, array: &Array, verb: Verb) -> Outcome {
        match self.device.valid_end_on_host(self.cx, &array.span(), verb, None)? == array.span().end {
            true => Ok(()),
            false => Err(Failure::Status(Status::IllegalAddress, crate::model::Cause::HostOverrun)),
        }
    }

    fn announce(&mut self, id: AllocationId, array: &Array, touch: Touch, addresses: &Ranges) -> Outcome {
        self.device.moved_bytes += array.count() * array.element.bytes();
        self.device.announce_access(self.cx, self.operation, id, touch, addresses)?;
        let allocation = &self.device.memory[id];
        self.device.announce(
            self.cx,
            Event::Computed { allocation, end: array.span().end - allocation.origin, writes: touch == Touch::Write },
        )
    }

    fn load_bytes(&mut self, array: &Array) -> Outcome<Vec<u8>> {
        let Some(id) = self.allocation(array, "reads")? else {
            self.require_host_room(array, Verb::Reads)?;
            self.uses.read(array, array.addresses());
            return Ok(self.cx.host.read(array.span())?);
        };
        let contents = self.device.memory.load(self.cx.host, id, &array.span())?;
        let tag = |place: Range<usize>| Some((place.start, Tag(*contents.tags[place].iter().max()?)));
        let mut tags = array.places().take_while(|_| !contents.tags.is_empty()).flatten().filter_map(tag);
        if let Some((at, tag)) = tags.find(|&(_, tag)| tag == Tag::UNWRITTEN || tag.cause() == Some(Cause::Unwritten)) {
            let (call, allocation, address) = (self.cx.call, &self.device.memory[id], array.address + at as u64);
            let element =
                format!("element {} of {}", (address - allocation.origin) / array.element.bytes(), allocation.name);
            let finding = match self.device.memory.simulator.explain(tag, &element, true) {
                Some(finding) => finding.at(call.site.context(format!("{} reads it here", call.name))),
                None => {
                    let message = format!("{} reads a part of {} that nothing has written", call.name, allocation.name);
                    let finding = call.finding(Kind::UninitializedRead, message).near_address(address);
                    let finding =
                        finding.note(format!("its `{}` is {}; the first is {element}", array.name, array.shape));
                    if array.name == "C" || array.name == "y" {
                        finding.help("a result is read too, unless `beta` is 0")
                    } else {
                        finding
                    }
                }
            };
            self.device.announce(self.cx, Event::Found(&finding))?;
        }
        let addresses = array.addresses();
        self.announce(id, array, Touch::Read, &addresses)?;
        self.uses.read(array, addresses);
        Ok(contents.values)
    }

    /// The elements outside its part are 0.
    pub fn load(&mut self, array: &Array) -> Outcome<Vec<Number>> {
        if array.count() == 0 {
            return Ok(Vec::new());
        }
        let bytes = self.load_bytes(array)?;
        Ok(array
            .places()
            .map(|place| place.map_or(Number::ZERO, |place| array.element.decode(&bytes[place])))
            .collect())
    }

    /// A vector is one column.
    pub fn matrix(&mut self, array: &Array) -> Outcome<Matrix> {
        let [rows, columns] = [0, 1].map(|axis| array.axes.get(axis).map_or(1, |&(size, _)| size as usize));
        Ok(Matrix::from_vec(rows, columns, self.load(array)?))
    }

    pub fn pointers(&mut self, name: &'static str, address: u64, count: u64) -> Outcome<Vec<u64>> {
        let bytes = self.load_bytes(&Array::flat(name, address, Element::F64, count))?;
        Ok(bytes.as_chunks().0.iter().map(|&pointer| u64::from_le_bytes(pointer)).collect())
    }

    /// Says whether it can be written, before its values are computed.
    pub fn require_room(&self, array: &Array) -> Outcome {
        if array.count() == 0 { Ok(()) } else { self.allocation(array, "writes").map(drop) }
    }

    pub fn store(&mut self, array: &Array, values: &[Number]) -> Outcome {
        if array.count() == 0 {
            return Ok(());
        }
        let id = self.allocation(array, "writes")?;
        if id.is_none() {
            self.require_host_room(array, Verb::Writes)?;
        }
        let (mut bytes, mut written, addresses) = (vec![0; array.span().count()], 0, array.addresses());
        for (place, value) in array.places().zip(values).filter_map(|(place, value)| Some((place?, *value))) {
            array.element.encode(value, &mut bytes[place]);
            written += array.element.bytes();
        }
        self.uses.write(array, &addresses, written);
        for run in addresses.runs() {
            let values = &bytes[(run.start - array.address) as usize..(run.end - array.address) as usize];
            match id {
                Some(id) => self.device.memory.store(self.cx.host, id, run.start, values, &[])?,
                None => self.cx.host.write(run.start, values)?,
            }
        }
        id.map_or(Ok(()), |id| self.announce(id, array, Touch::Write, &addresses))
    }

    /// For an input that the routine uses as scratch space. It is left undefined.
    pub fn spoil(&mut self, array: &Array, clause: &str, help: &'static str) -> Outcome {
        let (Some(id), Some(at)) = (self.allocation(array, "writes")?, self.cx.call.site.line()) else { return Ok(()) };
        let (allocation, addresses) = (&self.device.memory[id], array.addresses());
        // Pinned memory is the host's, and has no tags.
        if allocation.kind.is_pinned() {
            return Ok(());
        }
        let (name, call) = (allocation.name.clone(), &self.cx.call.name);
        let tag = self.device.memory.simulator.tag_for_scratch(at, format!("{call} {clause} {name}"), name, help);
        for run in addresses.runs() {
            let values = FRESH_WORD.to_le_bytes().repeat((run.end - run.start) as usize / 4);
            self.device.memory.store(self.cx.host, id, run.start, &values, &vec![tag.0; values.len()])?;
        }
        self.device.announce_access(self.cx, self.operation, id, Touch::Write, &addresses)
    }
}
