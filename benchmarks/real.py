"""Measures buildpy on real projects, and prints a Markdown table. `.ci/long speed` runs it.

It needs a CUDA toolkit with cuBLAS and cuRAND, named by CUDACXX, and GoogleTest.
"""

import os
import re
import shlex
import shutil
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

from benchmarks import table
from benchmarks.measure import Sample, run
from benchmarks.table import Row
from benchmarks.tools import BUILDPY, RELEASE, Build, beside_release

RECIPES = Path(__file__).resolve().parent.parent / "recipes/real"
ARCH = "90"
HEAVY = "template-instances/mmq-instance-q4_0.cu"
ATTENTION = "-DGGML_CUDA_FA_QUANTS=f16-f16"  # the one that ggml always compiles
# Cases of ggml's test-backend-ops: an operation, and a pattern for its parameters.
KERNELS = {
    "A q4_0 matrix times a matrix": ("MUL_MAT", "^type_a=q4_0,type_b=f32,m=4096,n=512,k=14336,"),
    "A q4_0 matrix times a vector": ("MUL_MAT", "^type_a=q4_0,type_b=f32,m=4096,n=1,k=14336,"),
    "Attention": ("FLASH_ATTN_EXT", "^hsk=256,hsv=256,nh=4,nr23=.6,1.,kv=4096,nb=512,.*type_K=f16"),
    "Softmax": ("SOFT_MAX", "^type=f32,ne=.4096,4096,5,1."),
}


class Ours:
    def __init__(self, project: str, folder: Path, *options: str) -> None:
        self.folder = folder
        run([*BUILDPY, "configure", RECIPES / project, "-B", folder, *options], Path.cwd())

    def build(self, *targets: str) -> Sample:
        return run([*BUILDPY, "build", *targets], self.folder)


def sample_of(llama: Path, copy: Path, every: int) -> Path:
    """A checkout with every so many of the CUDA sources, in the order of their paths, and with HEAVY."""
    shutil.copytree(llama, copy, ignore=shutil.ignore_patterns(".git"))
    cuda = copy / "ggml/src/ggml-cuda"
    sources = sorted(path for path in cuda.rglob("*.cu") if "fattn-vec-instance" not in path.name)
    for path in {*sources} - {*sources[::every], cuda / HEAVY}:
        path.unlink()
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for args in (["init", "-q"], ["add", "-f", "ggml"], ["commit", "-qm", "Start"]):
        run([*git, *args], copy)
    run([*git, "checkout", "-qb", "away"], copy)
    with open(cuda / "common.cuh", "a") as header:
        header.write("#define AWAY\n")
    run([*git, "commit", "-qam", "Away"], copy)
    run([*git, "checkout", "-q", "-"], copy)
    return copy


def cmake(root: Path, folder: Path, *more: str) -> Build:
    options = [f"-DCMAKE_CUDA_ARCHITECTURES={ARCH}-real", "-DCMAKE_CUDA_HOST_COMPILER=c++", ATTENTION, *more]
    options += ["-DGGML_CUDA=ON", "-DGGML_CCACHE=OFF", "-DGGML_NATIVE=OFF"]
    options += [f"-DLLAMA_BUILD_{part}=OFF" for part in ("COMMON", "TESTS", "TOOLS", "EXAMPLES", "SERVER", "APP")]
    build = Build("CMake", root, folder, options).ensure()
    build.ninja("ggml-base")
    return build


def ggml(llama: Path, scratch: Path, every: int) -> Iterator[Row]:
    root = sample_of(llama, scratch / "llama", every)
    heavy, peer = root / "ggml/src/ggml-cuda" / HEAVY, cmake(root, scratch / "cmake")
    kernels = sum(edge["file"].endswith(".cu") for edge in peer.edges())
    peers = {"CMake": peer.ninja("ggml-cuda")}
    joined = run(
        ["ninja", "ggml-cuda"], cmake(root, scratch / "joined", "-DCMAKE_UNITY_BUILD=ON").folder, may_fail=True
    )
    if joined.status:
        yield Row("CMake's own unity build of them does not compile", "")
    else:
        peers["CMake with its unity build"] = joined

    builds = {}
    for build_type, goal in (("release", 1.5), ("dev", 2.5)):
        options = ["--archs", ARCH, "--unity", "--build-type", build_type, f"-DLLAMA_DIR={root}", ATTENTION]
        ours = builds[build_type] = Ours("ggml", scratch / build_type, *options)
        ours.build("ggml-base")
        samples = {"buildpy": ours.build("ggml-cuda"), **peers}
        if (count := ours.folder.joinpath("compile_commands.json").read_text().count('.cu","output"')) != kernels:
            sys.exit(f"CMake compiles {kernels} kernels, and buildpy {count}")
        work = f"{kernels} of ggml's CUDA sources, `--unity`, `{build_type}`"
        yield from table.faster(
            f"{work}: CPU time", {name: each.cpu for name, each in samples.items()}, {"CMake": goal}
        )
        yield from table.faster("The same by the clock", {name: each.seconds for name, each in samples.items()}, {})

    def spared(work: str) -> Row:
        sample = builds["release"].build("ggml-cuda")
        ours = len(re.findall(r"^\[\d+/\d+\] (?:NVCC|CXX|CC) ", sample.output, re.M))
        peer.ninja("build.ninja")  # a dry run would stop at that
        theirs = peer.ninja("-n", "ggml-cuda").output.count("] Building ")
        return Row(
            work, f"{ours} compiles, {table.seconds(sample.seconds)}", f"CMake: {theirs} compiles", "", "none", not ours
        )

    for _ in range(2):  # the first edit takes the file out of its batch
        with open(heavy, "a") as source:
            source.write("static_assert(true);\n")
        edited = builds["dev"].build("ggml-cuda").seconds
    times = {"buildpy": edited, "CMake": peer.ninja("ggml-cuda").seconds}
    yield from table.faster(f"A rebuild of `{heavy.name}` in `dev`", times, {"CMake": 2.5})

    for args in (["."], ["away"], ["-"]):
        run(["git", "checkout", "-q", *args], root)
    yield spared("A build after `git checkout` away and back")
    for path in root.glob("ggml/**/*"):
        path.touch()
    yield spared("A build after `touch` of every file")


def cutlass(sources: Path, scratch: Path) -> Iterator[Row]:
    samples = {}
    for name, flag in (("one compile for each file", "--no-unity"), ("buildpy", "--unity")):
        options = [f"-DCUTLASS_DIR={sources}", f"-DCUTLASS_NVCC_ARCHS={ARCH}", flag]
        build = Ours("cutlass", scratch / flag.strip("-"), *options)
        build.build("unit_main")
        samples[name] = build.build("unit.core")
    work = "CUTLASS's core unit tests, `--unity`: CPU time"
    yield from table.faster(
        work, {name: each.cpu for name, each in samples.items()}, {"one compile for each file": 2.5}
    )
    yield from table.faster("The same by the clock", {name: each.seconds for name, each in samples.items()}, {})


def watching(llama: Path | None, cutlass: Path | None, scratch: Path) -> Iterator[Row]:
    """Beside the release that had no watcher. The two build at once, a core each, so that a busy moment hits both."""
    works = {}
    if llama:
        sample = [f"-DLLAMA_DIR={sample_of(llama, scratch / 'sample', 15)}", "--archs", ARCH, ATTENTION]
        works["ggml's C and C++ libraries"] = "ggml", sample, ["ggml-cpu"]
        works["ggml's base and every fifteenth of its CUDA sources"] = "ggml", sample, ["ggml-cuda"]
    if cutlass:
        options = [f"-DCUTLASS_DIR={cutlass}", f"-DCUTLASS_NVCC_ARCHS={ARCH}"]
        works["CUTLASS's unit tests of layouts and utilities"] = "cutlass", options, ["unit.layout", "unit.util"]
    programs = beside_release(scratch)
    for number, (work, (project, options, goals)) in enumerate(works.items()):
        cpu = dict.fromkeys(programs, 0.0)
        for turn in (1, -1):
            started = {}
            for core, name in zip(sorted(os.sched_getaffinity(0))[:2][::turn], programs, strict=True):
                folder = scratch / f"watching{number}{turn}-{name}"
                run([*programs[name], "configure", RECIPES / project, "-B", folder, *options], Path.cwd())
                ninja = shlex.join(["ninja", "-j1", "-C", str(folder), *goals])  # the second reads the watcher's logs
                started[name] = ["taskset", "-c", str(core), "sh", "-c", f"{ninja} > /dev/null && {ninja} > /dev/null"]
            for name, pid in [(name, os.spawnvp(os.P_NOWAIT, argv[0], argv)) for name, argv in started.items()]:
                _, status, used = os.wait4(pid, 0)
                cpu[name] += (used.ru_utime + used.ru_stime) / 2
                if status:
                    sys.exit(f"{name} did not build {work}")
        ours, theirs = cpu.values()
        beside = f"{RELEASE}: {table.seconds(theirs)}"
        yield table.within(f"A clean build of {work}: CPU time", table.seconds(ours), beside, ours / theirs, 1.03, 3)


def kernels(release: Path, dev: Path) -> Iterator[Row]:
    """The same program runs with each build's CUDA library."""

    def microseconds(folder: Path, operation: str, parameters: str) -> float:
        program = [release / "bin/test-backend-ops", "perf", "-b", "CUDA0", "-o", operation, "-p", parameters]
        said = run(["env", f"LD_PRELOAD={folder}/lib/libggml-cuda.so", *program], release).output
        return float(re.findall(r"([\d.]+) us/run", said)[0])

    for work, case in KERNELS.items():
        ours, peer = microseconds(dev, *case), microseconds(release, *case)
        yield Row(f"{work}, in `dev`", f"{ours:,.0f} µs", f"release: {peer:,.0f} µs", f"{ours / peer:.1f} of it")


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.real", description=__doc__)
    parser.add_argument("--llama", type=Path, metavar="DIR", help="a checkout of llama.cpp")
    parser.add_argument("--cutlass", type=Path, metavar="DIR", help="a checkout of CUTLASS")
    parser.add_argument("--every", type=int, default=5, metavar="N", help="take every N-th of ggml's CUDA sources")
    parser.add_argument(
        "--kernels", type=Path, nargs=2, metavar=("RELEASE", "DEV"), help="two built folders of ggml; needs a GPU"
    )
    parser.add_argument("--watching", action="store_true", help="measure only what the watcher costs")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder in which to leave the builds")
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(table.HEAD, flush=True)
    with tempfile.TemporaryDirectory(prefix="buildpy-benchmark-") as temporary:
        scratch = (args.keep or Path(temporary)).resolve()
        for row in watching(args.llama and args.llama.resolve(), args.cutlass and args.cutlass.resolve(), scratch):
            print(row, flush=True)
        if args.watching:
            return
        for row in ggml(args.llama.resolve(), scratch, args.every) if args.llama else ():
            print(row, flush=True)
        for row in cutlass(args.cutlass.resolve(), scratch) if args.cutlass else ():
            print(row, flush=True)
        for row in kernels(*(each.resolve() for each in args.kernels)) if args.kernels else ():
            print(row, flush=True)


if __name__ == "__main__":
    main()
