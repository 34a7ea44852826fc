"""Detects ccache and sccache, and wraps their compiles in templates/cached.sh, which keeps their hits right."""

import os
import re
from collections.abc import Sequence

from buildpy.builddir import files
from buildpy.builddir.paths import Paths
from buildpy.own_paths import TEMPLATES
from buildpy.staleness import scripts, tracked
from buildpy.staleness.disk import Disk

CCACHE, SCCACHE = "ccache", "sccache"
_SCRIPT = "cached.sh"


def wrapper_args(paths: Paths, role: str, preprocess: str, assembler: str, launcher: Sequence[str]) -> list[str]:
    """The arguments that run templates/cached.sh. They go before the launcher."""
    compiler_files = paths.state(f"tools/{role}")
    return ["/bin/sh", paths.state(f"tools/{_SCRIPT}"), compiler_files, preprocess, assembler, str(len(launcher))]


def support_files(paths: Paths, role: str, programs: Sequence[str], variables: Sequence[str]) -> dict[str, bytes]:
    """The script, and a list of the compiler's files and variables for it, in the format of the watcher's log."""
    disk, folder = Disk(paths.layout), paths.layout.state("tools")
    lines = [
        *(f"f\t/dev/null\t\t{disk.contents(paths(path))}\n" for path in programs),
        *(f"v\t{each}\n" for each in variables),
    ]
    return {f"{folder}/{_SCRIPT}": files.read(f"{TEMPLATES}/{_SCRIPT}"), f"{folder}/{role}": "".join(lines).encode()}


def caches_in(words: Sequence[str]) -> set[str]:
    """The caches that a command goes through. `words` are a launcher and a compiler, such as `env X=1 ccache c++`."""
    return {name for word in words for name in _behind(word)}


def _behind(word: str) -> set[str]:
    """The caches behind one word: the program itself, a link with a compiler's name, or a script that starts one."""
    path = None if "=" in word or word.startswith("-") else tracked.which(word)
    if not path:
        return set()
    if names := {os.path.basename(path), os.path.basename(os.path.realpath(path))} & {CCACHE, SCCACHE}:
        return names
    return set(re.findall(r"^[^#\n]*?\b(s?ccache)\b(?![/.])", os.fsdecode(scripts.text_of(path)), re.M))
