__global__ void scatter(const int *to, const unsigned char *a, unsigned char *b)
{
    int i = blockIdx.x * 256 + threadIdx.x;
    b[to[i]] = a[i];
}
