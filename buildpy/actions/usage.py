"""Works out what a target gets from its deps: settings and headers for its compiles, and libraries for its link."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from buildpy.actions.model import Paths
from buildpy.plan.model import NO_KEYS, Target
from buildpy.recipe.keys import CompileKeys, merge
from buildpy.store.layout import Layout
from buildpy.toolchains.file_kinds import is_header, language_of_file

_FIELDS = CompileKeys.__struct_fields__


class Usage(Struct, frozen=True, eq=False):
    keys: CompileKeys
    after: tuple[str, ...]  # the generated files that a compile may include


def reach(starts: Sequence[Target], onward: Callable[[Target], Sequence[Target]]) -> list[Target]:
    """Everything reachable, in a linker's order: each before its own deps, and otherwise as listed."""
    order, seen = [], set()
    todo: list[tuple[Target, bool]] = [(target, False) for target in starts]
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


class Usages:
    def __init__(self, layout: Layout, paths: Paths) -> None:
        self._layout, self._paths = layout, paths
        self._known: dict[tuple[Target, ...], Usage] = {}
        self._exported: dict[Target, dict[str, Any]] = {}

    def of(self, deps: tuple[Target, ...]) -> Usage:
        usage = self._known.get(deps)
        if usage is None:
            values: dict[str, Any] = {}
            after = []
            for dep in reach(deps, lambda target: target.public_deps):
                merge(values, self._exports(dep))
                if dep.job:
                    after += [self._paths(path) for path in dep.outputs if not language_of_file(path)][:1]
            usage = self._known[deps] = Usage(CompileKeys(**values), tuple(after))
        return usage

    def _exports(self, target: Target) -> dict[str, Any]:
        values = self._exported.get(target)
        if values is None:
            public = target.public
            values = {} if public is NO_KEYS else {key: getattr(public, key) for key in _FIELDS if getattr(public, key)}
            if target.keys.kind == "command":
                gen_dir = self._layout.gen_dir(target.name)
                elsewhere = any(not path.startswith(gen_dir + "/") and is_header(path) for path in target.outputs)
                merge(values, {"include_dirs": (gen_dir, *[self._layout.out] * elsewhere)})
            elif target.embeds:
                merge(values, {"include_dirs": (self._layout.gen_dir(target.name),)})
            self._exported[target] = values
        return values
