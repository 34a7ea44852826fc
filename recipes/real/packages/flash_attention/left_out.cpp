// FlashAttention's dispatch names every kernel, so a narrowed module could not be loaded without these.
// They are weak symbols, and this file is linked last. So each kernel that is built takes the place of one.
#include <cuda_runtime.h>
#include <cutlass/numeric_types.h>

#include <stdexcept>
#include <string>

#include "flash.h"

namespace FLASH_NAMESPACE {

[[noreturn]] static void refuse(const std::string& kernel, bool is_bf16, int size) {
    throw std::runtime_error("this build of FlashAttention has no " + kernel + " kernel for " +
                             (is_bf16 ? "bf16" : "fp16") + " and head size " + std::to_string(size));
}

#define FOR_DTYPE(name, Params, T, size)                         \
    template void name<T, size, false>(Params&, cudaStream_t); \
    template void name<T, size, true>(Params&, cudaStream_t);
#define FOR_SIZE(name, Params, size) \
    FOR_DTYPE(name, Params, cutlass::half_t, size) FOR_DTYPE(name, Params, cutlass::bfloat16_t, size)
#define LEFT_OUT(name, Params, kernel)                                                                    \
    template <typename T, int size, bool> void name(Params& params, cudaStream_t) {                       \
        refuse(kernel, params.is_bf16, size);                                                             \
    }                                                                                                     \
    FOR_SIZE(name, Params, 32) FOR_SIZE(name, Params, 64) FOR_SIZE(name, Params, 96)                      \
    FOR_SIZE(name, Params, 128) FOR_SIZE(name, Params, 192) FOR_SIZE(name, Params, 256)

LEFT_OUT(run_mha_fwd_, Flash_fwd_params, "forward")
LEFT_OUT(run_mha_fwd_splitkv_dispatch, Flash_fwd_params, "split")
LEFT_OUT(run_mha_bwd_, Flash_bwd_params, "backward")

}  // namespace FLASH_NAMESPACE
