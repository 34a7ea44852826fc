"""Reads a 64-bit little-endian ELF object, and adds symbols to it."""

import struct
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from mmap import mmap
from typing import NamedTuple

MAGIC = b"\x7fELF\x02\x01"
X86_64, AARCH64 = 62, 183  # machines
GPUS = (190, 224)  # the machines of device code
SYMTAB, RELA, NOTE, NO_BITS, GROUP, SYMTAB_SHNDX = 2, 4, 7, 8, 17, 18  # types of section
WRITABLE, ALLOCATED, EXECUTABLE, MERGED = 0x1, 0x2, 0x4, 0x10  # flags of a section
LOCAL, GLOBAL, WEAK = 0, 1, 2  # bindings of a symbol
_UNIQUE = 10  # GNU's binding for the statics of inline functions
MERGEABLE = (WEAK, _UNIQUE)  # of such definitions a link keeps one
OBJECT, FUNCTION, SECTION, FILE, THREAD_LOCAL = 1, 2, 3, 4, 6  # types of symbol
HIDDEN = 2
UNDEFINED, NOWHERE = 0, -1  # special values for a symbol's section

_RESERVED, _EXTENDED = 0xFF00, 0xFFFF  # section numbers from the first of these on have special meanings
_SECTION, _SYMBOL, _RELOCATION = struct.Struct("<IIQQQQIIQQ"), struct.Struct("<IBBHQQ"), struct.Struct("<QIIq")


class Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Symbol(NamedTuple):
    name: int
    binding: int
    type: int
    is_hidden: bool
    section: int
    value: int
    size: int
    other: int


def sections_of(data: bytes | bytearray | mmap) -> list[Section]:
    """Empty for a file that is cut short, or whose table of sections was stripped."""
    start, count = struct.unpack_from("<40xQ12xH", data) if len(data) >= 64 else (0, 0)
    if not start or start + max(count, 1) * _SECTION.size > len(data):
        return []
    count = count or Section(*_SECTION.unpack_from(data, start)).size
    return [Section(*fields) for fields in _SECTION.iter_unpack(data[start : start + count * _SECTION.size])]


class Elf:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.machine: int = struct.unpack_from("<H", data, 18)[0]
        self.is_linked = struct.unpack_from("<H", data, 16)[0] != 1
        self._headers: int = struct.unpack_from("<Q", data, 40)[0]
        self.sections = sections_of(data)
        self._symtab = next(iter(self.of_type(SYMTAB)), 0)
        self._names = self.contents(self.sections[self._symtab].link) if self._symtab else b""

    def of_type(self, wanted: int) -> list[int]:
        return [number for number, section in enumerate(self.sections) if section.type == wanted]

    def contents(self, number: int) -> bytes:
        section = self.sections[number]
        return self.data[section.offset : section.offset + section.size] if number else b""

    def view(self, number: int) -> memoryview:
        """As `contents`, with no copy."""
        section = self.sections[number]
        return memoryview(self.data)[section.offset : section.offset + section.size]

    def section_numbers(self) -> dict[str, int]:
        """By name."""
        return {name: number for number, name in enumerate(self.section_names())}

    def section_names(self) -> list[str]:
        (table,) = struct.unpack_from("<H", self.data, 62)
        names = self.contents(self.sections[0].link if table == _EXTENDED else table)
        starts = (each.name for each in self.sections)
        return [names[at : names.index(0, at)].decode(errors="backslashreplace") for at in starts]

    def notes(self) -> Iterator[tuple[int, bytes]]:
        """The type and the contents of each."""
        for data in map(self.contents, self.of_type(NOTE)):
            at = 0
            while at + 12 <= len(data):
                owner, size, kind = struct.unpack_from("<III", data, at)
                at += 12 + owner + -owner % 4
                yield kind, data[at : at + size]
                at += size + -size % 4

    def name_at(self, offset: int) -> str:
        return self._names[offset : self._names.index(0, offset)].decode(errors="backslashreplace")

    @cached_property
    def symbols(self) -> list[Symbol]:
        extended = memoryview(b"".join(map(self.contents, self.of_type(SYMTAB_SHNDX)))).cast("I")
        found = []
        for number, (name, info, other, section, value, size) in enumerate(self._entries()):
            if section >= _RESERVED:
                section = extended[number] if section == _EXTENDED else NOWHERE
            found.append(Symbol(name, info >> 4, info & 15, other & 3 in (1, HIDDEN), section, value, size, other))
        return found

    def _entries(self) -> Iterator[tuple[int, ...]]:
        return _SYMBOL.iter_unpack(self.contents(self._symtab))

    def needed(self) -> set[str]:
        """Its undefined symbols."""
        return {self.name_at(name) for name, _, _, section, _, _ in self._entries() if name and section == UNDEFINED}

    def defined(self) -> set[str]:
        return {self.name_at(each.name) for each in self.symbols if each.binding != LOCAL and each.section != UNDEFINED}

    def definitions(self, bindings: Container[int], *, with_hidden: bool = True) -> Iterator[tuple[str, bytes]]:
        """The symbols that have some bindings, each with its bytes."""
        for each in self.symbols:
            if (with_hidden or not each.is_hidden) and each.binding in bindings and each.section > 0:
                is_empty = self.sections[each.section].type == NO_BITS
                held = bytes(each.size) if is_empty else self.view(each.section)[each.value : each.value + each.size]
                yield self.name_at(each.name), bytes(held)

    def groups(self) -> dict[int, list[int]]:
        """The sections in each group. Of the groups that have one name, a linker keeps only the first."""
        return {number: list(memoryview(self.contents(number)).cast("I")[1:]) for number in self.of_type(GROUP)}

    def relocations(self, table: int) -> Iterator[tuple[int, int, int, int]]:
        """The offset, type, symbol and addend of each."""
        return _RELOCATION.iter_unpack(self.contents(table))

    def with_weak(self, numbers: Iterable[int]) -> "Elf":
        """A copy in which those of some symbols that were unique are weak."""
        data, start = bytearray(self.data), self.sections[self._symtab].offset
        for number in (each for each in numbers if self.symbols[each].binding == _UNIQUE):
            data[start + number * _SYMBOL.size + 4] = WEAK << 4 | self.symbols[number].type
        return Elf(bytes(data))

    def with_aliases(
        self, numbers: list[int], suffix: str, groups: dict[int, int], tables: list[int], hidden: Container[str] = ()
    ) -> bytes:
        """A copy in which some symbols have a second name, which the relocations in `tables` then use.

        Each of `groups` is named after the new name of a symbol. Nothing moves: tables that grow are added at the end.
        The first names that are among `hidden` are no longer exported.
        """
        data, entries = bytearray(self.data), list(self._entries())
        symbols, names = bytearray(self.contents(self._symtab)), bytearray(self._names)
        alias = {number: len(entries) + order for order, number in enumerate(numbers)}
        for number in numbers:
            name, info, visibility, section, value, size = entries[number]
            # Every object's copy is now kept, so the old name must give way when another object has it too.
            symbols[number * _SYMBOL.size + 4] = WEAK << 4 | info & 15
            if self.name_at(name) in hidden:
                symbols[number * _SYMBOL.size + 5] = visibility & ~3 | HIDDEN
            # A unique variable is one for the process, while each module that is loaded has its own functions.
            info = WEAK << 4 | info & 15 if info >> 4 == _UNIQUE else info
            symbols += _SYMBOL.pack(len(names), info, visibility, section, value, size)
            names += self._names[name : self._names.index(0, name)] + suffix.encode() + b"\0"
        for table in tables:
            for order, (_, _, symbol, _) in enumerate(self.relocations(table)):
                if symbol in alias:
                    at = self.sections[table].offset + order * _RELOCATION.size + 12
                    struct.pack_into("<I", data, at, alias[symbol])
        changed = {group: self.sections[group]._replace(info=alias[symbol]) for group, symbol in groups.items()}
        grown = {self._symtab: bytes(symbols), self.sections[self._symtab].link: bytes(names)}
        for table in self.of_type(SYMTAB_SHNDX):
            old = self.contents(table)
            grown[table] = old + b"".join(old[number * 4 : number * 4 + 4] for number in numbers)
        for number, contents in grown.items():
            data += bytes(-len(data) % 8)
            changed[number] = self.sections[number]._replace(offset=len(data), size=len(contents))
            data += contents
        for number, header in changed.items():
            _SECTION.pack_into(data, self._headers + number * _SECTION.size, *header)
        return bytes(data)
