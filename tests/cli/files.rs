//! Array files of each format: in `diff`, and as a case's fills and expectations.

use std::io::Write;

use crate::project::{Project, SAXPY_CASE, SAXPY_SOURCE};

const VALUES: [f32; 6] = [1.5, -2.0, 0.1, 4.0, 5.0, 6.0];

fn raw(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn npy(shape: &str, values: &[f32]) -> Vec<u8> {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), &raw(values)].concat()
}

/// Each holds `VALUES`. Those with names call them `y`, beside zeros called `x`.
fn with_every_format(project: Project, folder: &str) -> Project {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, values) in [("x.npy", [0.0; 6]), ("y.npy", VALUES)] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&npy("(2, 3)", &values)).unwrap();
    }
    let header = r#"{"x":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},"y":{"dtype":"F32","shape":[2,3],"data_offsets":[24,48]}}"#;
    let tensors = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 24], &raw(&VALUES)].concat();
    let table = "a;b;c\r\n1,5;-2;0,1\r\n4;5;6\r\n".into();
    let files = [
        ("npy", npy("(2, 3)", &VALUES)),
        ("npz", archive.finish().unwrap().into_inner()),
        ("safetensors", tensors),
        ("bin", raw(&VALUES)),
        ("csv", table),
    ];
    files.into_iter().for_each(|(ending, bytes)| project.write(&format!("{folder}v.{ending}"), bytes));
    project
}

const ENDINGS: [&str; 5] = ["npy", "npz", "safetensors", "bin", "csv"];

#[test]
fn diff_reads_every_format_on_either_side() {
    let project = with_every_format(Project::new(), "");
    project.write("off.npy", npy("(2, 3)", &[1.5, -2.0, 0.1, 4.0, 5.5, 6.0]));
    for ending in ENDINGS {
        assert_eq!(project.run(&format!("diff v.npy v.{ending} --name y --ulp 0")).exit, 0, "{ending}");
        let run = project.run(&format!("diff v.{ending} off.npy --name y --json report.json"));
        assert_eq!(
            (run.exit, run.kinds(), &run.trial()["outputs"][0]["first"]),
            (1, vec!["mismatch"], &vec![1, 1].into())
        );
    }
    assert_eq!(project.run("diff v.npy off.npy --abs 0.5").exit, 0);
    assert_eq!(project.run("diff v.bin v.csv --type f32 --shape 2,3").exit, 0);
}

#[test]
fn diff_refuses_what_does_not_fit_and_states_both_sides() {
    let project = with_every_format(Project::new(), "");
    project.write("turned.npy", npy("(3, 2)", &VALUES));
    project.write("turned.csv", "1,2\n3,4\n5,6.5\n");
    project.write("empty.npy", npy("(0,)", &[]));
    for ending in ["npy", "npz", "safetensors", "bin"] {
        let whole = std::fs::read(project.path(&format!("v.{ending}"))).unwrap();
        project.write(&format!("cut.{ending}"), &whole[..whole.len() - 3]);
        assert_eq!(project.run(&format!("diff v.npy cut.{ending} --name y")).exit, 2, "{ending}");
    }
    for (arguments, exit, said) in [
        ("v.npy turned.npy", 2, "f32[2, 3], and turned.npy holds f32[3, 2]"),
        ("v.npy turned.csv", 2, "f32[2, 3], and turned.csv holds f32[3, 2]"),
        ("v.npy v.npz", 2, "`x`, `y`"),
        ("v.bin v.csv", 2, "need a type"),
        ("empty.npy empty.npy", 3, "nothing to compare"),
    ] {
        let run = project.run(&format!("diff {arguments}"));
        assert!(run.exit == exit && run.stderr.contains(said), "{arguments}");
    }
}

fn saxpy_expecting(expectation: &str, x: &str) -> Project {
    let case = format!(
        "source = 'saxpy.cu'\nrun = 'saxpy<<<1, 8>>>(6, a, x, y)'\nparams.a = 1.0\n\
         buffers = {{ x = 'f32[2, 3] = {x}', y = 'f32[2, 3] = 0' }}\nexpect.y = {expectation}"
    );
    with_every_format(Project::with_case(&case, "saxpy.cu", SAXPY_SOURCE), "cases/")
}

#[test]
fn a_case_reads_every_format() {
    for ending in ENDINGS {
        let name = if ["npz", "safetensors"].contains(&ending) { ", \"y\"" } else { "" };
        let expectation = format!("{{ file = 'v.{ending}' }}");
        assert_eq!(
            saxpy_expecting(&expectation, &format!("file(\"v.{ending}\"{name})")).test("").verdicts(),
            ["passed"]
        );
        assert_eq!(saxpy_expecting(&expectation, "0").test("").kinds(), ["mismatch"]);
    }
    assert_eq!(saxpy_expecting("{ file = 'v.npz', name = 'x' }", "0").test("").verdicts(), ["passed"]);
}

#[test]
fn a_command_gets_the_inputs_and_gives_the_expected_values() {
    let project = saxpy_expecting("{ command = ['sh', 'reference.sh'] }", "random(1, 2)");
    let with_script = |script: &str| {
        project.write("cases/reference.sh", script);
        project.test("")
    };
    assert_eq!(
        with_script(r#"grep -q '"a":1.0' "$1/params.json" && cp "$1/x.npy" "$1/expected/y.npy""#).verdicts(),
        ["passed"]
    );
    assert_eq!(with_script(r#"cp "$1/y.npy" "$1/expected/y.npy""#).kinds(), ["mismatch"]);
    for (script, said) in [("echo no module torch >&2; exit 4", "no module torch"), ("true", "expected/y.npy")] {
        let run = with_script(script);
        assert!(run.exit == 2 && run.stderr.contains(said), "{script}");
    }
}

#[test]
fn eight_bit_floats_are_rounded_as_cuda_rounds_them() {
    let source = "#include <cuda_fp8.h>\n__global__ void k(__nv_fp8_e4m3 *a, __nv_fp8_e5m2 *b, const float *x)\n\
                  { int i = threadIdx.x; a[i] = __nv_fp8_e4m3(x[i]); b[i] = __nv_fp8_e5m2(x[i]); }";
    let case = "source = 'k.cu'\nrun = 'k<<<1, 512>>>(a, b, x)'\nexpect = { a = 'x', b = 'x' }\ntolerance = { a = 'exact', b = 'exact' }\n\
                buffers = { a = 'f8e4m3[512]', b = 'f8e5m2[512]', x = 'f32[512] = random(-1, 1) * exp2(index % 20 - 11.0)' }";
    assert_eq!(Project::with_case(case, "k.cu", source).test("").verdicts(), ["passed"]);
}

#[test]
fn a_failure_ends_with_the_command_that_replays_it_alone_and_its_arrays_can_be_saved() {
    for has_settings in [true, false] {
        let project = Project::with_case(SAXPY_CASE, "saxpy.cu", &SAXPY_SOURCE.replace("i < n", "i < n - 1"));
        if !has_settings {
            std::fs::remove_file(project.path("warpcheck.toml")).unwrap();
        }
        let run = project.test("--engine cpu --deny leak");
        let replay = run.trial()["replay"].as_str().unwrap();
        assert_eq!(replay, "warpcheck test cases/case.toml --trial 'case::n=1' --engine cpu --deny leak");
        assert!(run.stdout.contains(replay));

        let again = replay.replace('\'', "").replace("warpcheck test", "");
        assert_eq!(project.test(&format!("{again} --save-arrays out")).verdicts(), ["failed"]);
        let diff = |a: &str, b: &str| project.run(&format!("diff out/case.n=1/y.{a}.npy out/case.n=1/y.{b}.npy")).exit;
        assert_eq!((diff("actual", "expected"), diff("actual", "input")), (1, 0));
    }
}
