//! The operations on an mbarrier.

use warpcheck_ptx::{Operand, Type};

use super::builder::Builder;
use super::spelling::Spelling;
use super::{Decoded, Refusal, malformed};
use crate::isa::program::{Action, Flow, MbarrierKind, MbarrierOp, Scope, ZERO, lanewise};

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    use MbarrierKind::*;
    if spelling.take("pending_count") {
        return builder.apply(
            operands,
            &[spelling.ty_of(&[Type::B64])?],
            32,
            Flow::All,
            lanewise(|token, _, _, _| token >> 32),
        );
    }
    let kinds = [
        ("init", Init),
        ("inval", Invalidate),
        ("arrive", Arrive { drops: false }),
        ("arrive_drop", Arrive { drops: true }),
        ("expect_tx", ExpectTransactions),
        ("complete_tx", CompleteTransactions),
    ];
    let wait = spelling.one_of(&["test_wait", "try_wait"]).map(|_| Wait { by_parity: spelling.take("parity") });
    let kind = wait.or_else(|| spelling.choice(&kinds)).ok_or(Refusal::Unsupported)?;
    let (space, _) = (spelling.space(), spelling.ty_of(&[Type::B64])?);
    let is_relaxed = spelling.one_of(&["release", "acquire", "relaxed"]) == Some("relaxed");
    let scope = spelling.scope().unwrap_or(Scope::Block);

    let (result, barrier, operand) = match (kind, operands) {
        (Invalidate, [barrier]) => (None, barrier, &Operand::Int(0)),
        (Init | ExpectTransactions | CompleteTransactions, [barrier, count]) => (None, barrier, count),
        (Arrive { .. }, [result, barrier]) => (Some(result), barrier, &Operand::Int(1)),
        (Arrive { .. }, [result, barrier, count]) => (Some(result), barrier, count),
        // The operand after the phase is only a hint of how long to sleep.
        (Wait { .. }, [result, barrier, phase] | [result, barrier, phase, _]) => (Some(result), barrier, phase),
        _ => return Err(malformed("its operands do not fit")),
    };
    let (address, mut operand) = (builder.address(barrier, space)?, builder.source(operand, Type::B64)?);
    if matches!(kind, Arrive { .. }) && !spelling.take("noComplete") && spelling.take("expect_tx") {
        let bytes = std::mem::replace(&mut operand, builder.linker.constant(1));
        let expect =
            MbarrierOp { address, kind: ExpectTransactions, operand: bytes, destination: None, is_relaxed, scope };
        builder.emit(Action::Mbarrier(expect.into()));
    }
    let destination = result.map(|result| builder.destination(result)).transpose()?;
    builder.emit(Action::Mbarrier(MbarrierOp { address, kind, operand, destination, is_relaxed, scope }.into()));
    Ok(())
}

/// `cp.async.mbarrier.arrive`. Without `.noinc` it also adds to the pending count, so it does not count as an arrival.
pub fn arrive_after_copies(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, barrier: &Operand) -> Decoded {
    spelling.require("arrive").and(spelling.ty_of(&[Type::B64]))?;
    let address = builder.address(barrier, spelling.space())?;
    let operand = if spelling.take("noinc") { builder.linker.constant(1) } else { ZERO };
    let op = MbarrierOp {
        address,
        kind: MbarrierKind::ArriveAfterCopies,
        operand,
        destination: None,
        is_relaxed: true,
        scope: Scope::Block,
    };
    builder.emit(Action::Mbarrier(op.into()));
    Ok(())
}
