"""Finds the parts of an object that lead to its kernels and device variables."""

import re
from collections import defaultdict
from collections.abc import Iterable

from buildpy.binaries import elf
from buildpy.binaries.elf import Elf, Symbol
from buildpy.binaries.references import WHOLE, Part, References, closure

_ENTRY = ".offloading.entry."
_FIXED = ".data.rel.ro"  # only the loader writes these sections
may_be_shared = re.compile(r"_Z(?!(N\w*?[a-z_\d])?L\d|.*_GLOBAL__N_|.*_INTERNAL_)").match  # it is not `static`
_VTABLES = ("_ZTV", "_ZTT", "_ZTC")
_is_standard = re.compile(r"_Z(T[VTC])?N?K?St").match


class KernelUsers:
    def __init__(self, file: Elf, registration: str) -> None:
        """`registration` is the prefix of the runtime's functions that register kernels."""
        self.file, self.references, self.registration = file, References(file), registration
        self.named: dict[Part, dict[int, Symbol]] = defaultdict(dict)  # the symbols that other objects can see
        self._variables, self._constants, sections = set[Part](), set[Part](), file.section_names()
        for number, symbol in enumerate(file.symbols):
            if symbol.section > 0:
                part = self.references.part_at(symbol.section, symbol.value)
                self.named[part] |= {number: symbol} if symbol.binding != elf.LOCAL else {}
                if symbol.type in (elf.OBJECT, elf.THREAD_LOCAL) and file.sections[symbol.section].flags & elf.WRITABLE:
                    (self._constants if sections[symbol.section].startswith(_FIXED) else self._variables).add(part)
        self.users_of: dict[Part, list[Part]] = defaultdict(list)
        for user, used in self.references.uses.items():
            for part in used:
                self.users_of[part].append(user)
        listed = self._registered(registration)
        # A device link leaves one of each device variable. A kernel's handle may be data too, but points to code.
        self.device_linked = {part for part in listed if self._is_data(part) and not self.references.uses.get(part)}
        self.registered = listed - self.device_linked  # the parts that stand for them on the host
        self.leading: set[Part] = set(self.registered)  # all that can reach one
        self.functions: set[Part] = set()  # of those, the inline and template functions
        self.data: set[Part] = set()  # and the data that other objects may define too, such as vtables, or what is weak
        self.ordinary: set[Part] = set()  # and the functions that a program should have once
        self._follow(list(self.registered))
        # Another library may define the callers of such a function too, and lead them to a kernel of another name.
        callers = closure(self.ordinary, self.users_of.__getitem__)
        self.ordinary |= {it for it in callers if it[1] != WHOLE and self.named[it] and not self._is_data(it)}

    def names(self, parts: Iterable[Part]) -> dict[str, bool]:
        """Their symbols, each with whether it is hidden."""
        named = (each for part in sorted(parts) for each in self.named[part].values())
        return {self.file.name_at(each.name): each.is_hidden for each in named}

    def registered_names(self) -> list[str]:
        """With local symbols, which some compilers give even to a template's kernel."""
        found = (it for it in self.file.symbols if it.section > 0 and it.size and it.type != elf.SECTION)
        listed = (it for it in found if self.references.part_at(it.section, it.value) in self.registered)
        return sorted(self.file.name_at(it.name) for it in listed)

    def reached_from(self, parts: set[Part]) -> set[Part]:
        """These parts, and all that they use, directly or not."""
        return closure(parts, lambda part: self.references.uses.get(part, ()))

    def launchers(self) -> set[Part]:
        """The parts that lead to a kernel and are inline, of a template, or local to the object."""
        return {part for part in self.leading if part[1] == WHOLE or not self.named[part]}

    def inline_code(self) -> set[Part]:
        """The inline functions and vtables, to any of which a variant's macros may give other code.

        The standard library's count too, for a vector of a type whose size differs. A function of the project's own
        whose address is taken is left out unless it is virtual, as that address may be compared.
        """
        addresses, inline = self.references.addresses, [it for it, own in self.named.items() if own and it[1] == WHOLE]
        vtables = {it for it in inline if all(name.startswith(_VTABLES) for name in self.names([it]))}
        takers = addresses.keys() & self.references.named  # unwind tables have no name
        virtual = set[Part]().union(*(addresses.get(each, ()) for each in vtables))
        taken = set[Part]().union(*map(addresses.__getitem__, takers)) - virtual
        functions = (it for it in inline if {each.type for each in self.named[it].values()} == {elf.FUNCTION})
        own = {it for it in functions if it not in taken or any(map(_is_standard, self.names([it])))}
        return own | vtables

    def is_writable(self, part: Part) -> bool:
        return part in self._variables

    def _is_data(self, part: Part) -> bool:
        return any(symbol.type in (elf.OBJECT, elf.THREAD_LOCAL) for symbol in self.named[part].values())

    def _registered(self, start: str) -> set[Part]:
        file, references = self.file, self.references
        registrars = {
            part
            for number, callers in references.callers.items()
            if file.name_at(file.symbols[number].name).startswith(start)
            for part in callers
        }
        # Some compilers leave those calls to the device link, and write an entry for each kernel and variable instead.
        registrars |= {part for part in list(self.named) if any(each.startswith(_ENTRY) for each in self.names([part]))}
        return {part for registrar in registrars for part in references.uses[registrar]} & references.named

    def include_users_of(self, variables: Iterable[Part]) -> None:
        """Count these variables as the kernels' own, so that the functions which use them lead to a kernel."""
        found = {user for part in variables for user in self.users_of[part]} - self.leading
        self.leading |= found
        self._follow(list(found))

    def _follow(self, todo: list[Part]) -> None:
        while todo:
            part = todo.pop()
            if self.named[part]:
                if part[1] != WHOLE:
                    if any(each.binding == elf.WEAK for each in self.named[part].values()):
                        self.data.update({part} - self.registered)
                    elif not self._is_data(part) or part in self.registered:  # a kernel's handle may be data
                        self.ordinary.add(part)
                    continue  # the program has one, so all its callers agree
                # A function's static that starts out with a kernel's address goes with that function, as a table does.
                names = self.names([part])
                is_table = part in self._constants and all(_is_standard(it) for it in names if it.startswith(_VTABLES))
                is_own = is_table or all(name.startswith("_ZZ") for name in names)
                if self._is_data(part) and part not in self.registered and not is_own:
                    self.data.add(part)
                    # A checked link refuses a vtable, as a shared object may keep it. For any other, a copy is better.
                    if not all(name.startswith(_VTABLES) for name in names):
                        continue
                self.functions.add(part)
            todo += [user for user in self.users_of[part] if user not in self.leading]
            self.leading.update(self.users_of[part])
