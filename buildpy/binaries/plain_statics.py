"""Decides whether a function's static holds nothing but a kernel's state, and so may be copied with it."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from buildpy.binaries.expressions import Change
from buildpy.binaries.flow import Node, Place, is_number, looks_like_runtime
from buildpy.binaries.kernel_ties import sets_up
from buildpy.binaries.memory_of_kernels import Memory

_POINTER_SIZE = 8
_ARE_PLAIN = r"load|store|exchange|compare_\w+|test\w*|clear|at|fill|size|fetch_(or|and)"  # of atomics and arrays
_only_asks = re.compile(r"[a-z]{2,4}(\w*Get|Peek|SetDevice|\w*Synchronize)").match
_is_harmless = re.compile(r"f?(printf|puts|flush)|abort|exit|(un)?lock|\w*(?i:assert|check|log|warn)\w*").fullmatch
_allocates = re.compile(r"new$|.*alloc", re.I).match


class Stored(NamedTuple):
    """What the object says of a variable."""

    size: int
    is_guarded: bool  # its first value is computed when the program runs


def is_plain(memory: Memory, node: Node, stored: Stored, fills: Callable[[set[str]], bool]) -> bool:
    """`fills` says whether the kernels that some names lead to all write a device variable."""
    is_constant = bool(re.search(r"\bconst(expr)?\b", re.sub(r"<\S*", "", node.type).rpartition("*")[2]))
    if is_constant and not stored.is_guarded:
        return True
    is_table = is_constant and bool(re.search(r"\bstd :: (array|vector|(unordered_)?map|function)\b", node.type))
    if not is_table and not (_is_scalar(memory, node, stored) and (is_constant or _is_private(memory, node))):
        return False
    gated = _with_callees(memory, [place for place in memory.flow.places if memory.is_gated(place)])
    return not (_evolves(memory, node) or memory.is_guessed(gated)) and _touch_only_kernels(memory, node, gated, fills)


def _is_scalar(memory: Memory, node: Node, stored: Stored) -> bool:
    """Memory, a stream or an object may be the program's besides."""
    if is_number(node.type):
        return True
    is_array = "[]" in node.type or "array" in node.type
    setting = [each.place for each in memory.flow.writes if node in memory.flow.changed_by([each])]
    is_of_kernel = node in memory.derived or any(map(memory.is_derived, setting))
    if any(map(looks_like_runtime, node.type.split())):
        return is_of_kernel
    members = (it.names[1] for at in memory.flow.places for it in at.step.accesses if at.path(it)[:-1][:1] == [node])
    if not is_array and (stored.size > _POINTER_SIZE or not all(re.fullmatch(_ARE_PLAIN, it) for it in members)):
        return False
    is_made = stored.is_guarded and not _has_first_value(memory, node)  # by a constructor
    return not is_made and (is_of_kernel or stored.size < _POINTER_SIZE)


def _has_first_value(memory: Memory, node: Node) -> bool:
    return any(node in place.declared and place.step.has_value for place in memory.flow.places)


def _is_private(memory: Memory, node: Node) -> bool:
    """Whether its function hands no reference to it out."""
    for place in memory.flow.places:
        if place.function is node.owner and place.step.returned and not place.step.within:
            is_reference = "&" in place.function.result or place.step.returned.startswith(("&", "*"))
            is_reference |= "*" in place.function.result and "[]" in node.type
            if is_reference and not memory.parts.isdisjoint(memory.flow.nodes(place)):
                return False
    return True


def _evolves(memory: Memory, node: Node) -> bool:
    """Whether its next value depends on its last, as with a counter or a toggle. A maximum only settles."""
    flow = memory.flow
    writes = [each for each in flow.writes if node in flow.changed_by([each])]
    changes = {each.change for each in writes}
    values = (flow.value(it.place, it.access) for it in writes if it.change is Change.ASSIGNED)
    computed = (each for each in values if not any("max" in it.name for it in each))
    is_fed_back = any(node in flow.sources(each, of_decisions=False) for each in computed)
    return Change.COUNTED in changes or {Change.SET, Change.CLEARED} <= changes or is_fed_back


def _with_callees(memory: Memory, places: list[Place]) -> list[Place]:
    found = new = dict.fromkeys(places)
    while new:
        named = {each for place in new for each in memory.flow.sources(memory.flow.nodes(place), of_decisions=False)}
        called = {callee for place in new for callee, _, _ in memory.flow.calls(place)}
        new = {
            it: None
            for it in memory.flow.places
            if it not in found and (Node(it.step.within, it.function) in named or Node(it.function.name) in called)
        }
        found = found | new
    return list(found)


def _touch_only_kernels(memory: Memory, node: Node, gated: list[Place], fills: Callable[[set[str]], bool]) -> bool:
    """Whether the steps may run once more for each copy of a kernel."""
    flow = memory.flow
    gated = [place for place in gated if not _handles_failure(memory, place)]
    tested = flow.sources(flow.tested_by({it for place in gated for it in (*place.step.inside, *place.step.after)}))
    asked = flow.derived({it for place in gated for it in flow.nodes(place) if _only_asks(it.name)}, as_addresses=False)
    chooses = False
    for place, target in _targets(memory, gated):
        names = [each.name for each in flow.sources(flow.nodes(place), of_decisions=False)]
        is_kernels = (target.owner and target in memory.derived) or (target.owner and target in tested)
        is_answer = not asked.isdisjoint(flow.nodes(place))
        if any(map(_allocates, names)) or not (target == node or is_kernels or is_answer):
            return False
        chooses |= target in memory.derived and not is_number(target.type)
    launches = [place for place in gated if memory.launches(place)]
    launched = {name for place in launches for each in place.step.accesses for name in each.names}
    if launched and not chooses and not fills(launched):  # an autotuner may try its launchers
        return False
    return not any(_may_do_more(memory, place) for place in gated)


def _targets(memory: Memory, places: list[Place]) -> Iterator[tuple[Place, Node]]:
    """What they change that outlasts the call."""
    for place in places:
        written = memory.flow.changed_by(each for each in memory.writes_at[place] if not memory.settles(each))
        for node in written | {each for each in place.declared if each in memory.nodes}:
            if not node.is_local and not _is_function(memory, node):
                yield place, node


def _is_function(memory: Memory, node: Node) -> bool:
    return not node.owner and (node in memory.derived or bool(looks_like_runtime(node.name)))


def _handles_failure(memory: Memory, place: Place) -> bool:
    """Whether it checks a status of the runtime, or runs only by such a check."""
    flow = memory.flow
    for each in (*([place.step] if place.step.is_call else []), *place.step.inside):
        if not flow.statuses.isdisjoint(flow.nodes(Place(place.function, each))):
            return each is place.step or not each.asks_for_success
    return False


def _may_do_more(memory: Memory, place: Place) -> bool:
    """Whether it calls something for an effect that is not on a kernel."""
    names = [callee.name for callee, _, _ in memory.flow.calls(place)]
    if any(looks_like_runtime(it) and not (sets_up(it) or _only_asks(it) or "Event" in it) for it in names):
        return not memory.is_derived(place) and not memory.launches(place)
    is_known = memory.binds(place) or memory.is_derived(place) or memory.launches(place) or memory.writes_at[place]
    return place.step.is_call and not is_known and not any(_is_harmless(it) or looks_like_runtime(it) for it in names)
