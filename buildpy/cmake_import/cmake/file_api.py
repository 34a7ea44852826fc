"""Asks CMake's File API to describe a build folder, and reads the answer into a `Model`."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from glob import escape, glob
from typing import Any

import msgspec
from msgspec import Struct

from buildpy.builddir import files
from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.cmake.trace import Event, Trace
from buildpy.graph.unit import CMAKE_OPTIMIZATION
from buildpy.ninja.quoting import split

Json = dict[str, Any]
_EDGE = re.compile(r"^build ([^:$\n]*(?:\$.[^:$\n]*)*): (\S+)(.*)\n((?:  .*\n)*)", re.M)
_API, _QUERY = ".cmake/api/v1", "codemodel-v2"


class Command(Struct, frozen=True):
    folder: str
    words: list[str]
    precompiled: list[str]  # the forced includes that a precompiled header stands for
    output: str


class Edge(Struct, frozen=True):
    """A build statement of CMake's manifest."""

    outputs: list[str]
    rule: str
    inputs: str
    bindings: str

    @property
    def variables(self) -> dict[str, str]:
        return dict(re.findall(r"^  (\w+) = (.*)", self.bindings, re.M))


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
    in_sources: dict[str, bytes]  # files that CMake's commands wrote among or beside the sources, since put back
    changed_outside: dict[str, float]  # each real path that it or its programs changed outside `build`, and when

    def in_source(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.source, path))

    def in_build(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.build, path))

    def build_of(self, event: Event) -> str:
        return self.folders.get(event.folder, self.build)

    def written_by(self, event: Event) -> str:
        return event.written(self.build_of(event))

    def is_own(self, path: str) -> bool:
        """Whether a path lies among the project's sources or generated files, and not in a package."""
        return (is_inside(path, self.source) or is_inside(path, self.build)) and not self.download_of(path)

    @property
    def like_type(self) -> str:
        """The build type of buildpy's that gives the same code. With none, CMake does not optimize."""
        return self.build_type if self.build_type in CMAKE_OPTIMIZATION else "debug"

    def is_generated(self, path: str) -> bool:
        return is_inside(path, self.build) and not self.download_of(path)

    @cached_property
    def downloads(self) -> dict[str, str]:
        """The folder of each FetchContent package, by its lower-case name."""
        found = {}
        for event in self.trace.of("fetchcontent_declare"):
            name = event.words[0].lower()
            folder = self.cache.get(f"FETCHCONTENT_SOURCE_DIR_{name.upper()}") or event.after("SOURCE_DIR")
            folder = folder or f"{self.build}/_deps/{name}-src"
            is_own = is_inside(folder, self.source) and not is_inside(folder, self.users_build)
            if os.path.isdir(folder) and not (is_own and folder == event.after("SOURCE_DIR")):
                found[name] = os.path.normpath(folder)
        return found

    def download_of(self, path: str) -> str:
        return next((name for name, folder in self.downloads.items() if is_inside(path, folder)), "")

    @cached_property
    def _of_compilers(self) -> str:
        paths = sorted(glob(f"{escape(self.build)}/CMakeFiles/*/CMake*Compiler.cmake"))
        return os.fsdecode(b"".join(map(files.read, paths)))

    @cached_property
    def compiler_ids(self) -> dict[str, str]:
        """The compiler's ID for each enabled language, as CMake spells them."""
        return dict(re.findall(r'^set\(CMAKE_(\w+)_COMPILER_ID "(.*)"', self._of_compilers, re.M))

    def is_implicit(self, word: str) -> bool:
        """Whether one of the compilers links this library, or searches this folder, by itself."""
        return word[:2] in ("-l", "-L") and word[2:] in self._implicit

    def in_toolkit(self, library: str) -> str:
        """The path of a -lNAME that is found only as CMake's links search the CUDA toolkit; else the word itself."""
        folders = (each for each in sorted(self._implicit) if os.path.isfile(f"{each}/libcudart_static.a"))
        own = (each for each in folders if library[:2] == "-l" and not each.startswith("/usr/lib"))
        paths = (f"{folder}/lib{library[2:]}.{ending}" for folder in own for ending in ("so", "a"))
        return next(filter(os.path.isfile, paths), library)

    @cached_property
    def _implicit(self) -> set[str]:
        lists = re.findall(r'^set\(CMAKE_\w+_IMPLICIT_LINK_(?:LIBRARIES|DIRECTORIES) "(.*)"', self._of_compilers, re.M)
        return {*";".join(lists).split(";")}

    @cached_property
    def cuda_version(self) -> str:
        return "".join(re.findall(r'^set\(CMAKE_CUDA_COMPILER_VERSION "(.*)"', self._of_compilers, re.M))

    @cached_property
    def edges(self) -> list[Edge]:
        found = []
        for outputs, rule, inputs, variables in re.findall(_EDGE, self.manifest):
            words = re.findall(r"(?:\$.|[^ $]+)+", outputs.partition(" | ")[0])
            found.append(Edge([re.sub(r"\$(.)", r"\1", word) for word in words], rule, inputs, variables))
        return found

    @cached_property
    def manifest_outputs(self) -> list[str]:
        """The files that custom commands make."""
        paths = (path for each in self.edges if each.rule == "CUSTOM_COMMAND" for path in each.outputs)
        return [self.in_build(path) for path in paths if "CMakeFiles/" not in path]

    @cached_property
    def link_variables(self) -> dict[str, dict[str, str]]:
        """The ninja variables of each link in CMake's manifest, by target."""
        found = (each.variables for each in self.edges if re.match(r"\w+_(LIBRARY|EXECUTABLE)_LINKER__", each.rule))
        return {os.path.basename(each.get("OBJECT_DIR", "").strip('"')).removesuffix(".dir"): each for each in found}

    @cached_property
    def by_object(self) -> dict[str, str]:
        """The name of each object library, by its objects."""
        libraries = {name: each for name, each in self.targets.items() if each["type"] == "OBJECT_LIBRARY"}
        return {self.in_build(a["path"]): name for name, each in libraries.items() for a in each.get("artifacts", ())}

    def sources_of(self, name: str) -> list[str]:
        return self._sources.get(name, [])

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        return {
            name: [self.in_source(each["path"]) for each in it.get("sources", ())] for name, it in self.targets.items()
        }

    @cached_property
    def waits_for(self) -> dict[str, list[str]]:
        """The targets that add_dependencies has named for each."""
        found = defaultdict[str, list[str]](list)
        for name, *others in (event.words for event in self.trace.of("add_dependencies")):
            found[name] += [self.trace.aliases.get(word, word) for word in others]
        return found

    @cached_property
    def by_default(self) -> set[str]:
        """The files and custom targets that a plain build makes, as the manifest spells them."""
        goals = {each.outputs[0]: each.inputs for each in self.edges if os.path.basename(each.outputs[0]) == "all"}
        found = ["all"]
        for word in found:  # the loop appends to this list
            found += goals.pop(word, "").split()
        return set(found)

    @cached_property
    def launchers(self) -> set[tuple[str, ...]]:
        """The words that come before the compiler, for each way in which compiles are started."""
        rules = os.fsdecode(files.read(f"{self.build}/CMakeFiles/rules.ninja"))
        compilers = "|".join(re.escape(self.cache.get(f"CMAKE_{name}_COMPILER") or "/") for name in self.compiler_ids)
        commands = re.findall(r"^rule (\w+_COMPILER__.*)\n(?:  .*\n)*?  command = (.*)", rules, re.M)
        starts = {name: re.split(rf"\$\{{LAUNCHER\}}|{compilers}", command)[0] for name, command in commands}
        given = {starts[it.rule] + it.variables.get("LAUNCHER", "") for it in self.edges if it.rule in starts}
        return {tuple(split(each)) for each in given}

    def replace_built(self, text: str, other: Callable[[str, str], str]) -> str:
        """Replace the path of each program and library in a text. `other` gets its target and that path."""
        if text in self.by_file:
            return other(self.by_file[text], text)
        for folder in (each for each in (self.build, *self.binary_folders) if each in text):
            path = re.escape(folder) + r"[\w./+@~-]*"
            text = re.sub(path, lambda it: other(self.by_file[it[0]], it[0]) if it[0] in self.by_file else it[0], text)
        return text

    def reaches_old_binary(self, text: str, *, by_folder: bool = True) -> bool:
        """Whether a text leads to a binary outside the build folder by some way that `replace_built` cannot follow."""
        rest = self.replace_built(text, lambda *_: "") if self.built_outside else ""
        for folder, name in map(os.path.split, self.built_outside):
            if name in rest or folder in rest:
                ways = [
                    re.escape(f"{os.path.basename(folder)}/{name}") + "[.0-9]*",
                    *[f"{re.escape(folder)}/*"] * by_folder,
                ]
                if re.search(rf"(?:{'|'.join(ways)})(?![\w./+@~-])", rest):
                    return True
        return False

    @cached_property
    def built_outside(self) -> list[str]:
        """The programs and libraries that CMake puts outside its build folder, where an old one may lie."""
        return [path for path in self.by_file if not is_inside(path, self.build)]

    @cached_property
    def binary_folders(self) -> list[str]:
        """The folders of those."""
        return sorted(set(map(os.path.dirname, self.built_outside)))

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


def describe(
    build: str,
    users_build: str,
    cache: dict[str, str],
    trace: Trace,
    in_sources: dict[str, bytes],
    outside: dict[str, float],
) -> Model:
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
        outside,
    )


def _commands(path: str) -> dict[tuple[str, str], Command]:
    found = {}
    for entry in msgspec.json.decode(files.read(path)) if os.path.isfile(path) else ():
        if target := re.search(r" -o .*?CMakeFiles/([^/]+)\.dir/", entry["command"]):
            words, given = [], iter(split(entry["command"])[1:])
            for word in given:
                if word == "--options-file" or (word.startswith("@") and word.endswith(".rsp")):
                    response = os.path.join(entry["directory"], word[1:] if word[0] == "@" else next(given))
                    words += split(os.fsdecode(files.read(response)))
                elif word != entry["file"]:
                    words.append(word)
            output = os.path.normpath(os.path.join(entry["directory"], words[words.index("-o") + 1]))
            for source in real_sources(os.path.normpath(entry["file"])):
                found[target[1], source] = Command(entry["directory"], words, _precompiled(words), output)
    return found


def _precompiled(words: list[str]) -> list[str]:
    header = next((word for word in words if word.endswith(("/cmake_pch.h", "/cmake_pch.hxx"))), None)
    names = re.findall(r'^#include ["<](.*)[">]', os.fsdecode(files.read(header)), re.M) if header else []
    return [word for name in names for word in ("-include", name)]


def real_sources(path: str) -> list[str]:
    """The file itself; or, for one that a unity build made, those that it includes."""
    if not re.search(r"\.dir/Unity/unity_[^/]+$", path):
        return [path]
    named = re.findall(r'^#include "(.*)"', os.fsdecode(files.read(path)), re.M)
    return [os.path.normpath(os.path.join(os.path.dirname(path), name)) for name in named]
