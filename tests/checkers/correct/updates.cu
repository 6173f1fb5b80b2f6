// Atomics built from compare-and-swap, whose first plain read is only a seed, and kernels that work in place.
#include <cuda_fp16.h>

#include "kernel.cuh"

__global__ void add_double(double *y, const int *x)
{
    auto *word = (unsigned long long *)y;
    unsigned long long seen = *word, guess;
    do {
        guess = seen;
        seen = atomicCAS(word, guess, __double_as_longlong(x[THREAD] + __longlong_as_double(guess)));
    } while (seen != guess);
}

__global__ void add_half(__half *y, const int *x)
{
    auto *word = (unsigned short *)(y + T % 4);
    unsigned short seen = *word, guess;
    do {
        guess = seen;
        seen = atomicCAS(word, guess, __half_as_ushort(__ushort_as_half(guess) + __half(x[THREAD] % 8)));
    } while (seen != guess);
}

__global__ void add_byte(unsigned char *y, const int *x)
{
    unsigned *word = (unsigned *)y, shift = T % 4 * 8, seen = *word, guess;
    do {
        guess = seen;
        unsigned sum = ((guess >> shift) + x[THREAD] % 4) & 255;
        seen = atomicCAS(word, guess, (guess & ~(255u << shift)) | sum << shift);
    } while (seen != guess);
}

// Each attempt reads the word again.
__global__ void add_float_with_fresh_seeds(float *y, const int *x)
{
    for (int guess;;) {
        guess = *(volatile int *)y;
        if (atomicCAS((int *)y, guess, __float_as_int(__int_as_float(guess) + x[THREAD])) == guess) return;
    }
}

__global__ void maximum_in_shared(float *y, const int *x)
{
    __shared__ int top;
    if (T == 0) top = 0;
    __syncthreads();
    int seen = top, guess;
    do {
        guess = seen;
        seen = atomicCAS(&top, guess, __float_as_int(fmaxf(__int_as_float(guess), x[THREAD])));
    } while (seen != guess);
    __syncthreads();
    if (T == 0) y[blockIdx.x] = __int_as_float(top);
}

__global__ void double_in_place(int *__restrict__ y)
{
    for (int i = THREAD; i < 4 * COUNT; i += COUNT) y[i] *= 2;
}

// Called with one array as both. The compiler reads `in` with ld.global.nc, but each read comes before its write.
__global__ void double_aliased(int *__restrict__ out, const int *__restrict__ in)
{
    for (int i = THREAD; i < 4 * COUNT; i += COUNT) out[i] = 2 * in[i];
}

__global__ void reverse_in_place(int *__restrict__ y)
{
    int other = y[THREAD ^ 63];
    __syncthreads();
    y[THREAD] = other;
}
