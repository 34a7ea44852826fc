"""Finds the environment variables that a project reads, and the values that are worth trying for each."""

import os
import re
from collections.abc import Collection
from itertools import chain

from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.options import ANY_VALUE, Axis
from buildpy.cmake_import.untried import own_code

MAX_TRIALS = 12
# These say where tools and packages are, or hold flags. buildpy finds and reads its own.
_OF_THE_MACHINE = re.compile(
    r"\w*(PATH|HOME|ROOT|DIR|PREFIX|FLAGS|CACHE)\w*|CC|CXX|(CUDA|HIP|ROCM|CMAKE|CPM|CONDA|VIRTUAL)\w*|USER|SHELL|TERM"
).fullmatch
_VARIABLE = re.compile(r"(?:^|\$)ENV\{(\w+)\}")


def places(model: Model) -> dict[str, str]:
    """Each variable that the project's code reads, with the first place where it does."""
    found: dict[str, str] = {}
    for place, command in own_code(model):
        for name in chain(*map(_VARIABLE.findall, command.args[command.name in ("set", "unset") :])):
            if name != "DESTDIR":
                found.setdefault(name, place)
    return found


def axes(model: Model, taken: Collection[str]) -> list[Axis]:
    """A variable is tried as it is, unset, with a value that nothing tests for, and with each that is tested for."""
    values: dict[str, list[str]] = {}
    for _, command in own_code(model):
        args = command.args
        if command.name in ("option", "message", "install") or "CACHE" in args:  # the cache has what it gave
            continue
        for at, arg in enumerate(args[command.name in ("set", "unset") :], command.name in ("set", "unset")):
            for name in _VARIABLE.findall(arg):
                found = values.setdefault(name, [os.environ.get(name, ""), "", ANY_VALUE])
                if args[at + 1 : at + 2] in (["STREQUAL"], ["EQUAL"]) and "$" not in args[at + 2]:
                    found.append(args[at + 2])
                elif command.name.endswith("if") and "$" in arg:
                    found.append("0")
    result, left = [], MAX_TRIALS
    for name, found in values.items():
        distinct = list(dict.fromkeys(found))
        is_free = name.isidentifier() and name.lower() not in map(str.lower, taken)
        if is_free and not _OF_THE_MACHINE(name) and (left := left - len(distinct) + 1) >= 0:
            result.append(Axis(name, distinct, is_of_environment=True))
    return result
