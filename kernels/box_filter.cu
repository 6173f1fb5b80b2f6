// The mean over a square of 2 * radius + 1 samples a side, in two passes whose cost does not grow with the
// radius. The edges reflect, repeating the edge sample, and the radius may exceed the image.
//
// The running sums are integers, so a long row gathers no rounding error. They hold radii up to 127.

// The position that `at` reflects to, on an axis of `length` samples.
__device__ int reflect(int at, int length)
{
    int folded = (at < 0 ? -at - 1 : at) % (2 * length);
    return folded < length ? folded : 2 * length - 1 - folded;
}

// A pitch is in bytes, as cudaMallocPitch returns it, and need not be a multiple of the element's size.
template <typename T>
__device__ T *row_of(T *image, size_t pitch, int y)
{
    return (T *)((const char *)image + y * pitch);
}

// Calls store(at, sum) with the sum of load(i) over the window around each position of an axis.
template <typename Load, typename Store>
__device__ void slide(int length, int radius, Load load, Store store)
{
    unsigned sum = 0;
    for (int at = -radius; at <= radius; at++) sum += load(reflect(at, length));
    for (int at = 0; at < length; at++) {
        store(at, sum);
        sum += load(reflect(at + radius + 1, length));
        sum -= load(reflect(at - radius, length));
    }
}

// The first pass. `sums` is [height][width] without padding. Launch at least one thread for each row.
__global__ void box_sum_rows(unsigned *__restrict__ sums, const unsigned short *__restrict__ image, size_t pitch,
                             int width, int height, int radius)
{
    int y = blockIdx.x * blockDim.x + threadIdx.x;
    if (y >= height) return;
    const unsigned short *row = row_of(image, pitch, y);
    slide(width, radius, [=](int x) { return row[x]; }, [=](int x, unsigned sum) { sums[size_t(y) * width + x] = sum; });
}

// The second pass. Launch at least one thread for each column.
__global__ void box_mean_columns(float *__restrict__ means, size_t pitch, const unsigned *__restrict__ sums,
                                 int width, int height, int radius)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    if (x >= width) return;
    float area = (2 * radius + 1) * (2 * radius + 1);
    slide(
        height, radius, [=](int y) { return sums[size_t(y) * width + x]; },
        [=](int y, unsigned sum) { row_of(means, pitch, y)[x] = sum / area; });
}
