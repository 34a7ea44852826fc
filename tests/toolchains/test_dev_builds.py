"""The build type that compiles soonest, and the use of idle cores."""

import os
import re

import pytest
from machine import need
from project import MAIN, run

KERNELS = "".join(
    f"__global__ void k{n}(float* p) {{ for (int i = 0; i < {n + 2}; ++i) p[i] += p[i + 1]; }}\n" for n in range(4)
)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["wheel nvcc", "nvcc 12"])
def test_dev_compiles_kernels_fast_unless_a_recipe_sets_their_level(project, compiler):
    flags = ["-lineinfo", "-Ofc=0", "-G", "-Xptxas, -O3", "--ptxas-options=-O2"]
    targets = "".join(
        f"  t{n}: {{kind: object_library, sources: k.cu, cuda_flags: [{each}]}}\n" for n, each in enumerate(flags)
    )
    project.write({"k.cu": KERNELS}).write(f"targets:\n{targets}")
    project.configure("--build-type", "dev", "--archs", "80", "--nvcc", need(compiler))
    commands = [project.commands(f"t{n}") for n in range(len(flags))]
    assert ["-Ofc=mid" in each for each in commands] == [True, False, False, False, False]
    assert all(" -O0 " in each for each in commands) and "warning" not in project.ninja("t0", "t3")


def test_dev_leaves_hip_kernels_their_inlining(project):
    need("hipcc")
    project.write({"k.hip": ""}).write("targets: {k: {kind: object_library, sources: k.hip}}")
    project.configure("--build-type", "dev", "--archs", "gfx90a")
    assert " -O1 -DNDEBUG " in project.commands()


def test_bench_warns_of_a_dev_build(project):
    project.write({"b.cpp": MAIN}).write("targets: {b: {kind: benchmark, sources: b.cpp}}").configure(
        "--build-type", "dev"
    )
    assert "warning: this is a dev build" in project.buildpy("bench", "--repetitions", "1")


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "splits"), [("-lineinfo", ["8"]), ("-Xptxas=--split-compile=2", ["2"])])
def test_build_lets_ptxas_use_idle_cores_and_the_machine_code_stays_the_same(project, flag, splits):
    project.write({"k.cu": KERNELS}).write(
        f"targets: {{k: {{kind: device_binary, sources: k.cu, cuda_flags: {flag}}}}}"
    )
    project.build("--archs", "90", "--nvcc", need("wheel nvcc"))
    cubin = project.out / project.plan()["targets"]["k"]["outputs"][0]

    def code():
        return run("readelf", *(f"--hex-dump=.text._Z2k{n}Pf" for n in range(4)), cubin)

    before = code()
    os.remove(cubin)
    assert "warning" not in project.buildpy("build").replace("ninja: warning: -jN forced", "")
    assert code() == before and before.count("Hex dump") == 4
    assert re.findall(r"split-compile (\d+)", cubin.read_bytes().decode("latin-1")) == splits
