"""Alone, each source has its own copy of what a header gives no linkage. A batch has one for all.

One may stand for two only if it holds no state, and neither its address nor its type can tell the two apart.
"""

import re
from collections.abc import Iterator

from buildpy.unity.alone import Alone
from buildpy.unity.declaration import Declaration, Kind
from buildpy.unity.text import UNNAMED, Item

_HAS_NO_NAME = re.compile(r"(?:static |const |constexpr )*(?:enum|struct|class|union) ?[:{]").match
_HAS_LOCAL_TYPE = re.compile(
    r"\b(?:struct|class|union|enum)\b(?:[^;(){}=]*\{| \w+ ?;)|(?:[(,=]|return) ?\[[^\]]*\] ?[({<]"
).search


def merged(first: Alone, second: Alone) -> Iterator[str]:
    """Each reason why two sources need their own."""
    if first.thread_locals and second.thread_locals and first.thread_locals != second.thread_locals:
        yield f"{first.name} and {second.name} have thread_local objects, which a batch would make all at once"
    for item in (each for each in first.items if each in second.items):
        each, is_used = item.declaration, item in first.used and item in second.used
        is_kernel = "global" in each.attributes and (item.is_internal or (each.is_template and not first.rdc))
        # The runtime keeps a kernel's attributes by its address.
        if is_used and is_kernel and any(not it.used_as_values.isdisjoint(each.names) for it in (first, second)):
            yield f"{first.name} and {second.name} each have their own {item}, and may set it up"
        if is_used and _HAS_NO_NAME(each.text) and first.keyed_templates and second.keyed_templates:
            yield f"{first.name} and {second.name} each have their own type of {item}"
        # Two sources can hold such a definition only if an earlier declaration has made it static.
        is_qualified = each.member_of and each.is_function and not (each.is_template or "inline" in each.specifiers)
        if first.has_its_own(item) or is_qualified:
            runs = (is_used or not each.is_template) and first.is_computed(each)
            runs |= each.is_function and first.is_variable(item)  # its type and its value are not known
            if runs or (is_used and (_has_state(each, first) or _is_told_apart(item, first, second))):
                yield f"{first.name} and {second.name} each have their own {item}"


def _has_state(each: Declaration, source: Alone) -> bool:
    types = source.types_behind(each.type_words)
    return each.has_state or each.has_device_state or any(re.search(r"\bmutable\b|&& ?\w+ ?;", it.text) for it in types)


def _is_told_apart(item: Item, *sources: Alone) -> bool:
    each = item.declaration
    if UNNAMED in item.scope and Kind.TYPE in each.names.values():
        return True
    if all(source.keyed_templates and _gives_a_key(each, source) for source in sources):
        return True
    if each.is_on_device or not each.is_definition:
        return False
    decays = each.is_function or "[" in each.text.partition("=")[0]
    shows_itself = any(
        re.search(r"(?<!\*)\bthis\b(?! ?->)", it.text) for it in sources[0].types_behind(each.type_words)
    )
    return shows_itself or all(
        not (source.used_as_values if decays else source.with_address_taken).isdisjoint(each.names)
        for source in sources
    )


def _gives_a_key(each: Declaration, source: Alone) -> bool:
    """Whether a template that has statics may get it, or a type that it holds. Each copy would have its own."""
    if not source.template_keys.isdisjoint(each.names):
        return True
    if not each.is_function:
        return Kind.VARIABLE in each.names.values() and bool(_HAS_LOCAL_TYPE(each.text))
    return bool(_HAS_LOCAL_TYPE(each.text.partition("{")[2]))
