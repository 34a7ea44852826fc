#include "device_math.cuh"

__device__ float fast_exp(float x) { return __expf(x); }
