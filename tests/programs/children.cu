// Races under dynamic parallelism, each beside the nearest program that has none.
#include "scenario.h"

#define SIGNATURE(name) __global__ void name(int *data, int *out)

static double run(void (*kernel)(int *, int *), int blocks, int threads)
{
    int *data = device(4 * N), *out = device(4 * N);
    cudaMemset(data, 0, 4 * BYTES), cudaMemset(out, 0, 4 * BYTES);
    kernel<<<blocks, threads>>>(data, out);
    return total(data, 4 * N) + total(out, 4 * N);
}

__global__ void bump(int *data) { data[threadIdx.x] += 1; }
__global__ void take(const int *data, int *out) { out[threadIdx.x] = data[threadIdx.x]; }
__global__ void count(int *data) { atomicAdd(data, 1); }
__global__ void put(int *data, int value) { *data = value; }
__global__ void hand_down(int *data) { bump<<<1, N>>>(data); }

__device__ cudaStream_t new_stream()
{
    cudaStream_t made;
    return cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), made;
}

KERNEL_SCENARIO(parent_reads_its_childs_result, run(kernel, 1, 1))
{
    bump<<<1, N>>>(data);
    *out = data[5];  //~ stream-race
}

KERNEL_SCENARIO(parent_reads_before_the_launch, run(kernel, 1, 1))
{
    *out = data[5];
    bump<<<1, N>>>(data);
}

KERNEL_SCENARIO(parent_reads_its_grandchilds_result, run(kernel, 1, 1))
{
    hand_down<<<1, 1>>>(data);
    *out = data[5];  //~ stream-race
}

KERNEL_SCENARIO(tail_launch_reads_the_result, REQUIRE(run(kernel, 1, 1) == 2 * N + 2))
{
    take<<<1, N, 0, cudaStreamTailLaunch>>>(data, out);
    hand_down<<<1, 1>>>(data);
    data[N] = 1, out[N] = 1;
}

KERNEL_SCENARIO(launch_without_a_barrier, run(kernel, 1, N))
{
    data[threadIdx.x] = threadIdx.x + 1;  //~ stream-race
    if (threadIdx.x == 0) take<<<1, N>>>(data, out);
}

KERNEL_SCENARIO(launch_after_a_barrier, run(kernel, 1, N))
{
    data[threadIdx.x] = threadIdx.x + 1;
    __syncthreads();
    if (threadIdx.x == 0) take<<<1, N>>>(data, out);
}

KERNEL_SCENARIO(barrier_does_not_reach_another_block, run(kernel, 2, N))
{
    data[blockIdx.x * N + threadIdx.x] = 1;  //~ stream-race
    __syncthreads();
    if (blockIdx.x == 1 && threadIdx.x == 0) take<<<1, 2 * N>>>(data, out);
}

KERNEL_SCENARIO(last_block_launches, run(kernel, 3, 1))
{
    data[blockIdx.x] = 1;
    __threadfence();
    if (atomicAdd(data + 3, 1) != 2) return;
    __threadfence();
    take<<<1, 4>>>(data, out);
}

KERNEL_SCENARIO(last_block_launches_without_fences, run(kernel, 3, 1))
{
    data[blockIdx.x] = 1;  //~ stream-race
    if (atomicAdd(data + 3, 1) == 2) take<<<1, 4>>>(data, out);
}

KERNEL_SCENARIO(child_reads_a_total_that_is_still_growing, run(kernel, 3, 1))
{
    atomicAdd(data, 1);  //~ stream-race
    if (blockIdx.x == 2) take<<<1, 1>>>(data, out);
}

KERNEL_SCENARIO(children_of_two_blocks_meet, run(kernel, 2, 1))
{
    bump<<<1, N>>>(data);  //~ stream-race
}

KERNEL_SCENARIO(children_of_two_blocks_keep_apart, run(kernel, 2, 1)) { bump<<<1, N>>>(data + blockIdx.x * N); }
KERNEL_SCENARIO(children_of_one_block_share_its_stream, run(kernel, 1, N)) { hand_down<<<1, 1>>>(data); }
KERNEL_SCENARIO(children_meet_in_an_atomic, run(kernel, 4, 1)) { atomicAdd(data, 1), count<<<1, N>>>(data); }

KERNEL_SCENARIO(children_store_one_value, run(kernel, 2, 1))
{
    put<<<1, 1>>>(data, 1);  //~ same-value-race?
}

KERNEL_SCENARIO(children_store_two_values, run(kernel, 2, 1))
{
    put<<<1, 1>>>(data, 1 + blockIdx.x);  //~ stream-race
}

KERNEL_SCENARIO(children_are_fired_and_forgotten, run(kernel, 1, 1))
{
    hand_down<<<1, 1, 0, cudaStreamFireAndForget>>>(data);
    take<<<1, N, 0, cudaStreamFireAndForget>>>(data, out);  //~ stream-race
}

KERNEL_SCENARIO(streams_are_joined_by_an_event, run(kernel, 1, 1))
{
    cudaStream_t first = new_stream(), second = new_stream();
    cudaEvent_t done;
    cudaEventCreateWithFlags(&done, cudaEventDisableTiming);
    bump<<<1, N, 0, first>>>(data);
    cudaEventRecord(done, first), cudaStreamWaitEvent(second, done, 0);
    take<<<1, N, 0, second>>>(data, out);
}

KERNEL_SCENARIO(event_is_recorded_too_early, run(kernel, 1, 1))
{
    cudaStream_t first = new_stream(), second = new_stream();
    cudaEvent_t done;
    cudaEventCreateWithFlags(&done, cudaEventDisableTiming);
    cudaEventRecord(done, first), cudaStreamWaitEvent(second, done, 0);
    bump<<<1, N, 0, first>>>(data);
    take<<<1, N, 0, second>>>(data, out);  //~ stream-race
}

__global__ void count_down(int *data, int left)
{
    if (left > 0) count_down<<<1, 1, 0, cudaStreamTailLaunch>>>(data, left - 1);
    *data += 1;
}

KERNEL_SCENARIO(loop_of_tail_launches, REQUIRE(run(kernel, 1, 1) == 100)) { count_down<<<1, 1>>>(data, 99); }
