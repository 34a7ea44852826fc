"""The check: sets each step's record beside the disk, and tells ninja which steps are up to date.

Plain `ninja` and `buildpy build` both run it first. `explain` and `build -n` stop at its verdicts.
"""

import os
import time
from collections import Counter
from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter

from buildpy.graph.actions import Compile
from buildpy.graph.model import Graph
from buildpy.staleness import facts, quick, records, watcher
from buildpy.staleness.facts import Disk, Fact
from buildpy.staleness.ninja_deps import DepsLog
from buildpy.staleness.records import Action, Output, Record, Recorder, Records, Steps
from buildpy.store import files
from buildpy.store.layout import CHECKED, Layout
from buildpy.store.paths import Paths

MOST_KEPT = 2  # earlier objects of each compile
# Why a step is out of date: the fact that no longer holds, or one of these in place of a fact's value.
NEVER_RAN, OTHER_COMMAND, OUTPUT = "never ran", "other command", "output"


class Verdicts:
    """Changes nothing."""

    def __init__(self, paths: Paths, graph: Graph, disk: Disk) -> None:
        self.paths, self.steps, self.disk = paths, Steps(graph), disk
        self.records, self.deps = Records(paths.layout.state(records.NAME)), DepsLog(paths.layout)
        self.recorder = Recorder(paths, self.steps, disk, self.records, self.deps)
        self.recorder.run()
        self.stale: dict[str, Fact] = {}  # by output
        self.returning: dict[str, Record] = {}  # the earlier objects that are right again
        last = self.records.last
        # Where steps write one file in turn, none of them is to blame for what it holds.
        self._writers = Counter(
            each[0] for path in self.steps.checked if path in last for each in last[path].side_files
        )

    def judge(self) -> "Verdicts":
        for output, action in self.steps.checked.items():
            record = self.records.last.get(output)
            if fault := self._fault(action, record) if record else (output, NEVER_RAN):
                kept = self.records.earlier.get(output, ())
                if earlier := next((each for each in kept if not self._fault(action, each, is_kept=True)), None):
                    self.returning[output] = earlier
                else:
                    self.stale[output] = fault
        return self

    def _fault(self, action: Action, record: Record, *, is_kept: bool = False) -> Fact | None:
        if record.command != self.steps.command(action) or not all(map(self.steps.makers.__contains__, record.needs)):
            return action.output.path, OTHER_COMMAND
        return self.disk.change(record.facts) or self.changed_output(record, is_kept=is_kept)

    def changed_output(self, record: Record, *, is_kept: bool = False) -> Fact | None:
        for number, (path, value, _) in enumerate(self.files_of(record)):
            if not self.disk.holds((self.kept_path(record, number) if is_kept else path, value)):
                return path, OUTPUT
        return None

    def files_of(self, record: Record) -> tuple[Output, ...]:
        return record.outputs + tuple(each for each in record.side_files if self._writers[each[0]] < 2)

    def kept_path(self, record: Record, number: int) -> str:
        """Below obj/, so that `clean` removes it."""
        return f"{self.paths.out}obj/_earlier/{watcher.step_name(record.outputs[0][0])}.{record.ended}.{number}"

    def needs(self) -> dict[str, list[str]]:
        """For each step that is up to date, the files of other steps for which ninja is to run it again."""
        makers, needed, undeclared = self.steps.makers, {}, {}
        for output, action in self.steps.checked.items():
            if output not in self.stale:
                record = self.returning.get(output) or self.records.last[output]
                declared = [path for path in (*action.inputs, *action.implicit) if path in makers]
                needed[output] = declared if isinstance(action, Compile) else []  # build.ninja has those of the others
                if others := record.needs and sorted(set(record.needs).difference(declared)):
                    needed[output] += others
                    waited_for = {makers[path].output.path for path in declared}
                    undeclared[output] = [path for path in others if makers[path].output.path not in waited_for]
        if any(undeclared.values()):
            self._break_cycles(needed, undeclared)
        return needed

    def _break_cycles(self, needed: dict[str, list[str]], undeclared: dict[str, list[str]]) -> None:
        """A script that walks the project comes across the programs that are made from its own output."""
        makers = self.steps.makers
        while True:
            before = {
                output: {
                    makers[path].output.path for path in (*each.waits_for, *needed.get(output, ())) if path in makers
                }
                for output, each in self.steps.all.items()
            }
            try:
                return TopologicalSorter(before).prepare()
            except CycleError as error:
                for output in error.args[1]:
                    dropped = {path for path in undeclared.get(output, ()) if makers[path].output.path in error.args[1]}
                    needed[output] = [path for path in needed.get(output, ()) if path not in dropped]


def begin(layout: Layout) -> tuple[Disk, int]:
    """A new view of the disk, and the time by its clock. That moves in steps, so it waits for the next."""
    began = _clock(layout)
    for _ in range(20):
        if (now := _clock(layout)) > began:
            break
        time.sleep(0.001)
    return Disk(layout), now


def _clock(layout: Layout) -> int:
    with open(layout.state("clock"), "wb") as file:
        os.utime(file.fileno())
        return os.fstat(file.fileno()).st_mtime_ns


def read_logs(paths: Paths, graph: Callable[[], Graph]) -> None:
    """Before a configure: the steps that have run must be recorded by the graph that they ran from."""
    folder = paths.layout.state(quick.LOGS)
    if os.path.isdir(folder) and os.listdir(folder):
        disk, began = begin(paths.layout)
        _store(Verdicts(paths, graph(), disk))
        disk.save(began, is_whole=False)


def check(paths: Paths, graph: Graph, disk: Disk, began: int) -> Verdicts:
    """`disk` and `began` are from `begin`. The caller holds the folder, and has found its configure up to date."""
    verdicts = Verdicts(paths, graph, disk).judge()
    layout, known = paths.layout, verdicts.records
    for output in (*verdicts.stale, *verdicts.returning):
        _exchange(verdicts, output)
    entries = {}
    for output, needed in verdicts.needs().items():
        for path, value, then in known.last[output].outputs if output in known.last else ():
            _restore_time(disk, path, value, then)
        if output not in verdicts.stale and (made := disk.stamp(output)):
            entries[output] = made[2], needed
    for output in (
        known.last.keys() - verdicts.steps.checked.keys()
    ):  # those of other settings stay while their files do
        if output not in known.earlier and not os.path.lexists(disk.absolute(output)):
            del known.last[output]
            known.has_changed = True
    _store(verdicts)
    if verdicts.deps.replace(entries):
        reload_manifest(layout)
    for path in (known.path, verdicts.deps.path):
        disk.changed_by_us(path)
    disk.save(began, is_whole=True)
    quick.save_variables(layout.state(""), disk.variables)
    return verdicts


def reload_manifest(layout: Layout) -> None:
    """A ninja that is waiting for the check loads its manifest and its logs again if this file gets a new time."""
    files.write(layout.state(CHECKED), b"", time=time.time_ns())


def _store(verdicts: Verdicts) -> None:
    verdicts.records.save()
    for path in verdicts.recorder.logs:
        files.remove(path)
    os.makedirs(verdicts.paths.layout.state(quick.LOGS), exist_ok=True)
    watcher.tell_of(verdicts.paths.layout, verdicts.recorder.unwatched)


def _exchange(verdicts: Verdicts, output: str) -> None:
    """Put aside an object that is out of date, for when its files come back, and bring back one whose files have."""
    known, disk = verdicts.records, verdicts.disk
    last, back = known.last.get(output), verdicts.returning.get(output)
    kept = [each for each in known.earlier.get(output, ()) if each is not back]

    def move(record: Record, *, away: bool) -> None:
        for number, (path, value, _) in enumerate(verdicts.files_of(record)):
            source, target = (path, verdicts.kept_path(record, number))[:: 1 if away else -1]
            os.makedirs(os.path.dirname(disk.absolute(target)), exist_ok=True)
            os.replace(disk.absolute(source), disk.absolute(target))
            disk.changed_by_us(source)
            disk.changed_by_us(target, value)
        known.has_changed = True

    if last and last.can_be_kept and not verdicts.changed_output(last):
        move(last, away=True)
        kept = [last, *(each for each in kept if each.ended != last.ended)]
    if back:
        move(back, away=False)
        if not last or back.ended != last.ended:  # what was linked since then has another object in it
            now = time.time_ns()
            back = back._replace(
                outputs=tuple((path, value, _touch(disk, path, value)) for path, value, _ in back.outputs)
            )
            back = back._replace(ended=now)
        known.last[output] = verdicts.returning[output] = back
    for record in kept[MOST_KEPT:]:
        for number in range(len(record.outputs + record.side_files)):
            files.remove(disk.absolute(verdicts.kept_path(record, number)))
            disk.changed_by_us(verdicts.kept_path(record, number))
    if kept or output in known.earlier:
        known.earlier[output] = kept[:MOST_KEPT]


def _touch(disk: Disk, path: str, value: str, then: int | None = None) -> int:
    os.utime(disk.absolute(path)) if then is None else os.utime(disk.absolute(path), ns=(then, then))
    disk.changed_by_us(path, value)
    return (disk.stamp(path) or (0, 0, 0))[2]


def _restore_time(disk: Disk, path: str, value: str, then: int) -> None:
    """ninja compares the times of outputs, which a copy or `touch` changes. A link's time is that of another file."""
    if (found := disk.stamp(path)) and found[2] != then and value.startswith(facts.CONTENTS):
        own = os.lstat(disk.absolute(path))
        if own.st_ino == found[0] and own.st_nlink == 1 and own.st_uid == os.geteuid():
            _touch(disk, path, value, then)
