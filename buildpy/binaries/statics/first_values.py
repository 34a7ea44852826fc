"""Finds what goes into a variable that is set when its first user finds it unset. Variants must agree on that."""

import re
from collections.abc import Iterable, Iterator

from buildpy.binaries.references import closure
from buildpy.binaries.statics.code import Block, Function, Instruction, Op
from buildpy.binaries.statics.digests import operands_of
from buildpy.binaries.statics.gates import Events, Gate, Gates, callees, written
from buildpy.binaries.statics.library_names import prints
from buildpy.binaries.statics.symbols import Symbols
from buildpy.binaries.statics.visits import Visit

_is_integer = re.compile(r"-?\d+").fullmatch
_UNSET = {"-1", "0", "1"}  # as in `< 0`, `<= 0` and `< 1`, which a compiler may write in one another's form


class FirstValues:
    def __init__(self, gates: Gates, symbols: Symbols) -> None:
        self._gates, self._symbols = gates, symbols

    def of(self, variable: str) -> set[str]:
        """The symbols and literals of the code that sets it, and the numbers that callers hand to that code."""
        found = set[str]()
        for visit, block in self._setting(variable):
            quiet = self._without_logging(block)
            found.update(operands_of([quiet]))
            used = (it for each in quiet.instructions if each.op in (Op.STORE, Op.CALL) for it in each.operands)
            found |= self._handed_in(visit, used, set())
        return found

    def _setting(self, variable: str) -> Iterator[tuple[Visit, Block]]:
        """Its flag may be another variable, as with `std::call_once`."""

        def sets(events: Events) -> bool:
            return any(each.area.variable == variable for each in written(events))

        gates = self._gates
        for gate in gates.all:
            flags = {it.cell.area.variable for it in gate.reads if gates.is_lazy(it.cell)}
            if flags and not _fits_it_to_each_user(gate):
                acts = [act for act in gates.own_acts(gate) if sets(gates.of_act(act))]
                yield from ((gate.visit, gate.visit.control.function.blocks[act.block]) for act in acts)
                called = {act.what for act in acts if isinstance(act.what, Visit) and variable not in flags}
                for visit in closure(called, callees):
                    if sets({act.what for act in visit.acts if not isinstance(act.what, Visit)}):
                        yield from ((visit, block) for block in visit.control.function.blocks.values())

    def _without_logging(self, block: Block) -> Block:
        def logs(function: str) -> bool:
            return bool(prints(function[1:])) or self._symbols.is_logging(function[1:])

        return Block(
            [each for each in block.instructions if not (each.op is Op.CALL and logs(each.operands[0]))],
            lines=[line for line in block.lines if not logs(block.called.get(line, ""))],
        )

    def _handed_in(self, visit: Visit, operands: Iterable[str], seen: set[tuple[Visit, int]]) -> set[str]:
        function, found = visit.control.function, set[str]()
        sources = _sources(function, operands)
        for at in (at for at, it in enumerate(function.parameters, 1) if it in sources and (visit, at) not in seen):
            seen.add((visit, at))
            for caller in self._gates.callers[visit]:
                calls = (it for it in _instructions(caller.control.function) if it.op is Op.CALL)
                names = {f"@{it}" for it in self._symbols.aliases(visit.name)}
                given = [it.operands[at] for it in calls if it.operands[0] in names and at < len(it.operands)]
                found.update(filter(_is_integer, _sources(caller.control.function, given)))
                found |= self._handed_in(caller, given, seen)
        return found


def _fits_it_to_each_user(gate: Gate) -> bool:
    """As in `if (size < needed)` and `if (plan.tile != TILE)`, where a later user does not take what it finds."""
    function = gate.visit.control.function
    block, made = function.blocks[gate.block], {each.result: each for each in _instructions(function) if each.result}
    test, holds = made.pop(block.condition, None), gate.side != block.cases.get(0)
    while test and (test.op is Op.COPY or (test.op in (Op.EQUAL, Op.UNEQUAL) and test.operands[1] == "0")):
        holds ^= test.op is Op.EQUAL
        test = made.pop(test.operands[0], None)
    return bool(test and test.op in (Op.ORDER, Op.UNEQUAL if holds else Op.EQUAL) and _UNSET.isdisjoint(test.operands))


def _instructions(function: Function) -> Iterator[Instruction]:
    return (each for block in function.blocks.values() for each in block.instructions)


def _sources(function: Function, operands: Iterable[str]) -> set[str]:
    """All that some operands are computed from, by way of registers and of local variables that have no members."""
    inputs: dict[str, list[str]] = {}
    for each in _instructions(function):
        if each.op is Op.STORE and each.operands[0].startswith("&"):
            inputs.setdefault(each.operands[0], []).append(each.operands[1])
        elif each.result and each.op is not Op.OFFSET:
            inputs.setdefault(each.result, []).extend(each.operands)
    return closure(set(operands), lambda it: inputs.get(it, ()))
