"""Decides whether the order of a link's libraries can change the program: of two definitions, the first wins.

It reads the text of their sources, so it misses a definition that a macro or a header makes. A build shows those.
"""

import os
import re
from collections.abc import Iterable
from functools import cache
from itertools import combinations

from buildpy.builddir import files
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.source_order import may_depend_on_order

# A function or a variable that is defined at the start of a line, and that other objects can see.
_DEFINITION = re.compile(
    r"^(?!static\b|inline\b|template\b|const(?:expr)? \w+ \w+ =|using\b|namespace\b|typedef\b)"
    r'[A-Za-z_][\w:<>,*&" ]{0,200}[ *&]([\w:]+) ?(?:\([^;{}()]{0,500}\)[\w\s]{0,30}\{|= )',
    re.M,
)


def difference(model: Model, cmakes: Iterable[str], ours: Iterable[str]) -> str:
    """Why two orders of the project's libraries may give different programs; empty if they cannot be seen to."""
    rank = {name: at for at, name in enumerate(dict.fromkeys(ours))}
    for pair in combinations([name for name in cmakes if name in rank], 2):
        if rank[pair[0]] > rank[pair[1]]:
            first, second = (tuple(path for path in model.sources_of(n) if (n, path) in model.commands) for n in pair)
            start = f"only CMake links {pair[0]} before {pair[1]}, and both"
            if shared := _defined(first) & _defined(second):
                return f"{start} seem to define {min(shared)}"
            if _start_in_link_order(model, *pair) and all(any(map(may_depend_on_order, e)) for e in (first, second)):
                return f"{start} may run code before main"
    return ""


def _start_in_link_order(model: Model, first: str, second: str) -> bool:
    """A shared library starts before whatever loads it, wherever the link names it."""
    one, other = model.targets[first], model.targets[second]
    is_loaded = one["type"] != "STATIC_LIBRARY" and any(it["id"] == one["id"] for it in other.get("dependencies", ()))
    return bool(one["type"] == other["type"] and not is_loaded)


@cache
def _defined(paths: tuple[str, ...]) -> frozenset[str]:
    texts = (files.read(path).decode("latin-1") for path in paths if os.path.isfile(path))
    return frozenset(name for text in texts for name in _DEFINITION.findall(text))
