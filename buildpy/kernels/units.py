"""Finds the compiles of GPU sources that the names on a command line mean, and where their machine code ends up."""

import os
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from buildpy.builddir.folder import Folder
from buildpy.builddir.layout import relative
from buildpy.errors import UserError, some
from buildpy.gpu.arch import Arch, parse_arch, split_list
from buildpy.graph.actions import Compile, DeviceLink
from buildpy.kinds import KINDS
from buildpy.selecting import choose


class Unit(Struct, eq=False):
    """One source, compiled in one way. Several targets may share it."""

    source: str  # from the root
    path: str  # as commands spell it
    action: Compile  # for a unity batch, that of the batch
    targets: list[str]
    archs: list[Arch]  # the chosen ones
    links: list[DeviceLink]  # with rdc, the steps that make its machine code
    is_named: bool  # as a file, and not by way of a target

    @property
    def holders(self) -> list[str]:
        """The files of the build that hold its code."""
        return [each.output.path for each in self.links] or [self.action.output.path]


def every_unit(folder: Folder) -> list[Unit]:
    graph, paths = folder.graph(), folder.paths
    links = defaultdict(list)
    for node in graph.nodes.values():
        for step in (each for path in node.steps if isinstance(each := graph.steps[path], DeviceLink)):
            inputs = {
                *step.inputs,
                *(path for each in step.inputs if each in graph.steps for path in graph.steps[each].inputs),
            }
            inputs |= {path for each in inputs if each in graph.steps for path in graph.steps[each].inputs}  # isolated
            for path in inputs:
                links[path].append(step)
    found: dict[tuple[str, str], Unit] = {}
    for name, node in graph.nodes.items():
        if KINDS[node.kind].is_test and not set(node.products) - set(node.compiles):
            continue  # a test that only compiles
        for action in (each for each in map(graph.compiles.__getitem__, node.compiles) if each.flags.archs):
            output = action.output.path
            for path in action.members or (action.source,):
                source, archs = relative(paths.absolute(path), folder.root), list(action.flags.archs)
                unit = Unit(source, path, action, [], archs, links[output] if action.flags.rdc else [], False)
                found.setdefault((output, path), unit).targets.append(name)
    return list(found.values())


def chosen(folder: Folder, names: Sequence[str], archs: Sequence[str], *, need_machine_code: bool = True) -> list[Unit]:
    """A target stands for its sources and those of its deps; beside a file, for that file's compile in it."""
    plan, every = folder.plan(), every_unit(folder)
    sources = {name: choose.source(plan, folder.root, name) for name in names}
    named = {each for each in sources.values() if each}
    asked = [name for name, source in sources.items() if not source]
    targets = set(folder.graph().reach(choose.targets(plan, asked or ([] if named else ["all"]))))
    units = [
        each
        for each in every
        if (each.source in named or not named) and (not targets.isdisjoint(each.targets) or (named and not asked))
    ]
    for source in sorted(named - {each.source for each in units}):
        is_elsewhere = any(each.source == source for each in every)
        cause = f"is no source of {some(asked)}" if is_elsewhere else "is not compiled for a GPU, so it has no kernel"
        raise UserError(f"{source} {cause}", hint=f"see `buildpy explain {source}`")
    if not units:
        raise UserError(f"{some(asked) or 'the project'} has no source that is compiled for a GPU")
    what = some(map(os.path.basename, names)) or "the project"
    built = {arch.code: None for each in units for arch in each.archs}
    wanted = set()
    for arch in (parse_arch(word).code for text in archs for word in split_list(text)):
        meant = {arch} & {*built} or {each for each in built if arch in (each.rstrip("af"), each.partition(":")[0])}
        if not meant:
            hint = f"it is built for {', '.join(built)}; `buildpy configure --archs` asks for others"
            raise UserError(f"{what} is not built for arch {arch}", hint=hint)
        wanted |= meant
    for unit in units:
        unit.is_named = bool(named)
        unit.archs = [each for each in unit.archs if not wanted or each.code in wanted]
        if need_machine_code and not unit.links:
            unit.archs = [each for each in unit.archs if each.real]
    if not any(each.archs for each in units):
        raise UserError(f"{what} is built as PTX alone, which has no machine code", hint="see `buildpy asm --ptx`")
    return [each for each in units if each.archs]
