"""Precompiled headers, with gcc and clang."""

import json
import re
import shutil

import pytest
from machine import need
from project import Project, run

FILES = {
    "buildpy.yaml": """
        targets:
          app:
            kind: executable
            sources: [main.cpp, other.cpp, plain.c]
            include_dirs: [first, second]
            force_includes: before.h
            precompiled_headers: [common.h, <cstdlib>]
            host_flags: -Werror
    """,
    "before.h": "enum { BEFORE };\n",
    "common.h": "#pragma once\n#include <value.h>\nenum { AFTER = BEFORE };\n",
    "first/other.h": "",
    "second/value.h": "#define VALUE 1\n",
    "main.cpp": '#include "common.h"\nextern "C" int plain();\nint main() { return std::abs(VALUE) + plain(); }',
    "other.cpp": "int other() { return AFTER; }",
    "plain.c": "int plain(void) { return 10 * VALUE; }",
}


@pytest.fixture(params=[("gcc", "g++"), ("clang-19", "clang++-19")], ids=["gcc", "clang"])
def compilers(request):
    return "--cc", need(request.param[0]), "--cxx", need(request.param[1])


@pytest.mark.slow
def test_they_are_used_and_never_stale(project, tmp_path, compilers):
    steps = project.write(FILES).build(*compilers)
    assert sum(step.startswith("PCH") for step in steps) == 2
    project.run("app", status=11)
    (command,) = (line for line in project.commands().splitlines() if "-c ../other.cpp" in line)
    read = run("sh", "-c", command.partition(" -MD")[0] + " -fsyntax-only -H -v ../other.cpp", cwd=project.out)
    assert re.search(r"^! .*\.gch$|-include-pch", read, re.M)

    project.built()
    assert project.write(FILES).built() == []
    assert project.write({"main.cpp": FILES["main.cpp"] + "\n"}).compiled() == ["main.cpp"]
    project.write({"second/value.h": "#define VALUE 2\n"}).rebuild()
    project.run("app", status=22)
    project.write({"first/value.h": "#define VALUE 3\n"}).rebuild()
    project.run("app", status=33)

    copy = Project(tmp_path / "elsewhere/copy")
    run("cp", "-aT", project.root, copy.root)
    shutil.rmtree(project.root)
    copy.write({"main.cpp": FILES["main.cpp"]}).rebuild()
    copy.run("app", status=33)


@pytest.mark.slow
def test_ccache_takes_them_and_misses_no_define_or_new_header(project, tmp_path, compilers):
    project.env["CCACHE_DIR"] = str(tmp_path / "ccache")
    (tmp_path / "ccache").mkdir()
    project.write(FILES).build(*compilers, "--compiler-launcher", need("ccache"))
    for _ in range(2):  # ccache stores nothing of a file that was written in the same second
        run("sleep", "1.1")
        run("ccache", "--zero-stats", env=project.env)
        project.buildpy("clean")
        project.rebuild()
    assert "\ndirect_cache_hit\t5\n" in run("ccache", "--print-stats", env=project.env)
    for number, folder in [(2, "second"), (3, "first")]:
        project.write({f"{folder}/value.h": f"#define VALUE {number}\n"}).rebuild()
        project.run("app", status=11 * number)


def test_editors_and_affected_see_the_headers_as_text_and_a_batch_uses_them(project):
    project.write(FILES).build("--unity")
    project.run("app", status=11)
    entries = {
        each["file"]: each["arguments"] for each in json.loads((project.out / "compile_commands.json").read_text())
    }
    assert set(entries) == {"../main.cpp", "../other.cpp", "../plain.c"}
    assert "-include ../before.h -include ../common.h -include cstdlib" in " ".join(entries["../other.cpp"])
    project.commit().write({"second/value.h": "#define VALUE 2\n"})
    assert project.buildpy("affected", "--since", "HEAD") == "app\n"


def test_a_generated_header_is_made_first_and_a_bad_name_is_refused(project):
    recipe = """
        targets:
          made: {kind: command, run: [cp, made.txt, "${{ outputs }}"], inputs: made.txt, outputs: made.h}
          app: {kind: executable, sources: main.c, deps: made, precompiled_headers: "%s"}
    """
    project.write(recipe % "<made.h>").write(
        {"made.txt": "#define N 4", "main.c": "int main(void) { return N; }"}
    ).build()
    project.write({"made.txt": "#define N 5"}).rebuild()
    project.run("app", status=5)
    assert "buildpy.yaml:3:" in project.write(recipe % "<made.h").configure(status=2)


def test_cmakes_switch_leaves_them_out_until_it_is_turned_off(project):
    project.write(FILES).configure("-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON")
    assert "other.cpp:1:22: error" in project.ninja("-k0", status=None)
    project.build("-DCMAKE_DISABLE_PRECOMPILE_HEADERS=OFF")
