"""At configure time, works out which headers a target installs, and under which names."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from buildpy.actions.usage import Usages
from buildpy.builddir.install import File, Part, Usage
from buildpy.builddir.layout import is_inside, is_vendored, relative
from buildpy.builddir.paths import Paths
from buildpy.errors import place_of
from buildpy.plan.files import FileFinder
from buildpy.plan.model import Target
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.keys import Package
from buildpy.staleness import tracked
from buildpy.toolchains.file_kinds import is_header
from buildpy.toolchains.languages import LANGUAGES


class HeaderLists:
    def __init__(self, paths: Paths, finder: FileFinder, built: Sequence[Target]) -> None:
        self._paths, self._finder, self._out, self._usages = paths, finder, paths.layout.out, Usages(paths)
        self._left_out: dict[tuple[str, str], list[str]] = {}
        self._users = defaultdict[Target, list[Target]](list)
        for target in built:
            for dep in target.deps:
                self._users[dep].append(target)

    def offer(self, target: Target, part: Part) -> None:
        """Fill in the headers and the compile settings that a library's users get."""
        keys, public = target.keys, target.public
        folders = [*public.include_dirs, *public.system_include_dirs]
        ours: list[str] = [folder for folder in folders if is_ours(target, folder, self._paths)]
        for folder in ours:
            self._finder.refuse_mistyped_folder(text_at(f"{folder}/**", place_of(folder) or target.at), folder)
        takes_all = package_keys(target).headers == "public"
        if target.kind.generates and takes_all:
            roots = self._generated_roots(target)
            made = {path: _include_root(path, roots) or self._out for path in target.outputs}
            ours += roots[:1] if ours else ()
            part.headers = tuple(File(_below(it, root), it) for it, root in made.items() if is_header(it))
            part.may_be_included = tuple(File(relative(it, root), it) for it, root in made.items() if not is_header(it))
        elif takes_all and not keys.headers:
            part.header_dirs = tuple(dict.fromkeys(_include_root(folder, ours) or folder for folder in ours))
            for top in part.header_dirs if not keys.check_headers else ():
                part.left_out += tuple(path for entry in keys.exclude for path in self._excluded(entry, top))
                if self._finder.idle(keys.exclude, target.scope.folder):
                    found = self._finder.expand(text_at(f"{top}/**", target.at), quiet=True)[1]
                    kept = [path for path in found if is_header(path) and not self._is_left_out(target, path)]
                    self._finder.refuse_misplaced(keys.exclude, target.scope.folder, kept)
        forced = {
            path: File(_below(path, _include_root(path, ours) or os.path.dirname(path)), path)
            for path in public.force_includes
            if is_ours(target, path, self._paths)
        }
        part.headers += tuple(forced.values())
        searched = [_below(folder, _include_root(folder, ours) or folder) for folder in ours]
        if part.headers:
            searched.append("include")
        searched += [folder for folder in folders if folder not in ours and folder != "/usr/include"]
        flags: dict[str, list[str]] = {name: [*public.flags_for(name)] for name in LANGUAGES}
        flags["host"] = [*public.host_flags]
        first = [
            forced[path].destination if path in forced else _found(path, folders) for path in public.force_includes
        ]
        for name in (path for path, found in zip(public.force_includes, first, strict=True) if not found):
            flags["host"] += ("-include", name)  # it lies in one of the compiler's own folders
        part.usage = Usage(
            tuple(dict.fromkeys(searched)),
            tuple(filter(None, first)),
            tuple(name if value is None else f"{name}={value}" for name, value in dict(public.defines).items()),
            public.std,
            {name: given for name, given in flags.items() if given},
        )

    def named(self, target: Target) -> Iterator[File]:
        """The files of `headers`. Each is installed under the name by which users include it."""
        keys, public = target.keys, target.public
        commands = [dep for dep in target.deps if dep.kind.generates]
        generated = {path for command in commands for path in command.outputs}
        searched = (
            [root for command in commands for root in self._generated_roots(command)],
            [*public.include_dirs, *public.system_include_dirs],
            [*keys.include_dirs],
        )
        for entry in keys.headers:
            start, found = self._finder.expand(entry, generated)
            for path in (each for each in found if not self._is_left_out(target, each)):
                root = next(filter(None, (_include_root(path, folders) for folders in searched)), start)
                yield File(_below(path, root), path)

    def _generated_roots(self, command: Target) -> list[str]:
        """A command's own folder, and those below it in which it or its users offer headers."""
        top = self._paths.layout.gen_dir(command.name)
        offered = (each.public for each in (command, *self._users[command]))
        return [
            top,
            *(it for keys in offered for it in (*keys.include_dirs, *keys.system_include_dirs) if is_inside(it, top)),
        ]

    def _excluded(self, entry: Text, top: str) -> list[str]:
        """The files below `top` that an exclusion covers. Many targets may share both."""
        if (entry, top) not in self._left_out:
            patterns = (text_at(entry.rstrip("/") + ending, entry.at) for ending in ("", "/**"))
            found = (path for each in patterns for path in self._finder.expand(each, quiet=True)[1])
            self._left_out[entry, top] = [path for path in found if is_inside(path, top)]
        return self._left_out[entry, top]

    def _is_left_out(self, target: Target, header: str) -> bool:
        """Beside `check_headers`, `exclude` is for the check: a header that does not compile alone is still needed."""
        return not target.keys.check_headers and bool(self._finder.excluded_by(target.keys.exclude, header))

    def searched(self, target: Target) -> tuple[str, ...]:
        """A library without sources has its headers compiled by its users."""
        folders = dict.fromkeys([self._paths.layout.gen_dir(target.name)] * target.embeds)
        for each in (target, *(() if target.files else self._users[target])):
            for keys in {
                id(it): it for it in (each.keys, self._usages.of(each).keys, *(file.keys for file in each.files))
            }.values():
                folders |= dict.fromkeys((*keys.include_dirs, *keys.system_include_dirs))
        root, layout = self._paths.root, self._paths.layout
        return tuple(it for it in folders if is_inside(it, self._out) or is_vendored(f"{it}/", root, layout))


def is_ours(target: Target, path: str, paths: Paths) -> bool:
    """Whether a path belongs to the project, and so is copied. The rest is used where it is."""
    if target.kind.is_external:
        return is_inside(path, paths.layout.out) or (
            bool(target.keys.find) and is_vendored(f"{path}/", paths.root, paths.layout)
        )
    return any(is_inside(path, home) for home in (paths.layout.out, paths.root, target.scope.root_dir))


def package_keys(target: Target) -> Package:
    written = target.scope.project.package
    return Package(**written.resolve(target.scope)) if written else Package()


def names_headers(target: Target) -> bool:
    """As CMake's users do, among the sources."""
    return any(isinstance(each, str) and is_header(each) for each in target.keys.sources)


def move_headers(part: Part, to: str) -> None:
    """Apply `install: {to: …}` to a header-only library."""

    def moved(path: str) -> str:
        return os.path.normpath(to + path.removeprefix("include")) if is_inside(path, "include") else path

    part.headers = tuple(File(moved(file.destination), file.source) for file in part.headers)
    part.headers_to = to
    if usage := part.usage:
        usage.include_dirs, usage.force_includes = (
            tuple(map(moved, each)) for each in (usage.include_dirs, usage.force_includes)
        )


def _found(header: str, folders: Sequence[str]) -> str:
    """A package may name a header to include first as an #include would."""
    candidates = (f"{folder}/{header}" for folder in folders)
    return header if header.startswith("/") else next(filter(tracked.is_file, candidates), "")


def _include_root(path: str, folders: Sequence[str]) -> str | None:
    """The folder that becomes include/. Where include folders nest, one of that name wins, and else the outer one."""
    holding = (folder for folder in folders if is_inside(path, folder))
    return min(holding, key=lambda folder: (not folder.endswith("/include"), len(folder)), default=None)


def _below(path: str, folder: str) -> str:
    return "include" + path[len(folder.rstrip("/")) :]
