"""settings.json: the settings that a build folder remembers between configures."""

import os
import re
from collections.abc import Iterable
from typing import Any

from buildpy.builddir import files, layout
from buildpy.builddir.layout import Layout

NAME = "settings.json"


OF_COMPILER = " compiler"  # after a language in `flags`: the words that follow the program, as in CC="cc -m32"


class Settings(files.Stored, kw_only=True):
    # Both folders are relative to the output folder, so a checkout can move with its build.
    source: str = ""
    ninja_dir: str = "."
    root: str = ""  # where the project was when the paths below were stored
    archs: list[str] | None = None
    environment_archs: list[str] | None = None  # from the environment, which a preset outranks
    torch_variables: dict[str, str] = {}  # torch's variables for archs, which outrank `environment_archs`
    follows_torch: bool = False  # torch's variables apply: the recipes use torch, or the build is for a wheel
    native_archs: list[str] | None = None  # what `native` meant when it was asked for
    dtypes: list[str] | None = None
    options: dict[str, str] = {}  # by lower-case name
    option_variables: dict[str, str] = {}  # the variables that options read with `env`, as first seen; empty if unset
    build_type: str | None = None
    preset: str | None = None
    from_preset: dict[str, tuple[Any, Any]] = {}  # what the preset's flags have set: the value before, and theirs
    compilers: dict[str, str] = {}  # as named by the user, by role
    found_compilers: dict[str, str] = {}
    wrapped: dict[str, list[str]] = {}  # by role, the whole command if another program starts it, as in CC="env cc"
    archiver: str = ""  # by default the C++ compiler's own
    launchers: dict[str, list[str]] = {}
    flags: dict[str, list[str]] = {}  # by language, and "link"; also as LANGUAGE_BUILDTYPE, and as link_PRODUCT
    standards: dict[str, str] = {}  # by language, for the sources whose recipes name none
    variables: dict[str, str] = {}  # those that became settings, as they were last read
    environment: dict[str, str] = {}  # where to look for toolkits and packages
    search_variables: dict[str, str] = {}  # those that pkg-config or CMake read while they looked for a package
    for_cmake: dict[str, str] = {}  # the -DCMAKE_FIND_* that it is given for that
    sysroot: str = ""
    target_toolkit: str = ""  # the GPU toolkit's headers and libraries for a cross build's CPU
    emulator: list[str] = []
    wanted_cpu: str = ""  # the compilers must be for this one
    prefix: str = "/usr/local"
    install_folders: dict[str, str] = {}  # what takes the place of a usual folder below the prefix, such as lib
    strict: bool = False
    unity: bool | None = None  # by default as the recipes say
    omits_precompiled: bool = False  # `precompiled_headers` are not included at all
    memory: int | None = None  # bytes; by default all that is available
    python: str = ""  # for a folder that pip or `load` made: the Python that has its packages
    is_for_wheel: bool = False

    @property
    def all_flags(self) -> dict[str, list[str]]:
        """`flags`, with those that came with a compiler ahead of its language's."""
        roles = dict.fromkeys(role.removesuffix(OF_COMPILER) for role in self.flags)
        return {role: [*self.flags.get(role + OF_COMPILER, ()), *self.flags.get(role, ())] for role in roles}

    @property
    def compiler_paths(self) -> dict[str, str]:
        return {**self.found_compilers, **self.compilers}


def as_text(value: object) -> str:
    """A Python value as it would be typed on the command line."""
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    return ",".join(map(as_text, value)) if isinstance(value, Iterable) and not isinstance(value, str) else str(value)


def load(out: str) -> Settings:
    return files.load(f"{out}/{layout.STATE}/{NAME}", Settings, "start again with `buildpy configure --fresh`")


def follow_move(settings: Settings, root: str) -> None:
    """After a checkout is copied or moved, rewrite the settings that hold paths inside it."""
    # The old root may stand alone, in a list of paths, or after a flag.
    old = re.compile(rf"((?:^|[^\w./+-])(?:-[A-Za-z-]+)?|://){re.escape(settings.root)}(?![\w.+-])")

    def move(text: str) -> str:
        return old.sub(lambda found: found[1] + root, text)

    for texts in (settings.environment, settings.search_variables, settings.options, settings.option_variables):
        texts.update({name: move(text) for name, text in texts.items()})
    for commands in (settings.flags, settings.launchers, settings.wrapped):
        commands.update({name: list(map(move, words)) for name, words in commands.items()})
    for programs in (settings.compilers, settings.found_compilers):  # a venv may not have been copied along
        programs.update({role: move(path) for role, path in programs.items() if os.path.exists(move(path))})
    settings.archiver = move(settings.archiver) if os.path.exists(move(settings.archiver)) else settings.archiver
    settings.prefix, settings.sysroot = move(settings.prefix), move(settings.sysroot)
    settings.target_toolkit, settings.emulator = move(settings.target_toolkit), list(map(move, settings.emulator))


def open_folder(folder: str) -> tuple[Layout, Settings]:
    out = layout.find(folder)
    settings = load(out)
    return Layout(os.path.normpath(f"{out}/{settings.ninja_dir}"), out), settings


def root_of(out: str, settings: Settings) -> str:
    return os.path.normpath(os.path.join(out, settings.source))
