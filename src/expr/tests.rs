use proptest::prelude::*;

use super::*;
use crate::array::{Array, Element};
use crate::error::Text;

/// Evaluates `target = formula` where n = 4 and `a` is the f32[2, 3] holding 0 to 5.
fn evaluate(
    target: &str,
    element: Element,
    shape: &[usize],
    formula: &str,
    purpose: Purpose,
) -> Result<(Array, Leeway), Mistake> {
    let a = ArrayType { element: Element::F32, shape: vec![2, 3] };
    let inputs = [Some(Array::from_fn(a.clone(), |index| Number::Int(index as i128)).unwrap())];
    let define = |target, body| Definition {
        target: parse_target(&Text::detached(target)).unwrap(),
        body: parse(&Text::detached(body)).unwrap(),
    };
    let scope = Scope {
        params: &Params::from([("n".to_owned(), Param::Number(Number::Int(4)))]),
        definitions: &[
            define("row[i]", "sum(a[i, k] for k in range(3))"),
            define("next[i]", "i + 1"),
            define("loop", "loop"),
        ],
        buffers: &[KnownBuffer { name: "a".into(), ty: a, pitch: None, filled: true, is_structs: false }],
    };
    let ty = ArrayType { element, shape: shape.to_vec() };
    let (target, formula) = (parse_target(&Text::detached(target))?, parse(&Text::detached(formula))?);
    let deadline = Some(std::time::Instant::now() + std::time::Duration::from_secs(60));
    Formula::compile(&scope, &target, &formula, &ty, purpose)?.evaluate(Context {
        loads: None,
        inputs: &inputs,
        round: 2,
        stream: 7,
        deadline,
    })
}

fn floats(array: &Array) -> Vec<f64> {
    (0..array.ty.len()).map(|index| array.get(index).as_f64()).collect()
}

fn values(target: &str, shape: &[usize], formula: &str) -> Vec<f64> {
    floats(&evaluate(target, Element::F64, shape, formula, Purpose::Expectation).unwrap().0)
}

fn mistake(formula: &str) -> Mistake {
    evaluate("y", Element::F64, &[2, 3], formula, Purpose::Expectation).unwrap_err()
}

#[test]
fn arithmetic_is_that_of_c() {
    for (formula, expected) in [
        ("(n + 255) / 256", 1.0),
        ("-7 / 2", -3.0),
        ("-7 % 2", -1.0),
        ("7 / 2.0f", 3.5),
        ("1 + 2 * 3 << 1 | 1", 15.0),
        ("n > 3 && !0 ? 1e-1 : 2", 0.1),
        ("0 && 1 / 0", 0.0),
        ("ceil_div(9, n) + ceil_div(8, n)", 5.0),
        ("u8(0x1ff) + i8(255) + i32(-2.9)", 252.0),
        ("f16(0.1)", 0.0999755859375),
        ("u64(0xffffffffffffffff * 0xffffffffffffffff)", 1.0),
        ("clamp(9, 0, n - 1) + max(1, 2.5, 2)", 5.5),
        ("round + round(2.5) + sqrtf(4)", 7.0),
        ("sum(i * j for i in range(n) if i != 2 for j in range(i, 0, -1))", 19.0),
        ("next[next[1]]", 3.0),
    ] {
        assert_eq!(values("y", &[1], formula), [expected], "{formula}");
    }
}

#[test]
fn formulas_read_buffers_by_position_and_by_index() {
    assert_eq!(values("y", &[2, 3], "2 * a + index"), [0.0, 3.0, 6.0, 9.0, 12.0, 15.0]);
    assert_eq!(values("y[j, i]", &[3, 2], "a[i, j]"), [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
    assert_eq!(values("y[i, j]", &[2, 3], "row[i] - a"), [3.0, 2.0, 1.0, 9.0, 8.0, 7.0]);
    assert_eq!(values("y[i, j]", &[2, 3], "max(a[k, j] for k in range(2))"), [3.0, 4.0, 5.0, 3.0, 4.0, 5.0]);
}

#[test]
fn a_row_sum_is_computed_once_for_its_row() {
    // Once for each element would be 10^11 terms.
    let sums = values("y[i, j]", &[2, 250_000], "sum(i + 1 for k in range(200000))");
    assert_eq!((sums[0], sums[499_999]), (200_000.0, 400_000.0));
}

#[test]
fn any_marks_elements_even_through_a_remembered_sum() {
    let formula = "sum(i == 1 ? any : 1 for k in range(2))";
    let (_, leeway) = evaluate("y[i, j]", Element::I32, &[3, 2], formula, Purpose::Expectation).unwrap();
    let checked: Vec<_> = (0..6).map(|index| leeway.slack(index).is_some()).collect();
    assert_eq!(checked, [true, true, false, false, true, true]);
}

#[test]
fn random_fills_exclude_their_upper_bound() {
    let fill = |element, formula| floats(&evaluate("y", element, &[20_000], formula, Purpose::Fill).unwrap().0);
    let coarse = fill(Element::Bf16, "random(0, 1)");
    assert!(coarse.iter().all(|value| (0.0..1.0).contains(value)) && coarse.iter().any(|&value| value > 0.99));
    let dice = fill(Element::I32, "random(-1, 2)");
    assert!([-1.0, 0.0, 1.0].iter().all(|face| dice.contains(face)) && !dice.contains(&2.0));
    let normal = fill(Element::F64, "normal(3, 2)");
    let variance = normal.iter().map(|value| (value - 3.0).powi(2)).sum::<f64>() / 20_000.0;
    assert!((variance - 4.0).abs() < 0.2, "{variance}");
}

#[test]
fn a_seed_means_the_same_data_in_every_release() {
    let (array, _) = evaluate("y", Element::U16, &[5000], "random(0, 1000)", Purpose::Fill).unwrap();
    assert_eq!([0, 1, 4096].map(|index| array.bits(index)), [144, 303, 73]);
}

#[test]
fn mistakes_point_at_their_part_of_the_formula() {
    for (formula, part, message) in [
        ("1 + nn", "nn", "unknown name `nn`"),
        ("ceil(n / 256)", "ceil(n / 256)", "`ceil` of an integer does nothing"),
        ("2 * a[2, 0]", "a[2, 0]", "this reads index 2 on axis 0 of `a`, which is f32[2, 3]"),
        ("a[0]", "a[0]", "`a` is f32[2, 3], so it takes 2 indices"),
        ("a[0.5, 0]", "0.5", "an index must be an integer"),
        ("1 + 1 / (n - 4)", "1 / (n - 4)", "this divides 1 by 0"),
        ("sqrt(1, 2)", "sqrt", "`sqrt` takes 1 argument, not 2"),
        ("random(0, 1)", "random(0, 1)", "`random` belongs in a buffer's fill"),
        ("loop", "loop", "`loop` is defined in terms of itself"),
        ("(1 + 2", "", "expected `)`, found the end"),
        ("n × 2", "×", "unexpected character"),
    ] {
        let mistake = mistake(formula);
        assert!(mistake.message.starts_with(message), "{formula}: {}", mistake.message);
        assert_eq!(&mistake.span.file.text[mistake.span.range.clone()], part);
    }
}

#[test]
fn depth_is_limited() {
    for formula in ["(".repeat(50_000), "-".repeat(50_000), "1+".repeat(50_000) + "1"] {
        assert!(mistake(&formula).message.contains("nested more than 128 deep"));
    }
    assert_eq!(values("y", &[1], &format!("{}1{}", "abs(".repeat(127), ")".repeat(127))), [1.0]);
}

#[test]
fn a_leading_zero_is_not_taken_for_decimal() {
    assert_eq!(mistake("010").message, "`010` would be octal in C");
    assert_eq!(values("y", &[1], "00 + 0x10 + 01.5"), [17.5]);
}

proptest! {
    #![proptest_config(crate::internals::seeded(2000))]

    #[test]
    fn no_formula_panics(formula in r"(a|n|row|sum|min|ceil_div|u8| for k in range\(|[0-9]|\.|[-+*/%<>!~&|^?:,()\[\]é]){0,14}") {
        if let Err(mistake) = evaluate("y[i, j]", Element::I32, &[2, 3], &formula, Purpose::Fill) {
            prop_assert!(mistake.render().contains("error"));
        }
    }
}
