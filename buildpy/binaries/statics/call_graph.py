"""Finds what each function of an object does with its kernels. The object was compiled without inlining."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from functools import cache, cached_property
from itertools import takewhile
from typing import NamedTuple

from buildpy.binaries import device_code, elf
from buildpy.binaries.demangle import all_readable, base_name, parameters_of, words_of
from buildpy.binaries.kernel_users import KernelUsers
from buildpy.binaries.references import WHOLE, Part, closure
from buildpy.binaries.statics.library_names import is_bookkeeping, is_data_of_library, is_of_library, launches, sets_up
from buildpy.gpu.arch import Arch

GUARD = "_ZGV"  # how the name starts of the flag that a variable is initialized
_is_standard = re.compile(r"_ZZ?N?K?(St|9__gnu_cxx)").match
_is_lambda = re.compile(r"_ZZ.*(Ul|\$_\d)").match
_runs_at_start = re.compile(r"_GLOBAL__|__cxx_global_var|_Z\d+__static_initialization|__tls_init").match
_is_of_compiler = re.compile(r"__|\$|_ZT|_ZZ.*__func__|_ZZ.*__PRETTY").match  # in device code
_REPLACED = ("printf", "fprintf")  # a compiler may call others in their place
_UNKNOWN = "?"
_GLOBAL_MEMORY = (".nv.global", ".nv.global.init", ".data", ".bss")


def named_in_source(readable: str) -> tuple[str, ...]:
    """The words of a name. What lies in a lambda stands in the text of the function around it."""
    return tuple(words_of(re.sub(r"\}::operator\(\)", "}", re.sub(r"\$_\d+", "{}", readable))))


@cache
def _signature(readable: str) -> tuple[str, frozenset[int]]:
    """A function's name, and the places of its references that are not const."""
    types = parameters_of(readable)
    return base_name(readable), frozenset(at for at, it in enumerate(types) if re.search(r"(?<! const)(?<!&)&$", it))


class Reach(NamedTuple):
    """The names of what one function leads to."""

    holding: frozenset[str]  # the functions that lead to one variable
    kernels: frozenset[str]  # with the device variables
    binding: frozenset[str]  # those, and the functions that take hold of one or set one up
    pointed: frozenset[str]  # the launchers whose addresses are taken
    choosing: frozenset[str]  # the functions that take them
    launching: frozenset[str]
    filling: frozenset[str]  # the same and the kernels, if there is a device variable that they may write
    named: frozenset[str]  # all functions
    # Those whose text is not the project's, or not in this source; each with the places of the arguments it may change.
    foreign: frozenset[tuple[str, frozenset[int]]]
    outside: frozenset[str]  # the foreign ones that are not the standard library's
    variables: frozenset[str]  # those that have symbols
    uses: frozenset[tuple[str, str]]  # each name, with a function whose text must lead to it
    has_operators: bool  # of the project's, which may change their object

    @property
    def on_the_ways(self) -> frozenset[str]:
        """All between the function and the variable, or a kernel."""
        return self.holding | self.binding | self.choosing | self.pointed | self.filling


class CallGraph:
    def __init__(self, data: bytes, registration: str, archs: Sequence[Arch]) -> None:
        self.users = users = KernelUsers(elf.Elf(data), registration)
        self.data, self._archs, file, references = data, archs, users.file, users.references
        self._name_of = {
            references.part_at(each.section, each.value): file.name_at(each.name)
            for each in file.symbols
            if each.section > 0 and each.size
        }
        self._readable = dict(zip(self._name_of, all_readable(list(self._name_of.values())), strict=True))
        self._word, self._names_in = cache(self._word_of), cache(self._names_of)
        self._holding = cache(lambda variable: self._callers({variable}))
        self._skipped = closure(users.registered, self._used_by)  # the stubs, which launch a kernel
        self._skipped |= {part for part, name in self._name_of.items() if is_of_library(name)}
        self._outside = {number: file.name_at(file.symbols[number].name) for number in references.callers}
        self._called = defaultdict[Part, set[str]](set)  # outside the object, by readable names
        for parts, name in zip(references.callers.values(), all_readable(list(self._outside.values())), strict=True):
            for part in parts:
                self._called[part].add(name)
        self.setting_up, self.launching = self._callers_of(sets_up), self._callers_of(launches)
        # The functions that take the address of a kernel or device variable, with their callers.
        self.handlers = self._callers(self._takers(users.registered))
        # The same for the address of a function that leads to one, and that each object has its own of.
        launchers = {part for part in users.leading - self._skipped if part[1] == WHOLE or not users.named[part]}
        self.pointing = self._callers(self._takers(launchers))
        self.pointed = launchers & {each for part in self.pointing for each in references.addresses.get(part, ())}

    def meeting(self, variable: Part, may_fill: Callable[[], bool]) -> list[Part]:
        """The functions in which the ways to a variable and to a kernel part. Only they can tie the two."""
        holding, busy = self._holding(variable), self.handlers | self.setting_up | self.pointing
        busy |= self.launching if holding & self.launching and may_fill() else set()
        ends = holding | busy | self.pointed | self.users.registered

        def is_fork(part: Part) -> bool:
            onward = self._used_by(part) & ends - {part}
            is_busy = any(sets_up(name) or launches(name) for name in self._called[part])
            return len(onward) > 1 or not onward.isdisjoint((variable, *self.users.users_of[variable])) or is_busy

        found = (part for part in holding & busy - {variable} if part in self._name_of)
        found = (it for it in found if not (_is_standard(self._name_of[it]) or _runs_at_start(self._name_of[it])))
        return sorted(filter(is_fork, found))

    def reach(self, function: Part, variable: Part, *, may_fill: bool) -> Reach:
        reached = self.reached({function})
        code = {part for part in reached if not self.users.is_writable(part)}
        outside = {name for part in reached - self._skipped for name in self._called[part]}
        of_library = {it for it in code if _is_standard(name := self._name_of.get(it, "")) or is_of_library(name)}
        foreign = dict.fromkeys(_REPLACED, frozenset[int]())
        for name, changed in map(_signature, outside.union(map(self._readable.__getitem__, of_library))):
            foreign[name] = foreign.get(name, frozenset()) | changed
        own = self.words(code - of_library)
        kernels = self.words(reached & self.users.registered)
        launching = self.words(code & self.launching)
        operators = (self._readable[it] for it in code - self._skipped if self.words([it]) & {"operator", "bool"})
        return Reach(
            holding=self.words(code & self._holding(variable)),
            kernels=kernels,
            binding=kernels.union(self.words(code & (self.handlers | self.setting_up)), filter(sets_up, outside)),
            pointed=self.words(code & self.pointed),
            choosing=self.words(code & self.pointing),
            launching=launching,
            filling=launching | kernels if may_fill else frozenset(),
            named=own.union(foreign),
            foreign=frozenset(each for each in foreign.items() if each[0] not in own),
            outside=frozenset(base_name(each) for each in outside if not each.startswith(("std::", "operator"))),
            variables=self.words(reached - code),
            uses=frozenset(
                (name, self.written_in(part)) for part in code - self._skipped for name in self._names_in(part)
            ),
            has_operators=any(re.search(r"::operator(?: bool|!|\(\))\(\)$", each) for each in operators),
        )

    def _names_of(self, function: Part) -> frozenset[str]:
        """What its text leads to directly, or by way of the standard library."""
        if _is_standard(self._name_of.get(function, "")):
            return frozenset()
        found = closure(
            self._used_by(function), lambda it: () if self._word(it) or it in self._skipped else self._used_by(it)
        )
        return self.words(found).union(self._called[function])

    def is_made_from_a_kernel(self, variable: Part, guard: Part) -> bool:
        """Whether the code that gives a global its first value takes hold of a kernel, or sets one up.

        One function may do that for many. A variable's share runs from its guard to the call after its last mention.
        """
        busy = self.kernels | self.handlers | self.setting_up | self.pointing | self.pointed
        for function in (it for it in self.users.users_of[guard] if _runs_at_start(self._name_of.get(it, ""))):
            used = self._used_in_order(function)
            own = [at for at, part in enumerate(used) if part in (variable, guard)]
            following = takewhile(lambda it: not self._name_of.get(it, "").startswith(GUARD), used[own[-1] + 1 :])
            call = next((part for part in following if not self.users.is_writable(part)), None)
            if call in busy or not busy.isdisjoint(used[own[0] : own[-1]]):
                return True
        return False

    def _used_in_order(self, function: Part) -> list[Part]:
        file, references = self.users.file, self.users.references
        found = (
            (offset, file.symbols[number])
            for table in references.tables
            for offset, _, number, _ in (
                file.relocations(table) if references.part_at(file.sections[table].info, 0) == function else ()
            )
        )
        return [references.part_at(each.section, each.value) for _, each in sorted(found)]

    def copied_with(self, function: Part) -> set[str]:
        """The symbols of the kernels that it leads to; and its own, if other objects may have it."""
        parts = self.reached({function}) & self.users.registered | set(filter(self.is_inline, [function]))
        return {self._name_of[part] for part in parts if part in self._name_of}

    def is_inline(self, function: Part) -> bool:
        """Whether other objects may define it too."""
        return function[1] == WHOLE

    def reached(self, users: Set[Part]) -> set[Part]:
        return closure(users, lambda part: () if part in self._skipped else self._used_by(part))

    def words(self, parts: Iterable[Part]) -> frozenset[str]:
        """The names by which a source refers to them. It has none for a lambda, or the standard library's insides."""
        return frozenset(filter(None, map(self._word, parts)))

    def _word_of(self, part: Part) -> str:
        name = self._name_of.get(part, "")
        is_named = part in self.users.registered or not (_is_standard(name) or _is_lambda(name))
        word = base_name(self._readable.get(part, "")).removeprefix("__device_stub__") if is_named else ""
        return "" if is_bookkeeping(word) else word

    def written_in(self, function: Part) -> str:
        """The name of the function whose text holds this one's."""
        return "".join(named_in_source(self._readable.get(function, ""))[-1:])

    @cached_property
    def kernels(self) -> set[Part]:
        """A kernel's handle may be data, but then it points to code."""
        found = {part for part in self.users.registered if not self.users.is_writable(part) or self._used_by(part)}
        return {part for part in found if not is_bookkeeping(base_name(self._readable.get(part, "")))}

    @cached_property
    def device_variables(self) -> set[str]:
        """The names of those that the program has declared. Only machine code shows one that the host never names."""
        parts = filter(self.users.is_writable, self.users.registered - self.kernels)
        names = [self._name_of.get(part, "") for part in parts]
        images = [elf.Elf(image) for _, image in device_code.machine_code(self.data, self._archs)]
        for file in images:
            sections = set(map(file.section_numbers().get, _GLOBAL_MEMORY))
            found = (
                file.name_at(each.name)
                for each in file.symbols
                if each.section in sections and each.binding == elf.LOCAL and each.type == elf.OBJECT
            )
            names += (name.partition(".")[0] for name in found if not _is_of_compiler(name))
        own = [name for name in names if not is_data_of_library(name) and not is_of_library(name)]
        words = {word for word in map(base_name, all_readable(own)) if word and not is_bookkeeping(word)}
        return words if images else {*words, _UNKNOWN}

    def _used_by(self, part: Part) -> set[Part]:
        return self.users.references.uses.get(part, set())

    def _takers(self, parts: set[Part]) -> set[Part]:
        """Vtables are judged elsewhere. A table for unwinding has no name, and nothing uses it."""
        addresses = self.users.references.addresses.items()
        found = (part for part, taken in addresses if not parts.isdisjoint(taken - {part}))
        used = (part for part in found if part in self._name_of or self.users.users_of.get(part))
        return {part for part in used if not self._name_of.get(part, "").startswith("_ZTV")}

    def _callers(self, parts: set[Part]) -> set[Part]:
        return closure(parts - self._skipped, lambda part: set(self.users.users_of.get(part, ())) - self._skipped)

    def _callers_of(self, fits: Callable[[str], object]) -> set[Part]:
        callers = self.users.references.callers
        found = (callers[number] for number, name in self._outside.items() if fits(name))
        return self._callers(set[Part]().union(*found))
