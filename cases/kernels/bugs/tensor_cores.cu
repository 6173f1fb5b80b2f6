// The tensor-core kernels, each with one of its instructions changed. A variant's macro chooses the kernel and the bug.
#include "../../../kernels/detail/tensor_cores.cuh"

#if WAITS_FOR_LESS
template <int UNFINISHED> __device__ void wait_for_less() { wait_group<UNFINISHED + 1>(); }
#define wait_group wait_for_less
#elif ONLY_WARP_BARRIERS
#define __syncthreads __syncwarp
#elif RELEASES_EARLY
template <int UNFINISHED> __device__ void wait_for_less() { wgmma_wait_group<2 * UNFINISHED>(); }
#define wgmma_wait_group wait_for_less
#elif READS_SUMS_EARLY
template <int> __device__ void wait_for_all_but_one() { wgmma_wait_group<1>(); }
#define wgmma_wait_group wait_for_all_but_one
#elif NO_PROXY_FENCE
#define fence_async_proxy()
#endif

#if MMA_MATMUL
#include "../../../kernels/mma_matmul.cu"
#elif ATTENTION
#include "../../../kernels/attention.cu"
#else
#include "../../../kernels/wgmma_matmul.cu"
#endif
