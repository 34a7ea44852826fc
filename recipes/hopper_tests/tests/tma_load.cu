#include "hopper.cuh"

__global__ void load(const __grid_constant__ CUtensorMap map, int* out) {
    __shared__ alignas(128) int tile[tile_size];
    __shared__ uint64_t barrier;
    expect_tile(&barrier);
    if (threadIdx.x == 0)
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %2}], [%3];"
                     ::"r"(shared(tile)), "l"(&map), "r"(tile_side), "r"(shared(&barrier)) : "memory");
    wait_for_tile(&barrier);
    out[threadIdx.x] = tile[threadIdx.x];
}

TEST(TEST_NAME, LoadsATile) {
    int *matrix = sequence(side * side, 1, 3), *out = sequence(tile_size, 0, 0);
    load<<<1, tile_size>>>(tiles_of(matrix), out);
    ASSERT_EQ(cudaSuccess, cudaDeviceSynchronize());
    for (int i = 0; i < tile_size; ++i) EXPECT_EQ(matrix[in_matrix(i)], out[i]);
}
