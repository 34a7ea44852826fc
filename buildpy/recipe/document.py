"""The nodes of a parsed recipe: strings, lists and maps that remember where they were written."""

from itertools import repeat
from typing import Any

from msgspec import Struct

from buildpy.errors import Place, Problems, UserError
from buildpy.recipe.outline import Outline


class _Mark(Struct, eq=False, gc=False):
    """Stands in for a Place, and is several times quicker to make."""

    name: str
    line: int
    column: int


class Text(str):
    __slots__ = ("at",)
    at: Place


class Plain(Text):
    """A scalar that was written without quotes."""

    __slots__ = ()


class Seq(list["Node"]):
    __slots__ = ("at",)
    at: Place


class Map(dict[Text, "Node"]):
    __slots__ = ("at",)
    at: Place


Node = Text | Seq | Map


def text_at(value: str, at: Place) -> Text:
    text = Text(value)
    text.at = at
    return text


def is_empty(node: Node) -> bool:
    return type(node) is Plain and node in ("", "~", "null")


def compose(outline: Outline, path: str, problems: Problems) -> Node:
    nodes: list[Any] = [*map(Plain, outline.scalars)]
    for number in outline.quoted:
        nodes[number] = Text(nodes[number])
    marks: list[Any] = [*map(_Mark, repeat(path), outline.lines, outline.columns)]
    list(map(setattr, nodes, repeat("at"), marks))  # several times quicker than a loop
    nodes += [None] * len(outline.containers)
    find = nodes.__getitem__
    for number, (is_map, items) in enumerate(outline.containers, 1):
        node = nodes[-number] = _mapping([*map(find, items)], problems) if is_map else Seq(map(find, items))
        node.at = marks[-number]
    documents: list[Node] = [item for item in map(find, outline.documents) if not is_empty(item)]
    if len(documents) > 1:
        raise UserError("a recipe holds one YAML document", documents[1].at, "remove the --- before this")
    if not documents:
        documents.append(Map())
        documents[0].at = Place(path)
    return documents[0]


def _mapping(items: list[Any], problems: Problems) -> Map:
    keys = items[::2]
    try:
        result = Map(zip(keys, items[1::2], strict=True))
    except TypeError:
        at = next(key.at for key in keys if not isinstance(key, Text))
        raise UserError("a key must be text", at, "an expression is written ${{ x }}, with the $") from None
    if len(result) < len(keys):
        first: dict[str, Text] = {}
        for key in keys:
            if first.setdefault(key, key) is not key:
                hint = f"it is first set on line {first[key].at.line + 1}; keep one of them"
                problems.add(UserError(f"the key '{key}' is repeated", key.at, hint))
    if "<<" in result:
        merged = result.pop("<<")  # type: ignore[call-overload]
        for base in merged if isinstance(merged, Seq) else [merged]:
            if not isinstance(base, Map):
                raise UserError("<< takes a map or a list of maps", base.at, "write <<: *name")
            for key, value in base.items():
                result.setdefault(key, value)
    return result
