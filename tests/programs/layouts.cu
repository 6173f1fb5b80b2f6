#include "scenario.h"

constexpr int W = 20, H = 6;
constexpr size_t ROW = W * sizeof(float);
static float image[H][W];

__global__ void bump(float *base, size_t pitch) { ((float *)((char *)base + blockIdx.x * pitch))[threadIdx.x] += 1; }
__global__ void sample(float *out, cudaTextureObject_t texture, float scale, float offset)
{
    out[blockIdx.x * blockDim.x + threadIdx.x] = tex2D<float>(texture, threadIdx.x * scale + offset, blockIdx.x * scale + offset);
}
__global__ void fetch(float *out, cudaTextureObject_t texture) { out[threadIdx.x] = tex1Dfetch<float>(texture, threadIdx.x); }

static float *pitched(size_t &pitch, size_t row_bytes = ROW)
{
    float *base;
    cudaMallocPitch(&base, &pitch, row_bytes, H);
    return base;
}

template <typename T = float> cudaResourceDesc uploaded(bool is_filled = true)
{
    cudaResourceDesc resource = {cudaResourceTypeArray};
    auto format = cudaCreateChannelDesc<T>();
    cudaMallocArray(&resource.res.array.array, &format, W, H);
    if (is_filled) cudaMemcpy2DToArray(resource.res.array.array, 0, 0, image, ROW, ROW, H, H2D);
    return resource;
}

static void sample_all(cudaTextureObject_t texture, float scale, float offset)
{
    int width = scale > 1 ? W / scale : W, height = scale > 1 ? H / scale : H;
    float *out = device<float>(width * height);
    sample<<<height, width>>>(out, texture, scale, offset);
    total(out, width * height);
}

static cudaTextureObject_t filtered()
{
    cudaTextureObject_t texture;
    auto resource = uploaded();
    cudaTextureDesc sampling = {{cudaAddressModeClamp, cudaAddressModeClamp}, cudaFilterModeLinear};
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
    return texture;
}

SCENARIO(pitch_is_followed)
{
    size_t pitch;
    float *base = pitched(pitch);
    cudaMemset2D(base, pitch, 0, ROW, H);
    bump<<<H, W>>>(base, pitch);
    cudaMemcpy2D(image, ROW, base, pitch, ROW, H, D2H);
    REQUIRE(image[H - 1][W - 1] == 1);
}

SCENARIO(pitch_is_ignored_throughout)
{
    size_t pitch;
    float *base = pitched(pitch);
    cudaMemcpy(base, image, sizeof image, H2D);
    bump<<<H, W>>>(base, ROW);
    REQUIRE(total(base, W * H) == W * H);
}

SCENARIO(flat_copy_into_pitched_memory)
{
    size_t pitch;
    float *base = pitched(pitch);
    cudaMemcpy(base, image, sizeof image, H2D);  //~ pitch-mismatch
    bump<<<H, W>>>(base, pitch);
    cudaMemcpy2D(image, ROW, base, pitch, ROW, H, D2H);
    std::printf("%g\n", image[H - 1][std::rand() % W]);
}

SCENARIO(pitches_are_exchanged)
{
    size_t pitch;
    float *base = pitched(pitch);
    cudaMemcpy2D(base, ROW, image, pitch, ROW, H, H2D);  //~ host-overrun
}

SCENARIO(pitch_in_elements)
{
    size_t pitch;
    cudaMemcpy2D(pitched(pitch), 512, image, W, ROW, H, H2D);  //~ pitch-mismatch
}

SCENARIO(allocation_width_in_elements)
{
    size_t pitch;
    float *base = pitched(pitch, W);
    cudaMemcpy2D(base, pitch, image, ROW, ROW, H, H2D);  //~ pitch-mismatch
}

SCENARIO(width_and_height_are_exchanged)
{
    size_t pitch;
    float *base = pitched(pitch);
    cudaMemcpy2D(base, pitch, image, H * sizeof(float), H * sizeof(float), W, H2D);  //~ pitch-mismatch
}

SCENARIO(array_copy_width_in_texels)
{
    cudaTextureObject_t texture;
    auto resource = uploaded(false);
    cudaTextureDesc sampling = {};
    cudaMemcpy2DToArray(resource.res.array.array, 0, 0, image, ROW, W, H, H2D);  //~ pitch-mismatch
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
    sample_all(texture, 1, 0.5f);
}

SCENARIO(array_extent_in_bytes)
{
    cudaMemcpy3DParms copy = {};
    copy.dstArray = uploaded(false).res.array.array;
    copy.srcPtr = make_cudaPitchedPtr(image, ROW, W, H);
    copy.extent = make_cudaExtent(ROW, H, 1), copy.kind = H2D;
    cudaMemcpy3D(&copy);  //~ pitch-mismatch
}

SCENARIO(zeroed_descriptor_stays_in_range)
{
    cudaTextureObject_t texture;
    auto resource = uploaded();
    cudaTextureDesc sampling = {};
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
    sample_all(texture, 1, 0);
}

SCENARIO(mirror_without_normalizing)
{
    cudaTextureObject_t texture;
    auto resource = uploaded();
    cudaTextureDesc sampling = {{cudaAddressModeMirror, cudaAddressModeMirror}};
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);  //~ texture-setup?
    sample_all(texture, 1, -1);
}

SCENARIO(integers_fetched_as_floats)
{
    cudaTextureObject_t texture;
    auto resource = uploaded<int>();
    cudaTextureDesc sampling = {};
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);  //~ texture-setup?
    sample_all(texture, 1, 0.5f);
}

SCENARIO(filtering_linear_memory)
{
    cudaTextureObject_t texture;
    float *values = device<float>(), *out = device<float>();
    cudaMemset(values, 0, BYTES);
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {values, cudaCreateChannelDesc<float>(), BYTES};
    cudaTextureDesc sampling = {{}, cudaFilterModeLinear};
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);  //~ texture-setup?
    fetch<<<1, N>>>(out, texture);
    total(out);
}

SCENARIO(filtering_at_texel_edges)
{
    sample_all(filtered(), 1, 0);  //~ texel-offset?
}

SCENARIO(enlarging_without_the_offset)
{
    sample_all(filtered(), 0.5f, 0);  //~ texel-offset?
}

SCENARIO(filtering_at_texel_centres)
{
    sample_all(filtered(), 0.5f, 0.5f);
}

SCENARIO(halving_by_filtering_at_corners)
{
    sample_all(filtered(), 2, 1);
}
