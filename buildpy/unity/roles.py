"""Finds what a source's object means to a link, besides the symbols that others use.

Configure guesses from the source's own text. The check of a batch has the preprocessed text, and corrects the guess.
"""

import re
from collections.abc import Sequence

from buildpy.builddir.batches import Role
from buildpy.unity import text
from buildpy.unity.alone import Alone
from buildpy.unity.declaration import Kind
from buildpy.unity.text import Item

_ATTRIBUTES = re.compile(r"__attribute(?:__)?\s*\(\s*\(((?:[^()]|\([^()]*\))*)|\[\[(.*?)\]\]").findall
_ALWAYS_RUN = {"constructor", "destructor"}


def guess(code: str, *, is_c: bool) -> Role:
    if text.depends_on_the_link(code):
        return Role.SORTED_BY_LINKER
    if text.runs_at_start(code, is_c=is_c):
        return Role.RUNS_AT_START
    return Role.HAS_MAIN if re.search(r"\bint\s+main\s*\(", code) else Role.PLAIN


def in_batch(source: Alone, members: Sequence[Alone]) -> Role:
    """What the program has once, and every member has too, runs alike whichever of them the link takes first."""
    found = Role.PLAIN
    for item in source.items:
        each = item.declaration
        if _is_sorted_by_linker(item, source):
            return Role.SORTED_BY_LINKER
        if each.is_template and item not in source.used:
            continue
        if not source.is_c and _runs_at_start(item, source):
            if each.is_template or item.is_internal or not all(item in other.items for other in members):
                found = Role.RUNS_AT_START
        elif each.is_definition and each.names.get("main") is Kind.FUNCTION and not item.scope:
            found = max(found, Role.HAS_MAIN)
    return found


def _is_sorted_by_linker(item: Item, source: Alone) -> bool:
    code = item.declaration.text
    if any(entry.startswith("#pragmaweak") for entry in item.context) or ".init_array" in code:
        return True
    if not any(word in code for word in text.AT_LINK):
        return False
    found = {word.strip("_") for word in re.findall(r"\w+", " ".join(map("".join, _ATTRIBUTES(code))))} & text.AT_LINK
    return bool(found & _ALWAYS_RUN or (found and (item in source.used or source.is_variable(item))))


def _runs_at_start(item: Item, source: Alone) -> bool:
    each = item.declaration
    if source.is_variable(item) and (each.is_function or source.is_computed(each)):
        return True
    if Kind.TYPE not in each.names.values() or not re.search(r"\b(static inline|inline static)\b", each.text):
        return False
    members = (it for it in text.members_of(each) if {"static", "inline"} <= it.specifiers and not it.is_function)
    return any(map(source.is_computed, members))
