"""Finds definitions by name in a source's preprocessed text."""

import os
import re
import subprocess
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from functools import cache, cached_property

from buildpy.binaries.statics.library_names import is_header_of_language
from buildpy.binaries.statics.steps import Function, is_constant
from buildpy.builddir import files, owned

_LITERAL = r"""R"([^()\s"]*)\((?s:.*?)\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'|\n#.*"""
_BRACKETS = re.compile(rf"{_LITERAL}|[(){{}}\[\]]").finditer
_OPENS_BODY = re.compile(r"\s*(?:(?:[\w:&\[\n#]|->)(?:[^;{}]|\{[^;{}]*\}(?=\s*[,{]))*)?\{").match
_MAX_HEAD = 500
_ON_DEVICE = re.compile(r"\(\((?:constant|device)\)\)").finditer
_is_of_torch = re.compile(r"/torch/include/|/include/pybind11/").search


def _lines_with_code(compiled: bytes) -> dict[str, list[int]]:
    """By the name of their file, and sorted."""
    with owned.scratch() as work:
        files.write(f"{work}/o.o", compiled)
        printed = subprocess.run(["readelf", "--wide", "--debug-dump=decodedline", f"{work}/o.o"], capture_output=True)
    found = defaultdict[str, set[int]](set)
    for name, line in re.findall(r"(?m)^(\S.*?) +(\d+) +0(?:x\w+)?\b", printed.stdout.decode("latin-1")):
        found[os.path.basename(name)].add(int(line))
    return {name: sorted(lines) for name, lines in found.items()}


def _as_steps(initializers: str) -> str:
    """Each of a constructor's may call another, and may give a member its value."""
    return initializers + re.sub(r"(?:^|(?<=[)}])\s*,)\s*(\w+)\s*(?=[({])", r"; \1 = ", initializers)


class SourceText:
    """Without the standard library and the toolkit."""

    def __init__(self, passes: Sequence[str], toolkit_folders: Sequence[str], compiled: Callable[[], bytes]) -> None:
        """`compiled` gives its object, with a table of lines."""
        folders = tuple(map(os.path.realpath, toolkit_folders))
        is_own = cache(lambda path: not (is_header_of_language(path) or os.path.realpath(path).startswith(folders)))
        _, *parts = re.split(r'(?m)^# (\d+) "(.*)".*\n', "".join(passes))
        pieces = [each for each in zip(parts[::3], parts[1::3], parts[2::3], strict=True) if is_own(each[1])]
        self._of_project = [code for _, path, code in pieces if not _is_of_torch(path)]
        self.text = "".join(code for _, _, code in pieces)
        self._places, self._starts = [(os.path.basename(path), int(line)) for line, path, _ in pieces], [0]
        for _, _, code in pieces:
            self._starts.append(self._starts[-1] + len(code))
        self._lines, self.functions = cache(lambda: _lines_with_code(compiled())), cache(self._functions)

    @cached_property
    def namespaces(self) -> set[str]:
        """Those that the project itself opens."""
        return set(re.findall(r"\bnamespace\s+(\w+)", "".join(self._of_project)))

    def _functions(self, name: str) -> list[Function]:
        """Overloads, the members of several classes and the passes of the preprocessor may each give one."""
        between = r"\s*(?:\(\s*\)|[^\w\s(]+|\s[\w\s:*&]+)\s*" if name == "operator" else r"\s*(?:<[^;{}()]*>\s*)?"
        text, found = self.text, dict[tuple[str, str], Function]()
        for each in re.finditer(rf"{re.escape(name)}(?<![\w.]{re.escape(name)}){between}\(", text):
            close = self._end(each.end())
            if opening := _OPENS_BODY(text, close + 1):
                end = self._end(opening.end())
                initializers = _as_steps(re.sub(r"^[^:]*(?:::[^:]*)*:?", "", opening[0][:-1]))
                body = " ".join(re.sub(_LITERAL, " ", f"{initializers};{text[opening.end() : end]}").split())
                head = self._head(each.start())
                result = re.sub(r"\(\(.*?\)\)|template ?<.*>\s|[\w<>, ]*::\s*$", " ", head)
                parameters = " ".join(text[each.end() : close].split())
                function = Function(name, parameters, body, result + opening[0].partition("->")[2])
                function = found.setdefault((parameters, body), function)
                function.is_always_inlined |= "always_inline" in head
                is_on_host = "((host))" in head or "((device))" not in head
                function.has_code |= is_on_host and self._has_code(each.start(), end)
        return list(found.values())

    def types_of(self, name: str) -> Iterator[str]:
        """From the definitions of an inline variable, or of a template's static one."""
        for each in re.finditer(rf"{re.escape(name)}(?<![\w.]{re.escape(name)})(?=\s*[=;({{])", self.text):
            if re.search(r"\b(inline|template)\b", head := self._head(each.start())):
                yield (head + name).partition(name)[0]

    @cached_property
    def never_returning(self) -> set[str]:
        """With the other words of those functions' declarations."""
        found = map(self._declaration_at, re.finditer("noreturn", self.text))
        return set(re.findall(r"(\w+)\s*\(", " ".join(found)))

    def has_mutable_member(self, type_text: str) -> bool:
        """Whether a class that it names has one."""
        names = "|".join(re.findall(r"\w+", type_text))
        bodies = re.finditer(rf"(?:struct|class) (?:{names})\b[^;{{}}]*\{{", self.text)
        return any("mutable" in self.text[each.end() : self._end(each.end())] for each in bodies)

    def writable(self, device_variables: Set[str]) -> set[str]:
        """Those that a kernel can write."""
        heads = (
            re.sub(r"__attribute__ ?\(\((\w+)\)\)", r"__\1__", self._declaration_at(it)) for it in _ON_DEVICE(self.text)
        )
        fixed = (each for each in heads if "(" not in each and ("__constant__" in each or is_constant(each)))
        return set(device_variables).difference(re.findall(r"\w+", " ".join(fixed)))

    def _head(self, at: int) -> str:
        """What its declaration has before a place."""
        before = self.text[max(at - _MAX_HEAD, 0) : at]
        return before[max(map(before.rfind, ";{}")) + 1 :]

    def _declaration_at(self, found: re.Match[str]) -> str:
        """Up to its body or its value."""
        return (
            self._head(found.start())
            + re.split(r"[;{=]", self.text[found.start() : found.end() + _MAX_HEAD], maxsplit=1)[0]
        )

    def _has_code(self, start: int, end: int) -> bool:
        (file, first), (_, last) = self._place(start), self._place(end)
        lines = self._lines().get(file, [])
        return bisect_left(lines, first) < bisect_right(lines, last)

    def _place(self, at: int) -> tuple[str, int]:
        number = min(bisect_right(self._starts, at), len(self._places)) - 1
        file, line = self._places[number]
        return file, line + self.text.count("\n", self._starts[number], at)

    def _end(self, at: int) -> int:
        """Where the brackets around `at` close."""
        depth = 0
        for mark in _BRACKETS(self.text, at):
            depth += (mark[0] in "({[") - (mark[0] in ")}]")
            if depth < 0:
                return mark.start()
        return len(self.text)
