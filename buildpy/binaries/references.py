"""Finds which parts of an object refer to which.

A part is a whole group of sections, as that is what a linker keeps or drops. Outside groups it is one function or
variable, or the unnamed bytes between two.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from itertools import pairwise
from typing import TypeVar

from buildpy.binaries import elf
from buildpy.binaries.elf import Elf, Symbol

Part = tuple[int, int]  # a section and an offset; or a group and WHOLE
WHOLE = -1
_T = TypeVar("_T")

# On x86-64 these relocations count from the end of their four bytes.
_FROM_END = frozenset({2, 4, 9, 41, 42})
# These opcodes combine a variable with a constant, which comes after those bytes. None of them takes an address.
_WITH_CONSTANT = b"\x69\x6b\x80\x81\x83\xc6\xc7\xf6\xf7"
# The opcodes before a four-byte distance: call, jump, conditional jump and lea. And those before a one-byte distance.
_FAR = re.compile(rb"(?=(?:[\xe8\xe9]|\x0f[\x80-\x8f]|\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d])(....))", re.S)
_NEAR = re.compile(rb"(?=[\xeb\x70-\x7f](.))", re.S)
_CALLS = (b"\xe8", b"\xe9", b"\xff\x15", b"\xff\x25")  # the opcodes of call and jump, and those of -fno-plt
_LEA = b"\x8d"
_ARM_CALLS = (282, 283)  # the relocations of B and BL
_TAKES_LIST = "__asan_register_globals"


def closure(start: Set[_T], onward: Callable[[_T], Iterable[_T]]) -> set[_T]:
    found, new = set(start), set(start)
    while new := {each for part in new for each in onward(part)} - found:
        found |= new
    return found


class References:
    def __init__(self, file: Elf) -> None:
        self._file = file
        self._group_of = {member: group for group, members in file.groups().items() for member in members}
        cuts: dict[int, set[int]] = defaultdict(lambda: {0})
        self._functions: dict[int, dict[int, Symbol]] = defaultdict(dict)  # outside groups, by section and offset
        self.named: set[Part] = {(group, WHOLE) for group in self._group_of.values()}
        for symbol in file.symbols:
            if symbol.section > 0 and symbol.section not in self._group_of and symbol.type != elf.SECTION:
                cuts[symbol.section] |= {symbol.value, symbol.value + symbol.size}
                if symbol.size:
                    self.named.add((symbol.section, symbol.value))
                if symbol.type == elf.FUNCTION:
                    self._functions[symbol.section][symbol.value] = symbol
        self.tables = [table for table in file.of_type(elf.RELA) if self._is(file.sections[table].info, elf.ALLOCATED)]
        for section, offset in self._lists_of_variables():
            cuts[section].add(offset)
        self._cuts = {section: sorted(offsets) for section, offsets in cuts.items()}
        self.uses: dict[Part, set[Part]] = defaultdict(set)
        self.addresses: dict[Part, set[Part]] = defaultdict(set)  # of those uses, the ones that are not calls
        self.callers: dict[int, set[Part]] = defaultdict(set)  # of each undefined symbol
        self.called: set[int] = set()  # of those symbols, the ones that are surely functions
        for table in self.tables:
            self._read(table)
        for section, functions in self._functions.items():
            code = file.contents(section) if file.machine == elf.X86_64 else b""
            for start, target in self._branches(section, functions):
                user, used = self.part_at(section, start), self.part_at(section, target)
                self.uses[user].add(used)
                if code.startswith(_LEA, start):
                    self.addresses[user].add(used)

    def part_at(self, section: int, offset: int) -> Part:
        if section in self._group_of:
            return self._group_of[section], WHOLE
        cuts = self._cuts.get(section, (0,))
        return section, cuts[max(bisect_right(cuts, offset) - 1, 0)]

    def targets(self, table: int) -> Iterator[tuple[int, Symbol, int]]:
        """Each relocation's offset and symbol, and the offset that it leads to in that symbol's section."""
        file = self._file
        is_x86_code = file.machine == elf.X86_64 and self._is(file.sections[table].info, elf.EXECUTABLE)
        for offset, kind, number, addend in file.relocations(table):
            symbol = file.symbols[number]
            further = addend + 4 * (is_x86_code and kind in _FROM_END)
            yield offset, symbol, symbol.value + further * (symbol.type == elf.SECTION)

    def _is(self, section: int, flag: int) -> bool:
        return bool(self._file.sections[section].flags & flag)

    def _lists_of_variables(self) -> Iterator[tuple[int, int]]:
        """Where AddressSanitizer's list of globals starts.

        It has no symbol, so it would merge with the unnamed data before it.
        """
        file = self._file
        for table in self.tables if _TAKES_LIST in file.needed() else ():
            for (_, kind, number, addend), (_, _, called, _) in pairwise(sorted(file.relocations(table))):
                if file.name_at(file.symbols[called].name) == _TAKES_LIST:
                    from_end = file.machine == elf.X86_64 and kind in _FROM_END
                    yield file.symbols[number].section, file.symbols[number].value + addend + (4 if from_end else 0)

    def _read(self, table: int) -> None:
        file, section = self._file, self._file.sections[table].info
        is_code = self._is(section, elf.EXECUTABLE)
        code = file.contents(section) if is_code and file.machine == elf.X86_64 else b""
        for offset, kind, number, addend in file.relocations(table):
            symbol, user = file.symbols[number], self.part_at(section, offset)
            is_call = code.endswith(_CALLS, 0, offset) if code else kind in _ARM_CALLS
            if symbol.section == elf.UNDEFINED:
                self.callers[number].add(user)
                self.called.update([number] if is_call else ())
            elif symbol.section != elf.NOWHERE and not self._is(symbol.section, elf.MERGED):  # such as string literals
                target = symbol.value
                if symbol.type == elf.SECTION:
                    target += addend
                    if code and kind in _FROM_END:
                        if not self._is(symbol.section, elf.EXECUTABLE) and code[offset - 2] in _WITH_CONSTANT:
                            continue
                        target += 4
                # Data that points into the middle of a function is that function's own table of jumps.
                functions = self._functions.get(symbol.section)
                if is_code or not functions or target in functions:
                    self.uses[user].add(used := self.part_at(symbol.section, target))
                    if not is_call:
                        self.addresses[user].add(used)

    def _branches(self, section: int, functions: dict[int, Symbol]) -> Iterator[tuple[int, int]]:
        """Calls within a section have no relocation. Any bytes that would lead to a function's start count as one."""
        file = self._file
        code = file.contents(section)
        found: Iterator[tuple[int, int]]
        if file.machine == elf.X86_64:
            found = (
                (each.start(), each.end(1) + int.from_bytes(each[1], "little", signed=True))
                for pattern in (_FAR, _NEAR)
                for each in pattern.finditer(code)
            )
            # The assembler leaves zeros where a relocation goes, which would seem to lead to the next instruction.
            found = ((start, target) for start, target in found if not 0 < target - start <= 6)
        elif file.machine == elf.AARCH64:
            words = memoryview(code[: len(code) // 4 * 4]).cast("I")
            found = (
                (4 * number, 4 * (number + ((word & 0x3FFFFFF) ^ 0x2000000) - 0x2000000))
                for number, word in enumerate(words)
                if word >> 26 & 0x1F == 5  # B and BL
            )
        else:  # each function is taken to call its neighbours, and so all the others
            found = (way for pair in pairwise(sorted(functions)) for way in (pair, (pair[1], pair[0])))
        return ((start, target) for start, target in found if target in functions)
