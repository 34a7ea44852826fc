"""Presets extend one another, and hold the build folder and the flags of configure."""

import json
import sys

import pytest
from machine import need
from project import MAIN, run

from buildpy.cli.main import parser_of
from buildpy.recipe.keys import Preset

RECIPE = """
    options: {level: {type: int, default: 0}, other: {type: int, default: 0}}
    presets:
      base: {build_dir: out/base, prefix: staged, memory: 2G, options: {level: 1, other: 1}%s}
      check: {extends: base, build_type: debug, build_dir: out/check, options: {level: 2, CMAKE_C_FLAGS: -DFROM_PRESET}}
    targets:
      app: {kind: executable, sources: a.c, defines: {LEVEL: "${{ level }}${{ other }}"}}
"""


def buildpy(project, *args, status=0):
    return run(sys.executable, "-m", "buildpy", *args, cwd=project.root, status=status)


def settings(project, name):
    return json.loads((project.root / f"out/{name}/.buildpy/settings.json").read_text())


def test_every_command_works_in_the_presets_folder_with_all_that_it_extends(project):
    project.write({"a.c": "int main() { return LEVEL + FROM_PRESET; }"}).write(RECIPE % "")
    buildpy(project, "run", "app", "--preset", "check", status=22)
    assert json.loads(buildpy(project, "plan", "--preset", "check", "--json"))["build_type"] == "debug"
    assert settings(project, "check")["prefix"] == f"{project.root}/staged"
    assert "-C out/base" in buildpy(project, "configure", "--preset", "base")
    buildpy(project, "configure", "--preset", "check", "-B", "out/own")
    assert settings(project, "own")["memory"] == 2 << 30 and not (project.root / "build.ninja").exists()


def test_an_edit_to_a_preset_counts_unless_the_command_line_has_outranked_it(project):
    clang = need("clang-19")
    project.write({"a.c": MAIN}).write(RECIPE % f", cc: {clang}")
    project.configure("--preset", "base", "--memory", "3G")
    assert "clang" in project.commands()
    project.write((RECIPE % "").replace("2G", "1G").replace("staged", "moved")).rebuild()
    now = settings(project, ".")
    assert "clang" not in project.commands() and (now["memory"], now["prefix"]) == (3 << 30, f"{project.root}/moved")
    project.configure("--preset", "base")
    assert settings(project, ".")["memory"] == 1 << 30
    project.configure("--preset", "")
    assert settings(project, ".")["prefix"] == "/usr/local"


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (", extends: check", "in a cycle"),
        (", extends: bass", "no preset 'bass' to extend"),
        (", compiler_launcher: no-such-cache", "'no-such-cache' was not found"),
    ],
)
def test_a_mistake_in_a_preset_names_its_place(project, more, cause):
    said = project.write({"a.c": MAIN}).write(RECIPE % more).configure("--preset", "check", status=2)
    assert cause in said and "buildpy.yaml:3" in said


def test_a_preset_has_a_key_for_every_flag_of_configure():
    flags = {each.dest for each in parser_of("configure")[1]._actions}
    of_no_use = {"help", "preset", "source", "source_flag", "generator", "Wno_dev"}
    assert flags - of_no_use - {"defines"} == set(Preset.__struct_fields__) - {"extends", "options"}
