"""Finds where something beyond a source could remember its kernels. To look there is costly, so each needs a reason."""

from collections import defaultdict

from buildpy.binaries.statics.gates import Events, Gate, written
from buildpy.binaries.statics.library_names import launches
from buildpy.binaries.statics.marks import ANY_KERNEL, PASSED_IN, Cell, Kind, Outside, Told, addresses, is_passed_in
from buildpy.binaries.statics.ties import Ties, set_up
from buildpy.binaries.statics.visits import Visit


class Helpers:
    """Each field has kernels, by the name of another source's function."""

    def __init__(self, ties: Ties, roots: list[Visit]) -> None:
        self._ties = ties
        self.deciding = defaultdict[str, set[str]](set)  # it has a part in whether they are set up, or which is run
        self.taking = defaultdict[str, set[str]](set)  # it is given them, and so might set them up
        self.in_what_is_passed = set[str]()  # a member of a caller's object decides on their set-up, and is set by it
        for gate in ties.gates.all:
            self._of_gate(gate)
        for events in map(ties.gates.usually_below, roots):
            self._of_call(events)

    def _of_gate(self, gate: Gate) -> None:
        ties, told = self._ties, {each.function for each in gate.condition if isinstance(each, Told)}
        others = {it.cell.area for it in gate.reads if it not in ties.telling(gate) and not ties.gates.is_settled(it)}
        if (told or others) and (kernels := ties.skipped(gate, set_up) - {ANY_KERNEL}):
            under = ties.gates.usually_under(gate)
            if PASSED_IN in told and any(map(is_passed_in, written(under))):
                self.in_what_is_passed |= kernels
            # A function beside the set-up may be the one that sets the flag.
            asked = told - {PASSED_IN}
            for name in asked.union(each.function for each in _calls(under)) if asked or others else ():
                self.deciding[name] |= kernels

    def _of_call(self, events: Events) -> None:
        """For one from outside. What it hands out may come back, or be run, by way of any function that it calls."""
        memory, calls = self._ties.memory, _calls(events)
        stored = (it for cell in written(events) if cell.area.kind is Kind.RETURNED for it in memory.held(cell))
        given = [Cell(it) for each in calls for it in each.given]
        is_any_run = any(launches(each.function) for each in calls)
        handed = (*addresses(stored), *(each for each in given if each.area.kind is Kind.FUNCTION or is_any_run))
        kernels = set[str]().union(*map(self._ties.kernels_of, filter(memory.is_bound, handed)))
        for each in calls:
            self.deciding[each.function] |= kernels
            self.taking[each.function].update(it.name for it in each.given if it.kind is Kind.KERNEL)


def _calls(events: Events) -> list[Outside]:
    return [each for each in events if isinstance(each, Outside)]
