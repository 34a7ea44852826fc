"""Measures pip with buildpy beside pip with setup.py, on causal-conv1d, and prints a Markdown table.

It needs a torch for CUDA, and CUDA_HOME.
"""

import os
import shutil
import site
import statistics
import sys
import tempfile
import venv
from argparse import ArgumentParser
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from benchmarks import table
from benchmarks.measure import run

OURS = Path(__file__).resolve().parent.parent / "recipes/real/packages/causal_conv1d"
PIP_FLAGS = ("--no-build-isolation", "--no-deps", "--no-index")
KERNELS = ("update", "fwd", "bwd")
LOAD = """
import time, torch
start = time.perf_counter()
import buildpy
buildpy.load(".", "ops").causal_conv1d_fwd
print(time.perf_counter() - start)
"""


class Copy:
    """The sources, and an environment of their own that sees the packages of this one."""

    def __init__(self, sources: Path, folder: Path) -> None:
        self.root, self._python = shutil.copytree(sources, folder / "checkout"), folder / "venv/bin/python"
        venv.create(folder / "venv", symlinks=True)
        packages = next(folder.glob("venv/lib/*/site-packages"))
        (packages / "outer.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})\n")

    def pip(self, *args: str) -> float:
        return run([self._python, "-m", "pip", *args, *PIP_FLAGS], self.root).seconds

    def load(self) -> float:
        return float(run([sys.executable, "-c", LOAD], self.root).output.split()[-1])

    def install(self, edited: str = "") -> float:
        if edited:
            with open(self.root / f"csrc/causal_conv1d_{edited}.cu", "a") as file:
                file.write("\nstatic_assert(true);\n")
        return self.pip("install", "-e", ".")


def rows(sources: Path, scratch: Path) -> Iterator[table.Row]:
    ours, theirs = Copy(sources, scratch / "buildpy"), Copy(sources, scratch / "peer")
    shutil.copytree(OURS, ours.root, dirs_exist_ok=True)
    (ours.root / "setup.py").unlink()
    # Its own list of nine archs gives way to TORCH_CUDA_ARCH_LIST.
    (theirs.root / "setup.py").write_text((sources / "setup.py").read_text().replace("+ cc_flag", ""))

    def compared(work: str, own: float, peer: float, goal: float) -> Iterator[table.Row]:
        yield from table.faster(work, {"buildpy": own, "setup.py": peer}, {"setup.py": goal})

    wheel = ("wheel", ".", "-w", str(scratch))
    yield from compared("A clean wheel", ours.pip(*wheel, "--config-settings=build-dir=."), theirs.pip(*wheel), 1)
    with ThreadPoolExecutor() as threads:  # the first of each is not timed
        list(threads.map(lambda step: step(), (ours.install, theirs.install, ours.load)))
    warm = statistics.median(ours.load() for _ in range(9))
    yield table.Row("A warm `load`, with `import buildpy`", table.seconds(warm), goal="under 0.2 s", met=warm < 0.2)
    yield from compared("`pip install -e .` with nothing changed", ours.install(), theirs.install(), 10)
    after_edit = theirs.install(KERNELS[0])  # it compiles every file, whichever was edited
    for kernel in KERNELS:
        yield from compared(
            f"`pip install -e .` after an edit of `causal_conv1d_{kernel}.cu`", ours.install(kernel), after_edit, 2
        )


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.package", description=__doc__)
    parser.add_argument("sources", type=Path, help="the unpacked sources of causal-conv1d")
    parser.add_argument("--archs", default="9.0", help="as in TORCH_CUDA_ARCH_LIST; by default %(default)s")
    parser.add_argument("--clean-only", action="store_true", help="stop after the first row")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="buildpy-benchmark-") as scratch:
        os.environ |= {"TORCH_CUDA_ARCH_LIST": args.archs, "BUILDPY_CACHE_DIR": f"{scratch}/cache"}
        os.environ["CAUSAL_CONV1D_FORCE_BUILD"] = "TRUE"  # else its setup.py downloads a wheel
        print(table.HEAD, flush=True)
        for row in islice(rows(args.sources, Path(scratch)), 1 if args.clean_only else None):
            print(row, flush=True)


if __name__ == "__main__":
    main()
