#include <cuda_runtime.h>

#include <vector>

#include "kernels.h"

extern const Prebuilt scale_for_80, scale_for_90;

static std::vector<Prebuilt> table() {
    return {
#ifndef EXCLUDE_SM_80
        scale_for_80,
#endif
#ifndef EXCLUDE_SM_90
        scale_for_90,
#endif
    };
}

int prebuilt_count() { return static_cast<int>(table().size()); }

bool scale_prebuilt(float* x, float factor, int n) {
#if CUDART_VERSION >= 12080  // before that, only the driver's API loads a cubin
    cudaDeviceProp gpu;
    if (cudaGetDeviceProperties(&gpu, 0) != cudaSuccess) return false;
    for (const Prebuilt& entry : table()) {
        if (entry.arch != gpu.major * 10 + gpu.minor) continue;
        cudaLibrary_t library;
        cudaKernel_t kernel;
        void* args[] = {&x, &factor, &n};
        return cudaLibraryLoadData(&library, entry.cubin, nullptr, nullptr, 0, nullptr, nullptr, 0) == cudaSuccess &&
               cudaLibraryGetKernel(&kernel, library, "scale") == cudaSuccess &&
               cudaLaunchKernel(kernel, (n + 127) / 128, 128, args, 0, nullptr) == cudaSuccess &&
               cudaDeviceSynchronize() == cudaSuccess;
    }
#endif
    return false;
}
