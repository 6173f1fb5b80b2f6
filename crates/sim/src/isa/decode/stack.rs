//! `alloca`, `stacksave` and `stackrestore`. A function that has them gets a fixed room for them in its frame.

use warpcheck_ptx::{Operand, Type};

use super::builder::Builder;
use super::spelling::Spelling;
use super::{Decoded, exactly, malformed};
use crate::isa::program::{Action, Flow, Register, Source, lanewise};

/// A GPU gives a thread 1 KiB unless the program asks for more.
pub const ROOM_BYTES: u32 = 16 << 10;

/// Local addresses in registers. The stack grows down from the room's end.
#[derive(Clone, Copy)]
pub struct Stack {
    pub bottom: Register,
    pub pointer: Register,
}

pub fn is_needed_by(spelling: &str) -> bool {
    ["alloca.", "stacksave.", "stackrestore."].iter().any(|opcode| spelling.starts_with(opcode))
}

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    let ty = spelling.ty_of(&[Type::U64])?;
    let Stack { bottom, pointer } = builder.stack.ok_or_else(|| malformed("it has no type"))?;
    let (destination, bytes, alignment) = match (spelling.opcode, operands) {
        ("stackrestore", _) => {
            return builder.source(&exactly::<1>(operands)?[0], ty).map(|saved| builder.copy(pointer, saved, 64));
        }
        ("stacksave", [destination]) => (destination, &Operand::Int(0), 1),
        ("alloca", [destination, bytes]) => (destination, bytes, 8),
        ("alloca", [destination, bytes, Operand::Int(alignment @ 1..)]) => (destination, bytes, *alignment as u64),
        _ => return Err(malformed("its operands do not fit")),
    };
    let (top, bytes) = (Source::Register(pointer), builder.source(bytes, ty)?);
    let lower = lanewise(move |top, bytes, _, _| top.saturating_sub(bytes) / alignment * alignment);
    builder.compute(pointer, &[top, bytes], 64, Flow::All, lower);
    let is_full = builder.temporary();
    builder.compute(
        is_full,
        &[top, Source::Register(bottom)],
        1,
        Flow::All,
        lanewise(|top, bottom, _, _| (top < bottom).into()),
    );
    builder.emit_if(is_full, Action::Unavailable("more than 16 KiB from alloca in one function".into()));
    builder.destination(destination).map(|destination| builder.copy(destination, top, 64))
}
