"""The seconds that each test and source took: those that a folder records, and those that it is given from another."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from buildpy.builddir import batches, files, graph, history, owned
from buildpy.builddir.layout import Layout, is_inside, relative
from buildpy.builddir.paths import Paths
from buildpy.builddir.results import TIMINGS, Timings
from buildpy.errors import UserError
from buildpy.graph.model import Graph

GIVEN = "given-timings.json"  # changing this file makes the next build configure again


def read(paths: Sequence[str]) -> Timings:
    """Merge the files of --timings. Of two times, the longer counts."""
    merged = Timings()
    for path in paths:
        one = files.load(path, Timings, f"--timings takes the {TIMINGS} of an earlier build or test")
        for known, more in ((merged.tests, one.tests), (merged.sources, one.sources)):
            known |= {name: max(seconds, known.get(name, 0)) for name, seconds in more.items()}
    return merged


def name_of(source: str, paths: Paths) -> str:
    """A source's name in a file of timings. That of a generated one is the same in every build folder."""
    path, out = paths.absolute(source), paths.layout.out
    return f"$build_dir/{relative(path, out)}" if is_inside(path, out) else relative(path, paths.root)


def given(layout: Layout) -> dict[str, float]:
    known = files.load_cache(layout.state(GIVEN), Timings) or Timings()
    return {source: seconds for source, seconds in known.sources.items() if seconds > 0}


def adopt(layout: Layout, timings: Timings, *, forget: bool = False) -> None:
    """Keep the times of sources for this folder's compiles. The unity batches that it never built are made anew.

    The file is written even if empty: to depend on a missing one, the quick check would have to watch a busy folder.
    """
    path, new = layout.state(GIVEN), Timings(sources=timings.sources)
    if (old := files.load_cache(path, Timings)) and (not (new.sources or forget) or new == old):
        return
    if new.sources and (known := batches.load(layout)).groups:
        built: set[str] = set()
        with suppress(UserError):  # the graph of a configure that was killed
            ran = filter(None, map(graph.load(layout).compiles.get, history.read_log(layout).steps))
            built = {source for each in ran for source in each.members or each.inputs}
        for group in known.groups.values():
            group[:] = [batch for batch in group if not built.isdisjoint(batch)]
        files.save(layout.state(batches.NAME), known)
    files.save(path, new)


def record(layout: Layout, *, tests: Mapping[str, float] = {}, sources: Mapping[str, float] = {}) -> None:
    path = f"{layout.out}/{TIMINGS}"
    if not owned.is_free_for(path, files.MARK):  # a test that runs in the output folder may write its own
        return
    timings = files.load_cache(path, Timings) or Timings()
    timings.tests.update(tests)
    timings.sources.update(sources)
    files.save(path, timings)


def record_sources(paths: Paths, read_graph: Callable[[], Graph]) -> None:
    """Record the sources' times, unless ninja has run no step since the last call."""
    layout = paths.layout
    mark, log = layout.state("timed"), repr(files.signature(f"{layout.out}/{history.LOG}")).encode()
    if not (os.path.isfile(f"{layout.out}/{TIMINGS}") and os.path.isfile(mark) and files.read(mark) == log):
        record(layout, sources=_of_sources(paths, read_graph()))
        files.write(mark, log)


def _of_sources(paths: Paths, built: Graph) -> dict[str, float]:
    """A source has the time of its longest compile, with all the parts; or an equal share of its batch's."""
    log, found = history.read_log(paths.layout), dict[str, float]()
    seconds_of = history.timer(history.load(paths.layout), log)
    for output in filter(log.steps.__contains__, built.compiles):
        sources = built.compiles[output].members or built.compiles[output].inputs
        seconds = round(sum(seconds_of(job, 0) for job in built.jobs_of([output])) / len(sources), 3)
        for name in (name_of(source, paths) for source in sources):
            found[name] = max(seconds, found.get(name, 0))
    return found
