//! Texture fetches, and loads and stores through surfaces.

use super::builder::Builder;
use super::spelling::Spelling;
use super::{Decoded, Refusal, exactly, malformed, memory};
use crate::engine::cpu::program::{Action, Address, Fetch, Outside, Source, Strength, Texel};
use crate::ptx::{Operand, Type};

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let rank = spelling.choice(&[("1d", 1), ("2d", 2), ("3d", 3)]).ok_or(Refusal::Unsupported)?;
    // An array has one level of detail, so the choice of level is left out. Other operands are an offset or a depth.
    let level_operands = spelling.choice(&[("level", 1), ("grad", 2)]).unwrap_or(0);
    let operands = &operands[..operands.len().saturating_sub(level_operands)];
    let [first, second] = exactly(operands).map_err(|_| Refusal::Unsupported)?;
    let (place, values) = if spelling.opcode == "sust" { (first, second) } else { (second, first) };
    let (length, ty) = (spelling.vector_length(), spelling.ty()?);
    let values = Builder::vector(values, length)?;

    if spelling.opcode == "tex" {
        let coordinate_type = spelling.ty_of(&[Type::F32, Type::S32])?;
        if length != 4 || !matches!(ty, Type::F32 | Type::S32 | Type::U32) {
            return Err(Refusal::Unsupported);
        }
        let (texture, coordinates) = handle_and_coordinates(builder, place, rank, coordinate_type)?;
        let destinations = values.iter().map(|value| builder.destination(value)).collect::<Decoded<_>>()?;
        builder.emit(Action::Fetch(
            Fetch { texture, coordinates, has_integer_coordinates: coordinate_type == Type::S32, destinations }.into(),
        ));
        return Ok(());
    }

    spelling.require("b")?;
    spelling.drop_cache_hints();
    let outside = spelling
        .choice(&[("trap", Outside::Trap), ("clamp", Outside::Clamp), ("zero", Outside::Zero)])
        .unwrap_or(Outside::Trap);
    let ((surface, coordinates), destination) =
        (handle_and_coordinates(builder, place, rank, Type::S32)?, builder.temporary());
    builder.emit(Action::LocateTexel(
        Texel { surface, coordinates, bytes: ty.bytes() * length as u32, outside, destination }.into(),
    ));
    let address = Address { space: None, base: Source::Register(destination), offset: 0 };
    memory::transfer(builder, address, values, ty, Strength::Weak, spelling.opcode == "sust")
}

fn handle_and_coordinates(
    builder: &mut Builder<'_, '_>,
    place: &Operand,
    rank: usize,
    ty: Type,
) -> Decoded<(Source, Vec<Source>)> {
    let Operand::Address(parts) = place else { return Err(malformed("a handle and coordinates are needed")) };
    let [handle, coordinates] = exactly(parts).map_err(|_| Refusal::Unsupported)?;
    // Three coordinates come as a vector of four.
    let coordinates = &Builder::vector(coordinates, rank.next_power_of_two())?[..rank];
    Ok((builder.source(handle, Type::U64)?, builder.sources(coordinates, &[ty; 3][..rank])?))
}
