"""Records the files that a test's script reads, such as the modules that it imports, for `affected`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from buildpy.builddir import files
from buildpy.builddir.layout import Layout
from buildpy.staleness import facts, watcher
from buildpy.staleness.disk import Disk
from buildpy.staleness.facts import Facts
from buildpy.staleness.log import Reader


def load(layout: Layout, name: str) -> Facts:
    """What a run read the last time that it ran."""
    return facts.load(_path(layout, name)) or ((), ())


@contextmanager
def watching(layout: Layout, name: str, environment: dict[str, str]) -> Iterator[dict[str, str]]:
    with watcher.watching(layout, environment) as (watched, log):
        yield watched
        disk = Disk(layout)
        seen = Reader(disk, "/", {}, by_stamp=True).read(files.read(log), time.time_ns(), is_command=True)
    with suppress(OSError):  # a folder that was copied here may be read-only
        facts.save(_path(layout, name), facts.Grouper(layout.ninja_dir).group(seen.found, seen.missed))


def _path(layout: Layout, name: str) -> str:
    return layout.state(f"read/{watcher.step_name(name)}")
