// Which calls wait for what, host functions, polled flags, and resets.
#include <atomic>
#include <cuda/atomic>
#include <mutex>
#include <thread>

#include "scenario.h"

__device__ int setting = 7;
__managed__ int shared_setting = 5;

__global__ void bump(int *values) { values[threadIdx.x] += 1; }
__global__ void change_settings() { setting = shared_setting = 9; }
__global__ void borrow() { void *volatile taken = malloc(16); free(taken); }
__global__ void tally(int *count) { cuda::atomic_ref<int>(*count).fetch_add(1, cuda::memory_order_relaxed); }
__global__ void publish(int *out, volatile int *flag)
{
    *out = 42;
    __threadfence_system();
    *flag = 1;
}

SCENARIO(pageable_upload_may_outlast_its_call)
{
    int values[N] = {}, *on_device = device();
    cudaMemcpy(on_device, values, BYTES, H2D);
    bump<<<1, N, 0, stream(cudaStreamNonBlocking)>>>(on_device);  //~ stream-race
    cudaDeviceSynchronize();
    total(on_device);
}

SCENARIO(pageable_upload_waits_for_its_stream)
{
    int values[N] = {}, *result = pinned();
    ramp<<<1, N>>>(result);
    cudaMemcpy(device(), values, BYTES, H2D);
    REQUIRE(result[9] == 9);
}

SCENARIO(pinned_upload_ends_within_its_call)
{
    int *on_device = device();
    cudaMemcpy(on_device, pinned(), BYTES, H2D);
    bump<<<1, N, 0, stream(cudaStreamNonBlocking)>>>(on_device);
    cudaDeviceSynchronize();
    REQUIRE(total(on_device) == N);
}

SCENARIO(copy_within_the_host_is_synchronous)
{
    int *from = pinned(), *to = pinned();
    from[2] = 3;
    cudaMemcpyAsync(to, from, BYTES, cudaMemcpyDefault, stream());
    from[2] = 4;
    REQUIRE(to[2] == 3);
}

SCENARIO(peer_copy_orders_every_stream)
{
    int *first = device(), *second = device();
    ramp<<<1, N, 0, stream(cudaStreamNonBlocking)>>>(first);
    cudaMemcpyPeer(second, 0, first, 0, BYTES);
    bump<<<1, N, 0, stream(cudaStreamNonBlocking)>>>(second);
    cudaDeviceSynchronize();
    REQUIRE(total(second) == N * (N + 1) / 2);
}

SCENARIO(wait_in_the_default_stream_orders_the_others)
{
    int *values = device();
    cudaStream_t first = stream(), second = stream();
    cudaEvent_t early;
    cudaEventCreate(&early), cudaEventRecord(early, second);
    ramp<<<1, N, 0, first>>>(values);
    cudaStreamWaitEvent(0, early);
    bump<<<1, N, 0, second>>>(values);
    total(values);
}

SCENARIO(overlapping_copy)
{
    int *values = device();
    ramp<<<1, N>>>(values);
    cudaMemcpyAsync(values + 1, values, BYTES - sizeof(int), D2D);  //~ api-error
    total(values);
}

SCENARIO(interleaved_rows_do_not_overlap)
{
    int *values = device();
    ramp<<<1, N>>>(values);
    cudaMemcpy2D(values + 1, 8, values, 8, 4, N / 2, D2D);
    REQUIRE(total(values) == N * (N - 2) / 2);
}

SCENARIO(free_of_stream_ordered_memory_waits_for_nothing)
{
    int *values, *result = pinned();
    cudaStream_t work = stream();
    cudaMallocAsync(&values, BYTES, work);
    ramp<<<1, N, 0, work>>>(values);
    cudaMemcpyAsync(result, values, BYTES, D2H, work);
    cudaFree(values);                //~ stream-race
    std::printf("%d\n", result[5]);  //~ stream-race
}

SCENARIO(answer_of_a_query_is_ignored)
{
    int *values = pinned();
    ramp<<<1, N>>>(values);
    cudaStreamQuery(0);
    std::printf("%d\n", values[5]);  //~ stream-race
}

SCENARIO(host_function_is_no_wait)
{
    int *values = pinned();
    ramp<<<1, N>>>(values);
    cudaLaunchHostFunc(0, [](void *) {}, nullptr);
    std::printf("%d\n", values[5]);  //~ stream-race
}

SCENARIO(host_function_signals_the_host)
{
    static std::atomic<bool> is_done;
    int *values = pinned();
    ramp<<<1, N>>>(values);
    cudaStreamAddCallback(0, [](cudaStream_t, cudaError_t status, void *) { is_done = !status; }, nullptr, 0);
    while (!is_done) {}
    REQUIRE(values[5] == 5);
}

SCENARIO(host_function_reads_another_streams_result)
{
    int *values = pinned();
    cudaStream_t other = stream();
    ramp<<<1, N, 0, stream()>>>(values);
    cudaLaunchHostFunc(other, [](void *at) { std::printf("%d\n", ((int *)at)[5]); }, values);  //~ stream-race
    cudaStreamSynchronize(other);
}

SCENARIO(work_waits_for_a_host_function_that_waits_for_the_host)
{
    static std::mutex lock;
    int *input = pinned(), *result = pinned(), *scratch;
    cudaStream_t first = stream(), second = stream();
    cudaEvent_t uploaded;
    cudaEventCreate(&uploaded);
    lock.lock();
    cudaLaunchHostFunc(first, [](void *at) { std::lock_guard<std::mutex> held(lock); *(int *)at = 41; }, input);
    cudaMallocAsync(&scratch, BYTES, first);
    cudaMemcpyAsync(scratch, input, BYTES, H2D, first);
    cudaEventRecord(uploaded, first), cudaStreamWaitEvent(second, uploaded);
    bump<<<1, N, 0, second>>>(scratch);
    cudaMemcpyAsync(result, scratch, BYTES, D2H, second);
    cudaFreeAsync(scratch, second);
    for (int i = 0; i < 5; i++) REQUIRE(cudaStreamQuery(second) == cudaErrorNotReady);
    REQUIRE(cudaStreamSynchronize(stream()) == cudaSuccess);
    lock.unlock();
    cudaStreamSynchronize(second);
    REQUIRE(result[0] == 42 && result[1] == 1);
}

SCENARIO(held_work_races)
{
    static std::atomic<bool> may_go;
    int *values = device();
    cudaStream_t held = stream();
    cudaLaunchHostFunc(held, [](void *) { while (!may_go) {} }, nullptr);
    ramp<<<1, N, 0, held>>>(values);  //~ stream-race
    ramp<<<1, N, 0, stream()>>>(values);
    may_go = true;
    total(values);
}

SCENARIO(host_function_calls_cuda)
{
    cudaLaunchHostFunc(0, [](void *) { cudaDeviceSynchronize(); }, nullptr);  //~ api-error
    cudaDeviceSynchronize();
}

SCENARIO(flag_is_polled)
{
    int *out = pinned();
    volatile int *flag = pinned();
    for (int round = 0; round < 3; round++) {
        *flag = *out = 0;
        publish<<<1, 1>>>(out, flag);
        if (*flag == 0)
            while (*flag == 0) {}
        REQUIRE(*out == 42);
    }
}

SCENARIO(flag_is_polled_by_another_thread)
{
    int *out = pinned();
    volatile int *flag = pinned();
    publish<<<1, 1>>>(out, flag);
    std::thread([=] {
        while (*flag == 0) {}
        REQUIRE(*out == 42);
    }).join();
}

SCENARIO(flag_is_read_and_not_polled)
{
    int *out = pinned();
    volatile int *flag = pinned();
    publish<<<1, 1>>>(out, flag);
    std::printf("%d\n", *flag);  //~ stream-race
    std::printf("%d\n", *out);   //~ stream-race
}

SCENARIO(polled_flag_is_still_set_from_before)
{
    int *out = pinned();
    volatile int *flag = pinned();
    *flag = 1;
    publish<<<1, 1>>>(out, flag);
    while (*flag == 0) {}       //~ stream-race
    std::printf("%d\n", *out);  //~ stream-race
}

SCENARIO(polled_flag_says_nothing_of_later_work)
{
    int *out = pinned();
    volatile int *flag = pinned();
    publish<<<1, 1>>>(out, flag);
    bump<<<1, 1>>>(out);
    while (*flag == 0) {}
    std::printf("%d\n", *out);  //~ stream-race
}

SCENARIO(progress_is_watched_between_queries)
{
    volatile int *count = pinned();
    tally<<<1, N>>>((int *)count);
    while (cudaStreamQuery(0) == cudaErrorNotReady) std::printf("%d\n", *count);
    REQUIRE(*count == N && cudaGetLastError() == cudaSuccess);
}

SCENARIO(system_atomic_is_no_wait)
{
    int *count;
    cudaMallocManaged(&count, sizeof *count);
    *count = 0;
    tally<<<1, N>>>(count);
    std::printf("%d\n", *count);  //~ stream-race
}

SCENARIO(heap_limit_is_set_late)
{
    borrow<<<1, 1>>>();
    cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20);  //~ api-error
}

SCENARIO(reset_destroys_streams_and_events)
{
    cudaStream_t work = stream();
    cudaEvent_t event;
    cudaEventCreate(&event);
    cudaDeviceReset();
    cudaStreamSynchronize(work);  //~ api-error
    cudaEventRecord(event);       //~ api-error
}

SCENARIO(reset_restores_variables_and_keeps_stream_ordered_memory)
{
    int *kept, value;
    cudaMallocAsync(&kept, BYTES, 0);
    for (int round = 0; round < 2; round++) {
        cudaMemcpyFromSymbol(&value, setting, sizeof value);
        REQUIRE(value == 7 && shared_setting == 5);
        change_settings<<<1, 1>>>();
        cudaMemcpyFromSymbol(&value, setting, sizeof value);
        REQUIRE(value == 9 && shared_setting == 9);
        cudaDeviceReset();
    }
    REQUIRE(cudaFree(kept) == cudaSuccess);
}

SCENARIO(prefetch_in_a_destroyed_stream)
{
    int *values;
    cudaStream_t gone = stream();
    cudaMallocManaged(&values, BYTES), cudaStreamDestroy(gone);
    cudaMemPrefetchAsync(values, BYTES, cudaMemLocation{cudaMemLocationTypeDevice, 0}, 0, gone);  //~ api-error
}

__global__ void count_with_host(int *count) { atomicAdd_system(count, 1); }

SCENARIO(host_atomics_meet_those_of_system_scope)
{
    int *count = pinned();
    count_with_host<<<1, N>>>(count);
    __sync_fetch_and_add(count, 1);
    reinterpret_cast<std::atomic<int> *>(count)->fetch_add(1);
    cudaDeviceSynchronize();
    REQUIRE(*count == N + 2);
}

SCENARIO(host_atomic_meets_plain_updates)
{
    int *count = pinned();
    bump<<<1, N>>>(count);
    __sync_fetch_and_add(count, 1);  //~ stream-race
    cudaDeviceSynchronize();
    REQUIRE(*count > 0);
}

SCENARIO(plain_accesses_follow_host_atomics)
{
    int *count = pinned();
    count_with_host<<<1, N>>>(count);
    __sync_fetch_and_add(count, 1);
    *count = 1;  //~ stream-race
    cudaDeviceSynchronize();
    REQUIRE(*count > 0);
}

SCENARIO(plain_read_beside_host_atomics)
{
    int *count = pinned();
    count_with_host<<<1, N>>>(count);
    __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
    REQUIRE(__atomic_load_n(count, __ATOMIC_RELAXED) > 0);
    int seen = *count;  //~ stream-race?
    cudaDeviceSynchronize();
    REQUIRE(seen > 0);
}

SCENARIO(plain_store_on_the_line_of_an_atomic)
{
    int *count = pinned(), other = 1;
    count_with_host<<<1, N>>>(count);
    *count = __sync_fetch_and_add(&other, 1);  //~ stream-race
    cudaDeviceSynchronize();
    REQUIRE(*count > 0);
}

SCENARIO(flag_is_loaded_once_atomically)
{
    int *values = pinned();
    publish<<<1, 1>>>(values, values + 1);
    if (cuda::atomic_ref<int>(values[1]).load(cuda::memory_order_acquire)) REQUIRE(*values == 42);  //~ stream-race?
    cudaDeviceSynchronize();
}

SCENARIO(atomic_load_of_a_flag_is_no_wait)
{
    int *values = pinned();
    publish<<<1, 1>>>(values, values + 1);
    (void)cuda::atomic_ref<int>(values[1]).load(cuda::memory_order_acquire);  //~ stream-race?
    std::printf("%d\n", *values);  //~ stream-race
    cudaDeviceSynchronize();
}

__global__ void read_setting(int *out) { *out = setting; }

static void use_setting_on(int ordinal, const int *value)
{
    cudaSetDevice(ordinal);
    if (value) cudaMemcpyToSymbol(setting, value, sizeof *value);
    int *out = device(1);
    read_setting<<<1, 1>>>(out);
    total(out, 1), cudaFree(out);
}

SCENARIO(variable_is_set_on_each_device) { use_setting_on(1, &N), use_setting_on(0, &N); }
SCENARIO(variable_keeps_its_first_value_on_each_device) { use_setting_on(1, nullptr), use_setting_on(0, nullptr); }

SCENARIO(variable_is_set_on_one_device)
{
    cudaMemcpyToSymbol(setting, &N, sizeof N);  //~ wrong-device?
    use_setting_on(1, nullptr), cudaSetDevice(0);
}

SCENARIO(devices_share_only_their_managed_variables)
{
    int changed, kept;
    cudaSetDevice(1), change_settings<<<1, 1>>>(), cudaMemcpyFromSymbol(&changed, setting, sizeof changed);
    cudaSetDevice(0), cudaMemcpyFromSymbol(&kept, setting, sizeof kept);
    REQUIRE(changed == 9 && kept == 7 && shared_setting == 9);
}
