"""Finds what each function of an object does with its kernels. The object was compiled without inlining."""

import re
from collections.abc import Callable, Iterable, Sequence, Set
from functools import cached_property

from buildpy.binaries import device_code, elf
from buildpy.binaries.demangle import all_readable, base_name, words_of
from buildpy.binaries.kernel_users import KernelUsers
from buildpy.binaries.references import WHOLE, Part, closure
from buildpy.gpu.arch import Arch

LAUNCH = r"[a-z]{2,4}(?:Ext)?Launch"  # this and the next are of the runtime's functions
sets_up = re.compile(r"[a-z]{2,4}(Func|Occupancy|Kernel|Graph|\w*Symbol)").match
# These libraries see to the set-up of their own kernels.
is_of_library = re.compile(r"_ZZ?NK?(6thrust|3cub|7rocprim|4cuda)").match
_is_data_of_library = re.compile(r"_ZN(\d+_INTERNAL_\w+)?(6thrust|4cuda|3cub)").search
# What the code that registers kernels keeps for itself.
_is_bookkeeping = re.compile(r"__(cuda|hip_|_*nv_|fatDeviceText$|ref$)").match
# A source does not call these by name: the standard library's insides, and lambdas.
_is_unnamed = re.compile(r"_ZZ?N?K?(St|9__gnu_cxx)|_ZZ.*Ul|_ZZ.*\$_\d|$").match
_is_of_compiler = re.compile(r"__|\$|_ZT|_ZZ.*__func__|_ZZ.*__PRETTY").match  # in device code
_UNKNOWN = "?"
_GLOBAL_MEMORY = (".nv.global", ".nv.global.init", ".data", ".bss")


def named_in_source(readable: str) -> tuple[str, ...]:
    """The words of a name. What lies in a lambda stands in the text of the function around it."""
    return tuple(words_of(re.sub(r"\}::operator\(\)", "}", re.sub(r"\$_\d+", "{}", readable))))


class KernelTies:
    def __init__(self, data: bytes, registration: str, archs: Sequence[Arch]) -> None:
        self.users = users = KernelUsers(elf.Elf(data), registration)
        self._data, self._archs, file, references = data, archs, users.file, users.references
        self._name_of = {
            references.part_at(each.section, each.value): file.name_at(each.name)
            for each in file.symbols
            if each.section > 0 and each.size
        }
        self._readable = dict(zip(self._name_of, all_readable(list(self._name_of.values())), strict=True))
        self._skipped = closure(users.registered, self._used_by)  # the stubs, which launch a kernel
        self._skipped |= {part for part, name in self._name_of.items() if is_of_library(name)}
        self.setting_up, self.launching = self._callers_of(sets_up), self._callers_of(re.compile(LAUNCH).match)
        # The functions that take the address of a kernel or device variable, with their callers; and who may get it.
        self.handlers = self._callers(self._takers(users.registered))
        self.receivers = self.setting_up | self._given_functions_by(self.handlers)
        # The same for the address of a function that leads to one, and that each object has its own of.
        launchers = {part for part in users.leading - self._skipped if part[1] == WHOLE or not users.named[part]}
        self.pointing = self._callers(self._takers(launchers))
        self.pointed = launchers & {each for part in self.pointing for each in references.addresses.get(part, ())}
        self.given_launchers = self._given_functions_by(self.pointing)

    def is_inline(self, function: Part) -> bool:
        """Whether other objects may define it too. An optimizer's local clone of such a function counts."""
        return function[1] == WHOLE or "." in self._name_of.get(function, "")

    def reached(self, users: Set[Part]) -> set[Part]:
        return closure(users, lambda part: () if part in self._skipped else self._used_by(part))

    def named_by(self, users: Set[Part]) -> set[Part]:
        """What the text of some functions must name, unless an alias, a template's argument or an operator hides it."""

        def is_unnamed(part: Part) -> bool:
            return part not in self._skipped and bool(_is_unnamed(self._name_of.get(part, "")))

        found = closure(users, lambda part: self._used_by(part) if part in users or is_unnamed(part) else ())
        return {part for part in found - users if not is_unnamed(part)}

    def words(self, parts: Iterable[Part]) -> set[str]:
        """The names by which a source refers to them."""
        named = (
            part for part in parts if part in self.users.registered or not _is_unnamed(self._name_of.get(part, ""))
        )
        return {base_name(self._readable.get(part, "")).removeprefix("__device_stub__") for part in named} - {""}

    def written_in(self, function: Part) -> str:
        """The name of the function whose text holds this one's."""
        return "".join(named_in_source(self._readable.get(function, ""))[-1:])

    def variables_of(self, users: Set[Part]) -> set[str]:
        """The names of the host's variables that some functions may write, with all that other objects define."""
        file, callers = self.users.file, self.users.references.callers
        functions = {*users, *(part for part in self.reached(users) if _is_unnamed(self._name_of.get(part, "")))}
        names = [file.name_at(file.symbols[number].name) for number, parts in callers.items() if parts & functions]
        used = {part for each in functions for part in self._used_by(each)} - self.users.registered
        shared = (part for part in used if self.users.is_writable(part) and self.users.named[part])
        return {*map(base_name, all_readable(names)), *(base_name(self._readable.get(part, "")) for part in shared)}

    @cached_property
    def kernels(self) -> set[Part]:
        """A kernel's handle may be data, but then it points to code."""
        found = {part for part in self.users.registered if not self.users.is_writable(part) or self._used_by(part)}
        return {part for part in found if not _is_bookkeeping(base_name(self._readable.get(part, "")))}

    @cached_property
    def device_variables(self) -> set[str]:
        """The names of those that the program has declared. Only machine code shows one that the host never names."""
        parts = filter(self.users.is_writable, self.users.registered - self.kernels)
        names = [self._name_of.get(part, "") for part in parts]
        images = [elf.Elf(image) for _, image in device_code.machine_code(self._data, self._archs)]
        for file in images:
            sections = set(map(file.section_numbers().get, _GLOBAL_MEMORY))
            found = (
                file.name_at(each.name)
                for each in file.symbols
                if each.section in sections and each.binding == elf.LOCAL and each.type == elf.OBJECT
            )
            names += (name.partition(".")[0] for name in found if not _is_of_compiler(name))
        own = [name for name in names if not _is_data_of_library(name) and not is_of_library(name)]
        words = {word for word in map(base_name, all_readable(own)) if word and not _is_bookkeeping(word)}
        return words if images else {*words, _UNKNOWN}

    def _used_by(self, part: Part) -> set[Part]:
        return self.users.references.uses.get(part, set())

    def _takers(self, parts: set[Part]) -> set[Part]:
        """Vtables are judged elsewhere. A table for unwinding has no name, and nothing uses it."""
        addresses = self.users.references.addresses.items()
        found = (part for part, taken in addresses if not parts.isdisjoint(taken - {part}))
        used = (part for part in found if part in self._name_of or self.users.users_of.get(part))
        return {part for part in used if not self._name_of.get(part, "").startswith("_ZTV")}

    def _given_functions_by(self, callers: set[Part]) -> set[Part]:
        called = self.reached(callers) - self._skipped
        return {part for part in called if re.search(r"\([*&]\)\(", self._readable.get(part, ""))}

    def _callers(self, parts: set[Part]) -> set[Part]:
        return closure(parts - self._skipped, lambda part: set(self.users.users_of.get(part, ())) - self._skipped)

    def _callers_of(self, fits: Callable[[str], object]) -> set[Part]:
        file, callers = self.users.file, self.users.references.callers
        found = (parts for number, parts in callers.items() if fits(file.name_at(file.symbols[number].name)))
        return self._callers(set[Part]().union(*found))
