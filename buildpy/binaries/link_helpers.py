"""Judges again, with the other sources that it calls, each object that has a kernel in common with an unlike one."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from buildpy.binaries import device_code, elf
from buildpy.binaries.link_members import Member, pairs
from buildpy.binaries.statics.library_names import fills, sets_up
from buildpy.builddir import files
from buildpy.builddir.mixed_archs import Launchers

if TYPE_CHECKING:
    from buildpy.binaries.statics.verdicts import Source

Sources = Callable[[str, elf.Elf], Sequence["Source"]]  # those of an object, by its path
_DECIDES, _TAKES, _REPEATS = range(3)  # the parts that a function of another source may have
_Call = tuple[int, str]  # such a part, and the function


def follow(members: list[Member], sources: Sources) -> None:
    """Renew the members' `statics`."""
    home = cache(lambda name: next((each for each in members if name in each.defined), None))
    if not (asked := _calls_to_follow(members, home)):
        return
    from buildpy.binaries.statics.joined import Joiner

    @cache
    def of(member: Member | None) -> Sequence["Source"]:
        return sources(member.listed.path, file) if member and (file := member.file()) else ()

    joiner = Joiner(lambda name: of(home(name)), with_variants=any(each.listed.variant for each in asked))
    harmless = set[_Call]()  # hundreds of objects may call the same few
    for each, calls in asked.items():
        statics = cleared = {
            name: replace(it, repeats=[one for one in it.repeats if (_REPEATS, one) not in calls])
            for name, it in each.launchers.statics.items()
        }
        if not calls <= harmless:
            images = partial(device_code.machine_code, files.read(each.listed.path), each.listed.archs)
            statics = joiner.statics(of(each), each.launchers, sorted(name for _, name in calls), images)
            harmless |= calls if statics == cleared else set()
        each.launchers.statics = statics


def _calls_to_follow(members: list[Member], home: Callable[[str], Member | None]) -> dict[Member, set[_Call]]:
    asked = defaultdict[Member, set[_Call]](set)
    for (part, name, _), *pair in pairs({each: dict.fromkeys(_calls_out(each.launchers), False) for each in members}):
        if (found := home(name)) and (part != _TAKES or any(sets_up(it) or fills(it) for it in found.needed)):
            for each in pair:
                asked[each].add((part, name))
    for name, *pair in pairs({each: dict.fromkeys(each.launchers.statics, False) for each in members}):
        for each in pair:
            for function in filter(home, each.launchers.statics[name].repeats):
                asked[each].add((_REPEATS, function))
    return asked


def _calls_out(report: Launchers) -> list[tuple[int, str, str]]:
    """Each call, with each kernel that it bears on."""
    parts = {_DECIDES: report.helpers, _TAKES: report.takers}
    return [(part, name, it) for part, found in parts.items() for name, kernels in found.items() for it in kernels]
