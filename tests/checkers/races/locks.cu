// One thread of each warp adds to work[1] under the lock work[0].
#include "kernel.cuh"

__device__ void lock(int *busy) { while (atomicCAS(busy, 0, 1)) {} __threadfence(); }
__device__ void unlock(int *busy) { __threadfence(); atomicExch(busy, 0); }

// Errors

KERNEL(released_without_fence) {
    if (T % 32) return;
    lock(work);
    work[1] += THREAD;
    if (FIXED) __threadfence();
    atomicExch(work, 0);
}
KERNEL(volatile_data_released_without_fence) {
    if (T % 32) return;
    lock(work);
    *(volatile int *)(work + 1) += THREAD;
    if (FIXED) __threadfence();
    atomicExch(work, 0);
}
KERNEL(released_by_plain_store) {
    if (T % 32) return;
    lock(work);
    work[1] += THREAD;
    __threadfence();
    if (FIXED) *(volatile int *)work = 0; else work[0] = 0;
}
KERNEL(released_early) {
    if (T % 32) return;
    lock(work);
    int before = work[1];
    if (!FIXED) unlock(work);
    work[1] = before + THREAD;
    if (FIXED) unlock(work);
}
KERNEL(lock_of_block_scope) {
    if (T % 32) return;
    int *own = work + (FIXED ? 2 * blockIdx.x : 0);
    while (atomicCAS_block(own, 0, 1)) {}
    __threadfence_block();
    own[1] += THREAD;
    __threadfence_block();
    atomicExch_block(own, 0);
}
KERNEL(lock_for_each_block) {
    if (T % 32) return;
    int *busy = work + (FIXED ? 0 : 2 * blockIdx.x);
    lock(busy);
    work[1] += THREAD;
    unlock(busy);
}
// The first reader is not the latest, nor in the writer's warp or block, so it is lost if only two readers are kept.
KERNEL(one_of_many_readers_without_lock) {
    if (THREAD == 5 && !FIXED) y[THREAD] = work[1];
    if (T % 8 != 0) return;
    lock(work);
    y[THREAD] = work[1];
    if (++work[2] == 16) work[1] = 7;
    unlock(work);
}
// Testing a volatile word and then setting it is not one step.
KERNEL(volatile_taken_for_lock) {
    if (T % 32) return;
    if (FIXED) lock(work); else { while (*(volatile int *)work) {} raise_flag(work); __threadfence(); }
    work[1] += THREAD;
    __threadfence();
    *(volatile int *)work = 0;
}
KERNEL(shared_released_without_fence) {
    __shared__ int busy, total;
    if (T == 0) busy = total = 0;
    __syncthreads();
    while (atomicCAS(&busy, 0, 1)) {}
    __threadfence_block();
    total += T;
    if (FIXED) __threadfence_block();
    atomicExch(&busy, 0);
    __syncthreads();
    y[THREAD] = total;
}

// Warnings: the lock is taken by a relaxed atomic, so the read after it may be stale (8.8).

KERNEL(taken_without_fence) {
    if (T % 32) return;
    while (atomicExch(work, 1)) {}
    if (FIXED) __threadfence();
    work[1] += THREAD;
    unlock(work);
}
KERNEL(taken_with_fence_of_block_scope) {
    if (T % 32) return;
    while (atomicCAS(work, 0, 1)) {}
    FIXED ? __threadfence() : __threadfence_block();
    work[1] += THREAD;
    unlock(work);
}
