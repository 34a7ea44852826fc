"""GPU sources share a batch only while each keeps its own kernels."""

import pytest
from compilers import use
from machine import need

from buildpy.toolchains.direct import Direct


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["nvcc", "clang as nvcc", "hipcc", "clang as hipcc"])
def test_a_macro_of_the_device_pass_alone_is_seen_and_plain_kernels_share_a_batch(project, compiler):
    arguments, language = use(project, compiler)
    start = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n"
    kernel = "#ifndef TILE\n#define TILE 1\n#endif\n__global__ void %s(int* p) { *p = TILE; }\n#undef TILE\n"
    files = {f"{name}.cu": start + kernel % name for name in "abd"}
    files["c.cu"] = start + "#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)\n#define TILE 4\n#endif\n"
    project.write(files).write(
        f"targets: {{k: {{kind: shared_library, sources: '*.cu', unity: 4, language: {language}}}}}"
    )
    project.configure(*arguments, "--archs", "80,90" if language == "cuda" else "gfx908,gfx90a")
    assert "'d' of d.cu would be other code" in project.ninja() and project.rebuild() == []
    project.buildpy("clean")
    project.built()
    assert "is in the batch of a.cu, b.cu, c.cu\n" in project.buildpy("explain", "a.cu")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("linkage", "set_up"),
    [
        ("static", "cudaFuncSetAttribute(k<int>, SIZE, 1);"),
        ("", "cudaFuncSetAttribute(k<Of<Of<Of<int>>>>, SIZE, 1);"),
        ("", "cudaFuncSetAttribute(kernel_for<int>(), SIZE, 1);"),
        ("", "reserve<int>(1);"),
    ],
)
def test_a_headers_kernel_is_shared_only_while_no_source_sets_it_up(project, linkage, set_up):
    need("nvcc")
    header = f"""
        #pragma once
        #define SIZE cudaFuncAttributeMaxDynamicSharedMemorySize
        template <class T> struct Of {{}};
        template <class T> {linkage} __global__ void k(T*) {{}}
        template <class T> auto kernel_for() {{ return k<T>; }}
        template <class T> void reserve(int bytes) {{ cudaFuncSetAttribute(k<T>, SIZE, bytes); }}
    """
    launch = '#include "k.cuh"\nvoid %s() { %s k<int><<<1, 1>>>(0); }'
    project.write({f"{name}.cu": launch % (name, set_up * (name == "c")) for name in "abc"} | {"k.cuh": header})
    project.write("targets: {k: {kind: shared_library, sources: '*.cu', unity: 4}}").configure("--archs", "80")
    project.built()
    assert "batch of a.cu, b.cu\n" in project.buildpy("explain", "a.cu")


def test_nvccs_passes_keep_their_order_though_its_threads_list_them_in_any(project):
    archs = [f"--generate-code=arch=compute_{each},code=sm_{each}" for each in (80, 90)]
    nvcc = Direct([need("nvcc"), "--threads=2", *archs], "cuda", folder=project.write({"a.cu": ""}).root)

    def run(argv):
        """The real listing, with each pass's command in place of its long output."""
        return nvcc.run(argv) if "--dryrun" in argv else (argv[-1], "")

    (passes,) = {tuple(nvcc.tool.preprocess(nvcc.command, "a.cu", run)[0]) for _ in range(30)}
    assert len(passes) == 3
