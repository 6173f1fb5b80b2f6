// The whole round trip, with cudaMemcpy2DToArray in place of the deprecated cudaMemcpyToArray.
#include <vector>

#include "../program.h"
#include "round_trip.cu"

int main()
{
    constexpr int width = 128, height = 128;
    constexpr size_t row_bytes = width * sizeof(float);
    std::vector<float> ramp(width * height);
    for (size_t i = 0; i < ramp.size(); i++) ramp[i] = i / 16384.0f;

    cudaArray_t array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    CHECK(cudaMallocArray(&array, &format, width, height));
    CHECK(cudaMemcpy2DToArray(array, 0, 0, ramp.data(), row_bytes, row_bytes, height, cudaMemcpyHostToDevice));

    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeArray;
    resource.res.array.array = array;
    cudaTextureDesc sampling = {};
    sampling.addressMode[0] = sampling.addressMode[1] = cudaAddressModeClamp;
    cudaTextureObject_t image;
    CHECK(cudaCreateTextureObject(&image, &resource, &sampling, nullptr));

    float *out;
    CHECK(cudaMalloc(&out, row_bytes * height));
    for (int round = 0; round < 3; round++) {
        read_back<<<dim3(width / 16 + 1, height / 16 + 1), dim3(16, 16)>>>(out, image, width, height);
        CHECK(cudaGetLastError());
        CHECK(cudaMemcpy2DToArray(array, 0, 0, out, row_bytes, row_bytes, height, cudaMemcpyDeviceToDevice));
    }
    CHECK(cudaMemcpy(ramp.data(), out, row_bytes * height, cudaMemcpyDeviceToHost));

    save_npy("out.npy", ramp.data(), {height, width});
    CHECK(cudaFree(out));
    CHECK(cudaDestroyTextureObject(image));
    CHECK(cudaFreeArray(array));
}
