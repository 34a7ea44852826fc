"""Finds the compilers' own include folders. A project's `features.h` hides one there, so <stdio.h> includes it."""

import os
import re
from collections.abc import Collection, Iterable, Mapping

from buildpy.builddir.layout import is_inside, relative
from buildpy.system import probe
from buildpy.toolchains.languages import CXX, GPU_LANGUAGES, C


def system_folders(tools: Mapping[str, list[str]], changed: Iterable[str], searched: Collection[str]) -> set[str]:
    """Empty unless a changed file in a `searched` folder hides one of their headers, as they take long to read.

    `tools` has each compiler's files, with the program first.
    """
    names = {relative(path, folder) for path in changed for folder in searched if is_inside(path, folder)}
    folders = {folder for role, tool in tools.items() if names for folder in _folders_of(role, tool)}
    return folders if any(os.path.isfile(f"{folder}/{name}") for folder in folders for name in names) else set()


def _folders_of(role: str, tool: list[str]) -> list[str]:
    if role in GPU_LANGUAGES:
        return [os.path.realpath(f"{path}/../../include") for path in tool]
    if role not in (C.name, CXX.name):
        return []
    command = [tool[0], "-E", "-v", "-x", "c" if role == C.name else "c++", os.devnull]
    [(_, output)] = probe.run_all([command], with_errors=True)
    listed = output.partition("<...> search starts here:")[2].partition("End of search list.")[0]
    return [os.path.realpath(folder) for folder in re.findall(r"(?m)^ (.+)", listed)]
