#include "device.h"
#include "reference.h"

// One thread for each result. The compiler folds the inner loop into dot instructions where the GPU has them.
__global__ void gemm(const signed char* a, const signed char* b, int* c) {
    int row = threadIdx.x / 16, column = threadIdx.x % 16, sum = 0;
    for (int k = 0; k < 16; ++k) sum += a[row * 16 + k] * b[k * 16 + column];
    c[threadIdx.x] = sum;
}

int main() {
    skip_without_gpu();
    auto a = sample(256, 1), b = sample(256, 2);
    auto* c = upload<int>(std::vector<float>(256));
    gemm<<<1, 256>>>(upload<signed char>(a), upload<signed char>(b), c);
    return compare(download(c, 256), multiply(a, b, 16));
}
