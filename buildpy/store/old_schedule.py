"""Reads a folder that buildpy 0.1 configured, which has schedule.json in place of graph.json.

Such a graph has no commands. It serves `buildpy report`; the commands that build configure the folder again first.
"""

import os

from msgspec import Struct

from buildpy.gpu.arch import Arch, images, parse_arch
from buildpy.graph import actions
from buildpy.graph.actions import AnyStep, Artifact, Compile, Flags
from buildpy.graph.model import Graph, Node
from buildpy.store import files, plan, settings
from buildpy.store.files import Stored
from buildpy.store.layout import Layout
from buildpy.store.paths import Paths

NAME = "schedule.json"


class _Compile(Struct, array_like=True):
    source: str
    language: str
    threads: int
    memory: int
    seconds: float
    after: tuple[str, ...]


class _Step(Struct, array_like=True):
    rule: str
    outputs: list[str]
    inputs: list[str]
    after: tuple[str, ...]


class _Schedule(Stored, kw_only=True):
    compiles: dict[str, _Compile]
    steps: list[_Step]
    targets: dict[str, list[str]]  # the first output of each of a target's compiles and steps


def load(layout: Layout) -> Graph:
    old, planned = files.load(layout.state(NAME), _Schedule), files.load(layout.state(plan.NAME), plan.Plan)
    paths = Paths(settings.root_of(layout.out, settings.load(layout.out)), layout)
    old_steps = {step.outputs[0]: step for step in old.steps}
    nodes: dict[str, Node] = {}
    compiles: dict[str, Compile] = {}
    steps: dict[str, AnyStep] = {}
    for name, outputs in old.targets.items():
        target = planned.targets[name]
        archs = {paths(os.path.normpath(f"{paths.root}/{source.path}")): source.archs for source in target.sources}
        compiled = [path for path in outputs if path in old.compiles]
        others = [path for path in outputs if path in old_steps]
        for path in compiled:
            compiles.setdefault(
                path, _compile(path, name, old.compiles[path], archs.get(old.compiles[path].source, []))
            )
        steps.update((path, _step(name, old_steps[path])) for path in others)
        nodes[name] = Node(target.kind, target.deps, compiled, others, [paths.out + path for path in target.outputs])
    return Graph(nodes=nodes, compiles=compiles, steps=steps, goals=(), default=(), rules={}, variables={})


def _compile(path: str, owner: str, old: _Compile, names: list[str]) -> Compile:
    archs: tuple[Arch, ...] = tuple(map(parse_arch, names))
    binary = not path.endswith(".o")
    if binary:
        archs = tuple(image for arch in archs for image, ending in images(arch) if path.endswith(ending))
    flags = Flags(old.language, old.language, [], archs, False, binary, old.threads, old.memory, False, ())
    return Compile(Artifact(path, owner, archs), old.source, flags, old.after, old.seconds)


def _step(owner: str, old: _Step) -> AnyStep:
    output = Artifact(old.outputs[0], owner)
    match old.rule:
        case actions.Archive.RULE:
            return actions.Archive(output, old.inputs, [])
        case actions.Link.RULE:
            return actions.Link(output, old.inputs, [], "")
        case actions.Symlink.RULE:
            return actions.Symlink(output, old.inputs, [], old.after[0])
        case actions.Interface.RULE:
            return actions.Interface(output, old.inputs, [], old.after)
        case actions.Embed.RULE:
            return actions.Embed(output, old.inputs, [], old.inputs[-1])
        case actions.Command.RULE:
            return actions.Command(output, old.inputs, [], old.outputs[1:])
    return actions.DeviceLink(output, old.inputs, [], old.rule.removesuffix("_link"), old.rule)
