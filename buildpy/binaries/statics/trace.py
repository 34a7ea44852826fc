"""Runs an object's functions on marks in place of values, along all their branches, until no value grows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial

from buildpy.binaries.demangle import base_name
from buildpy.binaries.statics import library_names as names
from buildpy.binaries.statics import llvm
from buildpy.binaries.statics.code import CONSTANTS, Function, Instruction, Op
from buildpy.binaries.statics.control import Control, Outcome
from buildpy.binaries.statics.foreign_calls import UNKNOWN, Call, handed_over, shown, used
from buildpy.binaries.statics.marks import (
    NOTHING,
    PASSED_IN,
    Area,
    Cell,
    Effect,
    Event,
    Kept,
    Keyed,
    Kind,
    Launch,
    SetUp,
    Sized,
    Told,
    Value,
    Write,
    addresses,
    as_number,
    is_passed_in,
)
from buildpy.binaries.statics.memory import Memory
from buildpy.binaries.statics.symbols import Symbols
from buildpy.binaries.statics.visits import Act, Visit

MAX_STEPS = 20_000_000
_STEPS_OF_A_GUESS = 3  # for each further function that a call may reach
_LASTING = (Kind.SHARED, Kind.BEHIND, Kind.RETURNED, Kind.GLOBAL, Kind.IMPORTED, Kind.OUTSIDE)
_SUCCEEDS = Outcome(result=0, is_status=True)


class NotFollowedError(Exception):
    """Its text says why."""


class Trace:
    def __init__(
        self, symbols: Symbols, functions: Mapping[str, Callable[[], Function]], own: Symbols | None = None
    ) -> None:
        """If other sources' objects were joined to the one that is judged, that is `own`."""
        self.symbols, self.functions, self._own = symbols, {**llvm.read(names.MODELS), **functions}, own or symbols
        self._controls: dict[str, Control | None] = {}
        self._visits: dict[object, Visit] = {}
        self._called: set[str] = set()
        self._readers = defaultdict[Area | Visit, set[Visit]](set)
        self._running: list[Visit] = []
        self._steps, self._outcome_of = 0, cache(self._outcome)
        self._is_logging = cache(symbols.is_logging)
        self.memory = Memory(symbols, self._note_read, self._note_change)
        self.roots: list[Visit] = []
        for name in self._own.entries():
            control = self._control(name)
            if control and (symbols.is_ordinary(name) or control.function.name not in self._called):
                given = [frozenset([Cell(Area(Kind.OUTSIDE, name + each))]) for each in control.function.parameters]
                self.roots.append(root := self._visit(control, given, None))
                while root.is_stale:
                    self._run(root)
        while stale := [each for each in self.roots if each.is_stale]:
            for root in stale:
                self._run(root)
        for root in self.roots:
            root.note(root.control.order[0], handed_over(root.result))

    def _note_read(self, source: Area | Visit) -> None:
        self._readers[source].add(self._running[-1])

    def _note_change(self, source: Area | Visit) -> None:
        """A visit runs again when it is next called, so one with outgrown arguments never does."""
        for visit in self._readers.pop(source, ()):
            visit.is_stale = True
            self._note_change(visit)

    def _control(self, name: str) -> Control | None:
        """None for a function whose text is not here, or is not followed."""
        if name not in self._controls:
            self._controls[name] = None  # it may call itself
            if not names.is_taken_whole(name) and self.symbols.area(name).kind is not Kind.KERNEL:
                read = next(filter(None, map(self.functions.get, self.symbols.aliases(name))), None)
                try:
                    function = read() if read else None
                    self._controls[name] = Control(function, self._outcome_of) if function else None
                    is_understood = self._shows_all(name, function)
                except (LookupError, ValueError):
                    is_understood = False
                if not is_understood:
                    readable = self.symbols.readable.get(name, name)
                    raise NotFollowedError(f"the compiler's text of {readable} is not understood")
        return self._controls[name]

    def _shows_all(self, name: str, function: Function | None) -> bool:
        """A compiler may write a form that is not understood. Its machine code shows what that would hide."""
        blocks = function.blocks.values() if function else ()
        operands = {it for block in blocks for each in block.instructions for it in each.operands}
        return all(any(f"@{it}" in operands for it in each) for each in self.symbols.must_name(name))

    def _outcome(self, name: str) -> Outcome:
        control = self._control(name)
        return control.outcome if control else _SUCCEEDS if names.gives_status(name) else Outcome()

    def _visit(self, control: Control, arguments: Sequence[Value], once: object) -> Visit:
        name, arguments = control.function.name, tuple(arguments[: len(control.function.parameters)])
        once = (name, arguments) if names.calls_once(name) else once
        if (key := (name, arguments, once)) not in self._visits:
            self._called.add(name)
            self._visits[key] = Visit(control, arguments, once)
        return self._visits[key]

    def _run(self, visit: Visit) -> None:
        def size() -> int:
            return sum(map(len, (*visit.values.values(), *visit.conditions.values())))

        told, before = (visit.result, visit.thrown, len(visit.written)), size() if visit.control.has_loop else 0
        self._running.append(visit)
        visit.acts, visit.is_stale = [], False
        for label in visit.control.order:
            self._run_block(visit, label)
        self._running.pop()
        visit.is_stale |= visit.control.has_loop and size() != before
        if visit.is_stale or told != (visit.result, visit.thrown, len(visit.written)):
            self._note_change(visit)

    def _run_block(self, visit: Visit, label: str) -> None:
        control, values = visit.control, visit.values
        block = control.function.blocks[label]
        self._steps += len(block.instructions)
        if self._steps > MAX_STEPS:
            raise NotFollowedError("its code is too large to follow")
        for each in block.instructions:
            operands = [values[it] if it in values else self._first_value(visit, it) for it in each.operands]
            value = self._compute(visit, label, each, operands) if any(operands) else NOTHING
            self._steps += len(value) >> 3
            is_merged = label in visit.over and each.result in control.merged
            if is_merged and (each.result not in control.constants or control.is_failure(label)):
                value |= visit.deciding(label, each.result)
            if value and each.result:
                value = as_number(value) if each.is_number else value
                values[each.result] = old | value if (old := values.get(each.result)) else value
        if condition := as_number(values.get(block.condition, NOTHING)):
            visit.add_condition(label, block.successors, condition)
            is_check = not control.is_failure(label) and any(map(control.is_failure, block.successors))
            visit.thrown |= condition if is_check and block.condition not in control.constants else NOTHING

    def _first_value(self, visit: Visit, operand: str) -> Value:
        if operand[:1] == "&":
            area = Area(Kind.LOCAL, visit.name + operand, about=visit.about)
        elif operand[:1] != "@" or names.is_bookkeeping(operand[1:]):
            return visit.values.setdefault(operand, NOTHING)
        elif operand[1:] in names.ONCE_VARIABLES:
            area = Area(Kind.LOCAL, operand, about=frozenset([visit.once]))
        else:
            area = self.symbols.area(operand[1:])
        if operand == CONSTANTS:
            self.memory.store([Cell(area)], self.memory.first_value(visit.name))
        return visit.values.setdefault(operand, frozenset([Cell(area)]))

    def _compute(self, visit: Visit, label: str, each: Instruction, values: list[Value]) -> Value:
        if each.op is Op.COPY or each.op is Op.MERGE:
            return values[0]
        if each.op is Op.CALL:
            first, result = len(visit.acts), self._call(visit, label, values[0], values[1:])
            name = each.operands[0][1:]
            if (names.configures_launch(name) or names.launches(name)) and each.operands[-2:-1] != ("0",):
                visit.note(label, [Sized()])
            if names.chooses_device(name) and each.operands[-1].isdigit():  # and not to visit each, or to go back
                visit.note(label, [Effect(name)])
            is_report = not visit.control.statuses.isdisjoint(each.operands) or self._is_logging(name)
            if is_report and not names.does_work(base_name(self.symbols.readable.get(name, ""))):
                visit.acts[first:] = (it._replace(is_report=True) for it in visit.acts[first:])
            return result
        if each.op is Op.LOAD:
            return self._load(visit, label, values[0], each.is_number)
        if each.op is Op.STORE:
            self._store(visit, label, *values)
            return NOTHING
        if each.op is Op.OFFSET:
            whole = [it for it in values[0] if isinstance(it, Cell) and not it.member.name] if each.member.name else []
            inner = (Cell(it.area, each.member) for it in whole)
            return values[0].difference(whole).union(inner, *map(as_number, values[1:]))
        joined = NOTHING.union(*values)
        if each.op is Op.COMPUTE:
            return joined
        return as_number(joined).union(() if each.op is Op.SCALE else self._keys(*values))

    def _keys(self, first: Value, second: Value) -> Iterable[Keyed]:
        """This excuses a variable, so the key must surely be the address of one of this object's own."""
        for key, table in ((first, second), (second, first)):
            own = key - as_number(key)
            if own and all(isinstance(each, Cell) and self.memory.is_bound(each) for each in own):
                kept = (each for each in table if isinstance(each, Kept) and isinstance(each.value, Cell))
                yield from (Keyed(each.cell.area.variable) for each in kept)

    def _load(self, visit: Visit, label: str, pointer: Value, is_number: bool = False) -> Value:
        shared = (each for each in pointer if isinstance(each, Cell) and each.area.variable)
        reads = self.memory.reads(shared, (visit.name, label), is_number)
        visit.note(label, reads)
        value = self.memory.load(pointer, reads)
        if is_number and self.symbols.sets_any_up and any(map(is_passed_in, addresses(pointer))):
            return value | {Told(PASSED_IN)}
        return value

    def _store(self, visit: Visit, label: str, pointer: Value, value: Value) -> None:
        cells = [each for each in addresses(pointer) if not self.symbols.is_fixed(each.area)]
        self.memory.store((each for each in cells if each.area.kind is not Kind.KERNEL), value)
        self._note_written(visit, label, (each for each in cells if not each.area.variable))
        for cell in cells:
            if cell.area.kind is Kind.KERNEL:  # a managed variable
                visit.note(label, [SetUp(cell.area.name)])
            elif cell.area.kind in _LASTING:
                visit.note(label, [Write(cell), *shown(value, into=cell)])
            elif index := as_number(pointer):
                self.memory.decide(cell, index)

    def _note_written(self, visit: Visit, label: str, cells: Iterable[Cell]) -> None:
        deciding = cache(partial(visit.deciding, label)) if label in visit.over else None
        for cell in cells:
            slot = cell.area.name.removeprefix(visit.name) if cell.area.kind is Kind.LOCAL else ""
            if not slot.startswith("&"):
                visit.written.add(cell)
            if deciding:
                self.memory.decide(cell, deciding(slot if slot.startswith("&") else ""))

    def _call(self, visit: Visit, label: str, target: Value, arguments: list[Value]) -> Value:
        chosen_by, results = as_number(target), list[Value]()
        visit.note(label, used(target))
        found = {each.area for each in addresses(target)}
        areas = {each for each in found if each.kind in (Kind.KERNEL, Kind.FUNCTION, Kind.IMPORTED)}
        self._steps += _STEPS_OF_A_GUESS * (len(areas) - 1) if areas else 0
        if len(areas) > 1:  # a vtable's functions, or an object's, are not told apart
            areas = {each for each in areas if self._may_take(each, len(arguments))}
        if not areas and found:
            results.append(self._call_foreign(visit, label, UNKNOWN, arguments))
        for area in sorted(areas, key=lambda each: each.name):  # the order can bear on the result
            if area.kind is Kind.KERNEL:
                visit.acts.append(Act(label, Launch(area.name), chosen_by))
                visit.note(label, (it for each in arguments for it in handed_over(each)))
            elif area.kind is Kind.FUNCTION and self._is_taken_on_trust(area.name):
                results.append(self._call_foreign(visit, label, area.name, arguments))
            elif (
                self.symbols.is_large(area.name)
                and (result := self._estimate(visit, label, area.name, arguments)) is not None
            ):
                results.append(result)
            elif control := self._control(area.name):
                results.append(self._enter(visit, label, control, arguments, chosen_by))
            else:
                results.append(self._call_foreign(visit, label, area.name, arguments))
        return chosen_by.union(*results)

    def _is_taken_on_trust(self, function: str) -> bool:
        """Whether it is another source's, and its name says that it only asks about the device, or logs."""
        is_joined = function in self._own.needed and self._own is not self.symbols
        return is_joined and bool(
            names.is_query(base_name(self.symbols.readable[function])) or self._is_logging(function)
        )

    def _may_take(self, function: Area, count: int) -> bool:
        control = self._control(function.name)
        is_variadic = "..." in self.symbols.readable.get(function.name, "")
        return not control or is_variadic or len(control.function.parameters) == count

    def _enter(self, visit: Visit, label: str, control: Control, arguments: list[Value], chosen_by: Value) -> Value:
        # These would multiply the visits of a function, so they go round one that sets no kernel up.
        told = NOTHING
        if self.symbols.sets_any_up and not self.symbols.may_set_up(control.function.name):
            told = frozenset(it for each in arguments for it in each if isinstance(it, Told))
        callee = self._visit(control, [each - told for each in arguments] if told else arguments, visit.once)
        while callee.is_stale and callee not in self._running:
            self._run(callee)
        self._note_read(callee)
        chosen_by |= callee.thrown if self._throw(visit, label, callee.thrown) else NOTHING
        visit.acts.append(Act(label, callee, chosen_by))
        self._note_written(visit, label, list(callee.written))
        return callee.result | told

    def _foreign(self, visit: Visit, label: str, name: str, arguments: list[Value]) -> Call:
        def note(event: Event, chosen_by: Value) -> None:
            visit.acts.append(Act(label, event, chosen_by))

        load, store = partial(self._load, visit, label), partial(self._store, visit, label)
        return Call(name, self.symbols.readable.get(name, name), arguments, load, store, note)

    def _estimate(self, visit: Visit, label: str, name: str, arguments: list[Value]) -> Value | None:
        """Take the worst of a call in place of following it; unless it can get at something of a kernel."""
        call = self._foreign(visit, label, name, arguments)
        if self.memory.has_kernel(given := call.everything()):
            return None
        functions = {name, *(each.area.name for each in addresses(given) if each.area.kind is Kind.FUNCTION)}
        reached = [self.symbols.reach(each) for each in sorted(functions)]
        # The functions that name a variable show what comes of it: by their results, or by way of their arguments.
        found = NOTHING
        for control in filter(None, (self._control(it) for each in reached for it in each.naming)):
            given_to = frozenset([Cell(Area(Kind.LOCAL, control.function.name))])
            found |= self._enter(visit, label, control, [given_to] * len(control.function.parameters), NOTHING)
            found |= self._load(visit, label, given_to)
        variables = [each.area for each in addresses(found) if each.area.variable]
        cells = frozenset(Cell(it) for each in variables for it in (each, each.behind))
        found |= self._load(visit, label, cells)
        if self.memory.has_kernel(found):
            return None
        self._throw(visit, label, as_number(given | found))
        imported = [it for each in reached for it in each.imported]
        return call.estimate(given, cells, as_number(found), imported, only_logs=self._is_logging(name))

    def _throw(self, visit: Visit, label: str, decided_by: Value) -> bool:
        """Note what decides whether a call throws. Returns whether the function goes on if it does."""
        if not decided_by or visit.control.is_failure(label):
            return False
        visit.thrown |= decided_by
        if is_caught := visit.control.is_caught(label):
            block = visit.control.function.blocks[label]
            visit.add_condition(label, [*block.successors, block.handler], decided_by)
        return is_caught

    def _call_foreign(self, visit: Visit, label: str, name: str, arguments: list[Value]) -> Value:
        if names.allocates(name):
            return frozenset([Cell(Area(Kind.HEAP, f"{visit.name} {label}", about=visit.about | visit.given))])
        call = self._foreign(visit, label, name, arguments)
        call.told = frozenset([Told(name)] if self.symbols.sets_any_up and name != UNKNOWN else ())
        result = call.run()
        for control in filter(None, map(self._control, sorted(set(call.callbacks)))):
            # A closure may be among the arguments. A function that is handed to a binding gets none of them.
            is_exported = self.symbols.is_ordinary(control.function.name)
            given = [NOTHING if is_exported else NOTHING.union(*arguments)] * len(control.function.parameters)
            result |= self._enter(visit, label, control, given, call.tested)
        return result
