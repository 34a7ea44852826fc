"""Refuses a mixed-arch link in which one symbol would lead to the kernels of two objects that were compiled apart."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from functools import cache, partial
from itertools import chain

from buildpy.binaries import link_helpers
from buildpy.binaries.demangle import readable
from buildpy.binaries.link_members import Member, pairs, taken_by_link
from buildpy.binaries.statics.library_names import is_of_library
from buildpy.binaries.statics.symbols import guarded_by
from buildpy.builddir import files
from buildpy.builddir.mixed_archs import Linked, LinkedObject, ObjectList, Part
from buildpy.errors import Problems, UserError
from buildpy.gpu.arch import as_portable, differ_on_a_gpu

_MAX_SHOWN = 5
_OWN_STATIC = "keep the kernel's flag or pointer in a static of the function that sets it up"


# The symbol; the objects that must be in the link for it to matter; the cause, with {} for the symbol; and a hint.
_Conflict = tuple[str, list[Member], str, str]


def check(linked: Linked, sources: link_helpers.Sources) -> None:
    members = [Member(each, part) for part in linked.parts for each in files.load(part.list, ObjectList).objects]
    link_helpers.follow(members, sources)
    conflicts = [
        *_data_conflicts(members),
        *_kernel_conflicts(members),
        *_variant_conflicts(members),
        *_twin_conflicts([each for each in members if each.part is not linked.parts[0]]),
        *_instantiation_conflicts(members),
        *_caller_conflicts(members),
        *_ordinary_conflicts(members, linked.parts[0]),
    ]
    if not conflicts:
        return
    taken, problems = taken_by_link(members), Problems()
    real = {guarded_by(name): (cause, hint) for name, needs, cause, hint in conflicts if taken.issuperset(needs)}
    for name, (cause, hint) in list(real.items())[:_MAX_SHOWN]:
        problems.add(UserError(f"cannot link '{linked.target}': {cause.replace('{}', _readable(name), 1)}", hint=hint))
    problems.check()


def clashing(
    libraries: Sequence[tuple[Part, Sequence[LinkedObject]]], sources: link_helpers.Sources
) -> dict[tuple[str, str], str]:
    """The pairs of libraries that no program can link together, each with why. A part's `list` is its name."""
    members, found = [Member(each, part) for part, objects in libraries for each in objects], {}
    link_helpers.follow(members, sources)
    conflicts = [*_data_conflicts(members), *_variant_conflicts(members), *_twin_conflicts(members)]
    conflicts += _instantiation_conflicts(members)
    for name, (first, second) in _with_other_kernels({each: each.launchers.ordinary for each in members}).items():
        if any(name in each.needed or name in each.launchers.called_within for each in members):
            conflicts.append(
                (name, [first, second], f"{first} and {second} each define {{}} with their own kernel", "")
            )
    for name, (first, second, *_), cause, _ in conflicts:
        if first.part is not second.part and (pair := (first.part.list, second.part.list)) not in found:
            found[pair] = cause.replace("{}", _readable(name), 1)
    return found


def _data_conflicts(members: list[Member]) -> Iterator[_Conflict]:
    for name, first, second in pairs({each: each.launchers.data for each in members}):
        cause = f"{{}} leads to a kernel, and {first} and {second} each define it, but a program has only one"
        hint = (
            "give both sources the same archs; or make the class, variable or function differ between them, "
            "with a template argument or an unnamed namespace"
        )
        if first.has_other_kernels(second):
            yield name, [first, second], cause, hint
    for name, first, second in pairs({each: each.launchers.device_variables for each in members}):
        if first.part.list != second.part.list and not (first.part.is_inside and second.part.is_inside):
            cause = f"{{}} is on the device once for {first} and once for {second}, but the host has one name for both"
            yield name, [first, second], cause, "make it static, or link both into one binary"
    yield from _static_conflicts(members)
    yield from _set_up_conflicts(members)


def _set_up_conflicts(members: list[Member]) -> Iterator[_Conflict]:
    """In a plain link, the other object's launches would have had that set-up too."""
    wanted = {name for each in members for names in each.launchers.set_up.values() for name in names}
    holders = {}
    for each in members if wanted else ():
        # Launchers may all have been inlined. A kernel with a local symbol counts within one binary.
        named = dict.fromkeys(each.launchers.held, True) | each.launchers.functions
        holders[each] = {name: is_hidden for name, is_hidden in named.items() if name in wanted}
    for name, *pair in pairs(holders):
        for first, second in (pair, pair[::-1]):
            for kernel, names in first.launchers.set_up.items():
                own = second.launchers
                is_held = kernel not in first.launchers.private or kernel in own.private
                if name in names and is_held and (kernel not in own.set_up or kernel in own.relying):
                    cause = f"{first} sets up its own {{}} for later launches, and not that of {second}"
                    yield kernel, pair, cause, f"set it up where it is launched; or {_other_ways(*pair)}"


def _static_conflicts(members: list[Member]) -> Iterator[_Conflict]:
    """A copy answers to the plain name too, so one object that could not copy a variable is enough."""
    statics = {each: {name: it.is_hidden for name, it in each.launchers.statics.items()} for each in members}
    for name, first, second in pairs(statics):
        both, ways = (first.launchers.statics[name], second.launchers.statics[name]), _other_ways(first, second)
        if doubt := next((each.why for each in both if not each.kernels), ""):
            cause = f"{first} and {second} would share {{}}, and buildpy cannot tell whether it is a kernel's: {doubt}"
            yield name, [first, second], cause, ways
        elif any(it.repeats or not it.is_copied for it in both) and set(both[0].kernels) & set(both[1].kernels):
            called = (f"it also guards a call of {readable(it)}" for each in both for it in each.repeats)
            why = both[0].why or both[1].why or next(called, "")
            cause = f"{{}} is used where a kernel is set up or chosen, and {first} and {second} would share it"
            hint = "guard the set-up alone, by a `static bool` that no other code sees" if why else _OWN_STATIC
            yield name, [first, second], cause + f"; {why}" * bool(why), f"{hint}; or {ways}"


def _other_ways(first: Member, second: Member) -> str:
    """Equal archs help only where a plain link has one kernel for both. Some compilers give each source its own."""
    is_one = first.listed.archs != second.listed.archs and first.launchers.kernels.keys() & second.launchers.kernels
    return (
        "give both sources the same archs; or " * bool(is_one)
        + "make the kernel, and the class or function that sets it up, differ between them by a template argument"
    )


def _kernel_conflicts(members: list[Member]) -> Iterator[_Conflict]:
    joined = {each: each.launchers.kernels for each in members if each.listed.rdc and each.part.is_device_linked}
    for name, first, second in pairs(joined):
        archs = (as_portable(it.archs) if it.lto else it.archs for it in (first.listed, second.listed))
        if differ_on_a_gpu(*archs) or _may_be_other_code(name, first, second):
            cause = f"{first} and {second} each hold the kernel {{}}, and with rdc the device link keeps only one"
            yield (
                name,
                [],
                cause,
                "turn rdc off for one of them, give both the same archs and flags, or make the kernel static",
            )


def _variant_conflicts(members: list[Member]) -> Iterator[_Conflict]:
    """The macros of two variants may give one name two meanings."""
    for_gpu: dict[object, Member] = {}
    firsts: dict[object, tuple[Member, object]] = {}
    of_part = cache(lambda part: set[str]().union(*(each.defined for each in members if each.part.list == part)))
    for second in (each for each in members if each.listed.variant):
        if second.listed.archs and second.listed.rdc and second.part.is_device_linked and not second.has_images:
            first = for_gpu.setdefault((second.listed.origin, second.listed.archs), second)
            cause = f"{first} and {second} would share their inline device code, which buildpy cannot compare here"
            hint = "turn rdc and lto off; or make each variant a shared library, which has a device link of its own"
            if first.kind != second.kind:
                yield "", [], cause, hint
        for name, within, fact in _shared_by_variants(second, partial(of_part, second.part.list)):
            first, known = firsts.setdefault((name, within), (second, fact))
            if known != fact and first.kind != second.kind:
                cause = f"{first} and {second} each define {{}} in their own way, but the link keeps only one"
                hint = (
                    "put it, or its function, in an unnamed namespace; or give that the variant as a template argument"
                )
                yield name, [first, second], cause, hint


def _shared_by_variants(member: Member, of_part: Callable[[], Set[str]]) -> Iterator[tuple[str, object, object]]:
    """Each name, with what must be equal for two objects to be compared, and then with what must agree."""
    listed, made_by = member.listed, member.launchers.made_by
    for name, data in member.merged.items():
        yield name, ("made", listed.source), name in made_by
        if name not in member.functions:
            yield name, ("data", listed.origin), (data, member.meaning_of(name))
        elif name not in made_by:  # optimized code depends on what else the compiler saw
            yield name, ("code", listed.source, listed.archs), (data, member.meaning_of(name))
    for name, digest in made_by.items():
        if name in member.merged or (name in member.needed and (member.part.is_inside or name not in of_part())):
            yield name, ("digest", listed.origin), digest
    for name, code in member.merged_on_device.items():
        yield name, ("device", listed.origin, listed.archs), code


def _twin_conflicts(members: list[Member]) -> Iterator[_Conflict]:
    """What is not inline, in a source that two libraries compile in their own ways. Both would use the first one's."""
    twins, parts = defaultdict[str, dict[str, Member]](dict), defaultdict[str, list[Member]](list)
    for each in members:
        twins[each.listed.origin].setdefault(each.listed.path, each)
        parts[each.part.list].append(each)
    for found in (each for each in twins.values() if len(each) > 1):
        firsts: dict[str, Member] = {}
        for second, name in ((each, name) for each in found.values() for name in each.ordinary):
            first = firsts.setdefault(name, second)
            using = [it for it in parts[second.part.list] if name in it.used] if first.part != second.part else []
            if using and len({(it.ordinary[name], it.meaning_of(name)) for it in (first, second)}) > 1:
                cause = f"{first} and {second} each define {{}} in their own way, but the link keeps only one"
                hint = "make it static, or give it another name in each"
                yield from ((name, [first, second, user], cause, hint) for user in using)


def _instantiation_conflicts(members: list[Member]) -> Iterator[_Conflict]:
    """Isolation renames no call into another source, so that of a variant would reach the first variant."""
    variants, callers = [each for each in members if each.listed.variant], defaultdict[object, list[Member]](list)
    for each in variants:
        for name in each.needed:
            callers[each.part.list, name].append(each)
    firsts: dict[tuple[str, str], Member] = {}
    for second, name in ((each, name) for each in variants for name in each.replaceable):
        first = firsts.setdefault((second.listed.origin, name), second)
        using = callers.get((second.part.list, name)) if first.part != second.part else None
        differ = using and len({(it.replaceable[name], it.meaning_of(name)) for it in (first, second)}) > 1
        if using and differ and not any(name in each.ordinary for each in members):
            cause = f"{using[0].listed.source} uses {{}}, which {first} and {second} each define in their own way"
            hint = "give it the variant as a template argument, or another namespace in each; or define it in a header"
            yield from ((name, [first, user], cause, hint) for user in using)


def _may_be_other_code(kernel: str, first: Member, second: Member) -> bool:
    """Whether two variants hold other code for one arch. Code that is no machine code yet cannot be compared."""
    if first.listed.archs != second.listed.archs and not first.listed.shares_a_source_with(second.listed):
        return False
    for code in {each.code for each in first.listed.archs} & {each.code for each in second.listed.archs}:
        mine, theirs = (
            {
                name: data
                for (arch, name), data in chain(it.code.items(), it.around_code.items())
                if arch.code == code and name.endswith(f".{kernel}")
            }
            for it in (first, second)
        )
        if mine != theirs if mine and theirs else not is_of_library(kernel):
            return True
    return False


def _caller_conflicts(members: list[Member]) -> Iterator[_Conflict]:
    twice = _with_other_kernels({each: each.launchers.functions for each in members})
    hint = "define it in one source, and declare it `extern template` in the others; or give both the same archs"
    for user in members if twice else ():
        yield from _calls(user, user.needed, twice, hint)


def _ordinary_conflicts(members: list[Member], own: Part) -> Iterator[_Conflict]:
    """A function that two libraries define. If the target defines it itself, that is meant to stand in for theirs."""
    replaced = {name for each in members if each.part is own for name in each.launchers.ordinary}
    twice = _with_other_kernels({each: each.launchers.ordinary for each in members if each.part is not own})
    for user in members if twice.keys() - replaced else ():
        called = user.needed.union(user.launchers.called_within) - replaced
        yield from _calls(user, called, twice, "give it another name or namespace in each, or make it static")


def _with_other_kernels(symbols: dict[Member, dict[str, bool]]) -> dict[str, tuple[Member, Member]]:
    return {name: (first, second) for name, first, second in pairs(symbols) if first.has_other_kernels(second)}


def _calls(user: Member, called: set[str], twice: dict[str, tuple[Member, Member]], hint: str) -> Iterator[_Conflict]:
    for name in sorted(called.intersection(twice)):
        first, second = twice[name]
        cause = f"{user.listed.source} calls {{}}, which {first} and {second} each define with their own kernel"
        yield name, [user], cause, hint


def _readable(name: str) -> str:
    shown = readable(name)
    return f"'{shown}'" if len(shown) <= 600 else f"'{shown[:400]}...{shown[-200:]}'"
