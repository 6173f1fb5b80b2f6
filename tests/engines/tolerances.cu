// Correct kernels whose results have a wide range, in three types. All must pass by default, with no warning.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

using f32 = float;
using f16 = __half;
using bf16 = __nv_bfloat16;

__device__ float warp_sum(float value)
{
    for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(~0u, value, lanes);
    return value;
}

__device__ float warp_max(float value)
{
    for (int lanes = 16; lanes > 0; lanes /= 2) value = fmaxf(value, __shfl_xor_sync(~0u, value, lanes));
    return value;
}

// Each kernel but the last two takes one warp for each row.
template <class T> __global__ void softmax(int w, const T *x, T *y)
{
    x += blockIdx.x * w, y += blockIdx.x * w;
    float top = -1e30f, total = 0;
    for (int c = threadIdx.x; c < w; c += 32) top = fmaxf(top, x[c]);
    top = warp_max(top);
    for (int c = threadIdx.x; c < w; c += 32) total += __expf(float(x[c]) - top);
    total = warp_sum(total);
    for (int c = threadIdx.x; c < w; c += 32) y[c] = __expf(float(x[c]) - top) / total;
}

template <class T> __global__ void layer_norm(int w, const T *x, T *y)
{
    x += blockIdx.x * w, y += blockIdx.x * w;
    float mean = 0, variance = 0;
    for (int c = threadIdx.x; c < w; c += 32) mean += float(x[c]);
    mean = warp_sum(mean) / w;
    for (int c = threadIdx.x; c < w; c += 32) variance += (float(x[c]) - mean) * (float(x[c]) - mean);
    float scale = rsqrtf(warp_sum(variance) / w + 1e-5f);
    for (int c = threadIdx.x; c < w; c += 32) y[c] = (float(x[c]) - mean) * scale;
}

// Causal, with the running maximum of FlashAttention. A row has 32 columns.
template <class T> __global__ void attention(const T *q, const T *k, const T *v, T *y)
{
    int r = blockIdx.x, c = threadIdx.x;
    float top = -1e30f, total = 0, sum = 0;
    for (int j = 0; j <= r; j++) {
        float score = warp_sum(float(q[r * 32 + c]) * float(k[j * 32 + c])) * 0.25f;
        float old = __expf(top - fmaxf(top, score));
        top = fmaxf(top, score);
        total = total * old + __expf(score - top);
        sum = sum * old + __expf(score - top) * float(v[j * 32 + c]);
    }
    y[r * 32 + c] = sum / total;
}

// Columns outside the window of a row are masked.
template <class T> __global__ void product(int w, int window, const T *a, const T *b, T *y)
{
    int r = blockIdx.x, c = threadIdx.x;
    float sum = 0;
    for (int k = 0; k < w; k++) sum += float(a[r * w + k]) * float(b[c * w + k]);
    y[r * blockDim.x + c] = abs(r - c) < window ? sum : -3e4f;
}

// Its small results are differences of values near 1.
template <class T> __global__ void gelu(const T *x, T *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float u = x[i];
    y[i] = 0.5f * u * (1 + tanhf(0.7978845608f * (u + 0.044715f * u * u * u)));
}
