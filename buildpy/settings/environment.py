"""Reads variables such as CXX and CUDAFLAGS into the settings of a build folder."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping

from buildpy.builddir.settings import OF_COMPILER, Settings
from buildpy.errors import UserError, suggest
from buildpy.gpu.arch import split_list, with_cmake_meaning
from buildpy.graph.actions import NATIVE
from buildpy.recipe.keys import BUILD_TYPES
from buildpy.settings import torch_archs
from buildpy.toolchains.cuda.nvcc_flags import PREPENDED, split_host_compiler
from buildpy.toolchains.languages import ASSEMBLY

_COMPILERS = {"CC": "c", "CXX": "cxx", "CUDACXX": "cuda", "NVCC_CCBIN": "cuda_host", "CUDAHOSTCXX": "cuda_host"}
_COMPILERS |= {"HIPCXX": "hip", "CC_FOR_BUILD": f"{NATIVE}c", "CXX_FOR_BUILD": f"{NATIVE}cxx"}
_FLAGS = {"CFLAGS": "c", "CXXFLAGS": "cxx", "CUDAFLAGS": "cuda", "HIPFLAGS": "hip", "LDFLAGS": "link"}
_FLAGS["ASMFLAGS"] = ASSEMBLY
_FLAGS |= {f"{name}_FOR_BUILD": NATIVE + _FLAGS[name] for name in ("CFLAGS", "CXXFLAGS", "LDFLAGS")}
_LAUNCHERS = {f"CMAKE_{role.upper()}_COMPILER_LAUNCHER": role for role in ("c", "cxx", "cuda", "hip")}
_FOLDERS = (
    *("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT", "ROCM_PATH", "HIP_DEVICE_LIB_PATH"),
    *("PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH"),
)
# The compiler that must be looked for again when a variable changes.
_FINDS = {"CXX": "c", "ROCM_PATH": "hip", **dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"), "cuda")}
_IS_CACHE = re.compile(r"([^=]*/)?s?ccache").fullmatch
_IS_COMPILER = re.compile(r"(?!-)([^=]*[/-])?(g?cc|[gc]\+\+|(amd)?clang(\+\+)?|nvcc|hipcc)(-[\d.]+)?").fullmatch
_BUILD_TYPE, _PREFIX = "CMAKE_BUILD_TYPE", "CMAKE_INSTALL_PREFIX"
# Every variable that is read here.
VARIABLES = (
    *_COMPILERS,
    *_FLAGS,
    *_LAUNCHERS,
    *_FOLDERS,
    PREPENDED,
    "CUDAARCHS",
    _BUILD_TYPE,
    _PREFIX,
    *torch_archs.ARCH_VARIABLES.values(),
)
SETS_FLAGS = (*_FLAGS, "CUDAARCHS", _BUILD_TYPE)
TOOLCHAIN_FILE_HINT = "say what it says with --cxx aarch64-linux-gnu-g++, --sysroot, --cuda-target and --emulator"


def from_environment(environment: Mapping[str, str]) -> Settings:
    given = {name: value for name, value in environment.items() if value.strip()}
    if "CMAKE_TOOLCHAIN_FILE" in given:
        cause = "the environment sets CMAKE_TOOLCHAIN_FILE, and buildpy does not read such a file"
        raise UserError(cause, hint=f"unset it, and {TOOLCHAIN_FILE_HINT}")
    searched = {name: filter(None, given[name].split(":")) for name in _FOLDERS if name in given}
    settings = Settings(environment={name: ":".join(map(os.path.abspath, each)) for name, each in searched.items()})
    settings.variables = {name: environment[name] for name in VARIABLES if name in environment}
    for name, role in _FLAGS.items():
        if name in given:
            settings.flags[role] = words_of(given[name], name)
    host, rest = split_host_compiler(given.get(PREPENDED, ""))
    if host:
        settings.environment[PREPENDED] = rest
        if host != given.get("CXX"):  # if equal, it follows later changes of the C++ compiler
            settings.compilers["cuda_host"] = _host_compiler(host)
    for name, role in _COMPILERS.items():
        if name in given:
            # People write CXX="ccache g++", CC="gcc -m64" and CC="env TMPDIR=/big gcc".
            words = [given[name]] if os.path.exists(given[name]) else words_of(given[name], name)
            wrapper = words[: _place_of_compiler(words)]
            if cut := max((at for at, word in enumerate(wrapper, 1) if _IS_CACHE(word)), default=0):
                settings.launchers[role], words = launcher_of(shlex.join(words[:cut])), words[cut:]
            if at := _place_of_compiler(words):
                others = (os.path.abspath(it) if "/" in it and os.path.exists(it) else it for it in words[1 : at + 1])
                settings.wrapped[role], words = [absolute_program(words[0]), *others], words[at:]
            settings.compilers[role] = _host_compiler(words[0]) if role == "cuda_host" else absolute_program(words[0])
            if words[1:] and role == "cuda_host":
                raise UserError(
                    f"{name} can name only a program", hint="put its flags into CUDAFLAGS, after -Xcompiler"
                )
            settings.flags |= {role + OF_COMPILER: words[1:]} if words[1:] else {}
    for name in _LAUNCHERS.keys() & given:
        settings.launchers[_LAUNCHERS[name]] = launcher_in_list(given[name])
    if "CUDAARCHS" in given:
        settings.environment_archs = [with_cmake_meaning(word) for word in split_list(given["CUDAARCHS"])]
    if _BUILD_TYPE in given:
        settings.build_type = build_type_of(given[_BUILD_TYPE], f" in the variable {_BUILD_TYPE}")
    if _PREFIX in given:
        settings.prefix = os.path.abspath(given[_PREFIX])
    settings.torch_variables = {name: given[name] for name in torch_archs.ARCH_VARIABLES.values() if name in given}
    return settings


def apply_changes(settings: Settings, environment: Mapping[str, str]) -> list[str]:
    """Apply the variables that are set, and differ from when the folder last read them. Returns their names.

    One that is not set changes nothing, so that a shell without a conda environment keeps that environment's settings.
    """
    # An option reads its variable again where none is remembered.
    stored = settings.option_variables
    settings.option_variables = {name: then for name, then in stored.items() if environment.get(name, then) == then}
    settings.search_variables = {name: environment.get(name, then) for name, then in settings.search_variables.items()}
    seen = settings.variables
    changed = {
        name: environment[name] for name in VARIABLES if environment.get(name, seen.get(name, "")) != seen.get(name, "")
    }
    if not changed:
        return []
    before, now = from_environment(seen), from_environment(seen | changed)
    for field in ("compilers", "wrapped", "flags", "launchers", "environment", "torch_variables"):
        kept, old, new = (getattr(each, field) for each in (settings, before, now))
        for key in (key for key in {*old, *new} if old.get(key) != new.get(key)):
            kept.update({key: new[key]}) if key in new else kept.pop(key, None)
    if "CUDAARCHS" in changed:
        settings.environment_archs = now.environment_archs
        if settings.archs and now.environment_archs:  # as a new CXX takes the place of an earlier --cxx
            settings.archs = [*(word for word in settings.archs if word.startswith("gfx")), *now.environment_archs]
    if _BUILD_TYPE in changed:
        settings.build_type = now.build_type
    if _PREFIX in changed:
        settings.prefix = now.prefix
    for name in changed.keys() & _FINDS:
        settings.found_compilers.pop(_FINDS[name], None)
    settings.variables = now.variables
    return list(changed)


def build_type_of(text: str, where: str = "") -> str:
    if text.lower() not in BUILD_TYPES:
        raise UserError(f"unknown build type '{text}'{where}", hint=suggest(text, BUILD_TYPES))
    return text.lower()


def _place_of_compiler(words: list[str]) -> int:
    """Where the compiler stands in a command. Any words before it are a wrapper's, and those after it are flags."""
    leading = next((at for at, word in enumerate(words) if word.startswith(("-", "@"))), len(words))
    named = (at for at, word in enumerate(words) if _IS_COMPILER(word) and at >= leading - 1)
    return next(named, max(leading - 1, 0))


def _host_compiler(named: str) -> str:
    """The path of a host compiler, which nvcc also lets users name by its folder."""
    return absolute_program(f"{named}/g++" if os.path.isdir(named) else named)


def words_of(text: str, name: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UserError(f"cannot split {name} into arguments: {error}", hint="close its quotes") from None
    if any("\n" in word or "\r" in word for word in words):
        raise UserError(f"an argument in {name} holds a line break", hint="write it on one line")
    return words


def absolute_program(program: str) -> str:
    """A program's absolute path. A missing program is reported only when it is needed."""
    found = shutil.which(os.path.expanduser(program))
    return os.path.abspath(found or program) if found or "/" in program else program


def launcher_in_list(value: str, what: str = "compiler launcher") -> list[str]:
    """As `launcher_of`, for a list of CMake's."""
    return launcher_of(shlex.join(filter(None, value.split(";"))), what)


def launcher_of(command: str, what: str = "compiler launcher") -> list[str]:
    words = [] if command.lower() == "none" else words_of(command, f"the {what}")
    if words and not shutil.which(words[0]):
        raise UserError(f"the {what} '{words[0]}' was not found", hint="install it, or give its full path")
    return [absolute_program(word) for word in words[:1]] + words[1:]
