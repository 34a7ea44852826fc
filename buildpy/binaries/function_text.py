"""Cuts the text of a function into steps, each with the conditions under which it runs."""

import re
from dataclasses import dataclass
from functools import cached_property

from buildpy.binaries.expressions import Access, Change, Tokens

_PREFIXES = {"else", "try", ";"}
_BRANCHES = {"if", "for", "while", "switch", "catch"}
_JUMPS = {"break", "continue"}
_ASKS_FOR_SUCCESS = re.compile(r"== \w*(?i:success)|(?i:success) ==").search
_reports_failure = re.compile(r"Error|Fail|FAIL|ERROR").search


@dataclass(eq=False)
class Step:
    """A simple statement, or the condition of a branch."""

    accesses: list[Access]
    declared: dict[str, str]  # each name with its type
    inside: tuple["Step", ...]  # the conditions of the branches around it
    after: tuple["Step", ...]  # those under which earlier code leaves
    within: str  # the name of the lambda that holds it, if any does
    returned: str = ""
    asks_for_success: bool = False  # it compares something with the runtime's status for that, by `==`
    has_value: bool = False  # it declares something with `=`
    is_call: bool = False  # it is one call, whose result nothing takes


class Function:
    def __init__(self, name: str, parameters: str, body: str, result: str) -> None:
        """`result` is the text before its name."""
        self.name, self.result, self._parameters, self.body = name, result, parameters, body
        self.is_always_inlined = False
        self.has_code = False  # on the host, in the object of its source

    @cached_property
    def parameters(self) -> list[tuple[str, str]]:
        """The name and the type of each. One that has no name keeps its place."""
        tokens = Tokens(self._parameters.replace("...", "& "))
        found = (tokens.declared(*span) or {"": ""} for span in tokens.between(",", 0, len(tokens)))
        return [next(iter(each.items())) for each in found]

    @property
    def is_variadic(self) -> bool:
        return "..." in self._parameters

    @cached_property
    def steps(self) -> list[Step]:
        return _Cutter(Tokens(self.body)).steps

    @cached_property
    def types(self) -> dict[str, str]:
        """Of its parameters and its own variables. Where two blocks declare one name, a static's counts."""
        declared = [*self.parameters, *(each for step in self.steps for each in step.declared.items())]
        return dict(sorted(declared, key=lambda each: is_static(each[1])))


def is_static(type_text: str) -> bool:
    return bool(re.search(r"\b(static|thread_local)\b", type_text))


_Exit = tuple[str, tuple[Step, ...]]  # a word such as `return`, and the conditions that lead to it


class _Cutter:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens, self._within = tokens, ""
        self.steps: list[Step] = []
        self._block(0, len(tokens), (), ())

    def _block(self, at: int, end: int, inside: tuple[Step, ...], after: tuple[Step, ...]) -> list[_Exit]:
        exits: list[_Exit] = []
        while at < end:
            at, new = self._statement(at, end, inside, after)
            exits += new
            after = tuple(dict.fromkeys([*after, *(each for _, conditions in new for each in conditions)]))
        return exits

    def _statement(
        self, at: int, end: int, inside: tuple[Step, ...], after: tuple[Step, ...]
    ) -> tuple[int, list[_Exit]]:
        """Returns where the next one starts."""
        tokens, word = self._tokens, self._tokens[at]
        if word in _PREFIXES:
            return at + 1, []
        if word == "{":
            return tokens.close(at) + 1, self._block(at + 1, tokens.close(at), inside, after)
        if word == "case" or tokens[at + 1] == ":":  # a label
            return next(tokens.between(":", at, end))[1] + 1, []
        if word == "do":
            at, exits = self._statement(at + 1, end, inside, after)
            return at, [each for each in exits if each[0] not in _JUMPS]
        if word in _BRANCHES:
            return self._branch(at, end, inside, after)
        stop = next(tokens.between(";", at, end))[1]
        self._step(at, stop, inside, after)
        # What follows a failure is not skipped because it was done before.
        leaves = word in (*_JUMPS, "return", "goto") and not _reports_failure(tokens.text(at, stop))
        return stop + 1, [(word, ())] if leaves else []

    def _branch(self, at: int, end: int, inside: tuple[Step, ...], after: tuple[Step, ...]) -> tuple[int, list[_Exit]]:
        """With the branches that follow it by `else if`, which may be thousands."""
        tokens, word = self._tokens, self._tokens[at]
        found: list[_Exit] = []
        earlier: list[Step] = []
        while True:
            at += 1 + (tokens[at + 1] == "constexpr")
            spans = tokens.between(";", at + 1, tokens.close(at))
            heads = [self._step(*span, inside, after, is_condition=True) for span in spans]
            first, inside = len(self.steps), (*inside, *heads)
            at, exits = self._statement(tokens.close(at) + 1, end, inside, after)
            has_else = word == "if" and tokens[at] == "else"
            if has_else and tokens[at + 1] != "if":
                (at, more), has_else = self._statement(at + 1, end, inside, after), False
                exits += more
            # A branch that changes what it tests, and only may leave, is passed over the next time.
            accesses = (it for step in self.steps[first:] for it in step.accesses)
            changed = {it.names[-1] for it in accesses if it.change is not Change.NONE}
            lasting = [head for head in heads if changed.isdisjoint(it.names[-1] for it in head.accesses)]
            for jump, conditions in exits:
                if word in ("if", "catch") or jump not in _JUMPS:
                    found.append((jump, (*conditions, *earlier, *(lasting if conditions else heads))))
            if not has_else:
                return at, found
            at, earlier = at + 1, [*earlier, *lasting]

    def _step(
        self, at: int, end: int, inside: tuple[Step, ...], after: tuple[Step, ...], *, is_condition: bool = False
    ) -> Step:
        tokens = self._tokens
        if span := tokens.condition_in(at, end):
            inside = (*inside, Step(tokens.accesses(*span), {}, inside, after, self._within))
        declared = tokens.declared(at, end, needs_value=is_condition)
        step = Step(tokens.accesses(at, end, declared), declared, inside, after, self._within)
        step.returned = tokens.text(at + 1, end) if tokens[at] == "return" else ""
        step.has_value = bool(declared) and len([*tokens.between("=", at, end)]) > 1
        step.asks_for_success = bool(_ASKS_FOR_SUCCESS(tokens.text(at, end)))
        step.is_call = not (is_condition or declared) and tokens.is_call(at, end)
        self.steps.append(step)
        outer = self._within
        for name, start in tokens.lambdas(at, end):
            self._within = name
            # What a static's first value runs, it runs once.
            once = (step,) if any(map(is_static, declared.values())) and tokens[tokens.close(start) + 1] == "(" else ()
            self._block(start + 1, tokens.close(start), (*inside, *once), after)
        self._within = outer
        return step
