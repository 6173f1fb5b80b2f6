use std::time::{Duration, Instant};

use super::diff::Comparison;
use super::*;
use crate::array::{Array, ArrayType, Element, Number};
use crate::case::{Subject, Tolerance};
use crate::engine::Engine;
use crate::expr::Leeway;
use crate::plan::Data;

fn array(shape: &[usize], value_at: impl Fn(usize) -> f64) -> Array {
    Array::from_fn(ArrayType { element: Element::F32, shape: shape.into() }, |index| Number::Float(value_at(index)))
        .unwrap()
}

fn compare(actual: &Array, expected: &Array, tolerance: Option<Tolerance>) -> Diff {
    Comparison {
        name: "y",
        engine: Some(Engine::Cpu),
        actual,
        expected,
        leeway: &Leeway::default(),
        tolerance,
        is_poisoned: true,
    }
    .diff()
}

/// Where the elements that `is_wrong` picks are wrong, each by a different amount.
fn damage(shape: &[usize], is_wrong: impl Fn(usize) -> bool) -> String {
    let actual = array(shape, |index| if is_wrong(index) { -((index * index + 1) as f64) } else { index as f64 });
    compare(&actual, &array(shape, |index| index as f64), None).damage.unwrap()
}

#[test]
fn damage_is_put_into_words() {
    let scattered_rows = |index: usize| index % 128 < 16 && (index / 128).count_ones() == 3;
    assert_eq!(damage(&[128, 128], scattered_rows), "columns 0 to 15 of 35 rows");
    assert_eq!(damage(&[1000], |index| index >= 768), "the last 232 elements");
    assert_eq!(damage(&[10, 100], |index| index >= 768), "the last 232 elements");
    assert_eq!(damage(&[10, 100], |index| index >= 800), "the last 2 rows");
    assert_eq!(damage(&[48, 64], |index| index % 64 >= 2), "columns 2 to 63 of all 48 rows");
    assert_eq!(damage(&[1024], |index| index % 256 == 255), "one element in 256, from 255 to 1,023");
    assert_eq!(damage(&[4, 5, 6], |index| index == 37), "the element at [1, 1, 1]");
    assert_eq!(damage(&[4, 5, 6], |index| index / 30 == 1), "plane 1");

    let pattern = |wrong: fn(f64) -> f64| {
        compare(&array(&[9], |index| wrong(index as f64 + 1.0)), &array(&[9], |index| index as f64 + 1.0), None)
            .damage
            .unwrap()
    };
    assert_eq!(pattern(|_| 0.0), "every value is 0");
    assert_eq!(pattern(|value| value + 50.0), "every element; each is 50 too high");
    assert_eq!(pattern(|value| value * 2.0), "every element; each is 2 times the expected value");
}

#[test]
fn the_diff_counts_and_locates_across_tiles() {
    let wrong = [(5, 1.5), (70_000, -3.0), (140_000, f64::from(1f32.next_up()))];
    let actual = array(&[400, 500], |index| wrong.iter().find(|entry| entry.0 == index).map_or(1.0, |entry| entry.1));
    let diff = compare(&actual, &array(&[400, 500], |_| 1.0), Some(Tolerance::default()));
    assert_eq!(
        (diff.elements, diff.mismatches, diff.first, diff.worst),
        (200_000, 3, Some(vec![0, 5]), Some(vec![140, 0]))
    );
    assert_eq!((diff.largest.max_abs_error, diff.largest.max_rel_error), (4.0, 4.0));
    assert_eq!(diff.largest.max_ulp_error, u64::from(1f32.to_bits()) + u64::from(3f32.to_bits()));
    assert_eq!(
        compare(&actual, &array(&[400, 500], |_| 1.0), Some(Tolerance { ulp: 1, ..Tolerance::default() })).mismatches,
        2
    );
}

#[test]
fn only_a_nan_matches_a_nan_and_poison_matches_nothing() {
    let (nan, inf, lax) = (f64::NAN, f64::INFINITY, Some(Tolerance { abs: 1e30, rel: 1e30, ulp: u64::MAX }));
    let mut actual = array(&[7], |index| [nan, nan, 1.0, inf, inf, -0.0, 0.0][index]);
    actual.bytes[24..].fill(0xff);
    let diff = compare(&actual, &array(&[7], |index| [nan, 1.0, nan, inf, -inf, 0.0, nan][index]), lax);
    assert_eq!(
        (diff.mismatches, diff.unwritten, diff.actual.nan, diff.actual.infinite, diff.expected.nan),
        (4, 1, 2, 2, 3)
    );
}

#[test]
fn a_marker_value_does_not_lift_the_default_tolerance() {
    let masked = |scale: f64| array(&[100], move |index| if index == 0 { -1e30 } else { scale });
    assert_eq!(compare(&masked(1.001), &masked(1.0), None).mismatches, 99);
}

/// The mismatches of `y`, when `kernel` computes it in f32 from the fills and the tolerance is the default.
fn mismatches_by_default(case: &str, kernel: impl Fn(&dyn Fn(usize, usize) -> f32, usize) -> f32) -> usize {
    let trial =
        crate::case::tests::trials(&format!("source = 's.cu'\nrun = 'k<<<1, 1>>>()'\n{case}")).unwrap().remove(0);
    let Subject::Kernels(kernels) = &trial.variant.subject else { panic!("not a kernel case") };
    let (data, deadline) =
        (Data::bind(&trial, kernels, &mut Default::default()).unwrap(), Instant::now() + Duration::from_secs(600));
    let inputs = data.inputs(deadline).unwrap();
    let input = |buffer: usize, index: usize| inputs[buffer].as_ref().unwrap().get(index).as_f64() as f32;
    let results = [Some(array(&data.buffers[0].ty.shape, |index| kernel(&input, index).into()))];
    let mut values = BufferChecker::new(&data, &inputs, &[]);
    values.check_round(Engine::Cpu, &results, deadline).unwrap();
    values.finish().0[0].mismatches
}

#[test]
fn the_default_tolerance_fails_a_wide_softmax_that_is_a_fifth_too_high() {
    let case = "buffers = { y = 'f32[50257]', x = 'f32[50257] = normal(0, 1)' }\nexpect.y = 'exp(x) / sum(exp(x[k]) for k in range(50257))'";
    let softmax = |scale: f32| {
        let total = std::cell::OnceCell::new();
        mismatches_by_default(case, |x, index| {
            scale * x(1, index).exp() / total.get_or_init(|| (0..50_257).map(|k| x(1, k).exp()).sum::<f32>())
        })
    };
    assert_eq!((softmax(1.0), softmax(1.2)), (0, 50_257));
}

#[test]
fn the_default_tolerance_fails_an_adamw_step_without_its_decay() {
    let case = "buffers = { y = 'f32[4096]', p = 'f32[4096] = normal(0, 0.02)', step = 'f32[4096] = normal(0, 1)' }\nexpect.y = 'p - 3e-4 * (step + 0.1 * p)'";
    let adamw = |decay: f32| {
        mismatches_by_default(case, |input, index| input(1, index) - 3e-4 * (input(2, index) + decay * input(1, index)))
    };
    assert_eq!(adamw(0.1), 0);
    assert!(adamw(0.0) > 2048);
}

#[test]
fn the_default_tolerance_passes_a_deep_matrix_product_and_fails_one_that_drops_a_term() {
    for fill in ["random(-1, 1)", "random(0, 1)"] {
        let case = format!(
            "buffers = {{ y = 'f32[16, 16]', a = 'f32[16, 4096] = {fill}', b = 'f32[4096, 16] = {fill}' }}\n\
             expect.'y[i, j]' = 'sum(a[i, k] * b[k, j] for k in range(4096))'"
        );
        let product = |depth: usize| {
            mismatches_by_default(&case, |input, at| {
                (0..depth).map(|k| input(1, at / 16 * 4096 + k) * input(2, k * 16 + at % 16)).sum()
            })
        };
        assert_eq!(product(4096), 0);
        assert!(product(4095) > 200);
    }
}

#[test]
fn printed_numbers_are_compared_as_numbers() {
    let differs = |actual, expected| compare_printed(actual, expected, None).map(|finding| finding.message);
    assert_eq!(differs("node 2:  2.000000 2.25e0,x=-nan\r\n", "node 2: 2 2.25, x = nan"), None);
    assert_eq!(
        differs("total 1000001", "total 1000000").unwrap(),
        "the output is wrong in 1 of 1 number: line 1 has `1000001` where `1000000` is expected"
    );
    assert!(differs("3e4567ab", "7e9999ab").is_some());
    assert!(
        differs("sm_80", "sm_80.0").is_some()
            && differs("ok", "OK").is_some()
            && differs("1 2", "1 2 3").is_some()
            && differs("", "1").is_some()
    );
    assert_eq!(compare_printed("0.51", "0.5", Some(Tolerance { abs: 0.02, ..Tolerance::default() })), None);
}

#[test]
fn a_printed_failure_is_told_from_a_tally_of_none() {
    let is_failure = |line: &&str| super::printed_failure([line, ""]).is_some();
    let failures =
        ["Test FAILED", "Result = FAIL", "test 0 failed", "3 passed, 1 failed", "Verification failed!", "FAILED at 0"];
    let others =
        ["12 passed, 0 failed", "FAILED: 0", "0 tests failed", "Failed tests: 0", "no test FAILED_ONCE", "PASSED"];
    assert_eq!(Vec::from_iter(failures.into_iter().chain(others).filter(is_failure)), failures);
}
