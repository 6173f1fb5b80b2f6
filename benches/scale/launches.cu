// Correct programs whose cost on the CPU engine must follow what they touch. Usage: launches MODE NUMBER
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <unistd.h>

constexpr int WARP = 32;
constexpr size_t ROW_BYTES = WARP * sizeof(int);

__global__ void bump(int *row) { row[threadIdx.x] += 1; }

// 1,000 small launches on one large buffer.
static void small_on_big(size_t bytes, bool is_managed)
{
    int *buffer, row[WARP];
    is_managed ? cudaMallocManaged(&buffer, bytes) : cudaMalloc(&buffer, bytes);
    cudaMemset(buffer, 0, bytes);
    for (int i = 0; i < 1000; i++) bump<<<1, WARP>>>(buffer + WARP * i);
    cudaMemcpy(row, buffer, ROW_BYTES, cudaMemcpyDeviceToHost);
    cudaFree(buffer);
}

// They are all live at the end, which is a leak and only a warning.
static void allocations(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int *buffer, row[WARP];
        cudaMalloc(&buffer, ROW_BYTES);
        cudaMemset(buffer, 0, ROW_BYTES);
        bump<<<1, WARP>>>(buffer);
        cudaMemcpy(row, buffer, ROW_BYTES, cudaMemcpyDeviceToHost);
    }
}

// A pipeline on two streams, which the host waits for only at the end.
static void chunks(size_t count)
{
    int *device, *pinned;
    cudaMalloc(&device, ROW_BYTES * count);
    cudaMallocHost(&pinned, ROW_BYTES * count);
    memset(pinned, 0, ROW_BYTES * count);
    cudaStream_t streams[2];
    for (auto &stream : streams) cudaStreamCreate(&stream);
    for (size_t i = 0; i < count; i++) {
        cudaMemcpyAsync(device + WARP * i, pinned + WARP * i, ROW_BYTES, cudaMemcpyHostToDevice, streams[i % 2]);
        bump<<<1, WARP, 0, streams[i % 2]>>>(device + WARP * i);
        cudaMemcpyAsync(pinned + WARP * i, device + WARP * i, ROW_BYTES, cudaMemcpyDeviceToHost, streams[i % 2]);
    }
    cudaDeviceSynchronize();
}

// The engine is this program's parent.
static double resident_mib()
{
    double mib = 0;
    for (pid_t process : {getpid(), getppid()}) {
        size_t mapped, resident;
        std::ifstream("/proc/" + std::to_string(process) + "/statm") >> mapped >> resident;
        mib += resident * sysconf(_SC_PAGESIZE) / 1048576.0;
    }
    return mib;
}

// Prints what a buffer adds to the memory of the engine and the program, when all but one row is left alone.
static void untouched(size_t bytes)
{
    allocations(1);
    double before = resident_mib();
    int *buffer, row[WARP];
    if (cudaMalloc(&buffer, bytes) != cudaSuccess) std::exit(1);
    cudaMemset(buffer, 0, ROW_BYTES);
    bump<<<1, WARP>>>(buffer);
    cudaMemcpy(row, buffer, ROW_BYTES, cudaMemcpyDeviceToHost);
    std::printf("%.1f", resident_mib() - before);
}

int main(int, char **argv)
{
    std::string mode = argv[1];
    size_t number = std::atol(argv[2]);
    if (mode == "small-on-big") small_on_big(number, false);
    if (mode == "small-on-big-managed") small_on_big(number, true);
    if (mode == "allocations") allocations(number);
    if (mode == "chunks") chunks(number);
    if (mode == "untouched") untouched(number);
    cudaDeviceReset();
}
