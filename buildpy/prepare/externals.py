"""Finds an external by the first of its ways that works."""

import os
import sys
from typing import Any

from msgspec import Struct

from buildpy.errors import Problems, UserError
from buildpy.prepare import fetch, packages
from buildpy.prepare.context import Context
from buildpy.prepare.packages import NotFound
from buildpy.recipe.document import Text
from buildpy.recipe.expression import Names, holds
from buildpy.recipe.keys import PUBLIC, Way, merge
from buildpy.recipe.shapes import Block, Reader

_WAYS = ("pkg_config", "cmake", "python_package", "path", "url", "git")
_PAIRS = {"url": "sha256", "git": "rev", "sha256": "url", "rev": "git"}


class Found(Struct, frozen=True):
    how: str
    public: dict[str, Any]
    folder: str = ""
    recipe: Text | None = None
    targets: tuple[Text, ...] = ()


def check_way(block: Block) -> str:
    """Which way a block is."""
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


def find(context: Context, ways: tuple[Block, ...], names: Names) -> Found:
    """Raises NotFound, which says what was tried."""
    tried = []
    for block in ways:
        if all(holds(condition, names) for condition in block.values.get("when", ())):
            kind, way = check_way(block), Way(**block.resolve(names))
            what = getattr(way, kind)
            how = f"{kind} {' '.join(what) if isinstance(what, tuple) else what or '(empty)'}"
            try:
                if not what:
                    raise NotFound("nothing is named")
                return _try(context, way, how, block.folder, names)
            except NotFound as error:
                tried.append(f"{how}: {error}")
    raise NotFound("; ".join(tried) or "no way to find it passes its `when`")


def _try(context: Context, way: Way, how: str, recipe_folder: str, names: Names) -> Found:
    if way.pkg_config or way.cmake:
        keys = (
            packages.cmake(context, way.cmake, way.targets)
            if way.cmake
            else packages.pkg_config(context, way.pkg_config)
        )
        return Found(how, merge(keys, way.public.resolve(names) if way.public else {}))
    folder = _folder(context, way, recipe_folder)
    public = PUBLIC.convert(way.public.node, Reader(folder, Problems())).resolve(names) if way.public else {}
    needed = [*public.get("include_dirs", ()), *public.get("system_include_dirs", ()), *public.get("libs", ())]
    for path in needed:
        if path.startswith("/") and not os.path.exists(path):
            raise NotFound(f"{path} does not exist")
    if way.recipe and not context.listing.is_file(way.recipe):
        raise UserError(
            f"there is no recipe at '{context.shown(way.recipe)}'", way.recipe.at, "it lies beside this one"
        )
    return Found(how, public, folder, way.recipe, way.targets)


def _folder(context: Context, way: Way, recipe_folder: str) -> str:
    if way.python_package:
        # Looked for, not imported: importing a package runs it.
        folders = (os.path.join(entry, *way.python_package.split(".")) for entry in sys.path if entry)
        if found := next(filter(os.path.isdir, folders), None):
            return os.path.abspath(found)
        raise NotFound(f"not installed for {sys.executable}")
    if way.path:
        if os.path.isdir(way.path):
            return way.path[:]
        raise NotFound("no such folder")
    if way.url and way.sha256:
        found = fetch.archive(way.url, way.sha256, download=context.fetch)
    else:
        found = (
            fetch.repository(way.git, way.rev, recipe_folder, download=context.fetch) if way.git and way.rev else None
        )
    if found is None:
        raise NotFound("not downloaded yet; run `buildpy fetch`, or configure with --fetch")
    return found
