#include "vector_ops.h"

__global__ void axpy_kernel(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

__global__ void square_kernel(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * x[i];
}

void axpy(float a, const float* x, float* y, int n) { axpy_kernel<<<(n + 255) / 256, 256>>>(a, x, y, n); }

void square(const float* x, float* y, int n) { square_kernel<<<(n + 255) / 256, 256>>>(x, y, n); }
