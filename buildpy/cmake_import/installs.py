"""Carries over what is installed, and the names of the installed packages."""

import os
import re
from collections.abc import Iterable, Iterator

from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.installed import Installed, Installs
from buildpy.cmake_import.cmake.trace import Event
from buildpy.cmake_import.draft import Draft, Notes, claim, safe_name
from buildpy.cmake_import.generated import Generated
from buildpy.cmake_import.targets import home_of
from buildpy.recipe.listing import Listing

_COMPATIBILITY = {"AnyNewerVersion": "any_newer", "SameMinorVersion": "same_minor", "ExactVersion": "exact"}


def mark_targets(model: Model, version_file: Installs, drafts: dict[str, Draft], notes: Notes) -> None:
    found: dict[str, list[Installed]] = {}
    for name, each in version_file.of_targets:
        found.setdefault(name, []).append(each)
    for name, (first, *more) in found.items():
        draft, folder = drafts[name], os.path.dirname(first.destination) or "."
        if folder[0] == "/" or any((os.path.dirname(each.destination) or ".") != folder for each in more):
            notes.add(model.place_of(name), "an install outside the prefix, or into a second folder", name)
        is_usual = folder[0] == "/" or folder == ("bin" if draft.kind in ("executable", "test") else "lib")
        draft.add("install", *_keys("" if is_usual else folder, first.component) or ["true"])
    for event in model.trace.of("install"):
        if event.folder not in version_file.folders:
            continue
        for name in event.words[1:] if event.words[0] == "TARGETS" else ():
            if name in drafts and drafts[name].kind == "header_library":
                drafts[name].add("install", "true")
        if event.words[0] in ("CODE", "SCRIPT"):
            notes.add(model.place(event), f"install({event.words[0]})")
        elif event.words[:2] == ["DIRECTORY", "DESTINATION"]:
            notes.add(model.place(event), "an empty folder in the install")
        elif _changes_modes(event):
            notes.add(model.place(event), "the modes of installed files; each keeps its source's")
    for name, draft in drafts.items():
        exported = model.trace.properties[name]["EXPORT_NAME"] or name
        if exported != draft.name and draft.values("install"):
            draft.add("export_name", exported)


def _changes_modes(event: Event) -> bool:
    paths = (os.path.join(event.folder, word) for word in event.words[1:] if event.words[0] == "PROGRAMS")
    is_plain = any(os.path.isfile(path) and not os.access(path, os.X_OK) for path in paths)
    return is_plain or bool({"PERMISSIONS", "FILE_PERMISSIONS"} & {*event.words})


def _keys(to: str, component: str) -> list[str]:
    return [*(("to", to) if to else ()), *(("component", safe_name(component)) if component else ())]


def of_files(
    model: Model, files: list[Installed], generated: Generated, taken: set[str], notes: Notes
) -> Iterator[Draft]:
    """A target for each folder that gets files."""
    places = {event.folder: model.place(event) for event in model.trace.of("install")}
    groups: dict[tuple[str, str, str], list[str]] = {}
    for file, pattern, to in _patterns([each for each in files if not each.is_of_package]):
        is_lost = model.is_generated(file.source) and file.source not in generated.producer_of
        if is_lost or to[0] == "/" or os.path.basename(file.source) != os.path.basename(file.destination):
            text = "an installed file that is renamed, has no known maker or lies outside the prefix"
            notes.add(places.get(file.folder, model.shown(file.folder)), text, file.destination)
        else:
            groups.setdefault((file.folder, to, file.component), []).append(pattern)
    for (folder, to, component), patterns in groups.items():
        owner = model.name if folder == model.source else os.path.basename(folder)
        name = safe_name(f"{owner}-{'files' if to == '.' else to}".replace("/", "-").replace(".", "_"))
        draft = Draft(claim(name, taken, "_files"), "files", home_of(model, folder))
        for pattern in patterns:
            maker = generated.producer_of.get(pattern)
            draft.add("sources", pattern)
            if maker and model.is_generated(pattern):
                draft.add("deps", maker.name)
        draft.add("install", *_keys(to, component))
        yield draft


def _patterns(files: list[Installed]) -> Iterator[tuple[Installed, str, str]]:
    """With each pattern, a file that it finds and the folder that it is installed to."""
    trees: dict[tuple[str, str, str], list[Installed]] = {}
    for file in files:
        below = os.path.relpath(file.source, file.top) if file.top else os.path.basename(file.destination)
        trees.setdefault((file.top, os.path.normpath(file.destination.removesuffix(below)), file.component), []).append(
            file
        )
    listing = Listing()
    for (top, to, _), members in trees.items():
        wanted = {each.source for each in members}
        endings = sorted({f"{top}/**/*{os.path.splitext(path)[1]}" for path in wanted})
        choices = ([f"{top}/**"], endings) if top else ()
        exact = next((c for c in choices if {path for each in c for path in listing.glob(each)} == wanted), None)
        if exact:
            yield from ((members[0], pattern, to) for pattern in exact)
        else:
            yield from ((each, each.source, os.path.dirname(each.destination) or ".") for each in members)


def packages(model: Model, files: list[Installed]) -> dict[str, str]:
    """The name of each package that users can find, by its folder."""
    found = {}
    roots = {model.source, *(event.folder for event in model.trace.of("project"))}
    for file in files:
        if named := re.fullmatch(r"(.+?)(Config|-config)\.cmake", os.path.basename(file.destination)):
            is_in_own = os.path.basename(os.path.dirname(file.destination)).lower() == named[1].lower()
            name = os.path.basename(os.path.dirname(file.destination)) if is_in_own else named[1]
            found[_owner(home_of(model, file.folder), roots)] = safe_name(name)
    return found


def projects(model: Model, installs: Installs, has_libraries: bool, notes: Notes) -> dict[str, list[Setting]]:
    """The keys under `project`, by folder."""
    files, folders = installs.other_files, installs.folders
    names, result = packages(model, files), {}
    described = [e for e in model.trace.of("install", "write_basic_package_version_file") if e.folder in folders]
    for folder, name in ({model.source: safe_name(model.name)} | names).items():
        events = [each for each in described if _owner(each.folder, [model.source, *names]) == folder]
        exports = [each for each in events if each.command == "install" and each.words[0] == "EXPORT"]
        version_file = next((each for each in events if each.command == "write_basic_package_version_file"), None)
        declared = (each for each in model.trace.of("project") if each.folder == folder)
        versions = (each.after("VERSION") for each in (*([version_file] if version_file else ()), *declared))
        keys = {"name": name, "version": next((each for each in versions if re.fullmatch(r"\d[\w.+-]*", each)), "")}
        keys["package/compatibility"] = (
            _COMPATIBILITY.get(version_file.after("COMPATIBILITY"), "") if version_file else ""
        )
        keys["package/headers"] = "listed" if has_libraries else ""
        result[folder] = [Setting(key, (value,)) for key, value in keys.items() if value]
        if exports and exports[0].after("NAMESPACE") != f"{name}::":
            result[folder].append(Setting("package/namespace", (exports[0].after("NAMESPACE"),)))
        elif folder in names and not exports and version_file:
            notes.add(
                model.place(version_file),
                "a package file with no install(EXPORT); its targets are now PACKAGE::TARGET",
                name,
            )
    written = {f"{keys[0].words[0]}.pc" for keys in result.values()}
    for file in (each for each in files if each.is_of_package and each.destination.endswith(".pc")):
        if (name := os.path.basename(file.destination)) not in written:
            place = next((model.place(each) for each in described if each.folder == file.folder), name)
            notes.add(place, "a pkg-config file; buildpy's own are named PROJECT.pc", name)
    return result


def _owner(folder: str, roots: Iterable[str]) -> str:
    return max((root for root in roots if is_inside(folder, root)), key=len, default="")
