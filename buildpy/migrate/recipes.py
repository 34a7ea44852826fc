"""Lays lifted drafts out as recipes."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from buildpy.migrate import yaml_text
from buildpy.migrate.arguments import PATH_KEYS, Setting
from buildpy.migrate.draft import Draft, Recipe
from buildpy.migrate.file_api import Model
from buildpy.prepare.listing import Listing
from buildpy.recipe.globs import has_magic
from buildpy.store.layout import RECIPE_NAME, is_inside

_LISTS = (*PATH_KEYS, "defines", "deps", "libs", "archs", "std", "headers", "extends")
_ORDER = ("kind", "extends", "foreach", "sources", "language", "archs", "std", "rdc", *PATH_KEYS, "defines")
_FEWEST_FOR_EACH = 3


class Writer:
    def __init__(self, model: Model) -> None:
        self._model, self._listing = model, Listing()
        # add_subdirectory can bring in a folder from beside the project.
        self._trees = {model.source, *filter(os.path.isabs, (each["paths"]["source"] for each in model.targets))}

    def texts(self, recipe: Recipe, project: dict[str, Any] | None = None) -> Iterator[tuple[str, str]]:
        folder = recipe.folder
        sections = {
            "project": project,
            "include": [os.path.relpath(child.folder, folder) for child in recipe.children],
            "defaults": self._keys(recipe.defaults, folder),
            "templates": {name: self._keys(settings, folder) for name, settings in recipe.templates.items()},
            "targets": self._targets(recipe),
        }
        yield f"{folder}/{RECIPE_NAME}", yaml_text.document(sections)
        for child in recipe.children:
            yield from self.texts(child)

    def _targets(self, recipe: Recipe) -> dict[str, Any]:
        """Programs that differ only in their one file, and are named after it, become a `foreach`."""
        entries = {draft.name: self._target(draft) for draft in recipe.targets}
        families: dict[tuple[str, str], dict[str, str]] = {}
        for draft in recipe.targets:
            paths = [path for group in draft.groups for path in group.files]
            stem = os.path.splitext(os.path.basename(paths[0]))[0] if paths else ""
            if len(paths) == 1 and stem in draft.name and not draft.groups[0].settings:
                pattern = "${{ file.stem }}".join(draft.name.rsplit(stem, 1))
                families.setdefault((pattern, repr({**entries[draft.name], "sources": ""})), {})[draft.name] = paths[0]
        for (pattern, _), members in sorted(families.items(), key=lambda family: -len(family[1])):
            if len(members) >= _FEWEST_FOR_EACH and pattern not in entries:
                keys, *_ = (entries.pop(name) for name in members)
                del keys["sources"]
                found = self._files(list(members.values()), recipe.folder)
                entries[pattern] = _ordered({**keys, "foreach": _bare(found)})
        return entries

    def _target(self, draft: Draft) -> dict[str, Any]:
        folder = draft.folder
        common = [path for group in draft.groups if not group.settings for path in group.files]
        sources: list[Any] = self._files(common, folder)
        for group in draft.groups:
            if group.settings:
                sources.append({"files": _bare(self._files(group.files, folder)), **self._keys(group.settings, folder)})
        keys = {"sources": _bare(sources), **self._keys(draft.settings, folder)}
        keys["public"] = self._keys(draft.public, folder)
        keys |= next(iter(draft.runs.values())) if len(draft.runs) == 1 else {"runs": draft.runs}
        return _ordered({key: value for key, value in keys.items() if value})

    def _keys(self, settings: Sequence[Setting], folder: str) -> dict[str, Any]:
        keys: dict[str, Any] = {}
        for key, words in settings:
            is_path = key in (*PATH_KEYS, "libs", "headers")
            spelled = [self._path(word, folder) if is_path else self._model.portable(word) for word in words]
            if key in _LISTS or key.endswith("_flags"):
                keys.setdefault(key, []).extend(spelled)
            else:
                keys[key] = {"component": words[0]} if key == "install" and words[0] != "true" else spelled[0]
        return _ordered(
            {key: _bare(value) if key in ("std", "extends", "deps") else value for key, value in keys.items()}
        )

    def _path(self, path: str, folder: str) -> str:
        is_ours = any(is_inside(path, tree) for tree in self._trees)
        return self._model.portable(os.path.relpath(path, folder) if is_ours else path)

    def _files(self, paths: list[str], folder: str) -> list[str]:
        """A glob stands for files only if it finds just those."""
        left, named = dict.fromkeys(paths), []
        for path in paths:
            if path in left:
                best, covered = path, [path]
                for pattern in _patterns(path, folder, self._model.build):
                    found = self._listing.glob(pattern)
                    if len(found) > len(covered) and path in found and left.keys() >= set(found):
                        best, covered = pattern, found
                named.append(self._path(best, folder))
                for each in covered:
                    del left[each]
        return named


def _patterns(path: str, folder: str, build: str) -> Iterator[str]:
    """From the narrowest folder to the widest."""
    start, name = os.path.split(path)
    stem, extension = os.path.splitext(name)
    if extension and not has_magic(path):
        yield f"{start}/*{extension}"
        if len(words := re.split(r"([_-])", stem)) > 1:
            yield from (f"{start}/*{''.join(words[-2:])}{extension}", f"{start}/{''.join(words[:2])}*{extension}")
        while is_inside(start, folder) and not is_inside(build, start):
            yield f"{start}/**/*{extension}"
            start = os.path.dirname(start)


def _bare(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 and isinstance(items[0], str) else items


def _ordered(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: keys[key] for key in (*_ORDER, *keys) if key in keys}
