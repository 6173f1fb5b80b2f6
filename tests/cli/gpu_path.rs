//! The GPU's path on any machine, through a driver that runs nothing and sanitizers that watch nothing.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use crate::project::{Project, Run, SAXPY_CASE, SAXPY_SOURCE};

pub fn with_idle_driver(mut project: Project) -> Project {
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
        assert!(run.trial()["not_checked"].as_array().unwrap().contains(&json!("shared-race")));
        assert!(run.stdout.contains("Not all of compute-sanitizer's tools checked 2 trials."));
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
    assert_eq!(run("y[0] = x[i];", "").kinds(), ["global-race", "weak-check"]);
    assert_eq!(run("while (*(volatile float *)y < 9) {}", "").trial()["engines"], json!(["cpu"]));

    let unsupported = "asm(\"{ .reg .b32 r; vshl.u32.u32.u32.sat.clamp r, r, r; }\");";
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

fn cc(project: &Project, arguments: &str) {
    assert!(Command::new("cc").args(arguments.split(' ')).current_dir(project.path("")).status().unwrap().success());
}

/// A command that launches a kernel named after each of its arguments, and a sanitizer that reports these records.
pub fn gated(records: &str) -> Project {
    let project = under_sanitizer("");
    let launcher = r#"#include <dlfcn.h>
        int main(int count, char **names)
        {
            int (*launch)(char *) = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuLaunchKernel");
            for (int at = 1; at < count; at++) launch(names[at]);
        }"#;
    project.write("launcher.c", launcher);
    cc(&project, "launcher.c -o launcher -ldl");
    fs::copy(project.path("libcuda.so"), project.path("libcuda.so.1")).unwrap();
    let sanitizer = format!(
        r#"#!/bin/sh
        [ "$1" = --version ] && echo "Version 1.0" && exit
        while [ "$1" != sh ]; do case "$1" in --log-file) log=$2;; --save) xml=$2;; esac; shift; done
        echo "========= ERROR SUMMARY: 0 errors" > "$log"
        echo "<ComputeSanitizerOutput>{records}</ComputeSanitizerOutput>" > "$xml"; exec "$@""#
    );
    project.write("kit/bin/compute-sanitizer", sanitizer);
    project
}

fn sanitize(project: &Project, options: &str, script: &str) -> Run {
    project.write("tests.sh", script);
    project.run(&format!("sanitize --toolkit kit --sanitize memcheck --json report.json {options} -- sh tests.sh"))
}

#[test]
fn a_gated_command_must_launch_a_kernel_that_is_checked() {
    let project = gated("");
    assert_eq!(sanitize(&project, "--kernel scan", "./launcher _Z4fillPi _Z4scanPi").exit, 0);
    assert_eq!(sanitize(&project, "", "./launcher _Z4scanPi; exit 4").kinds(), ["exit-status"]);
    for (options, script, reason) in [
        ("", "./launcher", "ran no kernel"),
        ("", "./launcher _Z4scanPi; kill -KILL $$", "as happens when memory runs out"),
        ("--kernel sacn", "./launcher _Z4scanPi", "the filters leave none of the kernels that it ran: _Z4scanPi"),
        ("--exclude-kernel scan", "./launcher _Z4scanPi", "the filters leave none"),
        ("", "./launcher _Z4scanPi; mkdir once", "but exited with status 1 under the tool"),
    ] {
        let run = sanitize(&project, options, script);
        assert!(run.exit == 3 && run.stdout.contains(reason), "{options} {script}");
    }
}

#[test]
fn a_command_that_is_linked_to_the_driver_has_its_launches_seen() {
    let project = gated("");
    for launch in ["cuLaunchKernel", "cuLaunchKernel_ptsz"] {
        project.write("linked.c", format!("int {launch}(char *); int main() {{ return {launch}(\"_Z4scanPi\"); }}"));
        cc(&project, "linked.c -o linked -L. -lcuda");
        assert_eq!(sanitize(&project, "--kernel scan", "./linked").exit, 0, "{launch}");
    }
}

#[test]
fn a_waived_fault_that_ends_the_context_leaves_the_gate_unchecked() {
    let project = gated("<record><kind>Precise</kind><what><error>out of bounds</error></what></record>");
    project.write("warpcheck.toml", "allow = [{ kind = 'out-of-bounds', reason = 'known' }]");
    assert_eq!(sanitize(&project, "", "./launcher _Z4scanPi").exit, 3);
}

#[test]
fn a_gated_commands_findings_are_collapsed_and_waived_and_stale_waivers_are_named() {
    let record = "<record><kind>Initcheck</kind><what><size>4</size></what><where><func>scan</func></where></record>";
    let project = gated(&record.repeat(3));
    let run = sanitize(&project, "", "./launcher _Z4scanPi");
    assert_eq!(
        (run.exit, run.kinds(), &run.trial()["findings"][0]["count"]),
        (1, vec!["uninitialized-read"], &json!(3))
    );

    let waive = |kernel: &str| {
        let waivers = format!(
            "{{ kind = 'uninitialized-read', kernel = '{kernel}', reason = 'padding' }}, {{ kind = 'misaligned', reason = 'long fixed' }}"
        );
        project.write("warpcheck.toml", format!("allow = [{waivers}]"));
        sanitize(&project, "", "./launcher _Z4scanPi")
    };
    assert_eq!(waive("sort").exit, 1);
    let waived = waive("scan");
    assert!(waived.exit == 0 && waived.stdout.contains("the waiver of misaligned matches nothing here: long fixed"));
}

#[test]
fn buffers_that_the_card_cannot_hold_are_refused_before_they_are_made() {
    let case = SAXPY_CASE.replace("[1, 255, 256, 1000]", "10_000_000");
    let run = with_idle_driver(Project::with_case(&case, "saxpy.cu", SAXPY_SOURCE)).test("--engine gpu");
    assert!(
        run.exit == 2 && run.stderr.contains("`y` is f32[10000000], which takes the trial's buffers past the GPU's 64")
    );
}

#[test]
fn an_answer_that_is_the_poison_does_not_survive_the_second_run() {
    let case = "source = 'k.cu'\nrun = 'k<<<1, 1>>>(y)'\nbuffers.y = 'u8[4]'\nexpect.y = '0xa5'";
    let project = with_idle_driver(Project::with_case(case, "k.cu", "__global__ void k(unsigned char *y) {}"));
    let run = project.test("--engine gpu --sanitize none");
    assert_eq!((run.exit, run.kinds()), (1, vec!["nondeterministic"]));
}

#[test]
fn a_run_starts_the_driver_once_and_its_compiles_never_do() {
    let mut project = with_idle_driver(Project::saxpy());
    fs::copy(project.path("libcuda.so"), project.path("libcuda.so.1")).unwrap();
    project.set("CUDA_HOME", crate::launchers::toolkit(&project));
    for (variable, value) in [
        ("WARPCHECK_HOME", project.path("home")),
        ("DRIVER_LOG", project.path("log")),
        ("CUDA_VISIBLE_DEVICES", "0".into()),
    ] {
        project.set(variable, value);
    }
    assert_eq!(project.test("--engine gpu --sanitize none --jobs 1").verdicts(), ["failed"; 4]);
    assert_eq!(fs::read_to_string(project.path("log")).unwrap(), "start\ncontext\n");
}

#[test]
fn a_trial_that_is_skipped_need_not_fit_the_machine() {
    let case = SAXPY_CASE.replace("[1, 255, 256, 1000]", "1_000_000_000_000");
    let exit = |more: &str| {
        Project::with_case(&format!("{case}{more}"), "saxpy.cu", SAXPY_SOURCE).test("").verdicts().concat()
    };
    assert_eq!([exit(""), exit("requires = 'gpu'")], ["error", "skipped"]);
}

#[test]
fn a_record_of_an_unknown_kind_is_a_finding_and_a_notice_is_a_gap() {
    let record =
        |kind: &str, text: &str| format!("<record><kind>{kind}</kind><what><text>{text}</text></what></record>");
    let known = "<record><kind>Initcheck</kind><what><size>4</size></what></record>";
    let run = sanitize(&gated(&(record("Novel", "Block has exited") + known)), "", "./launcher _Z4scanPi");
    assert_eq!((run.exit, run.kinds()), (1, vec!["uninitialized-read", "sanitizer-error"]));
    assert!(run.stdout.contains("Block has exited"));

    let notice = record("Sanitizer", "CUDA Dynamic Parallelism is not supported by the selected tool");
    let run = sanitize(&gated(&notice), "", "./launcher _Z4scanPi");
    assert_eq!((run.exit, run.kinds(), &run.trial()["absent"][0]["witness"]), (3, vec![], &json!("memcheck")));
}

#[test]
fn a_command_that_fails_only_under_a_tool_has_its_output_shown() {
    let run = sanitize(&gated(""), "", "./launcher _Z4scanPi; mkdir once 2>/dev/null || { echo sum is 41; exit 1; }");
    assert!(run.exit == 3 && run.stdout.contains("suggests a race") && run.stdout.contains("sum is 41"));
}

#[test]
fn the_newest_tool_that_the_driver_runs_gets_the_flags_of_its_version() {
    let mut project = gated("");
    let script = fs::read_to_string(project.path("kit/bin/compute-sanitizer")).unwrap();
    for (folder, version) in [("kit", "2023.1.1"), ("other", "2023.2.2")] {
        let noting = script
            .replace("Version 1.0", &format!("Version {version}"))
            .replace("        while", "echo \"$@\" > flags\nwhile");
        project.write(&format!("{folder}/bin/compute-sanitizer"), noting);
        fs::set_permissions(project.path(&format!("{folder}/bin/compute-sanitizer")), Permissions::from_mode(0o755))
            .unwrap();
    }
    let path = format!("{}:/usr/bin:/bin", project.path("other/bin").display());
    for (variable, value) in
        [("CUDA_HOME", project.path("kit")), ("WARPCHECK_HOME", project.path("home")), ("PATH", path.into())]
    {
        project.set(variable, value);
    }
    project.write("tests.sh", "./launcher _Z4scanPi");
    let run = project.run("sanitize --sanitize memcheck --kernel scan --json report.json -- sh tests.sh");
    // A machine with a toolkit of its own has a newer tool still.
    if !std::path::Path::new("/usr/local/cuda").exists() {
        assert_eq!((run.exit, &run.report["environment"]["sanitizer"]), (0, &json!("2023.2.2")));
        let flags = fs::read_to_string(project.path("flags")).unwrap();
        assert!(flags.contains("--xml yes --target-processes all") && flags.contains("--kernel-regex kns=scan"));
    }
    assert_ne!(run.report["environment"]["sanitizer"], "2023.1.1");
}
