"""The two sides of a comparison, CMake's build and the imported recipes': pairs their targets, evens out paths."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from buildpy.builddir import layout
from buildpy.builddir.runs import replace_folder
from buildpy.cmake_import import arguments
from buildpy.cmake_import.cmake import text
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.externals import checkout_option
from buildpy.cmake_import.machine_paths import GENERATED_SUBFOLDER
from buildpy.cmake_import.reading import request_for
from buildpy.cmake_import.targets import name_for
from buildpy.configuring.pipeline import open_stages
from buildpy.graph.unit import CMAKE_OPTIMIZATION
from buildpy.settings.request import Request, is_cmake_variable

_USUAL_COMPILERS = {"C": "cc", "CXX": "c++", "CUDA": "nvcc", "HIP": "hipcc"}


class Comparison(Struct):
    noun: str
    same: int = 0
    different: dict[str, list[str]] = {}  # the subjects, by their difference

    def add(self, subject: str, differences: Iterable[str]) -> None:
        if difference := "; ".join(differences):
            self.different.setdefault(difference, []).append(subject)
        else:
            self.same += 1


def describe_differences(cmakes: Iterable[str], ours: Iterable[str], verb: str = "has") -> Iterator[str]:
    first, second = dict.fromkeys(cmakes), dict.fromkeys(ours)
    for who, own, other in (("CMake", first, second), ("buildpy", second, first)):
        if extra := [each for each in own if each not in other]:
            yield f"only {who} {verb} {' '.join(extra[:20])}" + (f" and {len(extra) - 20} more" * (len(extra) > 20))


def tool_defines(model: Model) -> list[str]:
    """The arguments for -D that make buildpy use CMake's compilers, build type and packages."""
    defines = [f"CMAKE_BUILD_TYPE={model.build_type}"] if model.build_type in list(CMAKE_OPTIMIZATION)[1:] else []
    for language, usual in _USUAL_COMPILERS.items():
        used = model.cache.get(f"CMAKE_{language}_COMPILER") if language in model.compiler_ids else None
        if used and os.path.realpath(shutil.which(used) or used) != os.path.realpath(shutil.which(usual) or "/"):
            # Projects older than CMake's HIP language name hipcc as their C++ compiler.
            role = "HIP" if os.path.basename(used) == "hipcc" else language
            defines.append(f"CMAKE_{role}_COMPILER={used}")
    if "CUDA" in model.compiler_ids and (host := model.cache.get("CMAKE_CUDA_HOST_COMPILER")):
        defines.append(f"CMAKE_CUDA_HOST_COMPILER={host}")
    prefixes = text.items(model.cache.get("CMAKE_PREFIX_PATH", ""))
    for package in dict.fromkeys(model.trace.imported.values()):  # the project may have told CMake where to look
        folder = model.cache.get(f"{package}_DIR", "")
        searched = ("/usr/lib", "/usr/share", "/usr/local/lib", "/usr/local/share", model.build, *prefixes)
        if os.path.isdir(folder) and not any(layout.is_inside(folder, each) for each in searched):
            prefixes.append(folder)
    return defines + [f"CMAKE_PREFIX_PATH={';'.join(prefixes)}"] * bool(prefixes)


class Sides:
    def __init__(self, model: Model, work: str, defines: Sequence[str]) -> None:
        self.model, self.place = model, layout.choose(work)
        request = Request(source=model.source, defines=[*tool_defines(model), *defines], archs=_archs(model) or None)
        stages = open_stages(self.place, request)
        settings = stages.choices.settings
        # CMake has read these from the environment already, so they are in the recipes.
        settings.flags, settings.environment_archs = {}, None
        known = {name.lower(): value for name, value in model.cache.items() if not is_cmake_variable(name)}
        known |= {checkout_option(name).lower(): folder for name, folder in model.downloads.items()}
        settings.options.update(known | settings.options)
        self.planned = stages.plan()
        self.results, self.absolute = stages.results(self.planned), stages.paths.absolute
        self.graph = self.planned.lowered.graph
        self.names = self._pairs()  # buildpy's name for each CMake target
        self.built = dict(model.by_file)  # CMake's name for each program and library, by its files on either side
        for name in self.names.keys() & model.by_file.values():
            self.built |= dict.fromkeys(map(self.absolute, self.graph.nodes[self.names[name]].products), name)

    def _pairs(self) -> dict[str, str]:
        """Pair the targets by name, or else by the name of the file that each makes."""
        nodes, found = self.graph.nodes, {}
        by_file = {os.path.basename(path): name for name, node in nodes.items() for path in node.products}
        for name, target in self.model.targets.items():
            package = self.model.download_of(self.model.in_source(target["paths"]["source"]))
            candidate_names = [name, name_for(name, (name[5:],))]
            if package:
                candidate_names = [each for each in nodes if each.partition("::")[2] in candidate_names]
            ours = next((each for each in candidate_names if each in nodes and nodes[each].kind != "external"), None)
            if target["type"] != "UTILITY" and (ours := ours or by_file.get(target.get("nameOnDisk", ""))):
                found[name] = ours
        return found

    def is_unused(self, name: str) -> bool:
        """Whether a target belongs to a downloaded package and is unused, so that buildpy does not build it."""
        folder = self.model.in_source(self.model.targets[name]["paths"]["source"])
        return name not in self.names and bool(self.model.download_of(folder))

    def is_generated(self, path: str) -> bool:
        return self.model.is_generated(path) or layout.is_inside(path, self.place.out)

    def source_name(self, path: str) -> str:
        """A source's name for comparing. A generated file may lie in different folders in the two builds."""
        if self.is_generated(path):
            return f"generated {os.path.basename(path)}"
        return os.path.relpath(os.path.realpath(path), os.path.realpath(self.model.source))

    def normalize_paths(self, given: str) -> str:
        """Text with each side's folders replaced by the same placeholders."""
        if self.model.build in given or self.place.out in given:
            for path, name in self.built.items():
                given = replace_folder(given, path, f"<{name}>") if path in given else given
        for folder in (self.model.build, f"{self.place.out}/{GENERATED_SUBFOLDER}", self.place.out):
            given = replace_folder(given, folder, "BUILD")
        for folder in (os.path.realpath(self.model.source), self.model.source):
            given = replace_folder(given, folder, "SOURCE")
        given = re.sub(r"(?<![\w./])(/[\w.+-]+)+", lambda found: _as_tool(found[0]), given)
        return re.sub(r"SOURCE/[^\s\"']*", lambda found: os.path.normpath(found[0]), given)


def _as_tool(path: str) -> str:
    """A program's path made comparable, as each build finds its own."""
    is_program = os.path.isfile(path) and os.access(path, os.X_OK)
    return re.sub(r"^python[0-9.]*$", "python", os.path.basename(path)) if is_program else path


def _archs(model: Model) -> str:
    distinct = {  # most compiles differ only in their outputs
        tuple(word for word in command.words if not word.endswith((".o", ".o.d"))): command.folder
        for command in model.commands.values()
    }
    read = [arguments.read("cuda", words, folder, "") for words, folder in distinct.items()]
    words = [*(each.keyword for each in read if each.keyword), *map(str, request_for([each.archs for each in read]))]
    return ",".join(dict.fromkeys(words))
