//! Files that must not be replaced, and limits that are the engine's and not the user's bugs.

use std::fs;

use serde_json::Value;

use crate::project::{Project, SAXPY_CASE, SAXPY_SOURCE};

#[test]
fn no_output_replaces_an_input_or_a_file_of_another_kind() {
    let project = Project::saxpy();
    project.write("site/index.html", "<title>Ours</title>");
    project.write("package.json", "{\"schema\": 1}");
    project.write("a.txt", "1");
    project.write("empty.cu", "");
    assert_eq!(project.run("test --json old.json --report out --save-arrays arrays").exit, 0);
    let golden = SAXPY_CASE.replace("\"2 * x + y\"", "{ file = '../arrays/case.n={n}/y.actual.npy' }");
    project.write("golden/case.toml", golden.replace("saxpy.cu", "../cases/saxpy.cu"));
    for (command, kept) in [
        ("test --json cases/case.toml", "cases/case.toml"),
        ("test --json package.json", "package.json"),
        ("test --report site", "site/index.html"),
        ("test --baseline old.json --json old.json", "old.json"),
        ("test golden --save-arrays arrays", "arrays/case.n=1/y.actual.npy"),
        ("diagnose empty.cu --json empty.cu", "empty.cu"),
        ("sanitize --json a.txt -- true", "a.txt"),
        ("diff a.txt a.txt --json a.txt", "a.txt"),
        ("report old.json --json old.json", "old.json"),
        ("report out/report.json --out out", "out/report.json"),
        ("compare old.json old.json --json old.json", "old.json"),
        ("compare old.json old.json --report site", "site/index.html"),
        ("blame cases/case.toml --json cases/saxpy.cu", "cases/saxpy.cu"),
    ] {
        let before = fs::read(project.path(kept)).unwrap();
        let run = project.run(command);
        assert!(run.exit == 2 && run.stderr.contains("choose another"), "{command}");
        assert_eq!(fs::read(project.path(kept)).unwrap(), before, "{command}");
    }
    for command in ["test --json old.json --report out", "compare old.json old.json --json c.json --report out"] {
        assert_eq!([project.run(command).exit, project.run(command).exit], [0, 0], "{command}");
    }
    assert_eq!(project.run("build --arch sm_80 --out built").exit, 0);
    assert_eq!(project.run("build built/project --arch sm_80 --out built").exit, 2);
}

#[test]
fn a_kernel_or_a_formula_that_is_only_slow_could_not_be_checked() {
    let source = "__global__ void k(unsigned *y, long long n, int step)
        { unsigned h = 1; for (long long i = 0; i < n; i += step) for (int j = 0; j < *y % 64; j++) h = h * h + j; y[1] = h; }";
    let outcome = |run: &str, formula: &str| {
        let case = format!("source = 'k.cu'\nrun = 'k<<<{run}'\nbuffers.y = 'u32[2] = 9'\nexpect.y = '{formula}'");
        let run = Project::with_case(&case, "k.cu", source).test("--timeout 1");
        (run.exit, run.trial()["reason"].as_str().unwrap().to_owned())
    };
    let (exit, reason) = outcome("1, 1>>>(y, 1 << 40, 1)", "9");
    assert!(exit == 3 && reason.contains("still making progress"));
    assert_eq!(outcome("1, 1>>>(y, 1 << 40, 0)", "9"), (1, "found timeout".into()));
    let (exit, reason) = outcome("1, 1>>>(y, 0, 1)", "max(i % 10 for i in range(1 << 50))");
    assert!(exit == 3 && reason.contains("cases/case.toml:4: this formula ran past the time limit"));
}

#[test]
fn a_loop_with_no_counter_is_only_slow_while_it_reaches_new_memory() {
    let source = "__global__ void k(unsigned *y, unsigned mask) {
            for (unsigned i = 0;; i++) {
                float h = y[i & mask];
                for (float j = 0; j < 200; j++) h = h * h + j;
                y[i & mask] = h;
            }
        }";
    let outcome = |mask: u32| {
        let case =
            format!("source = 'k.cu'\nrun = 'k<<<1, 1>>>(y, {mask})'\nbuffers.y = 'u32[1 << 22] = 9'\nexpect.y = '9'");
        let run = Project::with_case(&case, "k.cu", source).test("--timeout 2");
        (run.exit, run.trial()["reason"].as_str().unwrap().to_owned())
    };
    let (exit, reason) = outcome((1 << 22) - 1);
    assert!(exit == 3 && reason.contains("still making progress"));
    assert_eq!(outcome(15), (1, "found timeout".into()));
}

#[test]
fn slow_host_code_and_an_address_limit_could_not_be_checked() {
    let project = Project::new();
    project.write(
        "slow.cu",
        "__global__ void k() {}
        int main(int count, char **) { k<<<1, 1>>>(); for (long i = 0; i < 1L << 50; i++) if (count > 1) k<<<1, 1>>>(); }",
    );
    for arguments in ["", "-- launches"] {
        let run = project.diagnose(&format!("slow.cu --timeout 2 {arguments}"));
        assert!(run.exit == 3 && run.stdout.contains("could not check `slow`: the program was still making progress"));
    }
    project.write(
        "wrong.cu",
        "__global__ void k(int *y) { *y = threadIdx.x; }
        int main() { int *y; cudaMalloc(&y, 4); for (long i = 0; i < 1L << 50; i++) k<<<1, 2>>>(y); }",
    );
    let run = project.diagnose("wrong.cu --timeout 2");
    assert!(run.exit == 1 && run.stdout.contains("the program was still making progress"));
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "ulimit -v 8000000 && exec \"$0\" diagnose slow.cu", env!("CARGO_BIN_EXE_warpcheck")]);
    let output = limited.current_dir(project.path("")).stdin(std::process::Stdio::null()).output().unwrap();
    assert!(output.status.code() == Some(3) && String::from_utf8_lossy(&output.stdout).contains("under `ulimit -v`"));
}

#[test]
fn every_sarif_result_has_a_path_from_the_repositorys_root() {
    let project = Project::new();
    project.write(".git/HEAD", "");
    project.write("gpu/cases/saxpy.cu", SAXPY_SOURCE.replace("i < n", "i <= n"));
    project.write("gpu/cases/overrun.toml", SAXPY_CASE);
    project.write(
        "gpu/cases/unrun.toml",
        SAXPY_CASE.replace("2 * x + y", "any").replace("255, 256, 1000", "256").replace("[1, ", "["),
    );
    let mut command = project.command("test --report ../out");
    assert_eq!(
        command.current_dir(project.path("gpu")).env_remove("GITHUB_WORKSPACE").output().unwrap().status.code(),
        Some(1)
    );
    assert_eq!(project.run("report out/report.json --out merged").exit, 1);
    for folder in ["out", "merged"] {
        let log: Value = serde_json::from_slice(&fs::read(project.path(folder).join("report.sarif")).unwrap()).unwrap();
        let uri = |result: &Value| {
            result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].as_str().map(str::to_owned)
        };
        let uris: std::collections::BTreeSet<_> =
            log["runs"][0]["results"].as_array().unwrap().iter().map(uri).collect();
        assert_eq!(uris, ["gpu/cases/saxpy.cu", "gpu/cases/unrun.toml"].map(|uri| Some(uri.into())).into());
    }
}

#[test]
fn files_are_taken_as_people_save_them() {
    let project = Project::new();
    project.write("SAXPY.TOML", SAXPY_CASE.replace("saxpy.cu", "SAXPY.CU"));
    project.write("SAXPY.CU", SAXPY_SOURCE);
    assert_eq!(project.test("SAXPY.TOML").exit, 0);
    let utf16 = format!("\u{feff}{SAXPY_SOURCE}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    project.write("SAXPY.CU", utf16);
    for command in ["test SAXPY.TOML", "diagnose SAXPY.CU", "new SAXPY.CU"] {
        let run = project.run(command);
        assert!(run.exit == 2 && run.stderr.contains("is saved as UTF-16"), "{command}");
    }

    let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (2L, 2L), }\n";
    project.write(
        "old.npy",
        [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &[1, 2, 3, 4]].concat(),
    );
    project.write("table.csv", "1,2\n3,4\n");
    assert_eq!(project.run("diff old.npy table.csv").exit, 0);
}

#[test]
fn a_long_table_takes_little_more_memory_than_its_file() {
    // A process starts with its parent's peak, so it needs a parent that is smaller than the tests' own.
    const PEAK: &str = "import resource, subprocess, sys\nsubprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)\n\
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)";
    let project = Project::new();
    let text: String = (0..500_000).map(|row| format!("{row}.25,-{row}.5,7.0\n")).collect();
    project.write("long.csv", &text);
    let mut python = std::process::Command::new("python3");
    python.args(["-c", PEAK, env!("CARGO_BIN_EXE_warpcheck"), "diff", "long.csv", "long.csv"]);
    let printed = python.current_dir(project.path("")).output().unwrap().stdout;
    let peak: usize = String::from_utf8(printed).unwrap().trim().parse().unwrap();
    assert!(peak < 8 * text.len(), "{peak}");
}
