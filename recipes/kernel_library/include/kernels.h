#pragma once

// Every pointer is to memory that the GPU can reach. Each call returns when its kernel has ended.
void gelu(float* x, int n);
void softmax(float* x, int n);
void gemm(const float* a, const float* b, float* c, int n);
void all_reduce(float* const* ranks, int count, int n);

// Runs the prebuilt kernel for the present GPU. Returns false if the library holds none for it.
bool scale_prebuilt(float* x, float factor, int n);
int prebuilt_count();

struct Prebuilt {
    int arch;
    const unsigned char* cubin;
};
