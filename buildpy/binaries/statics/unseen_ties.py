"""Finds the signs of a tie that no step shows, as a reference to the variable went a way that is not followed."""

import re
from collections import defaultdict
from collections.abc import Iterator

from buildpy.binaries.statics.expressions import OPERATOR, Change
from buildpy.binaries.statics.flow import Node, Place, is_number
from buildpy.binaries.statics.library_names import sets_up
from buildpy.binaries.statics.steps import Function, Step, is_constant, is_static
from buildpy.binaries.statics.ties import Memory


def may_be_tied(memory: Memory) -> bool:
    is_misread = any(map(sets_up, memory.hidden))  # the code sets a kernel up, and the text does not show that
    is_unseen = is_misread or _is_told_unseen(memory) or _is_made_unseen(memory) or _is_thrown(memory)
    return is_unseen or (_is_handed_out(memory) and _remembers_elsewhere(memory))


def _gates(memory: Memory) -> set[tuple[Step, Function]]:
    """The conditions of the steps that set a kernel up."""
    binding = (each for each in memory.flow.places if not memory.binding.isdisjoint(memory.flow.nodes(each)))
    return {(it, each.function) for each in binding for it in (*each.step.inside, *each.step.after)}


def _is_told_unseen(memory: Memory) -> bool:
    """Whether it changes, and is asked where no text is read, as in a default argument; a set-up may hang on that."""
    if not (memory.changed and memory.hidden & {*memory.reach.holding, memory.subject.name}):
        return False
    tested = memory.flow.sources(memory.flow.tested_by(gate for gate, _ in _gates(memory)))
    return any(not each.owner or each in memory.flow.parameters for each in tested)


def _is_made_unseen(memory: Memory) -> bool:
    """Whether it is filled once by a function that sets a kernel up without naming how, as with `new Op`."""
    unnamed = memory.hidden & memory.reach.binding - memory.reach.kernels - {OPERATOR}
    users = {user for name, user in memory.reach.uses if name in unnamed}
    writes = (
        each for each in memory.flow.writes if each.place.function.name in users and each.change is not Change.SET
    )
    once = (each for each in writes if each.access.calls or memory.is_gated(each.place))  # a method may test by itself
    return bool(memory.flow.changed_by(once) & memory.parts)


def _is_thrown(memory: Memory) -> bool:
    """Whether it decides on an exception that a function which sets a kernel up may catch."""
    places = memory.flow.places
    catching = (each for each in places if re.search(r"\bcatch\b", each.function.body))
    is_decided = any(each.step.throws and memory.is_gated(each) for each in places)
    return is_decided and any(memory.binding & memory.flow.nodes(each) for each in catching)


def _is_handed_out(memory: Memory) -> bool:
    """Whether a reference to it may be taken."""
    if memory.subject.is_fixed or all(
        "mutex" in it.type or (is_constant(it.type) and is_number(it.type)) for it in memory.nodes
    ):
        return False
    own = (it for at in memory.flow.places for it in at.step.accesses if at.path(it)[0] in memory.nodes)
    is_passed = any(each.change is Change.ADDRESS or each.is_whole_argument or each.calls for each in own)
    is_bound = bool({each.itself for each in memory.parts} - memory.nodes)
    return is_passed or is_bound or not all(is_number(each.type) for each in memory.nodes)


def _remembers_elsewhere(memory: Memory) -> bool:
    """Whether a set-up depends on a test of what that code also marks, in memory of no known variable."""
    flow, direct = memory.flow, defaultdict[Place, set[Node]](set)
    by_name, flags = defaultdict[str, set[Node]](set), defaultdict[Function, set[Node]](set)
    for place, node, change in _unexplained(memory):
        direct[place].add(node)
        by_name[place.function.name].add(node)
        flags[place.function] |= {node} if change is Change.SET else set()
    marked = defaultdict[Step, set[Node]](set)  # by a condition, or under it
    for place in flow.places:
        nodes = direct[place].union(*(by_name[name] for name in memory.called_at([place])))
        for condition in (place.step, *place.step.inside, *place.step.after) if nodes else ():
            marked[condition] |= nodes
    return any(
        flow.sources(flow.tested_by([gate])) & (marked[gate] | flags[function]) for gate, function in _gates(memory)
    )


def _unexplained(memory: Memory) -> Iterator[tuple[Place, Node, Change]]:
    """What is surely changed, may outlast the call, and is not known to be a variable with a verdict of its own."""
    flow, variables, foreign = memory.flow, memory.reach.variables, dict(memory.reach.foreign)
    in_tables = {it for at in flow.places if memory.keyed.intersection(at.step.accesses) for it in at.declared}
    for write in (each for each in flow.writes if not memory.settles(each)):
        node, place, access, change = write
        root = place.path(access)[0]
        is_known = any(is_static(it.type) or (not it.owner and it.name in variables) for it in flow.changed_by([write]))
        is_sure = access.change not in (Change.NONE, Change.ADDRESS) or memory.called_at([place]) & foreign.keys()
        may_last = not node.is_local or re.search(r"[&*]|auto", node.type)
        if is_sure and may_last and not (is_known or root in in_tables or is_constant(root.type)):
            yield place, node, change
