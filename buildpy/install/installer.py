"""Copies built files, with the libraries and headers that they need, into an install prefix."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence

from buildpy.binaries import dynamic_section
from buildpy.builddir import files, install
from buildpy.builddir.install import File, Install
from buildpy.builddir.layout import STATE, Layout, is_inside
from buildpy.errors import UserError, some, suggest
from buildpy.install.packages import closure, package_files
from buildpy.toolchains.file_kinds import is_header

_NOT_FOR_USERS = (".in", ".j2", ".md", ".txt", ".yaml", "~")


def load(layout: Layout) -> Install:
    return files.load(layout.state(install.NAME), Install)


def chosen(stored: Install, components: Sequence[str]) -> list[str]:
    """The names of the targets in `components`; with none, of all that are installed."""
    known = {part.component for part in stored.parts.values() if part.component}
    if not known:
        hint = "write `install: true` on a target; `buildpy plan` says which are skipped"
        raise UserError("there is nothing to install", hint=hint)
    for component in components:
        if component not in known:
            raise UserError(f"no built target is in the component '{component}'", hint=suggest(component, known))
    return [name for name, part in stored.parts.items() if part.component in (components or known)]


def install_into(prefix: str, layout: Layout, stored: Install, names: list[str]) -> Iterator[tuple[str, bool]]:
    """Yields each path, and whether it had to be written. Nothing is written unless all of it can be."""
    root = os.path.realpath(prefix)
    if is_inside(layout.out, root) and os.path.relpath(layout.out, root).split("/")[0] in (
        ".",
        "bin",
        "lib",
        "include",
    ):
        raise UserError(f"installing into {prefix} would write into the build folder", hint="name another --prefix")
    copies = _by_destination(layout, list(_files(stored, names, root)))
    texts = _packages(stored, names, root)
    if missing := [file.source for file in copies.values() if not file.link and not os.path.isfile(file.source)]:
        raise UserError(f"{some(missing, 3)} has not been built", hint="run `ninja`, or leave out --no-build")
    for destination in (*copies, *texts):
        _check(root, destination)
    in_sources = {os.path.dirname(path) for part in stored.parts.values() for path in part.vendored}
    with tempfile.TemporaryDirectory() as work:
        for destination, file in copies.items():
            found = dynamic_section.read(file.source) if in_sources and not file.link else None
            if found and not in_sources.isdisjoint(found.run_paths):
                file = File(destination, shutil.copy(file.source, f"{work}/binary"))
                dynamic_section.drop_run_paths(file.source, in_sources)
            yield os.path.join(prefix, destination), _put(f"{root}/{destination}", file)
        for destination, text in texts.items():
            files.write(f"{work}/text", os.fsencode(text))
            yield os.path.join(prefix, destination), _put(f"{root}/{destination}", File(destination, f"{work}/text"))


def destinations(stored: Install) -> set[str]:
    """Where every component's files are installed, leaving out the CMake and pkg-config files."""
    names = [name for name, part in stored.parts.items() if part.component]
    return {file.destination for file in _files(stored, names, "")}


def wheel_files(stored: Install, layout: Layout) -> dict[str, str]:
    """The path of each file of the targets that have `module` or `to`, by its name in a wheel."""
    found = [module.file for module in stored.modules.values()]
    modules = {module.target for module in stored.modules.values()}
    for part in (stored.parts[name] for name in stored.in_wheel if name not in modules):
        found += part.files
        if part.products:
            # A wheel holds no links, so a library has the one name by which it is loaded.
            loaded = part.products[1 if len(part.products) > 2 else 0]
            found.append(File(loaded.destination, part.products[0].source))
        else:
            found += [
                *part.headers,
                *(file for top in part.header_dirs for file in _headers_in(top, part.headers_to, "")),
            ]
    return {name: file.source for name, file in _by_destination(layout, found).items()}


def _files(stored: Install, names: list[str], root: str) -> Iterator[File]:
    parts, wanted = stored.parts, set(names)
    libraries = [name for name in names if parts[name].description.is_linked_by_users]
    linked = set(closure(stored, libraries, lambda part: part.user_deps))
    included = set(closure(stored, libraries, lambda part: part.public_deps))
    header_dirs: dict[tuple[str, str], None] = {}
    for name in closure(stored, names, lambda part: part.deps):
        part = parts[name]
        yield from part.needed_to_run
        yield from _with_needed_libraries(part.vendored)
        if name in wanted:
            yield from part.files
        if name in wanted or name in linked:
            yield from (*part.products, *part.needed_to_link)
        elif part.description.is_shared_library:
            yield from part.products[: max(len(part.products) - 1, 1)]  # only a link needs the name with no version
        if (name in wanted and not part.description.generates) or name in included:
            yield from part.headers
            header_dirs |= dict.fromkeys((top, part.headers_to) for top in part.header_dirs)
    for top, to in header_dirs:
        yield from _headers_in(top, to, root)


def _headers_in(top: str, to: str, root: str) -> Iterator[File]:
    if not os.path.isdir(os.path.dirname(top)):
        raise UserError(f"the headers in {top} are gone", hint="install where the sources are")
    # Take every file of a folder named include. Any other may be a whole source tree, so take only its headers.
    is_dedicated = os.path.basename(top) == "include"
    for folder, below, found in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        below[:] = sorted(name for name in below if _holds_sources(os.path.join(real, name), root))
        for path in (os.path.join(folder, name) for name in sorted(found) if name[0] != "."):
            if is_header(path) or (is_dedicated and not path.endswith(_NOT_FOR_USERS)):
                yield File(os.path.normpath(f"{to}/{os.path.relpath(path, top)}"), path)


def _with_needed_libraries(libraries: Sequence[str]) -> Iterator[File]:
    """Prebuilt libraries under their link name and SONAME, with the libraries beside them that they load."""
    todo, seen = list(libraries), set(libraries)
    while todo:
        path = todo.pop()
        if not os.path.isfile(path):
            raise UserError(f"{path} is gone", hint="install where the sources are")
        (folder, name), found = os.path.split(path), dynamic_section.read(path)
        loaded = os.path.basename(found.soname) if found and found.soname else name
        yield File(f"lib/{loaded}", os.path.realpath(path))
        if loaded != name:
            yield File(f"lib/{name}", link=loaded)
        beside = {f"{folder}/{needed}" for needed in found.needed} - seen if found else set()
        todo += filter(os.path.isfile, sorted(beside))
        seen |= beside


def _holds_sources(folder: str, root: str) -> bool:
    """Whether to look for headers in a folder: it is not hidden, a build folder, the prefix, or a link to a parent."""
    real = os.path.realpath(folder)
    leads_up = is_inside(os.path.dirname(folder), real)
    return not (os.path.basename(folder)[0] == "." or real == root or leads_up or os.path.isdir(f"{folder}/{STATE}"))


def _by_destination(layout: Layout, found: list[File]) -> dict[str, File]:
    copies: dict[str, File] = {}
    for each in found:
        file = File(each.destination, each.source and os.path.join(layout.out, each.source), each.link)
        other = copies.setdefault(file.destination, file)
        if other != file:
            cause = f"{other.source or other.link} and {file.source or file.link} would both be {file.destination}"
            raise UserError(cause, hint="rename one, or choose among them with `headers`")
    return copies


def _packages(stored: Install, names: list[str], root: str) -> dict[str, str]:
    """The CMake and pkg-config files. They also cover the components that were installed there earlier."""
    parts, wanted, texts = stored.parts, set(names), dict[str, str]()
    for project in dict.fromkeys(parts[name].project for name in names if parts[name].description.is_linked_by_users):
        members = [
            name
            for name, part in parts.items()
            if part.project == project
            and part.is_in_package
            and (name in wanted or _is_there(stored, project, name, root))
        ]
        texts |= package_files(stored, project, members)
    return texts


def _is_there(stored: Install, project: str, name: str, root: str) -> bool:
    part = stored.parts[name]
    mark = f"lib/pkgconfig/{project}-{name}.pc" if part.is_linked else part.products[0].destination
    return os.path.exists(f"{root}/{mark}")


def _check(root: str, destination: str) -> None:
    path = os.path.join(root, destination)
    folder = os.path.realpath(os.path.dirname(path))
    if not is_inside(folder, root):
        hint = "remove the symbolic link, or name another --prefix"
        raise UserError(f"{path} leads outside the prefix, to {folder}", hint=hint)
    if os.path.isdir(path) and not os.path.islink(path):
        raise UserError(f"{path} is a folder", hint="remove it")
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK):
        raise UserError(f"cannot write into {folder}", hint="name another --prefix, or set DESTDIR")


def _put(path: str, file: File) -> bool:
    """Install one file if it differs.

    It is renamed into place, so a running program keeps its file and an old link is not followed.
    """
    mode = 0o755 if file.link or os.stat(file.source).st_mode & 0o100 else 0o644
    if os.path.islink(path):
        if os.readlink(path) == file.link:
            return False
    elif not file.link and os.path.isfile(path) and os.stat(path).st_mode & 0o777 == mode:
        filecmp.clear_cache()
        if filecmp.cmp(file.source, path, shallow=False):
            return False  # its time stays, so its users do not rebuild
    before = os.umask(0o022)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    finally:
        os.umask(before)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path), prefix=".") as work:
        if file.link:
            os.symlink(file.link, f"{work}/new")
        else:
            os.chmod(shutil.copyfile(file.source, f"{work}/new"), mode)
        os.replace(f"{work}/new", path)
    return True
