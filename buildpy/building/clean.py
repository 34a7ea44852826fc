"""`buildpy clean`: removes the files that the build's steps made, and no others."""

import os
from collections.abc import Iterator
from contextlib import suppress

from buildpy.builddir import history, made, owned
from buildpy.builddir.folder import Folder
from buildpy.builddir.layout import is_inside
from buildpy.errors import UserError
from buildpy.graph.actions import BATCH_LOG, BATCH_PARTS
from buildpy.staleness import check, records, written

# What rules leave beside an output when they fail, or as a folder of their own.
_BESIDE = (".d", ".rsp", ".ar", ".all", ".new", ".nvvm", BATCH_LOG, BATCH_PARTS)


def clean(folder: Folder) -> None:
    """Other files stay, also in obj/, where a program that is trained writes its profiles."""
    layout, objects = folder.layout, f"{folder.layout.out}/obj"
    with suppress(UserError):  # without a graph, the last records and ninja's log must do
        check.read_logs(folder.paths, folder.graph)
    outputs = {path for path in map(folder.paths.absolute, _written(folder)) if is_inside(path, objects)}
    made.remove(layout, [*written.left_by_steps(folder.paths, made.load(layout).built), *outputs])
    for path in (f"{objects}/{records.EARLIER}", *(output + ending for output in outputs for ending in _BESIDE)):
        if os.path.lexists(path) and owned.is_ours(path):
            owned.remove_tree(path)
    for empty, _, _ in os.walk(objects, topdown=False):
        with suppress(OSError):
            os.rmdir(empty)


def _written(folder: Folder) -> Iterator[str]:
    """The outputs and side files of the steps, also of those that ran under earlier settings."""
    yield from history.read_log(folder.layout).steps
    for record in records.Records(folder.layout.state(records.NAME)).last.values():
        yield from (path for path, _, _ in (*record.outputs, *record.side_files))
    with suppress(UserError):
        yield from folder.graph().compiles
