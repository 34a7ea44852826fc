"""Keys that imports write, as a person would use them."""

import os

import pytest
from project import MAIN

pytestmark = pytest.mark.slow


def test_verdicts_can_be_turned_round_and_skipped_by_any_status(project):
    recipe = """
        targets:
          first: {kind: test, run: [sh, -c, "sleep 0.2; touch ended; exit 77"], expect: {fails: true, skip_status: none}}
          later: {kind: test, run: [test, -f, ended], follows: first}
          skips: {kind: test, run: [sh, -c, exit 3], expect: {skip_status: 3}}
          killed: {kind: test, run: [sh, -c, kill -9 $$], expect: {fails: true}}
    """
    project.write({"buildpy.yaml": recipe}).configure()
    said = project.buildpy("test", "-j4", status=1)
    assert "2 passed, 1 failed, 1 skipped" in said and "FAILED  killed" in said


def test_refuse_stops_only_the_choices_that_it_names(project):
    recipe = (
        "options: {a: {default: false}}\nrefuse: [{when: a, then: Not with a}]\ntargets: {t: {kind: header_library}}"
    )
    project.write({"buildpy.yaml": recipe}).configure()
    assert "Not with a" in project.buildpy("configure", project.root, "-Da=ON", status=2)


def test_link_first_chooses_the_definition_and_must_name_a_library(project):
    recipe = """
        targets:
          base: {kind: static_library, sources: base.c}
          top: {kind: static_library, sources: top.c, deps: base}
          app: {kind: executable, sources: main.c, deps: top, link_first: %s}
    """
    files = {f"{name}.c": f'const char* which(void) {{ return "{name}"; }}\n' for name in ("base", "top")}
    files["main.c"] = "#include <stdio.h>\nconst char* which(void);\nint main(void) { puts(which()); }\n"
    project.write(files | {"buildpy.yaml": recipe % "base"}).build()
    assert project.run("app") == "base\n"
    project.write({"buildpy.yaml": recipe % "bass"})
    said = project.buildpy("configure", project.root, status=2)
    assert "buildpy.yaml:" in said and "'bass' is not a library that the link of 'app' searches" in said
    project.write((recipe % "base").replace("deps: base}", "deps: base, link_first: base}"))
    assert "link_first" in project.buildpy("configure", project.root, status=2)


def test_an_install_makes_modes_links_and_folders(project, tmp_path_factory):
    recipe = "targets: {tool: {kind: executable, sources: a.cpp, install: {mode: 700, links: {bin/t: tool}, folders: var/log}}}"
    project.write({"buildpy.yaml": recipe, "a.cpp": MAIN}).build()
    project.buildpy("install", "--prefix", prefix := tmp_path_factory.mktemp("prefix"))
    assert (prefix / "bin/tool").stat().st_mode & 0o777 == 0o700
    assert os.readlink(prefix / "bin/t") == "tool" and (prefix / "var/log").is_dir()
