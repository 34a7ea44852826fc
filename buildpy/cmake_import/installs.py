"""Carries over what is installed, and the names of the installed packages."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile

from buildpy.builddir.layout import is_inside
from buildpy.cmake_import import install_rules
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake import text
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.installed import Installed, Installs, below_prefix, made_link
from buildpy.cmake_import.cmake.trace import Event
from buildpy.cmake_import.draft import Draft, Notes, claim, expression, safe_name
from buildpy.cmake_import.generated.commands import Generated
from buildpy.cmake_import.targets import home_of
from buildpy.install.packages import CONFIG_FILE
from buildpy.recipe.listing import Listing
from buildpy.toolchains.file_kinds import language_of_file

_FILES_FOR_AN_EXCLUSION = 4
_COMPATIBILITY = {"AnyNewerVersion": "any_newer", "SameMinorVersion": "same_minor", "ExactVersion": "exact"}


def mark_targets(model: Model, installs: Installs, drafts: dict[str, Draft], notes: Notes) -> None:
    found: dict[str, list[Installed]] = {}
    for name, each in installs.of_targets:
        found.setdefault(name, []).append(each)
    for name, (first, *more) in found.items():
        draft, folder = drafts[name], os.path.dirname(first.destination) or "."
        if folder[0] == "/" or any((os.path.dirname(each.destination) or ".") != folder for each in more):
            notes.add(model.place_of(name), "an install outside the prefix, or into a second folder", name)
        is_usual = folder[0] == "/" or folder == ("bin" if draft.kind in ("executable", "test") else "lib")
        mode = next((each.mode for each in (first, *more) if each.mode is not None), None)
        draft.add("install", *_keys("" if is_usual else folder, first.component, mode) or ["true"])
    for event in model.trace.of("install"):
        if event.folder not in installs.folders:
            continue
        for name in event.words[1:] if event.words[0] == "TARGETS" else ():
            if name in drafts and drafts[name].kind == "header_library":
                drafts[name].add("install", "true")
        if event.words[0] in ("CODE", "SCRIPT") and not _only_links(model, event):
            notes.lose(model.place(event), f"install({event.words[0]})")
        elif event.words[0] == "DIRECTORY" and any(_is_filled_later(model, each) for each in _folders(event)):
            notes.lose(model.place(event), "an installed folder that the build fills; give the command `install`")
    install_rules.add_notes(model, installs, drafts, notes)
    if for_ctest := next((each for each in installs.other_files if each.serves_ctest), None):
        notes.add(_places(model)[for_ctest.folder], "installed files that only serve CTest")
    for name, draft in drafts.items():
        exported = model.trace.properties[name]["EXPORT_NAME"] or name
        if exported != draft.name and draft.values("install"):
            draft.add("export_name", exported)
        for key in _lost_in_package(model.trace.properties[name]) if draft.values("install") else ():
            notes.lose(model.place_of(name), f"its {key} in the installed package", name)


def _lost_in_package(properties: dict[str, str]) -> Iterator[str]:
    """What no recipe can give an installed target's users. `check/packages.py` compares the rest."""
    sources = re.sub(r"\$<BUILD_INTERFACE:[^>]*>", "", properties["INTERFACE_SOURCES"])
    yield from ["INTERFACE_SOURCES"] * any(map(language_of_file, re.split("[;>]", sources)))
    yield from ["EXPORT_PROPERTIES"] * bool(properties["EXPORT_PROPERTIES"])


def _folders(event: Event) -> list[str]:
    named = takewhile(lambda word: word not in ("DESTINATION", "TYPE"), event.words[1:])
    return [os.path.normpath(os.path.join(event.folder, word)) for word in named]


def _is_filled_later(model: Model, folder: str) -> bool:
    is_filled = not os.path.isdir(folder) or any(is_inside(path, folder) for path in model.manifest_outputs)
    return model.is_generated(folder) and is_filled


def empty_folders(model: Model, installs: Installs) -> list[Installed]:
    """Those that install rules make on purpose, and in which no file goes."""
    filled = [each.destination for each in (*installs.copied, *(file for _, file in installs.of_targets))]
    found = (
        Installed("", below_prefix(model, each.words[2]), each.after("COMPONENT"), each.folder)
        for each in model.trace.of("install")
        if each.words[:2] == ["DIRECTORY", "DESTINATION"] and each.folder in installs.folders
        if install_rules.applies(model, each)
    )
    return [each for each in found if not any(path.startswith(f"{each.destination}/") for path in filled)]


def _only_links(model: Model, event: Event) -> bool:
    commands = text.parse(event.args[1]) if event.words[0] == "CODE" else None
    return bool(commands and all(each.name == "message" or made_link(model, each) for each in commands))


def _places(model: Model) -> dict[str, str]:
    """The place of an install rule in each folder."""
    return defaultdict(lambda: "CMakeLists.txt", {each.folder: model.place(each) for each in model.trace.of("install")})


def _keys(to: str, component: str, mode: int | None) -> list[str]:
    keys = {"to": to, "component": component and safe_name(component), "mode": "" if mode is None else f"{mode:03o}"}
    return [word for pair in keys.items() if pair[1] for word in pair]


def add_links_and_folders(model: Model, installs: Installs, drafts: Iterable[Draft], notes: Notes) -> None:
    """Give the symbolic links and the empty folders of each component to one of its targets."""
    by_component: dict[str, list[Installed]] = defaultdict(list)
    for file in (*(each for each in installs.copied if each.link), *empty_folders(model, installs)):
        if file.destination[0] != "/":
            by_component[file.component and safe_name(file.component)].append(file)
    for draft in drafts if by_component else ():
        for at, setting in enumerate(draft.settings):
            keys = dict(zip(setting.words[::2], setting.words[1::2], strict=False))
            if setting.key == "install" and (found := by_component.pop(keys.get("component", ""), None)):
                links = {each.destination: each.link for each in found if each.link}
                more = {"links": links, "folders": [each.destination for each in found if not each.link]}
                keys |= {key: json.dumps(value) for key, value in more.items() if value}
                draft.settings[at] = setting._replace(words=tuple(word for pair in keys.items() for word in pair))
    for file in (each for found in by_component.values() for each in found):
        notes.add(_places(model)[file.folder], "a link or folder in a component with no file", file.destination)


def of_files(model: Model, files: list[Installed], generated: Generated, taken: set[str], notes: Notes) -> list[Draft]:
    """A target for each folder that gets files. A file that is installed under another name is copied first."""
    events, drafts = {event.folder: event for event in model.trace.of("install")}, []
    groups: dict[tuple[str, ...], list[Setting]] = {}
    for file, settings, to in _patterns([each for each in files if not each.link], model):
        keys, name = _keys(to, file.component, file.mode), os.path.basename(file.destination)
        if (model.is_generated(file.source) and file.source not in generated.producer_of) or to[0] == "/":
            problem = "an installed file that has no known maker, or lies outside the prefix"
            notes.add(_places(model)[file.folder], problem, file.destination)
        elif os.path.basename(file.source) != name:
            copy = generated.new(events.get(file.folder) or next(iter(events.values())), [name])
            copy.add("run", "cp", file.source, expression("outputs"))
            copy.add("install", *keys)
        else:
            groups.setdefault((file.folder, *keys), []).extend(settings)
    for (folder, *keys), settings in groups.items():
        start = model.name if folder == model.source else os.path.basename(folder)
        name = safe_name(f"{start}-{'files' if keys[1] == '.' else keys[1]}".replace("/", "-").replace(".", "_"))
        drafts.append(draft := Draft(claim(name, taken, "_files"), "files", home_of(model, folder)))
        draft.settings += settings
        for path in filter(model.is_generated, draft.values("sources")):
            draft.add("deps", generated.producer_of[path].name)
        draft.add("install", *keys)
    return drafts


def _patterns(files: list[Installed], model: Model) -> Iterator[tuple[Installed, list[Setting], str]]:
    """The `sources` and `exclude` that find some files, with one of those files and the folder that they go to."""
    trees: dict[tuple[str, str, str, int | None], list[Installed]] = defaultdict(list)
    for file in files:
        top, to = file.source, file.destination
        while os.path.basename(top) == os.path.basename(to) and (
            top == file.source or ("/" in to and model.is_own(os.path.dirname(top)))
        ):
            top, to = os.path.dirname(top), os.path.dirname(to)
        trees[top, to or ".", file.component, file.mode].append(file)
    listing = Listing()
    for (top, to, *_), members in trees.items():
        wanted = {each.source for each in members}
        below = os.path.relpath(os.path.commonpath([os.path.dirname(each) for each in wanted]), top)
        top, to = (os.path.normpath(f"{each}/{below}") for each in (top, to))
        endings = sorted({f"{top}/**/*{os.path.splitext(path)[1]}" for path in wanted})
        is_tree = (
            os.path.isdir(top) and not model.is_generated(top) and any(os.path.dirname(each) != top for each in wanted)
        )
        found = [
            (patterns, {path for each in patterns for path in listing.glob(each)})
            for patterns in ([f"{top}/**"], endings)
            if is_tree
        ]
        fitting = [(patterns, sorted(paths - wanted)) for patterns, paths in found if paths >= wanted]
        patterns, others = min(fitting, key=lambda each: len(each[0]) + len(each[1]), default=([], []))
        if patterns and len(others) * _FILES_FOR_AN_EXCLUSION <= len(wanted):
            settings = [
                *(Setting("sources", (each,)) for each in patterns),
                *(Setting("exclude", (each,)) for each in others),
            ]
            yield members[0], settings, to
        else:
            yield from (
                (it, [Setting("sources", (it.source,))], os.path.dirname(it.destination) or ".") for it in members
            )


def packages(files: Iterable[Installed]) -> dict[str, Installed]:
    """The config file of each package that users can find, by the package's name."""
    found = {}
    for file in files:
        if named := CONFIG_FILE.search(file.destination):
            folder = os.path.basename(os.path.dirname(file.destination))
            found[safe_name(folder if folder.lower() == named[1].lower() else named[1])] = file
    return found


def projects(model: Model, installs: Installs, has_libraries: bool) -> dict[str, list[Setting]]:
    """The keys under `project`, by folder. A package that has targets needs a project of its name."""
    exports: dict[str, list[str]] = defaultdict(list)  # by their folder below the prefix
    for file in (each for each in installs.other_files if "/CMakeFiles/Export/" in each.source):
        if not file.destination.endswith(f"-{model.build_type or 'noconfig'}.cmake"):
            exports[os.path.dirname(file.destination)].append(os.path.basename(file.destination))
    roots = {model.source, *(event.folder for event in model.trace.of("project"))}
    configs: dict[str, tuple[str, Installed | None]] = {model.source: (safe_name(model.name), None)}
    for name, file in packages(installs.other_files).items():
        if os.path.dirname(file.destination) in exports:
            configs[owner(home_of(model, file.folder), roots)] = name, file
    described = [
        e for e in model.trace.of("install", "write_basic_package_version_file") if e.folder in installs.folders
    ]
    result = {}
    for folder, (name, config) in configs.items():
        events = [each for each in described if owner(each.folder, configs) == folder]
        version_file = next((each for each in events if each.command != "install"), None)
        declared = (each for each in model.trace.of("project") if each.folder == folder)
        versions = (each.after("VERSION") for each in (*([version_file] if version_file else ()), *declared))
        keys = {"name": name, "version": next((each for each in versions if re.fullmatch(r"\d[\w.+-]*", each)), "")}
        keys["package/compatibility"] = _COMPATIBILITY.get(
            version_file.after("COMPATIBILITY") if version_file else "", ""
        )
        keys["package/headers"] = "listed" if has_libraries else ""
        if config and (place := os.path.dirname(config.destination)) != f"lib/cmake/{name}" and place[0] != "/":
            keys["package/folder"] = place
        settings = result[folder] = [Setting(key, (value,)) for key, value in keys.items() if value]
        export = next((each for each in events if each.words[0] == "EXPORT"), None)
        if export and export.after("NAMESPACE") != f"{name}::":
            settings.append(Setting("package/namespace", (export.after("NAMESPACE"),)))
        if config and not config.is_written_anew:
            settings.append(Setting("package/targets_files", tuple(exports[os.path.dirname(config.destination)])))
    return result


def owner(folder: str, roots: Iterable[str]) -> str:
    return max((root for root in roots if is_inside(folder, root)), key=len, default="")
