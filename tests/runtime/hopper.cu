// hopper GROUP [dump]: copies through tensor maps, and calls that concern clusters. Build it for sm_90a.
// The expected text beside it was recorded on an H100. A line has a digest of a copy's target; `dump` adds its bytes.
#include <cooperative_groups.h>
#include <cstdint>
#include <cstdio>
#include <cuda.h>
#include <map>
#include <string>
#include <vector>
namespace cg = cooperative_groups;

constexpr int TILE_BYTES = 4096, TENSOR_BYTES = 1 << 16;
static bool dumps;
static char *tensor, *result;

static void show(const std::string &name, const char *device, int bytes)
{
    std::vector<uint16_t> words(bytes / 2);
    cudaError_t status = cudaMemcpy(words.data(), device, bytes, cudaMemcpyDeviceToHost);
    uint32_t digest = 0;
    for (uint16_t word : words) digest = (digest ^ word) * 16777619 + 1;
    std::printf("%s: %08x %s\n", name.c_str(), digest, cudaGetErrorName(status));
    for (int i = 0; dumps && i < bytes / 2; i++) std::printf(i % 64 == 63 || i == bytes / 2 - 1 ? "%04x\n" : "%04x ", words[i]);
}

// Each pair of bytes holds its own number, times `factor`.
static void fill(int factor = 1)
{
    std::vector<uint16_t> words(TENSOR_BYTES / 2);
    for (size_t i = 0; i < words.size(); i++) words[i] = i * factor;
    cudaMemcpy(tensor, words.data(), TENSOR_BYTES, cudaMemcpyHostToDevice);
}

__device__ uint32_t offset(const void *pointer) { return __cvta_generic_to_shared(pointer); }

// It gives up in the end, so that a wrong count of bytes cannot hang a GPU.
__device__ bool wait(uint64_t *barrier)
{
    uint32_t done = 0;
    for (int tries = 0; !done && tries < 20000; tries++)
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.acquire.cluster.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(offset(barrier)) : "memory");
    return done;
}

__device__ void prepare(uint16_t *tile, uint64_t *barrier, int bytes, int factor)
{
    for (int i = threadIdx.x; i < TILE_BYTES / 2; i += blockDim.x) tile[i] = 0xeeee + i * factor;
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(offset(barrier)) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(offset(barrier)), "r"(bytes) : "memory");
    }
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
}

__device__ void give(uint16_t *out, const uint16_t *tile, uint64_t *barrier)
{
    bool done = wait(barrier);
    for (int i = threadIdx.x; i < TILE_BYTES / 2; i += blockDim.x) out[i] = i == TILE_BYTES / 2 - 1 ? done : tile[i];
}

enum Way { LOAD, STORE, ADD, MIN, XOR, INC, LOAD_PIXELS, STORE_PIXELS };
struct Copy {
    int rank, at[5];
    uint16_t shifts[3];
    int start;
    Way way;
};

#define OPERANDS ::"r"(to), "l"(map), "r"(offset(barrier)), "r"(c.at[0]), "r"(c.at[1]), "r"(c.at[2]), "r"(c.at[3]), \
    "r"(c.at[4]), "h"(c.shifts[0]), "h"(c.shifts[1]), "h"(c.shifts[2]) : "memory"
#define IN(rank, at) asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, " at "], [%2];" OPERANDS)
#define PIXELS(rank, at, shifts) asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, " at "], [%2], " shifts ";" OPERANDS)
#define OUT(start, how, at) asm volatile(start ".global.shared::cta" how ".bulk_group [%1, " at "], [%0];" OPERANDS)

__device__ void issue(const void *map, const Copy &c, uint32_t to, uint64_t *barrier)
{
    switch (c.way * 10 + c.rank) {
    case LOAD * 10 + 1: IN("1d", "{%3}"); break;
    case LOAD * 10 + 2: IN("2d", "{%3, %4}"); break;
    case LOAD * 10 + 3: IN("3d", "{%3, %4, %5}"); break;
    case LOAD * 10 + 4: IN("4d", "{%3, %4, %5, %6}"); break;
    case LOAD * 10 + 5: IN("5d", "{%3, %4, %5, %6, %7}"); break;
    case LOAD_PIXELS * 10 + 3: PIXELS("3d", "{%3, %4, %5}", "{%8}"); break;
    case LOAD_PIXELS * 10 + 4: PIXELS("4d", "{%3, %4, %5, %6}", "{%8, %9}"); break;
    case LOAD_PIXELS * 10 + 5: PIXELS("5d", "{%3, %4, %5, %6, %7}", "{%8, %9, %10}"); break;
    case STORE * 10 + 1: OUT("cp.async.bulk.tensor.1d", "", "{%3}"); break;
    case STORE * 10 + 2: OUT("cp.async.bulk.tensor.2d", "", "{%3, %4}"); break;
    case STORE * 10 + 3: OUT("cp.async.bulk.tensor.3d", ".tile", "{%3, %4, %5}"); break;
    case STORE_PIXELS * 10 + 4: OUT("cp.async.bulk.tensor.4d", ".im2col_no_offs", "{%3, %4, %5, %6}"); break;
    case ADD * 10 + 2: OUT("cp.reduce.async.bulk.tensor.2d", ".add.tile", "{%3, %4}"); break;
    case MIN * 10 + 2: OUT("cp.reduce.async.bulk.tensor.2d", ".min.tile", "{%3, %4}"); break;
    case XOR * 10 + 2: OUT("cp.reduce.async.bulk.tensor.2d", ".xor.tile", "{%3, %4}"); break;
    case INC * 10 + 2: OUT("cp.reduce.async.bulk.tensor.2d", ".inc.tile", "{%3, %4}"); break;
    }
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

__host__ __device__ bool loads(Way way) { return way == LOAD || way == LOAD_PIXELS; }

__global__ void copy(const __grid_constant__ CUtensorMap map, Copy c, int bytes, uint16_t *out)
{
    __shared__ __align__(1024) uint16_t tile[TILE_BYTES / 2];
    __shared__ uint64_t barrier;
    prepare(tile, &barrier, bytes, loads(c.way) ? 0 : 40503);
    if (threadIdx.x == 0) issue(&map, c, offset(tile) + c.start, &barrier);
    if (loads(c.way)) give(out, tile, &barrier);
}

using Type = CUtensorMapDataType;
constexpr Type U8 = CU_TENSOR_MAP_DATA_TYPE_UINT8, U16 = CU_TENSOR_MAP_DATA_TYPE_UINT16, U32 = CU_TENSOR_MAP_DATA_TYPE_UINT32;
constexpr int TYPE_BYTES[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};

struct Map {
    std::vector<cuuint64_t> sizes = {72, 20}, strides = {256};
    std::vector<cuuint32_t> box = {16, 8}, steps = {1, 1, 1, 1, 1, 1};
    Type type = U16;
    int swizzle = 0, interleave = 0, fill = 0, promotion = 0, skip = 0;
    // A map with corners is for im2col. Its box is a number of channels and one of pixels.
    std::vector<int> lower, upper;

    CUresult encode(CUtensorMap *map) const
    {
        auto layout = CUtensorMapInterleave(interleave);
        if (lower.empty())
            return cuTensorMapEncodeTiled(map, type, sizes.size(), tensor + skip, sizes.data(), strides.data(), box.data(), steps.data(),
                                          layout, CUtensorMapSwizzle(swizzle), CUtensorMapL2promotion(promotion), CUtensorMapFloatOOBfill(fill));
        return cuTensorMapEncodeIm2col(map, type, sizes.size(), tensor + skip, sizes.data(), strides.data(), lower.data(), upper.data(), box[0], box[1],
                                       steps.data(), layout, CUtensorMapSwizzle(swizzle), CUtensorMapL2promotion(promotion), CUtensorMapFloatOOBfill(fill));
    }

    int bytes() const
    {
        int count = interleave ? 8 << interleave : TYPE_BYTES[type];
        // A copy takes one interleaved slice, whatever the box says.
        for (size_t i = 0; i < box.size(); i++) count *= interleave && i + 2 == box.size() ? 1 : lower.empty() && (i || interleave) ? (box[i] + steps[i] - 1) / steps[i] : box[i];
        return count;
    }
};

static void run(const std::string &name, const Map &m, Copy c, int factor = 1)
{
    CUtensorMap map;
    if (CUresult status = m.encode(&map)) return (void)std::printf("%s: status %d\n", name.c_str(), status);
    fill(factor);
    c.rank = m.sizes.size();
    copy<<<1, 64>>>(map, c, m.bytes(), (uint16_t *)result);
    show(name, loads(c.way) ? result : tensor, loads(c.way) ? TILE_BYTES : 2 * TILE_BYTES);
}
#define MAP(...) [&] { Map m; __VA_ARGS__; return m; }()
#define RUN(map, ...) run(#map " at " #__VA_ARGS__, map, Copy{0, __VA_ARGS__})

static void tiles()
{
    RUN(MAP(), {8, 3});
    RUN(MAP(), {-8, -2});
    RUN(MAP(m.sizes[0] = 69), {64, 15});
    RUN(MAP(m.sizes = {500}; m.box = {256}), {296});
    RUN(MAP(m.type = U8; m.sizes = {40, 5, 6}; m.strides = {48, 512}; m.box = {32, 3, 4}), {16, 3, 1});
    RUN(MAP(m.sizes = {16, 5, 4, 3}; m.strides = {32, 256, 2048}; m.box = {8, 2, 3, 2}), {8, 4, 0, 2});
    RUN(MAP(m.sizes = {16, 3, 4, 3, 2}; m.strides = {32, 128, 1024, 4096}; m.box = {8, 2, 3, 2, 2}), {0, 1, -1, 1, 0});
    RUN(MAP(m.steps[1] = 3), {0, 14});
    RUN(MAP(m.strides = {0}), {0, 1});
    for (int swizzle = 1; swizzle < 4; swizzle++) {
        RUN(MAP(m.swizzle = swizzle; m.box = {8u << swizzle, 11}), {16, 12});
        RUN(MAP(m.swizzle = swizzle; m.box = {8u << swizzle, 11}), {16, 12}, {}, 384);
        RUN(MAP(m.swizzle = swizzle; m.box = {8u << swizzle, 11}), {32, 12}, {}, 128, STORE);
    }
    RUN(MAP(m.sizes = {500}; m.box = {256}), {296}, {}, 0, STORE);
    RUN(MAP(m.sizes[0] = 69), {64, 15}, {}, 0, STORE);
    RUN(MAP(m.steps[1] = 3), {0, 14}, {}, 0, STORE);
    RUN(MAP(m.type = U8; m.sizes = {37, 5, 6}; m.strides = {48, 512}; m.box = {32, 3, 4}), {16, 3, 1}, {}, 0, STORE);
}

static void narrow_tiles()
{
    for (int swizzle = 1; swizzle < 4; swizzle++) {
        RUN(MAP(m.swizzle = swizzle; m.box = {4u << swizzle, 11}), {16, 2});
        RUN(MAP(m.swizzle = swizzle; m.box = {8, 11}), {16, 2}, {}, 0, STORE);
    }
    RUN(MAP(m.steps[0] = 2), {0, 0});
}

static void types()
{
    for (int type = 0; type < 13; type++) {
        bool is_float = type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
        Map m = MAP(m.type = Type(type); m.sizes[0] = 24; m.fill = is_float; m.box[1] = 16);
        run("load of type " + std::to_string(type), m, {0, {16, 0}}, 0x4021);
        run("store of type " + std::to_string(type), m, {0, {16, 0}, {}, 0, STORE}, 0x4021);
    }
}

static void reductions()
{
    const std::map<Way, std::vector<int>> types = {{ADD, {2, 3, 4, 6, 7, 9, 10}}, {MIN, {2, 3, 4, 5, 6, 9}}, {XOR, {2, 4}}, {INC, {2}}};
    for (auto &[way, each] : types)
        for (int type : each)
            run("way " + std::to_string(way) + " of type " + std::to_string(type), MAP(m.type = Type(type); m.sizes[0] = 24), {0, {16, 0}, {}, 0, way}, 0x4021);
}

static void pixels()
{
    auto images = [](std::vector<int> lower, std::vector<int> upper, unsigned count) {
        return MAP(m.sizes = {16, 6, 5, 3}; m.strides = {32, 256, 2048}; m.box = {8, count}; m.lower = lower; m.upper = upper);
    };
    RUN(images({0, 0}, {0, 0}, 40), {8, 2, 1, 0}, {}, 0, LOAD_PIXELS);
    RUN(images({-1, -1}, {-1, -1}, 64), {0, -1, -1, 0}, {2, 1}, 0, LOAD_PIXELS);
    RUN(images({-2, 0}, {1, -2}, 64), {0, 3, 1, 1}, {0, 2}, 0, LOAD_PIXELS);
    RUN(MAP(m = images({-1, -1}, {-1, -1}, 32); m.steps[1] = 2; m.steps[2] = 3), {8, 1, -1, 0}, {1, 1}, 0, LOAD_PIXELS);
    RUN(MAP(m = images({0, 0}, {-1, 0}, 32); m.box[0] = 32; m.swizzle = 2), {0, 0, 0, 0}, {1, 0}, 0, LOAD_PIXELS);
    RUN(MAP(m = images({-1}, {0}, 20); m.sizes = {16, 6, 5}), {0, 2, 1}, {1}, 0, LOAD_PIXELS);
    RUN(MAP(m = images({-1, 0, -1}, {0, -1, -1}, 90); m.sizes = {8, 3, 4, 3, 2}; m.strides = {32, 128, 1024, 4096}),
        {0, 1, 2, 0, 0}, {1, 0, 2}, 0, LOAD_PIXELS);
    RUN(images({0, 0}, {0, 0}, 40), {8, 2, 1, 0}, {}, 0, STORE_PIXELS);
}

static void interleaved()
{
    auto slices = [](int interleave) {
        return MAP(m.sizes = {10, 5, 3}; m.strides = {512, 4096}; m.box = {8, 2, 2}; m.interleave = interleave; m.swizzle = interleave - 1);
    };
    RUN(slices(1), {1, 1, 0});
    RUN(slices(1), {5, 4, 1});
    RUN(MAP(m = slices(1); m.steps[0] = 2), {1, 1, 0});
    RUN(slices(2), {1, 1, 0});
    RUN(MAP(m = slices(1); m.sizes = {10, 5, 3, 2}; m.strides = {256, 2048, 8192}; m.box = {8, 2, 2, 2}), {1, 1, 0, 0});
}

#define REPLACE(field, ...) asm volatile("tensormap.replace.tile." field ";" ::"r"(offset(&draft)), ##__VA_ARGS__ : "memory")

// Builds a map from nothing, as Triton's kernels do.
__global__ void build(CUtensorMap *map, char *tensor, uint16_t *out)
{
    __shared__ __align__(1024) uint16_t tile[TILE_BYTES / 2];
    __shared__ __align__(128) CUtensorMap draft;
    __shared__ uint64_t barrier;
    ((uint32_t *)&draft)[threadIdx.x] = 0;
    prepare(tile, &barrier, 64 * 6, 0);
    if (threadIdx.x == 0) {
        REPLACE("global_address.shared::cta.b1024.b64 [%0], %1", "l"(tensor + 32));
        REPLACE("rank.shared::cta.b1024.b32 [%0], 1");
        REPLACE("box_dim.shared::cta.b1024.b32 [%0], 0, 16");
        REPLACE("box_dim.shared::cta.b1024.b32 [%0], 1, 6");
        REPLACE("global_dim.shared::cta.b1024.b32 [%0], 0, 28");
        REPLACE("global_dim.shared::cta.b1024.b32 [%0], 1, 7");
        REPLACE("global_stride.shared::cta.b1024.b64 [%0], 0, 192");
        REPLACE("element_stride.shared::cta.b1024.b32 [%0], 0, 1");
        REPLACE("element_stride.shared::cta.b1024.b32 [%0], 1, 1");
        REPLACE("elemtype.shared::cta.b1024.b32 [%0], 7");
        REPLACE("interleave_layout.shared::cta.b1024.b32 [%0], 0");
        REPLACE("swizzle_mode.shared::cta.b1024.b32 [%0], 2");
        REPLACE("fill_mode.shared::cta.b1024.b32 [%0], 1");
    }
    __syncwarp();
    asm volatile("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;" ::"l"(map), "r"(offset(&draft)) : "memory");
    asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map) : "memory");
    __syncwarp();
    if (threadIdx.x == 0) issue(map, {2, {16, 3}}, offset(tile), &barrier);
    give(out, tile, &barrier);
}

static void replacements()
{
    fill();
    build<<<1, 32>>>((CUtensorMap *)(result + TILE_BYTES), tensor, (uint16_t *)result);
    show("a map that a kernel builds", result, TILE_BYTES);
    CUtensorMap map;
    Map().encode(&map);
    std::printf("a misaligned address: %d\n", cuTensorMapReplaceAddress(&map, tensor + 8));
    std::printf("an aligned one: %d\n", cuTensorMapReplaceAddress(&map, tensor + 160));
    copy<<<1, 64>>>(map, {2, {8, 3}}, Map().bytes(), (uint16_t *)result);
    show("a map with a new address", result, TILE_BYTES);
}

#define ENCODE(...) std::printf("%s: %d\n", #__VA_ARGS__, MAP(__VA_ARGS__).encode(&map))

static void encodings()
{
    CUtensorMap map, spare[2];
    ENCODE();
    ENCODE(m.skip = 8);
    ENCODE(m.type = Type(40));
    ENCODE(m.sizes = {});
    ENCODE(m.sizes = {8, 1, 1, 1, 1, 1}; m.strides = {16, 16, 16, 16, 16}; m.box = {8, 1, 1, 1, 1, 1});
    ENCODE(m.sizes[1] = 0);
    ENCODE(m.sizes[1] = 1ull << 32);
    ENCODE(m.sizes[1] = (1ull << 32) + 1);
    ENCODE(m.strides[0] = 200);
    ENCODE(m.strides[0] = 16);
    ENCODE(m.strides[0] = 1ull << 40);
    ENCODE(m.box[0] = 12);
    ENCODE(m.box[1] = 0);
    ENCODE(m.box[1] = 256);
    ENCODE(m.box[1] = 257);
    ENCODE(m.box = {256, 256}; m.type = U32);
    ENCODE(m.box = {256, 228}; m.type = U32);
    ENCODE(m.box = {256, 229}; m.type = U32);
    ENCODE(m.steps[0] = 0);
    ENCODE(m.steps[1] = 9);
    ENCODE(m.swizzle = 1; m.box[0] = 24);
    ENCODE(m.swizzle = 3; m.box[0] = 72);
    ENCODE(m.swizzle = 4);
    ENCODE(m.swizzle = 9);
    ENCODE(m.interleave = 1);
    ENCODE(m.fill = 1);
    ENCODE(m.fill = 2; m.type = CU_TENSOR_MAP_DATA_TYPE_FLOAT16);
    ENCODE(m.promotion = 4);
    Map cube = MAP(m.sizes = {16, 6, 5}; m.strides = {32, 256}; m.box = {8, 2, 2});
    ENCODE(m = cube; m.interleave = 3);
    ENCODE(m = cube; m.interleave = 2);
    ENCODE(m = cube; m.interleave = 2; m.swizzle = 1; m.skip = 16);
    ENCODE(m = cube; m.interleave = 2; m.swizzle = 1; m.strides[0] = 48);
    ENCODE(m.lower = m.upper = {0});
    Map images = MAP(m.sizes = {16, 6, 5, 3}; m.strides = {32, 256, 2048}; m.lower = m.upper = {0, 0});
    ENCODE(m = images);
    ENCODE(m = images; m.lower[0] = -129);
    ENCODE(m = images; m.upper[1] = 128);
    ENCODE(m = images; m.lower[0] = 3; m.upper[0] = -3);
    ENCODE(m = images; m.box[0] = 264);
    ENCODE(m = images; m.box[0] = 4);
    ENCODE(m = images; m.box[1] = 1024);
    ENCODE(m = images; m.box[1] = 1025);
    std::printf("a misaligned map: %d\n", Map().encode((CUtensorMap *)((char *)spare + 8)));
    void *function = nullptr;
    cudaDriverEntryPointQueryResult found;
    for (const char *name : {"cuTensorMapEncodeTiled", "noSuchFunction"}) {
        cudaError_t status = cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, &found);
        std::printf("%s: %s, %d, %d\n", name, cudaGetErrorName(status), found, function != nullptr);
    }
}

// Each block's tile gets a multicast row, a row of the next block's, a store and a sum.
__global__ void exchange(const __grid_constant__ CUtensorMap map, const char *tensor, uint16_t *out)
{
    __shared__ __align__(1024) uint16_t tile[TILE_BYTES / 2], own[64];
    __shared__ uint64_t barrier;
    cg::cluster_group cluster = cg::this_cluster();
    uint32_t rank = cluster.block_rank(), next = (rank + 1) % 4, to, signal;
    own[threadIdx.x] = 1000 * (blockIdx.x + 4 * blockIdx.y) + threadIdx.x;
    prepare(tile, &barrier, 256 + (rank % 2 ? 64 : 0) + 128 + 64 + 16 + 4, 0);
    cluster.sync();
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(to) : "r"(offset(tile)), "r"(next));
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(signal) : "r"(offset(&barrier)), "r"(next));
    if (threadIdx.x == 0) {
        if (rank == 2)
            asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {8, 2}], [%2], %3;"
                         ::"r"(offset(tile)), "l"(&map), "r"(offset(&barrier)), "h"(uint16_t(15)) : "memory");
        if (rank == 0)
            asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 64, [%2], %3;"
                         ::"r"(offset(tile) + 256), "l"(tensor + 96), "r"(offset(&barrier)), "h"(uint16_t(10)) : "memory");
        asm volatile("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 128, [%2];" ::"r"(to + 512), "r"(offset(own)), "r"(signal) : "memory");
        asm volatile("cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes.add.u32 [%0], [%1], 64, [%2];" ::"r"(to + 768), "r"(offset(own)), "r"(signal) : "memory");
        asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, 7, 8}, [%3];" ::"r"(to + 1024), "r"(blockIdx.x), "r"(blockIdx.y), "r"(signal) : "memory");
        asm volatile("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], %1, [%2];" ::"r"(to + 1056), "r"(rank + 5), "r"(signal) : "memory");
    }
    give(out + (blockIdx.x + 4 * blockIdx.y) * TILE_BYTES / 2, tile, &barrier);
    cluster.sync();
}

__global__ void idle() {}
__global__ void __cluster_dims__(2, 1, 1) paired() {}

template <typename... Arguments> static cudaError_t launch(void (*kernel)(Arguments...), dim3 grid, dim3 cluster, Arguments... arguments)
{
    cudaLaunchAttribute size = {cudaLaunchAttributeClusterDimension};
    size.val.clusterDim = {cluster.x, cluster.y, cluster.z};
    cudaLaunchConfig_t config = {grid, dim3(64), 0, nullptr, &size, 1};
    cudaError_t status = cudaLaunchKernelEx(&config, kernel, arguments...);
    return cudaGetLastError(), status;
}
#define TRY(...) std::printf("%s: %s\n", #__VA_ARGS__, cudaGetErrorName((__VA_ARGS__)))

static void clusters()
{
    CUtensorMap map;
    Map().encode(&map);
    fill();
    TRY(launch(exchange, dim3(4, 2), dim3(2, 2), map, (const char *)tensor, (uint16_t *)result));
    show("an exchange", result, 8 * TILE_BYTES);
}

static void launches()
{
    TRY(launch(idle, 8, 8));
    TRY(launch(idle, 9, 3));
    TRY(launch(idle, 8, 3));
    TRY(launch(idle, 16, 16));
    TRY(launch(idle, 8, dim3(0, 0, 0)));
    TRY(launch(idle, 8, dim3(2, 0, 1)));
    TRY(launch(paired, 8, 2));
    TRY(launch(paired, 8, 4));
    TRY(paired<<<3, 32>>>(), cudaGetLastError());
    TRY(cudaFuncSetAttribute(idle, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    TRY(launch(idle, 16, 16));
    TRY(launch(idle, 32, 32));
    int value = -1;
    TRY(cudaDeviceGetAttribute(&value, cudaDevAttrClusterLaunch, 0));
    std::printf("cudaDevAttrClusterLaunch = %d\n", value);
    TRY(cudaDeviceSynchronize());
}

int main(int count, char **argv)
{
    const std::map<std::string, void (*)()> groups = {
        {"tiles", tiles},         {"narrow-tiles", narrow_tiles}, {"types", types},         {"reductions", reductions},
        {"pixels", pixels},       {"interleaved", interleaved},   {"replacements", replacements},
        {"encodings", encodings}, {"clusters", clusters},         {"launches", launches},
    };
    dumps = count > 2;
    cudaMalloc(&tensor, TENSOR_BYTES);
    cudaMalloc(&result, 8 * TILE_BYTES);
    groups.at(argv[1])();
    cudaFree(tensor), cudaFree(result);
}
