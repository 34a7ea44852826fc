"""A Jinja2 environment in which a recipe can reach no Python object, and cannot use up time or memory."""

import re
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

from jinja2 import StrictUndefined, Undefined, nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

MOST_SIZE = 1_000_000  # characters and items in one value
# Left out: filters that are random or write HTML, and methods that pad to any width.
_FILTERS = (
    "abs capitalize count d default dictsort first float format int items last length list lower map max "
    "min reject rejectattr replace reverse select selectattr sort title tojson trim unique upper"
)
_UNBOUNDED = {"center", "encode", "expandtabs", "format_map", "ljust", "maketrans", "rjust", "translate", "zfill"}
_WIDE_FORMAT = re.compile(r"%[^%a-zA-Z]{0,9}(\*|[0-9]{4})|\)[^%a-zA-Z]{0,9}[0-9]{4}|:[^{}]{0,9}(\{|[0-9]{4})")


class TooCostly(Exception):
    pass


def size_of(value: object) -> int:
    """The size of a value with shared parts written out. Raises past the limit, without walking further."""
    total, todo = 0, [value]
    while todo:
        item = todo.pop()
        total += 1 + (len(item) if isinstance(item, str) else item.bit_length() if isinstance(item, int) else 0)
        if isinstance(item, list | tuple):
            todo += item
        elif isinstance(item, dict):
            todo += item.items()
        _limit(total + len(todo))
    return total


def _limit(size: int) -> None:
    if size > MOST_SIZE:
        raise TooCostly(f"its value is over the limit of {MOST_SIZE:,} characters and items")


def _check_growth(name: str, subject: Any, args: Sequence[Any]) -> None:
    """Refuse a call whose result could be too big, before it is made."""
    if name == "format":
        if _WIDE_FORMAT.search(str(subject)):
            raise TooCostly("a width in a format is over the limit of 3 written digits")
        _limit((str(subject).count("%") + str(subject).count("{")) * size_of(args))
    elif name in ("replace", "regex_replace"):
        _limit(size_of(subject) * max(size_of(args[1:]), 1) // 16)
    elif name == "join":
        _limit(min(len(subject) * size_of(args), size_of(subject) * max(map(len, args), default=0)) // 16)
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
        _limit(total // 16)
        result.append(item)
    return result


def _regex_replace(text: object, pattern: str, replacement: str = "") -> str:
    with deadline(1):
        return re.sub(pattern, replacement, str(text))


def show(value: object) -> str:
    """A value as it appears in text."""
    if isinstance(value, bool):
        return "1" if value else "0"
    if isinstance(value, str | int | float | Undefined):
        return str(value)
    if isinstance(value, list | tuple):
        raise TypeError("a list cannot be part of a longer text; join it first, as in x | join(',')")
    raise TypeError("its value is not text, a number or a boolean")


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
    intercepted_binops = frozenset({"*", "**", "%"})

    def __init__(self) -> None:
        # The optimizer would work out constants while compiling, where no limit applies.
        super().__init__(undefined=StrictUndefined, optimized=False, keep_trailing_newline=True, finalize=show)
        allowed: dict[str, Any] = {name: self.filters[name] for name in _FILTERS.split()}
        allowed |= {"join": _join, "regex_replace": _regex_replace, "string": show}
        self.filters = {name: _guarded(name, function) for name, function in allowed.items()}
        self.globals = {"range": lambda *args: list(_safe_range(*args)), "namespace": Namespace}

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
        elif operator == "**" and isinstance(right, int):
            _limit(size_of(left) * right * 16)
        elif operator == "*" and isinstance(left, int) != isinstance(right, int):
            times, repeated = (left, right) if isinstance(left, int) else (right, left)
            _limit(0 if isinstance(repeated, float) else size_of(repeated) * times // 2)
        elif operator == "*":
            _limit((size_of(left) + size_of(right)) * 16)
        return super().call_binop(context, operator, left, right)


def _safe_range(*args: int) -> range:
    numbers = range(*args)
    _limit(len(numbers) * 10)
    return numbers


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Interrupt work that computes for too long. Only the main thread can be interrupted."""
    if threading.current_thread() is not threading.main_thread() or signal.getitimer(signal.ITIMER_VIRTUAL)[0]:
        yield
        return

    def expire(*_: object) -> None:
        raise TooCostly(f"it ran past the limit of {seconds:g} s")

    before = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
