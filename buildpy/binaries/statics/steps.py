"""Cuts the text of a function into steps, each with the conditions under which it runs."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from buildpy.binaries.statics.expressions import Access, Tokens
from buildpy.binaries.statics.library_names import RUNTIME, SUCCESS, is_error

_BRANCHES = {"if", "for", "while", "switch", "catch"}
_JUMPS = {"break", "continue"}
_COMPARES_STATUS = re.compile(
    rf"{SUCCESS} (?P<first>[!=])= (?P<after>.*)|(?P<before>.*) (?P<last>[!=])= {SUCCESS}"
).fullmatch
_calls_runtime = re.compile(rf"(?:\( )*(?:\w+ = )?{RUNTIME}\w* \(").match


@dataclass(eq=False)
class Step:
    """A simple statement, or the condition of a branch."""

    accesses: list[Access]
    declared: dict[str, str]  # each name with its type
    inside: tuple["Step", ...]  # the conditions of the branches around it
    after: tuple["Step", ...]  # those under which earlier code leaves
    within: str  # the name of the lambda that holds it, if any does
    handles_failure: bool  # it runs only when a call has given a bad status; or it throws
    returned: str = ""
    throws: bool = False  # other than for a bad status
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
    def has_many_results(self) -> bool:
        """Whether it matters by which `return` it ends, but for those of failures."""
        return len({it.returned for it in self.steps if it.returned and not (it.within or it.handles_failure)}) > 1

    @cached_property
    def types(self) -> dict[str, str]:
        """Of its parameters and its own variables. Where two blocks declare one name, a static's counts."""
        declared = [*self.parameters, *(each for step in self.steps for each in step.declared.items())]
        return dict(sorted(declared, key=lambda each: is_static(each[1])))


def is_constant(type_text: str) -> bool:
    return bool(re.search(r"\bconst(expr)?\b", re.sub(r"<\S*", "", type_text).rpartition("*")[2]))


def is_static(type_text: str) -> bool:
    return bool(re.search(r"\b(static|thread_local)\b", type_text))


_Exit = tuple[str, tuple[Step, ...]]  # a word such as `return`, and the conditions that lead to it


class _Around(NamedTuple):
    """As in a `Step`."""

    inside: tuple[Step, ...] = ()
    after: tuple[Step, ...] = ()
    within: str = ""
    handles_failure: bool = False


class _Cutter:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens, self.steps, self._tried = tokens, list[Step](), list[Step]()
        self._locals: dict[str, bool] = {}  # each with whether it holds a status of the runtime
        self._block(0, len(tokens), _Around())

    def _block(self, at: int, end: int, around: _Around) -> list[_Exit]:
        exits: list[_Exit] = []
        while at < end:
            at, new = self._statement(at, end, around)
            exits += new
            after = dict.fromkeys([*around.after, *(each for _, conditions in new for each in conditions)])
            around = around._replace(after=tuple(after))
        return exits

    def _statement(self, at: int, end: int, around: _Around) -> tuple[int, list[_Exit]]:
        """Returns where the next one starts."""
        tokens, word = self._tokens, self._tokens[at]
        if word in ("else", ";"):
            return at + 1, []
        if word == "{":
            return tokens.close(at) + 1, self._block(at + 1, tokens.close(at), around)
        if word == "case" or tokens[at + 1] == ":":  # a label
            return next(tokens.between(":", at, end))[1] + 1, []
        if word in ("do", "try"):
            first = len(self.steps)
            at, exits = self._statement(at + 1, end, around)
            self._tried = self.steps[first:] if word == "try" else self._tried
            return at, [each for each in exits if word == "try" or each[0] not in _JUMPS]
        if word in _BRANCHES:
            return self._branch(at, end, around)
        stop = next(tokens.between(";", at, end))[1]
        is_one = word in ("return", "throw") or tokens.declared(at, stop) or tokens.condition_in(at, stop)
        for span in [(at, stop)] if is_one else tokens.between(",", at, stop):
            step = self._step(*span, around._replace(handles_failure=True) if word == "throw" else around)
            step.throws = word == "throw" and not around.handles_failure
        # What follows a failure is not skipped because it was done before.
        fails = around.handles_failure or is_error(tokens.text(at + 1, stop))
        return stop + 1, [(word, ())] if word in (*_JUMPS, "return", "goto") and not fails else []

    def _branch(self, at: int, end: int, around: _Around) -> tuple[int, list[_Exit]]:
        """With the branches that follow it by `else if`, which may be thousands."""
        tokens, word, outer = self._tokens, self._tokens[at], len(around.inside)
        found: list[_Exit] = []
        while True:
            at += 1 + (tokens[at + 1] == "constexpr")
            spans = list(tokens.between(";", at + 1, tokens.close(at)))
            heads = self._tried if word == "catch" else [self._step(*it, around, is_condition=True) for it in spans]
            around = around._replace(inside=(*around.inside, *heads))
            fails_if = self._fails_if(*spans[-1]) if word == "if" else None
            sides = [around._replace(handles_failure=around.handles_failure or fails_if is it) for it in (True, False)]
            at, exits = self._statement(tokens.close(at) + 1, end, sides[0])
            has_else = word == "if" and tokens[at] == "else"
            if has_else and tokens[at + 1] != "if":
                (at, more), has_else = self._statement(at + 1, end, sides[1]), False
                exits += more
            leaving = (each for each in exits if word in ("if", "catch") or each[0] not in _JUMPS)
            found += ((jump, (*conditions, *around.inside[outer:])) for jump, conditions in leaving)
            if not has_else:
                return at, found
            at += 1

    def _fails_if(self, at: int, end: int) -> bool | None:
        """The value of a condition that shows a failure, if it is a check of a call's status."""
        *others, last = (self._tokens.text(*span) for span in self._tokens.between("&&", at, end))
        while last.startswith("( ") and last.endswith(" )") and "(" not in last[1:]:
            last = last[2:-2]
        if found := _COMPARES_STATUS(last):
            status, fails = found["before"] or found["after"], (found["first"] or found["last"]) == "!"
            is_status = status in self._locals or status.endswith(")")
        else:
            status, fails = last.removeprefix("! "), not last.startswith("!")
            is_status = self._locals.get(status, False) or bool(_calls_runtime(status) and status.endswith(")"))
        return fails if is_status and "||" not in self._tokens.text(at, end) and (fails or not others) else None

    def _step(self, at: int, end: int, around: _Around, *, is_condition: bool = False) -> Step:
        tokens = self._tokens
        if span := tokens.condition_in(at, end):
            around = around._replace(inside=(*around.inside, Step(tokens.accesses(*span), {}, *around)))
        declared = tokens.declared(at, end, needs_value=is_condition)
        step = Step(tokens.accesses(at, end, declared), declared, *around)
        _, *values = tokens.between("=", at, end)
        step.returned = tokens.text(at + 1, end) if tokens[at] == "return" else ""
        step.has_value = bool(declared and values)
        step.is_call = not (is_condition or declared) and tokens.is_call(at, end)
        self.steps.append(step)
        is_once = any(map(is_static, declared.values()))
        for name, type_text in () if is_once else declared.items():
            self._locals[name] = "Error_t" in type_text or bool(values and _calls_runtime(tokens.text(*values[0])))
        for name, start in tokens.lambdas(at, end):
            # What a static's first value runs, it runs once.
            inside = (*around.inside, step) if is_once and tokens[tokens.close(start) + 1] == "(" else around.inside
            self._block(start + 1, tokens.close(start), around._replace(inside=inside, within=name))
        return step
