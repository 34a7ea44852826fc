"""Reads the tree of recipes. Each gets a scope: what it inherits, what it adds, and the names that it sees."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from buildpy.errors import Place, Problems, UserError, suggest
from buildpy.gpu.dtype import STANDARD, Dtypes
from buildpy.prepare import archs
from buildpy.prepare.context import Context
from buildpy.prepare.options import default_of
from buildpy.recipe.comparable import AnySpelling
from buildpy.recipe.document import Node, Text
from buildpy.recipe.keys import Blocks, NamedBlocks, Option, Project, RecipeKeys
from buildpy.recipe.limits import TooCostly, size_of
from buildpy.recipe.load import load_recipe
from buildpy.recipe.shapes import Block, Reader
from buildpy.recipe.values import typed_value
from buildpy.store.layout import RECIPE_NAME

MOST_INCLUDE_DEPTH = 50
MOST_VAR_DEPTH = 30


class _Var:
    """Evaluated on first use, in the recipe that defines it."""

    def __init__(self, name: Text, node: Node, scope: "Scope") -> None:
        self._name, self._node, self._scope = name, node, scope
        self._value: list[Any] = []
        self._started = False

    def value(self) -> Any:
        if not self._value:
            name, context = self._name, self._scope.context
            if self._started:
                raise UserError(f"the var '{name}' is defined by way of itself", name.at, "give one of them a new name")
            if context.var_depth >= MOST_VAR_DEPTH:
                raise UserError(
                    f"vars refer to vars past the limit of {MOST_VAR_DEPTH} steps", name.at, "write some out"
                )
            self._started, context.var_depth = True, context.var_depth + 1
            try:
                value = typed_value(self._node, Reader(self._scope.folder, Problems(), self._scope))
                size_of(value)
            except TooCostly as error:
                raise UserError(f"var '{name}': {error}", name.at, "use a smaller value") from None
            finally:
                self._started, context.var_depth = False, context.var_depth - 1
            self._value.append(value)
        return self._value[0]


class Scope:
    def __init__(self, context: Context, block: Block, parent: "Scope | None", prefix: str) -> None:
        """Names in a scope with a `prefix` are private to an external."""
        self.context, self.folder, self.at, self.prefix = context, block.folder, block.at, prefix
        base = None if "project" in block.values else parent
        self.vars: dict[str, _Var] = dict(base.vars) if base else {}
        self.vars.update((name[:], _Var(name, node, self)) for name, node in block.values.get("vars", ()))
        self.private_options: dict[str, Any] = dict(parent.private_options) if parent else {}
        self.root_dir: str = base.root_dir if base else block.folder
        self.project: Project = base.project if base else Project(name=os.path.basename(block.folder))
        self.dtypes: Dtypes = base.dtypes if base else Dtypes()
        self.enabled_dtypes: list[str] = base.enabled_dtypes if base else self._enabled()
        if "project" in block.values:
            self.project = Project(**{"name": self.project.name, **block.values["project"].resolve(self)})
            self.dtypes = Dtypes(self.project.known_dtypes or STANDARD)
            self.enabled_dtypes = self._enabled()
        if parent is None and not prefix:
            context.default_archs = self.project.default_archs
            context.compilers.start(archs.languages_in(context.asked_archs or context.default_archs))
        for name, option in block.values.get("options", ()):
            with context.problems:
                if prefix:
                    self.private_options[name] = default_of(name, Option(**option.resolve(self)), option)
                else:
                    context.options.declare(name, option, self)
        keys = RecipeKeys(**block.resolve(self))
        self.defaults: Blocks = (base.defaults if base else ()) + ((keys.defaults,) if keys.defaults else ())
        self.templates: dict[str, Block] = {**(base.templates if base else {}), **dict(keys.templates)}
        self.filters: Blocks = (base.filters if base else ()) + keys.filters
        self.targets: NamedBlocks = keys.targets
        self.includes = keys.include

    def _enabled(self) -> list[str]:
        asked = self.context.asked_dtypes
        if asked is None:
            return list(self.dtypes.known)
        meant = {self.dtypes.parse(name) for name in asked if self.dtypes.knows(name)}
        return [name for name in self.dtypes.known if name in meant]

    def defines(self, name: str) -> bool:
        """Whether a var or an option hides the built-in name."""
        return name in self.vars or name in (self.private_options if self.prefix else self.context.options.values)

    def lookup(self, name: str) -> Any:
        if name in self.vars:
            return self.vars[name].value()
        if self.defines(name):
            return (self.private_options if self.prefix else self.context.options.values)[name]
        if name in self.context.builtins:
            return self.context.builtins[name]()
        return self._own()[name]

    def _own(self) -> dict[str, Any]:
        project = {
            "name": self.project.name[:],
            "version": self.project.version[:],
            "is_root": self.root_dir == self.context.root,
        }
        dtypes = AnySpelling(self.enabled_dtypes, self.dtypes.parse)
        return {"source_dir": self.folder, "root_dir": self.root_dir, "project": project, "dtypes": dtypes}

    def known(self) -> Iterable[str]:
        return [*self.vars, *self.context.options.values, *self.context.builtins, *self._own()]


class Tree:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._read: set[tuple[str, str]] = set()
        self.scopes: list[Scope] = []

    def add(self, path: str, parent: Scope | None = None, *, folder: str = "", prefix: str = "") -> list[Scope]:
        """Read a recipe and all that it includes. Returns their scopes."""
        first = len(self.scopes)
        self._add(path, folder or os.path.dirname(path), parent, prefix, (os.path.realpath(path),))
        return self.scopes[first:]

    def _add(self, path: str, folder: str, parent: Scope | None, prefix: str, chain: tuple[str, ...]) -> None:
        """`chain` holds the real paths of the recipes that lead to this one, and last its own."""
        context = self._context
        self._read.add((prefix, chain[-1]))
        try:
            data = context.listing.read(path)
        except OSError as error:
            raise UserError(f"cannot read the recipe: {error.strerror}", Place(path), "check its permissions") from None
        known_problems = len(context.problems.found)
        block = load_recipe(context.outlines.of(data, path), path, folder, context.problems)
        if not self.scopes:
            context.use_preset(block)
        try:
            scope = Scope(context, block, parent, prefix)
        except UserError:
            if len(context.problems.found) > known_problems:
                return  # it follows from a mistake that is reported already
            raise
        self.scopes.append(scope)
        for entry in scope.includes:
            with context.problems:
                for found, by_glob in self._included(entry):
                    target = os.path.realpath(found)
                    if target in chain and not by_glob:
                        cycle = " -> ".join(context.shown(each) for each in (*chain, target))
                        raise UserError(
                            f"recipes include one another in a cycle: {cycle}", entry.at, "remove this include"
                        )
                    if len(chain) > MOST_INCLUDE_DEPTH:
                        raise UserError(
                            f"includes are nested past the limit of {MOST_INCLUDE_DEPTH}", entry.at, "flatten them"
                        )
                    if (prefix, target) not in self._read:
                        with context.problems:
                            self._add(found, os.path.dirname(found), scope, prefix, (*chain, target))

    def _included(self, entry: Text) -> Iterator[tuple[str, bool]]:
        listing = self._context.listing
        if listing.split(entry)[1]:
            found = listing.glob(entry if entry.endswith((".yaml", ".yml")) else f"{entry}/{RECIPE_NAME}")
            if not found:
                self._context.warn(f"'{self._context.shown(entry)}' finds no recipe", entry.at)
            # Parents first, so that a recipe which its parent includes inherits from it.
            yield from ((path, True) for path in sorted(found, key=lambda path: (path.count("/"), path)))
        elif listing.is_file(entry):
            yield entry[:], False
        elif listing.is_file(f"{entry}/{RECIPE_NAME}"):
            yield f"{entry}/{RECIPE_NAME}", False
        else:
            parent = os.path.dirname(entry)
            beside = os.listdir(parent) if os.path.isdir(parent) and not os.path.isdir(entry) else []
            hint = suggest(os.path.basename(entry), beside, f"include takes a recipe, or a folder with a {RECIPE_NAME}")
            raise UserError(f"there is no recipe at '{self._context.shown(entry)}'", entry.at, hint)
