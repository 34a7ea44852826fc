"""`buildpy build` keeps to its jobs and its memory, with either generation of ninja."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from machine import need
from project import MAIN, run, shown_on

MB = 1 << 20

# The real compiler, behind a stage that does what the source's first line asks: "// MEGABYTES SECONDS [kill|kill-once]".
COMPILER = """\
#!{python} -S
import os, sys, time
source = next((arg for arg in sys.argv if arg.endswith(".cpp")), None)
if source and (words := open(source).readline().split())[0] == "//":
    name, log = os.path.basename(source), os.open("events", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(log, f"start {{name}} {{os.getpid()}}\\n".encode())
    time.sleep(0.15)
    held = []
    for _ in range(int(words[1]) // 5):
        held.append(b"x" * (5 << 20))
        time.sleep(0.01)
    os.write(log, f"full {{name}} {{os.getpid()}}\\n".encode())
    time.sleep(float(words[2]))
    os.write(log, f"end {{name}} {{os.getpid()}}\\n".encode())
    if "kill" in words or ("kill-once" in words and not os.path.exists("was-killed")):
        open("was-killed", "w").close()
        os.kill(os.getpid(), 9)
os.execv("{cxx}", ["{cxx}", *sys.argv[1:]])
"""


@pytest.fixture(params=["ninja", "system ninja"])
def project(project, request, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ninja").symlink_to(need(request.param))
    project.env["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
    return project


def staged(project, sources, keys=""):
    compiler = project.root.parent / "bin/staged++"
    compiler.write_text(COMPILER.format(python=sys.executable, cxx=need("c++")))
    compiler.chmod(0o755)
    project.write({f"{name}.cpp": f"// {asks}\nint {name};\n" for name, asks in sources.items()})
    project.write(f"targets: {{parts: {{kind: static_library, sources: '*.cpp', {keys}}}}}")
    project.configure("--cxx", compiler)


def events(project):
    path = project.ninja_dir / "events"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def most_at_once(project, since="full"):
    now = most = 0
    for what, _, _ in events(project):
        now += (what == since) - (what == "end")
        most = max(most, now)
    return most


def forget_build(project):
    project.buildpy("clean")
    (project.ninja_dir / "events").unlink()


def plain_ninja(project):
    done = subprocess.run(["ninja"], cwd=project.ninja_dir, env=os.environ | project.env, capture_output=True)
    assert done.returncode == 0, done.stdout
    return done.stdout.decode()


@pytest.mark.slow
def test_going_between_ninja_and_build_rebuilds_nothing(project):
    project.write({"a.cpp": "int a;\n", "b c.cpp": "int b;\n", "main.cpp": MAIN})
    project.write("targets: {app: {kind: executable, sources: '*.cpp'}}")
    project.configure()
    assert project.buildpy("build", "-j3", "--memory", "2G").count("CXX") == 3
    assert "no work to do" in plain_ninja(project)
    project.write({"a.cpp": "int a = 1;\n"})
    assert plain_ninja(project).count("CXX") == 1
    assert project.buildpy("build") == "ninja: no work to do.\n"


@pytest.mark.slow
def test_jobs_are_limited_and_used(project):
    staged(project, {f"s{number}": "0 0.4" for number in range(5)})
    project.buildpy("build", "-j3", "--memory", "64G")
    assert most_at_once(project, "start") == 3


@pytest.mark.slow
def test_recorded_peaks_decide_how_many_run_together(project):
    staged(project, {f"s{number}": "100 0.5" for number in range(4)})
    project.buildpy("build", "-j4", "--memory", "64G")
    assert most_at_once(project) > 2
    records = json.loads((project.out / ".buildpy/history.json").read_text())["steps"]
    compiles = [record for output, record in records.items() if output.endswith(".o")]
    assert len(compiles) == 4
    assert all(100 * MB < record["memory"] < 130 * MB and record["seconds"] > 0.5 for record in compiles)
    forget_build(project)
    project.buildpy("build", "-j4", "--memory", "330M")
    assert most_at_once(project) == 2


@pytest.mark.slow
def test_compiles_that_outgrow_their_stated_need_wait_for_each_other(project):
    staged(project, {f"s{number}": "150 0.1" for number in range(3)}, "memory: 20M")
    project.buildpy("build", "-j3", "--memory", "330M")
    assert most_at_once(project) == 1
    assert (project.out / "lib/libparts.a").exists()


@pytest.mark.slow
def test_a_compile_is_ended_and_run_again_when_another_needs_its_memory(project):
    staged(project, {"a": "250 0.3", "b": "100 1.5"}, "memory: 120M")
    said = project.buildpy("build", "-j2", "--memory", "360M")
    assert "b.cpp outgrew the budget; trying again" in said
    assert [name for what, name, _ in events(project) if what == "end"] == ["a.cpp", "b.cpp"]
    assert "no work to do" in plain_ninja(project)


def test_a_killed_compile_is_tried_again_with_fewer_jobs(project):
    staged(project, {"a": "0 0.4 kill-once", "b": "0 0.4"})
    assert "a.cpp was killed for memory; trying again with 1 job" in project.buildpy("build", "-j4", "--memory", "8G")
    assert sorted(name for what, name, _ in events(project) if what == "start") == ["a.cpp", "a.cpp", "b.cpp"]
    assert (project.out / "lib/libparts.a").exists()


def test_a_compile_that_is_killed_when_alone_fails_the_build(project):
    staged(project, {"a": "0 0 kill"})
    assert "a.cpp ran out of memory with nothing beside it" in project.buildpy("build", "-j2", status=None)
    assert len([what for what, _, _ in events(project) if what == "start"]) == 2


def test_a_mistake_in_a_source_is_not_tried_again_whatever_it_says(project):
    project.write({"a.cpp": '#error "Killed: out of memory"\n'})
    project.write("targets: {a: {kind: static_library, sources: a.cpp}}")
    said = project.buildpy("build", status=1)
    assert said.count("FAILED") == 1 and "trying again" not in said


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_process_stopped_or_running(project, number):
    staged(project, {"a": "0 60", "b": "0 60"}, "memory: 600M")
    argv = [sys.executable, "-m", "buildpy", "build", "-j2", "--memory", "600M"]
    with subprocess.Popen(argv, cwd=project.ninja_dir, env=os.environ | project.env, start_new_session=True) as build:
        family = []
        try:
            wait_for(lambda: psutil.STATUS_STOPPED in statuses(psutil.Process(build.pid).children(recursive=True)))
            family = psutil.Process(build.pid).children(recursive=True)
            (os.killpg if number == signal.SIGINT else os.kill)(build.pid, number)  # Ctrl-C reaches the whole group
            assert build.wait(20) == (-number if number == signal.SIGKILL else 128 + number)
            wait_for(lambda: statuses(family) <= {psutil.STATUS_ZOMBIE})
        finally:
            build.kill()
            for process in family:
                with suppress(psutil.Error):
                    process.kill()


def statuses(processes):
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            found.add(process.status())
    return found


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_progress_stays_on_one_line_on_a_terminal_and_a_kill_is_still_seen(project):
    staged(project, {"a": "0 0 kill-once"})
    ours, theirs = pty.openpty()
    argv, env = [sys.executable, "-m", "buildpy", "build", "-j2"], os.environ | project.env | {"TERM": "xterm"}
    subprocess.run(argv, cwd=project.ninja_dir, env=env, stdout=theirs, stderr=theirs, check=True)
    shown = shown_on(ours, theirs)
    assert b"trying again" in shown and re.search(rb"\x1b\[K\r\[2/2\]", shown)


@pytest.mark.slow
def test_nvcc_threads_take_their_jobs_from_the_same_budget(project):
    """nvcc runs the host compiler once for each arch, which here notes how many such runs overlap."""
    nvcc = need("wheel nvcc")  # CUDA 12 has no jobserver
    host = project.root.parent / "bin/noting++"
    wait = "for _ in $(seq 200); do [ $(grep -c start events) -gt 1 ] && break; sleep 0.1; done; sleep 1"
    host.write_text(
        f'#!/bin/sh\ncase "$*" in *-D__CUDA_ARCH__=*-E*k.cu*) echo start k 0 >> events; {wait}; echo end k 0 >> events;;\n'
        f'esac\nexec {need("c++")} "$@"\n'
    )
    host.chmod(0o755)
    project.write({"k.cu": "__global__ void k() {}\n"}).write("targets: {k: {kind: object_library, sources: k.cu}}")
    project.configure("--archs", "80,86,90", "--nvcc", nvcc, "--cxx", host)
    assert "--threads=3" in project.commands() and "jobserver" not in project.commands()
    assert "warning" not in project.buildpy("build", "-j2").replace("ninja: warning: -jN forced", "")
    assert most_at_once(project, "start") == 2


@pytest.mark.slow
def test_a_compiler_that_keeps_every_token_makes_no_step_wait(project):
    """nvcc and ptxas take more tokens than they use. Here the first compile takes all that it can, and outlasts the rest."""
    nvcc, host = need("wheel nvcc"), project.root.parent / "bin/greedy++"
    host.write_text(
        f"""#!/bin/bash
case "$*" in
*-E*greedy.cu*) [ -e taking ] || {{ touch taking; timeout 20 cat "${{MAKEFLAGS#*fifo:}}" > /dev/null &
    for _ in $(seq 200); do [ -e last ] && touch in-time && break; sleep 0.1; done; kill $!; }};;
*first.cpp*) until [ -e taking ]; do sleep 0.1; done; sleep 0.3;;
*last.cpp*) touch last;;
esac
exec {need("c++")} "$@"
"""
    )
    host.chmod(0o755)
    project.write(dict.fromkeys(["greedy.cu", "first.cpp", "last.cpp"], ""))
    project.write(
        """targets:
          a: {kind: object_library, sources: [greedy.cu, first.cpp]}
          b: {kind: object_library, sources: last.cpp}"""
    )
    times = {"format": 1, "tests": {}, "sources": {"greedy.cu": 9, "first.cpp": 5, "last.cpp": 1}}
    project.write({"times.json": json.dumps(times)}).configure("--archs", "80,90", "--nvcc", nvcc, "--cxx", host)
    project.buildpy("build", "-j2", "--timings", project.root / "times.json")
    assert (project.ninja_dir / "in-time").exists()


def test_a_stale_manifest_is_written_again_before_its_copy_is_made(project):
    project.write({"a.cpp": "", "b.cpp": ""}).write("targets: {a: {kind: static_library, sources: a.cpp}}").configure()
    project.write("targets: {a: {kind: static_library, sources: b.cpp}}")
    call = "from buildpy.building.build import Folder, build; raise SystemExit(build(Folder('.'), []))"
    said = run(sys.executable, "-c", call, cwd=project.ninja_dir, env=project.env)
    assert re.findall(r"CXX \.\./(\w+)", said) == ["b"]


def test_compiles_behind_a_launcher_that_hides_them_are_kept_in_pools(project):
    staged(project, {f"s{number}": "0 0.4" for number in range(4)}, "memory: 3G")
    project.configure("--compiler-launcher", need("env"))
    project.buildpy("build", "-j4", "--memory", "7G")
    assert most_at_once(project, "start") == 2


def test_a_build_that_configures_first_lets_go_of_the_steps(project):
    project.write({"a.cpp": ""}).write("targets: {a: {kind: static_library, sources: a.cpp}}")
    call = (
        "import gc; gc.disable(); from buildpy.cli.shared import up_to_date; up_to_date('.'); "
        "print('kept', sum(type(each).__name__ in ('Builder', 'Lowered') for each in gc.get_objects()))"
    )
    assert "kept 0" in run(sys.executable, "-c", call, cwd=project.root, env=project.env)


@pytest.mark.slow
def test_the_budget_holds_while_nobody_reads_the_output(project):
    staged(project, {f"s{number}": "150 0.1" for number in range(3)}, "memory: 20M")
    project.write({"a.cpp": "#warning more than a pipe holds\n" * 3000})
    project.configure()
    command = [sys.executable, "-m", "buildpy", "build", "-j4", "--memory", "330M"]
    with subprocess.Popen(command, cwd=project.out, env=os.environ | project.env, stdout=subprocess.PIPE) as build:
        deadline = time.monotonic() + 8  # ninja may have to wait for the reader before it starts them all
        while [what for what, _, _ in events(project)].count("end") < 3 and time.monotonic() < deadline:
            time.sleep(0.1)
        assert build.communicate()[0].count(b"warning: #warning") == 3000
    assert build.returncode == 0 and most_at_once(project) == 1
