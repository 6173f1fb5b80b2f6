// graphs GROUP: graphs, captures, child kernels and printf's buffer. The expected text was recorded on a GPU.
#include <map>
#include <string>
#include <unistd.h>

#include "show.h"

__global__ void add(int *total, int term) { atomicAdd(total, term); }
__global__ void twice(int *total) { *total *= 2; }

static int *total;
static cudaStream_t first, second, apart;
static cudaEvent_t event, other;
static cudaGraph_t graph;
static cudaGraphExec_t executable;

static int read_total()
{
    int value;
    cudaDeviceSynchronize(), cudaMemcpy(&value, total, 4, D2H);
    return value;
}

// Makes one call within a capture, and then ends that.
#define DURING(mode, stream, ...)                                  \
    cudaStreamBeginCapture(stream, cudaStreamCaptureMode##mode);   \
    add<<<1, 1, 0, stream>>>(total, 1);                            \
    show(#mode " " #stream ", " #__VA_ARGS__, (__VA_ARGS__));      \
    show("  its end", cudaStreamEndCapture(stream, &graph))

static void captures()
{
    void *memory, *spare;
    int value;
    cudaStreamCaptureStatus status;
    cudaMalloc(&spare, 4);
    TRY(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    TRY(cudaStreamEndCapture(first, &graph));
    DURING(Global, first, cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
    DURING(Global, first, cudaMalloc(&memory, 4));
    DURING(ThreadLocal, first, cudaMalloc(&memory, 4));
    DURING(Relaxed, first, cudaMalloc(&memory, 4));
    DURING(Global, first, cudaMallocHost(&memory, 4));
    DURING(Global, first, cudaMallocManaged(&memory, 4));
    DURING(Global, first, cudaFree(spare));
    DURING(Global, first, cudaFree(nullptr));
    DURING(Global, first, cudaStreamSynchronize(first));
    DURING(Relaxed, first, cudaStreamQuery(first));
    DURING(Global, first, cudaStreamSynchronize(second));
    DURING(Relaxed, first, cudaStreamSynchronize(second));
    DURING(Global, first, cudaDeviceSynchronize());
    DURING(Relaxed, apart, cudaDeviceSynchronize());
    DURING(Global, first, cudaMemcpy(&value, total, 4, D2H));
    DURING(Global, apart, cudaMemcpy(&value, total, 4, D2H));
    DURING(Global, first, cudaMemset(total, 0, 4));
    DURING(Global, first, (add<<<1, 1>>>(total, 1), cudaPeekAtLastError()));
    DURING(Global, apart, (add<<<1, 1>>>(total, 1), cudaPeekAtLastError()));
    DURING(Global, first, (add<<<1, 2048, 0, first>>>(total, 1), cudaPeekAtLastError()));
    DURING(Global, first, cudaMemcpyAsync(&value, total, 4, D2H, first));
    DURING(Global, first, cudaStreamIsCapturing(0, &status));
    DURING(Global, first, (cudaEventRecord(event, first), cudaEventSynchronize(event)));
    DURING(Global, first, (cudaEventRecord(event, first), cudaEventQuery(event)));
    cudaEventRecord(other, second);
    DURING(Global, first, cudaEventSynchronize(other));
    DURING(Global, first, cudaStreamWaitEvent(first, other));
    DURING(Global, first, (cudaEventRecord(event, first), cudaStreamWaitEvent(second, event)));
    DURING(Global, first, (cudaEventRecord(event, first), cudaStreamWaitEvent(second, event), add<<<1, 1, 0, second>>>(total, 1), cudaPeekAtLastError()));
    DURING(Global, first, (cudaMalloc(&memory, 4), cudaGetLastError(), cudaMemsetAsync(total, 0, 4, first)));
    cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
    TRY(cudaStreamIsCapturing(first, &status)), VALUE(status);
    cudaStreamSynchronize(first), cudaGetLastError();
    TRY(cudaStreamIsCapturing(first, &status)), VALUE(status);
    TRY(cudaStreamEndCapture(first, &graph)), VALUE(graph == nullptr);
}

static void nodes()
{
    int term = 3, copied = 0;
    void *arguments[] = {&total, &term};
    cudaKernelNodeParams adding = {(void *)add, 1, 2, 0, arguments}, doubling = {(void *)twice, 1, 1, 0, arguments};
    cudaMemsetParams setting = {total, 0, 0x0100, 4, 1, 1};
    cudaHostNodeParams printing = {[](void *value) { std::printf("the host node sees %d\n", *(int *)value); }, &copied};
    cudaGraphNode_t set, added, doubled, copy, printed, listed[8];
    cudaGraphNodeType type;
    cudaGraphCreate(&graph, 0);
    TRY(cudaGraphAddMemsetNode(&set, graph, nullptr, 0, &setting));
    TRY(cudaGraphAddKernelNode(&doubled, graph, nullptr, 0, &doubling));
    TRY(cudaGraphAddKernelNode(&added, graph, &set, 1, &adding));
    TRY(cudaGraphAddDependencies(graph, &added, &doubled, nullptr, 1));
    TRY(cudaGraphAddDependencies(graph, &added, &doubled, nullptr, 1));
    TRY(cudaGraphRemoveDependencies(graph, &doubled, &set, nullptr, 1));
    TRY(cudaGraphAddMemcpyNode1D(&copy, graph, &doubled, 1, &copied, total, 4, D2H));
    TRY(cudaGraphAddHostNode(&printed, graph, &copy, 1, &printing));
    size_t count = 8;
    TRY(cudaGraphGetNodes(graph, listed, &count)), VALUE(count), VALUE(listed[5] == nullptr);
    TRY(cudaGraphGetRootNodes(graph, nullptr, &count)), VALUE(count);
    for (auto node : {set, added, copy, printed}) cudaGraphNodeGetType(node, &type), VALUE(type);
    term = 100;
    TRY(cudaGraphInstantiate(&executable, graph));
    auto run = [] { cudaGraphLaunch(executable, first), VALUE(read_total()); };
    run();
    TRY(cudaGraphKernelNodeSetParams(added, &adding)), run();
    cudaGraphExecUpdateResultInfo result;
    TRY(cudaGraphExecUpdate(executable, graph, &result)), VALUE(result.result), run();
    term = 7;
    TRY(cudaGraphExecKernelNodeSetParams(executable, added, &adding)), run();
    TRY(cudaGraphExecKernelNodeSetParams(executable, set, &adding));
    TRY(cudaGraphNodeSetEnabled(executable, doubled, 0)), run();
    cudaGraph_t clone, outer;
    TRY(cudaGraphClone(&clone, graph));
    TRY(cudaGraphAddEmptyNode(listed, clone, &set, 1));
    TRY(cudaGraphAddEmptyNode(listed, clone, nullptr, 0));
    TRY(cudaGraphExecUpdate(executable, clone, &result)), VALUE(result.result);
    cudaGraphCreate(&outer, 0);
    TRY(cudaGraphAddChildGraphNode(listed, outer, nullptr, 0, graph));
    TRY(cudaGraphAddKernelNode(listed + 1, outer, listed, 1, &doubling));
    TRY(cudaGraphInstantiate(&executable, outer)), run();
    adding.blockDim = 2048;
    TRY(cudaGraphAddKernelNode(listed + 2, outer, nullptr, 0, &adding));
    TRY(cudaGraphAddDependencies(graph, &doubled, &set, nullptr, 1));
    TRY(cudaGraphInstantiate(&executable, graph));
}

static void replays()
{
    int *scratch, start = 5;
    cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
    TRY(cudaMallocAsync(&scratch, 4, first));
    cudaMemcpyAsync(scratch, &start, 4, H2D, first);
    twice<<<1, 1, 0, first>>>(scratch);
    cudaMemcpyAsync(total, scratch, 4, D2D, first);
    TRY(cudaFreeAsync(scratch, first));
    TRY(cudaStreamEndCapture(first, &graph)), VALUE(read_total());
    cudaGraphInstantiate(&executable, graph), cudaGraphDestroy(graph);
    for (start = 1; start < 4; start++) cudaGraphLaunch(executable, second), VALUE(read_total());
    DURING(Global, first, cudaGraphLaunch(executable, first));
}

__global__ void decide(cudaGraphConditionalHandle handle, int *total) { cudaGraphSetConditional(handle, *total); }
__global__ void count_down(cudaGraphConditionalHandle handle, int *total) { cudaGraphSetConditional(handle, (*total += 99) % 100); }

static cudaGraphNodeParams conditional(cudaGraphConditionalHandle handle, cudaGraphConditionalNodeType type, unsigned bodies)
{
    cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
    return parameters.conditional = {handle, type, bodies}, parameters;
}

// Body n adds 100 times n + 1, or counts down.
static void branch(cudaGraphConditionalNodeType type, unsigned bodies)
{
    cudaStreamCaptureStatus status;
    cudaGraphConditionalHandle handle;
    const cudaGraphNode_t *after;
    cudaGraphNode_t node;
    cudaGraphNodeType node_type;
    size_t count;
    cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
    cudaStreamGetCaptureInfo(first, &status, nullptr, &graph);
    TRY(cudaGraphConditionalHandleCreate(&handle, graph));
    decide<<<1, 1, 0, first>>>(handle, total);
    TRY(cudaStreamGetCaptureInfo(first, &status, nullptr, nullptr, &after, nullptr, &count)), VALUE(count);
    auto parameters = conditional(handle, type, bodies);
    TRY(cudaGraphAddNode(&node, graph, after, nullptr, count, &parameters));
    cudaGraphNodeGetType(node, &node_type), VALUE(node_type);
    TRY(cudaStreamUpdateCaptureDependencies(first, &node, nullptr, 1, cudaStreamSetCaptureDependencies));
    twice<<<1, 1, 0, first>>>(total);
    TRY(cudaStreamEndCapture(first, &graph));
    for (unsigned body = 0; body < bodies; body++) {
        cudaStreamBeginCaptureToGraph(second, parameters.conditional.phGraph_out[body], nullptr, nullptr, 0, cudaStreamCaptureModeGlobal);
        type == cudaGraphCondTypeWhile ? count_down<<<1, 1, 0, second>>>(handle, total) : add<<<1, 1, 0, second>>>(total, 100 * (body + 1));
        TRY(cudaStreamEndCapture(second, nullptr));
    }
    TRY(cudaGraphInstantiate(&executable, graph));
    for (int start : {0, 1, 2, 5}) cudaMemcpy(total, &start, 4, H2D), cudaGraphLaunch(executable, first), VALUE(read_total());
}

static void conditionals()
{
    branch(cudaGraphCondTypeIf, 1), branch(cudaGraphCondTypeIf, 2), branch(cudaGraphCondTypeSwitch, 3), branch(cudaGraphCondTypeWhile, 1);
    cudaGraph_t copy;
    cudaGraphNode_t node, inner;
    cudaGraphConditionalHandle handle;
    TRY(cudaGraphClone(&copy, graph));
    cudaGraphCreate(&copy, 0);
    TRY(cudaGraphAddChildGraphNode(&node, copy, nullptr, 0, graph));
    TRY(cudaStreamUpdateCaptureDependencies(first, nullptr, nullptr, 0));
    cudaGraphCreate(&graph, 0);
    TRY(cudaGraphConditionalHandleCreate(&handle, graph, 1, 2));
    TRY(cudaGraphConditionalHandleCreate(&handle, graph, 1, cudaGraphCondAssignDefault));
    TRY(cudaGraphInstantiate(&executable, graph));
    auto parameters = conditional(handle, cudaGraphCondTypeIf, 1);
    auto add_node = [&](cudaGraphConditionalNodeType type, unsigned bodies) {
        return parameters.conditional = {handle, type, bodies}, cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &parameters);
    };
    TRY(add_node(cudaGraphCondTypeIf, 3));
    TRY(add_node(cudaGraphCondTypeWhile, 2));
    TRY(add_node(cudaGraphCondTypeSwitch, 0));
    TRY(add_node(cudaGraphCondTypeIf, 1));
    cudaGraph_t body = parameters.conditional.phGraph_out[0];
    TRY(add_node(cudaGraphCondTypeIf, 1));
    int term = 3;
    void *arguments[] = {&total, &term};
    cudaGraphNodeParams setting = {cudaGraphNodeTypeMemset}, adding = {cudaGraphNodeTypeKernel};
    setting.memset = {total, 0, 40, 4, 1, 1};
    adding.kernel.func = (void *)add, adding.kernel.kernelParams = arguments, adding.kernel.gridDim = adding.kernel.blockDim = dim3(1);
    TRY(cudaGraphAddNode(&node, body, nullptr, nullptr, 0, &setting));
    TRY(cudaGraphAddNode(&inner, body, &node, nullptr, 1, &adding));
    TRY(cudaGraphInstantiate(&executable, graph));
    cudaGraphLaunch(executable, first), VALUE(read_total());
    term = 9;
    cudaKernelNodeParams changed = {(void *)add, 1, 1, 0, arguments};
    TRY(cudaGraphExecKernelNodeSetParams(executable, inner, &changed));
    cudaGraphLaunch(executable, first), VALUE(read_total());
    cudaHostNodeParams idling = {[](void *) {}};
    TRY(cudaGraphAddHostNode(&node, body, nullptr, 0, &idling));
    TRY(cudaGraphInstantiate(&executable, graph));
}

static void pools()
{
    cudaMemPool_t pool;
    cudaDeviceGetDefaultMemPool(&pool, 0);
    auto grant = [&](int device, cudaMemAccessFlags flags) {
        cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, device}, flags};
        return cudaMemPoolSetAccess(pool, &access, 1);
    };
    TRY(grant(0, cudaMemAccessFlagsProtReadWrite));
    TRY(grant(0, cudaMemAccessFlagsProtNone));
    TRY(grant(9, cudaMemAccessFlagsProtReadWrite));
}

__global__ void descend(int *total, int depth)
{
    *total = *total * 10 + depth;
    if (depth == 3) return;
    twice<<<1, 1, 0, cudaStreamTailLaunch>>>(total);
    descend<<<1, 1>>>(total, depth + 1);
}

__global__ void swarm(int *total, int each, int threads)
{
    for (int i = 0; i < each; i++) {
        add<<<1, threads>>>(total, 1);
        if (cudaError_t status = cudaGetLastError()) total[1] = status;
    }
}

static void children()
{
    descend<<<1, 1>>>(total, 1), VALUE(read_total());
    auto run = [](int blocks, int each, int threads) {
        int results[2];
        cudaMemset(total, 0, 8), swarm<<<blocks, blocks == 1 ? 1 : 100>>>(total, each, threads), cudaMemcpy(results, total, 8, D2H);
        // How many run beyond the limit differs from run to run.
        const char *ran = results[0] == 0 ? "none" : results[0] == (blocks == 1 ? 1 : 100 * blocks) * each ? "all" : "some";
        std::printf("%d blocks, %d launches each: %s ran, status %d\n", blocks, each, ran, results[1]);
    };
    run(1, 1, 2048), run(20, 1, 1), run(60, 1, 1), run(1, 5000, 1);
    TRY(cudaDeviceSetLimit(cudaLimitDevRuntimePendingLaunchCount, 8000));
    run(60, 1, 1);
}

__global__ void say(int words)
{
    int t = blockIdx.x * blockDim.x + threadIdx.x;
    words == 1 ? printf("%d\n", t) : printf("%d %d %d %d %f %f %f %f\n", t, t, t, t, 1.0, 1.0, 1.0, 1.0);
}

static void count_lines()
{
    size_t limit;
    cudaDeviceGetLimit(&limit, cudaLimitPrintfFifoSize), VALUE(limit);
    for (int words : {1, 8}) {
        FILE *log = tmpfile();
        int console = dup(1), lines = 0;
        dup2(fileno(log), 1), say<<<500, 100>>>(words), cudaDeviceSynchronize(), fflush(stdout), dup2(console, 1), rewind(log);
        for (int c; (c = fgetc(log)) != EOF;) lines += c == '\n';
        VALUE(lines);
    }
}

int main(int, char **argv)
{
    const std::map<std::string, void (*)()> groups = {
        {"captures", captures},
        {"nodes", nodes},
        {"replays", replays},
        {"conditionals", conditionals},
        {"pools", pools},
        {"children", children},
        {"printing", count_lines},
    };
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    cudaMalloc(&total, 8), cudaMemset(total, 0, 8), add<<<1, 1>>>(total, 0);
    cudaStreamCreate(&first), cudaStreamCreate(&second), cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
    cudaEventCreate(&event), cudaEventCreate(&other);
    groups.at(argv[1])();
}
