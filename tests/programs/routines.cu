#include <algorithm>
#include <cublas_v2.h>
#include <cublasXt.h>
#include <cufftXt.h>
#include <curand.h>

#include "scenario.h"

const float one = 1, zero = 0;

static float *zeros(size_t count = N)
{
    float *values = device<float>(count);
    return cudaMemset(values, 0, count * sizeof(float)), values;
}

static cublasHandle_t blas()
{
    cublasHandle_t handle;
    return cublasCreate(&handle), handle;
}

__global__ void fill(float *values) { values[threadIdx.x] = 2; }

SCENARIO(kernel_feeds_a_product)
{
    float *a = device<float>(), *c = device<float>();
    fill<<<1, N>>>(a);
    cublasSgemm(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &one, a, 8, a, 8, &zero, c, 8);
    REQUIRE(total(c) == 32 * N);
}

SCENARIO(row_major_leading_dimension)
{
    cublasSgemm(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 8, 2, 4, &one, zeros(), 4, zeros(), 2, &zero, zeros(), 2);  //~ api-error
}

SCENARIO(small_result)
{
    cublasSgemm(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &one, zeros(), 8, zeros(), 8, &zero, zeros(N - 1), 8);  //~ out-of-bounds
}

SCENARIO(unwritten_result_with_beta)
{
    cublasSgemm(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &one, zeros(), 8, zeros(), 8, &one, device<float>(), 8);  //~ uninitialized-read
}

SCENARIO(unwritten_triangle_is_not_read)
{
    float *a = device<float>(4);
    cudaMemset(a + 1, 0, 4);
    cublasStrsv(blas(), CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N, CUBLAS_DIAG_UNIT, 2, a, 2, zeros(), 1);
}

SCENARIO(host_vector)
{
    float values[N] = {};
    cublasSscal(blas(), N, &one, values, 1);  //~ host-pointer
}

SCENARIO(device_result_in_host_mode)
{
    cublasSnrm2(blas(), N, zeros(), 1, zeros());  //~ device-pointer
}

SCENARIO(host_scalar_in_device_mode)
{
    cublasHandle_t handle = blas();
    cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
    cublasSscal(handle, N, &one, zeros(), 1);  //~ host-pointer
}

SCENARIO(host_table_of_a_batch)
{
    float *table[] = {zeros()};
    cublasSgemmBatched(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, table, 2, table, 2, &zero, table, 2, 1);  //~ host-pointer
}

SCENARIO(handle_in_another_stream)
{
    float *values = device<float>();
    fill<<<1, N, 0, stream(cudaStreamNonBlocking)>>>(values);
    cublasSscal(blas(), N, &one, values, 1);  //~ stream-race
}

SCENARIO(real_transform_in_place_without_padding)
{
    cufftHandle plan;
    float *values = zeros();
    cufftPlan1d(&plan, N, CUFFT_R2C, 1);
    cufftExecR2C(plan, values, (cufftComplex *)values);  //~ out-of-bounds
}

SCENARIO(destroyed_plan)
{
    cufftHandle plan;
    cufftPlan1d(&plan, N / 2, CUFFT_C2C, 1), cufftDestroy(plan);
    cufftExecC2C(plan, (cufftComplex *)zeros(), (cufftComplex *)zeros(), CUFFT_FORWARD);  //~ api-error
}

SCENARIO(odd_count_of_normal_numbers)
{
    curandGenerator_t generator;
    curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
    curandGenerateNormal(generator, zeros(), N - 1, 0, 1);  //~ api-error
}

template <typename T> static T *managed(std::vector<T> values)
{
    T *copy;
    cudaMallocManaged(&copy, values.size() * sizeof(T));
    return std::copy(values.begin(), values.end(), copy), copy;
}

static bool are(const float *values, std::vector<float> expected)
{
    cudaDeviceSynchronize();
    return std::equal(expected.begin(), expected.end(), values, [](float a, float b) { return fabsf(a - b) < 1e-5f; });
}

// The factors and the pivots are LAPACK's, and the second matrix is singular.
SCENARIO(factors_give_inverses_and_solutions)
{
    float *a = managed<float>({1, 2, 4, 1, 4, 4, 1, 0, 8}), *inverse = managed<float>(std::vector<float>(9));
    float **matrices = managed<float *>({a, managed<float>({1, 2, 4, 2, 4, 8, 0, 1, 0})}), *side = managed<float>({17, 21, 25});
    int *pivots = managed<int>(std::vector<int>(6)), *statuses = managed<int>({7, 7}), status = 7;
    cublasSgetrfBatched(blas(), 3, matrices, 3, pivots, statuses, 2);
    REQUIRE(are(a, {4, 0.5, 0.25, 4, 2, 0, 8, -4, -1}));
    REQUIRE(pivots[0] == 3 && pivots[1] == 2 && pivots[2] == 3 && statuses[0] == 0 && statuses[1] == 2);
    cublasSgetriBatched(blas(), 3, matrices, 3, pivots, managed<float *>({inverse}), 3, statuses, 1);
    REQUIRE(are(inverse, {4, -2, -1, -0.5, 0.5, 0, -0.5, 0.25, 0.25}));
    cublasSgetrsBatched(blas(), CUBLAS_OP_T, 3, 1, matrices, 3, pivots, managed<float *>({side}), 3, &status, 1);
    REQUIRE(are(side, {1, 2, 3}) && status == 0);
}

SCENARIO(matrices_to_factorise_are_listed_on_the_host)
{
    float *matrices[] = {zeros()};
    cublasSgetrfBatched(blas(), 8, matrices, 8, nullptr, device(), 1);  //~ host-pointer
}

SCENARIO(inverse_in_place)
{
    float **matrices = managed<float *>({managed<float>({2})});
    cublasSgetriBatched(blas(), 1, matrices, 1, nullptr, matrices, 1, device(), 1);  //~ api-error
    cudaDeviceSynchronize();
}

SCENARIO(product_in_host_memory)
{
    cublasXtHandle_t handle;
    float a[] = {1, 2, 3, 4}, c[4];
    cublasXtCreate(&handle), cublasXtSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, a, 2, a, 2, &zero, c, 2);
    REQUIRE(c[0] == 7 && c[1] == 10 && c[2] == 15 && c[3] == 22);
}

SCENARIO(small_product_in_host_memory)
{
    cublasXtHandle_t handle;
    float a[] = {1, 2, 3, 4}, c[3];
    cublasXtCreate(&handle);
    cublasXtSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, a, 2, a, 2, &zero, c, 2);  //~ host-overrun
}

SCENARIO(small_factor_in_host_memory)
{
    cublasXtHandle_t handle;
    std::vector<float> a(3);
    cublasXtCreate(&handle);
    cublasXtSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, a.data(), 2, zeros(), 2, &zero, zeros(), 2);  //~ host-overrun
}

SCENARIO(pivots_that_count_from_zero)
{
    float **matrices = managed<float *>({managed<float>({2})}), **inverses = managed<float *>({zeros()});
    cublasSgetriBatched(blas(), 1, matrices, 1, managed<int>({0}), inverses, 1, device(), 1);  //~ out-of-bounds
    cudaDeviceSynchronize();
}

SCENARIO(plan_from_data_types)
{
    float *spectrum = managed<float>(std::vector<float>(6));
    long long size = 4;
    size_t work;
    cufftHandle plan;
    cufftCreate(&plan);
    cufftXtMakePlanMany(plan, 1, &size, nullptr, 1, 1, CUDA_R_32F, nullptr, 1, 1, CUDA_C_32F, 1, &work, CUDA_C_32F);
    cufftXtExec(plan, managed<float>({1, 2, 3, 4}), spectrum, CUFFT_FORWARD);
    REQUIRE(are(spectrum, {10, 0, -2, 2, -2, 0}));
}
