"""Says what a call does whose function has no text here. Unless its name or its types tell, it may do anything."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from buildpy.binaries.demangle import base_name, parameters_of
from buildpy.binaries.statics import library_names as names
from buildpy.binaries.statics.marks import (
    ANY_KERNEL,
    ELSEWHERE,
    NOTHING,
    Allowed,
    Answer,
    Area,
    Cell,
    Effect,
    Event,
    Kept,
    Keyed,
    Kind,
    Launch,
    Outside,
    Read,
    SetUp,
    Shown,
    Sized,
    Use,
    Value,
    addresses,
    as_number,
)

_takes_one_place = re.compile(r".*[*&]|(?:(?:(?:un)?signed|bool|char|short|int|long|float|double) ?)+").fullmatch
UNKNOWN = "?"  # a function whose address comes from another object, or has not been found yet
_ARE_MANY = (Kind.BEHIND, Kind.RETURNED, Kind.OUTSIDE)
_ATOMIC = re.compile(r"__(?:atomic|sync)_(\w+)").match


class Load(Protocol):
    def __call__(self, pointer: Value, is_number: bool = False) -> Value: ...


def shown(value: Value, into: Cell | None = None) -> Iterator[Shown]:
    kept = frozenset(each for each in value if isinstance(each, Kept))
    for each in value:
        if isinstance(each, Read) or (isinstance(each, Cell) and each.area.variable):
            yield Shown(each, into, kept)


def used(value: Value) -> list[Use]:
    return [Use(it) for it in value if isinstance(it, Kept) and Keyed(it.cell.area.variable) not in value]


def handed_over(value: Value) -> list[Event]:
    return [*shown(value), *used(value)]


def _kernels(value: Value, *, with_answers: bool = False) -> set[str]:
    """An answer may be a handle of its kernel."""
    found = (each.value if isinstance(each, Kept) else each for each in value)
    answers = {each.kernel for each in found if with_answers and isinstance(each, Answer)}
    return answers.union(each.area.name for each in addresses(value) if each.area.kind is Kind.KERNEL)


def _own(value: Value) -> Value:
    """Without the pointers from unknown memory. For the runtime, those are handles or on the device."""
    unknown = (it for it in value if isinstance(it, Cell) and it.area.kind in _ARE_MANY)
    return value.difference(each for each in unknown if not each.member.name)


def _followed(value: Value) -> Value:
    """Its addresses of this object's data. What other objects do with their own memory is not followed."""
    kinds = (Kind.KERNEL, Kind.FUNCTION, Kind.IMPORTED, Kind.OUTSIDE, Kind.RETURNED)
    return frozenset(each for each in value if isinstance(each, Cell) and each.area.kind not in kinds)


class Call:
    def __init__(
        self,
        name: str,
        readable: str,
        arguments: Sequence[Value],
        load: Load,
        store: Callable[[Value, Value], None],
        note: Callable[[Event, Value], None],
    ) -> None:
        """`note` takes each event, with what chose its kernel."""
        self._name, self._readable, self._arguments = name, readable, arguments
        self._load, self._store, self._note_one = load, store, note
        self.callbacks: list[str] = []
        self.told = NOTHING  # the mark for what comes of it, if that is wanted
        self.tested = NOTHING  # what may decide whether it calls them

    def run(self) -> Value:
        """Returns the result."""
        name, arguments = self._name, self._arguments
        if names.is_idle(name):
            return NOTHING
        if atomic := _ATOMIC(name):
            return self._atomic(atomic[1])
        if names.copies(name):
            self._store(arguments[0], self._load(arguments[1]))
            return arguments[0]
        if names.is_of_runtime(name):
            self._of_runtime()
            return NOTHING
        return self._of_any()

    def everything(self) -> Value:
        """What it is given, directly or by pointers."""
        return self._with_pointees(NOTHING.union(*self._arguments))

    def estimate(self, given: Value, cells: Value, held: Value, imported: Iterable[str], *, only_logs: bool) -> Value:
        """For a function that gets at some shared cells and the marks in them, and leads to some imported functions."""
        marks = as_number(given) | frozenset(it for it in given if isinstance(it, Cell) and it.area.variable)
        if any(map(has_effect, imported)):
            self._note([Effect(self._name), *shown(marks)])
        self._store(cells, NOTHING)
        for pointer in () if only_logs else self._changed():
            self._store(_followed(pointer), marks | held | cells)
        return marks | held | cells | _followed(NOTHING.union(*self._arguments))

    def _atomic(self, what: str) -> Value:
        pointer, *others = self._arguments
        old = NOTHING if what.startswith(("store", "clear")) else self._load(pointer, what[-2:] in ("_1", "_4"))
        if what.startswith("compare_exchange"):
            self._store(others.pop(0), old)
        if not what.startswith("load"):
            self._store(pointer, NOTHING.union(*others, old if "fetch" in what else ()))
        return old

    def _with_pointees(self, value: Value, pointers: Callable[[Value], Value] = frozenset) -> Value:
        """A launch takes an array of pointers to the arguments."""
        first = self._load(pointers(value))
        return value | first | self._load(pointers(first))

    def _of_runtime(self) -> None:
        """Its status tells nothing of its arguments."""
        name, given = self._name, [self._with_pointees(each, _own) for each in self._arguments]
        answers, only_asks = set[str](), names.only_asks(name)
        if names.configures_launch(name) or names.launches(name):
            size = given[-2] if len(given) > 3 else given[0]  # the second form has it in a structure
            self._note(Sized(each.cell) for each in size if isinstance(each, Read))
        if names.allows(name):
            self._note(map(Allowed, _kernels(given[0])))
        if names.configures_launch(name):  # by sizes, and last a stream
            self._note(it for each in (*map(as_number, given[:-1]), *given[-1:]) for it in handed_over(each))
            return
        if names.launches(name):
            for number, each in enumerate(given[:2]):
                self._note(map(Launch, _kernels(each, with_answers=not number)), as_number(each))
            if not any(_kernels(each, with_answers=True) for each in given[:2]):  # another source has chosen one
                self._note([Outside(name, frozenset())])
            self._note(it for each in given for it in handed_over(each))
            return
        if names.gives_address(name):
            self._note(map(Answer, _kernels(given[1])))
            self._store(_own(self._arguments[0]), self._arguments[1])
            return
        self._note(it for each in self._arguments for it in used(each) if self._is_use(it.kept))
        if names.takes_kernel(name):
            for each in self._arguments if only_asks else given:
                answers |= (kernels := _kernels(each, with_answers=not answers))
                self._note(map(Answer, kernels) if only_asks else map(SetUp, kernels), as_number(each))
        elif not only_asks and (variables := _kernels(NOTHING.union(*self._arguments[:1]))):  # it is a copy's target
            self._note(map(SetUp, variables))
        elif not only_asks:
            self._note([Effect(name), *shown(NOTHING.union(*given))])
        if names.ends_capture(name):
            answers.add(ANY_KERNEL)
            self._note([Answer(ANY_KERNEL)])
        for each in self._arguments if "ToSymbol" not in name else ():
            self._store(NOTHING if _kernels(each) else _own(each), frozenset(map(Answer, answers)))

    def _is_use(self, kept: Kept) -> bool:
        """An allocation is the program's, whatever its size was computed from."""
        return bool(names.takes_kernel(self._name)) or isinstance(kept.value, Cell)

    def _of_any(self) -> Value:
        name, given, everything = self._name, NOTHING.union(*self._arguments), self.everything()
        is_known, value = bool(names.only_reads(name) or names.is_standard(name)), as_number(everything)
        written, told = self._changed(), NOTHING
        if not is_known:
            kernels = _kernels(everything)
            value |= frozenset(map(Answer, kernels))
            # It may test a shared variable that it can change, and so skip a set-up, or a function that it is given.
            changed = {each.area.variable for pointer in written for each in addresses(pointer)}
            self.tested = frozenset(it for it in value if isinstance(it, Read) and it.cell.area.variable in changed)
            self._note(map(SetUp, kernels), self.tested)
            self._note(handed_over(everything))
            if kernels or not names.is_query(base_name(self._readable)):
                code = (it.area for it in addresses(everything) if it.area.kind in (Kind.KERNEL, Kind.FUNCTION))
                self._note([Outside(name, frozenset(code)), *([] if kernels else [Effect(name)])])
                told, self.tested = self.told, self.tested | self.told
            if names.ends_capture(base_name(self._readable)):
                value |= {Answer(ANY_KERNEL)}
            self.callbacks += (each.area.name for each in addresses(everything) if each.area.kind is Kind.FUNCTION)
        elif names.prints(name):
            self._note(shown(value))
        foreign = NOTHING if is_known or name == UNKNOWN else frozenset([ELSEWHERE])
        if not (is_known or addresses(given)) and "(" in self._readable:  # it may give a variable of its own source
            foreign = frozenset([Cell(Area(Kind.RETURNED, name, name))])
        for pointer in written:
            areas = {each.area for each in addresses(pointer)}
            others = frozenset(it for it in value if not (isinstance(it, Read) and it.cell.area in areas))
            self._store(_followed(pointer), others | told | (given if names.links_nodes(name) else foreign))
        return value | told | foreign | (_followed(everything) if "_Rb_tree" in name else _followed(given))

    def _changed(self) -> Sequence[Value]:
        """The arguments that it may write through. The types are matched from the end, as an object may come first."""
        if names.only_reads(self._name):
            return []
        left, found = list(self._arguments), []
        for type_text in reversed(parameters_of(self._readable) if "(" in self._readable else ()):
            if not (left and _takes_one_place(type_text)):
                break
            argument = left.pop()
            found += [argument] if re.search(r"(?<! const)(?<!&)(?:\*|&&?)$", type_text) else []
        return [*found, *(left[:-1] if self._readable.endswith(" const") and len(left) < 3 else left)]

    def _note(self, events: Iterable[Event], chosen_by: Value = NOTHING) -> None:
        for each in events:
            self._note_one(each, chosen_by)


def has_effect(name: str) -> bool:
    known = (names.is_idle, names.allocates, names.only_reads, names.is_standard, names.only_asks, _ATOMIC)
    return not any(each(name) for each in known)
