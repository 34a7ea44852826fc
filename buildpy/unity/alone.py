"""What one source declares and uses when it is compiled alone."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, reduce
from typing import NamedTuple

from buildpy.unity.declaration import Declaration, Kind, called_in, words_in
from buildpy.unity.text import UNNAMED, Item, Text, inline_statics

_TEMPLATE_IDS = re.compile(r"\b(\w+) ?<(?=([^;{}()]*)>)").findall
_ANGLES = reduce(lambda inner, _: rf"<(?!<)(?:[^;{{}}()<>]|\([^;{{}}()]*\)|{inner})*>", range(8), "<>")  # nested
_VALUES = re.compile(rf"(?<![\w.])(?<!->)([A-Za-z_]\w*)\b(?! ?(?:{_ANGLES})? ?(?:[(\[]|<<<))").findall
_ADDRESSES = re.compile(r"(?:[(){,=?:<]|\breturn) ?& ?(?:\w*::)*(\w+)\b(?! ?\()").findall
_IS_GENERIC = re.compile(r"[(,] ?(?:const )?auto\b|\] ?<").search
_STATEMENTS = re.compile(r"[^;{}]+").findall
_ALIGNMENTS = re.compile(r"(?:aligned|alignas|__align__) ?\(([^\[]*?)\)").findall
_PASS_ADDRESSES = {"addressof", "ref", "cref"}
# The math library's functions that a compiler may compute itself, and round otherwise. The others are exact.
_is_inexact = re.compile(
    r"(?:__builtin_)?c?(?:a?(?:sin|cos|tan)h?|atan2|sincos|exp(?:2|10|m1)?|log(?:2|10|1p)?|pow|cbrt|hypot|erfc?|[lt]gamma|[jy][01n])[fl]?"
    r"|fe[a-z]+(?:round|except|env)|_mm_setcsr|_MM_SET_\w+"  # and those that set or show the state of the arithmetic
).fullmatch
_CALLS = re.compile(r"\b(\w+) ?(?:<[^;{}()]*>)? ?\((?=([^;{}()]*\)))").findall
_CLASS_NAMES = re.compile(r"\b(?:struct|class|union) (?:__attribute__ ?\(\(.*?\)\) ?|\[\[.*?\]\] ?)*(\w+)").findall
_MAY_RUN_OR_CHANGE = re.compile(r"\(|::|\bstatic (?!const)").search  # in the text of a class or an alias
_IS_PLAIN_DATA = re.compile(
    r"(?:(?:static|thread_local|inline|unsigned|int|long|char|bool|size_t) )+\w+(?: = \d+)? ?;"
).fullmatch
# A library's types that are known to be plain data: vectors, and those that are named as C names them.
_is_plain = re.compile(r"u?(char|short|int|long|longlong|float|double)\d|dim3|_*half\d?|\w+_t").fullmatch


class Library:
    """The lines that a source has of the language's and the toolkit's headers."""

    def __init__(self, lines: frozenset[str]) -> None:
        self.lines = lines

    @cached_property
    def functions(self) -> set[str]:
        return called_in("\n".join(self.lines))

    @cached_property
    def words(self) -> set[str]:
        return words_in("\n".join(self.lines))

    @cached_property
    def namespaces(self) -> set[str]:
        return set(re.findall(r"\bnamespace (\w+)", "\n".join(self.lines)))


_library = cache(Library)  # most neighbours have the same


class Start(NamedTuple):
    """A variable that code makes before main, or destroys after it."""

    item: Item  # it, or its class
    acts: bool  # that code may read or change something else
    is_generic: bool  # it belongs to a template, so the compiler chooses its turn within the whole compile
    is_inline: bool


class Alone:
    """What a source declares and uses in one pass, when it is compiled alone."""

    def __init__(self, source: str, text: Text, *, is_c: bool, rdc: bool) -> None:
        self.rdc = rdc
        self.source, self.name, self.is_c = os.path.normpath(source), os.path.basename(source), is_c
        self.items: dict[Item, int] = {}  # each with its first place
        for place, (item, _) in enumerate(text.items):
            self.items.setdefault(item, place)
        self.brought = text.brought
        self.library = _library(frozenset(text.library_lines))
        self.library_files, self.opened = text.library_files, text.opened
        self.counts = Counter(item for item, _ in text.items)
        self.by_name: dict[str, list[Item]] = defaultdict(list)
        for item in self.items:
            for name in item.declaration.names:
                self.by_name[name].append(item)
        self.namespaces = {name for item in self.items for name in item.scope}
        self.contexts = {entry for item in self.items for entry in item.context}
        self.used, self.words = self._reach(filter(self._is_compiled, self.items))

    def has_its_own(self, item: Item) -> bool:
        """Whether each source that has it has a copy. Without rdc, no device code is shared between sources."""
        return item.is_internal or (not self.rdc and item.declaration.has_device_state)

    def is_variable(self, item: Item) -> bool:
        """Whether it defines one. For `T name(…);` that depends on the source's other declarations."""
        each = item.declaration
        if not each.arguments:
            return each.is_definition and (Kind.VARIABLE in each.names.values() or not (each.names or each.is_function))
        first = re.findall(r"(?:^|,) ?(?::: )?(?:\w+ :: )*(\w+)", each.arguments)
        kinds = [{it.declaration.names[word] for it in self.by_name.get(word, ())} for word in first]
        if each.is_generic and each.member_of:  # a member function cannot be declared again without its body
            return True
        if each.is_template and (each.is_function or not words_in(each.text.partition(">")[0]).isdisjoint(first)):
            return False
        if not each.is_function:
            return each.is_definition and not (kinds and all(Kind.TYPE in it for it in kinds))
        if "static" in each.specifiers or UNNAMED in item.scope:  # such a function would have a body somewhere
            return not each.member_of and self._functions_with_bodies.isdisjoint(each.names)
        return any(it == {Kind.VARIABLE} or it == {Kind.FUNCTION} for it in kinds)

    def is_computed(self, variable: Declaration) -> bool:
        """Whether its first value comes from a call, a constructor or another variable that can change."""
        read = words_in(re.sub(r"&\s*[\w:]+", "", variable.value))
        found = [(word, item.declaration) for word in read for item in self.by_name.get(word, ())]
        if variable.calls_at_start or any(_can_change(each, word) for word, each in found if each is not variable):
            return True
        types = variable.object_types | {word for word, each in found if each.names[word] is Kind.TYPE}
        if any(not (name in self.by_name or name in self.namespaces or _is_plain(name)) for name in types):
            return True  # any type that a library declares may have a constructor
        return any(_MAY_RUN_OR_CHANGE(each.text) for each in self.types_behind(types))

    def types_behind(self, words: set[str]) -> Iterator[Declaration]:
        """The classes and aliases that some words name, with those of their bases and members."""
        seen, todo = set(words), list(words)
        while todo:
            for item in self.by_name.get(name := todo.pop(), ()):
                each = item.declaration
                if each.names[name] in (Kind.TYPE, Kind.ALIAS) and "enum" not in each.words:
                    yield each
                    todo += each.words - seen
                    seen |= each.words

    @cached_property
    def _functions_with_bodies(self) -> set[str]:
        declarations = (item.declaration for item in self.items)
        return {name for each in declarations if each.is_function and each.is_definition for name in each.names}

    @cached_property
    def starts(self) -> set[Start]:
        found = set() if self.is_c else {each for item in self.items for each in self._starts_of(item)}
        if all(each.item in self.used for each in found if each.is_generic):
            return found
        # An inline function instantiates what it uses, even if nothing calls it.
        plain = (it for it in self.items if not it.declaration.is_generic and _instantiates(it.declaration))
        reached, _ = self._reach((*self.used, *plain))
        return {each for each in found if not each.is_generic or each.item in reached}

    def _starts_of(self, item: Item) -> Iterator[Start]:
        whole = item.declaration
        is_own = self.is_variable(item) and not self._has_its_value_in_a_class(whole)
        for each, is_generic in [(whole, whole.is_generic)] * is_own + inline_statics(whole):
            if (acts := each.is_function or self.is_computed(each)) or each.is_built:
                yield Start(item, acts, is_generic, "inline" in each.specifiers)

    def _has_its_value_in_a_class(self, each: Declaration) -> bool:
        """As `const size_type list::npos;` has, which only gives a constant its storage."""
        classes = (it.declaration.text for name in each.member_of for it in self.by_name.get(name, ()))
        is_bare = not (each.value or each.is_mutable or each.is_function)
        return is_bare and any(re.search(rf"\bstatic [^;(){{}}]*\b{re.escape(each.member)} ?=", it) for it in classes)

    def _is_compiled(self, item: Item) -> bool:
        """Whether it counts though nothing uses it."""
        each = item.declaration
        is_code = each.is_definition and not {Kind.FUNCTION, Kind.VARIABLE}.isdisjoint(each.names.values())
        is_lazy = (
            self.has_its_own(item)
            or each.is_template
            or any("inline" in word or word == "constexpr" for word in each.specifiers)
        )
        return item.file == self.source or (is_code and not is_lazy)

    def _reach(self, roots: Iterable[Item]) -> tuple[set[Item], set[str]]:
        """The declarations that some others can reach, going by names alone, and the words in them."""
        leads_to: dict[str, list[Item]] = defaultdict(list)
        for item in self.items:
            each = item.declaration
            is_operator = any(name.startswith("operator") for name in each.names)  # it is used by way of its types
            for name in (*each.names, *each.member_of, *(words_in(each.signature) if is_operator else ())):
                leads_to[name].append(item)
        todo = list(roots)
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
    def calls_math(self) -> bool:
        """Whether its host code calls a function whose result may depend on who computes it."""
        on_host = (item.declaration for item in self.used if not item.declaration.is_only_on_device)
        return any(_is_inexact(name) for each in on_host for name in each.words)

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
        """Also by a function that is given it by reference, or by one to which that passes it on."""
        functions = [item.declaration for item in self.used]
        references = {each: set(re.findall(r"& ?(\w+) ?[,)=]", each.text)) for each in functions}
        takers, takes = set[str](), set(_ADDRESSES(self._code))
        direct = (each for each in functions if references[each].intersection(_ADDRESSES(each.text)))
        new = _PASS_ADDRESSES | _names_of(direct)
        while new:
            takers |= new
            takes |= words_in(" ".join(given for name, given in _CALLS(self._code) if name in new))
            new = _names_of(each for each in functions if references[each] & takes and each.words & takers) - takers
        bound = re.findall(r"& ?(\w+) ?= ?(?:\w*::)*(\w+) ?;", self._code)
        return takes.union(name for reference, name in bound if reference in takes)

    @cached_property
    def entered(self) -> set[str]:
        """The namespaces in which its code may look a name up."""
        named = re.findall(r"(\w+) ?::|\bnamespace [^;{}]*?(\w+) ?;", " ".join([self._code, *self.contexts]))
        return {UNNAMED, *self.namespaces}.union(*named)

    @cached_property
    def names_a_cpu(self) -> bool:
        """Whether an attribute or a pragma gives some of its code other instructions or flags than the command does."""
        attributes = {word.strip("_") for item in self.used for word in item.declaration.attributes}
        words = attributes.union(re.findall(r"target|optimize", " ".join(it for it in self.contexts if it[0] == "#")))
        return not words.isdisjoint(("target", "target_clones", "optimize"))

    @cached_property
    def directs_assembler(self) -> bool:
        own = (item.declaration.text for item in self.used if "asm" in item.declaration.text)
        return any(re.search(r"""["; ]\.(?:set|equ|macro|ifn?def) """, each) for each in own)

    @cached_property
    def dynamic_alignments(self) -> set[str]:
        """Those that its dynamic shared memory is declared with. The largest counts for every kernel of a compile."""
        found = (
            each for each in _STATEMENTS(self._code) if "extern" in each and re.search(r"\bshared\b|__shared__", each)
        )
        return {"".join(_ALIGNMENTS(each)) for each in found}

    @cached_property
    def class_names(self) -> set[str]:
        """Those that its code declares anywhere: also within a class, or in passing, as `struct part* make();` does."""
        return set(_CLASS_NAMES(self._code))

    @cached_property
    def used_as_values(self) -> set[str]:
        """The names that are neither called nor indexed. For a function or an array, that takes its address."""
        return {*_VALUES(re.sub(r"\bsizeof ?\( ?\w+ ?\)", "", self._code)), *_ADDRESSES(self._code)}

    @cached_property
    def keyed_templates(self) -> set[str]:
        """Those that its code uses and that tell their arguments apart, by a static or a typeid; and their users."""
        declarations = (item.declaration for item in self.used)  # with member templates and generic lambdas
        templates = [each for each in declarations if "template" in each.words or _IS_GENERIC(each.text)]
        found = new = {name for each in templates if each.has_state or "typeid" in each.words for name in each.names}
        while new := {name for each in templates if not new.isdisjoint(each.words) for name in each.names} - found:
            found = found | new
        return found

    @cached_property
    def template_keys(self) -> set[str]:
        """The functions and addresses that its code gives to templates which have statics."""
        if not (templates := self.keyed_templates):
            return set()
        given = " ".join(arguments for name, arguments in _TEMPLATE_IDS(self._code) if name in templates)
        functions = {
            word for word in words_in(given) for item in self.by_name.get(word, ()) if item.declaration.is_function
        }
        heads = (item.declaration.text.partition(">")[0] for name in templates for item in self.by_name[name])
        if any("&" in each for each in heads):  # it takes a variable by reference
            return words_in(given)
        return {*functions, *re.findall(r"& ?(\w+)", given)}

    @cached_property
    def local_externs(self) -> set[str]:
        bodies = " ".join(item.declaration.text.partition("{")[2] for item in self.used)
        return words_in(" ".join(re.findall(r"\bextern\b[^;]*", bodies)))

    @cached_property
    def called_unqualified(self) -> set[str]:
        return called_in(re.sub(r"(?<=[\w>])::", ".", self._code))


def _can_change(each: Declaration, name: str) -> bool:
    return each.names[name] is Kind.VARIABLE and (each.is_mutable or each.calls_at_start or not each.is_definition)


def _instantiates(each: Declaration) -> bool:
    return each.is_definition or each.text.startswith("template ")


def _names_of(functions: Iterable[Declaration]) -> set[str]:
    return {name for each in functions for name in (*each.names, *called_in(each.signature))}
