"""Compares the compiles that the new recipes give with CMake's own, file by file."""

import os
import re
import tempfile
from collections.abc import Iterator

from msgspec import Struct

from buildpy.migrate import arguments
from buildpy.migrate.arguments import PATH_KEYS, Compile, Setting
from buildpy.migrate.draft import Draft
from buildpy.migrate.file_api import Model
from buildpy.migrate.generated import Copies
from buildpy.pipeline import open_stages
from buildpy.prepare.settings import Request
from buildpy.store import layout
from buildpy.toolchains.file_kinds import is_header

_SPELLED = {"defines": "-D", "include_dirs": "-I", "force_includes": "-include ", "std": "-std="}


class Comparison(Struct):
    same: int = 0
    different: dict[str, list[str]] = {}  # the files, by their difference


def compare(model: Model, drafts: list[Draft], copies: Copies, defines: list[str]) -> Comparison:
    """`defines` are the arguments for -D that make buildpy use CMake's compilers and build type."""
    result, names = Comparison(), {draft.cmake_name: draft.name for draft in drafts}
    with tempfile.TemporaryDirectory() as work:
        place = layout.choose(work)
        stages = open_stages(place, Request(source=model.source, defines=defines))
        # CMake has read these from the environment already, so they are in the recipes.
        stages.choices.settings.flags, stages.choices.settings.environment_archs = {}, None
        planned = stages.plan()
    graph, build_type = planned.lowered.graph, planned.plan.build_type
    ours = {
        (name, os.path.realpath(stages.paths.absolute(each.source))): each.flags
        for name, node in graph.nodes.items()
        for each in map(graph.compiles.__getitem__, node.compiles)
    }
    unmatched = "" if build_type == model.build_type else build_type  # the notes tell of its flags
    for (target, path), command in model.commands.items():
        if "/cmake_pch." in path:
            continue
        flags = ours.get((names.get(target, ""), os.path.realpath(copies.place_of(path))))
        if flags is None:
            difference = "only CMake compiles it"
        else:
            words = planned.lowered.prepared[flags].full_args
            mine = arguments.read(flags.language, words, place.ninja_dir, unmatched)
            theirs = arguments.read(flags.language, command.words, command.folder, "")
            theirs.settings = copies.moved(theirs.settings)
            difference = "; ".join(_differences(mine, theirs, place.out, model))
        if difference:
            result.different.setdefault(difference, []).append(f"{os.path.relpath(path, model.source)} ({target})")
        else:
            result.same += 1
    return result


def _differences(mine: Compile, theirs: Compile, out: str, model: Model) -> Iterator[str]:
    ours = [_spelled(setting, mine.language, model).replace(out, model.build) for setting in mine.settings]
    cmakes = [_spelled(setting, mine.language, model) for setting in theirs.settings]
    for who, first, second in (("CMake", cmakes, ours), ("buildpy", ours, cmakes)):
        if extra := [each for each in first if each not in second and each != "-O0"]:
            yield f"only {who} has {' '.join(extra)}"
    if mine.archs != theirs.archs and not theirs.keyword:
        first_archs, second_archs = (", ".join(map(str, each.archs)) or "none" for each in (theirs, mine))
        yield f"the archs are {first_archs} in CMake and {second_archs} in buildpy"
    first_found, then_found = _winners(mine), _winners(theirs)
    if any(then_found.get(name, folder) != folder for name, folder in first_found.items()):
        yield "include folders that hold a header of the same name are searched in another order"


def _spelled(setting: Setting, language: str, model: Model) -> str:
    key, words = arguments.plain(setting)
    text = " ".join(words).strip()
    if key in PATH_KEYS:
        text = os.path.realpath(text).removeprefix(os.path.realpath(model.source) + "/")
    elif language == "cuda":  # the two tools escape nvcc's arguments in different ways
        text = re.sub(r"\\+(?=[,\"$`])", "", text)
    return _SPELLED.get(key, "" if key.endswith("_flags") else f"{key}=") + text


def _winners(compile: Compile) -> dict[str, str]:
    """The folder in which each top-level header is found."""
    keys = ("include_dirs", "system_include_dirs")
    folders = [os.path.realpath(each.words[0]) for key in keys for each in compile.settings if each.key == key]
    return {
        name: folder
        for folder in reversed(folders)
        for name in (os.listdir(folder) if os.path.isdir(folder) else ())
        if is_header(name)
    }
