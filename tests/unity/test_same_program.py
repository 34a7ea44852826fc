"""A unity build gives the program that a plain build gives, whatever its sources do to one another."""

import os
import random
import re

import pytest
from machine import need
from project import Project
from unity_cases import C_CASES, CXX_CASES, HARMLESS, HEADERS


def write(project, groups, ending):
    """A library for each list of parts, and a program that prints every part's value."""
    files, names = dict(HEADERS), []
    for number, parts in enumerate(groups):
        for letter, (before, value) in zip("abcdefgh", parts, strict=False):
            names.append(name := f"{letter}{number}")
            code = f"{before}\nint {name}(void) {{ return {value}; }}\n"
            files[f"lib{number}/{name}.{ending}"] = code.replace("@", name)
    calls = "".join(f'int {name}(void); printf("{name} %d\\n", {name}());' for name in names)
    files[f"main.{ending}"] = f"#include <stdio.h>\nint outside(void) {{ return 1; }}\nint main(void) {{ {calls} }}"
    return project.write(files).write(f"""
        defaults: {{include_dirs: .}}
        targets:
          "parts.${{{{ file.name }}}}": {{kind: object_library, foreach: "lib*/", sources: "${{{{ file.path }}}}/*", unity: 8}}
          app: {{kind: executable, sources: main.{ending}, deps: parts}}
    """)


def plain_output(project):
    plain = Project(project.root, project.root / "plain")
    plain.env, plain.probes = project.env, project.probes
    plain.build("--no-unity", "--build-type", "debug")
    return plain.run("app")


@pytest.mark.parametrize(("cases", "ending"), [(C_CASES, "c"), pytest.param(CXX_CASES, "cpp", marks=pytest.mark.slow)])
def test_each_way_in_which_a_source_changes_its_neighbour_is_seen(project, cases, ending):
    expected = plain_output(write(project, cases.values(), ending))
    project.build("--build-type", "debug")
    assert project.run("app") == expected
    project.buildpy("clean")
    project.built()
    assert project.run("app") == expected
    joined = re.findall(r"-c \S*/unity/a(\d+)\+", project.commands())
    assert [list(cases)[int(number)] for number in joined] == []


@pytest.mark.parametrize(
    ("ending", "compiler"), [("c", "gcc"), ("cpp", "gcc"), pytest.param("cpp", "clang++-19", marks=pytest.mark.slow)]
)
def test_sources_that_leave_one_another_alone_share_a_batch_and_keep_their_own_path(project, ending, compiler):
    expected = plain_output(write(project, [HARMLESS], ending))
    project.configure(*(["--cxx", need(compiler)] if compiler != "gcc" else []))
    assert len(project.built()) == 3 and project.run("app") == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed", range(int(os.environ.get("BUILDPY_MODEL_SEED", 0)), int(os.environ.get("BUILDPY_MODEL_SEED", 0)) + 3)
)
def test_random_neighbours_and_edits_never_change_the_program(project, seed):
    pick = random.Random(seed)
    cases = [*C_CASES.items(), *CXX_CASES.items()]
    parts = [part for name, pair in cases if "extern" not in name and "a library's" not in name for part in pair]
    parts = [part for part in parts if "operator-" not in part[0] and "count()" not in part[0]]
    parts = [part for part in parts if "static int e;" not in part[0] and "trait<T*>" not in part[0]]
    parts = [part for part in parts if "int pick(int, int)" not in part[0]]
    parts = [part for part in parts if "owner.h" not in part[0] and "limit.h" not in part[0]]  # they come in pairs
    groups = [pick.sample(parts + HARMLESS * 3, 6) for _ in range(3)]
    expected = plain_output(write(project, groups, "cpp"))
    project.configure("--build-type", "debug")
    for _ in range(4):
        pick.choice([project.built, project.rebuild])()
        assert project.run("app") == expected
        source = pick.choice(sorted(project.root.glob("lib*/*")))
        project.write({source: source.read_text() + "// a comment\n"})


def test_each_source_keeps_its_copy_of_a_static_in_a_system_header(project, tmp_path):
    (tmp_path / "count.h").write_text('#pragma once\n#include "state.h"\nstatic inline int next(void) { return ++n; }')
    (tmp_path / "state.h").write_text("static int n;")
    files = {f"{name}.c": f"#include <count.h>\nint {name}(void) {{ return {it}; }}" for name, it in ("a0", "b1")}
    files |= {"c.c": "#include <count.h>\nint c(void) { return next(); }"}
    files |= {"main.c": "#include <count.h>\nint c(void);\nint main(void) { return c() + next(); }"}
    project.write(files).write(
        f"targets: {{app: {{kind: executable, sources: '*.c', system_include_dirs: {tmp_path}}}}}"
    )
    project.configure("--unity")
    project.built()
    project.run("app", status=2)
    assert "batch of a.c, b.c, c.c\n" in project.buildpy("explain", "a.c")


@pytest.mark.slow
@pytest.mark.parametrize("cases", [C_CASES, CXX_CASES], ids=["c", "cpp"])
def test_the_headers_of_an_external_are_read_as_the_projects_own(project, tmp_path, cases):
    """What the first source of each pair holds comes from a system header."""
    for name, text in HEADERS.items():
        (tmp_path / name).write_text(text)
    pairs = []
    for number, ((code, value), second) in enumerate(each[:2] for each in cases.values()):
        (tmp_path / f"case{number}.h").write_text(f"{code}\n".replace("@", f"a{number}"))
        pairs.append([(f"#include <case{number}.h>", value), second])
    write(project, pairs, "c" if cases is C_CASES else "cpp")
    for name in HEADERS:
        (project.root / name).unlink()
    project.env |= dict.fromkeys(("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), str(tmp_path))
    expected = plain_output(project)
    project.build("--build-type", "debug")
    assert project.run("app") == expected


def test_a_macro_that_only_adds_lines_to_a_standard_header_is_seen(project, tmp_path):
    (folder := tmp_path / "c++").mkdir()
    (folder / "add").write_text("#pragma once\nstatic int add(int n) {\n#ifdef MORE\n++n;\n#endif\nreturn n;\n}")
    files = {"a.cpp": "#define MORE\n#include <add>\nint a() { return add(0); }"}
    files["main.cpp"] = "#include <add>\nint a();\nint main() { return a() + add(0); }"
    project.write(files).write(
        f"targets: {{app: {{kind: executable, sources: '*.cpp', system_include_dirs: {folder}}}}}"
    )
    project.build("--unity")
    project.run("app", status=1)
