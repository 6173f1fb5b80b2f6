// What the kernels of this folder share. All are correct, so any finding is a false alarm.
// Each is launched as 4 blocks of 64 threads. x has a value for each thread, and y and `work` start as zeros.
#pragma once

#define T threadIdx.x
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define KERNEL(name) __global__ void name(int *y, const int *x, int *work)

constexpr int BLOCK = 64, COUNT = 256;
