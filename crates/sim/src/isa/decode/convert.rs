//! `cvt`

use warpcheck_ptx::{Operand, Type};

use super::builder::Builder;
use super::float::Finish;
use super::integer::Int;
use super::spelling::{self, Spelling};
use super::{Decoded, Refusal, narrow};
use crate::isa::float::{Format, Round};
use crate::isa::program::{Evaluate, Floats, Flow, lanewise};
use crate::matrix::Element;

const TO_INTEGER: &[(&str, Round)] =
    &[("rni", Round::Nearest), ("rzi", Round::Zero), ("rmi", Round::Down), ("rpi", Round::Up)];

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    // Stochastic rounding came after sm_90a, and has an operand more.
    if spelling.take("rs") {
        return Err(Refusal::Unsupported);
    } else if spelling.take("tf32") {
        return narrow::tf32(builder, spelling, operands);
    } else if spelling.take("pack") {
        return narrow::pack(builder, spelling, operands);
    } else if let Some(element) = spelling.choice(&[("e4m3x2", Element::E4m3), ("e5m2x2", Element::E5m2)]) {
        return narrow::fp8(builder, spelling, operands, element);
    }
    let (to, from) = (spelling.ty()?, spelling.ty()?);
    let (to_int, from_int) = (Int::of(to), Int::of(from));
    // A narrow integer is extended to fill whatever register takes it.
    let bits = if Format::of(to).is_none() && to_int.is_signed { 64 } else { spelling::bits(to) };

    match (Format::of(to), Format::of(from)) {
        (_, Some((_, true))) | (Some((_, true)), None) => Err(Refusal::Unsupported),
        _ if to == Type::Pred || from == Type::Pred => Err(Refusal::Unsupported),
        (None, None) if spelling.take("sat") => builder.apply(
            operands,
            &[from],
            bits,
            Flow::All,
            lanewise(move |a, _, _, _| to_int.saturate(from_int.exact(a))),
        ),
        (None, None) => builder.apply(
            operands,
            &[from],
            bits,
            Flow::Bitwise,
            lanewise(move |a, _, _, _| to_int.extend(from_int.extend(a))),
        ),
        (Some((format, _)), None) => {
            let (finish, round) = (Finish::take(format, spelling), spelling.rounding().ok_or(Refusal::Unsupported)?);
            // An f64 holds a narrow integer exactly, and with the format known the lanes vectorise.
            let exact = move |a| from_int.extend(a) as i64 as f64;
            let evaluate = match (format, round, from_int.bits <= 32 && !(finish.saturates || finish.rectifies)) {
                (Format::F32, Round::Nearest, true) => lanewise(move |a, _, _, _| (exact(a) as f32).to_bits().into()),
                (Format::F64, _, true) => lanewise(move |a, _, _, _| exact(a).to_bits()),
                _ => lanewise(move |a, _, _, _| finish.output(format.of_integer(from_int.exact(a), round))),
            };
            builder.apply(operands, &[from], bits, Flow::All, evaluate)
        }
        (None, Some((format, _))) => {
            let (finish, round) =
                (Finish::take(format, spelling), spelling.choice(TO_INTEGER).ok_or(Refusal::Unsupported)?);
            let of_nan =
                if format == Format::F64 || to_int.bits == 64 { to_int.extend(1 << (to_int.bits - 1)) } else { 0 };
            let convert = move |value: f64| {
                if value.is_nan() { of_nan } else { to_int.saturate(round.to_integer(value) as i128) }
            };
            builder.apply(operands, &[from], bits, Flow::All, lanewise(move |a, _, _, _| convert(finish.input(a))))
        }
        (Some((result, is_packed)), Some((source, _))) => {
            // `.ftz` is about f32 values only, and GPUs ignore it on the way to a half.
            let finish = Finish::take(result, spelling);
            let input = Finish {
                format: source,
                flushes: finish.flushes && source == Format::F32 && result.bits() > 16,
                ..finish
            };
            let output = Finish { flushes: finish.flushes && result == Format::F32, ..finish };
            let (to_integer, round) = (spelling.choice(TO_INTEGER), spelling.rounding().unwrap_or(Round::Nearest));
            let stays_finite = spelling.take("satfinite");
            let convert = move |bits| {
                let value = to_integer.map_or(input.input(bits), |mode| mode.to_integer(input.input(bits)));
                let bits = output.output(result.narrow(value, round));
                bits - u64::from(stays_finite && bits & result.nan() == result.infinity())
            };
            let is_plain = (to_integer, round) == (None, Round::Nearest)
                && !(stays_finite || finish.flushes || finish.saturates || finish.rectifies);
            if let Some(evaluate) = common(source, result, is_packed).filter(|_| is_plain) {
                let flow = if is_packed { Flow::Bitwise } else { Flow::All };
                builder.apply(operands, &[from; 2][..1 + usize::from(is_packed)], bits, flow, evaluate)?;
            } else if is_packed {
                builder.apply(
                    operands,
                    &[from; 2],
                    bits,
                    Flow::Bitwise,
                    lanewise(move |high, low, _, _| convert(high) << 16 | convert(low)),
                )?;
            } else {
                builder.apply(operands, &[from], bits, Flow::All, lanewise(move |a, _, _, _| convert(a)))?;
            }
            builder.watch_floats(Floats {
                operands: source,
                result,
                is_packed,
                name: "a conversion",
                is_deliberate: false,
            });
            Ok(())
        }
    }
}

/// The commonest conversions. With the formats known, their lanes vectorise.
fn common(source: Format, result: Format, is_packed: bool) -> Option<Evaluate> {
    use Format::{Bf16, F16, F32, F64};
    #[inline(always)]
    fn convert(source: Format, result: Format, bits: u64) -> u64 {
        result.narrow(source.widen(bits), Round::Nearest)
    }
    Some(match (source, result, is_packed) {
        (F16, F32, _) => lanewise(|a, _, _, _| convert(F16, F32, a)),
        (Bf16, F32, _) => lanewise(|a, _, _, _| convert(Bf16, F32, a)),
        (F32, F64, _) => lanewise(|a, _, _, _| convert(F32, F64, a)),
        (F64, F32, _) => lanewise(|a, _, _, _| convert(F64, F32, a)),
        (F32, F16, false) => lanewise(|a, _, _, _| convert(F32, F16, a)),
        (F32, Bf16, false) => lanewise(|a, _, _, _| convert(F32, Bf16, a)),
        (F32, F16, true) => lanewise(|high, low, _, _| convert(F32, F16, high) << 16 | convert(F32, F16, low)),
        (F32, Bf16, true) => lanewise(|high, low, _, _| convert(F32, Bf16, high) << 16 | convert(F32, Bf16, low)),
        _ => return None,
    })
}
