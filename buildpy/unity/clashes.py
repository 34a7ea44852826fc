"""The rules by which two sources cannot share a compile, as one would change what the other means."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from buildpy.unity.declaration import Kind, called_in, words_in
from buildpy.unity.text import UNNAMED, Item, Text

_HAS_BASE = re.compile(r"(?!enum)[^{]*(?<!:):(?!:)[^{]*\{").match
_TEMPLATE_IDS = re.compile(r"\b(\w+) ?<(?=([^;{}()]*)>)").findall
_AFTER_AMPERSAND = re.compile(r"(?:[(){,=?:<]|\breturn) ?& ?(?:\w*::)*(\w+)\b(?! ?[\[(])").findall
_VALUES = re.compile(r"\b(\w+) ?(?:<(?:[^;{}()<>]|<[^;{}()<>]*>)*>)? ?(?=[,;)}?>+]|[=!]=|:[^:])").findall
_HAS_LOCAL_TYPE = re.compile(r"\b(?:struct|class|union|enum)\b[^;(){}=]*\{|[(,=] ?\[[^\]]*\] ?[({]").search
_IS_PLAIN_DATA = re.compile(
    r"(?:(?:static|thread_local|inline|unsigned|int|long|char|bool|size_t) )+\w+(?: = \d+)? ?;"
).fullmatch


class Alone:
    """What a source declares and uses in one pass, when it is compiled alone."""

    def __init__(self, source: str, text: Text, *, is_c: bool, rdc: bool) -> None:
        self._rdc = rdc
        self.source, self.name, self.is_c = os.path.normpath(source), os.path.basename(source), is_c
        self.items, self.library_lines = dict.fromkeys(item for item, _ in text.items), text.library_lines
        self.library_files = text.library_files
        self.counts = Counter(item for item, _ in text.items)
        self.by_name: dict[str, list[Item]] = defaultdict(list)
        for item in self.items:
            for name in item.declaration.names:
                self.by_name[name].append(item)
        self.namespaces = {name for item in self.items for name in item.scope}
        self.contexts = {entry for item in self.items for entry in item.context}
        self.used, self.words = self._used()

    def has_its_own(self, item: Item) -> bool:
        """Whether each source that has it has a copy. Without rdc, no device code is shared between sources."""
        return item.is_internal or (not self._rdc and item.declaration.has_device_state)

    def is_variable(self, item: Item) -> bool:
        """Whether it defines one. For `T name(…);` that depends on the source's other declarations."""
        each = item.declaration
        if not each.arguments:
            return each.is_definition and (Kind.VARIABLE in each.names.values() or not (each.names or each.is_function))
        first = re.findall(r"(?:^|,) ?(?::: )?(?:\w+ :: )*(\w+)", each.arguments)
        kinds = [{it.declaration.names[word] for it in self.by_name.get(word, ())} for word in first]
        if not each.is_function:
            return each.is_definition and not (kinds and all(Kind.TYPE in it for it in kinds))
        if each.is_template:
            return False
        if "static" in each.specifiers or UNNAMED in item.scope:  # such a function would have a body somewhere
            return not each.member_of and self._functions_with_bodies.isdisjoint(each.names)
        return any(it == {Kind.VARIABLE} or it == {Kind.FUNCTION} for it in kinds)

    @cached_property
    def _functions_with_bodies(self) -> set[str]:
        declarations = (item.declaration for item in self.items)
        return {name for each in declarations if each.is_function and each.is_definition for name in each.names}

    def _used(self) -> tuple[set[Item], set[str]]:
        """The declarations that its code can reach, going by names alone, and the words in them."""
        leads_to: dict[str, list[Item]] = defaultdict(list)
        todo = []
        for item in self.items:
            each = item.declaration
            is_operator = any(name.startswith("operator") for name in each.names)  # it is used by way of its types
            for name in (*each.names, *each.member_of, *(words_in(each.signature) if is_operator else ())):
                leads_to[name].append(item)
            is_code = each.is_definition and not {Kind.FUNCTION, Kind.VARIABLE}.isdisjoint(each.names.values())
            is_lazy = (
                self.has_its_own(item)
                or each.is_template
                or any("inline" in word or word == "constexpr" for word in each.specifiers)
            )
            todo += [item] if item.file == self.source or (is_code and not is_lazy) else []
        used, words = set(todo), set[str]()
        while todo:
            new = todo.pop().declaration.words - words
            words |= new
            found = {item for word in new for item in leads_to.get(word, ())} - used
            used |= found
            todo += found
        return used, words

    def lacks(self, name: str) -> bool:
        """Whether it has no such class; or only a header's word that there is one, which its own code does not use."""
        own = [item.declaration for item in self.by_name.get(name, ())]
        is_bare = all(each.names[name] is Kind.TYPE and not each.is_definition for each in own)
        return not own or (is_bare and name not in self.own_words)

    @cached_property
    def own_words(self) -> set[str]:
        return set[str]().union(*(item.declaration.words for item in self.items if item.file == self.source))

    @cached_property
    def called(self) -> set[str]:
        return called_in(self._code)

    @cached_property
    def thread_locals(self) -> set[Item]:
        """Those that code may make or destroy."""
        found = (it for it in self.items if "thread_local" in it.declaration.specifiers and self.is_variable(it))
        return set() if self.is_c else {it for it in found if not _IS_PLAIN_DATA(it.declaration.text)}

    @cached_property
    def _code(self) -> str:
        return " ".join(item.declaration.text for item in self.used)

    @cached_property
    def with_address_taken(self) -> set[str]:
        return set(_AFTER_AMPERSAND(self._code))

    @cached_property
    def used_as_values(self) -> set[str]:
        """The names that are neither called nor indexed. For a function or an array, that takes its address."""
        return set(_VALUES(re.sub(r"\bsizeof ?\( ?\w+ ?\)", "", self._code)))

    @cached_property
    def templates_with_statics(self) -> set[str]:
        """Those that its code uses, with the templates that lead to them."""
        templates = [item.declaration for item in self.used if item.declaration.is_template]
        found = new = {name for each in templates if each.has_state for name in each.names}
        while new := {name for each in templates if not new.isdisjoint(each.words) for name in each.names} - found:
            found = found | new
        return found

    @cached_property
    def template_keys(self) -> set[str]:
        """The functions and addresses that its code gives to templates which have statics."""
        if not (templates := self.templates_with_statics):
            return set()
        given = " ".join(arguments for name, arguments in _TEMPLATE_IDS(self._code) if name in templates)
        functions = {
            word for word in words_in(given) for item in self.by_name.get(word, ()) if item.declaration.is_function
        }
        return {*functions, *re.findall(r"& ?(\w+)", given)}

    @cached_property
    def local_externs(self) -> set[str]:
        bodies = " ".join(item.declaration.text.partition("{")[2] for item in self.used)
        return words_in(" ".join(re.findall(r"\bextern\b[^;]*", bodies)))

    @cached_property
    def called_unqualified(self) -> set[str]:
        return _called_unqualified(self.used)

    @cached_property
    def called_in_templates(self) -> set[str]:
        return _called_unqualified(item for item in self.used if item.declaration.is_template)

    @cached_property
    def library_usings(self) -> set[str]:
        """The names that the system's headers bring out of std, as <math.h> does with the overloads of <cmath>."""
        return set(re.findall(r"(?m)^using std::(\w+);", self.library_text))

    @cached_property
    def library_text(self) -> str:
        return "\n".join(self.library_lines)

    @cached_property
    def library_functions(self) -> set[str]:
        return called_in(self.library_text)

    @cached_property
    def library_words(self) -> set[str]:
        return words_in(self.library_text)

    @cached_property
    def header_words(self) -> set[str]:
        return set[str]().union(*(item.declaration.words for item in self.items if item.file != self.source))


def _called_unqualified(items: Iterable[Item]) -> set[str]:
    return called_in(re.sub(r"(?<=[\w>])::", ".", " ".join(item.declaration.text for item in items)))


def between(first: Alone, second: Alone) -> str:
    """Why two sources cannot share a compile; or nothing."""
    if first.thread_locals and second.thread_locals and first.thread_locals != second.thread_locals:
        return f"{first.name} and {second.name} have thread_local objects, which a batch would make all at once"
    reasons = (_shared_state(first, second), _foreign_names(first, second), _foreign_names(second, first))
    return next((reason for each in reasons for reason in each), "")


def _shared_state(first: Alone, second: Alone) -> Iterator[str]:
    """Alone, each source has its own copy of a header's static variable. A batch would have one."""
    for item in first.items:
        if first.has_its_own(item) and item in second.items:
            each = item.declaration
            classes = (other.declaration for name in each.object_types for other in first.by_name.get(name, ()))
            runs = each.calls_at_start or any(
                other.is_definition and ("(" in other.text or "mutable" in other.words) for other in classes
            )
            runs |= each.is_function and first.is_variable(item)  # its type and its value are not known
            if runs or (item in first.used and item in second.used and _differs_by_source(item, first, second)):
                yield f"{first.name} and {second.name} each have their own {_named(item)}"


def _differs_by_source(item: Item, first: Alone, second: Alone) -> bool:
    """Whether two copies of a declaration can come to differ, so that one cannot stand for both."""
    each = item.declaration
    types = (other.declaration for name in each.type_words for other in first.by_name.get(name, ()))
    if each.has_state or each.has_device_state or any("mutable" in it.words for it in types):
        return True
    # A template that is given such a type, function or variable has its own statics in each source.
    is_key = all(not source.template_keys.isdisjoint(each.names) for source in (first, second))
    if each.is_function and not first.templates_with_statics.isdisjoint(each.words):
        is_key |= bool(_HAS_LOCAL_TYPE(each.text.partition("{")[2]))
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
    if brought := other.library_usings - user.library_usings:
        yield from (f"{user.name} would see std::{name}" for name in sorted(brought & user.called_unqualified))
    if not user.is_c and (new := other.library_lines - user.library_lines):  # a call's arguments may lead there
        own_functions = {
            name for it in user.used for name, kind in it.declaration.names.items() if kind is Kind.FUNCTION
        }
        declared = called_in("\n".join(new))
        for name in sorted(own_functions & user.called_unqualified & declared):
            yield f"{user.name} would see a library's '{name}'"
    for item in other.items:
        if item in user.items or not all(
            not name or name in user.namespaces or name in user.words for name in item.scope
        ):
            continue
        for name, kind in item.declaration.names.items():
            own = user.by_name.get(name, [])
            alike = [each for each in own if _are_alike(each, item)]
            if item.declaration.is_definition and any(each.declaration.is_definition for each in alike):
                yield f"{user.name} and {other.name} each define '{name}'"
            elif alike and kind is Kind.TYPE and name in user.words and _HAS_BASE(item.declaration.text):
                yield f"{user.name} would see the bases of '{name}', which it only declares"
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
    is_operator = name.startswith("operator") and not name.isidentifier()
    if name not in user.words and not is_operator:
        return False
    types = words_in(item.declaration.signature) if kind is not Kind.ALIAS else set()
    for word in types:  # an overload or specialization for a class that the user lacks
        if any(each.declaration.names[word] is Kind.TYPE for each in other.by_name.get(word, ())) and user.lacks(word):
            return False
    if is_operator:  # its operands need not be named
        return True
    # However a word is used, it may find what another source declares. A header's names are too many for that rule.
    if user.by_name.get(name) or (item.file == other.source and name in user.own_words):
        return True
    # Otherwise the user's word is a library's, or a local's or a member's, or it compiles only by luck.
    if kind is Kind.FUNCTION:
        is_open = name in user.called_in_templates  # found by its arguments, wherever it is declared
        return is_open or name in user.library_functions or (name in user.called and name not in user.header_words)
    if name in user.local_externs:
        return True
    if re.fullmatch(r"using [^=]*", item.declaration.text) and name in user.called_unqualified:
        return True
    is_specialization = item.declaration.signature.startswith("template<")
    return (any(item.scope) or is_specialization) and name in user.library_words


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
        elif not member.library_lines <= batch.library_lines or any(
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
