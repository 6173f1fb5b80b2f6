// routines GROUP: calls cuBLAS, cuFFT or cuRAND. The expected text was recorded on a GPU.
#include <cmath>
#include <cublas_v2.h>
#include <cublasXt.h>
#include <cufftXt.h>
#include <curand.h>
#include <map>
#include <string>
#include <vector>

#include "show.h"

constexpr int ROOM = 256;

// Small integers, whose sums and products are exact in any order.
template <class T> T *numbers(int seed)
{
    std::vector<T> values;
    for (int i = 0; i < ROOM; i++) values.push_back(T(float((i * seed + i / 5) % 7 - 3)));
    T *pointer;
    cudaMalloc(&pointer, ROOM * sizeof(T)), cudaMemcpy(pointer, values.data(), ROOM * sizeof(T), H2D);
    return pointer;
}

// The status, and sums that depend on every element and its place.
template <class T> void print(const char *call, int status, const T *result, int count = ROOM)
{
    std::vector<T> values(count);
    cudaMemcpy(values.data(), result, count * sizeof(T), ANY);
    double plain = 0, weighted = 0;
    for (int i = 0; i < count; i++) plain += double(values[i]), weighted += double(values[i]) * (i % 11 - 4);
    std::printf("%s: %d, %.1f %.1f\n", call, status, std::round(plain * 10 + 0.01) / 10 + 0, std::round(weighted * 10 + 0.01) / 10 + 0);
}
#define INTO(T, ...) { T *c = numbers<T>(5); print(#__VA_ARGS__, (__VA_ARGS__), c); }
#define SCALAR(T, ...) { T r[2] = {}; print(#__VA_ARGS__, (__VA_ARGS__), r, 2); }

static cublasHandle_t h;
constexpr auto N = CUBLAS_OP_N, T = CUBLAS_OP_T, C = CUBLAS_OP_C;
constexpr auto LOWER = CUBLAS_FILL_MODE_LOWER, UPPER = CUBLAS_FILL_MODE_UPPER;
constexpr auto LEFT = CUBLAS_SIDE_LEFT, RIGHT = CUBLAS_SIDE_RIGHT;
constexpr auto UNIT = CUBLAS_DIAG_UNIT, NON_UNIT = CUBLAS_DIAG_NON_UNIT;
const float two = 2, less = -1, zero = 0;
const double wide_two = 2;
const cuComplex turn = {1, 2}, none = {};
#define Z(pointer) (cuComplex *)(pointer)

static void vectors()
{
    float *a = numbers<float>(1), *b = numbers<float>(3), host[ROOM] = {1, 2, 3, 4, 5, 6};
    cublasCreate(&h);
    INTO(float, cublasSaxpy(h, 20, &two, a, 2, c, 3))
    INTO(float, cublasSaxpy(h, 20, &two, a, -2, c, 1))
    INTO(float, cublasSaxpy(h, -1, &two, a, 1, c, 1))
    INTO(double, cublasDscal(h, 9, &wide_two, c, 2))
    INTO(float, cublasSscal(h, 9, &two, c, -1))
    INTO(float, cublasCscal(h, 9, &turn, Z(c), 1))
    INTO(float, cublasCsscal(h, 9, &two, Z(c), 1))
    INTO(float, cublasScopy(h, 9, a, 1, c, 4))
    INTO(float, cublasSswap(h, 9, numbers<float>(2), 1, c, 1))
    SCALAR(float, cublasSdot(h, 30, a, 1, b, 2, r))
    SCALAR(float, cublasCdotu(h, 30, Z(a), 1, Z(b), 1, Z(r)))
    SCALAR(float, cublasCdotc(h, 30, Z(a), 1, Z(b), 1, Z(r)))
    SCALAR(float, cublasSnrm2(h, 30, a, 1, r))
    SCALAR(float, cublasScasum(h, 30, Z(a), 1, r))
    SCALAR(int, cublasIsamax(h, 30, a + 1, 1, r))
    SCALAR(int, cublasIsamin(h, 30, a, 2, r))
    SCALAR(int, cublasIsamax(h, 0, a, 1, r))
    INTO(float, cublasSetVector(6, 4, host, 1, c, 3))
    INTO(float, cublasSetMatrix(2, 3, 4, host, 2, c, 5))
    INTO(float, cublasSetMatrix(3, 2, 4, host, 2, c, 5))
    SCALAR(float, cublasGetVector(2, 4, a, 3, r, 1))
    cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE);
    INTO(float, cublasSdot(h, 30, a, 1, b, 1, c))
    INTO(float, cublasSscal(h, 30, a, c, 1))
    INTO(float, cublasSscal(nullptr, 30, a, c, 1))
}

static void matrices()
{
    float *a = numbers<float>(1), *b = numbers<float>(3);
    cublasCreate(&h);
    INTO(float, cublasSgemv(h, N, 3, 5, &two, a, 4, b, 1, &less, c, 2))
    INTO(float, cublasSgemv(h, T, 3, 5, &two, a, 4, b, 1, &zero, c, 1))
    INTO(float, cublasSgemv(h, N, 3, 5, &two, a, 2, b, 1, &zero, c, 1))
    INTO(float, cublasSgemv(h, N, 3, 5, &two, a, 3, b, 0, &zero, c, 1))
    INTO(float, cublasSsymv(h, UPPER, 4, &two, a, 5, b, 1, &less, c, 1))
    INTO(float, cublasSger(h, 3, 5, &two, a, 1, b, 2, c, 4))
    INTO(float, cublasCgerc(h, 3, 5, &turn, Z(a), 1, Z(b), 2, Z(c), 4))
    INTO(float, cublasStrmv(h, LOWER, T, NON_UNIT, 4, a, 5, c, 1))
    INTO(float, cublasStrsv(h, UPPER, N, UNIT, 4, a, 5, c, 1))
    INTO(float, cublasStrsm(h, LEFT, LOWER, T, UNIT, 3, 4, &two, a, 5, c, 6))
    INTO(float, cublasStrsm(h, RIGHT, UPPER, N, UNIT, 3, 4, &two, a, 5, c, 6))
    INTO(float, cublasStrmm(h, RIGHT, LOWER, T, NON_UNIT, 3, 4, &two, a, 5, b, 3, c, 6))
    INTO(float, cublasSsymm(h, RIGHT, LOWER, 3, 4, &two, a, 5, b, 3, &less, c, 6))
    INTO(float, cublasSsyrk(h, UPPER, T, 3, 4, &two, a, 5, &less, c, 6))
    INTO(float, cublasSgeam(h, T, N, 3, 4, &two, a, 5, &less, b, 3, c, 6))
    INTO(float, cublasSgeam(h, T, N, 3, 3, &two, c, 3, &zero, b, 3, c, 3))
    INTO(float, cublasSdgmm(h, RIGHT, 3, 4, a, 5, b, 2, c, 6))
    INTO(float, cublasSgemm(h, N, T, 3, 4, 5, &two, a, 6, b, 4, &less, c, 7))
    INTO(float, cublasSgemm(h, T, N, 3, 4, 5, &two, a, 3, b, 5, &less, c, 7))
    INTO(float, cublasSgemm(h, N, N, -3, 4, 5, &two, a, 3, b, 5, &less, c, 7))
    INTO(float, cublasSgemm(h, N, N, 3, 4, 0, &two, a, 3, b, 5, &less, c, 7))
    INTO(float, cublasCgemm(h, C, N, 3, 4, 5, &turn, Z(a), 5, Z(b), 5, &none, Z(c), 3))
    INTO(float, cublasSgemmStridedBatched(h, N, N, 3, 4, 5, &two, a, 3, 15, b, 5, 0, &less, c, 3, 20, 3))
    auto table = [](float *first) {
        float *pointers[] = {first + 64, first}, **copy;
        return cudaMalloc(&copy, 16), cudaMemcpy(copy, pointers, 16, H2D), copy;
    };
    INTO(float, cublasSgemmBatched(h, N, N, 3, 4, 5, &two, table(a), 3, table(b), 5, &less, table(c), 3, 2))
    __half *x = numbers<__half>(1), *y = numbers<__half>(3), half_two = 2.0f;
    INTO(__half, cublasHgemm(h, N, N, 8, 8, 8, &half_two, x, 8, y, 8, &half_two, c, 8))
    INTO(float, cublasGemmEx(h, T, N, 8, 8, 8, &two, x, CUDA_R_16F, 8, y, CUDA_R_16F, 8, &less, c, CUDA_R_32F, 8, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT))
    const int one = 1;
    INTO(int, cublasGemmEx(h, T, N, 8, 8, 8, &one, numbers<int8_t>(1), CUDA_R_8I, 8, numbers<int8_t>(3), CUDA_R_8I, 8, &one, c, CUDA_R_32I, 8, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT))
}

static void updates()
{
    float *a = numbers<float>(1), *b = numbers<float>(3);
    cublasMath_t mode;
    cublasCreate(&h), cublasSetMathMode(h, CUBLAS_PEDANTIC_MATH), cublasGetMathMode(h, &mode);
    VALUE(mode);
    INTO(float, cublasScopy(h, 9, a, 1, c, -2))
    INTO(float, cublasSrot(h, 9, c, 1, c + 20, 2, &two, &less))
    INTO(float, cublasSsyr(h, LOWER, 4, &two, a, 2, c, 5))
    INTO(float, cublasSsyr2(h, UPPER, 4, &two, a, 2, b, 1, c, 5))
    INTO(float, cublasCher(h, LOWER, 4, &two, Z(a), 2, Z(c), 5))
    INTO(float, cublasCher2(h, UPPER, 4, &turn, Z(a), 2, Z(b), 1, Z(c), 5))
    INTO(float, cublasChemv(h, UPPER, 4, &turn, Z(a), 5, Z(b), 1, &turn, Z(c), 1))
    INTO(float, cublasChemm(h, RIGHT, LOWER, 3, 4, &turn, Z(a), 5, Z(b), 3, &turn, Z(c), 6))
    INTO(float, cublasCherk(h, UPPER, C, 3, 4, &two, Z(a), 5, &less, Z(c), 6))
    INTO(float, cublasCher2k(h, LOWER, N, 3, 4, &turn, Z(a), 5, Z(b), 4, &less, Z(c), 6))
    INTO(float, cublasSsyr2k(h, LOWER, T, 3, 4, &two, a, 5, b, 4, &less, c, 6))
    INTO(float, cublasSsyrkx(h, LOWER, N, 3, 4, &two, a, 5, a, 5, &less, c, 6))
    INTO(float, cublasCgemm3m(h, C, N, 3, 4, 5, &turn, Z(a), 5, Z(b), 5, &none, Z(c), 3))
    auto table = [](float *first) {
        float *pointers[] = {first + 64, first}, **copy;
        return cudaMalloc(&copy, 16), cudaMemcpy(copy, pointers, 16, H2D), copy;
    };
    INTO(float, cublasStrsmBatched(h, LEFT, LOWER, T, UNIT, 3, 4, &two, table(a), 5, table(c), 6, 2))
    INTO(float, cublasGemmEx(h, N, N, 8, 8, 8, &two, a, CUDA_R_16F, 8, b, CUDA_R_32F, 8, &less, c, CUDA_R_32F, 8, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT))
    INTO(float, cublasGemmEx(h, N, N, 8, 8, 8, &two, a, CUDA_R_32F, 8, b, CUDA_R_32F, 8, &less, c, CUDA_R_16F, 8, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT))
    cufftHandle plan;
    cufftPlan1d(&plan, 8, CUFFT_R2C, 1);
    INTO(float, cufftExecR2C(plan, a + 1, Z(c)))
    cudaSharedMemConfig banks;
    cudaDeviceGetSharedMemConfig(&banks);
    VALUE(banks);
}

template <class V> V *on_device(std::vector<V> values)
{
    V *copy;
    return cudaMalloc(&copy, values.size() * sizeof(V)), cudaMemcpy(copy, values.data(), values.size() * sizeof(V), H2D), copy;
}

// The second matrix is singular.
static void factors()
{
    float *a = on_device<float>({1, 2, 4, 1, 4, 4, 1, 0, 8, 1, 2, 4, 2, 4, 8, 0, 1, 0}), **both = on_device<float *>({a, a + 9});
    int *pivots = numbers<int>(1), *statuses = numbers<int>(1), status = 7;
    cublasCreate(&h);
    print("getrf", cublasSgetrfBatched(h, 3, both, 3, pivots, statuses, 2), a, 9);
    print("its pivots", 0, pivots, 3), print("its statuses", 0, statuses, 2);
    INTO(float, cublasSgetriBatched(h, 3, both, 3, pivots, on_device<float *>({c}), 4, statuses, 1))
    INTO(float, cublasSgetrsBatched(h, N, 3, 2, both, 3, pivots, on_device<float *>({c}), 4, &status, 1))
    INTO(float, cublasSgetrsBatched(h, T, 3, 1, both, 3, pivots, on_device<float *>({c}), 3, &status, 1))
    VALUE(status);
    INTO(float, cublasSgetrsBatched(h, N, 3, 1, both, 3, pivots, on_device<float *>({c}), 2, &status, 1))
    VALUE(cublasSgetrfBatched(h, 3, both, 2, pivots, statuses, 2));
    float *unpivoted = on_device<float>({2, 4, 1, 6});
    print("getrf with no pivots", cublasSgetrfBatched(h, 2, on_device<float *>({unpivoted}), 2, nullptr, statuses, 1), unpivoted, 4);
    cublasXtHandle_t xt;
    int device = 0;
    float x[] = {1, 2, 3, 4, 5, 6}, product[] = {1, 1, 1, 1};
    cublasXtCreate(&xt);
    VALUE(cublasXtDeviceSelect(xt, 1, &device));
    print("cuBLASXt", cublasXtSgemm(xt, N, T, 2, 2, 3, &two, x, 2, x, 2, &less, product, 2), product, 4);
    INTO(float, cublasXtSgemm(xt, T, N, 2, 2, 3, &two, x, 3, numbers<float>(1), 3, &zero, c, 5))
}

static void transforms()
{
    float *a = numbers<float>(1);
    cufftHandle p;
    INTO(float, (cufftPlan1d(&p, 12, CUFFT_C2C, 2), cufftExecC2C(p, Z(a), Z(c), CUFFT_FORWARD)))
    INTO(float, cufftExecC2C(p, Z(c), Z(c), CUFFT_INVERSE))
    INTO(float, cufftExecR2C(p, a, Z(c)))
    INTO(float, cufftExecC2C(p, Z(a), Z(c), 0))
}

static void layouts()
{
    float *a = numbers<float>(1);
    cufftHandle p;
    INTO(float, (cufftPlan1d(&p, 7, CUFFT_R2C, 3), cufftExecR2C(p, a, Z(c))))
    INTO(float, cufftExecR2C(p, c, Z(c)))
    INTO(float, (cufftPlan2d(&p, 3, 8, CUFFT_R2C), cufftExecR2C(p, a, Z(c))))
    float *spectrum = numbers<float>(2);
    cufftExecR2C(p, a, Z(spectrum));
    INTO(float, (cufftPlan2d(&p, 3, 8, CUFFT_C2R), cufftExecC2R(p, Z(spectrum), c)))
    INTO(double, (cufftPlan3d(&p, 2, 3, 4, CUFFT_Z2Z), cufftExecZ2Z(p, (double2 *)c, (double2 *)c, CUFFT_FORWARD)))
    int sizes[] = {3, 4}, rooms[] = {3, 5};
    INTO(float, (cufftPlanMany(&p, 2, sizes, rooms, 2, 1, sizes, 1, 20, CUFFT_C2C, 2), cufftExecC2C(p, Z(a), Z(c), CUFFT_FORWARD)))
    long long size = 12;
    size_t work;
    cufftCreate(&p);
    VALUE(cufftXtMakePlanMany(p, 1, &size, nullptr, 1, 1, CUDA_R_32F, nullptr, 1, 1, CUDA_C_32F, 2, &work, CUDA_C_32F));
    INTO(float, cufftXtExec(p, a, c, CUFFT_FORWARD))
    VALUE(cufftPlan1d(&p, 0, CUFFT_C2C, 1));
    VALUE(cufftPlan1d(&p, 8, CUFFT_C2C, 0));
    VALUE(cufftPlan1d(&p, 8, cufftType(5), 1));
}

template <class V> void sample(const char *call, int status, const V *values)
{
    std::printf("%s: %d,", call, status);
    for (int at : {0, 1, 2, 4095, 4096, 8191, 8192, 8999}) {
        V value;
        cudaMemcpy(&value, values + at, sizeof value, ANY);
        std::printf(V(0.5) ? " %.3f" : " %.0f", double(value));
    }
    std::printf("\n");
}
#define DRAW(V, ...) sample(#__VA_ARGS__, (__VA_ARGS__), (V *)out)

static void generators()
{
    void *out;
    cudaMalloc(&out, 9000 * 8);
    curandGenerator_t g;
    auto fresh = [&] { return curandCreateGenerator(&g, CURAND_RNG_PSEUDO_DEFAULT), curandSetPseudoRandomGeneratorSeed(g, 1234ull << 28), g; };
    DRAW(unsigned, curandGenerate(fresh(), (unsigned *)out, 9000));
    DRAW(unsigned, curandGenerate(g, (unsigned *)out, 9000));
    DRAW(unsigned, (curandSetGeneratorOffset(fresh(), 5000), curandGenerate(g, (unsigned *)out, 9000)));
    DRAW(float, curandGenerateUniform(fresh(), (float *)out, 9000));
    DRAW(double, curandGenerateUniformDouble(fresh(), (double *)out, 9000));
    DRAW(float, curandGenerateNormal(fresh(), (float *)out, 9000, 1, 2));
    DRAW(float, curandGenerateNormal(g, (float *)out, 9000, 1, 2));
    DRAW(double, curandGenerateNormalDouble(fresh(), (double *)out, 9000, 1, 2));
    DRAW(float, curandGenerateLogNormal(fresh(), (float *)out, 9000, 0, 0.5));
    VALUE(curandGenerateNormal(g, (float *)out, 9, 0, 1));
    VALUE(curandCreateGenerator(&g, curandRngType_t(7)));
    out = new float[9000];
    DRAW(float, (curandCreateGeneratorHost(&g, CURAND_RNG_PSEUDO_XORWOW), curandGenerateUniform(g, (float *)out, 9000)));
}

static void sequences()
{
    void *out;
    cudaMalloc(&out, 9000 * 8);
    curandGenerator_t g;
    auto fresh = [&](curandRngType_t type) { return curandCreateGenerator(&g, type), curandSetQuasiRandomGeneratorDimensions(g, 3), g; };
    constexpr auto NARROW = CURAND_RNG_QUASI_SOBOL32, WIDE = CURAND_RNG_QUASI_SOBOL64;
    DRAW(unsigned, curandGenerate(fresh(NARROW), (unsigned *)out, 9000));
    DRAW(unsigned, curandGenerate(g, (unsigned *)out, 9000));
    DRAW(unsigned, (curandSetQuasiRandomGeneratorDimensions(g, 1000), curandGenerate(g, (unsigned *)out, 9000)));
    DRAW(unsigned, (curandSetGeneratorOffset(fresh(NARROW), 5000), curandGenerate(g, (unsigned *)out, 9000)));
    DRAW(float, curandGenerateUniform(fresh(NARROW), (float *)out, 9000));
    DRAW(double, curandGenerateUniformDouble(fresh(NARROW), (double *)out, 9000));
    DRAW(float, curandGenerateUniform(fresh(WIDE), (float *)out, 9000));
    DRAW(double, curandGenerateUniformDouble(fresh(WIDE), (double *)out, 9000));
    DRAW(float, curandGenerateNormal(fresh(NARROW), (float *)out, 9000, 1, 2));
    DRAW(double, curandGenerateNormalDouble(fresh(WIDE), (double *)out, 9000, 1, 2));
    DRAW(float, curandGenerateLogNormal(fresh(NARROW), (float *)out, 9000, 0, 0.5));
    VALUE(curandGenerateNormal(g, (float *)out, 9, 0, 1));
    VALUE(curandGenerateUniform(g, (float *)out, 10));
    VALUE(curandGenerate(fresh(WIDE), (unsigned *)out, 9));
    VALUE(curandSetPseudoRandomGeneratorSeed(g, 1));
    VALUE(curandSetQuasiRandomGeneratorDimensions(g, 0));
    VALUE(curandSetQuasiRandomGeneratorDimensions(g, 20001));
    VALUE(curandSetGeneratorOrdering(g, CURAND_ORDERING_QUASI_DEFAULT));
    VALUE(curandSetGeneratorOrdering(g, CURAND_ORDERING_PSEUDO_BEST));
    VALUE(curandSetQuasiRandomGeneratorDimensions(fresh(CURAND_RNG_PSEUDO_XORWOW), 2));
    VALUE(curandSetGeneratorOrdering(g, CURAND_ORDERING_QUASI_DEFAULT));
    DRAW(unsigned, (curandSetGeneratorOrdering(g, CURAND_ORDERING_PSEUDO_LEGACY), curandGenerate(g, (unsigned *)out, 9000)));
    curandDirectionVectors32_t *narrow;
    curandDirectionVectors64_t *wide;
    VALUE(curandGetDirectionVectors32(&narrow, CURAND_DIRECTION_VECTORS_64_JOEKUO6));
    VALUE(curandGetDirectionVectors32(&narrow, CURAND_DIRECTION_VECTORS_32_JOEKUO6));
    VALUE(curandGetDirectionVectors64(&wide, CURAND_DIRECTION_VECTORS_64_JOEKUO6));
    unsigned long long hashes[2] = {};
    for (int dimension = 0; dimension < 20000; dimension++) {
        for (auto vector : narrow[dimension]) hashes[0] = hashes[0] % 1000000007 * 31 + vector;
        for (auto vector : wide[dimension]) hashes[1] = hashes[1] % 1000000007 * 31 + vector;
    }
    VALUE(hashes[0]), VALUE(hashes[1]);
}

__global__ void idle() {}

int main(int, char **argv)
{
    const std::map<std::string, void (*)()> groups = {
        {"vectors", vectors},
        {"matrices", matrices},
        {"updates", updates},
        {"factors", factors},
        {"transforms", transforms},
        {"layouts", layouts},
        {"generators", generators},
        {"sequences", sequences},
    };
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    idle<<<1, 1>>>();
    groups.at(argv[1])();
}
