//! The build that is tested is the one that the case and the project describe.

use serde_json::json;

use crate::project::Project;

const SOURCE: &str = "#ifndef FAST\n#define FAST 0\n#endif\n__global__ void k(int *y) { *y = 1 + FAST * N; }";
const CASE: &str = "source = 'k.cu'\nrun = 'k<<<1, 1>>>(y)'\nbuffers.y = 'i32[1]'\nexpect.y = '1'\n";

fn with_keys(keys: &str) -> Project {
    Project::with_case(&format!("{CASE}{keys}"), "k.cu", SOURCE)
}

#[test]
fn one_string_may_hold_several_flags() {
    for keys in ["flags = '-DN=4 -DFAST'", "flags = ['-D N=4  -D FAST']\ncompiler = 'nvcc'"] {
        assert_eq!(with_keys(keys).test("").trial()["outputs"][0]["first_values"]["actual"], "5");
    }
}

#[test]
fn a_name_that_nothing_uses_gets_a_warning() {
    let unused = |keys: &str| {
        let run = with_keys(&format!("defines.N = 1\n{keys}")).test("");
        let findings =
            run.report["trials"].as_array().unwrap().iter().flat_map(|trial| trial["findings"].as_array().unwrap());
        let warnings = findings.filter(|finding| finding["kind"] == "unused-name");
        warnings.map(|finding| finding["object"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(unused("params.k = 0\nparams.fast = 0\ndefines.FASST = 1\nflags = '-DQUICK'"), "fast FASST QUICK");
    assert_eq!(unused("params.fast = 0\nvariants.a = {}\nvariants.b.defines.FAST = '{fast}'"), "");
    assert_eq!(unused("flags = '-DNDEBUG -DCUDA_API_PER_THREAD_DEFAULT_STREAM -D_FORTIFY_SOURCE=0'"), "");
}

#[test]
fn each_case_takes_its_nearest_settings() {
    let project = with_keys("defines.N = 1");
    project.write("fast/warpcheck.toml", "engine = 'cpu'\n[defaults]\ndefines = { N = 1, FAST = 1 }");
    project.write("fast/quick.toml", CASE.replace("k.cu", "../cases/k.cu"));
    for paths in ["cases fast", "fast cases", "."] {
        let run = project.test(paths);
        let mut verdicts = run.verdicts();
        verdicts.sort();
        assert_eq!((run.exit, verdicts), (1, vec!["failed", "passed"]), "{paths}");
        let replay =
            run.report["trials"].as_array().unwrap().iter().find_map(|trial| trial["replay"].as_str()).unwrap();
        assert_eq!(project.run(replay.strip_prefix("warpcheck ").unwrap()).exit, 1);
    }
}

fn with_commands(commands: &[&str]) -> Project {
    let project = with_keys("compile_commands = '../build'");
    let entry = |command| json!({ "directory": project.path("build"), "file": "../cases/k.cu", "command": command });
    project.write("build/compile_commands.json", json!(Vec::from_iter(commands.iter().map(entry))).to_string());
    project
}

#[test]
fn each_distinct_command_of_a_source_is_a_trial() {
    let project = with_commands(&[
        "nvcc -DN=1 -c -o CMakeFiles/plain.dir/k.o",
        "nvcc -DN=1 -c -o CMakeFiles/same.dir/k.o",
        "nvcc -DN=1 -DFAST -c -o CMakeFiles/fast.dir/k.o",
    ]);
    assert_eq!(project.run("build --arch sm_80 --out built").exit, 0);
    for arguments in ["", "--prebuilt built"] {
        let run = project.test(arguments);
        assert_eq!(
            (run.verdicts(), &run.report["trials"][1]["name"]),
            (vec!["passed", "failed"], &json!("case::target=fast"))
        );
    }
}

#[test]
fn a_commands_preprocessor_flags_mean_what_they_mean_to_nvcc() {
    let project = with_commands(&[
        "nvcc -DN=1 -DFAST -UFAST",
        "nvcc -UN -DN=2,FAST=0",
        "nvcc -I../cases,inner -include n.h",
        "nvcc -Xcompiler -Iinner,-include,n.h -Xcompiler=-Wall",
    ]);
    project.write("build/inner/n.h", "#define N 1");
    assert_eq!(project.test("").verdicts(), ["passed"; 4]);
}
