"""Finds the shared variables that remember something of a kernel.

That takes one of two things. The variable changes, and decides whether a kernel is set up before it is launched. Or it
keeps a kernel's address or an answer about a kernel, and that is used again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from functools import cache

from buildpy.binaries.references import closure
from buildpy.binaries.statics.foreign_calls import used
from buildpy.binaries.statics.gates import Events, Gate, Gates, written
from buildpy.binaries.statics.marks import (
    ANY_KERNEL,
    Allowed,
    Answer,
    Cell,
    Event,
    Kept,
    Kind,
    Launch,
    Read,
    SetUp,
    Sized,
    Use,
    Write,
)
from buildpy.binaries.statics.trace import Trace
from buildpy.binaries.statics.visits import Act, Visit


def launched(events: Events) -> set[str]:
    return {each.kernel for each in events if isinstance(each, Launch)}


def set_up(events: Events) -> set[str]:
    return {each.kernel for each in events if isinstance(each, SetUp)}


def allowed(events: Events) -> set[str]:
    return {each.kernel for each in events if isinstance(each, Allowed)}


class Ties:
    def __init__(self, trace: Trace, *, is_variant: bool = False) -> None:
        self.symbols, self.memory, self.gates = trace.symbols, trace.memory, Gates(trace)
        self.telling, self._is_variant = cache(self._telling), is_variant
        self.kernels = defaultdict[str, set[str]](set)  # by variable
        for variable, kernels in (*self._by_deciding(), *self._by_asking_once(), *self._by_keeping(trace.roots)):
            self.kernels[variable] |= kernels
        while new := {variable: kernels for variable, kernels in self._by_guarding() if variable not in self.kernels}:
            self.kernels |= new
        # These are better copied, but need not be if the variants compute them alike.
        computed = {name: {*kernels} for name, kernels in self._by_computing()} if is_variant else {}
        self.optional = computed.keys() - self.kernels
        self.kernels |= {name: computed[name] for name in self.optional}

    def alike(self, variable: str) -> set[str]:
        """Names that tell when another object uses a variable in the same way, though for kernels of other names.

        It does if the same inline function names both. And all variants run the same source.
        """
        symbols, kernels = self.symbols, self.kernels[variable]
        naming = filter(symbols.is_inline, symbols.functions_naming(variable))
        found = {each for each in naming if not kernels.isdisjoint(symbols.kernels_behind(each))}
        return found | {variable} if self._is_variant else found

    def _telling(self, gate: Gate) -> list[Read]:
        """Its reads that may give something else once the same code has run for another object."""
        changed = self.gates.changed_around(gate.visit)
        found = (it for it in gate.reads if any(map(it.cell.overlaps, changed.get(it.cell.area, ()))))
        return [each for each in found if not self.gates.is_settled(each)]

    def launched_only_under(self, gate: Gate) -> set[str]:
        elsewhere = (launched(self.gates.under(each)) for each in self.gates.other_sides(gate))
        return launched(self.gates.usually_under(gate)).difference(*elsewhere)

    def skipped(self, gate: Gate, prepared: Callable[[Events], set[str]]) -> set[str]:
        """The kernels that may run though a gate has skipped what prepares them. To skip both does no harm."""
        under = self.gates.under(gate)
        kernels = prepared(under)
        beside = self.gates.beside([gate]) if kernels & launched(under) else ()
        unprepared = set[str]().union(*(launched(each) - prepared(each) for each in beside))
        return kernels - (launched(under) - unprepared)

    def _by_deciding(self) -> Iterator[tuple[str, Set[str]]]:
        for gate in self.gates.all:
            under = self.gates.under(gate)
            if not (set_up(under) or launched(under)) or not (reads := self.telling(gate)):
                continue
            skipped = self.skipped(gate, set_up)
            # A kernel may fill a device variable for the others. A test of a pointer does not ask whether it has.
            filling = self.launched_only_under(gate) if self.symbols.has_device_state else set()
            for read in reads:
                is_flag = read.is_number or any(map(read.cell.overlaps, written(under)))
                if kernels := skipped | filling if is_flag else skipped:
                    yield read.cell.area.variable, kernels

    def changed_elsewhere(self) -> dict[str, set[str]]:
        """Those that only other calls change, such as a `step` in `if (step == 0)`.

        A setting would change the launch too. If it does not, the launch counts on an earlier set-up. So does one that
        grows with a count, if the set-up is only for the count's start.
        """
        found = defaultdict[str, set[str]](set)
        for gate in (each for each in self.gates.all if each.reads):
            if (kernels := allowed(self.gates.under(gate))) and not launched(self.gates.only_under(gate)):
                around = self.gates.around(gate.visit)
                is_at_start = gate.visit.control.is_for_zero(gate.block, gate.side)
                sized = [] if is_at_start else [each.by for each in around if isinstance(each, Sized) and each.by]
                kernels &= run | self.symbols.device_variables if (run := launched(around)) else set()
                for read in gate.reads if kernels else ():
                    name, kind = read.cell.area.variable, read.cell.area.kind
                    is_known = name in self.kernels or kind is Kind.RETURNED or self.symbols.is_about_the_device(name)
                    if not (is_known or self.gates.is_settled(read) or any(map(read.cell.overlaps, sized))):
                        found[name] |= kernels
        return found

    def _by_asking_once(self) -> Iterator[tuple[str, Set[str]]]:
        """What is stored in the same breath may come from the answer, by whatever branch or status."""
        for gate in self.gates.all:
            under = self.gates.under(gate)
            if kernels := {each.kernel for each in under if isinstance(each, Answer)} - {ANY_KERNEL}:
                stored = {each.area.variable for each in written(self.gates.usually_under(gate))} - {""}
                if any(each.cell.area.variable in stored for each in self.telling(gate)):
                    yield from ((it, kernels) for it in stored if not self._sees_to_itself(it, gate))

    def _sees_to_itself(self, variable: str, gate: Gate) -> bool:
        """Whether only callees write it there, under a test of their own and with no answer, as `sm_count()` does."""
        gates, testing = self.gates, set[tuple[Visit, Act]]()
        for each in gates.all:
            if any(it.cell.area.variable == variable and gates.is_lazy(it.cell) for it in each.reads):
                knows = any(isinstance(it, Answer) for it in (*each.visit.about, *gates.below(each.visit)))
                testing.update(() if knows else ((each.visit, act) for act in each.acts))

        def onward(what: Event | Visit) -> list[Event | Visit]:
            return [it.what for it in what.acts if (what, it) not in testing] if isinstance(what, Visit) else []

        reached = closure({act.what for act in gate.acts}, onward)
        return not any(isinstance(each, Write) and each.cell.area.variable == variable for each in reached)

    def _by_computing(self) -> Iterator[tuple[str, Set[str]]]:
        """Each variant may compute another value for a static of its launcher, such as the size of its tile."""
        read = {each.cell for each in self.gates.everything if isinstance(each, Read)}
        changing = {each.area.variable for each in read if not self.gates.is_lazy(each)}
        for name in {each.area.variable for each in written(self.gates.everything)} - changing:
            owners = self.symbols.functions_naming(name) if name.startswith("_ZZ") else ()
            yield from ((name, self.symbols.kernels_behind(it)) for it in owners if self.symbols.leads_to_a_kernel(it))

    def _by_keeping(self, roots: list[Visit]) -> Iterator[tuple[str, Set[str]]]:
        uses = [(root, each.kept) for root in roots for each in self.gates.below(root) if isinstance(each, Use)]
        for gate in self.gates.all:
            if (held := used(gate.condition)) and launched(under := self.gates.under(gate)) | set_up(under):
                uses += ((gate.visit, each.kept) for each in held)
        for visit, kept in uses:
            variable = kept.cell.area.variable
            # What one call from outside stores and another uses may be meant for all, as in a registry.
            is_changed = any(each.variable == variable for each in self.gates.changed_around(visit))
            if is_changed or self._is_first_value(kept):
                kernels = self.kernels_of(kept.value)
                yield variable, launched(self.gates.around(visit)) if ANY_KERNEL in kernels else kernels

    def _is_first_value(self, kept: Kept) -> bool:
        variable = kept.cell.area.variable
        is_computed = not variable.startswith("_ZZ") and self.symbols.has_guard(variable)
        return (is_computed and isinstance(kept.value, Answer)) or kept.value in self.memory.first_value(variable)

    def kernels_of(self, value: Cell | Answer) -> set[str]:
        return {value.kernel} if isinstance(value, Answer) else self.symbols.kernels_behind(value.area.name)

    def _by_guarding(self) -> Iterator[tuple[str, set[str]]]:
        """A variable that decides whether a kernel's state is stored goes with that state."""
        for gate in self.gates.all:
            if (reads := self.telling(gate)) and (kernels := self.skipped(gate, self._stored_for)):
                yield from ((each.cell.area.variable, kernels) for each in reads)

    def _stored_for(self, events: Events) -> set[str]:
        kernels = set[str]()
        for cell in written(events):
            kernels |= self.kernels.get(cell.area.variable, set())
            if cell.area.kind is Kind.GLOBAL and self.symbols.is_private(cell.area.name):
                kernels.update(*map(self.kernels_of, filter(self.memory.is_bound, self.memory.held(cell))))
        return kernels
