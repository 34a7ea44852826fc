"""Makes a large project look built, since compiling 10,000 sources three times would take hours.

The outputs are empty files. The manifest is untouched, and ninja itself writes its logs: it runs every edge, with a
shell that exits at once, and reads depfiles that list the headers which the compilers would report. For buildpy each
step also gets the watcher's log of a real step of its kind, with its own source, headers and include folders put in.
"""

import os
import re
import sys
import time
from functools import cache
from itertools import takewhile
from pathlib import Path

from benchmarks.measure import run
from benchmarks.project import Project
from benchmarks.tools import Build
from buildpy.staleness import facts, quick

_IDLE_SHELL = """#include <errno.h>
#include <string.h>
#include <unistd.h>
__attribute__((constructor)) static void leave() { if (!strcmp(program_invocation_short_name, "sh")) _exit(0); }
"""


@cache
def _system_headers(language: str) -> str:
    listing = run(["nvcc" if language == "cu" else "c++", "-x", language, "-M", os.devnull], Path.cwd()).output
    return " ".join(word for word in listing.split() if word.startswith("/") and word != os.devnull)


def _kind(edge: dict[str, str]) -> str:
    return os.path.splitext(edge["file" if edge["output"].endswith(".o") else "output"])[1]


def _log_of(build: Build, edge: dict[str, str]) -> Path | None:
    found = re.search(r"echo \. >> (\S+)$", edge["command"])
    return build.folder / found[1] if found else None


def _sample_logs(build: Build, edges: list[dict[str, str]]) -> dict[str, tuple[list[str], list[str]]]:
    """Builds one program. For each kind of step: its lines on the system, and what it missed in an include folder."""
    build.ninja(min(edge["output"] for edge in edges if edge["output"].startswith("bin/")))
    samples = {}
    for edge in edges:
        if (log := _log_of(build, edge)) and log.exists():
            lines, first = log.read_text().splitlines()[:-1], "".join(re.findall(r" -I(\S+)", edge["command"])[:1])
            system = [line for line in lines if line[0] in "vn" or line[2] == "/"]
            missed = [line.removeprefix(f"-\t{first}/") for line in lines if first and line.startswith(f"-\t{first}/")]
            samples[_kind(edge)] = system, [name for name in missed if not re.match(r"m\d+_", name)]
    return samples


@cache
def _opened(folder: Path, path: str) -> str:
    stamp = " ".join(map(str, quick.stamp(f"{folder}/{path}") or ()))
    return f"f\t{path}\t{stamp}\t{facts.digest(f'{folder}/{path}')}"


def _like(sample: tuple[list[str], list[str]], folder: Path, command: str, read: list[str]) -> str:
    (system, missed), searched = sample, re.findall(r" -I(\S+)", command)
    lines = [*system, *(_opened(folder, path) for path in read)]
    lines += [f"-\t{each}/{name}" for each in searched for name in missed]
    for path in read[1:]:
        above, name = os.path.split(path)
        before = [os.path.dirname(read[0]), *takewhile(above.__ne__, searched)]
        lines += [f"-\t{each}/{name}" for each in before]
    return "".join(f"{line}\n" for line in (*lines, "."))


def pretend_built(build: Build, project: Project) -> None:
    headers = {os.path.basename(path): path for path in project.files if path.endswith(".h")}

    @cache
    def included(path: str) -> frozenset[str]:
        direct = [headers[name] for name in re.findall(r'#include "(.*)"', project.files[path])]
        return frozenset(direct).union(*map(included, direct))

    edges, is_watched = build.edges(), (build.folder / ".buildpy/watcher.so").exists()
    samples = _sample_logs(build, edges) if is_watched else {}
    now = time.time_ns()
    for edge in edges:
        output, log, read = build.folder / edge["output"], _log_of(build, edge), []
        if output.suffix in (".o", ".a") or f"-o {edge['output']}" in edge["command"]:
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_bytes(b"")
            os.utime(output, ns=(now, now))
        if output.suffix == ".o":
            source = os.path.relpath(build.folder / edge["file"], build.root)
            start = edge["file"].removesuffix(source)  # each tool spells paths in its own way
            read = [start + path for path in (source, *sorted(included(source)))]
            system = _system_headers("cu" if source.endswith(".cu") else "c++")
            Path(f"{output}.d").write_text(f"{edge['output']}: {' '.join(read)} {system}\n")
        if log:
            log.write_text(_like(samples[_kind(edge)], build.folder, edge["command"], read))
    scratch = build.root.parent
    (scratch / "idle.cpp").write_text(_IDLE_SHELL)
    run(["c++", "-shared", "-fPIC", "-Wl,--as-needed", "idle.cpp", "-o", "idle.so"], scratch)
    manifest = ".buildpy/unchecked.ninja" if is_watched else "build.ninja"
    run(["ninja", "-f", manifest], build.folder, {"LD_PRELOAD": str(scratch / "idle.so")})
    build.ninja("build.ninja")
    if "no work to do" not in (said := build.ninja("-f", manifest, "-n", "-d", "explain").output):
        sys.exit(f"{build.folder} does not look built:\n{said[:2000]}")
