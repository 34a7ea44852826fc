"""The CUDA compilers, nvcc and clang, and the CUDA toolkit."""
