"""Tells whether some conditions contradict one another, whatever the values of their names."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from jinja2 import nodes
from jinja2.parser import Parser

from buildpy.recipe.document import Text
from buildpy.recipe.expressions.expression import condition, sandbox

_OPPOSITES = {"ne": "eq", "notin": "in", "gteq": "lt", "lteq": "gt"}
_MAX_STEPS = 1000
# A claim that a part of a condition is true or false
_Claim = tuple[nodes.Node, bool]


@lru_cache
def never_hold_together(conditions: tuple[Text, ...]) -> bool:
    """True for `a and b` with `not a`, and for `x == 'a'` with `x == 'b'`. In doubt it is false."""
    trees = [Parser(sandbox(), condition(text).source, state="variable").parse_expression() for text in conditions]
    outcomes = list(islice(_cases([(tree, True) for tree in trees], {}), _MAX_STEPS))
    return len(outcomes) < _MAX_STEPS and not any(outcomes)


def _cases(claims: list[_Claim], assumed: dict[str, object]) -> Iterator[bool]:
    """For each way to meet the claims, whether it is free of contradiction."""
    while claims:
        node, wanted = claims.pop()
        if isinstance(node, nodes.Not):
            claims.append((node.node, not wanted))
        elif isinstance(node, nodes.And if wanted else nodes.Or):
            claims += [(node.left, wanted), (node.right, wanted)]
        elif isinstance(node, nodes.And | nodes.Or):
            for side in (node.left, node.right):
                yield from _cases([*claims, (side, wanted)], dict(assumed))
            return
        elif any(assumed.setdefault(question, answer) != answer for question, answer in _facts(node, wanted)):
            yield False
            return
    yield True


def _facts(node: nodes.Node, wanted: bool) -> Iterator[tuple[str, object]]:
    if not (isinstance(node, nodes.Compare) and len(node.ops) == 1):
        yield repr(node), wanted
        return
    operator, right = node.ops[0].op, node.ops[0].expr
    operator, wanted = _OPPOSITES.get(operator, operator), wanted != (operator in _OPPOSITES)
    yield f"{node.expr} {operator} {right}", wanted
    # A version can equal both "12" and "12.8".
    if operator == "eq" and wanted and isinstance(right, nodes.Const) and "." not in str(right.value):
        yield f"value of {node.expr}", str(right.value).lower()
