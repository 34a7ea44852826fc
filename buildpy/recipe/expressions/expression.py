"""Evaluates `${{ … }}` and `when:`."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from buildpy.errors import Place, UserError, suggest
from buildpy.recipe.document import Text
from buildpy.recipe.expressions.as_text import show
from buildpy.recipe.expressions.limits import bounded, size_of

if TYPE_CHECKING:
    from buildpy.recipe.expressions.sandbox import Sandbox

MAX_LENGTH = 2000
MAX_SECONDS = 2
BOOLEANS = {
    **dict.fromkeys(("true", "on", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "off", "no", "n", "0"), False),
}
# An expression ends at the first }} outside quotes and outside a pair of braces.
_PARTS = re.compile(r"""\$\$\{\{|\$\{\{((?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\{[^{}]*\}|[^"'{}])*)(\}\})?""", re.S)


_MAY_LOOP = re.compile(r"\(|\|(?! *(?:upper|lower|length)\b)").search  # only a filter or a call can
_PLAIN = frozenset({str, int, bool})


class Names(Protocol):
    def lookup(self, name: str) -> Any:
        """Raises KeyError for a name that is not defined."""

    def known(self) -> Iterable[str]: ...


class Placed(NamedTuple):
    """A function that must know where it is called, as its paths start from that recipe."""

    function: Callable[[Place | None, str], Any]


class Expression:
    def __init__(self, source: str) -> None:
        if len(source) > MAX_LENGTH:
            raise ValueError(f"it is over the limit of {MAX_LENGTH:,} characters")
        self.source = source
        self.names, self._function = sandbox().read_expression(source)
        self._is_name = is_bare_name = self.names == [source.strip("() \t\n")]
        self._is_quick = not _MAY_LOOP(source)
        self._known: dict[tuple[object, ...], object] = {}  # its value, by those of its names
        self._lenient = not is_bare_name and re.search(r"\b(defined|undefined|default|d)\b", source) is not None

    def bind(self, names: Names, at: Place) -> dict[str, Any]:
        """Look up every name, so that a typo in a branch that is not taken is found too."""
        return _bind(self.names, names, at, self._lenient)

    def apply(self, values: Mapping[str, Any], at: Place) -> Any:
        """Evaluate with these values. Results are cached, as most expressions have the same value for every target."""
        if self._is_name and type(value := values.get(self.names[0])) is str and len(value) < MAX_LENGTH:
            return value
        types = tuple(map(type, values.values()))
        if not _PLAIN.issuperset(types):
            return self._evaluate(values, at)
        key = (*values.items(), types)
        if (value := self._known.get(key)) is None and type(value := self._evaluate(values, at)) in _PLAIN:
            self._known[key] = value
        return value

    def _evaluate(self, values: Mapping[str, Any], at: Place) -> Any:
        try:
            if self._is_quick:
                value = self._function(values)
            else:
                with bounded(MAX_SECONDS):
                    value = self._function(values)
            size_of(value)
        except UserError as error:
            raise UserError(error.cause, error.at or at, error.hint) from None
        except Exception as error:  # an expression can raise whatever the methods of its values can
            raise _failure(self.source, error, at) from None
        return value


def _bind(wanted: Iterable[str], names: Names, at: Place | None, is_lenient: bool) -> dict[str, Any]:
    values = {}
    for name in wanted:
        try:
            value = names.lookup(name)
            values[name] = partial(value.function, at) if type(value) is Placed else value
        except KeyError:
            if not is_lenient:
                hint = suggest(name, names.known(), "define it under options or vars, or quote it if it is text")
                raise UserError(f"undefined name '{name}'", at, hint) from None
    return values


def _failure(source: str, error: Exception, at: Place) -> UserError:
    hint = "expressions are Jinja2: write and, or, not, == and x | filter"
    return UserError(f"cannot evaluate '{source[:80]}': {error or type(error).__name__}", at, hint)


@cache
def sandbox() -> "Sandbox":
    """The Jinja2 sandbox. It is imported on first use, so recipes without expressions never load it."""
    from buildpy.recipe.expressions.sandbox import Sandbox

    return Sandbox()


_compiled = lru_cache(maxsize=4096)(Expression)


def compile_expression(source: str, at: Place) -> Expression:
    try:
        return _compiled(source.strip())
    except Exception as error:  # besides Jinja's own errors, deep nesting raises RecursionError or SyntaxError
        raise _failure(source.strip(), error, at) from None


@lru_cache(maxsize=4096)
def split(text: Text) -> list[str | Expression]:
    """Cut a string into its literal parts and its expressions."""
    parts: list[str | Expression] = []
    end = 0
    for found in _PARTS.finditer(text):
        if found[1] is not None and not found[2]:
            raise UserError("an expression is not closed", text.at, "end it with }}, or write $${{ for the text ${{")
        parts += [text[end : found.start()], "${{" if found[1] is None else compile_expression(found[1], text.at)]
        end = found.end()
    return [part for part in [*parts, text[end:]] if part != ""]


def expand(text: Text, names: Names) -> Any:
    """The value of a string: that of its expression if it is just one, else text."""
    parts = split(text)
    values = [part if isinstance(part, str) else part.apply(part.bind(names, text.at), text.at) for part in parts]
    if len(values) == 1:
        return values[0]
    result = "".join([value if type(value) is str else as_text(value, text) for value in values])
    try:
        size_of(result)
    except Exception as error:
        raise _failure(text, error, text.at) from None
    return result


def as_text(value: object, origin: Text) -> str:
    try:
        return show(value)
    except (TypeError, ValueError) as error:
        raise _failure(origin, error, origin.at) from None


@lru_cache(maxsize=4096)
def condition(text: Text) -> Expression:
    """`when:` is an expression with or without its braces, or a boolean in any usual spelling."""
    if text.lower() in ("on", "off", "yes", "no", "true", "false"):
        return compile_expression(str(BOOLEANS[text.lower()]), text.at)
    if "${{" not in text:
        return compile_expression(text, text.at)
    only, *rest = split(text)
    if rest or isinstance(only, str):
        raise UserError("`when` is one expression", text.at, "leave out ${{ }}, as in: when: a and b == 'x'")
    return only


def is_true(value: object) -> bool:
    """Whether a value counts as true. Words such as "OFF" are false."""
    return BOOLEANS.get(value.lower(), bool(value)) if isinstance(value, str) else bool(value)


def holds(text: Text, names: Names) -> bool:
    expression = condition(text)
    return is_true(expression.apply(expression.bind(names, text.at), text.at))


def template_values(source: str, names: Names) -> dict[str, Any]:
    """The values that a whole Jinja2 template refers to."""
    return _bind(sandbox().names_in_template(source), names, None, True)
