"""Interrupts, two commands at once, and damaged folders."""

import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from machine import need
from project import MAIN, Project, run, wait_for

APP = "targets: {app: {kind: executable, sources: '*.c'}}"
PRINTS = '#include <stdio.h>\n#include "v.h"\nint main(void) { printf("%d", V); }\n'
MADE = """
    targets:
      made: {kind: command, at: %s, run: [sh, make.sh, in.txt, "${{ gen_dir }}"], outputs: v.h}
      app: {kind: executable, sources: main.c, deps: made}
"""


class Gate:
    """A line of shell that waits for as long as the test wants."""

    def __init__(self, folder):
        self._closed, self._arrived = folder / "closed", folder / "arrived"
        # The watcher passes over /proc, so the gate is no input of the step.
        self.line = f"echo $$ >> {self._arrived}; while [ -e /proc/self/root{self._closed} ]; do sleep 0.02; done\n"

    def close(self):
        self._arrived.write_text("")
        self._closed.touch()

    def arrivals(self):
        return [int(pid) for pid in self._arrived.read_text().split()]

    def open(self):
        self._closed.unlink(missing_ok=True)


@pytest.fixture
def gate(tmp_path_factory):
    made = Gate(tmp_path_factory.mktemp("gate"))
    yield made
    made.open()


def kill_session(job, number=signal.SIGKILL):
    run(need("pkill"), f"-{number}", "--session", job.pid)
    job.communicate()


def generator(project, gate, at="build"):
    script = f'v=$(cat $1); echo "#define V 0" > $2/v.h\n{gate.line}[ -z "$FAIL" ] && echo "#define V $v" > $2/v.h'
    project.write({"buildpy.yaml": MADE % at, "make.sh": script, "in.txt": "1", "main.c": PRINTS}).build()


@pytest.mark.parametrize("end", ["fails", "is killed"])
def test_a_generator_that_ends_halfway_runs_again(project, gate, end):
    generator(project, gate)
    (project.out / "gen/made/v.h").unlink()
    if end == "fails":
        run("ninja", cwd=project.out, env={"FAIL": "1"}, status=None)
    else:
        gate.close()
        job = project.start("ninja")
        wait_for(gate.arrivals)
        kill_session(job)
        gate.open()
    project.rebuild()
    assert project.run("app") == "1"


@pytest.mark.parametrize("at", ["build", "configure"])
def test_an_input_that_is_saved_while_its_generator_runs_is_not_lost(project, gate, at):
    generator(project, gate, at)
    gate.close()
    job = project.write({"in.txt": "2"}).start("ninja")
    wait_for(gate.arrivals)
    project.write({"in.txt": "3"})
    gate.open()
    job.communicate()
    project.ninja()
    assert project.run("app") == "3"


@pytest.mark.slow
def test_a_header_that_a_generator_does_not_declare_is_tracked_and_named(project):
    script = 'touch $2/v.h; date +%N > $2/run.log; echo "#define V $(cat $1)" > $2/extra.h'
    files = {"make.sh": script, "in.txt": "1", "main.c": PRINTS.replace("v.h", "extra.h")}
    project.write(MADE % "build").write(files).configure()
    assert "the command 'made' also wrote extra.h" in project.ninja()
    assert project.write({"in.txt": "2"}).compiled() == ["main.c"] and project.run("app") == "2"
    assert project.write({"in.txt": "2"}).compiled() == []


def test_a_link_that_is_killed_leaves_no_program_that_passes_for_whole(project, gate):
    compiler = f'#!/bin/sh\ncase "$*" in *"-o bin/app") echo half > bin/app; {gate.line} esac\nexec c++ "$@"'
    project.write({"buildpy.yaml": APP, "main.c": MAIN, "cxx": compiler})
    (project.root / "cxx").chmod(0o755)
    project.build("--cxx", project.root / "cxx", "--cc", "cc")
    (project.out / "bin/app").unlink()
    gate.close()
    job = project.write({}).start("ninja")
    wait_for(gate.arrivals)
    kill_session(job)
    gate.open()
    assert project.rebuild() == ["LINK bin/app"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("written", ["clock", "graph.json", "inputs", "checked"])
def test_after_an_interrupt_while_the_recipes_are_checked_ninja_is_right(project, number, written):
    project.write({"buildpy.yaml": APP, "main.c": "extern int added;\nint main(void) { return added; }"}).configure()
    path = project.out / ".buildpy" / written
    before = time.time_ns()
    job = project.write({"added.c": "int added;"}).start("ninja")

    def is_written():
        try:
            return path.stat().st_mtime_ns > before
        except FileNotFoundError:
            return False

    while job.poll() is None and not is_written():
        pass
    if job.poll() is None:
        os.killpg(job.pid, number)
    job.communicate()
    wait_for(lambda: subprocess.run([need("pgrep"), "--session", str(job.pid), "-r", "DRST"]).returncode)
    project.rebuild()
    project.run("app")


def slow_compiles(project, gate):
    compiler = f'#!/bin/sh\ncase "$*" in *" -c "*) {gate.line} esac\nexec cc "$@"'
    project.write({"buildpy.yaml": APP, "main.c": MAIN, "cc": compiler, **{f"s{n}.c": "" for n in range(3)}})
    (project.root / "cc").chmod(0o755)
    project.configure("--cc", project.root / "cc")
    gate.close()


def state(pid):
    try:
        return psutil.Process(pid).status()
    except psutil.NoSuchProcess:
        return psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGQUIT])
def test_a_killed_build_leaves_no_compiler_and_no_lock(project, gate, number):
    slow_compiles(project, gate)
    job = project.start("buildpy", "build", "-j2")
    wait_for(lambda: len(gate.arrivals()) == 2)
    os.killpg(job.pid, number)
    wait_for(lambda: {state(pid) for pid in gate.arrivals()} == {psutil.STATUS_ZOMBIE})
    job.communicate()
    gate.open()
    project.buildpy("build")


def test_a_stopped_build_stops_its_compiles_and_goes_on_with_them(project, gate):
    slow_compiles(project, gate)
    job = project.start("buildpy", "build", "-j2")
    wait_for(lambda: len(gate.arrivals()) == 2)
    os.killpg(job.pid, signal.SIGSTOP)
    try:
        # A shell that was starting a child when that was stopped waits for it in the kernel.
        wait_for(lambda: {state(pid) for pid in gate.arrivals()} <= {psutil.STATUS_STOPPED, psutil.STATUS_DISK_SLEEP})
    finally:
        os.killpg(job.pid, signal.SIGCONT)
    gate.open()
    assert "LINK bin/app" in job.communicate()[0] and job.returncode == 0


@pytest.mark.parametrize("first", [("buildpy", "build"), ("ninja",)], ids=" ".join)
@pytest.mark.parametrize("second", ["build", "configure", "clean"])
def test_a_second_command_waits_and_says_for_what(project, gate, first, second):
    slow_compiles(project, gate)
    job = project.start(*first)
    wait_for(gate.arrivals)
    waiting = project.start("buildpy", second)
    assert waiting.stdout.readline().startswith(f"Waiting for `{' '.join(first)}` (process {job.pid})")
    gate.open()
    assert "LINK bin/app" in job.communicate()[0] and "] CC" not in waiting.communicate()[0]
    assert job.returncode == waiting.returncode == 0


def test_a_second_plain_ninja_waits_for_the_first_and_repeats_nothing(project, gate):
    slow_compiles(project, gate)
    job = project.start("ninja")
    wait_for(gate.arrivals)
    waiting = project.start("ninja")
    assert any(line.startswith(f"Waiting for `ninja` (process {job.pid})") for line in waiting.stdout)
    gate.open()
    assert "LINK bin/app" in job.communicate()[0] and "no work to do" in waiting.communicate()[0]


def test_a_build_does_not_wait_for_its_own_steps(project):
    project.write({"buildpy.yaml": APP.replace("executable", "test"), "main.c": MAIN}).configure()
    assert "1 passed" in project.buildpy("build", "check")
    assert "Waiting" not in project.buildpy("build", "clean") + project.ninja("clean")


@pytest.mark.slow
@pytest.mark.parametrize("ninja", ["ninja", "system ninja"])
def test_under_make_two_builds_share_its_jobs(project, tmp_path, ninja):
    log = tmp_path / "log"
    recipe = 'targets: {"c${{ n }}": {kind: command, matrix: {n: [1, 2, 3]}, run: [sh, job.sh, "${{ outputs }}"], outputs: o}}'
    project.write({"buildpy.yaml": recipe, "job.sh": f"echo 1 >> {log}; sleep 0.4; echo -1 >> {log}; touch $1"})
    project.write({"Makefile": f"all: a b\na b: force\n\t+{sys.executable} -m buildpy build -B $@.out\nforce:\n"})
    for name in "ab":
        Project(project.root, project.root / f"{name}.out").configure()
    Project(tmp_path / "bin").link({"ninja": need(ninja)})
    said = run(need("make"), "-j3", cwd=project.root, env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})
    steps = [int(line) for line in log.read_text().split()]
    assert len(steps) == 12 and max(sum(steps[:end]) for end in range(12)) == 3
    assert "warning" not in said and "INTERNAL" not in said  # make counts its tokens at the end


STATE = ("inputs", "graph.json", "plan.json", "runs.json", "probes.json", "made.json", "checked", "unchecked.ninja")
STATE += ("records", "stamps", "digests", "variables", "watcher.so", "watcher.key")


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["deleted", "halved", "zeroed"])
def test_a_damaged_output_folder_is_made_good(project, damage):
    project.write({"buildpy.yaml": APP.replace("executable", "test"), "main.c": MAIN}).build()
    for name in (*(f".buildpy/{name}" for name in STATE), "build.ninja", ".ninja_deps", ".ninja_log", "bin/app"):
        path = project.write({}).out / name
        data = path.read_bytes()
        if damage == "deleted":
            path.unlink()
        else:
            path.write_bytes(data[: len(data) // 2] if damage == "halved" else bytes(len(data)))
        assert "1 passed" in project.buildpy("test"), name


@pytest.mark.slow
@pytest.mark.parametrize(("nested", "gone"), [(True, "build"), (False, "out/.buildpy")])
def test_when_the_settings_are_deleted_the_error_gives_the_command(project, nested, gone):
    if nested:
        project.ninja_dir, project.out = project.root, project.root / "build"
    project.write({"buildpy.yaml": APP, "main.c": MAIN}).build()
    shutil.rmtree(project.root / gone)
    command = project.ninja(status=None).partition("hint: run `buildpy ")[2].partition("`")[0]
    run(sys.executable, "-m", "buildpy", *command.split(), cwd="/")
    project.rebuild()
    project.run("app")


@pytest.mark.slow
@pytest.mark.parametrize("unwritable", [".inputs.tmp", ".graph.json.tmp", "checked/x"])
def test_a_configure_that_cannot_write_changes_no_setting(project, unwritable):
    recipe = "options: {v: {type: int, default: 1}}\ntargets: {app: {kind: executable, sources: m.c, defines: {V: '${{ v }}'}}}"
    project.write({"buildpy.yaml": recipe, "m.c": "int main(void) { return V; }"}).build()
    (project.out / ".buildpy/checked").unlink()
    obstacle = project.out / ".buildpy" / unwritable
    obstacle.mkdir(parents=True)
    project.configure("-D", "v=2", status=None)
    shutil.rmtree(project.out / ".buildpy" / unwritable.partition("/")[0])
    project.rebuild()
    project.run("app", status=1)


def test_a_command_that_builds_its_own_folder_is_refused(project):
    again = '"${{ python }}", -m, buildpy, configure, -B, "${{ build_dir }}"'
    project.write(f"targets: {{c: {{kind: command, at: configure, run: [{again}], outputs: '*.h'}}}}")
    assert "'c' starts a build that runs it again" in project.configure(status=2)
