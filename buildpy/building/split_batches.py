"""Splits the unity batches that cannot be compiled as one file, or that take too much time or memory."""

import os
import re
from collections.abc import Iterable, Sequence

from buildpy.builddir import batches, files, history
from buildpy.builddir.paths import Paths
from buildpy.errors import some
from buildpy.graph.actions import BATCH_LOG, BATCH_PARTS, Compile
from buildpy.graph.model import Graph

LONG = 30  # seconds. A shorter batch is never split for its time.
_DIAGNOSTIC = re.compile(r": (?:fatal |catastrophic )?(error|warning|note)\b").search


def clash_of(batch: Compile, paths: Paths) -> tuple[list[list[str]], str]:
    """How to split a batch that failed, and why. The sources that the failure points to come last."""
    path = paths.absolute(batch.output.path)
    if checked := files.load_cache(path + BATCH_PARTS, batches.Parts):
        return sorted(checked.parts, key=len, reverse=True), checked.reason
    alone = _blamed(batch, _text(path + BATCH_LOG))
    rest = [source for source in batch.members if source not in alone]
    parts = [rest, *([source] for source in alone)] if alone else [*map(list, _halves(rest[1:])), rest[:1]]
    return list(filter(None, parts)), "the compiler fails on it"


def _blamed(batch: Compile, log: str) -> list[str]:
    """The sources that the compiler's errors point to, directly or through a header."""
    ends = {"/" + re.sub(r"^(\.\./|/)+", "", source): source for source in batch.members}
    named = re.compile(f"({'|'.join(map(re.escape, sorted(ends, key=len, reverse=True)))})[:(][0-9]").search
    found, current = set(), None
    for line in log.splitlines():
        if place := named(line):  # such as an "In file included from" line
            current = ends[place[1]]
        if verdict := _DIAGNOSTIC(line):
            found |= {current} if verdict[1] == "error" else set()
            current = None
    return [source for source in batch.members if source in found]


def _text(path: str) -> str:
    return os.fsdecode(files.read(path)) if os.path.isfile(path) else ""


def short_names(sources: Iterable[str], limit: int = 3) -> str:
    return some(map(os.path.basename, sources), limit)


class BatchSplitter:
    """Edits batches.json. The next ninja then configures again."""

    def __init__(self, paths: Paths) -> None:
        self._paths, self._before = paths, batches.load(paths.layout)

    def split_failed(self, batch: Compile) -> list[str]:
        """Split a batch that failed. Returns the sources to compile first, as the error may be their own."""
        parts, _ = clash_of(batch, self._paths)
        self._split(parts)
        checked = files.load_cache(self._paths.absolute(batch.output.path) + BATCH_PARTS, batches.Parts)
        return checked.broken if checked else [part[0] for part in parts if len(part) == 1]

    def split_heavy(self, graph: Graph, due: Iterable[str], memory: int) -> list[Compile]:
        """Halve those batches that are about to be compiled, and last took more than their share of the machine."""
        past, log = history.load(self._paths.layout), history.read_log(self._paths.layout)
        seconds = history.timer(past, log)
        share = sum(seconds(output, 0) for output in graph.jobs) / len(os.sched_getaffinity(0))
        heavy = [
            each
            for each in filter(None, map(graph.compiles.get, due))
            if each.members
            and (
                seconds(each.output.path, 0) > max(share, LONG)
                or past.steps.get(each.output.path, history.Record(0)).memory > memory // 2
            )
        ]
        for each in heavy:
            self._split(_halves(each.members))
        return heavy

    def undo_for(self, sources: set[str]) -> None:
        """Undo the splits for sources that fail alone too, as batching was not the cause."""
        known = batches.load(self._paths.layout)
        known.rejoin(sources, self._before)
        self._save(known)

    def _split(self, parts: Sequence[Sequence[str]]) -> None:
        known = batches.load(self._paths.layout)
        known.split(parts)
        self._save(known)

    def _save(self, known: batches.Batches) -> None:
        files.save(self._paths.layout.state(batches.NAME), known)


def _halves(sources: Sequence[str]) -> list[Sequence[str]]:
    return [sources[: len(sources) // 2], sources[len(sources) // 2 :]]
