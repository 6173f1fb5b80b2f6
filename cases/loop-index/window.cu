// Sum over a sliding window of 2 * radius + 1 samples; the edges reflect, repeating the edge sample.
#ifndef INDEX
#define INDEX int
#endif

__device__ void slide(float *dst, const float *src, int stride, int length, int radius)
{
    float window = src[radius * stride];
    for (int k = 0; k < radius; k++) window += 2 * src[k * stride];
    dst[0] = window;

#if SECOND_COUNTER
    for (int at = 1, leaving = radius - 1; at < radius + 1; at++, leaving--) {
        window = window + src[(radius + at) * stride] - src[leaving * stride];
        dst[at * stride] = window;
    }
#else
    for (INDEX at = 1; at < radius + 1; at++) {
        window = window + src[(radius + at) * stride] - src[(radius - at) * stride];
        dst[at * stride] = window;
    }
#endif
    for (int at = radius + 1; at < length; at++) {
        int entering = at + radius < length ? at + radius : 2 * length - 1 - at - radius;
        window += src[entering * stride] - src[(at - radius - 1) * stride];
        dst[at * stride] = window;
    }
}

extern "C" __global__ void rows(float *dst, const float *src, int width, int height, int radius)
{
    unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < height) slide(dst + row * width, src + row * width, 1, width, radius);
}

extern "C" __global__ void cols(float *dst, const float *src, int width, int height, int radius)
{
    unsigned col = blockIdx.x * blockDim.x + threadIdx.x;
    if (col < width) slide(dst + col, src + col, width, height, radius);
}
