//! C's operators on compiled operands.

use super::code::{Code, Real};
use super::syntax::{Binary, Unary};
use crate::mistake::{Mistake, Span};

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

pub fn binary(operator: Binary, left: Code, right: Code, span: &Span) -> Result<Code, Mistake> {
    use Binary::*;
    if matches!(operator, And | Or) {
        let (a, b) = (left.into_truth(), right.into_truth());
        return Ok(Code::int(move |frame| {
            if a(frame) == (operator == And) { b(frame) } else { operator == Or }.into()
        }));
    }
    let (a, b) = match (left, right) {
        (Code::Int(a), Code::Int(b)) => {
            let span = span.clone();
            return Ok(Code::int(move |frame| {
                let (a, b) = (a(frame), b(frame));
                on_integers(operator, a, b).unwrap_or_else(|| match operator {
                    Divide | Remainder => frame.fail(&span, || format!("this divides {a} by {b}")),
                    _ => frame.fail(&span, || format!("this shifts by {b} bits")),
                })
            }));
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

fn on_integers(operator: Binary, a: i128, b: i128) -> Option<i128> {
    Some(match operator {
        Binary::Add => a.wrapping_add(b),
        Binary::Subtract => a.wrapping_sub(b),
        Binary::Multiply => a.wrapping_mul(b),
        Binary::Divide => a.checked_div(b)?,
        Binary::Remainder => a.checked_rem(b)?,
        Binary::BitOr => a | b,
        Binary::BitXor => a ^ b,
        Binary::BitAnd => a & b,
        Binary::ShiftLeft => a.checked_shl(b.try_into().ok()?)?,
        Binary::ShiftRight => a.checked_shr(b.try_into().ok()?)?,
        _ => compare(operator, a, b).into(),
    })
}

/// Slack moves with the first derivative.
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
