// Mistakes that show only if blocks or warps run in some order other than that of their indices.
#include "kernel.cuh"

// The second thread looks once, and goes on whatever it sees.
__device__ void hand_over(unsigned from, unsigned to, int *y, int *work)
{
    if (THREAD == from) { work[1] = 5; __threadfence(); atomicExch(work, 1); }
    if (THREAD != to) return;
    while (!atomicAdd(work, 0) && FIXED) {}
    __threadfence();
    y[0] = work[1];
}
KERNEL(earlier_block_not_awaited) { hand_over(0, 64, y, work); }
KERNEL(later_block_not_awaited) { hand_over(64, 0, y, work); }
KERNEL(earlier_warp_not_awaited) { hand_over(0, 32, y, work); }

// The lock orders the first block's set-up before the second's read only if the first block takes it first.
KERNEL(set_up_outside_lock) {
    if (T != 0) return;
    if (blockIdx.x == 0) work[1] = 5;
    while (atomicCAS(work, 0, 1)) {}
    __threadfence();
    work[2] += 1;
    __threadfence();
    atomicExch(work, 0);
    if (blockIdx.x == (FIXED ? 0 : 1)) y[0] = work[1];
}

// These have no race, but their results depend on the order.
KERNEL(output_in_order_of_tickets) { int ticket = atomicAdd(work, 1); y[ticket] = FIXED ? ticket : THREAD; }
KERNEL(first_claim_wins) { if (atomicCAS(work, 0, 1) == 0) y[0] = FIXED ? 1 : 1 + THREAD; }
KERNEL(updates_that_do_not_commute) {
    if (T != 0) return;
    while (atomicCAS(work, 0, 1)) {}
    __threadfence();
    y[0] = (FIXED ? 1 : 10) * y[0] + 1 + blockIdx.x;
    __threadfence();
    atomicExch(work, 0);
}
