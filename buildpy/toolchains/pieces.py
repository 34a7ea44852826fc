"""`Division`: how a toolchain makes an object for several archs in parts, whatever the source and its paths."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

OUTPUT, ID = "{out}", "{id}"


class Piece(Struct, frozen=True):
    """One command. In its words, {0} is the output of the first piece, OUTPUT is its own, and ID the object's id."""

    side: str  # the arch that it compiles, or HOST. Empty for a program that joins other pieces.
    flags: list[str]  # the compiler's, beyond those of the whole
    words: list[str]  # more flags, which differ from source to source; for a join, its command
    reads: list[int]
    ending: str  # of its output. Clang's packager tells bitcode from machine code by it.
    is_light: bool = False  # it only copies its inputs

    def filled(self, outputs: Sequence[str], identity: str) -> list[str]:
        """Its words for one object. `outputs` are those of the pieces up to this one."""
        names = {OUTPUT: outputs[-1], ID: identity, **{f"{{{number}}}": outputs[number] for number in self.reads}}
        return renamed(self.words, names)


class Division(Struct, frozen=True):
    pieces: list[Piece]  # each after those that it reads; none if the compile must stay whole
    why_whole: str = ""


def renamed(words: Sequence[str], names: Mapping[str, str]) -> list[str]:
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return [re.sub(pattern, lambda found: names[found[0]], word) if names else word for word in words]
