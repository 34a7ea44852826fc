"""Accounts for each keyword of each install rule: it is carried over, it changes nothing, or it gets a note."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator

from buildpy.cmake_import.cmake import genex
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.installed import PERMISSIONS, Installs, below_prefix, mode_of_words
from buildpy.cmake_import.cmake.trace import Event
from buildpy.cmake_import.draft import Draft, Notes
from buildpy.install.packages import CONFIG_FILE

_ANY = 1 << 30
# The keywords that may pass, with the number of values that each takes. Any other word of a rule is listed.
_KNOWN = {
    # What these do is read from the install scripts.
    **dict.fromkeys(("TARGETS", "FILES", "PROGRAMS", "DIRECTORY", "CONFIGURATIONS"), _ANY),
    **dict.fromkeys(("PERMISSIONS", "FILE_PERMISSIONS"), _ANY),
    **dict.fromkeys(("DESTINATION", "TYPE", "RENAME", "PATTERN", "REGEX", "FILE_SET", "FILE", "CODE", "SCRIPT"), 1),
    **dict.fromkeys(("ARCHIVE", "LIBRARY", "RUNTIME", "OBJECTS", "PUBLIC_HEADER", "PRIVATE_HEADER", "RESOURCE"), 0),
    **dict.fromkeys(("FILES_MATCHING", "EXCLUDE", "USE_SOURCE_PERMISSIONS"), 0),
    # For other platforms, for CMake's messages and for its oldest users; and buildpy copies no empty folder.
    **dict.fromkeys(("FRAMEWORK", "BUNDLE", "MESSAGE_NEVER", "EXPORT_LINK_INTERFACE_LIBRARIES"), 0),
    "EXCLUDE_EMPTY_DIRECTORIES": 0,
    # These are listed below, where they have an effect that a recipe cannot have.
    **dict.fromkeys(("COMPONENT", "NAMELINK_COMPONENT", "EXPORT", "NAMESPACE"), 1),
    **dict.fromkeys(("NAMELINK_ONLY", "NAMELINK_SKIP", "OPTIONAL"), 0),
    "DIRECTORY_PERMISSIONS": _ANY,
    "INCLUDES": _ANY,  # it shows in the export
}
_FORMS = ("TARGETS", "FILES", "PROGRAMS", "DIRECTORY", "EXPORT", "CODE", "SCRIPT")
_LIKE_A_KEYWORD = re.compile(r"[A-Z]+(_[A-Z]+)*").fullmatch


def sections(model: Model, event: Event) -> list[tuple[str, list[str]]]:
    """Each keyword of a rule with its values. A word in capitals that is nothing else counts as a keyword."""
    found: list[tuple[str, list[str]]] = []
    for word in event.args if event.args[0] == "CODE" else event.words:
        key, values = found[-1] if found else ("", [])
        room = _KNOWN.get(key, _ANY if key else 0) - len(values)
        is_value = not _LIKE_A_KEYWORD(word) or (key, word) == ("INCLUDES", "DESTINATION")
        if not is_value and room and word not in _KNOWN:
            is_value = (
                word in PERMISSIONS or word in model.trace.properties or os.path.lexists(f"{event.folder}/{word}")
            )
            is_value = is_value or (key == "CONFIGURATIONS" and "_" not in word)
        values.append(word) if found and (is_value or _KNOWN.get(key) == room == 1) else found.append((word, []))
    return found


def applies(model: Model, event: Event) -> bool:
    """Whether a rule for one kind of file is for this build type."""
    given = dict(sections(model, event)).get("CONFIGURATIONS")
    return not given or model.build_type in map(str.lower, given)


def add_notes(model: Model, installs: Installs, drafts: dict[str, Draft], notes: Notes) -> None:
    """`--build` installs the whole of one build, so it shows few of these."""
    for event in (each for each in model.trace.of("install") if each.folder in installs.folders):
        for what, shows in _lost(model, event, installs, drafts):
            notes.lose(model.place(event), what, shows=shows)
    for subject, file in installs.split.items():
        place = model.place_of(subject) if subject in drafts else model.shown(f"{file.folder}/CMakeLists.txt")
        what = "its install in several components, by COMPONENT or NAMELINK_COMPONENT; it now has one"
        notes.lose(place, what, subject, shows=False)


def _lost(model: Model, event: Event, installs: Installs, drafts: dict[str, Draft]) -> Iterator[tuple[str, bool]]:
    """Each note on a rule, and whether a build of both sides would show the loss."""
    form, given = event.words[0], defaultdict[str, list[str]](list)
    if form not in _FORMS:
        yield f"install({form})", True
        return
    for key, values in sections(model, event):
        given[key] += values
    yield from (
        (f"{key} on an install", key.startswith(("EXCLUDE_FROM", "RUNTIME_DEP"))) for key in given if key not in _KNOWN
    )
    if "DIRECTORY_PERMISSIONS" in given and mode_of_words(given["DIRECTORY_PERMISSIONS"]) != 0o755:
        yield "DIRECTORY_PERMISSIONS on an install", False
    if form == "TARGETS":
        for name in (each for each in given[form] if each in drafts):
            yield from _of_target(name, given, installs, drafts[name])
    elif form == "EXPORT":
        yield from _of_export(model, event, given, installs)
    elif "OPTIONAL" in given and form != "DIRECTORY" and applies(model, event):
        paths = (os.path.join(event.folder, path) for each in given[form] for path in genex.items(model, each))
        if not all(map(os.path.lexists, paths)):
            yield "OPTIONAL on an install of a file that is not there yet; it is left out", True


def _of_target(name: str, given: dict[str, list[str]], installs: Installs, draft: Draft) -> Iterator[tuple[str, bool]]:
    names = {os.path.basename(file.destination) for target, file in installs.of_targets if target == name}
    has_links = {each.endswith(".so") for each in names}
    if draft.values("version") and len(has_links) == 1:
        yield from ((f"{key} on an install", True) for key in ("NAMELINK_SKIP", "NAMELINK_ONLY") if key in given)
    if "OPTIONAL" in given and names and draft.values("build_by_default"):
        yield "OPTIONAL on an install of a target that a plain build leaves out; it is now built and installed", True


def _of_export(
    model: Model, event: Event, given: dict[str, list[str]], installs: Installs
) -> Iterator[tuple[str, bool]]:
    """buildpy writes a project's package by itself, along with its libraries."""
    rules = [each for each in model.trace.of("install") if each.folder in installs.folders]
    folder = below_prefix(model, genex.evaluate(model, event.after("DESTINATION")))
    configs = [os.path.dirname(it.destination) for it in installs.other_files if CONFIG_FILE.search(it.destination)]
    if folder not in configs:
        yield "an install(EXPORT) with no config file in its DESTINATION; use buildpy's package", False
    beside = (
        each for each in rules if each.words[0] == "EXPORT" and each.after("DESTINATION") == event.after("DESTINATION")
    )
    if next(beside).after("NAMESPACE") != event.after("NAMESPACE"):
        yield "a second NAMESPACE in one package; give its targets `export_name`", True
    members = {
        word for it in rules if it.words[0] == "TARGETS" and it.after("EXPORT") == event.words[1] for word in it.words
    }
    components = {file.component for name, file in installs.of_targets if name in members}
    component = event.after("COMPONENT").removeprefix("Unspecified")
    if component and component not in components:
        yield "COMPONENT on an install(EXPORT); the package now comes with its libraries", False
    if "CONFIGURATIONS" in given or mode_of_words(given.get("PERMISSIONS", [])) not in (0, 0o644):
        yield "CONFIGURATIONS or PERMISSIONS on an install(EXPORT)", False
