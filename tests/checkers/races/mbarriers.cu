// An arrive only releases, and a wait acquires only the arrivals up to the phase that it observes (9.7.13.15).
#include "../async.cuh"
#include "kernel.cuh"

__device__ Mbarrier *mbarrier_for(unsigned count)
{
    __shared__ Mbarrier barrier;
    if (T == 0) mbarrier_init(&barrier, count);
    __syncthreads();
    return &barrier;
}

__device__ void read_between_arrive_and_wait(unsigned writer, int *y)
{
    __shared__ int scale;
    if (T == 0) scale = 0;
    Mbarrier *barrier = mbarrier_for(64);
    if (T == writer) scale = 5;
    mbarrier_arrive(barrier);
    if (FIXED) mbarrier_wait(barrier, 0);
    y[THREAD] = scale;
    mbarrier_wait(barrier, 0);
}
KERNEL(arrive_after_first_thread_writes) { read_between_arrive_and_wait(0, y); }
KERNEL(arrive_after_last_thread_writes) { read_between_arrive_and_wait(63, y); }

KERNEL(write_after_arrive) {
    __shared__ int tile[64];
    tile[T] = 0;
    Mbarrier *barrier = mbarrier_for(64);
    if (FIXED) tile[T] = T;
    mbarrier_arrive(barrier);
    if (!FIXED) tile[T] = T;
    mbarrier_wait(barrier, 0);
    y[THREAD] = tile[63 - T];
}
KERNEL(one_lane_arrives_for_its_warp) {
    __shared__ int tile[64];
    tile[T] = 0;
    Mbarrier *barrier = mbarrier_for(2);
    tile[T] = T;
    if (FIXED) __syncwarp();
    if (T % 32 == 0) mbarrier_arrive(barrier);
    mbarrier_wait(barrier, 0);
    y[THREAD] = tile[63 - T];
}
// On a new mbarrier, a wait for the odd phase ends at once, and acquires nothing.
KERNEL(wrong_parity) {
    __shared__ int tile[32];
    if (T < 32) tile[T] = 0;
    Mbarrier *barrier = mbarrier_for(32);
    if (T < 32) tile[T] = T;
    if (T < 32 && FIXED) mbarrier_arrive(barrier);
    if (T >= 32) { mbarrier_wait(barrier, FIXED ? 0 : 1); y[THREAD] = tile[T - 32]; }
}
KERNEL(parity_never_flipped) {
    __shared__ int tiles[2][32];
    if (T < 32) tiles[0][T] = tiles[1][T] = 0;
    Mbarrier *full = mbarrier_for(32);
    for (int step = 0; step < 2; step++) {
        if (T < 32) tiles[step][T] = 1 + T;
        if (T < 32 && (FIXED || step == 0)) mbarrier_arrive(full);
        if (T >= 32) { mbarrier_wait(full, FIXED ? step : 0); y[THREAD] += tiles[step][T - 32]; }
        __syncthreads();
    }
}
KERNEL(tile_refilled_in_next_phase) {
    __shared__ int tile[64];
    Mbarrier *barrier = mbarrier_for(64);
    for (int step = 0, phase = 0; step < 2; step++) {
        tile[T] = T + step;
        mbarrier_arrive(barrier);
        mbarrier_wait(barrier, phase++ % 2);
        y[THREAD] += tile[63 - T];
        if (FIXED) { mbarrier_arrive(barrier); mbarrier_wait(barrier, phase++ % 2); }
    }
}

// Four warps read a slot and release it, and a fifth then refills it. The warp `early` releases it before its read.
__global__ void released_early(int *y, int early)
{
    __shared__ int slot[32];
    int warp = T / 32, lane = T % 32;
    if (warp == 4) slot[lane] = lane;
    Mbarrier *empty = mbarrier_for(128);
    if (warp == 4) { mbarrier_wait(empty, 0); slot[lane] = -1; return; }
    if (warp == early && !FIXED) mbarrier_arrive(empty);
    y[T] = slot[lane];
    if (warp != early || FIXED) mbarrier_arrive(empty);
}

KERNEL(count_above_arrivals) {
    Mbarrier *barrier = mbarrier_for(FIXED ? 64 : 65);
    mbarrier_arrive(barrier);
    mbarrier_wait(barrier, 0);
}
