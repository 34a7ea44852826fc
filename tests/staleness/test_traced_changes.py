"""After a change to any path that a clean build touches, plain ninja or `buildpy build` gives what a clean build gives.

BUILDPY_MODEL_STEPS makes the runs longer, and BUILDPY_MODEL_SEED gives others. BUILDPY_MODEL_RECIPES sets the
project's size: each recipe has a library and a program.
"""

import os

import pytest
from machine import need
from project import Project
from random_project import RandomProject
from traced import TracedChanges, private_system


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "way", "steps"),
    [
        *(("gcc", way, 6) for way in ("plain", "ccache", "unity", "ccache+unity")),
        *((compiler, way, 1) for compiler in ("nvcc", "hipcc") for way in ("plain", "ccache+unity")),
    ],
)
def test_a_build_after_a_traced_change_equals_a_clean_one(tmp_path, compiler, way, steps):
    project, seed = Project(tmp_path / "sandbox/project"), int(os.environ.get("BUILDPY_MODEL_SEED", 1))
    recipes = int(os.environ.get("BUILDPY_MODEL_RECIPES", 3))
    model = RandomProject(project, seed, {"gcc": "c", "nvcc": "cu", "hipcc": "hip"}[compiler], recipes)
    for _ in range(3 if compiler == "gcc" else 1):  # so that there are batches
        model.add_source("part0")
    compilers = {"--cc": ("my-gcc", need("gcc")), "--cxx": ("my-g++", need("g++"))}
    compilers |= {} if compiler == "gcc" else {f"--{compiler}": (f"my-{compiler}", need(compiler))}
    arguments = [*model.arguments(), *private_system(project, tmp_path / "sandbox/system", compilers)]
    arguments += ["--unity"] if "unity" in way else []
    cached = ["--compiler-launcher", need("ccache")] if "ccache" in way else []
    project.env |= {
        "CCACHE_DIR": str(tmp_path / "ccache"),
        "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
    }
    changes = TracedChanges(project, tmp_path / "sandbox", model.random, arguments, cached, is_exact=compiler == "gcc")
    for number in range(int(os.environ.get("BUILDPY_MODEL_STEPS", steps))):
        print(number, changes.step(), "builds" if changes.works else "fails")
