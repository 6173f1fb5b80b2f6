// Races that are harmless, or usually work, each beside the real bug that looks most like it.
// Here FIXED=1 gives the harmless form, which is still a race by the manual.
#include "kernel.cuh"

// A value that its lane never uses.

__device__ int forced_load(const int *at)
{
    int value;
    asm volatile("ld.b32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
    return value;
}

// Like Triton's output for a tensor smaller than the block: every warp loads it, and only the first stores it.
KERNEL(replicated_load) {
    int *at = work + 32 * blockIdx.x + T % 32, value = forced_load(at) + 1;
    asm volatile("{ .reg .pred p; setp.lt.u32 p, %2, 32; @p st.b32 [%0], %1; }" ::"l"(at), "r"(value), "r"(T) : "memory");
    if (!FIXED && T == 63) y[blockIdx.x] = value;
}
KERNEL(load_dropped_by_select) {
    int neighbour = forced_load(work + (THREAD ^ 64));
    if (T % 2) work[THREAD] = 1;
    y[THREAD] = T % 2 == (FIXED ? 0 : 1) ? neighbour : 0;
}
KERNEL(load_used_through_shuffle) {
    int neighbour = forced_load(work + (THREAD ^ 64));
    if (T == 5) work[THREAD] = 1;
    y[THREAD] = __shfl_sync(~0u, neighbour, FIXED ? 4 : 5);
}
KERNEL(load_used_in_one_iteration) {
    if (THREAD == 0) work[3] = 1;
    if (THREAD != 64) return;
    int last = 0;
#pragma unroll 1
    for (int i = 0; i < (FIXED ? 5 : 4) + y[1]; i++) last = forced_load(work + i);
    y[0] = last;
}
KERNEL(load_decides_branch) {
    if (THREAD == 0) work[0] = 1;
    if (THREAD == 64) { int value = forced_load(work); if (!FIXED && value == 7) y[0] = 1; }
}
KERNEL(load_forms_address) {
    if (THREAD == 0) work[0] = 1;
    if (THREAD == 64) { int value = forced_load(work); y[FIXED ? 0 : value] = 1; }
}

// The compiler loads `is_set` in every thread, and only then combines the two conditions.
KERNEL(shared_load_hoisted_over_and) {
    __shared__ bool is_set;
    if (T == 0) is_set = work[0] == 0;
    if (T == (FIXED ? 0 : 32) && is_set) { __threadfence(); y[blockIdx.x] = 1; }
}

// A value that only seeds a compare-and-swap on the same location.

KERNEL(seed_is_also_output) {
    int seed = work[0], seen = seed, guess;
    do { guess = seen; seen = atomicCAS(work, guess, guess + 1); } while (seen != guess);
    if (!FIXED) y[THREAD] = seed;
}
KERNEL(seed_of_another_location) {
    int *own = work + (FIXED ? 0 : 1 + THREAD);
    int seen = work[0], guess = seen;
    if (!FIXED) atomicCAS(own, 0, seen);
    do { guess = seen; seen = atomicCAS(work, guess, guess + 1); } while (seen != guess);
}
// The sum is computed from the seed once, so a retry stores a stale sum.
KERNEL(seed_outlives_first_attempt) {
    int seen = work[0], sum = seen + 1, guess;
    do { guess = seen; seen = atomicCAS(work, guess, FIXED ? guess + 1 : sum); } while (seen != guess);
}

// One instruction's lanes store the same value.

KERNEL(replicated_store) { y[32 * blockIdx.x + T % 32] = FIXED ? T % 32 : T; }
KERNEL(replicated_store_with_one_odd_lane) { y[blockIdx.x] = !FIXED && T == 41 ? 2 : 1; }
KERNEL(replicated_update) { int *at = work + 32 * blockIdx.x + T % 32, value = *at + 1; if (FIXED) __syncthreads(); *at = value; }

__device__ void found_by(bool finds, int *y)
{
    __shared__ int found;
    if (T == 0) found = 0;
    __syncthreads();
    if (finds) found = 1;
    if (FIXED) __syncthreads();
    if (T == blockDim.x - 1) y[blockIdx.x] = found;
}
KERNEL(shared_read_after_one_write) { found_by(T == 3, y); }
KERNEL(shared_read_after_same_value_writes) { found_by(T == 3 || T == 9, y); }

// With FIXED=1 these are warnings. A plain read that only guards an atomic maximum, minimum or compare-and-swap can be
// stale without harm, because the atomic decides again.

KERNEL(maximum_read_in_loop) {
    for (int i = THREAD; i < 256; i += 128) {
        if (!FIXED || work[0] < i + 1) atomicMax(work, i + 1);
        if (!FIXED) y[THREAD] = 1000 * (i + 1) / work[0];
    }
}
KERNEL(maximum_read_once) {
    if (!FIXED || work[0] < THREAD + 1) atomicMax(work, THREAD + 1);
    if (!FIXED) y[THREAD] = 1000 * (THREAD + 1) / work[0];
}
KERNEL(guard_also_covers_store) {
#if FIXED
    if (work[0] > -1 - int(THREAD)) atomicMin(work, -1 - int(THREAD));
#else
    if (work[0] > -1 - int(THREAD)) { atomicMin(work, -1 - int(THREAD)); y[THREAD] = 1; }
#endif
}
KERNEL(guard_of_another_location) {
    atomicMax(work, T);
    if (work[0] < THREAD) atomicMax(work + (FIXED ? 0 : 1), THREAD);
}
KERNEL(guard_of_claim) { if (work[0] == 0) FIXED ? atomicCAS(work, 0, 1) : atomicAdd(work, 1); }
// Strong accesses of mixed sizes are not morally strong (8.7). Only a pair of atomics is safe all the same (8.7.2).
KERNEL(mixed_sizes) {
    if (THREAD == 0) atomicAdd((unsigned long long *)work, 1ull << 32);
    if (THREAD == 64) { if (FIXED) await_flag(work + 1); else work[1] += 1; }
}

// With FIXED=1 these are a `same-value-race`.

KERNEL(flag_from_two_blocks) { if (T == 0) y[0] = FIXED ? 1 : 1 + blockIdx.x; }
KERNEL(flag_from_two_lines) {
    if (THREAD == 0) { work[0] = 1; y[0] = 1; }
    __syncwarp();
    if (THREAD == 32) { y[0] = FIXED ? 1 : 2; work[1] = 2; }
}
