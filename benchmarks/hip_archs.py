"""Compiles one source of rocPRIM for several AMD archs beside CMake, and prints a Markdown table. It needs hipcc."""

import os
import re
import shutil
import statistics
import sys
import tempfile
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import table
from benchmarks.measure import run
from benchmarks.table import Row
from benchmarks.tools import Build

ARCHS, ADDED = ("gfx906", "gfx908", "gfx90a", "gfx1030"), "gfx900"
CORES = 5
SOURCE = """
#include <rocprim/rocprim.hpp>

template <class Key>
hipError_t sort(void* work, size_t& size, Key* keys, Key* sorted, int* values, int* moved, unsigned count) {
    return rocprim::radix_sort_pairs(work, size, keys, sorted, values, moved, count);
}
template hipError_t sort(void*, size_t&, float*, float*, int*, int*, unsigned);
"""
FILES = {
    "sort.cpp": SOURCE,
    "buildpy.yaml": "targets: {sort: {kind: object_library, sources: sort.cpp, language: hip, std: c++17}}\n",
    # CMake's own HIP language refuses hipcc, so that is its C++ compiler, as in ROCm's libraries.
    "CMakeLists.txt": """
cmake_minimum_required(VERSION 3.21)
project(sort CXX)
list(TRANSFORM ARCHS PREPEND --offload-arch=)
add_library(sort OBJECT sort.cpp)
target_compile_options(sort PRIVATE -xhip ${ARCHS} -fPIC -std=c++17)
""",
}


def options(tool: str, archs: Sequence[str]) -> list[str]:
    if tool == "buildpy":
        return ["--hipcc", "hipcc", "--archs", ",".join(archs)]
    return ["-DCMAKE_CXX_COMPILER=hipcc", f"-DARCHS={';'.join(archs)}"]


def commands(build: Build) -> dict[str, str]:
    """Those that make the object, by output, each after those whose outputs it reads."""
    outputs = {edge["command"]: edge["output"] for edge in build.edges()}
    return {outputs[line]: line for line in build.ninja("-t", "commands", "sort").output.splitlines()}


def check_flags(build: Build, archs: Sequence[str]) -> None:
    flags = set(re.findall(r" (-O\d|-D\w+|-std=\S+|-fPIC|--offload-arch=\S+)", " ".join(commands(build).values())))
    if flags != {"-O3", "-DNDEBUG", "-std=c++17", "-fPIC", *(f"--offload-arch={each}" for each in archs)}:
        sys.exit(f"{build.tool} compiles with {sorted(flags)}")


def longest_path(build: Build) -> tuple[float, int]:
    """The CPU time of ninja's start and of the longest chain of steps, each run alone; and the most memory of one."""
    start, ends, memory = build.ninja("build.ninja").cpu, dict[str, float](), 0
    for output, command in commands(build).items():
        (build.folder / output).parent.mkdir(parents=True, exist_ok=True)
        sample = run(["sh", "-c", command], build.folder, watch=True)
        ends[output] = sample.cpu + max((end for path, end in ends.items() if path in command), default=0)
        memory = max(memory, sample.memory)
    return start + max(ends.values()), memory


def rows(root: Path, rounds: int) -> Iterator[Row]:
    root.mkdir(parents=True)
    for name, text in FILES.items():
        (root / name).write_text(text)
    builds = [Build(tool, root, root.with_name(tool), options(tool, ARCHS)) for tool in ("buildpy", "CMake")]
    has_cores = len(os.sched_getaffinity(0)) >= CORES
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for build in builds:
            build.configure()
            check_flags(build, ARCHS)
            path, memory = longest_path(build)
            build.configure()
            whole = build.ninja()
            again = [*build.program, "configure"] if build.tool == "buildpy" else ["cmake"]
            configuring = run([*again, "-B", build.folder, *options(build.tool, (*ARCHS, ADDED))], root)
            added = configuring.cpu + build.ninja().cpu
            check_flags(build, (*ARCHS, ADDED))
            figures = {"build": whole.seconds if has_cores else path, "cpu": whole.cpu, "added": added}
            for name, value in {**figures, "memory": memory}.items():
                found[name][build.tool].append(value)
    medians = {name: {tool: statistics.median(it) for tool, it in each.items()} for name, each in found.items()}
    how = "by the clock" if has_cores else f"the longest path in CPU time, for want of {CORES} cores"
    yield from table.faster(f"One source for four archs: {how}", medians["build"], {"CMake": 2.5})
    yield from table.faster("The CPU time of that build", medians["cpu"], {})
    yield from table.faster("Adding a fifth arch: the CPU time of configure and build", medians["added"], {"CMake": 3})
    ours, theirs = medians["memory"].values()
    beside = f"CMake: {table.megabytes(theirs)}"
    yield Row("The most memory of one step", table.megabytes(ours), beside, f"{ours / theirs:.2f} of it")


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.hip_archs", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder in which to leave the builds")
    args = parser.parse_args()
    if not shutil.which("hipcc"):
        sys.exit("hipcc is not on the PATH")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["HIP_PLATFORM"] = "amd"  # where CUDA is installed too, CMake's hipcc would run nvcc
    print(table.HEAD, flush=True)
    with tempfile.TemporaryDirectory(prefix="buildpy-benchmark-") as temporary:
        for row in rows((args.keep or Path(temporary)).resolve() / "project", args.rounds):
            print(row, flush=True)


if __name__ == "__main__":
    main()
