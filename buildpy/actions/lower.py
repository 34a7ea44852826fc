"""Turns the planned targets into the build graph, with one method for each kind of product."""

from collections.abc import Callable, Container, Mapping

from msgspec import Struct

from buildpy.actions import commands, embed, goals, installed_archives, parts, rules
from buildpy.actions.builder import Builder, BuildSettings
from buildpy.actions.compile import Compiler
from buildpy.actions.device_link import paths_of
from buildpy.actions.link import Linker
from buildpy.actions.link_line import TargetObjects
from buildpy.actions.mixed_archs import MixedArchs
from buildpy.actions.runtime_flags import RuntimeFlags
from buildpy.actions.unity import Batcher
from buildpy.actions.usage import Usages
from buildpy.builddir.paths import Paths
from buildpy.builddir.runs import data_folder
from buildpy.errors import Problems, UserError
from buildpy.externals import builtins
from buildpy.graph.actions import Artifact, Copy, Flags
from buildpy.graph.model import Graph, Node
from buildpy.kinds import Product
from buildpy.plan import installing
from buildpy.plan.model import ResolvedProject, Target, reach
from buildpy.settings.compilers import Compilers
from buildpy.toolchains.base import PreparedCompile


class Lowered(Struct, frozen=True):
    graph: Graph
    files: Mapping[str, bytes]  # what configure must write for the actions, by absolute path
    prepared: Mapping[Flags, PreparedCompile]  # details of each command line that the stored graph leaves out
    precompiled: Container[str]  # the outputs that are precompiled headers
    batching: Mapping[tuple[str, str], str]  # what a unity build does with a source, by target and path
    undivided: Mapping[str, str]  # as in `Builder`
    notes: list[str]
    oldest_ninja: str  # the ninja version that it requires, if that is newer than usual


def lower(
    project: ResolvedProject,
    compilers: Compilers,
    settings: BuildSettings,
    paths: Paths,
    batcher: Batcher,
    problems: Problems,
) -> Lowered:
    builder = Builder()
    lowering = native = _Lowering(project, builder, compilers, settings, paths, batcher)
    if any(target.scope.is_native for target in project.built):
        native = _Lowering(
            project, builder, compilers.for_build_machine(), settings.for_build_machine(), paths, batcher
        )
        native.products = lowering.products
    for target in project.built:
        try:
            actions = _ACTIONS[target.kind.product]
            lowering.products[target] = actions(native if target.scope.is_native else lowering, target)
        except UserError as error:
            problems.add(UserError(error.cause, error.at or target.at, error.hint))
            lowering.products[target] = []
    problems.check()
    for target in project.built:
        if target.job:
            commands.add(target, target.job, lowering.products, builder, paths, compilers)
    data = {target: _copy_data(target, builder, paths) for target in project.built if target.copies and target.runs}
    commands.refuse_cycles_and_clashes(project.built, builder, problems)
    installed = {}
    for target in installing.linked_by_users(list(filter(installing.is_installed, project.built))):
        with problems:
            installed[target] = installed_archives.add(target, builder, lowering.linker, compilers, paths)
    problems.check()
    nodes = {
        target.name: Node(
            target.kind.name,
            [dep.name for dep in target.deps],
            builder.compiles_of.get(target.name, []),
            builder.steps_of.get(target.name, []),
            lowering.products[target],
            installed.get(target, ""),
            bool(target.embedded) or (target.kind.is_external and builtins.may_hold_device_code(target.name)),
            target.scope.is_native,
            data.get(target, ()),
        )
        for target in project.built
    }
    parts.add(project.built, builder, compilers, settings, paths)
    natives = {name for name, node in nodes.items() if node.is_native}
    used_rules, variables = rules.describe(builder, compilers, settings, paths, natives)
    graph = Graph(
        nodes=nodes,
        compiles=builder.compiles,
        steps=builder.steps,
        goals=goals.goals_of(project, nodes, builder),
        default=[target.name for target in project.groups["all"] if isinstance(target, Target)],
        rules=used_rules,
        variables=variables,
        tools=builder.tools,
        is_watched=settings.is_watched,
        parts=builder.parts,
    )
    files, oldest = builder.files | batcher.to_write(), rules.oldest_ninja(builder, compilers)
    notes = list(builder.notes)
    return Lowered(
        graph, files, builder.prepared, builder.precompiled, builder.batching, builder.undivided, notes, oldest
    )


def _copy_data(test: Target, builder: Builder, paths: Paths) -> tuple[str, ...]:
    start = f"{paths.out}{data_folder(test.name)}"
    copies = ((name, paths(path)) for name, path in (test.copies or {}).items())
    return tuple(builder.add(Copy(Artifact(f"{start}/{name}", test.name), [path], [path])) for name, path in copies)


class _Lowering:
    """Has a method for each product, which adds a target's actions and returns the files that the target is for."""

    def __init__(
        self,
        project: ResolvedProject,
        builder: Builder,
        compilers: Compilers,
        settings: BuildSettings,
        paths: Paths,
        batcher: Batcher,
    ) -> None:
        self._builder, self._paths, self._usages = builder, paths, Usages(paths)
        self._compiler = Compiler(builder, compilers, settings, paths, batcher, project.macros)
        self._object_libraries: dict[Target, TargetObjects] = {}
        for_links = [flag for role, flags in settings.flags.items() if role.startswith("link") for flag in flags]
        self._mixed = MixedArchs(project.built, builder, compilers, paths, for_links)
        self.linker = Linker(builder, compilers, settings, paths, self._mixed)
        self._runtime_flags = RuntimeFlags(builder, compilers, self.linker.lines)
        self.products: dict[Target, list[str]] = {}

    def nothing(self, target: Target) -> list[str]:
        return []

    def objects(self, target: Target) -> list[str]:
        contents = self._object_libraries[target] = self._contents(target)
        return paths_of(contents.objects) + contents.others

    def archive(self, target: Target) -> list[str]:
        return self.linker.archive(target, self._contents(target))

    def shared_library(self, target: Target) -> list[str]:
        return self.linker.shared_library(target, self._contents(target))

    def module(self, target: Target) -> list[str]:
        return self.linker.module(target, self._contents(target))

    def program(self, target: Target) -> list[str]:
        return self.linker.program(target, self._contents(target))

    def device_binaries(self, target: Target) -> list[str]:
        return self._compiler.binaries(target, self._usages.of(target))

    def header_objects(self, target: Target) -> list[str]:
        return self._compiler.headers(target, self._usages.of(target))

    def compile_error(self, target: Target) -> list[str]:
        """Add the compile of a test that must not compile. No goal builds it; the test runner and `affected` use it."""
        self._compiler.objects(target, self._usages.of(target))
        return []

    def generated_files(self, target: Target) -> list[str]:
        """Claim a command's outputs. Its action is added last, when all that it might read is known."""
        outputs = [self._builder.claim(self._paths(path), target) for path in target.outputs]
        return outputs if target.job else []

    def _contents(self, target: Target) -> TargetObjects:
        compiled = self._compiler.objects(target, self._usages.of(target))
        self._runtime_flags.check(target, compiled)
        objects, others = self._mixed.objects(target, compiled), []
        if self._object_libraries and any(dep.kind.passes_objects for dep in target.deps):
            passed = reach(target.deps, lambda dep: dep.deps if dep.kind.passes_objects else ())
            if parts := [self._object_libraries[dep] for dep in passed if dep in self._object_libraries]:
                # They come first, as in CMake, so that their start-up code has run before their user's.
                objects = [*(each for part in parts for each in part.objects), *objects]
                objects = list({each.artifact.path: each for each in objects}.values())
                others = list(dict.fromkeys(path for part in parts for path in part.others))
        if target.embeds:
            binaries = [dep for dep in target.deps if dep.kind.product is Product.DEVICE_BINARIES]
            files = [self._paths(file.path) for file in target.embedded]
            files += [path for dep in binaries for path in self.products[dep]]
            others += embed.add(target, files, self._builder, self._paths)
        return TargetObjects(objects, others)


_ACTIONS: dict[Product, Callable[[_Lowering, Target], list[str]]] = {
    Product.NOTHING: _Lowering.nothing,
    Product.OBJECTS: _Lowering.objects,
    Product.ARCHIVE: _Lowering.archive,
    Product.SHARED_LIBRARY: _Lowering.shared_library,
    Product.MODULE: _Lowering.module,
    Product.PROGRAM: _Lowering.program,
    Product.DEVICE_BINARIES: _Lowering.device_binaries,
    Product.GENERATED_FILES: _Lowering.generated_files,
    Product.INSTALLED_FILES: _Lowering.nothing,
    Product.HEADER_OBJECTS: _Lowering.header_objects,
    Product.COMPILE_ERROR: _Lowering.compile_error,
}
