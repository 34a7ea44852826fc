"""CUTLASS, CCCL, cuda-samples and Composable Kernel are imported with no edit. `.ci/long imports` runs this.

In a moved checkout, a sample of each is then built by both tools and compared. With a GPU, its tests run on both sides.
"""

import re

from importing import is_alike
from machine import find, need
from project import run
from real_import import HIP, TOOLS, Import
from real_sources import checkout


def cccl(part):
    given = [
        f"-DCCCL_ENABLE_{part}=ON",
        "-DCMAKE_CUDA_ARCHITECTURES=90",
        f"-DCPM_Catch2_SOURCE={checkout('catchorg/Catch2')}",
    ]
    given += [f"-DCPM_NVTX_SOURCE={checkout('NVIDIA/NVTX')}"]
    return [*given, f"-DFETCHCONTENT_SOURCE_DIR_RAPIDS-CMAKE={checkout('rapidsai/rapids-cmake')}"]


def proved(imported, sample, *more):
    """The report on a sample, beside a CMake folder of the moved checkout."""
    assert is_alike(imported.report), imported.report
    project = imported.move()
    report = project.buildpy("import", "--check", imported.cmake("again", *more), *imported.defines, "--build", *sample)
    print(report)
    assert re.search(r"Compared \d+ objects", report)
    return report


def passes_on_a_gpu(report, tests):
    return f"on both sides: {tests} passed\n" in report or not find("gpu")


def test_cutlass_with_its_library_profiler_tests_and_examples(tmp_path):
    arguments = ["-DCUTLASS_NVCC_ARCHS=90a", f"-DGOOGLETEST_DIR={need('googletest sources')}"]
    imported = Import(checkout("NVIDIA/cutlass"), ".", tmp_path, arguments, ["CUTLASS_NVCC_ARCHS=80"])
    ours, theirs = imported.lines()
    sample = [
        "00_basic_gemm",
        "48_hopper_warp_specialized_gemm",
        "cutlass_test_unit_layout",
        "cutlass_test_unit_cute_core",
    ]
    assert passes_on_a_gpu(proved(imported, [*sample, "cutlass_library_gemm_sm90_d1684gemm"]), 4)
    assert is_alike(imported.project.buildpy("import", "--check", imported.cmake("ampere", "-DCUTLASS_NVCC_ARCHS=80")))
    assert ours < theirs


def test_thrust_with_its_tests(tmp_path):
    imported = Import(checkout("NVIDIA/cccl"), ".", tmp_path, cccl("THRUST"), [])
    ours, theirs = imported.lines()
    assert ours * 3 <= theirs and "Compared 354 tests with CMake's: 354 alike" in imported.report
    sample = ["thrust.example.saxpy", "thrust.test.alignment", "thrust.test.dereference", "thrust.test.cuda.fill.cdp_1"]
    assert passes_on_a_gpu(proved(imported, sample), 4)


def test_cub_with_its_tests(tmp_path):
    imported = Import(checkout("NVIDIA/cccl"), ".", tmp_path, cccl("CUB"), [])
    imported.lines()
    report = proved(imported, ["cub.test.util.math", "generate_ctest_json"])  # the second is a fixture's
    assert re.search(r"on both sides: \d+ passed\n", report) or not find("gpu")


def test_all_of_cuda_samples_links_and_a_sample_runs(tmp_path):
    arguments = ["-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON"]
    imported = Import(checkout("NVIDIA/cuda-samples"), ".", tmp_path, arguments, [])
    ours, theirs = imported.lines()
    assert ours * 3 <= theirs
    proved(imported, ["vectorAdd", "vectorAddDrv", "vectorAdd_nvrtc", "simpleTexture", "cdpSimplePrint"])
    project = imported.project
    project.configure(*imported.defines, "--archs", "90")
    project.built()
    for name in ("vectorAdd", "vectorAddDrv", "vectorAdd_nvrtc", "simpleTexture") if find("gpu") else ():
        folder = project.out / "Samples/0_Introduction" / name  # where the build has put its data, if it has any
        said = run(project.out / "bin" / name, cwd=folder if folder.exists() else project.out)
        assert re.search("PASS|returned OK", said)


def test_composable_kernel(tmp_path):
    arch = "gfx90a"
    arguments = [
        *HIP,
        f"-DCMAKE_CXX_COMPILER={TOOLS}/clang20/bin/clang++",
        f"-DGPU_TARGETS={arch}",
        "-DHIP_PLATFORM=amd",
        "-DCMAKE_HIP_FLAGS=-Wl,--allow-shlib-undefined",  # else CMake cannot tell that it is clang, and omits -x hip
    ]
    arguments += [f"-DCMAKE_HIP_ARCHITECTURES={arch}", f"-DFETCHCONTENT_SOURCE_DIR_GTEST={need('googletest sources')}"]
    imported = Import(checkout("ROCm/composable_kernel"), ".", tmp_path, arguments, [])
    ours, theirs = imported.lines()
    proved(imported, ["test_magic_number_division", "example_elementwise_add_1d", "device_transpose_instance"])
    assert ours * 3 <= theirs
