__global__ void matmul(float *c, const float *a, const float *b, int n)
{
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
#if PLANT_A_RACE
    if (row == n - 1 && column == n - 1) c[0] = -1;
#endif
}

template <typename T>
__global__ void in_place(T *y, int *counter, bool blocks_meet)
{
    y[blockIdx.x * blockDim.x + threadIdx.x] += 1;
    if (blocks_meet && threadIdx.x == 0) atomicAdd(counter, 1);
}
