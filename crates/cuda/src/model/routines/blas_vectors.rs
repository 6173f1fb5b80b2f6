//! Level 1 of the BLAS.

use super::blas::{COMPLEX, EVERY, REAL};
use super::operands::{Array, Element, Number};
use super::{Answer, Invocation, List};

pub fn list(list: &mut List) {
    const PAIR: &str = "*x incx *y incy";
    const TO_REAL: &[(&str, Element)] =
        &[("S", Element::F32), ("D", Element::F64), ("Sc", Element::C32), ("Dz", Element::C64)];
    const TO_INDEX: &[(&str, Element)] =
        &[("s", Element::F32), ("d", Element::F64), ("c", Element::C32), ("z", Element::C64)];
    list.typed("?axpy_v2", EVERY, &format!("n *alpha {PAIR}"), axpy);
    list.typed("?scal_v2", EVERY, "n *alpha *x incx", |call| scale(call, call.element));
    list.typed("?scal_v2", &[("Cs", Element::C32), ("Zd", Element::C64)], "n *alpha *x incx", |call| {
        scale(call, call.element.real())
    });
    list.typed("?rot_v2", REAL, &format!("n {PAIR} *c *s"), rotate);
    list.typed("?copy_v2", EVERY, &format!("n {PAIR}"), |call| copy(call, false));
    list.typed("?swap_v2", EVERY, &format!("n {PAIR}"), |call| copy(call, true));
    for (name, types) in [("?dot_v2", REAL), ("?dotu_v2", COMPLEX)] {
        list.typed(name, types, &format!("n {PAIR} *result"), |call| {
            reduce(call, call.element, |x, y| x.iter().zip(y).map(|(x, y)| x * y).sum())
        });
    }
    list.typed("?dotc_v2", COMPLEX, &format!("n {PAIR} *result"), |call| {
        reduce(call, call.element, |x, y| x.iter().zip(y).map(|(x, y)| x.conj() * y).sum())
    });
    list.typed("?nrm2_v2", TO_REAL, "n *x incx *result", |call| {
        reduce(call, call.element.real(), |x, _| x.iter().fold(0.0, |norm, x| f64::hypot(norm, x.norm())).into())
    });
    list.typed("?asum_v2", TO_REAL, "n *x incx *result", |call| {
        reduce(call, call.element.real(), |x, _| x.iter().map(Number::l1_norm).sum::<f64>().into())
    });
    list.typed("I?amax_v2", TO_INDEX, "n *x incx *result", |call| {
        reduce(call, Element::I32, |x, _| position_of_least(x, -1.0))
    });
    list.typed("I?amin_v2", TO_INDEX, "n *x incx *result", |call| {
        reduce(call, Element::I32, |x, _| position_of_least(x, 1.0))
    });
}

/// It counts from 1, as in Fortran.
fn position_of_least(values: &[Number], sign: f64) -> Number {
    let least = values.iter().map(|value| sign * value.l1_norm()).zip(1..).min_by(|a, b| a.0.total_cmp(&b.0));
    least.map_or(0.0, |(_, position)| f64::from(position)).into()
}

/// A length below 1 is no error here, and nor is such a stride in a routine of one vector. Nothing is done then.
fn vectors(call: &Invocation<'_, '_>) -> [Array; 2] {
    let length = if call.has("y") || call.int("incx") > 0 { call.int("n").max(0) as u64 } else { 0 };
    [call.vector("x", length), call.vector("y", if call.has("y") { length } else { 0 })]
}

fn axpy(call: &mut Invocation<'_, '_>) -> Answer {
    let (stream, alpha, [x, y]) = (call.blas_stream()?, call.scalar("alpha", call.element)?, vectors(call));
    call.submit(stream, move |operands| {
        let sum = operands.matrix(&x)? * alpha.get(operands)? + operands.matrix(&y)?;
        operands.uses.allow_in_place(&x, &y);
        operands.store(&y, sum.as_slice())
    })
}

fn scale(call: &mut Invocation<'_, '_>, scalar: Element) -> Answer {
    let (stream, alpha, [x, _]) = (call.blas_stream()?, call.scalar("alpha", scalar)?, vectors(call));
    call.submit(stream, move |operands| {
        let scaled = operands.matrix(&x)? * alpha.get(operands)?;
        operands.store(&x, scaled.as_slice())
    })
}

fn rotate(call: &mut Invocation<'_, '_>) -> Answer {
    let (stream, [x, y]) = (call.blas_stream()?, vectors(call));
    let (cosine, sine) = (call.scalar("c", call.element)?, call.scalar("s", call.element)?);
    call.submit(stream, move |operands| {
        let (cosine, sine) = (cosine.get(operands)?, sine.get(operands)?);
        let (first, second) = (operands.matrix(&x)?, operands.matrix(&y)?);
        operands.store(&x, (&first * cosine + &second * sine).as_slice())?;
        operands.store(&y, (second * cosine - first * sine).as_slice())
    })
}

fn copy(call: &mut Invocation<'_, '_>, swaps: bool) -> Answer {
    let (stream, [x, y]) = (call.blas_stream()?, vectors(call));
    call.submit(stream, move |operands| {
        let values = operands.load(&x)?;
        operands.uses.allow_in_place(&x, &y);
        // An elimination exchanges a row with itself when it is its own pivot.
        if swaps && (x.address, &x.axes) != (y.address, &y.axes) {
            let others = operands.load(&y)?;
            operands.store(&x, &others)?;
        }
        operands.store(&y, &values)
    })
}

fn reduce(call: &mut Invocation<'_, '_>, element: Element, combine: fn(&[Number], &[Number]) -> Number) -> Answer {
    let (stream, result, [x, y]) = (call.blas_stream()?, call.scalar_place("result", element)?, vectors(call));
    let hand_over = if result.is_on_host { Invocation::complete } else { Invocation::submit };
    hand_over(call, stream, move |operands: &mut super::Operands<'_, '_>| {
        let value = combine(&operands.load(&x)?, &operands.load(&y)?);
        // The result is written once all has been read.
        [&x, &y].into_iter().for_each(|input| operands.uses.forget(input));
        operands.store(&result, &[value])
    })
}
