// What the kernels of this folder share. Section numbers in their comments are the PTX manual's.
//
// Each kernel has one mistake, which FIXED=1 removes. Unless its case says otherwise, it is launched as 2 blocks of 64
// threads on two arrays of zeros. So threads 0 and 32 share a block but not a warp, and thread 64 is in another block.
//
// A case groups its kernels by their right result. In a variant whose name starts with "error" the declared finding is
// an error, in one that starts with "warning" there are only warnings, and one that starts with "fixed" has no finding.
#pragma once

#define T threadIdx.x
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define KERNEL(name) __global__ void name(int *y, int *work)

__device__ inline void raise_flag(int *flag) { *(volatile int *)flag = 1; }
__device__ inline void await_flag(int *flag) { while (*(volatile int *)flag == 0) {} }
