use super::*;

const SAXPY: &str = r#"source = "saxpy.cu"
run = "saxpy<<<ceil_div(n, 256), 256>>>(n, 2.0, x, y)"
params.n = [1, 255]
buffers.x = "f32[n] = random(-1, 1)"
buffers.y = "f32[n] = random(-1, 1)"
expect.y = "2 * x + y"
"#;

pub fn trials(text: &str) -> Result<Vec<Trial>, Mistakes> {
    let (case, whole) = document::parse(Path::new("case.toml"), text.to_owned())?;
    expand("case", case, &whole, &Settings::default())
}

/// Each mistake as `the text it points at: its message (its help)`.
pub fn pointed(mistakes: &Mistakes) -> Vec<String> {
    let show = |Mistake { message, span, help, .. }: &Mistake| {
        let help = help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
        format!("{}: {message}{help}", &span.file.text[span.range.clone()])
    };
    mistakes.iter().map(show).collect()
}

fn names(text: &str) -> Vec<String> {
    trials(text).unwrap().into_iter().map(|trial| trial.name).collect()
}

fn mistakes(text: &str) -> Vec<String> {
    pointed(&trials(text).unwrap_err())
}

#[test]
fn variants_and_lists_multiply_into_named_trials() {
    let text = format!("{SAXPY}params.a = 2\n[variants.one]\n[variants.two]\nparams = {{ n = [7], b = [0.5, 'x'] }}");
    assert_eq!(names(&text), ["case::one::n=1", "case::one::n=255", "case::two::n=7,b=0.5", "case::two::n=7,b=x"]);
    assert_eq!(trials(&text).unwrap()[2].params.len(), 3);
}

#[test]
fn a_list_of_tables_gives_just_its_combinations() {
    let rows = "[{ n = 3, h = 5 }, { h = 1, n = 64 }]";
    assert_eq!(
        names(&SAXPY.replace("params.n = [1, 255]", &format!("params = {rows}"))),
        ["case::n=3,h=5", "case::n=64,h=1"]
    );
    let crossed = SAXPY.replace("params.n = [1, 255]", &format!("params.size = {rows}\nparams.r = [0, 1]"));
    assert_eq!(names(&crossed)[..3], ["case::n=3,h=5,r=0", "case::n=3,h=5,r=1", "case::n=64,h=1,r=0"]);
}

#[test]
fn a_variant_replaces_a_key_whatever_indices_it_names() {
    let variant = trials(&format!("{SAXPY}[variants.v]\nexpect.'y[i]' = 'i'")).unwrap().remove(0).variant;
    assert_eq!(variant.expectations.iter().map(|each| each.target.indices.len()).collect::<Vec<_>>(), [1]);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    assert_eq!(names(&format!("\u{feff}{}", SAXPY.replace('\n', "\r\n"))), names(SAXPY));
}

#[test]
fn mistakes_are_reported_together_and_once() {
    let text = SAXPY.replace("source", "sorce").replace("x = \"f32", "x = \"f23").replace("2 * x", "2 * * x");
    assert_eq!(
        mistakes(&format!("{text}[variants.a]\n[variants.b]\nfails = ['mismtach']")),
        [
            "sorce: unknown key `sorce` (did you mean `source`?)",
            "f23: unknown element type `f23` (did you mean `f32`?)",
            "*: expected a value, found `*`",
            "'mismtach': unknown kind of finding `mismtach` (did you mean `mismatch`?)",
        ]
    );
}

#[test]
fn a_top_level_key_under_a_header_is_explained() {
    for (header, key) in
        [("[defines]\nA = 1", "rounds = 2"), ("[let]\nb = 1", "tolerance.y = 'exact'"), ("[tolerance]", "seed = 1")]
    {
        let found = mistakes(&format!("{SAXPY}{header}\n{key}"));
        assert!(found[0].contains("is a top-level key, but TOML has nested it"), "{found:?}");
    }
}

#[test]
fn a_case_that_would_check_nothing_is_refused() {
    assert!(mistakes(&SAXPY.replace("expect.y", "#"))[0].contains("has no `expect`"));
    assert_eq!(names(&SAXPY.replace("expect.y", "expect = 'none' #")).len(), 2);
    assert!(mistakes(&SAXPY.replace("[1, 255]", "[]"))[0].contains("would have no trials"));
    assert!(mistakes(&SAXPY.replace("run =", "run = 'copy(x, y)' #"))[0].contains("launches no kernel"));
    assert!(mistakes(&format!("{SAXPY}may = ['mismatch']"))[0].contains("would let a wrong result pass"));
    assert!(mistakes("")[0].contains("names nothing to build"));
}

#[test]
fn too_many_trials_are_refused_before_any_is_made() {
    let axes: String = (0..40).map(|axis| format!("params.p{axis} = [1, 2, 3, 4]\n")).collect();
    assert!(mistakes(&format!("{SAXPY}{axes}"))[0].contains("more than 100,000 trials"));
}

#[test]
fn parameters_are_substituted_into_strings() {
    let trial = &trials(SAXPY).unwrap()[1];
    let substituted = |text| trial.substitute(&Text::detached(text)).map(|text| text.value);
    assert_eq!(substituted("{1, {n}} {} {n}").unwrap(), "{1, 255} {} 255");
    assert_eq!(substituted("{m}").unwrap_err().message, "unknown parameter `m`");
}

proptest::proptest! {
    #![proptest_config(crate::internals::seeded(256))]

    #[test]
    fn no_damage_to_a_case_panics(start in 0..SAXPY.len(), length in 0..12usize, patch in "[ -~é\n]{0,4}") {
        let damaged = format!("{}{patch}{}", &SAXPY[..start], &SAXPY[(start + length).min(SAXPY.len())..]);
        match trials(&damaged) {
            Ok(trials) => proptest::prop_assert!(!trials.is_empty()),
            Err(mistakes) => proptest::prop_assert!(mistakes.to_string().contains("case.toml")),
        }
    }
}

#[test]
fn the_schema_has_every_key_and_kind() {
    let schema: serde_json::Value = serde_json::from_str(SCHEMA).unwrap();
    let mut keys = [keys(), vec!["variants"]].concat();
    let mut described: Vec<_> = schema["properties"].as_object().unwrap().keys().collect();
    keys.sort();
    described.sort();
    assert_eq!(described, keys);
    let kinds = <warpcheck_diagnostics::Kind as strum::VariantArray>::VARIANTS;
    assert_eq!(schema["definitions"]["kind"]["enum"], serde_json::json!(kinds));
}
