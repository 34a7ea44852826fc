"""Compares kernels with earlier ones, and says which have got worse."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from buildpy.builddir.results import Kernel
from buildpy.gpu import occupancy
from buildpy.gpu.arch import parse_arch
from buildpy.kernels import names
from buildpy.kernels.measure import NEW, Pair


def paired(new: Sequence[Kernel], old: Sequence[Kernel]) -> list[Pair]:
    """A kernel is known by its name and arch, also if it has moved to another source or target."""
    by_name, by_symbol = defaultdict(list), defaultdict(list)
    for each in old:
        by_name[each.name, each.arch].append(each)
        by_symbol[each.symbol, each.arch].append(each)

    found: dict[int, Kernel] = {}
    taken: set[int] = set()
    # The sure matches come first, so that a renamed target is not compared with another one's kernel.
    for is_match in (
        lambda now, then: now.source == then.source and not {*now.targets}.isdisjoint(then.targets),
        lambda now, then: now.checksum == then.checksum and id(then) not in taken,
        lambda now, then: now.source == then.source and id(then) not in taken,
        lambda now, then: id(then) not in taken,
    ):
        for at, now in enumerate(new):
            alike = () if at in found else by_name[now.name, now.arch] or by_symbol[now.symbol, now.arch]
            if then := next((each for each in alike if is_match(now, each)), None):  # type: ignore[no-untyped-call]
                found[at] = then
                taken.add(id(then))
    return [(each, found.get(at, NEW)) for at, each in enumerate(new)]


def regressions(pairs: Sequence[Pair]) -> Iterator[str]:
    short = names.shortened({now.name for now, _ in pairs})
    for now, before in pairs:
        if before is None or before is NEW:
            continue
        what = f"{short[now.name]} ({now.source}, {now.arch}) in {now.targets[0]}"
        if now.all_spill_bytes > before.all_spill_bytes:
            yield f"{what} spills {now.all_spill_bytes} B, where it spilled {before.all_spill_bytes} B"
        then, fitting = (before.warps, now.warps) if before.warps else (_warps(before), _warps(now))
        if fitting < then:
            needs = f"{now.registers} registers and {now.shared_bytes} B of shared memory"
            yield f"{what} needs {needs}, so {fitting} of its warps fit on a multiprocessor, where {then} did"


def _warps(kernel: Kernel) -> int:
    """For results that hold only the keys that the format requires."""
    arch = parse_arch(kernel.arch)
    return occupancy.warps(arch, kernel.registers, kernel.shared_bytes, occupancy.usual_lanes(arch), 0)
