//! Exit codes, the report, and the ways in which a gate must not pass.

use serde_json::json;

use crate::project::{Project, SAXPY_CASE, SAXPY_SOURCE};

#[test]
fn a_correct_kernel_passes_and_the_output_says_what_looked() {
    let run = Project::saxpy().test("");
    assert_eq!((run.exit, run.verdicts()), (0, vec!["passed"; 4]));
    assert_eq!(
        (&run.report["schema"], &run.trial()["name"], &run.trial()["engines"]),
        (&json!(1), &json!("case::n=1"), &json!(["cpu"]))
    );
    assert_eq!(run.trial()["builds"][0]["arch"], "sm_80");
    assert!(run.stdout.starts_with("witnesses: values, guards, cpu ("));
    assert!(run.stdout.lines().last().unwrap().starts_with("Nothing ran on a GPU"));
    assert_eq!(run.trial()["not_checked"], json!(["sanitizer-error", "nondeterministic"]));
}

#[test]
fn a_broken_kernel_fails_with_its_diff_and_no_absolute_path() {
    let project = Project::with_case(SAXPY_CASE, "saxpy.cu", &SAXPY_SOURCE.replace("i < n", "i < n && i < 768"));
    let run = project.test("--filter n=1000");
    assert_eq!((run.exit, run.verdicts()), (1, vec!["failed"]));
    let (output, finding) = (&run.trial()["outputs"][0], &run.trial()["findings"][0]);
    assert_eq!(
        (&output["elements"], &output["mismatches"], &output["first"]),
        (&json!(1000), &json!(232), &json!([768]))
    );
    assert_eq!((&finding["severity"], &finding["locations"][0]["file"]), (&json!("error"), &json!("cases/case.toml")));
    assert!(run.stdout.contains("error[mismatch]: 232 of 1,000 elements of `y` are wrong: the last 232 elements"));
    assert!(!run.report.to_string().contains("café project"));
}

#[test]
fn a_bug_that_no_longer_shows_fails() {
    let run = Project::with_case(&format!("{SAXPY_CASE}fails = ['mismatch']"), "saxpy.cu", SAXPY_SOURCE).test("");
    assert_eq!((run.exit, &run.trial()["reason"]), (1, &json!("the variant declares mismatch, which did not happen")));
}

#[test]
fn checking_nothing_is_exit_3() {
    let with = |more: &str| Project::with_case(&format!("{SAXPY_CASE}{more}"), "saxpy.cu", SAXPY_SOURCE);
    assert_eq!(with("").test("--filter no-such-trial").exit, 3);
    assert_eq!(with("").test("--require gpu").exit, 3);
    assert_eq!(with("").test("--require sanitizer").exit, 3);
    assert_eq!(with("").test("--toolkit 9.9").exit, 3);
    assert_eq!(with("requires = 'gpu'").test("").exit, 3);
    assert_eq!(with("[variants.v]\nexpect.y = 'any'").test("").exit, 3);

    let partly_skipped = with("[variants.here]\n[variants.elsewhere]\ntoolkit = '12.1.1'");
    assert!(partly_skipped.test("").stdout.contains("run `warpcheck toolkit install 12.1.1`"));
    assert_eq!((partly_skipped.test("").exit, partly_skipped.test("--deny skipped").exit), (0, 3));

    let empty = Project::new();
    empty.write("cases/notes.txt", "");
    assert_eq!(empty.test("").exit, 3);
}

#[test]
fn waiving_a_fault_that_ends_the_trial_does_not_make_it_pass() {
    for (kind, statement) in
        [("crash", "__trap();"), ("compile-error", "+;"), ("deadlock", "while (*(volatile float *)y < 9) {}")]
    {
        let case = format!("{SAXPY_CASE}allow = [{{ kind = '{kind}', reason = 'known' }}]");
        let project = Project::with_case(&case, "saxpy.cu", &SAXPY_SOURCE.replace("y[i] += a * x[i];", statement));
        let run = project.test("--filter n=255");
        assert_eq!((run.exit, run.verdicts(), run.kinds()), (3, vec!["error"], vec![kind]));
    }
}

#[test]
fn a_broken_case_is_pointed_out_and_the_others_still_run() {
    let project = Project::saxpy();
    project.write("cases/typo.toml", SAXPY_CASE.replace("expect.y", "expcet.y"));
    project.write(
        "cases/unbound.toml",
        SAXPY_CASE.replace("2.0, ", "").replace("x + y", "xx + y").replace("[1, 255, 256, 1000]", "8"),
    );
    project.write("cases/utf16.toml", b"\xff\xfes\0");
    let run = project.test("");
    assert_eq!((run.exit, run.verdicts()), (2, vec!["passed", "passed", "passed", "passed", "error"]));
    for part in [
        "cases/typo.toml:6:1",
        "did you mean `expect`?",
        "the kernel is `saxpy(int, float, float const*, float*)`",
        "unknown name `xx`",
        "TOML files are UTF-8",
    ] {
        assert!(run.stderr.contains(part), "{part}");
    }
}

#[test]
fn bad_usage_and_bad_settings_are_exit_2() {
    let project = Project::saxpy();
    for arguments in [
        "no-such-folder",
        "cases/saxpy.cu",
        "--timeout 0",
        "--jobs 0",
        "--deny everything",
        "--sanitize none,memcheck",
        "--toolkit cases",
    ] {
        assert_eq!(project.test(arguments).exit, 2, "{arguments}");
    }
    project.write("warpcheck.toml", "engine = 'cpus'");
    assert!(project.test("").stderr.contains("did you mean `cpu`?"));
}

#[test]
fn settings_give_defaults_for_case_keys_and_waivers() {
    let project = Project::with_case(
        &SAXPY_CASE.replace("expect.y", "buffers.spare = 'f32[1]'\nexpect.y"),
        "saxpy.cu",
        &SAXPY_SOURCE.replace("a *", "A *"),
    );
    let settings = "install = '13.0.88'\nengine = 'cpu'\ndeny = ['warnings']\ndefaults.defines.A = 2\n";
    project.write("warpcheck.toml", settings);
    assert_eq!((project.test("").exit, project.test("").kinds()), (1, vec!["unchecked-output"]));
    project.write("warpcheck.toml", format!("{settings}allow = [{{ kind = 'unchecked-output', reason = 'unused' }}]"));
    let run = project.test("");
    assert_eq!((run.exit, &run.trial()["findings"][0]["waived"]), (0, &json!("unused")));
}

#[test]
fn an_array_file_of_another_shape_or_type_is_refused_with_both_sides() {
    let project =
        Project::with_case(&SAXPY_CASE.replacen("random(-1, 1)", "file('x.npy')", 1), "saxpy.cu", SAXPY_SOURCE);
    project.write("cases/x.npy", include_bytes!("../engines/saxpy-of-ramp.npy"));
    let run = project.test("--filter n=255");
    assert!(run.exit == 2 && run.stderr.contains("`x.npy` holds f64[2, 3], but f32[255] is needed"));
}

#[test]
fn a_waiver_does_not_turn_off_the_variant_that_declares_its_kind() {
    let project = Project::with_case(
        &format!("{}fails = ['mismatch']", SAXPY_CASE.replace("2 * x", "3 * x")),
        "saxpy.cu",
        SAXPY_SOURCE,
    );
    project.write("warpcheck.toml", "engine = 'cpu'\nallow = [{ kind = 'mismatch', reason = 'elsewhere' }]");
    assert_eq!(project.test("").verdicts(), ["reproduced"; 4]);
}

#[test]
fn a_case_outside_the_project_is_replayed_by_the_tail_of_its_name() {
    let project = Project::new();
    project.write("far/sub/a.toml", SAXPY_CASE.replace("2 * x", "3 * x"));
    project.write("far/sub/saxpy.cu", SAXPY_SOURCE);
    project.write("here/warpcheck.toml", "engine = 'cpu'");
    let run = |arguments: &str| {
        String::from_utf8(project.command(arguments).current_dir(project.path("here")).output().unwrap().stdout)
            .unwrap()
    };
    let replay = "test ../far/sub/a.toml --trial '::n=1'";
    assert!(run("test ../far").contains(replay) && run(&replay.replace('\'', "")).contains("1 trial: 1 failed"));
}
