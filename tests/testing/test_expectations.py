"""Tests that are scripts, that have launchers and data, and that must fail, print something, or not compile."""

import random
import re
import shutil
import sys

import pytest
from machine import need
from project import MAIN, Project
from verdicts import ctest_verdicts, verdicts

from buildpy.builddir.runs import Expect
from buildpy.testing.verdict import judge

ACT = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int main(int argc, char** argv) {
    puts(argv[1]);
    fflush(stdout);
    if (!strcmp(argv[2], "abort")) abort();
    if (!strcmp(argv[2], "hang")) for (;;) {}
    return atoi(argv[2]);
}
"""


CASES = {
    "fails": ("[x, 3]", "{exit: nonzero}", "passed"),
    "aborts": ("[out of range, abort]", "{exit: nonzero, output: out of range}", "passed"),
    "aborts_134": ("[x, abort]", "{exit: 134}", "passed"),
    "does_not_fail": ("[x, 0]", "{exit: nonzero}", "failed"),
    "exact": ("[x, 3]", "{exit: 3}", "passed"),
    "other_status": ("[x, 4]", "{exit: 3}", "failed"),
    "fails_without_saying": ("[x, 1]", "{exit: nonzero, output: range}", "failed"),
    "says": ("[took 12 ms, 0]", r"{output: ['^took \d+ ms$', ms]}", "passed"),
    "says_half": ("[took, 0]", "{output: [took, ms]}", "failed"),
    "says_but_fails": ("[ok, 1]", "{output: ok}", "failed"),
    "says_too_much": ("[got NaN, 0]", "{not_output: [inf, '(?i)nan']}", "failed"),
    "waived": ("[Waived, 2]", "{skip: Waived}", "skipped"),
    "skips_itself": ("[x, 77]", "{exit: nonzero}", "skipped"),
    "means_77": ("[x, 77]", "{exit: 77}", "passed"),
    "hangs": ("[x, hang], timeout: 1.5", "{exit: nonzero}", "failed"),
}


@pytest.mark.slow
def test_buildpy_and_ctest_judge_expectations_alike(project):
    runs = "".join(f"\n      {name}: {{args: {args}, expect: {expect}}}" for name, (args, expect, _) in CASES.items())
    project.write({"act.c": ACT}).write(f"targets:\n  t:\n    kind: test\n    sources: act.c\n    runs:{runs}")
    expected = {f"t:{name}": verdict for name, (*_, verdict) in CASES.items()}
    assert verdicts(project) == expected == ctest_verdicts(project)
    assert "it was expected to fail, and did not" in project.buildpy("test", "t:does_not_fail", status=1)


def test_the_whole_output_is_searched(project):
    script = "[sh, -c, 'echo first; head -c 3000000 /dev/zero']"
    project.write(f"targets: {{t: {{kind: test, run: {script}, expect: {{not_output: first}}}}}}")
    assert "its output has 'first'" in project.buildpy("test", status=1)


SCRIPTS = """
options: {slow: {}}
targets:
  smoke:
    kind: test
    run: ["${{ python }}", tools/check.py, "${{ output_of('solver') }}"]
    deps: solver
    runs: {quick: {args: 1}, long: {args: 1000, when: slow}}
  direct: {kind: test, run: [solver], deps: solver, expect: {output: "42"}}
  elsewhere: {kind: test, run: [sh, tools/where.sh], workdir: "${{ build_dir }}/w", expect: {output: /w$}}
  "py.${{ file.stem }}": {kind: test, foreach: "cases/*.py", run: ["${{ python }}", "${{ file.path }}"]}
  timed: {kind: benchmark, run: [solver], deps: solver}
  solver: {kind: executable, sources: solver.c, output_name: solve, build_by_default: false}
"""
SCRIPT_FILES = {
    "solver.c": '#include <stdio.h>\nint main(void) { puts("42"); }\n',
    "tools/check.py": """
        import subprocess, sys, answer
        sys.exit(subprocess.check_output(sys.argv[1]) != answer.TEXT or not open('golden.txt').read())
        """,
    "tools/answer.py": "TEXT = b'42\\n'\n",
    "tools/where.sh": "pwd -P\n",
    "golden.txt": "x",
    "notes.txt": "x",
    "cases/a.py": "",
    ".gitignore": "__pycache__\n",
}


def test_a_script_runs_after_its_deps_are_built(project):
    project.write(SCRIPTS).write(SCRIPT_FILES)
    expected = dict.fromkeys(["smoke:quick", "direct", "elsewhere", "py.a"], "passed")
    assert verdicts(project, status=0) == expected == ctest_verdicts(project, 0)
    assert "its run long is left out: it needs `slow`" in project.buildpy("explain", "smoke")
    assert "it is an input of the test" in project.buildpy("explain", "tools/check.py")
    assert "whole program" in project.buildpy("bench")
    assert "planned archs" in project.buildpy("build", "--verify")
    project.configure("-D", "slow=on")
    shards = [project.buildpy("test", "--list", "--shard", f"{index}/2").split() for index in (1, 2)]
    assert sorted(shards[0] + shards[1]) == sorted([*expected, "smoke:long"])
    project.write({"solver.c": '#include <stdio.h>\nint main(void) { puts("41"); }\n'})
    assert "3 failed" in project.ninja("check", status=1)


@pytest.mark.parametrize(
    ("changed", "reached"),
    [
        ("tools/check.py", ["smoke"]),
        ("tools/answer.py", ["smoke", "elsewhere", "py.a"]),  # until they have run, any script may import it
        ("golden.txt", ["smoke", "elsewhere", "py.a"]),  # or find it
        ("cases/a.py", ["py.a"]),
        ("solver.c", ["smoke", "direct", "timed", "solver"]),
        ("notes.md", []),
    ],
)
def test_affected_knows_what_a_script_reads(project, changed, reached):
    project.write(SCRIPTS).write(SCRIPT_FILES).commit().write({changed: "changed"}).configure()
    said = project.buildpy("affected", "--since", "HEAD").splitlines()
    assert [line for line in said if not line.startswith("note:")] == reached


def test_a_launcher_goes_before_the_program_and_before_that_of_the_command_line(project):
    project.write({"act.c": ACT, "each.sh": 'echo "outer $#"; "$@"\n', "inner": '#!/bin/sh\necho inner; exec "$@"\n'})
    (project.root / "inner").chmod(0o755)
    project.write("""
        targets:
          t: {kind: test, sources: act.c, args: [x, 0], launcher: [sh, each.sh], expect: {output: outer}}
          lacking: {kind: test, sources: act.c, launcher: no-such-launcher, expect: {exit: nonzero}}
          plain: {kind: test, sources: act.c, args: [x, 1], launcher: [sh, -c, '"$0" x 0']}
        """)
    assert verdicts(project) == {"t": "passed", "lacking": "failed", "plain": "passed"} == ctest_verdicts(project)
    project.buildpy("test", "t", "--launcher", "./inner")
    assert (project.out / "logs/t.log").read_text() == "outer 4\ninner\nx\n"


def test_mpirun_starts_the_ranks(project):
    need("mpirun")
    project.write({"rank.c": '#include <stdio.h>\n#include <stdlib.h>\nint main() { puts(getenv("PMI_RANK")); }'})
    project.write("targets: {t: {kind: test, sources: rank.c, launcher: [mpirun, -n, 2], expect: {output: [^0, ^1]}}}")
    assert verdicts(project, status=0) == {"t": "passed"} == ctest_verdicts(project, 0)


DATA = """
targets:
  table: {kind: command, run: [sh, -c, 'echo made > "$0"', "${{ outputs }}"], outputs: t/table.txt}
  blur:
    kind: test
    sources: system.c
    deps: table
    data: ["images/*.pgm", ../common/c.txt, "${{ output_of('table') }}"]
    args: cat images/* ../common/c.txt t/table.txt && ls | wc -l && echo spoiled > images/a.pgm && touch left
    expect: {not_output: spoiled}
  other: {kind: test, sources: system.c, args: "true"}
"""


@pytest.mark.slow
def test_each_run_gets_fresh_copies_of_its_data(project, tmp_path):
    def printed(folder=project, *args):
        folder.buildpy("test", "blur", *args)
        return (folder.out / "logs/blur.log").read_text().split()

    project.write("include: sub").write({"sub/buildpy.yaml": DATA, "common/c.txt": "c\n"})
    project.write({"sub/system.c": "#include <stdlib.h>\nint main(int n, char** v) { return !!system(v[1]); }"})
    project.write({"sub/images/a.pgm": "a\n", "sub/images/b #1.pgm": "b\n"}).commit().build()
    assert printed() == ["a", "b", "c", "made", "2"] == printed()
    assert (project.root / "sub/images/a.pgm").read_text() == "a\n"
    assert "sub/images/a.pgm" in project.plan()["targets"]["blur"]["inputs"]

    project.write({"sub/images/a.pgm": "A\n"})
    assert project.buildpy("affected", "--since", "HEAD").split() == ["blur"]
    project.write({"sub/images/b #1.pgm": None, "sub/images/d.pgm": "d\n"}).rebuild()
    assert printed(project, "--no-build") == ["A", "d", "c", "made", "2"]

    copy = Project(tmp_path / "empty", shutil.copytree(project.out, tmp_path / "copy"))
    shutil.rmtree(project.root)
    assert printed(copy, "--no-build") == ["A", "d", "c", "made", "2"]
    assert set(ctest_verdicts(copy, 0).values()) == {"passed"}


POWER = 'template <int N> struct Tile { static_assert(%s, "must be a power of two"); };\n'
MUST_FAIL = """
targets:
  tile: {kind: header_library, public: {include_dirs: include, deps: sizes}}
  sizes: {kind: command, run: [sh, -c, 'echo "#define SIZE 3" > "$0"', "${{ outputs }}"], outputs: sizes.h}
  bad_use: {kind: test, sources: bad_use.%s, deps: tile, expect: {compile_error: must be a power of two}}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "tool", "args"),
    [
        ("cpp", "g++", []),
        ("cpp", "clang++-19", ["--cxx", "clang++-19"]),
        ("cu", "nvcc", ["--archs", "80"]),
        ("hip", "hipcc", ["--archs", "gfx90a"]),
    ],
    ids=["gcc", "clang", "nvcc", "hipcc"],
)
def test_a_compile_must_fail_with_the_stated_error(project, ending, tool, args):
    need(tool)
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    project.write(MUST_FAIL % ending).write({"include/tile.h": POWER % "N % 2 == 0"})
    project.write({f"bad_use.{ending}": '#include "tile.h"\n#include "sizes.h"\nTile<SIZE> tile;\n'}).configure(*args)
    assert "1 passed" in project.ninja("check")

    # The compiler quotes the line of the static_assert, and with it the very text.
    project.commit().write({"include/tile.h": POWER % "is_power(undeclared)"})
    said = project.buildpy("test", status=1)
    assert "its compile failed, but not with" in said and "undeclared" in said
    assert "bad_use" in project.buildpy("affected", "--since", "HEAD").split()
    project.write({"include/tile.h": POWER % "N > 0"})
    assert "it compiled, where the error" in project.ninja("test-bad_use", status=1)


def test_a_test_that_must_not_compile_stays_out_of_the_build(project, tmp_path):
    project.write({"main.cpp": MAIN, "t/good.cpp": "", "t/size_fail.cpp": "#error too large\n"})
    project.write("""
        filters: {match: "*_fail.cpp", expect: {compile_error: too large}}
        targets:
          "t.${{ file.stem }}": {kind: test, foreach: "t/*.cpp", sources: main.cpp, args: x, labels: unit}
        """)
    assert project.build() and project.ninja("tests", "t") and "size_fail" not in project.commands("all", "tests", "t")
    groups = project.plan()["groups"]
    assert groups["all"] == groups["tests"] == ["t.good"]
    assert "passes only if its compile fails with 'too large'" in project.buildpy("explain", "t.size_fail")
    expected = {"t.good": "passed", "t.size_fail": "passed"}
    assert verdicts(project, "--label", "unit", status=0) == expected == ctest_verdicts(project, 0)

    copy = Project(tmp_path / "empty", shutil.copytree(project.out, tmp_path / "copy"))
    assert verdicts(copy, "--no-build", status=0) == {"t.good": "passed", "t.size_fail": "skipped"}


@pytest.mark.parametrize(
    ("wanted", "output", "verdict"),
    [
        ("'x' is private", "a.cpp:3:9: error: \u2018x\u2019 is private within this context\n", "passed"),
        ("is deleted", "a.cpp:1:1: \x1b[01;31m\x1b[Kerror: \x1b[m\x1b[Kf is \x1b[1mdeleted\n", "passed"),
        ("T[0] (of *)", "a.cu(3): error: bad T[0] (of *)\n", "passed"),
        ("deprecated", "a.cpp:1:1: warning: f is deprecated\na.cpp:2:1: error: no g\n", "failed"),
        ("bad_size", "tests/bad_size.cpp:2:1: error: no g\n", "failed"),
        ("bad_size", 'a.cu(1): error: no g\n1 error detected in the compilation of "bad_size.cu".\n', "failed"),
        ("bad_size", "tests/bad_size.cpp: In function 'int main()':\na.h:2:1: error: no g\n", "failed"),
    ],
)
def test_only_the_compilers_own_words_count(wanted, output, verdict):
    assert judge(Expect(compile_error=wanted), 1, lambda: output)[0] == verdict


def test_a_script_in_a_cross_build_runs_here_and_a_built_program_in_the_emulator(project):
    project.write(SCRIPT_FILES).write(f"""
        targets:
          solver: {{kind: executable, sources: solver.c}}
          direct: {{kind: test, run: [solver], deps: solver, expect: {{output: "42"}}}}
          script: {{kind: test, run: [{sys.executable}, cases/a.py]}}
        """)
    project.configure("--cxx", need("aarch64-linux-gnu-g++"))
    assert verdicts(project, status=0) == {"direct": "skipped", "script": "passed"}
    project.configure("--emulator", need("qemu-aarch64"))
    assert verdicts(project, status=0) == {"direct": "passed", "script": "passed"} == ctest_verdicts(project, 0)


def test_an_expected_pattern_matches_what_it_would_match_as_written():
    pick, pieces = random.Random(0), [".*", ".*?", "a", "b", "|", "(a|.*b)", r"\|", "[|]", "[(]", "^", "$", r"\.*"]
    for _ in range(3000):
        pattern = pick.choice(["", "(?s)"]) + "".join(pick.choices(pieces, k=pick.randint(1, 5)))
        output = "".join(pick.choices("ab|(.\n", k=pick.randrange(6)))
        verdict, _ = judge(Expect(output=(pattern,)), 0, output.__str__)
        assert (verdict == "passed") is bool(re.search(pattern, output, re.M)), pattern
