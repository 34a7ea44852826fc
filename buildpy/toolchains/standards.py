"""Compares and chooses language standards, such as c++17, by their years."""

import re
from collections.abc import Sequence
from functools import cache

_DRAFTS = {"0x": 2011, "1x": 2011, "1y": 2014, "1z": 2017, "2a": 2020, "2b": 2023, "2x": 2023, "2c": 2026, "2y": 2029}
_PUBLISHED = (1998, 1999, 2011, 2014, 2017, 2020, 2023, 2026)


@cache
def year(standard: str) -> int:
    """2017 for c++17, gnu++1z or c17; 0 for a name that is not known."""
    ending = standard[-2:]
    if not ending.isdigit():
        return _DRAFTS.get(ending, 0)
    return int(ending) + (1900 if ending >= "80" else 2000)


def default_year(macros: str) -> int:
    """The standard that a compiler used, from the macros that it printed for -dM."""
    found = re.search(r"#define (?:__cplusplus|__STDC_VERSION__) (\d{4})", macros)
    # The date may be before the year in the standard's name: C++98 says 1997, and a draft says its own date.
    return next((each for each in _PUBLISHED if each >= int(found[1])), int(found[1])) if found else 1989


def named_in(flags: Sequence[str]) -> str:
    """The last -std among some flags, if there is one."""
    words = ["", *("-std=c90" if flag == "-ansi" else flag for flag in flags)]
    return "".join(re.findall(r"\0--?std[=\0]([^\0]+)", "\0".join(words))[-1:])


@cache
def choose(is_c: bool, own: tuple[str, ...], needed: tuple[str, ...], default: int, in_flags: str) -> str | None:
    """The standard to ask for, if any. A target's own last word holds, unless a public `std` needs a later one.

    A public `std` is a minimum. So it never takes a compile below the standard that it would get anyway, by `in_flags`
    or by `default`, and it leaves GNU's extensions to one that has asked for them.
    """
    mine, least = [std for std in own if ("++" in std) != is_c][-1:], year(in_flags) + 1 if in_flags else default
    minimums = [std for std in needed if ("++" in std) != is_c and (mine or year(std) >= least)]
    if [in_flags, *mine][-1].startswith("gnu"):
        minimums = [re.sub("^c", "gnu", std) for std in minimums]
    return max(mine + minimums, key=year, default=None)
