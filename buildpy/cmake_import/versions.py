"""Has the recipes read the project's version from the file that CMake reads it from."""

import os
import re
from collections.abc import Iterable, Iterator

from buildpy.builddir import files
from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.trace import Event
from buildpy.cmake_import.draft import Draft, expression

_PARTS = ("MAJOR", "MINOR", "PATCH|MICRO|RELEASE|SUBMINOR|REVISION")
_WHOLE = expression("project.version")


def follow(model: Model, project: list[Setting], drafts: list[Draft], templates: dict[str, str]) -> list[Event]:
    """Replace the version by expressions, if a file gives it. Returns the calls that read that file."""
    named = (
        each.words[0] for each in (*project, *(s for draft in drafts for s in draft.settings)) if each.key == "version"
    )
    reads: dict[str, list[Event]] = {}
    for event in (each for each in model.trace.of("file") if each.is_own and each.args[0] in ("READ", "STRINGS")):
        path = os.path.normpath(os.path.join(event.folder, event.args[1]))
        if is_inside(path, model.source) and os.path.isfile(path) and not model.download_of(path):
            reads.setdefault(path, []).append(event)
    version = next(named, "")
    for path, events in reads.items() if "." in version else ():
        if way := next(_ways(os.fsdecode(files.read(path)), version), ""):
            text = expression(f"read('{os.path.relpath(path, model.source)}') | {way}")
            project[:] = [*(each for each in project if each.key != "version"), Setting("version", (text,))]
            for draft in drafts:
                draft.change(lambda each: _with_expressions(each, version))
            templates.update({name: _replaced(old, version) for name, old in templates.items()})
            return events
    return []


def _ways(text: str, version: str) -> Iterator[str]:
    """Filters that get the version out of a text."""
    if text.strip() == version:
        yield "trim"
    parts = zip(_PARTS, version.split("."), strict=False)
    macros = [re.search(rf"define\s+(\w*(?:{kind})\w*)\W+{value}\b", text, re.I) for kind, value in parts]
    pattern = rf"define\s+(?:{'|'.join(each[1] for each in macros if each)})\W+(\d+)"
    if all(macros) and ".".join(re.findall(pattern, text)) == version:
        yield f"regex_findall('{pattern}') | join('.')"
    for name in re.findall(rf"(\w+)\W+v?{re.escape(version)}(?![\d.])", text):
        if re.findall(pattern := rf"{name}\W+v?(\d+\.[\d.]*\d)", text)[:1] == [version]:
            yield f"regex_findall('{pattern}') | first"


def _replaced(text: str, version: str) -> str:
    return re.sub(rf"(?<![\d.]){re.escape(version)}(?!\.?\d)", _WHOLE, text)


def _with_expressions(setting: Setting, version: str) -> Setting:
    parts, key = version.split("."), setting.key.rpartition("/")[2]
    words: Iterable[str] = setting.words
    if key == "soversion" and setting.words[0] == ".".join(parts[:2]):
        words = [expression("project.version.split('.')[:2] | join('.')")]
    elif key in ("version", "soversion", "defines", "args", "run"):
        words = (word if "/" in word or "\0" in word else _replaced(word, version) for word in words)
    for at, (kind, value) in enumerate(zip(_PARTS, parts, strict=False) if key == "defines" else ()):
        if found := re.fullmatch(rf"(\w*(?<!SUB)(?:{kind})\w*=){value}", setting.words[0], re.I):
            words = [found[1] + expression(f"project.version.split('.')[{at}]")]
    return setting._replace(words=tuple(words))
