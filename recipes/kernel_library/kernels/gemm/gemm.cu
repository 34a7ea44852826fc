#include "kernels.h"

__global__ void gemm_kernel(const float* a, const float* b, float* c, int n) {
    int row = blockIdx.x, column = threadIdx.x;
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

void gemm(const float* a, const float* b, float* c, int n) {
    gemm_kernel<<<n, n>>>(a, b, c, n);
    cudaDeviceSynchronize();
}
