"""Sets a build beside its bound, and finds the step that kept it from that.

No schedule beats the longer of two times: all the work shared among the cores, and the longest step.
"""

from collections import defaultdict
from itertools import pairwise

from msgspec import Struct

from buildpy.report.timeline import Span, Timeline


class Bound(Struct, frozen=True):
    length: float  # of the build
    cores: int
    work: float  # the seconds that all the cores worked
    longest: Span
    longest_seconds: float  # had it had a core to itself
    blamed: Span | None  # the step during which the most cores stood idle, if any did

    @property
    def seconds(self) -> float:
        return min(max(self.work / self.cores, self.longest_seconds, 0.001), self.length)

    @property
    def excess(self) -> float:
        return self.length / self.seconds - 1


def of(timeline: Timeline) -> Bound:
    """Where more steps run than there are cores, each gets a share. Where fewer do, they share the blame."""
    spans, cores = timeline.last, timeline.cores
    changes = defaultdict[float, int](int)
    for span in spans:
        changes[span.start + span.held] += 1
        changes[span.end] -= 1
    moments, running = sorted(changes), 0
    # Up to each moment: what a step that had run all along would have worked, and would be to blame for.
    worked, blamed = {moments[0]: 0.0}, {moments[0]: 0.0}
    for start, end in pairwise(moments):
        running += changes[start]
        cores_each = cores / running if running else 0
        worked[end] = worked[start] + (end - start) * min(cores_each, 1)
        blamed[end] = blamed[start] + (end - start) * max(cores_each - 1, 0)
    work, idle = ({it: sums[it.end] - sums[it.start + it.held] for it in spans} for sums in (worked, blamed))
    longest, worst = max(spans, key=work.__getitem__), max(spans, key=idle.__getitem__)
    total = timeline.cpu or sum(work.values())
    return Bound(max(moments[-1], 0.001), cores, total, longest, work[longest], worst if idle[worst] else None)
