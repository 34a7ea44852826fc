#include "device_math.cuh"
#include "kernels.h"

// One warp for the whole row.
__global__ void softmax_kernel(float* x, int n) {
    float sum = 0;
    for (int i = threadIdx.x; i < n; i += 32) sum += x[i] = fast_exp(x[i]);
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    for (int i = threadIdx.x; i < n; i += 32) x[i] /= sum;
}

void softmax(float* x, int n) {
    softmax_kernel<<<1, 32>>>(x, n);
    cudaDeviceSynchronize();
}
