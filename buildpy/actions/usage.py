"""Works out what a target's compiles get from its deps: their public settings, and their generated headers."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain, filterfalse
from operator import attrgetter
from typing import Any

from msgspec import Struct

from buildpy.builddir.paths import Paths
from buildpy.errors import UserError, place_of
from buildpy.generators.job import finished_path
from buildpy.plan.model import NO_PUBLIC_KEYS, Reach, Target, reach
from buildpy.recipe.keys import CompileKeys
from buildpy.recipe.shapes import merge
from buildpy.toolchains.file_kinds import is_header, language_of_file

_FIELDS = CompileKeys.__struct_fields__
Macros = tuple[tuple[str, str | None], ...]


class Usage(Struct, frozen=True, eq=False):
    keys: CompileKeys
    after: tuple[str, ...]  # as in `Compile`

    def macros(self, target: Target, own: Macros) -> dict[str, str | None]:
        """The defines of a source. A dep's headers must mean to its users what they mean to the dep."""
        every = self.keys.defines + own
        values = dict(every)
        if not self.keys.defines or len(values) in (len(every), len(set(every))):
            return values
        deps = reach(target.own_deps, attrgetter("public_deps"))
        # What the target shares with others is no choice of its own.
        defaults = (block.resolve(target.names, ["defines"]).get("defines", ()) for block in target.scope.defaults)
        shared = {_place(name) for name, _ in chain(*defaults, *(dep.keys.defines for dep in deps))}
        chosen = {name: _place(name) not in shared for name, _ in own}
        nearest: dict[str, Target] = {}
        for dep in deps:
            for name, value in dict(dep.public.defines).items():
                if chosen.get(name):
                    continue
                if (first := nearest.setdefault(name, dep)) is dep:
                    values[name] = value
                elif _meant(value) != _meant(values[name]) and dep not in reach([first], attrgetter("public_deps")):
                    cause = f"'{first.name}' and '{dep.name}' give '{target.name}' different values of {name}"
                    raise UserError(cause, target.at, f"make them agree, or define {name} in this target")
        return values


class Usages:
    def __init__(self, paths: Paths) -> None:
        self._layout, self._paths = paths.layout, paths
        self._known: dict[tuple[Target, ...], Usage] = {}
        self._reach, self._noted = Reach(attrgetter("public_deps")), set[Target]()
        self._exported: dict[str, dict[Target, tuple[Any, ...]]] = defaultdict(dict)  # by key
        self._marks: dict[Target, tuple[str, ...]] = {}

    def of(self, target: Target) -> Usage:
        deps = target.own_deps
        usage = self._known.get(deps) or self._of_deps(deps)
        for dep in deps:
            # A generated source that it does not compile may be one that it includes.
            if dep.job and not {file.path for file in target.files}.issuperset(dep.outputs):
                usage = Usage(usage.keys, tuple(dict.fromkeys([*usage.after, self._finished(dep)])))
        return usage

    def _of_deps(self, deps: tuple[Target, ...]) -> Usage:
        order = self._reach(deps)
        for dep in filterfalse(self._noted.__contains__, order):
            self._note_exports(dep)
        values: dict[str, Any] = {key: _joined(exported, order) for key, exported in self._exported.items()}
        usage = self._known[deps] = Usage(CompileKeys(**values), _joined(self._marks, order) if self._marks else ())
        return usage

    def _finished(self, command: Target) -> str:
        return self._paths(finished_path(self._layout, command.name))

    def _note_exports(self, target: Target) -> None:
        """Note the settings and generated headers that a target gives its users."""
        self._noted.add(target)
        public = target.public
        values = {} if public is NO_PUBLIC_KEYS else {key: given for key in _FIELDS if (given := getattr(public, key))}
        if target.kind.generates or target.embeds:
            gen_dir = self._layout.gen_dir(target.name)
            merge(values, {"include_dirs": (gen_dir,)})
            if any(not path.startswith(gen_dir + "/") and is_header(path) for path in target.outputs):
                merge(values, {"include_dirs": (self._layout.out,)})
        for key, given in values.items():
            self._exported[key][target] = given
        if target.job and not all(map(language_of_file, target.outputs)):
            self._marks[target] = (self._finished(target),)


def _joined(parts: Mapping[Target, tuple[str, ...]], order: list[Target]) -> tuple[str, ...]:
    return tuple(chain.from_iterable(filter(None, map(parts.get, order))))


def _place(name: str) -> tuple[str, int, int] | None:
    return (at.name, at.line, at.column) if (at := place_of(name)) else None


def _meant(value: str | None) -> str:
    return "1" if value is None else value
