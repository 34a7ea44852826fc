"""`--shard I/N`: splits targets or tests evenly among machines."""

import heapq
import re
from collections.abc import Iterable, Mapping
from statistics import median

from buildpy.builddir.plan import Plan
from buildpy.builddir.results import Timings
from buildpy.errors import UserError


def parse(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UserError(f"'{text}' is not a shard", hint="write I/N, with I from 1 to N, as in --shard 2/4")
    return int(found[1]), int(found[2])


def take(names: Iterable[str], shard: tuple[int, int], seconds: Mapping[str, float]) -> set[str]:
    """One shard's items. It depends on nothing but the arguments, so every machine agrees on the split.

    That is why a folder's own timings are never used here.
    """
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


def target_seconds(plan: Plan, timings: Timings) -> dict[str, float]:
    usual = median(timings.sources.values() or [1.0])
    return {
        name: sum(timings.sources.get(source.path, usual) for source in target.sources)
        for name, target in plan.targets.items()
    }
