"""Reads and adds to .ninja_deps, where ninja keeps the headers that each compile read.

`ninja -t deps` would leave out the objects of earlier settings, and it discards the logs of another version of ninja.
"""

import os
import struct
from array import array
from collections.abc import Iterable, Mapping
from functools import cached_property

from buildpy.store import files
from buildpy.store.layout import Layout

NAME = ".ninja_deps"
_START = b"# ninjadeps\n\x04\0\0\0"  # the format of ninja 1.10 and later
_IS_LIST = 1 << 31


class HeaderLog:
    """A record is a path, or a list of the paths that an output depends on. Paths are numbered as they come."""

    def __init__(self, layout: Layout) -> None:
        self._path, self._folder = f"{layout.out}/{NAME}", layout.ninja_dir
        data = files.read(self._path) if os.path.isfile(self._path) else b""
        data = data[: len(data) // 4 * 4] if data.startswith(_START) else _START  # ninja starts anew on a damaged one
        words, at = memoryview(data).cast("I"), len(_START) // 4
        self.spelled: list[str] = []
        self.lists: dict[int, memoryview] = {}  # by output
        self.times: dict[int, int] = {}  # that of each output, when its list was written
        while at < len(words) and (end := at + 1 + (words[at] & ~_IS_LIST) // 4) <= len(words) and end > at + 1:
            if not words[at] & _IS_LIST:
                self.spelled.append(os.fsdecode(data[4 * at + 4 : 4 * end - 4].rstrip(b"\0")))
            elif end >= at + 4:
                self.lists[words[at + 1]] = words[at + 4 : end]
                self.times[words[at + 1]] = words[at + 2] | words[at + 3] << 32
            at = end
        self._end = 4 * at

    @cached_property
    def paths(self) -> list[str]:
        return [os.path.normpath(os.path.join(self._folder, path)) for path in self.spelled]

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {path: number for number, path in enumerate(self.spelled)}

    def headers(self, output: str) -> list[str] | None:
        listed = self.lists.get(self.numbers.get(output, -1))
        return None if listed is None else list(map(self.spelled.__getitem__, listed))

    def add(self, lists: Mapping[str, Iterable[str]], time: int) -> None:
        """Note what each output depends on, and that it is dated `time`. No ninja may be running."""
        records = [_START] if self._end == len(_START) else []

        def number(path: str) -> int:
            if path not in self.numbers:
                self.numbers[path], name = len(self.spelled), os.fsencode(path)
                self.spelled.append(path)
                name += b"\0" * (-len(name) % 4)
                records.append(struct.pack(f"=I{len(name)}si", len(name) + 4, name, ~self.numbers[path]))
            return self.numbers[path]

        start = self._end - len(b"".join(records))
        for output, headers in lists.items():
            words = array("I", [number(output), time & 0xFFFFFFFF, time >> 32, *map(number, headers)])
            records += (struct.pack("=I", 4 * len(words) | _IS_LIST), words.tobytes())
        with open(self._path, "ab") as file:
            file.truncate(start)  # a record that a kill cut short would swallow the next
            file.writelines(records)
        self._end = os.path.getsize(self._path)
