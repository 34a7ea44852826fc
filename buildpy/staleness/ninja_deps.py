"""Reads and writes .ninja_deps, the one file by which the check steers ninja.

ninja adds an entry when a step ends well: the output's time, and the headers that the compiler listed. It runs a step
that has no entry. The check leaves entries for the steps that are up to date, each with just the files that other steps
make. So ninja never goes by the time of a source.
"""

import os
import struct
from collections.abc import Mapping, Sequence

from buildpy.builddir import files
from buildpy.builddir.layout import Layout

NAME = ".ninja_deps"
_START = b"# ninjadeps\n\x04\0\0\0"  # the format of ninja 1.10 and later
_IS_ENTRY = 1 << 31

Entry = tuple[int, Sequence[str]]  # an output's time, and what it depends on


class DepsLog:
    """A record in the file is a path or an entry. Paths are numbered as they come."""

    def __init__(self, layout: Layout) -> None:
        self.path = f"{layout.out}/{NAME}"
        self._data = files.read(self.path) if os.path.isfile(self.path) else _START
        self._paths: list[str] = []
        self._entries: dict[str, memoryview] = {}

    def entry(self, output: str) -> Entry | None:
        if not self._paths and self._data.startswith(_START):
            self._parse()
        words = self._entries.get(output)
        if words is None or max(words[2:], default=0) >= len(self._paths):
            return None
        return words[0] | words[1] << 32, list(map(self._paths.__getitem__, words[2:]))

    def _parse(self) -> None:
        data = self._data
        words, at = memoryview(data[: len(data) // 4 * 4]).cast("I"), len(_START) // 4
        while at < len(words) and at + 1 < (end := at + 1 + (words[at] & ~_IS_ENTRY) // 4) <= len(words):
            if not words[at] & _IS_ENTRY:
                self._paths.append(os.fsdecode(data[4 * at + 4 : 4 * end - 4].rstrip(b"\0")))
            elif end >= at + 4 and words[at + 1] < len(self._paths):
                self._entries[self._paths[words[at + 1]]] = words[at + 2 : end]
            at = end

    def replace(self, entries: Mapping[str, Entry]) -> bool:
        """Returns whether the file has changed. A ninja that is running must then load it again."""
        records, numbers = [_START], dict[str, int]()

        def number(path: str) -> int:
            if path not in numbers:
                numbers[path], name = len(numbers), os.fsencode(path)
                size = len(name) + -len(name) % 4
                records.append(struct.pack(f"=I{size}si", size + 4, name, ~numbers[path]))
            return numbers[path]

        for output, (time, needed) in entries.items():
            first, others = number(output), list(map(number, needed))
            records.append(struct.pack(f"=IIq{len(others)}I", 12 + 4 * len(others) | _IS_ENTRY, first, time, *others))
        if is_new := (data := b"".join(records)) != self._data:
            files.write(self.path, data)
        return is_new
