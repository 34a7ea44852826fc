#pragma once

// Defined in another source, so its users need a device link.
__device__ float fast_exp(float x);
