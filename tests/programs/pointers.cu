#include "scenario.h"

struct List {
    int *items, count;
};
__device__ int table[N];
__managed__ int managed_count = 3;

__global__ void by_value(List list) { list.items[threadIdx.x] = 1; }
__global__ void by_pointer(List *list) { list->items[threadIdx.x] = 1; }
__global__ void by_reference(int &value) { value = 1; }
__global__ void add_one(int *value) { atomicAdd(value, 1); }
__global__ void count_up() { atomicAdd(&managed_count, 1); }
__global__ void erased(int *out)
{
    int local[4] = {1, 2, 3, 4};
    local[threadIdx.x + 4] = 5;
    out[threadIdx.x] = 1;
}

SCENARIO(host_pointer_in_a_struct)
{
    std::vector<int> items(N);
    by_value<<<1, N>>>({items.data(), N});  //~ host-pointer
}

SCENARIO(shallow_copy)
{
    List list = {new int[N], N}, *on_device = device<List>(1);
    cudaMemcpy(on_device, &list, sizeof list, H2D);
    by_pointer<<<1, N>>>(on_device);  //~ host-pointer
}

SCENARIO(pointer_is_read_from_host_memory)
{
    List list = {device(), N};
    by_pointer<<<1, N>>>(&list);  //~ host-pointer out-of-bounds
}

__global__ void copy_count(List *list, int *to) { *to = list->count; }

SCENARIO(null_pointer_beside_a_host_pointer)
{
    List list = {};
    copy_count<<<1, 1>>>(&list, nullptr);  //~ host-pointer out-of-bounds
}

SCENARIO(reference_parameter)
{
    int value;
    by_reference<<<1, 1>>>(value);  //~ host-pointer
}

SCENARIO(variable_as_an_argument)
{
    ramp<<<1, N>>>(table);  //~ host-pointer
}

SCENARIO(bug_after_a_fault)
{
    int value;
    by_reference<<<1, 1>>>(value);  //~ host-pointer
    cudaDeviceSynchronize();
    ramp<<<0, N>>>(device());  //~ launch-failed
}

SCENARIO(bug_that_the_optimiser_erases)
{
    int *out = device();
    erased<<<1, 1>>>(out);  //~ out-of-bounds
    total(out, 1);
}

SCENARIO(device_pointer_on_the_host)
{
    int *on_device = device();
    ramp<<<1, N>>>(on_device);
    std::printf("%d\n", on_device[3]);  //~ device-pointer
}

SCENARIO(device_pointer_in_memcpy)
{
    int values[N];
    std::memcpy(values, device(), BYTES);  //~ device-pointer
}

SCENARIO(allocating_into_a_device_struct)
{
    List *on_device = device<List>(1);
    cudaMalloc(&on_device->items, BYTES);  //~ device-pointer
}

SCENARIO(device_pointer_to_free)
{
    free(device());  //~ invalid-free
}

SCENARIO(kernel_after_free)
{
    int *on_device = device();
    cudaFree(on_device);
    ramp<<<1, N>>>(on_device);  //~ use-after-free
}

SCENARIO(managed_after_free)
{
    int *values;
    cudaMallocManaged(&values, BYTES);
    cudaFree(values);
    values[0] = 1;  //~ use-after-free
}

SCENARIO(managed_without_sizeof)
{
    int *values;
    cudaMallocManaged(&values, N);
    for (int i = 0; i < N; i++) values[i] = i;  //~ out-of-bounds
}

SCENARIO(host_overruns_its_own_array)
{
    int *values = new int[N];
    for (int i = 0; i <= N; i++) values[i] = i;  //~ out-of-bounds
}

SCENARIO(host_frees_twice)
{
    void *volatile values = malloc(BYTES);
    free(values);
    free(values);  //~ invalid-free
}

SCENARIO(managed_counter_is_not_zeroed)
{
    int *count;
    cudaMallocManaged(&count, sizeof *count);
    add_one<<<1, N>>>(count);  //~ uninitialized-read
    cudaDeviceSynchronize();
    std::printf("%d\n", *count);
}

SCENARIO(managed_tail_is_read)
{
    int *values, sum = 0;
    cudaMallocManaged(&values, BYTES);
    ramp<<<1, N / 2>>>(values);
    cudaDeviceSynchronize();
    for (int i = 0; i < N; i++) sum += values[i];  //~ uninitialized-read
}

SCENARIO(managed_memory_works)
{
    List *list;
    cudaMallocManaged(&list, sizeof *list);
    cudaMallocManaged(&list->items, BYTES);
    std::fread(list->items, 1, BYTES, std::fopen("/dev/zero", "r"));
    for (int i = 1; i < N; i++) list->items[i] = list->items[i - 1] + 1;
    by_pointer<<<1, 2>>>(list);
    add_one<<<1, N>>>(list->items + N - 1);
    count_up<<<1, N>>>();
    cudaDeviceSynchronize();
    REQUIRE(list->items[0] == 1 && list->items[2] == 2 && list->items[N - 1] == 2 * N - 1 && managed_count == N + 3);
}

SCENARIO(registered_memory_works)
{
    std::vector<int> values(N + 1);
    cudaHostRegister(&values[1], BYTES, cudaHostRegisterMapped);
    ramp<<<1, N>>>(&values[1]);
    cudaDeviceSynchronize();
    REQUIRE(values[0] == 0 && values[N] == N - 1);
    cudaHostUnregister(&values[1]);
}

SCENARIO(sizeof_twice)
{
    int *values;
    cudaMalloc(&values, BYTES * sizeof(int));  //~ oversized-allocation?
    ramp<<<1, N>>>(values);
    total(values);
}

SCENARIO(spare_capacity)
{
    int *values, *managed;
    cudaMalloc(&values, 3 * N * sizeof(int));
    cudaMallocManaged(&managed, 4 * N * sizeof(int));
    for (int i = 0; i < 4 * N; i++) managed[i] = i;
    ramp<<<1, N>>>(values);
    ramp<<<1, N>>>(managed);
    REQUIRE(total(values) == total(managed));
}

SCENARIO(leak_in_a_loop)
{
    int *values;
    for (int round = 0; round < 3; round++) cudaMalloc(&values, BYTES);  //~ leak?
}

SCENARIO(negative_size)
{
    int *values, count = -1;
    cudaMalloc(&values, count * sizeof(int));  //~ api-error
}

SCENARIO(stack_overflow)
{  //~ crash
    volatile float large[50'000'000];
    large[0] = 1;
}

__global__ void accumulate(int *out, int count)
{
    int sum, maybe;
    if (count > 0) maybe = 1;
    for (int i = 0; i < count; i++) sum += maybe;
    *out = count > 1 ? sum : maybe;
}

SCENARIO(variable_has_no_value)
{
    int *out = device(1);
    accumulate<<<1, 1>>>(out, 2);  //~ uninitialized-read
    std::printf("%g\n", total(out, 1));
}

SCENARIO(variable_without_a_value_is_not_used)
{
    int *out = device(1);
    accumulate<<<1, 1>>>(out, 1);
    REQUIRE(total(out, 1) == 1);
}

SCENARIO(result_is_read_after_unregistering)
{
    std::vector<int> values(N);
    cudaHostRegister(values.data(), BYTES, cudaHostRegisterMapped);
    ramp<<<1, N>>>(values.data());
    cudaHostUnregister(values.data());
    REQUIRE(values[5] == 5);
}
