"""Decides which tied variables can be copied with their kernels, as nothing else of the program would notice."""

from collections import defaultdict
from collections.abc import Set
from functools import cache
from itertools import filterfalse

from buildpy.binaries.statics.gates import Gate
from buildpy.binaries.statics.library_names import is_of_runtime
from buildpy.binaries.statics.marks import (
    Answer,
    Cell,
    Effect,
    Kept,
    Kind,
    Launch,
    Read,
    SetUp,
    Shown,
    Value,
    Write,
    addresses,
)
from buildpy.binaries.statics.ties import Ties


class Copies:
    def __init__(self, ties: Ties) -> None:
        judge = _Judge(ties)
        # The tied variables that cannot be copied. One that lies with its kernel has what else would notice.
        self.obstacles = {name: "" for name in ties.kernels if not judge.lies_with_a_kernel(name)}
        rest = ties.kernels.keys() - self.obstacles
        while noticed := {name: why for name in rest if (why := judge.who_notices(name, rest))}:
            self.obstacles, rest = self.obstacles | noticed, rest - noticed.keys()
        # For the others, the functions of other sources that would then run again. Only a link can look into those.
        self.repeated = {name: judge.repeated_with(name, rest) for name in rest}


class _Judge:
    def __init__(self, ties: Ties) -> None:
        self._ties, self._gates, self._memory, self._symbols = ties, ties.gates, ties.memory, ties.symbols
        self._shown, self._deciding = defaultdict[str, list[Shown]](list), defaultdict[str, set[Gate]](set)
        self._held_in = cache(self._all_held_in)
        self._written = defaultdict[str, list[Cell]](list)
        for each in self._gates.everything:
            if isinstance(each, Shown):
                self._shown[(each.mark.cell if isinstance(each.mark, Read) else each.mark).area.variable].append(each)
            elif isinstance(each, Write):
                self._written[each.cell.area.variable].append(each.cell)
        for gate in self._gates.all:
            for read in ties.telling(gate):
                self._deciding[read.cell.area.variable].add(gate)

    def lies_with_a_kernel(self, variable: str) -> bool:
        """Other sources may use any other variable in ways that this one does not show."""
        names = self._symbols.functions_naming(variable) if variable.startswith("_ZZ") else set()
        owners = [each for each in self._gates.visits if each.name in names]
        results = (it for each in owners for it in addresses(each.result))
        kinds = (Kind.SHARED, Kind.BEHIND) if self._holds_memory(variable) else (Kind.SHARED,)
        is_returned = any(each.area.kind in kinds and each.area.variable == variable for each in results)
        is_busy = any(isinstance(it, SetUp | Launch | Answer) for each in owners for it in self._gates.below(each))
        return bool(owners) and not is_returned and (is_busy or self._holds_addresses(variable))

    def _holds_addresses(self, variable: str) -> bool:
        """Of kernels or launchers. What is kept beside those belongs to them, as in a plan or an autotuner's table."""
        return any(map(self._memory.is_bound, addresses(self._held_in(variable))))

    def _all_held_in(self, variable: str) -> Value:
        return self._memory.first_value(variable).union(*map(self._memory.held, self._written[variable]))

    def who_notices(self, variable: str, copied: Set[str]) -> str:
        is_table = self._holds_addresses(variable)
        if not all(self._is_harmless(each, copied, is_table) for each in self._shown[variable]):
            return "its value or its address goes to other code"
        found = (it for gate in self._deciding[variable] for it in self._needed_once(gate, copied, is_table))
        return min(
            (f"it also guards {what}" for name, what in found if not self._is_of_another_source(name)), default=""
        )

    def repeated_with(self, variable: str, copied: Set[str]) -> list[str]:
        is_table = self._holds_addresses(variable)
        return sorted({it for gate in self._deciding[variable] for it, _ in self._needed_once(gate, copied, is_table)})

    def _is_of_another_source(self, function: str) -> bool:
        return function in self._symbols.needed and not is_of_runtime(function)

    def _is_harmless(self, shown: Shown, copied: Set[str], is_table: bool) -> bool:
        """A copy holds what the original would, if that is a kernel's own, or is set only once."""
        if shown.into and shown.into.area.variable in copied:
            return True
        if isinstance(shown.mark, Cell):
            area = shown.mark.area
            return area.kind is not Kind.SHARED and (is_table or not self._holds_memory(area.variable))
        read, variable = shown.mark, shown.mark.cell.area.variable
        kept = [each.cell for each in shown.beside if each.cell.area.variable == variable]
        held = (each.value if isinstance(each, Kept) else each for each in self._held_in(variable))
        is_plan = is_table or any(isinstance(each, Answer) for each in held)
        if (kept and not any(map(self._evolves, kept))) or (is_plan and not self._evolves(read.cell)):
            return True
        return self._gates.is_settled(read) or not self._written[variable]

    def _evolves(self, cell: Cell) -> bool:
        """Whether its next value depends on its last, as with a sum. The links of a container do not count."""
        is_plain = cell.area.kind is Kind.SHARED and not self._holds_memory(cell.area.variable)
        return is_plain and self._memory.is_fed_back(cell)

    def _holds_memory(self, variable: str) -> bool:
        return any(map(self._points_to_memory, self._written[variable]))

    def _points_to_memory(self, cell: Cell) -> bool:
        held = (each.area for each in addresses(self._memory.held(cell)) if each.area != cell.area)
        return any(each.kind in (Kind.HEAP, Kind.OUTSIDE, Kind.RETURNED) for each in held)

    def _needed_once(self, gate: Gate, copied: Set[str], is_table: bool) -> list[tuple[str, str]]:
        """What under a gate may not run again for each copy: the function, if it is a call, and a description."""
        events, readable = self._gates.usually_under(gate), self._symbols.readable
        cells = [each.cell for each in events if isinstance(each, Write)]
        others = (each.area for each in cells if each.area.variable not in copied and not self._gets_the_same(each))
        found = [("", f"a change to {readable.get(each.name, 'memory')}") for each in others]
        effects = [each.function for each in events if isinstance(each, Effect)]
        if is_table or any(self._holds_addresses(each.area.variable) for each in cells if each.area.variable):
            effects = list(filterfalse(is_of_runtime, effects))  # an autotuner may try and time its launchers
        else:  # a kernel that is given no memory can only fill a device variable, which each object has its own of
            effects += filterfalse(self._symbols.takes_only_numbers, self._ties.launched_only_under(gate))
        return found + [(each, f"a call of {readable.get(each, 'a function by its address')}") for each in effects]

    def _gets_the_same(self, cell: Cell) -> bool:
        """Such as a function's static for an answer about the device."""
        if not self._symbols.is_private(cell.area.name):
            return False
        if cell.area.kind is Kind.GLOBAL:
            return any(map(self._memory.is_bound, self._memory.held(cell)))
        is_static = cell.area.variable.startswith("_ZZ")  # functions that were not followed may change any other
        return (
            is_static
            and self._gates.is_lazy(cell)
            and not (self._points_to_memory(cell) or self._memory.is_fed_back(cell))
        )
