"""The two sides of a comparison, CMake's build and the imported recipes': pairs their targets, evens out paths."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

from msgspec import Struct, field

from buildpy.builddir import layout
from buildpy.builddir.runs import replace_folder
from buildpy.cmake_import import header_checks
from buildpy.cmake_import.cmake import text
from buildpy.cmake_import.cmake.file_api import Command, Model
from buildpy.cmake_import.externals import checkout_option
from buildpy.cmake_import.machine_paths import GENERATED_SUBFOLDER
from buildpy.cmake_import.reading import Reading
from buildpy.cmake_import.targets import name_for
from buildpy.configuring.pipeline import open_stages
from buildpy.graph.actions import Compile
from buildpy.settings.request import Request, is_cmake_variable

_USUAL_COMPILERS = {"C": "cc", "CXX": "c++", "CUDA": "nvcc", "HIP": "hipcc"}


class Comparison(Struct):
    noun: str
    same: int = 0
    different: dict[str, list[str]] = {}  # the subjects, by their difference
    passed_over: Counter[str] = field(default_factory=Counter)  # how many could not be compared, by the reason
    outcomes: Counter[str] = field(default_factory=Counter)  # of those that are alike, as both may have failed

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
    defines = [f"CMAKE_BUILD_TYPE={model.like_type}"] * (model.like_type != "release")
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
    def __init__(self, reading: Reading, defines: Sequence[str]) -> None:
        self.reading, self.model = reading, (model := reading.model)
        # A path of the same length as that of CMake's folder, so that one in a macro gives data of the same size.
        os.makedirs(work := f"{os.path.dirname(model.build)}/other", exist_ok=True)
        self.place, self.prefix = layout.choose(work), model.cache["CMAKE_INSTALL_PREFIX"]
        archs = ",".join((*reading.keywords, *map(str, reading.archs)))
        self.request = Request(
            source=model.source, defines=[*tool_defines(model), *defines], archs=archs or None, prefix=self.prefix
        )
        stages = open_stages(self.place, self.request)
        settings = stages.choices.settings
        # CMake has read these from the environment already, so they are in the recipes.
        settings.flags, settings.environment_archs, settings.launchers = {}, None, {}
        known = {name.lower(): value for name, value in model.cache.items() if not is_cmake_variable(name)}
        known |= {checkout_option(name).lower(): folder for name, folder in model.downloads.items()}
        settings.options.update(known | settings.options)
        self.planned = stages.plan()
        self.options = [
            f"{name}={known[name.lower()]}" for name in stages.choices.options.declared if name.lower() in known
        ]
        self.results, self.paths, self.absolute = stages.results(self.planned), stages.paths, stages.paths.absolute
        self.graph, self.launcher = self.planned.lowered.graph, self.planned.project.root.project.compile_with
        self.generated_at = self.place.out + f"/{GENERATED_SUBFOLDER}" * reading.uses_subfolder
        self.header_checks = header_checks.find(model)
        self.checked_headers = {
            model.commands[name, source].output: header
            for name, headers in self.header_checks.items()
            for source, header in headers.items()
        }
        self.names = self._pairs()  # buildpy's name for each CMake target
        self.built = dict(model.by_file)  # CMake's name for each program and library, by its files on either side
        for name in self.names.keys() & model.by_file.values():
            self.built |= dict.fromkeys(map(self.absolute, self.graph.nodes[self.names[name]].products), name)
        self._by_name: dict[str, list[str]] = {}
        for path in reading.generated:
            self._by_name.setdefault(os.path.basename(path), []).append(path)
        self._source_names: dict[str, str] = {}

    @cached_property
    def compiles(self) -> list[tuple[str, Command | None, Compile | None]]:
        """Each source of each target, with its compile on either side."""
        ours = {}
        for name, node in self.graph.nodes.items():
            for each in map(self.graph.compiles.__getitem__, node.compiles):
                forced = self.planned.lowered.prepared[each.flags].unit.force_includes
                is_check = name.endswith(".headers") and self.is_generated(self.absolute(each.source)) and forced
                source = self.source_name(self.absolute(forced[-1] if is_check else each.source))
                ours[name.removesuffix(".headers") if is_check else name, source] = each
        found: list[tuple[str, Command | None, Compile | None]] = []
        for (target, path), command in self.model.commands.items():
            if "/cmake_pch." not in path and not self.is_unused(target):
                source = self.source_name(self.checked_headers.get(command.output, path))
                found.append((f"{source} ({target})", command, ours.pop((self.names.get(target, ""), source), None)))
        return found + [(f"{source} ({target})", None, action) for (target, source), action in ours.items()]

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

    def is_unused_file(self, path: str) -> bool:
        """Whether a generated file is that of a downloaded package, whose recipe is read only if it is needed."""
        return any(layout.is_inside(path, self.model.folders.get(each, "/-")) for each in self.model.downloads.values())

    def as_cmakes(self, path: str) -> str:
        """CMake's path for a file or folder of buildpy's. One in a command's own folder goes by its name."""
        if not layout.is_inside(path, self.place.out):
            return path
        if layout.is_inside(path, f"{self.place.out}/gen"):
            named = self._by_name.get(os.path.basename(path), [path])
            return next((each for each in named if not self.model.is_generated(each)), named[0])
        start = self.generated_at if layout.is_inside(path, self.generated_at) else self.place.out
        return self.model.build + path[len(start) :]

    def source_name(self, path: str) -> str:
        """A source's name for comparing."""
        if path not in self._source_names:
            theirs = self.as_cmakes(path)
            is_generated, real = self.is_generated(theirs), os.path.realpath
            name = self.model.shown(theirs) if is_generated else os.path.relpath(real(theirs), real(self.model.source))
            self._source_names[path] = "generated " * is_generated + name
        return self._source_names[path]

    def normalize_paths(self, given: str) -> str:
        """Text with each side's folders replaced by the same placeholders."""
        if "/" not in given:
            return given
        own = f"(?:{'|'.join(map(re.escape, (self.model.build, self.place.out, *self.model.binary_folders)))})"
        own += r"[\w./+@~-]*"
        given = re.sub(own, lambda found: f"<{self.built[found[0]]}>" if found[0] in self.built else found[0], given)
        for folder in (self.model.build, f"{self.place.out}/{GENERATED_SUBFOLDER}", self.place.out):
            given = replace_folder(given, folder, "BUILD")
        for folder in (os.path.realpath(self.model.source), self.model.source):
            given = replace_folder(given, folder, "SOURCE")
        given = re.sub(r"\$\{pcfiledir\}(/\.\.)*", self.prefix, given)
        given = re.sub(r"(?<![\w./])(/[\w.+-]+)+", lambda found: _as_tool(found[0]), given)
        return re.sub(r"SOURCE/[^\s\"']*", lambda found: os.path.normpath(found[0]), given)


@cache
def _as_tool(path: str) -> str:
    """A program's path made comparable, as each build finds its own."""
    is_program = os.path.isfile(path) and os.access(path, os.X_OK)
    return re.sub(r"^python[0-9.]*$", "python", os.path.basename(path)) if is_program else path
