#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <cstdint>

// A tile is 8 x 8 ints of a 16 x 16 matrix.
constexpr int side = 16, tile_side = 8, tile_size = tile_side * tile_side, tile_bytes = tile_size * sizeof(int);

// Ints that both sides can reach: start, start + step, and so on.
inline int* sequence(int count, int start, int step) {
    int* values;
    cudaMallocManaged(&values, count * sizeof(int));
    for (int i = 0; i < count; ++i) values[i] = start + i * step;
    return values;
}

// Where element i of the lower right tile lies in the matrix.
inline int in_matrix(int i) { return (tile_side + i / tile_side) * side + tile_side + i % tile_side; }

inline CUtensorMap tiles_of(int* matrix) {
    // Asked of the runtime, so that the program links on a machine with no driver.
    void* encode = nullptr;
#if CUDART_VERSION >= 12050
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault);
#else
    cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &encode, cudaEnableDefault);
#endif
    CUtensorMap map;
    cuuint64_t size[] = {side, side}, stride[] = {side * sizeof(int)};
    cuuint32_t box[] = {tile_side, tile_side}, step[] = {1, 1};
    EXPECT_EQ(CUDA_SUCCESS, reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
        &map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, matrix, size, stride, box, step, CU_TENSOR_MAP_INTERLEAVE_NONE,
        CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    return map;
}

__device__ inline uint32_t shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Makes this thread's writes visible to the copy engine.
__device__ inline void fence_async() { asm volatile("fence.proxy.async;" ::: "memory"); }

// Sets up a barrier that opens when one tile has arrived. The whole block calls it.
__device__ inline void expect_tile(uint64_t* barrier) {
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared(barrier)) : "memory");
        fence_async();
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared(barrier)), "n"(tile_bytes)
                     : "memory");
    }
    __syncthreads();
}

__device__ inline void wait_for_tile(uint64_t* barrier) {
    for (int open = 0; !open;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                     : "=r"(open) : "r"(shared(barrier)) : "memory");
}

__device__ inline void wait_for_stores() {
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}
