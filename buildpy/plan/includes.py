"""Reads a recipe and all the recipes that it includes, and gives each a scope."""

import os
from collections.abc import Iterator

from buildpy.builddir.layout import RECIPE_NAME
from buildpy.errors import Place, UserError, place_of, suggest
from buildpy.plan.scope import ProjectState, Scope
from buildpy.recipe.diagnostics import Diagnostics
from buildpy.recipe.document import Text
from buildpy.recipe.listing import Listing
from buildpy.recipe.load import load_recipe
from buildpy.recipe.outline import MAX_BYTES
from buildpy.recipe.outline_cache import OutlineCache

MAX_INCLUDE_DEPTH = 50


class RecipeTree:
    def __init__(
        self, shared: ProjectState, listing: Listing, outlines: OutlineCache, diagnostics: Diagnostics
    ) -> None:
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
        """Read one recipe and its includes.

        `chain` holds the real paths of the recipes that lead to it, and last its own.
        """
        problems = self._diagnostics.problems
        self._read.add((prefix, chain[-1]))
        try:
            data = self._listing.read(path, MAX_BYTES)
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
                    if len(chain) > MAX_INCLUDE_DEPTH:
                        raise UserError(
                            f"includes are nested past the limit of {MAX_INCLUDE_DEPTH}", entry.at, "flatten them"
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
        """Note recipes with a wrong name, such as buildpy.yml. A glob would skip their folders in silence."""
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
                cause = f"'{self._diagnostics.shown(entry)}' finds no recipe"
                self._diagnostics.found_nothing(cause, entry.at, is_strict=self._shared.choices.settings.strict)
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
