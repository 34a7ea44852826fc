"""Makes a large project look built, since compiling 10,000 sources three times would take hours.

The outputs are empty files. The manifest is untouched, and ninja itself writes its logs: it runs every edge, with a
shell that exits at once, and reads depfiles that list the headers which the compilers would report.
"""

import os
import re
import sys
import time
from functools import cache
from pathlib import Path

from benchmarks.measure import run
from benchmarks.project import Project
from benchmarks.tools import Build

_IDLE_SHELL = """#include <errno.h>
#include <string.h>
#include <unistd.h>
__attribute__((constructor)) static void leave() { if (!strcmp(program_invocation_short_name, "sh")) _exit(0); }
"""


@cache
def _system_headers(language: str) -> str:
    listing = run(["nvcc" if language == "cu" else "c++", "-x", language, "-M", os.devnull], Path.cwd()).output
    return " ".join(word for word in listing.split() if word.startswith("/") and word != os.devnull)


def pretend_built(build: Build, project: Project) -> None:
    headers = {os.path.basename(path): path for path in project.files if path.endswith(".h")}

    @cache
    def included(path: str) -> frozenset[str]:
        direct = [headers[name] for name in re.findall(r'#include "(.*)"', project.files[path])]
        return frozenset(direct).union(*map(included, direct))

    now = time.time_ns()
    for edge in build.edges():
        output = build.folder / edge["output"]
        if output.suffix in (".o", ".a") or f"-o {edge['output']}" in edge["command"]:
            output.parent.mkdir(parents=True, exist_ok=True)
            output.touch()
            os.utime(output, ns=(now, now))
        if output.suffix == ".o":
            source = os.path.relpath(build.folder / edge["file"], build.root)
            start = edge["file"].removesuffix(source)  # each tool spells paths in its own way
            own = " ".join(start + path for path in (source, *sorted(included(source))))
            system = _system_headers("cu" if source.endswith(".cu") else "c++")
            Path(f"{output}.d").write_text(f"{edge['output']}: {own} {system}\n")
    scratch = build.root.parent
    (scratch / "idle.cpp").write_text(_IDLE_SHELL)
    run(["c++", "-shared", "-fPIC", "-Wl,--as-needed", "idle.cpp", "-o", "idle.so"], scratch)
    run(["ninja"], build.folder, {"LD_PRELOAD": str(scratch / "idle.so")})
    if "no work to do" not in (said := build.ninja("-n", "-d", "explain").output):
        sys.exit(f"{build.folder} does not look built:\n{said[:2000]}")
