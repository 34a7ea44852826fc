"""Sets `buildpy import` beside CMake on one project: its time beside a configure's, and its lines beside CMake's.

    python -m benchmarks.importing SOURCES [--vary NAME=a,b] -- CMAKE_ARGUMENTS

The recipes are written into SOURCES, which must have none yet.
"""

import json
import re
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measure import run


def lines_that_ran(trace: Path, sources: Path) -> int:
    """The lines of the project's own commands that a JSON trace shows."""
    ran: set[tuple[str, int]] = set()
    with trace.open(errors="replace") as file:
        for call in map(json.loads, file):
            if call.get("file", "").startswith(f"{sources}/"):
                ran.update((call["file"], line) for line in range(call["line"], call.get("line_end", call["line"]) + 1))
    return len(ran)


def lines_written(report: str, folder: Path) -> int:
    return sum(len((folder / path).read_bytes().splitlines()) for path in re.findall(r"^Wrote (.*)", report, re.M))


def measure(sources: Path, varied: Sequence[str], arguments: Sequence[str]) -> str:
    with tempfile.TemporaryDirectory() as work:
        start = ["cmake", "-S", str(sources), "-GNinja", "-DCMAKE_BUILD_TYPE=Release", *arguments]
        configure = run([*start, "-B", f"{work}/plain"], sources)
        run([*start, "-B", f"{work}/traced", "--trace-format=json-v1", f"--trace-redirect={work}/trace"], sources)
        imported = run(
            [sys.executable, "-m", "buildpy", "import", f"{work}/plain", *(f"--vary={e}" for e in varied)], sources
        )
        ours, theirs = lines_written(imported.output, sources), lines_that_ran(Path(work, "trace"), sources)
    tried = 1 + imported.output.count("] Trying ")
    return (
        f"{sources.name}: {ours:,} lines for CMake's {theirs:,} ({ours / theirs:.2f}); {tried} configurations, each "
        f"{imported.cpu / tried / configure.cpu:.1f} times a configure's {configure.cpu:.0f} CPU seconds\n"
        + "".join(re.findall(r"^(?:Compared|The builds).*\n", imported.output, re.M))
    )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path)
    parser.add_argument("--vary", action="append", default=[])
    parser.add_argument("arguments", nargs="*")
    args = parser.parse_intermixed_args()
    print(measure(args.sources.resolve(), args.vary, args.arguments), end="")
