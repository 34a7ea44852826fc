"""What an object that was compiled without inlining says of its symbols."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache, cached_property
from typing import NamedTuple

from buildpy.binaries import elf
from buildpy.binaries.demangle import all_readable, base_name, parameters_of, words_of
from buildpy.binaries.kernel_users import KernelUsers
from buildpy.binaries.references import WHOLE, Part, closure
from buildpy.binaries.statics.library_names import (
    does_work,
    ends_capture,
    is_bookkeeping,
    is_data_of_library,
    is_of_device,
    is_of_library,
    is_taken_whole,
    only_logs,
    sets_up,
    takes_kernel,
)
from buildpy.binaries.statics.marks import Area, Kind
from buildpy.gpu.arch import Arch

_GUARD = "_ZGV"  # how the name starts of the flag that a variable is initialized
_is_of_compiler = re.compile(r"__|\$|_ZT|_ZZ.*__func__|_ZZ.*__PRETTY").match  # in device code
_is_scalar = re.compile(r"(?:(?:const|(?:un)?signed|bool|char|short|int|long|float|double) ?)*").fullmatch
_MANY_CALLS = 200
_GLOBAL_MEMORY = (".nv.global", ".nv.global.init", ".data", ".bss")


def guarded_by(symbol: str) -> str:
    """The variable's symbol for that of its guard. A global's is its plain name."""
    found = re.fullmatch(rf"{_GUARD}(\d+)(\w+)", symbol)
    return found[2] if found and int(found[1]) == len(found[2]) else symbol.replace(_GUARD, "_Z", 1)


def sets_a_kernel_up(users: KernelUsers) -> bool:
    return any(map(takes_kernel, users.file.needed()))


def shared_variables(users: KernelUsers) -> dict[str, Part | None]:
    """The variables that other objects may use too, and that code on the way to a kernel can reach.

    Those that only one source defines count in an object that sets a kernel up, and have no part in the others.
    """
    file, references = users.file, users.references
    used = users.reached_from(users.leading)
    has_set_up = sets_a_kernel_up(users)
    parts = (it for it in used - users.registered if users.is_writable(it) and (has_set_up or it[1] == WHOLE))
    numbers = (it for it, callers in references.callers.items() if has_set_up and not callers.isdisjoint(used))
    imported = (file.name_at(file.symbols[each].name) for each in numbers if each not in references.called)
    return {name: part for part in parts for name in users.names([part])} | dict.fromkeys(imported)


def all_variables(users: KernelUsers) -> set[str]:
    file, references = users.file, users.references
    own = (it for it in file.symbols if it.section > 0 and users.is_writable(references.part_at(it.section, it.value)))
    imported = (file.symbols[each] for each in references.callers.keys() - references.called)
    return {file.name_at(each.name) for each in (*own, *imported)}


class Reach(NamedTuple):
    """Of the functions that one leads to."""

    naming: list[str]  # those that name a shared variable
    imported: list[str]


class Symbols:
    def __init__(
        self,
        data: bytes,
        registration: str,
        images: Callable[[], Iterable[tuple[Arch, bytes]]],
        is_judged: Callable[[str], object],
        shared: Callable[[KernelUsers], Collection[str]] = shared_variables,
    ) -> None:
        """`images` gives the source's machine code for the GPU, which this object lacks."""
        self.users = users = KernelUsers(elf.Elf(data), registration)
        self._images, self._is_judged, file = images, is_judged, users.file
        defined = {file.name_at(it.name): it for it in file.symbols if it.section > 0 and it.size}
        self.defined, self.needed = defined, file.needed()
        self.part_of = {name: users.references.part_at(it.section, it.value) for name, it in defined.items()}
        self._names_in = defaultdict[Part, list[str]](list)
        self._aliases = defaultdict[tuple[int, int], list[str]](list)
        for name, each in defined.items():
            self._names_in[self.part_of[name]].append(name)
            self._aliases[each.section, each.value].append(name)
        names = [*defined, *self.needed]
        self.readable = dict(zip(names, all_readable(names), strict=True))
        registered = {part for part in users.registered if not any(map(self._is_bookkeeping, self._names_in[part]))}
        self._kernels = {name: name for name in self.names(registered) if self.part_of[name] in registered}
        # A kernel's handle may be data, which points to the function that launches it.
        handles = [name for name in self._kernels if defined[name].type != elf.FUNCTION]
        self._kernels |= {stub: name for name in handles for stub in self.held_by(name)}
        self.handles, self.device_variables = set(handles), {name for name in handles if not self.held_by(name)}
        self.stubs = closure(users.registered, self._used_by)
        self._callers = {file.name_at(file.symbols[at].name): it for at, it in users.references.callers.items()}
        self.shared = shared(users)
        self._setting_up = self._leading_to(sets_up)
        self.sets_any_up = bool(self._setting_up)  # by a call of the runtime
        self._counts: dict[Part, int] = {}
        self.area, self.kernels_behind, self.reach = cache(self._area), cache(self._kernels_behind), cache(self._reach)

    def __contains__(self, name: object) -> bool:
        return name in self.readable

    def _is_bookkeeping(self, name: str) -> bool:
        return bool(is_bookkeeping(name) or is_bookkeeping(base_name(self.readable[name])))

    def _area(self, name: str) -> Area:
        if name in self._kernels:
            return Area(Kind.KERNEL, self._kernels[name])
        if name in self.shared and self._is_judged(name):
            return Area(Kind.SHARED, name, guarded_by(name))
        if name not in self.defined:
            return Area(Kind.IMPORTED, name)
        return Area(Kind.FUNCTION if self.defined[name].type == elf.FUNCTION else Kind.GLOBAL, name)

    def is_writable(self, name: str) -> bool:
        return self.users.is_writable(self.part_of[name])

    def is_fixed(self, area: Area) -> bool:
        if area.kind is Kind.KERNEL:
            return area.name not in self.device_variables
        return area.kind is Kind.FUNCTION or (area.kind is Kind.GLOBAL and not self.is_writable(area.name))

    def has_guard(self, variable: str) -> bool:
        return variable in self._guarded

    @cached_property
    def _guarded(self) -> set[str]:
        return set(map(guarded_by, self.guards))

    @cached_property
    def guards(self) -> list[str]:
        return [name for name in self.defined if name.startswith(_GUARD)]

    def is_private(self, name: str) -> bool:
        """Whether it is a function's static, or this source's alone."""
        return guarded_by(name).startswith("_ZZ") or (name in self.defined and self.defined[name].binding == elf.LOCAL)

    def aliases(self, name: str) -> list[str]:
        found = self.defined.get(name)
        return [name, *(self._aliases[found.section, found.value] if found else ())]

    def names(self, parts: Iterable[Part]) -> list[str]:
        return [name for part in sorted(parts) for name in self._names_in.get(part, ())]

    def _used_by(self, part: Part) -> set[Part]:
        return self.users.references.uses.get(part, set())

    def held_by(self, name: str) -> list[str]:
        """The symbols whose addresses a variable starts out with. For a function, those in its unnamed constants."""
        used = self._used_by(self.part_of[name]) if name in self.part_of else set()
        if name in self.defined and self.defined[name].type == elf.FUNCTION:
            used = {each for each in used if not self._names_in.get(each)}
        return self.names(closure(used, lambda part: () if self._names_in.get(part) else self._used_by(part)))

    def must_name(self, function: str) -> list[list[str]]:
        """The names of each shared variable and inline launcher that a function's machine code refers to."""
        part = self.part_of.get(function)
        if not part or any(each not in self.aliases(function) for each in self._names_in[part]):  # as destructors are
            return []
        used = [self._names_in[each] for each in self._used_by(part) - {part} if each[1] == WHOLE]
        return [it for it in used if any(self.area(each).variable or self.is_launcher(each) for each in it)]

    def functions_naming(self, variable: str) -> set[str]:
        return set(self.names(self.users.users_of[self.part_of[variable]])) if variable in self.part_of else set()

    def leads_to_a_kernel(self, name: str) -> bool:
        return self.part_of.get(name) in self.users.leading

    def is_logging(self, function: str) -> bool:
        words = words_of(self.readable.get(function, ""))
        return not self.leads_to_a_kernel(function) and any(map(only_logs, words)) and not does_work(words[-1])

    def is_about_the_device(self, variable: str) -> bool:
        return any(map(is_of_device, words_of(self.readable.get(variable, ""))))

    def is_launcher(self, name: str) -> bool:
        """Whether it leads to a kernel, and each object has its own of it."""
        return self.part_of[name] in self._launchers

    @cached_property
    def _launchers(self) -> set[Part]:
        return self.users.launchers()

    def launchers_of(self, kernel: str) -> list[str]:
        """Itself, and the inline and template functions that lead to it."""
        parts = closure({self.part_of[kernel]}, self.users.users_of.__getitem__) if kernel in self.part_of else set()
        return [kernel, *(it for it in self.users.names(parts & self.users.functions) if it != kernel)] if parts else []

    def _kernels_behind(self, name: str) -> set[str]:
        reached = closure({self.part_of[name]}, lambda part: () if part in self.stubs else self._used_by(part))
        return {self._kernels[each] for each in self.names(reached) if each in self._kernels}

    def is_large(self, function: str) -> bool:
        """Whether it has no kernel, and leads to very many calls. A large function below it counts as one call."""
        part = self.part_of.get(function)
        return part is not None and not self._has_kernel(part) and self._calls(part) > _MANY_CALLS

    def _has_kernel(self, part: Part) -> bool:
        return part in self.users.leading or part in self._capturing

    @cached_property
    def _capturing(self) -> set[Part]:
        return self._leading_to(ends_capture)

    def may_set_up(self, function: str) -> bool:
        return self.part_of.get(function) in self._setting_up

    def _leading_to(self, is_wanted: Callable[[str], object]) -> set[Part]:
        """The parts that lead to some imported functions."""
        found = (part for name, parts in self._callers.items() if is_wanted(name) for part in parts)
        return closure(set(found), self.users.users_of.__getitem__)

    def _calls(self, part: Part) -> int:
        if part not in self._counts:
            self._counts[part] = 1  # it may call itself
            below = (self._calls(each) for each in sorted(self._used_by(part)) if not self._is_whole(each))
            self._counts[part] += sum(each if each <= _MANY_CALLS else 1 for each in below)
        return self._counts[part]

    def _is_whole(self, part: Part) -> bool:
        return any(map(is_taken_whole, self._names_in.get(part, ())))

    def _reach(self, function: str) -> Reach:
        parts = closure({self.part_of[function]}, self._used_by) if function in self.part_of else set()
        shared = {part for part in parts if any(self.area(name).variable for name in self._names_in.get(part, ()))}
        imported = [name for name, callers in self._callers.items() if not parts.isdisjoint(callers)]
        users = {part for name in imported if self.area(name).variable for part in self._callers[name]}
        naming = self.names(part for part in parts if part in users or not shared.isdisjoint(self._used_by(part)))
        return Reach([each for each in naming if self.area(each).kind is Kind.FUNCTION], imported)

    def entries(self) -> list[str]:
        """The functions that lead to a kernel. Those that other objects call, or that none here does, come first."""
        users = self.users
        leading = closure(users.registered, users.users_of.__getitem__) - self.stubs
        found = (it for it in self.names(leading) if self.defined[it].type == elf.FUNCTION)
        own = [it for it in found if not (is_of_library(it) or self._is_bookkeeping(it))]
        depth = cache(lambda part: len(closure({part}, users.users_of.__getitem__)))
        return sorted(own, key=lambda name: 0 if self.is_ordinary(name) else depth(self.part_of[name]))

    def is_ordinary(self, function: str) -> bool:
        return function in self.defined and self.defined[function].binding not in (elf.LOCAL, elf.WEAK)

    def is_inline(self, function: str) -> bool:
        return function in self.defined and self.defined[function].binding == elf.WEAK

    def may_bind(self) -> bool:
        """Whether any code does more with a kernel than to launch it by its name."""
        users, references = self.users, self.users.references
        launchers = self._launchers | users.registered
        takers = (part for part, taken in references.addresses.items() if not launchers.isdisjoint(taken - {part}))
        named = self.names(part for part in takers if part not in self.stubs)
        is_taken = any(not (self._is_bookkeeping(each) or is_of_library(each)) for each in named)
        return is_taken or any(map(ends_capture, self.needed)) or self.has_device_state

    def takes_only_numbers(self, kernel: str) -> bool:
        return "(" in self.readable.get(kernel, "") and all(map(_is_scalar, parameters_of(self.readable[kernel])))

    @cached_property
    def has_device_state(self) -> bool:
        """Whether a kernel can write a variable that this object has its own of. Only machine code shows them all."""
        names: list[str] = []
        images = [elf.Elf(image) for _, image in self._images()]
        for file in images:
            sections = set(map(file.section_numbers().get, _GLOBAL_MEMORY))
            found = (each for each in file.symbols if each.section in sections and each.type == elf.OBJECT)
            names += (file.name_at(each.name).partition(".")[0] for each in found)
        on_host = {base_name(self.readable[it]): it for it in self.device_variables}
        own = [it for it in names if not (_is_of_compiler(it) or is_data_of_library(it) or is_of_library(it))]
        is_any = any(it not in on_host or self.is_writable(on_host[it]) for it in map(base_name, all_readable(own)))
        return is_any or not images
