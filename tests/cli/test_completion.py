"""Completion, in the real shells."""

import os
import pty
import select
import subprocess
import sys

import pytest
from machine import need
from project import MAIN, Project, run

RECIPE = """
    options: {multi_device: {default: true}}
    targets:
      core: {kind: static_library, sources: a.cpp, install: {component: runtime}}
      unit.add: {kind: test, sources: a.cpp}
      unit.off: {kind: test, sources: a.cpp, when: false}
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    made = Project(tmp_path_factory.mktemp("completion")).write({"buildpy.yaml": RECIPE, "a.cpp": MAIN})
    made.configure()
    return made


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("co", "completion configure"),
        ("configure --ar", "--archs"),
        ("configure --build-type rel", "release relwithdebinfo"),
        ("configure -B out -Dm", "-Dmulti_device="),
        ("graph --format ", "dot mermaid"),
        ("completion ", "bash fish zsh"),
        ("install -Bout --component ", "runtime"),
        ("build -B out ", "all core tests unit unit.add"),
        ("test -B out ", "all tests unit unit.add"),
        ("explain -B out unit.", "unit.add unit.off"),
        ("build -B out core -j 2 unit.", "unit.add"),
        ("explain -B out a.", "a.cpp"),
        ("build -B nowhere uni", ""),
        ("build 'open", ""),
    ],
)
def test_commands_flags_and_names_are_offered(project, line, words):
    answer, line = project.root / "answer", f"buildpy {line}"
    asked = {"_ARGCOMPLETE": "1", "_ARGCOMPLETE_STDOUT_FILENAME": str(answer), "_ARGCOMPLETE_IFS": "\n"}
    run(
        sys.executable, "-m", "buildpy", cwd=project.root, env=asked | {"COMP_LINE": line, "COMP_POINT": str(len(line))}
    )
    assert sorted(answer.read_text().split()) == words.split()


@pytest.mark.parametrize(
    ("shell", "options", "set_up"),
    [("bash", ["--norc"], ""), ("zsh", ["-f"], "autoload compinit; compinit -u -D; ")],
)
def test_tab_completes_a_target(project, shell, options, set_up):
    terminal, inner = pty.openpty()
    streams = {"stdin": inner, "stdout": inner, "stderr": inner}
    environment = {**os.environ, "TERM": "dumb", "HISTFILE": os.devnull}
    argv = [need("setsid"), "--ctty", need(shell), *options, "-i"]
    with subprocess.Popen(argv, cwd=project.root, env=environment, **streams) as process:
        seen = b""
        try:
            for typed, awaited in (
                (f'{set_up}eval "$(buildpy completion {shell})"; PS1=READY$((6*7))\n', b"READY42"),
                ("buildpy expl\t-B out unit.a\t\n", b"a.cpp"),
            ):
                os.write(terminal, typed.encode())
                while awaited not in seen:
                    assert select.select([terminal], [], [], 30)[0], seen
                    seen += os.read(terminal, 4096)
        finally:
            process.kill()
            os.close(terminal)
            os.close(inner)


def test_fish_completes_a_target(project):
    script = "buildpy completion fish | source; complete --do-complete 'buildpy test -B out unit.'"
    assert run(need("fish"), "--no-config", "-c", script, cwd=project.root).split() == ["unit.add"]
