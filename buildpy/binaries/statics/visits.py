"""What a trace has found of one function, called with one list of arguments."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from buildpy.binaries.statics.code import RESULT
from buildpy.binaries.statics.control import Control, Edge
from buildpy.binaries.statics.marks import NOTHING, Cell, Event, Kept, Kind, Mark, Read, Value, addresses


class Act(NamedTuple):
    block: str
    what: "Event | Visit"
    chosen_by: Value = NOTHING  # what decides that it is this function or kernel, and no other
    is_report: bool = False  # it is of a call that checks a status, or logs


class Visit:
    def __init__(self, control: Control, arguments: Sequence[Value], once: object) -> None:
        """`once` stands for the call of std::call_once that it lies in."""
        self.control, self.name, self.once = control, control.function.name, once
        self.values = dict(zip(control.function.parameters, arguments, strict=False))  # by operand
        self.about = frozenset(each for value in arguments for mark in value for each in _about(mark))
        self.given = frozenset(it.area.name for value in arguments[:1] for it in addresses(value))
        self.acts: list[Act] = []
        self.conditions: dict[Edge, Value] = {}  # of the branches that depend on any mark
        self.over: dict[str, list[Edge]] = {}  # of those, the ones that lead to a block
        self.thrown = NOTHING  # what decides whether it throws
        self.written: set[Cell] = set()  # but for shared variables and its own locals
        self.is_stale = True

    @property
    def result(self) -> Value:
        return self.values.get(RESULT, NOTHING)

    def note(self, label: str, events: Iterable[Event]) -> None:
        self.acts += (Act(label, each) for each in events)

    def deciding(self, label: str, variable: str) -> Value:
        """What decides whether a block sets a register or a local variable, as other blocks see it."""
        edges = (each for each in self.over.get(label, ()) if self.control.decides(each, label, variable))
        return frozenset(
            it for it in NOTHING.union(*map(self.conditions.__getitem__, edges)) if not isinstance(it, Kept)
        )

    def add_condition(self, label: str, successors: Iterable[str], value: Value) -> None:
        for edge in (Edge(label, each) for each in successors):
            for block in () if edge in self.conditions else self.control.under(edge):
                self.over.setdefault(block, []).append(edge)
            self.conditions[edge] = self.conditions.get(edge, NOTHING) | value


def _about(mark: Mark) -> Iterable[object]:
    cell = mark.cell if isinstance(mark, Read | Kept) else mark
    if not isinstance(cell, Cell):
        return [mark]
    area = cell.area
    return [area.variable or area.name] if area.variable or area.kind is Kind.KERNEL else area.about
