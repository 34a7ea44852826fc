"""Reads .ninja_deps, where ninja keeps the headers that each compile read.

`ninja -t deps` would leave out the objects of earlier settings, and it discards the logs of another version of ninja.
"""

import os
from functools import cached_property

from buildpy.store import files
from buildpy.store.layout import Layout

_START = b"# ninjadeps\n\x04\0\0\0"  # the format of ninja 1.10 and later
_IS_LIST = 1 << 31


class HeaderLog:
    """A record is a path, or a list of the paths that an output depends on. Paths are numbered as they come."""

    def __init__(self, layout: Layout) -> None:
        path, self._folder = f"{layout.out}/.ninja_deps", layout.ninja_dir
        data = files.read(path) if os.path.isfile(path) else b""
        data = data[: len(data) // 4 * 4] if data.startswith(_START) else _START  # ninja starts anew on a damaged one
        words, at = memoryview(data).cast("I"), len(_START) // 4
        self.spelled: list[str] = []
        self.lists: dict[int, memoryview] = {}  # by output
        while at < len(words) and (end := at + 1 + (words[at] & ~_IS_LIST) // 4) <= len(words) and end > at + 1:
            if words[at] & _IS_LIST:
                self.lists[words[at + 1]] = words[at + 4 : end]
            else:
                self.spelled.append(os.fsdecode(data[4 * at + 4 : 4 * end - 4].rstrip(b"\0")))
            at = end

    @cached_property
    def paths(self) -> list[str]:
        return [os.path.normpath(os.path.join(self._folder, path)) for path in self.spelled]
