"""Reads and edits a binary's dynamic section: its SONAME, the libraries that it needs, run paths and symbols."""

import mmap
import os
import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from hashlib import shake_128
from typing import NamedTuple

from msgspec import Struct

from buildpy.binaries import elf
from buildpy.errors import UserError

_DYNAMIC = 6  # a type of section
_NEEDED, _SONAME, _RUN_PATHS = 1, 14, (15, 29)  # tags of its entries
PADDING = "/" * 1000  # padding after a run path, which leaves space to write a wheel's paths
_SYMBOLS, _BUILD_ID = 11, 3  # a type of section, and one of note
_GLOBAL, _UNIQUE = 1, 10  # bindings of a symbol
_ENTRY, _SYMBOL = struct.Struct("<QQ"), struct.Struct("<IBxH16x")


class DynamicSection(Struct, frozen=True):
    soname: str
    needed: list[str]
    run_paths: list[str]


class Symbol(NamedTuple):
    name: str
    binding: int
    is_defined: bool
    at: int  # where its entry lies in the file

    @property
    def is_needed(self) -> bool:
        return not self.is_defined and self.binding == _GLOBAL

    @property
    def is_unique(self) -> bool:
        """Whether the loader keeps one for the whole process, even among libraries that are loaded apart."""
        return self.binding == _UNIQUE


def symbols(path: str) -> list[Symbol]:
    with _mapped(path, "rb") as data:
        sections = elf.sections_of(data) if data else []
        table = next((each for each in sections if each.type == _SYMBOLS), None)
        if not table:
            return []
        start, size = sections[table.link].offset, sections[table.link].size
        names, entries = data[start : start + size].decode("latin-1"), data[table.offset : table.offset + table.size]
    return [
        Symbol(names[name : names.index("\0", name)], info >> 4, bool(section), table.offset + number * _SYMBOL.size)
        for number, (name, info, section) in enumerate(_SYMBOL.iter_unpack(entries))
    ]


def make_weak(path: str, names: Collection[str]) -> None:
    chosen = [each.at + 4 for each in symbols(path) if each.name in names]
    with _mapped(path, "r+b") as data:
        for at in chosen:
            data[at] = elf.WEAK << 4 | data[at] & 15


def renew_build_id(path: str) -> None:
    """Compute the build ID again, as the linker's covered the old run paths."""
    with _mapped(path, "r+b") as data:
        for section in (each for each in elf.sections_of(data) if each.type == elf.NOTE):
            owner, size, kind = struct.unpack_from("<III", data, section.offset)
            if (owner, kind, bytes(data[section.offset + 12 : section.offset + 16])) == (4, _BUILD_ID, b"GNU\0"):
                data[section.offset + 16 : section.offset + 16 + size] = bytes(size)
                data[section.offset + 16 : section.offset + 16 + size] = shake_128(data).digest(size)


def read(path: str) -> DynamicSection | None:
    """Returns None for a file with no dynamic section, such as a linker script."""
    with _mapped(path, "rb") as data:
        if not data or all(section.type != _DYNAMIC for section in elf.sections_of(data)):
            return None
        entries = [(tag, _text(data, start)) for tag, _, start in _entries(data)]
    return DynamicSection(
        next((text for tag, text in entries if tag == _SONAME), ""),
        [text for tag, text in entries if tag == _NEEDED],
        [folder for tag, text in entries if tag in _RUN_PATHS for folder in text.split(":")],
    )


def drop_run_paths(path: str, folders: Collection[str]) -> None:
    """Remove those run paths at the start of a binary's list that are among `folders`. The file keeps its layout."""
    with _mapped(path, "r+b") as data:
        for tag, at, start in list(_entries(data)):
            listed, dropped = _text(data, start).split(":"), 0
            while tag in _RUN_PATHS and len(listed) > 1 and listed[0] in folders:
                dropped += len(os.fsencode(listed.pop(0))) + 1
            data[start : start + dropped] = bytes(dropped)
            _ENTRY.pack_into(data, at, tag, _ENTRY.unpack_from(data, at)[1] + dropped)


def has_padding(binary: DynamicSection) -> bool:
    return any(path.endswith(PADDING) for path in binary.run_paths)


def set_run_paths(path: str, folders: Sequence[str]) -> None:
    """Overwrite a binary's run paths, with no more text than they had.

    The last bytes stay if they are not padding, as a symbol's name may share them.
    """
    text = os.fsencode(":".join(dict.fromkeys(folders or ["$ORIGIN"])))
    with _mapped(path, "r+b") as data:
        for start in {start for tag, _, start in _entries(data) if tag in _RUN_PATHS}:
            old = bytes(data[start : data.find(b"\0", start)])
            size = old.rfind(PADDING.encode()) + len(PADDING) if PADDING.encode() in old else old.rfind(b"/") + 1
            if len(text) >= size:
                raise UserError(f"a binary's run paths are too long: {':'.join(folders)}", hint="use fewer folders")
            data[start : start + size] = text.ljust(size, b"\0")


@contextmanager
def _mapped(path: str, mode: str) -> Iterator[mmap.mmap | bytearray]:
    with open(path, mode) as file:
        if file.read(len(elf.MAGIC)) != elf.MAGIC:
            yield bytearray()
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ if mode == "rb" else mmap.ACCESS_WRITE) as data:
            yield data


def _entries(data: mmap.mmap | bytearray) -> Iterator[tuple[int, int, int]]:
    """The tag of each entry that holds text, the entry's offset, and that of its text."""
    sections = elf.sections_of(data) if data else []
    for section in (each for each in sections if each.type == _DYNAMIC):
        for at in range(section.offset, min(section.offset + section.size, len(data) - 15), _ENTRY.size):
            tag, value = _ENTRY.unpack_from(data, at)
            if tag in (_NEEDED, _SONAME, *_RUN_PATHS):
                yield tag, at, sections[section.link].offset + value


def _text(data: mmap.mmap | bytearray, start: int) -> str:
    return os.fsdecode(bytes(data[start : data.find(b"\0", start)]))
