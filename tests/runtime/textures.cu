// Reads textures of every resource and layout, inside and outside their extent. The expected text is a GPU's.
#include <cstdio>
#include <vector>

template <typename Read> __global__ void sample(float *out, Read read) { out[threadIdx.x] = read(int(threadIdx.x)); }

template <typename Read> void show(const char *name, Read read)
{
    float *out, values[12];
    cudaMalloc(&out, sizeof values);
    sample<<<1, 12>>>(out, read);
    cudaMemcpy(values, out, sizeof values, cudaMemcpyDeviceToHost);
    cudaFree(out);
    std::printf("%s:", name);
    for (float value : values) std::printf(" %.7g", value);
    std::printf(" %s\n", cudaGetErrorName(cudaGetLastError()));
}

cudaTextureObject_t texture(cudaResourceDesc resource, cudaTextureDesc sampling)
{
    cudaTextureObject_t handle = 0;
    cudaCreateTextureObject(&handle, &resource, &sampling, nullptr);
    return handle;
}

template <typename T> cudaResourceDesc array(cudaExtent extent, unsigned flags = 0, int step = 1)
{
    size_t rows = extent.height ? extent.height : 1, planes = extent.depth ? extent.depth : 1;
    std::vector<T> texels(extent.width * rows * planes);
    for (size_t i = 0; i < texels.size(); i++) texels[i] = T(1 + int(i) * step);
    cudaResourceDesc resource = {cudaResourceTypeArray};
    auto format = cudaCreateChannelDesc<T>();
    cudaMalloc3DArray(&resource.res.array.array, &format, extent, flags);
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = {texels.data(), extent.width * sizeof(T), extent.width, rows};
    copy.dstArray = resource.res.array.array, copy.extent = {extent.width, rows, planes}, copy.kind = cudaMemcpyDefault;
    cudaMemcpy3D(&copy);
    return resource;
}

int main()
{
    constexpr auto wrap = cudaAddressModeWrap, clamp = cudaAddressModeClamp, mirror = cudaAddressModeMirror,
                   border = cudaAddressModeBorder;
    constexpr auto point = cudaFilterModePoint, linear = cudaFilterModeLinear;
    constexpr auto as_float = cudaReadModeNormalizedFloat;
    float ramp[64], *device;
    for (int i = 0; i < 64; i++) ramp[i] = i + 1;
    cudaMalloc(&device, sizeof ramp);
    cudaMemcpy(device, ramp, sizeof ramp, cudaMemcpyHostToDevice);

    cudaResourceDesc flat = {cudaResourceTypeLinear}, rows = {cudaResourceTypePitch2D};
    flat.res.linear = {device, cudaCreateChannelDesc<float>(), 8 * sizeof(float)};
    rows.res.pitch2D = {device, cudaCreateChannelDesc<float>(), 5, 4, 32};
    auto t = texture(flat, {{clamp}, linear});
    show("linear memory", [=] __device__(int i) { return tex1Dfetch<float>(t, i - 2); });
    t = texture(rows, {{clamp, border}, linear});
    show("pitched memory", [=] __device__(int i) { return tex2D<float>(t, i * 0.75f - 1, i * 0.5f - 0.25f); });

    auto image = array<float>({4, 3, 0});
    t = texture(image, {{wrap, mirror}, point});
    show("unnormalised wrap", [=] __device__(int i) { return tex2D<float>(t, i - 4, 6 - i); });
    cudaTextureDesc sampling = {{wrap, mirror}, point};
    sampling.normalizedCoords = 1;
    t = texture(image, sampling);
    show("wrap and mirror", [=] __device__(int i) { return tex2D<float>(t, i * 0.27f - 1, 2 - i * 0.31f); });
    sampling = {{border, border}, linear};
    sampling.borderColor[0] = 100;
    t = texture(image, sampling);
    show("border colour", [=] __device__(int i) { return tex2D<float>(t, i * 0.5f - 1, 1.5f); });

    auto bytes = array<unsigned char>({4, 3, 0}, 0, 21);
    t = texture(bytes, {{clamp, clamp}, point, as_float});
    show("u8 as float", [=] __device__(int i) { return tex2D<float>(t, i % 4, i / 4); });
    t = texture(bytes, {{clamp, clamp}, linear, as_float});
    show("u8 filtered", [=] __device__(int i) { return tex2D<float>(t, i * 0.3f, i * 0.2f); });
    t = texture(array<short>({12, 0, 0}, 0, -2900), {{clamp}, point, as_float});
    show("i16 as float", [=] __device__(int i) { return tex1D<float>(t, i); });

    t = texture(array<float>({4, 3, 3}, cudaArrayLayered), {{clamp, clamp}, linear});
    show("layers", [=] __device__(int i) { return tex2DLayered<float>(t, 1.25f, i * 0.25f, i / 2 - 1); });
    t = texture(array<float>({4, 0, 3}, cudaArrayLayered), {{clamp}, point});
    show("layered rows", [=] __device__(int i) { return tex1DLayered<float>(t, i % 4, i / 3); });
    sampling = {{clamp, clamp, clamp}, point};
    sampling.normalizedCoords = 1;
    t = texture(array<float>({4, 4, 6}, cudaArrayCubemap), sampling);
    show("cube", [=] __device__(int i) {
        float along[3] = {0.3f, -0.6f, 0.8f};
        along[i / 2 % 3] = i % 2 ? -1 - i / 6 : 1 + i / 6;
        return texCubemap<float>(t, along[0], along[1], along[2]);
    });

    auto stack = array<float>({4, 3, 3}, cudaArrayLayered | cudaArraySurfaceLoadStore);
    cudaSurfaceObject_t surface;
    cudaCreateSurfaceObject(&surface, &stack);
    show("layered surface", [=] __device__(int i) { return surf2DLayeredread<float>(surface, i % 4 * 4, i % 3, i / 4); });
}
