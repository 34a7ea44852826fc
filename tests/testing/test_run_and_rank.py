"""`buildpy run`, arguments and launchers for programs, and sweeps."""

import json
import signal
import subprocess

import pytest
from machine import need
from project import wait_for

from buildpy.builddir.results import Benchmark, Benchmarks, Measurement
from buildpy.testing.ranking import rankings

ECHO = r"""
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    int main(int count, char** words) {
        char line[20] = "";
        for (int i = 1; i < count; i++) printf("[%s]", words[i]);
        if (getenv("WAIT")) usleep(400000);
        printf(" %s %s %s\n", getenv("MODE") ?: "-", access("in.txt", 0) ? "-" : "data", fgets(line, 20, stdin) ?: "-");
        return count == 4 ? 7 : 0;
    }
"""
RECIPE = """
    targets:
      echo: {kind: executable, sources: echo.c}
      lib: {kind: static_library, sources: echo.c}
      first: {kind: test, sources: echo.c, expect: {not_output: extra}}
      check:
        kind: test
        sources: echo.c
        data: t/in.txt
        workdir: t
        env: {MODE: fast}
        runs: {one: {args: "1", after: first}, slow: {env: {WAIT: "1"}, timeout: 0.1}}
""".replace("check:", "cases:")
# Stands in for a profiler: it leaves its report where it was started.
PROFILER = '#!/bin/sh\necho profiled | tee report.txt\nwhile case $1 in -*|all|profile) ;; *) false; esac; do shift; done\nexec "$@"\n'


@pytest.fixture
def programs(project):
    project.write({"echo.c": ECHO, "t/in.txt": ""}).write(RECIPE).configure()
    return project


def test_a_program_is_built_and_gets_the_terminal_its_arguments_and_its_status(programs):
    arguments = ["--", "--help", "a b", "--"]
    process = programs.start("buildpy", "run", "echo", *arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.communicate("typed")[0] == "[--help][a b][--] - - typed\n" and process.returncode == 7
    assert "[1][x] fast data" in programs.buildpy("run", "cases:one", "--", "x")
    assert "name one of cases:one, cases:slow" in programs.buildpy("run", "cases", status=2)
    assert "no program" in programs.buildpy("run", "lib", status=2)
    assert "cases:one" in programs.buildpy("run", "cases:on", status=2)
    assert "2 passed" in programs.buildpy("test", "cases:one", "--", "extra")
    assert (programs.out / "logs/cases%3Aone.log").read_text().startswith("[1][extra]")


@pytest.mark.parametrize(("command", "tool"), [("run", "ncu"), ("test", "nsys"), ("test", "rocprofv3")])
def test_a_profiler_has_no_time_limit_and_leaves_its_files_where_the_user_stands(programs, command, tool):
    programs.write({f"tools/{tool}": PROFILER})
    (programs.root / "tools" / tool).chmod(0o755)
    said = programs.buildpy(command, "cases:slow", "--launcher", f"tools/{tool}")
    assert "profiled\n fast data" in said and (programs.root / "report.txt").exists()


def test_any_other_launcher_is_given_the_program_itself(programs):
    for name in ("first", "cases:one"):
        assert f"\n{programs.out}/bin/" in "\n" + programs.buildpy("run", name, "--launcher", "echo")


def test_a_debugger_is_given_the_program_and_its_folder(programs):
    need("gdb")
    assert "[1] fast data" in programs.buildpy("run", "cases:one", "--launcher", "gdb -batch -ex run")
    assert "needs the terminal" in programs.buildpy("test", "--launcher", "gdb", status=2)


def test_a_source_is_compiled_alone(programs):
    assert programs.buildpy("build", "echo.c").count("CC ../echo.c") >= 1 and not (programs.out / "bin/echo").exists()
    assert "there is no source ecko.c" in programs.buildpy("build", "ecko.c", status=2)


TILE = r"""
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    #if TILE == BROKEN
    #error the tile is too large
    #endif
    int main(void) {
        if (TILE == 4) return puts("too many threads");
        if (TILE == 6 && getenv("HANG")) fclose(fopen("hangs", "w")), pause();
        printf("%s\ntook %d.5 us\n", TILE == 5 ? "Wrong" : "Right", 10 - TILE);
    }
"""
SWEEP = r"""
    options: {broken: {type: int, default: 0}}
    targets:
      "tile.${{ n }}":
        kind: benchmark
        matrix: {n: [1, 2, 3, 4, 5, 6]}
        sources: tile.c
        defines: {TILE: "${{ n }}", BROKEN: "${{ broken }}"}
        expect: {output: Right, time: 'took (\S+ us)'}
"""


def test_a_sweep_goes_on_past_each_kind_of_failure_and_never_runs_an_old_program(project):
    project.write({"tile.c": TILE}).write(SWEEP).build()
    project.configure("-D", "broken=3")
    said = project.buildpy("bench", "tile", "--rank").rpartition("Variant ")[2]
    assert [line.split()[:5] for line in said.splitlines()[1:4]] == [
        ["1", "tile.6", "4.50", "us", "1.00x"],
        ["2", "tile.2", "8.50", "us", "1.89x"],
        ["3", "tile.1", "9.50", "us", "2.11x"],
    ]
    assert "tile.3 does not compile: #error the tile is too large" in said
    assert "tile.4 failed: exit status 17: too many threads" in said and "tile.5 failed: its output does not" in said
    project.buildpy("bench", "tile", "--rank", "--strict", "--repetitions", "1", status=1)
    project.buildpy("bench", "tile.3", "--rank", status=1)
    project.buildpy("report")
    page = (project.out / "report.html").read_text()
    assert page.count('class="plot"') == 3 and "too many threads" in page


@pytest.mark.parametrize("kind", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_sweep_keeps_what_it_has_measured(project, kind):
    project.write({"tile.c": TILE}).write(SWEEP).configure()
    project.env["HANG"] = "1"
    process = project.start("buildpy", "bench", "--rank")
    wait_for((project.out / "hangs").exists)
    saved = json.loads((project.out / "benchmarks.json").read_text())  # already, in case it is killed
    assert [each["name"] for each in saved["benchmarks"]] == ["tile.1", "tile.2", "tile.3"]
    process.send_signal(kind)
    said = process.communicate()[0]
    assert process.returncode == 130 and "1.00x" in said and "tile.6 interrupted" in said


def test_a_difference_within_the_noise_is_called_so():
    times = {"a": (1.0, 0.02), "b": (1.03, 0.02), "c": (1.3, 0.02), "d": (1.31, 0.01)}
    measured = [Benchmark(name, "none", None, [Measurement(name, *each)]) for name, each in times.items()]
    (places,) = rankings(Benchmarks(revision="", archs=[], build_type="", gpu=None, benchmarks=measured)).values()
    assert [each.tied_with for each in places] == [0, 1, 0, 3]
