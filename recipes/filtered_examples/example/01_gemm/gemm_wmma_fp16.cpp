#include "device.h"
#include "reference.h"

using Half8 = _Float16 __attribute__((ext_vector_type(8)));
using Half16 = _Float16 __attribute__((ext_vector_type(16)));
using Float8 = float __attribute__((ext_vector_type(8)));

// A 16 x 16 x 16 product in one WMMA instruction, on 32 lanes. gfx11 and gfx12 lay the values out differently.
__global__ void gemm(const _Float16* a, const _Float16* b, float* c) {
    int line = threadIdx.x % 16, half = threadIdx.x / 16;
#ifdef __GFX12__
    Half8 row, column;
    for (int k = 0; k < 8; ++k) row[k] = a[line * 16 + half * 8 + k], column[k] = b[(half * 8 + k) * 16 + line];
    Float8 sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(row, column, Float8{});
    for (int i = 0; i < 8; ++i) c[(half * 8 + i) * 16 + line] = sum[i];
#else
    Half16 row, column;
    for (int k = 0; k < 16; ++k) row[k] = a[line * 16 + k], column[k] = b[k * 16 + line];
    Float8 sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(row, column, Float8{});
    for (int i = 0; i < 8; ++i) c[(2 * i + half) * 16 + line] = sum[i];
#endif
}

int main() {
    skip_without_gpu();
    auto a = sample(256, 1), b = sample(256, 2);
    auto* c = upload<float>(std::vector<float>(256));
    gemm<<<1, 32>>>(upload<_Float16>(a), upload<_Float16>(b), c);
    return compare(download(c, 256), multiply(a, b, 16));
}
