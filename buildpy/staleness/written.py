"""Tells the files that steps have written from others that lie at the paths of their outputs."""

import os
from collections.abc import Collection

from buildpy.builddir import history
from buildpy.builddir.paths import Paths
from buildpy.staleness import records
from buildpy.staleness.disk import Disk


def left_by_steps(paths: Paths, names: Collection[str]) -> set[str]:
    """Those of some outputs that are as a step left them. Their names start at the output folder.

    That the plan names a path shows nothing: its step may never have run, or the file was replaced since.
    """
    if not names:
        return set()
    layout, disk = paths.layout, Disk(paths.layout)
    logged = history.read_log(layout).steps
    last = records.Records(layout.state(records.NAME)).last.values()
    recorded = {path: value for record in last for path, value, _ in record.outputs}

    def is_as_left(path: str) -> bool:
        absolute = paths.absolute(path)
        if path not in logged and path not in recorded:
            return False
        if os.path.islink(absolute):  # it holds nothing, and what it leads to may have changed
            return True
        if path in recorded:
            return disk.holds((path, recorded[path]))
        # The records are a cache. ninja writes its log when a step has ended.
        log = f"{layout.out}/{history.LOG}"
        return os.path.exists(absolute) and os.stat(absolute).st_mtime_ns <= os.stat(log).st_mtime_ns

    return {name for name in names if is_as_left(paths(os.path.join(layout.out, name)))}
