"""Gives an object its own copy of each inline or template function that leads to one of its kernels.

A linker keeps one copy of such a function for the whole program. That copy launches the kernel of the object that it
came from, which may have been compiled for other archs.
"""

from collections import defaultdict
from zlib import crc32

import msgspec

from buildpy.binaries import elf
from buildpy.binaries.elf import Elf, Symbol
from buildpy.binaries.references import WHOLE, Part, References
from buildpy.builddir import files
from buildpy.builddir.mixed_archs import Launchers
from buildpy.errors import UserError

_ENTRY = ".offloading.entry."
_DATA = (elf.OBJECT, elf.THREAD_LOCAL)


def isolate(source: str, registration: str, path: str, output: str, report: str) -> None:
    """Write an isolated copy of the object at `path`, and a report of its symbols.

    `registration` is the prefix of the runtime's functions that register kernels.
    """
    data = files.read(path)
    file = Elf(data) if data.startswith(elf.MAGIC) else None
    if file is None or "__gnu_lto_slim" in file.defined():
        cause = f"{source} is linked with code for other archs, but its object holds no machine code for the host"
        raise UserError(cause, hint="move -flto to its host_flags")
    references = References(file)
    named: dict[Part, dict[int, Symbol]] = defaultdict(dict)  # the symbols that other objects can see
    for number, symbol in enumerate(file.symbols):
        if symbol.binding != elf.LOCAL and symbol.section > 0:
            named[references.part_at(symbol.section, symbol.value)][number] = symbol
    registered = _registered(file, references, named, registration)
    own, shared = _leading_to(registered, references, named)

    def names(parts: set[Part]) -> dict[str, bool]:
        return {file.name_at(each.name): each.is_hidden for part in sorted(parts) for each in named[part].values()}

    numbers = sorted(number for part in own for number in named[part])
    groups = {part[0]: min(named[part]) for part in own}
    suffix = f".own.{crc32(output.encode())}"  # debuggers show this form as a clone of the function
    files.write(output, file.with_aliases(numbers, suffix, groups, references.tables) if own else data)
    found = Launchers(functions=names(own), kernels=names(own & registered), data=names(shared))
    files.write(report, msgspec.json.encode(found))


def _registered(file: Elf, references: References, named: dict[Part, dict[int, Symbol]], start: str) -> set[Part]:
    """The parts that stand for a kernel or a device variable on the host."""
    registrars = {
        part
        for number, callers in references.callers.items()
        if file.name_at(file.symbols[number].name).startswith(start)
        for part in callers
    }
    # Some compilers leave those calls to the device link, and write an entry for each kernel and variable instead.
    registrars |= {
        part for part in named for each in named[part].values() if file.name_at(each.name).startswith(_ENTRY)
    }
    parts = {part for registrar in registrars for part in references.uses[registrar]} & references.named
    # Relocatable code has one of each device variable. A kernel's handle may be data too, but it points to a function.
    return {part for part in parts if not _is_data(named[part]) or references.uses.get(part)}


def _leading_to(
    registered: set[Part], references: References, named: dict[Part, dict[int, Symbol]]
) -> tuple[set[Part], set[Part]]:
    """The section groups that can reach a kernel: those to copy for each object, and those that must stay shared."""
    users: dict[Part, list[Part]] = defaultdict(list)
    for user, used in references.uses.items():
        for part in used:
            users[part].append(user)
    own, shared, seen, todo = set(), set(), set(registered), list(registered)
    while todo:
        part = todo.pop()
        if named[part]:
            if part[1] != WHOLE:
                continue  # an ordinary function. The program has one, so all its callers agree.
            if _is_data(named[part]) and part not in registered:
                shared.add(part)
                continue
            own.add(part)
        todo += [user for user in users[part] if user not in seen]
        seen.update(users[part])
    return own, shared


def _is_data(symbols: dict[int, Symbol]) -> bool:
    return any(symbol.type in _DATA for symbol in symbols.values())
