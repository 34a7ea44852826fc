"""Tells from the recipes' text whether they use the built-in torch.

That must be known early: it decides whether torch's variables choose the archs, which come before deps.
"""

import re
from collections.abc import Iterator

from buildpy.externals.bindings import TORCH
from buildpy.recipe.document import Map, Node, Seq, Text


class TorchUse:
    def __init__(self) -> None:
        self._is_listed = self._is_hidden = False
        self._spellings = {f"'{TORCH}'", f'"{TORCH}"'}  # in an expression, where a var may stand for it too

    def __bool__(self) -> bool:
        return self._is_listed and not self._is_hidden

    def note(self, text: bytes, recipe: Map) -> None:
        if not any(word.strip("'\"").encode() in text for word in self._spellings):
            return
        for name, value in _section(recipe, "vars").items():
            if any(map(self._names_it, _texts(value))):
                self._spellings.add(name)
        self._is_listed |= any(map(self._names_it, _texts(recipe, ("deps", "optional_deps"))))
        own_names = [*_texts(recipe, ("groups",)), *(name.split(".")[0] for name in _section(recipe, "targets"))]
        self._is_hidden |= TORCH in own_names

    def _names_it(self, text: str) -> bool:
        return text == TORCH or ("${{" in text and not self._spellings.isdisjoint(re.findall(r"""['"\w]+""", text)))


def _section(recipe: Map, name: str) -> Map:
    return next((node for key, node in recipe.items() if key == name and isinstance(node, Map)), Map())


def _texts(top: Node, keys: tuple[str, ...] = ()) -> Iterator[Text]:
    """All the values in a node, or those that stand somewhere below one of `keys`."""
    todo, seen = [(top, not keys)], set[tuple[int, bool]]()  # YAML's aliases may repeat a node very often
    while todo:
        node, is_below = todo.pop()
        if isinstance(node, Text):
            if is_below:
                yield node
        elif (id(node), is_below) not in seen:
            seen.add((id(node), is_below))
            if isinstance(node, Seq):
                todo += [(item, is_below) for item in node]
            else:
                todo += [(item, is_below or key in keys) for key, item in node.items()]
