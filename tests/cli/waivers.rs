//! A waiver or a baseline forgives one fault. It must not turn another one green.

use crate::project::Project;

/// The kernel reads past `in`, and writes WRITTEN of the 32 elements that the host uses.
const SMOOTH: &str = "#include <cstdio>
    __global__ void smooth(const float *in, float *out)
    {
        float next = in[threadIdx.x + 1];
        if (threadIdx.x < WRITTEN) out[threadIdx.x] = next == 12345;
    }
    int main()
    {
        float *in, *out, host[32], sum = 0;
        cudaMalloc(&in, sizeof host);
        cudaMalloc(&out, sizeof host);
        cudaMemset(in, 0, sizeof host);
        smooth<<<1, 32>>>(in, out);
        cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
        for (float each : host) sum += each;
        printf(\"%f\", sum);
    }";

/// A failed assertion ends the context, and THEN comes after it.
const ASSERTS: &str = "#include <cassert>
    __global__ void check(int n) { assert(n > 0); }
    __global__ void stray(int *out) { out[100] = 1; }
    int main()
    {
        int *out;
        cudaMalloc(&out, 4);
        check<<<1, 1>>>(0);
        THEN;
    }";

/// In one graph, a failed assertion comes before a conditional node whose body has a bug.
const BRANCHES: &str = "#include <cassert>
    __global__ void check() { assert(threadIdx.x > 0); }
    __global__ void stray(int *out) { out[100] = 1; }
    int main()
    {
        int *out;
        cudaMalloc(&out, 4);
        void *arguments[] = {&out};
        cudaKernelNodeParams checks = {(void *)check, 1, 1}, strays = {(void *)stray, 1, 1, 0, arguments};
        cudaGraphNodeParams branch = {cudaGraphNodeTypeConditional};
        cudaGraphNode_t first, node;
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        cudaGraphCreate(&graph, 0);
        cudaGraphAddKernelNode(&first, graph, nullptr, 0, &checks);
        cudaGraphConditionalHandleCreate(&branch.conditional.handle, graph, 1, cudaGraphCondAssignDefault);
        branch.conditional.type = cudaGraphCondTypeIf, branch.conditional.size = 1;
        cudaGraphAddNode(&node, graph, &first, nullptr, 1, &branch);
        cudaGraphAddKernelNode(&node, branch.conditional.phGraph_out[0], nullptr, 0, &strays);
        cudaGraphInstantiate(&executable, graph);
        cudaGraphLaunch(executable, 0);
        cudaDeviceSynchronize();
    }";

fn waiving(kind: &str, source: &str) -> Project {
    let project = Project::new();
    project.write("warpcheck.toml", format!("allow = [{{ kind = '{kind}', reason = 'known' }}]"));
    project.write("main.cu", source);
    project
}

#[test]
fn an_unwritten_result_fails_beside_a_waived_overrun() {
    let project = waiving("out-of-bounds", SMOOTH);
    assert_eq!(project.diagnose("main.cu --engine cpu -DWRITTEN=32").exit, 0);
    let run = project.diagnose("main.cu --engine cpu -DWRITTEN=16");
    assert_eq!((run.exit, run.kinds()[0]), (1, "uninitialized-read"));
}

#[test]
fn an_unwritten_result_fails_beside_an_overrun_in_the_baseline() {
    let project = Project::new();
    project.write("main.cu", SMOOTH);
    let exits = |before: u32, after: u32| {
        let flags = [format!("{before} --json old.json"), format!("{after} --baseline old.json")];
        flags.map(|flags| project.run(&format!("diagnose main.cu --engine cpu -DWRITTEN={flags}")).exit)
    };
    assert_eq!([exits(32, 32), exits(16, 16), exits(32, 16)], [[1, 0], [1, 0], [1, 1]]);
}

#[test]
fn kernels_that_a_waived_fault_keeps_from_running_do_not_pass() {
    for (then, exit) in [
        ("cudaDeviceSynchronize()", 0),
        ("stray<<<1, 1>>>(out); cudaDeviceSynchronize()", 3),
        ("cudaDeviceSynchronize(); stray<<<1, 1>>>(out)", 3),
    ] {
        let project = waiving("assertion", &ASSERTS.replace("THEN", then));
        project.write("script.sh", "nvcc main.cu\n./a.out");
        assert_eq!(project.diagnose("main.cu --engine cpu").exit, exit, "{then}");
        assert_eq!(project.run("sanitize --engine cpu -- sh -e script.sh").exit, exit, "{then}");
    }
}

#[test]
fn a_conditional_node_that_a_waived_fault_keeps_from_running_does_not_pass() {
    let run = waiving("assertion", BRANCHES).diagnose("main.cu --engine cpu");
    assert!(run.exit == 3 && run.stdout.contains("a waived finding ended it"));
}
