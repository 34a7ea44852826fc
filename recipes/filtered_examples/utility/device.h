#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

inline void must(hipError_t status) {
    if (status == hipSuccess) return;
    std::puts(hipGetErrorString(status));
    std::exit(1);
}

inline void skip_without_gpu() {
    int gpus = 0;
    if (hipGetDeviceCount(&gpus) == hipSuccess && gpus) return;
    std::puts("no GPU");
    std::exit(77);
}

template <class T>
T* upload(const std::vector<float>& values) {
    std::vector<T> converted(values.begin(), values.end());
    T* device;
    must(hipMalloc(&device, converted.size() * sizeof(T)));
    must(hipMemcpy(device, converted.data(), converted.size() * sizeof(T), hipMemcpyHostToDevice));
    return device;
}

template <class T>
std::vector<float> download(const T* device, int count) {
    std::vector<T> values(count);
    must(hipGetLastError());
    must(hipMemcpy(values.data(), device, count * sizeof(T), hipMemcpyDeviceToHost));
    return {values.begin(), values.end()};
}
