"""The rules by which two sources cannot share a compile, as one would change what the other means."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from buildpy.unity import copies, order, roles
from buildpy.unity.alone import Alone
from buildpy.unity.declaration import Declaration, Kind, called_in, words_in
from buildpy.unity.text import Item, Text

_ASK_THE_OPTIMIZER = ("__builtin_constant_p", "__builtin_object_size", "__builtin_dynamic_object_size")
_ASK_OF_A_TYPE = ("decltype", "requires", "declval", "is_base_of", "is_base_of_v", "is_convertible", "is_convertible_v")
_LIBRARY_CLASSES = re.compile(r"(?m)^ *(?:class|struct) (?:basic_)?(\w+) *(?:$|[:{])").findall  # their definitions
_IS_FLOATING = re.compile(r"(?i)float|double|half|bf16|fp(8|16|32|64)|complex|^__m\d").search
# A compiler may put these in the place of a loop, or of another call.
_is_called_by_compiler = re.compile(
    r"mem(cpy|move|set|cmp|chr)|st[rp](n?cpy|len|chr|n?cmp)|f?put(s|c|char)|fwrite|bcmp|bzero|calloc"
    r"|(sincos|c?exp\d*|ldexp|sqrt|cbrt|sin|cos|tan|log\d*|pow|floor|ceil|trunc|l*round|l*rint|fabs|fmin|fmax|fma)[fl]?"
).fullmatch
# What the standard library looks for beside a user's type, though the user's code does not name it.
_is_sought = re.compile(r"(iter_)?swap|iter_move|r?(begin|end)|size|data|get|make_error_co\w+").fullmatch


def between(first: Alone, second: Alone, *, may_fuse: bool = False) -> str:
    """Why the second source cannot follow the first; or nothing. `may_fuse`: steps of arithmetic may be merged."""
    if first.directs_assembler and second.directs_assembler:
        return f"{first.name} and {second.name} each define or test a name in the assembler"
    if first.dynamic_alignments and second.dynamic_alignments and first.dynamic_alignments != second.dynamic_alignments:
        return f"{first.name} and {second.name} align their dynamic shared memory in different ways"
    reasons = [copies.merged(first, second), order.changed(first, second)]
    may_fuse = may_fuse or first.names_a_cpu or second.names_a_cpu
    for user, other in ((first, second), (second, first)):
        reasons += [_foreign_names(user, other), _inlined_arithmetic(user, other, may_fuse), _reordered(user, other)]
    return next((reason for each in reasons for reason in each), "")


def _reordered(user: Alone, other: Alone) -> Iterator[str]:
    """A compiler makes the variables of templates before or after all others of a compile, in an order of its own.

    That shows only if the code of one of two variables may touch the other.
    """
    for own in (each for each in user.starts if each.is_generic):
        rivals = (each for each in other.starts if own.acts or each.acts)
        if any(not roles.is_common(each, (user, other)) for rival in rivals for each in (own, rival)):
            yield f"{user.name} and {other.name} would start in another order, for a template's static"


def _inlined_arithmetic(user: Alone, other: Alone, may_fuse: bool) -> Iterator[str]:
    """What another source defines may be inlined in a batch.

    Two steps are then rounded once and not twice, or the compiler computes what the math library would.
    """
    may_fold = user.calls_math or other.calls_math or not user.words.isdisjoint(_ASK_THE_OPTIMIZER)
    for item in other.items if may_fold or may_fuse or user.rdc else ():
        each = item.declaration
        if not each.is_definition or item in user.items or "global" in each.attributes:
            continue
        if other.has_its_own(item) and (each.is_function or "static" in each.specifiers):  # a constant may be extern
            continue
        name = next(iter(each.names), "".join(each.member_of[-1:]))
        is_constant = Kind.VARIABLE in each.names.values() and (not each.is_mutable or "[" in each.text)
        is_declared = name in user.by_name or name in user.local_externs
        is_used = name in user.words or name.startswith("operator")
        if (each.is_function or is_constant or each.member_of) and is_declared and is_used:
            may_merge = may_fuse or (user.rdc and each.is_on_device)
            if (may_fold and not each.is_on_device) or (may_merge and (_has_floats(user) or _has_floats(other))):
                yield f"{user.name} would compute otherwise with the '{name}' of {other.name} inlined"


def _has_floats(source: Alone) -> bool:
    return any(map(_IS_FLOATING, source.words))


def _foreign_names(user: Alone, other: Alone) -> Iterator[str]:
    """A declaration that only `other` has must not be one that the code of `user` could find."""
    is_alike = user.library is other.library
    if not is_alike and (brought := other.brought.keys() - user.brought.keys()):
        yield from (f"{user.name} would see std::{name}" for name in sorted(brought & user.called_unqualified))
    # A call's arguments may lead into a library.
    if not is_alike and not user.is_c and (new := other.library.lines - user.library.lines):
        own_functions = {
            name for it in user.used for name, kind in it.declaration.names.items() if kind is Kind.FUNCTION
        }
        declared = called_in("\n".join(new))
        for name in sorted(own_functions & user.called_unqualified & declared):
            yield f"{user.name} would see a library's '{name}'"
        asking = (it.declaration.text for it in user.used if not it.declaration.words.isdisjoint(_ASK_OF_A_TYPE))
        if asked := {name for text in asking for name in re.findall(r"\bstd ?:: ?(\w+)", text)} & user.library.words:
            for name in sorted(asked.intersection(_LIBRARY_CLASSES("\n".join(new)))):
                yield f"{user.name} would see the definition of std::{name}, which it only declares"
    entered = set(user.entered)
    while opened := {name for name, scope in other.opened if name not in entered and entered.issuperset(scope)}:
        entered |= opened
    visible = entered | user.words | user.library.namespaces
    for item in other.items:
        if item in user.items or not visible.issuperset(item.scope):
            continue
        if item.declaration.text.startswith("extern template"):  # the user would call another object's instance
            templates = (it for word in item.declaration.words & user.words for it in user.by_name.get(word, ()))
            if any(each.declaration.is_template for each in templates):
                yield f"{user.name} would see an `extern template` of {os.path.basename(item.file)}"
        for name in item.declaration.names:
            alike = [each for each in user.by_name.get(name, ()) if _are_alike(each, item)]
            if item.declaration.is_definition and any(each.declaration.is_definition for each in alike):
                yield f"{user.name} and {other.name} each define '{name}'"
            elif not any(_is_one_thing(each, item, other) for each in alike) and _may_find(user, name, item, other):
                yield f"{user.name} would see the '{name}' of {os.path.basename(item.file)}"
        for name in _completed_by(item, user):
            yield f"{user.name} would see the definition of '{name}', which it only declares"


def _completed_by(item: Item, user: Alone) -> Iterator[str]:
    """The types and constants that it defines, and that the user has in use with a mere declaration.

    In C++, `delete`, conversions, templates and first values all depend on whether such a definition is known.
    """
    each = item.declaration
    if user.is_c or not each.is_definition or each.is_function or not user.words.issuperset(each.member_of):
        return
    for name in filter(user.words.__contains__, each.names or [each.member]):
        is_declared = any(_are_alike(own, item) for own in user.by_name.get(name, ()))
        if each.names.get(name) is Kind.TYPE:
            yield from [name] if is_declared or (name in user.class_names and "<" not in each.signature) else ()
        elif each.names.get(name) is not Kind.ALIAS and (is_declared or each.member or name in user.local_externs):
            yield from [name] if not each.is_mutable or each.is_reference or f"{name}[" in each.text else ()


def _are_alike(first: Item, second: Item) -> bool:
    return first.scope == second.scope and first.declaration.signature == second.declaration.signature


def _is_one_thing(own: Item, foreign: Item, other: Alone) -> bool:
    """Whether a foreign declaration only repeats or defines what the user has declared itself, and adds nothing."""
    added = foreign.declaration
    if added.defaults - own.declaration.defaults or added.promises - own.declaration.promises:
        return False
    return own in other.items or not (other.has_its_own(own) or other.has_its_own(foreign))


def _may_find(user: Alone, name: str, item: Item, other: Alone) -> bool:
    """By a name that its code has. Or unnamed, by the compiler, by an operand's type or by a library's template."""
    each, kind = item.declaration, item.declaration.names[name]
    is_specialization = each.signature.startswith("template<") or (kind is Kind.TYPE and "<" in each.signature)
    if name in user.words and not is_specialization:
        return name in user.by_name or _may_mean(user, name, item, other)
    if kind is Kind.FUNCTION and item.file == other.source and not any(item.scope) and _is_called_by_compiler(name):
        return True
    if name.startswith("operator") and not name.isidentifier():
        may_be_found = True
    elif is_specialization:
        may_be_found = name in user.words or name in user.library.words
    elif kind is Kind.FUNCTION and not user.is_c and name in user.library.functions:
        is_for_its_type = not user.words.isdisjoint(user.by_name.keys() & words_in(each.signature))
        may_be_found = is_for_its_type or (each.is_template and bool(_is_sought(name)))
    else:
        return False
    return may_be_found and not _needs_a_foreign_class(each, user, other)


def _may_mean(user: Alone, name: str, item: Item, other: Alone) -> bool:
    """For a word that the user declares in no namespace. It is a library's, or a local's or a member's, which wins."""
    if item.file == other.source and name in user.own_words:
        return True
    return name in user.library.words or name in user.called_unqualified or name in user.local_externs


def _needs_a_foreign_class(each: Declaration, user: Alone, other: Alone) -> bool:
    """Whether no code can reach it without a class which the user lacks, and to which nothing converts."""
    if not each.is_function and re.search(r"enable_if|void_t|decltype|conditional", each.signature):
        return False
    for word in each.required_types:
        classes = [it.declaration for it in other.by_name.get(word, ()) if it.declaration.names[word] is Kind.TYPE]
        converts = re.compile(rf"(?<!explicit )(?<!~)\b{word} ?\((?! ?\))|\busing \S+::").search
        if classes and user.lacks(word) and not (each.is_function and any(converts(it.text) for it in classes)):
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
            found[member.source] = f"{item} would be other code in a batch"
        elif seen[item] > member.counts[item] and item.declaration.is_definition:
            found[member.source] = f"{os.path.basename(item.file)} has no include guard"
    for member in members.values():
        if lost := next((item for item in member.items if item not in seen), None):
            found.setdefault(member.source, f"{lost} would be other code in a batch")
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
