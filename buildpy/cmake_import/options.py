"""Finds a project's options, and chooses the configurations in which to try those that are to vary."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, product

from msgspec import Struct

from buildpy.cmake_import.cmake import text
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.errors import UserError, suggest
from buildpy.gpu.arch import split_list
from buildpy.recipe.expressions.expression import BOOLEANS
from buildpy.settings.request import is_cmake_variable

MAX_CONFIGURATIONS = 100
BUILD_TYPE = "CMAKE_BUILD_TYPE"
ANY_VALUE = "90210"  # stands for every value that a project does not test for
_ARCH = re.compile(r"(sm_?)?(\d\d\d?|\d\d?\.\d)[af]?(-real|-virtual|\+ptx)?|gfx\w+(:\w+[+-])*", re.I).fullmatch


class Declared(Struct):
    place: str
    help: str
    default: str
    is_bool: bool
    choices: list[str] = []


class Axis(Struct):
    """An option that varies. Its first value is that of the user's folder."""

    name: str
    values: list[str]
    help: str = ""
    is_bool: bool = False
    is_archs: bool = False
    is_of_environment: bool = False  # the import varies it by itself, and never together with another

    @property
    def variable(self) -> str:
        return f"ENV{{{self.name}}}" if self.is_of_environment else self.name


def declared_in(model: Model) -> dict[str, Declared]:
    found: dict[str, Declared] = {}
    for event in model.trace.of("option", "cmake_dependent_option", "set", "set_property"):
        args, place = [*event.args, "", ""], model.place(event)
        if event.command == "set_property":
            if args[0] == "CACHE" and args[1] in found and "STRINGS" in args:
                found[args[1]].choices = event.words[event.words.index("STRINGS") + 1 :]
        elif is_cmake_variable(args[0]) or model.download_of(event.folder):
            continue
        elif args[0] not in model.cache and event.command != "cmake_dependent_option":
            continue  # a plain variable hides it
        elif event.command == "set":
            at = args.index("CACHE")
            found.setdefault(args[0], Declared(place, args[at + 2], ";".join(args[1:at]), args[at + 1] == "BOOL"))
        else:
            found.setdefault(args[0], Declared(place, args[1], args[2] or "OFF", True))
    return found


def _are_archs(name: str, words: list[str]) -> bool:
    return bool(re.search("ARCH|GPU|_SM", name.upper()) and words and all(map(_ARCH, words)))


def arch_variables(model: Model) -> dict[str, list[str]]:
    """The variables by which a user chooses archs, with the archs in each."""
    found = {name: words for name, value in model.cache.items() if _are_archs(name, words := split_list(value))}
    at_end = list(filter(_ARCH, split_list(model.trace.archs)))
    return found | {f"CMAKE_{name}_ARCHITECTURES": at_end for name in ("CUDA", "HIP")}


def at_default(model: Model, declared: dict[str, Declared]) -> set[str]:
    return {name for name, each in declared.items() if model.cache.get(name) == each.default}


def axes_of(given: Sequence[str], model: Model, declared: dict[str, Declared]) -> list[Axis]:
    """Parse the arguments of --vary. Each is NAME, or NAME=a,b. A name may be given again, with more values."""
    axes: dict[str, Axis] = {}
    for each in given:
        name, equals, listed = each.partition("=")
        axis = axes.setdefault(name, _axis(name, model, declared))
        values = listed.split(",") if equals else _other_values(axis, declared.get(name))
        if axis.is_bool and (odd := [value for value in values if value.lower() not in BOOLEANS]):
            raise UserError(f"--vary {name}: '{odd[0]}' is not a boolean", hint="leave the values out")
        values = [_switch(value) if axis.is_bool else value for value in values]
        axis.values = list(dict.fromkeys([*axis.values, *values]))
    for axis in axes.values():
        words = [word for value in axis.values for word in split_list(value)]
        axis.is_archs = _are_archs(axis.name, words)
        if is_cmake_variable(axis.name) and not axis.is_archs and axis.name != BUILD_TYPE:
            hint = f"of CMake's own variables, {BUILD_TYPE} and the lists of archs can vary"
            raise UserError(f"{axis.name} cannot become an option", hint=hint)
        if len(axis.values) < 2:
            raise UserError(f"--vary {axis.name} has no other value to try", hint=f"write --vary {axis.name}=a,b")
        if axis.is_archs:  # alone and together, which shows whether a source is for one arch or for all
            axis.values = list(dict.fromkeys([*axis.values, ";".join(dict.fromkeys(words))]))
    return list(axes.values())


def _axis(name: str, model: Model, declared: dict[str, Declared]) -> Axis:
    if name not in {*model.cache, *declared} and name != "BUILD_SHARED_LIBS" and not is_cmake_variable(name):
        raise UserError(f"--vary {name}: the project has no such option", hint=suggest(name, declared))
    if not name.isidentifier():
        raise UserError(f"--vary {name}: a recipe's option has letters, digits and _ alone", hint="rename it first")
    known = declared.get(name)
    value = model.cache.get(name, known.default if known else "")
    is_bool = known.is_bool if known else name == "BUILD_SHARED_LIBS" or value.upper() in ("ON", "OFF")
    return Axis(name, [_switch(value) if is_bool else value], known.help if known else "", is_bool)


def _switch(value: str) -> str:
    return "ON" if text.is_true(value) else "OFF"


def _other_values(axis: Axis, declared: Declared | None) -> list[str]:
    if axis.is_bool:
        return ["ON", "OFF"]
    if axis.name == BUILD_TYPE:
        return ["Release", "Debug"]
    if declared and declared.choices:
        return declared.choices
    items = split_list(axis.values[0])
    return items if len(items) > 1 else []


def configurations(axes: Sequence[Axis]) -> list[tuple[int, ...]]:
    """The configurations to try, as an index into every axis: the user's own, each change alone, then each pair."""
    found = [each for size in (0, 1, 2) for each in _changed(axes, size)]
    if len(found) > MAX_CONFIGURATIONS:
        cause = f"--vary would need {len(found):,} configurations, past the limit of {MAX_CONFIGURATIONS}"
        raise UserError(cause, hint="vary fewer options or values")
    return found


def _changed(axes: Sequence[Axis], size: int) -> Iterator[tuple[int, ...]]:
    for chosen in combinations(range(len(axes)), size):
        if size < 2 or not any(axes[at].is_of_environment for at in chosen):
            yield from product(*(range(1, len(axis.values)) if at in chosen else [0] for at, axis in enumerate(axes)))


def not_varied(declared: dict[str, Declared], varied: Sequence[str]) -> list[str]:
    """The options that were not varied, as one line for each file that declares some."""
    by_file: dict[str, list[tuple[str, str]]] = {}
    for name, each in declared.items():
        if name not in varied:
            by_file.setdefault(each.place.rpartition(":")[0], []).append((each.place, name))
    return [f"{found[0][0]}: {', '.join(name for _, name in found)}" for found in by_file.values()]
