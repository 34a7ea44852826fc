"""Reads the axes that a source declares in its own text, such as `// %PARAM% TEST_TYPES types 0:1:2`."""

import re
from typing import NamedTuple

from buildpy.errors import Place, UserError
from buildpy.plan.files import FileFinder
from buildpy.recipe.document import Text, text_at
from buildpy.recipe.expressions.expression import MAX_SECONDS
from buildpy.recipe.expressions.limits import TooCostly, bounded
from buildpy.recipe.outline import MAX_BYTES
from buildpy.recipe.values import macro_name, one_line


class Choice(NamedTuple):
    """One value of one axis."""

    define: Text
    value: str
    suffix: str  # for the target's name


def axes_of(path: str, pattern: Text, finder: FileFinder) -> list[list[Choice]]:
    data = finder.read(path, MAX_BYTES)
    if len(data) > MAX_BYTES:
        cause = f"{path} is over the limit of {MAX_BYTES >> 20} MB for `variants`"
        raise UserError(cause, pattern.at, "give that file a target of its own")
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    try:
        with bounded(MAX_SECONDS):
            matches = list(re.finditer(pattern, text, re.M))
    except TooCostly as error:
        raise UserError(f"cannot search {path}: {error}", pattern.at, "simplify the pattern") from None
    axes: dict[str, list[Choice]] = {}
    line = last = 0
    for found in matches:
        line, last = line + text.count("\n", last, found.start()), found.start()
        at = Place(path, line, last - text.rfind("\n", 0, last) - 1)
        define = macro_name(text_at(found["define"] or "", at))
        values = [value.strip() for value in one_line(text_at(found["values"] or "", at)).split(":")]
        if define in axes:
            raise UserError(f"the axis {define} is declared twice", at, "put all its values on one line")
        if not all(value.isprintable() and value for value in values):
            raise UserError(f"the axis {define} has an empty value", at, "write values such as 0:1:2")
        suffixes = [re.sub(r"[^\w+@-]", "_", f"{found['label']}_{value}") for value in values]
        if len(set(suffixes)) < len(values):
            hint = "a name keeps only letters, digits and _ + - @ of a value"
            raise UserError(f"two values of the axis {define} would give one name", at, hint)
        axes[define] = [Choice(define, value, f".{suffix}") for value, suffix in zip(values, suffixes, strict=True)]
    return list(axes.values())
