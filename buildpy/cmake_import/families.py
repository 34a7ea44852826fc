"""Writes targets that differ in one word, or in one path, as one entry with `foreach` or `matrix`."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from operator import methodcaller
from typing import Any

from buildpy.cmake_import.draft import common_start

Entry = dict[str, Any]
_PART_OF_PATH = r"\$\{\{ \w+\.split\('/'\)\[(\d)\] \}\}"
_MIN_MEMBERS = 3
_MIN_FOR_A_NAME = 8  # items of a list that is worth a var or a group
_ITEM, _STEM = "\1", "file.stem"  # the first stands for the axis, until that has its name
_FIXED = ("kind", "extends", "when", "filters", "find")
_EXPRESSION = r"\$\{\{.*?\}\}"


def shorten(entries: dict[str, Entry], as_foreach: Callable[[list[str]], Entry]) -> tuple[dict[str, Entry], Entry]:
    """The entries with similar ones joined, and the vars that they need. `as_foreach` names files briefly."""
    families: dict[tuple[bool, str, str], tuple[Entry, dict[str, str]]] = {}
    for name, entry in entries.items():
        for is_matrix, pattern, keys, value in _forms(name, entry):
            families.setdefault((is_matrix, pattern, repr(keys)), (keys, {}))[1][name] = value
    left, result, joined = dict(entries), dict[str, tuple[str, Entry]](), list[tuple[Entry, list[str]]]()
    large = [each for each in families.items() if len(each[1][1]) >= _MIN_MEMBERS]
    for (is_matrix, pattern, _), (keys, every) in sorted(large, key=lambda f: (-len(f[1][1]), f[0][0], -len(f[0][1]))):
        members = {name: value for name, value in every.items() if name in left}
        if len(members) < _MIN_MEMBERS:
            continue
        # Two entries cannot have one key, so the second gets another axis, or another spelling.
        taken, values = {name for name, _ in result.values()}, list(members.values())
        numbered = ["", *map(str, range(2, len(taken) + 3))]
        ways = [f"item{each}" for each in numbered] if is_matrix else [_STEM, "file.name.rpartition('.')[0]"]
        axis = next((each for each in ways if _fill(pattern, each) not in taken), "")
        more = {"matrix": {axis: values}} if is_matrix else as_foreach(values)
        if axis:
            result[next(iter(members))] = _fill(pattern, axis), (entry := _fill(keys, axis) | more)
            joined.append((entry, list(members)))
            for name in members:
                del left[name]
    for first, (name, entry, ways_of) in _variants(left).items():
        if name not in {each for each, _ in result.values()}:
            result[first] = name, entry
            left = {key: value for key, value in left.items() if key not in ways_of}
    _follow_paths(result)
    short = dict(result.get(name) or (name, entries[name]) for name in entries if name in result or name in left)
    for entry, names in joined:
        _use_group(entry, names, short)
    return short, _share_lists([entry["matrix"] for entry, _ in joined if "matrix" in entry])


def _variants(entries: dict[str, Entry]) -> dict[str, tuple[str, Entry, list[str]]]:
    """Join the targets that compile the same sources in several ways. Each way's own keys go into the matrix."""
    alike: dict[str, list[str]] = {}
    for name, entry in entries.items():
        if "sources" in entry and entry.get("kind") != "files" and not {"foreach", "matrix", "when"} & entry.keys():
            alike.setdefault(repr([entry["sources"], entry.get("kind")]), []).append(name)
    found = {}
    for names in (each for each in alike.values() if len(each) > 1):
        start = re.sub(r"[^.]*$" if "." in common_start(names) else r"[^_-]*$", "", common_start(names))
        if start and all(_is_text(name[len(start) :]) for name in names):
            shared = {
                key: value
                for key, value in entries[names[0]].items()
                if all(entries[n].get(key) == value for n in names)
            }
            ways = {name[len(start) :]: {k: v for k, v in entries[name].items() if k not in shared} for name in names}
            # A template in the matrix would come after the target's own keys, and its lists after theirs.
            if all("extends" not in way for way in ways.values()) or shared.keys() <= {"sources", "kind"}:
                found[names[0]] = start + "${{ way }}", shared | {"matrix": {"way": ways}}, names
    return found


def _forms(name: str, entry: Entry) -> Iterator[tuple[bool, str, Entry, str]]:
    """Each way to generalize an entry: whether by `matrix`, its name and keys with a part marked, and that part."""
    source = entry.get("sources")
    if entry.get("kind") in ("files", "external") or {"foreach", "matrix"} & entry.keys():
        return
    if isinstance(source, str) and not re.search(r"[*$]", source) and not {"filters", "exclude"} & entry.keys():
        stem = os.path.splitext(os.path.basename(source))[0]
        if stem in name:
            keys = _with_word({key: value for key, value in entry.items() if key != "sources"}, stem)
            yield False, f"${{{{ {_ITEM} }}}}".join(name.rsplit(stem, 1)), keys, source
    parts = re.split(r"([_.-])", name)
    spans = (
        "".join(parts[start:end]) for start in range(0, len(parts), 2) for end in range(start + 1, len(parts) + 1, 2)
    )
    for word in dict.fromkeys(spans):
        if _is_text(word):
            yield True, _marked(name, word), _with_word(entry, word), word
    folders = os.path.dirname(source).split("/") if isinstance(source, str) else []
    for last in (folders[-size:] for size in (2, 3) if len(folders) >= size):
        if found := re.fullmatch("(.*?)" + "(.*?)".join(map(re.escape, last)) + "(.*)", name):
            *before, end = found.groups()
            pattern = "".join(f"{text}${{{{ {_ITEM}.split('/')[{at}] }}}}" for at, text in enumerate(before)) + end
            yield True, pattern, _with_word(entry, "/".join(last)), "/".join(last)


def _is_text(word: str) -> bool:
    """Whether a matrix gives it back as it is written."""
    return not re.fullmatch(r"|0\d+|true|false", word, re.I)


def _with_word(entry: Entry, word: str) -> Entry:
    return {
        key: value if key in _FIXED else _mapped(value, lambda text: _marked(text, word), key)
        for key, value in entry.items()
    }


def _marked(text: str, word: str) -> str:
    if word not in text:
        return text
    parts = re.split(f"({_EXPRESSION})", text)
    parts[::2] = [_replaced(each, word, f"${{{{ {_ITEM} }}}}") for each in parts[::2]]
    parts[1::2] = [
        re.sub(r"(?<=output_of\(')[^']*", lambda name: _replaced(name[0], word, f"' ~ {_ITEM} ~ '"), each).replace(
            " ~ '')", ")"
        )
        for each in parts[1::2]
    ]
    return "".join(parts)


def _replaced(text: str, word: str, other: str) -> str:
    """Replace a word where no letter or digit touches it."""
    result, *rest = text.split(word)
    for after in rest:
        result += (word if result[-1:].isalnum() or after[:1].isalnum() else other) + after
    return result


def _fill(value: Any, axis: str) -> Any:
    return _mapped(value, lambda text: text.replace(_ITEM, axis))


def _mapped(value: Any, change: Callable[[str], str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {
            change(name) if key == "runs" else name: item if name == "when" else _mapped(item, change, name)
            for name, item in value.items()
        }
    return [_mapped(item, change) for item in value] if isinstance(value, list) else change(value)


def _follow_paths(families: dict[str, tuple[str, Entry]]) -> None:
    """Where one family's words are the middles of the names that another's paths give, use those paths for both."""
    axes = {
        key: next(iter(entry["matrix"].items()))
        for key, (_, entry) in families.items()
        if "matrix" in entry and "way" not in entry["matrix"]
    }
    middles = {key: re.search(rf"{_PART_OF_PATH}(?:[\w.+-]*{_PART_OF_PATH})*", families[key][0]) for key in axes}
    for key, (axis, paths) in axes.items():
        if middle := middles[key]:
            words = [re.sub(_PART_OF_PATH, r"{\1}", middle[0]).format(*path.split("/")) for path in paths]
            for other, (own_axis, values) in axes.items():
                (name, entry), plain = families[other], f"${{{{ {own_axis} }}}}"
                if values == words and f"~ {own_axis}" not in repr(entry):
                    change = methodcaller("replace", plain, middle[0])
                    entry.update(_mapped(entry, change), matrix={axis: paths})
                    families[other] = change(name), entry


def _use_group(family: Entry, names: list[str], entries: dict[str, Entry]) -> None:
    """Where a list of deps names all the members of a large family, name their group."""
    start, end = common_start(names), common_start([name[::-1] for name in names])[::-1]
    group = "_".join(re.findall(r"[A-Za-z0-9]+(?=[_.-])|all$", f"{start} {end.partition('_')[2]}_all"))
    taken = {*entries, *(each.get("groups") for each in entries.values())}
    while group in taken or group == "all":
        group += "_too" if group != "all" else "_parts"
    members = set(names)

    def visit(value: Any, is_deps: bool) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                visit(item, is_deps or key == "deps")
        elif isinstance(value, list) and is_deps:
            if members.issubset(item for item in value if isinstance(item, str)):
                first = min(map(value.index, names))
                value[first:] = [
                    group,
                    *(item for item in value[first:] if not isinstance(item, str) or item not in members),
                ]
                family["groups"] = group
            for item in value:
                visit(item, is_deps)

    for entry in entries.values() if len(names) >= _MIN_FOR_A_NAME else ():
        visit(entry, False)


def _share_lists(matrices: list[Entry]) -> Entry:
    """Make a var of each long list that several axes have."""
    uses = Counter(tuple(values) for matrix in matrices for values in matrix.values())
    shared = [values for values, times in uses.items() if times > 1 and len(values) >= _MIN_FOR_A_NAME]
    names = {values: "items" + f"_{number + 1}" * bool(number) for number, values in enumerate(shared)}
    for matrix in matrices:
        matrix.update(
            {axis: f"${{{{ {names[tuple(each)]} }}}}" for axis, each in matrix.items() if tuple(each) in names}
        )
    return {name: list(values) for values, name in names.items()}
