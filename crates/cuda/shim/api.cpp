// Stands in for the CUDA runtime library in a program that is built for the CPU engine. The functions that only
// forward their arguments are in calls.h, which is generated from `src/program/table.rs`. These are the others.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "wire.h"

extern "C" [[noreturn]] void warpcheck_unsupported(const char *name);
// This is in our driver, if that is loaded. Its device is not the runtime's, so a process may use only one of them.
extern "C" __attribute__((weak)) bool warpcheck_claim_for_runtime();

namespace {

void urge_worker();

void claim_device()
{
#ifdef WARPCHECK_SHARED
    if (warpcheck_claim_for_runtime && !warpcheck_claim_for_runtime()) warpcheck_unsupported("the runtime API beside memory from the driver API or PyTorch");
#endif
}

// A call that has to wait for a host function is made again. Other threads have their turns in between.
__attribute__((noinline)) cudaError_t call(uint64_t entry, bool has_stream_per_thread, std::initializer_list<Word> words)
{
    for (;; urge_worker()) {
        Answer answer = ask(entry, has_stream_per_thread, words);
        calls_made = calls_made + 1;
        if (!answer.second) return (cudaError_t)answer.first;
    }
}

// The toolkit's own library has the words for each error, and needs no driver to give them.
const char *spell(const char *function, cudaError_t status)
{
    static void *library = dlopen(WARPCHECK_CUDART, RTLD_LAZY | RTLD_LOCAL);
    auto real = (const char *(*)(cudaError_t))(library ? dlsym(library, function) : nullptr);
    return real ? real(status) : "an error whose name is in libcudart, which was not found";
}

struct Configuration {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
};
// A launch's arguments may launch kernels themselves.
thread_local Configuration configurations[16];
thread_local unsigned configured;

template <typename T> T or_zeros(const T *value) { return value ? *value : T{}; }

uint32_t bits(float value)
{
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    return word;
}

uint64_t bits(double value)
{
    uint64_t word;
    memcpy(&word, &value, sizeof word);
    return word;
}

// It has one of the two kinds of function.
struct HostFunction {
    cudaHostFn_t plain;
    cudaStreamCallback_t with_status;
    cudaStream_t stream;
    void *data;
};

// The record is never freed, since a graph may run it any number of times.
HostFunction *keep(HostFunction function)
{
    auto *kept = function.plain || function.with_status ? (HostFunction *)malloc(sizeof function) : nullptr;
    if (kept) *kept = function;
    return kept;
}

// All zeros if the launch does not have it.
cudaLaunchAttributeValue attribute(const cudaLaunchConfig_t *launch, cudaLaunchAttributeID id)
{
    for (unsigned i = 0; i < launch->numAttrs; i++)
        if (launch->attrs[i].id == id) return launch->attrs[i].val;
    return {};
}

}  // namespace

// The table's parameters use these.
using Array = cudaArray_t;
using ConstArray = cudaArray_const_t;
using Event = cudaEvent_t;
using Executable = cudaGraphExec_t;
using Format = cudaChannelFormatDesc;
using In = const void *;
using Kind = cudaMemcpyKind;
using Node = cudaGraphNode_t;
using Stream = cudaStream_t;

#include "calls.h"
#ifdef WARPCHECK_SHARED
#include "attach.h"
#else
#include "events.h"
#endif
#include "worker.h"

extern "C" {

[[noreturn]] void warpcheck_unsupported(const char *name)
{
    send_unsupported(name);
    _exit(125);
}

// The whole life of a case's host code.
int warpcheck_serve(int (*make_call)(int, void **))
{
    static void *arguments[8192];
    for (int status = 0;; send_await_host_functions())
        status = make_call(send_ready(status, arguments, sizeof arguments), arguments);
}

void **__cudaRegisterFatBinary(void *wrapper) { return (void **)(uintptr_t)send_register_module(wrapper); }
void __cudaRegisterFatBinaryEnd(void **) {}
void __cudaUnregisterFatBinary(void **) {}
char __cudaInitModule(void **) { return 1; }
void __cudaRegisterFunction(void **module, In stub, char *, const char *name, int, void *, void *, void *, void *, int *)
{
    send_register_kernel(module, stub, name);
}
void __cudaRegisterVar(void **module, char *stand_in, char *, const char *name, int, size_t size, int, int)
{
    send_register_variable(module, stand_in, size, name);
}
void __cudaRegisterManagedVar(void **module, void **pointer, char *, const char *name, int, size_t, int, int)
{
    send_register_managed(module, pointer, name);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, Stream stream)
{
    configurations[configured++ % 16] = {grid, block, shared_bytes, stream};
    return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, Stream *stream)
{
    Configuration top = configurations[--configured % 16];
    *grid = top.grid, *block = top.block, *shared_bytes = top.shared_bytes, *stream = top.stream;
    return cudaSuccess;
}
cudaError_t __cudaGetKernel(In *kernel, In stub) { return *kernel = stub, cudaSuccess; }

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *out, In f)
{
    uint64_t words[7];
    if (cudaError_t status = send_cudaFuncGetAttributes(out ? words : nullptr, f)) return status;
    *out = {};
    out->sharedSizeBytes = words[0], out->localSizeBytes = words[1], out->maxThreadsPerBlock = words[2];
    out->numRegs = words[3], out->ptxVersion = out->binaryVersion = words[4], out->maxDynamicSharedSizeBytes = words[5];
    out->preferredShmemCarveout = words[6];
    return cudaSuccess;
}

const char *cudaGetErrorName(cudaError_t status) { return spell("cudaGetErrorName", status); }
const char *cudaGetErrorString(cudaError_t status) { return spell("cudaGetErrorString", status); }
cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind f) { return {x, y, z, w, f}; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *out, int device)
{
    int attributes[128];
    size_t memory;
    if (cudaError_t status = send_cudaGetDeviceProperties(out ? attributes : nullptr, 128, &memory, device)) return status;
    *out = {"warpcheck CPU engine"};
    out->totalGlobalMem = memory;
#define FIELD(field, attribute) out->field = attributes[cudaDevAttr##attribute];
    FIELD(sharedMemPerBlock, MaxSharedMemoryPerBlock)
    FIELD(regsPerBlock, MaxRegistersPerBlock)
    FIELD(warpSize, WarpSize)
    FIELD(memPitch, MaxPitch)
    FIELD(maxThreadsPerBlock, MaxThreadsPerBlock)
    FIELD(maxThreadsDim[0], MaxBlockDimX)
    FIELD(maxThreadsDim[1], MaxBlockDimY)
    FIELD(maxThreadsDim[2], MaxBlockDimZ)
    FIELD(maxGridSize[0], MaxGridDimX)
    FIELD(maxGridSize[1], MaxGridDimY)
    FIELD(maxGridSize[2], MaxGridDimZ)
    FIELD(totalConstMem, TotalConstantMemory)
    FIELD(major, ComputeCapabilityMajor)
    FIELD(minor, ComputeCapabilityMinor)
    FIELD(textureAlignment, TextureAlignment)
    FIELD(texturePitchAlignment, TexturePitchAlignment)
    FIELD(surfaceAlignment, SurfaceAlignment)
    FIELD(multiProcessorCount, MultiProcessorCount)
    FIELD(canMapHostMemory, CanMapHostMemory)
    FIELD(maxTexture1D, MaxTexture1DWidth)
    FIELD(maxTexture2D[0], MaxTexture2DWidth)
    FIELD(maxTexture2D[1], MaxTexture2DHeight)
    FIELD(maxTexture3D[0], MaxTexture3DWidth)
    FIELD(maxTexture3D[1], MaxTexture3DHeight)
    FIELD(maxTexture3D[2], MaxTexture3DDepth)
    FIELD(maxTexture2DLinear[0], MaxTexture2DLinearWidth)
    FIELD(maxTexture2DLinear[1], MaxTexture2DLinearHeight)
    FIELD(maxTexture2DLinear[2], MaxTexture2DLinearPitch)
    FIELD(maxTexture1DLayered[0], MaxTexture1DLayeredWidth)
    FIELD(maxTexture1DLayered[1], MaxTexture1DLayeredLayers)
    FIELD(maxTexture2DLayered[0], MaxTexture2DLayeredWidth)
    FIELD(maxTexture2DLayered[1], MaxTexture2DLayeredHeight)
    FIELD(maxTexture2DLayered[2], MaxTexture2DLayeredLayers)
    FIELD(maxTextureCubemap, MaxTextureCubemapWidth)
    FIELD(maxTextureCubemapLayered[0], MaxTextureCubemapLayeredWidth)
    FIELD(maxTextureCubemapLayered[1], MaxTextureCubemapLayeredLayers)
    FIELD(maxSurface1D, MaxSurface1DWidth)
    FIELD(maxSurface2D[0], MaxSurface2DWidth)
    FIELD(maxSurface2D[1], MaxSurface2DHeight)
    FIELD(maxSurface3D[0], MaxSurface3DWidth)
    FIELD(maxSurface3D[1], MaxSurface3DHeight)
    FIELD(maxSurface3D[2], MaxSurface3DDepth)
    FIELD(maxSurface1DLayered[0], MaxSurface1DLayeredWidth)
    FIELD(maxSurface1DLayered[1], MaxSurface1DLayeredLayers)
    FIELD(maxSurface2DLayered[0], MaxSurface2DLayeredWidth)
    FIELD(maxSurface2DLayered[1], MaxSurface2DLayeredHeight)
    FIELD(maxSurface2DLayered[2], MaxSurface2DLayeredLayers)
    FIELD(concurrentKernels, ConcurrentKernels)
    FIELD(asyncEngineCount, AsyncEngineCount)
    FIELD(unifiedAddressing, UnifiedAddressing)
    FIELD(memoryBusWidth, GlobalMemoryBusWidth)
    FIELD(l2CacheSize, L2CacheSize)
    FIELD(persistingL2CacheMaxSize, MaxPersistingL2CacheSize)
    FIELD(accessPolicyMaxWindowSize, MaxAccessPolicyWindowSize)
    FIELD(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor)
    FIELD(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor)
    FIELD(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor)
    FIELD(regsPerMultiprocessor, MaxRegistersPerMultiprocessor)
    FIELD(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin)
    FIELD(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock)
    FIELD(streamPrioritiesSupported, StreamPrioritiesSupported)
    FIELD(globalL1CacheSupported, GlobalL1CacheSupported)
    FIELD(localL1CacheSupported, LocalL1CacheSupported)
    FIELD(managedMemory, ManagedMemory)
    FIELD(concurrentManagedAccess, ConcurrentManagedAccess)
    FIELD(computePreemptionSupported, ComputePreemptionSupported)
    FIELD(canUseHostPointerForRegisteredMem, CanUseHostPointerForRegisteredMem)
    FIELD(cooperativeLaunch, CooperativeLaunch)
    FIELD(hostRegisterSupported, HostRegisterSupported)
    FIELD(memoryPoolsSupported, MemoryPoolsSupported)
    FIELD(clusterLaunch, ClusterLaunch)
#if CUDART_VERSION < 13000
    FIELD(clockRate, ClockRate)
    FIELD(memoryClockRate, MemoryClockRate)
    FIELD(deviceOverlap, GpuOverlap)
    FIELD(maxTexture1DLinear, MaxTexture1DLinearWidth)
    FIELD(singleToDoublePrecisionPerfRatio, SingleToDoublePrecisionPerfRatio)
#endif
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *out, In p)
{
    int words[2];
    if (cudaError_t status = send_cudaPointerGetAttributes(out ? words : nullptr, p)) return status;
    auto [type, device] = words;
    *out = {(cudaMemoryType)type, device, type ? (void *)p : nullptr, type == cudaMemoryTypeDevice ? nullptr : (void *)p};
    return cudaSuccess;
}

#if CUDART_VERSION >= 12000
// A function of the driver's that is not here cannot be called missing, since a GPU may have it.
static cudaError_t find_entry(const char *name, void **out, cudaDriverEntryPointQueryResult *found)
{
    if (!name || !out) return cudaErrorInvalidValue;
    *out = nullptr;
#define ENTRY(function) if (!strcmp(name, #function)) *out = (void *)function;
    ENTRY(cuTensorMapEncodeTiled)
    ENTRY(cuTensorMapEncodeIm2col)
    ENTRY(cuTensorMapReplaceAddress)
    if (!*out && !strncmp(name, "cu", 2)) warpcheck_unsupported(name);
    if (found) *found = *out ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
    return cudaSuccess;
}

#define ENTRY_POINTS(suffix)                                                                                       \
    cudaError_t cudaGetDriverEntryPoint##suffix(const char *name, void **out, unsigned long long,                  \
                                                cudaDriverEntryPointQueryResult *found)                            \
    {                                                                                                              \
        return find_entry(name, out, found);                                                                       \
    }                                                                                                              \
    cudaError_t cudaGetDriverEntryPointByVersion##suffix(const char *name, void **out, unsigned,                   \
                                                         unsigned long long, cudaDriverEntryPointQueryResult *found) \
    {                                                                                                              \
        return find_entry(name, out, found);                                                                       \
    }
ENTRY_POINTS()
ENTRY_POINTS(_ptsz)
#endif

#if CUDART_VERSION >= 12020
// Each member of the union starts as the struct that its own function takes.
cudaError_t cudaGraphAddNode(Node *out, cudaGraph_t graph, const Node *after,
#if CUDART_VERSION >= 13000
                             const cudaGraphEdgeData *,
#endif
                             size_t count, cudaGraphNodeParams *c)
{
    if (!c) return cudaErrorInvalidValue;
    switch (c->type) {
    case cudaGraphNodeTypeKernel: return cudaGraphAddKernelNode(out, graph, after, count, (cudaKernelNodeParams *)&c->kernel);
    case cudaGraphNodeTypeMemcpy: return cudaGraphAddMemcpyNode(out, graph, after, count, &c->memcpy.copyParams);
    case cudaGraphNodeTypeMemset: return cudaGraphAddMemsetNode(out, graph, after, count, (cudaMemsetParams *)&c->memset);
    case cudaGraphNodeTypeHost: return cudaGraphAddHostNode(out, graph, after, count, (cudaHostNodeParams *)&c->host);
    case cudaGraphNodeTypeGraph: return cudaGraphAddChildGraphNode(out, graph, after, count, c->graph.graph);
    case cudaGraphNodeTypeEmpty: return cudaGraphAddEmptyNode(out, graph, after, count);
    case cudaGraphNodeTypeWaitEvent: return cudaGraphAddEventWaitNode(out, graph, after, count, c->eventWait.event);
    case cudaGraphNodeTypeEventRecord: return cudaGraphAddEventRecordNode(out, graph, after, count, c->eventRecord.event);
    case cudaGraphNodeTypeMemAlloc: return cudaGraphAddMemAllocNode(out, graph, after, count, (cudaMemAllocNodeParams *)&c->alloc);
    case cudaGraphNodeTypeMemFree: return cudaGraphAddMemFreeNode(out, graph, after, count, c->free.dptr);
#if CUDART_VERSION >= 12030
    case cudaGraphNodeTypeConditional: return send_cudaGraphAddNode(out, graph, after, count, &c->conditional);
#endif
    default: warpcheck_unsupported("the nodes of external semaphores");
    }
}
#endif

// Banks have had one size since Maxwell.
cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig *out)
{
    return *out = cudaSharedMemBankSizeFourByte, cudaSuccess;
}

// These are in cuBLAS's header.
const char *cublasGetStatusName(int status)
{
    switch (status) {
    case 0: return "CUBLAS_STATUS_SUCCESS";
    case 1: return "CUBLAS_STATUS_NOT_INITIALIZED";
    case 7: return "CUBLAS_STATUS_INVALID_VALUE";
    case 11: return "CUBLAS_STATUS_MAPPING_ERROR";
    case 15: return "CUBLAS_STATUS_NOT_SUPPORTED";
    default: return "CUBLAS_STATUS_EXECUTION_FAILED";
    }
}
const char *cublasGetStatusString(int status) { return cublasGetStatusName(status); }
}
