"""Writes the sources that only #include others: that of a unity batch, and the header that is precompiled."""

import os
from collections.abc import Iterable

from buildpy.builddir.batches import STUBS
from buildpy.builddir.paths import Paths
from buildpy.toolchains.base import Toolchain


def text(included: Iterable[str], path: str, paths: Paths) -> bytes:
    """The text of a header at `path`. Each of `included` is spelled as in commands, or is a name in <>."""
    out, folder = paths.layout.out, os.path.dirname(paths.absolute(path))
    is_linked = os.path.realpath(out) != out  # .. would lead to the other disk

    def named(each: str) -> str:
        if each.startswith("<"):
            return each
        absolute = paths.absolute(each)
        return f'"{absolute if is_linked or each.startswith("/") else os.path.relpath(absolute, folder)}"'

    return os.fsencode("".join(f"#include {named(each)}\n" for each in included))


def batch_text(sources: Iterable[str], paths: Paths) -> bytes:
    up = _up(paths)
    return os.fsencode("".join(f'#include "{each if each[0] == "/" else up + each}"\n' for each in sources))


def way_back(paths: Paths) -> str:
    """What the compiler sees before the path of a batch's source."""
    return os.path.join(paths.state(STUBS), _up(paths))


def batch_flags(tool: Toolchain, paths: Paths) -> list[str]:
    """The flags by which __FILE__ is what it is alone. A stub that comes by -include has ./ before it."""
    way = way_back(paths)
    return [tool.for_host(f"-fmacro-prefix-map={start}{way}={start}") for start in ("", "./")]


def _up(paths: Paths) -> str:
    """The way from the stubs of batches to the folder where ninja runs."""
    layout = paths.layout
    is_linked = os.path.realpath(layout.state(STUBS)) != layout.state(STUBS)  # .. would lead to the other disk
    return f"{layout.ninja_dir}/./" if is_linked else f"{os.path.relpath(layout.ninja_dir, layout.state(STUBS))}/"
