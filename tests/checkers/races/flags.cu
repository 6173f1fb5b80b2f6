// One thread hands work[1] to another through the flag work[0], with fences (8.8).
#include "kernel.cuh"

__device__ void send(int *work) { work[1] = 5; __threadfence(); raise_flag(work); }
__device__ void receive(int *y, int *work) { await_flag(work); __threadfence(); y[0] = work[1]; }

// Errors: the writer does not release.

KERNEL(writer_without_fence) {
    if (THREAD == 0) { work[1] = 5; if (FIXED) __threadfence(); raise_flag(work); }
    if (THREAD == 64) receive(y, work);
}
KERNEL(writer_in_same_block_without_fence) {
    if (THREAD == 0) { work[1] = 5; if (FIXED) __threadfence_block(); raise_flag(work); }
    if (THREAD == 32) receive(y, work);
}
KERNEL(writer_fences_its_block) {
    if (THREAD == 0) { work[1] = 5; FIXED ? __threadfence_system() : __threadfence_block(); raise_flag(work); }
    if (THREAD == 64) receive(y, work);
}
KERNEL(fence_after_flag) {
    if (THREAD == 0) { work[1] = 5; if (!FIXED) raise_flag(work); __threadfence(); if (FIXED) raise_flag(work); }
    if (THREAD == 64) receive(y, work);
}
KERNEL(fence_by_bystander) {
    if (THREAD == 0) work[1] = 5;
    if (THREAD == (FIXED ? 0 : 1)) __threadfence();
    if (THREAD == 0) raise_flag(work);
    if (THREAD == 64) receive(y, work);
}
KERNEL(flag_before_store) {
    if (THREAD == 0) { if (!FIXED) raise_flag(work); send(work); }
    if (THREAD == 64) receive(y, work);
}
KERNEL(flag_before_atomic) {
    if (THREAD == 0) { if (!FIXED) raise_flag(work); atomicAdd(work + 1, 5); if (FIXED) { __threadfence(); raise_flag(work); } }
    if (THREAD == 64) { await_flag(work); if (FIXED) __threadfence(); y[0] = work[1]; }
}
KERNEL(atomic_data_without_fence) {
    if (THREAD == 64) { atomicAdd(work + 1, 5); if (FIXED) __threadfence(); raise_flag(work); }
    if (THREAD == 0) receive(y, work);
}
KERNEL(read_after_handing_over) {
    if (THREAD == 0) { y[0] = work[1]; __threadfence(); raise_flag(work); if (!FIXED) y[1] = work[1]; }
    if (THREAD == 64) { await_flag(work); __threadfence(); work[1] = 5; }
}

// Errors: the flag itself races, or the reader does not wait for it.

KERNEL(flag_of_block_scope) {
    if (THREAD == 0) { work[1] = 5; __threadfence(); FIXED ? atomicExch(work, 1) : atomicExch_block(work, 1); }
    if (THREAD == 64) { while (!atomicAdd(work, 0)) {} __threadfence(); y[0] = work[1]; }
}
KERNEL(poll_of_block_scope) {
    if (THREAD == 0) send(work);
    if (THREAD == 64) { while (!(FIXED ? atomicOr(work, 0) : atomicOr_block(work, 0))) {} __threadfence(); y[0] = work[1]; }
}
KERNEL(flag_stored_plainly) {
    if (THREAD == 0) { work[1] = 5; __threadfence(); if (FIXED) raise_flag(work); else work[0] = 1; }
    if (THREAD == 64) receive(y, work);
}
KERNEL(read_before_poll) {
    if (THREAD == 0) send(work);
    if (THREAD == 64) { if (!FIXED) y[1] = work[1]; receive(y, work); }
}
KERNEL(one_lane_polls_for_all) {
    if (THREAD == 0) send(work);
    if (THREAD == 64) { await_flag(work); __threadfence(); }
    if (FIXED) __syncwarp();
    if (THREAD == 65) y[0] = work[1];
}

// Errors: a chain of threads has a weak link (8.9.5).

KERNEL(relay_fences_its_block) {
    if (THREAD == 0) { work[1] = 5; __threadfence_block(); raise_flag(work + 2); }
    if (THREAD == 32) { await_flag(work + 2); FIXED ? __threadfence() : __threadfence_block(); raise_flag(work); }
    if (THREAD == 64) receive(y, work);
}
// An atomic carries on what the flag's last writer released, and a store does not (8.9.2).
KERNEL(relay_overwrites_flag) {
    if (THREAD == 0) send(work);
    if (THREAD == 32) { await_flag(work); if (FIXED) atomicAdd(work, 1); else *(volatile int *)work = 2; }
    if (THREAD == 64) { while (*(volatile int *)work != 2) {} __threadfence(); y[0] = work[1]; }
}
KERNEL(signal_for_block_without_barrier) {
    if (blockIdx.x == 0) { work[1 + T] = T; __threadfence(); if (FIXED) __syncthreads(); if (T == 0) raise_flag(work); }
    else { await_flag(work); __threadfence(); y[T] = work[1 + T]; }
}
KERNEL(signal_for_block_without_fence) {
    if (blockIdx.x == 0) { work[1 + T] = T; __syncthreads(); if (T == 0) { if (FIXED) __threadfence(); raise_flag(work); } }
    else { await_flag(work); __threadfence(); y[T] = work[1 + T]; }
}
KERNEL(only_first_of_two_flags_awaited) {
    if (THREAD % 32 == 0 && blockIdx.x == 0) send(work + T);
    if (THREAD == 64) { await_flag(work); if (FIXED) await_flag(work + 32); __threadfence(); y[0] = work[1] + work[33]; }
}

// Errors: the last block by index need not be the last to run.

__device__ void total_taken_by(unsigned block, int *y, int *work)
{
    atomicAdd(work, 1);
    __threadfence();
    __syncthreads();
    if (T != 0) return;
    bool is_last = FIXED ? atomicAdd(work + 1, 1) == gridDim.x - 1 : blockIdx.x == block;
    if (is_last) { __threadfence(); y[0] = work[0]; work[0] = 0; }
}
KERNEL(highest_block_taken_for_last) { total_taken_by(gridDim.x - 1, y, work); }
KERNEL(lowest_block_taken_for_last) { total_taken_by(0, y, work); }

// Warnings: only the reader's fence is missing.

KERNEL(reader_without_fence) {
    if (THREAD == 0) send(work);
    if (THREAD == 64) { await_flag(work); if (FIXED) __threadfence(); y[0] = work[1]; }
}
KERNEL(reader_fences_its_block) {
    if (THREAD == 0) send(work);
    if (THREAD == 64) { await_flag(work); FIXED ? __threadfence() : __threadfence_block(); y[0] = work[1]; }
}
KERNEL(reader_fences_before_poll) {
    if (THREAD == 0) send(work);
    if (THREAD == 64) { __threadfence(); await_flag(work); if (FIXED) __threadfence(); y[0] = work[1]; }
}
KERNEL(last_block_without_fence) {
    __shared__ bool is_last;
    work[1 + THREAD] = THREAD;
    __threadfence();
    __syncthreads();
    if (T == 0) { is_last = atomicAdd(work, 1) == gridDim.x - 1; if (FIXED) __threadfence(); }
    __syncthreads();
    if (is_last) y[T] = work[1 + T] + work[65 + T];
}

// In shared memory `volatile` is a strong access too (8.4.2).

__device__ void through_shared(int *y, bool writer_fences, bool reader_fences, unsigned reader)
{
    __shared__ int data, ready;
    if (T == 0) ready = 0;
    __syncthreads();
    if (T == 0) { data = blockIdx.x; if (writer_fences) __threadfence_block(); raise_flag(&ready); }
    if (T == reader) { await_flag(&ready); if (reader_fences) __threadfence_block(); y[blockIdx.x] = data; }
}
KERNEL(shared_writer_without_fence) { through_shared(y, FIXED, true, 32); }
KERNEL(shared_writer_in_same_warp_without_fence) { through_shared(y, FIXED, true, 1); }
KERNEL(shared_reader_without_fence) { through_shared(y, true, FIXED, 32); }
