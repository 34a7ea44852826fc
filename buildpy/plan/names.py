"""The names that one target's expressions see, on top of its recipe's."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from buildpy.errors import UserError
from buildpy.plan.finding import FileFinder
from buildpy.prepare.scope import Scope
from buildpy.recipe.shapes import Block
from buildpy.store.layout import relative


class TargetNames:
    __slots__ = ("axes", "file", "finder", "layers", "name", "reading", "scope")

    def __init__(self, scope: Scope, finder: FileFinder, axes: dict[str, Any], file: tuple[str, str] | None) -> None:
        """`file` is a path and the fixed start of the glob that found it."""
        self.scope, self.finder, self.axes, self.file = scope, finder, axes, file
        self.name = ""
        self.layers: Sequence[Block] = ()
        self.reading: tuple[str, ...] = ()

    def with_file(self, path: str, start: str) -> "TargetNames":
        names = TargetNames(self.scope, self.finder, self.axes, self.file or (path, start))
        names.name, names.layers = self.name, self.layers
        return names

    def lookup(self, name: str) -> Any:
        if name in self.axes:
            return self.axes[name]
        if not self.scope.defines(name):
            if name == "file" and self.file:
                return _describe(*self.file, self.scope.folder)
            if name == "name" and self.name:
                return self.name.removeprefix(self.scope.prefix)
            if name == "gen_dir" and self.name:
                return self.finder.layout.gen_dir(self.name)
            if name in ("inputs", "outputs") and self.name:
                return [relative(path, self.scope.folder) for path in self._paths(name)]
        return self.scope.lookup(name)

    def _paths(self, key: str) -> list[str]:
        if key in self.reading:
            at = next(layer.place_of(key) for layer in reversed(self.layers) if key in layer.late)
            raise UserError(f"'{key}' is defined by way of itself", at, "write the paths out")
        self.reading += (key,)
        written = [path for layer in self.layers for path in layer.resolve(self, [key]).get(key, ())]
        self.reading = self.reading[:-1]
        if key == "outputs":
            return [*self.finder.outputs(self.name, written)]
        return [*(self.file or ())[:1], *self.finder.inputs(written)]

    def known(self) -> Iterable[str]:
        names = [*self.axes, *self.scope.known()]
        if self.file:
            names.append("file")
        if self.name:
            names += ["name", "gen_dir"]
        return names


def _describe(path: str, start: str, folder: str) -> dict[str, str]:
    inside = relative(path, folder)
    name = os.path.basename(path)
    return {
        "path": inside,
        "name": name,
        "stem": os.path.splitext(name)[0],
        "dir": os.path.dirname(inside) or ".",
        "dotted": os.path.splitext(relative(path, start))[0].replace("/", "."),
    }
