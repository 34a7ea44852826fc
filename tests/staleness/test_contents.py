"""Plain ninja and `buildpy build` both go by what files hold."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from machine import need
from project import REPOSITORY, Project, run, wait_for

FILES = {
    "buildpy.yaml": """
        targets:
          parts: {kind: static_library, sources: [a.c, b.c], include_dirs: [first, second]}
          app: {kind: executable, sources: main.c, deps: parts}
    """,
    "a.c": "#include <value.h>\nint a(void) { return VALUE; }",
    "b.c": "int b(void) { return 0; }",
    "main.c": "int a(void), b(void);\nint main(void) { return a() + b(); }",
    "first/other.h": "",
    "second/value.h": "#define VALUE 1\n",
}
RELINKED = ["AR lib/libparts.a", "LINK bin/app"]


def test_with_nothing_to_do_the_quick_check_is_enough(project):
    project.write(FILES).build("--unity")
    project.write({"buildpy.yaml": FILES["buildpy.yaml"] + "# edited"}).rebuild()
    assert (
        run(sys.executable, "-I", "-S", REPOSITORY / "buildpy/staleness/quick.py", ".buildpy/", cwd=project.out) == ""
    )


@pytest.fixture(params=["ninja", "system ninja"])
def either_ninja(request, project, tmp_path):
    """From 1.12 ninja logs when a step began, and before that when it wrote its output."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ninja").symlink_to(need(request.param))
    project.env["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"


@pytest.fixture(params=["ninja", "buildpy build"])
def project(request, project):
    """Plain ninja runs just once, so that the next change finds its logs unread."""
    if request.param == "ninja":
        project.built = lambda: re.findall(r"^\[\d+/\d+\] (?!Checking)(.*)$", project.ninja(), re.M)
    return project


def built(project, files=FILES, *args):
    project.write(files).configure(*args)
    assert project.built()
    return project


def replace_by_older(project, name, text):
    project.write({name: text})
    os.utime(project.root / name, (1e9, 1e9))


def value(number):
    return {"second/value.h": f"#define VALUE {number}\n"}


@pytest.mark.slow
def test_a_touch_runs_nothing_and_a_file_that_is_replaced_by_an_older_one_is_noticed(project, either_ninja):
    built(project).write(FILES)
    assert project.built() == []
    replace_by_older(project, "second/value.h", "#define VALUE 2\n")
    assert project.built() == ["CC ../a.c", *RELINKED]
    project.run("app", status=2)
    assert project.write(value(3)).compiled() == ["a.c"]


def test_bytes_that_plain_ninja_compiled_in_between_are_not_forgotten(project):
    assert built(project).write(value(2)).compiled() == ["a.c"]
    assert project.write(value(1)).built() == RELINKED
    project.run("app", status=1)


@pytest.mark.slow
def test_going_back_finds_the_last_two_objects(project):
    built(project)
    for number, compiles in [(2, True), (1, False), (3, True), (4, True), (1, False), (2, True)]:
        assert ("CC ../a.c" in project.write(value(number)).built()) == compiles, number
        project.run("app", status=number)
    assert len(list(project.out.glob("obj/_earlier/*"))) == 2


@pytest.mark.slow
def test_an_earlier_object_comes_back_with_its_headers_but_not_past_a_header_that_hides_one(project):
    alone = {"a.c": "int a(void) { return 9; }"}
    built(project).write(alone).built()
    assert project.write({"a.c": FILES["a.c"]}).built() == RELINKED
    assert project.write(value(2)).compiled() == ["a.c"]
    project.built()
    project.write(alone).built()
    project.write({"first/value.h": "#define VALUE 7\n"}).built()
    project.write({"a.c": FILES["a.c"]}).built()
    project.run("app", status=7)


@pytest.mark.parametrize("copy", [["cp", "-a"], ["cp", "-r"]], ids=["with its times", "without"])
def test_a_fresh_checkout_beside_a_restored_build_folder_compiles_what_differs(project, tmp_path, copy):
    built(project).built()  # the check takes the digests of the objects
    fresh = Project(tmp_path / "fresh")
    run(*copy, project.out, fresh.out)
    shutil.rmtree(project.root)
    assert fresh.write(FILES | value(5)).built() == ["CC ../a.c", *RELINKED]
    fresh.run("app", status=5)


@pytest.mark.slow
def test_a_compiler_that_is_installed_again_compiles_nothing_unless_it_differs(project):
    script = f'#!/bin/sh\nexec {need("gcc")} "$@"'
    (project.write({"my-cc": script}).root / "my-cc").chmod(0o755)
    assert built(project, FILES, "--cc", "./my-cc").write({"my-cc": script}).built() == []
    assert "CC ../b.c" in project.write({"my-cc": f"{script} -O1"}).built()


def test_a_changed_command_runs_though_its_files_were_only_touched(project):
    built(project).write(FILES).configure("--compiler-launcher", need("env"))
    assert {"CC ../a.c", "CC ../b.c"} < set(project.built())


@pytest.mark.slow
def test_an_older_file_is_noticed_by_links_commands_and_the_objects_of_other_settings(project):
    recipe = """
        options: {n: {type: int, default: 0}}
        targets:
          made: {kind: command, run: [cp, made.txt, "${{ outputs }}"], inputs: made.txt, outputs: made.h}
          app: {kind: executable, sources: main.c, embed: blob.bin, deps: made, defines: {N: "${{ n }}"}}
    """
    main = '#include "made.h"\n#include "app_embed.h"\nint main(void) { return MADE + blob_bin[0] - 48 + %d; }'
    built(project, {"buildpy.yaml": recipe, "main.c": main % 0, "made.txt": "#define MADE 1", "blob.bin": "0"})
    replace_by_older(project, "made.txt", "#define MADE 2")
    replace_by_older(project, "blob.bin", "4")
    project.built()
    project.run("app", status=6)
    project.configure("-Dn=1")
    replace_by_older(project, "main.c", main % 10)
    project.built()
    project.configure("-Dn=0")
    project.built()
    project.run("app", status=16)


def test_a_source_that_is_saved_while_it_compiles_is_compiled_again(project, either_ninja):
    waits = (
        'case "$*" in *b.c*) if [ -e $gate ]; then sleep 0.1; touch ../read; while [ -e $gate ]; do sleep 0.02; done;'
    )
    script = f'#!/bin/sh\ngate=/proc/self/cwd/../gate\n{need("gcc")} "$@" || exit\n{waits} touch obj/b.c.*.o; fi;; esac'
    (project.write(FILES | {"my-cc": script, "gate": ""}).root / "my-cc").chmod(0o755)
    project.configure("--cc", "./my-cc")
    job = project.start("buildpy", "build", stdout=subprocess.DEVNULL)
    wait_for((project.root / "read").exists)
    project.write({"b.c": "int b(void) { return 20; }", "gate": None})
    assert job.wait() == 0 and "CC ../b.c" in project.built()
    project.run("app", status=21)


@pytest.mark.slow
@pytest.mark.parametrize("name", [".ninja_log", ".ninja_deps"])
def test_a_record_that_is_cut_short_costs_at_most_time(project, name):
    path = built(project).out / name
    path.write_bytes(path.read_bytes()[:-9])
    project.write(FILES | {"b.c": "int b(void) { return 2; }"}).built()
    project.run("app", status=3)
    assert project.write(value(4)).compiled() == ["a.c"]


def test_a_touch_of_the_outputs_runs_nothing(project):
    built(project).built()
    for path in sorted(project.write({}).out.glob("[bol]*/**/*")):
        path.touch()
    assert project.built() == []


@pytest.mark.slow
def test_the_report_shows_only_the_steps_that_ran(project):
    built(project).write(FILES | value(2)).built()
    project.buildpy("report", "--trace")
    events = json.loads((project.out / "trace.json").read_text())["traceEvents"]
    assert [each["name"] for each in events if each["cat"] != "held"] == ["a.c", "lib/libparts.a", "bin/app"]
