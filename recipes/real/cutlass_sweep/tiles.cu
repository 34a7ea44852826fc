// One half-precision GEMM of CUTLASS, with the tile and the stages that the recipe gives. It checks and times itself.
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "cutlass/gemm/device/gemm.h"

using Half = cutlass::half_t;
using Gemm = cutlass::gemm::device::Gemm<
    Half, cutlass::layout::RowMajor, Half, cutlass::layout::ColumnMajor, float, cutlass::layout::RowMajor, float,
    cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80, cutlass::gemm::GemmShape<TILE_M, TILE_N, 64>,
    cutlass::gemm::GemmShape<64, 64, 64>, cutlass::gemm::GemmShape<16, 8, 16>,
    cutlass::epilogue::thread::LinearCombination<float, 4, float, float>,
    cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<8>, STAGES>;

template <class T> T* on_gpu(const std::vector<T>& values) {
    T* copy = nullptr;
    cudaMalloc(&copy, values.size() * sizeof(T));
    cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
    return copy;
}

int main(int count, char** words) {
    const int size = count > 1 ? std::atoi(words[1]) : 2048, rounds = count > 2 ? std::atoi(words[2]) : 200;
    std::vector<Half> a(size_t(size) * size), b(a.size());
    std::vector<float> c(a.size());
    for (size_t at = 0; at < a.size(); at++) a[at] = Half(int(at % 7) - 3), b[at] = Half(int(at % 5) - 2);
    float* result = on_gpu(c);
    Gemm gemm;
    auto status = gemm({{size, size, size}, {on_gpu(a), size}, {on_gpu(b), size}, {result, size}, {result, size}, {1, 0}});
    auto error = cudaMemcpy(c.data(), result, c.size() * sizeof(float), cudaMemcpyDeviceToHost);
    if (status != cutlass::Status::kSuccess || error) {
        std::printf("cannot launch with %zu bytes of shared memory\n", sizeof(Gemm::GemmKernel::SharedStorage));
        return 1;
    }
    for (size_t at = 0; at < c.size(); at += c.size() / 1009 + 1) {
        float sum = 0;  // of small whole numbers, so it is exact
        for (int k = 0; k < size; k++) sum += float(a[at / size * size + k]) * float(b[at % size * size + k]);
        if (c[at] != sum) return std::printf("element %zu is %g, not %g\n", at, c[at], sum), 1;
    }
    cudaEvent_t start, end;
    cudaEventCreate(&start), cudaEventCreate(&end), cudaEventRecord(start);
    for (int round = 0; round < rounds; round++) gemm();
    cudaEventRecord(end), cudaEventSynchronize(end);
    float milliseconds = 0;
    cudaEventElapsedTime(&milliseconds, start, end);
    std::printf("took %.2f us\n", 1000 * milliseconds / rounds);
}
