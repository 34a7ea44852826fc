"""The values of the names that only a target's expressions see, such as `name`, `file` and the axes of its matrix."""

import os
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from buildpy.builddir.layout import relative
from buildpy.errors import UserError
from buildpy.plan.files import FileFinder
from buildpy.plan.names.output_of import Outputs
from buildpy.plan.scope import Scope
from buildpy.recipe.expressions.expression import Placed
from buildpy.recipe.expressions.names import FOR_A_FILE, IN_A_COMMAND, IN_A_TARGET
from buildpy.recipe.shapes import Block


class Found(NamedTuple):
    """A file or a folder that a glob found."""

    path: str
    start: str  # the glob's fixed start
    is_folder: bool = False


class TargetNames:
    __slots__ = ("axes", "file", "finder", "folder_rules", "layers", "name", "outputs", "reading", "scope")

    def __init__(
        self, scope: Scope, finder: FileFinder, outputs: Outputs, axes: dict[str, Any], file: Found | None
    ) -> None:
        self.scope, self.finder, self.outputs, self.axes, self.file = scope, finder, outputs, axes, file
        self.name = ""
        self.layers: Sequence[Block] = ()
        self.reading: tuple[str, ...] = ()
        self.folder_rules: Container[Block] = ()  # the filters that a `foreach` folder has matched

    def with_file(self, file: Found | None, more: Mapping[str, Any] | None = None) -> "TargetNames":
        """`more` holds what a filter has captured."""
        names = TargetNames(self.scope, self.finder, self.outputs, {**self.axes, **more} if more else self.axes, file)
        names.name, names.layers = self.name, self.layers
        return names

    def lookup(self, name: str) -> Any:
        if name in self.axes:
            return self.axes[name]
        if not self.scope.defines(name):
            if name == "file" and self.file:
                return _describe(self.file, self.scope.folder)
            if name == "name" and self.name:
                return self.name.removeprefix(self.scope.prefix)
            if name == "gen_dir" and self.name:
                return self.finder.layout.gen_dir(self.name)
            if name in IN_A_COMMAND and self.name:
                return [relative(path, self.scope.folder) for path in self._paths(name)]
            if name == "output_of" and self.name:
                return Placed(lambda _, dep: self.outputs.of(self.name, dep))
            if name == "folder_of" and self.name:
                return Placed(lambda _, dep: self.outputs.folder_of(self.name, dep))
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
        return [*([self.file.path] if self.file and not self.file.is_folder else ()), *self.finder.inputs(written)]

    def known(self) -> Iterable[str]:
        names = [*self.axes, *self.scope.known()]
        if self.file:
            names += FOR_A_FILE
        if self.name:
            names += IN_A_TARGET
        return names


def _describe(file: Found, folder: str) -> dict[str, str]:
    inside, name, below = relative(file.path, folder), os.path.basename(file.path), relative(file.path, file.start)
    return {
        "path": inside,
        "name": name,
        "stem": name if file.is_folder else os.path.splitext(name)[0],
        "dir": os.path.dirname(inside) or ".",
        "dotted": (below if file.is_folder else os.path.splitext(below)[0]).replace("/", "."),
    }
