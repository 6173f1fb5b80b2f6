//! Seeded properties of the parsers: what was written is read back, and damage is refused without a panic.

use std::io::{Cursor, Write};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use strum::VariantArray;
use warpcheck_diagnostics::Witness;

use super::parsers::{Parser, array};
use crate::array::{Array, ArrayType, Element, Number, npy};

fn saved(array: &Array, ending: &str) -> Vec<u8> {
    let (element, shape) = (array.ty.element, &array.ty.shape);
    match ending {
        "npy" => {
            let file = tempfile::NamedTempFile::new().unwrap();
            npy::write(file.path(), array).and_then(|()| std::fs::read(&file)).unwrap()
        }
        "npz" => {
            let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
            archive.start_file("y.npy", zip::write::SimpleFileOptions::default()).unwrap();
            archive.write_all(&saved(array, "npy")).unwrap();
            archive.finish().unwrap().into_inner()
        }
        "safetensors" => {
            let dtype = element.to_string().to_uppercase().replace("F8", "F8_");
            let header =
                serde_json::json!({ "y": { "dtype": dtype, "shape": shape, "data_offsets": [0, array.bytes.len()] } })
                    .to_string();
            [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &array.bytes].concat()
        }
        _ => {
            let cell = |index: usize| {
                format!(
                    "{}{}",
                    array.get(index),
                    if (index + 1).is_multiple_of(array.ty.columns()) { ";\r\n" } else { ";" }
                )
            };
            (0..array.ty.len()).map(cell).collect::<String>().replace('.', ",").into()
        }
    }
}

fn sample(parser: Parser) -> Option<Vec<u8>> {
    let numbers = Array::from_fn(ArrayType { element: Element::F32, shape: vec![2, 3] }, |index| {
        Number::Float(index as f64 / 4.0)
    })
    .unwrap();
    Some(match parser {
        Parser::Case => std::fs::read("cases/kernels/softmax.toml").unwrap(),
        Parser::Expression => b"i < 1 ? row[j % 2] / 3 : max(i32(a[i, k]) << 2 for k in range(1, n) if k != j)".into(),
        Parser::Csv => saved(&numbers, "csv"),
        Parser::Npy => saved(&numbers, "npy"),
        Parser::Npz => saved(&numbers, "npz"),
        Parser::Safetensors => saved(&numbers, "safetensors"),
        Parser::SanitizerXml => std::fs::read("tests/fixtures/sanitizer/shared-race.xml").unwrap(),
        Parser::Declarations => std::fs::read("kernels/softmax.cu").unwrap(),
        Parser::CompileCommands => {
            br#"[{"directory": "/", "file": ".", "command": "nvcc -x cu -DN=2 -I /usr -Xcompiler=-O2,-g"}]"#.into()
        }
        Parser::Printed => b"total 1.5e0".into(),
        // PTX has its own test, and compiled code needs a toolkit to make.
        Parser::Ptx | Parser::Cubin | Parser::Fatbin => return None,
    })
}

#[test]
fn every_sample_is_accepted() {
    for &parser in Parser::VARIANTS {
        assert_eq!(sample(parser).map_or(Ok(()), |bytes| parser.feed(&bytes)), Ok(()), "{parser:?}");
    }
}

/// An integer expression's text, with no more brackets than C needs, its precedence and its value.
fn expression() -> impl Strategy<Value = (String, u8, i128)> {
    type Operator = (&'static str, u8, fn(i128, i128) -> Option<i128>);
    const OPERATORS: &[Operator] = &[
        ("*", 9, i128::checked_mul),
        ("/", 9, i128::checked_div),
        ("%", 9, i128::checked_rem),
        ("+", 8, i128::checked_add),
        ("-", 8, i128::checked_sub),
        ("<", 6, |a, b| Some((a < b).into())),
        ("==", 5, |a, b| Some((a == b).into())),
        ("&", 4, |a, b| Some(a & b)),
        ("^", 3, |a, b| Some(a ^ b)),
        ("|", 2, |a, b| Some(a | b)),
        ("&&", 1, |a, b| Some((a != 0 && b != 0).into())),
        ("||", 0, |a, b| Some((a != 0 || b != 0).into())),
    ];
    let leaf = prop_oneof![(-9..10i128).prop_map(|value| (value.to_string(), 10, value)), Just(("n".into(), 10, 3))];
    leaf.prop_recursive(4, 16, 2, |part| {
        (part.clone(), select(OPERATORS), part).prop_map(|(left, (sign, level, apply), right)| {
            let wrapped = |(text, own, _): &(String, u8, i128), least| {
                if *own < least { format!("({text})") } else { text.clone() }
            };
            let text = format!("{} {sign} {}", wrapped(&left, level), wrapped(&right, level + 1));
            apply(left.2, right.2).map_or(left, |value| (text, level, value))
        })
    })
}

proptest! {
    #![proptest_config(super::seeded(500))]

    #[test]
    fn damage_is_refused_with_a_reason_or_harmless(
        edits in vec((any::<usize>(), 0..6usize, prop_oneof![vec(any::<u8>(), 0..3), "[ -~é\n]{0,4}".prop_map(Vec::from)]), 1..4),
    ) {
        for (parser, mut bytes) in Parser::VARIANTS.iter().filter_map(|&parser| Some((parser, sample(parser)?))) {
            for (start, length, patch) in edits.clone() {
                let start = start % (bytes.len() + 1);
                bytes.splice(start..bytes.len().min(start + length), patch);
            }
            prop_assert_ne!(parser.feed(&bytes), Err(String::new()));
        }
    }

    #[test]
    fn an_array_is_read_as_it_was_saved_and_refused_when_cut(
        element in select(Element::VARIANTS),
        shape in vec(1..5usize, 1..4),
        values in vec(-300.0..300.0, 64),
        cut in any::<usize>(),
    ) {
        let original = Array::from_fn(ArrayType { element, shape }, |index| Number::Float(values[index])).unwrap();
        for ending in ["npy", "npz", "safetensors", "csv"] {
            let bytes = saved(&original, ending);
            let read = array(&bytes, ending, Some(element)).unwrap().converted(element).unwrap();
            prop_assert_eq!(&read.bytes[..], &original.bytes[..], "{}", ending);
            if ending != "csv" {
                prop_assert_eq!(&read.ty, &original.ty);
                prop_assert!(array(&bytes[..cut % bytes.len()], ending, None).is_err());
            }
        }
    }

    #[test]
    fn an_expression_has_the_value_that_c_gives_it((text, _, value) in expression()) {
        let formula = format!("1 / (({text}) == {value})");
        prop_assert_eq!(Parser::Expression.feed(formula.as_bytes()), Ok(()));
        let by_zero = format!("1 / (({text}) - {value})");
        prop_assert!(Parser::Expression.feed(by_zero.as_bytes()).is_err());
    }

    #[test]
    fn every_record_is_counted_and_a_cut_log_is_never_clean(kernels in vec("[a-c<&]{1,2}", 1..9), cut in any::<usize>()) {
        let record = |kernel: &String| {
            format!("<record><kind>Initcheck</kind><where><func>{}</func></where></record>", quick_xml::escape::escape(kernel))
        };
        let xml = format!("<ComputeSanitizerOutput>{}</ComputeSanitizerOutput>", kernels.iter().map(record).collect::<String>());
        let read = |xml| crate::sanitizer::interpret(Witness::Initcheck, "ERROR SUMMARY: 1 error", xml, &[]);
        let findings = read(&xml).unwrap();
        for kernel in &kernels {
            let told = findings.findings.iter().filter(|finding| finding.message.starts_with(&format!("`{kernel}`")));
            prop_assert_eq!(told.map(|finding| finding.count).sum::<u64>(), kernels.iter().filter(|each| *each == kernel).count() as u64);
        }
        prop_assert!(read(&xml[..cut % xml.len()]).is_err());
    }

    #[test]
    fn a_case_has_a_trial_for_each_variant_and_combination(lists in vec(1..4usize, 0..4), variants in 0..3usize) {
        let params = lists.iter().enumerate().map(|(at, &length)| format!("params.p{at} = {:?}\n", Vec::from_iter(0..length)));
        let tables = (0..variants).map(|at| format!("[variants.v{at}]\n"));
        let text = format!("source = 'k.cu'\nrun = 'k<<<1, 1>>>()'\nexpect = 'none'\n{}", params.chain(tables).collect::<String>());
        let names: std::collections::HashSet<_> = crate::case::tests::trials(&text).unwrap().into_iter().map(|trial| trial.name).collect();
        prop_assert_eq!(names.len(), variants.max(1) * lists.iter().product::<usize>());
    }
}
