// What the bundled programs share: an error check, and a way to hand an array to their case.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>

#define CHECK(call)                                                                     \
    do {                                                                                \
        cudaError_t status = (call);                                                    \
        if (status != cudaSuccess) {                                                    \
            std::fprintf(stderr, "line %d: %s\n", __LINE__, cudaGetErrorString(status)); \
            std::exit(1);                                                               \
        }                                                                               \
    } while (0)

// Writes floats in NumPy's format. `shape` lists the extents, slowest first.
template <size_t Rank>
void save_npy(const char *path, const float *values, const int (&shape)[Rank])
{
    constexpr int header_bytes = 118;
    char header[header_bytes];
    int length = std::snprintf(header, header_bytes, "{'descr': '<f4', 'fortran_order': False, 'shape': (");
    size_t count = 1;
    for (int extent : shape) {
        length += std::snprintf(header + length, header_bytes - length, "%d,", extent);
        count *= extent;
    }
    std::FILE *file = std::fopen(path, "wb");
    if (!file) std::exit(1);
    std::fprintf(file, "\x93NUMPY%c%c%c%c%s%-*s\n", 1, 0, header_bytes, 0, header, header_bytes - length - 1, ")}");
    for (size_t i = 0; i < count; i++) {
        float value = values[i];
        std::fwrite(&value, sizeof value, 1, file);
    }
    std::fclose(file);
}
