// cp.async (9.7.9.25.3) and mbarriers (9.7.13.15), an instruction to a function.
#pragma once

using Mbarrier = unsigned long long;

__device__ inline unsigned shared_address(const void *at) { return unsigned(__cvta_generic_to_shared(at)); }

__device__ inline void copy_async(int *to, const int *from)
{
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)), "l"(from) : "memory");
}
__device__ inline void commit_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int PENDING> __device__ void wait_group() { asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory"); }
__device__ inline void wait_all() { asm volatile("cp.async.wait_all;" ::: "memory"); }

__device__ inline void mbarrier_init(Mbarrier *barrier, unsigned count)
{
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(count) : "memory");
}
__device__ inline void mbarrier_arrive(Mbarrier *barrier)
{
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(shared_address(barrier)) : "memory");
}
// Arrives once the thread's earlier copies have ended.
__device__ inline void mbarrier_arrive_after_copies(Mbarrier *barrier)
{
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(barrier)) : "memory");
}
__device__ inline void mbarrier_wait(Mbarrier *barrier, unsigned parity)
{
    unsigned is_complete;
    do {
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(is_complete) : "r"(shared_address(barrier)), "r"(parity) : "memory");
    } while (!is_complete);
}
