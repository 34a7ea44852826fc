"""Asks CMake to describe a build folder, and reads the answer."""

import os
import re
import shlex
import shutil
import subprocess
from glob import escape, glob
from typing import Any

import msgspec
from msgspec import Struct

from buildpy.errors import UserError
from buildpy.store import files

Json = dict[str, Any]
_QUERIES = ("codemodel-v2", "cmakeFiles-v1")


class Command(Struct, frozen=True):
    folder: str
    words: list[str]


class Model(Struct, frozen=True):
    source: str
    build: str
    name: str
    build_type: str  # lower-case, and empty if there is none
    cache: dict[str, str]
    targets: list[Json]
    installers: list[Json]
    scripts: list[str]  # the project's own CMake files
    commands: dict[tuple[str, str], Command]  # how CMake compiles, by target and source
    manifest: str  # its build.ninja, for the little that the File API leaves out

    def in_source(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.source, path))

    def in_build(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.build, path))

    def portable(self, text: str) -> str:
        """Text as a recipe holds it, with the two folders as expressions."""
        names = {self.build: "${{ build_dir }}", self.source: "${{ root_dir }}", "${{": "$${{"}
        folders = "|".join(map(re.escape, sorted((self.build, self.source), key=len, reverse=True)))
        return re.sub(rf"(?:{folders})(?![\w.-])|\$\{{\{{", lambda found: names[found[0]], text)


def read_cache(build: str) -> dict[str, str]:
    if not os.path.isfile(f"{build}/CMakeCache.txt"):
        hint = "name the build folder, not the sources; make one with `cmake -S . -B DIR`"
        raise UserError(f"{build} is not a configured CMake build folder", hint=hint)
    return dict(re.findall(r"^([\w.+-]+):\w+=(.*)$", os.fsdecode(files.read(f"{build}/CMakeCache.txt")), re.M))


def describe(build: str) -> Model:
    cache, api = read_cache(build), f"{build}/.cmake/api/v1"
    cmake = shutil.which(cache.get("CMAKE_COMMAND", "cmake")) or shutil.which("cmake")
    if not cmake:
        raise UserError("cmake was not found", hint="importing runs it once; put it on the PATH")
    for query in _QUERIES:
        files.write(f"{api}/query/client-buildpy/{query}", b"")
    argv = [cmake, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", build]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    indexes = glob(f"{escape(api)}/reply/index-*.json")
    if done.returncode or not indexes:
        told = " ".join(done.stderr[max(done.stderr.find("CMake Error"), 0) :].split())[:400]
        raise UserError(f"CMake could not describe {build}: {told}", hint=f"mend `{shlex.join(argv)}` first")

    def reply(name: str) -> Json:
        return msgspec.json.decode(files.read(os.path.join(api, "reply", name)), type=Json)

    answers = reply(max(indexes))["reply"]["client-buildpy"]
    model, inputs = (reply(answers[query]["jsonFile"]) for query in _QUERIES)
    if len(model["configurations"]) > 1:
        raise UserError(f"{build} holds several configurations", hint="configure a new folder with -G Ninja")
    (configuration,) = model["configurations"]
    source, build = model["paths"]["source"], model["paths"]["build"]
    folders = [reply(each["jsonFile"]) for each in configuration["directories"] if "jsonFile" in each]
    own = (each["path"] for each in inputs["inputs"] if not (each.get("isExternal") or each.get("isGenerated")))
    manifest = f"{build}/build.ninja"
    return Model(
        source,
        build,
        configuration["projects"][0]["name"],
        configuration["name"].lower(),
        read_cache(build),
        [reply(each["jsonFile"]) for each in (*configuration["targets"], *configuration.get("abstractTargets", ()))],
        [{**each, "folder": folder["paths"]["source"]} for folder in folders for each in folder.get("installers", ())],
        list(dict.fromkeys(path for path in own if path.endswith(("CMakeLists.txt", ".cmake")))),
        _commands(f"{build}/compile_commands.json"),
        os.fsdecode(files.read(manifest)) if os.path.isfile(manifest) else "",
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
                found[target[1], source] = Command(entry["directory"], words)
    return found


def real_sources(path: str) -> list[str]:
    """The file itself; or, for one that a unity build made, those that it includes."""
    if not re.search(r"\.dir/Unity/unity_[^/]+$", path):
        return [path]
    named = re.findall(r'^#include "(.*)"', os.fsdecode(files.read(path)), re.M)
    return [os.path.normpath(os.path.join(os.path.dirname(path), name)) for name in named]
