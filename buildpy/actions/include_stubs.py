"""Writes the sources that only #include others: that of a unity batch, and the header that is precompiled."""

import os
from collections.abc import Iterable

from buildpy.builddir.paths import Paths


def text(included: Iterable[str], path: str, paths: Paths) -> bytes:
    """The text of a stub at `path`. Each of `included` is spelled as in commands, or is a name in <>."""
    out, folder = paths.layout.out, os.path.dirname(paths.absolute(path))
    is_linked = os.path.realpath(out) != out  # .. would lead to the other disk

    def named(each: str) -> str:
        if each.startswith("<"):
            return each
        absolute = paths.absolute(each)
        return f'"{absolute if is_linked or each.startswith("/") else os.path.relpath(absolute, folder)}"'

    return os.fsencode("".join(f"#include {named(each)}\n" for each in included))
