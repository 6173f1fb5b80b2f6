//! The GPU's path on any machine, through a driver that runs nothing and sanitizers that watch nothing.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use crate::project::{Project, SAXPY_CASE, SAXPY_SOURCE};

fn with_idle_driver(mut project: Project) -> Project {
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "tests/fixtures/idle_driver.c", "-o"]).arg(project.path("libcuda.so"));
    assert!(cc.status().unwrap().success());
    project.set("LD_LIBRARY_PATH", project.path(""));
    project
}

/// A case that doing nothing passes, and a toolkit whose sanitizer is this script. `$log` and `$xml` are its files.
fn under_sanitizer(script: &str) -> Project {
    let ptx = ".version 7.0 .target sm_80 .address_size 64 .entry k(.param .u64 y) { ret; }";
    let case = "source = 'k.ptx'\nrun = 'k<<<1, 1>>>(y)'\nparams.n = [1, 2]\nbuffers.y = 'i32[n] = 5'\nexpect.y = '5'";
    let project = with_idle_driver(Project::with_case(case, "k.ptx", ptx));
    let preamble = r#"#!/bin/sh
        [ "$1" = --version ] && echo "Version 1.0, V13.0.1" && exit
        while [ "$2" != --warpcheck-worker ]; do
            case "$1" in --log-file) log=$2;; --save) xml=$2;; esac; shift
        done"#;
    for tool in ["kit/bin/nvcc", "kit/bin/compute-sanitizer"] {
        project.write(tool, format!("{preamble}\n{script}\n"));
        fs::set_permissions(project.path(tool), Permissions::from_mode(0o755)).unwrap();
    }
    project
}

const FINISH_CLEAN: &str =
    r#"echo "========= ERROR SUMMARY: 0 errors" >> "$log"; echo "<ComputeSanitizerOutput/>" > "$xml""#;

#[test]
fn a_sanitizer_that_did_not_watch_is_never_clean() {
    let arguments = "--engine gpu --toolkit kit";
    let watched = under_sanitizer(&format!("\"$@\"; {FINISH_CLEAN}")).test(&format!("{arguments} --require sanitizer"));
    assert_eq!((watched.exit, watched.trial()["witnesses"].as_array().unwrap().last()), (0, Some(&json!("initcheck"))));

    let unsupported = format!("\"$@\"; echo '========= Error: Device not supported' > \"$log\"; {FINISH_CLEAN}");
    for script in ["exec \"$@\"", "exit 1", FINISH_CLEAN, &unsupported] {
        let project = under_sanitizer(script);
        let run = project.test(arguments);
        assert_eq!((run.exit, run.trial()["absent"].as_array().unwrap().len()), (0, 4), "{script}");
        assert!(run.stdout.contains("not checked by memcheck, racecheck, synccheck, initcheck (2 trials)"));
        assert!(run.stdout.lines().last().unwrap().contains("shared-race"));
        assert_eq!(project.test(&format!("{arguments} --require sanitizer")).exit, 3);
    }
}

#[test]
fn a_gpu_that_computes_nothing_fails_although_the_cpu_engine_is_right() {
    let run = with_idle_driver(Project::saxpy()).test("--engine auto --sanitize none");
    assert_eq!((run.exit, run.kinds(), &run.trial()["engines"]), (1, vec!["mismatch"], &json!(["gpu", "cpu"])));
    assert_eq!(run.report["environment"]["gpu"], "Idle GPU");
}

#[test]
fn beside_a_gpu_the_cpu_engine_adds_its_findings_or_stands_aside() {
    let run = |body: &str, more: &str| {
        let case = SAXPY_CASE.replace("2 * x + y", "y").replace("[1, 255, 256, 1000]", "256");
        with_idle_driver(Project::with_case(&case, "saxpy.cu", &SAXPY_SOURCE.replace("y[i] += a * x[i];", body)))
            .test(&format!("--engine auto --sanitize none {more}"))
    };
    assert_eq!(run("y[0] = x[i];", "").kinds(), ["global-race"]);
    assert_eq!(run("while (*(volatile float *)y < 9) {}", "").trial()["engines"], json!(["cpu"]));

    let unsupported = "asm(\"pmevent 1;\");";
    assert_eq!((run(unsupported, "").exit, &run(unsupported, "").trial()["absent"][0]["witness"]), (0, &json!("cpu")));
    assert_eq!(run(unsupported, "--require cpu").exit, 3);
}

#[test]
fn a_broken_driver_is_an_error_and_no_reason_to_fall_back() {
    let mut project = with_idle_driver(Project::saxpy());
    project.set("DRIVER_IS_BROKEN", "1");
    let run = project.test("--engine auto");
    assert_eq!((run.exit, run.verdicts()), (3, vec!["error"; 4]));
    assert_eq!(project.test("--engine cpu").exit, 0);
}

#[test]
fn a_program_that_launches_no_kernel_has_not_been_checked() {
    let project = Project::with_case(
        "program = 'p.cu'\nexpect.stdout = 'done'",
        "p.cu",
        "#include <cstdio>\nint main() { puts(\"done\"); }",
    );
    let run = with_idle_driver(project).test("--engine gpu --sanitize none");
    assert_eq!((run.exit, &run.trial()["reason"]), (3, &json!("the program ran no kernel")));
}
