#include <cooperative_groups.h>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include "scenario.h"

struct Square {
    __device__ int operator()(int value) const { return value * value; }
};

__global__ void neighbours(int *values, int *out)
{
    auto grid = cooperative_groups::this_grid();
    int rank = grid.thread_rank();
    values[rank] = rank;
    grid.sync();
    out[rank] = values[grid.size() - 1 - rank];
}

// Each value stays live until the end, which takes more registers than 1,024 threads can have.
__global__ void hungry(volatile float *values)
{
    float kept[100];
#pragma unroll
    for (int i = 0; i < 100; i++) kept[i] = values[i];
#pragma unroll
    for (int i = 0; i < 100; i++) values[i] = kept[99 - i];
}

__global__ void allocate(int *failures, size_t bytes)
{
    void *block = malloc(bytes);
    *failures = block == nullptr;
    free(block);
}

__global__ void delay(long long cycles)
{
    for (long long start = clock64(); clock64() - start < cycles;) {}
}

SCENARIO(delay_loop_is_soon_over)
{
    delay<<<1, 1>>>(20'000'000'000);
}

SCENARIO(thrust_algorithms)
{
    constexpr int n = 5000;
    thrust::device_vector<int> values(n), sums(n);
    thrust::fill(sums.begin(), sums.end(), 2);
    REQUIRE(thrust::reduce(sums.begin(), sums.end()) == 2 * n);
    thrust::sequence(values.begin(), values.end(), n / 2, -1);
    thrust::transform(values.begin(), values.end(), values.begin(), Square());
    thrust::sort(values.begin(), values.end());
    thrust::inclusive_scan(values.begin(), values.begin() + 5, sums.begin());
    thrust::host_vector<int> sorted = values;
    REQUIRE(sorted[0] == 0 && sorted[n - 1] == n * n / 4 && sums[4] == 10 && sums[5] == 2);
}

SCENARIO(thrust_leaves_its_own_values_unset)
{
    thrust::device_vector<int> keys = std::vector<int>{1, 3, 3, 3, 2, 2, 1}, unique(7), sums(7);
    thrust::reduce_by_key(keys.begin(), keys.end(), keys.begin(), unique.begin(), sums.begin());
    REQUIRE(sums[1] == 9 && unique[2] == 2);
}

SCENARIO(thrust_on_a_raw_device_pointer)
{
    int *values = device();
    ramp<<<1, N>>>(values);
    thrust::reduce(values, values + N);  //~ device-pointer
}

SCENARIO(grid_synchronises)
{
    int *values = device(), *out = device();
    void *arguments[] = {&values, &out};
    cudaLaunchCooperativeKernel((void *)neighbours, 2, N / 2, arguments);
    REQUIRE(total(out, 1) == N - 1);
}

SCENARIO(too_many_registers)
{
    hungry<<<1, 1024>>>(device<float>(100));  //~ launch-failed
}

SCENARIO(heap_has_its_limit)
{
    int *failures = device(1);
    cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20);
    allocate<<<1, 1>>>(failures, 20 << 20);
    REQUIRE(total(failures, 1) == 0);
    allocate<<<1, 1>>>(failures, 40 << 20);
    REQUIRE(total(failures, 1) == 1);
}
