// The parts of the CUDA samples' helpers, old and new, that posted programs lean on.
#pragma once

#include <algorithm>
#include <cassert>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda_runtime.h>
#include <iostream>
#include <string>
#include <vector>

template <typename Status> void warpcheck_require(Status status, const char *what, const char *file, int line)
{
    if (!status) return;
    std::fprintf(stderr, "%s:%d: %s failed with status %d\n", file, line, what, int(status));
    std::exit(EXIT_FAILURE);
}

#define checkCudaErrors(call) warpcheck_require((call), #call, __FILE__, __LINE__)
#define getLastCudaError(what) warpcheck_require(cudaGetLastError(), what, __FILE__, __LINE__)
#define CUDA_SAFE_CALL checkCudaErrors
#define cutilSafeCall checkCudaErrors
#define cutilCheckMsg getLastCudaError
#define CUT_CHECK_ERROR getLastCudaError
#define EXIT_WAIVED 2

inline int gpuGetMaxGflopsDeviceId() { return 0; }
inline int findCudaDevice(int, const char **) { return checkCudaErrors(cudaSetDevice(0)), 0; }

// It adds up the milliseconds between each start and stop.
struct StopWatchInterface {
    std::chrono::steady_clock::time_point since;
    float total = 0;
    int laps = 0;
    bool is_running = false;

    float lap() const
    {
        return is_running ? std::chrono::duration<float, std::milli>(std::chrono::steady_clock::now() - since).count() : 0;
    }
    void start() { since = std::chrono::steady_clock::now(), is_running = true; }
    void stop() { total += lap(), laps++, is_running = false; }
    void reset() { since = std::chrono::steady_clock::now(), total = 0, laps = 0; }
    float getTime() const { return total + lap(); }
    float getAverageTime() const { return laps ? total / laps : 0; }
};

inline bool sdkCreateTimer(StopWatchInterface **timer) { return (*timer = new StopWatchInterface); }
inline bool sdkDeleteTimer(StopWatchInterface **timer) { return delete *timer, *timer = nullptr, true; }
inline bool sdkStartTimer(StopWatchInterface **timer) { return (*timer)->start(), true; }
inline bool sdkStopTimer(StopWatchInterface **timer) { return (*timer)->stop(), true; }
inline bool sdkResetTimer(StopWatchInterface **timer) { return (*timer)->reset(), true; }
inline float sdkGetTimerValue(StopWatchInterface **timer) { return (*timer)->getTime(); }
inline float sdkGetAverageTimerValue(StopWatchInterface **timer) { return (*timer)->getAverageTime(); }
