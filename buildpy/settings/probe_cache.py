"""Remembers the answers of probes until something that they looked at changes."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec

from buildpy.builddir import files
from buildpy.builddir.files import Stored
from buildpy.staleness import tracked
from buildpy.staleness.log import Seen

T = TypeVar("T")


class _Answer(msgspec.Struct):
    value: msgspec.Raw
    seen: bytes = b""


class Spelling(msgspec.Struct, frozen=True):
    """The paths by which a folder's commands reach a compiler."""

    path: str
    environment: dict[str, str]


class _Answers(Stored, kw_only=True):
    version: str
    answers: dict[str, _Answer]
    spellings: dict[str, Spelling] = {}  # by role


class Probes:
    def __init__(self, path: str, version: str) -> None:
        self._path, self._version = path, version
        stored = files.load_cache(path, _Answers)
        self._answers = stored.answers if stored and stored.version == version else {}
        self.spellings = stored.spellings if stored else {}  # no answers, so they are never forgotten

    def remember(
        self, question: object, kind: type[T], ask: Callable[[], T], rests_on: Callable[[T], Iterable[str]]
    ) -> T:
        key = msgspec.json.encode(question).decode()
        known = self._answers.get(key)
        if known and (then := Seen.unpack(known.seen)) and tracked.note_if_true(then):
            with suppress(msgspec.ValidationError):  # an answer in a form that this version does not use
                return msgspec.json.decode(known.value, type=kind)
        with tracked.noting() as seen:
            value = ask()
            for path in rests_on(value):
                tracked.depend_on(path)
        if seen.found:  # else nothing was noted, and the answer would be kept for ever
            self._answers[key] = _Answer(msgspec.Raw(msgspec.json.encode(value)), seen.pack())
        return value

    def forget(self) -> None:
        self._answers = {}

    def save(self) -> None:
        answers = dict(sorted(dict(self._answers).items()))  # copied first: a probe that nobody needed may still run
        files.save(self._path, _Answers(version=self._version, answers=answers, spellings=dict(self.spellings)))
