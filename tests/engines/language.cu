// Ordinary C++ that must run and raise nothing. Each kernel is one block of 64 threads.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define T threadIdx.x

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__global__ void recursion(float *y, const float *x) { y[T] = fibonacci(T % 8); }

struct Shape {
    virtual __device__ float scaled(float value) const = 0;
};
template <int Factor>
struct Times : Shape {
    __device__ float scaled(float value) const override { return Factor * value; }
};

__global__ void virtual_calls(float *y, const float *x)
{
    Times<2> twice;
    Times<4> four_times;
    const Shape *shapes[] = {&twice, &four_times};
    y[T] = shapes[T % 2]->scaled(x[T]);
}

__global__ void heap(float *y, const float *x)
{
    float *own = new float[T + 1];
    own[T] = x[T];
    y[T] = own[T];
    delete[] own;
}

struct __align__(8) Padded {
    char tag;
    unsigned low : 3, unused : 5;
    float value;
};

__device__ __noinline__ Padded passed_on(Padded padded) { return padded; }

// The padding is copied along and never looked at.
__global__ void padding(float *y, const float *x)
{
    __shared__ Padded items[64];
    items[T].tag = 1;
    items[T].value = x[T];
    __syncthreads();
    Padded item = passed_on(items[63 - T]), own;
    own.low = 2;
    y[T] = item.value + item.tag + passed_on(own).low;
}

// The odd elements are loaded, and then not chosen.
__global__ void discarded_load(float *y, const float *x)
{
    __shared__ float tile[64];
    if (T % 2 == 0) tile[T] = x[T];
    float loaded = *(volatile float *)&tile[T];
    y[T] = T % 2 == 0 ? loaded : 0;
}

__global__ void harmless_infinities(float *y, const float *x)
{
    float masked = T % 2 ? -__int_as_float(0x7f800000) : x[T];
    float root = sqrtf(x[T]);
    y[T] = expf(masked) + 1 / (1 + expf(200 * fabsf(x[T]) + 100)) + (x[T] > 0 ? root : 0);
}

__global__ void maths(float *y, const float *x)
{
    float v = x[T];
    double d = v;
    y[T] = sinf(1e6f * T) + tanhf(v) + powf(2 + v, v) + logf(2 + v) + atan2f(v, 2) + fmodf(9 * T, 7) + erfc(d) + cos(1e9 * T) + cbrt(d) + rsqrt(2 + d);
}

__global__ void halves(float *y, const float *x)
{
    __half2 pair = __hfma2(__floats2half2_rn(x[T], 1), __float2half2_rn(2), __float2half2_rn(0));
    y[T] = __low2float(pair) + __high2float(pair) + __bfloat162float(__float2bfloat16(x[T]) * __float2bfloat16(4));
}

// Whole numbers add up to the same float in any order.
__global__ void exact_atomics(float *y, const float *x)
{
    __shared__ float sum;
    if (T == 0) sum = 0;
    __syncthreads();
    atomicAdd(&sum, float(T));
    __syncthreads();
    y[T] = sum;
}
