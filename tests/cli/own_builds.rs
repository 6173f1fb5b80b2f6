//! `sanitize` with no GPU, on a command that builds its own programs.

use std::process::Command;

use crate::launchers::toolkit;
use crate::project::{Project, Run};

const LIBRARY: &str = "__global__ void fill(int *out, int n) { if (threadIdx.x <= n - SPARE) out[threadIdx.x] = 7; }\n\
    int last(int n) { int *out, value; cudaMalloc(&out, 4 * n); fill<<<1, 64>>>(out, n);\n\
    cudaMemcpy(&value, out + n - 1, 4, cudaMemcpyDeviceToHost); cudaFree(out); return value; }\n";
const MAIN: &str = "int last(int);\nint main() { return last(10) != 7; }\n";
const MAKEFILE: &str = "check: main\n\t./main\n\t./main\nmain: main.cpp libk.so\n\tg++ main.cpp -L. -lk -Wl,-rpath,. -o main\n\
    libk.so: k.cu\n\tnvcc -arch=sm_70 -shared -Xcompiler -fPIC k.cu -o libk.so\n";

fn project(spare: u32) -> Project {
    let project = Project::new();
    project.write("k.cu", LIBRARY.replace("SPARE", &spare.to_string()));
    project.write("main.cpp", MAIN);
    project
}

fn sanitize(project: &Project, script: &str) -> Run {
    project.write("script.sh", script);
    project.run("sanitize --engine cpu --json report.json -- sh -e script.sh")
}

#[test]
fn make_builds_for_the_engine_and_what_it_builds_runs_nowhere_else() {
    let project = project(0);
    project.write("Makefile", MAKEFILE);
    let buggy = sanitize(&project, "make check");
    assert_eq!((buggy.exit, buggy.kinds()), (1, vec!["out-of-bounds"]));
    assert!(buggy.stdout.contains("k.cu:1:"));

    project.write("k.cu", LIBRARY.replace("SPARE", "1"));
    assert_eq!(sanitize(&project, "make check").exit, 0);

    let outside = Command::new("./main").current_dir(project.path("")).output().unwrap();
    assert!(!outside.status.success() && String::from_utf8_lossy(&outside.stderr).contains("runs only there"));
}

/// CMake passes its libraries to the device link in a file of options.
#[test]
fn separately_compiled_code_links_with_a_file_of_options() {
    let project = project(1);
    project.write("libraries.rsp", " -lcudadevrt -lcudart_static -lrt\n");
    let script = "nvcc -dc k.cu\nnvcc -dlink k.o -o link.o --options-file libraries.rsp\n\
        g++ main.cpp k.o link.o -L$CUDA_HOME/lib64 @libraries.rsp\n./a.out";
    assert_eq!(sanitize(&project, script).exit, 0);
}

#[test]
fn a_program_with_nvidias_shared_runtime_runs_as_it_is_and_one_with_the_static_one_is_told_what_to_do() {
    let project = project(0);
    let root = toolkit(&Project::saxpy());
    for runtime in ["shared", "static"] {
        let mut nvcc = Command::new(root.join("bin/nvcc"));
        nvcc.args(["-arch=sm_80", "-lineinfo", "k.cu", "main.cpp", "-cudart", runtime, "-o", runtime]);
        nvcc.args(
            ["-L", "-Xlinker=-rpath="]
                .iter()
                .flat_map(|flag| ["lib", "lib64"].map(|name| format!("{flag}{}", root.join(name).display()))),
        );
        assert!(nvcc.current_dir(project.path("")).status().unwrap().success());
    }
    assert_eq!(sanitize(&project, "./shared").kinds(), ["out-of-bounds"]);
    let refused = sanitize(&project, "./static");
    assert!(refused.exit == 3 && refused.stdout.contains("-cudart shared"));
}

#[test]
fn tensor_maps_come_from_the_runtimes_device_when_the_driver_is_linked_too() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/asynchronous/column-totals.cu");
    let project = Project::new();
    project.write("product.cu", std::fs::read(source).unwrap());
    project.write("script.sh", "nvcc -arch=sm_90a -DFIXED product.cu -lcuda && ./a.out");
    assert_eq!(project.run("sanitize --engine cpu --arch sm_90a --deny warnings -- sh script.sh").exit, 0);
}

/// Runs scenarios of `tests/programs/driver.cpp`, which is built once.
fn driver_scenarios() -> impl Fn(&str) -> Run {
    let project = Project::new();
    project.write("driver.cpp", include_str!("../programs/driver.cpp"));
    project.write("k.cu", "__device__ int step = 1;\nextern \"C\" __global__ void add(int *in, int *out) { out[threadIdx.x] = in[threadIdx.x] + step; }");
    sanitize(&project, "nvcc -ptx k.cu\nnvcc driver.cpp -lcuda");
    move |scenario| sanitize(&project, &format!("./a.out {scenario}"))
}

#[test]
fn the_driver_launches_on_the_runtimes_memory_but_not_the_other_way_round() {
    let run = driver_scenarios();
    let (fitting, overrun, refused) = (run("over_runtime 32"), run("over_runtime 33"), run("under_runtime"));
    assert_eq!((fitting.exit, fitting.kinds(), fitting.trial()["stdout"].as_str()), (0, vec![], Some("5\n")));
    assert!(overrun.kinds().contains(&"out-of-bounds") && overrun.stdout.contains("k.cu:2:"));
    assert!(refused.exit == 3 && refused.kinds().is_empty() && refused.stdout.contains("driver API"));
}

#[test]
fn a_repeated_launch_sees_each_change_to_its_memory_and_mappings_are_one_range() {
    let run = driver_scenarios();
    for (scenario, printed) in [("repeats", "1 1 1 8 8 8 8 3\n"), ("mappings", "6 6 1\n")] {
        let run = run(scenario);
        assert_eq!((run.exit, run.kinds(), run.trial()["stdout"].as_str()), (0, vec![], Some(printed)));
    }
    let closed = run("mappings_without_access");
    assert!(closed.exit == 3 && closed.stdout.contains("the driver would not read its memory"));
}

#[test]
fn a_routine_counts_as_a_launch_although_its_result_is_in_host_memory() {
    let project = Project::new();
    let body = "curandGenerator_t g; float x[2]; curandCreateGeneratorHost(&g, CURAND_RNG_PSEUDO_DEFAULT); curandGenerateUniform(g, x, 2);";
    project.write("k.cu", format!("#include <curand.h>\nint main() {{ {body} }}"));
    let run = sanitize(&project, "nvcc k.cu -lcurand\n./a.out");
    assert_eq!((run.exit, run.trial()["launches"][0]["kernel"].as_str()), (0, Some("curandGenerateUniform")));
}

#[test]
fn a_launch_that_a_fault_cuts_short_does_not_count_as_checked_whole() {
    let project = Project::new();
    let kernel = "__global__ void k(int block) { if (blockIdx.x == block) __trap(); }";
    project
        .write("k.cu", format!("{kernel}\nint main() {{ k<<<4, 1>>>(4); k<<<4, 1>>>(1); cudaDeviceSynchronize(); }}"));
    let run = sanitize(&project, "nvcc k.cu\n./a.out");
    assert!(run.stdout.contains("1 of those stopped before the last block"));
    let launches = &run.trial()["launches"][0];
    assert_eq!(["launches", "whole", "sampled"].map(|field| launches[field].as_u64()), [2, 1, 1].map(Some));
}

#[test]
fn a_program_that_is_still_making_calls_at_the_time_limit_is_not_blamed() {
    let project = Project::new();
    project.write("busy.cu", "int main() { void *p; cudaMalloc(&p, 4); for (;;) cudaMemset(p, 0, 4); }");
    sanitize(&project, "nvcc busy.cu");
    let run = project.run("sanitize --engine cpu --timeout 8 --json report.json -- ./a.out");
    assert!(run.exit == 3 && run.kinds().is_empty() && run.stdout.contains("still making CUDA calls"));
}
