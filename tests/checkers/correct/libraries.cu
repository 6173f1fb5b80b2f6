// The synchronisation of libcu++ and cooperative groups. Each kernel leaves the sum of x in y[0].
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>

#include "kernel.cuh"

#pragma nv_diag_suppress static_var_with_dynamic_init

using Word = cuda::atomic_ref<int, cuda::thread_scope_device>;
constexpr int ROWS = 4, STAGES = 2;

KERNEL(ticket_lock) {
    if (T % 16 != 0) return;
    int ticket = Word(work[0]).fetch_add(1, cuda::memory_order_relaxed);
    while (Word(work[1]).load(cuda::memory_order_acquire) != ticket) {}
    for (int i = 0; i < 16; i++) y[0] += x[THREAD + i];
    Word(work[1]).store(ticket + 1, cuda::memory_order_release);
}

KERNEL(last_thread) {
    work[1 + THREAD] = x[THREAD];
    if (Word(work[0]).fetch_add(1, cuda::memory_order_acq_rel) != COUNT - 1) return;
    for (int i = 0; i < COUNT; i++) y[0] += work[1 + i];
}

KERNEL(fences_around_relaxed_atomics) {
    work[1 + THREAD] = x[THREAD];
    cuda::atomic_thread_fence(cuda::memory_order_release, cuda::thread_scope_device);
    if (Word(work[0]).fetch_add(1, cuda::memory_order_relaxed) != COUNT - 1) return;
    cuda::atomic_thread_fence(cuda::memory_order_acquire, cuda::thread_scope_device);
    for (int i = 0; i < COUNT; i++) y[0] += work[1 + i];
}

KERNEL(split_barrier) {
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ int tile[BLOCK];
    if (T == 0) init(&barrier, BLOCK);
    __syncthreads();
    tile[T] = x[THREAD];
    auto token = barrier.arrive();
    work[THREAD] = 1;
    barrier.wait(static_cast<decltype(token) &&>(token));
    int other = tile[63 - T];
    barrier.arrive_and_wait();
    tile[T] = other;
    atomicAdd(y, tile[T]);
}

// The first warp only produces, and the second only consumes.
KERNEL(pipeline_with_roles) {
    __shared__ int stages[STAGES][BLOCK / ROWS];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, STAGES> state;
    auto role = T < 32 ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer;
    auto pipeline = cuda::make_pipeline(cooperative_groups::this_thread_block(), &state, role);
    for (int row = 0; row < ROWS; row++) {
        int *stage = stages[row % STAGES];
        if (T < 32) {
            pipeline.producer_acquire();
            if (T < 16) cuda::memcpy_async(stage + T, x + THREAD + 16 * row, sizeof(int), pipeline);
            pipeline.producer_commit();
        } else {
            pipeline.consumer_wait();
            if (T < 48) atomicAdd(y, stage[47 - T]);
            pipeline.consumer_release();
        }
    }
}

KERNEL(pipeline_of_one_thread) {
    __shared__ int stages[STAGES][BLOCK / ROWS];
    if (T >= 16) return;
    auto pipeline = cuda::make_pipeline();
    for (int row = 0, fetched = 0; row < ROWS; row++) {
        for (; fetched < ROWS && fetched < row + STAGES; fetched++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(&stages[fetched % STAGES][T], x + THREAD + 16 * fetched, sizeof(int), pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        atomicAdd(y, stages[row % STAGES][T]);
        pipeline.consumer_release();
    }
}

// Every thread both produces and consumes.
KERNEL(pipeline_of_block) {
    __shared__ __align__(16) int stages[STAGES][BLOCK / ROWS];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, STAGES> state;
    auto block = cooperative_groups::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    for (int row = 0, fetched = 0; row < ROWS; row++) {
        for (; fetched < ROWS && fetched < row + STAGES; fetched++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, stages[fetched % STAGES], x + BLOCK * blockIdx.x + 16 * fetched, sizeof stages[0], pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        if (T >= 48) atomicAdd(y, stages[row % STAGES][63 - T]);
        pipeline.consumer_release();
    }
}

// A tile of two warps synchronises through atomics in shared memory, and hands their results on by shuffles.
KERNEL(tile_of_two_warps) {
    namespace cg = cooperative_groups;
    auto tile = cg::tiled_partition<64>(cg::this_thread_block());
    int sum = cg::reduce(tile, x[THREAD], cg::plus<int>());
    bool is_last = cg::inclusive_scan(tile, x[THREAD]) == sum;
    if (tile.any(is_last) && is_last) atomicAdd(y, sum);
}
