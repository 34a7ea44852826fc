#include "device_math.cuh"
#include "kernels.h"

__global__ void gelu_kernel(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] /= 1.0f + fast_exp(-1.702f * x[i]);
}

void gelu(float* x, int n) {
    gelu_kernel<<<(n + 127) / 128, 128>>>(x, n);
    cudaDeviceSynchronize();
}
