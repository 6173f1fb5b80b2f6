// The flag work[0] again, with the memory orders and scopes of cuda::atomic_ref (8.8, 8.9.4).
#include <cuda/atomic>

#include "kernel.cuh"

using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
using BlockFlag = cuda::atomic_ref<int, cuda::thread_scope_block>;
constexpr auto relaxed = cuda::memory_order_relaxed, acquire = cuda::memory_order_acquire, release = cuda::memory_order_release;

__device__ void send(int *work) { work[1] = 5; Flag(work[0]).store(1, release); }
__device__ void receive(int *y, int *work) { while (!Flag(work[0]).load(acquire)) {} y[0] = work[1]; }

// Errors

KERNEL(relaxed_store) {
    if (THREAD == 0) { work[1] = 5; Flag(work[0]).store(1, FIXED ? release : relaxed); }
    if (THREAD == 64) receive(y, work);
}
KERNEL(update_only_acquires) {
    if (THREAD == 0) { work[1] = 5; Flag(work[0]).fetch_add(1, FIXED ? cuda::memory_order_acq_rel : acquire); }
    if (THREAD == 64) receive(y, work);
}
KERNEL(release_to_its_block) {
    if (THREAD == 0) { work[1] = 5; BlockFlag(work[0]).store(1, release); }
    if (THREAD == (FIXED ? 32 : 64)) receive(y, work);
}
// A release is no fence: it covers later writes to its own location only.
KERNEL(release_of_another_location) {
    if (THREAD == 0) { work[1] = 5; Flag(work[FIXED ? 0 : 2]).store(0, release); Flag(work[0]).store(1, relaxed); }
    if (THREAD == 64) receive(y, work);
}
KERNEL(write_after_release) {
    if (THREAD == 0) { if (FIXED) work[1] = 5; Flag(work[0]).store(0, release); work[FIXED ? 2 : 1] = 5; Flag(work[0]).store(1, relaxed); }
    if (THREAD == 64) receive(y, work);
}
KERNEL(one_of_many_arrivals_relaxed) {
    work[1 + THREAD] = THREAD;
    if (THREAD == 77 && !FIXED) Flag(work[0]).fetch_add(1, relaxed); else Flag(work[0]).fetch_add(1, release);
    while (Flag(work[0]).load(acquire) < 128) {}
    y[THREAD] = work[128 - THREAD];
}
KERNEL(one_arrival_too_few) {
    if (T == 0) { work[1 + blockIdx.x] = 5; Flag(work[0]).fetch_add(1, release); }
    if (THREAD == 32) { while (Flag(work[0]).load(acquire) < (FIXED ? 2 : 1)) {} y[0] = work[1] + work[2]; }
}
KERNEL(shared_relaxed_store) {
    __shared__ int data, ready;
    if (T == 0) ready = 0;
    __syncthreads();
    if (T == 0) { data = blockIdx.x; BlockFlag(ready).store(1, FIXED ? release : relaxed); }
    if (T == 32) { while (!BlockFlag(ready).load(acquire)) {} y[blockIdx.x] = data; }
}

// Warnings: only the reader does not acquire.

KERNEL(relaxed_load) {
    if (THREAD == 0) send(work);
    if (THREAD != 64) return;
    while (!Flag(work[0]).load(relaxed)) {}
    if (FIXED) cuda::atomic_thread_fence(acquire, cuda::thread_scope_device);
    y[0] = work[1];
}
KERNEL(acquire_of_another_location) {
    if (THREAD == 0) send(work);
    if (THREAD == 64) { while (!Flag(work[0]).load(relaxed)) {} y[1] = Flag(work[FIXED ? 0 : 2]).load(acquire); y[0] = work[1]; }
}
