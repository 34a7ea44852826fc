"""Splits CMake code into its commands, without running it."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from buildpy.builddir import files

_TOKEN = re.compile(
    r"""\#\[(?P<c>=*)\[.*?\](?P=c)\] | \#[^\n]*
    | \[(?P<b>=*)\[\n?(?P<bracket>.*?)\](?P=b)\]
    | "(?P<quoted>(?:[^"\\]|\\.)*)"
    | (?P<paren>[()])
    | (?P<word>(?:[^\s()"\#\\]|\\.)+)""",
    re.S | re.X,
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\n": "", ";": "\\;"}


class Command(NamedTuple):
    name: str
    args: list[str]
    line: int
    quoted: list[bool]  # for each argument


def commands(path: str) -> Iterator[Command]:
    return parse(os.fsdecode(files.read(path)))


def parse(text: str) -> Iterator[Command]:
    depth, line, counted = 0, 1, 0
    name, args, quoted = "", list[str](), list[bool]()
    for token in _TOKEN.finditer(text):
        value = token["bracket"]
        if (escaped := token["word"] or token["quoted"]) is not None:
            value = re.sub(r"(?s)\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), escaped)
        if token["paren"]:
            depth += 1 if token["paren"] == "(" else -1
            if depth == 0:
                yield Command(name.lower(), args, line, quoted)
        elif value is not None and depth:
            args.append(value)
            quoted.append(not token["word"])
        elif value is not None:
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            name, args, quoted = value, [], []


def items(value: str) -> list[str]:
    if ";" not in value:
        return [value] if value else []
    return [item.replace("\\;", ";") for item in re.split(r"(?<!\\);", value) if item]


def is_true(value: str) -> bool:
    return value.upper() not in ("", "0", "OFF", "NO", "FALSE", "N", "IGNORE") and not value.endswith("NOTFOUND")


def sections(words: Iterable[str], keywords: Container[str]) -> list[tuple[str, list[str]]]:
    """Each keyword with the words after it. Those before the first have an empty one."""
    found: list[tuple[str, list[str]]] = [("", [])]
    for word in words:
        found.append((word, [])) if word in keywords else found[-1][1].append(word)
    return found
