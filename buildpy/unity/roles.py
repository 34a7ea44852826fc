"""Finds what a source's object means to a link, besides the symbols that others use.

Configure guesses from the source's own text. The check of a batch has the preprocessed text, and corrects the guess.
"""

import re
from collections.abc import Sequence

from buildpy.builddir.batches import Role
from buildpy.unity import text
from buildpy.unity.clashes import Alone
from buildpy.unity.declaration import Declaration, Kind, words_in
from buildpy.unity.text import Item

_ATTRIBUTES = re.compile(r"__attribute(?:__)?\s*\(\s*\(((?:[^()]|\([^()]*\))*)|\[\[(.*?)\]\]").findall
_ALWAYS_RUN = {"constructor", "destructor"}
# A library's types that are known to be plain data: vectors, and those that are named as C names them.
_is_plain = re.compile(r"u?(char|short|int|long|longlong|float|double)\d|dim3|_*half\d?|\w+_t").fullmatch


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
    if source.is_variable(item) and (each.is_function or _is_computed(each, source)):
        return True
    if Kind.TYPE not in each.names.values() or not re.search(r"\b(static inline|inline static)\b", each.text):
        return False
    members = (it for it in text.members_of(each) if {"static", "inline"} <= it.specifiers and not it.is_function)
    return any(_is_computed(it, source) for it in members)


def _is_computed(variable: Declaration, source: Alone) -> bool:
    """Whether its first value comes from a call, a constructor or another variable that can change."""
    read = words_in(re.sub(r"&\s*[\w:]+", "", variable.value))
    found = [(word, item.declaration) for word in read for item in source.by_name.get(word, ())]
    if variable.calls_at_start or any(_can_change(each, word) for word, each in found if each is not variable):
        return True
    types = variable.object_types | {word for word, each in found if each.names[word] is Kind.TYPE}
    return _may_construct(types, source)


def _can_change(each: Declaration, name: str) -> bool:
    return each.names[name] is Kind.VARIABLE and (each.is_mutable or each.calls_at_start or not each.is_definition)


def _may_construct(types: set[str], source: Alone) -> bool:
    """Whether one of some types, or a type in it, may have a constructor. Any that a library declares may."""
    if any(not (name in source.by_name or name in source.namespaces or _is_plain(name)) for name in types):
        return True
    seen, todo = set(types), list(types)
    while todo:
        for item in source.by_name.get(name := todo.pop(), ()):
            each = item.declaration
            if each.names[name] in (Kind.TYPE, Kind.ALIAS) and "enum" not in each.words:
                if "(" in each.text or "::" in each.text:
                    return True
                todo += each.words - seen
                seen |= each.words
    return False
