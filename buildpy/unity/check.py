"""Preprocesses a batch and each of its sources, and divides them into groups that can share a compile."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Container, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from buildpy.builddir import batches, files, owned
from buildpy.builddir.batches import Job, Parts, Role
from buildpy.builddir.layout import Layout
from buildpy.errors import some
from buildpy.toolchains.common_flags import asks_for_rdc, may_fuse_arithmetic
from buildpy.toolchains.direct import Direct
from buildpy.toolchains.languages import C
from buildpy.unity import clashes, roles, text
from buildpy.unity.alone import Alone

Slot = Callable[[], AbstractContextManager[None]]  # waits for a job slot, and holds it
_MAX_THREADS = 6
_Preprocessed = tuple[list[str], list[str]]  # the text of each pass, and the toolkit's folders
_WHY = {
    Role.HAS_MAIN: "defines main",
    Role.RUNS_AT_START: "may run code before main",
    Role.SORTED_BY_LINKER: "has a constructor attribute, a weak symbol or a section of its own",
}


class Divider:
    def __init__(self, job: Job, watching: Mapping[str, str], slot: Slot | None = None) -> None:
        """`watching` holds the variables that start the watcher. With `slot`, sources are read side by side."""
        self._job, self._is_c = job, job.language == C.name
        self._paths = {source: os.path.normpath(source) for source in job.sources}
        self._alone: dict[str, list[Alone]] = {}  # for each pass; none if the preprocessor fails
        self.logs: dict[str, bytes] = {}  # what the watcher saw of each source
        rdc = any(map(asks_for_rdc, job.command))
        self._may_fuse = may_fuse_arithmetic(job.command)
        # Only one thread reads, as equal declarations must be one object.
        with ThreadPoolExecutor(min(len(job.sources), _MAX_THREADS) if slot else 1) as pool:
            results = pool.map(partial(self._watched, watching, slot or nullcontext), job.sources)
            for source, (preprocessed, log) in zip(job.sources, results, strict=True):
                self._alone[source] = [Alone(source, it, is_c=self._is_c, rdc=rdc) for it in self._read(*preprocessed)]
                self.logs[source] = log
        self.broken = [source for source, passes in self._alone.items() if not passes]
        self.reasons = dict.fromkeys(f"{os.path.basename(source)} has an error of its own" for source in self.broken)

    def verdict(self, layout: Layout) -> Parts:
        """The groups that can share a compile; only one, if the batch is fine."""
        found = self.roles([source for source in self._job.sources if source not in self.broken])
        if found:
            batches.note_roles(layout, found)
        misplaced = batches.misplaced(layout, found)
        parts = self._divide({*misplaced, *self.broken})
        reason = some([*(f"{os.path.basename(each)} {_WHY[found[each]]}" for each in misplaced), *self.reasons], 3)
        # A compiler may start these from sections of their own, which lose their turn when objects are joined.
        starts = (start for passes in self._alone.values() for each in passes for start in each.starts)
        is_ordered = Role.RUNS_AT_START in found.values() and any(it.is_generic or it.is_inline for it in starts)
        return Parts(parts=parts, reason=reason, broken=self.broken, needs_own_objects=bool(misplaced) or is_ordered)

    def roles(self, group: Sequence[str]) -> dict[str, Role]:
        """What the objects of a group would mean to a link, for those that mean more than their symbols."""
        found = {
            source: max(
                roles.in_batch(each, [self._alone[it][number] for it in group])
                for number, each in enumerate(self._alone[source])
            )
            for source in group
        }
        return {source: role for source, role in found.items() if role > Role.PLAIN}

    def _divide(self, apart: Container[str]) -> list[list[str]]:
        left = [source for source in self._job.sources if source not in apart]
        parts = [[source] for source in self._job.sources if source in apart]
        while left:
            parts.append(self._group(left))
            left = [source for source in left if source not in parts[-1]]
        return parts

    def _group(self, sources: Sequence[str]) -> list[str]:
        """The first source, and those of the others that can follow it."""
        first, *others = sources
        group = [first]
        for source in others:
            pairs = (pair for each in group for pair in zip(self._alone[each], self._alone[source], strict=True))
            if reason := next(filter(None, (clashes.between(*pair, may_fuse=self._may_fuse) for pair in pairs)), ""):
                self.reasons[reason] = None
            else:
                group.append(source)
        while len(group) > 1 and (changed := self._changed_in(group)):
            self.reasons |= dict.fromkeys(changed.values())
            kept = [source for source in group if self._paths[source] not in changed]
            group = kept if kept[:1] == [first] else [first]
        return group

    def _changed_in(self, group: list[str]) -> dict[str, str]:
        job = self._job
        lines = dict(zip(job.sources, files.read(job.stub).splitlines(keepends=True), strict=True))
        stub = f"{os.path.dirname(job.stub)}/{os.getpid()}.{os.path.basename(job.stub)}"
        files.write(stub, b"".join(map(lines.__getitem__, group)))
        try:
            passes = self._read(*self._preprocess(stub, [*job.command, *job.batch_flags], {}))
        finally:
            owned.remove(stub)
        if not passes:
            return {self._paths[group[-1]]: "the preprocessor fails on the batch"}
        found: dict[str, str] = {}
        for number, each in enumerate(passes):
            found |= clashes.changed_by(each, {self._paths[source]: self._alone[source][number] for source in group})
        return found

    def _watched(self, watching: Mapping[str, str], slot: Slot, source: str) -> tuple[_Preprocessed, bytes]:
        with slot(), tempfile.NamedTemporaryFile(dir=os.path.dirname(self._job.stub)) as log:
            # By this spelling the watcher knows ninja's folder, and logs paths from there, as it does for a step.
            variables = {**watching, "BUILDPY_WATCH": f"/proc/{os.getpid()}/cwd/{os.path.relpath(log.name)}"}
            return self._preprocess(source, self._job.command, variables), log.read()

    def _preprocess(self, source: str, command: Sequence[str], variables: Mapping[str, str]) -> _Preprocessed:
        try:
            return Direct(command, self._job.language, variables).preprocess(source)
        except subprocess.CalledProcessError:
            return [], []

    def _read(self, passes: list[str], folders: list[str]) -> list[text.Text]:
        # A batch reaches its sources by a longer way, which a link may make another path.
        passes = [each.replace(f' "{self._job.way_back}', ' "') for each in passes]
        return [text.read(each, self._paths.values(), folders, is_c=self._is_c) for each in passes]
