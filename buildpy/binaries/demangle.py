"""Turns a symbol's name into the one in the source."""

import re
import subprocess
from collections.abc import Sequence

_NO_BRACKETS = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]|(?<=\boperator)(?:\(\)|\[\]|[^\w\s(]+)|->")


def readable(name: str) -> str:
    return all_readable([name])[0]


def all_readable(names: Sequence[str]) -> list[str]:
    # c++filt comes with the linker. Without the flag it leaves a name of over a thousand characters as it is.
    command, lines = ["c++filt", "--no-recurse-limit"], "".join(f"{name}\n" for name in names)
    found = subprocess.run(command, input=lines, capture_output=True, errors="replace").stdout.splitlines()
    return [*found, *names[len(found) :]]


def words_of(name: str) -> list[str]:
    """The words of a readable name that stand outside all brackets: its return type, its scopes and its own."""
    words, depth = [], 0
    for token in re.findall(r"[\w$]+|[<({\[\]})>]", _NO_BRACKETS.sub("", name)):
        if token in "<({[]})>":
            depth = depth + 1 if token in "<({[" else max(depth - 1, 0)
        elif not depth and token not in ("const", "volatile"):
            words.append(token)
    return words


def parameters_of(name: str) -> list[str]:
    """The types of a function's parameters, without what they hold in brackets."""
    lists, depth = [""], 0
    for token in re.findall(r"[^<({\[\]})>]+|.", _NO_BRACKETS.sub("", name)):
        if token in "<({[]})>":
            lists += [""] if token == "(" and not depth else []
            depth = depth + 1 if token in "<({[" else max(depth - 1, 0)
        elif depth == 1 and len(lists) > 1:
            lists[-1] += token
    return lists[-1].split(", ")


def base_name(name: str) -> str:
    """The word by which a source declares it: `run` for `void ns::Op<int>::run<2>(int*) const`."""
    return "".join(words_of(name)[-1:])
