"""Declares an external for each package that a CMake project finds or downloads."""

import json
import os
import re
from typing import Any

from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.trace import Event
from buildpy.cmake_import.draft import Draft, Notes, claim, expression, safe_name
from buildpy.cmake_import.machine_paths import PathOption
from buildpy.cmake_import.targets import name_for

_BUILT_IN = {
    r"Threads::Threads|-?l?pthread": "threads",
    r"OpenMP::.*": "openmp",
    r"Python3?::(SABI)?Module": "python",
    r"CUDA::(cudart|cudart_static|toolkit)": "cuda::runtime",
    r"CUDA::cuda_driver": "cuda::driver",
    r"CUDA::(\w+)": r"cuda::\1",
    r"hip::(host|amdhip64)": "hip::host",
    r"hip::device": "hip::device",
}


class Externals:
    def __init__(self, model: Model, taken: set[str], options: dict[str, PathOption], notes: Notes) -> None:
        self._model, self._taken, self._options, self._notes = model, taken, options, notes
        self._found: dict[str, Draft] = {}
        self._downloaded: dict[str, tuple[str, dict[str, None], dict[str, None]]] = {}  # its targets and includes

    def for_target(self, imported: str) -> str:
        """The dep that stands for an imported target, if any can."""
        for pattern, name in _BUILT_IN.items():
            if found := re.fullmatch(pattern, imported):
                return found.expand(name)
        if imported not in self._found:
            if not (way := self._way_to_find(imported)):
                return ""
            last = imported.rpartition("::")[2].lower()
            draft = self._found[imported] = Draft(self._name(last), "external", self._model.source)
            draft.add("find", json.dumps(way))
        return self._found[imported].name

    def name_of(self, linked: str) -> str:
        """The dep that stands for an item of a link, if that is an imported or a downloaded target."""
        trace = self._model.trace
        linked = trace.aliases.get(linked, linked)
        if linked in trace.properties:
            package = self._model.download_of(trace.properties[linked]["SOURCE_DIR"])
            return package and self._download(package)[0]
        return (self.for_target(linked) or linked) if linked in trace.imported else ""

    def is_built_in(self, dep: str) -> bool:
        return all(dep != each.name for each in self._found.values())

    def _way_to_find(self, imported: str) -> dict[str, Any]:
        for event in self._model.trace.of("pkg_check_modules", "pkg_search_module"):
            if imported == f"PkgConfig::{event.words[0]}":
                return {"pkg_config": [re.split("[<>=]", word)[0] for word in event.words[1:] if not word.isupper()]}
        package = self._model.trace.imported[imported]
        if imported == f"{package}::{package}":
            return {"cmake": package}
        return {"cmake": package, "targets": imported} if package else {}

    def dep_for(self, user: Draft, dep: Draft) -> str:
        """The name to list in `deps`. From outside a downloaded package, that is its external."""
        package = self._model.download_of(dep.folder)
        if not package or user.folder == dep.folder:
            return dep.name
        name, targets, _ = self._download(package)
        targets[dep.name] = None
        return name

    def take_folders(self, draft: Draft) -> None:
        """A downloaded folder that a target searches for headers becomes a part of its external."""

        def changed(setting: Setting) -> Setting:
            start, _, key = setting.key.rpartition("/")
            package = self._model.download_of(setting.words[0]) if key.endswith("include_dirs") else ""
            if not package or draft.folder == self._model.downloads[package]:
                return setting
            name, _, folders = self._download(package)
            folders[os.path.relpath(setting.words[0], self._model.downloads[package])] = None
            return Setting("public/deps" if start else "deps", (name,))

        draft.change(changed)
        for group in draft.groups:
            draft.settings += [each for each in group.settings if each.key == "deps" and each not in draft.settings]
            group.settings = [each for each in group.settings if each.key != "deps"]

    def drafts(self) -> list[Draft]:
        drafts = list(self._found.values())
        declared = {event.words[0].lower(): event for event in [*self._model.trace.of("fetchcontent_declare")][::-1]}
        for package, (name, targets, folders) in self._downloaded.items():
            option = checkout_option(package)
            self._options[option] = PathOption(self._model.downloads[package], f"A checkout of {package}", False)
            use: dict[str, Any] = {"recipe": recipe_name(package), "targets": list(targets)} if targets else {}
            use |= {"public": {"include_dirs": list(folders)}} if folders else {}
            draft = Draft(name, "external", self._model.source)
            draft.add("find", json.dumps({"when": option, "path": expression(option), **use}))
            if way := self._way_to_download(declared[package], option):
                draft.add("find", json.dumps(way | use))
            drafts.append(draft)
        return drafts

    def _way_to_download(self, event: Event, option: str) -> dict[str, str]:
        place, name = self._model.place(event), event.words[0]
        if "PATCH_COMMAND" in event.words:
            self._notes.add(place, "its PATCH_COMMAND", name)
        if event.after("GIT_REPOSITORY") and event.after("GIT_TAG"):
            return {"git": event.after("GIT_REPOSITORY"), "rev": event.after("GIT_TAG")}
        algorithm, _, digest = event.after("URL_HASH").partition("=")
        if "://" in event.after("URL") and algorithm.upper() == "SHA256":
            return {"url": event.after("URL"), "sha256": digest.lower()}
        self._options[option] = self._options[option]._replace(is_needed=True)
        self._notes.add(place, "a download that is not pinned; add `url` and `sha256`, or `git` and `rev`", name)
        return {}

    def _download(self, package: str) -> tuple[str, dict[str, None], dict[str, None]]:
        if package not in self._downloaded:
            self._downloaded[package] = self._name(package), {}, {}
        return self._downloaded[package]

    def _name(self, wish: str) -> str:
        return claim(name_for(safe_name(wish), ()), self._taken, "_package")


def checkout_option(package: str) -> str:
    return f"FETCHCONTENT_SOURCE_DIR_{package.upper()}".replace("-", "_")


def recipe_name(package: str) -> str:
    return f"buildpy-{package}.yaml"
