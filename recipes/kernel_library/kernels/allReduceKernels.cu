#include "kernels.h"

__global__ void all_reduce_kernel(float* const* ranks, int count, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0;
    for (int rank = 0; rank < count; ++rank) sum += ranks[rank][i];
    for (int rank = 0; rank < count; ++rank) ranks[rank][i] = sum;
}

void all_reduce(float* const* ranks, int count, int n) {
    all_reduce_kernel<<<(n + 127) / 128, 128>>>(ranks, count, n);
    cudaDeviceSynchronize();
}
