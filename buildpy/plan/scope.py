"""`Scope`: one recipe's vars, options, defaults, templates and filters, with those that it inherits."""

import os
from collections import ChainMap
from collections.abc import Iterable, MutableMapping
from typing import Any

from msgspec import Struct

from buildpy.errors import Place, Problems, UserError
from buildpy.gpu.dtype import STANDARD, Dtypes
from buildpy.plan.archs import ArchRequest
from buildpy.plan.names.global_names import GlobalNames
from buildpy.plan.names.read import FileReader
from buildpy.recipe.document import Node, Text
from buildpy.recipe.expressions.comparable import AnySpelling
from buildpy.recipe.expressions.expression import Placed
from buildpy.recipe.expressions.limits import TooCostly, size_of
from buildpy.recipe.expressions.names import IN_EVERY_EXPRESSION
from buildpy.recipe.keys import Blocks, NamedBlocks, Option, Project, RecipeKeys
from buildpy.recipe.shapes import Block, Reader
from buildpy.recipe.values import typed_value
from buildpy.settings.choices import Choices
from buildpy.settings.options import default_of

MAX_VAR_DEPTH = 30
# A cross build reads the recipes again under this prefix, for the programs that its commands run. No name starts so.
NATIVE_PREFIX = "@native::"


class ProjectState(Struct):
    """What the scopes of one project have in common."""

    root: str
    choices: Choices
    archs: ArchRequest
    names: GlobalNames
    native_names: GlobalNames
    texts: FileReader
    var_depth: int = 0  # how many vars are being evaluated, one within another


class _Var:
    """A var. It is evaluated on first use, in the recipe that defines it."""

    def __init__(self, name: Text, node: Node, scope: "Scope") -> None:
        self._name, self._node, self._scope = name, node, scope
        self._value: list[Any] = []
        self._started = False

    def value(self) -> Any:
        if not self._value:
            name, shared = self._name, self._scope.shared
            if self._started:
                raise UserError(f"the var '{name}' is defined by way of itself", name.at, "give one of them a new name")
            if shared.var_depth >= MAX_VAR_DEPTH:
                raise UserError(
                    f"vars refer to vars past the limit of {MAX_VAR_DEPTH} steps", name.at, "write some out"
                )
            self._started, shared.var_depth = True, shared.var_depth + 1
            try:
                value = typed_value(self._node, Reader(self._scope.folder, Problems(), self._scope))
                size_of(value)
            except TooCostly as error:
                raise UserError(f"var '{name}': {error}", name.at, "use a smaller value") from None
            finally:
                self._started, shared.var_depth = False, shared.var_depth - 1
            self._value.append(value)
        return self._value[0]


def _merged(inherited: MutableMapping[str, Any], own: dict[str, Any]) -> MutableMapping[str, Any]:
    """Merge a recipe's own map over the inherited one. A large one is chained instead of copied."""
    if not own:
        return inherited
    return {**inherited, **own} if len(inherited) < 100 else ChainMap(own, inherited)


class Scope:
    def __init__(
        self, shared: ProjectState, block: Block, parent: "Scope | None", prefix: str, problems: Problems
    ) -> None:
        """A scope with a `prefix` belongs to an external's recipe, and its names are private to that."""
        self.shared, self.folder, self.at, self.prefix = shared, block.folder, block.at, prefix
        self.is_native, self._is_external = prefix.startswith(NATIVE_PREFIX), prefix not in ("", NATIVE_PREFIX)
        self._names = shared.native_names if self.is_native else shared.names
        base = None if "project" in block.values else parent
        self._parent = parent
        own = {str(name): _Var(name, node, self) for name, node in block.values.get("vars", ())}
        self.vars: MutableMapping[str, _Var] = _merged(base.vars if base else {}, own)
        self.private_options: dict[str, Any] = dict(parent.private_options) if parent else {}
        self.root_dir: str = base.root_dir if base else block.folder
        self.project: Project = base.project if base else Project(name=os.path.basename(block.folder))
        self.dtypes: Dtypes = base.dtypes if base else Dtypes()
        self.enabled_dtypes: list[str] = base.enabled_dtypes if base else self._enabled()
        options = block.values.get("options", ())
        self._undeclared: dict[str, tuple[Text, Block]] = {}
        if "project" in block.values:
            # Options may use the project, and it may use them. Each that it names is declared when it is looked up.
            self._undeclared = {str(name): (name, option) for name, option in options}
            self._read_project(block.values["project"], is_root=parent is None and not prefix)
            options, self._undeclared = self._undeclared.values(), {}
        elif parent is None and not prefix:
            shared.archs.use_defaults(())
        for name, option in options:
            with problems:
                self._declare(name, option)
        keys = RecipeKeys(**block.resolve(self))
        for reason in () if self.is_native else keys.refuse:
            problems.add(
                UserError(str(reason) or "this is refused", reason.at, "choose other settings, or remove this entry")
            )
        self.defaults: Blocks = (base.defaults if base else ()) + ((keys.defaults,) if keys.defaults else ())
        self.templates: MutableMapping[str, Block] = _merged(base.templates if base else {}, dict(keys.templates))
        self.filters: Blocks = (base.filters if base else ()) + keys.filters
        self.targets: NamedBlocks = keys.targets
        self.includes = keys.include

    def _read_project(self, block: Block, *, is_root: bool) -> None:
        values = block.resolve(self, ["default_archs"])
        if is_root:
            self.shared.archs.use_defaults(values.get("default_archs", ()), sorted(self.shared.choices.options.chosen))
        self.project = Project(**{"name": self.project.name, **block.resolve(self)})
        self.dtypes = Dtypes(self.project.known_dtypes or STANDARD)
        self.enabled_dtypes = self._enabled()

    def _declare(self, name: Text, option: Block) -> None:
        if self._is_external:
            self.private_options[name] = default_of(name, Option(**option.resolve(self)), option)
        elif not self.prefix:
            self.shared.choices.options.declare(name, option, self)

    def _enabled(self) -> list[str]:
        asked = self.shared.choices.asked_dtypes
        if asked is None:
            return list(self.dtypes.known)
        meant = {self.dtypes.parse(name) for name in asked if self.dtypes.knows(name)}
        return [name for name in self.dtypes.known if name in meant]

    @property
    def _options(self) -> dict[str, Any]:
        return self.private_options if self._is_external else self.shared.choices.options.values

    def defines(self, name: str) -> bool:
        """Whether a var or an option hides the built-in name."""
        return name in self.vars or name in self._options

    def lookup(self, name: str) -> Any:
        if name in self.vars:
            return self.vars[name].value()
        if name in self._undeclared:
            self._declare(*self._undeclared.pop(name))
        if self.defines(name):
            return self._options[name]
        if name == "read":
            return Placed(self._read)
        if name in self._names:
            return self._names[name]()
        return self.folder if name == "source_dir" else self._own()[name]

    def _read(self, at: Place | None, name: object) -> str:
        """The `read` function. A path starts at the recipe where the call was written, also in an inherited key."""
        scope = self
        while at and scope.at.name != at.name and scope._parent:
            scope = scope._parent
        declared = self.shared.choices.options.declared
        named = [value for key, value in self._options.items() if key in declared and declared[key].type == "path"]
        path = os.path.normpath(os.path.join(scope.folder, str(name)))
        return self.shared.texts.read(path, [scope.root_dir, *filter(None, named)])

    def _own(self) -> dict[str, Any]:
        project = {
            "name": str(self.project.name),
            "version": str(self.project.version),
            "is_root": self.root_dir == self.shared.root,
            "top_dir": self.shared.root,
        }
        dtypes = AnySpelling(self.enabled_dtypes, self.dtypes.parse)
        return {"source_dir": self.folder, "root_dir": self.root_dir, "project": project, "dtypes": dtypes}

    def known(self) -> Iterable[str]:
        return [*self.vars, *self.shared.choices.options.values, *IN_EVERY_EXPRESSION]
