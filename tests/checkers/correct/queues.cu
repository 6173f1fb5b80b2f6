// Work queues, compaction and look-back scans, in which the order of the threads decides who does what.
#include "kernel.cuh"

// Each of these leaves 2 * x in y.

KERNEL(tiles_claimed_by_blocks) {
    __shared__ int tile;
    while (true) {
        if (T == 0) tile = atomicAdd(work, 1);
        __syncthreads();
        int at = 32 * tile + T;
        __syncthreads();
        if (at - int(T) >= COUNT) return;
        if (T < 32) y[at] = 2 * x[at];
    }
}

KERNEL(items_claimed_by_threads) {
    for (int at; (at = atomicAdd(work, 1)) < COUNT;) y[at] = 2 * x[at];
}

// Even blocks push and odd blocks pop. Each slot has its own flag.
KERNEL(queue_between_blocks) {
    int *head = work, *tail = work + 1, *items = work + 2;
    volatile int *is_full = items + COUNT;
    for (int i = 0; i < 2; i++) {
        if (blockIdx.x % 2 == 0) {
            int slot = atomicAdd(tail, 1);
            items[slot] = THREAD + i * BLOCK;
            __threadfence();
            is_full[slot] = 1;
        } else {
            int slot = atomicAdd(head, 1);
            while (!is_full[slot]) {}
            __threadfence();
            y[items[slot]] = 2 * x[items[slot]];
        }
    }
}

// The first thread to claim a slot of the table owns it.
KERNEL(hash_table) {
    unsigned slot = x[THREAD];
    while (atomicCAS(work + slot % 512, 0, 1 + THREAD) != 0) slot += 7;
    work[512 + slot % 512] = x[THREAD];
    y[THREAD] = x[THREAD] + work[512 + slot % 512];
}

// Each of these gathers what is no multiple of 4 in `work`, in any order, and leaves the count in y[0].

KERNEL(compaction_by_threads) { if (x[THREAD] % 4) work[atomicAdd(y, 1)] = x[THREAD]; }

KERNEL(compaction_by_warps) {
    unsigned keepers = __ballot_sync(~0u, x[THREAD] % 4), lane = T % 32;
    int first = lane == 0 ? atomicAdd(y, __popc(keepers)) : 0;
    first = __shfl_sync(~0u, first, 0);
    if (x[THREAD] % 4) work[first + __popc(keepers & ((1u << lane) - 1))] = x[THREAD];
}

KERNEL(compaction_by_blocks) {
    __shared__ int kept[BLOCK], count, first;
    if (T == 0) count = 0;
    __syncthreads();
    if (x[THREAD] % 4) kept[atomicAdd(&count, 1)] = x[THREAD];
    __syncthreads();
    if (T == 0) first = atomicAdd(y, count);
    __syncthreads();
    if (T < count) work[first + T] = kept[T];
}

// Each of these leaves the inclusive prefix sum of x in y. A block takes its tile by ticket, so it waits only for
// blocks that have started.

enum Status { EMPTY, AGGREGATE, PREFIX };

template <typename LookBack>
__device__ void scan(int *y, const int *x, int *tickets, LookBack look_back)
{
    __shared__ int tile, before;
    if (T == 0) tile = atomicAdd(tickets, 1);
    __syncthreads();
    int sum = 0;
    for (int i = 0; i <= T; i++) sum += x[tile * BLOCK + i];
    if (T == BLOCK - 1) before = look_back(tile, sum);
    __syncthreads();
    y[tile * BLOCK + T] = before + sum;
}

KERNEL(look_back_with_flags) {
    volatile int *status = work + 8;
    int *aggregates = work + 16, *prefixes = work + 24;
    scan(y, x, work, [=](int tile, int sum) {
        aggregates[tile] = sum;
        __threadfence();
        status[tile] = AGGREGATE;
        int before = 0, seen = EMPTY;
        for (int other = tile - 1; other >= 0 && seen != PREFIX; other--) {
            while ((seen = status[other]) == EMPTY) {}
            __threadfence();
            before += seen == PREFIX ? prefixes[other] : aggregates[other];
        }
        prefixes[tile] = before + sum;
        __threadfence();
        status[tile] = PREFIX;
        return before;
    });
}

// The status and the value share a word, so no fence is needed.
KERNEL(look_back_with_packed_words) {
    volatile int *words = work + 8;
    scan(y, x, work, [=](int tile, int sum) {
        words[tile] = 4 * sum + AGGREGATE;
        int before = 0, word = EMPTY;
        for (int other = tile - 1; other >= 0 && word % 4 != PREFIX; other--) {
            do word = words[other]; while (word % 4 == EMPTY);
            before += word / 4;
        }
        words[tile] = 4 * (before + sum) + PREFIX;
        return before;
    });
}
