//! The instruction that first makes a NaN or an infinity that reaches or feeds an output.

use warpcheck_diagnostics::{Confidence, Finding, Kind, Witness};

use super::EventContext;
use crate::isa::lanes::{self, Lanes};
use crate::isa::program::{Compute, Floats, Source};
use crate::memory::taint::Origin;

/// The lanes whose result is, or holds, a NaN or an infinity.
#[inline(always)]
pub fn lanes_with_any(floats: &Floats, results: &Lanes) -> u32 {
    let (low, high) = (floats.result.infinity(), floats.result.infinity() << if floats.is_packed { 16 } else { 0 });
    let holds = |bits: u64| bits & low == low || bits & high == high;
    // Adding the lowest bit of an exponent to it carries out only if it is all ones, and this vectorises.
    let carry = |exponent: u64| {
        let sum = results.iter().fold(0, |any, bits| any | ((bits & exponent) + (exponent & exponent.wrapping_neg())));
        sum & (exponent << 1) & !exponent
    };
    if carry(low) == 0 && (low == high || carry(high) == 0) { 0 } else { lanes::such_that(|lane| holds(results[lane])) }
}

/// What the operation made in one lane, unless it only passed on what it was given.
/// An infinity that was not made by accident may still turn into a NaN, and that counts as making it.
pub fn made(
    compute: &Compute,
    floats: &Floats,
    operands: [u64; 4],
    result: u64,
    has_accidental_operand: bool,
) -> Option<&'static str> {
    let shifts = [0, 16].into_iter().take(1 + usize::from(floats.is_packed));
    let operand_shift = |shift| if floats.operands == floats.result { shift } else { 0 };
    shifts.filter(|shift| !floats.result.is_finite(result >> shift)).find_map(|shift| {
        let from_registers =
            compute.sources.iter().zip(operands).filter(|(source, _)| matches!(source, Source::Register(_)));
        let mut given = from_registers.map(|(_, bits)| bits >> operand_shift(shift));
        if floats.result.is_nan(result >> shift) {
            (!has_accidental_operand && !given.any(|bits| floats.operands.is_nan(bits))).then_some("a NaN")
        } else {
            given.all(|bits| floats.operands.is_finite(bits)).then_some("an infinity")
        }
    })
}

pub fn origin(context: &EventContext<'_>, lane: usize, floats: &Floats, made: &str) -> Origin {
    let example = format!("{}, in {} (which may be part of a maths function)", context.thread(lane), floats.name);
    Origin {
        is_deliberate: floats.is_deliberate,
        ..context.origin(format!("`{}` makes {made}", context.launch.program.name), example)
    }
}

pub fn origin_in_product(context: &EventContext<'_>, made: &str) -> Origin {
    let example = format!("the warp of {}, in a matrix product", context.thread(0));
    context.origin(format!("`{}` makes {made}", context.launch.program.name), example)
}

/// An infinity can vanish into a finite result, rightly as in 1 / (1 + exp(100)) or wrongly as in an overflowing
/// softmax, and masks hold infinities on purpose. Only the values can tell, so those are reported if they are wrong.
pub fn in_result(origin: &Origin, element: &str, is_finite: bool) -> Option<Finding> {
    let message = format!("{}, which {} a result", origin.clause, if is_finite { "feeds" } else { "reaches" });
    let finding = Finding::new(Witness::Cpu, Kind::NonFinite, message)
        .in_kernel(&origin.kernel)
        .at([origin.at.clone()])
        .note(format!("for example {}", origin.example))
        .note(format!("the first such result is {element}"))
        .help(
            "keep the operands in range: widen a sum that overflows, scale before exp, and guard divisions and roots",
        );
    match (is_finite, origin.is_deliberate) {
        (true, true) => None,
        (false, false) => Some(finding),
        _ => Some(finding.with_confidence(Confidence::Suspected)),
    }
}
