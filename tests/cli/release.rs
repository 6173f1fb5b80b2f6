//! What was written against the first release still works, and what that release stored still opens.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::Value;
use walkdir::WalkDir;

use crate::project::Project;

const FIXTURES: &str = "tests/fixtures/release-1";

/// Fields of which a new run must keep only the type: sentences, pictures, and what depends on the machine.
const FREE_FIELDS: &[&str] = &[
    "message",
    "help",
    "notes",
    "reason",
    "damage",
    "tried",
    "evidence",
    "slices",
    "warpcheck",
    "toolkit",
    "version",
    "ptx",
];

/// A copy of the release's files.
fn stored_project() -> Project {
    let project = Project::new();
    for file in WalkDir::new(FIXTURES).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file()) {
        project.write(file.path().strip_prefix(FIXTURES).unwrap().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    project
}

fn read(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn stored(name: &str) -> Value {
    read(format!("{FIXTURES}/reports/{name}.json"))
}

/// Every field of `old` is in `new` with the same value. `new` may have more fields, and longer lists of names.
fn assert_keeps(old: &Value, new: &Value, free_fields: &[&str], path: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, old) in old {
                let path = format!("{path}.{key}");
                let new = new.get(key).unwrap_or_else(|| panic!("{path} is gone"));
                if free_fields.contains(&key.as_str()) {
                    assert_eq!(std::mem::discriminant(old), std::mem::discriminant(new), "the type of {path}");
                } else {
                    assert_keeps(old, new, free_fields, &path);
                }
            }
        }
        (Value::Array(old), Value::Array(new)) if old.first().is_some_and(Value::is_string) => {
            assert!(old.iter().all(|name| new.contains(name)), "{path} was {old:?}, and is {new:?}");
        }
        (Value::Array(old), Value::Array(new)) => {
            assert_eq!(old.len(), new.len(), "the length of {path}");
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                assert_keeps(old, new, free_fields, &format!("{path}[{index}]"));
            }
        }
        // The way up to the kernels' made-up folder depends on where the project is.
        (Value::String(old), Value::String(new)) if path.ends_with(".file") => {
            assert_eq!(old.trim_start_matches("../"), new.trim_start_matches("../"), "{path}");
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

/// Runs the command that wrote the stored report of this name again, into `new/`.
fn assert_writes_again(project: &Project, name: &str, command: &str, exit: i32) {
    assert_eq!(project.run(&format!("{command} --json new/{name}.json")).exit, exit, "{command}");
    assert_keeps(&stored(name), &read(project.path(&format!("new/{name}.json"))), FREE_FIELDS, name);
}

/// `a|b c|d` gives `a c`, `a d`, `b c` and `b d`.
fn expand(line: &str) -> Vec<String> {
    line.split(' ').fold(vec![String::new()], |starts, word| {
        starts.iter().flat_map(|start| word.split('|').map(move |choice| format!("{start} {choice}"))).collect()
    })
}

#[test]
fn every_command_flag_and_value_is_accepted() {
    let project = Project::new();
    let succeeds = |arguments: &str| project.command(arguments).output().unwrap().status.success();
    // `--help` ends the command once the words before it have been parsed, so nothing is run.
    let is_accepted = |arguments: &str| succeeds(&format!("{arguments} --help"));
    for wrong in ["tset", "test --no-such-flag", "test --engine tpu", "test --deny leak,leek", "completions sh"] {
        assert!(!is_accepted(wrong), "`--help` hides the mistake in `{wrong}`");
    }

    let commands = fs::read_to_string(format!("{FIXTURES}/commands.txt")).unwrap();
    for command in commands.lines().filter(|line| !line.starts_with('#')).flat_map(expand) {
        assert!(is_accepted(&command), "warpcheck{command}");
    }
    for command in ["-h", "-V", "--version", "help", "help test", "toolkit help", "test -h"] {
        assert!(succeeds(command), "warpcheck {command}");
    }
}

#[test]
fn the_exit_codes_keep_their_meanings() {
    let project = stored_project();
    let arrays = "reports/test.files/counts.short/bins";
    for (command, exit) in [
        ("test --prebuilt built --engine cpu --filter right", 0),
        ("test --prebuilt built --engine cpu --filter short", 1),
        ("test no-such-folder", 2),
        ("test --no-such-flag", 2),
        ("test --prebuilt built --engine cpu --filter no-such-trial", 3),
        ("test --prebuilt built --engine cpu --filter right --require gpu", 3),
        ("test --prebuilt built --engine cpu --filter right --filter pinned --deny skipped", 3),
        (&format!("diff {arrays}.actual.npy {arrays}.actual.npy"), 0),
        (&format!("diff {arrays}.actual.npy {arrays}.expected.npy"), 1),
        ("sanitize -- true", 3),
    ] {
        assert_eq!(project.run(command).exit, exit, "{command}");
    }
}

// The library's one function takes any collection of paths, and returns what `main` does.
const _: fn([&'static str; 1]) -> ExitCode = warpcheck::test_cases;
const _: fn(&'static [String]) -> ExitCode = warpcheck::test_cases;
const _: fn(std::iter::Once<PathBuf>) -> ExitCode = warpcheck::test_cases;

#[test]
fn the_stored_cases_give_the_same_report() {
    let project = stored_project();
    assert_writes_again(&project, "test", "test cases saved --engine cpu --keep --label node-a", 1);
    for array in WalkDir::new(project.path("reports/test.files")).min_depth(2).into_iter().map(Result::unwrap) {
        let name = array.path().strip_prefix(project.path("reports")).unwrap();
        assert_eq!(fs::read(array.path()).unwrap(), fs::read(project.path("new").join(name)).unwrap(), "{name:?}");
    }
    let run = project.run("compare reports/test.json new/test.json --deny drift --json report.json");
    assert_eq!((run.exit, &run.report["compared"]), (0, &7.into()));
}

#[test]
fn the_other_reports_keep_their_fields() {
    let project = stored_project();
    assert_writes_again(&project, "mistake", "test mistaken --engine cpu --shard 1/1", 2);
    assert_writes_again(&project, "blame", "blame cases/counts.toml --engine cpu", 1);
    assert_writes_again(&project, "compare", "compare reports/test.json reports/test.json", 0);
}

#[test]
fn report_reads_the_stored_reports_whole() {
    let project = stored_project();
    for (name, exit) in [("test", 1), ("mistake", 2)] {
        let run = project.run(&format!("report reports/{name}.json --json report.json --out views"));
        let mut old = stored(name);
        // A merged report is no shard, and has no kept files beside it.
        old.as_object_mut().unwrap().retain(|key, _| key != "shard" && key != "files");
        assert_eq!(run.exit, exit);
        assert_keeps(&old, &run.report, &[], name);
    }
}

#[test]
fn compare_reads_the_kept_arrays_and_code() {
    let project = stored_project();
    let source = fs::read_to_string(project.path("saxpy.cu")).unwrap();
    project.write("saxpy.cu", source.replace("a * x[i]", "__fmul_rn(a, x[i])"));
    project.run("test cases/saxpy.toml --engine cpu --keep --json new.json");
    let run = project.run("compare reports/test.json new.json");
    assert!(run.stdout.contains("of `y` moved, by at most") && run.stdout.contains("- fma.rn.f32"));
}

#[test]
fn the_prebuilt_folder_runs_on_the_cpu_engine() {
    let project = stored_project();
    let old = stored("test");
    let kernel_trials: Vec<_> =
        old["trials"].as_array().unwrap().iter().filter(|t| t["name"] != "saved/upload").collect();
    // Given a path, `test` also checks the cases against the digests that the release stored.
    for cases in ["", "cases"] {
        let run = project.test(&format!("{cases} --prebuilt built --engine cpu"));
        assert_eq!(run.verdicts(), ["passed", "failed", "reproduced", "reproduced", "skipped", "passed"]);
        for (old, new) in kernel_trials.iter().zip(run.report["trials"].as_array().unwrap()) {
            assert_keeps(&old["outputs"], &new["outputs"], FREE_FIELDS, old["name"].as_str().unwrap());
        }
    }
}
