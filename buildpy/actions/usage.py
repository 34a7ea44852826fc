"""Works out what a target's compiles get from its deps: their public settings, and their generated headers."""

from typing import Any

from msgspec import Struct

from buildpy.plan.model import NO_KEYS, Target, reach
from buildpy.prepare import generator
from buildpy.recipe.keys import CompileKeys, merge
from buildpy.store.paths import Paths
from buildpy.toolchains.file_kinds import is_header, language_of_file

_FIELDS = CompileKeys.__struct_fields__


class Usage(Struct, frozen=True, eq=False):
    keys: CompileKeys
    after: tuple[str, ...]  # as in `Compile`


class Usages:
    def __init__(self, paths: Paths) -> None:
        self._layout, self._paths = paths.layout, paths
        self._known: dict[tuple[Target, ...], Usage] = {}
        self._exported: dict[Target, dict[str, Any]] = {}

    def of(self, target: Target) -> Usage:
        usage = self._known.get(target.deps) or self._of_deps(target.deps)
        for dep in target.deps:
            # A generated source that it does not compile may be one that it includes.
            if dep.job and not {file.path for file in target.files}.issuperset(dep.outputs):
                usage = Usage(usage.keys, tuple(dict.fromkeys([*usage.after, self._finished(dep)])))
        return usage

    def _of_deps(self, deps: tuple[Target, ...]) -> Usage:
        values: dict[str, Any] = {}
        after = []
        for dep in reach(deps, lambda target: target.public_deps):
            merge(values, self._exports(dep))
            if dep.job and not all(map(language_of_file, dep.outputs)):
                after.append(self._finished(dep))
        usage = self._known[deps] = Usage(CompileKeys(**values), tuple(after))
        return usage

    def _finished(self, command: Target) -> str:
        return self._paths(generator.finished_path(self._layout, command.name))

    def _exports(self, target: Target) -> dict[str, Any]:
        values = self._exported.get(target)
        if values is None:
            public, gen_dir = target.public, self._layout.gen_dir(target.name)
            values = {} if public is NO_KEYS else {key: getattr(public, key) for key in _FIELDS if getattr(public, key)}
            if target.kind.generates or target.embeds:
                merge(values, {"include_dirs": (gen_dir,)})
            if any(not path.startswith(gen_dir + "/") and is_header(path) for path in target.outputs):
                merge(values, {"include_dirs": (self._layout.out,)})
            self._exported[target] = values
        return values
