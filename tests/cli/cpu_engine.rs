//! What the CPU engine says, beyond the kinds of its findings.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::project::Project;

fn kernel(body: &str, launch: &str) -> Project {
    let case = format!("source = 'k.cu'\nrun = 'k<<<{launch}>>>(y)'\nbuffers.y = 'i32[8, 64] = 0'\nexpect = 'none'\n");
    Project::with_case(&case, "k.cu", &format!("__global__ void k(int *y)\n{{\n{body}\n}}\n"))
}

#[test]
fn a_race_names_the_buffer_the_element_the_threads_and_both_lines() {
    let run = kernel(
        "if (blockIdx.x == 0 && threadIdx.x == 3) y[70] = 1;\nif (blockIdx.x == 1 && threadIdx.x == 5) y[0] = y[70];",
        "2, 32",
    )
    .test("");
    let race = &run.trial()["findings"][0];
    let at = |side: usize| {
        (race["locations"][side]["line"].as_u64().unwrap(), race["locations"][side]["label"].as_str().unwrap())
    };
    assert_eq!(
        [at(0), at(1)],
        [(3, "write by thread (3, 0, 0) of block (0, 0, 0)"), (4, "read by thread (5, 0, 0) of block (1, 0, 0)")]
    );
    assert_eq!(race["notes"][0], "for example at `y[1, 6]`");
}

#[test]
fn the_report_is_the_same_at_any_number_of_jobs() {
    let body = "__shared__ volatile int s[64]; int t = threadIdx.x;
        s[t] = blockIdx.x; if (s[63 - t] == 7) y[512 + blockIdx.x] = 1;
        if (t == 0) printf(\"%d \", blockIdx.x);";
    for project in [kernel(body, "300, 64"), kernel(&format!("{body} y[atomicAdd(y, 1) % 512] += t;"), "300, 64")] {
        let [one, two, many] = ["1", "2", "16"].map(|jobs| project.test(&format!("--jobs {jobs}")).report);
        assert!(one == two && one == many && one["trials"][0]["findings"].as_array().unwrap().len() > 1);
    }
}

#[test]
fn printf_formats_as_c_does() {
    let run = kernel(
        r#"printf("%5.2f|%-4d|%#llx|%s|%c|%*u|%g%%\n", 3.14159f, -7, 1ull << 40, "text", 'z', 3, 9u, 1e-5);"#,
        "1, 1",
    )
    .test("");
    assert_eq!(run.trial()["stdout"], " 3.14|-7  |0x10000000000|text|z|  9|1e-05%\n");
}

#[test]
fn an_unsupported_instruction_is_named_with_its_line_and_is_not_the_users_bug() {
    let body = r#"asm volatile("multimem.st.relaxed.sys.global.b32 [%0], 1;" :: "l"(y));"#;
    let run = kernel(body, "1, 32").test("");
    assert_eq!((run.exit, run.verdicts()), (3, vec!["error"]));
    assert!(
        run.stdout.contains("does not support `multimem.st.relaxed.sys.global.b32`, which `k` uses at cases/k.cu:3")
    );
}

#[test]
fn an_unsupported_form_of_a_known_instruction_is_not_called_malformed() {
    for form in [
        "cvt.rn.satfinite.e2m3x2.f32 %r0, %r1, %r2",
        "cvt.rs.f16x2.f32 %r0, %r1, %r2, %r3",
        "redux.sync.min.f32 %r0, %r1, -1",
    ] {
        let ptx = format!(
            ".version 8.7 .target sm_100a .address_size 64 .entry k() {{ .reg .b32 %r<4>; .reg .b64 %rd<1>; {form}; ret; }}"
        );
        let run =
            Project::with_case("source = 'k.ptx'\nrun = 'k<<<1, 1>>>()'\nexpect = 'none'", "k.ptx", &ptx).test("");
        assert!(run.exit == 3 && run.kinds().is_empty() && run.stdout.contains("does not support"), "{form}");
    }
}

#[test]
fn a_helpers_line_comes_with_its_calls_and_an_asm_statement_is_cited_at_its_start() {
    let source = "__device__ void put(int *at) {\n  asm volatile(\"st.u32 [%0], 1;\"\n    :: \"l\"(at + 1));\n}\n\
        __global__ void k(int *y) {\n  put(y + 7);\n}\n";
    let case = "source = 'k.cu'\nrun = 'k<<<1, 1>>>(y)'\nbuffers.y = 'i32[8] = 0'\nexpect = 'none'";
    let run = Project::with_case(case, "k.cu", source).test("--engine cpu");
    assert!(run.stdout.contains("line 2 is called from cases/k.cu:6"));
    let at = &run.trial()["findings"][0]["locations"][0];
    assert_eq!([&at["line"], &at["operand_line"], &at["inlined_at"][0]["line"]], [2, 3, 6]);
}

#[test]
fn a_launch_that_is_too_large_ends_at_its_limit_and_the_next_trial_runs() {
    let project = kernel("if (y[0]) y[1] = 1;", "100000000, 32");
    project.write(
        "cases/next.toml",
        "source = 'k.cu'\nrun = 'k<<<1, 1>>>(y)'\nbuffers.y = 'i32[2] = 0'\nexpect.y = '0'\ntimeout = 600",
    );
    let run = project.test("--timeout 0.5 --jobs 1");
    assert_eq!((run.verdicts(), run.kinds()), (vec!["error", "passed"], vec![]));
    assert!(run.exit == 3 && run.stdout.contains("use a smaller size or a GPU"));
}

#[test]
fn no_address_reaches_the_harness() {
    let body = "for (int bit = 0; bit < 64; bit++) { volatile int *wild = (int *)(((size_t)y ^ (1ull << bit)) + threadIdx.x * (1ull << 42)); if (threadIdx.x) *wild = *wild + 1; }";
    let run = kernel(body, "1, 1024").test("");
    assert_eq!((run.verdicts(), run.kinds()[0]), (vec!["failed"], "out-of-bounds"));
}

#[test]
fn an_infinity_that_vanishes_is_mentioned_only_beside_wrong_values() {
    let source = "__global__ void k(float *y, const float *x) { float e = expf(*x); *y = e / (e + e + e); }";
    let case = "source = 'k.cu'\nrun = 'k<<<1, 1>>>(y, x)'\nbuffers = { y = 'f32[1]', x = 'f32[1] = 88' }\nexpect.y =";
    assert_eq!(
        Project::with_case(&format!("{case} '1 / 3.0'"), "k.cu", source).test("").kinds(),
        ["non-finite", "mismatch"]
    );
    assert_eq!(Project::with_case(&format!("{case} '0'"), "k.cu", source).test("").kinds(), ["weak-check"]);
}

#[test]
fn malformed_ptx_fails_at_its_line() {
    let ptx = ".version 7.0\n.target sm_80\n.address_size 64\n.entry k()\n{\n.reg .b32 %r<2>;\nadd.s32 %r0, %r1, %r0;\nret;\n}\n";
    let case = "source = 'k.ptx'\nrun = 'k<<<1, 1>>>()'\nexpect = 'none'";
    assert_eq!(Project::with_case(case, "k.ptx", ptx).test("").exit, 0);
    for (damaged, line) in [
        (ptx.replace("%r1,", "%r9,"), 7),
        (ptx.replace("%r1,", ""), 7),
        (ptx.replace("ret;", "bra nowhere;"), 8),
        (ptx[..90].to_owned(), 7),
    ] {
        let run = Project::with_case(case, "k.ptx", &damaged).test("");
        assert_eq!(
            (run.kinds(), run.trial()["findings"][0]["locations"][0]["line"].as_u64()),
            (vec!["compile-error"], Some(line))
        );
    }
}

#[test]
fn a_load_that_the_optimiser_hoists_out_of_its_condition_is_no_race() {
    let source = "__global__ void k(float *y) {
        __shared__ float s[32];
        s[threadIdx.x] = y[threadIdx.x];
        for (int half = blockDim.x / 2; half > 0; half /= 2) {
            __syncthreads();
            if (threadIdx.x < half) s[threadIdx.x] += s[threadIdx.x + half];
        }
        y[threadIdx.x] = threadIdx.x == READER ? s[0] : 0;
    }";
    let kinds = |reader: u32| {
        let case = format!(
            "source = 'k.cu'\nrun = 'k<<<1, 32>>>(y)'\nbuffers.y = 'f32[32] = 1'\nexpect = 'none'\ndefines.READER = {reader}"
        );
        Project::with_case(&case, "k.cu", source).test("").kinds().join(" ")
    };
    assert_eq!([kinds(0), kinds(1)], ["", "shared-race"]);
}

/// A case cannot declare a severity, so the variants of the race tests state it in their names.
#[test]
fn each_race_is_an_error_or_a_warning_as_its_variant_says() {
    let project = Project::new();
    std::os::unix::fs::symlink(std::path::absolute("tests/checkers").unwrap(), project.path("checkers")).unwrap();
    let run = project.test("checkers/races --filter ::error --filter ::warning");
    let trials = run.report["trials"].as_array().unwrap();
    assert!(run.exit == 0 && trials.len() > 100);
    for trial in trials {
        let mut findings = trial["findings"].as_array().unwrap().iter();
        let is_declared = |finding: &Value| trial["declared"].as_array().unwrap().contains(&finding["kind"]);
        let is_right = match trial["name"].as_str().unwrap().contains("::error") {
            true => findings.any(|finding| finding["severity"] == "error" && is_declared(finding)),
            false => findings.all(|finding| finding["severity"] == "warning"),
        };
        assert!(is_right, "{}", trial["name"]);
    }
}

#[test]
fn races_are_only_partly_checked_where_threads_communicate() {
    let is_partial = |body| {
        let run = kernel(body, "2, 32").test("");
        run.trial()["partly_checked"].as_array().unwrap().contains(&"global-race".into())
    };
    assert!(!is_partial("atomicAdd(y, 1);"));
    assert!(is_partial("y[1 + atomicAdd(y, 1)] = 1;"));
}

#[test]
fn a_result_that_depends_on_the_order_fails_a_case_that_expects_one_result() {
    let source = "__global__ void k(int *y, int *count) { y[atomicAdd(count, 1)] = blockIdx.x; }";
    let case = "source = 'k.cu'\nrun = 'k<<<4, 1>>>(y, count)'\nexpect.y = 'index'\n\
                buffers = { y = 'i32[4]', count = { type = 'i32[1]', fill = '0', scratch = true } }";
    let run = Project::with_case(case, "k.cu", source).test("");
    assert_eq!((run.exit, run.kinds()), (1, vec!["nondeterministic"]));
    assert_eq!(run.trial()["findings"][0]["notes"][0], "`y[0]` differs when blocks and warps run in reverse order");
}

#[test]
fn a_kernel_that_hangs_still_shows_its_race() {
    let body = "y[2 + threadIdx.x] = y[1]; y[1] = threadIdx.x; for (int i = 0; !*(volatile int *)y; i++) y[64 + threadIdx.x] = i;";
    assert_eq!(
        kernel(body, "1, 2").test("--timeout 2").kinds().into_iter().collect::<BTreeSet<_>>(),
        ["global-race", "timeout"].into()
    );
}
