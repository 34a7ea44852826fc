"""Writes what `buildpy install` reads."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import msgspec

from buildpy.errors import Problems
from buildpy.graph.model import Graph
from buildpy.kinds import Product
from buildpy.plan.finding import FileFinder
from buildpy.plan.installing import is_installed, linked_by_users, needed_by
from buildpy.plan.model import NO_KEYS, ResolvedProject, Target, reach
from buildpy.prepare import builtins
from buildpy.recipe.keys import Install
from buildpy.recipe.shapes import Block
from buildpy.store import install
from buildpy.store.install import File, Part, Usage
from buildpy.store.layout import is_inside, is_vendored
from buildpy.store.paths import Paths
from buildpy.toolchains.file_kinds import is_header
from buildpy.toolchains.gpu_base import GpuToolchain
from buildpy.toolchains.languages import LANGUAGES, C


def manifest(
    project: ResolvedProject,
    graph: Graph,
    paths: Paths,
    finder: FileFinder,
    toolchains: Mapping[str, GpuToolchain],
    problems: Problems,
) -> dict[str, bytes]:
    """The file to write, by its absolute path."""
    stored = install.Install()
    if chosen := list(filter(is_installed, project.built)):
        parts = _Parts(graph, paths, finder, toolchains, set(linked_by_users(chosen)))
        for target in reversed(reach(chosen, needed_by)):
            with problems:
                stored.parts[target.name] = parts.of(target)
        problems.check()
        stored.versions = {str(target.scope.project.name): target.scope.project.version for target in chosen}
        for tool in toolchains.values():
            stored.toolkit_folders |= tool.package_folders()
    return {paths.layout.state(install.NAME): msgspec.json.encode(stored, enc_hook=str.__str__)}


class _Parts:
    def __init__(
        self,
        graph: Graph,
        paths: Paths,
        finder: FileFinder,
        toolchains: Mapping[str, GpuToolchain],
        linked: set[Target],
    ) -> None:
        self._graph, self._paths, self._finder, self._toolchains = graph, paths, finder, toolchains
        self._linked, self._out = linked, paths.layout.out
        self._runtimes: dict[tuple[str, bool], list[str]] = {}

    def of(self, target: Target) -> Part:
        keys = target.keys
        part = Part(target.kind.name, deps=tuple([dep.name for dep in needed_by(target)]))
        if is_installed(target):
            part.project, part.component = target.scope.project.name, Install().component
            if isinstance(keys.install, Block):
                part.component = Install(**keys.install.resolve(target.names)).component
        if target.kind.product not in (Product.OBJECTS, Product.GENERATED_FILES):
            # The prefix is laid out as the output folder is, so the $ORIGIN run paths hold in both.
            names = [path.removeprefix(self._paths.out) for path in self._graph.nodes[target.name].products]
            links = [File(name, link=os.path.basename(before)) for before, name in pairwise(names)]
            part.products = (*[File(name, name) for name in names[:1]], *links)
        if target.libs:
            made = (path[len(self._out) + 1 :] for path in target.libs if is_inside(path, self._out))
            part.needed_to_run = tuple(File(name, name) for name in made if ".so" in os.path.basename(name))
            part.vendored = tuple(str(path) for path in target.libs if self._is_vendored(path))
        if keys.headers:
            part.headers = tuple(self._named_headers(target))
        if target in self._linked:
            self._offer(target, part)
        return part

    def _offer(self, target: Target, part: Part) -> None:
        """Fill in what the users of a library get from it."""
        keys, public = target.keys, target.public
        part.public_deps = tuple([dep.name for dep in target.public_deps if dep.name in part.deps])
        part.whole_archive = keys.whole_archive
        if resolved := self._graph.nodes[target.name].installed:
            part.products = (File(part.products[0].destination, resolved.removeprefix(self._paths.out)),)
        part.link_flags = target.offered.link_flags
        link: list[str] = []
        for library in target.offered.libs:
            if not library.startswith("/"):
                link.append(library if library.startswith("-") else f"-l{library}")
            elif self._is_vendored(library):
                link.append(f"lib/{os.path.basename(library)}")
            elif is_inside(library, self._out) or (self._is_ours(target, library) and library.endswith((".a", ".o"))):
                inside = is_inside(library, self._out)
                link.append(library[len(self._out) + 1 :] if inside else f"lib/{os.path.basename(library)}")
                part.needed_to_link += (File(link[-1], library),)
            else:
                link.append(library)
        if not target.kind.is_shared_library:
            languages = {file.language for file in target.files}
            if target.kind.is_external and not keys.find:
                languages = {builtins.toolkit_of(target.name)}
            for language in sorted(languages - {C.name, ""}):
                link += self._runtime(language, bool(keys.shared_runtime))
        part.link = tuple(link)
        if public is not NO_KEYS or target.kind.generates or part.headers:
            self._offer_headers(target, part)

    def _offer_headers(self, target: Target, part: Part) -> None:
        keys, public = target.keys, target.public
        folders = [*public.include_dirs, *public.system_include_dirs]
        ours = [folder for folder in folders if self._is_ours(target, folder)]
        if target.kind.generates:
            roots = [self._paths.layout.gen_dir(target.name), self._out]
            part.headers = tuple(
                File(_below(path, next(root for root in roots if is_inside(path, root))), path)
                for path in filter(is_header, target.outputs)
            )
        elif not keys.headers:
            part.header_dirs = tuple(dict.fromkeys(_include_root(folder, ours) or folder for folder in ours))
        forced = {
            path: File(_below(path, _include_root(path, ours) or os.path.dirname(path)), path)
            for path in public.force_includes
            if self._is_ours(target, path)
        }
        part.headers += tuple(forced.values())
        searched = [_below(folder, _include_root(folder, ours) or folder) for folder in ours]
        if part.headers:
            searched.append("include")
        searched += [folder for folder in folders if folder not in ours and folder != "/usr/include"]
        flags: dict[str, list[str]] = {name: [*public.flags_for(name)] for name in LANGUAGES}
        flags["host"] = [*public.host_flags]
        part.usage = Usage(
            tuple(dict.fromkeys(searched)),
            tuple(forced[path].destination if path in forced else path for path in public.force_includes),
            tuple(name if value is None else f"{name}={value}" for name, value in dict(public.defines).items()),
            public.std,
            {name: given for name, given in flags.items() if given},
        )

    def _named_headers(self, target: Target) -> Iterator[File]:
        """A header keeps the name by which the target's users include it."""
        keys, public = target.keys, target.public
        commands = [dep for dep in target.deps if dep.kind.generates]
        generated = {path for command in commands for path in command.outputs}
        searched = (
            [self._paths.layout.gen_dir(command.name) for command in commands],
            [*public.include_dirs, *public.system_include_dirs],
            [*keys.include_dirs],
        )
        for entry in keys.headers:
            start, found = self._finder.expand(entry, generated)
            for path in found:
                root = next(filter(None, (_include_root(path, folders) for folders in searched)), start)
                yield File(_below(path, root), path)

    def _is_vendored(self, library: str) -> bool:
        is_shared = ".so" in os.path.basename(library) and not os.path.dirname(library).endswith("/stubs")
        return is_shared and is_vendored(library, self._paths.root, self._paths.layout)

    def _is_ours(self, target: Target, path: str) -> bool:
        """Whether a path belongs to the project, and so is copied. The rest is used where it is."""
        homes = (self._out,) if target.kind.is_external else (self._out, self._paths.root, target.scope.root_dir)
        return any(is_inside(path, home) for home in homes)

    def _runtime(self, language: str, shared: bool) -> list[str]:
        """What buildpy's own link adds for a language, and a user's link with a C compiler would not."""
        if (language, shared) not in self._runtimes:
            tool = self._toolchains.get(language)
            found = tool.runtime(shared=shared) if tool else []
            self._runtimes[language, shared] = [*found, "-lstdc++", "-lm"]
        return self._runtimes[language, shared]


def _include_root(path: str, folders: Sequence[str]) -> str | None:
    """The folder that becomes include/. Where include folders nest, one of that name wins, and else the outer one."""
    holding = (folder for folder in folders if is_inside(path, folder))
    return min(holding, key=lambda folder: (not folder.endswith("/include"), len(folder)), default=None)


def _below(path: str, folder: str) -> str:
    return "include" + path[len(folder.rstrip("/")) :]
