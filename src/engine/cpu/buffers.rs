//! A case's buffers and textures in the simulator's memory.

use warpcheck_diagnostics::Finding;
use warpcheck_sim::{self as sim, AllocationId, ChannelType, Layout, Sampler, Simulator};

use crate::array::{ArrayType, Element, ElementSet};
use crate::case::{AddressMode, Filter};
use crate::engine::{Rows, Stop};
use crate::plan::{Buffer, Texture};

#[derive(Default)]
pub struct Buffers {
    /// Every buffer, and the texels of every texture, since a kernel can write those of a surface.
    all: Vec<(AllocationId, Buffer)>,
    texel_addresses: Vec<u64>,
}

impl Buffers {
    pub fn allocate(&mut self, simulator: &mut Simulator, buffer: &Buffer) -> Result<AllocationId, Stop> {
        let (name, length) = (format!("`{}`", buffer.name), buffer.allocated_bytes() as u64);
        let variable =
            buffer.symbol.as_ref().and_then(|symbol| simulator.variable(simulator.module_with(symbol)?, symbol));
        let id = match variable {
            Some(id) => id,
            None => {
                let id = simulator.allocate(length, name.clone()).map_err(|stop| super::convert(stop, false))?;
                simulator.poison(id, 0..length, sim::GARBAGE);
                id
            }
        };
        if buffer.tracks_reads {
            simulator.track_reads(id, buffer.ty.element.size() as u32);
        }
        let layout = buffer.clone();
        simulator.label_array(id, name, Box::new(move |offset| layout.describe(offset)));
        self.all.push((id, buffer.clone()));
        Ok(id)
    }

    /// Returns the handle that kernels take.
    pub fn create_texture(&mut self, simulator: &mut Simulator, texture: &Texture) -> Result<u64, Stop> {
        let shape =
            texture.extent.iter().rev().copied().chain((texture.channels > 1).then_some(texture.channels)).collect();
        let texels = Buffer::new(&texture.name, ArrayType { element: texture.element, shape });
        let address = self.allocate(simulator, &texels).map(|id| simulator.addresses(id).start)?;
        self.texel_addresses.push(address);
        let mode = match texture.sampling.address {
            AddressMode::Clamp => sim::AddressMode::Clamp,
            AddressMode::Wrap => sim::AddressMode::Wrap,
            AddressMode::Mirror => sim::AddressMode::Mirror,
            AddressMode::Border => sim::AddressMode::Border,
        };
        Ok(simulator.add_sampler(Sampler {
            name: format!("`{}`", texture.name),
            address,
            pitch: (texture.extent[0] * texture.channels * texture.element.size()) as u64,
            element: channel_type(texture.element)?,
            channels: texture.channels,
            extent: texture.extent.iter().map(|&extent| extent as u64).collect(),
            layout: Layout::Plain,
            filter: match texture.sampling.filter {
                Filter::Point => sim::Filter::Point,
                Filter::Linear => sim::Filter::Linear,
            },
            modes: [mode; 3],
            is_normalized: texture.sampling.normalized,
            reads_as_float: false,
            border: [0; 4],
            is_surface: texture.is_surface,
        }))
    }

    pub fn texels(&self, texture: usize) -> Rows {
        Rows::contiguous(self.texel_addresses[texture])
    }

    /// Findings for the unwritten and non-finite values that kernels have stored in results. Each is reported once.
    pub fn tainted_results(&mut self, simulator: &mut Simulator) -> Vec<Finding> {
        let mut findings = Vec::new();
        self.all.sort_by_key(|&(id, _)| id);
        for (id, buffer) in self.all.iter().filter(|(_, buffer)| !buffer.is_scratch) {
            let mut seen = [[false; 2]; 256];
            for (offset, tag) in simulator.tainted_bytes(*id) {
                let Some((element, start)) = buffer.result_at(offset as usize) else { continue };
                let (start, mut bits) = (start as u64, [0; 8]);
                simulator.read(*id, start, &mut bits[..element.size()]);
                let is_finite = element.decode(u64::from_le_bytes(bits)).as_f64().is_finite();
                if !std::mem::replace(&mut seen[usize::from(tag.0)][usize::from(is_finite)], true) {
                    findings.extend(simulator.explain(tag, &buffer.describe(start as i64), is_finite));
                }
            }
        }
        findings.retain(|finding| simulator.is_new(finding));
        findings
    }
}

fn channel_type(element: Element) -> Result<ChannelType, Stop> {
    Ok(match element {
        Element::I8 => ChannelType::I8,
        Element::I16 => ChannelType::I16,
        Element::I32 => ChannelType::I32,
        Element::U8 => ChannelType::U8,
        Element::U16 => ChannelType::U16,
        Element::U32 => ChannelType::U32,
        Element::F16 => ChannelType::F16,
        Element::F32 => ChannelType::F32,
        other => return Err(Stop::Unable(format!("a texture cannot hold {other}"))),
    })
}

/// The allocation at an address, and the offset into it.
fn locate(simulator: &Simulator, address: u64) -> Result<(AllocationId, u64), Stop> {
    let id = simulator.near(address).ok_or_else(|| Stop::Unable("a buffer has gone missing".into()))?;
    Ok((id, address - simulator.addresses(id).start))
}

/// How many of `length` bytes lie together in memory.
fn run_length(rows: Rows, length: usize) -> usize {
    if rows.pitch == rows.row_bytes { length } else { rows.row_bytes }
}

pub fn poison(simulator: &mut Simulator, rows: Rows, length: usize, byte: u8) -> Result<(), Stop> {
    let ((id, offset), run) = (locate(simulator, rows.address)?, run_length(rows, length));
    for offset in (offset..).step_by(rows.pitch).take(length / run) {
        simulator.poison(id, offset..offset + run as u64, byte);
    }
    Ok(())
}

pub fn unread(simulator: &Simulator, buffer: &Buffer, address: u64) -> Option<ElementSet> {
    let (id, offset) = locate(simulator, address).ok()?;
    let reads = simulator.reads(id).filter(|reads| !reads.is_complete())?;
    let (mut unread, size) = (ElementSet::none(buffer.ty.len()), buffer.ty.element.size() as u64);
    let rows = (offset..).step_by(buffer.pitch).take(buffer.rows());
    let starts = rows.flat_map(|row| (row..row + buffer.row_bytes() as u64).step_by(size as usize));
    starts
        .enumerate()
        .filter(|&(_, start)| !reads.has_any(start..start + size))
        .for_each(|(index, _)| unread.set(index));
    unread.last().map(|_| unread)
}

pub fn write(simulator: &mut Simulator, rows: Rows, bytes: &[u8]) -> Result<(), Stop> {
    let (id, offset) = locate(simulator, rows.address)?;
    for (row, offset) in bytes.chunks(run_length(rows, bytes.len())).zip((offset..).step_by(rows.pitch)) {
        simulator.store(id, offset, row, &[]);
    }
    Ok(())
}

pub fn read(simulator: &Simulator, rows: Rows, bytes: &mut [u8]) -> Result<(), Stop> {
    let ((id, offset), run) = (locate(simulator, rows.address)?, run_length(rows, bytes.len()));
    for (row, offset) in bytes.chunks_mut(run).zip((offset..).step_by(rows.pitch)) {
        simulator.read(id, offset, row);
    }
    Ok(())
}
