"""Sets first builds of ggml's CUDA library beside their bound, and a second worktree's with ccache beside the first's.

It needs a CUDA toolkit with cuBLAS. `.ci/long speed` runs it.
"""

import json
import os
import shutil
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import table
from benchmarks.measure import Sample, run
from benchmarks.real import ARCH, RECIPES
from benchmarks.table import Row
from benchmarks.tools import BUILDPY

GOAL = "ggml-cuda"


def worktree(llama: Path, folder: Path, every: int) -> Path:
    """A copy of ggml with the recipe inside it, and with every so many of the CUDA sources."""
    shutil.copytree(llama / "ggml", folder / "ggml")
    shutil.copytree(llama / "tests", folder / "tests")
    shutil.copy(RECIPES / "ggml/buildpy.yaml", folder)
    sources = sorted(path for path in folder.glob("ggml/src/ggml-cuda/**/*.cu") if "vec-instance" not in path.name)
    for path in {*sources} - {*sources[::every]}:
        path.unlink()
    return folder


def first_build(root: Path, name: str, options: Sequence[str], env: dict[str, str] | None = None) -> Sample:
    run([*BUILDPY, "configure", "-B", name, "-DLLAMA_DIR=.", "--archs", ARCH, *options], root, env)
    return run([*BUILDPY, "build", "-B", name, GOAL], root, env)


def bound(root: Path, options: Sequence[str]) -> Iterator[Row]:
    """Each build has its own CPU time in its bound. A batch does not count as the longest step; its sources do."""
    cores, timings = len(os.sched_getaffinity(0)), root / "0/timings.json"
    given = ["--timings", str(timings)]
    for number, flags in enumerate(([], ["--unity"], ["--unity", *given], given)):
        built = first_build(root, str(number), [*options, *flags])
        alone = root / f"{number if '--unity' not in flags else 0}/timings.json"
        # The times of steps are by the clock, while one more step runs than there are cores.
        longest = max(json.loads(alone.read_text())["sources"].values()) * cores / (cores + 1)
        least = max(built.cpu / cores, longest)
        work = f"A first build on {cores} cores" + "".join(f", `{flag}`" for flag in flags if flag[0] == "-")
        beside = f"{built.cpu:,.0f} s of CPU time; the longest source {longest:.0f} s"
        most = 1.07 if "--timings" in flags else 1.15
        yield table.within(work, table.seconds(built.seconds), beside, built.seconds / least, most, 3)
        yield Row(run([*BUILDPY, "report", "--trace", "-B", str(number)], root).output.partition("\n")[0], "")


def ccache(llama: Path, scratch: Path, every: int, options: Sequence[str]) -> Iterator[Row]:
    env, options = {"CCACHE_DIR": f"{scratch}/ccache"}, [*options, "--compiler-launcher", "ccache"]
    first, second = (first_build(worktree(llama, scratch / name, every), "out", options, env) for name in "ab")
    peer = "the first, which fills the cache"
    yield from table.faster(
        "A second worktree with ccache", {"buildpy": second.seconds, peer: first.seconds}, {peer: 20}
    )
    yield from table.faster("Its CPU time", {"buildpy": second.cpu, peer: first.cpu}, {})


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.first_builds", description=__doc__)
    parser.add_argument("llama", type=Path, help="a checkout of llama.cpp")
    parser.add_argument("--rows", default="bound,ccache")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every N-th of the CUDA sources")
    parser.add_argument("--build-type", default="release")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder in which to leave the builds")
    args = parser.parse_args()
    print(table.HEAD, flush=True)
    with tempfile.TemporaryDirectory(prefix="buildpy-benchmark-") as temporary:
        scratch, options = (args.keep or Path(temporary)).resolve(), ["--build-type", args.build_type]
        for row in bound(worktree(args.llama, scratch / "ggml", args.every), options) if "bound" in args.rows else ():
            print(row, flush=True)
        for row in ccache(args.llama, scratch, args.every, options) if "ccache" in args.rows else ():
            print(row, flush=True)


if __name__ == "__main__":
    main()
