// `volatile` is no lock and no fence. It makes a flag, and any other volatile access is data.
#include "kernel.cuh"

#define WORD(i) (((volatile int *)work)[i])

KERNEL(counter) { if (T == 0) { if (FIXED) atomicAdd(work, 1); else WORD(0) = WORD(0) + 1; } }
KERNEL(counter_in_one_warp) { if (THREAD < 32) { if (FIXED) atomicAdd(work, 1); else WORD(0) += 1; } }
KERNEL(counter_in_loop) { if (T == 0) for (int i = 0; i < 4 + y[0]; i++) { if (FIXED) atomicAdd(work, i); else WORD(0) += i; } }
KERNEL(counter_between_fences) {
    if (T != 0) return;
    __threadfence();
    if (FIXED) atomicAdd(work, 1); else WORD(0) += 1;
    __threadfence();
}
KERNEL(counter_beside_atomics) { if (THREAD == 64 && !FIXED) WORD(0) += 1; else atomicAdd(work, 1); }
// The read is only branched on, but the stores still overwrite each other.
KERNEL(maximum) { if (T == 0) { if (FIXED) atomicMax(work, 1 + THREAD); else if (WORD(0) < 1 + THREAD) WORD(0) = 1 + THREAD; } }
KERNEL(stores_of_two_values) { if (T == 0) WORD(FIXED ? blockIdx.x : 0) = 1 + blockIdx.x; }
KERNEL(cleared_beside_atomics) { if (THREAD == 0) WORD(FIXED ? 1 : 0) = 0; if (THREAD == 64) atomicAdd(work, 1); }
KERNEL(sum_read_early) { atomicAdd(work + (FIXED ? blockIdx.x : 0), 1); __syncthreads(); y[THREAD] = WORD(FIXED ? blockIdx.x : 0); }
KERNEL(parts_without_fence) {
    if (T != 0) return;
    WORD(1 + blockIdx.x) = 1 + blockIdx.x;
    if (FIXED) __threadfence();
    if (atomicAdd(work, 1) != gridDim.x - 1) return;
    __threadfence();
    for (int block = 0; block < gridDim.x; block++) y[0] += WORD(1 + block);
}
KERNEL(data_and_flag_without_fence) {
    if (THREAD == 0) { WORD(1) = 5; if (FIXED) __threadfence(); raise_flag(work); }
    if (THREAD == 64) { await_flag(work); __threadfence(); y[0] = WORD(1); }
}
KERNEL(data_used_as_index) {
    if (THREAD == 0) { WORD(1) = 5; if (FIXED) __threadfence(); raise_flag(work); }
    if (THREAD == 64) { await_flag(work); __threadfence(); y[WORD(1)] = 1; }
}
// The data is only branched on, but the reader looks once, so it is no poll.
KERNEL(data_decides_branch) {
    if (THREAD == 0) { WORD(1) = 5; if (FIXED) __threadfence(); raise_flag(work); }
    if (THREAD == 64) { await_flag(work); if (FIXED) __threadfence(); if (WORD(1) == 5) y[0] = 1; }
}

KERNEL(shared_counter) {
    __shared__ volatile int count;
    if (T == 0) count = 0;
    __syncthreads();
    if (T % 32 == 0) { if (FIXED) atomicAdd((int *)&count, 1); else count = count + 1; }
    __syncthreads();
    y[THREAD] = count;
}
KERNEL(shared_scan_of_lanes_in_step) {
    __shared__ volatile int sums[64];
    sums[T] = T;
    for (int step = 1; step < 32; step *= 2) {
        if (FIXED) __syncwarp();
        int earlier = T % 32 >= step ? sums[T - step] : 0;
        if (FIXED) __syncwarp();
        sums[T] += earlier;
    }
    y[THREAD] = sums[T];
}
KERNEL(shared_any_of_lanes_in_step) {
    __shared__ volatile int found[64];
    found[T] = T == 45;
    __syncthreads();
    if (T >= 32) return;
    for (int step = 32; step > 0; step /= 2) {
        bool is_found = found[T + step];
        if (FIXED) __syncwarp();
        if (is_found) found[T] = 1;
        if (FIXED) __syncwarp();
    }
    if (T == 0) y[blockIdx.x] = found[0];
}
KERNEL(shared_broadcast) {
    __shared__ volatile int scale;
    if (T == 0) scale = 3;
    if (FIXED) __syncthreads();
    y[THREAD] = scale * T;
}
KERNEL(shared_data_and_flag_without_fence) {
    __shared__ volatile int data, ready;
    if (T == 0) data = ready = 0;
    __syncthreads();
    if (T == 0) { data = 5; if (FIXED) __threadfence_block(); ready = 1; }
    if (T == 32) { while (!ready) {} __threadfence_block(); y[blockIdx.x] = data; }
}
