// resampler NX NY NZ: doubles a volume that holds 100 * (x + y + z), and writes it to out.npy.
#include <vector>

#include "../program.h"
#include "kernel.cuh"

cudaArray_t upload(std::vector<float> &samples, int nx, int ny, int nz)
{
#if SWAPPED_EXTENT
    cudaExtent extent = make_cudaExtent(nz, ny, nx);
#else
    cudaExtent extent = make_cudaExtent(nx, ny, nz);
#endif
    cudaArray_t array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    CHECK(cudaMalloc3DArray(&array, &format, extent));

    cudaMemcpy3DParms copy = {};
#if WRONG_PITCH
    copy.srcPtr = make_cudaPitchedPtr(samples.data(), nz * sizeof(float), ny, nx);
#else
    copy.srcPtr = make_cudaPitchedPtr(samples.data(), nx * sizeof(float), nx, ny);
#endif
    copy.dstArray = array;
    copy.extent = extent;
    copy.kind = cudaMemcpyHostToDevice;
    CHECK(cudaMemcpy3D(&copy));
    return array;
}

int main(int argc, char **argv)
{
    if (argc != 4) return 2;
    int nx = std::atoi(argv[1]), ny = std::atoi(argv[2]), nz = std::atoi(argv[3]);
    std::vector<float> samples;
    for (int z = 0; z < nz; z++)
        for (int y = 0; y < ny; y++)
            for (int x = 0; x < nx; x++) samples.push_back(100.0f * (x + y + z));

    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeArray;
    resource.res.array.array = upload(samples, nx, ny, nz);
    cudaTextureDesc sampling = {};
    sampling.filterMode = cudaFilterModeLinear;
    for (auto &mode : sampling.addressMode) mode = cudaAddressModeClamp;
    cudaTextureObject_t volume;
    CHECK(cudaCreateTextureObject(&volume, &resource, &sampling, nullptr));

    int width = 2 * nx, height = 2 * ny, depth = 2 * nz;
    std::vector<float> result(width * height * depth);
    float *out;
    CHECK(cudaMalloc(&out, result.size() * sizeof(float)));
#if SWAPPED_GRID
    dim3 grid((depth + 7) / 8, (height + 7) / 8, (width + 7) / 8);
#else
    dim3 grid((width + 7) / 8, (height + 7) / 8, (depth + 7) / 8);
#endif
    upsample<<<grid, dim3(8, 8, 8)>>>(out, volume, width, height, depth);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(result.data(), out, result.size() * sizeof(float), cudaMemcpyDeviceToHost));

    save_npy("out.npy", result.data(), {depth, height, width});
    CHECK(cudaFree(out));
    CHECK(cudaDestroyTextureObject(volume));
    CHECK(cudaFreeArray(resource.res.array.array));
}
