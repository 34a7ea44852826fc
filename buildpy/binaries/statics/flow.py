"""Follows values and references through the text of some functions. Where it cannot tell, it takes them to flow."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence, Set
from functools import cache, cached_property
from typing import NamedTuple

from buildpy.binaries.references import closure
from buildpy.binaries.statics.expressions import OPERATOR, Access, Change
from buildpy.binaries.statics.library_names import looks_like_runtime
from buildpy.binaries.statics.steps import Function, Step, is_constant, is_static

_is_word_of_number = re.compile(
    r"bool|char|short|int|long|float|double|(un)?signed|void|(u?int\d+|size)_t|\w*Error_t|once_flag|atomic\w*"
    r"|static|thread_local|const|constexpr|volatile|inline|__inline__|__attribute__|std"
    r"|array|bitset|vector|(unordered_)?(set|map)"
).fullmatch
# The methods of the standard library's types that change nothing themselves. What they return may be changed.
_only_reads = re.compile(
    r"load|test|get|at|find|count|contains|size|empty|data|c?(begin|end)|front|back|value|has_value|c_str|(un)?lock"
    r"|operator"
).fullmatch

_THIS, _ANY, _MADE = "#this", "#any", "#made"  # the last is for the members that a constructor sets
_GIVE_POINTERS = ("begin", "data", "get")
_OF_PAIRS = ("first", "second")
_PLAIN_PATH = re.compile(
    r"[*&]? ?(?!true\b|false\b|nullptr\b)([A-Za-z_]\w*)"
    r"(?: (?:\.|->) \w+| \[ \w+ \]| \. (?:load|get|at) \( [\w: ]*\))*(?: = .*)?"
).fullmatch


@cache
def is_number(type_text: str) -> bool:
    """Or a container of numbers. It can refer to nothing else."""
    words = re.findall(
        r"\w+|[*&]", re.sub(r"(?<=bitset)<\S*|(?<=array)(<[^,]*),\S*|(?<=unsigned)\w+", r"\1", type_text)
    )
    return bool(words) and all(map(_is_word_of_number, words))


class Node(NamedTuple):
    """A variable, a member or a function's result. Outside one function, all that have one name are one."""

    name: str
    owner: Function | None = None
    is_pointee: bool = False  # it stands for what that points to, or for its elements

    @property
    def itself(self) -> "Node":
        return Node(self.name, self.owner)

    @property
    def pointee(self) -> "Node":
        return Node(self.name, self.owner, True)

    @property
    def type(self) -> str:
        return self.owner.types.get(self.name, "") if self.owner else ""

    @property
    def is_local(self) -> bool:
        """Whether it starts anew with each call."""
        return self.owner is not None and not is_static(self.type)


class Place(NamedTuple):
    function: Function
    step: Step

    def path(self, access: Access) -> list[Node]:
        first, *members = access.names
        is_own = first in self.function.types or "$" in first
        return [Node(first, self.function if is_own else None), *map(Node, members)]

    @property
    def declared(self) -> list[Node]:
        return [Node(name, self.function) for name in self.step.declared]


class Write(NamedTuple):
    """A change that outlasts the call, or may."""

    node: Node
    place: Place
    access: Access
    change: Change


Edges = defaultdict[Node, set[Node]]


def _reverse(into: Edges, edges: Mapping[Node, Set[Node]]) -> None:
    for node, found in edges.items():
        for each in found:
            into[each].add(node)


class Flow:
    def __init__(
        self,
        functions: Mapping[str, Sequence[Function]],
        foreign: Mapping[str, Container[int]],
        ignored: Container[Access] = (),
    ) -> None:
        """`foreign` has functions without a text here, each with the places of the arguments that it may change."""
        self._functions, self._foreign, self._ignored = functions, foreign, ignored
        self._reads, self._decided_by = Edges(set), Edges(set)  # of locals and results
        self._given, self._stored = Edges(set), Edges(set)  # of parameters; of a function's statics
        self._carried = Edges(set)  # of members
        self._holds, self._points_at = Edges(set), Edges(set)  # what each is bound to or a copy of; whose address
        self._lies_in, self._references = Edges(set), set[Node]()
        self._declared_inside: dict[Node, tuple[Step, ...]] = {}
        self.writes: list[Write] = []
        self.filled: set[Node] = set()  # by a function without a text
        self.statuses: set[Node] = set()  # those that hold what a call to the runtime returned
        self.parameters = {Node(name, it) for found in functions.values() for it in found for name, _ in it.parameters}
        self.places = [Place(each, step) for found in functions.values() for each in found for step in each.steps]
        tests = {it: each.function for each in self.places for it in (*each.step.inside, *each.step.after)}
        self.conditions = [Place(function, step) for step, function in tests.items()]
        self._tested = {each.step: self.value(each).union(each.declared) for each in self.conditions}
        for found in functions.values():
            for function in found:
                self._take(function, found[0])
        for place in self.places:
            self._add(place)

    def accesses(self, place: Place) -> list[Access]:
        return [each for each in place.step.accesses if each not in self._ignored]

    def nodes(self, place: Place, accesses: Iterable[Access] | None = None) -> set[Node]:
        found = self.accesses(place) if accesses is None else (it for it in accesses if it not in self._ignored)
        return {node for each in found for node in (*place.path(each), self.datum(place, each))}

    def datum(self, place: Place, access: Access, at: int | None = None) -> Node:
        """What it means, up to one of its names. What a library's method or pair gives is taken to be an element."""
        path = place.path(access)
        at = last = len(path) - 1 if at is None else at
        while at and path[at].name not in self._functions and (at in access.calls or path[at].name in _OF_PAIRS):
            at -= 1
        return path[at].pointee if at in access.indirect or at < last else path[at]

    def container(self, place: Place, access: Access, node: Node) -> Node | None:
        """What one of its names is a member of, or may be."""
        if node.owner:
            return None
        at = len(access.names) - 1 - access.names[::-1].index(node.name)
        return self.datum(place, access, at - 1) if at else Node("this", place.function)

    def equate(self, node: Node, others: Set[Node]) -> None:
        self._reads[node] |= others
        self._holds[node] |= others
        self._references.add(node)

    def value(self, place: Place, but: Access | None = None) -> set[Node]:
        """What a step computes its value from. The status of a call to the runtime tells nothing of its arguments."""
        calls = self._of_runtime(place)
        left_out = {but, *calls, *(it for each in calls for argument in each.calls[0] for it in argument)}
        return self.nodes(place, (each for each in place.step.accesses if each not in left_out))

    def tested_by(self, conditions: Iterable[Step]) -> set[Node]:
        return set[Node]().union(*map(self._tested.__getitem__, conditions))

    def is_of_runtime(self, name: str) -> bool:
        return bool(looks_like_runtime(name)) and name not in self._functions

    def _of_runtime(self, place: Place) -> list[Access]:
        return [it for it in self.accesses(place) if 0 in it.calls and self.is_of_runtime(it.names[0])]

    def sources(self, nodes: Set[Node], *, of_decisions: bool = True) -> set[Node]:
        """All that they may get their values from, up to a function's statics. A result leads to no other caller."""

        def below(node: Node) -> set[Node]:
            return self._reads[node] | self._decided_by[node] if of_decisions else self._reads[node]

        def above(node: Node) -> set[Node]:
            return below(node) | self._given[node] if node.owner else self._carried[node]

        return closure(closure(nodes, above), below)

    def depending_on(self, nodes: Set[Node]) -> set[Node]:
        """All that have one of them among the referents of their `sources`."""
        means, below, above = self._other_names(), Edges(set), Edges(set)
        for edges in (self._reads, self._decided_by):
            _reverse(below, edges)
            _reverse(above, {node: found for node, found in edges.items() if node.owner})
        _reverse(above, self._given)
        _reverse(above, self._carried)
        for edges in (means, below, above):
            nodes = closure(nodes, edges.__getitem__)
        return set(nodes)

    def derived(self, seeds: Set[Node], *, as_addresses: bool) -> set[Node]:
        """With the variables of functions that get their values from them. A number holds no address.

        A function that is given a number, as an allocator is, does not come to hold what that was computed from.
        """
        onward = Edges(set)
        for edges in (self._reads, self._given, self._stored, *(() if as_addresses else (self._decided_by,))):
            for node, sources in edges.items():
                is_cut = (as_addresses or edges is self._given) and is_number(node.type)
                for each in sources if node.owner and not is_cut else ():
                    onward[each].add(node)
        return closure(seeds, onward.__getitem__)

    def referents(self, nodes: Set[Node]) -> set[Node]:
        """With all that they may be other names of."""
        return closure(nodes, self._means)

    def _means(self, node: Node) -> set[Node]:
        if node.is_pointee:
            return self._points_at[node.itself] | {each.pointee for each in self._holds[node.itself]}
        is_reference = node in self._references or node.name[:1] == "#" or node.name == "this" or "&" in node.type
        return self._holds[node] if is_reference else set()

    def _other_names(self) -> Edges:
        found, nodes = Edges(set), {*self._holds, *self._points_at}
        _reverse(found, {each: self._means(each) for node in nodes for each in (node, node.pointee)})
        return found

    def changed_by(self, writes: Iterable[Write]) -> set[Node]:
        return self.referents({each.node for each in writes})

    def parts_of(self, wholes: Set[Node]) -> set[Node]:
        """With all that may lie in them, or be reached from them; and the other names of that."""
        onward = self._other_names()
        _reverse(onward, self._lies_in)
        return closure(wholes, lambda node: {node.pointee, *onward[node]})

    def calls(self, place: Place) -> Iterator[tuple[Node, Node | None, list[list[Access]]]]:
        """What a step calls, each with its object, if it has one, and its arguments."""
        for access in self.accesses(place):
            for at, given in access.calls.items():
                yield place.path(access)[at], self.datum(place, access, at - 1) if at else None, given
        for node in place.declared:  # a constructor
            if (classes := re.findall(r"(\w+)(?:<\S*)? $", node.type)) and not self.is_of_runtime(classes[0]):
                yield Node(classes[0]), node, [[each] for each in self.accesses(place) if not each.is_type]

    def _add(self, place: Place) -> None:
        function, step = place
        self._declared_inside |= dict.fromkeys(place.declared, step.inside)
        for access in self.accesses(place):
            for node in place.path(access):
                self._lies_in[node].update(filter(None, [self.container(place, access, node)]))
            if not (root := place.path(access)[0]).owner and not access.calls:  # it may be a member
                self._carried[root].add(Node("this", function))
            if access.change not in (Change.NONE, Change.ADDRESS):
                self._write(place, access, self.datum(place, access))
        for node in place.declared:
            self._assign(place, node, self.value(place))
            self._bind(place, node, node.type, step.accesses)
        if step.within:
            self._reads[Node(step.within, function)] |= self.nodes(place)
        elif step.returned:
            result = Node(function.name)
            self._reads[result] |= self.value(place)
            self._bind(place, result, function.result, step.accesses)
            self._references |= {result} if "&" in function.result or "decltype" in function.result else set()
            if function not in self.memos and function.has_many_results:
                self._decided_by[result] |= self.tested_by((*step.inside, *step.after))
        for callee, receiver, arguments in self.calls(place):
            self._call(place, callee, receiver, arguments)

    def _write(self, place: Place, access: Access, node: Node) -> None:
        value = self.value(place, access)
        self._assign(place, place.path(access)[0], value)
        if not node.owner:  # a member may carry a value from one function to another
            self._carried[node] |= value
            self._reads[Node(_MADE, self._functions[place.function.name][0])].add(node.itself)
        is_through = node.is_pointee or "&" in node.type
        if access.change is Change.ASSIGNED and not is_through:
            self._bind(place, node, node.type, (each for each in place.step.accesses if each is not access))
        if is_through or not node.is_local:
            self.writes.append(Write(node, place, access, access.change))

    def _assign(self, place: Place, node: Node, value: set[Node]) -> None:
        # A branch around a local's whole life does not decide its value; nor does one that leads to a failure.
        outer = place.step.inside if place.step.handles_failure else self._declared_inside.get(node, ())
        around = self.tested_by(set(place.step.inside).difference(outer if node.is_local else ()) if node.owner else ())
        if node.is_local:
            is_status = self._of_runtime(place) and all(looks_like_runtime(each.name) for each in value)
            self.statuses |= {node} if is_status else set()
            self._reads[node] |= value
            self._decided_by[node] |= around
        elif node.owner:
            self._stored[node] |= value | around

    def _bind(self, place: Place, node: Node, type_text: str, accesses: Iterable[Access]) -> None:
        if not is_number(type_text):
            values = [each for each in accesses if each not in self._ignored and not each.is_type]
            # What a function with a text returns is known, whatever it is given.
            calls = (given for it in values for at, given in it.calls.items() if it.names[at] in self._functions)
            inner = {it for given in calls for each in given for it in each}.union(*(it.indices for it in values))
            for access in (each for each in values if each not in inner):
                edges = self._points_at if access.change is Change.ADDRESS else self._holds
                edges[node].add(self.datum(place, access))

    def _call(self, place: Place, callee: Node, receiver: Node | None, arguments: list[list[Access]]) -> None:
        known = () if callee.owner else self._functions.get(callee.name, ())
        is_function = known or self.is_of_runtime(callee.name) or callee.name in self._foreign
        for operator in () if is_function else self._functions.get(OPERATOR, ())[:1]:  # it may be an object
            self._pass(place, operator, callee, arguments)
        if known:
            self._pass(place, known[0], receiver or Node("this", place.function), arguments)
            return
        everything = [each for argument in arguments for each in argument]
        for number, access in ((at, it) for at, each in enumerate(arguments) for it in self._whole(each[:1])):
            root, datum = place.path(access)[0], self.datum(place, access)
            changed = [datum] if access.change is Change.ADDRESS else [datum.pointee] if "[]" in datum.type else []
            changed += [datum] if access.names[-1] in _GIVE_POINTERS else []
            if self._may_change(place, callee, receiver, number) and not is_constant(root.type):
                changed = [datum, datum.pointee]
            if changed:
                self.filled.add(root)
                self._assign(place, root, self.nodes(place) - {root, root.pointee})
                self.writes += (Write(each, place, access, Change.ADDRESS) for each in changed)
        if receiver and receiver not in place.declared and not _only_reads(callee.name):
            access = next(it for it in place.step.accesses if any(each is arguments for each in it.calls.values()))
            change = Change.COUNTED if re.match("fetch_[asx]", callee.name) else Change.ASSIGNED
            self._assign(place, place.path(access)[0], self.nodes(place, everything))
            self.writes += (Write(each, place, access, change) for each in (receiver, receiver.pointee))

    def _take(self, function: Function, first: Function) -> None:
        """All functions of one name take their arguments by way of the first, so that the cost is not calls x texts."""
        for edges in (self._holds, self._given):
            edges[Node("this", function)].add(Node(_THIS, first))
        for number, (name, type_text) in enumerate(function.parameters):
            parameter, given = Node(name, function), Node(_ANY if function.is_variadic else f"#{number}", first)
            self._given[parameter].add(given)
            self._holds[parameter] |= set() if is_number(type_text) else {given}
            if type_text.endswith(("& ", "* ")) and not is_constant(type_text):
                self._reads[Node(f"{given.name} back", first)].add(parameter)

    def _pass(self, place: Place, first: Function, receiver: Node, arguments: list[list[Access]]) -> None:
        self._holds[Node(_THIS, first)].add(receiver)
        self._given[Node(_THIS, first)] |= {receiver} if receiver.is_local else set()
        everything = [each for argument in arguments for each in argument]
        if receiver in place.declared:  # a constructor, whose arguments are not told apart
            arguments = [everything] * len(everything)
            self._reads[receiver] |= {Node(_MADE, first)} if receiver.is_local else set()
        for name, given in [(_ANY, everything), *((f"#{at}", each) for at, each in enumerate(arguments))]:
            self._given[Node(name, first)] |= self.nodes(place, given)
            self._bind(place, Node(name, first), "", given)
            for access in self._whole(given) if self._reads.get(back := Node(f"{name} back", first)) else ():
                self._assign(place, place.path(access)[0], {back})

    def _whole(self, accesses: Iterable[Access]) -> list[Access]:
        return [each for each in accesses if each.is_whole_argument and each not in self._ignored]

    def _may_change(self, place: Place, callee: Node, receiver: Node | None, number: int) -> bool:
        """Whether a function without a text may change one of its arguments."""
        if callee.owner:  # a lambda, or a pointer to a function
            return bool(re.search(r"\] ?\([^)]*&", place.function.body))
        takes_values = _only_reads(callee.name) or re.fullmatch(r"store|exchange|fetch_\w+", callee.name)
        if self.is_of_runtime(callee.name) or (receiver and (receiver in place.declared or takes_values)):
            return False
        return callee.name not in self._foreign or number in self._foreign[callee.name]

    @cached_property
    def memos(self) -> set[Function]:
        """The functions that do not tell what their variables held before the call."""
        return {each for named in self._functions.values() for each in named if _tells_only_the_present(each)}


def _tells_only_the_present(function: Function) -> bool:
    returning = [step for step in function.steps if step.returned and not step.within]
    if not returning:
        is_lazy = all(step.inside or step.after for step in function.steps if any(map(_stores, step.accesses)))
        return is_lazy and not any(it.endswith(("& ", "* ")) and not is_constant(it) for _, it in function.parameters)

    def is_copy(step: Step, access: Access) -> bool:
        """Whether it is a local's value, and not an element that a local leads to."""
        root = Place(function, step).path(access)[0]
        return root.is_local and not access.indirect and "&" not in root.type

    copies = {it.names[0] for step in returning for it in step.accesses[:1] if is_copy(step, it)}
    if len({step.returned for step in returning}) == 1:
        named = {it.names[0] for step in returning for it in step.accesses if is_copy(step, it)}
        indices = {it.names[0] for step in returning for each in step.accesses for it in each.indices}
        if named <= indices.union(name for name, _ in function.parameters):
            return True
    # Otherwise each return gives what is kept, or the value that has just been stored.
    storing = (
        it.accesses for it in function.steps if any(not is_copy(it, each) and _stores(each) for each in it.accesses)
    )
    stored = {each.names[0] for accesses in storing for each in accesses}
    return copies <= stored and "bool" not in function.result and all(_PLAIN_PATH(it.returned) for it in returning)


def _stores(access: Access) -> bool:
    return access.change is Change.ASSIGNED or (
        len(access.names) > 1 and not _only_reads(access.names[-1]) and bool(access.calls)
    )
