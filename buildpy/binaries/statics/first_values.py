"""Finds what goes into a variable that is set when its first user finds it unset. Variants must agree on that."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from buildpy.binaries.references import closure
from buildpy.binaries.statics.code import Block, Function, Instruction, Op
from buildpy.binaries.statics.control import Edge
from buildpy.binaries.statics.digests import operands_of
from buildpy.binaries.statics.gates import Events, Gate, callees, written
from buildpy.binaries.statics.library_names import is_foreign, prints
from buildpy.binaries.statics.marks import IN_A_VARIABLE, Cell, Kind
from buildpy.binaries.statics.ties import Ties
from buildpy.binaries.statics.visits import Visit

_is_integer = re.compile(r"-?\d+").fullmatch
_UNSET = {"-1", "0", "1"}  # as in `< 0`, `<= 0` and `< 1`, which a compiler may write in one another's form


class FirstValues:
    def __init__(self, ties: Ties) -> None:
        self._gates, self._symbols, self._memory = ties.gates, ties.symbols, ties.memory
        under = ((gate, ties.gates.only_under(gate)) for gate in ties.gates.all if gate.reads)
        self._under = {gate: events for gate, events in under if written(events)}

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
        gates = self._gates

        def cells(events: Events) -> set[Cell]:
            return {each for each in written(events) if each.area.variable == variable}

        writing = {gate: found for gate, events in self._under.items() if (found := cells(events))}
        refitted = {it for gate, found in writing.items() if _refits(gate, found) for it in found}
        lazy = [gate for gate in writing if self._finds_unset(gate)]
        of_project = [gate for gate in lazy if not is_foreign(gate.visit.name)]  # `emplace` tests, and sets anyway
        for gate in lazy:
            # A flag that was computed from the variable has its marks too.
            reads = (it for it in gate.reads if it.site != IN_A_VARIABLE and it not in self._under[gate])
            is_own = any(it.cell.area.variable == variable for it in reads)
            # An arena's `top` moves with every call, whatever flag its caller has.
            counts = {it for it in writing[gate] if not is_own and self._memory.is_fed_back(it)}
            for act in gates.own_acts(gate):
                # A callee with a test of its own sets its variable for whoever calls it first.
                inner = (it for it in of_project if it.visit is not gate.visit and act.what in gates.above(it.visit))
                if cells(gates.of_act(act)).difference(refitted, counts, *map(writing.__getitem__, inner)):
                    yield gate.visit, gate.visit.control.function.blocks[act.block]
                    called = {act.what} if isinstance(act.what, Visit) and not is_own else set()
                    for visit in closure(called, callees):
                        if cells({each.what for each in visit.acts if not isinstance(each.what, Visit)}):
                            yield from ((visit, block) for block in visit.control.function.blocks.values())

    def _finds_unset(self, gate: Gate) -> bool:
        is_lazy = any(self._gates.is_lazy(each.cell) for each in gate.reads)
        return is_lazy and not _compares(gate.visit, Edge(gate.block, str(gate.side)), set())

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


def _refits(gate: Gate, changed: set[Cell]) -> bool:
    """As in `if (size < needed)` and `if (plan.tile != TILE)`, where a later user does not take what it finds."""
    variables = {each.area.variable for each in changed}
    tested = (it.cell for it in gate.reads if it.cell.area.variable in variables)
    is_changed = any(it.area.kind is Kind.BEHIND or any(map(it.overlaps, changed)) for it in tested)
    return is_changed and _compares(gate.visit, Edge(gate.block, str(gate.side)), set())


def _compares(visit: Visit, edge: Edge, seen: set[Edge]) -> bool:
    """Whether a value that is too small, or is not the wanted one, leads that way. Also as a part of `a || b`."""
    blocks, made = visit.control.function.blocks, defaultdict[str, list[tuple[str, Instruction]]](list)
    for label, each in ((label, each) for label, block in blocks.items() for each in block.instructions):
        made[each.result].append((label, each))
    seen.add(edge)
    todo = [(blocks[edge.block].condition, edge.successor != blocks[edge.block].cases.get(0))]
    while todo:
        register, holds = todo.pop()
        for label, test in made.pop(register, ()) if register else ():
            if test.op in (Op.COPY, Op.MERGE) and _is_integer(test.operands[0]):
                ways = visit.over.get(label, ()) if holds == (test.operands[0] != "0") else ()
                if any(each not in seen and _compares(visit, each, seen) for each in ways):
                    return True
            elif test.op in (Op.COPY, Op.MERGE) or (test.op in (Op.EQUAL, Op.UNEQUAL) and test.operands[1] == "0"):
                todo.append((test.operands[0], holds != (test.op is Op.EQUAL)))
            elif test.op in (Op.ORDER, Op.UNEQUAL if holds else Op.EQUAL) and _UNSET.isdisjoint(test.operands):
                return True
    return False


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
