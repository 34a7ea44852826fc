"""Matches paths against globs: `*`, `?`, `[ab]` and `{a,b}` within a name, and `**` for any number of folders."""

import re
from collections.abc import Callable, Sequence
from fnmatch import translate
from functools import lru_cache
from itertools import islice, product

from buildpy.errors import UserError

MOST_ALTERNATIVES = 100
has_magic = re.compile(r"[*?]|\[.+\]|\{[^{}]*,[^{}]*\}").search


@lru_cache(maxsize=4096)
def name_matcher(pattern: str) -> Callable[[str], object]:
    pieces = re.split(r"\{([^{}]*,[^{}]*)\}", pattern)
    choices = [piece.split(",") if index % 2 else [piece] for index, piece in enumerate(pieces)]
    forms = list(islice(product(*choices), MOST_ALTERNATIVES + 1))
    if len(forms) > MOST_ALTERNATIVES:
        raise UserError(f"'{pattern[:60]}' is over the limit of {MOST_ALTERNATIVES} alternatives", hint="list them")
    return re.compile("|".join(translate("".join(form)) for form in forms)).match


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
