// Correct ways of sharing memory, on which every checker must stay silent. Each leaves the sum of x in y[0].
// `work` starts as zeros.
#include <cuda/atomic>
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void atomics(int *y, const int *x, int *work)
{
    __shared__ int partial;
    if (threadIdx.x == 0) partial = 0;
    __syncthreads();
    atomicAdd_block(&partial, x[THREAD]);
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(y, partial);
}

__global__ void tree_then_syncwarp(int *y, const int *x, int *work)
{
    __shared__ int tile[128];
    int t = threadIdx.x;
    tile[t] = x[THREAD];
    __syncthreads();
    for (int step = 64; step >= 32; step /= 2) {
        if (t < step) tile[t] += tile[t + step];
        __syncthreads();
    }
    for (int step = 16; step > 0 && t < 2 * step; step /= 2) {
        if (t < step) tile[t] += tile[t + step];
        __syncwarp(0xffffffffu >> (32 - 2 * step));
    }
    if (t == 0) atomicAdd(y, tile[0]);
}

// The last block to finish adds up the others' results, and resets the counter.
__global__ void fence_and_counter(int *y, const int *x, int *work)
{
    __shared__ bool is_last;
    work[1 + THREAD] = x[THREAD];
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
        is_last = atomicInc((unsigned *)work, gridDim.x) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (!is_last) return;
    int sum = 0;
    for (int i = threadIdx.x; i < gridDim.x * blockDim.x; i += blockDim.x) sum += __ldcg(&work[1 + i]);
    atomicAdd(y, sum);
    if (threadIdx.x == 0) work[0] = 0;
}

__global__ void lock_in_every_thread(int *y, const int *x, int *work)
{
    while (atomicCAS(work, 0, 1) != 0) {}
    __threadfence();
    y[0] += x[THREAD];
    __threadfence();
    atomicExch(work, 0);
}

// Each block waits for the one after it, so none can finish until the last has started.
__global__ void volatile_flags(int *y, const int *x, int *work)
{
    if (threadIdx.x != 0) return;
    volatile int *ready = work;
    int *sums = work + gridDim.x, sum = 0;
    for (int i = 0; i < blockDim.x; i++) sum += x[THREAD + i];
    if (blockIdx.x + 1 < gridDim.x) {
        while (!ready[blockIdx.x + 1]) {}
        __threadfence();
        sum += sums[blockIdx.x + 1];
        work[blockIdx.x + 1] = 0;
    }
    (blockIdx.x == 0 ? y[0] : sums[blockIdx.x]) = sum;
    __threadfence();
    ready[blockIdx.x] = 1;
}

__global__ void release_and_acquire(int *y, const int *x, int *work)
{
    cuda::atomic_ref<int, cuda::thread_scope_device> arrived(work[0]);
    int threads = gridDim.x * blockDim.x;
    work[1 + THREAD] = x[THREAD];
    arrived.fetch_add(1, cuda::memory_order_release);
    if (THREAD != 0) return;
    while (arrived.load(cuda::memory_order_acquire) < threads) {}
    for (int i = 0; i < threads; i++) y[0] += work[1 + i];
}

// Two warps produce and two consume, through a barrier that only the consumers wait at.
__global__ void named_barrier(int *y, const int *x, int *work)
{
    __shared__ int tile[64];
    if (threadIdx.x < 64) {
        tile[threadIdx.x] = x[THREAD] + x[THREAD + 64];
        asm volatile("bar.arrive 1, 128;" ::: "memory");
    } else {
        asm volatile("bar.sync 1, 128;" ::: "memory");
        atomicAdd(y, tile[threadIdx.x - 64]);
    }
}

__global__ void neighbouring_bytes(int *y, const int *x, int *work)
{
    unsigned char *bytes = (unsigned char *)work + 1;
    bytes[THREAD] = x[THREAD];
    __syncthreads();
    atomicAdd(y, bytes[THREAD ^ 1]);
}

__global__ void shuffles_in_branches(int *y, const int *x, int *work)
{
    int mine = x[THREAD], other;
    if (threadIdx.x % 2) other = __shfl_xor_sync(~0u, mine, 1);
    else other = 3 * __shfl_xor_sync(~0u, mine, 1) / 3;
    for (int step = 16; step > 0; step /= 2) other += __shfl_down_sync(~0u, other, step);
    if (threadIdx.x % 32 == 0) atomicAdd(y, other);
}

// The programming guide's way of building an atomic: the first read is only a seed.
__global__ void compare_and_swap_loop(int *y, const int *x, int *work)
{
    int seen = *y, guess;
    do {
        guess = seen;
        seen = atomicCAS(y, guess, guess + x[THREAD]);
    } while (seen != guess);
}
