"""Matches paths against globs: `*`, `?` and `[ab]` within a name, `**` for any number of folders, and `{a,b}`."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from fnmatch import translate
from functools import cached_property, lru_cache

from buildpy.errors import UserError

MAX_ALTERNATIVES = 100
_WILDCARDS = {"*": "[^/]*?", "?": "[^/]", "**/": "(?:[^/]+/)*?", "/**": "(?:/.*)?"}
has_magic = re.compile(r"[*?]|\[.+\]|\{[^{}]*,[^{}]*\}").search
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
# Braces that hold a slash, a `**` or more braces; or an alternative that is empty or starts with a dot.
spans_names = re.compile(r"\{(?:[^{}]*(?:/|\*\*|\{)|(?:[^{}]*,)?[.,}])").search
_FIXED_START, _FIXED_END = re.compile(r"[^*?[{\x01\x02]*").match, re.compile(r"[^*?\]}\x01\x02]*").match


@lru_cache(maxsize=4096)
def fixed_ends(pattern: str) -> tuple[str, str]:
    """What every match starts with, and what it ends with. Marks 1 and 2 stand for a filter's captures."""
    start, end = _FIXED_START(pattern), _FIXED_END(pattern[::-1])
    assert start and end
    return start[0].removesuffix("/"), end[0][::-1].removeprefix("/")  # a ** beside the slash may stand for nothing


@lru_cache(maxsize=4096)
def name_matcher(pattern: str) -> Callable[[str], object]:
    """A function that matches a name.

    Only the middle of the pattern is compiled, as many differ only in their fixed ends.
    """
    start = fixed_ends(pattern)[0]
    end = fixed_ends(pattern[len(start) :])[1]
    first, last = len(start), len(end)
    fits = _compiled(pattern[first : len(pattern) - last]).match
    if not (start or end):
        return fits
    return lambda name: name.startswith(start) and name.endswith(end, first) and fits(name, first, len(name) - last)


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, alternatives(pattern))))


class Index:
    """Many patterns, by their fixed ends, so that a name is tried on few of them."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, str], list[int]] = {}
        self._lengths: set[tuple[int, int]] = set()

    def add(self, pattern: str, number: int) -> None:
        start, end = fixed_ends(pattern)
        self._numbers.setdefault((start, end), []).append(number)
        self._lengths.add((len(start), len(end)))

    def candidates(self, name: str) -> list[int]:
        size, known = len(name), self._numbers.get
        return [each for start, end in self._lengths for each in known((name[:start], name[size - end :]), ())]


class Names:
    """Many names, sorted from both ends, so that a pattern is tried on few of them."""

    def __init__(self, names: Collection[str]) -> None:
        self._forwards = sorted(names)

    @cached_property
    def _backwards(self) -> list[str]:
        return sorted(name[::-1] for name in self._forwards)

    def fitting(self, pattern: str) -> list[str]:
        """The names that match, sorted. As in a shell, a wildcard does not match a leading dot."""
        start, end = fixed_ends(pattern)
        names, span = self._forwards, _starting(self._forwards, start)
        if len(span) > 100 and len(other := _starting(self._backwards, end[::-1])) < len(span):
            found = sorted(self._backwards[at][::-1] for at in other)
        else:
            found = names[span.start : span.stop]
        hidden_too = pattern.startswith(".")
        return [name for name in filter(name_matcher(pattern), found) if hidden_too or name[0] != "."]


def _starting(names: list[str], start: str) -> range:
    return range(bisect_left(names, start), bisect_left(names, start + "\U0010ffff"))


def alternatives(pattern: str) -> list[str]:
    """The pattern with its braces written out, which may nest. `[^a]` becomes `[!a]`, the one that fnmatch knows."""
    forms = [pattern.replace("[^", "[!")]
    while any(map(_BRACES.search, forms)):
        forms = list(dict.fromkeys(each for form in forms for each in _opened(form)))
        if len(forms) > MAX_ALTERNATIVES:
            raise UserError(f"'{pattern[:60]}' is over the limit of {MAX_ALTERNATIVES} alternatives", hint="list them")
    return forms


def _opened(form: str) -> list[str]:
    found = _BRACES.search(form)
    if not found:
        return [form]
    return [form[: found.start()] + each + form[found.end() :] for each in found[1].split(",", MAX_ALTERNATIVES)]


@lru_cache(maxsize=4096)
def forms(pattern: str) -> list[list[str]]:
    """A relative pattern as lists of segments, each of which stands for one name or is `**`.

    There are several if its braces hold more than a part of a name, as those of `{.,a/b}/*.c` do.
    """
    written = alternatives(pattern) if spans_names(pattern) else [pattern]
    return [os.path.normpath(f"./{each}").split("/") for each in written]


def normal(path: str) -> str:
    """As normpath, which must not cancel a `..` against a part of some braces."""
    head, brace, rest = path.partition("{")
    if not brace or not spans_names(path):
        return os.path.normpath(path)
    folder, name = os.path.split(head)
    return os.path.join(os.path.normpath(folder), name + brace + rest.rstrip("/"))


def with_groups(pattern: str) -> list[re.Pattern[str]]:
    """A regular expression for each alternative of a glob, in which `<name>` is a group of letters and digits."""

    def convert(found: re.Match[str]) -> str:
        if found["name"]:
            return f"(?P<{found['name']}>[A-Za-z0-9]+)"
        if found["set"]:
            return translate(found[0]).removesuffix(r"\Z").removesuffix(r"\z")
        return _WILDCARDS.get(found[0]) or re.escape(found[0])

    token = r"<(?P<name>\w+)>|(?P<set>\[!?.[^]]*\])|\*\*/|/\*\*$|."
    return [re.compile(re.sub(token, convert, form, flags=re.S)) for form in alternatives(pattern)]


def matches(pattern: str, path: str) -> bool:
    """Whether a relative path fits a relative pattern."""
    names = path.split("/")
    return any(fits_segments(segments, names) for segments in forms(pattern))


def around(pattern: str, path: str) -> tuple[str, str]:
    """The folders before the first part of a path that fits a pattern, with their slashes; and the rest after it."""
    names = path.split("/") if matches(f"**/{pattern}/**", path) else []
    for start in range(len(names)):
        for end in range(len(names), start, -1):
            if matches(pattern, "/".join(names[start:end])):
                return "".join(f"{name}/" for name in names[:start]), "/".join(names[end:])
    return "", ""


def fits_segments(segments: Sequence[str], names: Sequence[str]) -> bool:
    reached = {0}  # how many names the segments so far can have used
    for segment in segments:
        if segment == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            fits = name_matcher(segment)
            reached = {used + 1 for used in reached if used < len(names) and fits(names[used])}
        if not reached:
            return False
    return len(names) in reached
