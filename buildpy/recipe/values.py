"""Shapes for the values that are particular to building: flags, defines, archs, sizes and names."""

import os
import re
from itertools import pairwise
from typing import Any

from msgspec import Struct

from buildpy.errors import Place, UserError, place_of
from buildpy.gpu.arch import KEYWORDS, parse_arch, split_list
from buildpy.gpu.selector import parse_selector
from buildpy.recipe.document import Map, Node, Plain, Seq, Text, is_empty, text_at
from buildpy.recipe.expressions import expression
from buildpy.recipe.shapes import (
    PATH,
    TEXT,
    UNSET,
    Either,
    Json,
    ListOf,
    MapOf,
    Path,
    Reader,
    Scalar,
    Shape,
    check_path,
    mismatch,
)
from buildpy.system.size import parse_size

_MACRO = re.compile(r"[^\W\d](\w|\{arch\})*(\([\w ,.]*\))?")
_RELATIVE_FOLDER = re.compile(r"(-I|-L|-isystem|-iquote) ?[\w.]\S*").match
_NEXT_FLAG = re.compile(r"\s(-[DUILOWfmgl]\S*|--\w\S*|-(?:std|isystem|include|pthread|X)\S*)").search
_NEXT_MACRO = re.compile(r"\s(-D\S+|[A-Za-z_]\w*=(?!=)\S*)").search
NONZERO, ANY_STATUS, NO_STATUS, OPTIONAL = "nonzero", "any", "none", "optional"
_NAME = re.compile(r"\w[\w.+@-]*")


class Limit(Struct, frozen=True, eq=False):
    """One `archs`, `exclude_archs`, `tuned_for` or `dtypes` list. Layers keep theirs apart, as all must pass."""

    written: tuple[Text, ...]
    parsed: tuple[Any, ...]
    at: Place
    one_is_enough: bool = False  # of the dtypes that {any_dtype} found

    def __str__(self) -> str:
        return f"[{', '.join(self.written)}]"


def limits(parse: Any) -> ListOf:
    def finish(items: tuple[tuple[Text, Any], ...], at: Place) -> tuple[Limit]:
        return (Limit(tuple([item[0] for item in items]), tuple([item[1] for item in items]), at),)

    return ListOf(Scalar(lambda text: (text, parse(text, text.at))), finish)


class Conditions(Shape):
    def read(self, node: Node, reader: Reader) -> tuple[Text, ...]:
        conditions = []
        for item in node if isinstance(node, Seq) else [node]:
            if not isinstance(item, Text):
                raise mismatch(item, "a condition")
            if not item:
                raise UserError("`when` is empty", item.at, "write a condition, or remove the key")
            expression.condition(item)
            conditions.append(item)
        return tuple(conditions)

    def schema(self, definitions: Json) -> Json:
        return {"type": ["string", "boolean", "integer", "array"]}


def _check_commas(items: tuple[Text, ...], _: Place) -> tuple[Text, ...]:
    """Catch [-Wl,--as-needed] and [-fsanitize=address,undefined], which YAML cuts at the comma."""
    for first, second in pairwise(items):
        touching = second.at.column == first.at.column + len(first) + 1 and second.at.line == first.at.line
        if touching and (first in ("-Wl", "-Wp", "-Wa") or ("=" in first and not re.match(r"-|\w+=", second))):
            hint = f'quote it, as in "{first},{second}"; or put a space after the comma if these are two items'
            raise UserError(f"YAML cuts '{first},{second}' in two at the comma", first.at, hint)
    return items


def _flags(items: tuple[Text, ...], at: Place) -> tuple[Text, ...]:
    """Check a list of flags. An expression that comes out empty adds no argument."""
    _check_commas(items, at)
    for item, after in pairwise([*items, ""]):
        if found := _RELATIVE_FOLDER(f"{item} {after}"):
            hint = "start it with ${{ source_dir }}; or use include_dirs, or a path in libs"
            raise UserError(f"the folder in '{found[0]}' would start from where ninja runs", place_of(item) or at, hint)
    return tuple(filter(None, items))


def _flag(text: Text) -> Text:
    if re.match(r"-(?![DIL])[\w+-]+\s+\S", text):
        hint = f"one item is one argument; write [{', '.join(text.split())}]"
        raise UserError(f"'{text}' would be a single argument", text.at, hint)
    if re.match(r"-[DIL]|-(?!X|-\w+-options)[\w+-]+[=,]", text) and (found := _NEXT_FLAG(_unquoted(text))):
        hint = f"one item is one argument; write [{', '.join(text.split())}]"
        if text.startswith("-D"):
            hint += ". If it is one macro, write it in `defines` as NAME: VALUE"
        raise UserError(f"'{found[1]}' would be a part of the argument '{text[:200]}'", text.at, hint)
    return one_line(text)


def _unquoted(text: str) -> str:
    """The text without its quoted and bracketed parts, where a space is surely meant."""
    return re.sub(r"""\"[^"]*"|'[^']*'|\(.*\)|<.*>|\{.*\}""", "_", text) if " " in text or "\t" in text else text


def one_line(text: Text) -> Text:
    if "\n" in text or "\r" in text:
        raise UserError(
            "this value goes into a command, so it cannot hold a line break", text.at, "write it on one line"
        )
    return text


class Defines(Shape):
    """Macros. They become pairs of a name and a value, which is None for a bare name."""

    _written = Either(MapOf(Scalar(one_line), None), ListOf(Either(MapOf(Scalar(one_line), None), Scalar(one_line))))

    def convert(self, node: Node, reader: Reader) -> tuple[tuple[Text, str | None], ...]:
        items = self._written.convert(node, reader)
        pairs: list[tuple[Text, str | None]] = []
        if isinstance(node, Map) and "then" not in node and "else" not in node:
            pairs += items
        else:
            if len(items) > 1:
                _check_commas(tuple(item for item in items if isinstance(item, Text)), node.at)
            for item in items:
                if isinstance(item, Text):
                    name, equals, value = item.partition("=")
                    if value and (found := _NEXT_MACRO(_unquoted(value))):
                        hint = f"several are a list, [{', '.join(item.split())}]; one with such a value is NAME: VALUE"
                        raise UserError(f"'{found[1]}' would be a part of the value of {name}", item.at, hint)
                    pairs.append((text_at(name, item.at), value if equals else None))
                else:
                    pairs += item
        for name, _ in pairs:
            macro_name(name)
        return tuple(pairs)

    def schema(self, definitions: Json) -> Json:
        return self._written.schema(definitions)


def macro_name(text: Text) -> Text:
    if not (text.isascii() and text.isidentifier()) and not _MACRO.fullmatch(text):
        raise UserError(f"'{text}' is not a macro name", text.at, "write NAME, NAME=VALUE or NAME: VALUE, with no -D")
    return text


def check_name(text: Text) -> Text:
    """Check a target's name. It becomes a file name and a ninja goal, so it can hold no separator of either."""
    if not _NAME.fullmatch(text) or len(text.encode()) > 200:
        hint = (
            "a name holds letters, digits and . _ + - @, starts with a letter, a digit or _, and has at most 200 bytes"
        )
        raise UserError(f"'{text[:80]}' cannot be a name", text.at, hint)
    return text


def _number(text: Text) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+", text):
        raise UserError(f"'{text}' is not a number", text.at, "write one such as 2 or 0.5, with no unit")
    return float(text)


def _gpus(text: Text) -> float | str:
    return OPTIONAL if text.lower() == OPTIONAL else _number(text)


def standard(text: str) -> str:
    name = f"c++{text}" if text.isdigit() else text.lower()
    if not re.fullmatch(r"(c|gnu)(\+\+(98|03|11|14|17|2[0-9a-c])|89|9[09]|1[178]|2[3x])", name):
        raise UserError(f"unknown standard '{text}'", place_of(text), "write one such as c++17, gnu++20 or c11")
    return name


def _version(text: Text) -> Text:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+){0,3}", text):
        raise UserError(f"'{text}' is not a library version", text.at, "write numbers and dots, such as 1.2.0")
    return text


def _requested_archs(text: Text) -> list[Text]:
    """Parse the archs of one item, which may hold several, as a CMake variable does: "80;90a"."""
    words = [text_at(word, text.at) for word in split_list(text)]
    for word in words:
        if word.lower() not in KEYWORDS:
            parse_arch(word, word.at)
    return words


def _time_pattern(text: Text) -> Text:
    if re.compile(_regex(text)).groups != 1:
        raise UserError(f"'{text}' must have one group", text.at, r"it holds a number and its unit: 'took (\S+ ms)'")
    return text


def _regex(text: Text) -> Text:
    if not text:
        raise UserError("an empty pattern matches every text", text.at, "write one, or remove the key")
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        hint = "it is read as in Python; a backslash before one of ( ) [ ] * + ? makes it plain text"
        raise UserError(f"'{text[:80]}' is not a regular expression: {error}", text.at, hint) from None
    return text


def _variants(text: Text) -> Text:
    for group in ("define", "label", "values"):
        if group not in re.compile(_regex(text)).groupindex:
            hint = r"write one such as '%PARAM% (?P<define>\w+) (?P<label>\w+) (?P<values>\S+)'"
            raise UserError(f"the pattern of `variants` has no group named {group}", text.at, hint)
    return text


def _status(*words: str) -> Scalar:
    def convert(text: Text) -> int | str:
        if text.lower() in words:
            return text.lower()
        if not re.fullmatch(r"[0-9]{1,3}", text) or int(text) > 255:
            hint = f"write a number from 0 to 255, {' or '.join(words)}"
            raise UserError(f"'{text}' is not an exit status", text.at, hint)
        return int(text)

    return Scalar(convert, {"anyOf": [{"type": "integer", "minimum": 0, "maximum": 255}, {"enum": list(words)}]})


def _mode(text: Text) -> int:
    if not re.fullmatch(r"0?[0-7]{3}", text):
        raise UserError(f"'{text}' is not a file's mode", text.at, "write three octal digits, such as 640")
    return int(text, 8)


def _message(text: Text) -> Text:
    if not text.strip() or text.lower() in ("true", "false"):
        raise UserError(f"'{text}' is no compiler's message", text.at, "write a part of the error that it must give")
    return text


def below_prefix(text: Text) -> Text:
    folder = os.path.normpath(check_path(text))
    if not text or folder.split("/")[0] in ("", "..", "~"):
        raise UserError(f"'{text}' is not a folder below the prefix", text.at, "write one such as share/plugins, or .")
    return text_at(folder, text.at)


def _cmake_name(text: Text) -> Text:
    if not re.fullmatch(r"[\w.:+-]*", text, re.ASCII):
        raise UserError(f"CMake cannot have '{text}' in a target's name", text.at, "use letters, digits and _ . + - ::")
    return text


def _variable(text: Text) -> Text:
    if not re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII):
        raise UserError(f"'{text}' cannot name an environment variable", text.at, "write the name alone, with no $")
    return text


def _import_name(text: Text) -> Text:
    if not re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", text, re.ASCII) or len(text) > 200:
        raise UserError(f"'{text[:80]}' cannot name a module", text.at, "write it as in an import, such as fastops._C")
    return text


def _python_version(text: Text) -> Text:
    if not re.fullmatch(r"3\.([2-9]|[1-9][0-9])", text):
        raise UserError(f"'{text}' is not a version of Python", text.at, 'name the oldest to support, such as "3.10"')
    return text


class PathOrFolders(Path):
    """A path that keeps a closing slash, which asks for folders."""

    def convert(self, node: Node, reader: Reader) -> Text:
        path = super().convert(node, reader)
        return text_at(f"{path}/", path.at) if isinstance(node, Text) and node.endswith("/") else path


class Library(Scalar):
    """A name for -l, or the path of a library file."""

    def convert(self, node: Node, reader: Reader) -> Text:
        text: Text = one_line(super().convert(node, reader))
        if text.startswith("-") and not text.startswith("-l"):
            raise UserError(f"'{text}' is not a library", text.at, "flags go in link_flags")
        if re.fullmatch(r"[\w.+-]+(\s+[\w.+-]+)+", text) and not re.search(r"\.(a|o|so[0-9.]*)$", text):
            raise UserError(f"'{text}' would be a single library", text.at, f"write [{', '.join(text.split())}]")
        is_file = not text.startswith(("-l", ":")) and re.search(r"/|\.(a|o|so[0-9.]*)$", text)
        return PATH.convert(text, reader) if is_file else text_at(text.removeprefix("-l"), text.at)


class Header(Scalar):
    """The path of a header, or its name in <>."""

    def convert(self, node: Node, reader: Reader) -> Text:
        text: Text = one_line(super().convert(node, reader))
        if not re.fullmatch(r'<[^<>"]+>|[^<>"]+', text):
            raise UserError(f"'{text}' cannot be included", text.at, "write a path, or a name such as <vector>")
        return text if text.startswith("<") else PATH.convert(text, reader)


def _batch_size(text: Text) -> bool | int:
    if re.fullmatch(r"[0-9]{1,4}", text):
        return int(text)
    if text.lower() not in expression.BOOLEANS:
        raise UserError(f"unity is '{text[:60]}'", text.at, "write true, false or a number of sources below 10000")
    return expression.BOOLEANS[text.lower()]


def typed_value(node: Node, reader: Reader) -> Any:
    """The value of a var or an axis as expressions see it. Only here are unquoted booleans and integers typed."""
    if isinstance(node, Text):
        if "${{" in node and reader.names:
            return expression.expand(node, reader.names)
        if type(node) is Plain and node.lower() in ("true", "false"):
            return node.lower() == "true"
        return int(node) if type(node) is Plain and re.fullmatch(r"0|-?[1-9][0-9]{0,30}", node) else str(node)
    if isinstance(node, Map) and "then" not in node and "else" not in node:
        return {str(key): typed_value(value, reader) for key, value in node.items()}
    values: list[Any] = []
    for item in node if isinstance(node, Seq) else reader.branches(node):
        value = UNSET if is_empty(item) else typed_value(item, reader)
        values += value if isinstance(value, list | tuple) else [] if value is UNSET else [value]
    return values


TEXTS = ListOf(TEXT)
PATHS = ListOf(PATH)
NAME = Scalar(check_name)
FLAGS = ListOf(Scalar(_flag), _flags)
SELECTORS = limits(parse_selector)
ARCH_LIST = ListOf(Scalar(_requested_archs), lambda items, _: tuple(word for words in items for word in words))
NUMBER = Scalar(_number, {"type": "number", "minimum": 0})
SIZE = Scalar(lambda text: parse_size(text, text.at))
STANDARDS = ListOf(Scalar(standard))
VERSION = Scalar(_version)
PATTERNS = ListOf(Scalar(_regex))
TIME = Scalar(_time_pattern)
VARIANTS = Scalar(_variants)
GPUS = Scalar(_gpus, {"anyOf": [{"type": "number", "minimum": 0}, {"const": OPTIONAL}]})
EXIT_STATUS, SKIP_STATUS = _status(NONZERO, ANY_STATUS), _status(NO_STATUS)
MODE = Scalar(_mode, {"type": ["integer", "string"]})
MESSAGE = Scalar(_message)
BELOW_PREFIX = Scalar(below_prefix)
CMAKE_NAME = Scalar(_cmake_name)
VARIABLE = Scalar(_variable)
IMPORT_NAME = Scalar(_import_name)
PYTHON_VERSION = Scalar(_python_version)
BATCH_SIZE = Scalar(_batch_size, {"type": ["boolean", "integer", "string"]})
