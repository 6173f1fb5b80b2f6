// Which threads a barrier orders, and how many it waits for (9.7.13.1, 9.7.13.2).
#include "kernel.cuh"

#define BAR(text) asm volatile(text ::: "memory")

// Errors

// The lanes outside the mask have exited, but __syncwarp orders only those that it names.
KERNEL(exited_lanes_outside_mask) {
    __shared__ int tile[64];
    tile[T] = T;
    if (FIXED) __syncwarp();
    if (T % 32 >= 16) BAR("exit;");
    __syncwarp(0xffff);
    y[THREAD] = tile[T + 16];
}
KERNEL(living_lanes_outside_mask) {
    __shared__ int tile[64];
    tile[T] = T;
    if (FIXED) __syncwarp();
    if (T % 32 < 16) { __syncwarp(0xffff); y[THREAD] = tile[T + 16]; }
    __syncthreads();
}
KERNEL(exited_warp_outside_syncwarp) {
    __shared__ int tile[64];
    tile[T] = T;
    if (FIXED) __syncthreads();
    if (T < 32) return;
    __syncwarp();
    y[THREAD] = tile[T - 32];
}
// Lane 0 meets lane 1, which then meets lane 2. In the other order nothing passes from 0 to 2.
KERNEL(chain_of_masks) {
    __shared__ int data;
    if (T == 0) data = blockIdx.x;
    if (FIXED && T < 2) __syncwarp(3);
    if (T == 1 || T == 2) __syncwarp(6);
    if (!FIXED && T < 2) __syncwarp(3);
    if (T == 2) y[blockIdx.x] = data;
}
KERNEL(shuffle_taken_for_barrier) {
    __shared__ int tile[64];
    tile[T] = T;
    int other = __shfl_xor_sync(~0u, T, 1);
    if (FIXED) __syncwarp();
    y[THREAD] = tile[other];
}
KERNEL(fence_taken_for_barrier) {
    __shared__ int tile[64];
    tile[T] = T;
    if (FIXED) __syncthreads_or(0); else __threadfence();
    y[THREAD] = tile[63 - T];
}
// The first warp names the size of the block, and the second names no count.
KERNEL(counted_and_not) {
    __shared__ int tile[64];
    tile[T] = T;
    if (!FIXED) BAR("barrier.sync 1, 32;"); else if (T < 32) BAR("barrier.sync 0, 64;"); else BAR("barrier.sync 0;");
    y[THREAD] = tile[63 - T];
}
KERNEL(barrier_for_each_warp) {
    __shared__ int tile[64];
    tile[T] = T;
    if (T < 32) BAR("barrier.sync 1, 32;"); else BAR("barrier.sync 2, 32;");
    y[THREAD] = tile[T ^ (FIXED ? 31 : 32)];
}
KERNEL(arrive_is_no_acquire) {
    __shared__ int tile[64];
    tile[T] = T;
    if (T < 32 && !FIXED) BAR("barrier.arrive 1, 64;"); else BAR("barrier.sync 1, 64;");
    y[THREAD] = tile[63 - T];
}
KERNEL(write_after_arrive) {
    __shared__ int tile[32];
    if (T < 32) { if (FIXED) tile[T] = T; BAR("barrier.arrive 1, 64;"); if (!FIXED) tile[T] = T; }
    else { BAR("barrier.sync 1, 64;"); y[THREAD] = tile[T - 32]; }
}
KERNEL(global_exited_block) {
    if (blockIdx.x == 0) { work[T] = T; return; }
    __syncthreads();
    y[T] = work[T + (FIXED ? 64 : 0)];
}

// A warning: the barrier stops waiting for a warp that has exited, but the manual orders only those that take part.
KERNEL(exited_before_barrier) {
    __shared__ int tile[64];
    tile[T] = T;
    if (T >= 32 && !FIXED) return;
    __syncthreads();
    if (T < 32) y[THREAD] = tile[T + 32];
}

// Deadlocks

KERNEL(count_above_block_size) { if (FIXED) BAR("bar.sync 1, 64;"); else BAR("bar.sync 1, 128;"); y[THREAD] = 1; }
KERNEL(count_above_arrivals) {
    if (T < 32) BAR("barrier.arrive 1, 64;");
    if (T >= 32) BAR("barrier.sync 1, 64;");
    if (T >= 32 || FIXED) BAR("barrier.sync 2, 64;");
    __syncthreads();
}
// Every block waits for all the others, so all must be resident at once.
KERNEL(spin_barrier) {
    if (T != 0) return;
    atomicAdd(work, 1);
    while (atomicAdd(work, 0) < gridDim.x) {}
}
KERNEL(spin_barrier_with_static_shared) {
    __shared__ volatile int tile[12 << 10];
    if (T != 0) return;
    tile[blockIdx.x] = 1;
    atomicAdd(work, tile[blockIdx.x]);
    while (*(volatile int *)work < gridDim.x) {}
}
