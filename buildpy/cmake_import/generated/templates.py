"""Converts configure_file and file(WRITE) calls into `command` targets that render a template."""

import os
import re
import textwrap
from functools import partial
from itertools import groupby

from buildpy.builddir import files
from buildpy.builddir.layout import is_inside
from buildpy.builddir.runs import replace_folder
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake import text
from buildpy.cmake_import.cmake.file_api import Json, Model
from buildpy.cmake_import.cmake.installed import below_prefix
from buildpy.cmake_import.cmake.trace import Event
from buildpy.cmake_import.draft import common_start, expression
from buildpy.cmake_import.targets import new_path

_SHORTEST_READ = 20  # characters; a shorter text may stand in a file by chance
_MIN_FOR_A_LOOP = 20
_BUILT_IN = ("cuda", "hip", "python", "name", "project", "archs", "dtypes", "build_type")


def settings_for(model: Model, event: Event, source: str) -> list[Setting]:
    """The keys of a command that does what a configure_file did."""
    if "COPYONLY" in event.words:
        return [Setting("run", ("cp", source, expression("outputs"))), Setting("at", ("configure",))]
    template = os.fsdecode(files.read(source))
    has_braces = "@ONLY" not in event.words and bool(re.search(r"\$\{\w+\}", template))
    filled = {*re.findall(r"@(\w+)@", template), *(re.findall(r"\$\{(\w+)\}", template) if has_braces else ())}
    switches = re.findall(r"cmakedefine(?:01)?[ \t]+(\w+)", template)
    known = {*_BUILT_IN, *map(str.lower, model.cache)}
    settings = [Setting("render", (source,))]
    if has_braces or not source.endswith(".in"):
        settings.append(Setting("syntax", ("cmake" if has_braces else "cmake_at_only",)))
    output = model.written_by(event)
    for name, value in event.variables.items():
        is_on = text.is_true(value)
        if name == "PACKAGE_INIT" and value:  # `render` has its own
            continue
        if name in filled and "\n" in value:  # `defines` takes no line break
            settings.append(Setting(f"vars/{name}", (value,)))
        elif name in filled:
            value = relocatable(model, output, value)
            value = value.replace('"', '\\"') if "ESCAPE_QUOTES" in event.words else value
            settings.append(Setting("defines", (f"{name}={value if is_on or name not in switches else 0}",)))
        # A switch that is off can be left out, unless an option or a built-in name would take its place.
        elif name in switches and (is_on or name.lower() in known):
            settings.append(Setting("defines", (name if is_on else f"{name}=0",)))
    return settings


def relocatable(model: Model, output: str, value: str) -> str:
    """For a pkg-config file: a value with the install prefix spelled from the file's own place."""
    to = next((each["destination"] for each in model.installers if _holds(model, each, output)), "")
    if not output.endswith(".pc") or (folder := below_prefix(model, to)).startswith(("/", ".")):
        return value
    return replace_folder(value, model.cache["CMAKE_INSTALL_PREFIX"], f"${{pcfiledir}}/{os.path.relpath('.', folder)}")


def _holds(model: Model, installer: Json, path: str) -> bool:
    named = (each for each in installer.get("paths", ()) if isinstance(each, str))
    return path.endswith(".pc") and installer["type"] == "file" and path in map(model.in_source, named)


def from_text(model: Model, path: str, folder: str) -> tuple[str, str]:
    """The path and the text of a template that gives this file. What CMake read from the sources, it reads too."""
    content = model.replace_built(relocatable(model, path, os.fsdecode(files.read(path))), partial(new_path, model))
    up = os.path.relpath(model.source, folder)
    names = {model.source: "source_dir" if up == "." else f"source_dir ~ '/{up}'"}
    for event in model.trace.of("file"):
        read = os.path.normpath(os.path.join(event.folder, event.args[1])) if event.args[0] == "READ" else ""
        is_source = event.is_own and os.path.isfile(read) and is_inside(read, model.source)
        if is_source and len(found := os.fsdecode(files.read(read))) >= _SHORTEST_READ:
            names[found] = f"read({os.path.relpath(read, folder)!r})"
    names |= {mark: repr(mark) for mark in ("{{", "{%", "{#")}
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return f"{folder}/{os.path.basename(path)}.j2", re.sub(pattern, lambda m: f"{{{{ {names[m[0]]} }}}}", content)


def with_loops(template: str) -> str:
    """A template in which each long run of lines that differ in their last word is a loop. Runs share their lists."""
    lists: list[list[str]] = []
    result: list[str] = []
    split = (re.split(r"([\w./-]+)(?=[^\w./}-]*$)", line, maxsplit=1) for line in template.splitlines(keepends=True))
    for around, found in groupby(split, lambda parts: parts[::2]):
        lines = list(found)
        if len(lines) < _MIN_FOR_A_LOOP or len(around) == 1:
            result += map("".join, lines)
            continue
        folder = re.sub(r"[^/]*$", "", common_start(each[1] for each in lines))
        words = [each[1].removeprefix(folder) for each in lines]
        as_names = [[re.sub(r"\W", "_", word) for word in each] for each in lists]
        is_name = words not in lists and words in as_names
        if not is_name and words not in lists:
            lists.append(words)
            tag = f"{{% set items{len(lists)} = {words} %}}"
            result.append(textwrap.fill(tag, 120, break_on_hyphens=False, break_long_words=False))
        number, item = (
            (as_names.index(words), r"item | regex_replace('\W', '_')") if is_name else (lists.index(words), "item")
        )
        result.append(
            f"{{% for item in items{number + 1} %}}{around[0]}{folder}{{{{ {item} }}}}{around[1]}{{% endfor %}}"
        )
    return "".join(result)
