"""Real CMake projects are imported, moved, and built with no edit. `.ci/long imports` runs this."""

import os
import re
from pathlib import Path

import pytest
import real_sources
from importing import is_alike
from machine import find, need
from project import Project, run
from real_import import HIP, Import

LLAMA = ["-DGGML_CUDA=ON", "-DCMAKE_CUDA_ARCHITECTURES=90-real", "-DCMAKE_CUDA_HOST_COMPILER=g++", "-DGGML_CCACHE=OFF"]
LLAMA += ["-DGGML_NATIVE=OFF", "-DLLAMA_OPENSSL=OFF", "-DLLAMA_USE_PREBUILT_UI=OFF"]
LLAMA_VARIED = ["GGML_CUDA", "BUILD_SHARED_LIBS", "GGML_OPENMP", "GGML_CUDA_FA_QUANTS=f16-f16,all"]
# These need the network, a downloaded model, or Python packages.
LEFT_OUT = re.compile(
    "download|eval-callback|thread-safety|context-model|ggml-vocabs|arg-parser|jinja-py|conversion|scales"
)
SLOW = "test-llama-context:test-llama-context"  # over half an hour in a dev build
DEEPMD = [*HIP, "-DCMAKE_HIP_ARCHITECTURES=gfx90a", "-DUSE_ROCM_TOOLKIT=ON", "-DALLOW_NO_BACKEND=ON"]
# The package, its CMake folder, CMake's arguments, the options to vary, and the number of its tests.
OTHERS = {
    "libdeflate": ("deflate", "libdeflate", ["-DLIBDEFLATE_BUILD_TESTS=ON"], ["LIBDEFLATE_USE_SHARED_LIB"], 8),
    "qdldl": ("qdldl", "c/qdldl", ["-DQDLDL_UNITTESTS=ON"], ["QDLDL_FLOAT", "QDLDL_LONG"], 1),
    "lightgbm": ("lightgbm", ".", [], ["USE_OPENMP"], 0),
    "deepmd": ("deepmd-kit", "source", DEEPMD, [], 0),
}


@pytest.mark.parametrize("name", OTHERS)
def test_a_project_passes_the_check_and_builds_with_no_edit(name, tmp_path):
    package, below, arguments, varied, tests = OTHERS[name]
    imported = Import(real_sources.only_folder(package), below, tmp_path, arguments, varied)
    has_script = name == "libdeflate"  # for its install, which makes a hard link
    report = imported.project.buildpy("import", "--check", tmp_path / "cmake", status=int(has_script))
    assert "install(CODE)\nThe builds differ in 1 place" in report if has_script else is_alike(report)
    ours, theirs = imported.lines()
    assert ours < theirs
    project = imported.moved()
    assert not tests or f"{tests} passed, 0 failed, 0 skipped" in project.buildpy("test")
    assert "Installed" in project.buildpy("install", "--prefix", tmp_path / "prefix")


def test_a_project_with_assembly_sources_builds_alike(tmp_path):
    imported = Import(real_sources.only_folder("blosc"), "blosc/c-blosc", tmp_path, [], [])
    assert is_alike(imported.project.buildpy("import", "--check", tmp_path / "cmake", "--build", "blosc_shared"))


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return Import(real_sources.llama(), ".", tmp_path_factory.mktemp("llama"), LLAMA, LLAMA_VARIED)


def test_llama_is_shorter_and_alike_also_where_three_options_change(llama):
    ours, theirs = llama.lines()
    assert ours * 2 <= theirs
    unseen = llama.cmake("unseen", "-DBUILD_SHARED_LIBS=OFF", "-DGGML_OPENMP=OFF", "-DGGML_CUDA_FA_QUANTS=all")
    for folder in (llama.work / "cmake", unseen):
        assert is_alike(llama.project.buildpy("import", "--check", folder))


@pytest.fixture(scope="module")
def built_llama(llama):
    return llama.moved("--build-type", "dev", "--unity")


def test_llama_builds_elsewhere_and_passes_its_tests(built_llama, tmp_path):
    # Its library names the driver, which this machine may lack.
    toolkit = Path(os.environ.get("CUDACXX") or find("nvcc")).resolve().parents[1]
    (tmp_path / "libcuda.so.1").symlink_to(next(toolkit.glob("targets/*/lib/stubs/libcuda.so")))
    built_llama.env["LD_LIBRARY_PATH"] = str(tmp_path)
    names = [name for name in built_llama.buildpy("test", "--list").split() if not LEFT_OUT.search(name)]
    names.remove(SLOW)
    assert f"{len(names)} passed, 0 failed, 0 skipped" in built_llama.buildpy("test", *names)


def test_llamas_slow_test_passes_in_a_release_with_three_options_off(built_llama, tmp_path):
    project = Project(built_llama.root, tmp_path / "out")
    project.configure("-DGGML_CUDA=OFF", "-DBUILD_SHARED_LIBS=OFF", "-DGGML_OPENMP=OFF", "--unity")
    assert "2 passed" in project.buildpy("test", SLOW)


def test_on_a_gpu_a_sample_of_llamas_operations_passes(built_llama):
    need("gpu")
    said = run(built_llama.out / "bin/test-backend-ops", "-b", "CUDA0", "-o", "ADD,SOFT_MAX,RMS_NORM,ROPE", "-j", "8")
    assert re.search(r" ([1-9]\d{2,})/\1 tests passed", said)
