#include <thread>

#include "scenario.h"

__global__ void copy_over(int *out, const int *in) { out[threadIdx.x] = in[threadIdx.x]; }
__global__ void alternate(int *out, int parity) { out[2 * threadIdx.x + parity] = 1; }
__global__ void tally(int *count) { atomicAdd(count, 1); }

SCENARIO(consumer_in_another_stream)
{
    int *first = device(), *second = device();
    ramp<<<1, N, 0, stream()>>>(first);
    copy_over<<<1, N, 0, stream()>>>(second, first);  //~ stream-race
    total(second);
}

SCENARIO(upload_is_still_staged)
{
    int values[N] = {}, *first = device(), *second = device();
    cudaMemcpy(first, values, BYTES, H2D);
    copy_over<<<1, N, 0, stream(cudaStreamNonBlocking)>>>(second, first);  //~ stream-race
    cudaDeviceSynchronize(), total(second);
}

SCENARIO(event_recorded_too_early)
{
    int *first = device(), *second = device();
    cudaStream_t producer = stream(), consumer = stream();
    cudaEvent_t ready;
    cudaEventCreate(&ready);
    cudaEventRecord(ready, producer);
    ramp<<<1, N, 0, producer>>>(first);
    cudaStreamWaitEvent(consumer, ready);
    copy_over<<<1, N, 0, consumer>>>(second, first);  //~ stream-race
    total(second);
}

SCENARIO(event_orders_the_streams)
{
    int *first = device(), *second = device();
    cudaStream_t producer = stream(cudaStreamNonBlocking), consumer = stream(cudaStreamNonBlocking);
    cudaEvent_t ready;
    cudaEventCreate(&ready);
    ramp<<<1, N, 0, producer>>>(first);
    cudaEventRecord(ready, producer);
    cudaStreamWaitEvent(consumer, ready);
    copy_over<<<1, N, 0, consumer>>>(second, first);
    while (cudaStreamQuery(consumer) == cudaErrorNotReady) {}
    REQUIRE(total(second) == N * (N - 1) / 2);
}

SCENARIO(default_stream_orders_blocking_streams)
{
    int *first = device(), *second = device();
    ramp<<<1, N, 0, stream()>>>(first);
    idle<<<1, 1>>>();
    copy_over<<<1, N, 0, stream()>>>(second, first);
    total(second);
}

SCENARIO(streams_share_a_buffer_and_no_byte)
{
    int *out = device(), *count = device(1);
    cudaMemset(count, 0, sizeof *count);
    for (int parity = 0; parity < 2; parity++) {
        cudaStream_t own = stream();
        alternate<<<1, N / 2, 0, own>>>(out, parity);
        tally<<<1, N, 0, own>>>(count);
    }
    REQUIRE(total(out) == N && total(count, 1) == 2 * N);
}

__global__ void tally_in_block(int *count) { atomicAdd_block(count, 1); }

SCENARIO(block_atomics_in_two_streams)
{
    int *count = device(1);
    cudaMemset(count, 0, sizeof *count);
    tally<<<1, N, 0, stream()>>>(count);
    tally_in_block<<<1, N, 0, stream()>>>(count);  //~ stream-race
    total(count, 1);
}

SCENARIO(pinned_source_is_refilled)
{
    int *values = pinned();
    cudaMemcpyAsync(device(), values, BYTES, H2D, stream());
    values[5] = 1;  //~ stream-race
}

SCENARIO(pinned_source_is_refilled_by_memset)
{
    int *values = pinned();
    volatile size_t length = BYTES;
    cudaMemcpyAsync(device(), values, BYTES, H2D, stream());
    std::memset(values, 1, length);  //~ stream-race
}

SCENARIO(pinned_result_is_read_early)
{
    int *values = pinned(), *on_device = device();
    cudaStream_t work = stream();
    ramp<<<1, N, 0, work>>>(on_device);
    cudaMemcpyAsync(values, on_device, BYTES, D2H, work);
    cudaStreamSynchronize(stream());
    std::printf("%d\n", values[5]);  //~ stream-race
}

SCENARIO(host_uses_what_the_copy_does_not)
{
    int *values = pinned(), sum = 0;
    cudaMemcpyAsync(device(), values, BYTES / 2, H2D, stream());
    for (int i = 0; i < N; i++) sum += values[i];
    for (int i = N / 2; i < N; i++) values[i] = sum;
}

SCENARIO(pageable_copies_are_staged)
{
    int values[N] = {}, *on_device = device();
    cudaStream_t work = stream();
    cudaMemcpyAsync(on_device, values, BYTES, H2D, work);
    values[0] = 1;
    cudaMemcpyAsync(values, on_device, BYTES, D2H, work);
    REQUIRE(values[0] == 0);
}

SCENARIO(managed_counter_is_read_early)
{
    int *count;
    cudaMallocManaged(&count, sizeof *count);
    *count = 0;
    tally<<<1, N>>>(count);
    std::printf("%d\n", *count);  //~ stream-race
}

SCENARIO(managed_input_is_changed_early)
{
    int *in, *out = device();
    cudaMallocManaged(&in, BYTES);
    cudaMemset(in, 0, BYTES);
    copy_over<<<1, N>>>(out, in);
    in[0] = 1;  //~ stream-race
    total(out);
}

SCENARIO(callback_sees_its_streams_work)
{
    int *values = pinned();
    cudaStream_t work = stream();
    ramp<<<1, N, 0, work>>>(values);
    cudaLaunchHostFunc(work, [](void *values) { REQUIRE(((int *)values)[7] == 7); }, values);
    cudaStreamSynchronize(work);
}

SCENARIO(freed_in_another_stream)
{
    int *values, *out = device();
    cudaStream_t work = stream();
    cudaMallocAsync(&values, BYTES, work);
    ramp<<<1, N, 0, work>>>(values);
    copy_over<<<1, N, 0, work>>>(out, values);
    cudaFreeAsync(values, stream());  //~ stream-race
    total(out);
}

SCENARIO(destroyed_stream)
{
    cudaStream_t work = stream();
    cudaStreamDestroy(work);
    cudaStreamSynchronize(work);  //~ api-error
}

static void ramp_in_a_passing_stream(int *out, unsigned flags)
{
    cudaStream_t work = stream(flags);
    ramp<<<1, N, 0, work>>>(out);
    cudaStreamDestroy(work);
}

SCENARIO(destroyed_streams_are_still_waited_for)
{
    int *first = device(), *second = device(), *third = pinned();
    ramp_in_a_passing_stream(third, cudaStreamNonBlocking);
    ramp_in_a_passing_stream(first, cudaStreamDefault);
    ramp_in_a_passing_stream(second, cudaStreamDefault);
    REQUIRE(total(second) == total(first));
    cudaDeviceSynchronize();
    REQUIRE(third[9] == 9);
}

SCENARIO(destroying_a_stream_orders_nothing)
{
    int *first = device(), *second = device();
    ramp_in_a_passing_stream(first, cudaStreamDefault);
    ramp_in_a_passing_stream(second, cudaStreamNonBlocking);
    copy_over<<<1, N>>>(first, second);  //~ stream-race
    total(first);
}

SCENARIO(threads_have_their_own_streams)
{
    auto work = [](int *values) {
        ramp<<<1, N, 0, cudaStreamPerThread>>>(values);
        cudaStreamSynchronize(cudaStreamPerThread);
        REQUIRE(values[9] == 9);
    };
    std::thread first(work, pinned());
    work(pinned());
    first.join();
}

SCENARIO(time_is_read_early)
{
    cudaEvent_t start, end;
    float elapsed;
    cudaEventCreate(&start), cudaEventCreate(&end);
    cudaEventRecord(start), idle<<<1, 1>>>(), cudaEventRecord(end);
    cudaEventElapsedTime(&elapsed, start, end);  //~ stream-race?
}
