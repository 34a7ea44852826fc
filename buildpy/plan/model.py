"""The types that the planner hands to later stages. Paths are absolute.

A recipe's entry becomes one or more `Declared` targets. The planner turns each into a `Target`, which is built, or a
`Skipped` one. None of these changes after it is made.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from msgspec import Struct

from buildpy.errors import Place
from buildpy.generators.job import Job
from buildpy.gpu.arch import Arch
from buildpy.kinds import Kind
from buildpy.plan.scope import Scope
from buildpy.recipe.expressions.expression import Names
from buildpy.recipe.keys import Expect, FileKeys, Install, Public, RunKeys, TargetKeys
from buildpy.recipe.shapes import Block

_Node = TypeVar("_Node")
NO_PUBLIC_KEYS = Public()
_USUAL_INSTALL = Install()


class Reason(Struct, frozen=True):
    """Why something is left out. The text names the recipe line; the hint says what would bring it back."""

    text: str
    hint: str = ""


Dropped = tuple[str, Sequence[Reason]]  # a file that a condition, a dtype or an arch leaves out
Excluded = tuple[str, Reason]  # a file that `exclude` leaves out


class File(Struct, frozen=True, gc=False):
    path: str
    language: str  # empty for a file that is embedded or only installed
    archs: tuple[Arch, ...]
    keys: FileKeys  # the target's keys, merged with those of the file's filters and source sets
    why: tuple[str, ...] = ()


class PlannedRun(Struct, frozen=True, gc=False):
    """One start of a test or a benchmark."""

    name: str
    keys: RunKeys | TargetKeys
    workdir: str | None
    launcher: tuple[str, ...] = ()
    script: tuple[str, ...] = ()  # the arguments that take the place of a program
    expect: Expect | None = None
    data: tuple[str, ...] = ()  # keys of its target's `copies`


class TargetBase(Struct, frozen=True, eq=False):
    """What the recipes say of a target."""

    name: str
    at: Place
    kind: Kind
    keys: TargetKeys  # merged with its own public keys
    scope: Scope
    names: Names
    public: Public  # for an external that was found, also what finding it gave
    why: tuple[str, ...]  # why it is built

    @property
    def local_name(self) -> str:
        """Its name without the prefix of the external whose recipe declares it."""
        return self.name.removeprefix(self.scope.prefix)


class Declared(TargetBase, frozen=True, eq=False):
    reasons: Sequence[Reason] = ()  # reasons to skip it that are known before its deps and files, such as its `when`


class Target(TargetBase, frozen=True, eq=False, kw_only=True):
    deps: tuple["Target", ...]
    public_deps: tuple["Target", ...]
    skipped_deps: tuple[str, ...]  # optional ones
    files: Sequence[File]
    embedded: Sequence[File]
    embeds: bool  # it gets NAME_embed.h, even when filters leave that empty
    dropped: Sequence[Dropped]
    excluded: Sequence[Excluded]
    folder: str  # where an external was found
    inputs: Sequence[str]  # files that it reads and does not compile: a command's, a test's, or those to install
    mentions: Sequence[str]  # paths in the output folder that a command's arguments name
    outputs: Sequence[str]  # of a command
    job: Job | None  # of a command that runs at build time
    runs: Sequence[PlannedRun] = ()
    copies: Mapping[str, str] | None = None  # a test's data, or the files to install: each one's path, by its new name

    @property
    def install(self) -> Install:
        written = self.keys.install
        return Install(**written.resolve(self.names)) if isinstance(written, Block) else _USUAL_INSTALL

    @property
    def own_deps(self) -> tuple["Target", ...]:
        """The deps that it is compiled and linked with, which leaves out those under `interface` alone."""
        if not self.keys.interface:
            return self.deps
        for_users = [name for block in self.keys.interface for name in block.resolve(self.names).get("deps", ())]
        alone = {name for name in for_users if for_users.count(name) == self.keys.deps.count(name)}
        return tuple(dep for dep in self.deps if dep.local_name not in alone)

    @property
    def file_name(self) -> str:
        return str(self.keys.output_name or self.local_name)

    @property
    def import_name(self) -> str:
        return str(self.keys.module or self.file_name.removesuffix(".so"))

    @property
    def keys_for_users(self) -> Public | TargetKeys:
        """The keys whose `link_flags` and `libs` reach its users."""
        return self.public if self.kind.links_privately else self.keys

    @property
    def libs(self) -> Sequence[str]:
        """The libraries that it needs. An external has only those that it gives its users."""
        return self.public.libs if self.kind.is_external else self.keys.libs


FINDS_NO_SOURCE = "finds no source"  # how the reason starts if its globs are empty


class Skipped(TargetBase, frozen=True, eq=False):
    reasons: Sequence[Reason]
    deps: tuple[str, ...] = ()
    skipped_deps: tuple[str, ...] = ()
    dropped: Sequence[Dropped] = ()
    excluded: Sequence[Excluded] = ()


Resolved = Target | Skipped


class ResolvedProject(Struct, frozen=True, kw_only=True):
    targets: Mapping[str, Resolved]  # in the recipes' order
    built: Sequence[Target]  # each after its deps
    groups: Mapping[str, Sequence[Resolved]]
    macros: Mapping[Target, tuple[str, ...]]  # from define_if_excluded, which other targets' files decide
    root: Scope
    excluded: Sequence[Excluded]  # files that `exclude` kept out of a `foreach`


def linked_deps(target: Target) -> Sequence[Target]:
    return target.deps if target.kind.is_linked_by_users else ()


def reach(starts: Sequence[_Node], onward: Callable[[_Node], Sequence[_Node]]) -> list[_Node]:
    """Everything reachable, in a linker's order: each before its own deps, and otherwise as listed."""
    order, seen = [], set()
    todo: list[tuple[_Node, bool]] = [(target, False) for target in starts]
    while todo:
        target, finished = todo.pop()
        if finished:
            order.append(target)
        elif target not in seen:
            seen.add(target)
            todo.append((target, True))
            for dep in onward(target):
                if dep not in seen:
                    todo.append((dep, False))
    order.reverse()
    return order


class Reach:
    """`reach` with a cache, for many queries on one graph."""

    MAX_CACHED = 200  # the longest answer to cache; a long chain would otherwise take quadratic memory

    def __init__(self, onward: Callable[[Target], Sequence[Target]]) -> None:
        self._onward = onward
        self._backwards: dict[Target, tuple[Target, ...] | None] = {}

    def __call__(self, starts: Sequence[Target]) -> list[Target]:
        found = self._joined(starts, 0)
        return reach(starts, self._onward) if found is None else list(found[::-1])

    def _joined(self, targets: Sequence[Target], depth: int) -> tuple[Target, ...] | None:
        parts: tuple[Target, ...] = ()
        known = self._backwards
        for target in reversed(targets):
            if target not in known:
                below = self._joined(self._onward(target), depth + 1) if depth < self.MAX_CACHED else None
                known[target] = None if below is None or len(below) > self.MAX_CACHED else (*below, target)
            if (part := known[target]) is None or len(parts) > 10 * self.MAX_CACHED:
                return None
            parts += part
        return parts if len(targets) < 2 else tuple(dict.fromkeys(parts))
