"""Sizes ninja's pools so that the compiles which may run together fit in memory."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from buildpy.graph.model import Graph


class Pool(Struct, frozen=True, order=True):
    name: str
    depth: int  # how many of its edges may run at once


def by_memory(graph: Graph, budget: int, jobs: int) -> dict[str, Pool]:
    """The pool of each compile, by its output."""
    pools = share((each.flags.memory for each in graph.jobs.values()), budget, jobs)
    return {output: pools[each.flags.memory] for output, each in graph.jobs.items()}


def share(needs: Iterable[int], budget: int, jobs: int) -> dict[int, Pool]:
    """A pool for each amount of memory that some compile needs.

    An edge has one pool and no weight, so compiles are classed by need, and the classes split the budget.
    """
    counts = Counter(needs)
    classes = [[need] for need in sorted(counts, reverse=True)]
    # Each class gets at least one slot. Where those do not fit together, the largest classes take turns in one.
    while len(classes) > 1 and sum(each[0] for each in classes) > budget:
        classes[:2] = [classes[0] + classes[1]]
    sizes = [sum(counts[need] for need in each) for each in classes]
    depths = [1] * len(classes)
    left = budget - sum(each[0] for each in classes)
    for cap in (jobs, max(sizes, default=0)):  # first up to ninja's default -j, then what is left over
        while able := [i for i, each in enumerate(classes) if depths[i] < min(cap, sizes[i]) and each[0] <= left]:
            # Give a slot to the class with the most work for each slot. A compile that needs more memory is slower too.
            chosen = max(able, key=lambda i: sizes[i] * classes[i][0] / depths[i])
            depths[chosen] += 1
            left -= classes[chosen][0]
    return {need: Pool(_name(each[0]), depths[i]) for i, each in enumerate(classes) for need in each}


def _name(need: int) -> str:
    return f"memory_{need}" if need % (1 << 20) else f"memory_{need >> 20}M"
