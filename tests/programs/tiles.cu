// Bulk copies, tensor maps and tensor cores within one block. Each bug stands beside the correct code most like it.
#include <cuda.h>

#include "../../kernels/detail/tensor_cores.cuh"
#include "scenario.h"

__device__ void load_run(void *to, const void *from, unsigned bytes, Mbarrier *barrier)
{
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(barrier)) : "memory");
}

__device__ void store_run(void *to, const void *from, unsigned bytes)
{
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "r"(shared_address(from)), "r"(bytes) : "memory");
}

__device__ void wait_for_stores() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }

struct __align__(128) Stage {
    int tile[N];
    Mbarrier full;
};

__device__ Stage &stage(unsigned arrivals = 1)
{
    __shared__ Stage shared;
    if (threadIdx.x == 0) mbarrier_init(&shared.full, arrivals);
    __syncthreads();
    return shared;
}

__device__ void fetch(Stage &s, const int *in, unsigned expected = BYTES)
{
    if (threadIdx.x != 0) return;
    mbarrier_arrive_expecting(&s.full, expected);
    load_run(s.tile, in, BYTES, &s.full);
}

constexpr int RAMP = N * (N - 1) / 2;

// Runs a kernel on a ramp, and gives the total of `out`.
static double run(void (*kernel)(int *, int *), int threads = N)
{
    int *in = device(), *out = device();
    ramp<<<1, N>>>(in);
    cudaMemset(out, 0, BYTES);
    REQUIRE(total(in) == RAMP);
    kernel<<<1, threads>>>(out, in);
    return total(out);
}

#define SIGNATURE(name) __global__ void name(int *out, int *in)

KERNEL_SCENARIO(tile_read_after_its_wait, REQUIRE(run(kernel) == 3 * RAMP))
{
    Stage &s = stage();
    for (int step = 0; step < 3; step++) {
        fetch(s, in);
        mbarrier_wait(&s.full, step % 2);
        out[threadIdx.x] += s.tile[threadIdx.x];
        __syncthreads();
    }
}

KERNEL_SCENARIO(tile_read_before_its_wait, run(kernel))
{
    Stage &s = stage();
    fetch(s, in);  //~ shared-race
    __syncthreads();
    out[threadIdx.x] = s.tile[threadIdx.x];  //~ shared-race
    mbarrier_wait(&s.full, 0);
}

KERNEL_SCENARIO(wait_for_the_phase_before, run(kernel))
{
    Stage &s = stage();
    fetch(s, in);  //~ shared-race
    mbarrier_wait(&s.full, 1);  //~ deadlock
    out[threadIdx.x] = s.tile[threadIdx.x];  //~ shared-race
    mbarrier_wait(&s.full, 0);
}

KERNEL_SCENARIO(expects_too_many_bytes, run(kernel))
{
    Stage &s = stage();
    fetch(s, in, 2 * BYTES);
    mbarrier_wait(&s.full, 0);  //~ deadlock
}

KERNEL_SCENARIO(expects_only_one_of_two_copies, run(kernel))
{
    Stage &s = stage();
    if (threadIdx.x == 0) {
        mbarrier_arrive_expecting(&s.full, BYTES / 2);
        load_run(s.tile, in, BYTES / 2, &s.full);
        load_run(s.tile + N / 2, in, BYTES / 2, &s.full);  //~ shared-race shared-race?
    }
    mbarrier_wait(&s.full, 0);
    out[threadIdx.x] = s.tile[threadIdx.x];  //~ shared-race
}

KERNEL_SCENARIO(expects_too_many_arrivals, run(kernel))
{
    Stage &s = stage(2);
    fetch(s, in);
    mbarrier_wait(&s.full, 0);  //~ deadlock
}

KERNEL_SCENARIO(fence_and_then_barrier, REQUIRE(run(kernel) == RAMP))
{
    Stage &s = stage();
    s.tile[threadIdx.x] = in[threadIdx.x];
    fence_async_proxy();
    __syncthreads();
    if (threadIdx.x == 0) store_run(out, s.tile, BYTES), commit_stores(), wait_for_stores();
}

KERNEL_SCENARIO(fence_before_the_write, run(kernel))
{
    Stage &s = stage();
    fence_async_proxy();
    s.tile[threadIdx.x] = in[threadIdx.x];  //~ missing-proxy-fence
    __syncthreads();
    if (threadIdx.x == 0) store_run(out, s.tile, BYTES), commit_stores(), wait_for_stores();  //~ missing-proxy-fence
}

KERNEL_SCENARIO(one_thread_fences_before_the_barrier, run(kernel))
{
    Stage &s = stage();
    s.tile[threadIdx.x] = in[threadIdx.x];  //~ missing-proxy-fence
    if (threadIdx.x == 0) fence_async_proxy();
    __syncthreads();
    if (threadIdx.x == 0) store_run(out, s.tile, BYTES), commit_stores(), wait_for_stores();  //~ missing-proxy-fence
}

// Reads before a copy need no proxy fence, as in the first scenario. Writes do.
KERNEL_SCENARIO(copy_overwrites_ordinary_writes, run(kernel))
{
    Stage &s = stage();
    s.tile[threadIdx.x] = 0;  //~ missing-proxy-fence
    __syncthreads();
    fetch(s, in);  //~ missing-proxy-fence
    mbarrier_wait(&s.full, 0);
    out[threadIdx.x] = s.tile[threadIdx.x];
}

KERNEL_SCENARIO(source_overwritten_during_a_store, run(kernel))
{
    Stage &s = stage();
    s.tile[threadIdx.x] = in[threadIdx.x];
    fence_async_proxy();
    __syncthreads();
    if (threadIdx.x == 0) store_run(out, s.tile, BYTES), commit_stores();  //~ shared-race
    __syncthreads();
    s.tile[threadIdx.x] = 0;  //~ shared-race
    wait_for_stores();
}

KERNEL_SCENARIO(result_read_after_only_the_reads_are_waited_for, run(kernel))
{
    Stage &s = stage();
    s.tile[threadIdx.x] = threadIdx.x;
    fence_async_proxy();
    __syncthreads();
    if (threadIdx.x == 0) store_run(in, s.tile, BYTES), commit_stores(), wait_for_store_reads<0>();  //~ global-race
    __syncthreads();
    out[threadIdx.x] = in[threadIdx.x];  //~ global-race
}

KERNEL_SCENARIO(copy_of_an_odd_size, run(kernel, 1))
{
    Stage &s = stage();
    load_run(s.tile, in, 24 + in[0], &s.full);  //~ invalid-operand
}

KERNEL_SCENARIO(copy_past_the_end, run(kernel))
{
    Stage &s = stage();
    fetch(s, in + 4);  //~ out-of-bounds
    mbarrier_wait(&s.full, 0);
}

// A tensor map in global memory, which the kernel points at `in`.
__device__ CUtensorMap map;

static void encode_map()
{
    CUtensorMap encoded;
    cuuint64_t sizes[] = {N, 1}, strides[] = {BYTES};
    cuuint32_t box[] = {N, 1}, steps[] = {1, 1};
    REQUIRE(!cuTensorMapEncodeTiled(&encoded, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, device(), sizes, strides, box, steps, {}, {}, {}, {}));
    cudaMemcpyToSymbol(map, &encoded, sizeof encoded);
}

__device__ void retarget(int *in) { asm volatile("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1;" ::"l"(&map), "l"(in) : "memory"); }
__device__ void release_map() { asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory"); }
__device__ void acquire_map() { asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(&map) : "memory"); }

__device__ void load_through_map(int *out)
{
    Stage &s = stage();
    mbarrier_arrive_expecting(&s.full, BYTES);
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 0}], [%2];" ::"r"(shared_address(s.tile)), "l"(&map), "r"(shared_address(&s.full)) : "memory");
    mbarrier_wait(&s.full, 0);
    for (int i = 0; i < N; i++) out[i] = s.tile[i];
}

KERNEL_SCENARIO(map_released_and_acquired, encode_map(), REQUIRE(run(kernel, 1) == RAMP))
{
    retarget(in), release_map(), acquire_map(), load_through_map(out);
}

KERNEL_SCENARIO(map_not_acquired, encode_map(), run(kernel, 1))
{
    retarget(in), release_map(), load_through_map(out);  //~ missing-proxy-fence
}

KERNEL_SCENARIO(map_not_released, encode_map(), run(kernel, 1))
{
    retarget(in), __threadfence(), acquire_map(), load_through_map(out);  //~ missing-proxy-fence
}

KERNEL_SCENARIO(map_never_encoded, run(kernel, 1))
{
    load_through_map(out);  //~ invalid-operand
}

// A tile of ones, as both factors of a product of 64 x 8 x 16.
__device__ unsigned long long ones()
{
    __shared__ __align__(1024) __half tile[64 * 64];
    for (int i = threadIdx.x; i < 64 * 64; i += blockDim.x) tile[i] = 1;
    fence_async_proxy();
    __syncthreads();
    return describe(tile);
}

__device__ void product(float (&sums)[4], unsigned long long a, unsigned long long b)
{
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;" : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "l"(a), "l"(b) : "memory");
}

__device__ void product(float (&sums)[4], unsigned &a, unsigned long long b)
{
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, {%4, %4, %4, %4}, %5, 1, 1, 1, 0;" : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]), "+r"(a) : "l"(b) : "memory");
}

__device__ void finish(float (&sums)[4]) { wgmma_commit_group(), wgmma_wait_group<0>(), pin(sums); }

KERNEL_SCENARIO(products_in_a_row, REQUIRE(run(kernel, 128) == 128 * 32))
{
    auto tile = ones();
    float sums[4] = {};
    pin(sums), wgmma_fence();
    product(sums, tile, tile), product(sums, tile, tile);
    finish(sums);
    atomicAdd(out, int(sums[0]));
}

KERNEL_SCENARIO(accumulator_read_before_the_wait, run(kernel, 128))
{
    auto tile = ones();
    float sums[4] = {};
    pin(sums), wgmma_fence();
    product(sums, tile, tile);  //~ register-race
    atomicAdd(out, int(sums[0]));  //~ register-race
    finish(sums);
}

KERNEL_SCENARIO(wait_with_nothing_committed, run(kernel, 128))
{
    auto tile = ones();
    float sums[4] = {};
    pin(sums), wgmma_fence();
    product(sums, tile, tile);  //~ register-race
    wgmma_wait_group<0>(), pin(sums);
    atomicAdd(out, int(sums[0]));  //~ register-race
    finish(sums);
}

KERNEL_SCENARIO(accumulator_scaled_after_the_fence, run(kernel, 128))
{
    auto tile = ones();
    float sums[4] = {float(in[1])};
    pin(sums), wgmma_fence(), pin(sums);
    sums[0] *= 3;  //~ register-race
    product(sums, tile, tile);  //~ register-race
    finish(sums);
    atomicAdd(out, int(sums[0]));
}

KERNEL_SCENARIO(no_fence_at_all, run(kernel, 128))
{
    auto tile = ones();
    float sums[4] = {};
    product(sums, tile, tile);  //~ register-race
    finish(sums);
    atomicAdd(out, int(sums[0]));
}

KERNEL_SCENARIO(factor_changed_while_it_is_multiplied, run(kernel, 128))
{
    auto tile = ones();
    float sums[4] = {};
    unsigned a = in[1];
#pragma unroll 1
    for (int step = 0; step < in[2]; step++) {
        pin(sums), wgmma_fence();
        product(sums, a, tile);  //~ register-race
        wgmma_commit_group();
        a *= 3;  //~ register-race
    }
    finish(sums);
    atomicAdd(out, int(sums[0]));
}

KERNEL_SCENARIO(descriptors_that_differ_between_warps, run(kernel, 128))
{
    auto tile = ones();
    float sums[4] = {};
    pin(sums), wgmma_fence();
    product(sums, tile + threadIdx.x / 32 * 2, tile);  //~ invalid-operand
    finish(sums);
    atomicAdd(out, int(sums[0]));
}

KERNEL_SCENARIO(matrix_rows_that_are_misaligned, run(kernel, 32))
{
    __shared__ __align__(16) int rows[32][5];
    for (int &each : rows[threadIdx.x]) each = 1;
    __syncwarp();
    unsigned r[4];
    load_matrices(r, rows[threadIdx.x]);  //~ misaligned
    out[threadIdx.x] = r[0];
}

KERNEL_SCENARIO(product_by_half_a_warp, run(kernel, 32))
{
    float sums[4] = {};
    unsigned a[4] = {unsigned(in[threadIdx.x])};
    if (threadIdx.x < 16) mma(sums, a, a[0], a[0]), out[threadIdx.x] = sums[0];  //~ divergent-barrier
    __syncthreads();
}

SCENARIO(drivers_memsets)
{
    int *values = device();
    REQUIRE(!cuMemsetD32Async(CUdeviceptr(values), 0x102, N, 0) && total(values) == N * 0x102);
    REQUIRE(!cuMemsetD16(CUdeviceptr(values) + 2, 3, 1) && !cuMemsetD8(CUdeviceptr(values + 1), 0, 4));
    REQUIRE(total(values) == (N - 1) * 0x102 + 0x30000);
}
