// The matrix product c = a * b^T of f16 matrices on tensor cores, gathered in f32. It needs sm_80.
//
// A block makes 128 x 128 elements of `c`, and each of its 8 warps 32 x 64 of those. While the warps multiply one slice
// of `a` and `b`, cp.async fetches the next two.
//
//     mma_matmul<<<dim3(ceil_div(cols, 128), ceil_div(rows, 128)), 256>>>(c, a, b, rows, cols, depth);
#include "detail/tensor_cores.cuh"

constexpr int TILE = 128, SLICE = 32, STAGES = 3;

// The pieces of 8 elements in a row change places, so that the 8 rows of a matrix lie in different banks.
__device__ inline __half *piece_of(__half (*slice)[SLICE], int row, int piece) { return &slice[row][(piece ^ row / 2 % 4) * 8]; }

// Zeros outside the matrix, so that a partial tile needs no code of its own.
__device__ inline void fetch(__half (*slice)[SLICE], const __half *matrix, int top, int rows, int first, int depth)
{
    for (int i = threadIdx.x; i < TILE * SLICE / 8; i += blockDim.x) {
        int row = top + i / 4, k = first + i % 4 * 8;
        bool is_there = row < rows && k < depth;
        copy_async(piece_of(slice, i / 4, i % 4), is_there ? matrix + size_t(row) * depth + k : matrix, is_there);
    }
}

// a: [rows][depth], b: [cols][depth], c: [rows][cols]. `depth` must be a multiple of 8.
__global__ void __launch_bounds__(256) mma_matmul(float *c, const __half *a, const __half *b, int rows, int cols, int depth)
{
    __shared__ __align__(16) __half a_slices[STAGES][TILE][SLICE], b_slices[STAGES][TILE][SLICE];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, steps = (depth + SLICE - 1) / SLICE;
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE, own_top = warp / 2 * 32, own_left = warp % 2 * 64;

    // Each step commits a group even if it is empty, so that the wait always leaves the same number of them.
    auto fetch_step = [&](int step) {
        if (step < steps) {
            fetch(a_slices[step % STAGES], a, top, rows, step * SLICE, depth);
            fetch(b_slices[step % STAGES], b, left, cols, step * SLICE, depth);
        }
        commit_group();
    };
    for (int step = 0; step < STAGES - 1; step++) fetch_step(step);

    float sums[2][8][4] = {};
    for (int step = 0; step < steps; step++) {
        wait_group<STAGES - 2>();
        // This also shows that every warp is done with the stage that the next fetch overwrites.
        __syncthreads();
        fetch_step(step + STAGES - 1);
#pragma unroll
        for (int piece = 0; piece < SLICE / 8; piece += 2) {
            unsigned of_a[2][4], of_b[4];
#pragma unroll
            for (int i = 0; i < 2; i++)
                load_matrices(of_a[i], piece_of(a_slices[step % STAGES], own_top + 16 * i + lane % 16, piece + lane / 16));
#pragma unroll
            for (int j = 0; j < 8; j += 2) {
                load_matrices(of_b, piece_of(b_slices[step % STAGES], own_left + 8 * j + lane / 16 * 8 + lane % 8, piece + lane / 8 % 2));
#pragma unroll
                for (int i = 0; i < 4; i++) mma(sums[i / 2][j + i % 2], of_a[i / 2], of_b[i % 2 * 2], of_b[i % 2 * 2 + 1]);
            }
        }
    }

#pragma unroll
    for (int n = 0; n < 2 * 8 * 4; n++) {
        int row = top + own_top + n / 32 * 16 + n / 2 % 2 * 8 + lane / 4, col = left + own_left + n / 4 % 8 * 8 + lane % 4 * 2 + n % 2;
        if (row < rows && col < cols) c[size_t(row) * cols + col] = sums[n / 32][n / 4 % 8][n % 4];
    }
}
