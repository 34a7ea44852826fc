"""At configure time, works out the contents of install.json: the files to copy, and the packages' flags."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise

from msgspec.structs import replace

from buildpy.actions import embed
from buildpy.actions.link_line import is_shipped
from buildpy.actions.usage import Usages
from buildpy.builddir import install
from buildpy.builddir.install import PREFIX, File, InstallFolders, Module, Part, Usage
from buildpy.builddir.layout import is_inside, is_vendored, relative, target_path
from buildpy.builddir.mixed_archs import LinkedObject, compiled
from buildpy.builddir.paths import Paths
from buildpy.errors import Problems, UserError, place_of
from buildpy.externals import builtins
from buildpy.graph.actions import Isolate, Link
from buildpy.graph.model import Graph
from buildpy.kinds import Product
from buildpy.plan.files import FileFinder
from buildpy.plan.installing import installed_in, is_installed, linked_by_users, needed_by
from buildpy.plan.model import NO_PUBLIC_KEYS, ResolvedProject, Target, reach
from buildpy.plan.products import linked, main_files
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.keys import Package
from buildpy.recipe.values import below_prefix
from buildpy.staleness import tracked
from buildpy.toolchains.file_kinds import is_header
from buildpy.toolchains.gpu_base import GpuToolchain
from buildpy.toolchains.host import link_flags
from buildpy.toolchains.languages import LANGUAGES, C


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
        self._users = defaultdict[Target, list[Target]](list)
        for target in built:
            for dep in target.deps:
                self._users[dep].append(target)
        self._graph, self._paths, self._finder, self._toolchains = graph, paths, finder, toolchains
        self._linked, self._out, self._usages = linked, paths.layout.out, Usages(paths)
        self._left_out: dict[tuple[str, str], list[str]] = {}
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
            part.headers = tuple(self._named_headers(target))
        if target in self._linked:
            self._offer(target, part)
        if part.headers or part.header_dirs:
            part.searched = self._searched(target)
        elif is_installed(target) and target.kind.is_library and not part.products and _names_headers(target):
            raise UserError(f"'{target.name}' would install no header", target.at, "list them under `headers`")
        if to and target.kind.is_library and not part.products:
            _move_headers(part, to)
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
        part.whole_archive = keys.whole_archive
        if resolved := self._graph.nodes[target.name].installed:
            part.products = (File(part.products[0].destination, resolved.removeprefix(self._paths.out)),)
        self._offer_link_flags(target, part)
        link: list[str] = []
        toolkit = self._toolchains.get(builtins.toolkit_of(target.name))
        for library in map(str, target.keys_for_users.libs):
            if library.startswith("-L/") and self._is_ours(target, os.path.normpath(library[2:])):
                continue  # the libraries that are taken from there have become paths, and are installed
            if not library.startswith("/"):
                link.append(library if library.startswith("-") else f"-l{library}")
            elif toolkit and toolkit.has_made(library):  # users may link where there is no driver
                link.append(f"lib/buildpy/stubs/{os.path.basename(library)}")
                part.needed_to_link += (File(link[-1], library),)
            elif is_shipped(library, self._paths):
                link.append(f"lib/{os.path.basename(library)}")
            elif is_inside(library, self._out) or (self._is_ours(target, library) and library.endswith((".a", ".o"))):
                inside = is_inside(library, self._out)
                link.append(library[len(self._out) + 1 :] if inside else f"lib/{os.path.basename(library)}")
                part.needed_to_link += (File(link[-1], library),)
            else:
                link.append(_without_version(library))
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
            self._offer_headers(target, part)

    def _offer_link_flags(self, target: Target, part: Part) -> None:
        """The files of the project that the flags name, such as a version script, are installed too."""

        def spell(flag: str, name: str) -> str | None:
            path = link_flags.path_of(flag, name, self._paths.root)
            if not (is_inside(path, self._out) or tracked.is_file(path)):
                return None
            if not self._is_ours(target, path):
                return path
            destination = f"lib/{target.scope.project.name}/{target_path(target.name)}/{os.path.basename(path)}"
            part.needed_to_link += (File(destination, path),)
            return PREFIX + destination

        part.link_flags = tuple(link_flags.spell_files(target.keys_for_users.link_flags, spell))

    def _offer_headers(self, target: Target, part: Part) -> None:
        keys, public = target.keys, target.public
        folders = [*public.include_dirs, *public.system_include_dirs]
        ours = [folder for folder in folders if self._is_ours(target, folder)]
        for folder in ours:
            self._finder.refuse_mistyped_folder(text_at(f"{folder}/**", place_of(folder) or target.at), folder)
        takes_all = _package_keys(target).headers == "public"
        if target.kind.generates and takes_all:
            roots = [self._paths.layout.gen_dir(target.name), self._out]
            made = {path: next(root for root in roots if is_inside(path, root)) for path in target.outputs}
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
        """The files of `headers`. Each is installed under the name by which users include it."""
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
            for path in (each for each in found if not self._is_left_out(target, each)):
                root = next(filter(None, (_include_root(path, folders) for folders in searched)), start)
                yield File(_below(path, root), path)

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

    def _is_ours(self, target: Target, path: str) -> bool:
        """Whether a path belongs to the project, and so is copied. The rest is used where it is."""
        if target.kind.is_external:
            return is_inside(path, self._out) or (
                bool(target.keys.find) and is_vendored(f"{path}/", self._paths.root, self._paths.layout)
            )
        return any(is_inside(path, home) for home in (self._out, self._paths.root, target.scope.root_dir))

    def _searched(self, target: Target) -> tuple[str, ...]:
        """A library without sources has its headers compiled by its users."""
        folders = dict.fromkeys([self._paths.layout.gen_dir(target.name)] * target.embeds)
        for each in (target, *(() if target.files else self._users[target])):
            for keys in {
                id(it): it for it in (each.keys, self._usages.of(each).keys, *(file.keys for file in each.files))
            }.values():
                folders |= dict.fromkeys((*keys.include_dirs, *keys.system_include_dirs))
        root, layout = self._paths.root, self._paths.layout
        return tuple(it for it in folders if is_inside(it, self._out) or is_vendored(f"{it}/", root, layout))

    def _runtime(self, language: str, shared: bool) -> list[str]:
        """The runtime libraries of a language, which a user's link with a C compiler would lack."""
        if (language, shared) not in self._runtimes:
            tool = self._toolchains.get(language)
            found = tool.runtime(shared=shared) if tool else []
            self._runtimes[language, shared] = [*found, "-lstdc++", "-lm"]
        return self._runtimes[language, shared]


def _names_headers(target: Target) -> bool:
    """As CMake's users do, among the sources."""
    return any(isinstance(each, str) and is_header(each) for each in target.keys.sources)


def _without_version(library: str) -> str:
    """libz.so for libz.so.1.2.13, if they are one file. An update of that package takes the second name away."""
    short = re.sub(r"(?<=\.so)[.\d]+$", "", library)
    return short if short != library and tracked.realpath(short) == tracked.realpath(library) else library


def _package_keys(target: Target) -> Package:
    written = target.scope.project.package
    return Package(**written.resolve(target.scope)) if written else Package()


def _package_of(target: Target) -> install.Package:
    project, keys = target.scope.project, _package_keys(target)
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
    return LinkedObject(made.path, step.title, made.archs, made.rdc, step.report, variant=step.variant)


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
    if "/" not in file.link or file.link.startswith("/") or held.startswith(".."):
        return replace(file, destination=to)
    if os.path.isabs(held := placed(held)) != os.path.isabs(to):
        raise UserError(f"the link {to} would lead to {held}, and only one is in the prefix", hint="make it absolute")
    return replace(file, destination=to, link=os.path.relpath(f"/./{held}", f"/./{os.path.dirname(to)}"))


def _move_headers(part: Part, to: str) -> None:
    """Apply `install: {to: …}` to a header-only library."""

    def moved(path: str) -> str:
        return os.path.normpath(to + path.removeprefix("include")) if is_inside(path, "include") else path

    part.headers = tuple(File(moved(file.destination), file.source) for file in part.headers)
    part.headers_to = to
    if usage := part.usage:
        usage.include_dirs, usage.force_includes = (
            tuple(map(moved, each)) for each in (usage.include_dirs, usage.force_includes)
        )


def _include_root(path: str, folders: Sequence[str]) -> str | None:
    """The folder that becomes include/. Where include folders nest, one of that name wins, and else the outer one."""
    holding = (folder for folder in folders if is_inside(path, folder))
    return min(holding, key=lambda folder: (not folder.endswith("/include"), len(folder)), default=None)


def _below(path: str, folder: str) -> str:
    return "include" + path[len(folder.rstrip("/")) :]
