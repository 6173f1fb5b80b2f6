// Stands in for the CUDA runtime library in a program that is built for the CPU engine. It flattens
// each call into words, so that the runtime needs to know no toolkit's structs.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "events.h"

namespace {

cudaError_t call(const char *name, std::initializer_list<Word> words)
{
    Answer answer = ask(name, words);
    calls_made = calls_made + 1;
    return (cudaError_t)answer.first;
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

bool has_attribute(const cudaLaunchConfig_t *launch, cudaLaunchAttributeID id)
{
    for (unsigned i = 0; i < launch->numAttrs; i++)
        if (launch->attrs[i].id == id && launch->attrs[i].val.cooperative) return true;
    return false;
}

}  // namespace

#define API(name, parameters, ...) cudaError_t name parameters { return call(#name, {__VA_ARGS__}); }
// With `--default-stream per-thread`, the headers call these instead.
#define PER_THREAD(name, parameters, ...) \
    API(name, parameters, __VA_ARGS__) API(name##_ptds, parameters, __VA_ARGS__) API(name##_ptsz, parameters, __VA_ARGS__)
#define LIST(...) __VA_ARGS__
#define ASYNC_TOO(name, parameters, ...) \
    PER_THREAD(name, parameters, 0, __VA_ARGS__) PER_THREAD(name##Async, (LIST parameters, cudaStream_t on), on, __VA_ARGS__)
#define XYZ(v) v.x, v.y, v.z
#define EXTENT(e) e.width, e.height, e.depth
#define PITCHED(p) p.ptr, p.pitch, p.xsize, p.ysize
#define FORMAT(d) d.x, d.y, d.z, d.w, d.f

using Array = cudaArray_t;
using Event = cudaEvent_t;
using Kind = cudaMemcpyKind;
using Stream = cudaStream_t;
using In = const void *;

extern "C" {

[[noreturn]] void warpcheck_unsupported(const char *name)
{
    ask(name, {});
    _exit(125);
}

// The whole life of a case's host code.
int warpcheck_serve(int (*make_call)(int, void **))
{
    static void *arguments[8192];
    for (int status = 0;;) status = make_call(call("awaitCall", {status, arguments, sizeof arguments}), arguments);
}

void **__cudaRegisterFatBinary(void *) { return (void **)ask("registerModule", {CUDART_VERSION}).first; }
void __cudaRegisterFatBinaryEnd(void **) {}
void __cudaUnregisterFatBinary(void **) {}
char __cudaInitModule(void **) { return 1; }
void __cudaRegisterFunction(void **module, In stub, char *, const char *name, int, void *, void *, void *, void *, int *)
{
    ask("registerKernel", {module, stub, name, strlen(name)});
}
void __cudaRegisterVar(void **module, char *shadow, char *, const char *name, int, size_t size, int, int)
{
    ask("registerVariable", {module, shadow, name, strlen(name), size});
}
void __cudaRegisterManagedVar(void **module, void **pointer, char *, const char *name, int, size_t, int, int)
{
    ask("registerManaged", {module, pointer, name, strlen(name)});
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

#define LAUNCH(name, is_cooperative) \
    PER_THREAD(name, (In f, dim3 g, dim3 b, void **args, size_t shared, Stream s), f, XYZ(g), XYZ(b), args, shared, s, is_cooperative, 0)
LAUNCH(__cudaLaunchKernel, false)
LAUNCH(cudaLaunchKernel, false)
LAUNCH(cudaLaunchCooperativeKernel, true)
PER_THREAD(cudaLaunchKernelExC, (const cudaLaunchConfig_t *c, In f, void **args), f, XYZ(c->gridDim), XYZ(c->blockDim),
           args, c->dynamicSmemBytes, c->stream, has_attribute(c, cudaLaunchAttributeCooperative),
           has_attribute(c, cudaLaunchAttributeClusterDimension))
API(cudaFuncSetAttribute, (In f, cudaFuncAttribute which, int value), f, which, value)
API(cudaFuncSetCacheConfig, (In f, cudaFuncCache), f)
API(cudaFuncSetSharedMemConfig, (In f, cudaSharedMemConfig), f)
API(cudaOccupancyMaxActiveBlocksPerMultiprocessor, (int *out, In f, int threads, size_t shared), out, f, threads, shared)
API(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, (int *out, In f, int threads, size_t shared, unsigned), out, f, threads, shared)
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *out, In f)
{
    uint64_t words[6];
    if (cudaError_t status = call("cudaFuncGetAttributes", {out ? words : nullptr, f})) return status;
    *out = {};
    out->sharedSizeBytes = words[0], out->localSizeBytes = words[1], out->maxThreadsPerBlock = words[2];
    out->numRegs = words[3], out->ptxVersion = out->binaryVersion = words[4], out->maxDynamicSharedSizeBytes = words[5];
    out->preferredShmemCarveout = -1;
    return cudaSuccess;
}

const char *cudaGetErrorName(cudaError_t status) { return spell("cudaGetErrorName", status); }
const char *cudaGetErrorString(cudaError_t status) { return spell("cudaGetErrorString", status); }
API(cudaGetLastError, (), 0)
API(cudaPeekAtLastError, (), 0)
API(cudaRuntimeGetVersion, (int *out), out)
API(cudaDriverGetVersion, (int *out), out)
API(cudaProfilerStart, (), 0)
API(cudaProfilerStop, (), 0)
API(cudaGetDeviceCount, (int *out), out)
API(cudaGetDevice, (int *out), out)
API(cudaChooseDevice, (int *out, const cudaDeviceProp *), out)
API(cudaSetDevice, (int device), device)
API(cudaInitDevice, (int device, unsigned, unsigned), device)
API(cudaSetDeviceFlags, (unsigned flags), flags)
API(cudaGetDeviceFlags, (unsigned *out), out)
API(cudaDeviceGetAttribute, (int *out, cudaDeviceAttr which, int device), out, which, device)
API(cudaDeviceGetLimit, (size_t *out, cudaLimit which), out, which)
API(cudaDeviceSetLimit, (cudaLimit which, size_t value), which, value)
API(cudaDeviceSetCacheConfig, (cudaFuncCache), 0)
API(cudaDeviceSetSharedMemConfig, (cudaSharedMemConfig), 0)
API(cudaCtxResetPersistingL2Cache, (), 0)
API(cudaDeviceCanAccessPeer, (int *out, int device, int peer), out, device, peer)
API(cudaDeviceEnablePeerAccess, (int peer, unsigned), peer)
API(cudaDeviceGetStreamPriorityRange, (int *least, int *greatest), least, greatest)
API(cudaDeviceSynchronize, (), 0)
API(cudaDeviceReset, (), 0)
API(cudaMemGetInfo, (size_t *free, size_t *total), free, total)
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *out, int device)
{
    int attributes[128];
    size_t memory;
    if (cudaError_t status = call("cudaGetDeviceProperties", {out ? attributes : nullptr, 128, &memory, device})) return status;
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
#if CUDART_VERSION < 13000
    FIELD(clockRate, ClockRate)
    FIELD(memoryClockRate, MemoryClockRate)
    FIELD(deviceOverlap, GpuOverlap)
#endif
    return cudaSuccess;
}

API(cudaMalloc, (void **out, size_t size), out, size)
API(cudaMallocManaged, (void **out, size_t size, unsigned flags), out, size, flags)
API(cudaMallocHost, (void **out, size_t size), out, size)
API(cudaHostAlloc, (void **out, size_t size, unsigned), out, size)
API(cudaMallocPitch, (void **out, size_t *pitch, size_t width, size_t height), out, pitch, width, height)
API(cudaMalloc3D, (cudaPitchedPtr *out, cudaExtent e), out, EXTENT(e))
PER_THREAD(cudaMallocAsync, (void **out, size_t size, Stream s), out, size, s)
PER_THREAD(cudaMallocFromPoolAsync, (void **out, size_t size, cudaMemPool_t, Stream s), out, size, s)
API(cudaDeviceGetDefaultMemPool, (cudaMemPool_t *out, int device), out, device)
API(cudaDeviceGetMemPool, (cudaMemPool_t *out, int device), out, device)
API(cudaMemPoolSetAttribute, (cudaMemPool_t, cudaMemPoolAttr, void *), 0)
API(cudaMemPoolTrimTo, (cudaMemPool_t, size_t), 0)
API(cudaFree, (void *p), p)
PER_THREAD(cudaFreeAsync, (void *p, Stream s), p, s)
API(cudaFreeHost, (void *p), p)
API(cudaHostRegister, (void *p, size_t size, unsigned), p, size)
API(cudaHostUnregister, (void *p), p)
API(cudaHostGetDevicePointer, (void **out, void *p, unsigned), out, p)
PER_THREAD(cudaStreamAttachMemAsync, (Stream, void *p, size_t size, unsigned), p, size)
#if CUDART_VERSION < 13000
PER_THREAD(cudaMemPrefetchAsync, (In p, size_t size, int, Stream), p, size)
API(cudaMemAdvise, (In p, size_t size, cudaMemoryAdvise, int), p, size)
API(cudaThreadSynchronize, (), 0)
API(cudaThreadExit, (), 0)
#else
PER_THREAD(cudaMemPrefetchAsync, (In p, size_t size, cudaMemLocation, unsigned, Stream), p, size)
API(cudaMemAdvise, (In p, size_t size, cudaMemoryAdvise, cudaMemLocation), p, size)
#endif
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *out, In p)
{
    int type;
    if (cudaError_t status = call("cudaPointerGetAttributes", {out ? &type : nullptr, p})) return status;
    *out = {(cudaMemoryType)type, type ? 0 : -2, type ? (void *)p : nullptr, type == cudaMemoryTypeDevice ? nullptr : (void *)p};
    return cudaSuccess;
}

// The stream comes first in each of these.
ASYNC_TOO(cudaMemcpy, (void *to, In from, size_t size, Kind k), to, from, size, k)
ASYNC_TOO(cudaMemcpy2D, (void *to, size_t tp, In from, size_t fp, size_t w, size_t h, Kind k), to, tp, from, fp, w, h, k)
ASYNC_TOO(cudaMemcpy3D, (const cudaMemcpy3DParms *c), c->dstArray, XYZ(c->dstPos), PITCHED(c->dstPtr), c->srcArray,
          XYZ(c->srcPos), PITCHED(c->srcPtr), EXTENT(c->extent), c->kind)
ASYNC_TOO(cudaMemcpyPeer, (void *to, int, In from, int, size_t size), to, from, size, cudaMemcpyDeviceToDevice)
ASYNC_TOO(cudaMemcpyToSymbol, (In symbol, In from, size_t size, size_t offset, Kind k), symbol, from, size, offset, k)
ASYNC_TOO(cudaMemcpyFromSymbol, (void *to, In symbol, size_t size, size_t offset, Kind k), symbol, to, size, offset, k)
ASYNC_TOO(cudaMemcpyToArray, (Array a, size_t x, size_t y, In p, size_t size, Kind k), a, x, y, p, size, k)
ASYNC_TOO(cudaMemcpyFromArray, (void *p, cudaArray_const_t a, size_t x, size_t y, size_t size, Kind k), a, x, y, p, size, k)
ASYNC_TOO(cudaMemcpy2DToArray, (Array a, size_t x, size_t y, In p, size_t pitch, size_t w, size_t h, Kind k), a, x, y, p, pitch, w, h, k)
ASYNC_TOO(cudaMemcpy2DFromArray, (void *p, size_t pitch, cudaArray_const_t a, size_t x, size_t y, size_t w, size_t h, Kind k), a, x, y, p, pitch, w, h, k)
PER_THREAD(cudaMemcpy2DArrayToArray, (Array to, size_t tx, size_t ty, cudaArray_const_t from, size_t fx, size_t fy, size_t w, size_t h, Kind k),
           0, to, tx, ty, from, fx, fy, w, h, k)
ASYNC_TOO(cudaMemset, (void *p, int value, size_t size), value, p, size)
ASYNC_TOO(cudaMemset2D, (void *p, size_t pitch, int value, size_t w, size_t h), value, p, pitch, w, h)
ASYNC_TOO(cudaMemset3D, (cudaPitchedPtr p, int value, cudaExtent e), value, PITCHED(p), EXTENT(e))
API(cudaGetSymbolAddress, (void **out, In symbol), out, symbol)
API(cudaGetSymbolSize, (size_t *out, In symbol), out, symbol)

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind f) { return {x, y, z, w, f}; }
API(cudaMallocArray, (Array *out, const cudaChannelFormatDesc *d, size_t w, size_t h, unsigned flags), out, FORMAT(or_zeros(d)), w, h, 0, flags)
API(cudaMalloc3DArray, (Array *out, const cudaChannelFormatDesc *d, cudaExtent e, unsigned flags), out, FORMAT(or_zeros(d)), EXTENT(e), flags)
API(cudaArrayGetInfo, (cudaChannelFormatDesc *format, cudaExtent *extent, unsigned *flags, Array a), format, extent, flags, a)
API(cudaGetChannelDesc, (cudaChannelFormatDesc *format, cudaArray_const_t a), format, 0, 0, a)
API(cudaFreeArray, (Array a), a)
// The variants of a resource share their first members, and linear memory has its size where rows have their width.
#define RESOURCE(r) r.resType, r.res.pitch2D.devPtr, FORMAT(r.res.pitch2D.desc), r.res.pitch2D.width, r.res.pitch2D.height, r.res.pitch2D.pitchInBytes
#define SAMPLING(t) t.addressMode[0], t.addressMode[1], t.addressMode[2], t.filterMode, t.readMode, t.normalizedCoords, t.sRGB, \
    bits(t.borderColor[0]), bits(t.borderColor[1]), bits(t.borderColor[2]), bits(t.borderColor[3])
API(cudaCreateTextureObject, (cudaTextureObject_t *out, const cudaResourceDesc *r, const cudaTextureDesc *t, const cudaResourceViewDesc *view),
    r && t ? out : nullptr, RESOURCE(or_zeros(r)), SAMPLING(or_zeros(t)), view)
API(cudaCreateSurfaceObject, (cudaSurfaceObject_t *out, const cudaResourceDesc *r), r ? out : nullptr, RESOURCE(or_zeros(r)))
API(cudaDestroyTextureObject, (cudaTextureObject_t handle), handle)
API(cudaDestroySurfaceObject, (cudaSurfaceObject_t handle), handle)

API(cudaStreamCreate, (Stream *out), out, 0, 0)
API(cudaStreamCreateWithFlags, (Stream *out, unsigned flags), out, flags, 0)
API(cudaStreamCreateWithPriority, (Stream *out, unsigned flags, int priority), out, flags, priority)
API(cudaStreamDestroy, (Stream s), s)
PER_THREAD(cudaStreamGetFlags, (Stream s, unsigned *out), s, out)
PER_THREAD(cudaStreamGetPriority, (Stream s, int *out), s, out)
PER_THREAD(cudaStreamIsCapturing, (Stream s, cudaStreamCaptureStatus *out), s, out)
PER_THREAD(cudaStreamSetAttribute, (Stream s, cudaStreamAttrID, const cudaStreamAttrValue *), s)
PER_THREAD(cudaStreamSynchronize, (Stream s), s)
PER_THREAD(cudaStreamQuery, (Stream s), s)
PER_THREAD(cudaStreamWaitEvent, (Stream s, Event e, unsigned), s, e)
API(cudaEventCreate, (Event *out), out, 0)
API(cudaEventCreateWithFlags, (Event *out, unsigned flags), out, flags)
PER_THREAD(cudaEventRecord, (Event e, Stream s), e, s)
PER_THREAD(cudaEventRecordWithFlags, (Event e, Stream s, unsigned), e, s)
API(cudaEventSynchronize, (Event e), e)
API(cudaEventQuery, (Event e), e)
API(cudaEventElapsedTime, (float *out, Event start, Event end), out, start, end)
API(cudaEventDestroy, (Event e), e)

// The stream's work is all done by the time of the call, so a callback runs at once.
#define CALLBACK(name, parameters, invocation)              \
    cudaError_t name parameters                             \
    {                                                       \
        cudaError_t status = call(#name, {s});              \
        if (status == cudaSuccess) invocation;              \
        return status;                                      \
    }
CALLBACK(cudaLaunchHostFunc, (Stream s, cudaHostFn_t f, void *data), f(data))
CALLBACK(cudaLaunchHostFunc_ptsz, (Stream s, cudaHostFn_t f, void *data), f(data))
CALLBACK(cudaStreamAddCallback, (Stream s, cudaStreamCallback_t f, void *data, unsigned), f(s, status, data))
CALLBACK(cudaStreamAddCallback_ptsz, (Stream s, cudaStreamCallback_t f, void *data, unsigned), f(s, status, data))
}
