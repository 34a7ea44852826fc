"""Fills in the users' templates, for `command` targets that have `render`.

This comes after planning, so that a template can list the targets.
"""

import io
import os
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import msgspec

from buildpy import own_templates
from buildpy.builddir.plan import Plan
from buildpy.errors import Place, Problems, UserError, suggest
from buildpy.plan.model import ResolvedProject, Target
from buildpy.recipe.expressions import expression
from buildpy.recipe.expressions.as_text import show
from buildpy.recipe.expressions.limits import MAX_TEXT, bounded
from buildpy.recipe.keys import Package
from buildpy.recipe.listing import Listing
from buildpy.toolchains.languages import GPU_LANGUAGES

MAX_SECONDS = 10
_is_false_for_cmake = re.compile(r"(?i:n|ignore)|(.*-)?NOTFOUND").fullmatch
# CMake templates often test these names in upper case, which must stay undefined unless the recipe defines them.
_ONLY_AS_SPELLED = {"read", "installed", "output_of", "folder_of"}
_ONLY_AS_SPELLED |= {f"{language}_{part}" for language in GPU_LANGUAGES for part in ("root", "compiler")}


def render_all(project: ResolvedProject, plan: Plan, listing: Listing, problems: Problems) -> dict[str, bytes]:
    @cache
    def targets() -> dict[str, Any]:
        empty = {"reason": "", "groups": [], "outputs": []}
        return {name: {"name": name, **empty, **each} for name, each in msgspec.to_builtins(plan.targets).items()}

    rendered = {}
    for target in project.built:
        if path := target.keys.render:
            with problems:
                data = listing.read(str(path), MAX_TEXT)
                if len(data) > MAX_TEXT:
                    raise UserError(f"the template is over the limit of {MAX_TEXT >> 20} MB", path.at, "split it")
                source = data.decode("utf-8-sig", "surrogateescape")
                is_jinja = target.keys.syntax == "jinja" if target.keys.syntax else not path.endswith(".in")
                text = _jinja(source, path, target, targets) if is_jinja else os.fsencode(_cmake(source, path, target))
                rendered[target.outputs[0]] = text
    problems.check()
    return rendered


def _jinja(source: str, path: str, target: Target, targets: Callable[[], dict[str, Any]]) -> bytes:
    from jinja2 import TemplateSyntaxError

    try:
        text, listed = bytearray(), {"targets": targets()} if re.search(r"\btargets\b", source) else {}
        with bounded(MAX_SECONDS):
            template = _compiled(source)
        values = listed | expression.template_values(source, target.names)
        with bounded(MAX_SECONDS):
            for piece in template.generate(values):
                text += piece.encode(errors="surrogateescape")
                if len(text) > MAX_TEXT:
                    raise ValueError(f"its text is over the limit of {MAX_TEXT >> 20} MB")
        return bytes(text)
    except UserError:
        raise
    except Exception as error:  # a template can raise whatever the methods of its values can
        hint = "it is read as Jinja2; a name that ends in .in is read as a CMake template"
        cause, line = (
            (error.message, error.lineno) if isinstance(error, TemplateSyntaxError) else (str(error), _line_of(error))
        )
        raise UserError(f"cannot render the template: {cause}", Place(path, line - 1), hint) from None


@lru_cache(maxsize=16)
def _compiled(source: str) -> Any:
    return expression.sandbox().from_string(source)


def _line_of(error: Exception) -> int:
    import traceback

    return next(
        (line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == "<template>"), 1
    )


def _cmake(source: str, path: str, target: Target) -> str:
    """Substitute as CMake's configure_file does, except that an undefined name is an error."""
    project = target.scope.project
    version = dict(zip(("MAJOR", "MINOR", "PATCH"), [*project.version.split("."), "", ""], strict=False))
    given: dict[str, Any] = {"PROJECT_NAME": project.name, "PROJECT_VERSION": project.version}
    given |= {f"PROJECT_VERSION_{part}": value for part, value in version.items()}
    if "@PACKAGE_INIT@" in source:
        package = Package(**project.package.resolve(target.scope)) if project.package else Package()
        up = os.path.relpath(".", target.install.to or package.folder or f"lib/cmake/{project.name}")
        given["PACKAGE_INIT"] = own_templates.render("package/init.cmake.j2", up=up)
    given |= {name: "1" if value is None else value for name, value in target.keys.defines}

    def lookup(name: str) -> Any:
        if name in given:
            return given[name]
        # Options ignore case, and CMake's are upper-case by habit.
        spelled = next((known for known in target.names.known() if known.lower() == name.lower()), name)
        if spelled in _ONLY_AS_SPELLED and spelled != name and not target.scope.defines(spelled):
            return None
        try:
            return target.names.lookup(name if name in target.names.known() else spelled)
        except KeyError:
            return None

    size = len(source)

    def text_of(name: str, at: Place) -> str:
        nonlocal size
        value = lookup(name)
        if value is None or isinstance(value, dict) or callable(value):
            hint = suggest(name, target.names.known(), "define it under vars, options or the command's defines")
            raise UserError(f"undefined name '{name}'", at, hint)
        text = ";".join(map(show, value)) if isinstance(value, list) else show(value)
        if (size := size + len(text)) > MAX_TEXT:
            raise UserError(f"the template's text is over the limit of {MAX_TEXT >> 20} MB", at, "split it")
        return text

    braces = r"|\$\{[A-Za-z_]\w*\}" if target.keys.syntax == "cmake" else ""
    substitute = re.compile(rf"@[A-Za-z_]\w*@{braces}").sub

    def filled(number: int, line: str) -> str:
        return substitute(lambda it: text_of(it[0].strip("@${}"), Place(path, number, it.start())), line)

    result = io.StringIO(newline="")
    for number, line in enumerate(re.finditer(r"[^\r\n]+(?:\r?\n?)|\r\n?|\n", source)):
        result.write(filled(number, _with_defines(line[0], lookup)))
    return result.getvalue()


def _with_defines(line: str, lookup: Callable[[str], Any]) -> str:
    if define := re.fullmatch(r"(\s*#\s*)cmakedefine(01)?[ \t]+(\w+)(.*?)(\r?\n?)", line):
        start, as_number, name, rest, end = define.groups()
        value = lookup(name)
        on = expression.is_true(value) and not _is_false_for_cmake(str(value))
        if as_number:
            return f"{start}define {name} {int(on)}{end}"
        line = f"{start}define {name}{rest}{end}" if on else f"/* #undef {name} */{end}"
    return line
