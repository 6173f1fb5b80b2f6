// The matrix product c = a * b^T of f16 matrices with TMA and wgmma, gathered in f32. It needs sm_90a.
//
// A block makes 128 x 128 elements of `c`. One thread of its first warpgroup fetches slices into a ring of stages, and
// the other two warpgroups multiply them. The two blocks of a cluster need the same slices of `b`, so each fetches a
// half for both.
//
//     wgmma_matmul(c, a, b, rows, cols, depth);
#include <cuda.h>

#include "detail/tensor_cores.cuh"

constexpr int TILE = 128, HALF_TILE = 64, SLICE = 64, STAGES = 3, CONSUMERS = 2, BLOCKS = 2;

struct __align__(1024) Storage {
    __half a[STAGES][TILE][SLICE], b[STAGES][TILE][SLICE], c[CONSUMERS][HALF_TILE][HALF_TILE];
    // A stage is full when its copies have landed, and empty when the consumers of both blocks are done with it.
    Mbarrier full[STAGES], empty[STAGES];
};

__device__ inline void produce(Storage &shared, const CUtensorMap &a, const CUtensorMap &b, int steps)
{
    int rank = blockIdx.y % BLOCKS;
    for (int step = 0; step < steps; step++) {
        int stage = step % STAGES;
        mbarrier_wait(&shared.empty[stage], (step / STAGES + 1) % 2);
        mbarrier_arrive_expecting(&shared.full[stage], sizeof shared.a[0] + sizeof shared.b[0]);
        for (int row = 0; row < TILE; row += HALF_TILE)
            load_tile(shared.a[stage][row], &a, step * SLICE, blockIdx.y * TILE + row, &shared.full[stage], 1 << rank);
        int row = rank * HALF_TILE;
        load_tile(shared.b[stage][row], &b, step * SLICE, blockIdx.x * TILE + row, &shared.full[stage], (1 << BLOCKS) - 1);
    }
}

__device__ inline void consume(Storage &shared, float (&sums)[64], int consumer, int steps)
{
    for (int step = 0; step < steps; step++) {
        int stage = step % STAGES;
        mbarrier_wait(&shared.full[stage], step / STAGES % 2);
        pin(sums);
        wgmma_fence();
#pragma unroll
        for (int k = 0; k < SLICE; k += 16)
            wgmma(sums, describe(&shared.a[stage][consumer * HALF_TILE][k]), describe(&shared.b[stage][0][k]));
        wgmma_commit_group();
        // This step's products run on, and the stage of the step before is free.
        wgmma_wait_group<1>();
        if (step > 0 && threadIdx.x % 128 < BLOCKS) mbarrier_arrive_at(&shared.empty[(step - 1) % STAGES], threadIdx.x % 128);
    }
    wgmma_wait_group<0>();
    pin(sums);
}

// The result leaves through shared memory, 64 columns at a time.
__device__ inline void store(Storage &shared, const CUtensorMap &c, const float (&sums)[64], int consumer)
{
    int row = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 16;
#pragma unroll
    for (int half = 0; half < 2; half++) {
#pragma unroll
        for (int j = 0; j < 4; j++) {
            const float *own = &sums[32 * half + 8 * j];
            store_matrices(&shared.c[consumer][row][((2 * j + threadIdx.x % 32 / 16) ^ row % 8) * 8], pack_halves(own[0], own[1]),
                           pack_halves(own[2], own[3]), pack_halves(own[4], own[5]), pack_halves(own[6], own[7]));
        }
        fence_async_proxy();
        sync_warpgroup(1 + consumer);
        if (threadIdx.x % 128 == 0) {
            store_tile(&c, blockIdx.x * TILE + half * HALF_TILE, blockIdx.y * TILE + consumer * HALF_TILE, shared.c[consumer]);
            commit_stores();
            wait_for_store_reads<0>();
        }
        if (half == 0) sync_warpgroup(1 + consumer);
    }
}

__global__ void __cluster_dims__(1, BLOCKS, 1) __launch_bounds__(128 * (1 + CONSUMERS))
    wgmma_matmul_kernel(const __grid_constant__ CUtensorMap c, const __grid_constant__ CUtensorMap a,
                        const __grid_constant__ CUtensorMap b, int steps)
{
    extern __shared__ __align__(1024) unsigned char bytes[];
    Storage &shared = *reinterpret_cast<Storage *>(bytes);
    if (threadIdx.x < STAGES) {
        mbarrier_init(&shared.full[threadIdx.x], 1);
        mbarrier_init(&shared.empty[threadIdx.x], CONSUMERS * BLOCKS);
    }
    sync_cluster();

    if (threadIdx.x >= 128) {
        float sums[64] = {};
        consume(shared, sums, threadIdx.x / 128 - 1, steps);
        store(shared, c, sums, threadIdx.x / 128 - 1);
    } else if (threadIdx.x == 0) {
        produce(shared, a, b, steps);
    }
    // A block must outlive the other's arrivals at its barriers.
    sync_cluster();
}

// Boxes of 64 x 64 elements. TMA gives zeros outside the matrix, and stores nothing there.
inline bool map_matrix(CUtensorMap &map, const __half *matrix, int rows, int cols)
{
    void *encode = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault);
    cuuint64_t sizes[] = {cuuint64_t(cols), cuuint64_t(rows)}, strides[] = {cols * sizeof(__half)};
    cuuint32_t box[] = {SLICE, HALF_TILE}, steps[] = {1, 1};
    return encode && CUDA_SUCCESS == reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
        &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, const_cast<__half *>(matrix), sizes, strides, box, steps,
        CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

// a: [rows][depth], b: [cols][depth], c: [rows][cols]. `cols` and `depth` must be multiples of 8.
cudaError_t wgmma_matmul(__half *c, const __half *a, const __half *b, int rows, int cols, int depth)
{
    CUtensorMap of_c, of_a, of_b;
    if (!(map_matrix(of_c, c, rows, cols) && map_matrix(of_a, a, rows, depth) && map_matrix(of_b, b, cols, depth)))
        return cudaErrorInvalidValue;
    cudaFuncSetAttribute(wgmma_matmul_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Storage));
    dim3 grid((cols + TILE - 1) / TILE, (rows + BLOCKS * TILE - 1) / (BLOCKS * TILE) * BLOCKS);
    wgmma_matmul_kernel<<<grid, 128 * (1 + CONSUMERS), sizeof(Storage)>>>(of_c, of_a, of_b, (depth + SLICE - 1) / SLICE);
    return cudaGetLastError();
}
