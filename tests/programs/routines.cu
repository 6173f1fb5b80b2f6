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

SCENARIO(product_in_place)
{
    float *a = zeros();
    cublasSgemm(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &one, a, 8, zeros(), 8, &zero, a, 8);  //~ api-error
}

// Blocked factorisations update one part of a matrix from two others, whose columns interleave with its own.
SCENARIO(product_of_parts_of_one_matrix)
{
    float *a = zeros();
    cublasSgemm(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 4, 4, 4, &one, a + 4, 8, a + 32, 8, &one, a + 36, 8);
}

SCENARIO(routines_that_may_work_in_place)
{
    float *a = zeros(), *b = zeros();
    cublasHandle_t h = blas();
    cublasSaxpy(h, N, &one, a, 1, a, 1), cublasSswap(h, 8, a, 8, a, 8);
    cublasSgeam(h, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, &one, a, 8, &one, b, 8, a, 8);
    cublasSdgmm(h, CUBLAS_SIDE_LEFT, 8, 8, a, 8, b, 1, a, 8);
    cublasStrmm(h, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N, CUBLAS_DIAG_UNIT, 8, 8, &one, a, 8, b, 8, b, 8);
}

SCENARIO(vector_is_shifted_in_place)
{
    float *a = zeros();
    cublasScopy(blas(), N - 1, a, 1, a + 1, 1);  //~ api-error
}

SCENARIO(batch_sums_into_one_result)
{
    cublasSgemmStridedBatched(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, zeros(), 2, 4, zeros(), 2, 4, &one, zeros(), 2, 0, 3);  //~ api-error
}

SCENARIO(factors_of_two_types)
{
    cublasGemmEx(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &one, zeros(), CUDA_R_16F, 8, zeros(), CUDA_R_32F, 8, &zero, zeros(), CUDA_R_32F, 8, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);  //~ api-error
}

SCENARIO(result_with_a_negative_stride)
{
    float *y = managed<float>({0, 0, 0});
    cublasScopy(blas(), 3, managed<float>({1, 2, 3}), 1, y, -1);
    REQUIRE(are(y, {3, 2, 1}));
}

SCENARIO(handle_of_another_device)
{
    cublasHandle_t handle = blas();
    cudaSetDevice(1);
    cublasSscal(handle, N, &one, zeros(), 1);  //~ wrong-device
    cudaDeviceReset(), cudaSetDevice(0);
}

SCENARIO(hermitian_updates_keep_to_their_triangle)
{
    float *x = managed<float>({1, 2, 3, -1}), *y = managed<float>({0, 1, 2, 0}), *a = managed<float>({1, 9, 7, 7, 0, 0, 1, 9});
    const cuComplex turn = {0, 1};
    cublasCher(blas(), CUBLAS_FILL_MODE_UPPER, 2, &one, (cuComplex *)x, 1, (cuComplex *)a, 2);
    REQUIRE(are(a, {6, 0, 7, 7, 1, 7, 11, 0}));
    cublasCher2(blas(), CUBLAS_FILL_MODE_UPPER, 2, &turn, (cuComplex *)x, 1, (cuComplex *)y, 1, (cuComplex *)a, 2);
    REQUIRE(are(a, {8, 0, 7, 7, 0, 10, 15, 0}));
}

static cufftHandle plan_of(cufftType type, int size = 4)
{
    cufftHandle plan;
    return cufftPlan1d(&plan, size, type, 1), plan;
}

SCENARIO(transforms_of_columns)
{
    float *matrix = managed<float>({1, 0, 2, 0, 3, 0, 5, 0});
    int size = 2;
    cufftHandle plan;
    cufftPlanMany(&plan, 1, &size, &size, 2, 1, &size, 2, 1, CUFFT_C2C, 2);
    cufftExecC2C(plan, (cufftComplex *)matrix, (cufftComplex *)matrix, CUFFT_FORWARD);
    REQUIRE(are(matrix, {4, 0, 7, 0, -2, 0, -3, 0}));
}

SCENARIO(transforms_overlap_in_their_output)
{
    int size = 4;
    cufftHandle plan;
    cufftPlanMany(&plan, 1, &size, &size, 1, 4, &size, 1, 2, CUFFT_C2C, 2);
    cufftExecC2C(plan, (cufftComplex *)zeros(), (cufftComplex *)zeros(), CUFFT_FORWARD);  //~ api-error
}

SCENARIO(real_input_at_an_odd_element)
{
    cufftExecR2C(plan_of(CUFFT_R2C), zeros() + 1, (cufftComplex *)zeros());  //~ api-error
}

SCENARIO(spectrum_is_used_after_its_inverse)
{
    float *spectrum = zeros();
    cufftExecC2R(plan_of(CUFFT_C2R), (cufftComplex *)spectrum, zeros());  //~ uninitialized-read
    REQUIRE(total(spectrum, 6) < 1);
}

SCENARIO(spectrum_is_made_again_after_its_inverse)
{
    float *spectrum = managed<float>(std::vector<float>(6)), *signal = managed<float>(std::vector<float>(4));
    for (int round = 0; round < 2; round++) {
        std::fill_n(spectrum, 6, 0), spectrum[0] = 1;
        cufftExecC2R(plan_of(CUFFT_C2R), (cufftComplex *)spectrum, signal);
        REQUIRE(are(signal, {1, 1, 1, 1}));
    }
}

static void transform_in(cufftHandle plan, cudaStream_t own, float *values)
{
    cufftSetStream(plan, own), cufftExecC2C(plan, (cufftComplex *)values, (cufftComplex *)values, CUFFT_FORWARD);
}

SCENARIO(plan_in_two_streams_at_once)
{
    float *first = zeros(), *second = zeros();
    cufftHandle plan = plan_of(CUFFT_C2C);
    transform_in(plan, stream(), first);
    cufftSetStream(plan, stream());
    cufftExecC2C(plan, (cufftComplex *)second, (cufftComplex *)second, CUFFT_FORWARD);  //~ stream-race?
}

SCENARIO(plan_with_a_work_area_for_each_stream)
{
    float *first = zeros(), *second = zeros();
    cufftHandle plan = plan_of(CUFFT_C2C);
    cufftSetWorkArea(plan, device()), transform_in(plan, stream(), first);
    cufftSetWorkArea(plan, device()), transform_in(plan, stream(), second);
}

static void product_of_halves(const void *alpha, const void *beta)
{
    cublasGemmEx(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, alpha, zeros(), CUDA_R_16F, 8, zeros(), CUDA_R_16F, 8, beta, zeros(), CUDA_R_16F, 8, CUBLAS_COMPUTE_16F, CUBLAS_GEMM_DEFAULT);
}

SCENARIO(float_factor_for_a_product_in_halves)
{
    product_of_halves(&one, &zero);  //~ layout-mismatch
}

SCENARIO(two_half_factors_in_one_array)
{
    const __half factors[] = {1, 0};
    product_of_halves(factors, factors + 1);
}

SCENARIO(work_area_is_sized_first)
{
    size_t size = -1;
    REQUIRE(cufftEstimate1d(N, CUFFT_C2C, 1, &size) == CUFFT_SUCCESS && size != size_t(-1));
    cufftEstimate2d(N, 0, CUFFT_C2C, &size);  //~ api-error
}
