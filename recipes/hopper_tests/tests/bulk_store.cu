#include "hopper.cuh"

__global__ void store(const int* in, int* out) {
    __shared__ alignas(128) int tile[tile_size];
    tile[threadIdx.x] = in[threadIdx.x];
    fence_async();
    __syncthreads();
    if (threadIdx.x == 0) {
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                     ::"l"(out), "r"(shared(tile)), "n"(tile_bytes) : "memory");
        wait_for_stores();
    }
}

TEST(TEST_NAME, CopiesFromSharedMemory) {
    int *in = sequence(tile_size, 1, 3), *out = sequence(tile_size, 0, 0);
    store<<<1, tile_size>>>(in, out);
    ASSERT_EQ(cudaSuccess, cudaDeviceSynchronize());
    for (int i = 0; i < tile_size; ++i) EXPECT_EQ(in[i], out[i]);
}
