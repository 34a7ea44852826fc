"""Plain ninja gets pools that keep its compiles within the memory at hand."""

import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from machine import need
from project import run

from buildpy.ninja.pools import share
from buildpy.system.memory import available
from buildpy.system.size import GIB

MACHINE = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
V1, V2 = "sys/fs/cgroup/memory", "sys/fs/cgroup"


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        ("0::/ci/job", {f"{V2}/ci/job/memory.max": "5000"}, 5000),
        ("0::/ci/job", {f"{V2}/ci/job/memory.max": "max", f"{V2}/ci/memory.max": "7000"}, 7000),
        ("0::/ci/job", {f"{V2}/ci/job/memory.max": "9000", f"{V2}/ci/memory.max": "7000"}, 7000),
        ("0::/the/hosts/name", {f"{V2}/memory.max": "6000"}, 6000),
        ("0::/ci/job", {f"{V2}/other/memory.max": "5000"}, MACHINE),
        ("3:cpu:/a\n4:memory:/b:c\n0::/", {f"{V1}/b:c/memory.limit_in_bytes": "4000"}, 4000),
        ("3:cpu:/a\n4:memory:/b", {f"{V1}/a/memory.limit_in_bytes": "4000"}, MACHINE),
        ("4:memory:/", {f"{V1}/memory.limit_in_bytes": "9223372036854771712"}, MACHINE),
    ],
)
def test_the_lowest_limit_of_the_cgroups_counts(tmp_path, groups, limits, expected):
    for name, text in {"proc/self/cgroup": groups, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert available(str(tmp_path)) == expected


@given(st.lists(st.integers(1, 40).map(lambda n: n * GIB // 4), min_size=1), st.integers(1, 64), st.integers(1, 64))
def test_full_pools_fit_the_budget_or_run_one_compile_at_a_time(needs, budget, jobs):
    pools = share(needs, budget * GIB, jobs)
    assert set(pools) == set(needs)
    largest = {pool: max(need for need in pools if pools[need] == pool) for pool in pools.values()}
    assert len({pool.name for pool in largest}) == len(largest)
    full = sum(pool.depth * need for pool, need in largest.items())
    assert full <= budget * GIB or [pool.depth for pool in largest] == [1]


def test_needs_that_differ_by_less_than_a_megabyte_do_not_share_a_name():
    assert len({pool.name for pool in share([GIB, GIB + 1024], 64 * GIB, 4).values()}) == 2


def test_plenty_of_memory_holds_nothing_back():
    assert sorted(pool.depth for pool in share([GIB] * 30 + [4 * GIB] * 5, 100 * GIB, 8).values()) == [5, 30]


@pytest.mark.parametrize("ninja", ["ninja", "system ninja"])
def test_ninja_runs_only_as_many_compiles_as_fit(project, ninja):
    compiler = project.root / "noting++"
    noted = 'case "$*" in *.cpp*) echo 1 >> events; sleep 0.3; echo -1 >> events;; esac'
    project.write({"noting++": f'#!/bin/sh\n{noted}\nexec {need("c++")} "$@"\n'})
    compiler.chmod(0o755)
    project.write({f"s{number}.cpp": f"int s{number};\n" for number in range(5)})
    project.write("targets: {parts: {kind: object_library, sources: '*.cpp', memory: 3G}}")
    project.configure("--cxx", compiler, "--memory", "7G")
    run(need(ninja), "-j16", cwd=project.ninja_dir)
    changes = [int(word) for word in (project.ninja_dir / "events").read_text().split()]
    assert max(sum(changes[:end]) for end in range(len(changes))) == 2


def test_nvcc_threads_multiply_a_need_and_are_cut_to_fit(project):
    need("nvcc")
    project.write({f"k{number}.cu": "" for number in range(6)})
    project.write("targets: {k: {kind: object_library, sources: '*.cu', memory: 2G}}")
    for memory, threads, depth in (("20G", 4, 2), ("5G", 2, 1)):
        project.configure("--archs", "80,86,89,90", "--memory", memory)
        assert f"--threads={threads} " in project.commands()
        assert re.findall(r"^  depth = (\d+)", (project.ninja_dir / "build.ninja").read_text(), re.M) == [str(depth)]


@pytest.mark.parametrize(
    ("flags", "ours", "depth"),
    [
        ("--threads=2", [], 5),
        ("--threads, 0", [], 2),
        ("-t8, -t, 3", [], 3),
        ("-t=1", [], 6),
        ("-Xcompiler, -t1", ["--threads=4"], 2),
    ],
)
def test_a_users_own_threads_are_counted_in_place_of_ours(project, flags, ours, depth):
    need("nvcc")
    project.write({f"k{number}.cu": "" for number in range(6)})
    project.write(f"targets: {{k: {{kind: object_library, sources: '*.cu', memory: 2G, cuda_flags: [{flags}]}}}}")
    project.configure("--archs", "80,86,89,90", "--memory", "20G")
    words = project.commands().splitlines()[0].split()
    assert [word for word in words if word.startswith("--threads") and word not in flags] == ours
    assert re.findall(r"^  depth = (\d+)", (project.ninja_dir / "build.ninja").read_text(), re.M) == [str(depth)]
