// Compares FlashAttention's forward kernel for one dtype and head size with plain loops on the CPU.
#include <cuda_runtime.h>
#include <cutlass/numeric_types.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>

#include "flash.h"

using Element = cutlass::ELEMENT;
constexpr int kTokens = 200, kSize = HEAD_SIZE;

template <typename T> T* allocate(int count) {
    T* data = nullptr;
    if (cudaMallocManaged(&data, count * sizeof(T)) != cudaSuccess) std::exit(2);
    return data;
}

int main(int argc, char**) {
    const bool causal = argc > 1;
    const float scale = 1 / std::sqrt(float(kSize));
    Element *q = allocate<Element>(4 * kTokens * kSize), *k = q + kTokens * kSize, *v = k + kTokens * kSize;
    Element* out = v + kTokens * kSize;
    std::mt19937 random(1);
    std::generate(q, out, [&] { return Element(std::normal_distribution<float>()(random)); });

    flash::Flash_fwd_params params{};
    params.q_ptr = q, params.k_ptr = k, params.v_ptr = v, params.o_ptr = out;
    params.softmax_lse_ptr = allocate<float>(kTokens);
    params.q_row_stride = params.k_row_stride = params.v_row_stride = params.o_row_stride = kSize;
    params.b = params.h = params.h_k = params.h_h_k_ratio = 1;
    params.seqlen_q = params.seqlen_k = kTokens, params.seqlen_q_rounded = params.seqlen_k_rounded = 256;
    params.d = params.d_rounded = kSize;
    params.scale_softmax = scale, params.scale_softmax_log2 = scale * float(M_LOG2E);
    params.p_dropout = params.rp_dropout = 1;  // the share that is kept
    params.window_size_left = -1, params.window_size_right = causal ? 0 : -1;
    params.is_causal = causal, params.is_seqlens_k_cumulative = true;
    (causal ? flash::run_mha_fwd_<Element, kSize, true> : flash::run_mha_fwd_<Element, kSize, false>)(params, nullptr);
    if (cudaDeviceSynchronize() != cudaSuccess) return 2;

    int wrong = 0;
    double largest = 0;
    for (int row = 0; row < kTokens; ++row) {
        double total = 0, sums[kSize] = {};
        for (int column = 0; column < (causal ? row + 1 : kTokens); ++column) {
            double score = 0;
            for (int i = 0; i < kSize; ++i) score += float(q[row * kSize + i]) * float(k[column * kSize + i]);
            const double weight = std::exp(score * scale);
            total += weight;
            for (int i = 0; i < kSize; ++i) sums[i] += weight * float(v[column * kSize + i]);
        }
        for (int i = 0; i < kSize; ++i) {
            const double error = std::abs(sums[i] / total - float(out[row * kSize + i]));
            largest = std::max(largest, error);
            wrong += !(error < 0.02);
        }
    }
    std::printf("largest error %g; %d values are wrong\n", largest, wrong);
    return wrong != 0;
}
