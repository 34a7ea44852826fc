"""Finds what a source's object means to a link, besides the symbols that others use.

Configure guesses from the source's own text. The check of a batch has the preprocessed text, and corrects the guess.
"""

import re
from collections.abc import Sequence

from buildpy.builddir.batches import Role
from buildpy.unity import text
from buildpy.unity.alone import Alone, Start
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
    """What the members have in common runs alike whichever of them the link takes first."""
    if any(_is_sorted_by_linker(item, source) for item in source.items):
        return Role.SORTED_BY_LINKER
    if any(each.acts and not is_common(each, members) for each in source.starts):
        return Role.RUNS_AT_START
    mains = (item.declaration for item in source.by_name.get("main", ()) if not item.scope)
    return Role.HAS_MAIN if any(it.is_definition and it.names["main"] is Kind.FUNCTION for it in mains) else Role.PLAIN


def is_common(start: Start, members: Sequence[Alone]) -> bool:
    """Whether the program has it once, and so has every member. Their own code may give a template more instances."""
    return not start.item.is_internal and all(
        start in each.starts and not (start.is_generic and start.item in each.used) for each in members
    )


def _is_sorted_by_linker(item: Item, source: Alone) -> bool:
    code = item.declaration.text
    if any(entry.startswith("#pragmaweak") for entry in item.context) or ".init_array" in code:
        return True
    if not any(word in code for word in text.AT_LINK):
        return False
    found = {word.strip("_") for word in re.findall(r"\w+", " ".join(map("".join, _ATTRIBUTES(code))))} & text.AT_LINK
    return bool(found & _ALWAYS_RUN or (found and (item in source.used or source.is_variable(item))))
