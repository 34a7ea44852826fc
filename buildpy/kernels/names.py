"""The names of kernels: in full, and shortened so that they can still be told apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple
from zlib import crc32

from buildpy.binaries.demangle import all_readable, base_name

MAX_LENGTH, _MAX_PART = 64, 36
# Compilers put a hash of the file or of its text into the symbols of static kernels.
_PRIVATE_SYMBOL = re.compile(r"(\.|__)(intern|static)(\.|__)\w+$")
_PRIVATE_START = re.compile(r"__nv_static_(\d+)_").match  # with the length of what follows
_PRIVATE_SCOPE = re.compile(r"(?:_INTERNAL_\w+|\(anonymous namespace\))::")
_NOISE = re.compile(r"\w+::|\([\w:]+\)(?=-?\d)|(?<=\d)[ul]+\b| (?=>)")  # namespaces, casts and suffixes of numbers


def of_symbols(symbols: Iterable[str]) -> dict[str, str]:
    """Each symbol's name, with no return type. Only overloads keep their parameters."""
    symbols = list(dict.fromkeys(symbols))
    texts = all_readable(list(map(_public, symbols)))
    whole = [_PRIVATE_SCOPE.sub("", each).removeprefix("void ") for each in texts]
    bare = list(map(_without_parameters, whole))
    forms = Counter(name for name, _ in set(zip(bare, whole, strict=True)))
    return {symbol: name if forms[name] == 1 else full for symbol, name, full in zip(symbols, bare, whole, strict=True)}


def _public(symbol: str) -> str:
    start = _PRIVATE_START(symbol)
    return symbol[start.end() + int(start[1]) + 1 :] if start else _PRIVATE_SYMBOL.sub("", symbol)


def _without_parameters(text: str) -> str:
    depth = 0
    for found in reversed(list(re.finditer(r"[()]", text))) if text.endswith(")") else ():
        if not (depth := depth + (1 if found[0] == ")" else -1)):
            return text[: found.start()]
    return text


def fits(globs: Sequence[str], name: str, *others: str) -> bool:
    """Whether a glob fits a name, with or without its namespaces and its template's arguments."""
    forms = {name, re.split(r"[<(]", name)[0], base_name(name), _NOISE.sub("", name), *others}
    return not globs or any(each in forms or any(fnmatchcase(form, each) for form in forms) for each in globs)


class _Node(NamedTuple):
    head: str
    arguments: tuple["_Node", ...]
    text: str


def shortened(names: Iterable[str]) -> dict[str, str]:
    """A long name keeps its start, and those of its arguments that tell it from the others with that start."""
    plain = {name: name if len(name) <= _MAX_PART else _NOISE.sub("", name) for name in names}
    groups: dict[str, dict[str, _Node]] = defaultdict(dict)
    for name, text in plain.items():
        if len(text) > MAX_LENGTH and "<" in text:
            node = _parse(text)
            groups[_start_of(node)][name] = node
    for start, group in groups.items():
        for name, parts in _telling_parts(group):
            plain[name] = f"{start}{', '.join(['…', *parts])}{'>' * start.count('<')}"
    uses = Counter(plain.values())
    return {name: text if uses[text] == 1 else _unique(name, text) for name, text in plain.items()}


def _unique(name: str, text: str) -> str:
    return name if len(name) <= MAX_LENGTH else f"{text} #{crc32(name.encode()):08x}"


def _start_of(node: _Node) -> str:
    first = node.arguments[0] if node.arguments else node
    is_wrapper = len(node.arguments) == 1 and first.arguments
    return f"{node.head}<{first.head}<" if is_wrapper else f"{node.head}<"


def _parse(text: str) -> _Node:
    # For each open bracket: where its node starts, its head, and its arguments so far.
    opened: list[tuple[int, str, list[_Node]]] = [(0, "", [])]
    start = 0
    closed: tuple[int, str, list[_Node]] | None = None
    for found in re.finditer(r"[<>,]|$", text):
        at = found.start()
        if found[0] == "<":
            opened.append(closed or (start, text[start:at].strip(), []))
            closed = None
        else:
            begin, head, arguments = closed or (start, text[start:at].strip(), [])
            opened[-1][2].append(_Node(head, tuple(arguments), text[begin:at].strip()))
            closed = opened.pop() if found[0] == ">" and len(opened) > 1 else None
        start = found.end()
    return opened[0][2][0] if opened[0][2] else _Node(text, (), text)


def _telling_parts(group: dict[str, _Node]) -> Iterator[tuple[str, list[str]]]:
    """Split the group by the first argument that differs, and each part again."""
    todo: list[tuple[dict[str, _Node], list[str]]] = [(group, [])]
    while todo:
        group, parts = todo.pop()
        nodes = list(group.values())
        if len({each.text for each in nodes}) == 1:
            yield from ((name, parts) for name in group)
            continue
        while len({(each.head, len(each.arguments)) for each in nodes}) == 1 and any(
            len(each.text) > _MAX_PART for each in nodes
        ):
            columns = zip(*(each.arguments for each in nodes), strict=True)
            if not (differing := next((each for each in columns if len({one.text for one in each}) > 1), None)):
                break
            nodes = list(differing)
        split: dict[str, dict[str, _Node]] = defaultdict(dict)
        for (name, whole), node in zip(group.items(), nodes, strict=True):
            split[node.text if len(node.text) <= _MAX_PART else f"{node.head}<…>"][name] = whole
        if len(split) == 1:
            yield from ((name, parts) for name in group)
        else:
            todo += ((members, [*parts, part]) for part, members in split.items())
