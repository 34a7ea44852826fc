"""Keeps timings.json up to date: the seconds that each test and source took, by which shards are balanced."""

import os
from collections.abc import Callable, Container, Iterable, Mapping

from buildpy.builddir import batches, files, graph, history, settings
from buildpy.builddir.layout import Layout, plain_name
from buildpy.builddir.paths import Paths
from buildpy.builddir.plan import Plan
from buildpy.builddir.results import TIMINGS, Timings


def record(layout: Layout, *, tests: Mapping[str, float] | None = None, plan: Plan | None = None) -> None:
    """Add the times of tests, or those of the plan's sources from ninja's log, to the folder's timings."""
    path = f"{layout.out}/{TIMINGS}"
    timings = files.load_cache(path, Timings) or Timings()
    timings.tests.update(tests or {})
    if plan:
        log = history.read_log(layout)
        seconds_of = history.timer(history.load(layout), log)
        by_object = {history.family(output).partition("obj/")[2]: seconds_of(output, 0) for output in log.steps}
        if os.path.exists(layout.state(batches.NAME)):
            by_object |= _shares_of_batches(layout, log.steps, seconds_of)
        if any(map(history.is_part, log.steps)):
            by_object |= _sums_of_parts(layout, log.steps, seconds_of)
        for source in (source for target in plan.targets.values() for source in target.sources):
            if (seconds := by_object.get(plain_name(source.path))) is not None:
                timings.sources[source.path] = seconds
    files.save(path, timings)


def _shares_of_batches(
    layout: Layout, made: Iterable[str], seconds_of: Callable[[str, float], float]
) -> dict[str, float]:
    """Divide each batch's time equally among its sources."""
    paths = Paths(settings.root_of(layout.out, settings.load(layout.out)), layout)
    return {
        plain_name(paths.below(paths.absolute(source))): seconds_of(batch.output.path, 0) / len(batch.members)
        for batch in filter(None, map(graph.load(layout).compiles.get, made))
        for source in batch.members
    }


def _sums_of_parts(layout: Layout, made: Container[str], seconds_of: Callable[[str, float], float]) -> dict[str, float]:
    return {
        history.family(output).partition("obj/")[2]: sum(seconds_of(each.output.path, 0) for each in parts)
        for output, parts in graph.load(layout).parts.items()
        if output in made
    }


def record_sources(layout: Layout, plan: Callable[[], Plan]) -> None:
    """Record the sources' times, unless ninja has run no step since the last call."""
    mark, log = layout.state("timed"), repr(files.signature(f"{layout.out}/{history.LOG}")).encode()
    if not (os.path.isfile(f"{layout.out}/{TIMINGS}") and os.path.isfile(mark) and files.read(mark) == log):
        record(layout, plan=plan())
        files.write(mark, log)
