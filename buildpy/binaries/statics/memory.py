"""What each cell may ever hold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeGuard

from buildpy.binaries.statics.code import Member
from buildpy.binaries.statics.library_names import is_bookkeeping
from buildpy.binaries.statics.marks import (
    ALLOCATED,
    ANYWHERE,
    ELSEWHERE,
    IN_A_VARIABLE,
    NOTHING,
    Answer,
    Area,
    Cell,
    Kept,
    Keyed,
    Kind,
    Mark,
    Read,
    Told,
    Value,
    addresses,
    as_number,
)
from buildpy.binaries.statics.symbols import Symbols

_MAX_READS = 24


class Memory:
    def __init__(self, symbols: Symbols, on_read: Callable[[Area], None], on_change: Callable[[Area], None]) -> None:
        self._symbols, self._on_read, self._on_change = symbols, on_read, on_change
        self._held: dict[Area, dict[Member, Value]] = {}
        self._reads = defaultdict[Area, set[Read]](set)
        self._decided = defaultdict[Area, dict[Member, Value]](dict)  # what decided on a store

    def is_bound(self, mark: Mark) -> TypeGuard[Cell | Answer]:
        """Whether it differs from one object's copy of a kernel to another's."""
        if isinstance(mark, Cell):
            kind = mark.area.kind
            return kind is Kind.KERNEL or (kind is Kind.FUNCTION and self._symbols.is_launcher(mark.area.name))
        return isinstance(mark, Answer)

    def has_kernel(self, value: Value) -> bool:
        return any(isinstance(each, Kept) or self.is_bound(each) for each in value)

    def first_value(self, name: str) -> Value:
        return frozenset(
            Cell(self._symbols.area(each)) for each in self._symbols.held_by(name) if not is_bookkeeping(each)
        )

    def _members(self, area: Area) -> dict[Member, Value]:
        if area not in self._held:
            first = self.first_value(area.name) if area.kind in (Kind.SHARED, Kind.GLOBAL) else NOTHING
            if area.variable:
                first |= {Cell(area.behind)}
            elif area.kind is Kind.IMPORTED:  # GIMPLE writes a function's address as it does a load
                first |= {Cell(area), ELSEWHERE}
            elif area.kind is Kind.OUTSIDE:
                first |= {Cell(area)}
            self._held[area] = {Member(): first}
        return self._held[area]

    def held(self, cell: Cell) -> Value:
        return _within(self._members(cell.area), cell.member)

    def reads(self, cells: Iterable[Cell], site: tuple[str, str], is_number: bool) -> list[Read]:
        """Those of a variable that much code reads are not told apart, as values would grow without need."""
        found = []
        for cell in sorted(cells, key=lambda each: each.member):
            known, read = self._reads[cell.area], Read(cell, site, is_number)
            known.update([read] if len(known) < _MAX_READS else ())
            found.append(read if read in known else Read(Cell(cell.area), ANYWHERE, is_number))
        return found

    def load(self, pointer: Value, reads: Sequence[Read]) -> Value:
        """`reads` are for the shared cells that it points to. A value depends on all that its address does.

        What decided on a store is left out for a shared variable: to read that counts by itself.
        """
        found: set[Mark] = set(reads)
        for cell in addresses(pointer):
            if cell.area.kind not in (Kind.KERNEL, Kind.FUNCTION) and cell != ELSEWHERE:
                self._on_read(cell.area)
                held = self.held(cell)
                bound = {each for each in held if self.is_bound(each)} if cell.area.variable else set()
                found.update(held - bound, (Kept(cell, each) for each in bound))
                if not reads and cell.area in self._decided:
                    found |= _within(self._decided[cell.area], cell.member)
        found.update({ELSEWHERE} & pointer)
        # A kernel's handle stands for the function that it points to.
        handles = (it for it in pointer for cell in addresses([it]) if cell.area.name in self._symbols.handles)
        return as_number(pointer).union(found, handles if self._symbols.handles else ())

    def store(self, cells: Iterable[Cell], value: Value) -> None:
        for cell in cells:
            if cell.area.variable or cell.area.kind in (Kind.IMPORTED, Kind.OUTSIDE):
                self._absorb(cell, value)
            elif cell.area != ALLOCATED.area:
                self._add(self._members(cell.area), cell, value)

    def _absorb(self, cell: Cell, value: Value) -> None:
        """All that is behind a shared or a foreign pointer is one area. What is put there becomes a part of that.

        Otherwise every value that is loaded from there would come to hold every address of a large program.
        """
        area = cell.area
        behind = area.behind if area.variable else ELSEWHERE.area if area.kind is Kind.IMPORTED else area
        todo, seen = [(cell, value)], set[Area]()
        while todo:
            cell, value = todo.pop()
            inner = {it for it in value if isinstance(it, Cell) and it.area.kind in (Kind.HEAP, Kind.LOCAL)}
            kept = self._as_shared(value - inner) if area.variable else filter(self._matters, value - inner)
            self._add(
                self._members(cell.area), cell, frozenset(kept).union([ALLOCATED] * bool(inner and area.variable))
            )
            for each in {each.area for each in inner} - seen:
                seen.add(each)
                self._on_read(each)
                held = (*self._members(each).items(), *(() if area.variable else self._decided[each].items()))
                todo += ((Cell(behind, member), found) for member, found in held)

    def _as_shared(self, value: Value) -> Iterable[Mark]:
        found = (each for each in value if not isinstance(each, Keyed | Told))
        return (Read(each.cell, IN_A_VARIABLE) if isinstance(each, Read) else each for each in found)

    def _matters(self, mark: Mark) -> bool:
        if isinstance(mark, Cell):
            return bool(mark.area.variable) or self._symbols.leads_to_a_kernel(mark.area.name)
        return not isinstance(mark, Told)

    def is_fed_back(self, cell: Cell) -> bool:
        """Whether its next value depends on its last."""
        return any(isinstance(each, Read) and each.cell.overlaps(cell) for each in self.held(cell))

    def decide(self, cell: Cell, value: Value) -> None:
        if value and cell.area != ALLOCATED.area:
            self._add(self._decided[cell.area], cell, value)

    def _add(self, members: dict[Member, Value], cell: Cell, value: Value) -> None:
        if cell != ELSEWHERE and not value <= (old := members.get(cell.member, NOTHING)):
            members[cell.member] = old | value
            self._on_change(cell.area)


def _within(members: dict[Member, Value], wanted: Member) -> Value:
    return NOTHING.union(*(value for member, value in members.items() if member.overlaps(wanted)))
