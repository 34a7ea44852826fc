"""Matches files against filters, and captures the archs, dtypes and other parts of their names."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

from msgspec import Struct

from buildpy.errors import UserError
from buildpy.gpu.arch import find_in_name
from buildpy.gpu.dtype import Dtypes
from buildpy.gpu.selector import parse_selector
from buildpy.recipe import globs
from buildpy.recipe.comparable import Captured, Digits
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.expression import Names
from buildpy.recipe.shapes import Block
from buildpy.recipe.values import Limit
from buildpy.store.layout import relative

MOST_CAPTURES = 3  # of archs and dtypes, and again of names
_MARKS = {"arch": "\x01", "dtype": "\x02", "any_dtype": "\x02"}
_NAMED = re.compile(r"<([^<>]*)>")


class Hit(Struct, frozen=True):
    rule: Block
    archs: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    any_dtypes: tuple[str, ...] = ()
    named: dict[str, Captured] = {}  # for the rule's expressions

    def limits(self) -> dict[str, Any]:
        """What was captured, as the keys that it stands for."""
        at, found = self.rule.at, dict[str, Any]()
        for key, texts, parsed, one_is_enough in (
            ("archs", self.archs, tuple(map(parse_selector, self.archs)), False),
            ("dtypes", self.dtypes, self.dtypes, False),
            ("dtypes", self.any_dtypes, self.any_dtypes, True),
        ):
            if texts:
                limit = Limit(tuple(text_at(text, at) for text in texts), parsed, at, one_is_enough)
                found[key] = (*found.get(key, ()), limit)
        return found


class _Pattern:
    def __init__(self, text: Text) -> None:
        self.captures, names = re.findall(r"\{(arch|dtype|any_dtype)\}", text), _NAMED.findall(text)
        if max(len(self.captures), len(names)) > MOST_CAPTURES:
            raise UserError(
                f"a pattern is over the limit of {MOST_CAPTURES} captures", text.at, "one {dtype} finds all"
            )
        for name in names:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or names.count(name) > 1:
                hint = "each capture needs a name of its own, which starts with a letter"
                raise UserError(f"<{name}> cannot be a capture of this pattern", text.at, hint)
        self.by_path, self.for_folders = "/" in text.removesuffix("/"), text.endswith("/")
        marked = text.removeprefix("./").removesuffix("/").replace("gfx{arch}", "{arch}")
        for name, mark in _MARKS.items():
            marked = marked.replace(f"{{{name}}}", mark)
        if unknown := re.search(r"\{\w+\}", marked):
            hint = f"a pattern can capture {{arch}}, {{dtype}} and {{any_dtype}}; write <{unknown[0][1:-1]}> for a name"
            raise UserError(f"unknown capture {unknown[0]}", text.at, hint)
        self._groups = globs.with_groups(marked) if names else []
        self.is_plain = not names and not self.captures
        plain = _NAMED.sub("[A-Za-z0-9]*", marked)
        segments = plain.split("/")
        self.fits = (lambda path: globs.matches(segments, path)) if self.by_path else globs.name_matcher(plain)

    def capture(self, subject: str, dtypes: Dtypes) -> Iterator[tuple[str, str]]:
        """Every arch and dtype in `subject` that can stand where the pattern has a capture, and the named parts."""
        marks = [_MARKS[kind] for kind in self.captures]
        spans = [(*span, _MARKS["dtype"]) for span in dtypes.find(subject)] if _MARKS["dtype"] in marks else []
        if "arch" in self.captures:
            spans += [(*span, _MARKS["arch"]) for span in find_in_name(subject)]
        for chosen in combinations(sorted(spans), len(marks)):
            if [span[3] for span in chosen] == marks:
                marked = subject
                for start, end, _, mark in reversed(chosen):
                    marked = marked[:start] + mark + marked[end:]
                if self.fits(marked) and (named := self._named(marked)) is not None:
                    yield from zip(self.captures, (span[2] for span in chosen), strict=True)
                    yield from ((f"<{name}", value) for name, value in named.items())

    def _named(self, subject: str) -> dict[str, str] | None:
        if not self._groups:
            return {}
        return next((found.groupdict() for each in self._groups if (found := each.fullmatch(subject))), None)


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


def hits(
    rules: Sequence[tuple[Block, list[_Pattern]]], path: str, dtypes: Dtypes, *, is_folder: bool = False
) -> list[Hit]:
    name = path.rpartition("/")[2]
    result = []
    for rule, patterns in rules:
        matched, captured = False, list[tuple[str, str]]()
        for pattern in patterns:
            if pattern.for_folders and not is_folder:
                continue
            subject = relative(path, rule.folder) if pattern.by_path else name
            if not pattern.is_plain:
                captured += pattern.capture(subject, dtypes)
            elif pattern.fits(subject):
                matched = True
        if captured:
            archs, every, some = (tuple({text: 0 for kind, text in captured if kind == each}) for each in _MARKS)
            named = {kind[1:]: text for kind, text in reversed(captured) if kind not in _MARKS}  # the first wins
            values = {key: Digits(text) if text.isdigit() else Captured(text) for key, text in named.items()}
            result.append(Hit(rule, archs, every, some, values))
        elif matched:
            result.append(Hit(rule))
    return result
