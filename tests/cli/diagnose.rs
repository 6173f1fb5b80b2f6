//! `diagnose` as a command: its inputs, its bad inputs, old programs, and saving a case.

use std::fs::{self, File};

use crate::project::{Project, Run};

const DOUBLER: &str = r#"#include <cstdio>
#include <cstdlib>
#include "scale.cuh"
__global__ void apply(float *value) { *value = scale(*value) + OFFSET; }
int main(int, char **argv)
{
    float *value, from_file;
    cudaMallocManaged(&value, sizeof *value);
    if (std::scanf("%f", value) != 1 || std::fscanf(std::fopen(argv[1], "r"), "%f", &from_file) != 1) return 5;
    apply<<<1, 1>>>(value);
    cudaDeviceSynchronize();
    std::printf("%s %.3f\n", argv[2], *value + from_file);
    cudaFree(value);
}
"#;
const DOUBLER_ARGUMENTS: &str = "src/main.cu src/scale.cu -I include -DOFFSET=0.5f";

fn doubler() -> Project {
    let project = Project::new();
    project.write("src/main.cu", DOUBLER);
    project.write(
        "src/scale.cu",
        "static __device__ float factor = 2;\n__device__ float scale(float x) { return factor * x; }\n",
    );
    project.write("include/scale.cuh", "__device__ float scale(float x);\n");
    project.write("data/extra.txt", "100");
    project.write("input.txt", "3\n");
    project
}

fn run_doubler(project: &Project, options: &str) -> Run {
    let arguments = format!("diagnose --json report.json {DOUBLER_ARGUMENTS} {options} -- data/extra.txt {{sum}}");
    project.run_on(&arguments, File::open(project.path("input.txt")).unwrap())
}

fn program(source: &str) -> Project {
    let project = Project::new();
    project.write("bug.cu", source);
    project
}

#[test]
fn files_macros_arguments_and_input_reach_the_program_and_its_saved_case() {
    let project = doubler();
    let run = run_doubler(&project, "--save-case kept");
    assert_eq!((run.exit, run.kinds(), &run.trial()["stdout"]), (0, vec![], &"{sum} 106.500\n".into()));
    assert!(run.stderr.contains("which is passed there"));
    assert_eq!(run_doubler(&project, "--save-case kept").exit, 2);

    ["src", "include", "data"].into_iter().for_each(|folder| fs::remove_dir_all(project.path(folder)).unwrap());
    assert_eq!(project.test("kept").verdicts(), ["passed"]);
    project.write("kept/data/extra.txt", "101");
    assert_eq!(project.test("kept").kinds(), ["mismatch"]);
}

#[test]
fn printed_numbers_are_compared_as_numbers() {
    let project = doubler();
    project.write("right.txt", "\u{feff}{sum}   1.065e2\r\n");
    project.write("wrong.txt", "{sum} 106.6\n");
    assert_eq!(run_doubler(&project, "--expect right.txt").exit, 0);
    let wrong = run_doubler(&project, "--expect wrong.txt");
    assert_eq!((wrong.exit, wrong.kinds()), (1, vec!["mismatch"]));
}

#[test]
fn a_saved_bug_is_reproduced() {
    let project = program(
        "__global__ void k(int *p) { *p = 1; }\nint main() { int x; k<<<1, 1>>>(&x); return cudaDeviceSynchronize(); }\n",
    );
    let run = project.diagnose("bug.cu --save-case .");
    assert_eq!((run.exit, run.kinds()[0]), (1, "host-pointer"));
    assert!(
        run.stdout.contains("= consequence: error[api-error]")
            && run.stdout.contains("= consequence: error[exit-status]")
    );
    assert_eq!(project.test("bug.toml").verdicts(), ["reproduced"]);
}

#[test]
fn bad_input_is_named_and_exits_with_2() {
    let project = program("int main()\n{\n    return “0”;\n}\n");
    let run = project.diagnose("bug.cu");
    assert_eq!((run.exit, run.kinds()), (2, vec!["compile-error"]));
    assert!(run.stdout.contains("bug.cu:3") && run.stdout.contains("typographic"));

    project.write("post.txt", "");
    let inputs = [
        ("absent.cu", "absent.cu"),
        ("post.txt", ".cu"),
        ("bug.cu --expect absent.txt", "absent.txt"),
        ("bug.cu -D1x", "1x"),
    ];
    for (arguments, named) in inputs {
        let run = project.diagnose(arguments);
        assert!(run.exit == 2 && run.stderr.contains(named), "{arguments}");
    }
    let unlinked = program("void missing();\nint main() { missing(); }\n").diagnose("bug.cu");
    assert!(unlinked.exit == 2 && unlinked.stdout.contains("rejects the source: undefined reference to `missing()'"));
}

#[test]
fn what_cannot_be_checked_is_named_and_exits_with_3() {
    let project = program(
        r#"extern "C" int cusparseCreate(void *);
        __global__ void k() {}
        int main(int count, char **argv)
        {
            cudaIpcMemHandle_t handle;
            if (argv[1][0] != 'n') k<<<1, 1>>>();
            if (argv[1][0] == 'i') cudaIpcGetMemHandle(&handle, argv);
            if (argv[1][0] == 's') cusparseCreate(&count);
        }"#,
    );
    for (mode, reason) in [("ipc", "cudaIpcGetMemHandle (bug.cu:7)"), ("sparse", "cuSPARSE"), ("none", "ran no kernel")]
    {
        let run = project.diagnose(&format!("bug.cu -- {mode}"));
        assert!(run.exit == 3 && run.stdout.contains(reason), "{mode}");
    }
    let headerless = program("#include <cudnn_absent.h>\nint main() {}\n").diagnose("bug.cu");
    assert!(headerless.exit == 3 && headerless.stdout.contains("uses cuDNN"));
}

#[test]
fn a_program_that_does_not_end_gets_a_finding_and_leaves_no_process() {
    let project = program(
        r#"#include <cstdio>
        #include <unistd.h>
        __global__ void spin(volatile int *flag, int step) { for (int i = 0; i < 10; i += step) flag[i] = flag[i] + 1; }
        int main(int, char **argv)
        {
            int *flag, child = fork();
            if (child == 0) setsid(), sleep(1000);
            std::fprintf(std::fopen("child", "a"), "%d\n", child), std::fflush(nullptr);
            cudaMalloc(&flag, 40), cudaMemset(flag, 0, 40);
            spin<<<1, 1>>>(flag, argv[1][0] != 'k');
            while (argv[1][0] == 'f') std::printf("%4000d\n", 1);
            while (argv[1][0] == 'l') spin<<<1, 1>>>(flag, 1);
            for (;;) sleep(1);
        }"#,
    );
    for (mode, seconds, line) in [("kernel", 2, 3), ("host", 2, 13), ("launches", 2, 12), ("flood", 200, 0)] {
        let run = project.diagnose(&format!("bug.cu --timeout {seconds} -- {mode}"));
        assert_eq!((run.exit, run.kinds()), (1, vec!["timeout"]), "{mode}");
        assert!(line == 0 || run.trial()["findings"][0]["locations"][0]["line"] == line, "{mode}");
    }
    let children = fs::read_to_string(project.path("child")).unwrap();
    assert!(children.lines().count() >= 4);
    // One that has died and is not yet reaped has no command line.
    assert!(children.lines().all(|child| fs::read(format!("/proc/{child}/cmdline")).unwrap_or_default().is_empty()));
}

#[test]
fn an_open_pipe_holds_up_no_program_that_does_not_read_it() {
    let (reader, _writer) = std::io::pipe().unwrap();
    let project = program("__global__ void k() {}\nint main() { k<<<1, 1>>>(); }\n");
    assert_eq!(project.run_on("diagnose bug.cu", reader).exit, 0);
}

const OLD_POST: &str = r#"#include <helper_cuda.h>
#include <helper_functions.h>
__global__ void sum(int *out)
{
    int value = threadIdx.x;
    for (int step = 16; step > 0; step /= 2) value += __shfl_down(value, step);
    if (__any(value > 0) && threadIdx.x == 0) *out = value;
}
int main()
{
    int *out;
    checkCudaErrors(cudaMallocManaged(&out, sizeof *out));
    checkCudaErrors(cudaMemPrefetchAsync(out, sizeof *out, 0));
    sum<<<1, 32>>>(out);
    checkCudaErrors(cudaThreadSynchronize());
    printf("%d\n", *out);
    cudaFree(out);
}
"#;

#[test]
fn a_kernel_that_waits_for_its_children_is_told_of_tail_launches() {
    let source = "__global__ void k() { cudaDeviceSynchronize(); }\nint main() { k<<<1, 1>>>(); }";
    let run = program(source).diagnose("bug.cu --toolkit 13.0.88");
    assert!(run.exit == 2 && run.trial()["findings"][0]["help"].as_str().unwrap().contains("cudaStreamTailLaunch"));
}

#[test]
fn an_old_post_runs_as_posted_and_each_replacement_is_named() {
    let project = program(OLD_POST);
    let run = project.diagnose("bug.cu --toolkit 13.0.88");
    assert_eq!((run.exit, run.kinds(), &run.trial()["stdout"]), (0, vec![], &"496\n".into()));
    let notes = run.trial()["notes"].as_array().unwrap();
    for (line, replacement) in [
        (1, "cuda-samples"),
        (6, "__shfl_down_sync"),
        (7, "__any_sync"),
        (13, "cudaMemLocation"),
        (15, "cudaDeviceSynchronize"),
    ] {
        let names_it = |note: &serde_json::Value| {
            note["location"]["line"] == line && note["message"].as_str().unwrap().contains(replacement)
        };
        assert!(notes.iter().any(names_it), "{replacement}");
    }
    // A gate must notice that a toolkit has dropped a call, so a case is bridged only if it asks.
    project.write("cases/old.toml", "program = '../bug.cu'\n");
    assert_eq!(project.test("--toolkit 13.0.88").kinds(), ["compile-error"]);
}

#[test]
fn a_texture_reference_is_checked_and_its_replacement_is_named() {
    let run = program("texture<float, 2> image;\nint main() { cudaBindTextureToArray(image, nullptr); }\n")
        .diagnose("bug.cu");
    assert!(
        run.kinds() == ["api-error"]
            && run.stdout.contains("texture references are gone")
            && run.stdout.contains("cudaCreateTextureObject")
    );
}

#[test]
fn each_call_on_a_line_names_its_own_variable() {
    let source = "__global__ void k(int *p) { p[9] = 1; }\nint main() { int *a, *b; cudaMalloc(&a, 40); cudaMalloc(&b, 4); k<<<1, 1>>>(b); }\n";
    assert_eq!(program(source).diagnose("bug.cu").trial()["findings"][0]["message"], "`k` writes 4 bytes outside `b`");
}

#[test]
fn the_host_assigning_a_device_variable_is_an_error() {
    let run = program("__device__ int size;\n__global__ void k() {}\nint main() { size = 3; k<<<1, 1>>>(); }\n")
        .diagnose("bug.cu");
    assert_eq!((run.exit, run.kinds()), (1, vec!["device-pointer"]));
}

#[test]
fn a_heap_limit_holds_until_the_first_launch_and_a_killed_program_is_not_blamed() {
    let project = Project::new();
    project.write(
        "p.cu",
        "#include <csignal>\n__global__ void k() { void *p = malloc(12 << 20); if (!p) __trap(); free(p); }\n\
         int main(int count, char **) { cudaFuncAttributes asked; cudaFuncGetAttributes(&asked, k);\n\
         cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20); k<<<1, 1>>>(); cudaDeviceSynchronize();\n\
         if (count > 1) raise(SIGKILL); }",
    );
    assert_eq!(project.diagnose("p.cu").exit, 0);
    let killed = project.diagnose("p.cu -- die");
    assert!(killed.exit == 3 && killed.kinds().is_empty());
}
