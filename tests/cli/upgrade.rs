//! Toolkits side by side, prebuilt suites, `compare` and `blame`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::gpu_path::with_idle_driver;
use crate::project::{Project, Run, SAXPY_CASE, SAXPY_SOURCE};

/// A toolkit whose nvcc gives this PTX, whatever the source.
fn add_toolkit(project: &Project, version: &str, stored: u32) {
    let ptx = ".version 7.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 y)\n{\n.reg .b64 %rd<2>;\n\
         ld.param.u64 %rd1, [y];\nst.global.u32 [%rd1], $value;\nret;\n}";
    let script = format!(
        "#!/bin/sh\n[ \"$1\" = --version ] && echo 'Cuda compilation tools, V{version}' && exit\n\
         [ \"$1\" = --list-gpu-arch ] && echo compute_80 && exit\nvalue={stored}\n\
         while [ $# -gt 0 ]; do case \"$1\" in -G) value=7;; -MF) : > \"$2\";; -o) out=$2;; esac; shift; done\n\
         cat > \"$out\" <<END\n{ptx}\nEND\n"
    );
    project.write(&format!("{version}-kit/bin/nvcc"), script);
    fs::set_permissions(project.path(&format!("{version}-kit/bin/nvcc")), Permissions::from_mode(0o755)).unwrap();
}

const THREE: &str = "--toolkit 12.3.1-kit --toolkit 12.1.1-kit --toolkit 12.2.1-kit";

/// The middle one of its three toolkits miscompiles the kernel when it optimises.
pub fn with_a_bad_toolkit() -> Project {
    let case = "source = 'k.cu'\nrun = 'k<<<1, 1>>>(y)'\nbuffers.y = 'i32[1]'\nexpect.y = '7'";
    let project = Project::with_case(case, "k.cu", "extern \"C\" __global__ void k(int *y) { *y = 7; }");
    [("12.1.1", 7), ("12.2.1", 8), ("12.3.1", 7)]
        .into_iter()
        .for_each(|(version, stored)| add_toolkit(&project, version, stored));
    project
}

fn blame(project: &Project, arguments: &str) -> Run {
    project.run(&format!("blame cases/case.toml --json report.json {arguments}"))
}

#[test]
fn a_matrix_is_one_table_and_blame_finds_the_first_bad_version() {
    let project = with_a_bad_toolkit();
    let run = project.test(THREE);
    assert_eq!((run.exit, run.verdicts()), (1, vec!["passed", "passed", "failed"]));
    assert!(run.stdout.contains("case    passed   passed   FAILED"));
    assert_eq!(run.report["trials"][2]["replay"], "warpcheck test cases/case.toml --trial case --toolkit 12.2.1-kit");

    let run = blame(&project, THREE);
    let told = ["stage", "last_good", "first_bad", "fixed_in"].map(|key| run.report[key].as_str().unwrap());
    assert_eq!((run.exit, told), (1, ["front-end", "12.1.1", "12.2.1", "12.3.1"]));
    for file in ["README.md", "optimized.ptx", "unoptimized.ptx", "source/cases/k.cu", "arrays/y.actual.npy"] {
        assert!(project.path("warpcheck-blame").join(file).exists(), "{file}");
    }
    assert_eq!(project.run("blame warpcheck-blame/source/cases/case.toml --toolkit 12.2.1-kit --out again").exit, 1);
    assert_eq!(blame(&project, "--toolkit 12.1.1-kit").exit, 0);
    project.write("cases/blame.json", "{}");
    assert!(blame(&project, "--toolkit 12.2.1-kit --out cases").stderr.contains("it holds other files"));
}

#[test]
fn a_second_toolkit_of_the_same_version_is_not_silently_left_out() {
    let project = with_a_bad_toolkit();
    fs::rename(project.path("12.1.1-kit"), project.path("sound")).unwrap();
    add_toolkit(&project, "12.1.1", 8);
    assert_eq!(project.test("--toolkit sound --toolkit 12.1.1-kit").exit, 2);
    assert_eq!(project.test("--toolkit sound --toolkit ./sound").verdicts(), ["passed"]);
}

#[test]
fn races_wrong_code_and_rounding_are_not_blamed_on_the_compiler() {
    let stage = |case: &str, body: &str| {
        let project = Project::with_case(case, "saxpy.cu", &SAXPY_SOURCE.replace("y[i] += a * x[i];", body));
        blame(&project, "--filter n=1000").report["stage"].clone()
    };
    assert_eq!(stage(SAXPY_CASE, "y[i / 2] += a * x[i];"), "source");
    assert_eq!(stage(SAXPY_CASE, "y[i] -= a * x[i];"), "source");
    let exact = SAXPY_CASE.replace("2 * x + y", "f32(x * x) + y") + "tolerance.y = 'exact'";
    assert_eq!(stage(&exact, "y[i] += x[i] * x[i];"), "rounding");
}

#[test]
fn a_driver_is_told_what_it_cannot_load_and_nothing_fails() {
    let project = with_idle_driver(with_a_bad_toolkit());
    add_toolkit(&project, "13.4.1", 7);
    let run = project.test("--engine gpu --sanitize none --toolkit 13.4.1-kit --load both");
    assert_eq!((run.exit, run.verdicts()), (3, vec!["skipped"; 2]));
    assert!(run.stdout.contains("CUDA 13.4.1 gives no machine code for sm_90"));
    assert!(run.stdout.contains("the driver is for CUDA 13.0, and cannot compile PTX from CUDA 13.4.1"));
}

#[test]
fn a_prebuilt_suite_runs_without_its_compilers_and_never_when_stale() {
    let project = with_a_bad_toolkit();
    assert_eq!(project.run(&format!("build --arch sm_90 --out built {THREE}")).exit, 0);
    let elsewhere = Project::new();
    fs::rename(project.path("built"), elsewhere.path("built")).unwrap();
    assert_eq!(elsewhere.test("--prebuilt built").verdicts(), ["passed", "passed", "failed"]);
    assert_eq!(elsewhere.test("--prebuilt built --toolkit 12.1").exit, 0);
    assert!(elsewhere.test("--prebuilt built --toolkit 12.9").stderr.contains("12.3.1, 12.1.1, 12.2.1 only"));

    fs::rename(elsewhere.path("built"), project.path("built")).unwrap();
    assert_eq!(project.test("cases --prebuilt built --toolkit 12.1").exit, 0);
    project.write("warpcheck.toml", "engine = 'cpu'\ndefaults.defines.NEW = 1");
    assert_eq!(project.test("cases --prebuilt built --toolkit 12.1").exit, 3);
    project.write("warpcheck.toml", "engine = 'cpu'");
    assert_eq!(project.test("cases --prebuilt built --toolkit 12.1").exit, 0);
    project.write("cases/k.cu", "// edited");
    assert!(project.test("cases --prebuilt built --toolkit 12.1").stdout.contains("not those that were prebuilt"));
    (0..6).for_each(|build| project.write(&format!("built/builds/{build}/module.ptx"), ""));
    let run = project.test("--prebuilt built");
    assert!(run.exit == 3 && run.stdout.contains("is damaged"));
}

fn changes(run: &Run) -> Vec<&str> {
    run.report["changes"].as_array().unwrap().iter().map(|change| change["topic"].as_str().unwrap()).collect()
}

fn compare(project: &Project, arguments: &str) -> Run {
    project.run(&format!("compare --json report.json {arguments}"))
}

#[test]
fn a_new_failure_comes_with_the_diff_of_its_code() {
    let project = with_a_bad_toolkit();
    for (name, version) in [("old", "12.1.1"), ("new", "12.2.1")] {
        project.run(&format!("test --toolkit {version}-kit --keep --json runs/{name}.json"));
    }
    let run = compare(&project, "runs/old.json runs/new.json");
    assert_eq!((run.exit, changes(&run)), (1, vec!["environment", "new-failure", "code"]));
    assert!(run.stdout.contains("toolkit: 12.1.1 -> 12.2.1") && run.stdout.contains("+ st.global.u32 [%rd1], 8;"));
    let run = compare(&project, "runs/new.json runs/old.json");
    assert_eq!((run.exit, changes(&run)[1]), (0, "fix"));
}

#[test]
fn drift_fails_only_on_request_and_lost_coverage_always() {
    let project =
        Project::with_case(&SAXPY_CASE.replace("2.0", "0.3").replace("2 *", "0.3 *"), "saxpy.cu", SAXPY_SOURCE);
    project.run("test --keep --json old.json");
    project.write("warpcheck.toml", "install = '13.0.88'\nengine = 'cpu'\ndefaults.flags = ['--fmad=false']");
    project.run("test --keep --json new.json");
    let run = compare(&project, "old.json new.json");
    assert!(run.exit == 0 && run.stdout.contains("of `y` moved, by at most") && run.stdout.contains("- fma.rn.f32"));
    assert_eq!(compare(&project, "old.json new.json --deny drift").exit, 1);

    let text = fs::read_to_string(project.path("new.json")).unwrap();
    let edited = |edit: &dyn Fn(&mut Value)| {
        let mut report: Value = serde_json::from_str(&text).unwrap();
        report["trials"].as_array_mut().unwrap().iter_mut().for_each(edit);
        project.write("edited.json", report.to_string());
        compare(&project, "old.json edited.json --deny drift")
    };
    assert_eq!(edited(&|trial| trial["is_nondeterministic"] = json!(true)).exit, 0);
    for (key, value) in [("verdict", json!("skipped")), ("witnesses", json!(["values"])), ("outputs", json!([]))] {
        let run = edited(&|trial| trial[key] = value.clone());
        assert!(run.exit == 1 && changes(&run).contains(&"lost-coverage"), "{key}");
    }
    project.run("test --filter n=1000 --json fewer.json");
    assert!(compare(&project, "new.json fewer.json").stdout.contains("case::n=1: it has vanished"));

    assert!(edited(&|trial| trial["name"] = json!("other")).stderr.contains("of different cases"));
    for (contents, complaint) in
        [(&text[..900], "it is truncated"), ("{\"schema\": 2}", "its schema is 2"), ("[]", "no report")]
    {
        project.write("bad.json", contents);
        let run = compare(&project, "old.json bad.json");
        assert!(run.exit == 2 && run.stderr.contains(complaint));
    }
}

#[test]
fn the_card_that_disagrees_with_a_fleet_is_named() {
    let case = "source = 'k.cu'\nrun = 'k<<<1, 1>>>(y)'\nbuffers.y = 'i32[1] = 7'\nexpect.y = '7'";
    let mut project = with_idle_driver(Project::with_case(case, "k.cu", "__global__ void k(int *y) {}"));
    let test = "test --engine gpu --sanitize none --each-gpu";
    for (folder, node) in [("old", "a"), ("old", "b"), ("new", "a")] {
        assert_eq!(project.run(&format!("{test} --label node-{node} --json {folder}/{node}.json")).exit, 0);
    }
    assert!(compare(&project, "old new").stdout.contains("node-b: the node: it has no new report"));
    project.set("BAD_CARD", "2");
    project.run(&format!("{test} --label node-b --json new/other-name.json"));
    let run = compare(&project, "old new");
    assert_eq!((run.exit, &changes(&run)[..2]), (1, &["new-failure", "outlier"][..]));
    assert!(run.stdout.contains("node-b, GPU 2: case is failed, where most are passed"));
}

#[test]
fn the_committed_reports_open() {
    let project = Project::new();
    let reports = fs::read_dir("reports").unwrap().flatten().map(|entry| entry.path());
    for report in reports
        .chain(["tests/fixtures/first-report.json".into()])
        .filter(|path| path.extension().is_some_and(|ending| ending == "json"))
    {
        project.write("one.json", fs::read(&report).unwrap());
        assert_eq!(project.run("compare one.json one.json").exit, 0, "{}", report.display());
    }
}

#[test]
fn only_the_trials_that_were_chosen_are_prebuilt() {
    let project = Project::saxpy();
    assert_eq!(project.run("build --arch sm_90 --out built --filter n=25").exit, 0);
    assert_eq!(project.test("--prebuilt built").verdicts(), ["passed"; 2]);
}

#[test]
fn a_new_run_that_is_broken_is_a_regression() {
    for (case, words) in [
        ("source = ", "cases/new.toml"),
        ("source = 'k.cu'\nrun = 'k<<<1, 1>>>()'\nexpect = 'none'", "a new trial, in error"),
    ] {
        let project = Project::saxpy();
        project.run("test --json old.json");
        project.write("cases/new.toml", case);
        project.write(
            "cases/k.cu",
            "__global__ void k() { asm(\"{ .reg .b32 r; vshl.u32.u32.u32.sat.clamp r, r, r; }\"); }",
        );
        project.run("test --json new.json");
        let run = project.run("compare old.json new.json");
        assert!(run.exit == 1 && run.stdout.contains(words));
    }
}

#[test]
fn a_build_that_would_lack_a_case_replaces_nothing() {
    let project = Project::saxpy();
    project.write("built/.partial-of-a-killed-run", "");
    assert_eq!(project.run("build --arch sm_90 --out built").exit, 0);
    assert_eq!(project.run("build --arch sm_90 --out built --filter none").exit, 3);
    project.write("cases/new.toml", "source = ");
    assert_eq!(project.run("build --arch sm_90 --out built --filter 255").exit, 2);
    assert_eq!(project.test("--prebuilt built").verdicts(), ["passed"; 4]);
}
