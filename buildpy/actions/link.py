"""Makes the steps that archive and link a target's objects."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from buildpy.actions import device_link
from buildpy.actions.device_link import Object, relocatable
from buildpy.actions.model import Actions, Paths, Step
from buildpy.actions.usage import reach
from buildpy.errors import UserError
from buildpy.plan.model import Target
from buildpy.prepare.context import Context
from buildpy.recipe.document import Text
from buildpy.store.layout import is_inside, target_path

_NOT_LINKED = frozenset({"executable", "test", "benchmark", "python_module", "command", "device_binary"})
# Matches a flag, after the one before it and a space, that names a file for the linker to write.
_WRITES = re.compile(r"-(Map|dependency-file|out-implib|print-map)([=,]\S*$| (?!-)| -Wl,(?!-))").search
_LIBRARY = re.compile(r"-l|[^-].*\.a$").match
_BRACKET = re.compile(r"-(Bstatic|start-group|push-state|whole-archive)").search  # opens a run of libraries
_SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")


class Made(Struct, gc=False):
    """What a target offers to those that link it."""

    objects: list[Object]  # compiled from its sources and those of its object libraries
    others: list[str]  # objects with no source, such as embedded files
    runtimes: frozenset[str]  # the GPU languages whose runtime its objects need
    path: str = ""
    interface: str = ""  # of a shared library: a file that changes only when its users must relink
    unresolved: bool = False  # it holds relocatable device code that is not linked yet


class _Line(Struct):
    """The part of a link that comes from the deps."""

    args: list[str] = []
    inputs: list[str] = []
    flags: list[tuple[str, ...]] = []
    run_paths: list[str] = []  # folders: absolute, or spelled as in commands for the project's own
    runtimes: set[str] = set()
    shared_runtime: bool = False
    unresolved: list[Target] = []


def _linked_deps(target: Target) -> Sequence[Target]:
    return () if target.keys.kind in _NOT_LINKED else target.deps


def _static_deps(target: Target) -> Sequence[Target]:
    return () if target.keys.kind == "shared_library" else _linked_deps(target)


class Linker:
    def __init__(self, context: Context, paths: Paths, actions: Actions) -> None:
        self._context, self._paths, self._actions = context, paths, actions
        self.made: dict[Target, Made] = {}
        self._lines: dict[tuple[Target, ...], _Line] = {}
        self._runtimes: dict[tuple[str, bool], _Line] = {}

    def archive(self, target: Target, made: Made) -> list[str]:
        members = [path for _, path in made.objects] + made.others
        made.unresolved = any(file.keys.rdc and file.archs for file, _ in made.objects)
        if target.keys.resolve_device_symbols:
            unresolved = self._line(target.deps).unresolved
            members = self._device_link(target, made, unresolved)
            # The device link's object and those that it covers refer to one another, so they must share an archive.
            covered = (path for library in unresolved for _, path in relocatable(self.made[library].objects, "cuda"))
            members = list(dict.fromkeys([*members, *covered]))
            made.unresolved = False
        made.path = self._product(target, "lib", f"lib{target.file_name}.a")
        self._actions.steps.append(Step("archive", [made.path], members))
        return [made.path]

    def link(self, target: Target, made: Made) -> list[str]:
        """Returns the files made, the main one first."""
        keys, line = target.keys, self._line(target.deps)
        objects = self._device_link(target, made, line.unresolved)
        kind_flags, names = self._form(target)
        products = [self._product(target, "lib" if kind_flags else "bin", name) for name in names]
        made.path = products[0]
        own = _Line()
        runtimes = line.runtimes | made.runtimes
        shared_runtime = keys.cuda_runtime == "shared" if keys.cuda_runtime else line.shared_runtime
        self._add_libraries(own, keys.libs)
        for language in sorted(runtimes):
            runtime = self._runtime(language, shared_runtime)
            own.args += runtime.args
            own.inputs += runtime.inputs
            own.run_paths += runtime.run_paths
        flags = [flag for group in dict.fromkeys([*line.flags, keys.link_flags]) for flag in group]
        if flags:
            flags = [
                flag if _WRITES(f"{before} {flag}") else self._with_files(flag, own.inputs)
                for before, flag in pairwise(["", *flags])
            ]
        if any(not file.keys.pic for file, _ in made.objects) and not kind_flags:
            flags.insert(0, "-no-pie")
        cut = _first_library(flags)
        args = [*kind_flags, *self._given_flags(made), *flags[:cut], *objects, *line.args, *flags[cut:], *own.args]
        for folder in dict.fromkeys(line.run_paths + own.run_paths):
            # Relative to the binary, so that the output folder can be moved. -Xlinker keeps commas whole.
            origin = (
                folder if folder.startswith("/") else f"$ORIGIN/{os.path.relpath(folder, os.path.dirname(made.path))}"
            )
            args += ["-Xlinker", f"-rpath={origin.removesuffix('/.')}"]
        steps = self._actions.steps
        steps.append(Step("link", [made.path], objects + line.inputs + own.inputs, args))
        for link, points_to in zip(products[1:], names, strict=False):
            steps.append(Step("symlink", [link], [], [points_to], after=(products[products.index(link) - 1],)))
        if keys.kind == "shared_library":
            made.interface = f"{self._paths.out}obj/_interface/{target_path(target.name)}.txt"
            steps.append(Step("interface", [made.interface], [made.path], after=tuple(products[1:])))
        return products

    def _given_flags(self, made: Made) -> list[str]:
        """LDFLAGS, after CFLAGS and CXXFLAGS: sanitizers, coverage and -m32 bear on the link too."""
        given = self._context.settings.flags
        has_c = "c" in given and any(file.language == "c" for file, _ in made.objects)
        return [flag for role in ("c",) * has_c + ("cxx", "link") for flag in given.get(role, ())]

    def _with_files(self, flag: str, inputs: list[str]) -> str:
        """A file that a link flag names, such as a version script, is an input. It may be named from its recipe."""
        folder = os.path.dirname(flag.at.name) if isinstance(flag, Text) else self._context.root
        parts = re.split(r"([,=]|^-T|^@)", flag)
        for index, part in enumerate(parts):
            path = os.path.normpath(os.path.join(folder, part))
            if "." in part and (os.path.isfile(path) or self._paths(path) in self._actions.owners):
                parts[index] = self._paths(path)
                inputs.append(parts[index])
        return "".join(parts)

    def _form(self, target: Target) -> tuple[list[str], list[str]]:
        """The flags that give a binary its kind, and its name followed by those of its symbolic links."""
        keys, name = target.keys, target.file_name
        if keys.kind == "python_module":
            from importlib.machinery import EXTENSION_SUFFIXES

            return ["-shared"], [name + EXTENSION_SUFFIXES[0]]
        if keys.kind != "shared_library":
            return [], [name[:]]
        plain = f"lib{name}.so"
        versions = (keys.version, keys.soversion or (keys.version or "").partition(".")[0])
        names = [f"{plain}.{version}" for version in versions if version] or [plain]
        return ["-shared", f"-Wl,-soname,{names[-1]}"], list(dict.fromkeys([*names, plain]))

    def _product(self, target: Target, folder: str, name: str) -> str:
        private = target.scope.prefix.replace("::", "/")
        path = f"{self._paths.out}{folder}/{private}{name}"
        self._actions.claim(path, target.name, target.at)
        return path

    def _device_link(self, target: Target, made: Made, unresolved: list[Target]) -> list[str]:
        """The target's own objects, with its relocatable device code and that of `unresolved` linked."""
        objects = [path for _, path in made.objects]
        if unresolved or any(file.keys.rdc for file, _ in made.objects):
            where = self._context, self._paths, self._actions, target
            libraries = [self.made[library] for library in unresolved]
            own, theirs = relocatable(made.objects, "cuda"), [relocatable(each.objects, "cuda") for each in libraries]
            if own or any(theirs):
                files = [file for each in (own, *theirs) for file, _ in each]
                inputs = [path for _, path in own] + [
                    each.path for each, has in zip(libraries, theirs, strict=True) if has
                ]
                members = [path for each in (own, *theirs) for _, path in each]
                if len(set(members)) < len(members):  # nvlink would define twice an object that two archives hold
                    inputs = list(dict.fromkeys(members))
                objects.append(device_link.link_cuda(*where, files, inputs))
            # HIP's device link yields the host code too, so the archives' copies are never pulled in.
            if parts := [each for source in (made, *libraries) for each in relocatable(source.objects, "hip")]:
                replaced = {path for _, path in parts}
                objects = [device_link.link_hip(*where, parts), *(path for path in objects if path not in replaced)]
        return objects + made.others

    def _line(self, deps: tuple[Target, ...]) -> _Line:
        line = self._lines.get(deps)
        if line is None:
            line = self._lines[deps] = _Line()
            order = reach(deps, _linked_deps)
            # What lies behind a shared library is inside it already.
            inside = set(reach(deps, _static_deps) if any(t.keys.kind == "shared_library" for t in order) else order)
            resolved: dict[Target, Target] = {}  # each library, and the archive that did its device link
            for dep in order:
                if dep.keys.kind not in _NOT_LINKED:
                    if dep.keys.resolve_device_symbols and dep in inside and dep not in resolved:
                        self._cover(resolved, dep)
                    self._add_dep(line, dep, dep in inside, dep in resolved)
        return line

    def _cover(self, resolved: dict[Target, Target], archive: Target) -> None:
        covered = self._line(archive.deps).unresolved
        for library in reach(archive.deps, _static_deps):
            if (other := resolved.setdefault(library, archive)) is not archive and library in covered:
                cause = (
                    f"'{other.name}' and '{archive.name}' each device-link '{library.name}', and are linked together"
                )
                raise UserError(cause, archive.at, "set resolve_device_symbols on one library above both, or on none")

    def _add_dep(self, line: _Line, dep: Target, inside: bool, resolved: bool) -> None:
        keys, made = dep.keys, self.made.get(dep)
        if made and made.interface:
            line.args.append(made.path)
            line.inputs.append(made.interface)
            line.run_paths.append(os.path.dirname(made.path))
        elif made and made.path:
            if made.unresolved and inside and not resolved:
                line.unresolved.append(dep)
            if not (keys.whole_archive and inside):
                line.args.append(made.path)
            elif made.unresolved and (
                linked := relocatable(made.objects, "hip") + relocatable(made.objects, "cuda") * resolved
            ):
                # Those are in the link already, by way of a device link.
                line.args += [each[1] for each in made.objects if each not in linked] + made.others
            else:
                line.args += ["-Wl,--whole-archive", made.path, "-Wl,--no-whole-archive"]
            line.inputs.append(made.path)
            line.runtimes |= made.runtimes
        elif keys.kind == "external" and dep.name.partition("::")[0] in ("cuda", "hip") and not keys.find:
            line.runtimes.add(dep.name.partition("::")[0])
        line.shared_runtime |= keys.cuda_runtime == "shared"
        offered = dep.public if keys.kind in ("shared_library", "external") else keys
        if offered.link_flags:
            line.flags.append(offered.link_flags)
        if libraries := dep.public.libs if keys.kind == "external" else keys.libs:
            self._add_libraries(line, libraries)

    def _add_libraries(self, line: _Line, libraries: Sequence[str]) -> None:
        for library in libraries:
            if not library.startswith("/"):
                line.args.append(library[:] if library.startswith("-") else f"-l{library}")
                continue
            if not os.path.exists(library) and not is_inside(library, self._context.layout.out):
                at = getattr(library, "at", None)
                raise UserError(f"the library '{self._context.shown(library)}' does not exist", at, "check its path")
            spelled, folder = self._paths(library), os.path.dirname(library)
            line.args.append(spelled)
            line.inputs.append(spelled)
            # A stub stands in for the driver's library while linking, and must never be loaded.
            if ".so" in os.path.basename(library) and not folder.endswith("/stubs") and not _is_system(folder):
                line.run_paths.append(self._paths(folder) if is_inside(folder, self._context.layout.out) else folder)

    def _runtime(self, language: str, shared: bool) -> _Line:
        if (language, shared) not in self._runtimes:
            compilers = self._context.compilers
            tool = compilers.nvcc() if language == "cuda" else compilers.hip()
            assert tool
            line = _Line()
            self._add_libraries(line, tool.runtime(shared=shared))
            self._runtimes[language, shared] = line
        return self._runtimes[language, shared]


def _first_library(flags: list[str]) -> int:
    """A linker passes over a library that comes before its users, so the flags from here on follow the objects."""
    if not any(map(_LIBRARY, flags)):
        return len(flags)
    index = next(index for index, flag in enumerate(flags) if _LIBRARY(flag) or _BRACKET(flag))
    return index - (flags[index - 1 : index] == ["-Xlinker"])


def _is_system(folder: str) -> bool:
    return folder.removesuffix(f"/{os.uname().machine}-linux-gnu") in _SYSTEM_FOLDERS
