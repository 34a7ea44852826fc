"""Orders the results of a sweep, and says which differences are within the noise."""

from collections import defaultdict
from math import hypot

from msgspec import Struct

from buildpy.builddir.results import Benchmark, Benchmarks, Measurement


class Place(Struct):
    rank: int
    benchmark: Benchmark
    measurement: Measurement
    ratio: float  # to the fastest
    tied_with: int  # the best rank that it cannot be told from, or 0

    @property
    def remark(self) -> str:
        return f"within the noise of {self.tied_with}" if self.tied_with else ""


def rankings(results: Benchmarks) -> dict[str, list[Place]]:
    """One for each thing that the variants measure. If each measures one thing, that is one, whatever its name."""
    is_single = all(len(each.measurements) == 1 for each in results.benchmarks)
    groups = defaultdict(list)
    for benchmark in results.benchmarks:
        for measurement in benchmark.measurements:
            groups["" if is_single else measurement.name].append((benchmark, measurement))
    found = {}
    for name, group in groups.items():
        group.sort(key=lambda pair: pair[1].seconds)
        places: list[Place] = []
        for rank, (benchmark, own) in enumerate(group, 1):
            tied = next((each.rank for each in places if _are_alike(each.measurement, own)), 0)
            places.append(Place(rank, benchmark, own, own.seconds / (group[0][1].seconds or own.seconds or 1), tied))
        found[name] = places
    return found


def _are_alike(faster: Measurement, slower: Measurement) -> bool:
    """Whether they differ by no more than two standard deviations of their difference."""
    return slower.seconds - faster.seconds <= 2 * hypot(faster.noise * faster.seconds, slower.noise * slower.seconds)
