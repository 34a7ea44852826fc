#pragma once

#include <benchmark/benchmark.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <vector>

// Checks one run of `launch(x, y, n)`, with y all zero, against the CPU; and then times it.
template <class Launch, class Expected>
int measure(int argc, char** argv, const char* name, Launch launch, Expected expected) {
    int gpus = 0;
    if (cudaGetDeviceCount(&gpus) != cudaSuccess || !gpus) return std::puts("no GPU"), 77;
    constexpr int n = 1 << 22;
    std::vector<float> values(n);
    for (int i = 0; i < n; ++i) values[i] = i % 100;
    float *x, *y;
    cudaMalloc(&x, n * sizeof(float));
    cudaMalloc(&y, n * sizeof(float));
    cudaMemcpy(x, values.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    cudaMemset(y, 0, n * sizeof(float));
    launch(x, y, n);
    cudaMemcpy(values.data(), y, n * sizeof(float), cudaMemcpyDeviceToHost);
    for (int i = 0; i < n; ++i)
        if (values[i] != expected(float(i % 100))) return std::puts("WRONG"), 1;

    benchmark::Initialize(&argc, argv);
    benchmark::AddCustomContext("sources", TOP_LEVEL_DIR);
    benchmark::RegisterBenchmark(name, [=](benchmark::State& state) {
        for (auto _ : state) {
            launch(x, y, n);
            cudaDeviceSynchronize();
        }
    })->UseRealTime();
    benchmark::RunSpecifiedBenchmarks();
    return 0;
}
