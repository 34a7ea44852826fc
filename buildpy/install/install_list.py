"""At configure time, works out the contents of install.json: the files to copy, and the packages' flags."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise

from msgspec.structs import replace

from buildpy.actions import embed
from buildpy.actions.link_line import is_shipped
from buildpy.builddir import install
from buildpy.builddir.install import PREFIX, File, InstallFolders, Module, Part
from buildpy.builddir.layout import is_inside, relative, target_path
from buildpy.builddir.mixed_archs import LinkedObject, compiled
from buildpy.builddir.paths import Paths
from buildpy.errors import Problems, UserError
from buildpy.externals import builtins
from buildpy.graph.actions import Isolate, Link
from buildpy.graph.model import Graph
from buildpy.install.header_lists import HeaderLists, is_ours, move_headers, names_headers, package_keys
from buildpy.kinds import Product
from buildpy.plan.files import FileFinder
from buildpy.plan.installing import installed_in, is_installed, linked_by_users, needed_by
from buildpy.plan.model import NO_PUBLIC_KEYS, ResolvedProject, Target, reach
from buildpy.plan.products import linked, main_files
from buildpy.recipe.values import below_prefix
from buildpy.staleness import tracked
from buildpy.toolchains.gpu_base import GpuToolchain
from buildpy.toolchains.host import link_flags
from buildpy.toolchains.languages import C


def manifest(
    project: ResolvedProject,
    graph: Graph,
    paths: Paths,
    finder: FileFinder,
    toolchains: Mapping[str, GpuToolchain],
    folders: InstallFolders,
    problems: Problems,
    *,
    is_for_wheel: bool,
) -> install.Install:
    stored = install.Install(folders=folders)
    if chosen := list(filter(is_installed, project.built)):
        parts = _Parts(graph, paths, finder, toolchains, set(linked_by_users(chosen)), project.built)
        needed = reach(chosen, needed_by)[::-1]
        for target in needed:
            with problems:
                stored.parts[target.name] = _placed(parts.of(target), folders)
            steps = map(graph.steps.__getitem__, graph.nodes[target.name].steps if target.name in graph.nodes else ())
            if objects := [_listed(each) for each in steps if isinstance(each, Isolate)]:
                stored.isolated[target.name] = objects
        for target in (each for each in needed if stored.isolated and each.name in graph.nodes):
            made = map(graph.compiles.__getitem__, graph.nodes[target.name].compiles)
            on_host = [LinkedObject(it.output.path, it.source, (), False, "") for it in made if not it.output.archs]
            copied = {compiled(each.path, paths) for each in stored.isolated.setdefault(target.name, [])}
            stored.isolated[target.name] += (each for each in on_host if each.path not in copied)
        problems.check()
        if any(target.keys.export_name for target in needed):
            _refuse_shared_names(stored, needed, problems)
            problems.check()
        stored.packages = {
            str(each.scope.project.name): _package_of(each) for each in chosen if each.scope.project.package
        }
        stored.versions = {str(target.scope.project.name): target.scope.project.version for target in chosen}
        for tool in toolchains.values():
            stored.toolkit_folders |= tool.package_folders()
    if is_for_wheel:
        modules = [each for each in project.built if each.kind.is_module and each.keys.module and not each.scope.prefix]
        placed = [each for each in chosen if each.install.to and each not in modules]
        stored.in_wheel = tuple(each.name for each in (*modules, *placed))
        for each in modules:
            path = linked(each)[0]
            file = File(path.removeprefix("lib/"), path)
            stored.modules[each.import_name] = Module(each.name, file, each.keys.abi3 or "")
        stored.toolkits = {language: tool.version for language, tool in toolchains.items()}
    return stored


class _Parts:
    def __init__(
        self,
        graph: Graph,
        paths: Paths,
        finder: FileFinder,
        toolchains: Mapping[str, GpuToolchain],
        linked: set[Target],
        built: Sequence[Target],
    ) -> None:
        self._graph, self._paths, self._toolchains = graph, paths, toolchains
        self._linked, self._out, self._headers = linked, paths.layout.out, HeaderLists(paths, finder, built)
        self._runtimes: dict[tuple[str, bool], list[str]] = {}

    def of(self, target: Target) -> Part:
        keys = target.keys
        part = Part(target.kind.name, deps=tuple([dep.name for dep in needed_by(target)]))
        if is_installed(target):
            part.project, part.component = target.scope.project.name, target.install.component
        to = installed_in(target) if is_installed(target) else None
        if to and (target.kind.copies or not target.kind.has_install_folder):
            part.files = tuple(File(os.path.normpath(f"{to}/{name}"), path) for name, path in self._loose(target))
        elif target.kind.product not in (Product.OBJECTS, Product.GENERATED_FILES):
            # Without `to`, the prefix is laid out as the output folder is.
            names = [path.removeprefix(self._paths.out) for path in self._graph.nodes[target.name].products]
            placed = [os.path.normpath(f"{to}/{os.path.basename(name)}") for name in names] if to else names
            links = [File(name, link=os.path.basename(before)) for before, name in pairwise(placed)]
            part.products = (*map(File, placed[:1], names), *links)
        if is_installed(target):
            _apply_mode_and_links(target, part)
        if keys.export_name:
            part.export_name = _package_of(target).namespace + keys.export_name
        if target.libs:
            made = (path[len(self._out) + 1 :] for path in target.libs if is_inside(path, self._out))
            part.needed_to_run = tuple(File(name, name) for name in made if ".so" in os.path.basename(name))
            part.vendored = tuple(str(path) for path in target.libs if is_shipped(path, self._paths))
        steps = map(self._graph.steps.get, self._graph.nodes[target.name].steps if target.kind.is_binary else ())
        part.vendored += tuple(path for step in steps if isinstance(step, Link) for path in step.vendored)
        if keys.headers:
            part.headers = tuple(self._headers.named(target))
        if target in self._linked:
            self._offer(target, part)
        if part.headers or part.header_dirs:
            part.searched = self._headers.searched(target)
        elif is_installed(target) and target.kind.is_library and not part.products and names_headers(target):
            raise UserError(f"'{target.name}' would install no header", target.at, "list them under `headers`")
        if to and target.kind.is_library and not part.products:
            move_headers(part, to)
        if is_installed(target) and target.kind.is_library and not part.products:  # its headers are all its files
            part.headers_mode = target.install.mode
        return part

    def _loose(self, target: Target) -> Iterator[tuple[str, str]]:
        """The name and path of each file that a target installs, if it is no library or program."""
        yield from (target.copies or {}).items()
        gen_dir = self._paths.layout.gen_dir(target.name)
        for path in main_files(target, self._paths.layout):
            yield relative(path, gen_dir if is_inside(path, gen_dir) else self._out), path

    def _offer(self, target: Target, part: Part) -> None:
        """Fill in the link flags, libraries and headers that a library's users get."""
        keys, public = target.keys, target.public
        part.public_deps = tuple([dep.name for dep in target.public_deps if dep.name in part.deps])
        if target.kind.is_shared_library:
            part.held_deps = tuple(dep.name for dep in target.own_deps if dep.name in part.public_deps)
        part.whole_archive = keys.whole_archive
        if resolved := self._graph.nodes[target.name].installed:
            part.products = (File(part.products[0].destination, resolved.removeprefix(self._paths.out)),)
        self._offer_link_flags(target, part)
        link: list[str] = []
        toolkit = self._toolchains.get(builtins.toolkit_of(target.name))
        for library in map(str, target.keys_for_users.libs):
            if library.startswith("-L/") and is_ours(target, os.path.normpath(library[2:]), self._paths):
                continue  # the libraries that are taken from there have become paths, and are installed
            if not library.startswith("/"):
                link.append(library if library.startswith("-") else f"-l{library}")
            elif toolkit and toolkit.has_made(library):  # users may link where there is no driver
                link.append(f"lib/buildpy/stubs/{os.path.basename(library)}")
                part.needed_to_link += (File(link[-1], library),)
            elif is_shipped(library, self._paths):
                link.append(f"lib/{os.path.basename(library)}")
            elif is_inside(library, self._out) or (
                is_ours(target, library, self._paths) and library.endswith((".a", ".o"))
            ):
                inside = is_inside(library, self._out)
                link.append(library[len(self._out) + 1 :] if inside else f"lib/{os.path.basename(library)}")
                part.needed_to_link += (File(link[-1], library),)
            else:
                link.append(_without_version(library))
        part.own_libs = len(link) if part.user_deps or keys.find else 0
        if not target.kind.is_shared_library:
            languages = {file.language for file in target.files}
            if target.kind.is_external and not keys.find:
                languages = {builtins.toolkit_of(target.name)}
            for language in sorted(languages - {C.name, ""}):
                link += self._runtime(language, bool(keys.shared_runtime))
            for file in [file for file in target.files if file.archs and file.keys.lto and resolved][:1]:
                part.device_link_flags = self._toolchains[file.language].LTO_FLAGS
        part.link = tuple(link)
        if target.embeds:
            header = embed.header_of(target, self._paths)
            part.may_be_included = (File(os.path.basename(header), header),)
        if public is not NO_PUBLIC_KEYS or target.kind.generates or part.headers:
            self._headers.offer(target, part)

    def _offer_link_flags(self, target: Target, part: Part) -> None:
        """The files of the project that the flags name, such as a version script, are installed too."""

        def spell(flag: str, name: str) -> str | None:
            path = link_flags.path_of(flag, name, self._paths.root)
            if not (is_inside(path, self._out) or tracked.is_file(path)):
                return None
            if not is_ours(target, path, self._paths):
                return path
            destination = f"lib/{target.scope.project.name}/{target_path(target.name)}/{os.path.basename(path)}"
            part.needed_to_link += (File(destination, path),)
            return PREFIX + destination

        part.link_flags = tuple(link_flags.spell_files(target.keys_for_users.link_flags, spell))

    def _runtime(self, language: str, shared: bool) -> list[str]:
        """The runtime libraries of a language, which a user's link with a C compiler would lack."""
        if (language, shared) not in self._runtimes:
            tool = self._toolchains.get(language)
            found = tool.runtime(shared=shared) if tool else []
            self._runtimes[language, shared] = [*found, "-lstdc++", "-lm"]
        return self._runtimes[language, shared]


def _without_version(library: str) -> str:
    """libz.so for libz.so.1.2.13, if they are one file. An update of that package takes the second name away."""
    short = re.sub(r"(?<=\.so)[.\d]+$", "", library)
    return short if short != library and tracked.realpath(short) == tracked.realpath(library) else library


def _package_of(target: Target) -> install.Package:
    project, keys = target.scope.project, package_keys(target)
    namespace = f"{project.name}::" if keys.namespace is None else keys.namespace
    return install.Package(namespace, keys.compatibility, keys.folder or "", keys.targets_files)


def _apply_mode_and_links(target: Target, part: Part) -> None:
    given = target.install
    if given.mode is not None:
        part.files, part.products = (
            tuple(replace(file, mode=given.mode) for file in each) for each in (part.files, part.products)
        )
    part.folders = tuple(map(str, given.folders))
    for name, held in given.links:
        if not held:
            raise UserError(f"the link '{name}' holds nothing", name.at, "write PATH: WHAT IT POINTS TO")
        part.files += (File(below_prefix(name), link=held),)


def _refuse_shared_names(stored: install.Install, targets: Sequence[Target], problems: Problems) -> None:
    """Refuse two targets with one exported name, as CMake would silently keep the first."""
    owners: dict[str, Target] = {}
    for target in targets:
        name = stored.parts[target.name].export_name or _package_of(target).namespace + target.name
        if stored.parts[target.name].is_in_package and (other := owners.setdefault(name, target)) is not target:
            at = (target.keys.export_name or other.keys.export_name or target).at
            problems.add(UserError(f"'{other.name}' and '{target.name}' would both be {name}", at, "rename one"))


def _listed(step: Isolate) -> LinkedObject:
    made = step.output
    return LinkedObject(
        made.path, step.title, made.archs, made.rdc, step.report, variant=step.variant, matrix=step.matrix
    )


def _placed(part: Part, placed: InstallFolders) -> Part:
    """Move each of a part's paths to the folder that the user has asked for."""
    if placed.moved:
        for name in ("products", "needed_to_run", "needed_to_link", "headers"):
            setattr(part, name, tuple(_placed_file(each, placed) for each in getattr(part, name)))
        part.files = tuple(_placed_file(each, placed.of_data) for each in part.files)
        part.folders = tuple(map(placed.of_data, part.folders))
        part.link, part.headers_to = tuple(map(placed, part.link)), placed(part.headers_to)
        marked = re.compile(f"(?<={PREFIX})[^,]+")
        part.link_flags = tuple(marked.sub(lambda found: placed(found[0]), flag) for flag in part.link_flags)
        if usage := part.usage:
            usage.include_dirs = tuple(map(placed, usage.include_dirs))
            usage.force_includes = tuple(map(placed, usage.force_includes))
    return part


def _placed_file(file: File, placed: Callable[[str], str]) -> File:
    """A link to another folder of the prefix follows that."""
    to, held = placed(file.destination), os.path.normpath(f"{os.path.dirname(file.destination) or '.'}/{file.link}")
    file = replace(file, usual=file.destination) if to != file.destination and to.endswith((".cmake", ".pc")) else file
    if "/" not in file.link or file.link.startswith("/") or held.startswith(".."):
        return replace(file, destination=to)
    if os.path.isabs(held := placed(held)) != os.path.isabs(to):
        raise UserError(f"the link {to} would lead to {held}, and only one is in the prefix", hint="make it absolute")
    return replace(file, destination=to, link=os.path.relpath(f"/./{held}", f"/./{os.path.dirname(to)}"))
