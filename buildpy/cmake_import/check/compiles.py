"""Compares the compiles, file by file, and the files that templates give."""

import os
import re
from collections.abc import Iterator
from itertools import filterfalse

from buildpy.builddir import files
from buildpy.cmake_import import arguments
from buildpy.cmake_import.arguments import PATH_KEYS, Compile, Setting
from buildpy.cmake_import.check.sides import Comparison, Sides, describe_differences
from buildpy.toolchains.file_kinds import is_header

_SPELLED = {"defines": "-D", "include_dirs": "-I", "force_includes": "-include ", "std": "-std="}
# These change no code, or each tool adds its own for the toolkit.
_PASSED_OVER = re.compile(r"-O0|-UNDEBUG|(-Xcompiler=)?-pthread|-D__HIP_(PLATFORM_\w+|ROCclr__)(=1?)?").fullmatch
_GENERATED, _PYTHON = "-I for generated headers", " for Python's headers"


def compare(sides: Sides) -> Comparison:
    model, graph, result = sides.model, sides.graph, Comparison("compile")
    ours = {
        (name, sides.source_name(sides.absolute(each.source))): each.flags
        for name, node in graph.nodes.items()
        for each in map(graph.compiles.__getitem__, node.compiles)
    }
    build_type = sides.planned.plan.build_type
    unmatched = "" if build_type == model.build_type else build_type  # the import's notes tell of its flags
    for (target, path), command in model.commands.items():
        if "/cmake_pch." in path or sides.is_unused(target):
            continue
        source = sides.source_name(path)
        if flags := ours.pop((sides.names.get(target, ""), source), None):
            words = sides.planned.lowered.prepared[flags].full_args
            mine = arguments.read(flags.language, words, sides.place.ninja_dir, unmatched)
            theirs = arguments.read(flags.language, [*command.words, *command.precompiled], command.folder, "")
            result.add(f"{source} ({target})", _differences(mine, theirs, sides))
        else:
            result.add(f"{source} ({target})", ["only CMake compiles it"])
    for target, source in ours:
        result.add(f"{source} ({target})", ["only buildpy compiles it"])
    return result


def _differences(mine: Compile, theirs: Compile, sides: Sides) -> Iterator[str]:
    ours, cmakes = ([_spelled(each, mine.language, sides) for each in side.settings] for side in (mine, theirs))
    searched = [each.words[0] for each in theirs.settings if each.key.endswith("include_dirs")]
    if _GENERATED in ours or not any(_holds_headers(each, sides) for each in searched if sides.is_generated(each)):
        ours, cmakes = [*ours, _GENERATED], [*cmakes, _GENERATED]
    cmakes += [each for each in ours if each == f"-I{_PYTHON}"]  # every Python module gets them
    if mine.language not in ("c", "cxx"):  # the dep `openmp` reaches every language
        cmakes += [each for each in ours if each.endswith("-fopenmp")]
    yield from describe_differences(filterfalse(_PASSED_OVER, cmakes), filterfalse(_PASSED_OVER, ours))
    if mine.archs != theirs.archs and not theirs.keyword:
        first_archs, second_archs = (", ".join(map(str, each.archs)) or "none" for each in (theirs, mine))
        yield f"the archs are {first_archs} in CMake and {second_archs} in buildpy"
    first_found, then_found = _winners(mine, sides), _winners(theirs, sides)
    if any(then_found.get(name, folder) != folder for name, folder in first_found.items()):
        yield "include folders that hold a header of the same name are searched in another order"


def _holds_headers(folder: str, sides: Sides) -> bool:
    made = (each for each in sides.model.manifest_outputs if each.startswith(f"{folder}/"))
    return any(map(is_header, [*made, *(os.listdir(folder) if os.path.isdir(folder) else ())]))


def _spelled(setting: Setting, language: str, sides: Sides) -> str:
    key, words, _ = arguments.plain(setting)
    text = " ".join(words).strip()
    if key == "include_dirs" and sides.is_generated(text):
        return _GENERATED
    if key in PATH_KEYS:
        text = _PYTHON if os.path.isfile(f"{text}/Python.h") else sides.source_name(text)
    elif language == "cuda":  # the two tools escape nvcc's arguments in different ways
        text = re.sub(r"\\+(?=[,\"$`])", "", text)
        text = re.sub(r"^-Xcompiler=(?=-[fWm])", "", text)  # nvcc forwards these to the host compiler anyway
    return _SPELLED.get(key, "" if key.endswith("_flags") else f"{key}=") + sides.normalize_paths(text)


def _winners(compile: Compile, sides: Sides) -> dict[str, str]:
    """The folder in which each top-level header is found."""
    keys = ("include_dirs", "system_include_dirs")
    folders = [os.path.realpath(each.words[0]) for key in keys for each in compile.settings if each.key == key]
    return {
        name: folder
        for folder in reversed(folders)
        for name in (os.listdir(folder) if os.path.isdir(folder) and not sides.is_generated(folder) else ())
        if is_header(name)
    }


def compare_rendered(sides: Sides) -> Comparison:
    model, result = sides.model, Comparison("configured file")
    ours: dict[str, list[str]] = {}
    for path, data in sides.results.generated.items():
        ours.setdefault(os.path.basename(path), []).append(sides.normalize_paths(os.fsdecode(data)))
    written = (model.written_by(event) for event in model.trace.of("configure_file", "file"))
    for path in dict.fromkeys(
        each
        for each in written
        if os.path.basename(each) in ours and (each in model.in_sources or os.path.isfile(each))
    ):
        theirs = sides.normalize_paths(os.fsdecode(model.in_sources.get(path) or files.read(path))).splitlines()
        differences = (
            list(describe_differences(map(repr, theirs), map(repr, each.splitlines())))
            for each in ours[os.path.basename(path)]
        )
        result.add(model.shown(path), sorted(differences, key=len)[0])
    return result
