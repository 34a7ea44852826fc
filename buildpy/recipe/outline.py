"""Parses YAML into flat lists, which are quick to store and to load."""

import io
import re
from typing import Any

import yaml
from msgspec import Struct
from yaml.cyaml import CParser  # type: ignore[attr-defined]

from buildpy.errors import Place, UserError

MOST_BYTES = 4 << 20
MOST_NODES = 300_000  # counted with every alias written out
MOST_DEPTH = 50


class Outline(Struct, array_like=True):
    """Scalars are numbered 0, 1, 2… as they come; lists and maps -1, -2, -3… as they end, so after their items."""

    scalars: list[str] = []
    quoted: list[int] = []
    containers: list[tuple[bool, list[int]]] = []  # whether it is a map, and its items
    documents: list[int] = []
    lines: list[int] = []  # of the scalars, then of the containers from last to first: a number is an index here
    columns: list[int] = []


def scan(data: bytes, path: str) -> Outline:
    if len(data) > MOST_BYTES:
        raise UserError(f"the recipe is over the limit of {MOST_BYTES >> 20} MB", Place(path), "split it with include")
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
    """Work from events. PyYAML's composer recurses without bound and knows no limits."""
    scalar, alias, starts_map = yaml.ScalarEvent, yaml.AliasEvent, yaml.MappingStartEvent
    ends_map, starts_seq, ends_seq = yaml.MappingEndEvent, yaml.SequenceStartEvent, yaml.SequenceEndEvent
    outline = Outline()
    scalars, containers, items = outline.scalars, outline.containers, outline.documents
    marks, container_marks = [], []
    anchors: dict[str, tuple[int, int, int]] = {}  # the node, its size and its height
    open_nodes: list[tuple[Any, list[int], int, int]] = []
    size = deepest = 0
    for event in iter(parser.get_event, None):
        kind = type(event)
        if kind is scalar:
            node = len(scalars)
            scalars.append(event.value)
            marks.append(event.start_mark)
            size += 1
            if event.style:
                outline.quoted.append(node)
            if event.anchor or event.tag:
                _check_tag(event)
                anchors[event.anchor] = node, 1, 0
        elif kind is starts_map or kind is starts_seq:
            open_nodes.append((event, items, size, deepest))
            items, deepest = [], len(open_nodes)
            size += 1
            if deepest > MOST_DEPTH:
                raise _too_deep(event.start_mark)
            continue
        elif kind is ends_map or kind is ends_seq:
            containers.append((kind is ends_map, items))
            node = -len(containers)
            start, items, size_before, deepest_before = open_nodes.pop()
            container_marks.append(start.start_mark)
            if start.anchor or start.tag:
                _check_tag(start)
                anchors[start.anchor] = node, size - size_before, deepest - len(open_nodes)
            if deepest_before > deepest:
                deepest = deepest_before
        elif kind is alias:
            if event.anchor not in anchors:
                raise UserError(f"no anchor named '{event.anchor}' comes before this", event.start_mark, _STAR_HINT)
            node, more, height = anchors[event.anchor]
            size += more
            deepest = max(deepest, len(open_nodes) + height)
            if deepest > MOST_DEPTH:
                raise _too_deep(event.start_mark)
        else:
            continue
        if size > MOST_NODES:
            cause = f"with its aliases written out, the recipe is over the limit of {MOST_NODES:,} values"
            raise UserError(cause, event.start_mark, "split it with include, or use templates in place of aliases")
        items.append(node)
    marks += reversed(container_marks)
    outline.lines, outline.columns = [mark.line for mark in marks], [mark.column for mark in marks]
    return outline


def _too_deep(at: Place) -> UserError:
    return UserError(f"values are nested past the limit of {MOST_DEPTH} levels", at, "flatten them")


def _check_tag(event: Any) -> None:
    if event.tag and event.tag != "tag:yaml.org,2002:str":
        raise UserError(f"recipes do not use YAML tags such as '{event.tag}'", event.start_mark, _BANG_HINT)
