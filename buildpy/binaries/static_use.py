"""Reads in preprocessed text how a function uses one variable. An object file knows only the variable's size."""

import re
from collections.abc import Iterable, Iterator, Set
from functools import cached_property
from typing import NamedTuple

LAUNCHED = "launched$"  # stands before the name of a kernel where it is only launched
_LITERAL = r""""(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'|\n#.*"""
_MARKS = re.compile(rf"{_LITERAL}|[;(){{}}\[\]]").finditer
_STEPS = r"(?:\s*(?:\[[^]]*\]|\(\)|(?:\.|->)\s*\w+))*"  # from a variable, or a call that returns it, to a part of it
_ASSIGNS = r"\s*(?:[-+*/%^&|]|<<|>>)?=(?!=)"
_ASSIGNMENTS = re.compile(rf"(?<![\w.])(?<!->)(\w+){_STEPS}{_ASSIGNS}").finditer
_ADDRESSES = re.compile(r"(?<=[(){,=])\s*&\s*(\w+)").finditer
_CONSTANT = re.compile(r"[\s({]*(?:(0|false|nullptr|__null)|true|-?\d\w*)[\s)}]*(?:,|$)").match
_CHANGING = r"exchange|compare_exchange\w*|store|test_and_set|fetch_\w+|(?:try_)?emplace\w*|insert|push_back|set"
_BASIC = r"bool|char|short|int|long|float|double|(?:un)?signed|(?:u?int\d+|size)_t|\w+Error_t"
_KEYWORDS = r"static|thread_local|const|constexpr|volatile|inline|std"
_is_number = re.compile(rf"(?:(?:{_BASIC}|{_KEYWORDS}|atomic\w*|once_flag|array)\b|, ?\w+ ?>|[\s:<>])*").fullmatch
_is_fixed_word = re.compile(rf"{_BASIC}|{_KEYWORDS}|void|auto|true|false|nullptr|__null|new|if|else|return").fullmatch


def words_in(code: Iterable[str]) -> set[str]:
    return set(re.findall(r"(?<![\w$])[A-Za-z_][\w$]*", " ".join(code)))


def written_in(code: str) -> set[str]:
    """The names that it assigns to, or takes the address of."""
    return {found[1] for each in (_ASSIGNMENTS, _ADDRESSES) for found in each(code)}


def allocates(word: str) -> bool:
    return word == "new" or "alloc" in word.lower()


def _end(code: str, at: int, *, of_statement: bool = False) -> int:
    """Where the brackets around `at` close; or where its statement ends, if that is asked for and is sooner."""
    depth = 0
    for mark in _MARKS(code, at):
        depth += (mark[0] in "({[") - (mark[0] in ")}]")
        if depth < 0 or (of_statement and not depth and mark[0] == ";"):
            return mark.start()
    return len(code)


def _rest(code: str, at: int) -> str:
    return code[at : _end(code, at, of_statement=True)]


def _end_of_branches(code: str, at: int) -> int:
    """The end of the statement or block that starts there, with what it controls and its `else`."""
    if found := re.compile(r"\s*(?:if|for|while|switch)\b[^(]*\(").match(code, at):
        end = _end_of_branches(code, _end(code, found.end()) + 1)
        found = re.compile(r"\s*else\b").match(code, end)
        return _end_of_branches(code, found.end()) if found else end
    found = re.compile(r"\s*(?:\[\[.*?\]\]\s*)?\{").match(code, at)
    return (_end(code, found.end()) if found else _end(code, at, of_statement=True)) + 1


def _call_around(code: str, at: int) -> str:
    """The call that has an argument at `at`, or nothing. Launches and conditions are no calls."""
    depth = 0
    for start in range(at - 1, -1, -1):
        if not depth and code[start] in ";{}":
            break
        if (depth := depth + (code[start] == ")") - (code[start] == "(")) < 0:
            callee = re.search(r"(\w+)\s*(<[^;(){}]*>\s*)?$", code[max(start - 300, 0) : start])
            if callee and callee[1] not in ("if", "while", "for", "switch") and "<<<" not in callee[0]:
                return callee[0] + code[start : _end(code, start + 1) + 1]
            depth = 0
    return ""


class Function(NamedTuple):
    parameters: str
    body: str  # with no text in its literals


def functions_named(text: str, name: str) -> set[Function]:
    """Overloads, the members of several classes and the passes of the preprocessor may each give one."""
    between = r"\s*(?:\(\s*\)|[^\w\s(]+)\s*" if name == "operator" else r"\s*(?:<[^;{}()]*>\s*)?"
    opens_body, found = re.compile(r"\s*(?:(?:[\w:&\[\n#]|->)(?:[^;{}]|\{[^;{}]*\}(?=\s*[,{]))*)?\{").match, set()
    for each in re.finditer(rf"{re.escape(name)}(?<![\w.]{re.escape(name)}){between}\(", text):
        end = _end(text, each.end())
        if start := opens_body(text, end + 1):
            body = text[start.end() : _end(text, start.end())]
            found.add(Function(text[each.end() : end], " ".join(re.sub(rf"{_LITERAL}|\bthis\s*->", " ", body).split())))
    return found


def declaration_in(function: Function, name: str) -> re.Match[str] | None:
    return re.search(rf"\b((?:static|thread_local)\b[^;{{}}]*?)(?<![\w.])(?<!->){re.escape(name)}\b", function.body)


def calls_with(function: Function, name: str) -> Iterator[tuple[str, int]]:
    """The functions that it gives a variable to, each with the number of that argument."""
    for each in re.finditer(rf"[(,]\s*&?\s*(?:\w+::)*({re.escape(name)})\b{_STEPS}\s*(?=[,)])", function.body):
        if call := _call_around(function.body, each.start(1)):
            callee, _, arguments = call.partition("(")
            before = re.split(rf"\b{re.escape(name)}\b", arguments)[0]
            yield re.split(r"\W", callee)[0], _flat(before).count(",")


def reference_at(function: Function, number: int) -> str:
    """The name of a parameter, if it is a reference or a pointer."""
    parameter = "".join(_flat(function.parameters).split(",")[number:][:1])
    return found[1] if (found := re.search(r"[&*]\s*(\w+)\s*(?:=|$)", parameter)) else ""


def methods_called_on(function: Function, name: str) -> set[str]:
    """Those of a variable, of its members, or of what a function of that name returns."""
    names = "|".join([re.escape(name), *Use(function, name, set(), "").aliases])
    return set(re.findall(rf"(?<![\w.])(?:{names})\b(?:<[^;()]*>)?{_STEPS}\s*(?:\.|->)\s*(\w+)\s*[(<]", function.body))


def members_changed_by(method: Function) -> set[str]:
    """The variables that it changes, and does not declare."""
    declared = re.findall(r"\b(?!else\b|return\b)\w+(?:<[^;{}()]*>)?[\s*&]+(\w+)\s*[=;({\[]", method.body)
    changed = re.findall(
        rf"(\w+){_STEPS}\s*(?:\.\s*(?:{_CHANGING})\s*\(|\+\+)|(?:call_once\s*\(|\+\+)\s*(\w+)", method.body
    )
    return written_in(method.body).union(*changed) - {"", *declared} - words_in([method.parameters])


def first_values(text: str, name: str) -> list[str]:
    """The definitions of an inline variable, or of a template's static one."""
    found = re.finditer(
        rf"\b(?:inline|template)\b(?:[^;{{}}()=]|<[^;{{}}]*>)*?\b{re.escape(name)}\b(?=\s*[=;({{])", text
    )
    return [each[0] + _rest(text, each.end()) for each in found]


def _flat(code: str) -> str:
    """Without what is in brackets."""
    while (shorter := re.sub(r"\([^()]*\)|<[^<>]*>|\{[^{}]*\}", "", code)) != code:
        code = shorter
    return code


class Use:
    def __init__(self, function: Function, name: str, kernels: Set[str], launch: str) -> None:
        """`launch` is a pattern for the runtime's functions that launch a kernel."""

        def marked(found: re.Match[str]) -> str:
            return found[1] + LAUNCHED * (found[2] in kernels) + found[2]

        body = re.sub(r"()\b(\w+)(?=\s*(?:<(?:(?!<<<)[^;{}])*>\s*)?<<<)", marked, function.body)
        body = re.sub(
            rf"(\b{launch}\w*\s*\((?:\s*&\w+,)?(?:\([^()]*\)|\w+_cast<[^>]*>|\w*::|[\s&(])*)(\w+)", marked, body
        )
        self.name, self.words, self._word = name, words_in([function.body]), rf"(?<![\w.$])(?<!->){re.escape(name)}\b"
        named = re.findall(r"([^,]*?)\b(\w+)\s*(?:,|=[^,]*,?|\)\s*\(|$)", function.parameters)
        self.parameters = {word for kind, word in named if not _is_number(kind.rstrip("*& "))}  # that may hold code
        self._type = self._declarator = self._initial = ""
        if found := declaration_in(Function("", body), name):
            rest = _rest(body, end := found.end() + body.startswith(")", found.end()))
            self._type, self._declarator = found[1], body[found.end() : end] + rest
            self._initial = rest.partition("=")[2] if self._declarator[:1] == ")" else rest.lstrip(" =")
            self._initial = re.sub(r"^(?:\[[^]]*\]\s*)+(?:=|$)|^\{\s*\}$", "", self._initial).strip()
            body = body[: found.start()] + body[end + len(rest) :]
        self._body = body
        self._assignments = [(each[1], each.start(), _rest(body, each.end())) for each in _ASSIGNMENTS(body)]
        offset = rf"|{self._word}\s*[+;]" if self._declarator.lstrip().startswith("[") else ""  # an array decays
        # A reference or a pointer to it is as good as itself.
        bound = rf"&\s*(\w+)\s*=\s*(?:\w+(?:<[^;]*?>)?::)*{self._word}{_STEPS}\s*;"
        bound += rf"|(\w+)(?:\)\s*\([^;=]*\))?\s*=\s*(?:&\s*{self._word}{offset})"
        self.aliases = {each[1] or each[2]: each.start(1 if each[1] else 2) for each in re.finditer(bound, body)}
        self._assigned = [
            (at, value)
            for target, at, value in self._assignments
            if target == name or self.aliases.get(target, at) != at
        ]
        self._filled = [(each[1], _call_around(body, each.start(1))) for each in _ADDRESSES(body)]
        self._derived = self.with_derived({name})
        self.is_lock, self.is_number = "mutex" in self._type, bool(self._type and _is_number(self._type))
        self.is_array = self._declarator.lstrip().startswith("[") or "array" in self._type
        self.is_data_pointer = self._type.rstrip().removesuffix("const").rstrip()[-1:] in ("*", "&")
        self.is_data_pointer &= not self._declarator.startswith(")")
        self.has_value = "=" in self._declarator
        has_members = rf"{self._word}(\.|->)(?!load|store|exchange|compare_|test|clear|at\b|fill)\w"
        self.is_object = bool(re.search(rf"\breturn\s*[&*]\s*{self._word}|{has_members}", body))

    def with_derived(self, names: Set[str]) -> set[str]:
        """Those names, and the variables that get their values from them."""
        flows = [(target, words_in([value])) for target, _, value in self._assignments]
        flows += ((target, words_in([call])) for target, call in self._filled)
        # A checking macro declares its status anew each time, so one name stands for many.
        statuses = re.findall(r"(?i:error|status|result)\w*\s+(\w+)\s*=", self._body)
        flows, found = [each for each in flows if each[0] not in statuses], set(names)
        while new := {target for target, words in flows if target not in found and not words.isdisjoint(found)}:
            found |= new
        return found

    @cached_property
    def declared_within(self) -> set[str]:
        """The variables that are local to its values and to the code that it gates."""
        return set(re.findall(r"\b(?!else\b)\w+[\s*&]+(\w+)\s*=(?!=)", " ; ".join(self.values + self.gated)))

    @cached_property
    def values(self) -> list[str]:
        """The code that gives it a value, with its type for a constructor."""
        return [self._type, self._initial, *self._changes]

    @cached_property
    def _changes(self) -> list[str]:
        body, found = self._body, [value for _, value in self._assigned]
        found += (call for target, call in self._filled if target == self.name)
        calls = re.finditer(rf"{self._word}{_STEPS}(?:\.|->)\s*(\w+\s*(?:<[^;()]*>)?\()", body)
        found += (body[each.start(1) : _end(body, each.end()) + 1] for each in calls)
        once = re.finditer(rf"call_once\s*\(\s*(?:\w+::)*{self._word}", body)
        found += (body[each.start() : _end(body, each.end()) + 1] for each in once)
        if self._type and (not self._initial or _CONSTANT(self._initial)):  # it may be passed by reference
            passed = re.finditer(rf"[(,]\s*({self._word})(?:\[[^]]*\])?\s*[,)]", body)
            is_struct = not (self.is_number or self.is_data_pointer or self._declarator.startswith(")"))
            if not found or (is_struct and self.is_object):
                found += [call for each in passed if (call := _call_around(body, each.start(1)))]
        return [constant[0] if (constant := _CONSTANT(each)) else each for each in found]

    @cached_property
    def gated(self) -> list[str]:
        """The code that runs, or does not, by what it has come to hold."""
        return self.branches_on_it if self._changes or self._counts or self.aliases or self.marks else []

    @cached_property
    def branches_on_it(self) -> list[str]:
        """Also by way of a local that such code sets, as when a lock is left before the work is done."""
        deciding = self._derived
        while True:
            found = self._branches_on(deciding)
            written = {each[1] for each in _ASSIGNMENTS(" ; ".join(found))} & self._locals
            if written <= deciding:
                return found
            deciding = self.with_derived(deciding | written)

    @cached_property
    def _locals(self) -> set[str]:
        """The plain numbers that start anew with each call, but for a status that is only checked."""
        declared = re.findall(r"(?:^|[;{}])\s*((?:\w+(?: |::))+)(\w+)\s*(?:=\s*[-\w]+|\{\w*\})?\s*(?=;)", self._body)
        return {
            name
            for kind, name in declared
            if _is_number(kind.replace("auto", "")) and not re.search("static|thread_local|Error", kind)
        }

    def _branches_on(self, names: Set[str]) -> list[str]:
        body = self._body
        found = [each for each in self._changes if re.search(self._word, each)]  # such as std::call_once
        for start, condition, end in self._branches():
            if not names.isdisjoint(words_in([condition])):
                leaves = re.search(r"\b(return|goto|break|continue)\b", body[start:end])
                found.append(body[start:] if leaves and not self._assigns_between(start, end) else body[start:end])
        for each in re.finditer(r"(\w+)[^;{}()]*?[\s)]*(?:\?|&&|\|\|)", body):
            if each[1] in names or not names.isdisjoint(words_in([each[0]])):
                found.append(_rest(body, each.end()))
        return found

    def _assigns_between(self, start: int, end: int) -> bool:
        return any(start < at < end for at, _ in self._assigned)

    def _branches(self) -> Iterator[tuple[int, str, int]]:
        """The start, the condition and the end of each."""
        body = self._body
        for each in re.finditer(r"\b(?:if|for|while|switch)\s*\(", body):
            yield each.start(), body[each.end() : _end(body, each.end())], _end_of_branches(body, each.start())

    @cached_property
    def _counts(self) -> bool:
        word, steps = self._word, r"\+\+|--"
        changes = rf"({steps})\s*{word}|{word}(\[[^]]*\])?\s*({steps}|([-+*/%^]|<<|>>)=|\.fetch_[asx])"
        return bool(re.search(changes, self._body))

    @property
    def evolves(self) -> bool:
        """Whether its next value depends on its last, as with a counter or a toggle. A maximum only settles."""
        constants = {bool(found[1]) for _, value in self._assigned if (found := _CONSTANT(value))}
        computed = (value for _, value in self._assigned if not _CONSTANT(value) and "max" not in value)
        return self._counts or len(constants) > 1 or not self._derived.isdisjoint(words_in(computed))

    @cached_property
    def marks(self) -> set[str]:
        """What the function changes of it: its own name, or those of members."""
        names = "|".join([self._word, *(rf"\b{each}\b" for each in self.aliases)])
        path = rf"(?:{names}){_STEPS}"
        patterns = (
            rf"(?<![&*] )(?<![&*])({path})(?:{_ASSIGNS}|\s*\+\+|\s*(?:\.|->)\s*(?:{_CHANGING})\s*\()",
            rf"(?:call_once\s*\(|\+\+|[(,]\s*&)\s*(?:\w+::)*({path})",
        )
        found = (each[1] for pattern in patterns for each in re.finditer(pattern, self._body))
        return {re.findall(r"\w+", re.sub(r"\[[^]]*\]", "", each))[-1] for each in found}

    @property
    def arguments(self) -> list[str]:
        """Those of its calls, if the name is a function's."""
        calls = re.finditer(rf"{self._word}\s*(?:<[^;()]*>\s*)?\(", self._body)
        return [self._body[each.start() + len(self.name) : _end(self._body, each.end())] for each in calls]

    @property
    def answers_once(self) -> bool:
        """Whether its function tells if it was called before. One that remembers a result always says the same."""
        marks = self._counts or any(map(_CONSTANT, self.assigned))
        marks |= any(re.match(_CHANGING, each) for each in self._changes)
        returned = re.findall(r"\breturn\b([^;]*)", self._body)
        is_told = len({each.strip() for each in returned if _CONSTANT(each)}) > 1 and bool(self.gated)
        holds_result = not all(map(_CONSTANT, self.assigned)) or any(it == self.name for it, _ in self._filled)
        holds_result |= "map" in self._type and not any(re.search(r"\)\s*\.second", each) for each in returned)
        return marks and (is_told or not (holds_result or self._derived.isdisjoint(words_in(returned))))

    @property
    def is_always_assigned(self) -> bool:
        """Whether every call gives it a new value."""
        spans = [(start, end) for start, _, end in self._branches()]
        spans += ((each.start(), _end(self._body, each.end())) for each in re.finditer(r"\][^;{}]*\{", self._body))
        computed = (at for at, value in self._assigned if not _CONSTANT(value))
        return any(not any(start < at < end for start, end in spans) for at in computed)

    @property
    def allocates(self) -> bool:
        return any(map(allocates, words_in(self.values)))

    @property
    def assigned(self) -> list[str]:
        return [value for _, value in self._assigned]

    @property
    def has_lambda(self) -> bool:
        """Whether its value may be a lambda, and not the result of one."""
        return any(re.search(r"\][^;{}]*\{", each) and not re.search(r"\}\s*\(\s*\)\s*$", each) for each in self.values)

    @property
    def is_closed(self) -> bool:
        """Whether its code names no variable or type that could stand for something else."""
        free = re.findall(r"(?<![\w$.])([A-Za-z_][\w$]*)(?![\w$]|\s*(?:[(<]|::))", " ".join(self.values + self.gated))
        return all(word == self.name or _is_fixed_word(word) for word in free)
