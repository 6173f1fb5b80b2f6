//! The `guards` witness: poison in and around each buffer.
//!
//! Without poison, a kernel that writes nothing could pass on an earlier trial's results, and a write past the end
//! would land unseen in a neighbour.

use warpcheck_diagnostics::{Finding, Kind, Witness, words};

use crate::array::Poison;
use crate::engine::{Device, Rows, Stop};
use crate::plan::Buffer;

const BAND_BYTES: usize = 64 << 10;

/// A variable of the compiled code or a struct's field has a fixed place, with no room for guard bands.
fn band_bytes(device: &dyn Device, buffer: &Buffer) -> usize {
    if buffer.symbol.is_some() || buffer.within.is_some() || device.checks_bounds() { 0 } else { BAND_BYTES }
}

pub fn allocate(device: &mut dyn Device, buffer: &Buffer, poison: Poison, has_fill: bool) -> Result<u64, Stop> {
    let band = band_bytes(device, buffer);
    let address = device.allocate(buffer, band)?;
    let is_all_overwritten = has_fill && band == 0 && buffer.allocated_bytes() == buffer.ty.bytes();
    // A variable has its own initial value, so it is not poisoned.
    if buffer.symbol.is_none() && !is_all_overwritten {
        device.poison(address - band as u64, buffer.allocated_bytes() + 2 * band, poison.byte(buffer.ty.element))?;
    }
    Ok(address)
}

pub fn inspect(
    device: &mut dyn Device,
    buffer: &Buffer,
    address: u64,
    poison: Poison,
) -> Result<Option<Finding>, Stop> {
    let (element, mut band) = (buffer.ty.element, vec![0; band_bytes(device, buffer)]);
    let mut overwritten = Vec::new();
    for start in [buffer.allocated_bytes() as i64, -(band.len() as i64)] {
        if !band.is_empty() {
            device.read(Rows::contiguous(address.wrapping_add_signed(start)), &mut band)?;
        }
        if band.iter().fold(0, |any, byte| any | byte ^ poison.byte(element)) == 0 {
            continue;
        }
        let changed = band
            .chunks(element.size())
            .enumerate()
            .filter(|(_, bytes)| bytes.iter().any(|&byte| byte != poison.byte(element)));
        overwritten.extend(changed.map(|(index, _)| start + (index * element.size()) as i64));
    }
    Ok(overwritten.first().map(|&first| {
        let message =
            format!("a kernel wrote {} outside `{}`", words::count(overwritten.len(), "element"), buffer.name);
        Finding::new(Witness::Guards, Kind::OutOfBounds, message)
            .about_object(&buffer.name)
            .note(format!("the first is {}", buffer.describe(first)))
    }))
}
