"""`kernels` and `asm` beside the compilers' own word, on real code. `.ci/long projects` runs this."""

import re

import kernel_oracles as oracles
import pytest
import real_sources
from machine import need
from project import Project
from test_real_projects import RECIPES, composable_kernel, cutlass

OF_GGML = ("softmax.cu", "norm.cu", "mmq-instance-q4_0.cu", "fattn-mma-f16-instance-ncols1_16-ncols2_4.cu")


def object_of(project, name):
    (found,) = project.out.glob(f"obj/**/{name}.*.o")
    return found


def check_against_ptxas(project, name, arch):
    alone = oracles.figures(project, name)
    expected = oracles.of_ptxas(project.buildpy("build", name))
    assert expected and oracles.as_ptxas_says(oracles.figures(project, name)) == expected
    assert sorted(oracles.as_ptxas_says(alone).values()) == sorted(expected.values())
    assert oracles.shown(project.buildpy("asm", name)) == oracles.sass_of(object_of(project, name), arch)
    table = project.buildpy("kernels", name).splitlines()[1:]
    print(
        name, len(expected), "kernels;", sum(bool(each[2]) for each in expected.values()), "spill", *table[:4], sep="\n"
    )
    assert len({re.split("  +", row)[0] for row in table}) == len(expected) and max(map(len, table)) < 250


@pytest.mark.parametrize("name", OF_GGML)
def test_ggml(tmp_path, name):
    project = Project(RECIPES / "ggml", tmp_path / "out")
    project.configure("--archs", "90", f"-DLLAMA_DIR={real_sources.llama()}", "-DCMAKE_CUDA_FLAGS=-Xptxas=-v")
    check_against_ptxas(project, name, "90")


def test_cutlass(tmp_path):
    project = cutlass(tmp_path, "-DCUTLASS_NVCC_ARCHS=90a", "-DCMAKE_CUDA_FLAGS=-Xptxas=-v")
    check_against_ptxas(project, "48_hopper_warp_specialized_gemm.cu", "90a")


def test_composable_kernel(tmp_path):
    remarks, name = "-DCMAKE_HIP_FLAGS=-Rpass-analysis=kernel-resource-usage", "gemm_bilinear_xdl_fp16.cpp"
    project = composable_kernel(tmp_path, "-DGPU_TARGETS=gfx90a", "-DDTYPES=fp16;fp32", remarks)
    alone, expected = oracles.figures(project, name), oracles.of_clang(project.buildpy("build", name))
    assert (
        expected and oracles.as_clang_says(oracles.figures(project, name)) == oracles.as_clang_says(alone) == expected
    )
    print(project.buildpy("kernels", name))
    assert oracles.shown(project.buildpy("asm", name)) == oracles.isa_of(object_of(project, name), tmp_path)


def test_a_sweep_of_cutlass_is_ranked_and_its_winner_is_sanitized_on_a_gpu(tmp_path):
    need("gpu"), need("cutlass")
    project = Project(RECIPES / "cutlass_sweep", tmp_path / "out")
    project.configure()
    said = project.buildpy("bench", "tiles", "--rank")
    assert "does not compile" in said and "cannot launch" in said
    winner = re.search(r"^ 1 +(tiles\S+) .* 1.00x +\S+ +\d+", said, re.M)[1]
    assert "0 errors" in project.buildpy("run", winner, "--launcher", "compute-sanitizer", "--", "512", "1")
