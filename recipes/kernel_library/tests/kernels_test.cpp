#include <cuda_runtime.h>

#include <cmath>
#include <cstdio>

#include "kernels.h"

constexpr int side = 16, n = side * side;
static int failures = 0;

static float input(int i) { return (i % 23 - 11) * 0.125f; }

static float* filled() {
    float* x;
    cudaMallocManaged(&x, n * sizeof(float));
    for (int i = 0; i < n; ++i) x[i] = input(i);
    return x;
}

template <class Expected>
static void check(const char* name, const float* x, Expected expected) {
    int wrong = cudaGetLastError() != cudaSuccess;
    for (int i = 0; i < n; ++i) wrong += !(std::fabs(x[i] - expected(i)) <= 1e-4f);
    std::printf("%s: %s\n", name, wrong ? "WRONG" : "ok");
    failures += wrong != 0;
}

int main() {
    std::printf("prebuilt kernels: %d\n", prebuilt_count());
    int gpus = 0;
    if (cudaGetDeviceCount(&gpus) != cudaSuccess || !gpus) return std::puts("no GPU"), 77;

    float* x = filled();
    gelu(x, n);
    check("gelu", x, [](int i) { return input(i) / (1 + std::exp(-1.702f * input(i))); });

    float sum = 0;
    for (int i = 0; i < n; ++i) sum += std::exp(input(i));
    softmax(x = filled(), n);
    check("softmax", x, [&](int i) { return std::exp(input(i)) / sum; });

    gemm(filled(), filled(), x, side);
    check("gemm", x, [](int i) {
        float dot = 0;
        for (int k = 0; k < side; ++k) dot += input(i / side * side + k) * input(k * side + i % side);
        return dot;
    });

    if (scale_prebuilt(x = filled(), 3, n)) {
        check("prebuilt scale", x, [](int i) { return 3 * input(i); });
    } else {
        failures += cudaGetLastError() != cudaSuccess;
        std::puts("prebuilt scale: none loaded for this GPU");
    }

#if MULTI_DEVICE
    float** ranks;
    cudaMallocManaged(&ranks, 2 * sizeof(float*));
    ranks[0] = filled(), ranks[1] = filled();
    all_reduce(ranks, 2, n);
    check("all-reduce", ranks[1], [](int i) { return 2 * input(i); });
#endif
    return failures != 0;
}
