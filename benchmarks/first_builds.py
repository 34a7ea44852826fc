"""Sets first builds of ggml's CUDA library beside their bound, and a second worktree's with ccache beside the first's.

It needs a CUDA toolkit with cuBLAS. `.ci/long speed` runs it.
"""

import json
import os
import shutil
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import correlation

from benchmarks import table
from benchmarks.measure import Sample, run
from benchmarks.real import ARCH, RECIPES
from benchmarks.table import Row
from benchmarks.tools import BUILDPY
from buildpy.builddir.folder import Folder
from buildpy.forecast import Forecast

GOAL = "ggml-cuda"
BUILDS = ("plain", "unity", "timed", "timed-unity")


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


def bound(root: Path, names: Sequence[str], timings: Path | None, build_type: str) -> Iterator[Row]:
    """Each build has its own CPU time in its bound. A batch counts as its sources, and not as one step."""
    cores, timings = len(os.sched_getaffinity(0)), timings or root / "plain/timings.json"
    for name in names:
        flags = ["--unity"] * ("unity" in name) + ["--timings", str(timings)] * ("timed" in name)
        built = first_build(root, name, [*flags, "--build-type", build_type])
        seconds = json.loads((root / name / "timings.json").read_text())["sources"]
        # The times of steps are by the clock, while one more step runs than there are cores.
        longest = max(seconds.values()) * cores / (cores + 1)
        least = max(built.cpu / cores, longest)
        work = f"A first build on {cores} cores" + "".join(f", `{flag}`" for flag in flags if flag[0] == "-")
        beside = f"{built.cpu:,.0f} s of CPU time; the longest source {longest:.0f} s"
        most = 1.07 if "--timings" in flags else 1.15
        yield table.within(work, table.seconds(built.seconds), beside, built.seconds / least, most, 3)
        yield from forecast(root / name, seconds) if "unity" not in name else ()
        yield Row(run([*BUILDPY, "report", "--trace", "-B", name], root).output.partition("\n")[0], "")


def forecast(out: Path, seconds: Mapping[str, float]) -> Iterator[Row]:
    folder = Folder(str(out))
    kernels = [each for each in folder.graph().compiles.values() if each.flags.archs]
    guessed = Forecast(folder.paths).weights([(each.source, each.flags) for each in kernels])
    taken = [seconds[each.source.removeprefix("../")] for each in kernels]
    ranks = ([sorted(values).index(each) for each in values] for values in (guessed, taken))
    yield Row(
        f"The forecast of {len(kernels)} sources beside their times: rank correlation", f"{correlation(*ranks):.2f}"
    )


def ccache(llama: Path, scratch: Path, every: int) -> Iterator[Row]:
    env, options = {"CCACHE_DIR": f"{scratch}/ccache"}, ["--compiler-launcher", "ccache"]
    first, second = (first_build(worktree(llama, scratch / name, every), "out", options, env) for name in "ab")
    peer = "the first, which fills the cache"
    yield from table.faster(
        "A second worktree with ccache", {"buildpy": second.seconds, peer: first.seconds}, {peer: 20}
    )
    yield from table.faster("Its CPU time", {"buildpy": second.cpu, peer: first.cpu}, {})


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.first_builds", description=__doc__)
    parser.add_argument("llama", type=Path, help="a checkout of llama.cpp")
    parser.add_argument("--rows", default=",".join([*BUILDS, "ccache"]))
    parser.add_argument(
        "--timings", type=Path, metavar="FILE", help="those of an earlier row `plain`, if it is left out"
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every N-th of the CUDA sources")
    parser.add_argument("--build-type", default="release", help="for the rows of the bound")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder in which to leave the builds")
    args = parser.parse_args()
    print(table.HEAD, flush=True)
    with tempfile.TemporaryDirectory(prefix="buildpy-benchmark-") as temporary:
        scratch = (args.keep or Path(temporary)).resolve()
        names = [name for name in BUILDS if name in args.rows.split(",")]
        root = worktree(args.llama, scratch / "ggml", args.every)
        for row in bound(root, names, args.timings and args.timings.resolve(), args.build_type):
            print(row, flush=True)
        for row in ccache(args.llama, scratch, args.every) if "ccache" in args.rows else ():
            print(row, flush=True)


if __name__ == "__main__":
    main()
