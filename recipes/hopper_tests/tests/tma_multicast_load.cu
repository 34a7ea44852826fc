#include "hopper.cuh"

__device__ void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// The first block's one copy lands in the shared memory of both.
__global__ void load(const __grid_constant__ CUtensorMap map, int* out) {
    __shared__ alignas(128) int tile[tile_size];
    __shared__ uint64_t barrier;
    expect_tile(&barrier);
    sync_cluster();
    if (blockIdx.x == 0 && threadIdx.x == 0)
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                     " [%0], [%1, {%2, %2}], [%3], %4;"
                     ::"r"(shared(tile)), "l"(&map), "r"(tile_side), "r"(shared(&barrier)), "h"(uint16_t{0b11})
                     : "memory");
    wait_for_tile(&barrier);
    out[blockIdx.x * tile_size + threadIdx.x] = tile[threadIdx.x];
    sync_cluster();
}

TEST(TEST_NAME, LoadsATileIntoTwoBlocks) {
    int *matrix = sequence(side * side, 1, 3), *out = sequence(2 * tile_size, 0, 0);
    // The cluster's size is given at the launch, as clang 22 passes over __cluster_dims__.
    cudaLaunchAttribute cluster{};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t launch{dim3(2), dim3(tile_size), 0, nullptr, &cluster, 1};
    ASSERT_EQ(cudaSuccess, cudaLaunchKernelEx(&launch, load, tiles_of(matrix), out));
    ASSERT_EQ(cudaSuccess, cudaDeviceSynchronize());
    for (int i = 0; i < 2 * tile_size; ++i) EXPECT_EQ(matrix[in_matrix(i % tile_size)], out[i]);
}
