"""Traced changes, as in tests/staleness/test_traced_changes.py, to samples of ggml and CUTLASS. `.ci/long model` runs this."""

import os
import random
import shutil

import pytest
import real_sources
from machine import need
from project import REPOSITORY, Project
from traced import TracedChanges, private_system


def ggml(root):
    """Its base library, and three light CUDA sources."""
    shutil.copytree(real_sources.llama() / "ggml", root / "llama.cpp/ggml")
    shutil.copytree(real_sources.llama() / "tests", root / "llama.cpp/tests")
    cuda = root / "llama.cpp/ggml/src/ggml-cuda"
    for path in cuda.rglob("*.cu"):
        if path.name not in ("scale.cu", "clamp.cu", "arange.cu"):
            path.unlink()
    recipe = (REPOSITORY / "recipes/real/ggml/buildpy.yaml").read_text().splitlines()
    (root / "buildpy.yaml").write_text("\n".join(line for line in recipe if "template-instances" not in line))
    return ["--archs", "90", "--build-type", "dev"], ["ggml-cuda"]


def cutlass(root):
    """Its unit tests of layouts, and the headers that they use."""
    for part in ("include", "tools/util/include", "test/unit/common", "test/unit/layout"):
        shutil.copytree(real_sources.cutlass() / part, root / part)
    shutil.copy(real_sources.cutlass() / "test/unit/test_unit.cpp", root / "test/unit")
    Project(root).write("""
        targets:
          layout:
            kind: executable
            sources: ["test/unit/{layout,common}/*.{cu,cpp}", test/unit/test_unit.cpp]
            include_dirs: [include, tools/util/include, test/unit/common]
            std: c++17
            cuda_flags: --expt-relaxed-constexpr
            defines: {CUTLASS_TARGET_NAME: '"layout"'}
            deps: ["cuda::runtime", "cuda::driver"]
            libs: gtest
    """)
    return ["--archs", "90", "--build-type", "dev"], []


@pytest.mark.parametrize("way", ["plain", "ccache+unity"])
@pytest.mark.parametrize("sample", [ggml, cutlass])
def test_a_build_after_a_traced_change_equals_a_clean_one(tmp_path, sample, way):
    project = Project(tmp_path / "sandbox/project")
    arguments, goals = sample(project.root)
    compilers = {"--cc": ("my-gcc", need("gcc")), "--cxx": ("my-g++", need("g++"))}
    arguments += private_system(project, tmp_path / "sandbox/system", compilers)
    arguments += ["--unity"] if "unity" in way else []
    cached = ["--compiler-launcher", need("ccache")] if "ccache" in way else []
    project.env["CCACHE_DIR"] = str(tmp_path / "ccache")
    dice = random.Random(f"{way} {os.environ.get('BUILDPY_MODEL_SEED', 1)}")
    changes = TracedChanges(project, tmp_path / "sandbox", dice, arguments, cached, goals)
    for number in range(int(os.environ.get("BUILDPY_MODEL_STEPS", 25))):
        print(number, changes.step(), "builds" if changes.works else "fails")
