"""Measures buildpy beside CMake and Meson, and prints a Markdown table."""

import os
import platform
import re
import shutil
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import psutil

from benchmarks import table
from benchmarks.measure import run
from benchmarks.rows import NAMES, Rows

TOOLS = {"cmake": "CMake", "meson": "Meson", "ninja": "ninja", "nvcc": "nvcc", "c++": "c++"}


def machine() -> str:
    def version(tool: str) -> str:
        return str(re.findall(r"\d+\.\d+\.\d+", run([tool, "--version"], Path.cwd()).output)[0])

    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    tools = ", ".join(f"{title} {version(tool)}" for tool, title in TOOLS.items())
    hardware = f"{len(os.sched_getaffinity(0))} cores of {model[0]}, {psutil.virtual_memory().total >> 30} GB"
    return f"{hardware}; Python {platform.python_version()}, {tools}."


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--rows", default=",".join(NAMES), help="which to measure; by default %(default)s")
    parser.add_argument("--targets", type=int, help="the size of the large project; 5000 by default")
    parser.add_argument("--rounds", type=int, help="how often a quick measurement is repeated; 3 by default")
    parser.add_argument("--small", action="store_true", help="tiny projects, to check that the benchmark works")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder in which to leave the projects")
    args = parser.parse_args()
    if unknown := set(args.rows.split(",")) - set(NAMES):
        parser.error(f"no rows are named {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        parser.error(f"not on the PATH: {', '.join(missing)}")
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists already")
    # Every tool starts Python's modules from their compiled form, as it does once installed.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"{machine()}\n\n{table.HEAD}", flush=True)
    with tempfile.TemporaryDirectory(prefix="buildpy-benchmark-") as temporary:
        scratch = (args.keep or Path(temporary)).resolve()
        targets, rounds = (100, 1) if args.small else (5000, 3)
        rows = Rows(scratch, args.targets or targets, args.rounds or rounds, args.small)
        took = []
        for name in args.rows.split(","):
            start = time.monotonic()
            for row in getattr(rows, name)():
                print(row, flush=True)
            took.append(f"{name} {time.monotonic() - start:.0f} s")
    print(f"\nMeasuring took: {', '.join(took)}", file=sys.stderr)


main()
