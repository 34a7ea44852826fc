"""Finds which blocks of a function each of its branches decides on.

The **usual** blocks are those by which it returns if no call throws or gives a bad status. A check that only leads to a
failure does not decide on what follows it: that code is not skipped because it has been done before.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from buildpy.binaries.references import closure
from buildpy.binaries.statics.code import RESULT, Function, Instruction, Op


class Edge(NamedTuple):
    block: str
    successor: str


class Outcome(NamedTuple):
    """What a call usually does."""

    returns: bool = True
    result: int | None = None
    is_status: bool = False  # its result is that of a call to the runtime


class Control:
    def __init__(self, function: Function, outcome_of: Callable[[str], Outcome]) -> None:
        self.function, self._blocks, self._outcome_of = function, function.blocks, outcome_of
        self.order = _in_order(next(iter(self._blocks)), self._all_successors)
        self._values: dict[str, int | None] = {}
        self._onward: dict[str, list[str]] = {}  # the edges that are taken while all goes well
        self.statuses: set[str] = set()
        self._fold()
        ends = {label for label, onward in self._onward.items() if self._blocks[label].returns and not onward}
        self.usual = closure(ends, _reversed(self._onward).__getitem__)
        self.constants = {name: value for name, value in self._values.items() if value is not None}
        self.outcome = Outcome(bool(ends), self.constants.get(RESULT), RESULT in self.statuses)
        number = {label: at for at, label in enumerate(self.order)}
        self.has_loop = any(number[it] <= at for label, at in number.items() for it in self._all_successors(label))
        self.under, self.is_caught, self.decides = cache(self._under), cache(self._is_caught), cache(self._decides)

    def _all_successors(self, label: str) -> list[str]:
        block = self._blocks[label]
        return [*block.successors, block.handler] if block.handler else block.successors

    def _fold(self) -> None:
        reached, size = {self.order[0]}, None
        while size != (size := (len(reached), dict(self._values))):
            for label in (each for each in self.order if each in reached):
                block = self._blocks[label]
                if all(map(self._run, block.instructions)):
                    value = self._value(block.condition)
                    is_known = value is not None and block.cases
                    self._onward[label] = (
                        [block.cases.get(value or 0, block.successors[0])] if is_known else block.successors
                    )
                    reached.update(self._onward[label])

    def _value(self, operand: str) -> int | None:
        return int(operand) if operand[-1:].isdigit() and operand[0] not in "%@&" else self._values.get(operand)

    def _run(self, each: Instruction) -> bool:
        """Whether the next instruction is reached."""
        value, is_status = None, False
        if each.op is Op.CALL and each.operands[0].startswith(("@expect", "@llvm.expect")):
            value = self._value(each.operands[1])
        elif each.op is Op.CALL and each.operands[0].startswith("@"):
            returns, value, is_status = self._outcome_of(each.operands[0][1:])
            if not returns:
                return False
        elif each.op in (Op.COPY, Op.MERGE):
            value, is_status = self._value(each.operands[0]), each.operands[0] in self.statuses
        elif each.op in (Op.EQUAL, Op.UNEQUAL):
            first, second = map(self._value, each.operands)
            value = None if first is None or second is None else int((first == second) == (each.op is Op.EQUAL))
        self.statuses.update([each.result] if is_status and each.result else ())
        self._values[each.result] = value if self._values.get(each.result, value) == value else None
        return True

    def is_failure(self, label: str) -> bool:
        return bool(self.usual) and label not in self.usual

    def is_for_zero(self, label: str, successor: object) -> bool:
        """Whether a block goes that way just when some value equals 0."""
        block = self._blocks[label]
        taken = Op.UNEQUAL if successor == block.cases.get(0) else Op.EQUAL
        return any(it.result == block.condition and it.op is taken and "0" in it.operands for it in block.instructions)

    def _is_caught(self, label: str) -> bool:
        """Whether the function can go on after an exception of a block's last call."""
        handler = self._blocks[label].handler
        return bool(handler) and any(self._blocks[each].returns for each in closure({handler}, self._all_successors))

    def _under(self, edge: Edge) -> set[str]:
        """The blocks that an edge leads to, and that can be missed if another is taken."""
        if edge.block not in self.usual or edge.successor not in self.usual:
            joins = self.usual
        elif self.is_caught(edge.block):
            joins = closure({self._blocks[edge.block].handler}, self._all_successors)
        else:
            joins = {each for each in self.usual if self._postdominators[edge.block] & self._bits[each]} - {edge.block}

        def onward(label: str) -> Iterable[str]:
            ends = joins if label in self.usual else self.usual
            found = (each for each in self._all_successors(label) if each not in ends)
            return () if label == edge.block and label not in self.usual else found  # a loop that never ends

        return closure({edge.successor} - joins, onward)

    def _decides(self, edge: Edge, label: str, variable: str) -> bool:
        """Whether code beyond an edge's blocks can tell that it was taken, by a variable that one of them sets."""
        is_by_chance = self.is_failure(label) and not self.is_failure(edge.block)  # the edge only leads to a check
        if is_by_chance and edge.successor != self._blocks[edge.block].handler:
            return False
        if variable in self._merges and not self.is_failure(label):
            sides = [self.under(Edge(edge.block, each)) for each in self._all_successors(edge.block)]
            merged = self._merges[variable].items()
            if len({it for at, it in merged if at == edge.block or any(at in each for each in sides)}) == 1:
                return False
        return not (variable in self._mentions and self._mentions[variable] <= self.under(edge))

    def comes_after(self, label: str, earlier: str) -> bool:
        """Whether every way to a block passes another."""
        return label != earlier and bool(self._dominators[label] & self._bits[earlier])

    @cached_property
    def merged(self) -> set[str]:
        """The registers whose value depends on the way that was taken."""
        counts = Counter(each.result for block in self._blocks.values() for each in block.instructions)
        return {name for name, count in counts.items() if name and count > 1}

    @cached_property
    def _merges(self) -> dict[str, dict[str, object]]:
        """For each such register, what it gets by which block. A constant that is not read may differ from any."""
        found = defaultdict[str, dict[str, object]](dict)
        for label, block in self._blocks.items():
            for each in (each for each in block.instructions if each.op is Op.MERGE):
                found[each.result][label] = each.operands[0] or object()
        return found

    @cached_property
    def _mentions(self) -> dict[str, set[str]]:
        found = defaultdict[str, set[str]](set, {RESULT: {""}})
        for label, block in self._blocks.items():
            for name in (block.condition, *(it for each in block.instructions for it in (each.result, *each.operands))):
                found[name].add(label)
        return found

    @cached_property
    def _bits(self) -> dict[str, int]:
        return {label: 1 << number for number, label in enumerate(self.order)}

    @cached_property
    def _dominators(self) -> dict[str, int]:
        return self._on_every_way(self.order, _reversed({each: self._all_successors(each) for each in self.order}))

    @cached_property
    def _postdominators(self) -> dict[str, int]:
        usual = [each for each in reversed(self.order) if each in self.usual]
        return self._on_every_way(
            usual, {it: [each for each in self._onward[it] if each in self.usual] for it in usual}
        )

    def _on_every_way(self, labels: Sequence[str], neighbours: Mapping[str, Sequence[str]]) -> dict[str, int]:
        found, before = dict.fromkeys(labels, -1), None
        while found != before:
            before = dict(found)
            for label in labels:
                common = -1 if neighbours[label] else 0
                for each in neighbours[label]:
                    common &= found[each]
                found[label] = common | self._bits[label]
        return found


def _reversed(edges: Mapping[str, Sequence[str]]) -> defaultdict[str, list[str]]:
    found = defaultdict[str, list[str]](list)
    for label, successors in edges.items():
        for each in successors:
            found[each].append(label)
    return found


def _in_order(entry: str, successors: Callable[[str], Sequence[str]]) -> list[str]:
    """Each block before those that it leads to, but for loops."""
    found, seen, open_ = [], {entry}, [(entry, iter(successors(entry)))]
    while open_:
        rest = open_[-1][1]
        if (following := next((each for each in rest if each not in seen), None)) is None:
            found.append(open_.pop()[0])
        else:
            seen.add(following)
            open_.append((following, iter(successors(following))))
    return found[::-1]
