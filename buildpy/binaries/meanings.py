"""Digests of what an object's symbols stand for. Equal bytes are not enough, as they leave out every address."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import cache, cached_property
from zlib import crc32

from buildpy.binaries import elf
from buildpy.binaries.elf import Elf, Symbol
from buildpy.binaries.kernel_users import may_be_shared
from buildpy.binaries.references import References, closure
from buildpy.builddir.mixed_archs import ISOLATED

_Span = tuple[int, int, int]  # a section, a start and an end


class Meanings:
    def __init__(self, file: Elf) -> None:
        self._file, self._references = file, References(file)
        self._read = cache(self._read_span)
        self._symbols = {file.name_at(each.name): each for each in file.symbols if each.binding != elf.LOCAL}
        sized = (each for each in file.symbols if each.section > 0 and each.size)
        self._at = {(each.section, each.value): each for each in sized}
        self._cuts = defaultdict[int, list[int]](list)  # where symbols and unnamed constants start
        self._relocations = defaultdict[int, list[tuple[int, Symbol, int]]](list)  # each with its target's offset
        for section, offset in self._at:
            self._cuts[section].append(offset)
        for table in self._references.tables:
            for offset, symbol, target in sorted(self._references.targets(table)):
                self._relocations[file.sections[table].info].append((offset, symbol, target))
                if symbol.section > 0 and not (symbol.size or self._holds(symbol.section, elf.EXECUTABLE)):
                    self._cuts[symbol.section].append(target)
        for cuts in self._cuts.values():
            cuts.sort()

    def of(self, name: str) -> bytes:
        """With the names that it refers to, and all that it reaches of this object's own.

        For a variable, that includes the code which gives it a value before `main`.
        """
        symbol = self._symbols[name]
        start = {span := self._span(symbol.section, symbol.value)}
        if symbol.binding == elf.GLOBAL and self._holds(symbol.section, elf.WRITABLE):
            start |= self._before_main.get(name, set())
        reached = closure(start, lambda each: self._read(each)[1]) - {span}
        return b" ".join([self._read(span)[0], *sorted(self._read(each)[0] for each in reached)])

    @cached_property
    def _before_main(self) -> dict[str, set[_Span]]:
        """The code that runs then, by the symbols that it names."""
        lists = (number for number, name in enumerate(self._file.section_names()) if name.startswith(".init_array"))
        starts = {
            self._span(it.section, at) for each in lists for _, it, at in self._relocations[each] if it.section > 0
        }
        found = defaultdict[str, set[_Span]](set)
        for span in closure(starts, lambda each: self._read(each)[1]):
            for _, symbol, _ in self._within(span):
                found[self._file.name_at(symbol.name)].add(span)
        return found

    def _holds(self, section: int, flag: int) -> bool:
        return bool(self._file.sections[section].flags & flag)

    def _span(self, section: int, offset: int) -> _Span:
        cuts = self._cuts[section]
        after = bisect_right(cuts, offset)
        start = cuts[after - 1] if after else 0
        end = cuts[after] if after < len(cuts) else self._file.sections[section].size
        return section, start, start + named.size if (named := self._at.get((section, start))) else end

    def _within(self, span: _Span) -> list[tuple[int, Symbol, int]]:
        every = self._relocations[span[0]]
        return every[bisect_left(every, span[1:2]) : bisect_left(every, span[2:])]

    def _read_span(self, span: _Span) -> tuple[bytes, set[_Span]]:
        """Its digest, and what it leads to that no other object could stand in for."""
        (section, start, end), file = span, self._file
        # A compiler may give a template's kernel a local symbol. Its name is all that tells it from its kin.
        own = file.name_at(named.name) if (named := self._at.get((section, start))) else ""
        names, onward = [own.partition(".")[0]] if may_be_shared(own) else [], set()
        for _, symbol, target in self._within(span):
            name = "" if symbol.binding == elf.LOCAL else file.name_at(symbol.name)
            names.append(name.partition(ISOLATED)[0])
            if symbol.section > 0 and (not name or ISOLATED in name):
                onward.add(self._span(symbol.section, target))
        if self._holds(section, elf.EXECUTABLE):  # a call within a section has no relocation
            called = self._references.uses.get((section, start), ())
            onward.update(self._span(*each) for each in called if each[0] == section)
        held = b"" if file.sections[section].type == elf.NO_BITS else bytes(file.view(section)[start:end])
        return b"%x" % crc32(" ".join(names).encode(), crc32(held.rstrip(b"\0"))), onward
