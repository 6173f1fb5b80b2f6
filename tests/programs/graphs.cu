#include "scenario.h"

__global__ void twice(int *values) { values[threadIdx.x] *= 2; }

template <class Work> cudaGraphExec_t captured(cudaStream_t on, Work work)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable = nullptr;
    cudaStreamBeginCapture(on, cudaStreamCaptureModeGlobal);
    work();
    if (cudaStreamEndCapture(on, &graph) == cudaSuccess) cudaGraphInstantiate(&executable, graph);
    return executable;
}

static int *by_hand(bool has_edge)
{
    int *values = device();
    void *arguments[] = {&values};
    cudaKernelNodeParams filling = {(void *)ramp, 1, N, 0, arguments}, doubling = {(void *)twice, 1, N, 0, arguments};
    cudaGraph_t graph;
    cudaGraphNode_t first, second;
    cudaGraphExec_t executable;
    cudaGraphCreate(&graph, 0);
    cudaGraphAddKernelNode(&first, graph, nullptr, 0, &filling);
    cudaGraphAddKernelNode(&second, graph, &first, has_edge, &doubling);
    cudaGraphInstantiate(&executable, graph);
    cudaGraphLaunch(executable, stream()), cudaGraphLaunch(executable, stream());
    return values;
}

SCENARIO(edge) { REQUIRE(total(by_hand(true)) == N * (N - 1)); }

SCENARIO(missing_edge)
{
    int *values = device();
    cudaStream_t main = stream(), side = stream();
    cudaEvent_t fork, join;
    cudaEventCreate(&fork), cudaEventCreate(&join);
    cudaGraphLaunch(captured(main, [&] {
        cudaEventRecord(fork, main), cudaStreamWaitEvent(side, fork);
        ramp<<<1, N, 0, main>>>(values);
        twice<<<1, N, 0, side>>>(values);  //~ stream-race
        cudaEventRecord(join, side), cudaStreamWaitEvent(main, join);
    }), main);
    total(values);
}

SCENARIO(stale_pointer)
{
    int *values = device();
    cudaStream_t on = stream();
    cudaGraphExec_t graph = captured(on, [&] { ramp<<<1, N, 0, on>>>(values); });  //~ use-after-free
    cudaFree(values);
    cudaGraphLaunch(graph, on);
}

SCENARIO(result_before_the_graph_ends)
{
    int *values = pinned();
    cudaStream_t on = stream();
    cudaGraphLaunch(captured(on, [&] { ramp<<<1, N, 0, on>>>(values); }), on);
    REQUIRE(values[1] < 2);  //~ stream-race
}

SCENARIO(allocation_in_a_capture)
{
    int *values;
    captured(stream(), [&] { cudaMalloc(&values, BYTES); });  //~ api-error
}

SCENARIO(default_stream_in_a_capture)
{
    int *values = device();
    captured(stream(), [&] { ramp<<<1, N>>>(values); });  //~ api-error
}

SCENARIO(work_after_a_host_node)
{
    int *values = pinned(), *on_device = device();
    cudaStream_t on = stream();
    cudaGraphExec_t graph = captured(on, [&] {
        cudaLaunchHostFunc(on, [](void *values) { ++*(int *)values; }, values);
        cudaMemcpyAsync(on_device, values, BYTES, H2D, on);
    });
    cudaGraphLaunch(graph, on), cudaGraphLaunch(graph, on);
    REQUIRE(total(on_device) == 2);
}

__global__ void await(volatile int *flag, int *values)
{
    while (!*flag) {}
    __threadfence_system();
    values[threadIdx.x] = *flag;
}
__global__ void raise(volatile int *flag) { *flag = 3; }

SCENARIO(kernel_waits_for_the_host)
{
    int *flag = pinned(), *values = device();
    await<<<1, N>>>(flag, values);
    twice<<<1, N>>>(values);
    REQUIRE(cudaStreamQuery(0) == cudaErrorNotReady);
    *(volatile int *)flag = 2;
    REQUIRE(total(values) == 4 * N);
}

SCENARIO(kernel_waits_for_another_stream)
{
    int *flag = device(), *values = device();
    cudaMemset(flag, 0, 4);
    await<<<1, N, 0, stream()>>>(flag, values);
    raise<<<1, 1, 0, stream()>>>(flag);
    REQUIRE(total(values) == 3 * N);
}

SCENARIO(kernel_waits_for_nobody)
{
    int *flag = device(), *values = device();
    cudaMemset(flag, 0, 4);
    await<<<1, N, 0, stream()>>>(flag, values);  //~ deadlock
    cudaDeviceSynchronize();
}

__device__ int counter;
__global__ void count() { counter++; }

SCENARIO(each_device_has_its_variables)
{
    int counts[2];
    count<<<1, 1>>>(), cudaSetDevice(1), count<<<1, 1>>>(), count<<<1, 1>>>();
    for (int device : {1, 0}) cudaSetDevice(device), cudaMemcpyFromSymbol(counts + device, counter, 4);
    REQUIRE(counts[0] == 1 && counts[1] == 2);
}

SCENARIO(memory_of_another_device)
{
    int *values = device();
    cudaSetDevice(1);
    ramp<<<1, N>>>(values);  //~ wrong-device
    total(values), cudaSetDevice(0);
}

SCENARIO(memory_of_a_peer)
{
    int *values = device();
    cudaSetDevice(1), cudaDeviceEnablePeerAccess(0, 0), cudaDeviceEnablePeerAccess(0, 0);
    ramp<<<1, N>>>(values);
    REQUIRE(total(values) == N * (N - 1) / 2);
    cudaSetDevice(0);
}

static int *from_the_pool()
{
    int *values;
    cudaMallocAsync(&values, BYTES, 0), cudaStreamSynchronize(0);
    return cudaSetDevice(1), values;
}

SCENARIO(pool_of_a_peer)
{
    int *values = from_the_pool();
    cudaDeviceEnablePeerAccess(0, 0);
    ramp<<<1, N>>>(values);  //~ wrong-device
    total(values), cudaSetDevice(0), cudaFree(values);
}

SCENARIO(pool_that_grants_access)
{
    int *values = from_the_pool();
    cudaMemPool_t pool;
    cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, 1}, cudaMemAccessFlagsProtReadWrite};
    cudaDeviceGetDefaultMemPool(&pool, 0), cudaMemPoolSetAccess(pool, &access, 1);
    ramp<<<1, N>>>(values);
    REQUIRE(total(values) == N * (N - 1) / 2);
    cudaSetDevice(0), cudaFree(values);
}

SCENARIO(nodes_of_any_type)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaGraphNode_t nodes[2];
    cudaGraphNodeParams memory = {cudaGraphNodeTypeMemset}, kernel = {cudaGraphNodeTypeKernel};
    int *values = device();
    void *arguments[] = {&values};
    memory.memset = {values, 0, 3, 4, N, 1};
    kernel.kernel.func = (void *)twice, kernel.kernel.kernelParams = arguments;
    kernel.kernel.gridDim = dim3(1), kernel.kernel.blockDim = dim3(N);
    cudaGraphCreate(&graph, 0);
    cudaGraphAddNode(nodes, graph, nullptr, nullptr, 0, &memory);
    cudaGraphAddNode(nodes + 1, graph, nodes, nullptr, 1, &kernel);
    cudaGraphInstantiate(&executable, graph), cudaGraphLaunch(executable, 0);
    REQUIRE(total(values) == 6 * N);
}

__global__ void decide(cudaGraphConditionalHandle handle) { cudaGraphSetConditional(handle, threadIdx.x + 1); }

// A graph with a kernel, and the parameters of a conditional node that may come after it.
struct Branch {
    cudaGraph_t graph;
    cudaGraphNode_t decision, node;
    cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};

    explicit Branch(bool decides)
    {
        cudaGraphCreate(&graph, 0), cudaGraphConditionalHandleCreate(&parameters.conditional.handle, graph);
        parameters.conditional.size = 1;
        void *arguments[] = {&parameters.conditional.handle};
        cudaKernelNodeParams deciding = {decides ? (void *)decide : (void *)idle, 1, 1, 0, arguments};
        cudaGraphAddKernelNode(&decision, graph, nullptr, 0, &deciding);
    }

    void launch()
    {
        cudaGraphExec_t executable;
        cudaGraphInstantiate(&executable, graph), cudaGraphLaunch(executable, 0), cudaGraphLaunch(executable, 0);
        cudaDeviceSynchronize();
    }
};

SCENARIO(condition_after_its_kernel)
{
    Branch branch(true);
    cudaGraphAddNode(&branch.node, branch.graph, &branch.decision, nullptr, 1, &branch.parameters);
    branch.launch();
}

SCENARIO(condition_beside_its_kernel)
{
    Branch branch(true);
    cudaGraphAddNode(&branch.node, branch.graph, &branch.decision, nullptr, 0, &branch.parameters);  //~ stream-race
    branch.launch();
}

SCENARIO(condition_that_nothing_sets)
{
    Branch branch(false);
    cudaGraphAddNode(&branch.node, branch.graph, &branch.decision, nullptr, 1, &branch.parameters);  //~ uninitialized-read
    branch.launch();
}

SCENARIO(condition_that_two_threads_set)
{
    Branch branch(true);
    void *arguments[] = {&branch.parameters.conditional.handle};
    cudaKernelNodeParams wider = {(void *)decide, 1, 2, 0, arguments};
    cudaGraphKernelNodeSetParams(branch.decision, &wider);  //~ global-race
    cudaGraphAddNode(&branch.node, branch.graph, &branch.decision, nullptr, 1, &branch.parameters);
    branch.launch();
}

SCENARIO(waits_for_the_wrong_device)
{
    int *values = pinned();
    cudaSetDevice(1), ramp<<<1, N>>>(values);
    cudaSetDevice(0), cudaDeviceSynchronize();
    REQUIRE(values[1] < 2);  //~ stream-race
}

SCENARIO(stream_of_another_device)
{
    cudaStream_t on = stream();
    cudaSetDevice(1);
    idle<<<1, 1, 0, on>>>();  //~ wrong-device
}

SCENARIO(event_of_another_device)
{
    cudaEvent_t event;
    cudaEventCreate(&event), cudaSetDevice(1);
    cudaEventRecord(event);  //~ wrong-device
}

SCENARIO(copy_from_a_function_that_has_returned)
{
    cudaStream_t own = stream();
    auto upload = [own](int *to) {
        int value = 3;
        return captured(own, [&] { cudaMemcpyAsync(to, &value, sizeof value, H2D, own); });  //~ use-after-free
    };
    cudaGraphLaunch(upload(device(1)), own);
}

SCENARIO(copy_from_a_variable_that_is_still_there)
{
    int value = 3, *to = device(1);
    cudaStream_t own = stream();
    cudaGraphExec_t upload = captured(own, [&] { cudaMemcpyAsync(to, &value, sizeof value, H2D, own); });
    value = 4, cudaGraphLaunch(upload, own);
    REQUIRE(total(to, 1) == 4);
}

SCENARIO(host_node_is_given_a_variable_of_a_loop)
{
    cudaStream_t own = stream();
    cudaGraphLaunch(captured(own, [&] {
        for (int step = 0; step < 2; step++)
            cudaLaunchHostFunc(own, [](void *at) { std::printf("%d\n", *(int *)at); }, &step);  //~ use-after-free
    }), own);
    cudaStreamSynchronize(own);
}

SCENARIO(launch_misses_the_capture)
{
    int *values = device();
    cudaStream_t own = stream(cudaStreamNonBlocking);
    cudaGraphLaunch(captured(own, [&] { ramp<<<1, N>>>(values); }), own);  //~ api-error?
    total(values);
}

__global__ void put(int *out, int value) { *out = value; }

template <class Follow> static int after_a_change(Follow follow)
{
    int *out = device(1), value = 1;
    void *arguments[] = {&out, &value};
    cudaKernelNodeParams parameters = {(void *)put, 1, 1, 0, arguments};
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t executable;
    cudaGraphCreate(&graph, 0), cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters);
    cudaGraphInstantiate(&executable, graph);
    value = 2, cudaGraphKernelNodeSetParams(node, &parameters);
    follow(executable, graph);
    return total(out, 1);
}

SCENARIO(graph_is_changed_and_its_executable_is_not)
{
    REQUIRE(after_a_change([](auto executable, auto) { cudaGraphLaunch(executable, 0); }) == 1);  //~ api-error?
}

SCENARIO(graph_is_changed_and_its_executable_is_updated)
{
    cudaGraphExecUpdateResultInfo result;
    auto update = [&](auto executable, auto graph) { cudaGraphExecUpdate(executable, graph, &result), cudaGraphLaunch(executable, 0); };
    REQUIRE(after_a_change(update) == 2);
}

SCENARIO(shared_memory_is_raised_on_one_device)
{
    cudaFuncSetAttribute(idle, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 << 10);
    idle<<<1, 1, 64 << 10>>>();
    cudaSetDevice(1);
    idle<<<1, 1, 64 << 10>>>();  //~ launch-failed
}
