"""Chooses each real compiler for a project, and has a project that needs device LTO."""

import os

from machine import need
from project import run

ACROSS = {
    "f.cu": "__device__ int next(int x) { return x + 1; }",
    "main.cu": """
        #include <cstdio>
        __device__ int next(int);
        __global__ void k(int* p) { *p = next(*p); }
        int main() {
            int* p;
            if (cudaMallocManaged(&p, 4)) return 77;
            *p = 41;
            k<<<1, 1>>>(p);
            cudaDeviceSynchronize();
            std::printf("%d", *p);
        }
    """,
}
LTO = """
    targets:
      next: {kind: static_library, sources: f.cu, %(keys)s}
      app: {kind: executable, sources: main.cu, deps: next, %(keys)s}
"""


def device_functions(project):
    return run(need("cuobjdump"), "-symbols", project.out / "bin/app")


def use(project, compiler):
    """The arguments that choose a compiler, and its language."""
    if compiler in ("g++", "clang++-19"):
        return ["--cxx", need(compiler)], "cxx"
    if compiler == "hipcc":
        return ["--hipcc", need(compiler), "--archs", "gfx90a"], "hip"
    if compiler == "clang as hipcc":
        project.env["HIP_DEVICE_LIB_PATH"] = need("device libs")
        return ["--hipcc", need("clang++-19"), "--archs", "gfx90a"], "hip"
    if compiler == "clang as nvcc":
        project.env["CUDA_HOME"] = os.path.dirname(os.path.dirname(need("nvcc 12")))
        return ["--nvcc", need("clang++-19"), "--archs", "80"], "cuda"
    return ["--nvcc", need(compiler), "--archs", "80"], "cuda"
