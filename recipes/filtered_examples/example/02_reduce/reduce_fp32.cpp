#include <numeric>

#include "device.h"
#include "reference.h"

__global__ void reduce(const float* x, int n, float* sum) {
    float part = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x) part += x[i];
    atomicAdd(sum, part);
}

int main(int argc, char** argv) {
    if (argc != 2) return std::puts("usage: reduce COUNT"), 2;
    skip_without_gpu();
    auto x = sample(std::atoi(argv[1]), 1);
    float* sum = upload<float>({0});
    reduce<<<1, 64>>>(upload<float>(x), x.size(), sum);
    return compare(download(sum, 1), {std::accumulate(x.begin(), x.end(), 0.0f)});
}
