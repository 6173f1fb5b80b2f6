//! `atom` and `red`.

use warpcheck_ptx::{Operand, Space, Type};

use super::builder::Builder;
use super::spelling::Spelling;
use super::{Decoded, Refusal, wrong_count};
use crate::isa::combine;
use crate::isa::float::Format;
use crate::isa::program::*;

pub fn decode(
    builder: &mut Builder<'_, '_>,
    spelling: &mut Spelling<'_>,
    operands: &[Operand],
    space: Option<Space>,
    semantics: Semantics,
) -> Decoded {
    let operation = spelling.one_of(&["add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"]);
    let operation = operation.ok_or(Refusal::Unsupported)?;
    let (results, values) = (usize::from(spelling.opcode == "atom"), 1 + usize::from(operation == "cas"));
    if operands.len() != results + 1 + values {
        return Err(wrong_count(results + 1 + values, operands.len()));
    }
    let (result, values) = (operands[..results].first(), &operands[results + 1..]);
    let (length, is_wide) = (if spelling.take("v8") { 8 } else { spelling.vector_length() }, spelling.take("b128"));
    let ty = if is_wide { Type::B64 } else { spelling.ty()? };
    spelling.take("noftz");
    let (address, float) = (builder.address(&operands[results], space)?, Format::of(ty));
    let atomic = |address, sources: &[Source], destination| -> Decoded<Atomic> {
        Ok(Atomic {
            address,
            bytes: ty.bytes(),
            semantics,
            operands: [sources[0], sources.get(1).copied().unwrap_or(ZERO)],
            combine: combine::of(operation, ty).ok_or(Refusal::Unsupported)?,
            destination,
            kind: match operation {
                "exch" => AtomicKind::Exchange,
                "cas" => AtomicKind::CompareAndSwap,
                "min" | "max" => AtomicKind::Extremum,
                _ => AtomicKind::Other,
            },
            commutes: operation == "add" && float.is_none() && ty.bytes() == 4,
            float_sum: float.filter(|_| operation == "add"),
            upper: None,
        })
    };
    if is_wide {
        let result = result.filter(|_| matches!(operation, "exch" | "cas")).ok_or(Refusal::Unsupported)?;
        let [low, high] = builder.halves(result)?;
        let halves = values.iter().map(|value| builder.halves(value)).collect::<Decoded<Vec<_>>>()?;
        let half = |which: usize| [0, halves.len() - 1].map(|at| Source::Register(halves[at][which]));
        let whole = Atomic { bytes: 16, upper: Some((half(1), high)), ..atomic(address, &half(0), Some(low))? };
        builder.emit(Action::Atomic(whole.into()));
    } else if length == 1 {
        let sources = builder.sources(values, &[ty; 2][..values.len()])?;
        let destination = result.map(|result| builder.destination(result)).transpose()?;
        builder.emit(Action::Atomic(atomic(address, &sources, destination)?.into()));
    } else {
        // Each element is an atomic of its own. The results may go to the registers that the later ones need.
        let sources = builder.sources(Builder::vector(&values[0], length)?, &vec![ty; length])?;
        let sources: Vec<_> = sources.into_iter().map(|source| builder.keep(source, 8 * ty.bytes())).collect();
        let results = result.map(|result| Builder::vector(result, length)).transpose()?.unwrap_or_default();
        for (position, source) in sources.into_iter().enumerate() {
            let element =
                Address { offset: address.offset.wrapping_add(position as i64 * i64::from(ty.bytes())), ..address };
            let destination = results.get(position).map(|result| builder.destination(result)).transpose()?;
            builder.emit(Action::Atomic(atomic(element, &[source], destination)?.into()));
        }
    }
    Ok(())
}
