// One kernel for each way of going wrong that a GPU can show. Each would set y[i] to i.
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void right(int *y, int *x) { y[THREAD] = THREAD; }

__global__ void off_by_one(int *y, int *x) { y[THREAD] = THREAD + (THREAD == 7); }

__global__ void changes_input(int *y, int *x) { x[THREAD] = y[THREAD] = THREAD; }

__global__ void reads_past_end(int *y, int *x) { y[THREAD] = THREAD + (x[THREAD + 1] == 12345); }

__global__ void wild_write(int *y, int *x) { y[THREAD + (1ll << 36)] = THREAD; }

__global__ void misaligned(int *y, int *x) { y[THREAD] = THREAD + (*(int *)((char *)x + 2) == 12345); }

__global__ void asserts(int *y, int *x)
{
    assert(THREAD != 7);
    y[THREAD] = THREAD;
}

__global__ void traps(int *y, int *x) { __trap(); }

__global__ void reads_unwritten(int *y, int *x) { y[THREAD] = THREAD + (y[THREAD] == 12345); }

__global__ void no_barrier(int *y, int *x)
{
    __shared__ int staged[64];
    staged[threadIdx.x] = 63 - threadIdx.x;
    y[THREAD] = staged[63 - threadIdx.x];
}

__global__ void outside_its_mask(int *y, int *x)
{
    __syncwarp(0xffff);
    y[THREAD] = THREAD;
}
