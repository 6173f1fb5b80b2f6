// A texture over memory that the same launch writes. A launcher makes it, since a case's own textures are copies.
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

// Without the texture, the same race is between plain accesses.
__global__ void blur(int *y, int *image, cudaTextureObject_t texture, bool is_fetched)
{
    int left = (THREAD + 127) % 128;
    (FIXED ? y : image)[THREAD] = 1 + (is_fetched ? tex1Dfetch<int>(texture, left) : image[left]);
}

// The barrier orders the accesses, but the texture's cache may still hold the old value (8.6).
__global__ void write_then_fetch(int *y, int *image, cudaTextureObject_t texture, bool)
{
    image[THREAD] = THREAD;
    __syncthreads();
    y[THREAD] = FIXED ? image[THREAD ^ 1] : tex1Dfetch<int>(texture, THREAD ^ 1);
}

static void launch(decltype(blur) *kernel, int *y, int *image, bool is_fetched)
{
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {image, cudaCreateChannelDesc<int>(), 128 * sizeof(int)};
    cudaTextureDesc sampling = {};
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
    kernel<<<2, 64>>>(y, image, texture, is_fetched);
    cudaDeviceSynchronize();
    cudaDestroyTextureObject(texture);
}

void blur_by_fetches(int *y, int *work) { launch(blur, y, work, true); }
void blur_by_loads(int *y, int *work) { launch(blur, y, work, false); }
void fetch_after_barrier(int *y, int *work) { launch(write_then_fetch, y, work, true); }
