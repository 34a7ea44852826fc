"""The longest compiles start first, with either generation of ninja."""

import os
import re

import pytest
from machine import need
from project import MAIN, run

# main.cpp has the fewest steps after it, so ninja 1.13 left to itself would start it last.
RECIPE = """
targets:
  parts: {kind: static_library, sources: [a.cpp, b.cpp, c.cpp]}
  app: {kind: executable, sources: main.cpp, deps: parts}
  extra: {kind: static_library, sources: extra.cpp, build_by_default: false, memory: 9G}
"""


@pytest.fixture(params=["ninja", "system ninja"])
def project(project, request, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ninja").symlink_to(need(request.param))
    project.env["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
    return project.write({f"{name}.cpp": f"int {name};\n" for name in ("a", "b", "c", "extra")} | {"main.cpp": MAIN})


def ninja(project, *args):
    return run("ninja", "-j1", *args, cwd=project.ninja_dir, env=project.env)


def order(output):
    return re.findall(r"(?:CXX|NVCC) \.\./(\w+)", output)


@pytest.mark.slow
def test_recorded_times_decide(project):
    slowed = 'case "$*" in *main.cpp\\ *) sleep 1;; *c.cpp\\ *) sleep 0.5;; esac'
    project.write({"buildpy.yaml": RECIPE, "slow++": f'#!/bin/sh\n{slowed}\nexec {need("c++")} "$@"\n'})
    (project.root / "slow++").chmod(0o755)
    project.configure("--cxx", project.root / "slow++")
    assert order(ninja(project))[:2] == ["a", "b"]
    project.buildpy("clean")
    assert order(project.buildpy("build", "-j1"))[:2] == ["main", "c"]
    project.configure("--build-type", "debug")  # other objects, of the same sources
    assert order(ninja(project))[:2] == ["main", "c"]


def test_a_first_build_starts_what_has_the_most_archs_or_needs_the_most_memory(project):
    need("nvcc")
    sources = "[main.cpp, {files: one.cu, archs: 80}, three.cu, {files: hungry.cpp, memory: 2G}]"
    project.write({"one.cu": "", "three.cu": "", "hungry.cpp": ""}).write(RECIPE.replace("main.cpp", sources))
    project.configure("--archs", "80,86,90", "--memory", "64G")
    started = order(ninja(project, "-n", "-f", ".buildpy/unchecked.ninja"))
    assert started[:3] == ["three", "hungry", "one"] and "extra" not in started


def test_only_what_the_goals_need_is_built(project):
    project.write(RECIPE).configure()
    said = project.buildpy("build", "parts")
    assert sorted(order(said)) == ["a", "b", "c"] and said.count("\n") == 4
