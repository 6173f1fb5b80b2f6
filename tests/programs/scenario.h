// A file of scenarios runs the one that its argument names.
//
// In each scenario, a line that ends in `//~ kind` must be among the lines of a finding of that kind, or call
// one of them; a `?` marks a warning. No other finding may appear, consequences aside.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

static std::map<std::string, void (*)()> scenarios;

#define SCENARIO(name)                                                \
    static void name();                                               \
    static bool name##_is_listed = (scenarios[#name] = name) != nullptr; \
    static void name()

// The body is a kernel's, with the file's own SIGNATURE. The host's part follows the name, and knows it as `kernel`.
#define KERNEL_SCENARIO(name, ...)  \
    SIGNATURE(name##_kernel);       \
    SCENARIO(name)                  \
    {                               \
        auto kernel = name##_kernel; \
        __VA_ARGS__;                \
    }                               \
    SIGNATURE(name##_kernel)

#define REQUIRE(claim) ((claim) ? void() : (std::fprintf(stderr, "wrong: %s\n", #claim), std::exit(9)))

constexpr auto H2D = cudaMemcpyHostToDevice, D2H = cudaMemcpyDeviceToHost, D2D = cudaMemcpyDeviceToDevice;
constexpr int N = 64;
constexpr size_t BYTES = N * sizeof(int);

__global__ void ramp(int *out) { out[threadIdx.x] = threadIdx.x; }
__global__ void idle() {}

int main(int, char **argv)
{
    idle<<<1, 1>>>();
    scenarios.at(argv[1])();
    // This frees what the scenario has not.
    cudaDeviceReset();
}

template <typename T = int> T *device(size_t count = N)
{
    T *pointer;
    cudaMalloc(&pointer, count * sizeof(T));
    return pointer;
}

inline cudaStream_t stream(unsigned flags = cudaStreamDefault)
{
    cudaStream_t made;
    cudaStreamCreateWithFlags(&made, flags);
    return made;
}

inline int *pinned()
{
    int *values;
    cudaMallocHost(&values, BYTES);
    return (int *)std::memset(values, 0, BYTES);
}

template <typename T> double total(const T *on_device, size_t count = N)
{
    std::vector<T> values(count);
    cudaMemcpy(values.data(), on_device, count * sizeof(T), cudaMemcpyDeviceToHost);
    double sum = 0;
    for (T value : values) sum += value;
    return sum;
}
