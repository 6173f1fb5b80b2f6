//! Tests the diff against a naive one, which goes an element at a time and shares none of its code.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use strum::VariantArray;

use super::diff::{Comparison, Diff, Largest, NonFinite};
use crate::array::ElementSet;
use crate::array::{Array, ArrayType, Element, Number, Poison};
use crate::case::Tolerance;
use crate::expr::Leeway;

/// The absolute error and the steps, of two finite values.
fn distance(element: Element, [a, e]: [u64; 2]) -> (f64, u64) {
    match [a, e].map(|bits| element.decode(bits)) {
        [Number::Int(a), Number::Int(e)] => ((a - e).abs() as f64, (a - e).unsigned_abs() as u64),
        [x, y] => {
            let [from, to] = [a, e].map(|bits| bits % (1 << (8 * element.size() - 1)));
            let is_one_side = x.as_f64().is_sign_negative() == y.as_f64().is_sign_negative();
            ((x.as_f64() - y.as_f64()).abs(), if is_one_side { from.abs_diff(to) } else { from + to })
        }
    }
}

fn check(Comparison { actual, expected, leeway, is_poisoned, .. }: &Comparison<'_>, diff: &Diff) {
    let (ty, element, limits) = (&actual.ty, actual.ty.element, diff.tolerance.limits);
    let (mut wrong, mut histogram, mut largest) = (Vec::new(), vec![0; 65], Largest::default());
    let (mut checked, mut non_finite) = (0, [NonFinite::default(); 2]);
    let is_poison = |index| *is_poisoned && actual.bits(index) == Poison::First.bits(element);
    for (index, slack) in (0..ty.len()).filter_map(|index| Some((index, leeway.slack(index)?))) {
        let [a, e] = [actual, expected].map(|array| array.get(index).as_f64());
        checked += 1;
        if a.is_finite() && e.is_finite() {
            let (error, ulps) = distance(element, [actual.bits(index), expected.bits(index)]);
            histogram[ulps.checked_ilog2().map_or(0, |width| width as usize + 1)] += 1;
            largest.max_abs_error = largest.max_abs_error.max(error).min(f64::MAX);
            largest.max_rel_error =
                largest.max_rel_error.max(if e == 0.0 { 0.0 } else { error / e.abs() }).min(f64::MAX);
            largest.max_ulp_error = largest.max_ulp_error.max(ulps);
            let abs = (diff.tolerance.abs_per_size * e.abs()).min(diff.tolerance.most_abs).max(limits.abs);
            let allowed = abs + limits.rel * e.abs() + slack * diff.tolerance.sum_rounding;
            wrong.extend((ulps > limits.ulp && error > allowed).then_some((index, error)));
        } else {
            for (counts, value) in non_finite.iter_mut().zip([a, e]).skip(usize::from(is_poison(index))) {
                (counts.nan, counts.infinite) =
                    (counts.nan + usize::from(value.is_nan()), counts.infinite + usize::from(value.is_infinite()));
            }
            let is_right = a == e || (a.is_nan() && e.is_nan() && !is_poison(index));
            wrong.extend((!is_right).then_some((index, f64::INFINITY)));
        }
        let is_accepted = diff.tolerance.accepts(element, [actual.bits(index), expected.bits(index)], slack);
        assert!(is_poison(index) || is_accepted == wrong.last().is_none_or(|last| last.0 != index));
    }
    while histogram.pop_if(|count| *count == 0).is_some() {}
    let worst = wrong.iter().rev().max_by(|a, b| a.1.total_cmp(&b.1));
    assert_eq!(
        [&diff.first, &diff.worst],
        [wrong.first(), worst].map(|at| at.map(|at| ty.coordinates(at.0))).each_ref()
    );
    assert_eq!((diff.checked, diff.mismatches, diff.damage.is_some()), (checked, wrong.len(), !wrong.is_empty()));
    assert_eq!((diff.largest, &diff.ulp_histogram, [diff.actual, diff.expected]), (largest, &histogram, non_finite));
    let unwritten = wrong.iter().filter(|at| is_poison(at.0)).count();
    assert_eq!(diff.unwritten, if element.size() == 1 && unwritten < wrong.len() { 0 } else { unwritten });
    if element == Element::F32 && diff.tolerance.is_default {
        let values =
            (0..ty.len()).filter(|&index| leeway.slack(index).is_some()).map(|index| expected.get(index).as_f64());
        let squares: Vec<_> = values.filter(|value| value.abs() < 1e20).map(|value| value * value).collect();
        let abs = 1e-5 * (squares.iter().sum::<f64>() / squares.len().max(1) as f64).sqrt();
        let most = diff.tolerance.most_abs;
        assert!((most - abs).abs() <= 1e-9 * abs + 2e-45 && limits.abs <= most, "{most} and {abs}");
    }
}

fn number() -> impl Strategy<Value = Number> {
    let special = select(&[0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN, 1e-44][..]);
    prop_oneof![6 => (-99.0..99.0).prop_map(Number::Float), 1 => special.prop_map(Number::Float), 1 => any::<i64>().prop_map(|value| Number::Int(value.into()))]
}

fn tolerance() -> impl Strategy<Value = Option<Tolerance>> {
    let amount = || select(&[0.0, 1e-3, 2.0][..]);
    proptest::option::of((amount(), amount(), 0..3u64).prop_map(|(abs, rel, ulp)| Tolerance { abs, rel, ulp }))
}

proptest! {
    #![proptest_config(crate::internals::seeded(400))]

    #[test]
    fn the_diff_agrees_with_a_naive_one(
        element in select(Element::VARIANTS),
        shape in prop_oneof![20 => vec(1..24usize, 1..4), 1 => Just(vec![3, 50_001])],
        values in vec(number(), 1..8),
        spoilt in vec((any::<usize>(), 1..400usize, prop_oneof![0..4u64, any::<u64>()], any::<bool>()), 0..5),
        slacks in vec((any::<usize>(), select(&[-1.0, 1e7f32][..])), 0..4),
        (tolerance, is_poisoned) in (tolerance(), any::<bool>()),
    ) {
        let ty = ArrayType { element, shape };
        let expected = Array::from_fn(ty.clone(), |index| values[index % values.len()]).unwrap();
        let mut actual = expected.copy_as(&ty).unwrap();
        for (start, length, flipped, is_unwritten) in spoilt {
            for index in (start % ty.len()..ty.len()).take(length) {
                let bits = if is_unwritten { Poison::First.bits(element) } else { actual.bits(index) ^ flipped };
                actual.bytes[index * element.size()..][..element.size()].copy_from_slice(&bits.to_le_bytes()[..element.size()]);
            }
        }
        let mut all = vec![0.0; ty.len() / 2 + 1];
        slacks.into_iter().for_each(|(at, slack)| all[at % (ty.len() / 2 + 1)] = slack);
        let leeway = &Leeway::of(&all);
        let comparison =
            Comparison { name: "y", engine: None, actual: &actual, expected: &expected, leeway, tolerance, is_poisoned };
        check(&comparison, &comparison.diff());
    }

    #[test]
    fn marks_fold_into_the_rows_and_columns_that_have_them(
        (rows, columns) in (1..9usize, 1..200usize),
        chosen in vec(any::<usize>(), 0..30),
    ) {
        let chosen: Vec<_> = chosen.into_iter().map(|index| index % (rows * columns)).collect();
        let (mut marks, mut folded) = (ElementSet::none(rows * columns), ElementSet::none(columns));
        chosen.iter().for_each(|&index| marks.set(index));
        let parts: Vec<_> = marks.parts(columns, rows * columns).collect();
        parts.iter().for_each(|row| folded.add_row(&marks, row * columns, columns));
        assert_eq!(parts, Vec::from_iter((0..rows).filter(|&row| chosen.iter().any(|index| index / columns == row))));
        assert!((0..columns).all(|column| folded.has(column) == chosen.iter().any(|index| index % columns == column)));
        assert!(folded.last() < Some(columns) && marks.last() == chosen.iter().copied().max());
    }
}
