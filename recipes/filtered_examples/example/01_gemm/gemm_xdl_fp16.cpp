#include "device.h"
#include "reference.h"

using Half4 = _Float16 __attribute__((ext_vector_type(4)));
using Float4 = float __attribute__((ext_vector_type(4)));

// A 16 x 16 x 16 product in one MFMA instruction. Each of 64 lanes holds four values of each matrix.
__global__ void gemm(const _Float16* a, const _Float16* b, float* c) {
    int line = threadIdx.x % 16, start = threadIdx.x / 16 * 4;
    Half4 row, column;
    for (int k = 0; k < 4; ++k) row[k] = a[line * 16 + start + k], column[k] = b[(start + k) * 16 + line];
    Float4 sum = __builtin_amdgcn_mfma_f32_16x16x16f16(row, column, Float4{}, 0, 0, 0);
    for (int i = 0; i < 4; ++i) c[(start + i) * 16 + line] = sum[i];
}

int main() {
    skip_without_gpu();
    auto a = sample(256, 1), b = sample(256, 2);
    auto* c = upload<float>(std::vector<float>(256));
    gemm<<<1, 64>>>(upload<_Float16>(a), upload<_Float16>(b), c);
    return compare(download(c, 256), multiply(a, b, 16));
}
