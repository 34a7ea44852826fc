"""Matches files against filters, and captures the archs and dtypes in their names."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

from msgspec import Struct

from buildpy.errors import UserError
from buildpy.gpu.arch import find_in_name
from buildpy.gpu.dtype import Dtypes
from buildpy.gpu.selector import parse_selector
from buildpy.recipe import globs
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.expression import Names
from buildpy.recipe.shapes import Block
from buildpy.recipe.values import Limit
from buildpy.store.layout import relative

MOST_CAPTURES = 3
_MARKS = {"arch": "\x01", "dtype": "\x02"}


class Hit(Struct, frozen=True):
    rule: Block
    archs: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()

    def limits(self) -> dict[str, Any]:
        """What was captured, as the keys that it stands for."""
        at = self.rule.at
        captured = {"archs": (self.archs, tuple(map(parse_selector, self.archs))), "dtypes": (self.dtypes, self.dtypes)}
        return {
            key: (Limit(tuple(text_at(text, at) for text in texts), parsed, at),)
            for key, (texts, parsed) in captured.items()
            if texts
        }


class _Pattern:
    def __init__(self, text: Text) -> None:
        self.captures = re.findall(r"\{(arch|dtype)\}", text)
        if len(self.captures) > MOST_CAPTURES:
            raise UserError(
                f"a pattern is over the limit of {MOST_CAPTURES} captures", text.at, "one {dtype} finds all"
            )
        marked = text.removeprefix("./").replace("gfx{arch}", "{arch}")
        for name, mark in _MARKS.items():
            marked = marked.replace(f"{{{name}}}", mark)
        if unknown := re.search(r"\{\w+\}", marked):
            raise UserError(f"unknown capture {unknown[0]}", text.at, "a pattern can capture {arch} and {dtype}")
        self.by_path = "/" in text
        segments = marked.split("/")
        self.fits = (lambda path: globs.matches(segments, path)) if self.by_path else globs.name_matcher(marked)

    def capture(self, subject: str, dtypes: Dtypes) -> list[tuple[str, str]]:
        """Every arch and dtype in `subject` that can stand where the pattern has a capture."""
        spans = [(*span, "dtype") for span in dtypes.find(subject)] if "dtype" in self.captures else []
        if "arch" in self.captures:
            spans += [(*span, "arch") for span in find_in_name(subject)]
        captured = []
        for chosen in combinations(sorted(spans), len(self.captures)):
            if [span[3] for span in chosen] == self.captures:
                marked = subject
                for start, end, _, kind in reversed(chosen):
                    marked = marked[:start] + _MARKS[kind] + marked[end:]
                if self.fits(marked):
                    captured += [(kind, value) for _, _, value, kind in chosen]
        return captured


class Matcher:
    def __init__(self) -> None:
        self._patterns: dict[str, _Pattern] = {}

    def patterns(self, rule: Block, names: Names) -> list[_Pattern]:
        texts = rule.values.get("match") or rule.resolve(names, ["match"]).get("match", ())
        for text in texts:
            if text not in self._patterns:
                self._patterns[text] = _Pattern(text)
        return [self._patterns[text] for text in texts]

    def prepare(self, rules: Iterable[Block], names: Names) -> list[tuple[Block, list[_Pattern]]]:
        return [(rule, self.patterns(rule, names)) for rule in rules]


def hits(rules: Sequence[tuple[Block, list[_Pattern]]], path: str, dtypes: Dtypes) -> list[Hit]:
    name = path.rpartition("/")[2]
    result = []
    for rule, patterns in rules:
        matched, captured = False, []
        for pattern in patterns:
            subject = relative(path, rule.folder) if pattern.by_path else name
            if pattern.captures:
                captured += pattern.capture(subject, dtypes)
            elif pattern.fits(subject):
                matched = True
        if matched or captured:
            found = [tuple(dict.fromkeys(value for kind, value in captured if kind == each)) for each in _MARKS]
            result.append(Hit(rule, *found))
    return result
