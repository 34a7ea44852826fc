"""Writes targets that differ in one word as one entry, with `foreach` or `matrix`."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Any

Entry = dict[str, Any]
_MIN_MEMBERS = 3
_MARK = "\0"
_MAY_DIFFER = ("sources", "defines", "include_dirs", "args", "output_name", "public", "deps")


def merge_similar(entries: dict[str, Entry], as_globs: Callable[[list[str]], Any]) -> dict[str, Entry]:
    """Replace similar entries by one with `foreach` or `matrix`. `as_globs` names files as briefly as it can."""
    families: dict[tuple[bool, str, str], tuple[Entry, dict[str, str]]] = {}
    for name, entry in entries.items():
        for is_matrix, pattern, keys, value in _forms(name, entry):
            families.setdefault((is_matrix, pattern, repr(keys)), (keys, {}))[1][name] = value
    left, result = dict(entries), dict[str, tuple[str, Entry]]()
    for (is_matrix, pattern, _), (keys, every) in sorted(families.items(), key=lambda f: (-len(f[1][1]), f[0][0])):
        members = {name: value for name, value in every.items() if name in left}
        taken = {name for name, _ in result.values()}
        template = keys.get("extends")
        candidate_names = ["item", *([template] if isinstance(template, str) and template.isidentifier() else ())]
        candidate_names += [f"item{number}" for number in range(2, len(taken) + 3)]
        axis = next(each for each in candidate_names if _fill(pattern, each) not in taken)
        title = _fill(pattern, axis if is_matrix else "file.stem")
        if len(members) >= _MIN_MEMBERS and title not in taken:
            values = list(members.values())
            more = {"matrix": {axis: values}} if is_matrix else {"foreach": as_globs(values)}
            result[next(iter(members))] = title, _fill(keys, axis) | more
            for name in members:
                del left[name]
    return dict(result.get(name) or (name, entries[name]) for name in entries if name in result or name in left)


def _forms(name: str, entry: Entry) -> Iterator[tuple[bool, str, Entry, str]]:
    """Each way to generalize an entry: whether by `matrix`, its name and keys with a part marked, and that part."""
    source = entry.get("sources")
    if not source or entry.get("kind") == "files":
        return
    if isinstance(source, str) and not re.search(r"[*$]", source) and not {"filters", "exclude"} & entry.keys():
        stem = os.path.splitext(os.path.basename(source))[0]
        if stem in name:
            yield False, _MARK.join(name.rsplit(stem, 1)), {k: v for k, v in entry.items() if k != "sources"}, source
    parts = re.split(r"([_.-])", name)
    spans = ("".join(parts[start:end]) for start in range(0, len(parts), 2) for end in (start + 1, len(parts)))
    for word in dict.fromkeys(spans):
        if word and not re.fullmatch(r"0\d+|true|false", word, re.I):  # a matrix would read these as other values
            keys = {key: _marked(value, word) if key in _MAY_DIFFER else value for key, value in entry.items()}
            yield True, _marked(name, word), keys, word


def _marked(value: Any, word: str) -> Any:
    whole = rf"\$\{{\{{.*?\}}\}}|(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])"
    return _mapped(value, lambda text: re.sub(whole, lambda found: _MARK if found[0] == word else found[0], text))


def _fill(value: Any, axis: str) -> Any:
    return _mapped(value, lambda text: text.replace(_MARK, f"${{{{ {axis} }}}}"))


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: item if key == "when" else _mapped(item, change) for key, item in value.items()}
    return [_mapped(item, change) for item in value] if isinstance(value, list) else change(value)
