"""Parses a recipe's YAML into an outline: flat lists that are quick to cache and to load."""

import io
import re
from itertools import compress, count, islice
from operator import attrgetter
from typing import Any

import yaml
from msgspec import Struct
from yaml.cyaml import CParser  # type: ignore[attr-defined]

from buildpy.errors import Place, UserError

MAX_BYTES = 4 << 20
MAX_NODES = 300_000  # counted with every alias written out
MAX_DEPTH = 50


class Outline(Struct, array_like=True):
    """Scalars are numbered 0, 1, 2… as they come; lists and maps -1, -2, -3… as they end, so after their items."""

    scalars: list[str] = []
    quoted: list[int] = []  # the numbers of the scalars that are quoted, or blocks
    containers: list[tuple[bool, list[int]]] = []  # whether it is a map, and its items
    documents: list[int] = []
    lines: list[int] = []  # indexed by a node's number; those of containers are negative, and count from the end
    columns: list[int] = []


def scan(data: bytes, path: str) -> Outline:
    if len(data) > MAX_BYTES:
        raise UserError(f"the recipe is over the limit of {MAX_BYTES >> 20} MB", Place(path), "split it with include")
    stream = io.BytesIO(data)
    stream.name = path
    try:
        return _flatten(CParser(stream))
    except yaml.MarkedYAMLError as error:
        mark: Any = error.problem_mark
        if "nesting depth" in str(error.problem):  # the scanner reads ahead, and can meet its own limit first
            raise _too_deep(mark) from None
        opened: Any = error.context_mark or mark
        lines = data.decode(errors="replace").splitlines()
        hint = _trap(
            [*lines[mark.line : mark.line + 1], *lines[opened.line : opened.line + 1], *lines[: mark.line][-1:]]
        )
        context = f" {error.context} that starts on line {opened.line + 1}" if error.context else ""
        hint = hint or "check the indentation, and quote text that holds ': ', ' #' or brackets"
        raise UserError(f"bad YAML: {error.problem}{context}", mark, hint) from None
    except yaml.reader.ReaderError as error:
        at = Place(path, data.count(b"\n", 0, error.position))
        raise UserError(f"the recipe is not UTF-8 text: {error.reason}", at, "save it as UTF-8") from None


_STAR_HINT = 'YAML reads a leading * as an alias; quote the pattern, as in "*.cu"'
_BANG_HINT = "YAML reads a leading ! as a tag; write `not x`"
_TRAPS = {
    "^```": "remove the Markdown fence",
    "\xa0": "this line holds a no-break space; replace it with a plain one",
    r"^\s*\t": "YAML does not allow tabs in indentation; use spaces",
    r"(^|[\s\[,])\*": _STAR_HINT,
    r"[\[{,][^\"']*\$\{\{": 'inside [ ] or { }, quote an expression, as in ["${{ x }}"]',
    r":\s+!": _BANG_HINT,
    r'"[^"]*\\': "a backslash starts an escape inside double quotes; use single quotes",
}


def _trap(lines: list[str]) -> str:
    return next((hint for line in lines for trap, hint in _TRAPS.items() if re.search(trap, line[:500])), "")


def _flatten(parser: Any) -> Outline:
    """Build the outline from the parser's events. PyYAML's own composer recurses without any limit."""
    scalar, alias, starts_map = yaml.ScalarEvent, yaml.AliasEvent, yaml.MappingStartEvent
    ends_map, starts_seq, ends_seq = yaml.MappingEndEvent, yaml.SequenceStartEvent, yaml.SequenceEndEvent
    outline = Outline()
    containers, items = outline.containers, outline.documents
    scalars: list[Any] = []  # most events are these, so they are only gathered here, and read together below
    starts = []
    anchors: dict[str, tuple[int, int, int]] = {}  # the node, its size and its height
    open_nodes: list[tuple[Any, list[int], int, int]] = []
    others = deepest = 0  # `others` counts the values besides the scalars
    # A value is at most three events, with those of its document. So more than these are over the limit.
    for event in islice(iter(parser.get_event, None), 4 * MAX_NODES):
        kind = type(event)
        if kind is scalar:
            if event.anchor:
                anchors[event.anchor] = len(scalars), 1, 0
            items.append(len(scalars))
            scalars.append(event)
        elif kind is starts_map or kind is starts_seq:
            open_nodes.append((event, items, len(scalars) + others, deepest))
            items, deepest = [], len(open_nodes)
            others += 1
            if deepest > MAX_DEPTH:
                raise _too_deep(event.start_mark)
        elif kind is ends_map or kind is ends_seq:
            containers.append((kind is ends_map, items))
            start, items, size_before, deepest_before = open_nodes.pop()
            items.append(-len(containers))
            starts.append(start)
            if start.anchor:
                anchors[start.anchor] = items[-1], len(scalars) + others - size_before, deepest - len(open_nodes)
            if deepest_before > deepest:
                deepest = deepest_before
        elif kind is alias:
            if event.anchor not in anchors:
                raise UserError(f"no anchor named '{event.anchor}' comes before this", event.start_mark, _STAR_HINT)
            node, more, height = anchors[event.anchor]
            items.append(node)
            others += more
            deepest = max(deepest, len(open_nodes) + height)
            if deepest > MAX_DEPTH:
                raise _too_deep(event.start_mark)
            _check_size(len(scalars) + others, event)
    _check_size(len(scalars) + others, event)
    nodes = scalars + starts[::-1]
    for event in filter(attrgetter("tag"), nodes):
        _check_tag(event)
    outline.scalars = list(map(attrgetter("value"), scalars))
    outline.quoted = list(compress(count(), map(attrgetter("style"), scalars)))
    outline.lines = list(map(attrgetter("start_mark.line"), nodes))
    outline.columns = list(map(attrgetter("start_mark.column"), nodes))
    return outline


def _check_size(size: int, event: Any) -> None:
    if size > MAX_NODES:
        cause = f"with its aliases written out, the recipe is over the limit of {MAX_NODES:,} values"
        raise UserError(cause, event.start_mark, "split it with include, or use templates in place of aliases")


def _too_deep(at: Place) -> UserError:
    return UserError(f"values are nested past the limit of {MAX_DEPTH} levels", at, "flatten them")


def _check_tag(event: Any) -> None:
    if event.tag != "tag:yaml.org,2002:str":
        raise UserError(f"recipes do not use YAML tags such as '{event.tag}'", event.start_mark, _BANG_HINT)
