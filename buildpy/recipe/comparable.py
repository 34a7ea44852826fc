"""Values of built-in names that compare in an expression as their writer means it."""

import re
from collections.abc import Callable, Iterable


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
