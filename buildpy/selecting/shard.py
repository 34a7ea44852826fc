"""`--shard I/N`: splits targets or tests evenly among machines."""

import heapq
import re
from collections.abc import Iterable, Mapping, Sequence
from statistics import median

from buildpy.builddir import files
from buildpy.builddir.plan import Plan
from buildpy.builddir.results import TIMINGS, Timings
from buildpy.errors import UserError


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
    # longest first, to the least loaded
    for name in sorted(unique, key=lambda name: (-seconds.get(name, usual), name)):
        load, items, number = loads[0]
        heapq.heapreplace(loads, (load + seconds.get(name, usual), items + 1, number))
        if number == index:
            mine.add(name)
    return mine


def read_timings(paths: Sequence[str]) -> Timings:
    """Merge the files of --timings. The folder's own timings are not used, as machines would then split differently."""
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
