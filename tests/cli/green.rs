//! Wrong results, and runs that checked less than was asked. None may end in a plain pass.

use serde_json::json;

use crate::project::{Project, SAXPY_CASE, SAXPY_SOURCE};

/// A case whose kernel is `body`, in which `i` is the thread's index.
fn kernel(parameters: &str, body: &str, case: &str) -> Project {
    let source =
        format!("#include <cuda_fp16.h>\n__global__ void k({parameters})\n{{\nint i = threadIdx.x;\n{body}\n}}");
    Project::with_case(&format!("source = 'k.cu'\n{case}"), "k.cu", &source)
}

fn floats(body: &str, fill: &str, formula: &str) -> Project {
    let case = format!(
        "run = 'k<<<1, 1024>>>(x, y)'\nbuffers.x = 'f32[1024] = {fill}'\nbuffers.y = 'f32[1024]'\nexpect.y = '{formula}'"
    );
    kernel("const float *x, float *y", body, &case)
}

#[test]
fn large_values_do_not_widen_the_tolerance_of_small_ones() {
    for (body, formula) in [
        ("y[i] = i % 2 ? -x[i] : -1e9f;", "index % 2 ? x : -1e9"),
        ("y[i] = i % 64 ? -1e15f : 1.001f * x[i];", "index % 64 ? -1e15 : x"),
        ("y[i] = i % 3 ? 1.001f * x[i] : 1e7f * x[i];", "index % 3 ? x : 1e7 * x"),
        ("y[i] = x[i] < 0.3f ? 0 : expf(25 * x[i]);", "exp(25 * x)"),
    ] {
        let run = floats(body, "random(-1, 1)", formula).test("");
        assert_eq!((run.exit, run.kinds()), (1, vec!["mismatch"]), "{formula}");
    }
}

#[test]
fn a_check_that_wrong_code_would_pass_is_weak() {
    let weakness = |project: Project| {
        let run = project.test("");
        assert_eq!((run.exit, run.kinds()), (0, vec!["weak-check"]));
        run.trial()["findings"][0]["message"].as_str().unwrap().to_owned()
    };
    assert!(weakness(floats("y[i] = 7 * x[i];", "nan", "log(x)")).contains("NaN or infinite"));
    assert!(
        weakness(floats("y[i] = i ? x[i] : __int_as_float(0x7f800000);", "index + 1", "index ? x : 1e39"))
            .contains("does not fit f32")
    );
    assert!(
        weakness(floats("y[i] = x[i] < -14 ? 0 : expf(x[i]);", "random(-30, 5)", "exp(x)")).contains("pass as zeros")
    );
    let total = |formula: &str| {
        let case = format!(
            "run = 'k<<<1, 1>>>(x, y)'\nbuffers.x = 'i32[9] = 1 << 29'\nbuffers.y = 'u32[1] = 0'\nexpect.y = '{formula}'"
        );
        kernel("const int *x, unsigned *y", "for (; i < 9; i++) *y += x[i];", &case)
    };
    assert!(weakness(total("sum(x[i] for i in range(9))")).contains("does not fit u32"));
    assert_eq!(total("u32(sum(x[i] for i in range(9)))").test("--deny warnings").exit, 0);
}

#[test]
fn diff_warns_as_a_case_does() {
    let project = Project::new();
    for (actual, expected, flags, warning) in [
        ("nan\ninf", "nan\ninf", "", "NaN or infinite"),
        ("0\n0\n0\n0\n9.5", "0.1\n0.2\n0.1\n0.3\n9.5", "--abs 0.5", "pass as zeros"),
        ("0.0\n0.0", "0.0\n0.0", "", "pass with zeros"),
    ] {
        project.write("a.txt", actual);
        project.write("e.txt", expected);
        let run = project.run(&format!("diff a.txt e.txt --json report.json {flags}"));
        assert!(run.exit == 0 && run.kinds() == ["weak-check"] && run.stdout.contains(warning), "{expected}");
    }
    project.write("a.txt", "-0.5\n-0.25\n-1.5\n-2\n-1e9\n-1e9\n-1e9");
    project.write("e.txt", "0.5\n0.25\n1.5\n2\n-1e9\n-1e9\n-1e9");
    assert_eq!(project.run("diff a.txt e.txt").exit, 1);
}

#[test]
fn input_that_the_formula_needs_and_no_kernel_read_is_named() {
    let rows = |body: &str, formula: &str| {
        let case = format!(
            "run = 'k<<<1, 8>>>(x, y)'\nbuffers.x = 'f16[8, 4096] = random(0, 1)'\nbuffers.y = 'f16[8]'\nexpect.'y[r]' = '{formula}'"
        );
        let body = format!(
            "float all = 0; for (int c = 0; c < 4095; c++) {{ float value = x[i * 4096 + c]; {body} }} y[i] = all;"
        );
        kernel("const __half *x, __half *y", &body, &case).test("")
    };
    let sum = rows("all += value;", "sum(x[r, c] for c in range(4096))");
    assert_eq!((sum.exit, sum.kinds()), (0, vec!["unread-input"]));
    assert!(sum.stdout.contains("8 elements of `x`") && sum.stdout.contains("`x[0, 4095]`, and the last `x[7, 4095]`"));
    assert_eq!(rows("all = fmaxf(all, value);", "max(x[r, c] for c in range(4096))").kinds(), ["unread-input"]);
    // These load the last column or skip it, and do not depend on it.
    for formula in ["sum(x[r, c] for c in range(4095))", "sum(x[r, c] * (c < 4095) for c in range(4096))"] {
        assert_eq!(rows("all += value;", formula).kinds(), [""; 0]);
    }
    let in_place = "run = 'k<<<1, 32>>>(y)'\nbuffers.y = 'f32[64] = random(1, 2)'\nexpect.y = 'index < 32 ? 2 * y : y'";
    assert_eq!(kernel("float *y", "y[i] *= 2;", in_place).test("").kinds(), [""; 0]);
}

#[test]
fn a_reference_variant_alone_has_checked_nothing() {
    let case = SAXPY_CASE.replace("\"2 * x + y\"", "{ variant = 'plain' }")
        + "variants.plain = {}\nvariants.fast.requires = 'gpu'";
    let project = Project::with_case(&case, "saxpy.cu", SAXPY_SOURCE);
    for arguments in ["", "--filter plain"] {
        let run = project.test(arguments);
        assert!(run.exit == 3 && run.stdout.contains("only reference variants ran"));
    }
    std::fs::copy(project.path("report.json"), project.path("saved.json")).unwrap();
    assert_eq!(project.run("report saved.json").exit, 3);
}

#[test]
fn each_filter_and_path_must_match_something() {
    let project = Project::saxpy();
    project.write("empty/notes.txt", "");
    for (arguments, gap) in [
        ("--filter n=255 --filter softmax", "the filter `softmax` matches none of the 4 trials"),
        ("cases empty", "empty holds no case"),
    ] {
        let run = project.test(arguments);
        assert!(run.exit == 3 && run.verdicts().contains(&"passed") && run.stdout.contains(gap), "{arguments}");
        assert_eq!(project.run(&format!("build --arch sm_80 --out built {arguments}")).exit, 3);
    }
}

#[test]
fn a_toolkit_that_checks_no_trial_is_a_gap() {
    let project = crate::upgrade::with_a_bad_toolkit();
    // This toolkit's nvcc knows only sm_80.
    project.write(
        "cases/case.toml",
        "source = 'k.cu'\nrun = 'k<<<1, 1>>>(y)'\nbuffers.y = 'i32[1]'\nexpect.y = '7'\nrequires = 'sm_86'",
    );
    let run = project.test("--toolkit 13.0 --toolkit 12.1.1-kit");
    assert_eq!((run.exit, run.verdicts()), (3, vec!["passed", "skipped"]));
    assert!(run.stdout.contains("12.1.1 was asked for, and no trial was checked with it"));
}

#[test]
fn shards_of_different_sources_do_not_merge() {
    let project = Project::saxpy();
    let shard = |index| project.run(&format!("test --shard {index}/2 --json {index}.json"));
    shard(1);
    project.write("cases/saxpy.cu", SAXPY_SOURCE.replace("a * x[i]", "x[i] * a"));
    shard(2);
    let run = project.run("report 1.json 2.json");
    assert!(run.exit == 2 && run.stderr.contains("ran different sources"));
    shard(1);
    assert_eq!(project.run("report 1.json 2.json").exit, 0);
}

const PROGRAM: &str = r#"#include <cstdio>
#include <cstring>
__global__ void fill(int *y) { y[threadIdx.x] = 1; }
int main(int, char **argv)
{
    int *y, host;
    cudaMalloc(&y, 16);
    fill<<<1, argv[1][0] == 'o' ? 5 : argv[1][0] == 'l' ? 4096 : 4>>>(y);
    if (argv[1][1] == 'c' && cudaGetLastError() != cudaSuccess) return 1;
    cudaMemset(y, 0, 4), cudaMemcpy(&host, y, 4, cudaMemcpyDeviceToHost), cudaFree(y);
    const char header[] = "\x93NUMPY\1\0\x39\0{'descr': '<i4', 'fortran_order': False, 'shape': (1,), }";
    FILE *file = fopen("out.npy", "wb");
    fwrite(header, 1, sizeof header - 1, file), host = 1, fwrite(&host, 4, 1, file), fclose(file);
    puts(argv[2]);
    return strchr(argv[1], '7') ? 7 : 0;
}"#;

#[test]
fn a_program_cannot_hide_a_failure() {
    let variants = [
        ("args = ['o7', '']\nfails = ['out-of-bounds']", "failed"),
        ("args = ['o7', '']\nfails = ['out-of-bounds']\nmay = ['exit-status']", "reproduced"),
        ("args = ['l7', '']\nfails = ['launch-failed']", "failed"),
        ("args = ['lc', '']\nfails = ['launch-failed']", "reproduced"),
        ("args = ['..', '']\nexpect.'out.npy' = '1'", "error"),
        ("args = ['..', '']\nexpect.'out.npy' = { type = 'i32[4]', values = '1' }", "failed"),
        ("args = ['..', '']\nexpect.'out.npy' = { type = 'i32[1]', values = '1' }", "passed"),
    ];
    let case: String =
        variants.iter().enumerate().map(|(at, (keys, _))| format!("[variants.v{at}]\n{keys}\n")).collect();
    let project = Project::with_case(&format!("program = 'p.cu'\n{case}"), "p.cu", PROGRAM);
    assert_eq!(project.test("").verdicts(), variants.map(|(_, verdict)| verdict));

    let run = project.diagnose("cases/p.cu --save-case saved -- .. Test:FAILED");
    assert_eq!((run.exit, run.kinds()), (0, vec!["printed-failure"]));
    assert!(!project.path("saved/p.stdout").exists());
    assert_eq!(project.test("saved").trial()["declared"], json!(["printed-failure"]));
}

#[test]
fn compare_sees_printed_numbers_and_loosened_tolerances() {
    let project = Project::saxpy();
    let report = |name: &str, more: &str, printed: &str| {
        project.write("cases/case.toml", format!("{SAXPY_CASE}{more}"));
        let mut report = project.test("--filter n=255").report;
        report["trials"][0]["stdout"] = printed.into();
        project.write(name, report.to_string());
    };
    report("old.json", "", "energy 1.500\ntook 3.1 ms");
    report("same.json", "", "energy 1.500\ntook 2.9 ms");
    report("moved.json", "", "energy 2.500\ntook 3.1 ms");
    report("looser.json", "tolerance.y = { abs = 0.01 }", "energy 1.500\ntook 3.1 ms");
    assert!(project.run("compare old.json same.json").stdout.contains("no result has changed"));
    let moved = project.run("compare old.json moved.json --deny drift");
    assert!(moved.exit == 1 && moved.stdout.contains("it printed `energy 1.500`, and now prints `energy 2.500`"));
    let looser = project.run("compare old.json looser.json");
    assert!(looser.exit == 1 && looser.stdout.contains("and is now abs 0.01"));
    let tighter = project.run("compare looser.json old.json");
    assert!(tighter.exit == 0 && !tighter.stdout.contains("no result has changed"));
}
