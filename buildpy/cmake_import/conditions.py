"""Finds a short condition that holds in some of the configurations that were tried, and not in others."""

import json
import re
from collections.abc import Collection, Sequence
from itertools import combinations, product

from buildpy.cmake_import.options import ANY_VALUE, BUILD_TYPE, Axis
from buildpy.gpu.arch import Nvidia, parse_arch, split_list

_Term = tuple[frozenset[int], ...]  # the values that it allows of each axis


class Conditions:
    def __init__(self, axes: Sequence[Axis], tried: Sequence[tuple[int, ...]]) -> None:
        self.axes, self.tried = axes, tried
        self.used: set[str] = set()  # the names of the axes that a condition has named
        self._known: dict[tuple[frozenset[int], frozenset[int]], str] = {}

    def between(self, yes: Collection[int], among: Collection[int]) -> str:
        """A condition that holds in the configurations `yes`, and in no others of `among`.

        Empty if the two are equal.
        """
        key = frozenset(yes), frozenset(among) - frozenset(yes)
        if key not in self._known:
            self._known[key] = self._find(*([self.tried[index] for index in sorted(each)] for each in key))
        return self._known[key]

    def _find(self, yes: list[tuple[int, ...]], no: list[tuple[int, ...]]) -> str:
        terms: list[_Term] = []
        while no and (left := [each for each in yes if not any(_covers(term, each) for term in terms)]):
            terms.append(self._widest(left, no))
        texts = [self._text(term) for term in terms]
        return " or ".join(f"({each})" if len(texts) > 1 and " and " in each else each for each in texts)

    def _widest(self, yes: list[tuple[int, ...]], no: list[tuple[int, ...]]) -> _Term:
        """Of the terms that hold for the first of `yes`, one that names the fewest axes."""
        every, seed = [frozenset(range(len(axis.values))) for axis in self.axes], yes[0]
        for size in range(1, len(every) + 1):
            found = []
            for chosen in combinations(range(len(every)), size):
                term = tuple(frozenset([seed[at]]) if at in chosen else values for at, values in enumerate(every))
                if not any(_covers(term, each) for each in no):
                    for at, each in product(chosen, yes):
                        wider = (*term[:at], term[at] | {each[at]}, *term[at + 1 :])
                        term = term if any(_covers(wider, other) for other in no) else wider
                    found.append(term)
            if found:
                return max(found, key=lambda term: sum(_covers(term, each) for each in yes))
        raise AssertionError("a configuration differs from every other")

    def _text(self, term: _Term) -> str:
        parts = []
        for axis, allowed in zip(self.axes, term, strict=True):
            if len(allowed) < len(axis.values):
                self.used.add(axis.name)
                inside = [value for index, value in enumerate(axis.values) if index in allowed]
                parts.append(_literal(axis, inside, [value for value in axis.values if value not in inside]))
        return " and ".join(parts)


def _covers(term: _Term, configuration: tuple[int, ...]) -> bool:
    return all(value in allowed for allowed, value in zip(term, configuration, strict=True))


def _literal(axis: Axis, inside: list[str], outside: list[str]) -> str:
    if axis.is_bool:
        return axis.name if inside == ["ON"] else f"not {axis.name}"
    if axis.is_archs:
        return _of_archs([_gpus(value) for value in inside], [_gpus(value) for value in outside])
    name = axis.name
    if name == BUILD_TYPE:
        name, inside, outside = "build_type", [*map(str.lower, inside)], [*map(str.lower, outside)]
    is_negative = len(outside) < len(inside) or (len(outside) == len(inside) == 1 and axis.values[0] in inside)
    if ANY_VALUE in inside if axis.is_of_environment else is_negative:
        return f"{name} != {json.dumps(outside[0])}" if len(outside) == 1 else f"{name} not in {json.dumps(outside)}"
    return f"{name} == {json.dumps(inside[0])}" if len(inside) == 1 else f"{name} in {json.dumps(inside)}"


def _gpus(value: str) -> set[str]:
    archs = map(parse_arch, split_list(value))
    return {str(arch.number) if isinstance(arch, Nvidia) else arch.processor for arch in archs}


def _of_archs(inside: list[set[str]], outside: list[set[str]]) -> str:
    for start, first, second in (("", inside, outside), ("not ", outside, inside)):
        own = set().union(*first) - set().union(*second)
        if all(own & each for each in first):
            return start + has_any_arch(own)
    every = sorted(set().union(*inside, *outside))
    exact = (" and ".join("not " * (gpu not in each) + has_any_arch([gpu]) for gpu in every) for each in inside)
    return _any([f"({each})" for each in exact])


def has_any_arch(gpus: Collection[str]) -> str:
    return _any([f'has_arch("{gpu}")' for gpu in sorted(gpus)])


def _any(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({' or '.join(parts)})"


def opposite(condition: str) -> str:
    """The negation of a simple condition; empty for any other."""
    if re.fullmatch(r"(not )?[\w(\")]+", condition):
        return condition.removeprefix("not ") if condition.startswith("not ") else f"not {condition}"
    if re.fullmatch(r'\w+ (==|!=|in|not in) ("[^"]*"|\[[^]]*\])', condition):
        swapped = {"==": "!=", "!=": "==", "in": "not in", "not in": "in"}
        return re.sub(r"(?<= )(==|!=|not in|in)(?= )", lambda found: swapped[found[0]], condition, count=1)
    return ""
