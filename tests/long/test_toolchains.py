"""The matrix of toolchains. `.ci/long toolchains` installs each into BUILDPY_TEST_TOOLS, and runs this."""

import os
import re
import shutil
import sys
from pathlib import Path

import fake_runtimes
import pytest
from compilers import ACROSS, LTO, device_functions, use
from hip_parts import WAYS, equal_to_whole, with_ways
from machine import need
from project import REPOSITORY, activated, hip_archs, run

from benchmarks import hip_archs as hip_archs_benchmark

TOOLS = Path(os.environ["BUILDPY_TEST_TOOLS"])


def dumped(path, *flags):
    """By the cuobjdump of CUDA 12.4, which reads the code of 12.0 too."""
    return run(TOOLS / "debian-cuda/usr/bin/cuobjdump", *flags, path)


def archs_in(path):
    return set(re.findall(r"elf code:\n=+\narch = sm_(\w+)", dumped(path)))


def with_recipes(project):
    shutil.copytree(REPOSITORY / "recipes", project.root / "recipes")
    shutil.copy(REPOSITORY / "buildpy.yaml", project.root)
    return project


def builds_cleanly(project, *arguments):
    said = project.configure(*arguments) + project.ninja()
    assert "warning" not in said and "LINK bin/kernels_test" in said, said
    assert project.rebuild() == []
    return said


def test_the_recipes_in_an_activated_conda_environment(project):
    with_recipes(project).env |= activated(TOOLS / "cuda13.2")
    assert "CUDA     13.2" in builds_cleanly(project, "--archs", "90a")


def test_the_recipes_with_pixis_environment_inside_the_project(project):
    pixi = TOOLS / "pixi/bin/pixi"
    run(pixi, "init", "--channel", "conda-forge", cwd=with_recipes(project).root)
    run(pixi, "add", "cuda-nvcc=12.9.86", "cuda-profiler-api", "gxx_linux-64=14.*", cwd=project.root)
    listed = run(pixi, "run", "--quiet", "env", "-0", cwd=project.root)
    project.env |= dict(item.split("=", 1) for item in listed.split("\0") if "=" in item)
    assert f"{project.root}/.pixi/envs/default/bin/nvcc" in builds_cleanly(project, "--archs", "90a")


def test_the_recipes_with_clang_for_cuda(project):
    with_recipes(project).env["CUDA_HOME"] = str(Path(need("wheel nvcc")).parent.parent)
    assert "CUDA ../recipes" in builds_cleanly(project, "--archs", "90a", "--nvcc", need("clang++-22"))
    assert "does not support arch 110" in project.configure("--archs", "110", status=2)
    project.write("targets: {k: {kind: static_library, sources: k.cu}}").write({"k.cu": "__global__ void k() {}"})
    assert "CUDA ../k.cu" in project.build("--archs", "all")


@pytest.mark.parametrize("toolkit", ["cuda12.0", "cuda13.2", "cuda13.5"])
def test_the_oldest_and_the_newest_cuda(project, toolkit):
    is_conda = (TOOLS / toolkit / "conda-meta").exists()
    project.env |= activated(TOOLS / toolkit) if is_conda else {"CUDA_HOME": str(TOOLS / toolkit / "nvidia/cu13")}
    project.copy("kernel_library")
    assert f"CUDA     {toolkit[4:]}" in builds_cleanly(project, "--archs", "80,90a")
    assert archs_in(project.out / "bin/kernels_test") == {"80", "90a"}
    project.write(LTO % {"keys": "lto: true"}).write(ACROSS).rebuild()
    symbols = dumped(project.out / "bin/app", "-symbols") if toolkit == "cuda12.0" else device_functions(project)
    assert "_Z1kPi" in symbols and "_Z4nexti" not in symbols


def test_debians_cuda(project, tmp_path):
    """Its files are laid over /usr and /etc, for this one shell alone."""
    project.copy("kernel_library").write(
        {"blas.cpp": "#include <cublas_v2.h>\nint main() { cublasGetCudartVersion(); }"}
    )
    recipe = (project.root / "buildpy.yaml").read_text()
    project.write(recipe + '  blas: {kind: executable, sources: blas.cpp, deps: "cuda::cublas_static"}\n')
    script = f"""
        for top in usr etc; do mount -t overlay none -o lowerdir={TOOLS}/debian-cuda/$top:/$top /$top; done
        {sys.executable} -m buildpy configure -B out --archs 80,90a --nvcc /usr/bin/nvcc
        ninja -C out && {sys.executable} -m buildpy build -B out --verify
    """
    said = run("unshare", "--mount", "sh", "-ec", script, cwd=project.root)
    assert "CUDA     12.4" in said and "LINK bin/blas" in said and "no work to do" in said and "warning" not in said
    assert re.search(r"planned archs: ([1-9]) of \1", said)
    assert archs_in(project.out / "bin/kernels_test") == {"80", "90a"}


HIP = """
    defaults: {hip_flags: [%s], link_flags: "-Wl,--allow-shlib-undefined"}
    targets:
      low: {kind: static_library, sources: low.hip, rdc: true, install: true}
      app: {kind: executable, sources: [top.hip, main.cpp], rdc: true, deps: low}
      shared: {kind: shared_library, sources: top.hip, rdc: true, deps: low}
      plain: {kind: executable, sources: [{files: first.hip, archs: gfx942}, {files: second.hip, archs: gfx1200}, fake.cpp]}
"""
# HIP 6's headers do not compile with clang 23, so that one is given these few lines instead.
DECLARATIONS = """
    #define __global__ __attribute__((global))
    #define __device__ __attribute__((device))
    struct dim3 { unsigned x, y, z; dim3(unsigned n) : x(n), y(1), z(1) {} };
    extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
    extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void* = 0);
"""
WRAPPED = """
    #include "hip.h"
    template <class T> __global__ void kernel(T* p) { *p = 1; }
    template <class T> __attribute__((noinline)) void launch(T* p) { kernel<<<1, 1>>>(p); }
    void NAME() { launch<int>(nullptr); }
"""


def code_objects(path):
    """The processor of each AMD code object in a file, by the number in its ELF header."""
    numbers = re.findall(rb"\x7fELF.{14}\xe0\0.{28}(.)", path.read_bytes(), re.S)
    return {{b"\x4c": "gfx942", b"\x41": "gfx1100", b"\x48": "gfx1200"}[number] for number in numbers}


@pytest.mark.parametrize(
    ("clang", "flags"),
    [
        ("clang20", ""),
        ("clang20", "--offload-new-driver"),
        ("clang22", ""),
        ("clang22", "--offload-new-driver"),
        ("clang23", "-nogpuinc, -fno-offload-lto"),
        ("clang23", "-nogpuinc, -fno-offload-lto, --no-offload-new-driver"),
    ],
)
def test_current_hip(project, tmp_path, clang, flags):
    files = {
        "hip.h": DECLARATIONS if "-nogpuinc" in flags else "#include <hip/hip_runtime.h>",
        "low.hip": '#include "hip.h"\n__device__ int low(int x) { return x + 1; }\n__global__ void own() {}',
        "top.hip": '#include "hip.h"\n__device__ int low(int);\n__global__ void top(int* p) { *p = low(*p); }',
        "main.cpp": "int main() {}",
        "fake.cpp": fake_runtimes.HIP + "void first(), second();\nint main() { first(); second(); }",
        **{f"{name}.hip": WRAPPED.replace("NAME", name) for name in ("first", "second")},
    }
    project.write(HIP % flags).write(files).env["ROCM_PATH"] = str(TOOLS / "rocm")
    if clang == "clang23":  # conda-forge has none of its helpers yet, and those of 22 cannot read its bitcode for LTO
        assert "which cannot be found" in project.configure(
            "--hipcc", TOOLS / "clang23/bin/clang++", "--archs", "gfx942", status=2
        )
        project.env["PATH"] = f"{TOOLS}/clang22/bin:{os.environ['PATH']}"
    project.env["LDFLAGS"] = "-Wl,--as-needed"
    archs = {"gfx942", "gfx1100", "gfx1200"}
    project.build("--hipcc", TOOLS / clang / "bin/clang++", "--archs", ",".join(archs), "--cxx", "/usr/bin/g++")
    project.buildpy("install", "--prefix", tmp_path / "prefix")
    for path in (project.out / "bin/app", project.out / "lib/libshared.so", tmp_path / "prefix/lib/liblow.a"):
        assert code_objects(path) == archs == hip_archs(path), path
    assert project.run("plain") == "942 120 "
    assert "4 of 4" in project.buildpy("build", "--verify")
    assert equal_to_whole(project) == {"low", "app"}


WITH_RDC = {"rdc", "rdc_debug"}


@pytest.mark.parametrize(
    ("clang", "flags", "divided"),
    [
        ("clang++-19", "--offload-new-driver", set(WAYS)),
        ("clang20", "", set(WAYS)),
        ("clang20", "--offload-new-driver", set(WAYS)),
        ("clang22", "", set(WAYS)),
        ("clang22", "--offload-new-driver", set(WAYS) - {"fatbin"}),
        ("clang23", "-fno-offload-lto", {*WITH_RDC, "fatbin"}),
        ("clang23", "--no-offload-new-driver", set(WAYS)),
    ],
)
def test_current_hip_makes_in_parts_what_it_makes_whole(project, clang, flags, divided):
    if clang == "clang++-19":
        project.env["HIP_DEVICE_LIB_PATH"], path = need("device libs"), need(clang)
    else:
        project.env["ROCM_PATH"], path = str(TOOLS / "rocm"), TOOLS / clang / "bin/clang++"
    if clang == "clang23":
        project.env["PATH"] = f"{TOOLS}/clang22/bin:{os.environ['PATH']}"
    with_ways(project, WAYS, f"-Wno-error=unused-command-line-argument, {flags}")
    project.build("--hipcc", path, "--archs", "gfx90a:xnack+,gfx90a:xnack-,gfx1100")
    assert equal_to_whole(project) == divided


@pytest.mark.parametrize(("compiler", "rdc"), [("hipcc", "false"), ("clang as hipcc", "true")])
def test_a_source_of_rocprim_is_the_same_in_parts(project, compiler, rdc):
    """With rdc, hipcc 5.2 lists the kernels in another order each time, so two whole compiles differ too."""
    need("rocprim")
    project.write(f"targets: {{sort: {{kind: object_library, sources: sort.hip, std: c++17, rdc: {rdc}}}}}")
    project.write({"sort.hip": hip_archs_benchmark.SOURCE}).build(
        *use(project, compiler)[0], "--archs", "gfx908,gfx1030"
    )
    assert equal_to_whole(project) == {"sort"}
