"""The rules by which two sources cannot share a compile, as one would change what the other means."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from buildpy.unity.alone import Alone, values_in
from buildpy.unity.declaration import Declaration, Kind, called_in, words_in
from buildpy.unity.text import UNNAMED, Item, Text, members_of

_HAS_BASE = re.compile(r"(?!enum)[^{]*(?<!:):(?!:)[^{]*\{").match
_IS_UNNAMED_ENUM = re.compile(r"enum ?[:{]").match
_HAS_LOCAL_TYPE = re.compile(r"\b(?:struct|class|union|enum)\b[^;(){}=]*\{|[(,=] ?\[[^\]]*\] ?[({]").search
_IS_FLOATING = re.compile(r"(?i)float|double|half|bf16|fp(8|16|32|64)|complex|^__m\d").search
_CALLED_BY_COMPILER = {
    "sincos",
    "sincosf",
    "exp10",
    "memcpy",
    "memmove",
    "memset",
    "calloc",
    "puts",
    "putchar",
    "fwrite",
}
# What the standard library looks for beside a user's type, though the user's code does not name it.
_SOUGHT_BY_LIBRARY = {"swap", "iter_swap", "iter_move", "begin", "end", "get", "make_error_code"}


def between(first: Alone, second: Alone, *, may_fuse: bool = False) -> str:
    """Why two sources cannot share a compile; or nothing. `may_fuse`: the compiler may merge steps of arithmetic."""
    if first.thread_locals and second.thread_locals and first.thread_locals != second.thread_locals:
        return f"{first.name} and {second.name} have thread_local objects, which a batch would make all at once"
    reasons = [_shared_state(first, second), _template_kernels(first, second)]
    may_fuse = may_fuse or first.names_a_cpu or second.names_a_cpu
    for user, other in ((first, second), (second, first)):
        reasons += [_foreign_names(user, other), _inlined_arithmetic(user, other, may_fuse)]
    return next((reason for each in reasons for reason in each), "")


def _shared_state(first: Alone, second: Alone) -> Iterator[str]:
    """Alone, each source has its own copy of a header's static variable. A batch would have one."""
    for item in first.items:
        is_keyed = _IS_UNNAMED_ENUM(item.declaration.text) and item in first.used and item in second.used
        if is_keyed and first.given_to_statics & second.given_to_statics & item.declaration.names.keys():
            yield f"{first.name} and {second.name} each have their own type of {_named(item)}"
        if first.has_its_own(item) and item in second.items:
            each = item.declaration
            is_used = item in first.used and item in second.used
            runs = (is_used or not each.is_template) and first.is_computed(each)
            runs |= each.is_function and first.is_variable(item)  # its type and its value are not known
            if runs or (is_used and _differs_by_source(item, first, second)):
                yield f"{first.name} and {second.name} each have their own {_named(item)}"


def _template_kernels(first: Alone, second: Alone) -> Iterator[str]:
    """Without rdc, each source may have its own copy of a template kernel, which its own code may set up."""
    shared = () if first.rdc else (item.declaration for item in first.used & second.used)
    if kernels := {name for each in shared if each.is_template and "global" in each.attributes for name in each.names}:
        naming = (it for it in first.used | second.used if not kernels.isdisjoint(it.declaration.words))
        code = " ".join(
            it.declaration.text
            for it in naming
            if it.is_internal or not _both_have(it, first, second) or _lets_callers_set_up(it.declaration, kernels)
        )
        for name in sorted(kernels & values_in(code)):
            yield f"{first.name} and {second.name} each have their own '{name}', and may set it up"


def _lets_callers_set_up(each: Declaration, kernels: set[str]) -> bool:
    """Whether a header's function returns a kernel, or sets one up with a value that it is given."""
    returned = " ".join(re.findall(r"\breturn\b[^;(]*(?:\([^;()]*\) ?&? ?\w[^;(]*)?;", each.text))
    for function in (each,) if each.is_function else members_of(each):
        head, _, body = function.text.partition("{")
        values = words_in(" ".join(re.findall(r"FuncSet\w+ ?\([^;]*,([^;,]*);", body)))
        if not values.isdisjoint(re.findall(r"(\w+) ?(?:[,)]|= ?\w)", head.partition("(")[2])):
            return True
    return not kernels.isdisjoint(values_in(returned))


def _both_have(item: Item, first: Alone, second: Alone) -> bool:
    return item in first.items and item in second.items


def _inlined_arithmetic(user: Alone, other: Alone, may_fuse: bool) -> Iterator[str]:
    """Another source's function or constant may be inlined in a batch.

    Two steps are then rounded once and not twice, or the compiler computes what the math library would.
    """
    for item in other.items:
        each = item.declaration
        if not each.is_definition or item in user.items or "global" in each.attributes:
            continue
        if other.has_its_own(item) and (each.is_function or "static" in each.specifiers):  # a constant may be extern
            continue
        name = next(iter(each.names), "".join(each.member_of[-1:]))
        is_constant = Kind.VARIABLE in each.names.values() and not each.is_mutable
        is_constant &= name in user.by_name or name in user.local_externs
        is_operator = name.startswith("operator")
        if ((each.is_function and may_fuse) or is_constant) and (name in user.words or is_operator):
            types = (each, *other.types_behind(each.words))
            if any(_IS_FLOATING(word) for it in types for word in it.words):
                yield f"{user.name} would round otherwise with the '{name}' of {other.name} inlined"


def _differs_by_source(item: Item, first: Alone, second: Alone) -> bool:
    """Whether two copies of a declaration can come to differ, so that one cannot stand for both."""
    each = item.declaration
    types = first.types_behind(each.type_words)
    if each.has_state or each.has_device_state or any("mutable" in it.words for it in types):
        return True
    # A template that is given such a type, function or variable has its own statics in each source.
    is_key = all(not source.template_keys.isdisjoint(each.names) for source in (first, second))
    if each.is_function and not first.templates_with_statics.isdisjoint(each.words):
        is_key |= bool(_HAS_LOCAL_TYPE(each.text.partition("{")[2]))
    elif Kind.VARIABLE in each.names.values() and first.templates_with_statics and second.templates_with_statics:
        is_key |= bool(_HAS_LOCAL_TYPE(each.text))
    return is_key or (UNNAMED in item.scope and Kind.TYPE in each.names.values()) or _is_told_apart(item, first, second)


def _is_told_apart(item: Item, *sources: Alone) -> bool:
    """Whether the address of a copy may serve as its name. The runtime keeps a kernel's attributes by it."""
    each = item.declaration
    if "global" in each.attributes:
        return any(not source.used_as_values.isdisjoint(each.names) for source in sources)
    if each.is_on_device or not each.is_definition:
        return False
    decays = each.is_function or "[" in each.text.partition("=")[0]
    return all(
        not (source.used_as_values if decays else source.with_address_taken).isdisjoint(each.names)
        for source in sources
    )


def _foreign_names(user: Alone, other: Alone) -> Iterator[str]:
    """A declaration that only `other` has must not be one that the code of `user` could find."""
    is_alike = user.library is other.library
    if not is_alike and (brought := other.library.usings - user.library.usings):
        yield from (f"{user.name} would see std::{name}" for name in sorted(brought & user.called_unqualified))
    # A call's arguments may lead into a library.
    if not is_alike and not user.is_c and (new := other.library.lines - user.library.lines):
        own_functions = {
            name for it in user.used for name, kind in it.declaration.names.items() if kind is Kind.FUNCTION
        }
        declared = called_in("\n".join(new))
        for name in sorted(own_functions & user.called_unqualified & declared):
            yield f"{user.name} would see a library's '{name}'"
    entered = set(user.entered)
    while opened := {name for name, scope in other.opened if name not in entered and entered.issuperset(scope)}:
        entered |= opened
    visible = entered | user.words
    for item in other.items:
        if item in user.items or not visible.issuperset(item.scope):
            continue
        for name, kind in item.declaration.names.items():
            own = user.by_name.get(name, [])
            alike = [each for each in own if _are_alike(each, item)]
            is_defined = item.declaration.is_definition
            if is_defined and any(each.declaration.is_definition for each in alike):
                yield f"{user.name} and {other.name} each define '{name}'"
            elif alike and kind is Kind.TYPE and name in user.words and _HAS_BASE(item.declaration.text):
                yield f"{user.name} would see the bases of '{name}', which it only declares"
            elif alike and kind is Kind.TYPE and user.asks_if_complete and name in user.words and is_defined:
                yield f"{user.name} would see that '{name}' is complete, which it only declares"
            elif not any(_is_one_thing(each, item, other) for each in alike) and _may_find(
                user, name, kind, item, other
            ):
                yield f"{user.name} would see the '{name}' of {os.path.basename(item.file)}"


def _are_alike(first: Item, second: Item) -> bool:
    return first.scope == second.scope and first.declaration.signature == second.declaration.signature


def _is_one_thing(own: Item, foreign: Item, other: Alone) -> bool:
    """Whether a foreign declaration only repeats or defines what the user has declared itself."""
    return own in other.items or not (other.has_its_own(own) or other.has_its_own(foreign))


def _may_find(user: Alone, name: str, kind: Kind, item: Item, other: Alone) -> bool:
    if name in _CALLED_BY_COMPILER and kind is Kind.FUNCTION and item.file == other.source and not any(item.scope):
        return True
    is_operator = name.startswith("operator") and not name.isidentifier()
    is_specialization = item.declaration.signature.startswith("template<")
    is_sought = (name in _SOUGHT_BY_LIBRARY and kind is Kind.FUNCTION) or (
        is_specialization and "std" in (*item.scope, *item.declaration.member_of)
    )
    if name not in user.words and not is_operator and not is_sought:
        return False
    types = words_in(item.declaration.signature) if kind is not Kind.ALIAS else set()
    if _needs_a_foreign_class(item, types, user, other):
        return False
    if is_operator:  # its operands need not be named
        return True
    if is_sought and not user.is_c and user.by_name.keys() & user.words & types and name in user.library.words:
        return True
    if name not in user.words:
        return False
    # However a word is used, it may find what another source declares. A header's names are too many for that rule.
    if user.by_name.get(name) or (item.file == other.source and name in user.own_words):
        return True
    # Otherwise the user's word is a library's, or a local's or a member's, or it compiles only by luck.
    if kind is Kind.FUNCTION:
        is_open = name in user.called_in_templates  # found by its arguments, wherever it is declared
        return is_open or name in user.library.functions or (name in user.called and name not in user.header_words)
    if name in user.local_externs:
        return True
    if re.fullmatch(r"using [^=]*", item.declaration.text) and name in user.called_unqualified:
        return True
    return (any(item.scope) or is_specialization) and name in user.library.words


def _needs_a_foreign_class(item: Item, types: set[str], user: Alone, other: Alone) -> bool:
    """Whether it is an overload or a specialization that no code can reach without a class which the user lacks."""
    for word in types:
        classes = [each for each in other.by_name.get(word, ()) if each.declaration.names[word] is Kind.TYPE]
        if classes and user.lacks(word):
            head = re.sub(r"\boperator[^(]*", "", item.declaration.text.partition("{")[0])
            is_optional = re.search(rf"\b{word}\b[^,(){{}}]*=", head)
            # Headers have too many constructors for this rule.
            own = " ".join(each.declaration.text for each in classes if each.file == other.source)
            if not is_optional and not re.search(rf"(?<!explicit )(?<!~)\b{word} ?\((?! ?\))", own):
                return True
    return False


def changed_by(batch: Text, members: Mapping[str, Alone]) -> dict[str, str]:
    """The sources whose text in a batch is not their text alone, as by another's macro or pragma, each with why."""
    found, seen, names = {}, Counter[Item](), _names_in_namespaces(batch)
    for whole, source in batch.items:
        member = members.get(source) or next(iter(members.values()))
        item = whole if whole in member.items else _without_idle_directives(whole, member, names)
        seen[item] += 1
        if item not in member.items:
            found[member.source] = f"{_named(item)} would be other code in a batch"
        elif seen[item] > member.counts[item] and item.declaration.is_definition:
            found[member.source] = f"{os.path.basename(item.file)} has no include guard"
    for member in members.values():
        if lost := next((item for item in member.items if item not in seen), None):
            found.setdefault(member.source, f"{_named(lost)} would be other code in a batch")
        elif not member.library.lines <= batch.library_lines or any(
            lines != batch.library_files.get(path, set()) for path, lines in member.library_files.items()
        ):
            found.setdefault(member.source, f"the system's headers would give {member.name} other code in a batch")
    return found


def _names_in_namespaces(batch: Text) -> dict[str, set[str]]:
    """What a using-directive for each of the project's namespaces brings. None is listed that may bring more."""
    names, open_ended = defaultdict[str, set[str]](set), set(batch.lending)
    for item, _ in batch.items:
        for at, namespace in enumerate(item.scope):
            names[namespace].update(item.scope[at + 1 :], item.declaration.names)
    open_ended.update(re.findall(r"namespace\s+(\w+)", "\n".join(batch.library_lines)))
    return {
        namespace: brought
        for namespace, brought in names.items()
        if namespace not in open_ended and not any(name.startswith("operator") for name in brought)
    }


def _without_idle_directives(item: Item, member: Alone, names: Mapping[str, set[str]]) -> Item:
    """Leave out the directives of other sources that bring no name which the item uses."""

    def is_idle(entry: str) -> bool:
        found = re.fullmatch(r"using namespace (?:.*::)? ?(\w+) ?;", entry)
        brought = names.get(found[1]) if found else None
        return entry not in member.contexts and brought is not None and brought.isdisjoint(item.declaration.words)

    return item._replace(context=tuple(entry for entry in item.context if not is_idle(entry)))


def _named(item: Item) -> str:
    name = next(iter(item.declaration.names), item.declaration.text[:40])
    return f"'{name}' of {os.path.basename(item.file)}"
