//! The operations of atomics and reductions.

use warpcheck_ptx::Type;

use super::decode::{Finish, Int};
use super::float::{Format, Round};
use super::lanes::low_bits;
use super::program::Combine;

/// Nothing if the type has no such operation.
pub fn of(operation: &str, ty: Type) -> Option<Combine> {
    let int = Int::of(ty);
    Some(match (operation, Format::of(ty)) {
        ("add", Some((format, is_packed))) => halfwise(is_packed, move |old, value, is_shared| {
            let finish =
                Finish { format, flushes: format == Format::F32 && !is_shared, saturates: false, rectifies: false };
            finish.output(format.add(finish.input(old), finish.input(value), Round::Nearest))
        }),
        ("min" | "max", Some((format, is_packed))) if format.bits() == 16 => {
            let wanted = if operation == "min" { std::cmp::Ordering::Less } else { std::cmp::Ordering::Greater };
            halfwise(is_packed, move |old, value, _| match (format.is_nan(old), format.is_nan(value)) {
                (true, true) => format.nan(),
                (is_nan, false) if is_nan || format.widen(value).total_cmp(&format.widen(old)) == wanted => {
                    value & low_bits(16)
                }
                _ => old & low_bits(16),
            })
        }
        ("exch", _) => Box::new(|_, value, _, _| value),
        (_, Some(_)) => return None,
        ("add", _) => Box::new(|old, value, _, _| old.wrapping_add(value)),
        ("min", _) => Box::new(move |old, value, _, _| int.exact(old).min(int.exact(value)) as u64),
        ("max", _) => Box::new(move |old, value, _, _| int.exact(old).max(int.exact(value)) as u64),
        ("and", _) => Box::new(|old, value, _, _| old & value),
        ("or", _) => Box::new(|old, value, _, _| old | value),
        ("xor", _) => Box::new(|old, value, _, _| old ^ value),
        ("inc", _) => Box::new(move |old, top, _, _| if old >= int.extend(top) { 0 } else { old + 1 }),
        ("dec", _) => Box::new(move |old, top, _, _| if old == 0 || old > int.extend(top) { top } else { old - 1 }),
        _ => Box::new(move |old, expected, new, _| if int.extend(old) == int.extend(expected) { new } else { old }),
    })
}

/// Like [`of`], for a bulk reduction. Unlike an atomic, one keeps subnormal values unless it `flushes`.
pub fn in_bulk(operation: &str, ty: Type, flushes: bool) -> Option<Combine> {
    let combine = of(operation, ty)?;
    Some(Box::new(move |old, value, _, _| combine(old, value, 0, !flushes)))
}

fn halfwise(is_packed: bool, apply: impl Fn(u64, u64, bool) -> u64 + Send + Sync + 'static) -> Combine {
    Box::new(move |old, value, _, is_shared| {
        apply(old, value, is_shared) | if is_packed { apply(old >> 16, value >> 16, is_shared) << 16 } else { 0 }
    })
}
