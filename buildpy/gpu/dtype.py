"""Data types and their aliases."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from buildpy.errors import Place, UserError, place_of, suggest

STANDARD = (
    "fp64",
    "fp32",
    "tf32",
    "fp16",
    "bf16",
    "fp8",
    "bf8",
    "fp6",
    "fp4",
    "int64",
    "int32",
    "int16",
    "int8",
    "int4",
)
_ALIASES = {
    **{f"f{bits}": f"fp{bits}" for bits in (64, 32, 16, 8, 6, 4)},
    **{f"float{bits}": f"fp{bits}" for bits in (64, 32, 16, 8)},
    **{f"i{bits}": f"int{bits}" for bits in (64, 32, 16, 8, 4)},
    "b16": "bf16",
    "bfloat16": "bf16",
}
# Ordinary words are not looked for in file names: double_buffer.cu says nothing of fp64.
_WORDS = {"double": "fp64", "float": "fp32", "half": "fp16"}


class Dtypes:
    """The dtypes that a project knows."""

    def __init__(self, known: Iterable[str | tuple[str, Sequence[str]]] = STANDARD) -> None:
        """An item is a name, or a name with the project's own aliases for it."""
        pairs = [(each, ()) if isinstance(each, str) else each for each in known]
        given = [name.lower() for name, _ in pairs]
        self.known = tuple(dict.fromkeys(given))
        self._in_names = {name: name for name in given}
        for name, aliases in pairs:
            for alias in aliases:
                if (other := self._in_names.setdefault(alias.lower(), name.lower())) != name.lower():
                    raise UserError(f"'{alias}' would mean both {other} and {name}", place_of(alias), "remove one")
        meanings = {_ALIASES.get(name, name): name for name in given}
        for alias, standard in [*_ALIASES.items(), *zip(STANDARD, STANDARD, strict=True)]:
            if standard in meanings:
                self._in_names.setdefault(alias, meanings[standard])
        self._spellings = {word: meanings[name] for word, name in _WORDS.items() if name in meanings} | self._in_names
        longest_first = sorted(self._in_names, key=lambda name: (-len(name), name))
        self._pattern = f"(?i)(?:{'|'.join(map(re.escape, longest_first))})(?![0-9])"

    @cached_property
    def _search(self) -> Callable[[str], Iterator[re.Match[str]]]:
        return re.compile(self._pattern, re.ASCII).finditer

    @cached_property
    def _search_lower_case(self) -> Callable[[str], object]:
        return re.compile(self._pattern.removeprefix("(?i)")).search

    def occurs_in(self, name: str) -> bool:
        """A quick test before `find`. Ignoring case would keep the pattern from skipping to a likely letter."""
        return bool(self._search_lower_case(name.lower()))

    def knows(self, text: str) -> bool:
        return text.lower() in self._spellings

    def parse(self, text: str, at: Place | None = None) -> str:
        if not self.knows(text):
            raise UserError(
                f"unknown dtype '{text}'", at, f"{suggest(text, self.known)} (project.known_dtypes sets them)"
            )
        return self._spellings[text.lower()]

    def find(self, name: str) -> list[tuple[int, int, str]]:
        """The start, end and meaning of each dtype in a file's name."""
        found = self._search(name)
        return [(each.start(), each.end(), self._in_names[each[0].lower()]) for each in found]
