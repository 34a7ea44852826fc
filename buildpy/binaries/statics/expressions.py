"""Reads the names in a function's expressions, and what is done to each. It knows no types."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import reduce

from buildpy.binaries.statics.library_names import launches

OPERATOR = "operator"  # the name of any
LAMBDA = "lambda$"  # and a number
_ANGLES = reduce(lambda inner, _: rf"<(?:[^;{{}}<>]|{inner})*>", range(6), "<>")
_TOKENS = re.compile(r"\d[\w.']*|[\w$]+|<<<|<<=?|::|->|\+\+|--|&&|\|\||[-+*/%^&|=!<>]=|\S").findall
# Other spellings of what the reader knows.
_SIMPLER = [
    (r"\bcatch ?\([^()]*\)", "catch (...)"),
    (r"__attribute(?:__)? ?\(\((?:[^()]|\([^()]*\))*\)\)|\[\[[^]]*\]\]|\bthis ?->|(?<=[.>:]) ?template\b", " "),
    (r"\b(?!return\b|else\b)\w+[ *]*\( ?\*([*& ]*(?:const |volatile )*\w+(?:\[[^]]*\])*) ?\) ?\([^()]*\)", r"Fn \1"),
    (rf"\b\w+_cast ?{_ANGLES}|\( ?\w[\w:<>, ]*[*&][*& ]*\)|\( ?void ?\)(?= ?\w)", " "),
    (r"\bauto(?: const)?[ &]*\[([\w, ]*)\]", r"auto& \1"),
    (r"\bdecltype ?\((?:[^()]|\([^()]*\))*\)(?= ?[\w*&])", "auto "),
    (">>=", "/="),
]
_IN_WORDS = {"and": "&&", "or": "||", "not": "!", "not_eq": "!=", "bitand": "&", "bitor": "|", "xor": "^", "compl": "~"}
_IN_WORDS |= {"and_eq": "&=", "or_eq": "|=", "xor_eq": "^="}
_ASSIGNS = ("=", "|=", "&=")
_ONCE = ("call_once", "pthread_once")
_NOT_NAMES = {"return", "if", "else", "const", "constexpr", "static", "thread_local", "volatile", "auto", "typename"}
_NOT_NAMES |= {
    "void",
    "bool",
    "char",
    "short",
    "int",
    "long",
    "float",
    "double",
    "unsigned",
    "signed",
    "using",
    "throw",
}
_NOT_NAMES |= {"true", "false", "nullptr", "__null", "mutable", "noexcept", "struct", "break", "continue", "delete"}
_NOT_NAMES |= {"sizeof", "alignof", "decltype", "typeid"}
_DECLARES = re.compile(
    r"(?!(?:return|delete|throw|goto) )((?:(?:\w\S*|::|[*&]+) )+)(?<!:: )(\w+)(?: (\[\]|[=:,]|\(\)|\{\})|$)"
).match
_is_constant = re.compile(r"true|false|nullptr|__null|\{ \}|(- )?\d\w*").fullmatch
_CLOSING = {"(": ")", "[": "]", "{": "}"}


class Change(Enum):
    NONE = auto()
    ADDRESS = auto()  # its address is taken
    SET = auto()  # to a constant
    ASSIGNED = auto()
    COUNTED = auto()  # from its last value


@dataclass(eq=False)
class Access:
    """A name with the members, indices and calls that follow it, such as `state().done[n]`."""

    names: list[str]
    calls: dict[int, list[list["Access"]]] = field(default_factory=dict)  # the arguments, by place in `names`
    indices: list["Access"] = field(default_factory=list)
    change: Change = Change.NONE
    indirect: set[int] = field(default_factory=set)  # the places of the names that stand for an element or a pointee
    value: str = ""  # the text that is assigned to it
    is_launched: bool = False
    is_type: bool = False
    is_whole_argument: bool = False


def _is_word(token: str) -> bool:
    return token[:1].isalpha() or token[:1] == "_"


class Tokens:
    """Spans are pairs of places. A place past the end holds an empty token."""

    def __init__(self, code: str) -> None:
        for pattern, simpler in _SIMPLER:
            code = re.sub(pattern, simpler, code)
        self._take([_IN_WORDS.get(each, each) for each in _TOKENS(code)])
        while (at := next((at for at, it in enumerate(self._all) if it in _ONCE and self[at + 1] == "("), -1)) >= 0:
            self._take(self._as_branch(at))

    def _take(self, tokens: list[str]) -> None:
        self._all, self._closes, opened = tokens, dict[int, int](), list[int]()
        for at, token in enumerate(tokens):
            if token in _CLOSING:
                opened.append(at)
            elif opened and token in _CLOSING.values():
                self._closes[opened.pop()] = at
        for at in reversed(range(1, len(tokens))):
            if tokens[at] == "<" and _is_word(tokens[at - 1]) and (end := self._end_of_angles(at)):
                self._closes[at] = end

    def _end_of_angles(self, at: int) -> int:
        at += 1
        while self[at] not in ("", ">", ";", ")", "]", "}", "&&", "||", "?", "=", "<<<"):
            at = self.close(at) + 1
        return at if self[at] == ">" else 0

    def _as_branch(self, at: int) -> list[str]:
        """`call_once(flag, f, x)` as `if (flag) flag = true, f(x)`."""
        end, start = self.close(at + 1), at
        while self[start - 1] == "::":
            start -= 1 + (self[start - 2] == "std")
        parts = [self._all[first:last] for first, last in self.between(",", at + 2, end)]
        flag, called = parts[0][parts[0][:1] == ["&"] :], [word for part in parts[1:2] for word in part]
        given = [word for part in parts[2:] for word in (*part, ",")][:-1]
        branch = ["if", "(", *flag, ")", "{", *flag, "=", "true", ";", *called, "(", *given, ")", ";", "}"]
        return [*self._all[:start], *branch, *self._all[end + 1 :]]

    def __len__(self) -> int:
        return len(self._all)

    def __getitem__(self, at: int) -> str:
        return self._all[at] if 0 <= at < len(self._all) else ""

    def close(self, at: int) -> int:
        """The end of the brackets that open there; or that place."""
        return self._closes.get(at, at)

    def text(self, at: int, end: int) -> str:
        return " ".join(self._all[at:end])

    def _outermost(self, at: int, end: int) -> Iterator[int]:
        while at < end:
            yield at
            at = self.close(at) + 1

    def between(self, separator: str, at: int, end: int) -> Iterator[tuple[int, int]]:
        for place in self._outermost(at, end):
            if self[place] == separator:
                yield at, place
                at = place + 1
        yield at, end

    def _is_body(self, at: int) -> bool:
        return self[at] == "{" and ";" in self._all[at : self.close(at)]

    def _outside_bodies(self, at: int, end: int) -> Iterator[int]:
        while at < end:
            yield at
            at = (self.close(at) if self._is_body(at) else at) + 1

    def lambdas(self, at: int, end: int) -> list[tuple[str, int]]:
        """The name of each, and where its body opens. Any block within an expression counts as one."""
        return [(f"{LAMBDA}{it}", it) for it in self._outside_bodies(at, end) if self._is_body(it)]

    def condition_in(self, at: int, end: int) -> tuple[int, int] | None:
        """The part of an expression that decides whether the rest is computed."""
        marks = [it for it in self._outside_bodies(at, end) if self[it] in ("?", "&&", "||")]
        if not marks:
            return None
        return next((it + 1 for it in self._outermost(at, marks[0]) if self[it] == "="), at), marks[-1]

    def is_call(self, at: int, end: int) -> bool:
        outline = "".join(" " if _is_word(self[it]) else self[it] for it in self._outermost(at, end))
        return self[at] not in _NOT_NAMES and bool(re.fullmatch(r"(?:::)?(?: [<(\[]*(?:::|\.|->))* <?\(", outline))

    def declared(self, at: int, end: int, *, needs_value: bool = False) -> dict[str, str]:
        """The names that a statement declares, each with its type. That of an array ends in brackets."""
        outline = ""
        for it in self._outermost(at, end):
            is_angles = self[it] == "<" and it in self._closes
            group = self.text(it, self.close(it) + 1).replace(" ", "")
            outline += group if is_angles else f" {self[it]}{_CLOSING.get(self[it], '')}"
        found = _DECLARES(outline := outline.strip())
        if not found or outline[0] in "*&" or (needs_value and found[3] not in ("=", ":", "{}")):
            return {}
        base, others = re.sub(r"[*& ]+$", " ", found[1]), re.findall(r", ([*& ]*)(\w+)( \[\])?", outline)
        first = {found[2]: found[1] + "[]" * (found[3] == "[]")}
        return first | {name: base + marks + array for marks, name, array in others}

    def accesses(self, at: int, end: int, declared: Collection[str] = ()) -> list[Access]:
        """All of them, each before those in its arguments."""
        found: list[Access] = []
        start, pending = at, set(declared)
        while at < end:
            if self._is_body(at):
                found.append(Access([f"{LAMBDA}{at}"], {0: []} if self[self.close(at) + 1] == "(" else {}))
                at = self.close(at) + 1
            elif not _is_word(self[at]) or self[at] in _NOT_NAMES:
                at += 1
            elif self[at] in pending:
                for each in found if len(pending) == len(declared) else ():
                    each.is_type = True
                pending.remove(self[at])
                at += 1
            else:
                at = self._access(start, at, end, found)
        return found

    def _access(self, start: int, at: int, end: int, found: list[Access]) -> int:
        left = at
        while left > start and self._is_prefix(left - 1, start):
            left -= 1
        before, access = self._all[left:at], Access([self[at]])
        found.append(access)
        opened, at = before.count("("), at + 1
        while at < end:
            token, close = self[at], self.close(at)
            if token in ("::", ".", "->") and _is_word(self[at + 1]):
                access.indirect |= {len(access.names) - 1} if token == "->" else set()
                access.names[len(access.names) - (token == "::") :], close = [self[at + 1]], at + 1
            elif token in "({" and close > at and not self._is_body(at):
                arguments = [self._argument(*span) for span in self.between(",", at + 1, close)]
                if len(access.names) - 1 in access.calls:
                    access.names.append(OPERATOR)
                access.calls[len(access.names) - 1] = arguments
                found += (each for argument in arguments for each in argument)
            elif token in "[<" and close > at:
                found += (inner := self.accesses(at + 1, close))
                access.indices += inner if token == "[" else ()
                access.indirect |= {len(access.names) - 1} if token == "[" else set()
            elif token == ")" and opened:
                opened -= 1
                access.indirect |= {len(access.names) - 1} if "*" in before else set()
            else:
                break
            at = close + 1
        access.indirect |= {len(access.names) - 1} if "*" in before else set()
        access.is_launched = self[at] == "<<<"
        access.value = self.text(*next(self.between(",", at + 1, end))).rstrip(") ") if self[at] in _ASSIGNS else ""
        access.change = self._change(before, at, access.value)
        for number, argument in enumerate(access.calls.get(0, ()) if launches(access.names[0]) else ()):
            for each in argument:  # the kernel comes first, or after its configuration
                each.is_launched = number < 2 and each is argument[0]
                each.change = Change.NONE if each.change is Change.ADDRESS else each.change
        return at

    def _is_prefix(self, at: int, start: int) -> bool:
        before = self[at - 1] if at > start else ""
        follows_value = before in (")", "]") or (bool(re.match(r"\w", before)) and before not in ("return", "else"))
        return self[at] in ("(", "++", "--") or (self[at] in ("*", "&") and not follows_value)

    def _argument(self, at: int, end: int) -> list[Access]:
        found = self.accesses(at, end)
        outline = "".join(self[it] for it in self._outermost(at, end))
        if found and "<<" not in outline and re.fullmatch(r"[&*]?(?:[\w:.(\[<]|->)+", outline):
            found[0].is_whole_argument = True
        return found

    def _change(self, before: list[str], at: int, value: str) -> Change:
        if {"++", "--"} & {*before, self[at]} or re.fullmatch(r"([-+*/%^]|<<)=", self[at]):
            return Change.COUNTED
        if self[at] not in _ASSIGNS:
            return Change.ADDRESS if "&" in before else Change.NONE
        if "||" in value and value.partition(" ||")[0] == self[at - 1]:  # once it is set, it stays so
            return Change.SET
        return Change.SET if _is_constant(value) else Change.ASSIGNED
