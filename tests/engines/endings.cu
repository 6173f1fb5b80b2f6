// endings HOW: runs a kernel, prints its result, and then ends in the way that is named.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <unistd.h>

__global__ void halve(float *value) { *value /= 2; }

int main(int, char **argv)
{
    auto is = [&](const char *how) { return std::strcmp(argv[1], how) == 0; };
    float *value;
    cudaMallocManaged(&value, sizeof *value);
    *value = 5;
    halve<<<1, 1>>>(value);
    cudaDeviceSynchronize();
    std::printf("half: %f\n", *value);

    if (is("segfault")) *(volatile int *)nullptr = 1;
    while (is("hang")) sleep(1);
    while (is("flood")) std::puts("and on");
    assert(!is("assert"));
    if (is("double-free")) cudaFree(value);
    if (!is("leak")) cudaFree(value);
    return is("status") ? 7 : 0;
}
