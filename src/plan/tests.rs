use std::time::{Duration, Instant};

use super::*;
use crate::case::Subject;
use crate::case::tests::{pointed, trials};
use crate::error::Mistakes;

const PTX: &str = ".version 8.0 .target sm_80 .address_size 64
.const .align 4 .b8 weights[16];
.entry _ZN4blas5saxpyEifPKfPf(.param .u32 n, .param .f32 a, .param .u64 x, .param .u64 y) { ret; }
.entry plain(.param .u32 n, .param .u64 x) { ret; }
.entry _Z6packed4View(.param .align 8 .b8 view[24]) { ret; }";

fn bind(run: &str, more: &str) -> Result<(Data, Plan), Mistakes> {
    let text = format!(
        "source = 's.cu'\nrun = '{run}'\nparams.n = 5\nexpect.y = 'x'\n\
         buffers.x = 'f32[n] = random(0, 1)'\nbuffers.y = 'f32[n]'\nbuffers.k = 'i32[n] = [1, 2, 3, 4, 5]'\n{more}"
    );
    let trial = trials(&text)?.remove(0);
    let Subject::Kernels(kernels) = &trial.variant.subject else { panic!("not a kernel case") };
    let mut mistakes = Mistakes::default();
    let data = Data::bind(&trial, kernels, &mut mistakes);
    let data = mistakes.or(data)?;
    let (code, interface) = (
        Code::Module { file: "s.ptx".into(), is_prebuilt: true, profile: warpcheck_sim::DeviceProfile::DEFAULT },
        Interface::of(&warpcheck_ptx::parse(PTX).unwrap()),
    );
    let plan = Plan::bind(&trial, kernels, &data, code, &interface, &[])?;
    Ok((data, plan))
}

fn launch(run: &str) -> Launch {
    match bind(run, "").map_err(|mistakes| pointed(&mistakes)).unwrap().1.steps.remove(0) {
        Step::Launch(launch) => launch,
        other => panic!("{other:?}"),
    }
}

fn mistakes(run: &str, more: &str) -> Vec<String> {
    pointed(&bind(run, more).err().expect("a mistake"))
}

#[test]
fn arguments_are_converted_to_the_signature() {
    let launch = launch("saxpy<<<(n, 2), dim3(8), n * 4>>>(-n, 2, x + 3, nullptr);");
    assert_eq!(
        (&*launch.entry, launch.grid, launch.block, launch.shared_bytes),
        ("_ZN4blas5saxpyEifPKfPf", [5, 2, 1], [8, 1, 1], 20)
    );
    let bytes: Vec<_> = launch.arguments.iter().map(|argument| &argument.bytes[..]).collect();
    assert_eq!(bytes, [&(-5i32).to_le_bytes()[..], &2f32.to_le_bytes(), &12u64.to_le_bytes(), &[0; 8]]);
    assert_eq!(
        (&launch.arguments[2].addresses[..], launch.arguments[3].addresses.len()),
        (&[(0, Storage::Buffer(0))][..], 0)
    );
}

#[test]
fn a_struct_is_laid_out_as_in_c() {
    let argument = launch("packed<<<1, 1>>>({u8(7), y + 1, i32(n)})").arguments.remove(0);
    assert_eq!(argument.bytes, [7u64, 4, 5].map(u64::to_le_bytes).concat());
    assert_eq!(argument.addresses, [(8, Storage::Buffer(1))]);
}

#[test]
fn wrong_arguments_are_shown_beside_the_signature() {
    let help = "(the kernel is `blas::saxpy(int, float, float const*, float*)`)";
    assert_eq!(
        mistakes("saxpy<<<1, 1>>>(n, x)", ""),
        [format!("saxpy<<<1, 1>>>(n, x): `saxpy` takes 4 arguments, not 2 {help}")]
    );
    assert_eq!(
        mistakes("saxpy<<<1, 1>>>(2.5, x, k, n)", ""),
        [
            format!("2.5: the kernel takes `int` here, but this is 2.5 {help}"),
            format!("x: the kernel takes `float` here, but this is a pointer {help}"),
            format!("k: the kernel takes `float const*` here, but `k` is i32[5] {help}"),
            format!("n: the kernel takes `float*` here, but this is 5 {help}"),
        ]
    );
    assert!(mistakes("plain<<<1, 1>>>(1 << 32, x)", "")[0].contains("takes `u32` here, but this is 4294967296"));
    assert_eq!(mistakes("plian<<<1, 1>>>(n, x)", ""), ["plian: unknown kernel `plian` (did you mean `plain`?)"]);
}

#[test]
fn sizes_that_do_not_fit_are_refused() {
    for (more, message) in [
        ("buffers.z = 'f32[n - 5]'", "an extent must be at least 1, and this is 0"),
        ("buffers.z = 'f32[1 << 40, 1 << 40]'", "takes the trial's buffers past"),
        ("buffers.z = 'f32[2] = [1, 2, 3]'", "this lists 3 values, but `z` is f32[2]"),
        ("buffers.z = 'u8[1] = [256]'", "u8 cannot hold 256"),
        ("buffers.z = 'f32[2] = x'", "`x` is f32[5], which does not fit f32[2]"),
        ("buffers.z = 'f32[n] = y'", "`y` has no fill"),
        ("buffers.z = 'f32[n] = z'", "in a circle"),
        ("buffers.weights = { type = 'f32[n]', memory = 'symbol' }", "f32[5] is 20 bytes, but the variable has 16"),
        ("textures.t = { from = 'k', filter = 'linear' }", "only floats can be filtered"),
    ] {
        let found = mistakes("plain<<<1, 1>>>(n, x)", more);
        assert!(found[0].contains(message), "{found:?}");
    }
}

#[test]
fn each_buffer_has_its_own_stream_whatever_else_the_case_holds() {
    let fills = |more: &str| -> Vec<Vec<u8>> {
        let inputs =
            bind("plain<<<1, 1>>>(n, x)", more).unwrap().0.inputs(Instant::now() + Duration::from_secs(60)).unwrap();
        inputs.iter().flatten().map(|array| array.bytes.to_vec()).collect()
    };
    let with_more = fills("buffers.copy = 'f32[n] = later'\nbuffers.later = 'f32[n] = random(0, 1)'");
    assert_eq!((&with_more[0], &with_more[2]), (&fills("")[0], &with_more[3]));
    assert_ne!(with_more[0], with_more[3]);
    assert_ne!(fills("seed = 1")[0], fills("")[0]);
}

#[test]
fn offsets_are_described_in_the_users_terms() {
    let (data, _) =
        bind("plain<<<1, 1>>>(p.pitch, p)", "buffers.p = { type = 'f32[3, 5]', memory = 'pitched' }").unwrap();
    let (plain, pitched) = (&data.buffers[0], &data.buffers[3]);
    assert_eq!(plain.describe(20), "element 5 of `x`, which is f32[5]");
    assert_eq!(plain.describe(-4), "1 element before the start of `x`, which is f32[5]");
    assert_eq!([520, 532].map(|offset| pitched.describe(offset)), ["`p[1, 2]`", "the padding after row 1 of `p`"]);
}
