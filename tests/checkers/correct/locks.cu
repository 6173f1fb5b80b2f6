// Locks, flags and last-block reductions. Each kernel leaves the sum of x in y[0].
#include "kernel.cuh"

__device__ int sum_of_block(const int *x)
{
    int sum = 0;
    for (int i = 0; i < BLOCK; i++) sum += x[blockIdx.x * BLOCK + i];
    return sum;
}

KERNEL(lock_inside_loop) {
    for (bool is_done = T % 8; !is_done;) {
        if (atomicExch(work, 1) != 0) continue;
        __threadfence();
        for (int i = 0; i < 8; i++) y[0] += x[THREAD + i];
        __threadfence();
        atomicExch(work, 0);
        is_done = true;
    }
}

KERNEL(test_and_test_and_set) {
    if (T != 0) return;
    do {
        while (*(volatile int *)work) __nanosleep(20);
    } while (atomicCAS(work, 0, 1));
    __threadfence();
    y[0] += sum_of_block(x);
    __threadfence();
    *(volatile int *)work = 0;
}

KERNEL(ticket_lock) {
    if (T % 16 != 0) return;
    volatile int *serving = work + 1;
    int ticket = atomicAdd(work, 1);
    while (*serving != ticket) {}
    __threadfence();
    for (int i = 0; i < 16; i++) y[0] += x[THREAD + i];
    __threadfence();
    *serving = ticket + 1;
}

KERNEL(lock_held_for_block) {
    if (T == 0) {
        while (atomicCAS(work, 0, 1)) {}
        __threadfence();
    }
    __syncthreads();
    if (T == 37) y[0] += sum_of_block(x);
    __syncthreads();
    if (T == 0) {
        __threadfence();
        atomicExch(work, 0);
    }
}

KERNEL(lock_in_shared) {
    __shared__ int busy, total;
    if (T == 0) busy = total = 0;
    __syncthreads();
    while (atomicCAS_block(&busy, 0, 1)) {}
    __threadfence_block();
    total += x[THREAD];
    __threadfence_block();
    atomicExch_block(&busy, 0);
    __syncthreads();
    if (T == 0) atomicAdd(y, total);
}

KERNEL(last_block_after_barrier) {
    __shared__ bool is_last;
    work[1 + THREAD] = x[THREAD];
    __syncthreads();
    if (T == 0) {
        __threadfence();
        is_last = atomicInc((unsigned *)work, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (!is_last) return;
    for (int i = T; i < COUNT; i += BLOCK) atomicAdd(y, work[1 + i]);
}

// Every thread fences for itself, and the last block clears the counter for the next launch.
KERNEL(last_block_after_fences) {
    __shared__ bool is_last;
    ((volatile int *)work)[1 + THREAD] = x[THREAD];
    __threadfence();
    __syncthreads();
    if (T == 0) {
        is_last = atomicAdd(work, 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (!is_last) return;
    for (int i = T; i < COUNT; i += BLOCK) atomicAdd(y, ((volatile int *)work)[1 + i]);
    if (T == 0) work[0] = 0;
}

// Only one thread takes the ticket, and the readers fence after the barrier that tells them of it.
KERNEL(last_block_with_fence_in_every_reader) {
    __shared__ bool is_last;
    work[1 + THREAD] = x[THREAD];
    __threadfence();
    __syncthreads();
    if (T == 0) is_last = atomicAdd(work, 1) == gridDim.x - 1;
    __syncthreads();
    if (!is_last) return;
    __threadfence();
    for (int i = T; i < COUNT; i += BLOCK) atomicAdd(y, work[1 + i]);
}

// The counter only grows, so the same one serves each round.
__device__ void grid_barrier(int *arrivals, int round)
{
    __syncthreads();
    if (T == 0) {
        __threadfence();
        atomicAdd(arrivals, 1);
        while (*(volatile int *)arrivals < round * gridDim.x) {}
        __threadfence();
    }
    __syncthreads();
}

KERNEL(tree_with_grid_barriers) {
    int *sums = work + 1, round = 0;
    sums[THREAD] = x[THREAD];
    for (int step = COUNT / 2; step > 0; step /= 2) {
        grid_barrier(work, ++round);
        if (THREAD < step) sums[THREAD] += sums[THREAD + step];
    }
    if (THREAD == 0) y[0] = sums[0];
}

// The reader gives up after each few polls, does something else and comes back.
KERNEL(bounded_polls) {
    if (T != 0) return;
    volatile int *ready = work;
    work[8 + blockIdx.x] = sum_of_block(x);
    __threadfence();
    ready[blockIdx.x] = 1;
    if (blockIdx.x != 1) return;
    for (unsigned pending = 15, block = 0; pending; block = (block + 1) % 4) {
        bool is_ready = false;
        for (int poll = 0; poll < 3 && !is_ready; poll++) is_ready = ready[block];
        if (!is_ready || !(pending >> block & 1)) continue;
        __threadfence();
        y[0] += work[8 + block];
        pending ^= 1 << block;
    }
}

// One lane polls, and a vote tells the others when to stop.
KERNEL(poll_through_vote) {
    if (T >= 32) return;
    volatile int *ready = work;
    if (T == 0) {
        work[8 + blockIdx.x] = sum_of_block(x);
        __threadfence();
        ready[blockIdx.x] = 1;
    }
    if (blockIdx.x != 0) return;
    while (__any_sync(~0u, T < 4 && !ready[T])) {}
    __threadfence();
    if (T < 4) atomicAdd(y, work[8 + T]);
}
