//! Branches, calls and the ways in which a thread ends.

use warpcheck_ptx::{Operand, Type, readable_name};

use super::builder::Builder;
use super::linker::named_function;
use super::spelling::Spelling;
use super::{Decoded, Refusal, malformed};
use crate::isa::program::{Action, Builtin, Call, Callee, RuntimeFunction};
use crate::memory::address::CODE;

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    spelling.take("uni");
    let action = match (spelling.opcode, operands) {
        ("bra", [Operand::Name(label, 0)]) => Action::Branch(builder.label(label)?),
        ("brx", [index, Operand::Name(targets, 0)]) if spelling.take("idx") => {
            Action::Switch(builder.source(index, Type::U32)?, builder.targets(targets)?)
        }
        ("call", [Operand::Group(results), callee, rest @ ..]) => call(builder, results, callee, rest)?,
        ("call", [callee, rest @ ..]) => call(builder, &[], callee, rest)?,
        ("ret", []) => Action::Return,
        ("exit", []) => Action::Exit,
        ("trap" | "brkpt", []) => Action::Trap,
        ("pmevent", [_]) => {
            spelling.take("mask");
            return Ok(());
        }
        ("nanosleep", [_]) => return spelling.ty().map(drop),
        _ => return Err(malformed("its operands do not fit")),
    };
    builder.emit(action);
    Ok(())
}

fn call(builder: &mut Builder<'_, '_>, results: &[Operand], callee: &Operand, rest: &[Operand]) -> Decoded<Action> {
    let arguments = if let Some(Operand::Group(arguments)) = rest.first() { &arguments[..] } else { &[] };
    let slots =
        |operands: &[Operand]| operands.iter().map(|operand| builder.slot(operand)).collect::<Decoded<Vec<_>>>();
    let (arguments, results) = (slots(arguments)?, slots(results)?);

    let loaded = builder.linker.loaded;
    let callee = match named_function(loaded, callee).map(|number| (number, &loaded.module.functions[number])) {
        None => {
            builder.linker.calls_through_pointers = true;
            Callee::At(builder.source(callee, Type::U64)?)
        }
        Some((_, function)) if function.is_kernel => return Err(Refusal::Unsupported),
        Some((number, function)) if function.body.is_some() => {
            builder.linker.called.insert(number);
            Callee::At(builder.linker.constant(CODE + number as u64))
        }
        Some((_, function)) => Callee::Builtin(match (&*function.name, arguments.len()) {
            ("vprintf", 2) => Builtin::Printf,
            ("__assertfail", 5) => Builtin::AssertFail,
            ("malloc", 1) => Builtin::Malloc,
            ("free", 1) => Builtin::Free,
            ("cudaGraphSetConditional", 2) => Builtin::SetCondition,
            (name, _) if let Some(function) = runtime_function(name) => Builtin::Runtime(function),
            (name, _) if let Some(name) = name.strip_prefix("__cudaCDP2") => {
                return Ok(Action::Unavailable(format!("calling cuda{name} in a kernel")));
            }
            (name, _) => {
                return Ok(Action::Unavailable(format!("calling the external function `{}`", readable_name(name))));
            }
        }),
    };
    builder.linker.uses_printf |= matches!(callee, Callee::Builtin(Builtin::Printf));
    builder.linker.uses_heap |=
        matches!(callee, Callee::Builtin(Builtin::Malloc | Builtin::Free | Builtin::Runtime(_)));
    builder.linker.launches_children |= matches!(callee, Callee::Builtin(Builtin::Runtime(_)));
    Ok(Action::Call(Call { callee, arguments, results }.into()))
}

fn runtime_function(symbol: &str) -> Option<RuntimeFunction> {
    Some(match symbol.strip_prefix("__cudaCDP2")?.trim_end_matches("_ptsz") {
        "GetParameterBufferV2" => RuntimeFunction::GetParameterBuffer,
        "LaunchDeviceV2" => RuntimeFunction::Launch,
        "GetLastError" => RuntimeFunction::GetLastError,
        "PeekAtLastError" => RuntimeFunction::PeekAtLastError,
        "StreamCreateWithFlags" | "EventCreateWithFlags" => RuntimeFunction::Create,
        "StreamDestroy" | "EventDestroy" => RuntimeFunction::Destroy,
        "EventRecord" | "EventRecordWithFlags" => RuntimeFunction::RecordEvent,
        "StreamWaitEvent" => RuntimeFunction::WaitForEvent,
        "Malloc" => RuntimeFunction::Malloc,
        "Free" => RuntimeFunction::Free,
        _ => return None,
    })
}
