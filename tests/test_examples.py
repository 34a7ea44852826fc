"""The projects in recipes/: what each promises, and that it has none of the faults of the CMake that it replaces."""

import json
import sys

import pytest
from machine import need
from planning import Planned
from project import REPOSITORY, Project, cuda_archs, hip_archs, run


def planned(project, **request):
    return Planned(str(project.root), **request)


@pytest.mark.parametrize(
    "name", ["kernel_library", "micro_benchmarks", "hopper_tests", "benchmark_matrix", "filtered_examples"]
)
def test_a_pattern_is_a_short_recipe_with_no_binary(name):
    folder = REPOSITORY / "recipes" / name
    lines = [line for line in (folder / "buildpy.yaml").read_text().splitlines() if line.strip() and line[0] != "#"]
    assert len(lines) <= 30
    assert not any(
        b"\0" in path.read_bytes() for path in folder.rglob("*.*") if path.is_file() and "build" not in path.parts
    )


@pytest.mark.parametrize(
    ("archs", "kept"),
    [("90a", {"90"}), ("80", {"80"}), ("all", {"80", "90"}), ("all-major", {"80", "90"}), ("120", set())],
)
def test_prebuilt_kernels_follow_the_archs(tmp_path, archs, kept):
    # The checkout's path holds every word that the recipe excludes or filters by.
    result = planned(Project(tmp_path / "kernels/gemm/allReduce_sm80.cubin.cpp/x").copy("kernel_library"), archs=archs)
    sources = result.archs("kernels")
    assert {
        path[-12:-10] for path in sources if path.endswith(".cubin.cpp")
    } == kept and "kernels/activation.cu" in sources
    for source in ("kernels/dispatch.cpp", "kernels/gemm/gemm.cu"):
        assert {flag[-2:] for flag in result.flags(source) if "EXCLUDE_SM_" in flag} == {"80", "90"} - kept
    assert all(f"dropped 1 file for arch {arch}" in result.notices for arch in {"80", "90"} - kept)


@pytest.mark.slow
def test_the_kernel_library(project):
    need("nvcc")
    project.copy("kernel_library").build("--archs", "90a", "-D", "multi_device=OFF")
    library = project.out / "lib/libkernels.a"
    assert cuda_archs(project.out / "bin/kernels_test")[0] == {"90a"}
    assert "all_reduce" not in run("nm", library) and "scale_sm90_cubin" in run("nm", library)
    assert "test.cuda.o" not in project.commands()  # its device symbols are resolved already
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    assert "prebuilt kernels: 1" in project.run("kernels_test", status=77)
    assert project.write({"kernels/new/added.cu": "int added;"}).compiled() == ["added.cu"]


@pytest.mark.slow
def test_a_micro_benchmark_is_one_file(project):
    need("nvcc"), need("benchmark")
    project.copy("micro_benchmarks").write({"benchmarks/square.cu": None}).build("--archs", "80")
    source = "#include <cstdio>\n#include <vector_ops.h>\nint main() { std::printf(TOP_LEVEL_DIR); return !USING_VECTOR_OPS; }"
    project.write({"benchmarks/where.cu": source}).ninja("micro_benchmarks")
    assert project.run("micro_benchmarks.where") == str(project.root)
    assert "libvector_ops.so.1 => " in run("ldd", project.out / "bin/micro_benchmarks.axpy")


@pytest.mark.slow
def test_every_hopper_test_is_in_both_groups_and_none_passes_unrun(project):
    need("nvcc"), need("gtest")
    project.copy("hopper_tests").configure()
    names = {"stsm", "tma_load", "tma_multicast_load", "tma_store", "bulk_load", "bulk_store"}
    project.write({"tests/added.cu": "#include <gtest/gtest.h>\nTEST(TEST_NAME, Runs) {}"}).ninja("hopper_tests.added")
    for goal in ("hopper_tests", "test-hopper_tests"):
        assert all(f"-o bin/hopper_tests.{name}" in project.commands(goal) for name in {*names, "added"})
    assert set(project.buildpy("test", "--list", "hopper_tests").split()) == {
        f"hopper_tests.{name}" for name in {*names, "added"}
    }
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    assert "no test ran" in project.ninja("test-hopper_tests.added", status=1)
    assert "nothing is left to build" in project.configure("--archs", "80", status=2)


@pytest.mark.slow
def test_the_benchmark_matrix_and_its_registry(project):
    need("nvcc"), need("nvbench"), need("tbb")
    project.copy("benchmark_matrix")
    for _ in range(2):
        project.configure("-D", "hosts=cpp,tbb", "-D", "devices=cuda;omp")
    project.write({"bench/new/deep/er.cu": ""}).ninja("thrust.tbb.omp.reduce")
    version, revision, *rows = (project.out / "cccl_meta_bench.csv").read_text().splitlines()
    assert version.startswith("ctk_version,1") and revision.startswith("cccl_revision,")
    files = ("new.deep.er", "reduce.sum", "transform.unary.square")
    assert sorted(rows) == [f"thrust.{h}.{d}.{f}" for h in ("cpp", "tbb") for d in ("cuda", "omp") for f in files]
    host_command = project.commands("thrust.tbb.omp.reduce.sum.base")
    assert "-c ../bench/reduce/sum.cu" in host_command and "nvcc" not in host_command.split()[0]
    assert "=THRUST_HOST_SYSTEM_TBB" in host_command and "=THRUST_DEVICE_SYSTEM_OMP" in host_command
    assert "--extended-lambda" not in host_command and "--extended-lambda" in project.commands("thrust.cpp.cuda.reduce")
    assert not list(project.out.rglob("*.cpp"))


@pytest.mark.parametrize(
    ("request_", "built"),
    [
        ({"archs": "gfx90a:xnack+"}, "gemm_xdl_fp16 reduce_fp32 convert_f32_i8"),
        ({"archs": "gfx906", "defines": ["dl_kernels=OFF"]}, "reduce_fp32 convert_f32_i8"),
        ({"archs": "gfx1200", "defines": ["dl_kernels=ON"], "dtypes": "fp16,int8"}, "gemm_wmma_fp16 gemm_dl_int8"),
        ({"archs": "gfx942,gfx1100", "dtypes": "fp16,fp32"}, "gemm_xdl_fp16 gemm_wmma_fp16 reduce_fp32"),
    ],
)
def test_examples_are_filtered_by_name(project, request_, built):
    result = planned(project.copy("filtered_examples"), **request_)
    assert {name[8:] for name in result.built if name.startswith("example_")} == set(built.split())


@pytest.mark.slow
def test_matrix_examples_hold_code_for_their_own_gpus_alone(project):
    project.env["HIP_DEVICE_LIB_PATH"] = need("device libs")
    project.copy("filtered_examples")
    project.build("--hipcc", need("clang++-19"), "--archs", "gfx90a,gfx1030,gfx1100,gfx1200", "--dtypes", "fp16")
    assert hip_archs(project.out / "bin/example_gemm_xdl_fp16") == {"gfx90a"}
    assert hip_archs(project.out / "bin/example_gemm_wmma_fp16") == {"gfx1100", "gfx1200"}
    header = (project.out / "gen/dtype_config/dtype_config.h").read_text()
    assert "ENABLE_FP16" in header and "ENABLE_FP32" not in header and "-DENABLE_FP16" in project.commands("examples")


@pytest.mark.slow
def test_python_imports_the_module(project):
    need("nvcc")
    project.copy("python_module").build("--archs", "80")
    assert run(sys.executable, "-c", "import gpu_sum; print(gpu_sum.squares(0))", cwd=project.out / "lib") == "0\n"


def test_the_root_project_holds_them_all_but_builds_cutlass_only_by_name(tmp_path):
    need("nvcc"), need("cutlass")
    project = Project(REPOSITORY, tmp_path / "out")
    project.configure()
    assert {"kernels", "example_reduce_fp32", "hopper_tests.stsm", "gpu_sum"} <= project.plan()["targets"].keys()
    assert "basic_gemm.cu" in project.commands("cutlass") and "basic_gemm.cu" not in project.commands()


@pytest.fixture
def on_hopper(tmp_path):
    need("gpu")
    return lambda name: Project(REPOSITORY / "recipes" / name, tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "library", "passed"),
    [("kernel_library", "nvcc", 1), ("hopper_tests", "nvcc", 6), ("cutlass", "cutlass", 4)],
)
def test_on_a_gpu_the_tests_pass(on_hopper, name, library, passed):
    need(library)
    project = on_hopper(name)
    project.configure("--archs", "90a", "--strict")
    assert f"{passed} passed, 0 failed" in project.buildpy("test", "--strict")


def test_on_a_gpu_the_benchmarks_run(on_hopper):
    need("nvbench")
    project = on_hopper("benchmark_matrix")
    project.configure("-D", "hosts=cpp,omp", "-D", "devices=cuda,omp")
    assert "8 passed" in project.buildpy("bench", "--strict")
    results = json.loads((project.out / "benchmarks.json").read_text())
    assert results["gpu"] and all(each["measurements"][0]["seconds"] > 0 for each in results["benchmarks"])


def test_on_a_gpu_a_slowed_kernel_is_caught(project, tmp_path):
    need("gpu"), need("benchmark")
    project.copy("micro_benchmarks").configure("--archs", "native")
    project.buildpy("bench", "-o", tmp_path / "old.json")
    source = (project.root / "src/vector_ops.cu").read_text()
    project.write(
        {"src/vector_ops.cu": source.replace("if (i < n) y[i] = x", "__nanosleep(5000);\n    if (i < n) y[i] = x")}
    )
    table = project.buildpy("bench", "--compare", tmp_path / "old.json", "--threshold", "25", status=1)
    assert [line.split(":")[0].strip() for line in table.splitlines() if "SLOWER" in line] == [
        "micro_benchmarks.square"
    ]


def test_on_a_gpu_the_python_module_computes(on_hopper):
    project = on_hopper("python_module")
    project.build("--archs", "native")
    assert run(sys.executable, "-c", "import gpu_sum; print(gpu_sum.squares(10))", cwd=project.out / "lib") == "285\n"
