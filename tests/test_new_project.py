"""What `buildpy init` writes builds, tests and benchmarks at once, and clangd reads it with no set-up."""

import json

import pytest
from machine import need
from project import Project, run

NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}


@pytest.fixture(scope="module", params=["cuda", "hip"])
def fresh(request, tmp_path_factory):
    need("nvcc" if request.param == "cuda" else "hipcc")
    root = tmp_path_factory.mktemp(request.param) / "my kernels"
    project = Project(root, root, root / "build")
    project.buildpy("init", f"--{request.param}")
    project.build()
    return project


@pytest.mark.slow
def test_it_passes_on_the_cpu_and_skips_what_needs_a_missing_device(fresh):
    fresh.env = NO_GPU
    assert "1 passed, 0 failed, 1 skipped" in fresh.buildpy("test")
    fresh.run("test.saxpy", status=77)
    fresh.run("bench.saxpy", status=77)
    assert "saxpy/cpu" in fresh.buildpy("bench")
    fresh.run("bench.saxpy", "--cpu", f"--benchmark_out={fresh.out}/own.json", "--benchmark_repetitions=2")
    rows = json.loads((fresh.out / "own.json").read_text())["benchmarks"]
    assert [(row["name"], row["real_time"] > 0) for row in rows] == [("saxpy/cpu", True)] * 2


def test_clangd_reads_its_device_code(fresh):
    (source,) = (fresh.root / "src").iterdir()
    check = [need("clangd"), f"--check={source}", "--check-lines=1-12", "--log=verbose"]
    log = run(*check)
    assert "All checks completed, 0 errors" in log and "file not found" not in log
    source.write_text(source.read_text().replace("threadIdx.x", "threadIdx.w"))
    assert "no member named 'w'" in run(*check, status=None)


def test_a_new_cuda_project_passes_and_is_timed_on_a_gpu(project):
    need("gpu")
    project.buildpy("init", "--cuda")
    project.configure()
    assert "2 passed" in project.buildpy("test", "--strict")
    assert "saxpy/gpu" in project.buildpy("bench")


def test_no_file_is_replaced(project):
    project.write({"tests/saxpy.cpp": "mine"})
    assert "tests/saxpy.cpp" in project.buildpy("init", status=2)
    assert [path.name for path in project.root.rglob("*")] == ["tests", "saxpy.cpp"]
