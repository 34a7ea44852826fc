"""Finds where some functions use a variable to remember something of a kernel.

That takes one of two things. The variable is both tested and changed, and the test decides whether a kernel is set up
or chosen. Or it is given a value that comes from a kernel, and is read again.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from buildpy.binaries.statics.call_graph import Reach
from buildpy.binaries.statics.expressions import LAMBDA, OPERATOR, Access, Change
from buildpy.binaries.statics.flow import Flow, Node, Place, Write, is_number
from buildpy.binaries.statics.library_names import looks_like_runtime, sets_up, takes_kernel
from buildpy.binaries.statics.steps import Function, Step, is_constant, is_static

Texts = Callable[[str], Sequence[Function]]
_LOOKS_UP, _ADDS = {"find", "count", "contains", "at"}, {"insert", "emplace", "try_emplace", "insert_or_assign"}
_HAS_POINTER_KEYS = re.compile(r"(map|set)<(?!.*char)((std::)?(pair|tuple)<[^>]*|[^,]*)(\*|[Ff]unction)").search
_ASKS_OF_ALL = {"empty", "size", "begin", *_LOOKS_UP}
_TELLS_NO_VALUE = {"count", "contains", "size", "empty", "end"}


class Subject(NamedTuple):
    name: str
    owners: tuple[Function, ...]  # the functions that may declare it, if it is a function's static
    starts_with_address: bool  # of a kernel, or of a function that leads to one
    is_fixed: bool  # it keeps its first value


def follow(subject: Subject, root: str, reach: Reach, texts: Texts, *, into_gated: bool = False) -> "Memory":
    """`root` names a function that leads both to the variable and to a kernel.

    The functions on those ways are read, and those that are given a part of the variable. With `into_gated`, so are
    those that are called by what it holds.
    """
    functions = {
        name: list(found) for name in sorted({root, *reach.on_the_ways} - reach.kernels) if (found := texts(name))
    }
    for owner in subject.owners:
        functions[owner.name] = list(dict.fromkeys([*functions.get(owner.name, ()), owner]))
    while True:
        memory = Memory(subject, root, reach, functions)
        wanted = memory.wanted().union(memory.called_at(memory.gated) if into_gated else ())
        # The object shows all that are called, but for those that were inlined all the same.
        new = {
            name: [each for each in texts(name) if name in reach.named or each.is_always_inlined]
            for name in sorted(wanted - functions.keys() - dict(reach.foreign).keys())
        }
        if not any(new.values()):
            keyed = memory.keyed_by_kernel()
            return Memory(subject, root, reach, functions, keyed) if keyed else memory
        functions = functions | {name: found for name, found in new.items() if found}


class Memory:
    def __init__(
        self,
        subject: Subject,
        root: str,
        reach: Reach,
        functions: Mapping[str, Sequence[Function]],
        keyed: Set[Access] = frozenset(),
    ) -> None:
        self.subject, self.reach, self.functions, self.keyed = subject, reach, functions, set(keyed)
        self.nodes = {Node(subject.name, each) for each in subject.owners} or {Node(subject.name)}
        accesses = [it for found in functions.values() for each in found for step in each.steps for it in step.accesses]
        launched = {each for each in accesses if each.is_launched and each.names[-1] in reach.kernels}
        self.flow = flow = Flow(functions, dict(reach.foreign), launched.union(keyed))
        # An alias, an operator or a template's argument may hide a name. Any unknown one may then stand for it.
        expected = reach.on_the_ways.union(() if subject.owners else [subject.name]) - {root}
        self.hidden = expected - ({name for each in accesses for name in each.names} - {OPERATOR})
        # One of the runtime's wrappers may have been inlined, and have called another of its functions.
        showing = {at.function.name for at in flow.places for it in at.step.accesses if sets_up(it.names[0])}
        unshown = {name for name, user in reach.uses if user in functions and user not in showing}
        self.hidden -= set(filter(sets_up, self.hidden - unshown))
        self._standing_in = set(self._unknown()) if self.hidden else set()
        for node in self._standing_in:
            flow.equate(node, set(map(Node, self.hidden & {*reach.holding, subject.name})))
        self.parts = flow.parts_of(self.nodes)
        self.binding = self._seeds()
        self.addresses = flow.derived(self.binding, as_addresses=True)

    def touches(self, nodes: Set[Node]) -> bool:
        """Whether one is a part of the variable, or points into it."""
        return any(each.pointee in self.parts for each in nodes)

    def _is_on_it(self, write: Write) -> bool:
        """A member of another object may have the name of one of its own."""
        node, is_through = write.node, len(self.flow.changed_by([write])) > 1
        if is_through or node.owner or node.itself in self.nodes:
            return True
        return self.flow.container(write.place, write.access, node) in self.parts

    def _unknown(self) -> Iterator[Node]:
        reach = self.reach
        hides_value = not self.hidden.isdisjoint({*reach.kernels, *reach.pointed, self.subject.name})
        users = {user for name, user in reach.uses if name in self.hidden}
        is_operator = self.hidden == {OPERATOR}
        for place in self.flow.places:
            if place.function.name not in users and (is_operator or not place.function.is_always_inlined):
                continue
            found = {callee for callee, _, _ in self.flow.calls(place)}
            found |= {place.path(it)[0] for it in place.step.accesses if hides_value and not place.path(it)[0].owner}
            for node in found - self.nodes:
                is_known = node.name in reach.named or node.name in self.functions or looks_like_runtime(node.name)
                if not (is_known or is_number(node.name) or node.name.startswith(LAMBDA)):
                    yield node

    def wanted(self) -> set[str]:
        """The functions that get at the variable by their arguments, and those that may hide a name."""
        found = {each.name for each in self._standing_in if not each.owner}
        for place in self.flow.places:
            for callee, receiver, arguments in self.flow.calls(place):
                given = self.flow.nodes(place, (each for argument in arguments for each in argument))
                given.add(receiver or Node("this", place.function))
                is_first_value = receiver in place.declared and receiver and not receiver.is_local
                if not (callee.owner or is_first_value) and self.touches(given):
                    found.add(callee.name)
        return found

    def _seeds(self) -> set[Node]:
        """The names by which code takes hold of a kernel or a device variable, or sets one up."""
        flow, reach = self.flow, self.reach
        found = set(map(Node, reach.binding))
        found |= self._standing_in if self.hidden & (reach.binding | reach.filling) else set()
        for place in flow.places:
            # A helper may be given the kernel that it sets up.
            calls = (each.calls.get(0, [])[:2] for each in place.step.accesses if takes_kernel(each.names[0]))
            given = flow.nodes(place, (it for each in calls for argument in each for it in argument[:1]))
            found |= {
                it
                for it in given & flow.parameters
                if not (is_number(it.type) or "int *" in it.type or looks_like_runtime(it.type))
            }
        inlined = [place for place in flow.places if place.function.name not in reach.named]
        while new := {Node(it.function.name) for it in inlined if found & flow.nodes(it)} - found:
            found |= new
        return found

    @cached_property
    def _launching(self) -> set[Node]:
        """The functions and lambdas that launch a kernel."""
        found = set(map(Node, self.reach.launching))
        places = [it for it in self.flow.places if it.step.within or it.function.name not in self.reach.named]
        while new := {
            Node(it.step.within, it.function) if it.step.within else Node(it.function.name)
            for it in places
            if found & self.flow.nodes(it) or any(each.is_launched for each in it.step.accesses)
        }.difference(found):
            found |= new
        return self.flow.derived({it for it in found if it.owner}, as_addresses=True) | found

    def keyed_by_kernel(self) -> set[Access]:
        """A table that is only looked up by a kernel's address keeps the kernels apart by itself."""
        keyed, flow = set(self._with_kernel_as_key()), self.flow
        tables = {it: flow.datum(place, it).itself for place in flow.places for it in place.step.accesses}
        others = (it for it in tables if it not in keyed and (it.indices or it.names[-1] in _ASKS_OF_ALL))
        asked_otherwise = set(map(tables.__getitem__, others))
        return {each for each in keyed if tables[each] not in asked_otherwise}

    def _with_kernel_as_key(self) -> Iterator[Access]:
        kernels = {each for each in self.addresses if each.owner or each.name in self.reach.kernels}
        exact = {each for each in kernels if not each.owner or each in self.flow.parameters}
        for place in self.flow.places:
            accesses = [each for each in place.step.accesses if not each.is_type]
            is_bare = all(len(it.names) == 1 and (not it.calls or it.names[0].startswith("make_")) for it in accesses)
            exact.update(kernels.intersection(place.declared) if is_bare and exact & self.flow.nodes(place) else ())
        for place in self.flow.places:
            for access in place.step.accesses:
                keys, table = list(access.indices), place.path(access)[0].type
                for at, arguments in access.calls.items():
                    is_all_key = access.names[at] in _LOOKS_UP or re.search("set|pair|tuple", table)
                    if at and access.names[at] in _LOOKS_UP | _ADDS and access.names[at] not in self.functions:
                        keys += arguments[0] if is_all_key else arguments[0][:1]
                # A key that is only computed from a kernel, such as its name, may be the same for its copies.
                found = self.flow.nodes(
                    place, (each for each in keys if _HAS_POINTER_KEYS(table) or len(each.names) == 1)
                )
                if found & (kernels if _HAS_POINTER_KEYS(table) else exact):
                    yield access

    @cached_property
    def derived(self) -> set[Node]:
        """All that may differ from one copy of a kernel to another."""
        flow, reach = self.flow, self.reach
        seeds = self.binding | set(map(Node, reach.choosing))
        seeds |= self._standing_in if self.hidden & (reach.choosing | reach.pointed) else set()
        launching = {each for each in self._launching if reach.choosing and each.name.startswith(LAMBDA)}
        for place in flow.places:
            values = flow.nodes(place, (each for each in place.step.accesses if not each.calls))
            seeds |= {each for each in values if each.name in reach.pointed or each in launching}
        return flow.derived(seeds, as_addresses=False)

    def is_derived(self, place: Place) -> bool:
        """Whether a step has to do with such a value. To call a launcher by its name is not that."""
        taken = (it for it in place.step.accesses if not (it.is_launched or self._calls_by_name(it)))
        return not self.derived.isdisjoint(self.flow.nodes(place, taken))

    def _calls_by_name(self, access: Access) -> bool:
        name, reach = access.names[-1], self.reach
        return bool(access.calls) and name in reach.pointed and name not in reach.binding | reach.choosing

    def launches(self, place: Place) -> bool:
        """Whether a step launches a kernel, or gives a lambda that does to a function."""
        calls = [(callee, self.flow.nodes(place, chain(*given))) for callee, _, given in self.flow.calls(place)]
        named = {it for callee, given in calls for it in (callee, *(each for each in given if each.owner))}
        return any(each.is_launched for each in place.step.accesses) or not self._launching.isdisjoint(named)

    def binds(self, place: Place) -> bool:
        """Whether a step sets a kernel up, takes hold of one, or stores what comes from one."""
        if not self.addresses.isdisjoint(self.flow.nodes(place)) or (self.reach.filling and self.launches(place)):
            return True
        given = {receiver for _, receiver, _ in self.flow.calls(place) if receiver}
        given |= self.flow.nodes(place, (each for each in place.step.accesses if each.is_whole_argument))
        stores = any(not each.node.is_local or each.node in self.parts for each in self.writes_at[place])
        return (stores or self.touches(given)) and self.is_derived(place)

    @cached_property
    def writes_at(self) -> defaultdict[Place, list[Write]]:
        found = defaultdict[Place, list[Write]](list)
        for write in self.flow.writes:
            found[write.place].append(write)
        return found

    @cached_property
    def changed(self) -> set[Node]:
        found = self.flow.changed_by(
            each for each in self.flow.writes if self._is_on_it(each) and not self.settles(each)
        )
        # An element is a part of its container; and an operator may change the whole.
        whole = {it for it in self.nodes if self.reach.has_operators or (it.pointee in found and "*" not in it.type)}
        # An aggregate may keep a reference to a number, and change it in a method.
        is_kept = any(it.is_local and not re.search(r"[&*]|auto|^$", it.type) for it in self.parts)
        whole |= {each for each in self.nodes if is_kept and is_number(each.type) and not is_constant(each.type)}
        return set() if self.subject.is_fixed else (found | whole) & self.parts

    def settles(self, write: Write) -> bool:
        """Whether it only keeps an answer that came from elsewhere, in a function which always gives that answer."""
        if write.place.function not in self._quiet or write.change not in (Change.ASSIGNED, Change.ADDRESS):
            return False
        flow, value = self.flow, self.flow.value(write.place, write.access)
        tells_old_value = (
            write.place.step.returned and write.access.change is not Change.ASSIGNED
        )  # as an exchange does
        if tells_old_value or self.is_derived(write.place):
            return False
        sources = flow.sources(value, of_decisions=False)
        is_asked = any(each in flow.filled or (not each.owner and each.name in self.reach.named) for each in sources)
        return write.change is Change.ADDRESS or (is_asked and write.node not in value)

    @cached_property
    def _quiet(self) -> set[Function]:
        """The functions that only remember an answer, with those that none but they call."""
        busy = self.reach.binding | self.reach.choosing | self.reach.filling
        found, callers = {it for it in self.flow.memos if it.name not in busy}, defaultdict[str, set[Function]](set)
        for place in self.flow.places:
            for callee, _, _ in self.flow.calls(place):
                callers[callee.name].add(place.function)
        while new := {
            each
            for name, functions in self.functions.items()
            if name not in busy and callers[name] and callers[name] <= found
            for each in functions
        }.difference(found):
            found |= new
        return found

    def is_gated(self, place: Place) -> bool:
        """Whether a step runs, or does not, by what the variable has come to hold."""
        if self._gives_first_value(place) or not self._gates.isdisjoint((*place.step.inside, *place.step.after)):
            return True
        choices = (each for each in place.step.accesses if each.indices and place.path(each)[0] in self.addresses)
        return any(self.tells & self.flow.nodes(place, each.indices) for each in choices)  # from a table of launchers

    @cached_property
    def gated(self) -> list[Place]:
        """Those steps, with the steps of the functions and lambdas that they call."""
        flow = self.flow
        found = new = dict.fromkeys(filter(self.is_gated, flow.places))
        while new:
            running = [each for each in new if not each.step.handles_failure]
            named = flow.sources(set[Node]().union(*map(flow.nodes, running)), of_decisions=False)
            called = self.called_at(running)
            new = {
                it: None
                for it in flow.places
                if it not in found and (Node(it.step.within, it.function) in named or it.function.name in called)
            }
            found = found | new
        return [each for each in found if not each.step.handles_failure]

    def called_at(self, places: Iterable[Place]) -> set[str]:
        return {callee.name for place in places for callee, _, _ in self.flow.calls(place) if not callee.owner}

    @cached_property
    def _gates(self) -> set[Step]:
        found = (
            it
            for it in self.flow.conditions
            if self._gives_first_value(it) or self.tells & self.flow.tested_by([it.step])
        )
        return {each.step for each in found}

    @cached_property
    def tells(self) -> set[Node]:
        """All whose values depend on what it has come to hold."""
        return self.flow.depending_on(self.changed)

    def is_guessed(self, places: Iterable[Place]) -> bool:
        """Whether some steps have to do with a kernel only by a name that may hide one."""
        named = set[Node]().union(*map(self.flow.nodes, places))
        return bool(named & self._standing_in and not named & self.binding - self._standing_in)

    def _gives_first_value(self, place: Place) -> bool:
        return not self.nodes.isdisjoint(place.declared)

    def ties(self, *, with_stores: bool) -> list[Place]:
        """The steps that make a tie. Without `with_stores`, what is stored whatever the variable held is left out."""
        found = []
        for place in self.flow.places:
            if self._gives_first_value(place) and self.subject.starts_with_address:
                found.append(place)
            elif self.binds(place) or (self._gives_first_value(place) and self.is_derived(place)):
                is_tied = self.is_gated(place) or self._is_left_to_a_callee(place)
                found += [place] if is_tied or (with_stores and self._is_read_again(place)) else []
        return found

    def _is_left_to_a_callee(self, place: Place) -> bool:
        """Whether a function without a text may test the variable."""
        for callee, receiver, arguments in self.flow.calls(place):
            is_unknown = callee.owner or not (
                receiver or callee.name in self.functions or looks_like_runtime(callee.name)
            )
            given = self.flow.nodes(place, (each for argument in arguments for each in argument))
            is_busy = callee in self.addresses or given & self.addresses
            if is_unknown and is_busy and not self.tells.isdisjoint(given):
                return True
        return False

    def _is_read_again(self, place: Place) -> bool:
        # A sum is the program's, whatever is added to it.
        writes = [it for it in self.writes_at[place] if it.change is not Change.COUNTED and self.is_derived(place)]
        stored = self.flow.changed_by(writes) & self.parts
        for write in (each for each in writes if each.access.change is Change.NONE and each.node in stored):
            is_adding = not _ADDS.isdisjoint(write.access.names)
            if is_adding and not (place.step.is_call and write.access.names[-1] in _ADDS):
                return True  # as by `table.emplace(key, f).first`
        return bool(stored) and not stored.isdisjoint(self._read)

    @cached_property
    def _read(self) -> set[Node]:
        """What the steps take a value of, other than to decide something or to pass a reference on."""
        found, written = set[Node](), {each.access for each in self.flow.writes}
        conditions = {each.step for each in self.flow.conditions}
        for place in (each for each in self.flow.places if each.step not in conditions):
            types = [*place.step.declared.values(), *[place.function.result] * bool(place.step.returned)]
            if any("&" in each and not is_static(each) for each in types):
                continue
            for access in self.flow.accesses(place):
                if access not in written and access.names[-1] not in _TELLS_NO_VALUE:
                    found |= {self.flow.datum(place, access)}
        return self.flow.referents(found)
