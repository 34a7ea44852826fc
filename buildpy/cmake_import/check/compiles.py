"""Compares the compiles, file by file."""

import os
import re
from collections.abc import Iterator
from itertools import filterfalse, pairwise

from buildpy.cmake_import import arguments, search_order
from buildpy.cmake_import.arguments import PATH_KEYS, Compile, Setting
from buildpy.cmake_import.check.sides import Comparison, Sides, describe_differences
from buildpy.cmake_import.reading import own_launchers
from buildpy.toolchains.file_kinds import is_header

_SPELLED = {"defines": "-D", "include_dirs": "-I", "force_includes": "-include ", "std": "-std="}
# These change no code, or each tool adds its own for the toolkit.
_PASSED_OVER = re.compile(
    r"-O0|-UNDEBUG|(-Xcompiler=|-Xarch_host )?-pthread|-D__HIP_(PLATFORM_\w+|ROCclr__)(=1?)?"
).fullmatch
_GENERATED, _PYTHON = "-I for generated headers", " for Python's headers"
_OF_ONE_FILE = {"-o", "-MF", "-MT"}


def compare(sides: Sides) -> Comparison:
    model, result, known = sides.model, Comparison("compile"), dict[object, list[str]]()
    unmatched = "" if model.like_type == model.build_type else model.like_type  # it adds only -g
    launchers = [" ".join(map(sides.normalize_paths, words)) for words in own_launchers(model)]
    own_launcher = " ".join(map(sides.normalize_paths, sides.launcher))
    for subject, command, action in sides.compiles:
        if not (command and action):
            result.add(subject, [f"only {'CMake' if command else 'buildpy'} compiles it"])
            continue
        pairs = pairwise(["", *command.words])
        words = (*(pair[1] for pair in pairs if _OF_ONE_FILE.isdisjoint(pair)), *command.precompiled)
        words += ("-include", header) if (header := sides.checked_headers.get(command.output)) else ()
        if (key := (action.flags, words)) not in known:
            language, given = action.flags.language, sides.planned.lowered.prepared[action.flags].full_args
            mine = arguments.read(language, given, sides.place.ninja_dir, unmatched)
            theirs = arguments.read(language, words, command.folder, model.like_type if unmatched else "")
            known[key] = list(_differences(mine, theirs, sides))
            if launchers != [own_launcher]:
                known[key] += describe_differences(
                    filter(None, launchers), filter(None, [own_launcher]), "starts it with"
                )
                known[key] += ["CMake starts only some compiles so"] * (not known[key])
        result.add(subject, known[key])
    return result


def _differences(mine: Compile, theirs: Compile, sides: Sides) -> Iterator[str]:
    ours, cmakes = ([_spelled(each, mine.language, sides) for each in side.settings] for side in (mine, theirs))
    searched = search_order.searched(theirs.settings)
    if _GENERATED in ours or not any(_holds_headers(each, sides) for each in searched if sides.is_generated(each)):
        ours, cmakes = [*ours, _GENERATED], [*cmakes, _GENERATED]
    cmakes += [each for each in ours if each == f"-I{_PYTHON}"]  # every Python module gets them
    if mine.language not in ("c", "cxx"):  # the dep `openmp` reaches every language
        cmakes += [each for each in ours if each.endswith("-fopenmp")]
    yield from describe_differences(filterfalse(_PASSED_OVER, cmakes), filterfalse(_PASSED_OVER, ours))
    if mine.archs != theirs.archs and not theirs.keyword:
        first_archs, second_archs = (", ".join(map(str, each.archs)) or "none" for each in (theirs, mine))
        yield f"the archs are {first_archs} in CMake and {second_archs} in buildpy"
    order = [os.path.realpath(sides.as_cmakes(each)) for each in search_order.searched(mine.settings)]
    pairs = ([os.path.realpath(each) for each in pair] for pair in search_order.contested(searched))
    if any(first in order and second in order and order.index(first) > order.index(second) for first, second in pairs):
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
        text = _PYTHON if os.path.isfile(f"{text}/Python.h") else " ".join(map(sides.source_name, words))
    elif language == "cuda":  # the two tools escape nvcc's arguments in different ways
        text = re.sub(r"\\+(?=[,\"$`])", "", text)
        text = re.sub(r"(?<!\S)-Xcompiler=(?=-[fWm])", "", text)  # nvcc forwards these to the host compiler anyway
    return _SPELLED.get(key, "" if key.endswith("_flags") else f"{key}=") + sides.normalize_paths(text)
