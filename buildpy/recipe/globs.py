"""Matches paths against globs: `*`, `?`, `[ab]` and `{a,b}` within a name, and `**` for any number of folders."""

import re
from collections.abc import Callable, Sequence
from fnmatch import translate
from functools import lru_cache
from itertools import islice, product

from buildpy.errors import UserError

MOST_ALTERNATIVES = 100
_WILDCARDS = {"*": "[^/]*?", "?": "[^/]", "**/": "(?:[^/]+/)*?", "/**": "(?:/.*)?"}
has_magic = re.compile(r"[*?]|\[.+\]|\{[^{}]*,[^{}]*\}").search


@lru_cache(maxsize=4096)
def name_matcher(pattern: str) -> Callable[[str], object]:
    return re.compile("|".join(map(translate, _alternatives(pattern)))).match


def _alternatives(pattern: str) -> list[str]:
    pieces = re.split(r"\{([^{}]*,[^{}]*)\}", pattern)
    choices = [piece.split(",") if index % 2 else [piece] for index, piece in enumerate(pieces)]
    forms = list(islice(product(*choices), MOST_ALTERNATIVES + 1))
    if len(forms) > MOST_ALTERNATIVES:
        raise UserError(f"'{pattern[:60]}' is over the limit of {MOST_ALTERNATIVES} alternatives", hint="list them")
    return ["".join(form) for form in forms]


def with_groups(pattern: str) -> list[re.Pattern[str]]:
    """A regular expression for each alternative of a glob, in which `<name>` is a group of letters and digits."""

    def convert(found: re.Match[str]) -> str:
        if found["name"]:
            return f"(?P<{found['name']}>[A-Za-z0-9]+)"
        if found["set"]:
            return translate(found[0]).removesuffix(r"\Z").removesuffix(r"\z")
        return _WILDCARDS.get(found[0]) or re.escape(found[0])

    token = r"<(?P<name>\w+)>|(?P<set>\[!?.[^]]*\])|\*\*/|/\*\*$|."
    return [re.compile(re.sub(token, convert, form, flags=re.S)) for form in _alternatives(pattern)]


def matches(segments: Sequence[str], path: str) -> bool:
    """Whether a relative path fits a pattern that is split at its slashes."""
    names = path.split("/")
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
