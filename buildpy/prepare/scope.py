"""Reads the tree of recipes. Each gets a scope: what it inherits, what it adds, and the names that it sees."""

import os
from collections import ChainMap
from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any

from msgspec import Struct

from buildpy.errors import Place, Problems, UserError, place_of, suggest
from buildpy.gpu.dtype import STANDARD, Dtypes
from buildpy.prepare.archs import ArchRequest
from buildpy.prepare.choices import Choices
from buildpy.prepare.diagnostics import Diagnostics
from buildpy.prepare.global_names import GlobalNames
from buildpy.prepare.listing import Listing
from buildpy.prepare.options import default_of
from buildpy.prepare.outlines import Outlines
from buildpy.prepare.texts import Texts
from buildpy.recipe.comparable import AnySpelling
from buildpy.recipe.document import Node, Text
from buildpy.recipe.expression import Placed
from buildpy.recipe.keys import Blocks, NamedBlocks, Option, Project, RecipeKeys
from buildpy.recipe.limits import TooCostly, size_of
from buildpy.recipe.load import load_recipe
from buildpy.recipe.names import IN_EVERY_EXPRESSION
from buildpy.recipe.outline import MOST_BYTES
from buildpy.recipe.shapes import Block, Reader
from buildpy.recipe.values import typed_value
from buildpy.store.layout import RECIPE_NAME

MOST_INCLUDE_DEPTH = 50
MOST_VAR_DEPTH = 30
# A cross build reads the recipes again under this prefix, for the programs that its commands run. No name starts so.
NATIVE_PREFIX = "@native::"


class Shared(Struct):
    """What the scopes of one project have in common."""

    root: str
    choices: Choices
    archs: ArchRequest
    names: GlobalNames
    native_names: GlobalNames
    texts: Texts
    var_depth: int = 0  # how many vars are being evaluated, one within another


class _Var:
    """Evaluated on first use, in the recipe that defines it."""

    def __init__(self, name: Text, node: Node, scope: "Scope") -> None:
        self._name, self._node, self._scope = name, node, scope
        self._value: list[Any] = []
        self._started = False

    def value(self) -> Any:
        if not self._value:
            name, shared = self._name, self._scope.shared
            if self._started:
                raise UserError(f"the var '{name}' is defined by way of itself", name.at, "give one of them a new name")
            if shared.var_depth >= MOST_VAR_DEPTH:
                raise UserError(
                    f"vars refer to vars past the limit of {MOST_VAR_DEPTH} steps", name.at, "write some out"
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


def _over(inherited: MutableMapping[str, Any], own: dict[str, Any]) -> MutableMapping[str, Any]:
    """A large map is not copied for each recipe, though a copy is quicker to read."""
    if not own:
        return inherited
    return {**inherited, **own} if len(inherited) < 100 else ChainMap(own, inherited)


class Scope:
    def __init__(self, shared: Shared, block: Block, parent: "Scope | None", prefix: str, problems: Problems) -> None:
        """Names in a scope with a `prefix` are private to an external."""
        self.shared, self.folder, self.at, self.prefix = shared, block.folder, block.at, prefix
        self.is_native, self._is_external = prefix.startswith(NATIVE_PREFIX), prefix not in ("", NATIVE_PREFIX)
        self._names = shared.native_names if self.is_native else shared.names
        base = None if "project" in block.values else parent
        self._parent = parent
        own = {str(name): _Var(name, node, self) for name, node in block.values.get("vars", ())}
        self.vars: MutableMapping[str, _Var] = _over(base.vars if base else {}, own)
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
        self.defaults: Blocks = (base.defaults if base else ()) + ((keys.defaults,) if keys.defaults else ())
        self.templates: MutableMapping[str, Block] = _over(base.templates if base else {}, dict(keys.templates))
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
        """An inherited key's paths start where it was written."""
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
        }
        dtypes = AnySpelling(self.enabled_dtypes, self.dtypes.parse)
        return {"source_dir": self.folder, "root_dir": self.root_dir, "project": project, "dtypes": dtypes}

    def known(self) -> Iterable[str]:
        return [*self.vars, *self.shared.choices.options.values, *IN_EVERY_EXPRESSION]


class Tree:
    def __init__(self, shared: Shared, listing: Listing, outlines: Outlines, diagnostics: Diagnostics) -> None:
        self._shared, self._listing, self._outlines, self._diagnostics = shared, listing, outlines, diagnostics
        self._read: set[tuple[str, str]] = set()
        self._misnamed: dict[str, Text] = {}
        self._real_paths: dict[str, str] = {}
        self.scopes: list[Scope] = []

    def add(self, path: str, parent: Scope | None = None, *, folder: str = "", prefix: str = "") -> list[Scope]:
        """Read a recipe and all that it includes. Returns their scopes."""
        first = len(self.scopes)
        self._add(path, folder or os.path.dirname(path), parent, prefix, (os.path.realpath(path),))
        while self._misnamed:
            found, entry = self._misnamed.popitem()
            if (prefix, os.path.realpath(found)) not in self._read:  # another include may name the file itself
                cause = f"'{self._diagnostics.shown(entry)}' passes over '{self._diagnostics.shown(found)}'"
                self._diagnostics.problems.add(UserError(cause, entry.at, f"rename that to {RECIPE_NAME}"))
        return self.scopes[first:]

    def check_choices(self) -> None:
        """Refuse an option or a dtype that the user named and that no recipe knows."""
        choices, problems = self._shared.choices, self._diagnostics.problems
        with problems:
            choices.check_options()
        with problems:
            self._shared.archs.check_order()
        vocabularies = list({id(scope.dtypes): scope.dtypes for scope in self.scopes}.values())
        for name in choices.asked_dtypes or ():
            if not any(each.knows(name) for each in vocabularies):
                with problems:
                    vocabularies[0].parse(name, place_of(name))

    def _add(self, path: str, folder: str, parent: Scope | None, prefix: str, chain: tuple[str, ...]) -> None:
        """`chain` holds the real paths of the recipes that lead to this one, and last its own."""
        problems = self._diagnostics.problems
        self._read.add((prefix, chain[-1]))
        try:
            data = self._listing.read(path, MOST_BYTES)
        except OSError as error:
            raise UserError(f"cannot read the recipe: {error.strerror}", Place(path), "check its permissions") from None
        known_problems = len(problems.found)
        block = load_recipe(self._outlines.of(data, path), path, folder, problems)
        if not prefix:
            self._shared.archs.torch_use.note(data, block.node)
        if not self.scopes:
            self._shared.choices.use_preset(block)
        try:
            scope = Scope(self._shared, block, parent, prefix, problems)
        except UserError:
            if len(problems.found) > known_problems:
                return  # it follows from a mistake that is reported already
            raise
        self.scopes.append(scope)
        for entry in scope.includes:
            with problems:
                for found, by_glob in self._included(entry):
                    target = self._real(found)
                    if target in chain and not by_glob:
                        cycle = " -> ".join(self._diagnostics.shown(each) for each in (*chain, target))
                        raise UserError(
                            f"recipes include one another in a cycle: {cycle}", entry.at, "remove this include"
                        )
                    if len(chain) > MOST_INCLUDE_DEPTH:
                        raise UserError(
                            f"includes are nested past the limit of {MOST_INCLUDE_DEPTH}", entry.at, "flatten them"
                        )
                    if (prefix, target) not in self._read:
                        with problems:
                            self._add(found, os.path.dirname(found), scope, prefix, (*chain, target))

    def _real(self, path: str, levels: int = 2) -> str:
        """As realpath, but the folders above a recipe's own are resolved once for all the recipes in them."""
        folder, _, name = path.rpartition("/")
        if levels and folder and name not in ("", ".", "..") and not os.path.islink(path):
            return f"{self._real(folder, levels - 1).rstrip('/')}/{name}"
        if path not in self._real_paths:
            self._real_paths[path] = os.path.realpath(path)
        return self._real_paths[path]

    def _note_misnamed(self, entry: Text, recipes: list[str]) -> None:
        """A glob passes over a folder with no recipe, so a recipe with the wrong name would be lost in silence."""
        folders = set(map(os.path.dirname, recipes))
        for path in self._listing.glob(f"{entry}/[Bb][Uu][Ii][Ll][Dd][Pp][Yy].[Yy]*[Ll]"):
            if os.path.dirname(path) not in folders and path.lower().endswith((".yml", ".yaml")):
                self._misnamed[path] = entry

    def _included(self, entry: Text) -> Iterator[tuple[str, bool]]:
        listing = self._listing
        if listing.split(entry)[1]:
            found = listing.glob(entry if entry.endswith((".yaml", ".yml")) else f"{entry}/{RECIPE_NAME}")
            if not entry.endswith((".yaml", ".yml")):
                self._note_misnamed(entry, found)
            if not found:
                self._diagnostics.warn(f"'{self._diagnostics.shown(entry)}' finds no recipe", entry.at)
            # Parents first, so that a recipe which its parent includes inherits from it.
            yield from ((path, True) for path in sorted(found, key=lambda path: (path.count("/"), path)))
        elif listing.is_file(entry):
            yield str(entry), False
        elif listing.is_file(f"{entry}/{RECIPE_NAME}"):
            yield f"{entry}/{RECIPE_NAME}", False
        else:
            parent = os.path.dirname(entry)
            beside = os.listdir(parent) if os.path.isdir(parent) and not os.path.isdir(entry) else []
            hint = suggest(os.path.basename(entry), beside, f"include takes a recipe, or a folder with a {RECIPE_NAME}")
            raise UserError(f"there is no recipe at '{self._diagnostics.shown(entry)}'", entry.at, hint)
