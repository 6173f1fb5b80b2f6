// Reads that do not see the launch's own writes, whatever orders them: ld.global.nc (9.7.9.9) and other proxies (8.6).
#include "kernel.cuh"

KERNEL(ldg_in_rounds) {
    int *own = work + 64 * blockIdx.x;
    for (int step = 0; step < 4; step++) {
        int left = FIXED ? own[(T + 63) % 64] : __ldg(own + (T + 63) % 64);
        __syncthreads();
        own[T] = left + 1;
        __syncthreads();
    }
}
KERNEL(ldg_of_own_write) {
    work[THREAD + y[THREAD]] = 5;
    __syncthreads();
    y[THREAD] = FIXED ? __ldcg(work + THREAD) : __ldg(work + THREAD);
}
KERNEL(ldg_after_flag) {
    if (THREAD == 0) { work[1] = 5; __threadfence(); raise_flag(work); }
    if (THREAD == 64) { await_flag(work); __threadfence(); y[0] = __ldg(work + (FIXED ? 2 : 1)); }
}
KERNEL(ldg_of_atomic_sum) {
    atomicAdd(work + blockIdx.x, 1);
    __syncthreads();
    y[THREAD] = FIXED ? work[blockIdx.x] : __ldg(work + blockIdx.x);
}
// A thread may overwrite what it has read itself, as an in-place kernel does.
KERNEL(ldg_of_neighbour_in_place) { work[THREAD] = __ldg(work + (FIXED ? THREAD : THREAD ^ 64)) + 1; }

#define SURFACE_KERNEL(name) __global__ void name(int *y, cudaSurfaceObject_t image)
__device__ int texel(cudaSurfaceObject_t image, int x, int row) { return surf2Dread<int>(image, 4 * x, row); }

SURFACE_KERNEL(surface_blur_in_place) {
    surf2Dwrite(1 + texel(image, T, FIXED ? blockIdx.x : 1 - blockIdx.x), image, 4 * T, blockIdx.x);
}
SURFACE_KERNEL(surface_written_twice) { surf2Dwrite(int(THREAD), image, 4 * T, FIXED ? blockIdx.x : 0); }
// Within one block, a barrier orders accesses through the same proxy (8.9.5).
SURFACE_KERNEL(surface_reversed_without_barrier) {
    int other = texel(image, 63 - T, blockIdx.x);
    if (FIXED) __syncthreads();
    surf2Dwrite(other + int(T), image, 4 * T, blockIdx.x);
}
