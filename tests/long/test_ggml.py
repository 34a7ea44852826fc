"""All of ggml in batches, as a release and as a dev build. `.ci/long speed` runs this."""

import os
import re
from pathlib import Path

import pytest
import real_sources
from machine import find, need
from project import REPOSITORY, Project, cuda_archs, run


@pytest.fixture(scope="module", params=["dev", "release"])
def ggml(request, tmp_path_factory):
    project = Project(REPOSITORY / "recipes/real/ggml", tmp_path_factory.mktemp(request.param) / "out")
    project.env["LLAMA_DIR"] = str(real_sources.llama())
    project.configure("--archs", "90", "--unity", "--build-type", request.param)
    project.built()
    return project


def test_it_builds_in_fewer_compiles_and_its_operations_pass_on_the_cpu(ggml, tmp_path):
    kernels = ggml.plan()["targets"]["ggml-cuda"]["sources"]
    assert len(kernels) == 150 and len(re.findall(r" -c \S+\.cu ", ggml.commands("ggml-cuda"))) < 125
    assert cuda_archs(ggml.out / "lib/libggml-cuda.so")[0] == {"90"}
    # The library names the driver, which this machine may lack.
    (stub,) = (
        Path(os.environ.get("CUDACXX") or find("nvcc")).resolve().parents[1].glob("targets/*/lib/stubs/libcuda.so")
    )
    (tmp_path / "libcuda.so.1").symlink_to(stub)
    said = run(
        ggml.out / "bin/test-backend-ops", "-b", "CPU", "-o", "SCALE,SUM_ROWS", env={"LD_LIBRARY_PATH": tmp_path}
    )
    assert re.search(r" ([1-9]\d*)/\1 tests passed", said)


def test_on_a_gpu_its_operations_pass(ggml):
    need("gpu")
    said = run(ggml.out / "bin/test-backend-ops", "-b", "CUDA0", "-j", "8")
    assert re.search(r" ([1-9]\d{3,})/\1 tests passed", said)
