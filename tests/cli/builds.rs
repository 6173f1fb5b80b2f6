//! Compilers, the cache and toolkits.

use std::fs;

use crate::project::{Project, SAXPY_CASE, SAXPY_SOURCE};

fn with_header(compiler: &str) -> Project {
    let case = format!("{SAXPY_CASE}compiler = '{compiler}'\ninclude = ['../far']");
    let project =
        Project::with_case(&case, "saxpy.cu", &format!("#include \"outer.h\"\n{}", SAXPY_SOURCE.replace("a *", "A *")));
    project.write("far/outer.h", "#include <inner.h>\n");
    project.write("far/inner.h", "#define A 2\n");
    project
}

#[test]
fn editing_or_hiding_a_header_rebuilds() {
    for compiler in ["nvrtc", "nvcc"] {
        let project = with_header(compiler);
        assert_eq!(project.test("").exit, 0);
        project.write("far/inner.h", "#define A 3\n");
        assert_eq!(project.test("").exit, 1);
        project.write("cases/outer.h", "#define A 2\n");
        assert_eq!(project.test("").exit, 0);
    }
}

#[test]
fn a_program_compiles_again_only_the_sources_that_an_edit_reaches() {
    let mut project = Project::new();
    project.write("main.cu", "__global__ void idle() {}\nint value();\nint main() { idle<<<1, 1>>>(); cudaDeviceSynchronize(); return value(); }");
    project.write("value.cu", "#include \"value.h\"\nint value() { return VALUE; }");
    project.write("g++", format!("#!/bin/sh\necho \"$*\" >> '{}'\nexec g++ \"$@\"", project.path("log").display()));
    fs::set_permissions(project.path("g++"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    project.set("NVCC_CCBIN", project.path("g++"));
    for (value, compiled) in [(0, [true, true]), (1, [false, true])] {
        project.write("value.h", format!("#define VALUE {value}\n"));
        project.write("log", "");
        assert_eq!(project.diagnose("--engine cpu main.cu value.cu").exit, value);
        let log = fs::read_to_string(project.path("log")).unwrap();
        let compiles = |entry| log.lines().any(|line| line.contains("-c ") && line.contains(entry));
        assert_eq!(["entry0", "entry1"].map(compiles), compiled);
    }
}

#[test]
fn a_damaged_build_is_made_again() {
    let mut project = with_header("nvrtc");
    assert_eq!(project.test("").exit, 0);
    let listed = project.run("toolkit list").stdout;
    let whole = listed.lines().find(|line| line.contains("nvcc")).unwrap();
    project.set("CUDA_HOME", whole[whole.find('/').unwrap()..].trim_end_matches([' ', '│']));
    project.set("WARPCHECK_HOME", project.path("home"));

    assert_eq!(project.test("").exit, 0);
    let builds =
        fs::read_dir(project.path("home/builds")).unwrap().map(|entry| entry.unwrap().path().join("module.ptx"));
    let [ptx] = &builds.filter(|ptx| ptx.exists()).collect::<Vec<_>>()[..] else {
        panic!("four trials share one build")
    };
    let sound = fs::read_to_string(ptx).unwrap();
    fs::write(ptx, sound.replace("st.global", "//")).unwrap();
    assert_eq!((project.test("").exit, fs::read_to_string(ptx).unwrap()), (0, sound));
}

#[test]
fn a_source_with_host_code_goes_to_nvcc() {
    let run = Project::with_case(SAXPY_CASE, "saxpy.cu", &format!("#include <vector>\n{SAXPY_SOURCE}")).test("");
    assert_eq!((run.exit, run.trial()["builds"][0]["compiler"].as_str()), (0, Some("nvcc")));
}

#[test]
fn files_saved_on_windows_give_the_same_result() {
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(Project::with_case(&saved(SAXPY_CASE), "saxpy.cu", &saved(SAXPY_SOURCE)).test("").exit, 0);
}

#[test]
fn a_source_that_does_not_compile_fails_at_its_line() {
    let run = Project::with_case(SAXPY_CASE, "saxpy.cu", &SAXPY_SOURCE.replace("x[i];", "x[i]")).test("");
    assert_eq!((run.exit, run.kinds()), (1, vec!["compile-error"]));
    assert!(run.stdout.contains("--> cases/saxpy.cu:5"));
}

#[test]
fn an_install_that_fails_half_way_leaves_no_toolkit() {
    let mut project = Project::new();
    let script = "#!/bin/sh\nmkdir -p \"$7/lib\" && : > \"$7/lib/libnvrtc.so.11.2.152\" && exit $STATUS\n";
    project.write("bin/micromamba", script);
    std::fs::set_permissions(project.path("bin/micromamba"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    project.set("PATH", format!("{}:/usr/bin:/bin", project.path("bin").display()));
    project.set("WARPCHECK_HOME", project.path("home"));
    for (status, exit) in [("9", 3), ("0", 0)] {
        project.set("STATUS", status);
        assert_eq!(project.run("toolkit install 11.2").exit, exit);
        assert_eq!(project.run("toolkit list").stdout.contains("11.2.152"), exit == 0);
    }
    assert!(project.run("toolkit install 11.1").stderr.contains("too old"));
}

#[test]
fn an_install_that_would_drop_a_library_is_refused() {
    let mut project = Project::new();
    project.set("WARPCHECK_HOME", project.path("home"));
    project.write("home/toolkits/12.6.77/include/cublas_v2.h", "");
    let run = project.run("toolkit install 12.6.77 --nvcc");
    assert!(run.exit == 2 && run.stderr.contains("can have nvcc, or cuBLAS and cuRAND, and not both"));
    assert!(project.path("home/toolkits/12.6.77/include/cublas_v2.h").exists());
}

#[test]
fn a_header_beside_a_link_counts_for_the_cache() {
    let project = with_header("nvrtc");
    project.write("store/linked.h", "#include \"beside.h\"\n");
    std::os::unix::fs::symlink("../store/linked.h", project.path("cases/outer.h")).unwrap();
    for (factor, exit) in [(2, 0), (3, 1)] {
        project.write("cases/beside.h", format!("#define A {factor}\n"));
        assert_eq!(project.test("").exit, exit);
    }
}

#[test]
fn a_compiler_that_is_killed_is_no_fault_of_the_source() {
    let mut project = Project::with_case(&format!("{SAXPY_CASE}compiler = 'nvcc'"), "saxpy.cu", SAXPY_SOURCE);
    project.write("killed-g++", "#!/bin/sh\ncase \"$*\" in *entry0*) echo 'g++: fatal error: Killed signal terminated program cc1plus' >&2; exit 1;; esac\nexec g++ \"$@\"");
    fs::set_permissions(project.path("killed-g++"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    std::os::unix::fs::symlink(project.path("killed-g++"), project.path("g++")).unwrap();
    project.set("NVCC_CCBIN", project.path("g++"));
    let run = project.test("");
    assert!(run.exit == 3 && run.kinds().is_empty() && run.stdout.contains("Killed signal"));
}

#[test]
fn a_cpp_file_that_the_project_compiles_as_cuda_is_cuda() {
    let case = SAXPY_CASE.replace("\"saxpy.cu\"", "['saxpy.cu', 'factor.cpp']\ncompile_commands = '.'");
    let source = format!("__device__ float factor();\n{}", SAXPY_SOURCE.replace("a *", "factor() *"));
    let project = Project::with_case(&case, "saxpy.cu", &source);
    project.write("cases/factor.cpp", "__device__ float factor() { return 2 + blockIdx.y; }");
    let entry =
        |file| serde_json::json!({ "directory": project.path("cases"), "file": file, "command": "nvcc -x cu -dc" });
    project
        .write("cases/compile_commands.json", serde_json::json!([entry("saxpy.cu"), entry("factor.cpp")]).to_string());
    assert_eq!(project.test("").exit, 0);
}
