"""Decides whether the order in which a target's sources are linked can change the program."""

import os
from functools import cache

from buildpy.builddir import files
from buildpy.builddir.batches import Role
from buildpy.cmake_import.cmake.file_api import Model, real_sources
from buildpy.unity import roles

_ALWAYS_KEPT = 8  # sources; so short a list costs nothing to keep


def kept(model: Model, target: str) -> list[str]:
    """The target's own sources in CMake's order; or none, if it has many and no two may run code before main."""
    paths = [
        each for path in model.sources_of(target) for each in real_sources(path) if (target, each) in model.commands
    ]
    paths = [path for path in dict.fromkeys(paths) if not model.is_generated(path)]
    if len(paths) <= _ALWAYS_KEPT:
        return paths
    ordered = filter(may_depend_on_order, paths)
    return paths if next(ordered, "") and next(ordered, "") else []


@cache
def may_depend_on_order(path: str) -> bool:
    text = files.read(path).decode("latin-1") if os.path.isfile(path) else ""
    return roles.guess(text, is_c=path.endswith(".c")) is not Role.PLAIN
