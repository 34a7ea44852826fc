"""Finds the libraries that exist only to compile each header alone, and writes them with `check_headers`."""

import os
import re

from buildpy.builddir import files
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.draft import Draft
from buildpy.recipe.keys import FileKeys
from buildpy.toolchains.file_kinds import is_header

KEY = "check_headers/files"
_ONLY_INCLUDES = re.compile(r'(?:\s*#\s*include\s*["<]([^">]+)[">])+\s*').fullmatch
_OF_LINKS = ("output_name", "libs", "link_flags", "cuda_runtime", "version", "soversion", "resolve_device_symbols")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.S)


def find(model: Model) -> dict[str, dict[str, str]]:
    """For each such target, the header that each of its sources includes. A source that does more is no such check."""
    linked = {
        each["id"] for target in model.targets.values() if "link" in target for each in target.get("dependencies", ())
    }
    found: dict[str, dict[str, str]] = {}
    for name, target in model.targets.items():
        groups = target.get("compileGroups", ())
        if (
            target["type"].endswith("_LIBRARY")
            and "install" not in target
            and target["id"] not in linked
            and len(groups) == 1
        ):
            folders = ["/", *(each["path"] for each in groups[0].get("includes", ()))]
            sources = [model.sources_of(name)[index] for index in groups[0]["sourceIndexes"]]
            if all(map(model.is_generated, sources)):
                headers = {path: _header_of(model, path, folders) for path in sources}
                found |= {name: headers} if all(headers.values()) else {}
    return found


def _header_of(model: Model, source: str, folders: list[str]) -> str:
    text = os.fsdecode(files.read(source)) if os.path.isfile(source) else ""
    named = _ONLY_INCLUDES(_COMMENT.sub("", text))
    paths = (os.path.normpath(os.path.join(folder, named[1])) for folder in folders if named)
    path = next(filter(os.path.isfile, paths), "")
    return path if is_header(path) and model.is_own(path) and not model.is_generated(path) else ""


def mark(draft: Draft, headers: dict[str, str]) -> None:
    """It stays a target that compiles until `finish`, as `defaults` apply to it too."""
    draft.settings += [Setting(KEY, (path,)) for path in headers.values()]
    draft.add("check_headers/language", draft.groups[0].language)
    draft.groups[0].files = []


def finish(draft: Draft) -> None:
    def moved(setting: Setting) -> Setting:
        if setting.key == "kind":
            return setting._replace(words=("header_library",))
        is_of_files = setting.key in FileKeys.__struct_fields__ and setting.key != "when"
        return setting._replace(key=f"check_headers/{setting.key}") if is_of_files else setting

    kept = (each for each in draft.settings if each.key not in ("build_by_default", "language", *_OF_LINKS))
    draft.kind, draft.groups, draft.settings = "header_library", [], list(map(moved, kept))
