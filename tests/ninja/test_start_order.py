"""The longest compiles start first, with either generation of ninja."""

import json
import os
import re

import pytest
from machine import need
from project import MAIN, Project, run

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


def test_a_first_build_starts_the_kernels_that_include_the_most(project):
    need("nvcc")
    files = {"long.cu": "// code\n" * 2000, "short.cu": "", "instance.cu": "#include <outer.h>"}
    files |= {"inc/outer.h": '#include "inner.h"', "inc/inner.h": '#include "outer.h"\n' + "// code\n" * 9000}
    project.write(files | {"sort.cu": "#include <cub/cub.cuh>"})
    project.write("targets: {k: {kind: static_library, sources: '*.cu', include_dirs: inc}}").configure("--archs", "80")
    assert order(ninja(project, "-n", "-f", ".buildpy/unchecked.ninja")) == ["sort", "instance", "long", "short"]


def test_the_timings_of_another_folder_decide_in_a_fresh_one(project):
    other = Project(project.root, project.root / "other").write(RECIPE)
    other.configure()
    other.built()
    recorded = json.loads((other.out / "timings.json").read_text())
    assert sorted(recorded["sources"]) == ["a.cpp", "b.cpp", "c.cpp", "main.cpp"]
    recorded["sources"] |= {"c.cpp": 90, "main.cpp": 80}
    project.write({"ci.json": json.dumps(recorded)}).configure("--timings", "ci.json")
    project.write({"ci.json": None}).configure()
    assert order(ninja(project, "-n", "-f", ".buildpy/unchecked.ninja"))[:2] == ["c", "main"]
    recorded["sources"]["b.cpp"] = 99
    project.write({"ci.json": json.dumps(recorded), "bad.json": "[]"})
    assert order(project.buildpy("build", "-j1", "--timings", "ci.json")) == ["b", "c", "main", "a"]
    assert "bad.json" in project.configure("--timings", "bad.json", status=2)
    assert "name no source" in project.write({"o.json": '{"sources": {"o.c": 1}}'}).configure("--timings", "o.json")
    assert "name no source" not in project.configure("--fresh")
    assert "bad.json" in project.write(RECIPE + "presets: {ci: {timings: bad.json}}").configure(
        "--preset", "ci", status=2
    )


def test_a_run_of_tests_records_a_generated_source_for_any_folder_and_a_preset_hands_it_on(project):
    other = Project(project.root, project.root / "other").write("""
        presets: {ci: {build_dir: out, timings: ci.json}}
        targets:
          made: {kind: command, render: main.cpp, outputs: z.cpp}
          x: {kind: test, sources: [a.cpp, b.cpp], deps: made}
          y: {kind: test, sources: main.cpp}
          z: {kind: test, sources: [main.cpp, c.cpp]}
    """)
    other.configure()
    other.buildpy("test")
    assert "$build_dir/gen/made/z.cpp" in json.loads((other.out / "timings.json").read_text())["sources"]
    project.write({"ci.json": '{"sources": {"$build_dir/gen/made/z.cpp": 9}, "tests": {"x": 9, "y": 1, "z": 1}}'})
    assert project.buildpy("test", "--preset", "ci", "--list", "--shard", "1/2").split()[-1:] == ["x"]
    assert re.search(r"\] CXX (\S+)", project.buildpy("build", "-j1", "x"))[1] == "gen/made/z.cpp"


def test_only_what_the_goals_need_is_built(project):
    project.write(RECIPE).configure()
    said = project.buildpy("build", "parts")
    assert sorted(order(said)) == ["a", "b", "c"] and said.count("\n") == 4
