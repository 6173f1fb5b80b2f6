// Library code that the CPU engine has to run as it stands. Each kernel is one block of 128 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cuda/barrier>
#include <cuda_pipeline.h>

namespace cg = cooperative_groups;
#define T threadIdx.x

__global__ void block_reduce(int *y, const int *x)
{
    using Reduce = cub::BlockReduce<int, 128>;
    __shared__ Reduce::TempStorage storage;
    __shared__ int total;
    int sum = Reduce(storage).Sum(x[T], 100);
    if (T == 0) total = sum;
    __syncthreads();
    y[T] = total;
}

__global__ void block_scan(int *y, const int *x)
{
    using Scan = cub::BlockScan<int, 128>;
    __shared__ Scan::TempStorage storage;
    Scan(storage).InclusiveSum(x[T], y[T]);
}

__global__ void block_sort(int *y, const int *x)
{
    using Load = cub::BlockLoad<int, 128, 1, cub::BLOCK_LOAD_TRANSPOSE>;
    using Sort = cub::BlockRadixSort<int, 128, 1>;
    __shared__ union {
        Load::TempStorage load;
        Sort::TempStorage sort;
    } storage;
    int keys[1];
    Load(storage.load).Load(x, keys);
    __syncthreads();
    Sort(storage.sort).Sort(keys, 0, 8);
    y[T] = keys[0];
}

__global__ void block_histogram(int *y, const int *x)
{
    using Histogram = cub::BlockHistogram<int, 128, 1, 128, cub::BLOCK_HISTO_ATOMIC>;
    __shared__ Histogram::TempStorage storage;
    __shared__ int bins[128];
    int keys[1] = {x[T] / 2};
    Histogram(storage).Histogram(keys, bins);
    __syncthreads();
    y[T] = bins[T];
}

// A logical warp that is no power of two goes through shared memory.
__global__ void warp_primitives(int *y, const int *x)
{
    using Scan = cub::WarpScan<int, 8>;
    using Reduce = cub::WarpReduce<int, 7>;
    __shared__ Scan::TempStorage scans[16];
    __shared__ Reduce::TempStorage sums[4];
    Scan(scans[T / 8]).InclusiveSum(x[T], y[T]);
    if (T % 32 < 7) {
        int sum = Reduce(sums[T / 32]).Sum(x[T]);
        if (T % 32 == 0) y[T] = sum;
    }
}

__global__ void warp_sort(int *y, const int *x)
{
    using Sort = cub::WarpMergeSort<int, 1>;
    __shared__ Sort::TempStorage storage[4];
    int keys[1] = {x[T]};
    Sort(storage[T / 32]).Sort(keys, [](int a, int b) { return a < b; });
    y[T] = keys[0];
}

__global__ void tiles(int *y, const int *x)
{
    cg::thread_block block = cg::this_thread_block();
    auto narrow = cg::tiled_partition<4>(block);
    auto wide = cg::tiled_partition<64>(block);
    int scanned = cg::inclusive_scan(narrow, x[T]);
    narrow.sync();
    y[T] = scanned + cg::reduce(wide, x[T], cg::plus<int>()) + cg::labeled_partition(narrow, T % 2).size();
}

__global__ void group_copy(int *y, const int *x)
{
    __shared__ __align__(16) int tile[128];
    cg::thread_block block = cg::this_thread_block();
    cg::memcpy_async(block, tile, x, sizeof tile);
    cg::wait(block);
    y[T] = tile[127 - T];
}

__global__ void pipeline_copy(int *y, const int *x)
{
    __shared__ int tile[128];
    __pipeline_memcpy_async(&tile[T], &x[T], sizeof(int));
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    y[T] = tile[127 - T];
}

__global__ void barrier_copy(int *y, const int *x)
{
    using Barrier = cuda::barrier<cuda::thread_scope_block>;
    __shared__ int tile[128];
    __shared__ __align__(8) char room[sizeof(Barrier)];
    Barrier &barrier = *(Barrier *)room;
    if (T == 0) init(&barrier, 128);
    __syncthreads();
    cuda::memcpy_async(&tile[T], &x[T], sizeof(int), barrier);
    barrier.arrive_and_wait();
    y[T] = tile[127 - T];
}
