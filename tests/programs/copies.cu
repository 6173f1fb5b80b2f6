#include "scenario.h"

struct Padded {
    char flag;
    double value;
};
__device__ int counter;
int global_results[N];

__global__ void twice(int *values) { values[threadIdx.x] *= 2; }
__global__ void fill_padded(Padded *out) { out[threadIdx.x] = {'x', 1.5}; }
__global__ void copy_over(int *out, const int *in) { out[threadIdx.x] = in[threadIdx.x]; }
__global__ void say() { printf("hello\n"); }

SCENARIO(address_of_pointer)
{
    int *values = new int[N](), *on_device = device();
    cudaMemcpy(on_device, &values, BYTES, H2D);  //~ host-overrun
}

SCENARIO(address_of_vector)
{
    std::vector<int> values(N);
    cudaMemcpy(device(), &values, BYTES, H2D);  //~ host-overrun
}

SCENARIO(short_heap_block)
{
    int *values = (int *)malloc(N), *on_device = device();
    ramp<<<1, N>>>(on_device);
    cudaMemcpy(values, on_device, BYTES, D2H);  //~ host-overrun
    free(values);
}

SCENARIO(past_a_global)
{
    cudaMemcpy(device(), global_results + 1, BYTES, H2D);  //~ host-overrun
}

SCENARIO(from_freed_host_memory)
{
    int *values = new int[N]();
    delete[] values;
    cudaMemcpy(device(), values, BYTES, H2D);  //~ use-after-free
}

SCENARIO(past_a_device_block)
{
    std::vector<int> values(2 * N);
    int *on_device = device();
    cudaMemcpy(on_device, values.data(), 2 * BYTES, H2D);  //~ api-error
    twice<<<1, N>>>(on_device);
    total(on_device);
}

SCENARIO(reversed_direction)
{
    int values[N], *on_device = device();
    ramp<<<1, N>>>(on_device);
    cudaMemcpy(values, on_device, BYTES, H2D);  //~ copy-direction
}

SCENARIO(swapped_with_pinned_memory)
{
    int *pinned, *on_device = device();
    cudaMallocHost(&pinned, BYTES);
    cudaMemset(on_device, 0, BYTES);
    cudaMemcpy(pinned, on_device, BYTES, H2D);  //~ copy-direction
}

SCENARIO(variable_as_a_pointer)
{
    int value;
    cudaMemcpy(&value, &counter, sizeof value, D2H);  //~ copy-direction
}

SCENARIO(address_as_a_symbol)
{
    int value = 1;
    cudaMemcpyToSymbol(&counter, &value, sizeof value);  //~ api-error
}

SCENARIO(never_copied_back)
{
    int values[N] = {}, *on_device = device();
    cudaMemcpy(on_device, values, BYTES, H2D);
    for (int round = 0; round < 3; round++) twice<<<1, N>>>(on_device);  //~ lost-result?
}

SCENARIO(overwritten_by_the_copy_back)
{
    int values[N] = {}, *on_device = device();
    ramp<<<1, N>>>(on_device);  //~ lost-result?
    cudaMemcpy(on_device, values, BYTES, H2D);
}

SCENARIO(only_the_end_of_a_chain_is_lost)
{
    int *first = device(), *second = device();
    ramp<<<1, N>>>(first);
    copy_over<<<1, N>>>(second, first);  //~ lost-result?
}

SCENARIO(count_for_bytes_on_the_way_back)
{
    int values[N], *on_device = device();
    ramp<<<1, N>>>(on_device);
    cudaMemcpy(values, on_device, N, D2H);  //~ lost-result?
}

SCENARIO(printing_without_waiting)
{
    say<<<1, 1>>>();  //~ lost-result?
    std::exit(0);
}

SCENARIO(unwritten_tail_is_read)
{
    int values[N], *on_device = device();
    ramp<<<1, N - 1>>>(on_device);
    cudaMemcpy(values, on_device, BYTES, D2H);  //~ uninitialized-read
    std::printf("%d\n", values[N - 1]);
}

SCENARIO(unwritten_scalar_is_read)
{
    int value, *on_device = device(1);
    cudaMemcpy(&value, on_device, sizeof value, D2H);  //~ uninitialized-read
    std::printf("%d\n", value);
}

SCENARIO(unwritten_tail_is_saved)
{
    int values[N], *on_device = device();
    ramp<<<1, N / 2>>>(on_device);
    cudaMemcpy(values, on_device, BYTES, D2H);  //~ uninitialized-read
    std::fwrite(values, 1, BYTES, std::fopen("/dev/null", "w"));
}

SCENARIO(unwritten_tail_in_a_global)
{
    int *on_device = device();
    ramp<<<1, N / 2>>>(on_device);
    cudaMemcpy(global_results, on_device, BYTES, D2H);  //~ uninitialized-read?
    std::printf("%d\n", global_results[N - 1]);
}

SCENARIO(unwritten_tail_is_left_alone)
{
    int values[N], *on_device = device();
    ramp<<<1, 5>>>(on_device);
    cudaMemcpy(values, on_device, BYTES, D2H);
    for (int i = 0; i < 5; i++) REQUIRE(values[i] == i);
}

SCENARIO(unwritten_tail_is_patched)
{
    int values[N], *on_device = device();
    ramp<<<1, N - 1>>>(on_device);
    cudaMemcpy(values, on_device, BYTES, D2H);
    values[N - 1] = 0;
    for (int i = 0; i < N; i++) REQUIRE(values[i] == i % (N - 1));
}

SCENARIO(padding_is_no_value)
{
    Padded values[N], *on_device = device<Padded>();
    fill_padded<<<1, N>>>(on_device);
    cudaMemcpy(values, on_device, sizeof values, D2H);
    std::vector<Padded> copies(values, values + N);
    for (Padded each : values) REQUIRE(each.flag == 'x' && each.value == 1.5);
}

SCENARIO(benchmark_reads_its_last_result)
{
    int *on_device = device();
    for (int round = 0; round < 100; round++) ramp<<<1, N>>>(on_device);
    REQUIRE(total(on_device) == N * (N - 1) / 2);
}

SCENARIO(repeated_launches_see_each_change)
{
    int values[N] = {1}, *in = device(), *out = device();
    for (int round = 0; round < 6; round++) {
        values[1] = round / 2;
        cudaMemcpy(in, values, BYTES, H2D);
        if (round == 3) cudaMemset(out, 0, BYTES);
        copy_over<<<1, N>>>(out, in);
        REQUIRE(total(out) == 1 + round / 2);
    }
    for (int round = 0; round < 3; round++) twice<<<1, N>>>(out);
    REQUIRE(total(out) == 24);
}

__global__ void add_indexed(int *out, const int *in, const int *index) { out[threadIdx.x] += in[*index]; }

// Each round starts as the one before did, until its input, its index or its output's first value changes.
SCENARIO(repeated_rounds_see_each_change)
{
    int values[N] = {1, 10}, *in = device(), *out = device(), *index = pinned();
    for (int round = 0; round < 16; round++) {
        values[0] = round < 4 ? 1 : 2, *index = round >= 8;
        cudaMemcpy(in, values, BYTES, H2D);
        round < 12 ? (void)cudaMemset(out, 0, BYTES) : ramp<<<1, N>>>(out);
        add_indexed<<<1, N>>>(out, in, index);
        REQUIRE(total(out) == N * values[*index] + (round < 12 ? 0 : N * (N - 1) / 2));
    }
}

SCENARIO(repeated_round_on_unwritten_memory)
{
    int *index = pinned(), *in = device(), *out = device(), *unwritten = device();
    for (int round = 0; round < 5; round++) {
        cudaMemset(out, 0, BYTES);
        round < 4 ? cudaMemset(in, 0, BYTES) : cudaMemcpy(in, unwritten, BYTES, D2D);
        add_indexed<<<1, N>>>(out, in, index);  //~ uninitialized-read
        REQUIRE(total(out) == 0);
    }
}

SCENARIO(memset_of_one)
{
    int *on_device = device();
    cudaMemset(on_device, 1, BYTES);  //~ memset-value?
    twice<<<1, N>>>(on_device);
    total(on_device);
}

SCENARIO(memset_of_a_fraction)
{
    cudaMemset(device<float>(), 0.5f, BYTES);  //~ memset-value?
}

SCENARIO(memset_beyond_a_byte)
{
    cudaMemset(device(), 1000, BYTES);  //~ memset-value?
}

SCENARIO(memsets_that_are_meant)
{
    cudaMemset(device<char>(), 1, N * sizeof(char));
    int *on_device = device();
    cudaMemset(on_device, -1, N * sizeof(int));
    cudaMemset(on_device, 0x3f, N * sizeof(int));
    cudaMemset(on_device, 0xAB, N * sizeof(int));
}

SCENARIO(several_independent_bugs)
{
    int values[N / 2] = {}, *on_device = device();
    cudaMemcpy(on_device, values, BYTES, H2D);  //~ host-overrun
    twice<<<1, 2000>>>(on_device);              //~ launch-failed
    cudaFree(values);                           //~ invalid-free
}

SCENARIO(memset_with_its_arguments_exchanged)
{
    cudaMemset(device(), BYTES, 0);  //~ memset-value?
}

SCENARIO(one_row_of_several_is_checked)
{
    int *rows[3];
    for (auto &row : rows) ramp<<<1, N>>>(row = device());
    total(rows[1]);
    for (int *row : rows) cudaFree(row);
}
