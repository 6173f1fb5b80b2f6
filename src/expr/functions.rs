//! The built-in functions. The maths is libm's, so that results are the same on every machine.

use rand::Rng;
use warpcheck_diagnostics::words;

use super::code::{Closure, Code, Real};
use crate::array::{Element, Number};
use crate::error::{Mistake, Span, Text};

type OneFloat = fn(f64) -> f64;
type TwoFloats = fn(f64, f64) -> f64;

#[rustfmt::skip]
const OF_ONE_FLOAT: &[(&str, OneFloat)] = &[
    ("sqrt", libm::sqrt), ("rsqrt", |x| 1.0 / libm::sqrt(x)), ("cbrt", libm::cbrt), ("fabs", libm::fabs),
    ("exp", libm::exp), ("exp2", libm::exp2), ("exp10", libm::exp10), ("expm1", libm::expm1),
    ("log", libm::log), ("log2", libm::log2), ("log10", libm::log10), ("log1p", libm::log1p),
    ("sin", libm::sin), ("cos", libm::cos), ("tan", libm::tan),
    ("asin", libm::asin), ("acos", libm::acos), ("atan", libm::atan),
    ("sinh", libm::sinh), ("cosh", libm::cosh), ("tanh", libm::tanh),
    ("asinh", libm::asinh), ("acosh", libm::acosh), ("atanh", libm::atanh),
    ("erf", libm::erf), ("erfc", libm::erfc), ("tgamma", libm::tgamma), ("lgamma", libm::lgamma),
    ("floor", libm::floor), ("ceil", libm::ceil), ("trunc", libm::trunc), ("round", libm::round), ("rint", libm::rint),
];

#[rustfmt::skip]
const OF_TWO_FLOATS: &[(&str, TwoFloats)] = &[
    ("pow", libm::pow), ("atan2", libm::atan2), ("hypot", libm::hypot), ("fmod", libm::fmod),
    ("copysign", libm::copysign), ("fmin", libm::fmin), ("fmax", libm::fmax),
];

const OTHERS: &[&str] =
    &["abs", "min", "max", "clamp", "ceil_div", "fma", "isnan", "isinf", "popcount", "random", "normal", "sum"];

/// `filling` is the type of the buffer that the formula fills; only a fill may draw random numbers.
pub fn call(name: &Text, arguments: Vec<Code>, span: &Span, filling: Option<Element>) -> Result<Code, Mistake> {
    let function = name.value.as_str();
    let is_named = |known: &str| function == known || function.strip_suffix('f') == Some(known);
    if let Ok(element) = function.parse::<Element>() {
        let [a] = exactly(name, arguments)?;
        return Ok(Code::typed(element.is_float(), move |frame| {
            let (number, slack) = a.run(frame);
            (element.convert(number), slack)
        }));
    }
    if let Some(&(known, apply)) = OF_ONE_FLOAT.iter().find(|(known, _)| is_named(known)) {
        let [a] = exactly(name, arguments)?;
        if known == "ceil" && !a.is_float() {
            return Err(Mistake::new(span, "`ceil` of an integer does nothing: the division has already rounded down")
                .help("write ceil_div(a, b)"));
        }
        return Ok(smooth([a], move |[a]| apply(a)));
    }
    if let Some(&(_, apply)) = OF_TWO_FLOATS.iter().find(|(known, _)| is_named(known)) {
        return Ok(smooth(exactly(name, arguments)?, move |[a, b]| apply(a, b)));
    }
    match function {
        "abs" => Ok(match exactly(name, arguments)? {
            [Code::Int(a)] => Code::int(move |frame| a(frame).wrapping_abs()),
            float => smooth(float, |[a]| a.abs()),
        }),
        "min" | "max" => {
            let extreme = arguments.into_iter().reduce(|a, b| extreme(function == "max", a, b));
            extreme.ok_or_else(|| Mistake::new(span, format!("`{function}` needs arguments")))
        }
        "clamp" => exactly(name, arguments).map(|[a, low, high]| extreme(false, extreme(true, a, low), high)),
        "fma" | "fmaf" => Ok(smooth(exactly(name, arguments)?, |[a, b, c]| libm::fma(a, b, c))),
        "isnan" | "isinf" => {
            let holds = if function == "isnan" { f64::is_nan } else { f64::is_infinite };
            let [a] = exactly(name, arguments)?.map(Code::into_float);
            Ok(Code::int(move |frame| holds(a(frame).value).into()))
        }
        "popcount" => {
            let [a] = exactly(name, arguments)?;
            let a = a.into_int(span, "the argument of `popcount`")?;
            Ok(Code::int(move |frame| (a(frame) as u64).count_ones().into()))
        }
        "ceil_div" => {
            let [a, b] = exactly(name, arguments)?.map(|code| code.into_int(span, "each argument of `ceil_div`"));
            Ok(ceil_div(a?, b?, span.clone()))
        }
        "random" | "normal" => {
            let element =
                filling.ok_or_else(|| Mistake::new(span, format!("`{function}` belongs in a buffer's fill")))?;
            let [a, b] = exactly(name, arguments)?;
            Ok(if function == "random" { random(a, b, element, span.clone()) } else { normal(a, b) })
        }
        "sum" => Err(Mistake::new(span, "`sum` needs a range").help("write sum(x[i] for i in range(n))")),
        _ => {
            let tables = OF_ONE_FLOAT.iter().map(|entry| entry.0).chain(OF_TWO_FLOATS.iter().map(|entry| entry.0));
            Err(Mistake::unknown(&name.span, "function", function, tables.chain(OTHERS.iter().copied())))
        }
    }
}

fn exactly<const N: usize>(name: &Text, arguments: Vec<Code>) -> Result<[Code; N], Mistake> {
    arguments.try_into().map_err(|given: Vec<_>| {
        Mistake::new(&name.span, format!("`{}` takes {}, not {}", name.value, words::count(N, "argument"), given.len()))
    })
}

/// A float function. Its arguments' slack passes through by a finite difference of one f32 rounding.
fn smooth<const N: usize>(arguments: [Code; N], apply: impl Fn([f64; N]) -> f64 + Send + Sync + 'static) -> Code {
    const STEP: f64 = f32::EPSILON as f64 / 2.0;
    let arguments = arguments.map(Code::into_float);
    Code::float(move |frame| {
        let reals = arguments.each_ref().map(|argument| argument(frame));
        let values = reals.map(|real| real.value);
        let value = apply(values);
        let moved_by = |at: usize| {
            let mut moved = values;
            moved[at] += reals[at].slack * STEP;
            (apply(moved) - value).abs() / STEP
        };
        let slack = (0..N).filter(|&at| reals[at].slack > 0.0).map(moved_by).filter(|slack| slack.is_finite()).sum();
        Real { value, slack }
    })
}

fn extreme(greatest: bool, a: Code, b: Code) -> Code {
    match (a, b) {
        (Code::Int(a), Code::Int(b)) if greatest => Code::int(move |frame| a(frame).max(b(frame))),
        (Code::Int(a), Code::Int(b)) => Code::int(move |frame| a(frame).min(b(frame))),
        (a, b) => smooth([a, b], move |[a, b]| if greatest { a.max(b) } else { a.min(b) }),
    }
}

fn ceil_div(a: Closure<i128>, b: Closure<i128>, span: Span) -> Code {
    Code::int(move |frame| match (a(frame), b(frame)) {
        (a, b) if b > 0 => a.div_euclid(b) + i128::from(a.rem_euclid(b) != 0),
        (_, b) => frame.fail(&span, || format!("`ceil_div` needs a positive divisor, not {b}")),
    })
}

fn random(low: Code, high: Code, element: Element, span: Span) -> Code {
    let is_float = element.is_float() || low.is_float() || high.is_float();
    Code::typed(is_float, move |frame| {
        let (low, high) = (low.run(frame).0, high.run(frame).0);
        match (low, high) {
            (Number::Int(low), Number::Int(high)) if !is_float && low < high => {
                let scaled = u128::from(frame.random.next_u64()).wrapping_mul(high.abs_diff(low)) >> 64;
                return (Number::Int(low + scaled as i128), 0.0);
            }
            // Rounding to the buffer's type can reach `high`, which is excluded, so such a draw is repeated.
            _ if is_float => {
                let range = low.as_f64()..high.as_f64();
                for _ in 0..1000 {
                    let drawn = Number::Float(range.start + frame.uniform() * (range.end - range.start));
                    let stored = if element.is_float() { element.convert(drawn) } else { drawn };
                    if range.contains(&stored.as_f64()) {
                        return (drawn, 0.0);
                    }
                }
            }
            _ => {}
        }
        let none = frame.fail(&span, || format!("no {element} value is at least {low} and below {high}"));
        (Number::Int(none), 0.0)
    })
}

/// The Box-Muller transform.
fn normal(mean: Code, deviation: Code) -> Code {
    let (mean, deviation) = (mean.into_float(), deviation.into_float());
    Code::float(move |frame| {
        let radius = libm::sqrt(-2.0 * libm::log(1.0 - frame.uniform()));
        let standard = radius * libm::cos(std::f64::consts::TAU * frame.uniform());
        (mean(frame).value + deviation(frame).value * standard).into()
    })
}
