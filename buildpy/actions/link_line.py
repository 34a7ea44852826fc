"""Works out the part of a link that comes from a target's deps."""

import os
from collections.abc import Sequence
from itertools import filterfalse

from msgspec import Struct

from buildpy.actions.compile import Object
from buildpy.binaries import dynamic_section
from buildpy.builddir.layout import is_inside, is_vendored, relative
from buildpy.builddir.paths import Paths
from buildpy.errors import UserError, place_of
from buildpy.externals import builtins
from buildpy.plan.model import Reach, Target, linked_deps, reach
from buildpy.recipe.document import text_at
from buildpy.settings.compilers import Compilers
from buildpy.staleness import tracked
from buildpy.toolchains.host import link_flags

_SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")


class TargetObjects(Struct, frozen=True, gc=False):
    """The objects of a target, with those of its object libraries."""

    objects: list[Object]
    others: list[str]  # objects with no source, such as embedded files

    @property
    def runtimes(self) -> set[str]:
        """The GPU languages whose runtime it needs."""
        return {each.file.language for each in self.objects if each.artifact.archs}

    @property
    def has_rdc(self) -> bool:
        return any(each.artifact.rdc for each in self.objects)


class Library(Struct, frozen=True, gc=False):
    """An archive or a shared library of the project, as its users see it."""

    path: str
    contents: TargetObjects
    runtimes: set[str]
    rdc: bool = False  # it holds relocatable device code that is not linked yet
    interface: str = ""  # of a shared library: a file that changes only when its users must relink


class LinkLine(Struct):
    args: list[str] = []
    inputs: list[str] = []
    flags: list[tuple[str, ...]] = []  # the link flags of each dep
    run_paths: list[str] = []  # folders: absolute, or spelled as in commands for the project's own
    archives: list[str] = []  # those from outside the project
    runtimes: set[str] = set()
    shared_runtime: bool = False
    embeds: bool = False
    unresolved: list[Target] = []  # the archives whose device code this link must device-link


def static_deps(target: Target) -> Sequence[Target]:
    """Those whose code goes into its user's binary. A shared library holds all but those under `interface` alone."""
    if target.kind.is_shared_library:
        return list(filterfalse(set(target.own_deps).__contains__, target.deps)) if target.keys.interface else ()
    return linked_deps(target)


class LinkLines:
    def __init__(self, compilers: Compilers, paths: Paths) -> None:
        self._compilers, self._paths = compilers, paths
        self.libraries: dict[Target, Library] = {}
        self._lines: dict[tuple[Target, ...], LinkLine] = {}
        self._runtimes: dict[tuple[str, bool], LinkLine] = {}
        self._nameless: dict[str, bool] = {}
        self._reach, self._shared = Reach(linked_deps), set[Target]()
        self._offered = Reach(_offered_deps)
        self._plain: dict[Target, Library] = {}  # archives that need no extra link arguments, as most do

    def add(self, target: Target, library: Library) -> None:
        self.libraries[target], keys = library, target.keys
        asks_more = keys.shared_runtime or keys.link_flags or keys.libs or library.contents.others
        if library.interface:
            self._shared.add(target)
        elif not (library.rdc or keys.whole_archive or keys.resolve_device_symbols or asks_more):
            self._plain[target] = library

    def of(self, deps: tuple[Target, ...]) -> LinkLine:
        line = self._lines.get(deps)
        if line is None:
            line = self._lines[deps] = LinkLine()
            order = self._reach(deps)
            # A shared library's own static deps are inside it already.
            has_shared = not self._shared.isdisjoint(order)
            inside = set(reach(deps, static_deps) if has_shared else order)
            resolved: dict[Target, Target] = {}  # each library, and the archive that did its device link
            offered = self._offered(deps) if has_shared else order
            for dep in offered:
                if plain := self._plain.get(dep):
                    line.args.append(plain.path)
                    line.inputs.append(plain.path)
                    line.runtimes |= plain.runtimes
                elif dep.kind.is_linked_by_users:
                    if dep.keys.resolve_device_symbols and dep in inside and dep not in resolved:
                        self._note_device_linked(resolved, dep)
                    self._add_dep(line, dep, dep in inside, dep in resolved)
            if len(offered) < len(order):
                self._add_hidden(line, list(filterfalse(set(offered).__contains__, order)))
        return line

    def _add_hidden(self, line: LinkLine, hidden: list[Target]) -> None:
        """The private deps of shared libraries come last, and give only what nothing else defines."""
        for dep in (each for each in reach(hidden, linked_deps) if each.kind.is_linked_by_users):
            self._add_dep(line, dep, inside=False, resolved=False, is_hidden=True)

    def ahead(self, target: Target) -> LinkLine:
        """The libraries of `link_first`. They keep their usual places too, for the libraries that need them."""
        linked = (dep for dep in self._reach(target.own_deps) if dep in self.libraries)
        by_name, line = {dep.name.removeprefix(target.scope.prefix): dep for dep in linked}, LinkLine()
        for name in target.keys.link_first:
            if (dep := by_name.get(name)) is None or dep.keys.whole_archive:
                cause = f"'{name}' is not a library that the link of '{target.name}' searches"
                raise UserError(cause, name.at, "name a static or shared library among its deps, without whole_archive")
            line.args.append(self.libraries[dep].path)
            line.inputs.append(self.libraries[dep].interface or self.libraries[dep].path)
        return line

    def runtime(self, language: str, shared: bool) -> LinkLine:
        if (language, shared) not in self._runtimes:
            line = LinkLine()
            self.add_libraries(line, self._compilers.need_gpu(language).runtime(shared=shared))
            self._runtimes[language, shared] = line
        return self._runtimes[language, shared]

    def add_libraries(self, line: LinkLine, libraries: Sequence[str]) -> None:
        """Add libraries to a line. Each is a name, a flag or an absolute path."""
        paths, out = self._paths, self._paths.layout.out
        for library in libraries:
            if not library.startswith("/"):
                line.args.append(str(_as_flag(library)))
                continue
            if not is_inside(library, out) and not tracked.exists(library):
                cause = f"the library '{relative(library, paths.root)}' does not exist"
                raise UserError(cause, place_of(library), "check its path")
            spelled, folder = paths(library), os.path.dirname(library)
            name = os.path.basename(library)
            # With no SONAME, the program would store the path from this command, which is valid only here. So use -l.
            is_nameless = ".so" in name and not is_inside(library, out) and self._has_no_soname(library)
            line.args += [f"-L{paths(folder)}", f"-l:{name}"] if is_nameless else [spelled]
            line.inputs.append(spelled)
            if name.endswith(".a") and not is_inside(library, out):
                line.archives.append(spelled)
            # A stub stands in for the driver's library while linking, and must never be loaded.
            if ".so" in name and not folder.endswith("/stubs") and not _is_system(folder):
                line.run_paths.append(paths(folder) if is_inside(folder, out) else folder)

    def vendored_by(self, flags: Sequence[str], libraries: Sequence[str]) -> list[str]:
        """The shared libraries among the project's sources that some flags name, or lead a -l to."""
        paths = self._paths
        folders = list(map(paths.absolute, link_flags.searched_folders(flags)))
        if not any(is_vendored(f"{it}/", paths.root, paths.layout) for it in folders) and ".so" not in " ".join(flags):
            return []
        named = (each for each in libraries if each.startswith("-l")) if folders else ()
        candidates = (link_flags.library_files(word, folders, paths.root) for word in dict.fromkeys([*flags, *named]))
        found = (next(filter(tracked.is_file, each), "") for each in candidates)
        return [it for it in found if is_shipped(it, paths)]

    def _has_no_soname(self, library: str) -> bool:
        if library not in self._nameless:
            tracked.depend_on(library)
            found = dynamic_section.read(library) if tracked.is_file(library) else None
            self._nameless[library] = found is not None and not found.soname
        return self._nameless[library]

    def _note_device_linked(self, resolved: dict[Target, Target], archive: Target) -> None:
        covered = self.of(archive.deps).unresolved
        for library in reach(archive.deps, static_deps):
            if (other := resolved.setdefault(library, archive)) is not archive and library in covered:
                cause = (
                    f"'{other.name}' and '{archive.name}' each device-link '{library.name}', and are linked together"
                )
                raise UserError(cause, archive.at, "set resolve_device_symbols on one library above both, or on none")

    def _add_dep(self, line: LinkLine, dep: Target, inside: bool, resolved: bool, *, is_hidden: bool = False) -> None:
        library = self.libraries.get(dep)
        if library and library.interface:
            line.args.append(library.path)
            line.inputs.append(library.interface)
            line.run_paths.append(os.path.dirname(library.path))
        elif library:
            if library.rdc and inside and not resolved:
                line.unresolved.append(dep)
            line.args += self._whole(library, resolved) if dep.keys.whole_archive and inside else [library.path]
            line.inputs.append(library.path)
            line.runtimes |= library.runtimes
            line.embeds |= bool(library.contents.others)
        elif dep.kind.is_external and not dep.keys.find and (language := builtins.toolkit_of(dep.name)):
            line.runtimes.add(language)
        line.shared_runtime |= bool(dep.keys.shared_runtime)
        given = dep.keys_for_users.link_flags
        if flags := _for_libraries(given) if is_hidden else given:
            line.flags.append(flags)
        self.add_libraries(line, _for_libraries(list(map(_as_flag, dep.libs))) if is_hidden else dep.libs)

    def _whole(self, library: Library, resolved: bool) -> list[str]:
        """Every member of an archive, but for those that a device link has brought into the link already."""

        def is_in_already(each: Object) -> bool:
            return each.artifact.rdc and (resolved or self._compilers.need_gpu(each.file.language).REPLACES_OBJECTS)

        objects = library.contents.objects
        if library.rdc and any(map(is_in_already, objects)):
            return [each.artifact.path for each in objects if not is_in_already(each)] + library.contents.others
        return self._compilers.cxx().whole_archive(library.path)


def _as_flag(library: str) -> str:
    return library if library.startswith(("-", "/")) else f"-l{library}"


def _for_libraries(flags: Sequence[str]) -> tuple[str, ...]:
    """Each keeps its place in a recipe, from whose folder its files start."""
    pairs = zip(link_flags.for_libraries(flags), map(place_of, flags), strict=True)
    return tuple(text_at(flag, at) if at else flag for flag, at in pairs if flag)


def _offered_deps(target: Target) -> Sequence[Target]:
    return target.public_deps if target.kind.is_shared_library else linked_deps(target)


def is_shipped(library: str, paths: Paths) -> bool:
    """Whether it is a prebuilt shared library that an install copies. A stub of the driver's is never loaded."""
    is_shared = ".so" in os.path.basename(library) and not os.path.dirname(library).endswith("/stubs")
    return is_shared and is_vendored(library, paths.root, paths.layout)


def _is_system(folder: str) -> bool:
    return folder.removesuffix(f"/{os.uname().machine}-linux-gnu") in _SYSTEM_FOLDERS
