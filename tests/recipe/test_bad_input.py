"""Bad input gets a located error under a cap on memory and time, or else a manifest that ninja takes."""

import os
import re
import sys
import time

import pytest
from project import MAIN, run

LIBRARY = "targets: {k: {kind: static_library, sources: a.c, %s}}"


def capped(project, status):
    script = f'ulimit -v 1500000 -t 20; exec {sys.executable} -m buildpy configure -B "$0"'
    return run("bash", "-c", script, project.ninja_dir, cwd=project.root, status=status)


@pytest.mark.parametrize(
    ("recipe", "said"),
    [
        (LIBRARY % "c_flags: -DA -DB", "'-DB' would be a part of the argument '-DA -DB'"),
        (LIBRARY % "c_flags: -std=c11 -Wall", "'-Wall' would be a part"),
        (LIBRARY % "host_flags: -I/opt/a -I/opt/b", "'-I/opt/b' would be a part"),
        (LIBRARY % "link_flags: '-Wl,-z,now -lm'", "'-lm' would be a part"),
        (LIBRARY % "defines: A=1 B=2", "'B=2' would be a part of the value of A"),
        (LIBRARY % "defines: A=1 -DB", "'-DB' would be a part of the value of A"),
        (LIBRARY % "libs: m dl", "'m dl' would be a single library"),
        (LIBRARY % "when: 'range(90000) | select(\"in\", range(90000)) | list'", "past the limit of 2 s"),
        (LIBRARY % "defines: {A: \"${{ '%c' % 56000 }}\"}", "is not valid Unicode"),
        (LIBRARY % f"output_name: {'k' * 300}", "at most 200 bytes"),
        ("include: huge.yaml", "over the limit of 4 MB"),
        ("targets: {c: {kind: command, render: huge.yaml, outputs: x}}", "over the limit of 100 MB"),
        ("targets: {c: {kind: command, render: '*.c', outputs: x}}", "takes one file"),
        (f"targets: {{c: {{kind: command, render: a.c, outputs: {'x' * 300}}}}}", "too long for a path"),
        ('targets: {c: {kind: command, run: x, outputs: "a\\nb"}}', "holds a line break"),
        ("targets: {c: {kind: command, run: x, outputs: [a, a/b]}}", "also be the folder of"),
        ("targets: {k: {kind: static_library, sources: 'odd/**/*.c'}}", "is not UTF-8"),
        ("include: 'parts/*'", "passes over 'parts/b/buildpy.yml'"),
        (
            "targets:\n  c: {kind: command, run: x, inputs: '${{ build_dir }}/bin/p', outputs: c.h}\n"
            "  p: {kind: executable, sources: a.c, deps: c}",
            "'c' needs its own output",
        ),
    ],
    ids=lambda text: text[-40:],
)
def test_a_located_error(project, recipe, said):
    files = {"a.c": "", "huge.yaml": "", "parts/a/buildpy.yaml": "", "parts/b/buildpy.yml": "", "odd/caf\udce9/a.c": ""}
    os.truncate(project.write(recipe).write(files).root / "huge.yaml", 3 << 30)
    output = capped(project, 2)
    assert re.match(r"\w+\.yaml:\d+:\d+: error: ", output) and said in output


def test_a_long_text_is_not_split_before_it_is_refused(project):
    template = '{% set b %}{% for i in range(50) %}{{ "ab " * 300000 }}{% endfor %}{% endset %}{{ b.split() | length }}'
    project.write("targets: {c: {kind: command, render: a.j2}}").write({"a.j2": template})
    assert "limit of" in (output := capped(project, 2)) and "memory" not in output


def test_a_cmake_template_is_held_to_the_limit_on_text(project):
    recipe = "targets: {c: {kind: command, render: a.in, defines: {A: \"${{ 'a' * 100000 }}\"}}}"
    output = capped(project.write(recipe).write({"a.in": "@A@" * 30000}), 2)
    assert output.startswith("a.in:1:") and "over the limit of 100 MB" in output


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    [
        LIBRARY % """c_flags: ['-DA="x -y -DZ"', '-DB=(1 -g)', '-DC=a - b', '-I/opt/My Files']""",
        LIBRARY % "defines: ['A=unsigned int', 'B=f(x, y=1)', 'C=a ==b', {D: x y=1}]",
        "targets: {c: {kind: command, run: [touch, '${{ outputs }}'], outputs: [a.h, ./a.h]}}",
        "targets: {k: {kind: static_library, sources: '**/*.c'}}",
    ],
)
def test_odd_input_that_builds(project, recipe):
    project.write(recipe).write({"a.c": "", f"{'k' * 250}.c": "", "docs/caf\udce9/notes": "", "docs/a\nb/notes": ""})
    project.link({"loop": "loop", "ping": "pong", "pong": "ping", "docs/up": ".."}).build()


def test_a_glob_enters_each_folder_of_a_maze_of_links_once(project):
    numbers = range(12)
    project.write("targets: {k: {kind: static_library, sources: 'p/**/*.c'}}").write(
        {f"p/{n}/a.c": "" for n in numbers}
    )
    project.link({f"p/{n}/deps/{m}": f"../../{m}" for n in numbers for m in numbers if n != m})
    capped(project, 0)
    assert {each["path"] for each in project.plan()["targets"]["k"]["sources"]} == {f"p/{n}/a.c" for n in numbers}


@pytest.mark.slow
@pytest.mark.parametrize("path", ["buildpy.yaml", "src", "docs"])
def test_a_date_in_the_future_hides_no_later_change(project, path):
    project.write("targets: {k: {kind: executable, sources: 'src/*.c'}}").write({"src/a.c": MAIN, "docs/x": ""}).build()
    os.utime(project.root / path, (time.time() + 3600,) * 2)
    assert project.rebuild() == []
    assert project.write({"src/b.c": ""}).compiled() == ["b.c"]
