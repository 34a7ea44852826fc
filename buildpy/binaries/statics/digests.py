"""Digests of code that was compiled without the optimizer. They are equal for two variants if the source's text is."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from zlib import crc32

from buildpy.binaries import elf
from buildpy.binaries.references import Part, closure
from buildpy.binaries.statics.code import Block, Function
from buildpy.binaries.statics.control import Control, Edge, Outcome
from buildpy.binaries.statics.symbols import Symbols, guarded_by

_LITERALS = re.compile(r'(?<![\w.$%#!])-?\d[\w.+-]*|(?<![@%])"(?:\\.|[^"\\])*"').findall


class Digests:
    def __init__(self, symbols: Symbols, functions: Mapping[str, Callable[[], Function]]) -> None:
        self._symbols, self._users, self._functions = symbols, symbols.users, functions

    def of_function(self, name: str) -> str:
        """With all that it leads to."""
        return self._of(filter(None, [self._symbols.part_of.get(name)]), [])

    def of_makers(self, variable: str, setting: Iterable[str] = ()) -> str:
        """Of the function that a static belongs to, or of the code that gives a global its first value.

        `setting` has the symbols and literals of the code that does so when it finds the variable unset.
        """
        symbols = self._symbols
        owners = symbols.functions_naming(variable) if variable.startswith("_ZZ") else ()
        operands = [
            operand
            for guard in (() if owners else symbols.guards)
            if guarded_by(guard) == variable
            for owner in sorted(symbols.functions_naming(guard) & self._functions.keys())
            for operand in operands_of(_under_guard(self._functions[owner](), f"@{guard}"))
        ]
        operands += sorted(setting)
        named = [*owners, *(each[1:] for each in operands if each[0] == "@")]
        return self._of(filter(None, map(symbols.part_of.get, named)), list(map(str.encode, operands)))

    def _of(self, start: Iterable[Part], pieces: list[bytes]) -> str:
        symbols, uses = self._symbols, self._users.references.uses
        parts = closure(set(start), lambda part: () if part in symbols.stubs else uses.get(part, ())) - symbols.stubs
        code = (it for it in map(symbols.defined.__getitem__, symbols.names(parts)) if it.type == elf.FUNCTION)
        held = sorted(self._users.file.contents(it.section)[it.value : it.value + it.size] for it in code)
        return f"{crc32(b''.join([*pieces, *held])):x}"


def _under_guard(function: Function, guard: str) -> Iterator[Block]:
    """The code that a guard lets run. One function may make all of a source's globals."""
    control, blocks = Control(function, lambda _: Outcome()), function.blocks
    naming = [label for label, block in blocks.items() if any(guard in each.operands for each in block.instructions)]
    sides = (control.under(Edge(label, each)) for label in naming for each in blocks[label].successors)
    under = set[str]().union(*(side for side in sides if not set(naming).isdisjoint(side)))
    return (blocks[label] for label in blocks if label in under)


def operands_of(blocks: Iterable[Block]) -> Iterator[str]:
    """Their symbols and literals."""
    for block in blocks:
        yield from (operand for each in block.instructions for operand in each.operands if operand[:1] == "@")
        yield from _LITERALS(" ".join(block.lines))
