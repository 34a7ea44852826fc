"""The shapes that recipe values take. Each one validates a value, converts it, and describes it in JSON Schema.

A recipe is read twice. When it is loaded, everything without an expression is converted and the rest is checked as
far as it can be. Keys that hold expressions are read again for each target that uses them, with its names.
"""

import os
import re
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any, NamedTuple, get_type_hints
from zlib import crc32

from buildpy.errors import Place, Problems, UserError, suggest
from buildpy.recipe import globs
from buildpy.recipe.document import Map, Node, Seq, Text, is_empty, text_at
from buildpy.recipe.expressions import expression
from buildpy.recipe.expressions.expression import BOOLEANS, Names

Json = dict[str, Any]
UNSET: Any = object()
_EXPRESSION: Json = {"type": "string", "pattern": r"\$\{\{"}
_SCALAR: Json = {"type": ["string", "number", "boolean", "null"]}


class Evaluated(Text):
    """Text that came out of an expression. It is never evaluated again."""

    __slots__ = ()


class Reader:
    """The state of one pass over some keys. Without `names`, expressions are skipped and `late` is set."""

    __slots__ = ("folder", "late", "names", "problems")

    def __init__(self, folder: str, problems: Problems, names: Names | None = None) -> None:
        self.folder, self.problems, self.names, self.late = folder, problems, names, False

    def settle(self, node: Node) -> Node | None:
        """Evaluate a node's expression, if it is one. Returns None if there are no names yet."""
        if not isinstance(node, Text) or "${{" not in node or type(node) is Evaluated:
            return node
        if self.names is None:
            expression.split(node)
            self.late = True
            return None
        return _node_of(expression.expand(node, self.names), node)

    def items(self, node: Node) -> list[Node]:
        """The items of a list: flattened, with conditional items decided."""
        settled = node if type(node) is Seq else self.settle(node)
        found: list[Node] = []
        if isinstance(settled, Seq):
            for item in settled:
                if isinstance(item, Text) and item and "${{" not in item:
                    found.append(item)
                else:
                    found += self.items(item)
        elif isinstance(settled, Map) and ("then" in settled or "else" in settled):
            for branch in self.branches(settled):
                found += self.items(branch)
        elif settled is not None and not is_empty(settled):
            found.append(settled)
        return found

    def branches(self, node: Map) -> list[Node]:
        parts: dict[str, Node] = {str(key): value for key, value in node.items()}
        for key in node:
            if key not in ("when", "then", "else"):
                raise UserError(f"unknown key '{key}' in a conditional item", key.at, "it takes when, then and else")
        when = parts.pop("when", None)
        if not isinstance(when, Text) or not when:
            raise UserError("a conditional item needs a condition", node.at, "write {when: …, then: …}")
        if self.names is None:
            expression.condition(when)
            self.late = True
            return list(parts.values())
        chosen = parts.get("then" if expression.holds(when, self.names) else "else")
        return [] if chosen is None else [chosen]


def _node_of(value: object, origin: Text) -> Node:
    node: Node
    if type(value) is str:
        node = Evaluated(value)
    elif isinstance(value, list | tuple):
        node = Seq(_node_of(item, origin) for item in value)
    elif isinstance(value, dict):
        node = Map((text_at(str(key), origin.at), _node_of(item, origin)) for key, item in value.items())
    else:
        node = Evaluated(expression.as_text(value, origin))
    node.at = origin.at
    return node


def mismatch(node: Node, wanted: str) -> UserError:
    if isinstance(node, Map):
        return UserError(
            f"expected {wanted}, found a map", node.at, "check the indentation; quote text that holds ': '"
        )
    if isinstance(node, Seq):
        return UserError(f"expected {wanted}, found a list", node.at, "remove the brackets or dashes")
    hint = "a map is written key: value, with the space" if ":" in node else "a map is written {key: value}"
    return UserError(f"expected {wanted}, found '{node[:60]}'", node.at, hint)


def _conditional(branch: Json) -> Json:
    properties = {"when": _SCALAR, "then": branch, "else": branch}
    return {"type": "object", "properties": properties, "required": ["when"], "additionalProperties": False}


class Shape:
    is_single = False  # it is one value, which a condition may choose

    def read(self, node: Node, reader: Reader) -> Any:
        """The converted value, or UNSET for one that is empty or must wait."""
        if type(node) is Map and self.is_single and ("then" in node or "else" in node):
            return next(iter([self.read(branch, reader) for branch in reader.branches(node)]), UNSET)
        settled = reader.settle(node)
        return UNSET if settled is None or is_empty(settled) else self.convert(settled, reader)

    def convert(self, node: Node, reader: Reader) -> Any:
        raise NotImplementedError

    def schema(self, definitions: Json) -> Json:
        raise NotImplementedError


class Scalar(Shape):
    is_single = True

    def __init__(self, parse: Callable[[Text], Any] | None = None, schema: Json = _SCALAR) -> None:
        self._parse, self._schema = parse, schema

    def convert(self, node: Node, reader: Reader) -> Any:
        if not isinstance(node, Text):
            raise mismatch(node, "one value")
        if not node.isprintable():
            _check_characters(node)
        return self._parse(node) if self._parse else node

    def schema(self, definitions: Json) -> Json:
        return self._schema if self._schema is _SCALAR else {"anyOf": [self._schema, _EXPRESSION]}


def _check_characters(text: Text) -> None:
    if "\0" in text:
        raise UserError("text cannot hold a NUL character", text.at, "remove the \\0")
    if re.search("[\ud800-\udfff]", text):
        raise UserError(f"{str(text)[:60]!a} is not valid Unicode", text.at, "write it, or name the file, in UTF-8")


def choice(what: str, *choices: str) -> Scalar:
    def parse(text: Text) -> str:
        if text.lower() not in choices:
            raise UserError(f"unknown {what} '{text}'", text.at, suggest(text, choices))
        return text.lower()

    return Scalar(parse, {"enum": list(choices)})


def boolean(text: str, at: Place | None = None) -> bool:
    if text.lower() not in BOOLEANS:
        raise UserError(f"'{text}' is not a boolean", at, "write true or false (or on, off, yes, no, 1, 0)")
    return BOOLEANS[text.lower()]


class Path(Scalar):
    """A path. It becomes absolute, from the folder of the recipe where it is written."""

    def convert(self, node: Node, reader: Reader) -> Any:
        if type(node) is Evaluated and not node:  # as from an option that was left empty: it names no folder
            return UNSET
        if isinstance(node, Text) and len(node) <= 60 and node.isprintable():  # it would pass every check
            text = node
        else:
            text = check_path(super().convert(node, reader))
        if text.startswith("{") and re.match(r"\{(?:[^}]*,)?/", text):
            raise UserError(f"'{text[:80]}' has an absolute path in its braces", text.at, "write the paths as a list")
        path = text if text.startswith("/") else f"{reader.folder}/{text}"
        return text_at(globs.normal(path) if "/." in path or "//" in path or path[-1] == "/" else path, text.at)


def check_path(text: Text) -> Text:
    if (len(text) > 60 and _too_long(text)) or "\n" in text or "\r" in text:
        hint = "a name has at most 255 bytes, and a path 3,000; several files are written as a list"
        raise UserError(f"{text[:60]!r} is too long for a path, or holds a line break", text.at, hint)
    return text


def _too_long(path: str) -> bool:
    forms = map(os.fsencode, globs.alternatives(path) if "{" in path and len(path) < 30_000 else [path])
    return any(len(data) > 3000 or max(map(len, data.split(b"/"))) > 255 for data in forms)


class ListOf(Shape):
    """A list. It becomes a tuple, which `finish` may check or wrap."""

    def __init__(self, item: Shape, finish: Callable[[tuple[Any, ...], Place], Any] | None = None) -> None:
        self._item, self._finish = item, finish

    def read(self, node: Node, reader: Reader) -> Any:
        if type(node) is not Seq and is_empty(node):
            return UNSET
        values = []
        for item in reader.items(node):
            try:
                if (value := self._item.convert(item, reader)) is not UNSET:
                    values.append(value)
            except UserError as error:
                reader.problems.add(error)
        return self._finish(tuple(values), node.at) if self._finish else tuple(values)

    convert = read

    def schema(self, definitions: Json) -> Json:
        item = self._item.schema(definitions)
        name = f"list_{crc32(repr(item).encode()):08x}"  # lists of one kind of item share a definition
        itself = {"$ref": f"#/$defs/{name}"}
        forms = [item, {"type": "array", "items": itself}, _conditional(itself), _EXPRESSION]
        definitions[name] = {"anyOf": [*forms, {"type": "null"}]}
        return itself


class MapOf(Shape):
    """A map. It becomes a tuple of pairs, so that layers merge by appending. An empty value is `empty`."""

    def __init__(self, value: Shape, empty: Any = UNSET, *, expand_keys: bool = True) -> None:
        self._value, self._empty, self._expand_keys = value, empty, expand_keys

    def convert(self, node: Node, reader: Reader) -> tuple[tuple[Text, Any], ...]:
        if not isinstance(node, Map):
            raise mismatch(node, "a map")
        pairs = []
        for written, item in node.items():
            try:
                key = reader.settle(written) if self._expand_keys else written
                value = self._value.convert(item, reader) if self._empty is UNSET else self._value.read(item, reader)
                if key is not None:
                    pairs.append((TEXT.convert(key, reader), self._empty if value is UNSET else value))
            except UserError as error:
                reader.problems.add(error)
        return tuple(pairs)

    def schema(self, definitions: Json) -> Json:
        values = {"type": ["object", "null"], "additionalProperties": self._value.schema(definitions)}
        return {"anyOf": [values, _EXPRESSION]}


class Either(Shape):
    """One shape for a map, and another for anything else."""

    def __init__(self, for_map: Shape, other: Shape) -> None:
        self._for_map, self._other, self.is_single = for_map, other, other.is_single

    def convert(self, node: Node, reader: Reader) -> Any:
        is_map = isinstance(node, Map) and "then" not in node and "else" not in node
        return (self._for_map if is_map else self._other).convert(node, reader)

    def schema(self, definitions: Json) -> Json:
        return {"anyOf": [self._for_map.schema(definitions), self._other.schema(definitions)]}


class Raw(Shape):
    """A value that stays as written, to be evaluated when and where it is used."""

    def read(self, node: Node, reader: Reader) -> Node:
        return node

    convert = read

    def schema(self, definitions: Json) -> Json:
        return {}


class Key(NamedTuple):
    shape: Shape
    description: str


@cache
def keys_of(record: type) -> dict[str, Key]:
    """A record declares its keys as `name: Annotated[type, Key(shape, description)]`."""
    hints = get_type_hints(record, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items() if hasattr(hint, "__metadata__")}


class Block:
    """A map of known keys, such as one target. `values` are converted; `late` are the keys that hold expressions."""

    __slots__ = ("at", "folder", "late", "node", "values")

    def __init__(self, node: Map, folder: str) -> None:
        self.node, self.at, self.folder = node, node.at, folder
        self.values: dict[str, Any] = {}
        self.late: dict[str, tuple[Shape, Node]] = {}

    def resolve(self, names: Names, only: Iterable[str] | None = None, folder: str = "") -> dict[str, Any]:
        """All values, or just those of `only`. Paths in expressions start from `folder`, if one is given."""
        if only is None and not self.late:
            return self.values
        wanted = self.late if only is None else only
        values = self.values.copy() if only is None else {key: self.values[key] for key in only if key in self.values}
        for key in wanted:
            if key in self.late:
                shape, node = self.late[key]
                reader = Reader(folder or self.folder, Problems(), names)
                value = shape.read(node, reader)
                reader.problems.check()
                if value is not UNSET:
                    values[key] = value
        return values

    def place_of(self, key: str) -> Place:
        return next((written.at for written in self.node if written == key), self.at)


def merge(into: dict[str, Any], layer: dict[str, Any]) -> dict[str, Any]:
    """Lay one layer's values over others. Lists and maps are both tuples, and append; the last scalar wins."""
    if into.keys().isdisjoint(layer):
        into.update(layer)
        return into
    for key, value in layer.items():
        into[key] = into[key] + value if type(value) is tuple and key in into else value
    return into


class BlockOf(Shape):
    def __init__(self, record: Callable[[], type], what: str, required: tuple[str, ...] = ()) -> None:
        self._record, self._what, self._required = record, what, required  # lazy, as records refer to one another

    @cached_property
    def _shapes(self) -> dict[str, tuple[str, Shape]]:
        """Each key's shape, and the record's own string for its name, which the constructor matches sooner."""
        return {name: (name, key.shape) for name, key in keys_of(self._record()).items()}

    def convert(self, node: Node, reader: Reader) -> Block:
        if type(node) is not Map and is_empty(node):
            at, node = node.at, Map()
            node.at = at
        if not isinstance(node, Map):
            raise mismatch(node, f"the keys of {self._what}")
        shapes, block = self._shapes, Block(node, reader.folder)
        inner = Reader(reader.folder, reader.problems)
        for written, item in node.items():
            try:
                if (known := shapes.get(written)) is None:
                    hint = _key_hint(str(written), keys_of(self._record()))
                    raise UserError(f"unknown key '{written}' in {self._what}", written.at, hint)
                name, shape = known
                value = shape.read(item, inner)
                if inner.late:
                    block.late[name], inner.late = (shape, item), False
                elif value is not UNSET:
                    block.values[name] = value
            except UserError as error:
                reader.problems.add(error)
        for name in self._required:
            if name not in node or is_empty(node[name]):  # type: ignore[index]
                raise UserError(f"{self._what} needs '{name}'", node.at, keys_of(self._record())[name].description)
        return block

    def schema(self, definitions: Json) -> Json:
        record = self._record()
        if record.__name__ not in definitions:
            properties: Json = {}
            definitions[record.__name__] = {
                "type": ["object", "null"],
                "properties": properties,
                "required": list(self._required),
                "additionalProperties": False,
            }
            for name, key in keys_of(record).items():
                schema = key.shape.schema(definitions)
                if key.shape.is_single:
                    schema = {"anyOf": [*schema.get("anyOf", [schema]), _conditional({})]}
                properties[name] = {"description": key.description, **schema}
        return {"$ref": f"#/$defs/{record.__name__}"}


def _key_hint(name: str, keys: Iterable[str]) -> str:
    if re.search(r":\S", name):
        return "put a space after the colon"
    return suggest(name, keys)


TEXT = Scalar()
PATH = Path()
_BOOLEAN_WORDS = sorted({form for word in BOOLEANS for form in (word, word.upper(), word.title())})
BOOL = Scalar(lambda text: boolean(text, text.at), {"enum": [True, False, 0, 1, *_BOOLEAN_WORDS]})
