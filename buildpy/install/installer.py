"""Copies built files, with the libraries and headers that they need, into an install prefix."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from buildpy.binaries import dynamic_section, loader
from buildpy.builddir import files, install, owned
from buildpy.builddir.folder import Folder
from buildpy.builddir.install import File, Install, InstallFolders, Part, Usage
from buildpy.builddir.layout import Layout, is_inside, is_vendored
from buildpy.errors import UserError, some, suggest
from buildpy.install import clashing, headers
from buildpy.install.own_files import with_moved_folders
from buildpy.install.packages import closure, package_files, pkg_config_path
from buildpy.install.prefix import Prefix
from buildpy.kinds import Product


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


def install_into(
    prefix: str, staging: str, folder: Folder, stored: Install, names: list[str]
) -> Iterator[tuple[str, bool]]:
    """Yields each path, and whether it had to be written. Nothing is written unless all of it can be."""
    root, layout = os.path.realpath(staging + prefix), folder.layout
    own_headers = headers.of_parts(stored, names, root)
    copies = _by_destination(layout, [*_files(stored, names), *own_headers])
    tops = {".", "bin", "lib", "include", *(destination.split("/")[0] for destination in copies)}
    if is_inside(layout.out, root) and os.path.relpath(layout.out, root).split("/")[0] in tops:
        raise UserError(
            f"installing into {staging}{prefix} would write into the build folder", hint="name another --prefix"
        )
    if missing := [file.source for file in copies.values() if not file.link and not os.path.isfile(file.source)]:
        raise UserError(f"{some(missing, 3)} has not been built", hint="run `ninja`, or leave out --no-build")
    for archive in (file.source for file in copies.values() if file.source.endswith(".a") and _is_thin(file.source)):
        raise UserError(
            f"{archive} is a thin archive, which holds only its members' paths", hint="make it without ar's T"
        )
    _complete_for_loading(stored, names, copies, layout)
    headers.check(own_headers, stored, names, root, folder)
    texts = _packages(stored, names, root, copies, folder)
    if stored.folders.moved:
        own = (it for it in copies.values() if re.search(r"(^|/)pkgconfig/[^/]+\.pc$|\.cmake$", it.destination))
        texts |= with_moved_folders(
            {it: os.fsdecode(files.read(it.source)) for it in own if not it.link}, stored.folders
        )
    in_sources = {os.path.dirname(path) for part in stored.parts.values() for path in part.vendored}
    with owned.scratch() as work:
        for number, (destination, file) in enumerate(copies.items()):
            found = dynamic_section.read(file.source) if in_sources and not file.link else None
            if found and not in_sources.isdisjoint(found.run_paths):
                copies[destination] = replace(file, source=shutil.copy(file.source, f"{work}/{number}"))
                dynamic_section.drop_run_paths(copies[destination].source, in_sources)
        for destination, text in texts.items():
            files.write(f"{work}/{destination}", os.fsencode(text))
            copies[destination] = File(destination, f"{work}/{destination}")
        if os.path.realpath(prefix) != os.path.realpath(folder.settings.prefix):
            _refuse_other_prefix(copies.values(), stored.in_prefix, prefix)
        empty = [each for name in names for each in stored.parts[name].folders]
        for destination, written in Prefix(root, folder, staging, stored.folders.outside).put(copies.values(), empty):
            yield staging + os.path.join(prefix, destination), written


def _complete_for_loading(stored: Install, names: Sequence[str], copies: dict[str, File], layout: Layout) -> None:
    """Only once a command has made a shared library is it known by which name programs load it."""
    for name in closure(stored, names, lambda part: part.deps):
        for file in stored.parts[name].needed_to_run:
            path = os.path.join(layout.out, file.source)
            if (found := dynamic_section.read(path)) and not found.soname:
                cause = f"{file.source} has no SONAME, so an installed program would look for it in the build folder"
                raise UserError(cause, hint=f"have its command link it with -Wl,-soname,{os.path.basename(path)}")
            for each in _with_needed_libraries([path], os.path.dirname(file.destination), InstallFolders()):
                copies.setdefault(each.destination, each)


def _refuse_other_prefix(copies: Iterable[File], paths: Sequence[str], prefix: str) -> None:
    for file in (each for each in copies if paths and not each.link):
        data = files.read(file.source)
        for path in (each for each in paths if os.fsencode(each) in data):
            hint = f"configure with --prefix {prefix}; or stage it with DESTDIR"
            raise UserError(
                f"{file.destination} holds {path}, from `installed()`, and that is not in {prefix}", hint=hint
            )


def _is_thin(archive: str) -> bool:
    with open(archive, "rb") as file:
        return file.read(7) == b"!<thin>"


def destinations(stored: Install) -> dict[str, File]:
    """Every component's files, by where they are installed. The package files that buildpy writes are left out."""
    names = [name for name, part in stored.parts.items() if part.component]
    return {file.destination: file for file in (*_files(stored, names), *headers.of_parts(stored, names, ""))}


def wheel_files(stored: Install, layout: Layout) -> dict[str, File]:
    """The files of the targets that have `module` or `to`, by their names in a wheel."""
    found = [module.file for module in stored.modules.values()]
    modules = {module.target for module in stored.modules.values()}
    for name, part in ((name, stored.parts[name]) for name in stored.in_wheel if name in stored.parts):
        if part.folders:
            raise UserError(f"a wheel cannot hold the empty folder {part.folders[0]}", hint="put a file into it")
        found += part.files
        if name in modules:
            continue
        if part.products:
            # A wheel holds no links, so a library has the one name by which it is loaded.
            loaded = part.products[1 if len(part.products) > 2 else 0]
            found.append(replace(part.products[0], destination=loaded.destination))
        else:
            found += [
                *part.headers,
                *(
                    file
                    for top in part.header_dirs
                    for file in headers.below(top, part.headers_to, "", part.left_out, {})
                ),
            ]
    copies = _by_destination(layout, found)
    return {name: _behind_links(file, copies) for name, file in copies.items()}


def _behind_links(link: File, copies: dict[str, File]) -> File:
    """A wheel holds no links, so each becomes a copy."""
    file, seen = link, set()
    while file.link:
        name = os.path.normpath(os.path.join(os.path.dirname(file.destination), file.link))
        if name not in copies or name in seen:
            cause = f"a wheel cannot hold the link {link.destination}, as it leads to no file that a target puts there"
            raise UserError(cause, hint="take it out of `links`")
        seen.add(name)
        file = copies[name]
    return file


def _files(stored: Install, names: list[str]) -> Iterator[File]:
    """All but the headers."""
    parts, wanted = stored.parts, set(names)
    libraries = [name for name in names if parts[name].description.is_linked_by_users]
    linked = set(closure(stored, libraries, lambda part: part.user_deps))
    for name in closure(stored, names, lambda part: part.deps):
        part = parts[name]
        yield from part.needed_to_run
        yield from _with_needed_libraries(part.vendored, "lib", stored.folders)
        if name in wanted:
            yield from part.files
        if name in wanted or name in linked:
            yield from (*part.products, *part.needed_to_link)
        elif part.description.is_shared_library:
            yield from part.products[: max(len(part.products) - 1, 1)]  # only a link needs the name with no version


def _with_needed_libraries(libraries: Sequence[str], to: str, placed: InstallFolders) -> Iterator[File]:
    """Prebuilt libraries under their link name and SONAME, with the libraries beside them that they load."""
    todo, seen = list(libraries), set(libraries)
    while todo:
        path = todo.pop()
        if not os.path.isfile(path):
            raise UserError(f"{path} is gone", hint="install where the sources are")
        (folder, name), found = os.path.split(path), dynamic_section.read(path)
        loaded = os.path.basename(found.soname) if found and found.soname else name
        yield File(placed(f"{to}/{loaded}"), os.path.realpath(path))
        if loaded != name:
            yield File(placed(f"{to}/{name}"), link=loaded)
        names = (
            found.needed if found else [it for it in map(os.path.basename, loader.behind_script(path)) if ".so" in it]
        )
        beside = {f"{folder}/{needed}" for needed in names} - seen
        todo += filter(os.path.isfile, sorted(beside))
        seen |= beside


def _by_destination(layout: Layout, found: list[File]) -> dict[str, File]:
    copies: dict[str, File] = {}
    for each in found:
        file = replace(each, source=each.source and os.path.join(layout.out, each.source))
        other = copies.setdefault(file.destination, file)
        if None in (other.mode, file.mode) and (other.source, other.link) == (file.source, file.link):
            copies[file.destination] = file if other.mode is None else other  # two targets may share a header
        elif other != file:
            cause = f"{other.source or other.link} and {file.source or file.link} would both be {file.destination}"
            raise UserError(cause, hint="rename one, or choose among them with `headers`")
    return copies


def _packages(stored: Install, names: list[str], root: str, copies: Collection[str], folder: Folder) -> dict[str, str]:
    """The CMake and pkg-config files. They also cover the components that were installed there earlier."""
    parts, wanted, texts = stored.parts, set(names), dict[str, str]()
    filled = {"/".join(path.split("/")[:end]) for path in copies for end in range(1, path.count("/") + 2)}

    def is_there(path: str) -> bool:
        return path in filled or os.path.exists(os.path.join(root, path))

    for project in dict.fromkeys(parts[name].project for name in names if parts[name].description.is_linked_by_users):
        members = [
            name
            for name, part in parts.items()
            if part.project == project
            and part.is_in_package
            and (name in wanted or os.path.exists(f"{root}/{_mark_of(stored, project, name)}"))
        ]
        _refuse_loose_objects(stored, members)
        for name in closure(stored, members, lambda part: part.user_deps):
            _keep_to_installed(name, parts[name], is_there, folder, root)
        texts |= clashing.guard(stored, project, members, folder, root)
        texts |= package_files(stored, project, members, copies)
    return {path: text for path, text in texts.items() if path not in copies}  # the project's own file stands


def _refuse_loose_objects(stored: Install, names: Sequence[str]) -> None:
    """In the project, a header library hands the objects among its deps to its users. A package has none to hand."""
    for name in (each for each in names if stored.parts[each].description.passes_objects):
        for dep in closure(stored, [name], lambda part: part.deps if part.description.passes_objects else ()):
            if stored.parts[dep].description.product is Product.OBJECTS:
                cause = f"the package of '{name}' would lack the objects of '{dep}'"
                raise UserError(cause, hint="make that a static_library with `whole_archive: true`")


def _mark_of(stored: Install, project: str, name: str) -> str:
    """A file that shows that a target has been installed."""
    part = stored.parts[name]
    return pkg_config_path(stored, f"{project}-{name}") if part.is_linked else part.products[0].destination


def _keep_to_installed(name: str, part: Part, is_there: Callable[[str], bool], folder: Folder, root: str) -> None:
    """See that a package will name no file but those in the prefix, and those of other packages on this machine."""
    usage = part.usage or Usage()
    usage.include_dirs = tuple(filter(is_there, usage.include_dirs))  # CMake refuses a folder that got no header
    named = [*(file.destination for file in part.products), *usage.force_includes, *part.link]
    if missing := [path for path in named if not path.startswith("-") and not is_there(path)]:
        hint = "install its component too, or remove the earlier install"
        raise UserError(f"the package of '{name}' would name {some(missing)}, which is not installed", hint=hint)
    for word in (*named, *usage.defines, *part.link_flags, *(flag for each in usage.flags.values() for flag in each)):
        for top in (folder.layout.out, folder.root):
            found = re.search(rf"""(?:^(?:-\w+)?|[=,@"<])({re.escape(top)}(?:/[^,">]*)?)(?:[,">]|$)""", word)
            if (
                found
                and not is_inside(found[1], root)
                and (top != folder.root or is_vendored(f"{found[1]}/", top, folder.layout))
            ):
                hint = "list it under include_dirs, force_includes or libs, whose files are installed"
                hint = "make the macro private, or give it `installed(PATH)`" if word in usage.defines else hint
                raise UserError(f"the package of '{name}' would name {found[1]}, which is not installed", hint=hint)
