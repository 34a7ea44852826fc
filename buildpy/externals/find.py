"""Finds a declared external by trying each way in its `find` list: pkg-config, CMake, a path, a download and so on."""

import os
import sys
from typing import Any

from msgspec import Struct

from buildpy.builddir.layout import is_inside
from buildpy.errors import NotFound, Problems, UserError
from buildpy.externals import bindings, builtins, fetch
from buildpy.externals.packages import Packages
from buildpy.recipe.diagnostics import Diagnostics
from buildpy.recipe.document import Text
from buildpy.recipe.expressions.expression import Names, holds
from buildpy.recipe.keys import PUBLIC, Way
from buildpy.recipe.listing import Listing
from buildpy.recipe.shapes import Block, Reader, merge
from buildpy.settings.choices import Choices
from buildpy.settings.compilers import Compilers
from buildpy.staleness import tracked

_WAYS = ("pkg_config", "cmake", "python_package", "path", "url", "git")
_PAIRS = {"url": "sha256", "git": "rev", "sha256": "url", "rev": "git"}


class Found(Struct, frozen=True):
    how: str
    public: dict[str, Any]
    folder: str = ""
    recipe: Text | None = None
    targets: tuple[Text, ...] = ()


def check_way(block: Block) -> str:
    """Check one item of `find`, and return its main key, such as "pkg_config"."""
    written = block.values.keys() | block.late.keys()
    kinds = [kind for kind in _WAYS if kind in written]
    if len(kinds) != 1:
        raise UserError(f"a way to find needs just one of {', '.join(_WAYS)}", block.at, "write each as its own item")
    for key in written & _PAIRS.keys():
        if _PAIRS[key] not in written:
            raise UserError(
                f"'{key}' needs '{_PAIRS[key]}' beside it", block.place_of(key), "a download is always pinned"
            )
    if "recipe" in written and kinds[0] in ("pkg_config", "cmake"):
        raise UserError(
            f"{kinds[0]} yields no folder for a recipe to build", block.place_of("recipe"), "remove `recipe`"
        )
    if "targets" in written and "recipe" not in written and kinds[0] != "cmake":
        raise UserError("'targets' does nothing without cmake or recipe", block.place_of("targets"), "remove it")
    return kinds[0]


def may_download(ways: tuple[Block, ...]) -> bool:
    return any("url" in way.node or "git" in way.node for way in ways)


class Externals(Struct, frozen=True, kw_only=True):
    choices: Choices
    packages: Packages
    compilers: Compilers
    listing: Listing
    diagnostics: Diagnostics
    download: bool
    all_are_required: bool

    def find(self, name: str, ways: tuple[Block, ...], names: Names) -> Found:
        """Find an external; with no `ways`, a built-in one. Raises NotFound, which says what was tried."""
        if not ways and name in bindings.NAMES:
            folder, keys = bindings.find(name, self.compilers, self.listing, self.diagnostics)
            return Found(f"built in, at {folder}", keys, folder)
        if not ways:
            return Found("built in", builtins.find(name, self.compilers))
        tried = []
        for block in ways:
            if all(holds(condition, names) for condition in block.values.get("when", ())):
                kind, values = check_way(block), block.resolve(names)
                what = values.get(kind, "")
                how = f"{kind} {' '.join(what) if isinstance(what, tuple) else what or '(empty)'}"
                try:
                    if not what:
                        raise NotFound("nothing is named")
                    return self._try(Way(**values), how, block.folder, names)
                except NotFound as error:
                    if kind == "path" and what:
                        self._refuse_if_given(name, what, block.folder, error)
                    tried.append(f"{how}: {error}")
        raise NotFound("; ".join(tried) or "no way to find it passes its `when`")

    def _refuse_if_given(self, external: str, path: Text, recipe_folder: str, error: NotFound) -> None:
        """A folder that the user has named must serve. Another way would give a copy that they did not ask for."""
        options = self.choices.options
        for name in sorted(options.chosen):
            if isinstance(value := options.values[name], str) and value:
                given = os.path.normpath(os.path.join(recipe_folder, value))
                if path == given or (is_inside(path, given) and not tracked.is_dir(given)):
                    cause = f"the option '{name}' names {given} for the external '{external}': {error}"
                    raise UserError(cause, path.at, f"correct it; with -D {name}= the other ways are tried")

    def _try(self, way: Way, how: str, recipe_folder: str, names: Names) -> Found:
        if way.pkg_config or way.cmake:
            packages = self.packages
            keys = packages.cmake(way.cmake, way.targets) if way.cmake else packages.pkg_config(way.pkg_config)
            return Found(how, merge(keys, way.public.resolve(names) if way.public else {}))
        folder = self._folder(way, recipe_folder)
        public = PUBLIC.convert(way.public.node, Reader(folder, Problems())).resolve(names) if way.public else {}
        needed = [*public.get("include_dirs", ()), *public.get("system_include_dirs", ()), *public.get("libs", ())]
        for path in needed:
            if path.startswith("/") and not tracked.exists(path):
                raise NotFound(f"{path} does not exist")
        if way.recipe and not self.listing.is_file(way.recipe):
            cause = f"there is no recipe at '{self.diagnostics.shown(way.recipe)}'"
            raise UserError(cause, way.recipe.at, "it lies beside this one")
        return Found(how, public, folder, way.recipe, way.targets)

    def _folder(self, way: Way, recipe_folder: str) -> str:
        if way.python_package:
            # Looked for, not imported: importing a package runs it.
            folders = (os.path.join(entry, *way.python_package.split(".")) for entry in sys.path if entry)
            if found := next(filter(tracked.is_dir, folders), None):
                return os.path.abspath(found)
            raise NotFound(f"not installed for {sys.executable}")
        if way.path:
            if tracked.is_dir(way.path):
                return str(way.path)
            raise NotFound("no such folder")
        found = None
        if way.url and way.sha256:
            found = fetch.archive(way.url, way.sha256, download=self.download)
        elif way.git and way.rev:
            found = fetch.repository(way.git, way.rev, recipe_folder, download=self.download)
        if found is None:
            raise NotFound("not downloaded yet; run `buildpy fetch`, or configure with --fetch")
        return found
