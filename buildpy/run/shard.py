"""Splits work among machines."""

import heapq
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median

from buildpy.errors import UserError
from buildpy.store import batches, files, graph, history, settings
from buildpy.store.layout import Layout, plain_name
from buildpy.store.paths import Paths
from buildpy.store.plan import Plan
from buildpy.store.results import TIMINGS, Timings


def parse(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UserError(f"'{text}' is not a shard", hint="write I/N, with I from 1 to N, as in --shard 2/4")
    return int(found[1]), int(found[2])


def take(names: Iterable[str], shard: tuple[int, int], seconds: Mapping[str, float]) -> set[str]:
    """One shard's items. It depends on nothing but the arguments, so every machine agrees on the split."""
    index, total = shard
    unique = set(names)
    usual = median([seconds[name] for name in unique if name in seconds] or [1.0])
    loads = [(0.0, 0, number) for number in range(1, total + 1)]
    mine = set()
    for name in sorted(unique, key=lambda name: (-seconds.get(name, usual), name)):  # the longest to the idlest
        load, items, number = loads[0]
        heapq.heapreplace(loads, (load + seconds.get(name, usual), items + 1, number))
        if number == index:
            mine.add(name)
    return mine


def read_timings(paths: Sequence[str]) -> Timings:
    """Only files that are named count: a machine's own timings would make it disagree with the others."""
    merged = Timings()
    for path in sorted(paths):
        one = files.load(path, Timings, f"--timings takes the {TIMINGS} of an earlier build or test")
        merged.tests.update(one.tests)
        merged.sources.update(one.sources)
    return merged


def target_seconds(plan: Plan, timings: Timings) -> dict[str, float]:
    usual = median(timings.sources.values() or [1.0])
    return {
        name: sum(timings.sources.get(source.path, usual) for source in target.sources)
        for name, target in plan.targets.items()
    }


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
        for source in (source for target in plan.targets.values() for source in target.sources):
            if (seconds := by_object.get(plain_name(source.path))) is not None:
                timings.sources[source.path] = seconds
    files.save(path, timings)


def _shares_of_batches(
    layout: Layout, made: Iterable[str], seconds_of: Callable[[str, float], float]
) -> dict[str, float]:
    """The sources of a batch share its time."""
    paths = Paths(settings.root_of(layout.out, settings.load(layout.out)), layout)
    return {
        plain_name(paths.below(paths.absolute(source))): seconds_of(batch.output.path, 0) / len(batch.members)
        for batch in filter(None, map(graph.load(layout).compiles.get, made))
        for source in batch.members
    }


def record_sources(layout: Layout, plan: Callable[[], Plan]) -> None:
    """As `record`, unless ninja has logged no step since the last time."""
    mark, log = layout.state("timed"), repr(files.signature(f"{layout.out}/{history.LOG}")).encode()
    if not (os.path.isfile(f"{layout.out}/{TIMINGS}") and os.path.isfile(mark) and files.read(mark) == log):
        record(layout, plan=plan())
        files.write(mark, log)
