"""Finds the headers to install: those below a folder, and all that they include."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from buildpy.builddir import files
from buildpy.builddir.install import File
from buildpy.builddir.layout import STATE, is_inside
from buildpy.errors import UserError
from buildpy.toolchains.file_kinds import is_header
from buildpy.toolchains.include_lines import INCLUDE, always_included

_NOT_FOR_USERS = (".in", ".j2", ".md", ".txt", ".yaml", "~")


def below(top: str, to: str, root: str, left_out: Collection[str], generated: Mapping[str, str]) -> Iterator[File]:
    """`root` is the prefix. `generated` has the outputs of commands, by the names that would include them."""
    if not os.path.isdir(os.path.dirname(top)):
        raise UserError(f"the headers in {top} are gone", hint="install where the sources are")
    # Take every file of a folder named include. Any other may be a whole source tree, so take only its headers.
    is_dedicated, taken = os.path.basename(top) == "include", []
    for folder, inner, found in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        inner[:] = sorted(name for name in inner if _holds_sources(os.path.join(real, name), root))
        for path in (os.path.join(folder, name) for name in sorted(found) if name[0] != "."):
            if path not in left_out and (not path.endswith(_NOT_FOR_USERS) if is_dedicated else _is_a_header(path)):
                taken.append(File(os.path.normpath(f"{to}/{os.path.relpath(path, top)}"), path))
    return with_included(taken, to, generated, top, left_out)


def with_included(
    headers: Iterable[File], to: str, generated: Mapping[str, str], top: str = "", left_out: Collection[str] = ()
) -> Iterator[File]:
    """With what they include, whatever that is called. It is sought beside them, below `top`, and in `generated`."""
    todo = list(headers)
    seen = {each.destination for each in todo}
    for header in todo:  # the loop appends to this list
        yield header
        text = files.read(header.source) if os.path.isfile(header.source) else b""
        for spelled in (quoted or angled for quoted, angled in INCLUDE.findall(text)):
            name = os.fsdecode(spelled)
            places = [tuple(os.path.join(os.path.dirname(it), name) for it in (header.destination, header.source))]
            places += [(f"{to}/{name}", source) for source in (top and f"{top}/{name}", generated.get(name, ""))]
            found = (File(os.path.normpath(at), os.path.normpath(it)) for at, it in places if os.path.isfile(it))
            if os.path.isabs(name) or not (file := next(found, None)):
                continue
            if file.source in left_out or os.path.relpath(file.destination, to).startswith("../"):
                if spelled in always_included(text):
                    way = "narrow `exclude`" if file.source in left_out else "move that file into the include folder"
                    hint = f"{way}, or leave the header out with `exclude`"
                    raise UserError(f"{header.source} includes {name}, which would not be installed", hint=hint)
            elif file.destination not in seen:
                seen.add(file.destination)
                todo.append(file)


def _is_a_header(path: str) -> bool:
    """One with no extension, such as Eigen/Core, shows it by its guard."""
    if "." in os.path.basename(path) or not os.path.isfile(path):
        return is_header(path)
    with open(path, "rb") as file:
        start = file.read(1 << 14)
    return b"\0" not in start and bool(re.search(rb"(?m)^#\s*(pragma once|ifndef \w+\s+#\s*define)", start))


def _holds_sources(folder: str, root: str) -> bool:
    """Whether to look for headers in a folder: it is not hidden, a build folder, the prefix, or a link to a parent."""
    real = os.path.realpath(folder)
    leads_up = is_inside(os.path.dirname(folder), real)
    return not (os.path.basename(folder)[0] == "." or real == root or leads_up or os.path.isdir(f"{folder}/{STATE}"))
