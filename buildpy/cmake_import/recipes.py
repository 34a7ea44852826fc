"""Writes the arranged drafts as the YAML text of recipes."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from buildpy.builddir.layout import is_inside
from buildpy.builddir.runs import replace_folder
from buildpy.cmake_import import families, yaml_text
from buildpy.cmake_import.arguments import PATH_KEYS, Setting
from buildpy.cmake_import.conditions import opposite
from buildpy.cmake_import.draft import Draft, Group, Recipe, expression
from buildpy.cmake_import.file_lists import FileLists, shared_pattern
from buildpy.cmake_import.machine_paths import FILE_KEYS
from buildpy.toolchains.file_kinds import is_header

_BARE = (
    "std",
    "extends",
    "deps",
    "sources",
    "exclude",
    "inputs",
    "outputs",
    "after",
    "follows",
    "link_first",
    "foreach",
    "files",
    "output",
    "not_output",
    "skip",
)
_LISTS: tuple[str, ...] = (
    *_BARE,
    *PATH_KEYS,
    "defines",
    "libs",
    "run",
    "args",
    "launcher",
    "labels",
    "find",
    "item",
    "refuse",
)
_LISTS += ("archs", "default_archs", "fixed_archs", "after_link", "compile_with", "targets_files")
_ORDER = (
    "kind",
    "extends",
    "when",
    "foreach",
    "matrix",
    "sources",
    "exclude",
    "filters",
    "language",
    "archs",
    "std",
    "rdc",
    "run",
    "render",
    *PATH_KEYS,
    "defines",
)


class Writer:
    def __init__(self, source: str, lists: FileLists) -> None:
        self._source, self._lists = source, lists
        self._folder = self._root = source  # the folders of the current recipe, and of its project

    def texts(self, recipe: Recipe, root: str, options: dict[str, Any]) -> Iterator[tuple[str, str]]:
        root = recipe.folder if recipe.project else root
        self._folder, self._root = recipe.folder, root
        entries = {self._text(draft.title) or draft.name: self._target(draft) for draft in recipe.targets}
        texts = {name: text for keys in entries.values() for name, text in keys.pop("vars", {}).items()}
        entries, shared = families.shorten(entries, self._as_globs)
        sections = {
            "project": self._keys([each for each in recipe.project if each.key != "refuse"]),
            "options": options,
            **self._keys([each for each in recipe.project if each.key == "refuse"]),
            "vars": texts | shared,
            "include": [os.path.relpath(child.folder, recipe.folder) for child in recipe.children],
            "defaults": self._keys(recipe.defaults),
            "templates": {name: self._keys(settings) for name, settings in recipe.templates.items()},
            "targets": {name: _ordered(keys) for name, keys in entries.items()},
        }
        yield recipe.path, yaml_text.document(sections)
        for child in recipe.children:
            yield from self.texts(child, root, {})

    def _as_globs(self, paths: list[str]) -> dict[str, Any]:
        named, excluded = self._lists.unordered(
            [os.path.normpath(f"{self._folder}/{path}") for path in paths], self._folder, []
        )
        keys = {"foreach": named, "exclude": excluded}
        return {key: _bare(list(map(self._path, found))) for key, found in keys.items() if found}

    def _files(self, paths: list[str]) -> list[str]:
        return list(map(self._path, self._lists.unordered(paths, self._folder)[0]))

    def _target(self, draft: Draft) -> dict[str, Any]:
        """The sources in `draft.order` keep their order."""
        rank = {path: at for at, path in enumerate(draft.order)}
        every = sorted(
            (path for group in draft.groups for path in group.files), key=lambda path: rank.get(path, len(rank))
        )
        set_of, sets, filters = dict[str, int](), list[tuple[list[str], dict[str, Any]]](), list[Any]()
        for group in (each for each in draft.groups if each.files):
            keys = self._set_keys(group)
            if any(map(is_header, group.files)):  # only a source set's own `language` has a header compiled
                keys["language"] = group.language
            is_gate = bool(keys) and keys.keys() <= {"when", "archs"}
            if pattern := shared_pattern(group.files, set(every) - set(group.files)) if is_gate else "":
                filters.append({"match": pattern, **keys})
            elif keys:
                set_of |= dict.fromkeys(group.files, len(sets))
                sets.append((group.files, keys))
        stretches = [(number, list(paths)) for number, paths in groupby(every, set_of.get)]
        if not rank:  # any order will do
            stretches = [(None, [path for path in every if path not in set_of]), *enumerate(paths for paths, _ in sets)]
        in_place = sum(number is not None for number, _ in stretches) == len(sets)
        sources, excluded = list[Any](), list[str]()
        for number, paths in stretches if in_place else [(None, every)]:
            if rank:
                named, left_out = self._lists.in_order(paths, self._folder, every if number is None else None)
            else:
                named, left_out = self._lists.unordered(
                    paths, self._folder, [] if number is None else None, every if number is None else ()
                )
            spelled = list(map(self._path, named))
            sources += spelled if number is None else [{"files": _bare(spelled), **sets[number][1]}]
            excluded += left_out
        sources += [{"files": _bare(self._files(paths)), **keys} for paths, keys in sets if not in_place]
        keys = self._keys([*draft.settings, *(Setting("exclude", (path,)) for path in dict.fromkeys(excluded))])
        return _ordered(
            keys | ({"sources": _bare(sources)} if sources else {}) | ({"filters": filters} if filters else {})
        )

    def _set_keys(self, group: Group) -> dict[str, Any]:
        return ({"when": group.when} if group.when else {}) | self._keys(group.settings)

    def _keys(self, settings: Sequence[Setting]) -> dict[str, Any]:
        by_key: dict[str, list[Setting]] = {}
        for setting in settings:
            by_key.setdefault(setting.key, []).append(setting)
        keys: dict[str, Any] = {}
        for key, found in by_key.items():
            *above, last = key.split("/")
            holder = keys
            for name in above:
                holder = holder.setdefault(name, {})
            if above == ["runs"]:
                holder.setdefault(last, {}).update({"when": found[0].when} if found[0].when else {})
            elif above[-1:] not in (["env"], ["vars"]) and (last in _LISTS or last.endswith("_flags")):
                items = self._list(last, found)
                holder[last] = _bare(items) if last in _BARE else items
            else:
                holder[last] = self._single(last, found)
        return _ordered({key: _ordered(v) if key in ("public", "interface") else v for key, v in keys.items()})

    def _list(self, key: str, settings: list[Setting]) -> list[Any]:
        by_condition: dict[str, list[Any]] = {"": []}
        for setting in settings:
            by_condition.setdefault(setting.when, []).extend(setting.words)
        for when, words in by_condition.items():
            by_condition[when] = (
                self._files(words)
                if key in ("sources", "foreach", "files")
                else [self._word(key, each) for each in words]
            )
        items = by_condition.pop("")
        for when in sorted(by_condition, key=_is_negative):
            if when in by_condition:
                otherwise = by_condition.pop(opposite(when), None)
                item = {"when": when, "then": _bare(by_condition.pop(when))}
                items.append(item | ({"else": _bare(otherwise)} if otherwise else {}))
        return items

    def _single(self, key: str, settings: list[Setting]) -> Any:
        first, *rest = sorted(settings, key=lambda each: _is_negative(each.when))
        words = first.words
        pairs = zip(words[::2], words[1::2], strict=False)
        value = {k: json.loads(v) if k in ("links", "folders") else v for k, v in pairs} or self._word(key, words[0])
        if not first.when:
            return value
        if len(rest) == 1 and rest[0].when == opposite(first.when):
            rest = [rest[0]._replace(when="")]
        return {"when": first.when, "then": value} | ({"else": self._single(key, rest)} if rest else {})

    def _word(self, key: str, word: str) -> Any:
        if key == "find":
            return {name: self._text(v) if isinstance(v, str) else v for name, v in json.loads(word).items()}
        if key == "defines" and re.fullmatch(r"\w+=.*\s(-D|\w+=).*", word):  # as one item, it would be taken for two
            return {word.partition("=")[0]: self._text(word.partition("=")[2])}
        return self._path(word) if key in FILE_KEYS else word if key == "when" else self._text(word)

    def _path(self, path: str) -> str:
        return self._text(os.path.relpath(path, self._folder) if path[:1] == "/" else path)

    def _text(self, text: str) -> str:
        """Text with the project's folder replaced by an expression."""
        up = os.path.relpath(self._source, self._root)
        text = replace_folder(text, self._root, expression("root_dir"))
        if is_inside(self._root, self._source):
            text = replace_folder(text, self._source, f"{expression('root_dir')}/{up}")
        return re.sub("\0(.*?)\0", r"${{ \1 }}", text.replace("${{", "$${{"))


def _is_negative(condition: str) -> bool:
    """Whether a condition is a negation. Those come last, so that they can become an `else`."""
    return bool(re.search(r"^not |!=| not in ", condition))


def _bare(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 and isinstance(items[0], str) else items


def _ordered(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: keys[key] for key in (*_ORDER, *keys) if key in keys}
