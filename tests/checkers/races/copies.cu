// cp.async may read its source and write its target at any time until the wait that observes it (8.9.1.1).
#include "../async.cuh"
#include "kernel.cuh"

// Races on the source

KERNEL(source_overwritten_by_other_thread) {
    __shared__ int tile[64];
    copy_async(tile + T, work + THREAD);
    commit_group();
    if (FIXED) wait_group<0>();
    __syncthreads();
    work[THREAD ^ 63] = 1;
    wait_group<0>();
    y[THREAD] = tile[T];
}
KERNEL(source_overwritten_by_own_thread) {
    __shared__ int tile[64];
    copy_async(tile + T, work + THREAD);
    if (FIXED) wait_all();
    work[THREAD] = 1;
    wait_all();
    y[THREAD] = tile[T];
}
KERNEL(source_written_without_barrier) {
    __shared__ int tile[64];
    work[THREAD ^ 63] = 1;
    if (FIXED) __syncthreads();
    copy_async(tile + T, work + THREAD);
    wait_all();
    y[THREAD] = tile[T];
}

// Races on the target. It has a value beforehand, so that no read is of unwritten memory.

__device__ int *cleared_tiles()
{
    __shared__ int tiles[128];
    tiles[T] = tiles[64 + T] = 0;
    __syncthreads();
    return tiles;
}

KERNEL(barrier_taken_for_wait) {
    int *tile = cleared_tiles();
    copy_async(tile + T, work + THREAD);
    if (FIXED) wait_all();
    __threadfence();
    __syncthreads();
    y[THREAD] = tile[63 - T];
    wait_all();
}
KERNEL(wait_taken_for_barrier) {
    int *tile = cleared_tiles();
    copy_async(tile + T, work + THREAD);
    wait_all();
    if (FIXED) __syncthreads();
    y[THREAD] = tile[63 - T];
}
KERNEL(barrier_before_wait) {
    int *tile = cleared_tiles();
    copy_async(tile + T, work + THREAD);
    __syncthreads();
    wait_all();
    y[THREAD] = tile[FIXED ? T : 63 - T];
}
KERNEL(group_not_committed) {
    int *tile = cleared_tiles();
    copy_async(tile + T, work + THREAD);
    if (FIXED) commit_group();
    wait_group<0>();
    y[THREAD] = tile[T];
    wait_all();
}
KERNEL(one_group_too_many_pending) {
    int *tiles = cleared_tiles();
    for (int stage = 0; stage < 2; stage++) { copy_async(tiles + 64 * stage + T, work + THREAD); commit_group(); }
    wait_group<1>();
    y[THREAD] = tiles[FIXED ? T : 64 + T];
    wait_all();
}
KERNEL(target_overwritten) {
    int *tile = cleared_tiles();
    copy_async(tile + T, work + THREAD);
    if (FIXED) wait_all();
    tile[T] = 7;
    wait_all();
    y[THREAD] = tile[T];
}
// A thread's copies are not ordered with each other.
KERNEL(two_copies_to_one_target) {
    int *tile = cleared_tiles();
    work[128 + THREAD] = 1;
    copy_async(tile + T, work + THREAD);
    commit_group();
    if (FIXED) wait_group<0>();
    copy_async(tile + T, work + 128 + THREAD);
    wait_all();
    y[THREAD] = tile[T];
}
KERNEL(stage_refilled_while_read) {
    int *tile = cleared_tiles(), sum = 0;
    for (int step = 0; step < 2; step++) {
        copy_async(tile + T, work + 128 * step + THREAD);
        wait_all();
        __syncthreads();
        sum += tile[63 - T];
        if (FIXED) __syncthreads();
    }
    y[THREAD] = sum;
}

// Copies that an mbarrier tracks

__device__ void tracked_copy(int *y, int *work, void (*arrive)(Mbarrier *), bool waits)
{
    __shared__ int tile[64];
    __shared__ Mbarrier full;
    if (T == 0) mbarrier_init(&full, 64);
    __syncthreads();
    copy_async(tile + T, work + THREAD);
    if (arrive) arrive(&full);
    if (waits) mbarrier_wait(&full, 0); else __syncthreads();
    y[THREAD] = tile[63 - T];
}
KERNEL(tracked_and_not_waited_for) { tracked_copy(y, work, mbarrier_arrive_after_copies, FIXED); }
KERNEL(neither_tracked_nor_waited_for) { tracked_copy(y, work, FIXED ? mbarrier_arrive_after_copies : nullptr, FIXED); }
KERNEL(plain_arrive_taken_for_tracking) { tracked_copy(y, work, FIXED ? mbarrier_arrive_after_copies : mbarrier_arrive, true); }
KERNEL(copy_issued_after_tracking) {
    __shared__ Mbarrier full;
    if (T == 0) mbarrier_init(&full, 64);
    int *tile = cleared_tiles();
    if (FIXED) copy_async(tile + T, work + THREAD);
    mbarrier_arrive_after_copies(&full);
    if (!FIXED) copy_async(tile + T, work + THREAD);
    mbarrier_wait(&full, 0);
    y[THREAD] = tile[T];
    wait_all();
}
