"""Refuses a module that needs a symbol which neither its libraries nor Python define.

A linker lets that pass in a module, as it cannot know what Python will bring.
"""

import ctypes
import os
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from buildpy.binaries import dynamic_section, loader
from buildpy.binaries.demangle import all_readable, base_name
from buildpy.errors import Problems, UserError, count

if TYPE_CHECKING:
    from buildpy.builddir.folder import Folder

_MAX_SHOWN = 5
_is_preloaded = re.compile(r"__(\w{1,3}san|sanitizer)_").match  # a sanitizer's runtime may come with the program


def check(path: str, build_dir: str) -> None:
    """`path` is spelled as in commands."""
    folder = cache(lambda: _open(build_dir))

    def linked_as(name: str) -> str | None:
        """A library that this machine has only as a stub, such as the GPU driver's."""
        inputs = (each for each in folder().graph().steps[path].inputs if ".so" in each)
        return next((it for it in inputs if (read := dynamic_section.read(it)) and read.soname == name), None)

    found, binary = loader.libraries(os.path.abspath(path), linked_as), dynamic_section.read(path)
    if not binary or not all(map(found.get, binary.needed)):
        return  # the missing library may define anything
    here = os.path.realpath(path).rpartition("/lib/")[0] + "/"
    own = [path, *(each for each in found.values() if each and os.path.realpath(each).startswith(here))]
    needed = {each.name for file in own for each in dynamic_section.symbols(file) if each.is_needed}
    needed = {each for each in needed if not hasattr(ctypes.pythonapi, each) and not _is_preloaded(each)}
    if missing := sorted(loader.not_defined_by(needed, [path, *found.values()])):
        step, problems = folder().graph().steps[path], Problems()
        if not any("--unresolved-symbols=ignore" in each for each in step.args):
            for error in _errors(folder(), step.output.owner, missing):
                problems.add(error)
            problems.check()


def _open(build_dir: str) -> "Folder":
    from buildpy.builddir.folder import Folder

    return Folder(build_dir)


def _errors(folder: "Folder", target: str, missing: list[str]) -> Iterator[UserError]:
    plan, names = folder.plan(), folder.graph().reach([target])
    names += [name for each in names if each in plan.targets for name in plan.targets[each].skipped_deps]
    dropped = {}
    for each in (each for name in names if name in plan.targets for each in plan.targets[name].dropped):
        if os.path.isfile(path := os.path.join(folder.root, each.path)):
            with open(path, errors="replace") as file:
                dropped[each.path] = each, set(re.findall(r"\w+", file.read()))
    for name in all_readable(missing[:_MAX_SHOWN]):
        cause = f"the module '{target}' could not be imported, as nothing defines '{name[:600]}'"
        word = base_name(name)
        likely = [(each, words) for each, words in dropped.values() if word in words]
        # Of a template's instances, the one that shares most words with the symbol.
        likely.sort(key=lambda pair: -len(pair[1].intersection(re.findall(r"\w+", name))))
        if likely:
            source = likely[0][0]
            hint = f"try {source.hint}; or leave out its use" if source.hint else "leave out its use too"
            yield UserError(f"{cause}. It is named in {source.path}, which is dropped: {source.reason}", hint=hint)
        else:
            yield UserError(cause, hint="add the source that defines it, or its library to `deps`")
    if missing[_MAX_SHOWN:]:
        yield UserError(f"it lacks {count(len(missing) - _MAX_SHOWN, 'more symbol')}")
