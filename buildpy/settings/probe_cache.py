"""Caches the results of compiler and package probes, until a file or variable that they read changes."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec

from buildpy.builddir import files
from buildpy.builddir.files import Stored
from buildpy.staleness import tracked
from buildpy.staleness.log import Observed

T = TypeVar("T")


class _Answer(msgspec.Struct):
    value: msgspec.Raw
    seen: bytes = b""


class CompilerPaths(msgspec.Struct, frozen=True):
    """The paths by which a folder's commands reach a compiler."""

    path: str
    environment: dict[str, str]


class _Answers(Stored, kw_only=True):
    version: str
    answers: dict[str, _Answer]
    spellings: dict[str, CompilerPaths] = {}  # by role


class ProbeCache:
    def __init__(self, path: str, version: str) -> None:
        self._path, self._version = path, version
        stored = files.load_cache(path, _Answers)
        self._answers = stored.answers if stored and stored.version == version else {}
        self.spellings = stored.spellings if stored else {}  # kept even by --fresh and across versions

    def remember(
        self, question: object, kind: type[T], ask: Callable[[], T], rests_on: Callable[[T], Iterable[str]]
    ) -> T:
        key = msgspec.json.encode(question).decode()
        known = self._answers.get(key)
        if known and (then := Observed.unpack(known.seen)) and tracked.record_if_unchanged(then):
            with suppress(msgspec.ValidationError):  # an answer in a form that this version does not use
                return msgspec.json.decode(known.value, type=kind)
        with tracked.recording() as seen:
            value = ask()
            for path in rests_on(value):
                tracked.depend_on(path)
        if seen.found:  # with no recorded input, the result could never expire
            self._answers[key] = _Answer(msgspec.Raw(msgspec.json.encode(value)), seen.pack())
        return value

    def forget(self) -> None:
        self._answers = {}

    def save(self) -> None:
        answers = dict(sorted(dict(self._answers).items()))  # copied first: a probe that nobody needed may still run
        files.save(self._path, _Answers(version=self._version, answers=answers, spellings=dict(self.spellings)))
