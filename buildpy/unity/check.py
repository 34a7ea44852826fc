"""Preprocesses a batch and each of its sources, and divides them into groups that can share a compile."""

import os
import subprocess
from collections.abc import Container, Mapping, Sequence

from buildpy.builddir import files, owned
from buildpy.builddir.batches import Job, Role
from buildpy.toolchains.common_flags import asks_for_rdc
from buildpy.toolchains.direct import Direct
from buildpy.toolchains.languages import C
from buildpy.unity import clashes, roles, text
from buildpy.unity.clashes import Alone


class Divider:
    def __init__(self, job: Job, watching: Mapping[str, str]) -> None:
        """`watching` holds the variables that start the watcher."""
        self._job, self._is_c = job, job.language == C.name
        self._paths = {source: os.path.normpath(source) for source in job.sources}
        self._alone: dict[str, list[Alone]] = {}  # for each pass; none if the preprocessor fails
        self.reasons: dict[str, None] = {}
        rdc = any(map(asks_for_rdc, job.command))
        for source in job.sources:
            passes = self._read(source, job.command, watching)
            self._alone[source] = [Alone(source, each, is_c=self._is_c, rdc=rdc) for each in passes]
            if not passes:
                self.reasons[f"{os.path.basename(source)} has an error of its own"] = None

    def roles(self) -> dict[str, Role]:
        """What each source's object would mean to a link."""
        read = {source: passes for source, passes in self._alone.items() if passes}
        return {
            source: max(
                roles.in_batch(each, [it[number] for it in read.values()]) for number, each in enumerate(passes)
            )
            for source, passes in read.items()
        }

    def divide(self, apart: Container[str]) -> list[list[str]]:
        left = [source for source in self._job.sources if self._alone[source] and source not in apart]
        parts = [[source] for source in self._job.sources if source not in left]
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
            if reason := next(filter(None, (clashes.between(*pair) for pair in pairs)), ""):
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
            passes = self._read(stub, [*job.command, *job.batch_flags], {})
        finally:
            owned.remove(stub)
        if not passes:
            return {self._paths[group[-1]]: "the preprocessor fails on the batch"}
        found: dict[str, str] = {}
        for number, each in enumerate(passes):
            found |= clashes.changed_by(each, {self._paths[source]: self._alone[source][number] for source in group})
        return found

    def _read(self, source: str, command: Sequence[str], variables: Mapping[str, str]) -> list[text.Text]:
        try:
            passes, folders = Direct(command, self._job.language, variables).preprocess(source)
        except subprocess.CalledProcessError:
            return []
        # A batch reaches its sources by a longer way, which a link may make another path.
        passes = [each.replace(f' "{self._job.way_back}', ' "') for each in passes]
        return [text.read(each, self._paths.values(), folders, is_c=self._is_c) for each in passes]
