"""The types of the whole build graph, and of each target's part of it. A graph never changes once it is made."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from buildpy.graph.actions import WATCH, AnyStep, Artifact, Compile, Flags, Part, Rule
from buildpy.graph.goals import AnyGoal


class Node(Struct, frozen=True, array_like=True, gc=False):
    """One built target's share of the graph."""

    kind: str
    deps: list[str]
    compiles: list[str]  # by their outputs
    steps: list[str]
    products: list[str]  # the files that the target is for, the main one first
    installed: str = ""  # a file to install in place of the main product
    has_foreign_code: bool = False  # it may bring device code that this build did not compile
    is_native: bool = False  # in a cross build, it is for the machine that builds
    data: tuple[str, ...] = ()  # the copies of a test's data


class Tool(Struct, frozen=True):
    """The files and variables that a compiler is known to read, for when it cannot be watched."""

    files: tuple[str, ...]  # the program first
    variables: tuple[str, ...]
    command: tuple[str, ...] = ()  # starts it with no launcher. Variables to set may come first, as in a shell.


class Graph(Struct, frozen=True, kw_only=True, dict=True):
    nodes: Mapping[str, Node]  # by target, each after its deps
    compiles: Mapping[str, Compile]  # by output
    steps: Mapping[str, AnyStep]  # by first output
    goals: Sequence[AnyGoal]
    default: Sequence[str]  # the targets that plain `ninja` asks for
    rules: Mapping[str, Rule]
    variables: Mapping[str, list[str]]  # the arguments that each of the rules' variables stands for
    tools: Mapping[str, Tool] = {}  # by role
    is_watched: bool = False  # this machine could build the watcher
    parts: Mapping[str, tuple[Part, ...]] = {}  # by the output of a compile that is divided; each after those it reads

    @cached_property
    def jobs(self) -> Mapping[str, Compile]:
        """The compiles as ninja runs them, by output: each one whole, or else its parts."""
        if not self.parts:
            return self.compiles
        return {job.output.path: job for path, each in self.compiles.items() for job in self.parts.get(path, (each,))}

    def jobs_of(self, outputs: Iterable[str]) -> list[str]:
        """The outputs of some compiles, with those of their parts."""
        parts = self.parts
        return [job.output.path for path in outputs for job in parts.get(path) or (self.compiles[path],)]

    def outputs_of(self, node: Node) -> list[str]:
        """The first output of each command that ninja runs for a target."""
        return [*(self.jobs_of(node.compiles) if self.parts else node.compiles), *node.steps]

    def artifact(self, path: str) -> Artifact:
        return (self.compiles.get(path) or self.steps[path]).output

    def command_of(self, rule: str, flags: Flags, source: str, output: str) -> str:
        """The shell's command for a compile that ninja does not run. It still has WATCH before each tool."""
        values = {**self.variables, "flags": flags.args, "source": [source], "out": [output]}

        def filled(found: re.Match[str]) -> str:
            return "$" if found[1] == "$" else found[0] if found[0] == WATCH.strip() else shlex.join(values[found[1]])

        return re.sub(r"\$(\w+|\$)", filled, self.rules[rule].command)

    def reach(self, starts: Iterable[str], through: Callable[[Node], bool] | None = None) -> list[str]:
        """`starts`, and their deps at any depth. With `through`, only the deps that pass it count."""
        found = dict.fromkeys(starts)
        todo = list(found)
        while todo:
            for dep in self.nodes[todo.pop()].deps:
                if dep not in found and (through is None or through(self.nodes[dep])):
                    found[dep] = None
                    todo.append(dep)
        return list(found)
