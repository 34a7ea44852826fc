"""graph.json: the build graph, stored for the commands that run after configure."""

from collections.abc import Iterator
from itertools import chain, islice

import msgspec
from msgspec import Struct

from buildpy.builddir import files
from buildpy.builddir.files import Stored
from buildpy.builddir.layout import Layout
from buildpy.graph.actions import AnyStep, Artifact, Compile, Flags, Part, Rule
from buildpy.graph.goals import AnyGoal
from buildpy.graph.model import Graph, Node, Tool

NAME = "graph.json"


class _Compile(Struct, array_like=True, gc=False):
    output: str
    owner: str
    source: str
    flags: int  # an index, as thousands of compiles may share theirs
    after: tuple[str, ...]
    seconds: float
    members: tuple[str, ...] = ()


class _Part(Struct, array_like=True, gc=False):
    whole: str  # the output of its compile
    output: str
    flags: int
    seconds: float
    side: str
    args: tuple[str, ...]
    reads: tuple[str, ...]


class _Graph(Stored, kw_only=True):
    nodes: dict[str, Node]
    flags: list[Flags]
    compiles: list[_Compile]
    steps: list[AnyStep]
    goals: list[AnyGoal]
    default: list[str]
    rules: dict[str, Rule]
    variables: dict[str, list[str]]
    tools: dict[str, Tool] = {}
    is_watched: bool = False
    parts: list[_Part] = []


def encode(graph: Graph) -> Iterator[bytes]:
    """Yield the file in small parts, which is quicker than allocating memory for all of it."""
    numbers: dict[Flags, int] = {}
    for each in chain(graph.compiles.values(), *graph.parts.values()):
        numbers.setdefault(each.flags, len(numbers))
    compiles = (
        _Compile(path, each.output.owner, each.source, numbers[each.flags], each.after, each.seconds, each.members)
        for path, each in graph.compiles.items()
    )
    parts = (
        _Part(path, each.output.path, numbers[each.flags], each.seconds, each.side, each.args, each.reads)
        for path, own in graph.parts.items()
        for each in own
    )
    # msgspec knows only plain str, and text from a recipe is a subclass that remembers its line.
    as_json = msgspec.json.Encoder(enc_hook=str.__str__).encode
    short: dict[str, object] = {
        "goals": graph.goals,
        "default": graph.default,
        "rules": graph.rules,
        "variables": graph.variables,
    }
    short |= {"tools": graph.tools, "is_watched": graph.is_watched}
    yield as_json({"format": files.FORMAT, "nodes": graph.nodes, **short}).removesuffix(b"}")
    long: dict[str, Iterator[object]] = {"flags": iter(numbers), "compiles": compiles, "parts": parts}
    for key, items in (*long.items(), ("steps", iter(graph.steps.values()))):
        yield f',"{key}":['.encode()
        separator = b""
        while some := list(islice(items, 100)):
            yield separator + as_json(some)[1:-1]
            separator = b","
        yield b"]"
    yield b"}"


def load(layout: Layout) -> Graph:
    stored = files.load(layout.state(NAME), _Graph)
    compiles = {}
    for each in stored.compiles:
        flags = stored.flags[each.flags]
        output = Artifact(each.output, each.owner, flags.archs, flags.rdc)
        compiles[each.output] = Compile(output, each.source, flags, each.after, each.seconds, each.members)
    parts: dict[str, tuple[Part, ...]] = {}
    for part in stored.parts:
        whole, flags = compiles[part.whole], stored.flags[part.flags]
        output = whole.output if part.output == part.whole else Artifact(part.output, whole.output.owner, flags.archs)
        new = Part(output, whole.source, flags, whole.after, part.seconds, (), part.side, part.args, part.reads)
        parts[part.whole] = (*parts.get(part.whole, ()), new)
    return Graph(
        nodes=stored.nodes,
        compiles=compiles,
        steps={step.output.path: step for step in stored.steps},
        goals=stored.goals,
        default=stored.default,
        rules=stored.rules,
        variables=stored.variables,
        tools=stored.tools,
        is_watched=stored.is_watched,
        parts=parts,
    )
