"""Writes what `buildpy install` reads."""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise

import msgspec

from buildpy.actions.model import Actions, Paths
from buildpy.actions.resolved_archives import ResolvedArchives
from buildpy.actions.usage import reach
from buildpy.plan import finding
from buildpy.plan.model import NO_KEYS, Graph, Target
from buildpy.prepare.context import Context
from buildpy.recipe.keys import LIBRARIES, Install
from buildpy.recipe.shapes import Block
from buildpy.store import install
from buildpy.store.install import File, Part, Usage
from buildpy.store.layout import is_inside
from buildpy.toolchains.file_kinds import is_header
from buildpy.toolchains.hip import Hip
from buildpy.toolchains.nvcc import Nvcc


def manifests(context: Context, graph: Graph, actions: Actions, paths: Paths) -> dict[str, bytes]:
    """The files to write, by absolute path."""
    chosen = [target for target in graph.built if target.keys.install and _can_be_listed(target)]
    stored = install.Install()
    if chosen:
        parts = _Parts(context, actions, paths, chosen)
        for target in reversed(reach(chosen, _needed)):
            with context.problems:
                stored.parts[target.name] = parts.of(target)
        context.problems.check()
        stored.versions = {target.scope.project.name[:]: target.scope.project.version for target in chosen}
        if isinstance(cuda := context.compilers.used.get("cuda"), Nvcc):
            runtime = cuda.library("cudart_static", static=True) or ""
            stored.cuda_dirs = {"lib": os.path.dirname(runtime), "include": cuda.include_dirs[0]}
    # The steps that were added have files of their own.
    return actions.files | {context.layout.state(install.NAME): msgspec.json.encode(stored, enc_hook=str.__str__)}


def _can_be_listed(target: Target) -> bool:
    """`defaults` and templates may give `install` to kinds that have nothing to install."""
    return not target.scope.prefix and target.keys.kind not in (
        "object_library",
        "device_binary",
        "command",
        "external",
    )


def _needed(target: Target) -> Sequence[Target]:
    """The deps that leave a trace in what is installed. A program that is a dep is only built first."""
    if target.keys.kind == "command":
        return ()
    return [dep for dep in target.deps if dep.keys.kind in (*LIBRARIES, "external", "command")]


class _Parts:
    def __init__(self, context: Context, actions: Actions, paths: Paths, chosen: list[Target]) -> None:
        self._context, self._actions, self._paths = context, actions, paths
        self._out = context.layout.out
        self._archives = ResolvedArchives(context, actions, paths)
        self._runtimes: dict[tuple[str, bool], list[str]] = {}
        libraries = [target for target in chosen if target.keys.kind in LIBRARIES]
        self._linked = set(reach(libraries, lambda t: t.public_deps if t.keys.kind == "shared_library" else _needed(t)))

    def of(self, target: Target) -> Part:
        keys = target.keys
        part = Part(keys.kind, deps=tuple([dep.name for dep in _needed(target)]))
        if keys.install and _can_be_listed(target):
            part.project, part.component = target.scope.project.name, Install().component
            if isinstance(keys.install, Block):
                part.component = Install(**keys.install.resolve(target.names)).component
        if keys.kind not in ("object_library", "command"):
            # The prefix is laid out as the output folder is, so the $ORIGIN run paths hold in both.
            names = [path.removeprefix(self._paths.out) for path in self._actions.products[target.name]]
            links = [File(name, link=os.path.basename(before)) for before, name in pairwise(names)]
            part.products = (*[File(name, name) for name in names[:1]], *links)
        libraries = target.public.libs if keys.kind == "external" else keys.libs
        if libraries:
            made = (path[len(self._out) + 1 :] for path in libraries if is_inside(path, self._out))
            part.needed_to_run = tuple(File(name, name) for name in made if ".so" in os.path.basename(name))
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
        if keys.kind == "static_library" and (resolved := self._archives.add(target)):
            part.products = (File(part.products[0].destination, resolved.removeprefix(self._paths.out)),)
        offered = public if keys.kind in ("shared_library", "external") else keys
        part.link_flags = offered.link_flags
        link: list[str] = []
        for library in offered.libs:
            if not library.startswith("/"):
                link.append(library if library.startswith("-") else f"-l{library}")
            elif is_inside(library, self._out) or (self._is_ours(target, library) and library.endswith((".a", ".o"))):
                inside = is_inside(library, self._out)
                link.append(library[len(self._out) + 1 :] if inside else f"lib/{os.path.basename(library)}")
                part.needed_to_link += (File(link[-1], library),)
            else:
                link.append(library)
        if keys.kind != "shared_library":
            languages = {file.language for file in target.files}
            if keys.kind == "external" and not keys.find:
                languages = {target.name.partition("::")[0]} & {"cuda", "hip"}
            for language in sorted(languages - {"c"}):
                link += self._runtime(language, keys.cuda_runtime == "shared")
        part.link = tuple(link)
        if public is not NO_KEYS or keys.kind == "command" or part.headers:
            self._offer_headers(target, part)

    def _offer_headers(self, target: Target, part: Part) -> None:
        keys, public = target.keys, target.public
        folders = [*public.include_dirs, *public.system_include_dirs]
        ours = [folder for folder in folders if self._is_ours(target, folder)]
        if keys.kind == "command":
            roots = [self._context.layout.gen_dir(target.name), self._out]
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
        searched += ["include"] * bool(part.headers) + [f for f in folders if f not in ours and f != "/usr/include"]
        flags = {name: [*getattr(public, f"{name}_flags")] for name in ("c", "cxx", "cuda", "hip", "host")}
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
        commands = [dep for dep in target.deps if dep.keys.kind == "command"]
        generated = {path for command in commands for path in command.outputs}
        searched = (
            [self._context.layout.gen_dir(command.name) for command in commands],
            [*public.include_dirs, *public.system_include_dirs],
            [*keys.include_dirs],
        )
        for entry in keys.headers:
            start, found = finding.expand(self._context, entry, generated)
            for path in found:
                root = next(filter(None, (_include_root(path, folders) for folders in searched)), start)
                yield File(_below(path, root), path)

    def _is_ours(self, target: Target, path: str) -> bool:
        """Whether a path belongs to the project, and so is copied. The rest is used where it is."""
        homes = (
            (self._out,) if target.keys.kind == "external" else (self._out, self._context.root, target.scope.root_dir)
        )
        return any(is_inside(path, home) for home in homes)

    def _runtime(self, language: str, shared: bool) -> list[str]:
        """What buildpy's own link adds for a language, and a user's link with a C compiler would not."""
        if (language, shared) not in self._runtimes:
            tool = self._context.compilers.used.get(language)
            found = tool.runtime(shared=shared) if isinstance(tool, Nvcc | Hip) else []
            self._runtimes[language, shared] = [*found, "-lstdc++", "-lm"]
        return self._runtimes[language, shared]


def _include_root(path: str, folders: Sequence[str]) -> str | None:
    """The folder that becomes include/. Where include folders nest, one of that name wins, and else the outer one."""
    holding = (folder for folder in folders if is_inside(path, folder))
    return min(holding, key=lambda folder: (not folder.endswith("/include"), len(folder)), default=None)


def _below(path: str, folder: str) -> str:
    return "include" + path[len(folder.rstrip("/")) :]
