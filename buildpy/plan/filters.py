"""Matches files against filters, and captures the archs, dtypes and other parts of their names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, combinations
from typing import Any

from msgspec import Struct

from buildpy.builddir.layout import is_inside, relative
from buildpy.errors import UserError
from buildpy.gpu.arch import find_in_name
from buildpy.gpu.dtype import Dtypes
from buildpy.gpu.selector import parse_selector
from buildpy.recipe import globs
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.expressions.comparable import Captured, Digits
from buildpy.recipe.expressions.expression import Names
from buildpy.recipe.shapes import Block
from buildpy.recipe.values import Limit

MAX_CAPTURES = 3  # in one pattern, of archs and dtypes; and as many named captures
_MARKS = {"arch": "\x01", "dtype": "\x02", "any_dtype": "\x02"}
_NAMED = re.compile(r"<([^<>]*)>")


class Hit(Struct, frozen=True, dict=True):
    rule: Block
    archs: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    any_dtypes: tuple[str, ...] = ()
    named: dict[str, Captured] = {}  # for the rule's expressions

    @cached_property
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
        if max(len(self.captures), len(names)) > MAX_CAPTURES:
            raise UserError(f"a pattern is over the limit of {MAX_CAPTURES} captures", text.at, "one {dtype} finds all")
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
        self._marks = [_MARKS[kind] for kind in self.captures]
        self.needs_dtype = _MARKS["dtype"] in self._marks
        self._groups = globs.with_groups(marked) if names else []
        self.is_plain = not names and not self.captures
        self.plain = plain = _NAMED.sub("[A-Za-z0-9]*", marked)
        self.fits = (lambda path: globs.matches(plain, path)) if self.by_path else globs.name_matcher(plain)
        # A quick first test, as looking for archs and dtypes takes far longer.
        self.loose = re.sub("[\x01\x02]", "*", plain)
        self.may_fit = bool if self.by_path else globs.name_matcher(self.loose)

    def capture(self, subject: str, dtypes: Dtypes) -> Iterator[tuple[str, str]]:
        """Every arch and dtype in `subject` that can stand where the pattern has a capture, and the named parts."""
        marks = self._marks
        found = dtypes.find(subject) if self.needs_dtype else ()
        spans = [(*span, _MARKS["dtype"]) for span in found] if found else []
        if "arch" in self.captures:
            spans += [(*span, _MARKS["arch"]) for span in find_in_name(subject)]
        for chosen in combinations(sorted(spans), len(marks)) if len(spans) >= len(marks) else ():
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


def _from_folder(text: Text, folder: str) -> Text:
    """A pattern that starts with a slash starts at its recipe; unless it is an absolute path to a place near that."""
    shared = os.path.commonpath([text, folder]) if text.startswith("/") else "/"
    is_absolute = shared != "/" and (shared == folder or shared.count("/") > 1)
    return (
        text_at(f"./{relative(text, folder)}" if is_inside(text, folder) else relative(text, folder), text.at)
        if is_absolute
        else text
    )


class Rules:
    """A list of filters, ready to be tried on many files."""

    FEW = 10  # up to this many patterns are tried one by one, without an index

    def __init__(self, rules: Iterable[tuple[Block, list[_Pattern]]], used: set[tuple[Block, _Pattern]]) -> None:
        """Each pattern that matches a file is added to `used`."""
        self._used = used
        self._patterns = [(rule, pattern) for rule, patterns in rules for pattern in patterns]
        self._indexes: dict[str, globs.Index] = defaultdict(globs.Index)  # by where a path starts; "" for names
        for number, (rule, pattern) in enumerate(self._patterns if len(self._patterns) > self.FEW else ()):
            self._indexes[rule.folder if pattern.by_path else ""].add(pattern.plain, number)
        self._hits: dict[tuple[object, ...], Hit] = {}

    def hits(self, path: str, dtypes: Dtypes, *, is_folder: bool = False) -> list[Hit]:
        name = path.rpartition("/")[2]
        fitted: dict[Block, list[tuple[str, str]]] = {}  # with what each captured
        for rule, pattern in self._candidates(path, name) if self._indexes else self._patterns:
            subject = relative(path, rule.folder) if pattern.by_path else name
            if pattern.needs_dtype and not dtypes.occurs_in(subject):
                continue
            if pattern.may_fit(subject) and (is_folder or not pattern.for_folders):
                captured = [] if pattern.is_plain else list(pattern.capture(subject, dtypes))
                if captured or (pattern.is_plain and pattern.fits(subject)):
                    fitted.setdefault(rule, []).extend(captured)
                    self._used.add((rule, pattern))
        return list(map(self._hit, fitted, fitted.values())) if fitted else []

    def _candidates(self, path: str, name: str) -> list[tuple[Block, _Pattern]]:
        found = (
            index.candidates(relative(path, folder) if folder else name) for folder, index in self._indexes.items()
        )
        return [self._patterns[number] for number in sorted(chain.from_iterable(found))]

    def _hit(self, rule: Block, captured: list[tuple[str, str]]) -> Hit:
        """The hit for a filter and its captures. Files with equal captures share one."""
        if (key := (rule, *captured)) not in self._hits:
            archs, every, some = (tuple({text: 0 for kind, text in captured if kind == each}) for each in _MARKS)
            named = {kind[1:]: text for kind, text in reversed(captured) if kind not in _MARKS}  # the first wins
            values = {name: Digits(text) if text.isdigit() else Captured(text) for name, text in named.items()}
            self._hits[key] = Hit(rule, archs, every, some, values)
        return self._hits[key]


class Matcher:
    def __init__(self) -> None:
        self._patterns: dict[str, _Pattern] = {}
        self._prepared: dict[tuple[Block, ...], Rules] = {}  # those whose patterns have no expression
        self._tried: dict[tuple[Block, _Pattern], Text] = {}
        self._used: set[tuple[Block, _Pattern]] = set()

    def unused(self) -> Iterator[tuple[Block, Text, str]]:
        """The patterns that have matched no file: as written, and as a glob."""
        return ((key[0], text, key[1].loose) for key, text in self._tried.items() if key not in self._used)

    def patterns(self, rule: Block, names: Names) -> list[_Pattern]:
        texts = rule.values.get("match") or rule.resolve(names, ["match"]).get("match", ())
        texts = [_from_folder(text, rule.folder) for text in texts]
        for text in texts:
            if text not in self._patterns:
                self._patterns[text] = _Pattern(text)
            self._tried[rule, self._patterns[text]] = text
        return [self._patterns[text] for text in texts]

    def prepare(self, rules: tuple[Block, ...], names: Names) -> Rules:
        prepared = self._prepared.get(rules)
        if prepared is None:
            prepared = Rules(((rule, self.patterns(rule, names)) for rule in rules), self._used)
            if not any("match" in rule.late for rule in rules):
                self._prepared[rules] = prepared
        return prepared
