"""Sizes ninja's pools so that the compiles which may run together fit in memory."""

from collections import Counter
from collections.abc import Iterable


def share(needs: Iterable[int], budget: int, jobs: int) -> dict[int, tuple[str, int]]:
    """For each amount of memory that some compile needs: the name and depth of its pool.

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
            # The class with the most work waiting for each slot; a hungry compile is a slow one.
            chosen = max(able, key=lambda i: sizes[i] * classes[i][0] / depths[i])
            depths[chosen] += 1
            left -= classes[chosen][0]
    return {need: (_name(each[0]), depths[i]) for i, each in enumerate(classes) for need in each}


def _name(need: int) -> str:
    return f"memory_{need}" if need % (1 << 20) else f"memory_{need >> 20}M"
