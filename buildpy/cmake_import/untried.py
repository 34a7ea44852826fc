"""Finds the inputs that a project's code looks at, so that recipes refuse the values which the import never tried."""

import json
import re
from collections.abc import Collection, Iterator, Sequence

from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.arguments import Setting
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.text import Command
from buildpy.cmake_import.options import BUILD_TYPE, arch_variables
from buildpy.graph.unit import CMAKE_OPTIMIZATION, DEV

# These hand a value on as it is, or only show it.
_PASSES_ON = ("message", "set_property", "set_target_properties", "mark_as_advanced", "unset", "endif", "endforeach")
_ONLY_IF_SET = ("NOT", "DEFINED", "AND", "OR", "STREQUAL", "", "CMAKE_CONFIGURATION_TYPES")


def own_code(model: Model) -> Iterator[tuple[str, Command]]:
    """The project's own commands that ran, as they are written, with their places."""
    for path, commands in model.trace.code.items():
        if not model.download_of(path) and not is_inside(path, model.build):
            yield from ((f"{model.shown(path)}:{line}", command) for line, command in commands.items())


def _uses(model: Model, variables: Collection[str]) -> list[tuple[str, Command]]:
    """The commands whose effect may depend on these variables, or on those that get their values."""
    code, names = (
        [(place, each, set(re.findall(r"\w+", " ".join(each.args)))) for place, each in own_code(model)],
        set[str](),
    )
    new = set(variables)
    while new:
        names |= new
        new = {each.args[0] for _, each, words in code if each.name == "set" and words & names} - names

    def only_asks_if_set(command: Command) -> bool:
        words = (arg.strip("${}") for arg in command.args)
        return all(word in names or word in _ONLY_IF_SET or re.fullmatch(r"\w+_\w+", word) for word in words)

    return [
        (place, each)
        for place, each, words in code
        if words & names
        and each.name not in ("set", *_PASSES_ON)
        and not (each.name == "if" and only_asks_if_set(each))
    ]


def where_archs_matter(model: Model) -> str:
    """The first place where the project's code looks at the archs, if there is one."""
    return next((place for place, _ in _uses(model, arch_variables(model))), "")


def of_archs(model: Model, tried: Sequence[Sequence[str]]) -> list[Setting]:
    """`tried` has the archs of each configuration, with no word on PTX."""
    place, lists = where_archs_matter(model), sorted({tuple(sorted(each)) for each in tried if each})
    if not place or not lists or _sets_its_own_archs(model):
        return []
    every = sorted({arch for each in lists for arch in each})
    asked = 'archs | map("regex_replace", "[-+:].*", "")'
    if all((arch,) in lists for arch in every):
        when = f'{asked} | reject("in", {json.dumps(every)}) | list'
    else:
        when = f'{asked} | unique | sort | join(",") not in {json.dumps([",".join(each) for each in lists])}'
    shown = " and ".join(",".join(each) for each in lists)
    text = f"{place} looks at the archs, and the import tried only {shown}, not \0archs | join(',')\0"
    return [Setting("refuse", (f"{text}. Import with --vary to try more",), when)]


def _sets_its_own_archs(model: Model) -> bool:
    """Whether CMake's user has no say, so that no other archs can be tried."""
    names, code = arch_variables(model), [each for _, each in own_code(model)]
    is_set = any(
        it.name == "set" and it.args[0] in names and not re.search(r"\$|CACHE", "".join(it.args)) for it in code
    )
    return is_set and not any(it.name == "if" and any(name in arg for name in names for arg in it.args) for it in code)


def of_build_types(model: Model, tried: Collection[str]) -> list[Setting]:
    others = "|".join(each.upper() for each in CMAKE_OPTIMIZATION if each not in tried)
    marks = re.compile(rf"\$<CONFIG:|^CMAKE_(C|CXX|CUDA|HIP|\w+_LINKER)_FLAGS_({others})$")
    places = [place for place, _ in _uses(model, [BUILD_TYPE])]
    places += [place for place, each in own_code(model) if any(map(marks.search, each.args))]
    places += [model.place(each) for each in model.trace.of("install") if "CONFIGURATIONS" in each.words]
    if not places or not others:
        return []
    # CMake has no `dev`, which takes the settings of a release.
    allowed = [*tried, *([DEV] if "release" in tried else ())]
    text = f"{places[0]} looks at the build type, and the import tried only {' and '.join(tried)}"
    return [
        Setting("refuse", (f"{text}. Import with --vary {BUILD_TYPE}",), f"build_type not in {json.dumps(allowed)}")
    ]
