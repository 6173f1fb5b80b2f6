// Causal attention in f16 on tensor cores, for heads of 64 elements. It needs sm_80.
//
// A block has 64 queries of one head, 16 to a warp. It goes through the keys 64 at a time, and rescales its sums
// whenever a row's largest score grows, so the scores never reach memory.
//
//     attention<<<dim3(ceil_div(length, 64), heads), 128>>>(out, q, k, v, length);
#include "detail/tensor_cores.cuh"

constexpr int HEAD = 64, TILE = 64;
using Tile = __half[TILE][HEAD];

// The pieces of 8 elements in a row change places, so that the 8 rows of a matrix lie in different banks.
__device__ inline __half *piece_of(Tile &tile, int row, int piece) { return &tile[row][(piece ^ row % 8) * 8]; }

__device__ inline void fetch(Tile &tile, const __half *head, int top, int length)
{
    for (int i = threadIdx.x; i < TILE * HEAD / 8; i += blockDim.x) {
        bool is_there = top + i / 8 < length;
        copy_async(piece_of(tile, i / 8, i % 8), is_there ? head + size_t(top) * HEAD + i * 8 : head, is_there);
    }
}

// Four neighbouring lanes share a row.
template <typename Combine> __device__ float across_row(float value, Combine combine)
{
    value = combine(value, __shfl_xor_sync(~0u, value, 1));
    return combine(value, __shfl_xor_sync(~0u, value, 2));
}

// All four are [heads][length][64].
__global__ void __launch_bounds__(128) attention(__half *out, const __half *q, const __half *k, const __half *v, int length)
{
    __shared__ __align__(16) Tile queries, keys[2], values[2];
    int lane = threadIdx.x % 32, own_top = threadIdx.x / 32 * 16, top = blockIdx.x * TILE;
    size_t head = size_t(blockIdx.y) * length * HEAD;
    auto fetch_step = [&](int step) {
        fetch(keys[step % 2], k + head, step * TILE, length);
        fetch(values[step % 2], v + head, step * TILE, length);
        commit_group();
    };
    fetch(queries, q + head, top, length);
    fetch_step(0);

    // A lane has parts of two rows, which are 8 apart.
    float sums[8][4] = {}, largest[2] = {-1e30f, -1e30f}, total[2] = {};
    for (int step = 0; step <= blockIdx.x; step++) {
        wait_group<0>();
        __syncthreads();
        if (step < blockIdx.x) fetch_step(step + 1);

        float scores[8][4] = {};
#pragma unroll
        for (int piece = 0; piece < HEAD / 8; piece += 2) {
            unsigned of_q[4], of_k[4];
            load_matrices(of_q, piece_of(queries, own_top + lane % 16, piece + lane / 16));
#pragma unroll
            for (int j = 0; j < 8; j += 2) {
                load_matrices(of_k, piece_of(keys[step % 2], 8 * j + lane / 16 * 8 + lane % 8, piece + lane / 8 % 2));
                mma(scores[j], of_q, of_k[0], of_k[1]);
                mma(scores[j + 1], of_q, of_k[2], of_k[3]);
            }
        }

#pragma unroll
        for (int half = 0; half < 2; half++) {
            int query = top + own_top + 8 * half + lane / 4;
            float next = largest[half];
#pragma unroll
            for (int n = 0; n < 16; n++) {
                float &score = scores[n / 2][2 * half + n % 2];
                score = step * TILE + n / 2 * 8 + lane % 4 * 2 + n % 2 <= query ? score * 0.125f : -1e30f;
                next = fmaxf(next, score);
            }
            next = across_row(next, [](float a, float b) { return fmaxf(a, b); });
            float rescale = expf(largest[half] - next);
            largest[half] = next, total[half] *= rescale;
#pragma unroll
            for (int n = 0; n < 16; n++) {
                float &score = scores[n / 2][2 * half + n % 2];
                total[half] += score = expf(score - next);
                sums[n / 2][2 * half + n % 2] *= rescale;
            }
        }

#pragma unroll
        for (int i = 0; i < 8; i += 2) {
            unsigned of_v[4], weights[4] = {pack_halves(scores[i][0], scores[i][1]), pack_halves(scores[i][2], scores[i][3]),
                                            pack_halves(scores[i + 1][0], scores[i + 1][1]), pack_halves(scores[i + 1][2], scores[i + 1][3])};
#pragma unroll
            for (int j = 0; j < 8; j += 2) {
                load_transposed(of_v, piece_of(values[step % 2], 8 * i + lane % 16, j + lane / 16));
                mma(sums[j], weights, of_v[0], of_v[1]);
                mma(sums[j + 1], weights, of_v[2], of_v[3]);
            }
        }
    }

#pragma unroll
    for (int half = 0; half < 2; half++) {
        float scale = 1 / across_row(total[half], [](float a, float b) { return a + b; });
        int query = top + own_top + 8 * half + lane / 4;
#pragma unroll
        for (int j = 0; j < 8; j++)
            if (query < length)
                *reinterpret_cast<unsigned *>(&out[head + size_t(query) * HEAD + 8 * j + lane % 4 * 2]) =
                    pack_halves(sums[j][2 * half] * scale, sums[j][2 * half + 1] * scale);
    }
}
