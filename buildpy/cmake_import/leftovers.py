"""Accounts for the rest of the trace: each command and property that is not carried over gets a note."""

import os
import re
from collections.abc import Collection, Container, Iterable, Iterator
from glob import escape, glob
from itertools import pairwise

from buildpy.builddir.layout import is_inside
from buildpy.cmake_import.cmake import rules, text
from buildpy.cmake_import.cmake.file_api import Model
from buildpy.cmake_import.cmake.keeper import users_cache
from buildpy.cmake_import.cmake.trace import Event
from buildpy.cmake_import.draft import Notes
from buildpy.cmake_import.targets import usual_folder
from buildpy.graph.unit import CMAKE_OPTIMIZATION
from buildpy.toolchains.caches import caches_in
from buildpy.toolchains.file_kinds import is_header, language_of_file

# Other modules read these commands, and note what they leave.
_READ_ELSEWHERE = re.compile(
    r"project|add_(library|executable|test|dependencies)|(cmake_dependent_)?option|install|fetchcontent_declare"
    r"|write_basic_package_version_file|pkg_\w+|\w+_discover_tests"
).fullmatch
_ONLY_COMPUTES = re.compile(r"GLOB.*|\w+_PATH|MAKE_DIRECTORY|LOCK|REMOVE.*|READ_SYMLINK").fullmatch  # forms of file()
_READS = re.compile(r"READ|STRINGS|SIZE|TIMESTAMP|MD5|SHA.*").fullmatch
_FOR_TOOLS = re.compile(
    r"\.(log|pyc)$|/\.(cmake|vscode|idea)/|/(compile_commands\.json|CMake(User)?Presets\.json|\.clangd|\.gitignore)$"
).search
# Properties whose whole effect shows in the commands, file names, tests or install scripts that are compared.
_SHOWN = re.compile(
    r"(INTERFACE|IMPORTED|MAP_IMPORTED|COMPILE|LINK|LINKER|INCLUDE|STATIC_LIBRARY|PRECOMPILE|UNITY|SKIP|EXPORT)_?\w*"
    r"|\w*(OUTPUT_NAME|OUTPUT_DIRECTORY|POSTFIX|RPATH|STANDARD|EXTENSIONS|VISIBILITY|ARCHITECTURES|EXCLUDE_FROM)\w*"
    r"|(SO)?VERSION|PREFIX|SUFFIX|NO_\w+|SOURCES|LANGUAGE|GENERATED|HEADER_\w+|(PUBLIC|PRIVATE)_HEADER|SYSTEM"
    r"|CUDA_(SEPARABLE_COMPILATION|RESOLVE_DEVICE_SYMBOLS|RUNTIME_LIBRARY)|POSITION_INDEPENDENT_CODE|DEFINE_SYMBOL"
    r"|INTERPROCEDURAL_OPTIMIZATION\w*|ENABLE_EXPORTS|EXTERNAL_OBJECT|OBJECT_DEPENDS|DISABLE_PRECOMPILE_HEADERS"
    r"|RULE_LAUNCH_COMPILE|LANG_COMPILER_LAUNCHER|TEST_(INCLUDE_FILES?|LAUNCHER)|CROSSCOMPILING_EMULATOR|LABELS"
).fullmatch
# Properties for other platforms and for editors, and those that only say how CMake goes about its work.
_WITHOUT_EFFECT = re.compile(
    r"(VS|XCODE|MACOSX?|MACHO|OSX|WIN32|WINDOWS|MSVC|ANDROID|AIX|PDB|FRAMEWORK|BUNDLE|DEBUGGER|JOB_POOLS?|Fortran|Swift"
    r"|IMPORT|FIND|ADDITIONAL|CMAKE|CLEAN|COMPATIBLE|DEBUG|GLOBAL|TARGET|PREDEFINED|REPORT|VERIFY|ENABLED|DISABLED)_?\w*"
    r"|(USE_)?FOLDERS?|PROJECT_LABEL|INSTALL_NAME_DIR|BUILD_WITH_INSTALL_NAME_DIR|RULE_MESSAGES|SYMBOLIC|RESOURCE"
    r"|OPTIMIZE_DEPENDENCIES|CXX_SCAN_FOR_MODULES|DEPRECATION|ALLOW_DUPLICATE_CUSTOM_TARGETS|PACKAGES_\w+|PCH_\w+"
).fullmatch
_CHECKER = re.compile(r"LANG_(CLANG_TIDY\w*|CPPCHECK|CPPLINT|INCLUDE_WHAT_YOU_USE|ICSTAT)").fullmatch


def add_notes(model: Model, carried: Container[Event], notes: Notes) -> None:
    documented = {
        os.path.basename(path).removesuffix(".rst"): "/prop_tgt/" in path
        for kind in ("gbl", "dir", "sf", "inst", "tgt")
        for path in glob(f"{escape(model.cache['CMAKE_ROOT'])}/Help/prop_{kind}/*.rst")
    }
    for event in model.trace.events:
        if not event.is_own or event in carried or model.download_of(event.folder) or _READ_ELSEWHERE(event.command):
            continue
        place, command, words = model.place(event), event.command, event.words
        if command.startswith("set"):
            for name, value in _properties(event, documented):
                _note_property(place, name, value, notes)
        elif command == "execute_process":
            notes.add(place, "execute_process; what it gave is fixed", os.path.basename(event.after("COMMAND")))
        elif command.startswith(("check_", "try_")):
            notes.add(place, "checks of the compiler or the system; their results are fixed")
        elif command == "externalproject_add":
            notes.lose(place, "ExternalProject_Add; write an `external`", words[0])
        elif command == "export":
            notes.add(place, "export(); use the installed package")
        elif command == "file":
            _note_file(model, event, notes)
        else:
            notes.lose(place, f"{command}()")
    if model.build_type not in CMAKE_OPTIMIZATION:
        subject = f"the build type {model.build_type}" if model.build_type else "having no build type"
        notes.add(subject, "it is compared with debug; release, the default, adds -O3 -DNDEBUG")


def note_folders_of_binaries(model: Model, notes: Notes) -> None:
    """CMake reports only the value of $<TARGET_FILE_DIR>, which cannot be told from any other use of that folder.

    A path below it needs no note: a binary's follows, and a copied file lies in both places.
    """
    for event in model.trace.naming_folders:
        values = (value for key, value in pairwise(["", *event.words]) if key != "WORKING_DIRECTORY")
        for word in re.findall(r"\$<TARGET_\w*FILE_DIR:([^$>]+)>(?!/\w)", " ".join(values)):
            name = model.trace.aliases.get(word, word)
            if "nameOnDisk" in model.targets.get(name, ()):
                usual = usual_folder(model, name)
                if os.path.dirname(model.file_of(name)) != model.in_build(usual):
                    what = f"$<TARGET_FILE_DIR> still names CMake's folder, and the binary now lies in {usual}/"
                    notes.lose(model.place(event), what, name, shows=False)


def note_changes_outside(model: Model, made: Iterable[str], notes: Notes) -> None:
    """List what configuring does outside the build folder, but for the files that the recipes make in their own."""
    processes = model.trace.of("execute_process")
    changers: dict[str, Event | None] = {
        path: next((each for each in processes if each.began <= time <= each.ended), None)
        for path, time in model.changed_outside.items()
    }
    # A command that finds its file as it should be changes nothing this time.
    for event in model.trace.of("configure_file", "file", "execute_process"):
        for path in (
            _real(each) for each in _changed_by(model, event) if not is_inside(each, os.path.dirname(model.build))
        ):
            below = [each for each in model.changed_outside if is_inside(each, path)] if path not in changers else []
            changers |= dict.fromkeys(below or [path], event)
    carried = set(map(_real, made))
    for path, changer in changers.items():
        if path in carried or "/.git/" in path or path.startswith("/dev/"):
            continue
        place, shown = model.place(changer) if changer else "CMakeLists.txt", model.shown(path)
        has_effect = path in model.changed_outside or os.path.lexists(path)
        if changer and has_effect and not (_serves_tools(model, path) or model.download_of(changer.folder)):
            notes.lose(place, "a change outside the build folder, which the recipes do not make", shown, shows=False)
        else:
            notes.add(place, "a change outside the build folder that only serves CMake or an editor", shown)


def _changed_by(model: Model, event: Event) -> list[str]:
    if event.command != "execute_process":
        return list(filter(None, [model.written_by(event), *(event.moved if event.command == "file" else ())]))
    rule = rules.of_process(model, event)
    named = (path for key in ("OUTPUT_FILE", "ERROR_FILE") for path in rule.given.get(key, ()))
    return [os.path.normpath(os.path.join(rule.folder, path)) for path in named]


def _serves_tools(model: Model, path: str) -> bool:
    folders = (users_cache(), *map(os.path.realpath, (model.users_build, *model.downloads.values())))
    is_apart = any(is_inside(path, each) and not is_inside(os.path.realpath(model.source), each) for each in folders)
    return is_apart or bool(_FOR_TOOLS(path)) or (path.endswith(".json") and os.path.islink(path))


def _real(path: str) -> str:
    folder, name = os.path.split(os.path.normpath(path))
    return os.path.join(os.path.realpath(folder), name)


def note_layout(model: Model, made: Collection[str], notes: Notes) -> None:
    """A project that chooses its binaries' folders may have them look for files beside themselves."""
    data = {os.path.dirname(path) for path in made if not is_header(path) and not language_of_file(path)}
    for path, name in model.by_file.items():
        folder, target = os.path.dirname(path), model.targets[name]
        is_own = name in model.declarations and not model.download_of(model.declarations[name].file)
        if is_own and folder not in map(model.in_build, (usual_folder(model, name), target["paths"]["build"])):
            has_data = (
                target["type"] == "EXECUTABLE" and folder != model.build and any(is_inside(e, folder) for e in data)
            )
            if has_data or (target["type"] == "MODULE_LIBRARY" and not re.search(r"\.(cpython|abi3)", path)):
                notes.lose(
                    model.place_of(name), "its output folder, where a program may look for files", name, shows=False
                )


def _note_file(model: Model, event: Event, notes: Notes) -> None:
    form, place = event.words[0], model.place(event)
    if _READS(form):
        path = os.path.normpath(os.path.join(event.folder, event.args[1]))
        if is_inside(path, model.source) and not path.endswith((".cmake", ".in")):
            notes.add(place, "a file that CMake's code reads; what it gave is fixed", model.shown(path))
    elif not _ONLY_COMPUTES(form):
        notes.lose(place, f"file({form}); write a `command`")


def _properties(event: Event, documented: dict[str, bool]) -> Iterator[tuple[str, str]]:
    """The properties of CMake's own that a call sets, with their values. `documented` says which are a target's."""
    args = event.args
    if event.command == "set":
        pairs = [(args[0].removeprefix("CMAKE_"), "".join(args[1:2]))]
    elif "PROPERTIES" in args:
        rest = args[args.index("PROPERTIES") + 1 :]
        pairs = list(zip(rest[::2], rest[1::2], strict=False))
    elif "PROPERTY" in args and args[0] not in ("CACHE", "TEST"):
        name, *values = args[args.index("PROPERTY") + 1 :]
        pairs = [(name, " ".join(values))]
    else:
        pairs = []
    for name, value in pairs:
        general = re.sub(r"^(C|CXX|CUDA|HIP|ASM)_", "LANG_", name)
        known = next((each for each in (name, general) if each in documented), "")
        if documented.get(known) if event.command == "set" else known or not documented:
            yield known or general, value


def _note_property(place: str, name: str, value: str, notes: Notes) -> None:
    is_cache = "LAUNCH" in name and caches_in(text.items(value.replace(" ", ";")))
    if name == "BUILD_RPATH" and value:
        notes.lose(place, "BUILD_RPATH; an installed binary now keeps that run path", shows=False)
    if _SHOWN(name) or _WITHOUT_EFFECT(name) or is_cache or not text.is_true(value):
        return
    if _CHECKER(name):
        notes.add(place, "a tool that checks the sources as they are compiled", name)
    else:
        notes.lose(place, f"the property {name}")
