"""Decides which static variables belong with an object's own kernels.

`static bool once` around the set-up of a kernel, or a stored pointer to one, must be copied with that kernel. The
static of a singleton must stay one for the program. Inlining mixes both into one function, so they are told apart in a
second object, compiled without it. A variable that may be either is reported, and a link that needs both is refused.
"""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Protocol

from buildpy.binaries import elf
from buildpy.binaries.demangle import readable
from buildpy.binaries.kernel_users import KernelUsers
from buildpy.binaries.references import WHOLE, Part

_LOCAL, _GUARD = "_ZZ", "_ZGV"  # how the names start of a function's static, and of the flag that it is initialized
# Not a program's own variables: the compiler's, the standard library's, torch's, and Thrust's, which name the archs.
_is_foreign = re.compile(r"_ZT|DW\.ref|_Z(GV)?Z*NK?(St|3c10|2at|5torch|8pybind11)|.*_SM_[0-9]").match
# These libraries see to the set-up of their own kernels.
_is_of_library = re.compile(r"_ZZ?NK?(6thrust|3cub|7rocprim|4cuda)").match
_sets_up = re.compile(r"[a-z]{2,4}(Func|Occupancy|Kernel|Graph|\w*Symbol)").match  # of the runtime's functions
_launches = re.compile(r"[a-z]{2,4}(Ext)?Launch").match


class Source(Protocol):
    """Other views of an object's source. Each costs a run of the compiler."""

    def without_inlining(self) -> bytes: ...
    def preprocessed(self) -> str: ...


def copied_and_unclear(users: KernelUsers, source: Source) -> tuple[set[Part], set[Part]]:
    """The variables to copy with the kernels, and those that can be neither copied nor shared."""
    doubtful = {name: part for part in _variables(users) for name in users.names([part]) if not _is_foreign(name)}
    if not doubtful:
        return set(), set()
    judge = _Judge(KernelUsers(elf.Elf(source.without_inlining()), users.registration), source)
    named = [(name.replace(_GUARD, "_Z", 1), part) for name, part in doubtful.items()]
    copied = {part for name, part in named if name in judge.own}
    return copied, {part for name, part in named if name in judge.unclear} - copied


def _variables(users: KernelUsers) -> set[Part]:
    """The variables that other objects may define too, and that code on the way to a kernel can reach."""
    used = _closure(users.leading, lambda part: users.references.uses.get(part, ()))
    return {part for part in used - users.registered if part[1] == WHOLE and users.is_writable(part)}


class _Judge:
    def __init__(self, users: KernelUsers, source: Source) -> None:
        self._users, self._source = users, source
        file, references = users.file, users.references
        self._name_of = {
            references.part_at(each.section, each.value): file.name_at(each.name)
            for each in file.symbols
            if each.section > 0 and each.size
        }
        self._functions = {_plain(file.name_at(each.name)) for each in file.symbols if each.type == elf.FUNCTION}
        self._skipped = _closure(users.registered, self._used_by)  # the stubs, which launch a kernel
        self._skipped |= {part for part, name in self._name_of.items() if _is_of_library(name)}
        takers = {part for part, taken in references.addresses.items() if not taken.isdisjoint(users.registered)}
        # The functions that take the address of a kernel or device variable; their callers; and what they call.
        self._handlers = self._callers(takers)
        self._setting_up, self._launching = self._callers_of(_sets_up), self._callers_of(_launches)
        called = _closure(takers - self._skipped, lambda part: self._used_by(part) - self._skipped)
        self._receivers = {
            part for part in called if part in self._setting_up or "PFv" in self._name_of.get(part, "")
        }  # PFv stands for a pointer to a function that returns nothing
        self._has_device_variables = any(map(users.is_writable, users.registered - self._of_libraries()))
        self.own, self.unclear = set[str](), set[str]()
        sizes = {
            file.name_at(each.name): each.size for part in _variables(users) for each in users.named[part].values()
        }
        for part in _variables(users):
            for name in users.names([part]):
                if not name.startswith(_GUARD) and not _is_foreign(name):
                    self._judge(name, set(users.users_of[part]), sizes[name], _GUARD + name.removeprefix("_Z") in sizes)

    def _judge(self, name: str, users: set[Part], size: int, is_guarded: bool) -> None:
        is_handled, is_received = not users.isdisjoint(self._handlers), not users.isdisjoint(self._receivers)
        if not name.startswith(_LOCAL):
            self.unclear |= {name} if (is_handled or is_received) and "<" in readable(name) else set()
            return
        # A kernel that is launched only once may fill a device variable, which each object has its own of.
        may_fill = (
            self._has_device_variables and (size == 1 or is_guarded) and not users.isdisjoint(self._users.leading)
        )
        if not (is_handled or is_received or may_fill):
            callers = {caller for user in users for caller in self._users.users_of[user]}
            is_flag = size <= 8 and not is_guarded  # behind a function that returns it, with one for each type
            self.unclear |= {name} if is_flag and callers & self._handlers and "<" in readable(name) else set()
            return
        use = _Use(self._text, readable(name).rpartition("::")[2].partition("[")[0])
        is_object = use.is_object or (size > 8 and not use.is_array) or (is_guarded and size > 1 and not use.has_value)
        only_launches = users.isdisjoint(self._setting_up) and not users.isdisjoint(self._launching)
        # A helper that is given many kernels keeps them apart in a table.
        if use.is_lock or (use.counts and only_launches) or (is_object and is_received and not is_handled):
            return
        # A function that is always inlined may be a singleton's.
        # And a flag may guard the program's own variables besides.
        others = self._users.names({part for user in users for part in self._used_by(user)} & _variables(self._users))
        guards_more = any(
            readable(it).rpartition("::")[2] in use.assigned for it in others if not it.startswith(("_ZZ", _GUARD))
        )
        is_clear = not (use.counts or is_object or guards_more or self._functions.isdisjoint(_possible_owners(name)))
        (self.own if is_clear else self.unclear).add(name)

    @cached_property
    def _text(self) -> str:
        return self._source.preprocessed()

    def _of_libraries(self) -> set[Part]:
        names = self._name_of.items()
        return {part for part, name in names if re.search(r"_ZN(\d+_INTERNAL_\w+)?(6thrust|4cuda|3cub)", name)}

    def _used_by(self, part: Part) -> set[Part]:
        return self._users.references.uses.get(part, set())

    def _callers(self, parts: set[Part]) -> set[Part]:
        return _closure(parts - self._skipped, lambda part: set(self._users.users_of.get(part, ())) - self._skipped)

    def _callers_of(self, fits: Callable[[str], object]) -> set[Part]:
        file, callers = self._users.file, self._users.references.callers
        found = (parts for number, parts in callers.items() if fits(file.name_at(file.symbols[number].name)))
        return self._callers(set[Part]().union(*found))


class _Use:
    """How the source declares and uses the statics of one name. An object file knows only their size."""

    def __init__(self, text: str, name: str) -> None:
        word = rf"(?<![\w.>]){re.escape(name)}\b"
        found = list(re.finditer(rf"\b(?:static|thread_local)\b([^;=(){{}}]*){word}\s*(.)", text))
        code = " ".join(_rest_of_block(text, each.start()) for each in found)
        self.is_lock = bool(found) and all("mutex" in each[1] for each in found)
        self.is_array = all(each[2] == "[" or "array" in each[1] for each in found)
        self.has_value = all(each[2] == "=" for each in found)
        steps = r"\+\+|--"
        self.counts = bool(re.search(rf"({steps})\s*{word}|{word}(\[[^]]*\])?\s*({steps}|[-+]=|\.fetch_[as])", code))
        has_members = rf"{word}(\.|->)(?!load|store|exchange|compare_|test|clear|at\b|fill)\w"
        self.is_object = bool(re.search(rf"\breturn\s*[&*]\s*{word}|{word}\s*=\s*new\b|{has_members}", code))
        self.assigned = set(re.findall(r"(?<![\w.>])(\w+)\s*=(?!=)", code))  # in the rest of its function


def _rest_of_block(text: str, start: int) -> str:
    depth = 0
    for brace in re.compile("[{}]").finditer(text, start):
        if (depth := depth + (1 if brace[0] == "{" else -1)) < 0:
            return text[start : brace.start()]
    return ""  # it is in no function


def _closure(start: set[Part], onward: Callable[[Part], Iterable[Part]]) -> set[Part]:
    found, new = set(start), start
    while new := {each for part in new for each in onward(part)} - found:
        found |= new
    return found


def _plain(name: str) -> str:
    """A function's name without the suffix of a clone. All forms of a constructor or destructor become one."""
    return re.sub(r"([CD])[0-5](?=[EI])", r"\1", name.partition(".")[0])


def _possible_owners(static: str) -> list[str]:
    """A static's name is _ZZ, the name of its function without _Z, an E and its own."""
    name = _plain(static)
    encodings = [name[len(_LOCAL) : found.start()] for found in re.finditer(r"E(?=[0-9])", name)]
    return [each for encoding in encodings for each in (f"_Z{encoding}", encoding.lstrip("0123456789"))]
