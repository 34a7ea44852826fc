#pragma once

// Both start a kernel on the default stream, and do not wait for it.
void axpy(float a, const float* x, float* y, int n);
void square(const float* x, float* y, int n);
