"""Refuses a mixed-arch link in which one symbol would lead to the kernels of two objects with different archs."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

from buildpy.binaries import elf
from buildpy.binaries.demangle import readable
from buildpy.builddir import files
from buildpy.builddir.mixed_archs import Launchers, Linked, LinkedObject, ObjectList, Part
from buildpy.errors import Problems, UserError
from buildpy.gpu.arch import as_portable, differ_on_a_gpu

_MAX_SHOWN = 5


class _Member:
    def __init__(self, listed: LinkedObject, part: Part) -> None:
        self.listed, self.part = listed, part
        self.launchers = files.load(listed.report, Launchers, "run `buildpy clean`") if listed.report else Launchers()

    def _file(self) -> elf.Elf | None:
        data = files.read(self.listed.path)
        return elf.Elf(data) if data.startswith(elf.MAGIC) else None  # a link-time optimizer may have its own format

    @cached_property
    def needed(self) -> set[str]:
        return file.needed() if (file := self._file()) else set()

    @cached_property
    def defined(self) -> set[str]:
        return file.defined() if (file := self._file()) else set()

    def __str__(self) -> str:
        return f"{self.listed.source} ({', '.join(map(str, self.listed.archs))})"


# The symbol; the objects that must be in the link for it to matter; the cause, with {} for the symbol; and a hint.
_Conflict = tuple[str, list[_Member], str, str]


def check(linked: Linked) -> None:
    members = [_Member(each, part) for part in linked.parts for each in files.load(part.list, ObjectList).objects]
    conflicts = [*_data_conflicts(members), *_kernel_conflicts(members), *_caller_conflicts(members)]
    if not conflicts:
        return
    taken, problems = _taken(members), Problems()
    real = {name: (cause, hint) for name, needs, cause, hint in conflicts if taken.issuperset(needs)}
    for name, (cause, hint) in list(real.items())[:_MAX_SHOWN]:
        problems.add(UserError(f"cannot link '{linked.target}': {cause.replace('{}', _readable(name), 1)}", hint=hint))
    problems.check()


def _data_conflicts(members: list[_Member]) -> Iterator[_Conflict]:
    for name, first, second in _pairs({each: each.launchers.data for each in members}):
        cause = f"{{}} leads to a kernel, and {first} and {second} each define it, but a program has only one"
        hint = (
            "give both sources the same archs; or make the class or variable differ between them, "
            "with a template argument or an unnamed namespace"
        )
        yield name, [first, second], cause, hint
    for name, first, second in _pairs({each: each.launchers.statics for each in members}):
        cause = f"{{}} is used where a kernel is set up or chosen, and {first} and {second} would share it"
        hint = (
            "give both the same archs, or define its function in one source; "
            "or keep the kernel's flag or pointer in a plain static of that function, apart from the program's state"
        )
        yield name, [first, second], cause, hint


def _kernel_conflicts(members: list[_Member]) -> Iterator[_Conflict]:
    joined = {each: each.launchers.kernels for each in members if each.listed.rdc and each.part.is_device_linked}
    for name, first, second in _pairs(joined):
        if differ_on_a_gpu(*(as_portable(it.archs) if it.lto else it.archs for it in (first.listed, second.listed))):
            cause = f"{first} and {second} each hold the kernel {{}}, and with rdc the device link keeps only one"
            yield name, [], cause, "turn rdc off for one of them, give both the same archs, or make the kernel static"


def _caller_conflicts(members: list[_Member]) -> Iterator[_Conflict]:
    twice = {name: pair for name, *pair in _pairs({each: each.launchers.functions for each in members})}
    for user in members if twice else ():
        for name in sorted(user.needed.intersection(twice)):
            first, second = twice[name]
            cause = f"{user.listed.source} calls {{}}, which {first} and {second} each define with their own kernel"
            hint = (
                "define it in one source, and declare it `extern template` in the others; or give both the same archs"
            )
            yield name, [user], cause, hint


def _pairs(symbols: dict[_Member, dict[str, bool]]) -> Iterator[tuple[str, _Member, _Member]]:
    """Each symbol that two objects with different archs define.

    Objects in two binaries clash only if neither hides it.
    """
    holders = defaultdict(list)
    for member, names in symbols.items():
        for name in names:
            holders[name].append(member)
    for name, found in holders.items():
        if len({each.listed.archs for each in found}) > 1:
            unlike = {(each.listed.archs, each.part.list, each.part.is_whole or each): each for each in found[:200]}
            for first, second in combinations(unlike.values(), 2):
                is_hidden = symbols[first][name] or symbols[second][name]
                meet = not is_hidden or (first.part.is_inside and second.part.is_inside)
                if meet and first.listed.archs != second.listed.archs:
                    yield name, first, second


def _taken(members: list[_Member]) -> set[_Member]:
    """The objects that the link may take. From an archive it takes only those that define a missing symbol."""
    taken = new = {each for each in members if each.part.is_whole}
    needed: set[str] = set()
    defined: set[str] = set()
    while new:
        needed.update(*(each.needed for each in new))
        defined.update(*(each.defined for each in new))
        missing = needed - defined
        new = {each for each in members if each not in taken and not missing.isdisjoint(each.defined)}
        taken = taken | new
    return taken


def _readable(name: str) -> str:
    shown = readable(name)
    return f"'{shown}'" if len(shown) <= 600 else f"'{shown[:600]}...'"
