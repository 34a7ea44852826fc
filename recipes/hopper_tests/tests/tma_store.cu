#include "hopper.cuh"

__global__ void store(const int* in, const __grid_constant__ CUtensorMap map) {
    __shared__ alignas(128) int tile[tile_size];
    tile[threadIdx.x] = in[threadIdx.x];
    fence_async();
    __syncthreads();
    if (threadIdx.x == 0) {
        asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %1}], [%2];"
                     ::"l"(&map), "r"(tile_side), "r"(shared(tile)) : "memory");
        wait_for_stores();
    }
}

TEST(TEST_NAME, StoresATile) {
    int *in = sequence(tile_size, 1, 3), *matrix = sequence(side * side, 0, 0);
    store<<<1, tile_size>>>(in, tiles_of(matrix));
    ASSERT_EQ(cudaSuccess, cudaDeviceSynchronize());
    for (int i = 0; i < tile_size; ++i) EXPECT_EQ(in[i], matrix[in_matrix(i)]);
    EXPECT_EQ(0, matrix[0]);
}
