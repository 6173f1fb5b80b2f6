use proptest::prelude::*;

use super::*;

const SAMPLE: &str = r#"
.version 8.0
.target sm_90a, debug
.address_size 64
.extern .func (.param .b32 status) vprintf (.param .b64 format, .param .b64 values);
.const .align 4 .b8 table[8] = {1, 2, 0xff00(generic(other) + 4)};
.extern .shared .align 16 .b8 dynamic[];
.visible .entry scale(.param .u64 .ptr .global .align 1 data, .param .align 8 .b8 options[24])
.maxntid 256, 1, 1
{
    .reg .pred %p<2>; /* a comment
    over two lines */
    .loc 1 16 3
    .loc 2 40 1, function_name $name+4, inlined_at 1 16 3
    .loc 3 107 3, function_name $other, inlined_at 2 40 1
    @!%p1 ld.global.L1::no_allocate.v2.f32 {%f1, _}, [%rd1+-8];
    { .reg.b32 t; shfl.sync.up.b32 t|%p1, %r1, (1 << 4) | 3, 0f3F800000, -1; }
$done: ret;
}
.file 1 "/home/andr\303\251/scale.cu"
.section .debug_str { $name: .b8 95, 0 }
"#;

fn name(name: &str, offset: i64) -> Operand {
    Operand::Name(name.into(), offset)
}

#[test]
fn declarations_are_read() {
    let module = parse(SAMPLE).unwrap();
    assert_eq!((module.target.number, module.files[&1].as_str()), (90, "/home/andré/scale.cu"));
    assert_eq!(module.variables[0].initial[2], Operand::Masked(0xff00, Operand::Generic("other".into(), 4).into()));
    assert_eq!((module.variables[1].is_extern, module.variables[1].bytes()), (true, 0));
    let kernel = module.kernels().next().unwrap();
    let params: Vec<_> = kernel.params.iter().map(|param| (param.space, param.bytes(), param.align)).collect();
    assert_eq!(params, [(Space::Param, 8, 8), (Space::Param, 24, 8)]);
    assert_eq!(kernel.tuning["maxntid"], [256, 1, 1]);
}

#[test]
fn instructions_keep_their_operands_and_the_calls_that_were_inlined() {
    let module = parse(SAMPLE).unwrap();
    let body = module.functions[1].body.as_ref().unwrap();
    let [_, Statement::Instruction(load), _, _, Statement::Instruction(shuffle), ..] = &body[..] else {
        panic!("{body:?}")
    };
    assert_eq!((load.spelling.as_str(), load.line), ("ld.global.L1::no_allocate.v2.f32", 16));
    assert_eq!(load.guard, Some(Operand::Not(name("%p1", 0).into())));
    assert_eq!(load.operands[1], Operand::Address(vec![name("%rd1", -8)]));
    assert_eq!(load.origin.iter().map(|at| (at.file, at.line)).collect::<Vec<_>>(), [(3, 107), (2, 40), (1, 16)]);
    assert_eq!(shuffle.operands[0], Operand::Pair(name("t", 0).into(), name("%p1", 0).into()));
    assert_eq!(shuffle.operands[2..], [Operand::Int(19), Operand::F32(0x3f80_0000), Operand::Int(-1)]);
}

#[test]
fn errors_name_their_line() {
    let error = |text: &str| parse(text).unwrap_err().to_string();
    assert_eq!(error(&SAMPLE.replace("[%rd1+-8];", "[%rd1+-8;")), "line 16 of the PTX: expected `,` or `]`, found `;`");
    let truncated = &SAMPLE[..SAMPLE.find("$done").unwrap()];
    assert_eq!(error(truncated), "line 17 of the PTX: expected an instruction or `}`, but the text ends");
    assert_eq!(error(""), "line 1 of the PTX: expected `.version`, but the text ends");
    assert!(error(&SAMPLE.replace("{1, 2", &"{".repeat(100_000))).contains("nested more than 64 deep"));
}

#[test]
fn windows_line_ends_and_a_byte_order_mark_change_nothing() {
    let saved = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    assert_eq!(format!("{:?}", parse(&saved)), format!("{:?}", parse(SAMPLE)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_text_parses_or_fails_on_a_real_line(start in 0..SAMPLE.len(), length in 0..40usize, patch in "[ -~é\n]{0,6}") {
        let damaged = format!("{}{patch}{}", &SAMPLE[..start], &SAMPLE[(start + length).min(SAMPLE.len())..]);
        for text in [&damaged, &SAMPLE[..start]] {
            if let Err(error) = parse(text) {
                prop_assert!((1..=text.lines().count().max(1)).contains(&(error.line as usize)), "{error}");
            }
        }
    }
}
