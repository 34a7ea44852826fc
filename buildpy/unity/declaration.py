"""Reads one declaration of C or C++ just far enough to know its names, its linkage and whether it holds state.

It knows no types, so where the syntax leaves a doubt, it takes the reading that keeps sources apart.
"""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise

_TOKENS = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'|[\w$]+|::|->|[<>=!]=|\S""").findall
_WORDS = re.compile(
    r"(?<![\w$.])(?<![^-]->)[A-Za-z_$][\w$]*"
).findall  # a member's name is looked up in its class alone
_CALLED = re.compile(r"(?<![\w$.])(?<![^-]->)([A-Za-z_$][\w$]*)\s*[(<]").findall
_LOCAL_STATICS = re.compile(r"\b(?:static|thread_local)\b((?:[^=;({]|\(\(\w+\)\))*)(?=([^;]*))").findall
_STRINGS = re.compile(r'"(?:\\.|[^"\\])*"')
_DEVICE_BODIES = re.compile(r"\(\((?:device|global)\)\)[^;{}]*\{").finditer
_ACTS = re.compile(r"\bnew\b|\+\+|--|[-+*/|&^]=").search  # in a first value, with no call
_RANGE_FOR = re.compile(r"\bfor ?\([^{}]*?[^:]:[^:;]").search
_BINDING = re.compile(r"\bauto(?: const)?[ &]*\[").search
_SUFFIXES = re.compile(r"""(?:\b\d[a-zA-Z\d.]*|["'])(_\w+)""").findall  # of literals
_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}
_CLASS_KEYS = {"struct", "class", "union", "enum"}
# Each of these is followed by parentheses that are no list of parameters.
_ATTRIBUTES = {"__attribute__", "__attribute", "alignas", "_Alignas", "__align__", "__launch_bounds__", "_Pragma"}
_ATTRIBUTES |= {"__cluster_dims__", "noexcept", "throw", "asm", "__asm", "__asm__", "requires"}
_PROMISES = {"const", "pure", "malloc", "noreturn", "nonnull", "returns_nonnull", "aligned", "asm", "alias", "weakref"}
_PROMISES |= {"weak", "visibility"}
_OPERANDS = {"decltype", "typeof", "__typeof", "__typeof__", "sizeof", "alignof", "_Atomic"}
_QUALIFIERS = {"const", "volatile", "restrict", "__restrict", "__restrict__", "typename", *_CLASS_KEYS}
_SPECIFIERS = {"static", "extern", "inline", "__inline", "__inline__", "constexpr", "constinit", "thread_local"}
_SPECIFIERS |= {"typedef", "__thread", "_Thread_local", "__extension__", "__device__", "__constant__", "__managed__"}
# The types of std whose constructors touch nothing else. It does no harm if they run sooner, or in vain.
_BUILT = {"vector", "list", "deque", "queue", "stack", "map", "set", "unordered_map", "unordered_set", "function"}
_BUILT |= {"unique_ptr", "shared_ptr", "weak_ptr", "string", "wstring", "condition_variable"}
_QUIET = _BUILT | {"std", "optional", "string_view", "array", "pair", "tuple", "atomic", "atomic_flag", "once_flag"}
_QUIET |= {"mutex", "recursive_mutex", "shared_mutex"}
_is_basic_type = re.compile(
    r"void|bool|_Bool|char|short|int|long|float|double|(un)?signed|auto|(u?int\w*|s?size|ptrdiff|w?char\d*)_t"
).fullmatch


class Kind(Enum):
    FUNCTION = auto()
    VARIABLE = auto()
    TYPE = auto()  # a class or an enum
    ALIAS = auto()  # also a using-declaration, or an enumerator


def words_in(text: str) -> set[str]:
    return set(_WORDS(text))


def called_in(text: str) -> set[str]:
    return set(_CALLED(text))


def _is_word(token: str) -> bool:
    return token[0].isalpha() or token[0] in "_$"


def _grouped(tokens: Sequence[str], *, with_angles: bool = True) -> list[str]:
    """The tokens, with each bracketed part as one. Angles do not count inside other brackets, or after `=`."""
    found: list[str] = []
    expected: list[str] = []
    start, is_value = 0, False
    for at, token in enumerate(tokens):
        opens = token in _CLOSING
        if token == "<":
            follows_name = at and _is_word(tokens[at - 1]) and tokens[at - 1] != "operator"
            opens = bool(with_angles and follows_name and not is_value and expected[-1:] in ([], [">"]))
        if opens:
            start = start if expected else at
            expected.append(_CLOSING[token])
        elif not expected:
            found.append(token)
            is_value = (is_value or token == "=") and token != ","
        elif token == expected[-1]:
            expected.pop()
            found += [] if expected else [" ".join(tokens[start : at + 1])]
    # An angle that never closes was a comparison.
    return _grouped(tokens, with_angles=False) if ">" in expected else found


def _split(tokens: Sequence[str], separator: str = ",") -> Iterator[list[str]]:
    part: list[str] = []
    for token in tokens:
        if token == separator:
            yield part
            part = []
        else:
            part.append(token)
    yield part


def _inside(group: str) -> list[str]:
    return _grouped(_TOKENS(group[1:-1]))


def _parameter_types(group: str) -> str:
    """A list of parameters without their names and defaults, as those differ between declarations of one function."""
    types = []
    for parameter in _split(_inside(group)):
        tokens = next(_split(parameter, "="))
        tokens = [
            each
            for each in tokens
            if each not in _QUALIFIERS or (each in ("const", "volatile") and {"*", "&"} & {*tokens})
        ]
        if len(tokens) > 1 and _is_word(tokens[-1]) and not _is_basic_type(tokens[-1]) and tokens[-2] != "::":
            tokens.pop()
        types.append(" ".join(tokens))
    return ",".join(types).removeprefix("void") if types == ["void"] else ",".join(types)


class Declaration:
    """What a declaration's text says, wherever it stands. `outline` is that text with the braces emptied."""

    def __init__(self, text: str, outline: str, *, is_c: bool) -> None:
        self.text, self._is_c = text, is_c
        self.names: dict[str, Kind] = {}  # those that it adds to its namespace
        self.signature = ""  # tells overloads and specializations apart
        self.member_of: list[str] = []  # the classes or namespaces before a qualified name
        self.member = ""  # that name itself
        self.is_definition = self.is_mutable = self.is_template = self.is_function = self.is_type = False
        self.calls_at_start = False  # a variable's first value comes from a call; or it is a macro, and may be anything
        self.is_built = False  # a variable is of a type of std that is made or destroyed by code, though a quiet one
        self.is_reference = False
        self.object_types: set[str] = set()  # the names in a variable's type, whose constructor may do anything
        self.type_words: set[str] = set()  # all the names in a variable's type
        self.attributes: set[str] = set()
        self.defaults: set[str] = set()  # the values of a function's optional parameters
        self._required = ""  # its other parameters
        self.value = ""  # a variable's first value, unless it is certainly constant
        self.arguments = ""  # of `T name(…);`, which only the meaning of its names makes a function or a variable
        tokens = self._without_attributes(_grouped(_TOKENS(outline.removesuffix(";"))))
        self.specifiers = _SPECIFIERS.intersection(tokens)
        self.is_static = "static" in self.specifiers or bool(self.attributes & {"asm", "__asm", "__asm__"})
        tokens = [each for each in tokens if each not in _SPECIFIERS and each[0] != '"']
        while tokens[:1] == ["template"]:
            if not tokens[1:] or tokens[1][0] != "<":
                return  # an explicit instantiation declares nothing
            self.is_template, self.signature = True, "template" + ("<>" if tokens[1] == "< >" else "")
            tokens = tokens[2:]
        if tokens and tokens[0] not in ("static_assert", "_Static_assert"):
            self._read(tokens)

    @cached_property
    def words(self) -> set[str]:
        """With the functions that it calls without naming them."""
        found = words_in(self.text)
        if "for" in found and _RANGE_FOR(self.text):
            found |= {"begin", "end"}
        if "auto" in found and _BINDING(self.text):
            found.add("get")
        return found.union(f"operator{suffix}" for suffix in _SUFFIXES(self.text))

    @cached_property
    def has_state(self) -> bool:
        """Whether it is a variable that can change, or has a static one in its body."""
        body = self.text.partition("{")[2]
        return self.is_mutable or any(
            _holds_state(*each) or _shows_address(each[0], body) for each in _LOCAL_STATICS(body)
        )

    @cached_property
    def has_device_state(self) -> bool:
        """Whether it is a variable of the device, or has a static one in device code."""
        if self.is_on_device and not self.is_function and Kind.VARIABLE in self.names.values():
            return self.is_mutable or "=" not in self.text  # the host can fill a constant that has no value
        bodies = (_block(self.text, each.end()) for each in _DEVICE_BODIES(self.text)) if "static" in self.text else ()
        return any(_holds_state(head, "0") for body in bodies for head, _ in _LOCAL_STATICS(body))

    @property
    def is_generic(self) -> bool:
        """Whether it is a template that has parameters left, and so is instantiated where it is used."""
        return self.is_template and not self.signature.startswith("template<>")

    @property
    def is_on_device(self) -> bool:
        return any(each.strip("_") in ("device", "constant", "managed") for each in self.attributes | self.specifiers)

    @property
    def is_only_on_device(self) -> bool:
        words = {each.strip("_") for each in self.attributes | self.specifiers}
        return not words.isdisjoint(("device", "global")) and "host" not in words

    @property
    def required_types(self) -> set[str]:
        """Those of its specialization; or of the parameters that it must be given, but for pointers."""
        listed = self._required if self.is_function else self.signature.removeprefix("template<>")
        return set(
            re.findall(r"[,<] ?(?:const |\w* ?:: )*(\w+)(?: const)?(?: <[^;{}]*>)?(?: &)*(?: \w+)? ?(?=[,>])", listed)
        )

    @property
    def promises(self) -> set[str]:
        """The attributes by which it may change the code that uses it."""
        return {each.strip("_") for each in self.attributes} & _PROMISES

    def _without_attributes(self, tokens: list[str]) -> list[str]:
        kept: list[str] = []
        for before, token in zip(["", *tokens], tokens, strict=False):
            if token in _ATTRIBUTES or token.startswith("[ [") or (before in _ATTRIBUTES and token[0] == "("):
                self.attributes |= words_in(token)
            elif before in _OPERANDS and token[0] == "(":
                kept[-1] = "auto"
            else:
                kept.append(token)
        return kept

    def _read(self, tokens: list[str]) -> None:
        if tokens[0] in ("using", "namespace", "concept"):
            named = [tokens[: tokens.index("=")]] if "=" in tokens else _split(tokens)
            self.names = {} if tokens[1:2] == ["namespace"] else {each[-1]: Kind.ALIAS for each in named if each}
            self.signature = " ".join(tokens)
            return
        key = next((at for at, token in enumerate(tokens) if token in _CLASS_KEYS), len(tokens))
        body = next((at for at, token in enumerate(tokens) if token[0] in "{(="), len(tokens))
        has_body = tokens[body : body + 1] == ["{ }"]
        if key < body and (
            has_body or len([*filter(_is_word, tokens[key:])]) == 2 + (tokens[key + 1 :][:1] == ["class"])
        ):
            self._read_type(tokens[key:body], has_body)
            if not tokens[body + 1 :]:
                if tokens[key] == "union" and not self.names:  # its members are variables
                    members = words_in(self.text.partition("{")[2])
                    self.names = {each: Kind.VARIABLE for each in members if not _is_basic_type(each)}
                    self.is_mutable = True
                return
            tokens = [*tokens[:key], *(list(self.names)[:1] or ["auto"]), *tokens[body + 1 :]]
        type_tokens: list[str] = []
        tokens = [" ," if pair == ("operator", ",") else pair[1] for pair in pairwise(["", *tokens])]
        for declarator in _split(tokens):
            type_tokens = self._read_declarator([*type_tokens, *declarator])
            if self.is_function and "{ }" in tokens:
                break  # any further commas are between a constructor's initializers

    def _read_type(self, head: list[str], has_body: bool) -> None:
        named = [each for each in next(_split(head, ":")) if each not in _CLASS_KEYS and each != "final"]
        words = list(filter(_is_word, named))
        self.names, self.member_of = dict.fromkeys(words[-1:], Kind.TYPE), words[:-1]
        self.signature += "".join(each for each in named if each[0] == "<")
        self.is_type, self.is_definition = True, has_body
        if has_body and head[0] == "enum" and _CLASS_KEYS.isdisjoint(head[1:]):
            listed = _split(_grouped(_TOKENS(self.text.partition("{")[2].rpartition("}")[0]), with_angles=False))
            self.names |= {each[0]: Kind.ALIAS for each in listed if each}

    def _read_declarator(self, tokens: list[str]) -> list[str]:
        """Returns the type, which the next declarator after a comma shares."""
        bare = [each for each in tokens if each not in ("&", "const")]
        if bare[:1] == ["auto"] and bare[1:] and bare[1][0] == "[":  # a structured binding
            self.names |= dict.fromkeys(sorted(words_in(bare[1])), Kind.VARIABLE)
            self._read_variable(["auto"], bare[2:])
            return []
        if "operator" in tokens:
            at = tokens.index("operator")
            end = next((each for each in range(at + 2, len(tokens)) if tokens[each][0] == "("), len(tokens))
            tokens = [*tokens[:at], "".join(tokens[at:end]), *tokens[end:]]
        end = next((at for at, token in enumerate(tokens) if token[0] in "([{="), len(tokens))
        head, rest = tokens[:end], tokens[end:]
        if rest and rest[0].startswith(("( *", "( &")) and rest[1:2] and rest[1][0] in "([":  # a pointer to a function
            head, rest = [*head, *_inside(rest[0])], rest[2:]
            if head[-1][0] == "(":  # which this function returns
                rest.insert(0, head.pop())
        at = max((at for at, token in enumerate(head) if _is_word(token)), default=-1)
        if at < 0:
            return []
        name, first = head[at], at
        while first and (head[first - 1] == "::" or (head[first] == "::" and _is_word(head[first - 1]))):
            first -= 1
            first -= bool(first and head[first] == "::" and head[first - 1][0] == "<") * 2
        before, owners = head[:first], list(filter(_is_word, head[first:at]))
        if not self._is_c and len(rest) == 1 and rest[0][0] == "(" and "typedef" not in self.specifiers:
            self.arguments = rest[0][1:-1].strip()
        if "typedef" in self.specifiers:
            kind, self.signature = Kind.ALIAS, self.text
        elif rest and rest[0][0] == "(" and ("{ }" in rest or self._are_parameters(rest[0], before)):
            kind, self.is_function = Kind.FUNCTION, True
            self.signature += "" if self._is_c else f"{''.join(head[at + 1 :])}({_parameter_types(rest[0])})"
            parameters = list(_split(_inside(rest[0])))
            self.defaults |= {" ".join(each[each.index("=") :]) for each in parameters if "=" in each}
            self._required = "".join(f", {' '.join(each)} ," for each in parameters if "=" not in each)
            self.is_definition |= "{ }" in rest or "=" in rest
            self.calls_at_start |= not before and not owners
        else:
            kind = Kind.VARIABLE
            self.signature += "".join(head[at + 1 :])
            was_static = self.is_static
            self._read_variable(before, rest)
            self.is_static = was_static if owners else self.is_static  # a member has its class's linkage
        self.member_of += owners
        self.member = name if owners else self.member
        # What has a qualified name is declared already, unless it is a specialization.
        self.names |= {name: kind} if not owners or self.signature.startswith("template<>") else {}
        return [each for each in before if each not in "*&"]

    def _are_parameters(self, group: str, type_tokens: list[str]) -> bool:
        """Whether `T name(…);` declares a function, and not an object with arguments."""
        parts = [next(_split(each, "=")) for each in _split(_inside(group))]
        if self._is_c or parts == [[]]:
            return True
        if any(map(_is_expression, parts)):
            return False
        return all(map(_is_basic_type, filter(_is_word, type_tokens))) or any(
            _is_basic_type(part[-1]) or (len(part) > 1 and part[-2] != "::" and part[-1][0] != "(") for part in parts
        )

    def _read_variable(self, type_tokens: list[str], rest: list[str]) -> None:
        value = next((token for token in rest if token[0] != "["), "")
        if "extern" in self.specifiers and not value:
            return
        is_constant = "constexpr" in self.specifiers or not _can_change(type_tokens)
        holds_literal = "*" in type_tokens and bool(re.search(r"=.*\) ?\{", self.text))  # as in `&(int){0}`
        self.is_definition, self.is_mutable = True, self.is_mutable or not is_constant or holds_literal
        self.is_static |= is_constant and not self._is_c and self.specifiers.isdisjoint({"extern", "inline"})
        self.type_words |= words_in(" ".join(type_tokens))
        self.is_reference |= "&" in type_tokens
        if self._is_c or self.is_on_device or {"constexpr", "constinit"} & self.specifiers:
            return
        found = re.search(r"=.*|[({].*", self.text if "{ }" in rest else " ".join(rest), re.S)
        self.value += _STRINGS.sub('""', found[0]) if found and value else ""
        calls = re.findall(r"([\w$]+|[>\]}])\s*\(", self.value)
        self.calls_at_start |= any(each not in _OPERANDS and not _is_basic_type(each) for each in calls)
        self.calls_at_start |= bool(_ACTS(self.value.replace("+ +", "++").replace("- -", "--")))
        if "*" not in type_tokens:
            named = set(filter(_is_word, type_tokens))
            if "std" in named:  # it may make objects of its arguments, and destroys them at the end
                named = words_in(" ".join(type_tokens))
                self.is_built |= not named.isdisjoint(_BUILT)
            named -= _QUALIFIERS | (_QUIET if "std" in named else set())
            self.object_types |= {each for each in named if not _is_basic_type(each)}


def _is_expression(tokens: list[str]) -> bool:
    """Whether what stands between two commas can be no parameter."""
    if not tokens or tokens[0] in ("new", "true", "false", "nullptr", "sizeof"):
        return True
    if not (_is_word(tokens[0]) or tokens[0] in ".::" or tokens[0].startswith("[ [")):
        return True
    return any(each[0] in "0123456789\"'+-/%|^?!{" for each in tokens)


def _block(text: str, at: int) -> str:
    """Up to where the braces close that opened just before `at`."""
    depth = 1
    for brace in re.compile("[{}]").finditer(text, at):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return text[at : brace.start()]
    return text[at:]


def _can_change(type_tokens: list[str]) -> bool:
    outer = list(_split(type_tokens, "*"))[-1]
    return "const" not in outer and "constexpr" not in type_tokens


def _holds_state(head: str, value: str) -> bool:
    """Whether a local static may differ between two copies of its function. A constant may start from an argument."""
    tokens = _grouped(_TOKENS(head))
    if "constexpr" in tokens or "__shared__" in tokens or "((shared))" in head:
        return False
    types = words_in(" ".join(tokens[:-1])) - _QUALIFIERS - _SPECIFIERS - _QUIET
    may_construct = "*" not in tokens and not all(map(_is_basic_type, types))  # or have a mutable member
    return _can_change(tokens) or may_construct or not value or bool(words_in(_STRINGS.sub("", value)))


def _shows_address(head: str, body: str) -> bool:
    """Whether a function may hand out the address of a local static, which tells its copies apart."""
    found = re.search(r"(\w+) ?(\[.*)?$", head.strip())
    if not found or "shared" in head:
        return False
    before = r"(?:[(,=]|return) ?& ?" + r"|return " * bool(found[2])  # an array stands for its address
    return bool(re.search(rf"(?:{before}){found[1]}\b(?! ?\[)", body))
