"""Two sources may have the same declarations in other orders. A batch has the order of the first.

Code means the overloads that come before it, and destroys an object only if its class is defined by then.
"""

import os
from collections.abc import Iterator
from functools import cache
from math import inf

from buildpy.unity.alone import Alone
from buildpy.unity.declaration import Kind
from buildpy.unity.text import Item

# A name, with a scope and a signature; or with neither, for the overloads of std.
_Meaning = tuple[str, tuple[str, ...] | None, str]


def changed(first: Alone, second: Alone) -> Iterator[str]:
    """Each reason why the second source's code would mean something else after the first."""
    earlier, own = _places(first), _places(second)
    for item, meaning in _sensitive(second):
        is_before = own[meaning] <= second.items[item]
        if item in first.items:
            would_be = earlier.get(meaning, inf) <= first.items[item]
        else:
            would_be = is_before or meaning in earlier
        if would_be != is_before:
            yield f"in a batch, {os.path.basename(item.file)} would see another '{meaning[0]}' than in {second.name}"


@cache
def _places(source: Alone) -> dict[_Meaning, int]:
    """Where each function is first declared, and each class is defined."""
    found: dict[_Meaning, int] = {(name, None, ""): place for name, place in source.brought.items()}
    for item, place in source.items.items():
        each = item.declaration
        for name, kind in each.names.items():
            if kind is Kind.FUNCTION or (kind is Kind.TYPE and each.is_definition):
                found.setdefault((name, item.scope, each.signature if kind is Kind.FUNCTION else "{}"), place)
    return found


@cache
def _sensitive(source: Alone) -> list[tuple[Item, _Meaning]]:
    """Each declaration in use, with what would change it by coming before it or after."""
    by_name: dict[str, list[_Meaning]] = {}
    for meaning in () if source.is_c else _places(source):
        by_name.setdefault(meaning[0], []).append(meaning)
    found = []
    for item in source.used:
        words = item.declaration.words
        for name in by_name.keys() & words:
            functions = [each for each in by_name[name] if each[2] != "{}"]
            is_overloaded = len(functions) > 1 or name in source.library.functions
            chosen = by_name[name] if "delete" in words else functions if is_overloaded else ()
            found += [(item, each) for each in chosen]
    return found
