"""Binaries of more than 2 GB. Each test needs twice that much disk."""

import os
import shutil

import pytest
from machine import need
from project import run

from buildpy.system import gpus

SIZE = 2_200_000_000
# Zeros stand for the device code of thousands of kernels. The real kernel's code comes after them.
PADDING = f'.section %s,"a"\n.balign 4096\n.zero {SIZE}\n.section .note.GNU-stack,"",@progbits\n'
KERNEL = """
    #ifdef __HIP__
    #include <hip/hip_runtime.h>
    #endif
    #include <cstdio>
    __global__ void k(int* p) { *p = 42; }
    int main() {
    #ifndef __HIP__
        int* p;
        if (cudaMallocManaged(&p, 4) == cudaSuccess) {
            k<<<1, 1>>>(p);
            cudaDeviceSynchronize();
            std::printf("%d ", *p);
        }
    #endif
        std::puts("started");
    }
"""


@pytest.fixture(autouse=True)
def free_the_disk(project):
    yield
    shutil.rmtree(project.root)


@pytest.mark.parametrize(
    ("source", "section", "archs"),
    [("k.cu", ".nv_fatbin", "90"), ("k.hip", ".hip_fatbin", "gfx90a")],
    ids=["cuda", "hip"],
)
def test_device_code(project, source, section, archs):
    need("nvcc" if source == "k.cu" else "hipcc")
    project.write(f"targets: {{app: {{kind: executable, sources: {source}, link_flags: padding.o}}}}")
    project.write({source: KERNEL, "padding.s": PADDING % section})
    run("as", "padding.s", "-o", "padding.o", cwd=project.root)
    project.build("--archs", archs)
    assert (project.out / "bin/app").stat().st_size > SIZE
    assert project.run("app") == ("42 started\n" if source == "k.cu" and gpus.visible() else "started\n")


def test_embedded_files(project):
    main = (
        '#include <stdio.h>\n#include "files_embed.h"\nint main(void) { printf("%zu %d %s", a_len, a[a_len - 1], b); }'
    )
    project.write(
        "targets: {files: {kind: object_library, embed: [a, b]}, app: {kind: executable, sources: main.c, deps: files}}"
    )
    project.write({"main.c": main, "a": "", "b": "after"})
    with open(project.root / "a", "r+b") as file:
        os.pwrite(file.fileno(), b"\7", SIZE - 1)
    project.build()
    assert project.run("app") == f"{SIZE} 7 after"
