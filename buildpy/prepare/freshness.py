"""Tells whether a configured folder is up to date, and tells ninja so. Light to import: ninja may ask on every run.

ninja starts a check when a watched path is newer than the file `checked`, or when that file is missing. It is written
only after a check has passed, so a check or a configure that is cut short is done again.
"""

import os
import sys
import time
from collections.abc import Iterable, Mapping

from buildpy.errors import describe, some
from buildpy.prepare.folders import Folders
from buildpy.prepare.listing import EDITION, NAME, Inputs
from buildpy.store import files, history
from buildpy.store.files import Signature
from buildpy.store.layout import CHECKED, Layout, is_inside
from buildpy.store.paths import Paths


def is_current(layout: Layout) -> bool:
    return _check(layout) is not None


def has_moved(layout: Layout) -> bool:
    inputs = files.load_cache(layout.state(NAME), Inputs)
    return inputs is None or inputs.out != layout.out


def confirm(layout: Layout, *, tell_log: bool) -> bool:
    """As `is_current`, but a folder that is current is marked so."""
    began = passed_moment(layout)
    passed = _check(layout)
    if passed is None:
        return False
    inputs, folders = passed
    times = _times(inputs.watched, inputs.files | folders.signatures)
    if times.keys() != set(inputs.watched) or max(times.values()) > _now(layout):  # ninja would ask again for ever
        return False
    folders.save()
    os.utime(layout.state("clock"), ns=(began, began))
    os.replace(layout.state("clock"), layout.state(CHECKED))
    log = f"{layout.out}/{history.LOG}"
    if tell_log and os.path.isfile(log):
        # ninja trusts its log over the file. `ninja -t restat` would do this, but a newer ninja deletes an older log.
        with open(log, "a", encoding="utf-8") as file:
            file.write(f"0\t0\t{began}\t{Paths(inputs.root, layout).state(CHECKED)}\t0\n")
    return True


def passed_moment(layout: Layout) -> int:
    """The time now. File times move in steps, so it waits for the next: any later edit then has a later time."""
    began = _now(layout)
    for _ in range(20):
        if _now(layout) > began:
            break
        time.sleep(0.001)
    return began


def watchable(candidates: Iterable[str], paths: Paths, known: Mapping[str, Signature]) -> list[str]:
    """Those that ninja can watch. One that is dated in the future would always look changed."""
    times = _times(filter(str.isprintable, candidates), known)
    now, reset, left = _now(paths.layout), [], []
    for path in [path for path, changed in times.items() if changed > now]:
        if (is_inside(path, paths.root) or is_inside(path, paths.layout.out)) and os.stat(path).st_uid == os.getuid():
            os.utime(path, ns=(now, now))
            reset.append(path)
        else:
            left.append(path)
            del times[path]
    for named, outcome in ((reset, "is now dated today"), (left, "`ninja` will not notice a change to it")):
        if named:
            cause = f"{some(sorted(named))} was dated in the future, and so {outcome}"
            print(
                describe("warning", cause, hint="check the clocks of this machine and its file server"), file=sys.stderr
            )
    return sorted(times)


def _times(paths: Iterable[str], known: Mapping[str, Signature]) -> dict[str, int]:
    """Of those that exist. `known` has the signatures that were taken a moment ago."""
    return {path: found[0] for path in paths if (found := known.get(path) or files.signature(path))}


def _check(layout: Layout) -> tuple[Inputs, Folders] | None:
    inputs = files.load_cache(layout.state(NAME), Inputs)
    if inputs is None or inputs.edition != EDITION or inputs.changed(layout.out):
        return None
    folders = Folders(inputs.root, layout).as_before()
    if not folders.are_the_same_folders() or folders.changed_links():
        return None
    new_files, gone_files = folders.new_files(), folders.gone_files()
    if new_files or gone_files:
        from buildpy.prepare.hiding import Hiding
        from buildpy.store.header_log import HeaderLog

        if Hiding(HeaderLog(layout), new_files, gone_files, inputs.root).is_possible():
            return None
    return inputs, folders


def _now(layout: Layout) -> int:
    """By the clock that dates the output folder's files, which may be a file server's."""
    with open(layout.state("clock"), "wb") as file:
        os.utime(file.fileno())
        return os.fstat(file.fileno()).st_mtime_ns
