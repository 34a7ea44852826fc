"""The whole staleness check: judges every step by its record, and tells ninja which are up to date.

Plain `ninja` and `buildpy build` both run it first.
"""

import os
import time
from collections.abc import Callable

from buildpy.builddir import files, owned
from buildpy.builddir.layout import CHECKED, Layout
from buildpy.builddir.paths import Paths
from buildpy.graph.model import Graph
from buildpy.staleness import facts, quick, watcher
from buildpy.staleness.disk import Disk
from buildpy.staleness.quick import INODE, MTIME
from buildpy.staleness.verdicts import Verdicts

MAX_KEPT = 2  # earlier objects to keep for each compile


def begin(layout: Layout) -> tuple[Disk, int]:
    """Start a check: a new view of the disk, and the file system's time.

    That clock moves in ticks, so wait for the next.
    """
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
    """Turn the waiting logs into records before a configure replaces the graph that their steps ran from."""
    folder = paths.layout.state(quick.LOGS)
    if os.path.isdir(folder) and os.listdir(folder):
        disk, began = begin(paths.layout)
        _store(Verdicts(paths, graph(), disk))
        disk.save(began, is_full_check=False)


def check(paths: Paths, graph: Graph, disk: Disk, began: int) -> None:
    """Run the check.

    `disk` and `began` are from `begin`. The caller holds the lock, and has found the configure current.
    """
    verdicts = Verdicts(paths, graph, disk).judge()
    for output in (*verdicts.stale, *verdicts.to_restore):
        _swap_objects(verdicts, output)
    entries = {}
    for output, needed in verdicts.needs().items():
        outputs = verdicts.records.last[output].outputs
        times = [_restore_time(disk, *each) for each in outputs]
        entries[output] = times[0], needed
    _forget_what_is_gone(verdicts)
    _store(verdicts)
    if verdicts.deps.replace(entries):
        reload_manifest(paths.layout)
    for path in (verdicts.records.path, verdicts.deps.path):
        disk.changed_by_us(path)
    disk.save(began, is_full_check=True)
    quick.save_variables(paths.layout.state(""), disk.variables)


def reload_manifest(layout: Layout) -> None:
    """Make a ninja that is waiting for the check load its manifest and logs again."""
    files.write(layout.state(CHECKED), b"", time=time.time_ns())


def _store(verdicts: Verdicts) -> None:
    verdicts.records.save()
    for path in verdicts.recorder.logs:
        owned.remove(path)
    os.makedirs(verdicts.paths.layout.state(quick.LOGS), exist_ok=True)
    watcher.report_unwatched(verdicts.paths.layout, verdicts.recorder.unwatched)


def _forget_what_is_gone(verdicts: Verdicts) -> None:
    """Drop the records of steps that have left the graph, once none of their objects is left on disk."""
    known = verdicts.records
    for output in known.last.keys() - verdicts.steps.checked.keys():
        kept = (verdicts.kept_path(each, 0) for each in known.earlier.get(output, ()))
        if not any(os.path.lexists(verdicts.disk.absolute(path)) for path in (output, *kept)):
            del known.last[output]
            known.earlier.pop(output, None)
            known.has_changed = True


def _swap_objects(verdicts: Verdicts, output: str) -> None:
    """Keep an out-of-date object in case the edit is undone, and restore a kept one whose inputs match again."""
    known, disk = verdicts.records, verdicts.disk
    last, back = known.last.get(output), verdicts.to_restore.get(output)
    kept = [each for each in known.earlier.get(output, ()) if each is not back]
    if last and last.can_be_kept and not verdicts.changed_output(last):
        for number, (path, value, _) in enumerate(verdicts.files_of(last)):
            _move(disk, path, verdicts.kept_path(last, number), value)
        kept, known.has_changed = [last, *(each for each in kept if each.ended != last.ended)], True
    if back:
        for number, (path, value, _) in enumerate(verdicts.files_of(back)):
            _move(disk, verdicts.kept_path(back, number), path, value)
        is_other = not last or back.ended != last.ended
        if is_other and output not in verdicts.steps.passed:  # give it a new time, so that its users relink
            dated = tuple((path, value, _set_mtime(disk, path, value)) for path, value, _ in back.outputs)
            back = back._replace(outputs=dated, ended=dated[0][2])
        known.last[output] = verdicts.to_restore[output] = back
        known.has_changed = True
    for record in kept[MAX_KEPT:]:
        for number in range(len(record.outputs + record.side_files)):
            owned.remove(disk.absolute(verdicts.kept_path(record, number)))
            disk.changed_by_us(verdicts.kept_path(record, number))
    if kept or back:
        known.earlier[output] = kept[:MAX_KEPT]


def _move(disk: Disk, source: str, target: str, value: str) -> None:
    os.makedirs(os.path.dirname(disk.absolute(target)), exist_ok=True)
    owned.move(disk.absolute(source), disk.absolute(target))
    disk.changed_by_us(source)
    disk.changed_by_us(target, value)


def _set_mtime(disk: Disk, path: str, value: str, then: int | None = None) -> int:
    """Give a file a time, by default the present. Returns the one that the file system has kept."""
    os.utime(disk.absolute(path)) if then is None else os.utime(disk.absolute(path), ns=(then, then))
    disk.changed_by_us(path, value)
    return os.stat(disk.absolute(path)).st_mtime_ns


def _restore_time(disk: Disk, path: str, value: str, then: int) -> int:
    """Undo a copy's or a `touch`'s change to an output's time, which ninja compares.

    Returns the time that it has now.
    """
    found = disk.stamp(path)
    if found and found[MTIME] != then and value.startswith(facts.CONTENTS):
        own = os.lstat(disk.absolute(path))  # a link's time is that of another file, which may be a source
        if own.st_ino == found[INODE] and own.st_nlink == 1 and own.st_uid == os.geteuid():
            return _set_mtime(disk, path, value, then)
    return found[MTIME] if found else 0
