"""Applies the flags of one configure, with CMake's -D variables, to the build folder's settings."""

import os
import re
from collections.abc import Iterable

from msgspec import Struct

from buildpy.builddir.install import VARIABLES
from buildpy.builddir.settings import Settings
from buildpy.errors import UserError
from buildpy.gpu.arch import KEYWORDS, parse_arch, plain_name, split_list, with_cmake_meaning
from buildpy.recipe.expressions.expression import is_true
from buildpy.recipe.shapes import boolean
from buildpy.recipe.values import standard
from buildpy.settings.environment import (
    TOOLCHAIN_FILE_HINT,
    absolute_program,
    build_type_of,
    launcher_in_list,
    launcher_of,
    words_of,
)
from buildpy.settings.unread import check_unread
from buildpy.system.size import parse_size
from buildpy.toolchains.languages import ASSEMBLY, LANGUAGES, C
from buildpy.toolchains.machine import cpu_named

_AMD_VARIABLES = ("CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "GPU_ARCHS", "AMDGPU_TARGETS")
ARCH_VARIABLES = ("CMAKE_CUDA_ARCHITECTURES", *_AMD_VARIABLES)
_CUDA_ROOTS = ("CUDATOOLKIT_ROOT", "CUDA_TOOLKIT_ROOT_DIR")
_LINKED = {"exe": "program", "shared": "shared_library", "module": "module"}
# Where CMake looks for a package. The second kind may name folders that do not exist.
SEARCHED = ("CMAKE_PREFIX_PATH", "CMAKE_MODULE_PATH")
NARROWING = [f"CMAKE_{it}_PATH" for it in ("IGNORE", "IGNORE_PREFIX", "FIND_ROOT", "LIBRARY", "INCLUDE")]


class Request(Struct, frozen=True, kw_only=True):
    """The flags of one configure. None leaves a setting as it is."""

    source: str | None = None
    archs: str | None = None
    dtypes: str | None = None
    defines: list[str] = []
    build_type: str | None = None
    preset: str | None = None
    nvcc: str | None = None
    hipcc: str | None = None
    cxx: str | None = None
    cc: str | None = None
    sysroot: str | None = None
    cuda_target: str | None = None
    emulator: str | None = None
    compiler_launcher: str | None = None
    prefix: str | None = None
    memory: str | None = None
    strict: bool | None = None
    unity: bool | None = None
    timings: list[str] = []
    fetch: bool = False
    fresh: bool = False
    is_by_user: bool = False  # then variables are read. A configure that a build starts keeps the settings.
    offered: list[str] = []  # defines that may be meant for any project; all else outranks them
    python: str = ""  # these two have no flag; they are as in the settings
    is_for_wheel: bool = False


class AppliedRequest:
    """Applies a request to settings, and notes which it named. Those outrank a preset, and are checked for typos."""

    def __init__(self, settings: Settings, request: Request) -> None:
        self.settings = settings
        self.options: dict[str, str] = {}  # by lower-case name, as typed
        self.named: set[str] = set()
        self._defined_archs: set[str] = set()
        self.notices: list[str] = []
        self.may_download, self.timings, self.is_by_user = request.fetch, request.timings, request.is_by_user
        for defines in (request.offered, request.defines):
            self.options, self.named, self._defined_archs = {}, set(), set()
            for define in sorted(defines, key=lambda each: bool(re.match(r"CMAKE_\w+_EXTENSIONS\b", each))):
                self._define(define)
        defined = _chosen(settings, self.named)
        if request.archs is not None:
            self._archs(split_list(request.archs))
            if lost := self._defined_archs - _gpus(settings.archs or ()):
                raise UserError(
                    f"a -D asks for the arch {min(lost)}, and --archs does not", hint="give only one of them"
                )
        if request.dtypes is not None:
            self._dtypes(request.dtypes)
        if request.build_type is not None:
            self._build_type(request.build_type)
        for role, path in {"c": request.cc, "cxx": request.cxx, "cuda": request.nvcc, "hip": request.hipcc}.items():
            if path is not None:
                self._compiler(role, path)
        if request.sysroot is not None:
            settings.sysroot = _folder(request.sysroot, "--sysroot")
        if request.cuda_target is not None:
            settings.target_toolkit = _folder(request.cuda_target, "--cuda-target")
        if request.emulator is not None:
            settings.emulator = launcher_of(request.emulator, "emulator")
        if request.compiler_launcher is not None:
            settings.launchers = {language: launcher_of(request.compiler_launcher) for language in LANGUAGES}
        if request.preset is not None:
            settings.preset = request.preset or None
            self.named.add("preset")
        if request.prefix is not None:
            self._prefix(request.prefix)
        flagged = _chosen(settings, self.named)
        if clash := [name for name, value in defined.items() if flagged[name] != value]:
            flag = "--" + {"c": "cc", "cuda": "nvcc", "hip": "hipcc"}.get(clash[0], clash[0]).replace("_", "-")
            raise UserError(f"{flag} and a -D ask for different things", hint="give only one of them")
        if request.memory is not None:
            settings.memory = None if request.memory.lower() == "auto" else parse_size(request.memory)
        if request.strict is not None:
            settings.strict = request.strict
        if request.unity is not None:
            settings.unity = request.unity
        settings.python = request.python or settings.python
        settings.is_for_wheel |= request.is_for_wheel

    def _archs(self, words: list[str]) -> None:
        if not words:
            raise UserError("the list of archs is empty", hint="name some, as in --archs 80,90a")
        self.settings.archs = [word.lower() if word.lower() in KEYWORDS else str(parse_arch(word)) for word in words]
        self.settings.native_archs = None
        self.named.add("archs")

    def _vendor_archs(self, words: list[str], *, amd: bool) -> None:
        """Set one vendor's archs and keep the other's, as CMake's variable for each does."""
        if amd and (word := next((word for word in words if word.lower() in ("all", "all-major")), None)):
            raise UserError(f"'{word}' stands for NVIDIA's archs alone", hint="name the AMD ones, as in gfx90a;gfx942")
        self._defined_archs |= _gpus(words)
        earlier = self.settings.archs or self.settings.environment_archs or []
        if merged := [word for word in earlier if word.startswith("gfx") != amd] + words:
            self._archs(merged)
        else:  # scripts pass such a variable empty to mean that it is not set
            self.settings.archs = None

    def _dtypes(self, text: str) -> None:
        if not split_list(text):
            raise UserError("the list of dtypes is empty", hint="name some, as in --dtypes fp16,bf16; or --dtypes all")
        self.settings.dtypes = split_list(text.lower())
        self.named.add("dtypes")

    def _build_type(self, text: str) -> None:
        self.settings.build_type = build_type_of(text)
        self.named.add("build_type")

    def _prefix(self, path: str) -> None:
        if not path:
            raise UserError("the prefix is empty", hint="name a folder")
        self.settings.prefix = os.path.abspath(os.path.expanduser(path))
        self.named.add("prefix")

    def _compiler(self, role: str, path: str) -> None:
        self.settings.compilers[role] = absolute_program(path)
        if role in self.settings.wrapped:  # emptied and not removed, so that a preset can take this back
            self.settings.wrapped[role] = []
        self.settings.found_compilers.pop("c" if role == "cxx" else role, None)
        self.named.add(role)

    def _define(self, define: str) -> None:
        typed_name, equals, value = define.partition("=")
        name = typed_name.partition(":")[0].strip()  # CMake's -DNAME:BOOL=ON
        if not equals or not name:
            raise UserError(f"-D {define} gives no value", hint=f"write -D {name or 'name'}=VALUE")
        if is_cmake_variable(name):
            self._cmake_define(name.upper(), value)
        else:
            self.options[name.lower()] = name
            self.settings.options[name.lower()] = value

    def _cmake_define(self, name: str, value: str) -> None:
        settings = self.settings
        language, _, what = name.removeprefix("CMAKE_").lower().partition("_")
        if name == "CMAKE_CUDA_ARCHITECTURES":
            self._vendor_archs([with_cmake_meaning(word) for word in split_list(value)], amd=False)
        elif name in _AMD_VARIABLES:
            self._vendor_archs(split_list(value), amd=True)
        elif name in _CUDA_ROOTS:
            if value and "cuda" not in self.named:  # it may go with clang as the compiler
                self._compiler("cuda", f"{_folder(value, name)}/bin/nvcc")
        elif name == "DTYPES":
            self._dtypes(value or "all")
        elif name == "CMAKE_BUILD_TYPE" and not value:
            settings.build_type = None
        elif name == "CMAKE_BUILD_TYPE":
            self._build_type(value)
        elif name == "CMAKE_UNITY_BUILD":
            settings.unity = boolean(value or "off") or None  # as in CMake, off leaves a target's own choice
        elif name == "CMAKE_DISABLE_PRECOMPILE_HEADERS":
            settings.omits_precompiled = boolean(value or "off")
        elif name == "CMAKE_INSTALL_PREFIX":
            self._prefix(value)
        elif name in SEARCHED:
            settings.environment[name] = ":".join(_folder(part, name) for part in re.split("[;:]", value) if part)
        elif name in NARROWING:
            settings.environment[name] = ":".join(os.path.abspath(part) for part in value.split(";") if part)
        elif language == "find":
            settings.for_cmake[name] = value
        elif language == "install" and what.upper() in VARIABLES:
            settings.install_folders[VARIABLES[what.upper()]] = _install_folder(value, name)
        elif name == "CMAKE_TOOLCHAIN_FILE" and value:
            raise UserError(f"buildpy does not read a toolchain file such as {value}", hint=TOOLCHAIN_FILE_HINT)
        elif name == "CMAKE_SYSTEM_NAME" and value not in ("", "Linux"):
            raise UserError(f"{name} is {value}, and buildpy builds for Linux alone", hint="leave it out")
        elif name == "CMAKE_SYSTEM_PROCESSOR":
            settings.wanted_cpu = cpu_named(value)
        elif name == "CMAKE_AR":
            settings.archiver = "".join(launcher_in_list(value, "archiver")[:1])
        elif name == "CMAKE_POSITION_INDEPENDENT_CODE":
            if value and not is_true(value):
                raise UserError(f"buildpy does not read {name}", hint="write `pic: false` under `defaults`")
        elif name == "CMAKE_SYSROOT":
            settings.sysroot = _folder(value, name)
        elif name == "CMAKE_CROSSCOMPILING_EMULATOR":
            settings.emulator = launcher_in_list(value, "emulator")
        elif language in LANGUAGES and what == "compiler_target" and value:
            hint = f"write -DCMAKE_C_FLAGS=--target={value} and -DCMAKE_CXX_FLAGS=--target={value}"
            raise UserError(f"buildpy does not read {name}", hint=hint)
        elif name == "CMAKE_CUDA_HOST_COMPILER":
            self._compiler("cuda_host", value)
        elif language in LANGUAGES and what == "compiler":
            self._compiler(language, value)
        elif language in LANGUAGES and what == "compiler_launcher":
            settings.launchers[language] = launcher_in_list(value)
        elif language in (*LANGUAGES, ASSEMBLY) and what == "flags":
            settings.flags[language] = words_of(value, name)
        elif language in LANGUAGES and what.startswith("flags_") and not what.endswith("_init"):
            settings.flags[f"{language}_{what.removeprefix('flags_')}"] = words_of(value, name)
        elif language in LANGUAGES and what == "standard":
            # CMake, too, turns the extensions on. nvcc has none, and is given the plain standard.
            dialect = "c" if settings.standards.get(language, "").startswith("c") else "gnu"
            settings.standards[language] = value and standard(dialect + "++" * (language != C.name) + value)
        elif what == "extensions" and (given := settings.standards.get(language)):
            settings.standards[language] = standard(re.sub("^(gnu|c)", "gnu" if is_true(value) else "c", given))
        elif language in LANGUAGES and what == "extensions" and not is_true(value):
            hint = f"give -DCMAKE_{language.upper()}_STANDARD with it; a recipe's `std: c++17` has no extensions anyway"
            raise UserError(f"{name} has no standard to apply to", hint=hint)
        elif language in _LINKED and what == "linker_flags":
            settings.flags[f"link_{_LINKED[language]}"] = words_of(value, name)
        else:
            check_unread(name, value)
            self.notices.append(f"{name} is ignored: it has no meaning in buildpy")


def _chosen(settings: Settings, named: set[str]) -> dict[str, object]:
    """Those named settings that both a flag and one of CMake's variables give."""
    values = {"build_type": settings.build_type, "prefix": settings.prefix, "dtypes": set(settings.dtypes or ())}
    values |= {role: os.path.realpath(path) for role, path in settings.compilers.items()}
    return {name: value for name, value in values.items() if name in named}


def is_cmake_variable(name: str) -> bool:
    return name.upper().startswith("CMAKE_") or name.upper() in (*_AMD_VARIABLES, *_CUDA_ROOTS, "DTYPES")


def _gpus(archs: Iterable[str]) -> set[str]:
    return {each.lower() if each.lower() in KEYWORDS else plain_name(each) for each in archs}


def _folder(path: str, named_by: str) -> str:
    """The absolute path of a folder that must exist. An empty path stays empty, which clears the setting."""
    folder = os.path.abspath(os.path.expanduser(path)) if path else ""
    if folder and not os.path.isdir(folder):
        raise UserError(f"{named_by} names {path}, which is no folder", hint="check the path")
    return folder


def _install_folder(path: str, named_by: str) -> str:
    folder = path and os.path.normpath(path)
    if folder.split("/")[0] == ".." or not folder.isprintable():
        raise UserError(f"{named_by} is {path!r}, which is not below the prefix", hint="write a folder such as lib64")
    return folder
