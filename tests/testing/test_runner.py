"""`buildpy test`. GPUs are stood in for by a script named nvidia-smi, and the tests are shell commands."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from machine import need
from project import Project, run, shown_on

from buildpy.builddir.runs import replace_folder
from buildpy.selecting import shard

SHELL = '#include <unistd.h>\nint main(int n, char** v) { return execl("/bin/sh", "sh", "-c", v[1], (char*)0); }'


def with_tests(project, source="sh.c", **tests):
    """Each test is a shell command, or a map of keys with the command as `args`."""
    targets = {
        name: {"kind": "test", "sources": source, **(keys if isinstance(keys, dict) else {"args": keys})}
        for name, keys in tests.items()
    }
    return project.write({"buildpy.yaml": json.dumps({"targets": targets}), source: SHELL})


def statuses(output):
    return {name: status for status, name in re.findall(r"^\[\d+/\d+\] (PASSED|FAILED|SKIPPED) +(\S+)", output, re.M)}


@pytest.fixture
def four_gpus(project, tmp_path):
    rows = "0, GPU-aa, 9.0, H100\n1, GPU-bb, 9.0, H100\n2, GPU-cc, 8.0, A100\n3, GPU-dd, 9.0, H100"
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{rows}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    project.env |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "2,3"}


def test_results_output_and_exit_status(project, tmp_path):
    noisy = r"printf 'bad \001\377\033[0m ]]> <&\357\277\277\n'; exit 3"
    with_tests(project, good="echo quiet", bad=noisy, skips="exit 77", crashes="kill -SEGV $$")
    output = project.buildpy("test", "--junit", tmp_path / "new/junit.xml", status=1)
    assert statuses(output) == {"good": "PASSED", "bad": "FAILED", "skips": "SKIPPED", "crashes": "FAILED"}
    assert "]]> <&" in output and "quiet" not in output and output.endswith("1 passed, 2 failed, 1 skipped\n")
    suite = ElementTree.parse(tmp_path / "new/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("skipped")) == ("4", "2", "1")
    assert "]]> <&" in suite.find("testcase[@name='bad']/system-out").text
    project.buildpy("test", "good", "skips")
    assert project.buildpy("test", "--rerun-failed", "--list") == "bad\ncrashes\n"
    assert "--strict" in project.buildpy("test", "good", "skips", "--strict", status=1)
    assert "no test ran" in project.buildpy("test", "skips", status=1)
    assert "3 passed" in project.buildpy("test", "good", "--repeat", "3")
    assert "1 passed" in project.ninja("test-good") and "2 failed" in project.ninja("check", status=1)


def test_choosing_tests_builds_only_those(project):
    runs = {"runs": {"small": {"args": "true", "labels": "quick"}, "large": {"args": "true"}}}
    with_tests(
        project, **{"a.x": runs, "a.y": {"args": "true", "labels": "quick"}, "b": "true", "off": {"when": False}}
    )

    def listed(*args):
        return project.buildpy("test", "--list", *args).splitlines()

    project.configure()
    assert listed() == ["a.x:small", "a.x:large", "a.y", "b"] and not (project.out / "bin").exists()
    assert listed("a") == listed("a.*") == listed()[:3] and listed("*:large", "b") == ["a.x:large", "b"]
    assert listed("--label", "quick") == ["a.x:small", "a.y"]
    project.buildpy("test", "b")
    assert os.listdir(project.out / "bin") == ["b"]
    for args, cause in (
        (["c"], "matches no"),
        (["off"], "is skipped"),
        (["--label", "quik"], "'quick'"),
        (["--shard", "0/2"], "from 1"),
    ):
        assert cause in project.buildpy("test", *args, status=2)


def test_a_copied_folder_runs_with_no_sources_or_compiler_and_ctest_agrees(project, tmp_path):
    command = 'test "$(pwd)" = "$WHERE/bin" -a "$ODD" = \'a;b "$c\' -a -f "${{ build_dir }}/bin/t"'
    keys = {
        "args": command,
        "env": {"WHERE": "${{ build_dir }}", "ODD": 'a;b "$c'},
        "workdir": "${{ build_dir }}/bin",
        "labels": ["x", "y"],
    }
    with_tests(project, t=keys, skips="exit 77").build()
    copy = Project(tmp_path, tmp_path / "other machine")
    shutil.copytree(project.out, copy.out)
    shutil.rmtree(project.root)
    copy.env["PATH"] = ""
    assert statuses(copy.buildpy("test", "--no-build")) == {"t": "PASSED", "skips": "SKIPPED"}
    assert "skips (Skipped)" in run(need("ctest"), cwd=copy.out)
    assert "Total Tests: 1" in run("ctest", "-N", "-L", "y", cwd=copy.out)


def _gone(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


STUBBORN = "sh -c 'trap \"\" TERM; echo $$ > pid.new; mv pid.new pid; exec sleep 600' & wait"


def test_a_time_out_ends_the_whole_group(project):
    with_tests(project, t={"args": STUBBORN, "timeout": 2})
    assert "timed out after 2 s" in project.buildpy("test", status=1) and _gone(project.out / "pid")


@pytest.mark.parametrize("kind", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_whole_group(project, kind):
    with_tests(project, t=STUBBORN).build()
    runner = subprocess.Popen(
        [sys.executable, "-m", "buildpy", "test", "--no-build", "--junit", "junit.xml"],
        cwd=project.out,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    )
    while not (project.out / "pid").exists() and runner.poll() is None:
        time.sleep(0.02)
    runner.send_signal(kind)
    assert runner.wait() == 130 and _gone(project.out / "pid")
    assert ElementTree.parse(project.out / "junit.xml").find(".//failure").get("message") == "interrupted"


def test_tests_get_only_inherited_gpus_and_never_share_a_whole_one(project, four_gpus):
    alone = 'mkdir "busy$CUDA_VISIBLE_DEVICES" && sleep 0.2 && rmdir "busy$CUDA_VISIBLE_DEVICES" && echo $CUDA_VISIBLE_DEVICES >> seen'
    tests = {f"one{n}": {"args": alone, "gpus": 1} for n in range(4)}
    tests |= {"two": {"args": 'test "$CUDA_VISIBLE_DEVICES" = 2,3', "gpus": 2}, "three": {"args": "true", "gpus": 3}}
    with_tests(project, none='test -z "$CUDA_VISIBLE_DEVICES"', **tests)
    output = project.buildpy("test", "-j", "8")
    assert "6 passed, 0 failed, 1 skipped" in output and "needs 3 GPUs; visible: A100 (80), H100 (90)" in output
    assert set((project.out / "seen").read_text().split()) == {"2", "3"}
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    assert "1 passed, 0 failed, 6 skipped" in project.buildpy("test")


def test_an_optional_gpu_is_given_where_there_is_one(project, four_gpus):
    with_tests(project, t={"args": 'echo "[$CUDA_VISIBLE_DEVICES]" >> seen', "gpus": "optional"}).buildpy("test")
    project.env["CUDA_VISIBLE_DEVICES"] = ""
    assert "1 passed" in project.buildpy("test")
    assert (project.out / "seen").read_text().split() == ["[2]", "[]"]


def test_fractions_share_a_gpu(project, four_gpus):
    meet = "touch %s; until test -f %s; do sleep 0.02; done"
    with_tests(project, **{a: {"args": meet % (a, b), "gpus": 0.5, "timeout": 30} for a, b in ("ab", "ba")})
    project.env["CUDA_VISIBLE_DEVICES"] = "GPU-b"
    assert "2 passed" in project.buildpy("test", "-j", "2")


@pytest.mark.slow
def test_a_test_gets_a_gpu_that_can_run_its_archs(project, four_gpus):
    need("nvcc")
    tests = {
        "hopper": {"args": 'test "$CUDA_VISIBLE_DEVICES" = 3', "archs": "90a"},
        "turing": {"args": "true", "archs": 75},
    }
    with_tests(project, "sh.cu", **tests).configure("--archs", "75,90")
    output = project.buildpy("test")
    assert statuses(output) == {"hopper": "PASSED", "turing": "SKIPPED"} and "needs 1 GPU that can run 75" in output


def test_a_launcher_wraps_each_test(project):
    with_tests(project, t='test "$WRAPPED" = "a b"').buildpy("test", "--launcher", "env 'WRAPPED=a b'")
    assert "was not found" in project.buildpy("test", "--launcher", "no-such-program", status=2)


def test_a_terminal_gets_a_live_line(project):
    with_tests(project, slow="sleep 0.5").build()
    ours, theirs = pty.openpty()
    argv = [sys.executable, "-m", "buildpy", "test", "--no-build"]
    subprocess.run(argv, cwd=project.out, stdout=theirs, env={**os.environ, "TERM": "xterm"}, check=True)
    shown = shown_on(ours, theirs).decode()
    assert "0/1  slow" in shown and "1 passed" in shown


def test_shards_split_tests_and_targets_by_their_timings(project, tmp_path):
    with_tests(project, slow="sleep 0.5", **{f"t{n}": "true" for n in range(4)}).buildpy("build")
    project.buildpy("test")
    shutil.copy(project.out / "timings.json", tmp_path)
    assert list(json.loads((tmp_path / "timings.json").read_text())["sources"]) == ["sh.c"]

    def shards(command, *args):
        return [project.buildpy(command, "--list", "--shard", f"{n}/2", *args).split() for n in (1, 2)]

    assert shards("test") == shards("build") == [["slow", "t1", "t3"], ["t0", "t2"]]
    assert shards("test", "--timings", tmp_path / "timings.json") == [["slow"], ["t0", "t1", "t2", "t3"]]
    project.ninja("clean")
    project.buildpy("build", "--shard", "2/2")
    assert sorted(os.listdir(project.out / "bin")) == ["t0", "t2"]


@given(
    st.lists(st.text("abc", max_size=3)),
    st.integers(1, 6),
    st.dictionaries(st.text("abc", max_size=2), st.floats(0, 99)),
)
def test_every_item_is_in_exactly_one_shard(names, total, seconds):
    shares = [shard.take(names[:: (-1) ** index], (index, total), seconds) for index in range(1, total + 1)]
    assert sorted(name for share in shares for name in share) == sorted(set(names))


def test_runs_merge_by_name_and_are_chosen_by_it(project):
    recipe = """
        templates: {base: {runs: {"a[1]": {args: "exit $CODE"}, a1: {args: "exit 1"}}}}
        targets: {t: {kind: test, extends: base, sources: sh.c, env: {CODE: 1}, runs: {"a[1]": {env: {CODE: 0}}}}}
    """
    project.write({"buildpy.yaml": recipe, "sh.c": SHELL})
    assert statuses(project.buildpy("test", "t:a[1]")) == {"t:a[1]": "PASSED"}


def test_repeats_take_turns_in_a_workdir_that_is_made_for_them(project):
    with_tests(project, t={"args": "mkdir busy && sleep 0.1 && rmdir busy", "workdir": "${{ build_dir }}/new"})
    assert "3 passed" in project.buildpy("test", "--repeat", "3", "-j", "3")


def test_a_failed_build_leaves_no_earlier_results(project):
    with_tests(project, t="rm -r logs").buildpy("test", "--junit", "junit.xml")
    project.write({"sh.c": "broken"}).buildpy("test", "--junit", "junit.xml", status=None)
    assert not (project.root / "junit.xml").exists()


def test_settings_that_the_runner_cannot_honour_are_refused(project):
    with_tests(project, t={"args": "true", "env": {"CUDA_VISIBLE_DEVICES": 0}})
    assert "sets CUDA_VISIBLE_DEVICES itself" in project.configure(status=2)
    assert "seconds above 0" in project.buildpy("test", "--timeout", "nan", status=2)


def test_only_the_output_folder_itself_moves():
    assert replace_folder("/a/out/x:/a/out-data:/a/out", "/a/out", "/b") == "/b/x:/a/out-data:/b"


def test_ctest_passes_on_variables_that_a_cmake_list_cannot_hold(project):
    values = {"A": "C:\\dir\\", "B": "x[", "C": "[a;b]", "D": "last"}
    recipe = {"targets": {"t": {"kind": "test", "sources": "t.c", "env": values}}}
    checks = " || ".join(f'strcmp(getenv("{name}"), {json.dumps(value)})' for name, value in values.items())
    source = f"#include <stdlib.h>\n#include <string.h>\nint main(void) {{ return {checks}; }}"
    project.write({"buildpy.yaml": json.dumps(recipe), "t.c": source}).build()
    assert "100% tests passed" in run(need("ctest"), cwd=project.out)
