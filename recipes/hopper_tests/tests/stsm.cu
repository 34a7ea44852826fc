#include "hopper.cuh"

// Each lane gives two 16-bit values of an 8 x 8 matrix, and the first eight lanes give the addresses of its rows.
__global__ void store_matrix(const int* in, int* out) {
    __shared__ alignas(16) int matrix[32];
    asm volatile("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" ::"r"(shared(matrix + (7 - threadIdx.x % 8) * 4)),
                 "r"(in[threadIdx.x]) : "memory");
    __syncwarp();
    out[threadIdx.x] = matrix[threadIdx.x];
}

TEST(TEST_NAME, StoresRowsInReverse) {
    int *in = sequence(32, 1, 3), *out = sequence(32, 0, 0);
    store_matrix<<<1, 32>>>(in, out);
    ASSERT_EQ(cudaSuccess, cudaDeviceSynchronize());
    for (int i = 0; i < 32; ++i) EXPECT_EQ(in[(7 - i / 4) * 4 + i % 4], out[i]);
}
