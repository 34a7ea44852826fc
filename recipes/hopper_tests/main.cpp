#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <cstdio>

int main(int argc, char** argv) {
    testing::InitGoogleTest(&argc, argv);
    cudaDeviceProp gpu;
    // 77 reports a skip. With 0, a machine that can run nothing would pass.
    if (cudaGetDeviceProperties(&gpu, 0) != cudaSuccess || gpu.major != 9) return std::puts("no Hopper GPU"), 77;
    return RUN_ALL_TESTS();
}
