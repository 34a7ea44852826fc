"""Compares what each target of the installed package gives its users with what CMake's export gives them."""

import shlex
from collections.abc import Iterable, Iterator

from buildpy.builddir import install
from buildpy.cmake_import import arguments, link_line, usage
from buildpy.cmake_import.arguments import PATH_KEYS, Setting
from buildpy.cmake_import.check.sides import Comparison, Sides, describe_differences
from buildpy.cmake_import.cmake import exports, genex
from buildpy.cmake_import.cmake.exports import PREFIX
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.package_folders import from_prefix
from buildpy.install.packages import closure

# A package of buildpy's names the compilers' own libraries, so that a C compiler can link. CMake adds them later.
_OF_COMPILERS = {
    *(f"-l{name}" for name in ("m", *link_line.OF_COMPILERS, *link_line.RUNTIMES)),
    *(f"the dep {name}" for name in ("threads", "cuda::runtime", "hip::runtime")),
    *("the headers of threads", "-pthread"),
}
_PASSED_ON = ("COMPILE_DEFINITIONS", "COMPILE_OPTIONS", "INCLUDE_DIRECTORIES", "LINK_LIBRARIES", "LINK_OPTIONS")


def compare(sides: Sides, stored: install.Install) -> Comparison:
    result, names = Comparison("exported target"), {}
    for name, part in stored.parts.items():
        for project in [part.project] if part.project else stored.versions:
            namespace = stored.packages[project].namespace if project in stored.packages else f"{project}::"
            names[part.export_name or namespace + name] = name
    for name, export in sides.reading.exports.items():
        if export.name not in names:
            result.add(export.name, ["only CMake's package has it"])
            continue
        theirs = dict.fromkeys(_of_cmake(sides, name))
        ours = list(_of_buildpy(sides.model, stored, names[export.name], theirs))
        first, second = ([each for each in side if each not in _OF_COMPILERS] for side in (theirs, ours))
        result.add(export.name, describe_differences(first, second, "gives its users"))
    return result


def _of_cmake(sides: Sides, name: str) -> Iterator[str]:
    model, exported, words = sides.model, sides.reading.exports, []
    for each, compiles in exports.reached(model, exported, name).items():
        if package := sides.reading.externals.name_of(each):
            yield from _of_package(package, compiles)
        elif each in exported:
            given = exported[each].properties
            if compiles:
                yield from (f"the headers of {it}" for it in usage.runtimes_in(model, given))
                yield from _of_compile(usage.settings_in(model, given))
            words += [model.file_of(each)] if "nameOnDisk" in model.targets.get(each, ()) else []
            words += [f"-L{folder}" for folder in genex.items(model, given["INTERFACE_LINK_DIRECTORIES"])]
            words += usage.words_in(model, given["INTERFACE_LINK_OPTIONS"])
            unknown = (key for key in _PASSED_ON if not genex.is_known(model, given[f"INTERFACE_{key}"]))
            yield from (f"an expression in INTERFACE_{key} that the import cannot evaluate" for key in unknown)
        else:
            words += shlex.split(each.replace("$$", "$")) if each[0] == "-" else [each if "/" in each else f"-l{each}"]
    yield from _of_link(words)


def _of_buildpy(model: Model, stored: install.Install, name: str, theirs: dict[str, None]) -> Iterator[str]:
    def onward(part: install.Part) -> bool:
        return not part.description.is_external

    compiled = closure(stored, [name], lambda part: part.public_deps if onward(part) else ())
    for each in closure(stored, [name], lambda part: part.user_deps if onward(part) else ()):
        part = stored.parts[each]
        words = [*(f"/{file.destination}" for file in part.products[:1]), *part.link, *part.link_flags]
        given = _of_link(word.replace(install.PREFIX, f"{PREFIX}/") for word in words)
        if part.usage and each in compiled:
            given += _of_compile(_settings(model, part.usage))
        if onward(part):
            yield from given
            continue
        # CMake may name the very folders and libraries for which the recipes have an external.
        shared = [it for it in given if it in theirs and it not in _OF_COMPILERS]
        yield from shared
        yield from (it for it in _of_package(each, each in compiled) if it in theirs or not shared)


def _settings(model: Model, given: install.Usage) -> Iterator[Setting]:
    yield from (Setting("include_dirs", (each,)) for each in given.include_dirs)
    yield Setting("force_includes", given.force_includes)
    for language in map(str.lower, model.compiler_ids):
        flags = [*(f"-D{it}" for it in given.defines), *given.flags.get("host", ()), *given.flags.get(language, ())]
        yield from arguments.read(language, flags, model.build, model.build_type).settings


def _of_package(name: str, compiles: bool) -> list[str]:
    return [f"the dep {name}", *[f"the headers of {name}"] * compiles]


def _of_compile(settings: Iterable[Setting]) -> Iterator[str]:
    for key, words, _ in settings:
        if key in PATH_KEYS:
            yield from (f"{'-include ' if key == 'force_includes' else '-I'}{from_prefix(it)}" for it in words)
        elif key.endswith("_flags"):
            yield from (f"{word} for {key.removesuffix('_flags')}" for word in words if word != "-pthread")
        elif key != "std":
            yield f"-D{words[0]}" if key == "defines" else f"{key}: {words[0]}"


def _of_link(words: Iterable[str]) -> list[str]:
    """A library goes by its name, whether it is taken whole or not, as the links of the build have shown that."""
    line = link_line.read((word for word in words if not link_line.is_mode(word)), "/", {}, "/-")
    return [*(f"-l{name}" for name in line.outside), *line.flags]
