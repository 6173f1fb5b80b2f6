//! Which GPU the CPU engine stands for.

use serde_json::json;

use crate::project::Project;

const PRINTS_ITS_DEVICE: &str = r#"#include <cstdio>
__global__ void k() {
#ifdef __CUDA_ARCH__
    printf("%d ", __CUDA_ARCH__);
#endif
}
int main() {
    cudaDeviceProp p;
    cudaGetDeviceProperties(&p, 0), k<<<1, 1>>>(), cudaDeviceSynchronize();
    printf("%d.%d %zu", p.major, p.minor, p.sharedMemPerBlockOptin / 1024);
}"#;

fn with_asm(instruction: &str, keys: &str) -> Project {
    let case = format!("source = 'k.cu'\nrun = 'k<<<1, 128>>>()'\nexpect = 'none'\n{keys}");
    Project::with_case(&case, "k.cu", &format!("__global__ void k() {{ asm volatile(\"{instruction};\"); }}"))
}

#[test]
fn arch_chooses_both_the_code_and_the_devices_limits() {
    let project = Project::new();
    project.write("p.cu", PRINTS_ITS_DEVICE);
    for (flag, printed) in [
        ("", "800 8.0 227"),
        ("--arch sm_80", "800 8.0 163"),
        ("--arch sm_75", "750 7.5 64"),
        ("--arch sm_90a", "900 9.0 227"),
    ] {
        assert_eq!(project.diagnose(&format!("p.cu --engine cpu {flag}")).trial()["stdout"], printed);
    }
    let unknown = project.run("diagnose p.cu --arch hopper");
    assert!(unknown.exit == 2 && unknown.stderr.contains("sm_"));
}

#[test]
fn a_source_gets_the_newer_target_that_it_needs_unless_one_is_chosen() {
    let project = with_asm("wgmma.fence.sync.aligned", "");
    let run = project.test("--engine cpu");
    assert_eq!((run.exit, &run.trial()["builds"][0]["arch"]), (0, &json!("sm_90a")));
    let chosen = project.test("--engine cpu --arch sm_80");
    assert_eq!(chosen.kinds(), ["compile-error"]);
}

#[test]
fn a_case_that_requires_a_newer_target_than_the_chosen_one_is_skipped() {
    let project = with_asm("wgmma.fence.sync.aligned", "requires = 'sm_90a'");
    assert_eq!(project.test("--engine cpu").verdicts(), ["passed"]);
    assert_eq!(project.test("--engine cpu --arch sm_90").verdicts(), ["skipped"]);
}

#[test]
fn a_mistake_in_a_source_for_a_newer_target_is_not_blamed_on_the_target() {
    let project = Project::new();
    project.write("p.cu", "__global__ void __cluster_dims__(2) k() { misspelt(); }\nint main() {}");
    let run = project.diagnose("p.cu --engine cpu");
    assert!(run.stdout.contains("rejects the source: identifier \"misspelt\" is undefined"));
}

#[test]
fn blackwells_instructions_are_refused_by_name() {
    let run = with_asm("tcgen05.fence::before_thread_sync", "").test("--engine cpu --arch sm_100a");
    assert!(run.exit == 3 && run.stdout.contains("stops at sm_90a, and `k` uses Blackwell's `tcgen05.fence"));
}
