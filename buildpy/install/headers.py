"""Finds the headers to install: those below a folder, and all that they include."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from buildpy.builddir import files
from buildpy.builddir.install import File, Install, Part, Usage
from buildpy.builddir.layout import STATE, is_inside
from buildpy.errors import UserError
from buildpy.install.packages import closure
from buildpy.toolchains.file_kinds import is_header
from buildpy.toolchains.include_lines import INCLUDE, always_included

_NOT_FOR_USERS = (".in", ".j2", ".md", ".txt", ".yaml", "~")


def of_parts(stored: Install, names: Sequence[str], root: str) -> dict[File, Part]:
    """The headers that go with some targets, each with a part that it belongs to. `root` is the prefix."""
    parts, wanted, found = stored.parts, set(names), dict[File, Part]()
    libraries = [name for name in names if parts[name].description.is_linked_by_users]
    included = set(closure(stored, libraries, lambda part: part.public_deps))
    generated = {file.destination: file.source for name in included for file in parts[name].may_be_included}
    header_dirs: dict[tuple[str, str, tuple[str, ...], int | None], Part] = {}
    for name in closure(stored, names, lambda part: part.deps):
        part = parts[name]
        if (name in wanted and not part.description.generates) or name in included:
            # Of those that a recipe lists, it has chosen all.
            forced = part.usage.force_includes if part.usage else ()
            unlisted = [each for each in part.headers if part.description.generates or each.destination in forced]
            own = (*part.headers, *with_included(unlisted, part.headers_to, generated))
            found |= {replace(file, mode=part.headers_mode): part for file in own}
            header_dirs |= {(top, part.headers_to, part.left_out, part.headers_mode): part for top in part.header_dirs}
    for (top, to, left_out, mode), part in header_dirs.items():
        found |= {replace(file, mode=mode): part for file in below(top, to, root, set(left_out), generated)}
    return found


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
            is_outside = file.source in left_out or os.path.relpath(file.destination, to).startswith("../")
            if not is_outside and file.destination not in seen:
                seen.add(file.destination)
                todo.append(file)


def check(stored: Install, names: Sequence[str], root: str) -> None:
    """Refuse a header that includes a file of the project which its users would not find, with every component."""
    every = [name for name, part in stored.parts.items() if part.component]
    own = of_parts(stored, names, root)
    others = own if every == names else of_parts(stored, every, root)
    there = {each.destination for each in (*others, *(file for name in every for file in stored.parts[name].files))}
    folders = {it for part in stored.parts.values() for it in (part.headers_to, *(part.usage or Usage()).include_dirs)}
    for header, part in own.items():
        text = files.read(header.source) if os.path.isfile(header.source) else b""
        for name in (it for it in map(os.fsdecode, always_included(text)) if not os.path.isabs(it)):
            tried = (os.path.normpath(f"{each}/{name}") for each in (os.path.dirname(header.destination), *folders))
            if there.isdisjoint(tried):
                places = (f"{each}/{name}" for each in (os.path.dirname(header.source), *part.searched))
                for path in map(os.path.normpath, filter(os.path.isfile, places)):
                    hint = (
                        f"install {path} too, by `headers`, a public include folder or a public dep; "
                        "or leave this header out with `exclude`"
                    )
                    raise UserError(f"{header.source} includes {name}, which would not be installed", hint=hint)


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
