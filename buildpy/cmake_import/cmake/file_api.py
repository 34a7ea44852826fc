"""Asks CMake's File API to describe a build folder, and reads the answer into a `Model`."""

import os
import re
import shlex
from collections import defaultdict
from functools import cached_property
from glob import escape, glob
from typing import Any

import msgspec
from msgspec import Struct

from buildpy.builddir import files
from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.cmake.trace import Event, Trace

Json = dict[str, Any]
_API, _QUERY = ".cmake/api/v1", "codemodel-v2"


class Command(Struct, frozen=True):
    folder: str
    words: list[str]
    precompiled: list[str]  # the forced includes that a precompiled header stands for


class Model(Struct, frozen=True, dict=True):
    source: str
    build: str  # a scratch folder
    users_build: str  # the user's build folder, whose settings the scratch folder has
    name: str
    build_type: str  # lower-case, and empty if there is none
    cache: dict[str, str]
    targets: dict[str, Json]  # by name
    installers: list[Json]
    folders: dict[str, str]  # each source folder's build folder
    commands: dict[tuple[str, str], Command]  # how CMake compiles, by target and source
    manifest: str  # its build.ninja, for the little that the File API leaves out
    trace: Trace
    in_sources: dict[str, bytes]  # files that CMake wrote into the sources, which have been restored

    def in_source(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.source, path))

    def in_build(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.build, path))

    def build_of(self, event: Event) -> str:
        return self.folders.get(event.folder, self.build)

    def written_by(self, event: Event) -> str:
        return event.written(self.build_of(event))

    def is_generated(self, path: str) -> bool:
        return is_inside(path, self.build) and not self.download_of(path)

    @cached_property
    def downloads(self) -> dict[str, str]:
        """The folder of each FetchContent package, by its lower-case name."""
        found = {}
        for event in self.trace.of("fetchcontent_declare"):
            name = event.words[0].lower()
            folder = self.cache.get(f"FETCHCONTENT_SOURCE_DIR_{name.upper()}") or f"{self.build}/_deps/{name}-src"
            if os.path.isdir(folder):
                found[name] = os.path.normpath(folder)
        return found

    def download_of(self, path: str) -> str:
        return next((name for name, folder in self.downloads.items() if is_inside(path, folder)), "")

    @cached_property
    def compiler_ids(self) -> dict[str, str]:
        """The compiler's ID for each enabled language, as CMake spells them."""
        reported = b"".join(map(files.read, sorted(glob(f"{escape(self.build)}/CMakeFiles/*/CMake*Compiler.cmake"))))
        return dict(re.findall(r'^set\(CMAKE_(\w+)_COMPILER_ID "(.*)"', os.fsdecode(reported), re.M))

    @cached_property
    def manifest_outputs(self) -> list[str]:
        """The files that custom commands make."""
        found = re.findall(r"^build ([^|\n]*?)(?: \|.*)?: CUSTOM_COMMAND", self.manifest, re.M)
        return [self.in_build(word) for words in found for word in words.split()]

    @cached_property
    def link_variables(self) -> dict[str, dict[str, str]]:
        """The ninja variables of each link in CMake's manifest, by target."""
        edges = re.findall(r"^build .*: \w+_(?:LIBRARY|EXECUTABLE)_LINKER__.*\n((?:  .*\n)+)", self.manifest, re.M)
        found = (dict(re.findall(r"^  (\w+) = (.*)", edge, re.M)) for edge in edges)
        return {os.path.basename(each.get("OBJECT_DIR", "").strip('"')).removesuffix(".dir"): each for each in found}

    @cached_property
    def by_object(self) -> dict[str, str]:
        """The name of each object library, by its objects."""
        libraries = {name: each for name, each in self.targets.items() if each["type"] == "OBJECT_LIBRARY"}
        return {self.in_build(a["path"]): name for name, each in libraries.items() for a in each.get("artifacts", ())}

    def sources_of(self, name: str) -> list[str]:
        return [self.in_source(each["path"]) for each in self.targets.get(name, {}).get("sources", ())]

    def waits_for(self, name: str) -> list[str]:
        """The targets that add_dependencies has named for it."""
        calls = (event.words for event in self.trace.of("add_dependencies") if event.words[0] == name)
        return [self.trace.aliases.get(word, word) for words in calls for word in words[1:]]

    @cached_property
    def by_file(self) -> dict[str, str]:
        """The name of each target that is linked or archived, by its file."""
        return {self.file_of(name): name for name, each in self.targets.items() if "nameOnDisk" in each}

    def file_of(self, name: str) -> str:
        return self.in_build(self.targets[name]["artifacts"][0]["path"])

    def place(self, event: Event) -> str:
        return f"{self.shown(event.file)}:{event.line}"

    def shown(self, path: str) -> str:
        if name := self.download_of(path):
            return f"{name}/{os.path.relpath(path, self.downloads[name])}"
        return os.path.relpath(path, self.build if is_inside(path, self.build) else self.source)

    @cached_property
    def declarations(self) -> dict[str, Event]:
        return {event.words[0]: event for event in self.trace.of("add_library", "add_executable", "add_custom_target")}

    def place_of(self, target: str) -> str:
        return self.place(self.declarations[target]) if target in self.declarations else target


def ask(build: str) -> None:
    files.write(f"{build}/{_API}/query/client-buildpy/{_QUERY}", b"")


def describe(build: str, users_build: str, cache: dict[str, str], trace: Trace, in_sources: dict[str, bytes]) -> Model:
    def reply(name: str) -> Json:
        return msgspec.json.decode(files.read(os.path.join(build, _API, "reply", name)), type=Json)

    index = reply(max(glob(f"{escape(build)}/{_API}/reply/index-*.json")))
    model = reply(index["reply"]["client-buildpy"][_QUERY]["jsonFile"])
    source, configuration = model["paths"]["source"], model["configurations"][0]
    folders = configuration["directories"]
    targets = {each["name"]: reply(each["jsonFile"]) for each in configuration["targets"]}
    for name, target in targets.items():  # for a folder that is added twice, the trace has only one entry
        folder = os.path.normpath(os.path.join(source, target["paths"]["source"]))
        trace.properties.setdefault(name, defaultdict(str, TYPE=target["type"], SOURCE_DIR=folder))
    return Model(
        source,
        build,
        users_build,
        configuration["projects"][0]["name"],
        configuration["name"].lower(),
        cache,
        targets,
        [{**each, "folder": f["source"]} for f in folders for each in reply(f["jsonFile"]).get("installers", ())],
        {
            os.path.normpath(os.path.join(source, each["source"])): os.path.normpath(os.path.join(build, each["build"]))
            for each in folders
        },
        _commands(f"{build}/compile_commands.json"),
        os.fsdecode(files.read(f"{build}/build.ninja")),
        trace,
        in_sources,
    )


def _commands(path: str) -> dict[tuple[str, str], Command]:
    found = {}
    for entry in msgspec.json.decode(files.read(path)) if os.path.isfile(path) else ():
        if target := re.search(r" -o .*?CMakeFiles/([^/]+)\.dir/", entry["command"]):
            words, given = [], iter(shlex.split(entry["command"])[1:])
            for word in given:
                if word == "--options-file" or (word.startswith("@") and word.endswith(".rsp")):
                    response = os.path.join(entry["directory"], word[1:] if word[0] == "@" else next(given))
                    words += shlex.split(os.fsdecode(files.read(response)))
                elif word != entry["file"]:
                    words.append(word)
            for source in real_sources(os.path.normpath(entry["file"])):
                found[target[1], source] = Command(entry["directory"], words, _precompiled(words))
    return found


def _precompiled(words: list[str]) -> list[str]:
    header = next((word for word in words if re.search(r"/cmake_pch\.h(xx)?$", word)), None)
    names = re.findall(r'^#include ["<](.*)[">]', os.fsdecode(files.read(header)), re.M) if header else []
    return [word for name in names for word in ("-include", name)]


def real_sources(path: str) -> list[str]:
    """The file itself; or, for one that a unity build made, those that it includes."""
    if not re.search(r"\.dir/Unity/unity_[^/]+$", path):
        return [path]
    named = re.findall(r'^#include "(.*)"', os.fsdecode(files.read(path)), re.M)
    return [os.path.normpath(os.path.join(os.path.dirname(path), name)) for name in named]
