"""Adds the steps that let each object launch its own kernels, where objects for other archs or variants may meet."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain

import msgspec
from msgspec.structs import replace

from buildpy.actions.builder import Builder
from buildpy.actions.compile import Object
from buildpy.actions.link_line import Library, TargetObjects, static_deps
from buildpy.actions.variants import Variants, linked
from buildpy.binaries import dynamic_section
from buildpy.binaries.references import closure
from buildpy.builddir.layout import is_inside, relative, target_path
from buildpy.builddir.mixed_archs import COPIES, ISOLATED, ON_HOST, Linked, LinkedObject, ObjectList, Part, compiled
from buildpy.builddir.paths import Paths
from buildpy.gpu.arch import Arch
from buildpy.graph.actions import Artifact, CheckLink, Isolate
from buildpy.plan import installing
from buildpy.plan.model import Target, linked_deps, reach
from buildpy.settings.compilers import Compilers
from buildpy.staleness import tracked
from buildpy.toolchains.host import link_flags

ISOLATE_VERSION = 15  # raise this when isolation changes, so that every object is isolated again
_NAMES_WITHIN = 16 << 20  # bytes


class MixedArchs:
    def __init__(
        self, built: Sequence[Target], builder: Builder, compilers: Compilers, paths: Paths, given: Sequence[str]
    ) -> None:
        """`given` are the user's flags for every link."""
        self._builder, self._compilers, self._paths = builder, compilers, paths
        # What an installed library will be linked with is not known.
        installed = _with_deps([each for each in built if each.kind.is_library and installing.is_installed(each)])
        self._variants = variants = Variants(built, installed, paths)
        self._mixed = _mixed(built) | variants.links
        # A library is built once, so its objects are isolated if any of its users has mixed archs.
        self._in_mixed = {*self._mixed, *reach([dep for each in self._mixed for dep in linked(each)], linked_deps)}
        # Modules and shared libraries may meet in one process, though no link holds them both.
        loaded = [each for each in built if each.kind.is_binary and not each.kind.is_program]
        loaded += _exporting(built, given) if loaded else []
        held = _with_deps(loaded) if len(loaded) > 1 else []
        arch_lists = {file.archs for each in held for file in each.files if file.archs}
        may_meet = len(arch_lists) > 1 or (variants.repeated and variants.repeated_among(held))
        # An installed library has its launchers by their plain names too; its users' copies must not lose to them.
        starts = [*installed, *(loaded if may_meet else ()), *(built if _links_isolated(built, paths, given) else ())]
        self._isolated = _with_all_that_meet(self._in_mixed.union(_with_deps(starts)), built)
        self._held: dict[Target, set[int]] = {}  # the variants in each one's link
        self._lists: dict[Target, str] = {}

    def objects(self, target: Target, objects: list[Object]) -> list[Object]:
        """The objects to link in place of those that a target compiles."""
        if target not in self._isolated:
            return objects
        if self._variants.repeated:
            below = set[int]().union(*(self._held.get(dep, ()) for dep in linked(target)))
            compiles = [self._builder.compiles[each.artifact.path] for each in objects]
            self._held[target] = below | self._variants.number(target, compiles, below)
        numbered = self._variants.of
        return [
            self._isolate(target, it) if it.artifact.archs or it.artifact.path in numbered else it for it in objects
        ]

    def check(
        self, target: Target, own: TargetObjects, libraries: Mapping[Target, Library], device_linked: Sequence[Target]
    ) -> tuple[str, ...]:
        """The step that must pass before a target is linked, if it needs one."""
        if target not in self._mixed and len(self._held.get(target, ())) < 2:
            return ()
        parts = [Part(self._list(target, own), is_whole=True, is_inside=True, is_device_linked=True)]
        inputs = [each.artifact.path for each in own.objects]
        inside = set(reach(target.deps, static_deps))
        for dep in filter(libraries.__contains__, reach(target.deps, linked_deps)):
            library, is_inside = libraries[dep], dep in inside and not dep.kind.is_shared_library
            is_whole, shared = dep.keys.whole_archive or not is_inside, library.path * dep.kind.is_shared_library
            parts.append(Part(self._list(dep, library.contents), is_whole, is_inside, dep in device_linked, shared))
            inputs.append(library.path)
        job = self._write(f"links/{target_path(target.name)}.json", Linked(target=target.name, parts=parts))
        passed = f"{self._paths.out}obj/_checked/{target_path(target.name)}.txt"
        inputs += [job, self._stamp(), *(part.list for part in parts)]
        return (self._builder.add(CheckLink(Artifact(passed, target.name), inputs, [job])),)

    def _isolate(self, target: Target, made: Object) -> Object:
        path, folder = made.artifact.path, f"{self._paths.out}obj/"
        output = replace(made.artifact, path=folder + COPIES + path.removeprefix(folder))
        is_for_gpu, variant = bool(made.artifact.archs), self._variants.of.get(path, 0)
        args = [
            relative(made.file.path, self._paths.root),
            self._compilers.need_gpu(made.file.language).REGISTRATION if is_for_gpu else ON_HOST,
            "mixed" if target in self._in_mixed else "unknown",
            ",".join(map(str, made.artifact.archs)) or ON_HOST,
            self._variants.macros[made.artifact.archs, variant] if variant else "0",
            f"{variant},{self._variants.matrix_of.get(path, '')}".removesuffix(","),
        ]
        # Targets share the step, and one with a mixed link must not lose its stricter form.
        args = known.args if (known := self._builder.steps.get(output.path)) and "mixed" in known.args[2] else args
        self._builder.add(Isolate(output, [path], args, _report_of(output), self._stamp()), target.name)
        return Object(made.file, output)

    def _list(self, target: Target, contents: TargetObjects) -> str:
        if target not in self._lists:
            objects = list(map(self._listed, contents.objects))
            self._lists[target] = self._write(f"objects/{target_path(target.name)}.json", ObjectList(objects=objects))
        return self._lists[target]

    def _listed(self, made: Object) -> LinkedObject:
        paths, artifact = self._paths, made.artifact
        original = compiled(artifact.path, paths)
        return LinkedObject(
            artifact.path,
            relative(made.file.path, paths.root),
            artifact.archs,
            artifact.rdc,
            _report_of(artifact) if original != artifact.path else "",
            made.file.keys.lto,
            self._variants.of.get(original, 0),
            tuple(relative(paths.absolute(each), paths.root) for each in self._builder.compiles[original].members),
            self._variants.matrix_of.get(original, ""),
        )

    def _stamp(self) -> str:
        return self._write("tools/isolate", ISOLATE_VERSION)

    def _write(self, name: str, value: object) -> str:
        self._builder.files[self._paths.layout.state(name)] = msgspec.json.encode(value, enc_hook=str.__str__)
        return self._paths.state(name)


def _report_of(isolated: Artifact) -> str:
    return f"{isolated.path.removesuffix('.o')}.r"


def _with_deps(targets: Sequence[Target]) -> list[Target]:
    return reach([*targets, *chain(*map(linked, targets))], linked_deps)


def _with_all_that_meet(isolated: set[Target], built: Sequence[Target]) -> set[Target]:
    """Isolation renames kernels, so an object without it would no longer share them with one that has equal archs."""
    met: dict[Target, list[Target]] = {}  # for those that hold or link GPU code
    for target in built if isolated else ():
        if (deps := [dep for dep in linked(target) if dep in met]) or any(file.archs for file in target.files):
            met[target] = deps
            for dep in deps:
                met[dep].append(target)
    return closure(isolated, lambda target: met.get(target, ()))


def _mixed(built: Sequence[Target]) -> dict[Target, None]:
    """The targets whose objects, with those of all that they link, have more than one list of archs."""
    # Files share their tuples of archs, and comparing by identity is much quicker than hashing each.
    lists = {id(file.archs): file.archs for target in built for file in target.files if file.archs}
    if len(set(lists.values())) < 2:
        return {}
    held: dict[Target, list[tuple[Arch, ...]]] = {}
    for target in built:
        found = {file.archs for file in target.files if file.archs}.union(*(held[dep] for dep in linked(target)))
        held[target] = list(found)[:2]
    return {
        target: None
        for target, archs in held.items()
        if len(archs) > 1 and (target.kind.is_binary or target.kind.is_library)
    }


def _exporting(built: Sequence[Target], given: Sequence[str]) -> list[Target]:
    """The programs that show their symbols to the modules which they load."""
    found, for_all = set[Target](), link_flags.exports_symbols(given)
    for target in built:
        flags = (*target.keys.link_flags, *target.public.link_flags, *target.libs)
        if for_all or (flags and link_flags.exports_symbols(flags)) or not found.isdisjoint(target.deps):
            found.add(target)
    return [each for each in built if each in found and each.kind.is_program]


def _links_isolated(built: Sequence[Target], paths: Paths, given: Sequence[str]) -> bool:
    """Whether a project has GPU code, and links a prebuilt library which holds isolated objects or loads such a one."""
    flags = {each: _link_words(each) for each in built if each.libs or each.keys.link_flags or each.keys.find}
    if not (flags or given) or not any(file.archs for each in built for file in each.files):
        return False
    tracked.depend_on_variable("LIBRARY_PATH")
    named = link_flags.searched_folders([*given, *chain(*flags.values())]) + os.environ.get("LIBRARY_PATH", "").split(
        ":"
    )
    folders = [*map(paths.absolute, filter(None, named)), *link_flags.USUAL_FOLDERS]
    words = dict.fromkeys([*given, *chain(*flags.values())])
    seen = {path for word in words for path in link_flags.library_files(word, folders, paths.root)}
    todo = sorted(path for path in seen if not is_inside(path, paths.layout.out))
    while todo:
        if _holds_isolated(path := todo.pop()):
            return True
        # The libraries of one package lie side by side.
        if ".so" in path and tracked.is_file(path) and (found := dynamic_section.read(path)):
            new = {os.path.join(os.path.dirname(path), name) for name in found.needed} - seen
            seen |= new
            todo += sorted(new)
    return False


def _link_words(target: Target) -> list[str]:
    if target.kind.is_external and not target.keys.find:  # a toolkit's libraries are not ours
        return []
    libraries = (each if each[0] in "/-" else f"-l{each}" for each in target.libs)
    return [*libraries, *(target.public if target.kind.is_external else target.keys).link_flags]


def _holds_isolated(library: str) -> bool:
    """By its table of names, which stands near the start of an archive and of a shared library."""
    if not tracked.is_file(library):
        return False
    tracked.depend_on(library)
    with open(library, "rb") as file:
        return ISOLATED.encode() in file.read(_NAMES_WITHIN)
