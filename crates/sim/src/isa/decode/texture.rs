//! Texture fetches, and loads and stores through surfaces.

use warpcheck_ptx::{Operand, Type};

use super::builder::Builder;
use super::spelling::Spelling;
use super::{Decoded, Refusal, exactly, malformed, memory};
use crate::isa::program::{Action, Address, Fetch, Outside, Place, Proxy, Semantics, Source, Texel, ZERO};

#[derive(Clone, Copy)]
struct Geometry {
    rank: usize,
    /// A layer's number comes before the coordinates.
    is_layered: bool,
    is_cube: bool,
}

const GEOMETRIES: [(&str, Geometry); 7] = {
    const fn of(rank: usize, is_layered: bool, is_cube: bool) -> Geometry {
        Geometry { rank, is_layered, is_cube }
    }
    [
        ("1d", of(1, false, false)),
        ("2d", of(2, false, false)),
        ("3d", of(3, false, false)),
        ("a1d", of(1, true, false)),
        ("a2d", of(2, true, false)),
        ("cube", of(3, false, true)),
        ("acube", of(3, true, true)),
    ]
};

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let geometry = spelling.choice(&GEOMETRIES).ok_or(Refusal::Unsupported)?;
    // An array has one level of detail, so the choice of level is left out. Other operands are an offset or a depth.
    let level_operands = spelling.choice(&[("level", 1), ("grad", 2)]).unwrap_or(0);
    let operands = &operands[..operands.len().saturating_sub(level_operands)];
    let [first, second] = exactly(operands).map_err(|_| Refusal::Unsupported)?;
    let (place, values) = if spelling.opcode == "sust" { (first, second) } else { (second, first) };
    let (length, ty) = (spelling.vector_length(), spelling.ty()?);
    let values = Builder::vector(values, length)?;

    if matches!(spelling.opcode, "tex" | "tld4") {
        let gathered = spelling.choice(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)]);
        if gathered.is_some() != (spelling.opcode == "tld4") || gathered.is_some() && geometry.rank != 2 {
            return Err(Refusal::Unsupported);
        }
        let coordinate_type = spelling.ty_of(&[Type::F32, Type::S32])?;
        if length != 4 || !matches!(ty, Type::F32 | Type::S32 | Type::U32) {
            return Err(Refusal::Unsupported);
        }
        let place = self::place(builder, place, geometry, coordinate_type)?;
        let destinations = values.iter().map(|value| builder.destination(value)).collect::<Decoded<_>>()?;
        builder.emit(Action::Fetch(
            Fetch {
                place,
                gathered,
                wants_floats: ty == Type::F32,
                has_integer_coordinates: coordinate_type == Type::S32,
                destinations,
            }
            .into(),
        ));
        return Ok(());
    }

    spelling.require("b")?;
    spelling.drop_cache_hints();
    let outside = spelling
        .choice(&[("trap", Outside::Trap), ("clamp", Outside::Clamp), ("zero", Outside::Zero)])
        .unwrap_or(Outside::Trap);
    let (place, destination) = (self::place(builder, place, geometry, Type::S32)?, builder.temporary());
    builder.emit(Action::LocateTexel(Texel { place, bytes: ty.bytes() * length as u32, outside, destination }.into()));
    let address = Address { space: None, base: Source::Register(destination), offset: 0, provenance: ZERO };
    memory::transfer(
        builder,
        address,
        values,
        ty,
        Semantics { proxy: Proxy::Surface, ..Semantics::default() },
        spelling.opcode == "sust",
    )
}

pub fn query(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let axis = spelling.choice(&[("width", 0), ("height", 1), ("depth", 2)]).ok_or(Refusal::Unsupported)?;
    let ([destination, handle], _) = (exactly(operands)?, spelling.ty_of(&[Type::B32])?);
    let (handle, destination) = (builder.address(handle, None)?.base, builder.destination(destination)?);
    builder.emit(Action::QueryExtent { handle, axis, is_surface: spelling.opcode == "suq", destination });
    Ok(())
}

fn place(builder: &mut Builder<'_, '_>, place: &Operand, geometry: Geometry, ty: Type) -> Decoded<Place> {
    let Geometry { rank, is_layered, is_cube } = geometry;
    let Operand::Address(parts) = place else { return Err(malformed("a handle and coordinates are needed")) };
    let [handle, vector] = exactly(parts).map_err(|_| Refusal::Unsupported)?;
    // Three values come as a vector of four.
    let first = usize::from(is_layered);
    let vector = Builder::vector(vector, (first + rank).next_power_of_two())?;
    Ok(Place {
        handle: builder.source(handle, Type::U64)?,
        coordinates: builder.sources(&vector[first..first + rank], &[ty; 3][..rank])?,
        layer: if is_layered { builder.source(&vector[0], Type::U32)? } else { ZERO },
        is_cube,
    })
}
