"""Finds the headers to install: those below a folder, and all that they include."""

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cache, partial

from msgspec.structs import replace

from buildpy.builddir import files
from buildpy.builddir.folder import Folder
from buildpy.builddir.install import File, Install, Part, Usage
from buildpy.builddir.layout import STATE, is_inside, is_vendored
from buildpy.errors import UserError
from buildpy.install.packages import closure
from buildpy.install.prefix import written_into
from buildpy.system import probe
from buildpy.toolchains.direct import Direct
from buildpy.toolchains.file_kinds import is_header
from buildpy.toolchains.include_lines import COMPUTED_INCLUDE, INCLUDE, always_included
from buildpy.toolchains.languages import CXX, C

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
    copies = set[str]()  # that an earlier install has left here
    for folder, inner, found in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        inner[:] = sorted(name for name in inner if _holds_sources(os.path.join(real, name), root))
        copies.update(written_into(real))
        for path in (os.path.join(folder, it) for it in sorted(found) if it[0] != "." and f"{real}/{it}" not in copies):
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


def check(own: Mapping[File, Part], stored: Install, names: Sequence[str], root: str, folder: Folder) -> None:
    """Refuse a header that includes a file of the project which its users would not find, with every component.

    `own` are the headers of the targets in `names`.
    """
    every = [name for name, part in stored.parts.items() if part.component]
    others = own if every == names else of_parts(stored, every, root)
    installed = [*others, *(file for name in every for file in stored.parts[name].files)]
    there, copied = {each.destination for each in installed}, {each.source for each in installed}
    folders = {it for part in stored.parts.values() for it in (part.headers_to, *(part.usage or Usage()).include_dirs)}
    for header, part in own.items():
        text = files.read(header.source) if os.path.isfile(header.source) else b""
        always = (
            set(always_included(text)) if (left := _left_behind(header, text, part.searched, folders, there)) else ()
        )
        read = cache(partial(_read_for_a_user, header, part, stored, folder))
        needed = [(name, path) for name, path in left.items() if os.fsencode(name) in always or path in read()]
        if COMPUTED_INCLUDE.search(text):  # only a compiler knows what a macro names
            unknown = (path for path in sorted(read() - copied) if not any(is_inside(path, it) for it in folders))
            out = folder.layout.out
            needed += [(it, it) for it in unknown if is_inside(it, out) or is_vendored(it, folder.root, folder.layout)]
        for name, path in needed:
            hint = (
                f"install {path} too, by `headers`, a public include folder or a public dep; "
                "or leave this header out with `exclude`"
            )
            raise UserError(f"{header.source} includes {name}, which would not be installed", hint=hint)


def _left_behind(
    header: File, text: bytes, searched: Sequence[str], folders: Collection[str], there: Set[str]
) -> dict[str, str]:
    """The project's files that it names and that a user's `folders` would lack, each by that name."""
    found, of_others = {}, [each for each in (*folders, "/usr/include") if each[0] == "/"]
    for name in (os.fsdecode(quoted or angled) for quoted, angled in INCLUDE.findall(text)):
        tried = (os.path.normpath(f"{each}/{name}") for each in (os.path.dirname(header.destination), *folders))
        if not os.path.isabs(name) and there.isdisjoint(tried):
            places = (os.path.normpath(f"{each}/{name}") for each in (os.path.dirname(header.source), *searched))
            path = next(filter(os.path.isfile, places), "")
            if path and not any(os.path.isfile(f"{each}/{name}") for each in of_others):
                found[name] = path
    return found


def _read_for_a_user(header: File, part: Part, stored: Install, folder: Folder) -> set[str]:
    """The files that the project's compilers read for it, with the package's macros."""
    graph, start = folder.graph(), folder.layout.ninja_dir
    language = next((each for each in (CXX, C) if each.name in graph.tools), None)
    public = [part, *(stored.parts[name] for name in closure(stored, part.public_deps, lambda it: it.public_deps))]
    flags = [f"-D{define}" for each in public if each.usage for define in each.usage.defines]
    flags += (f"-I{each}" for each in part.searched)
    command = [*(graph.tools[language.name].command if language else ["c++"]), "-M", "-MG", "-H", *flags]
    (found,) = probe.run_all(
        [[*command, "-x", "c" if language is C else "c++", header.source]], cwd=start, with_errors=True
    )
    read = re.findall(r"(?m)^\.+ (/.*)", found[1])
    for role, each in {each.role: each for each in graph.compiles.values() if each.flags.archs}.items():
        own = [word for word in each.flags.args if not word.startswith("-D")]
        with suppress(subprocess.CalledProcessError):  # it may be for the other vendor
            passes, _ = Direct([*graph.tools[role].command, *own, *flags], role, None, start).preprocess(header.source)
            read += re.findall(r'(?m)^# 1 "(.*)" 1', "\n".join(passes))
    return {os.path.normpath(os.path.join(start, each)) for each in read}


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
