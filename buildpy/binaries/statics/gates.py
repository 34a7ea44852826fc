"""Finds the branches of a trace that a shared variable decides, and what happens under each and beside it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from functools import cache
from typing import NamedTuple

from buildpy.binaries.references import closure
from buildpy.binaries.statics.marks import IN_A_VARIABLE, Area, Cell, Event, Keyed, Read, Value, Write
from buildpy.binaries.statics.trace import Trace
from buildpy.binaries.statics.visits import Act, Visit

Events = Set[Event]


class Gate(NamedTuple):
    """One side of a branch, in one visit; or the choice of a function or a kernel to call."""

    visit: Visit
    block: str
    side: object
    condition: Value
    acts: frozenset[Act]

    @property
    def place(self) -> object:
        """The same for all visits of its function."""
        return self.visit.name, self.block, self.side

    @property
    def reads(self) -> list[Read]:
        found = (each for each in self.condition if isinstance(each, Read))
        return [each for each in found if Keyed(each.cell.area.variable) not in self.condition]


def _gates_of(visit: Visit) -> Iterator[Gate]:
    for edge, condition in visit.conditions.items():
        under = visit.control.under(edge)
        yield Gate(visit, *edge, condition, frozenset(each for each in visit.acts if each.block in under))
    for act in (each for each in visit.acts if each.chosen_by):
        side = act.what.name if isinstance(act.what, Visit) else act.what
        yield Gate(visit, act.block, side, act.chosen_by, frozenset([act]))


def _is_usual(visit: Visit, act: Act) -> bool:
    """It does no harm to report a failure, or to log a line, once more."""
    return not (act.is_report or visit.control.is_failure(act.block))


def callees(visit: Visit) -> list[Visit]:
    return [each.what for each in visit.acts if isinstance(each.what, Visit)]


class Gates:
    def __init__(self, trace: Trace) -> None:
        roots, self._memory = trace.roots, trace.memory
        self._roots, self.visits = roots, closure(set(roots), callees)
        self.callers = defaultdict[Visit, set[Visit]](set)
        for visit in self.visits:
            for each in callees(visit):
                self.callers[each].add(visit)
        self._below, self._usual = self._gather(with_failures=True), self._gather(with_failures=False)
        self.everything = set[Event]().union(*map(self.below, roots))
        self.all = [gate for visit in self.visits for gate in _gates_of(visit) if gate.acts]
        self.above, self.changed_around = cache(self._above), cache(self._changed_around)
        self._unsettled = cache(self._unsettled_by)
        self._in_place = defaultdict[object, list[Gate]](list)
        self._over = defaultdict[Cell, set[object]](set)  # the places of the gates over a write
        self._sides = defaultdict[tuple[Visit, str], list[Gate]](list)
        for gate in self.all:
            self._sides[gate.visit, gate.block].append(gate)
            self._in_place[gate.place].append(gate)
            for cell in written(self.under(gate)):
                self._over[cell].add(gate.place)
        self.is_settled = cache(self._is_settled)

    def _gather(self, *, with_failures: bool) -> dict[Visit, set[Event]]:
        acts = {it: [each.what for each in it.acts if with_failures or _is_usual(it, each)] for it in self.visits}
        found = {visit: {each for each in own if not isinstance(each, Visit)} for visit, own in acts.items()}
        callers = defaultdict[Visit, set[Visit]](set)
        for visit, own in acts.items():
            for each in own:
                if isinstance(each, Visit):
                    callers[each].add(visit)
        news = {visit: set(events) for visit, events in found.items() if events}
        while news:
            arriving, news = news, {}
            for visit, events in arriving.items():
                for caller in callers[visit]:
                    if new := events - found[caller]:
                        found[caller] |= new
                        news.setdefault(caller, set()).update(new)
        return found

    def other_sides(self, gate: Gate) -> list[Gate]:
        return [each for each in self._sides[gate.visit, gate.block] if each.side != gate.side]

    def below(self, visit: Visit) -> Events:
        return self._below[visit]

    def usually_below(self, visit: Visit) -> Events:
        return self._usual[visit]

    def of_act(self, act: Act) -> Events:
        return _events([act], self._below)

    def under(self, gate: Gate) -> Events:
        return _events(gate.acts, self._below)

    def only_under(self, gate: Gate) -> Events:
        return _events(self.own_acts(gate), self._below)

    def own_acts(self, gate: Gate) -> frozenset[Act]:
        """After an early return on one side, what follows lies under both."""
        return gate.acts.difference(*(each.acts for each in self.other_sides(gate)))

    def usually_under(self, gate: Gate) -> Events:
        return _events((each for each in gate.acts if _is_usual(gate.visit, each)), self._usual)

    def _above(self, visit: Visit) -> set[Visit]:
        return closure({visit}, self.callers.__getitem__)

    def around(self, visit: Visit) -> Events:
        """All that happens in the calls from outside that lead to it."""
        return set[Event]().union(*(self._below[each] for each in self.above(visit).intersection(self._roots)))

    def _changed_around(self, visit: Visit) -> dict[Area, list[Cell]]:
        found: dict[Area, list[Cell]] = {}
        for cell in written(self.around(visit)):
            found.setdefault(cell.area, []).append(cell)
        return found

    def beside(self, gates: Collection[Gate], *, only_before: bool = False) -> Iterator[Events]:
        """What can happen other than under some gates, in the largest pieces that hold none of them."""
        above = set[Visit]().union(*(self.above(each.visit) for each in gates))
        inside, own = defaultdict[Visit, set[Act]](set), defaultdict[Visit, set[str]](set)
        for gate in gates:
            inside[gate.visit] |= set() if only_before else self.own_acts(gate)
            own[gate.visit].add(gate.block)
        yield from (self._below[each] for each in self._roots if each not in above)
        for visit in above:
            passed = set[str]()  # the blocks so far in which a call leads to one
            for act in visit.acts:
                is_after = only_before and (
                    act.block in passed or any(visit.control.comes_after(act.block, it) for it in passed | own[visit])
                )
                if act.what in above:
                    passed.add(act.block)
                elif not is_after and act not in inside[visit]:
                    yield self.of_act(act)

    def _is_settled(self, read: Read) -> bool:
        """Whether it gives the same for each caller, as it follows the only code that writes its cell.

        That is the form of every lazy value: a test of some cells, under which alone those cells are written.
        """
        places = {place for cell, found in self._over.items() if cell.overlaps(read.cell) for place in found}
        return any(unsettled and not unsettled(read) for unsettled in map(self._unsettled, places))

    def is_lazy(self, cell: Cell) -> bool:
        return self.is_settled(Read(cell, IN_A_VARIABLE))

    def _unsettled_by(self, place: object) -> "_Unsettled | None":
        gates = self._in_place[place]
        other_sides = (self.under(each) for gate in gates for each in self.other_sides(gate))
        elsewhere = {cell for events in (*self.beside(gates), *other_sides) for cell in written(events)}
        tested = {each.cell for gate in gates for each in gate.reads}
        if not tested or any(cell.overlaps(each) for cell in tested for each in elsewhere):
            return None
        if any(it.is_number and self._memory.is_fed_back(it.cell) for gate in gates for it in gate.reads):
            return None  # a count may pass the test many times
        early = {it for events in self.beside(gates, only_before=True) for it in events if isinstance(it, Read)}
        return _Unsettled(elsewhere, early)


class _Unsettled(NamedTuple):
    written_elsewhere: set[Cell]
    early: set[Read]

    def __call__(self, read: Read) -> bool:
        return read in self.early or any(map(read.cell.overlaps, self.written_elsewhere))


def _events(acts: Iterable[Act], below: Mapping[Visit, Events]) -> Events:
    found = [below[each.what] if isinstance(each.what, Visit) else {each.what} for each in acts]
    return found[0] if len(found) == 1 else set[Event]().union(*found)


def written(events: Events) -> list[Cell]:
    return [each.cell for each in events if isinstance(each, Write)]
