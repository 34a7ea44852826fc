"""`build -n` and `explain` say what would run and why, and `affected` knows what was read."""

import re

import pytest
from machine import need
from project import MAIN, run

FILES = {
    "buildpy.yaml": """
        options: {n: {type: int, default: 0}}
        targets:
          table: {kind: command, run: ["${{ python }}", tools/gen.py, "${{ outputs }}"], outputs: table.h}
          parts: {kind: static_library, sources: a.c, include_dirs: [first, second], defines: {N: "${{ n }}"}}
          app: {kind: test, sources: main.c, deps: [parts, table]}
    """,
    "a.c": "#include <config.h>\n",
    "main.c": f'#include "table.h"\n{MAIN}',
    "first/other.h": "",
    "second/config.h": "",
    "tools/gen.py": "import shapes, sys\nopen(sys.argv[1], 'w').write(shapes.TEXT)",
    "tools/shapes.py": "TEXT = ''",
}
AFTER = ["lib/libparts.a: it reads obj/a.c", "bin/app: it reads lib/libparts.a, made again before it"]


def stamps(project):
    return {path: path.stat().st_ctime_ns for path in project.out.rglob("*") if path.name not in ("holder", ".buildpy")}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"second/config.h": "//"}, "second/config.h has changed"),
        ({"first/config.h": ""}, "first/config.h has appeared, and hides second/config.h"),
        ({"second/config.h": None, "first/config.h": ""}, "second/config.h is gone"),
        ("CPATH", "the variable CPATH is set"),
        ("-Dn=1", "it has not been made yet"),
    ],
)
def test_a_dry_run_names_the_fact_and_the_steps_that_then_run(project, change, reason):
    project.write(FILES).configure()
    project.ninja("parts", "app")
    assert project.buildpy("build", "-n", "app") == "Nothing would run.\n"
    if change == "CPATH":
        project.env["CPATH"] = str(project.root)
    else:
        project.configure(change) if isinstance(change, str) else project.write(change)
    project.buildpy("build", "--list")  # it configures, if that is needed
    before, lines = stamps(project), project.buildpy("build", "-n", "app").splitlines()
    said = project.buildpy("explain", "a.c") + project.buildpy("explain", "parts")
    assert f"a.c: {reason}" in lines and stamps(project) == before
    if change != "-Dn=1":
        assert f"\n  will be compiled again: {reason}" in said and f"  a.c will be compiled again: {reason}" in said
    if isinstance(change, dict):
        assert all(line.startswith(start) for line, start in zip(lines[1:], AFTER, strict=True))
    assert len(project.ninja("app").split("Checking")[-1].splitlines()) - 1 == len(lines)


def test_what_follows_a_generator_runs_only_if_its_files_differ(project):
    project.write(FILES).buildpy("build", "app")
    assert project.write({"tools/shapes.py": "TEXT = ' '"}).buildpy("build", "-n", "app").splitlines()[:2] == [
        "the command table: tools/shapes.py has changed",
        "main.c: only if gen/table/table.h comes out different",
    ]
    assert "the command table will be run again: tools/shapes.py has" in project.buildpy("explain", "tools/shapes.py")
    assert "app (test" in (said := project.buildpy("explain", "out/bin/app")) and "compiled again only if" in said
    project.buildpy("build", "app")
    said = project.write({"tools/new.py": ""}).buildpy("explain", "table")
    assert "the command table will be run again: the folder tools, which it listed, has gained new.py" in said


def test_an_output_that_is_older_than_its_object_or_was_changed_is_named(project):
    project.write(FILES).buildpy("build", "app")
    project.write({"a.c": "int a;"}).buildpy("build", "parts")
    assert project.buildpy("build", "-n", "app") == "bin/app: lib/libparts.a was made after it\n"
    project.buildpy("build", "app")
    (project.out / "bin/app").write_text("")
    assert project.buildpy("build", "-n", "app") == "bin/app: out/bin/app is not as the step left it\n"


def test_the_warning_of_an_old_plan_names_what_changed(project):
    project.write(FILES).configure()
    assert "was made: buildpy.yaml has changed" in project.write(FILES["buildpy.yaml"] + "#").buildpy("plan")


@pytest.mark.parametrize(
    ("changed", "reached"),
    [
        ("tools/shapes.py", ["table", "app"]),
        ("early/words.py", ["early", "named"]),
        ("reference/deep/model.py", ["script"]),
        ("vendor/libv.so", ["linked"]),
        ("tools/unused.py", []),
    ],
)
def test_affected_knows_what_the_last_build_and_run_read(project, changed, reached):
    more = """
          early: {kind: command, at: configure, run: ["${{ python }}", early/gen.py, "${{ outputs }}"], outputs: e.h}
          named: {kind: test, sources: named.c, deps: early}
          script: {kind: test, run: ["${{ python }}", checks/run.py]}
          linked: {kind: test, sources: linked.c, link_flags: ["-L${{ root_dir }}/vendor", -lv]}
    """
    project.write(FILES | {"buildpy.yaml": FILES["buildpy.yaml"].rstrip() + more, "tools/unused.py": ""})
    project.write({"early/gen.py": "import sys\nopen(sys.argv[1], 'w').write(open('early/words.py').read())"})
    project.write({"early/words.py": "", "named.c": f'#include "e.h"\n{MAIN}', "linked.c": MAIN})
    project.write(
        {"checks/run.py": "import os, sys\nsys.path[0] += '/..'\n__import__('ref' + 'erence.de' + 'ep.model')"}
    )
    project.write({"reference/deep/model.py": "", "vendor/libv.so": "INPUT(-lm)", ".gitignore": "__pycache__"})
    need("git")
    project.commit().buildpy("test")
    run("sh", "-c", f"echo >> {changed}", cwd=project.write({}).root)
    said = project.buildpy("affected", "--since", "HEAD")
    doubted = set(", ".join(re.findall(r"so these count: (.*)", said)).split(", "))
    assert set(re.findall(r"^\w+$", said, re.M)) - (doubted - set(reached)) == set(reached)
    assert doubted.isdisjoint(reached) and "watched" not in said


def test_on_a_gpu_a_watched_script_runs_its_kernel(project):
    need("gpu"), need("nvcc"), need("git")
    project.write("""
        targets:
          app: {kind: executable, sources: app.cu}
          checked: {kind: test, run: [sh, check.sh, "${{ output_of('app') }}"], deps: app}
    """)
    source = """
        #include <cstdio>
        __managed__ int value;
        __global__ void twice() { value *= 2; }
        int main() { value = fgetc(stdin) - '0'; twice<<<1, 1>>>(); return cudaDeviceSynchronize() || value != 6; }
    """
    project.write({"app.cu": source, "check.sh": "$1 < data/$((1 + 1))", "data/2": "3"}).configure("--archs", "native")
    assert "1 passed" in project.commit().buildpy("test", "--strict")
    assert "checked" in project.write({"data/2": "4"}).buildpy("affected", "--since", "HEAD").split()
    project.buildpy("test", status=1)
