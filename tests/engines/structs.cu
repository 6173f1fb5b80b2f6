#include <cuda_fp16.h>

struct Block {
    __half scale;
    signed char values[32];
};

// One warp for each block.
__global__ void quantise(const float *x, Block *q)
{
    float value = x[blockIdx.x * 32 + threadIdx.x], largest = fabsf(value);
    for (int lanes = 16; lanes > 0; lanes /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, lanes));
    q[blockIdx.x].values[threadIdx.x] = rintf(value * 127 / largest);
    if (threadIdx.x == 0 && blockIdx.x < SCALES) q[blockIdx.x].scale = largest / 127;
}

__global__ void dequantise(const Block *q, float *y)
{
    y[blockIdx.x * 32 + threadIdx.x] = float(q[blockIdx.x].scale) * q[blockIdx.x].values[threadIdx.x];
}

// It has padding in the middle and at the end.
struct alignas(16) Particle {
    unsigned char kind;
    double mass;
    float position[3];
};

namespace physics {
enum class Step : short { Stay, Back = -3, Forward = 1 << 2 };
}
enum Scale { Single = 1, Double };

__global__ void __attribute__((abi_tag("v2"))) move(Particle *particles, physics::Step step, Scale scale)
{
    Particle copy = particles[threadIdx.x];
    for (float &along : copy.position) along += int(step) * scale;
    particles[threadIdx.x] = copy;
}

void move_all(Particle *particles, int n, physics::Step step) { move<<<1, n>>>(particles, step, Double); }
