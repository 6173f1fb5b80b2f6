//! C's operators on compiled operands.

use super::code::{Closure, Code, Frame, Real};
use super::syntax::{Binary, Unary};
use crate::array::Number;
use crate::error::{Mistake, Span};

pub fn unary(operator: Unary, operand: Code, span: &Span) -> Result<Code, Mistake> {
    Ok(match (operator, operand) {
        (Unary::Negate, Code::Int(a)) => Code::int(move |frame| a(frame).wrapping_neg()),
        (Unary::Negate, Code::Float(a)) => Code::float(move |frame| {
            let a = a(frame);
            Real { value: -a.value, ..a }
        }),
        (Unary::Not, operand) => {
            let a = operand.into_truth();
            Code::int(move |frame| (!a(frame)).into())
        }
        (Unary::Complement, operand) => {
            let a = operand.into_int(span, "the operand of `~`")?;
            Code::int(move |frame| !a(frame))
        }
    })
}

pub fn choice(condition: Code, yes: Code, no: Code) -> Code {
    let condition = condition.into_truth();
    Code::typed(yes.is_float() || no.is_float(), move |frame| if condition(frame) { &yes } else { &no }.run(frame))
}

/// `known` is the value of `right`, if it is always the same.
pub fn binary(
    operator: Binary,
    left: Code,
    (right, known): (Code, Option<Number>),
    span: &Span,
) -> Result<Code, Mistake> {
    use Binary::*;
    if matches!(operator, And | Or) {
        let (a, b) = (left.into_truth(), right.into_truth());
        return Ok(Code::int(move |frame| {
            if a(frame) == (operator == And) { b(frame) } else { operator == Or }.into()
        }));
    }
    let (a, b) = match (left, right) {
        (Code::Int(a), Code::Int(b)) => {
            return Ok(match known {
                Some(Number::Int(b)) => on_integers(operator, a, move |_| b, span),
                _ => on_integers(operator, a, b, span),
            });
        }
        (left, right) => (left.into_float(), right.into_float()),
    };
    match operator {
        Add | Subtract | Multiply | Divide => Ok(Code::float(move |frame| on_floats(operator, a(frame), b(frame)))),
        Remainder => Err(Mistake::new(span, "`%` needs integers").help("for floats, write fmod(a, b)")),
        BitOr | BitXor | BitAnd | ShiftLeft | ShiftRight => {
            Err(Mistake::new(span, "bit operators need integers").help("for a power, write pow(a, b)"))
        }
        _ => Ok(Code::int(move |frame| compare(operator, a(frame).value, b(frame).value).into())),
    }
}

/// Each operator has its own closure, so that no element pays for choosing.
fn on_integers(
    operator: Binary,
    a: Closure<i128>,
    b: impl Fn(&mut Frame<'_>) -> i128 + Send + Sync + 'static,
    span: &Span,
) -> Code {
    let span = span.clone();
    macro_rules! sure {
        ($apply:expr) => {
            Code::int(move |frame| $apply(a(frame), b(frame)).into())
        };
    }
    macro_rules! checked {
        ($apply:expr, $failure:expr) => {
            Code::int(move |frame| {
                let (a, b) = (a(frame), b(frame));
                $apply(a, b).unwrap_or_else(|| frame.fail(&span, || $failure(a, b)))
            })
        };
    }
    let (divides, shifts) = (|a, b| format!("this divides {a} by {b}"), |_, b| format!("this shifts by {b} bits"));
    match operator {
        Binary::Add => sure!(i128::wrapping_add),
        Binary::Subtract => sure!(i128::wrapping_sub),
        Binary::Multiply => sure!(i128::wrapping_mul),
        Binary::Divide => checked!(i128::checked_div, divides),
        Binary::Remainder => checked!(i128::checked_rem, divides),
        Binary::BitOr => sure!(|a, b| a | b),
        Binary::BitXor => sure!(|a, b| a ^ b),
        Binary::BitAnd => sure!(|a, b| a & b),
        Binary::ShiftLeft => checked!(|a: i128, b: i128| a.checked_shl(b.try_into().ok()?), shifts),
        Binary::ShiftRight => checked!(|a: i128, b: i128| a.checked_shr(b.try_into().ok()?), shifts),
        Binary::Equal => sure!(|a, b| a == b),
        _ => sure!(|a, b| compare(operator, a, b)),
    }
}

/// Applies an operator to floats. The operands' slack is scaled by the first derivative.
fn on_floats(operator: Binary, a: Real, b: Real) -> Real {
    let (value, slack) = match operator {
        Binary::Add => (a.value + b.value, a.slack + b.slack),
        Binary::Subtract => (a.value - b.value, a.slack + b.slack),
        Binary::Multiply => (a.value * b.value, a.slack * b.value.abs() + b.slack * a.value.abs()),
        _ => {
            let quotient = a.value / b.value;
            (quotient, (a.slack + b.slack * quotient.abs()) / b.value.abs())
        }
    };
    Real { value, slack: if slack.is_finite() { slack } else { 0.0 } }
}

fn compare<T: PartialOrd>(operator: Binary, a: T, b: T) -> bool {
    match operator {
        Binary::Equal => a == b,
        Binary::NotEqual => a != b,
        Binary::Less => a < b,
        Binary::LessEqual => a <= b,
        Binary::Greater => a > b,
        _ => a >= b,
    }
}
