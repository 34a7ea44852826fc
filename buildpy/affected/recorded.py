"""Uses the watcher's records to find the targets that read a changed file when they were last built or run."""

import os
from collections.abc import Callable, Collection

from buildpy.builddir import files, runs
from buildpy.builddir.folder import Folder
from buildpy.builddir.layout import relative
from buildpy.kinds import KINDS
from buildpy.staleness import facts
from buildpy.staleness.disk import Disk
from buildpy.staleness.facts import Facts, Found, Missed
from buildpy.staleness.verdicts import Verdicts
from buildpy.testing import reads

CERTAIN = ""  # in place of a doubt
_OF_FILES = (facts.CONTENTS, facts.STAMP, facts.KIND, facts.LINK, facts.REAL)


class Recorded:
    def __init__(self, folder: Folder, is_changed: Callable[[str], bool], added_or_deleted: Collection[str]) -> None:
        """`is_changed` tells whether a file has changed."""
        self._paths, self._is_changed, self._added_or_deleted = folder.paths, is_changed, added_or_deleted
        self._graph = folder.graph()
        self._records = Verdicts(folder.paths, self._graph, Disk(folder.layout)).records.last
        self._of_runs: dict[str, list[Facts]] = {}
        for run in files.load(folder.layout.state(runs.NAME), runs.Runs).runs:
            self._of_runs.setdefault(run.target, []).append(reads.load(folder.layout, run.name))
        self._below: dict[str, set[str]] = {}  # by folder: the relative paths that lead to added or deleted files
        for path in added_or_deleted:
            names = path.split("/")
            for start in range(1, len(names)):
                below = ("/".join(names[start:end]) for end in range(start + 1, len(names) + 1))
                self._below.setdefault("/".join(names[:start]) or "/", set()).update(below)
        self._known: dict[int, str | None] = {}  # by the identity of a group of facts

    def has_run(self, target: str) -> bool:
        node = self._graph.nodes.get(target)
        if node and KINDS[node.kind].generates:
            return any(each in self._records for each in self._graph.outputs_of(node))
        return all(map(any, self._of_runs.get(target, ())))

    def why_affected(self, target: str) -> str | None:
        """None if the target's records show no changed file. Otherwise a doubt, or CERTAIN."""
        node = self._graph.nodes.get(target)
        records = (
            [self._records[each] for each in self._graph.outputs_of(node) if each in self._records] if node else []
        )
        if any(self._is_changed(self._paths.absolute(path)) for record in records for path in record.needs):
            return CERTAIN
        reasons = set()
        for found, missed in (*(record.facts for record in records), *self._of_runs.get(target, ())):
            for groups, judge in ((found, self._of_found), (missed, self._of_missed)):
                for group in groups:
                    if id(group) not in self._known:
                        self._known[id(group)] = judge(group)  # type: ignore[arg-type]
                    reasons.add(self._known[id(group)])
        return min((each for each in reasons if each is not None), default=None)

    def _of_found(self, group: Found) -> str | None:
        doubt = None
        for path, value in group:
            if value[0] in _OF_FILES and path != "." and self._is_changed(self._paths.absolute(path)):
                return CERTAIN
            if value[0] == facts.NAMES and (folder := self._paths.absolute(path)) in map(
                os.path.dirname, self._added_or_deleted
            ):
                doubt = f"a file came or went in {relative(folder, self._paths.root)}, a folder that was listed"
        return doubt

    def _of_missed(self, group: Missed) -> str | None:
        folder, paths = group
        below = self._below and self._below.get(os.path.realpath(self._paths.absolute(folder)))
        return CERTAIN if below and not below.isdisjoint(map(os.path.normpath, paths)) else None
