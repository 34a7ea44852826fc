#include "device.h"
#include "reference.h"

#if !ENABLE_FP32 || !ENABLE_INT8
#error "the file's name asks for both dtypes"
#endif

__global__ void convert(const float* from, signed char* to) { to[threadIdx.x] = from[threadIdx.x]; }

int main() {
    skip_without_gpu();
    auto x = sample(64, 1);
    auto* converted = upload<signed char>(std::vector<float>(64));
    convert<<<1, 64>>>(upload<float>(x), converted);
    return compare(download(converted, 64), x);
}
