"""Gives a package's users what a target's users get in the build, where that is less than the sum of its deps.

A public define outranks one further down, and a shared library holds its whole archives already. CMake and pkg-config
only add up. So such a library names a **view** of its dep: a second target for the same files, less what it overrules.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from buildpy.builddir.install import Install, Part

_Defines = frozenset[tuple[str, str]]  # each with the name of the part that gives it
_Key = tuple[str, _Defines, bool]  # a part, the outranked defines at or below it, and whether a shared library holds it


class Views:
    def __init__(self, stored: Install) -> None:
        self._stored = stored
        values = defaultdict(set)
        for define in (it for part in stored.parts.values() for it in _defines(part)):
            values[_macro(define)].add(define)
        self._given: dict[str, _Defines] = {}  # by each part and its public deps, if the macro has several values
        self._outranked: dict[str, _Defines] = {}
        self._has_whole: set[str] = set()
        for name, part in stored.parts.items():  # each comes after its deps
            own = {_macro(it): it for it in _defines(part) if len(values[_macro(it)]) > 1}
            below = _union(self._given[dep] for dep in part.public_deps)
            self._given[name] = below | {(name, it) for it in own.values()}
            lost = {(giver, it) for giver, it in below if own.get(_macro(it), it) != it}
            self._outranked[name] = _union(self._outranked[dep] for dep in part.public_deps) | lost
            inside = () if part.description.is_shared_library else part.user_deps
            if part.whole_archive or not self._has_whole.isdisjoint(inside):
                self._has_whole.add(name)
        self._names: dict[_Key, str] = {(name, self._outranked[name], False): name for name in stored.parts}
        self._views = {name: {name: part} for name, part in stored.parts.items()}
        self._todo = list(self._names)

    def together(self, names: Sequence[str]) -> list[str]:
        """The parts for a user of all these."""
        outranked = _union(self._outranked[name] for name in names)
        return [self._name(name, outranked, is_held=False) for name in names]

    def install(self) -> Install:
        """Its parts include the views that have been asked for."""
        while self._todo:
            name, outranked, is_held = key = self._todo.pop()
            self._views[name][self._names[key]] = self._part(name, outranked, is_held, self._names[key])
        # A link names them backwards, and so takes an archive whole before it searches it.
        parts = {name: part for views in self._views.values() for name, part in reversed(views.items())}
        return replace(self._stored, parts=parts)

    def _name(self, name: str, outranked: _Defines, is_held: bool) -> str:
        key = name, outranked & self._given[name] | self._outranked[name], is_held and name in self._has_whole
        if key not in self._names:
            view = self._names[key] = f"{name}+view{len(self._views[name])}"
            self._views[name][view] = self._stored.parts[name]
            self._todo.append(key)
        return self._names[key]

    def _part(self, name: str, outranked: _Defines, is_held: bool, view: str) -> Part:
        part = self._stored.parts[name]
        deps = {dep: self._name(dep, outranked, is_held or dep in part.held_deps) for dep in part.user_deps}
        return replace(
            part,
            deps=tuple(deps.get(dep, dep) for dep in part.deps),
            public_deps=tuple(deps.get(dep, dep) for dep in part.public_deps),
            whole_archive=part.whole_archive and not is_held,
            usage=part.usage
            and replace(part.usage, defines=tuple(it for it in _defines(part) if (name, it) not in outranked)),
            export_name=part.export_name and part.export_name + view.removeprefix(name),
        )


def _defines(part: Part) -> tuple[str, ...]:
    return part.usage.defines if part.usage else ()


def _macro(define: str) -> str:
    return define.partition("=")[0]


def _union(sets: Iterable[_Defines]) -> _Defines:
    return frozenset().union(*sets)
