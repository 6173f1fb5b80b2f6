// Producers and consumers in one block, over a ring of stages. Each kernel leaves in y the sums of the columns of x,
// taken as ROWS rows of 32, in reverse and once for each block.
#include "../async.cuh"
#include "kernel.cuh"

constexpr int ROWS = COUNT / 32, STAGES = 3;

#define LANE (T % 32)
#define RESULT y[32 * blockIdx.x + LANE]

// Barriers 1 to 3 say that a stage is full, and 4 to 6 that it is empty.
KERNEL(named_barriers) {
    __shared__ int stages[STAGES][32];
    for (int row = 0; row < ROWS; row++) {
        int stage = row % STAGES;
        if (T < 32) {
            if (row >= STAGES) asm volatile("bar.sync %0, 64;" ::"r"(4 + stage) : "memory");
            stages[stage][LANE] = x[32 * row + LANE];
            asm volatile("bar.arrive %0, 64;" ::"r"(1 + stage) : "memory");
        } else {
            asm volatile("bar.sync %0, 64;" ::"r"(1 + stage) : "memory");
            RESULT += stages[stage][31 - LANE];
            if (row + STAGES < ROWS) asm volatile("bar.arrive %0, 64;" ::"r"(4 + stage) : "memory");
        }
    }
}

// The first warp fills each stage with `fill`, and one lane of the second releases it for its whole warp.
template <typename Fill>
__device__ void mbarrier_ring(int *y, const int *x, Fill fill)
{
    __shared__ int stages[STAGES][32];
    __shared__ Mbarrier full[STAGES], empty[STAGES];
    if (T < STAGES) {
        mbarrier_init(full + T, 32);
        mbarrier_init(empty + T, 1);
    }
    __syncthreads();
    for (int row = 0; row < ROWS; row++) {
        int stage = row % STAGES, parity = row / STAGES % 2;
        if (T < 32) {
            mbarrier_wait(empty + stage, parity ^ 1);
            fill(&stages[stage][LANE], x + 32 * row + LANE, full + stage);
        } else {
            mbarrier_wait(full + stage, parity);
            RESULT += stages[stage][31 - LANE];
            __syncwarp();
            if (LANE == 0) mbarrier_arrive(empty + stage);
        }
    }
}

KERNEL(mbarriers_and_stores) {
    mbarrier_ring(y, x, [](int *to, const int *from, Mbarrier *full) {
        *to = *from;
        mbarrier_arrive(full);
    });
}

KERNEL(mbarriers_and_copies) {
    mbarrier_ring(y, x, [](int *to, const int *from, Mbarrier *full) {
        copy_async(to, from);
        mbarrier_arrive_after_copies(full);
    });
}

// The main loop of a matrix product. One barrier both publishes this stage and frees the one before it.
KERNEL(copy_groups) {
    __shared__ int stages[STAGES][32];
    auto fetch = [&](int row) {
        if (row < ROWS && T < 32) copy_async(&stages[row % STAGES][T], x + 32 * row + T);
        commit_group();
    };
    for (int row = 0; row < STAGES - 1; row++) fetch(row);
    for (int row = 0; row < ROWS; row++) {
        wait_group<STAGES - 2>();
        __syncthreads();
        fetch(row + STAGES - 1);
        if (T >= 32) RESULT += stages[row % STAGES][31 - LANE];
    }
}

KERNEL(volatile_counters) {
    __shared__ int stages[STAGES][32];
    __shared__ volatile int produced, consumed;
    if (T == 0) produced = consumed = 0;
    __syncthreads();
    for (int row = 0; row < ROWS; row++) {
        if (T < 32) while (consumed + STAGES <= row) {}
        else while (produced <= row) {}
        __threadfence_block();
        if (T < 32) stages[row % STAGES][LANE] = x[32 * row + LANE];
        else RESULT += stages[row % STAGES][31 - LANE];
        __syncwarp();
        if (LANE != 0) continue;
        __threadfence_block();
        (T < 32 ? produced : consumed) = row + 1;
    }
}
