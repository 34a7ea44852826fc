"""Decides whether a function's static holds nothing but a kernel's state, and so may be copied with it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from itertools import chain
from typing import NamedTuple

from buildpy.binaries.statics.expressions import LAMBDA, Change
from buildpy.binaries.statics.flow import Flow, Node, Place, Write, is_number
from buildpy.binaries.statics.library_names import looks_like_runtime, only_asks, sets_up
from buildpy.binaries.statics.source_text import SourceText
from buildpy.binaries.statics.steps import Step, is_constant
from buildpy.binaries.statics.ties import Memory

POINTER_SIZE = 8
_ARE_PLAIN = r"load|store|exchange|compare_\w+|test\w*|clear|at|fill|size|fetch_(or|and)"  # of atomics and arrays
_only_prints = re.compile(r"f?(printf|puts|flush)|getenv|ato[il]").fullmatch
_MAY_REFER = re.compile(r"[&*]|auto|_ptr").search
_allocates = re.compile(r"new$|.*alloc", re.I).match


class Stored(NamedTuple):
    """What the object says of a variable."""

    size: int
    is_guarded: bool  # its first value is computed when the program runs


def is_plain(memory: Memory, node: Node, stored: Stored, text: SourceText, writable: Set[str]) -> bool:
    """`writable` names the device variables that a kernel can write."""
    is_fixed = is_constant(node.type)
    if is_fixed and not stored.is_guarded:
        return True
    is_table = is_fixed and bool(re.search(r"\bstd :: (array|vector|(unordered_)?map|function)\b", node.type))
    if not is_table and not (_is_scalar(memory, node, stored) and (is_fixed or _is_private(memory, node))):
        return False
    if _evolves(memory, node) or _tells_callers(memory, node) or memory.is_guessed(memory.gated):
        return False
    # The steps that it gates will run once more for each copy of a kernel.
    targets = list(_targets(memory))
    if not all(_is_of_kernel(memory, node, *each) for each in targets):
        return False
    if any(target in memory.derived and not is_number(target.type) for _, target in targets):
        return True  # an autotuner may try its launchers as it likes
    return _only_fill(memory, text, writable) and not any(_calls_for_effect(memory, targets, text.never_returning))


def _is_scalar(memory: Memory, node: Node, stored: Stored) -> bool:
    """Memory, a stream or an object may be the program's besides."""
    if is_number(node.type):
        return True
    is_array = "[]" in node.type or "array" in node.type
    setting = [each.place for each in memory.flow.writes if _changes(memory, each, node)]
    is_of_kernel = node in memory.derived or any(map(memory.is_derived, setting))
    if any(map(looks_like_runtime, node.type.split())):
        return is_of_kernel
    members = (it.names[1] for at in memory.flow.places for it in at.step.accesses if at.path(it)[:-1][:1] == [node])
    if not is_array and (stored.size > POINTER_SIZE or not all(re.fullmatch(_ARE_PLAIN, it) for it in members)):
        return False
    is_made = stored.is_guarded and not _has_first_value(memory, node)  # by a constructor
    return not is_made and (is_of_kernel or stored.size < POINTER_SIZE)


def _changes(memory: Memory, write: Write, node: Node) -> bool:
    return not memory.flow.changed_by([write]).isdisjoint(
        [node, *[node.pointee] * ("*" not in node.type or "[]" in node.type)]
    )


def _has_first_value(memory: Memory, node: Node) -> bool:
    return any(node in place.declared and place.step.has_value for place in memory.flow.places)


def _is_private(memory: Memory, node: Node) -> bool:
    """Whether its function hands no reference to it out."""
    for place in memory.flow.places:
        if place.function is node.owner and place.step.returned and not place.step.within:
            is_reference = "&" in place.function.result or place.step.returned.startswith(("&", "*"))
            is_reference |= "*" in place.function.result and "[]" in node.type
            if is_reference and memory.touches(memory.flow.nodes(place)):
                return False
    return True


def _tells_callers(memory: Memory, node: Node) -> bool:
    """Whether its function says if this was the first time, and a caller does something by that."""
    flow, function = memory.flow, node.owner
    is_asked = any(each.function is not function and memory.is_gated(each) for each in flow.places)
    if not function or not is_asked or node in memory.derived:
        return False
    places = [each for each in flow.places if each.function is function and not each.step.handles_failure]
    returning = [each for each in places if each.step.returned and not each.step.within]
    differs = function.has_many_results and any(map(memory.is_gated, returning))
    copies = {it for each in returning for it in flow.value(each) if it.is_local} - memory.derived
    if (differs or copies & memory.tells) and not re.search("Error_t|Status", function.result):
        return True
    given = {each.node.itself for place in places for each in memory.writes_at[place]} & flow.parameters
    return bool(given & memory.tells - memory.derived)


def _evolves(memory: Memory, node: Node) -> bool:
    """Whether its next value depends on its last, as with a counter or a toggle. A maximum only settles."""
    flow = memory.flow
    writes = [each for each in flow.writes if _changes(memory, each, node)]
    constants = {each.access.value for each in writes if each.change is Change.SET}
    values = (_new_value(flow, it) for it in writes if it.change is Change.ASSIGNED and not _is_maximum(it))
    is_fed_back = any(node in flow.sources(each, of_decisions=False) for each in values)
    return is_fed_back or len(constants) > 1 or any(each.change is Change.COUNTED for each in writes)


def _new_value(flow: Flow, write: Write) -> set[Node]:
    if write.access.names[-1].startswith("compare_exchange"):  # its first argument gets the old one
        return flow.nodes(write.place, chain(*write.access.calls[len(write.access.names) - 1][1:]))
    return flow.value(write.place, write.access)


def _is_maximum(write: Write) -> bool:
    """As in `size = std::max(size, wanted)`."""
    _, *value = write.place.step.accesses
    own = (each for each in value if each.names == write.access.names)
    return bool(value) and value[0].names == ["max"] and [it.is_whole_argument for it in own] == [True]


def _targets(memory: Memory) -> Iterator[tuple[Place, Node]]:
    """What the gated steps change that outlasts the call."""
    for place in memory.gated:
        writes = [each for each in memory.writes_at[place] if not memory.settles(each)]
        roots = [place.path(each.access)[0] for each in writes]
        lasting = (it for it, root in zip(writes, roots, strict=True) if not root.is_local or _MAY_REFER(root.type))
        for node in memory.flow.changed_by(lasting) | memory.nodes.intersection(place.declared):
            is_function = not node.owner and (node.name in memory.reach.named or looks_like_runtime(node.name))
            if not (node.is_local or is_function):
                yield place, node.itself


def _is_of_kernel(memory: Memory, flag: Node, place: Place, target: Node) -> bool:
    """Whether what a step changes is copied too; or only gets an answer about the device, as it did before."""
    flow = memory.flow
    sources = flow.sources(flow.nodes(place), of_decisions=False)
    if any(_allocates(each.name) for each in sources):
        return False
    is_tested = target in flow.sources(flow.tested_by((*place.step.inside, *place.step.after)))
    is_copied = target == flag or (target.owner and (target in memory.derived or is_tested))
    return bool(is_copied) or any(only_asks(each.name) for each in sources)


def _only_fill(memory: Memory, text: SourceText, writable: Set[str]) -> bool:
    """Whether each kernel that is launched only at times writes a device variable, which each object has its own of."""
    sides = defaultdict[frozenset[str], set[tuple[Step, ...]]](set)
    for place in filter(memory.launches, memory.gated):
        sides[frozenset(name for each in place.step.accesses for name in each.names)].add(place.step.inside)
    for names in (names for names, found in sides.items() if len(found) == 1):
        written = [
            {it.names[0] for step in kernel.steps for it in step.accesses if it.change is not Change.NONE}
            for name in names & memory.reach.kernels
            for kernel in text.functions(name)
        ]
        if any(each.isdisjoint(writable) for each in written) or not (written or names & memory.functions.keys()):
            return False
    return True


def _calls_for_effect(memory: Memory, targets: list[tuple[Place, Node]], never_returning: Set[str]) -> Iterator[Node]:
    """The gated calls that cannot be read, and have no part in setting a kernel up."""
    flow, reach = memory.flow, memory.reach
    using = {*filter(memory.binds, memory.gated), *(place for place, _ in targets)}
    fed = set[Node]().union(*(flow.nodes(it) | flow.tested_by(it.step.inside) for it in using))
    feeding = flow.sources(fed, of_decisions=False)
    for place in memory.gated:
        for callee, _, arguments in flow.calls(place):
            name, given = callee.name, flow.nodes(place, (each for argument in arguments for each in argument))
            if flow.is_of_runtime(name):
                is_harmless = bool(sets_up(name) or only_asks(name)) or memory.launches(place)
            elif callee.owner:
                is_harmless = any(it.name.startswith(LAMBDA) for it in flow.sources({callee}, of_decisions=False))
            else:
                is_harmless = name not in reach.outside or name in never_returning or bool(_only_prints(name))
                is_harmless = is_harmless or callee in feeding or bool(given & (memory.addresses | flow.statuses))
            if not is_harmless:
                yield callee
