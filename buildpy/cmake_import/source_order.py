"""Decides whether the order in which a target's sources are linked can change the program."""

import os
from functools import cache

from buildpy.builddir import files
from buildpy.builddir.batches import Role
from buildpy.cmake_import.cmake.file_api import Model, real_sources
from buildpy.unity import roles

_ALWAYS_KEPT = 8  # sources; so short a list costs nothing to keep


def kept(model: Model, target: str) -> list[str]:
    """The target's own sources in the order to write them; or none, if any order will do."""
    paths = _sources(model, target)
    if not (fixed := _deciding_among(paths)):
        return []
    end = paths.index(fixed[-1]) + 1
    return [*paths[:end], *sorted(paths[end:])]  # a glob finds the rest in that order


def deciding(model: Model, target: str) -> list[str]:
    """The sources that must keep CMake's order: all of a few, or else those that may run code before main."""
    return _deciding_among(_sources(model, target))


def _deciding_among(paths: list[str]) -> list[str]:
    if len(paths) <= _ALWAYS_KEPT:
        return paths
    found = list(filter(may_depend_on_order, paths))
    return found if len(found) > 1 else []


def _sources(model: Model, target: str) -> list[str]:
    paths = (each for path in model.sources_of(target) for each in real_sources(path))
    return [path for path in dict.fromkeys(paths) if (target, path) in model.commands and not model.is_generated(path)]


@cache
def may_depend_on_order(path: str) -> bool:
    text = files.read(path).decode("latin-1") if os.path.isfile(path) else ""
    return roles.guess(text, is_c=path.endswith(".c")) is not Role.PLAIN
