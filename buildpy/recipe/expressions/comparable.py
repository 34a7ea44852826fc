"""String and list types that compare in expressions as users expect: versions, names in any case, and aliases."""

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any


class Version(str):
    """Text that compares as a version, on as many parts as the other side has: "12.8.93" == "12.8" < "12.10"."""

    def _against(self, other: object) -> int:
        mine, theirs = ([int(part) for part in re.findall(r"[0-9]+", str(text))] for text in (self, other))
        mine = (mine + [0] * len(theirs))[: len(theirs)] if theirs else mine
        return 0 if mine == theirs else 1 if mine > theirs else -1

    def __eq__(self, other: object) -> bool:
        return self._against(other) == 0

    def __ne__(self, other: object) -> bool:
        return self._against(other) != 0

    def __lt__(self, other: object) -> bool:
        return self._against(other) < 0

    def __le__(self, other: object) -> bool:
        return self._against(other) <= 0

    def __gt__(self, other: object) -> bool:
        return self._against(other) > 0

    def __ge__(self, other: object) -> bool:
        return self._against(other) >= 0

    __hash__ = str.__hash__


class Caseless(str):
    def __eq__(self, other: object) -> bool:
        return self.lower() == str(other).lower()

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


class AnySpelling(list[str]):
    """A list in which `in` finds an item by any of its spellings."""

    def __init__(self, items: Iterable[str], meaning: Callable[[str], str]) -> None:
        super().__init__(items)
        self._meaning = meaning

    def __contains__(self, item: object) -> bool:
        return self._meaning(str(item)) in map(self._meaning, self)


def _as_numbers(operation: Callable[[int, int], Any], otherwise: Callable[[str, Any], Any] | None = None) -> Any:
    def method(self: str, other: object) -> Any:
        if isinstance(other, int) or (isinstance(other, str) and other.isascii() and other.isdigit()):
            return operation(int(self), int(other))
        return otherwise(self, other) if otherwise else NotImplemented

    return method


class Captured(str):
    """A part of a file's name."""


class Digits(Captured):
    """Text that compares and computes as its integer. An option's list holds text, and a var's list holds integers."""

    __eq__, __ne__ = _as_numbers(operator.eq), _as_numbers(operator.ne)
    __lt__, __le__ = _as_numbers(operator.lt), _as_numbers(operator.le)
    __gt__, __ge__ = _as_numbers(operator.gt), _as_numbers(operator.ge)
    __add__ = _as_numbers(operator.add, str.__add__)
    __sub__, __rsub__ = _as_numbers(operator.sub), _as_numbers(lambda mine, other: other - mine)
    __mul__ = __rmul__ = _as_numbers(operator.mul)
    __floordiv__, __rfloordiv__ = _as_numbers(operator.floordiv), _as_numbers(lambda mine, other: other // mine)
    __mod__ = _as_numbers(operator.mod)
    __hash__ = str.__hash__
