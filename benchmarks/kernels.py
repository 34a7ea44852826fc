"""Measures `buildpy kernels` on real projects, and prints a Markdown table. `.ci/long speed` runs it."""

import os
import shutil
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path

from benchmarks import table
from benchmarks.measure import run
from benchmarks.real import ARCH, Ours
from benchmarks.table import Row
from benchmarks.tools import BUILDPY

EXAMPLE = "48_hopper_warp_specialized_gemm"
RECIPE = """
targets:
  example:
    kind: object_library
    sources: {name}.cu
    std: c++17
    cuda_flags: --expt-relaxed-constexpr
    system_include_dirs: [{cutlass}/include, {cutlass}/tools/util/include, {cutlass}/examples/common]
"""


def after_an_edit(cutlass: Path, root: Path) -> Iterator[Row]:
    root.mkdir()
    source = Path(shutil.copy(cutlass / f"examples/{EXAMPLE}/{EXAMPLE}.cu", root))
    (root / "buildpy.yaml").write_text(RECIPE.format(name=EXAMPLE, cutlass=cutlass))
    run([*BUILDPY, "configure", "--archs", "80,90a,100a"], root)
    run(["ninja"], root)
    source.write_text(source.read_text() + "static_assert(true);\n")
    times = {"buildpy": run([*BUILDPY, "kernels", source.name, "--arch", "90a"], root).seconds}
    times["rebuilding the object"] = run(["ninja"], root).seconds
    yield from table.faster("`kernels FILE --arch 90a` after an edit of CUTLASS's example 48", times, {})


def whole_library(llama: Path, folder: Path) -> Iterator[Row]:
    ours = Ours("ggml", folder, "--archs", ARCH, f"-DLLAMA_DIR={llama}")
    ours.build("ggml-base")
    built = ours.build("ggml-cuda").seconds
    first, second = (run([*BUILDPY, "kernels", "ggml-cuda"], folder) for _ in range(2))
    work = f"`kernels` on ggml's CUDA library, {second.output.count(chr(10)) - 1:,} kernels"
    beside = f"its build: {table.seconds(built)}"
    yield Row(work, table.seconds(first.seconds), beside, f"{first.seconds / built:.3f} of it")
    yield Row("A second call", table.seconds(second.seconds), beside, f"{second.seconds / built:.3f} of it")


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.kernels", description=__doc__)
    parser.add_argument("--llama", type=Path, metavar="DIR", help="a checkout of llama.cpp")
    parser.add_argument("--cutlass", type=Path, metavar="DIR", help="a checkout of CUTLASS")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder in which to leave the builds")
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(table.HEAD, flush=True)
    with tempfile.TemporaryDirectory(prefix="buildpy-benchmark-") as temporary:
        scratch = (args.keep or Path(temporary)).resolve()
        for row in after_an_edit(args.cutlass.resolve(), scratch / "example") if args.cutlass else ():
            print(row, flush=True)
        for row in whole_library(args.llama.resolve(), scratch / "ggml") if args.llama else ():
            print(row, flush=True)


if __name__ == "__main__":
    main()
