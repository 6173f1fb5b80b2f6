// Correct kernels, one for each way in which a case can reach a kernel.
#include <cuda_fp16.h>

extern "C" __global__ void saxpy(int n, float a, const float *x, float *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

namespace shapes {
template <typename T, int Factor>
__global__ void scale(T *y, const T *x)
{
    y[threadIdx.x] = x[threadIdx.x] * T(Factor);
}
}  // namespace shapes

struct View {
    char step;
    const float *data;
    int length;
};

__global__ void gather(float *y, View view, const float *optional)
{
    y[threadIdx.x] = optional ? *optional : view.data[threadIdx.x * view.step % view.length];
}

__constant__ float weights[4];
__device__ int launches = 40;

__global__ void weigh(float *y, const float *x)
{
    y[threadIdx.x] = x[threadIdx.x] * weights[threadIdx.x % 4];
    if (threadIdx.x == 0) launches++;
}

__global__ void reverse(float *y, const float *x, int n)
{
    extern __shared__ float staged[];
    for (int i = threadIdx.x; i < n; i += blockDim.x) staged[i] = x[i];
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = staged[n - 1 - i];
}

__global__ void sum_channels(int *y, cudaTextureObject_t texels, int n)
{
    uchar4 texel = tex1D<uchar4>(texels, (threadIdx.x + 0.5f) / n + 1);
    y[threadIdx.x] = texel.x + texel.y + texel.z + texel.w;
}

__global__ void double_in_place(cudaSurfaceObject_t image)
{
    float value = surf2Dread<float>(image, threadIdx.x * sizeof(float), threadIdx.y);
    surf2Dwrite(2 * value, image, threadIdx.x * sizeof(float), threadIdx.y);
}

__global__ void from_macros(float *y)
{
    const float listed[] = VALUES;
    y[threadIdx.x] = listed[threadIdx.x] + sizeof(TEXT);
}
