// Blocks that share memory, and launches that overlap. Each bug stands beside the correct code most like it.
#include <cooperative_groups.h>

#include "../../kernels/detail/tensor_cores.cuh"
#include "scenario.h"

// The thread's element of a shared array, in its own block and in the other one of its pair.
__device__ int &own()
{
    __shared__ int values[N];
    return values[threadIdx.x];
}
__device__ int &other() { return *cooperative_groups::this_cluster().map_shared_rank(&own(), 1 - blockIdx.x % 2); }

static double run(void (*kernel)(int *))
{
    int *out = device(4 * N);
    cudaMemset(out, 0, 4 * BYTES);
    kernel<<<4, N>>>(out);
    return total(out, 4 * N);
}

#define SIGNATURE(name) __global__ void __cluster_dims__(2) name(int *out)
#define RESULT out[blockIdx.x * N + threadIdx.x]

KERNEL_SCENARIO(exchange, REQUIRE(run(kernel) == 8 * N))
{
    sync_cluster();
    other() = 2;
    sync_cluster();
    RESULT = own();
}

KERNEL_SCENARIO(write_to_a_block_that_has_not_started, run(kernel))
{
    other() = 2;  //~ shared-race
    sync_cluster();
    RESULT = own();
}

KERNEL_SCENARIO(block_barrier_in_a_cluster, run(kernel))
{
    own() = 0;
    sync_cluster();
    other() = 2;  //~ shared-race
    __syncthreads();
    RESULT = own();  //~ shared-race
    sync_cluster();
}

KERNEL_SCENARIO(relaxed_arrive_orders_no_write, run(kernel))
{
    own() = 0;
    sync_cluster();
    other() = 2;  //~ shared-race
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
    RESULT = own();  //~ shared-race
    sync_cluster();
}

__device__ Mbarrier *barrier_for_a_block()
{
    __shared__ Mbarrier barrier;
    if (threadIdx.x == 0) mbarrier_init(&barrier, N);
    sync_cluster();
    return &barrier;
}

// An arrive of block scope hands a stage back, as in CUTLASS. It publishes no write to another block.
KERNEL_SCENARIO(arrive_of_block_scope_after_reads, REQUIRE(run(kernel) == 4 * N))
{
    own() = 1;
    Mbarrier *barrier = barrier_for_a_block();
    RESULT = other();
    mbarrier_arrive_at(barrier, 1 - blockIdx.x % 2);
    mbarrier_wait(barrier, 0);
    own() = 2;
    sync_cluster();
}

KERNEL_SCENARIO(arrive_of_block_scope_after_writes, run(kernel))
{
    own() = 1;
    Mbarrier *barrier = barrier_for_a_block();
    other() = 2;  //~ shared-race
    mbarrier_arrive_at(barrier, 1 - blockIdx.x % 2);
    mbarrier_wait(barrier, 0);
    RESULT = own();  //~ shared-race
    sync_cluster();
}

KERNEL_SCENARIO(only_the_arrive_has_the_clusters_scope, run(kernel))
{
    own() = 1;
    Mbarrier *barrier = barrier_for_a_block();
    other() = 2;  //~ shared-race?
    asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; mbarrier.arrive.release.cluster.shared::cluster.b64 _, [there]; }" ::"r"(shared_address(barrier)), "r"(1 - blockIdx.x % 2) : "memory");
    mbarrier_wait(barrier, 0);
    RESULT = own();  //~ shared-race?
    sync_cluster();
}

KERNEL_SCENARIO(cluster_barrier_orders_no_other_cluster, run(kernel))
{
    RESULT = 1;  //~ global-race
    sync_cluster();
    if (blockIdx.x == 0) RESULT += out[2 * N + threadIdx.x];  //~ global-race
}

template <typename... Given> void launch_early(void (*kernel)(Given...), Given... given)
{
    cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {dim3(1), dim3(N), 0, nullptr, &overlap, 1};
    cudaLaunchKernelEx(&config, kernel, given...);
}

__global__ void produce(int *out)
{
    cudaTriggerProgrammaticLaunchCompletion();
    out[threadIdx.x] = 1;
}

__global__ void wait_and_trigger()
{
    cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
}

__global__ void trigger_and_wait()
{
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
}

__global__ void pass_on(int *out, int *in) { out[threadIdx.x] = in[threadIdx.x]; }

SCENARIO(early_read_behind_a_kernel_that_has_waited)
{
    int *in = device(), *out = device();
    produce<<<1, N>>>(in);
    launch_early(wait_and_trigger);
    launch_early(pass_on, out, in);
    REQUIRE(total(out) == N);
}

__global__ void read_early(int *out, int *in);

SCENARIO(early_read_behind_a_kernel_that_has_not)
{
    int *in = device(), *out = device();
    produce<<<1, N>>>(in);
    launch_early(trigger_and_wait);
    launch_early(read_early, out, in);
    total(out);
}

__global__ void read_early(int *out, int *in) { out[threadIdx.x] = in[threadIdx.x]; }  //~ stream-race
