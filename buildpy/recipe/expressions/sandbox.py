"""A Jinja2 environment in which a recipe can reach no Python object, and cannot use up time or memory."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import wraps
from operator import itemgetter
from typing import Any

from jinja2 import StrictUndefined, Undefined, meta, nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from buildpy.recipe.expressions.as_text import show
from buildpy.recipe.expressions.limits import MAX_TEXT, TooCostly, check_size, size_of

# Left out: filters that are random or write HTML, and methods that pad to any width.
_FILTERS = (
    "abs capitalize count d default dictsort first float format int items last length list lower map max "
    "min reject rejectattr replace reverse select selectattr sort title tojson trim unique upper"
)
_UNBOUNDED = {"center", "encode", "expandtabs", "format_map", "ljust", "maketrans", "rjust", "translate", "zfill"}
_WIDE_FORMAT = re.compile(r"%[^%a-zA-Z]{0,9}(\*|[0-9]{4})|\)[^%a-zA-Z]{0,9}[0-9]{4}|:[^{}]{0,9}(\{|[0-9]{4})")


def _check_growth(name: str, subject: Any, args: Sequence[Any]) -> None:
    """Refuse a call whose result could be too big, before it is made."""
    if name == "format":
        if _WIDE_FORMAT.search(str(subject)):
            raise TooCostly("a width in a format is over the limit of 3 written digits")
        check_size((str(subject).count("%") + str(subject).count("{")) * size_of(args))
    elif name in ("replace", "regex_replace"):
        check_size(size_of(subject) * max(size_of(args[1:]), 1) // 16)
    elif name == "join":
        check_size(min(len(subject) * size_of(args), size_of(subject) * max(map(len, args), default=0)) // 16)
    elif name in ("split", "rsplit", "splitlines", "list", "sort", "regex_findall") and isinstance(subject, str):
        check_size(len(subject) // 4)
    elif name == "tojson" and args:
        raise TooCostly("tojson takes no arguments here")


def _guarded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    skip = 1 if hasattr(function, "jinja_pass_arg") else 0

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        _check_growth(name, args[skip], [*args[skip + 1 :], *keywords.values()])
        result = function(*args, **keywords)
        return _gather(result) if isinstance(result, Iterator) else result

    return call


def _gather(items: Iterator[Any]) -> list[Any]:
    """Lazy results become lists, so that they can be measured, used twice and shown."""
    result, total = [], 0
    for item in items:
        total += len(item) if isinstance(item, str) else 1
        check_size(total // 16)
        result.append(item)
    return result


def _regex_replace(text: object, pattern: str, replacement: str = "") -> str:
    return re.sub(pattern, replacement, str(text))


def _regex_findall(text: object, pattern: str) -> Iterator[str | list[str]]:
    """Each match, or its one group, or a list of its groups."""
    for found in re.finditer(pattern, str(text)):
        groups = found.groups("") or (found[0],)
        yield groups[0] if len(groups) == 1 else list(groups)


def _join(items: Iterable[Any], separator: str = "", attribute: str | None = None) -> str:
    return separator.join(show(item[attribute] if attribute else item) for item in items)


class _Generator(CodeGenerator):
    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        """`a ~ b` writes its parts as any other text does, not as Python would."""
        self.write("environment.filters['join'](")
        self.visit(nodes.List(node.nodes), frame)
        self.write(")")


class Sandbox(ImmutableSandboxedEnvironment):
    code_generator_class = _Generator
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self) -> None:
        # The optimizer would work out constants while compiling, where no limit applies.
        super().__init__(undefined=StrictUndefined, optimized=False, keep_trailing_newline=True, finalize=show)
        allowed: dict[str, Any] = {name: self.filters[name] for name in _FILTERS.split()}
        allowed |= {"join": _join, "regex_replace": _regex_replace, "regex_findall": _regex_findall, "string": show}
        self.filters = {name: _guarded(name, function) for name, function in allowed.items()}
        self.globals = {"range": lambda *args: list(_safe_range(*args)), "namespace": Namespace}

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        """Joins the text of a macro or of a `set` block."""
        pieces = list(pieces)
        if sum(map(len, pieces)) > MAX_TEXT:
            raise TooCostly(f"its text is over the limit of {MAX_TEXT >> 20} MB")
        return "".join(pieces)

    def read_expression(self, source: str) -> tuple[list[str], Callable[[Mapping[str, Any]], Any]]:
        """The names that an expression uses, and a function from their values to its own."""
        parser = Parser(self, source, state="variable")
        tree = parser.parse_expression()
        if not parser.stream.eos:
            raise ValueError(f"unexpected '{parser.stream.current.value}'")
        names = sorted({name.name for name in nodes.Output([tree]).find_all(nodes.Name)} - self.globals.keys())
        if isinstance(tree, nodes.Name) and names:
            return names, itemgetter(names[0])  # most are bare names, and compiling is slow
        # As `compile_expression` does, but that takes much longer to set up each evaluation.
        assignment = nodes.Assign(nodes.Name("result", "store"), tree, lineno=1)
        run = self.from_string(nodes.Template([assignment], lineno=1).set_environment(self)).root_render_func  # type: ignore[arg-type]

        def evaluate(values: Mapping[str, Any]) -> Any:
            context = Context(self, {**self.globals, **values}, None, {})
            list(run(context))
            value = context.vars["result"]
            if isinstance(value, Undefined):
                str(value)  # raises, with the cause
            return value

        return names, evaluate

    def names_in_template(self, source: str) -> list[str]:
        return sorted(meta.find_undeclared_variables(self.parse(source)))

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, dict) and attribute not in obj and not hasattr(dict, attribute):
            return self.undefined(f"there is no field '{attribute}'; there are {', '.join(map(str, list(obj)[:20]))}")
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if isinstance(obj, str):
            known = hasattr(str, attr) and attr not in _UNBOUNDED
        else:
            known = isinstance(obj, list | tuple | dict | LoopContext | Namespace) and attr != "fromkeys"
        return known and super().is_safe_attribute(obj, attr, value)

    def call(self, context: Context, obj: Any, /, *args: Any, **keywords: Any) -> Any:
        subject = getattr(getattr(obj, "__wrapped__", obj), "__self__", None)
        if isinstance(subject, str):
            given = [*args, *(value for key, value in keywords.items() if not key.startswith("_"))]
            _check_growth(obj.__name__, subject, given)
        result = super().call(context, obj, *args, **keywords)
        return list(result) if isinstance(subject, dict) and obj.__name__ in ("keys", "values", "items") else result

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%" and isinstance(left, str):
            _check_growth("format", left, [right])
        elif operator == "+" and isinstance(left, Sized) and isinstance(right, Sized):
            check_size(len(left) + len(right))
        elif operator == "**" and isinstance(right, int):
            check_size(size_of(left) * right * 16)
        elif operator == "*" and isinstance(left, int) != isinstance(right, int):
            times, repeated = (left, right) if isinstance(left, int) else (right, left)
            check_size(0 if isinstance(repeated, float) else size_of(repeated) * times // 2)
        elif operator == "*":
            check_size((size_of(left) + size_of(right)) * 16)
        return super().call_binop(context, operator, left, right)


def _safe_range(*args: int) -> range:
    numbers = range(*args)
    check_size(len(numbers) * 10)
    return numbers
