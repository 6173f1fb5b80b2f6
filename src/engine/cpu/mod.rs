//! The CPU engine: it executes the compiler's PTX, a warp at a time, watched by checkers.

mod address;
mod block;
mod checkers;
mod decode;
mod execute;
mod float;
mod heap;
mod image;
mod lanes;
mod launch;
mod memory;
mod order;
mod program;
mod results;
mod run;
mod schedule;
mod taint;
mod texture;
mod warp;

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::rc::Rc;

use self::heap::Heap;
use self::image::Image;
use self::memory::{Allocation, Label, Memory};
use self::run::Kernel;
use self::taint::Origins;
use super::{Allowance, Device, Notice, Rows, Stop};
use crate::array::ArrayType;
use crate::case::{self, Arch};
use crate::finding::{Finding, Kind, Location};
use crate::plan::{Buffer, Code, Launch, Texture};
use crate::ptx;
use crate::witness::Witness;

/// What the engine builds for, unless a case requires more.
pub const ARCH: Arch = Arch(80);

/// The size of the GPU that it stands in for, which decides how many blocks can wait for each other.
const PROCESSORS: u32 = 132;
const WARPS_PER_PROCESSOR: u32 = 64;

/// What a trial's kernels print beyond this is dropped, as it is when a GPU's buffer fills.
const PRINT_LIMIT: usize = 1 << 20;

type Lines = Vec<(String, u32)>;

/// One trial's state.
#[derive(Default)]
pub struct Cpu {
    image: Option<Rc<Image>>,
    is_prebuilt: bool,
    kernels: HashMap<String, Rc<Kernel>>,
    memory: Memory,
    heap: Heap,
    textures: Vec<(Texture, usize)>,
    origins: Origins,
    /// What is left of it.
    allowance: Allowance,
    launches: u64,
    printed_bytes: usize,
    notices: Vec<Notice>,
    /// Rounds and launches repeat their faults, and only the first is told.
    told: HashSet<(Kind, String, Lines)>,
}

impl Cpu {
    fn allocation(&self, address: u64) -> Result<(&Allocation, usize), Stop> {
        let allocation = self.memory.near(address).map(|index| &self.memory.allocations[index]);
        allocation
            .map(|allocation| (allocation, (address - allocation.start) as usize))
            .ok_or_else(|| Stop::Unable("a buffer has gone missing".into()))
    }

    fn tell(&mut self, notice: Notice) {
        let Finding { kind, message, locations, .. } = &notice.finding;
        let identity = (*kind, message.clone(), locations.iter().map(|at| (at.file.clone(), at.line)).collect());
        if self.told.insert(identity) {
            self.notices.push(notice);
        }
    }

    fn print(&mut self, text: &str) {
        let kept = &text[..text.floor_char_boundary(PRINT_LIMIT - self.printed_bytes)];
        self.printed_bytes = if kept.len() < text.len() { PRINT_LIMIT } else { self.printed_bytes + kept.len() };
        let _the_parent_may_be_gone =
            std::io::stdout().write_all(kept.as_bytes()).and_then(|()| std::io::stdout().flush());
    }

    /// A compiler's own PTX is valid, so with it the fault is the engine's.
    fn malformed(&self, problem: &str, at: Location) -> Stop {
        match self.is_prebuilt {
            true => Finding::new(Witness::Compiler, Kind::CompileError, format!("the PTX is malformed: {problem}"))
                .at([at])
                .into(),
            false => {
                Stop::Unable(format!("the CPU engine cannot read line {} of the compiler's PTX: {problem}", at.line))
            }
        }
    }
}

impl Device for Cpu {
    fn load(&mut self, code: &Code, allowance: Allowance) -> Result<(), Stop> {
        *self = Cpu { allowance, is_prebuilt: code.is_prebuilt, ..Cpu::default() };
        let text = std::fs::read(&code.ptx)
            .map_err(|cause| Stop::Unable(format!("cannot read the compiled code: {cause}")))?;
        let image = ptx::parse(&String::from_utf8_lossy(&text))
            .and_then(|module| Image::load(module, code.ptx.clone(), &mut self.memory));
        self.image =
            Some(image.map_err(|error| self.malformed(&error.message, Location::new(&code.ptx, error.line)))?.into());
        Ok(())
    }

    fn checks_bounds(&self) -> bool {
        true
    }

    fn allocate(&mut self, buffer: &Buffer, _margin: usize) -> Result<u64, Stop> {
        let variable =
            buffer.symbol.as_ref().and_then(|symbol| self.memory.near(*self.image.as_ref()?.addresses.get(symbol)?));
        let label = || Label::Buffer(buffer.clone());
        let index = variable.unwrap_or_else(|| self.memory.allocate(buffer.allocated_bytes() as u64, label()));
        self.memory.allocations[index].label = label();
        Ok(self.memory.allocations[index].start)
    }

    fn poison(&mut self, address: u64, length: usize, byte: u8) -> Result<(), Stop> {
        self.allocation(address).map(|(allocation, offset)| allocation.bytes.forget(offset, length, Some(byte)))
    }

    fn write(&mut self, rows: Rows, bytes: &[u8]) -> Result<(), Stop> {
        let (allocation, offset) = self.allocation(rows.address)?;
        let row_bytes = if rows.pitch == rows.row_bytes { bytes.len() } else { rows.row_bytes };
        bytes
            .chunks(row_bytes)
            .enumerate()
            .for_each(|(row, bytes)| allocation.bytes.write(offset + row * rows.pitch, bytes));
        Ok(())
    }

    fn read(&mut self, rows: Rows, bytes: &mut [u8]) -> Result<(), Stop> {
        let (allocation, offset) = self.allocation(rows.address)?;
        let row_bytes = if rows.pitch == rows.row_bytes { bytes.len() } else { rows.row_bytes };
        bytes
            .chunks_mut(row_bytes)
            .enumerate()
            .for_each(|(row, bytes)| allocation.bytes.read(offset + row * rows.pitch, bytes));
        Ok(())
    }

    fn create_texture(&mut self, texture: &Texture) -> Result<u64, Stop> {
        let shape =
            texture.extent.iter().rev().copied().chain((texture.channels > 1).then_some(texture.channels)).collect();
        let ty = ArrayType { element: texture.element, shape };
        let pitch = ty.columns() * ty.element.size();
        let texels = Buffer {
            name: texture.name.clone(),
            ty,
            memory: case::Memory::Device,
            symbol: None,
            pitch,
            is_scratch: false,
        };
        self.textures
            .push((texture.clone(), self.memory.allocate(texels.allocated_bytes() as u64, Label::Buffer(texels))));
        Ok(texture::FIRST_HANDLE + self.textures.len() as u64 - 1)
    }

    fn write_texture(&mut self, texture: usize, bytes: &[u8]) -> Result<(), Stop> {
        self.write(Rows::contiguous(self.memory.allocations[self.textures[texture].1].start), bytes)
    }

    fn read_texture(&mut self, texture: usize, bytes: &mut [u8]) -> Result<(), Stop> {
        self.read(Rows::contiguous(self.memory.allocations[self.textures[texture].1].start), bytes)
    }

    fn launch(&mut self, launch: &Launch, arguments: &mut [Vec<u8>]) -> Result<(), Stop> {
        self.run(launch, arguments)
    }

    fn inspect_results(&mut self) {
        results::inspect(&self.memory, &self.origins).into_iter().for_each(|notice| self.tell(notice));
    }

    fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    fn release(&mut self) -> Result<(), Stop> {
        *self = Cpu::default();
        Ok(())
    }
}
