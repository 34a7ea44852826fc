"""Lays what one configure names over what the build folder remembers."""

import os
import shlex
import shutil
from collections.abc import Iterable, Mapping

from msgspec import Struct

from buildpy.errors import UserError, suggest
from buildpy.gpu.arch import KEYWORDS, parse_arch, split_list, with_cmake_meaning
from buildpy.gpu.size import parse_size
from buildpy.recipe.keys import BUILD_TYPES
from buildpy.store.settings import Settings
from buildpy.toolchains.languages import LANGUAGES

_COMPILER_VARIABLES = {"CC": "c", "CXX": "cxx", "CUDACXX": "cuda", "CUDAHOSTCXX": "cuda_host", "HIPCXX": "hip"}
_FLAG_VARIABLES = {"CFLAGS": "c", "CXXFLAGS": "cxx", "CUDAFLAGS": "cuda", "HIPFLAGS": "hip", "LDFLAGS": "link"}
_AMD_VARIABLES = ("CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "GPU_ARCHS", "AMDGPU_TARGETS")
_SEARCH_VARIABLES = (
    "CUDA_HOME",
    "CUDA_PATH",
    "ROCM_PATH",
    "HIP_DEVICE_LIB_PATH",
    "PKG_CONFIG_PATH",
    "CMAKE_PREFIX_PATH",
)


class Request(Struct, frozen=True, kw_only=True):
    """What one configure names. None leaves a setting as it is."""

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
    compiler_launcher: str | None = None
    prefix: str | None = None
    memory: str | None = None
    strict: bool | None = None
    fetch: bool = False
    fresh: bool = False


def as_text(value: object) -> str:
    """A value from Python as it would be typed."""
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    return ",".join(map(as_text, value)) if isinstance(value, Iterable) and not isinstance(value, str) else str(value)


def from_environment(environment: Mapping[str, str]) -> Settings:
    """The settings of a new build folder. Later configures do not read the environment again."""
    given = {name: value for name, value in environment.items() if value.strip()}
    searched = {name: filter(None, given[name].split(":")) for name in _SEARCH_VARIABLES if name in given}
    settings = Settings(environment={name: ":".join(map(os.path.abspath, each)) for name, each in searched.items()})
    for name, role in _FLAG_VARIABLES.items():
        if name in given:
            settings.flags[role] = _words(given[name], name)
    for name, role in _COMPILER_VARIABLES.items():
        if name in given:
            # People write CXX="ccache g++" and CC="gcc -m64".
            words = [given[name]] if os.path.exists(given[name]) else _words(given[name], name)
            if len(words) > 1 and os.path.basename(words[0]) in ("ccache", "sccache"):
                settings.launchers[role] = _launcher(words.pop(0))
            settings.compilers[role] = _anchored(words[0])
            settings.flags[role] = words[1:] + settings.flags.get(role, [])
    if "CUDAARCHS" in given:
        settings.environment_archs = [with_cmake_meaning(word) for word in split_list(given["CUDAARCHS"])]
    return settings


class Changes:
    """Applies a request to settings, and remembers what it named: a preset yields to that, and typos are in that."""

    def __init__(self, settings: Settings, request: Request) -> None:
        self.settings = settings
        self.options: dict[str, str] = {}  # by lower-case name, as typed
        self.named: set[str] = set()
        self.notices: list[str] = []
        for define in request.defines:
            self._define(define)
        if request.archs is not None:
            self._archs(split_list(request.archs))
        if request.dtypes is not None:
            self._dtypes(request.dtypes)
        if request.build_type is not None:
            self._build_type(request.build_type)
        for role, path in {"c": request.cc, "cxx": request.cxx, "cuda": request.nvcc, "hip": request.hipcc}.items():
            if path is not None:
                self._compiler(role, path)
        if request.compiler_launcher is not None:
            settings.launchers = {language: _launcher(request.compiler_launcher) for language in LANGUAGES}
        if request.preset is not None:
            settings.preset = request.preset or None
            self.named.add("preset")
        if request.prefix is not None:
            self._prefix(request.prefix)
        if request.memory is not None:
            settings.memory = None if request.memory.lower() == "auto" else parse_size(request.memory)
        if request.strict is not None:
            settings.strict = request.strict

    def _archs(self, words: list[str]) -> None:
        if not words:
            raise UserError("the list of archs is empty", hint="name some, as in --archs 80,90a")
        self.settings.archs = [word.lower() if word.lower() in KEYWORDS else str(parse_arch(word)) for word in words]
        self.settings.native_archs = None
        self.named.add("archs")

    def _vendor_archs(self, words: list[str], *, amd: bool) -> None:
        """CMake has a variable for each vendor, and each leaves the other's archs alone."""
        if amd and (word := next((word for word in words if word.lower() in ("all", "all-major")), None)):
            raise UserError(f"'{word}' stands for NVIDIA's archs alone", hint="name the AMD ones, as in gfx90a;gfx942")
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
        if text.lower() not in BUILD_TYPES:
            raise UserError(f"unknown build type '{text}'", hint=suggest(text, BUILD_TYPES))
        self.settings.build_type = text.lower()
        self.named.add("build_type")

    def _prefix(self, path: str) -> None:
        if not path:
            raise UserError("the prefix is empty", hint="name a folder")
        self.settings.prefix = os.path.abspath(os.path.expanduser(path))

    def _compiler(self, role: str, path: str) -> None:
        self.settings.compilers[role] = _anchored(path)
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
        elif name == "DTYPES":
            self._dtypes(value or "all")
        elif name == "CMAKE_BUILD_TYPE" and value.lower() in ("", "none"):
            settings.build_type = None
        elif name == "CMAKE_BUILD_TYPE":
            self._build_type(value)
        elif name == "CMAKE_INSTALL_PREFIX":
            self._prefix(value)
        elif name == "CMAKE_PREFIX_PATH":
            settings.environment[name] = ":".join(os.path.abspath(part) for part in value.split(";") if part)
        elif name == "CMAKE_CUDA_HOST_COMPILER":
            self._compiler("cuda_host", value)
        elif language in LANGUAGES and what == "compiler":
            self._compiler(language, value)
        elif language in LANGUAGES and what == "compiler_launcher":
            settings.launchers[language] = _launcher(shlex.join(filter(None, value.split(";"))))
        elif language in LANGUAGES and what == "flags":
            settings.flags[language] = _words(value, name)
        else:
            why = "use LDFLAGS, or `link_flags`" if what == "linker_flags" else "it has no meaning in buildpy"
            self.notices.append(f"{name} is ignored: {why}")


def is_cmake_variable(name: str) -> bool:
    return name.upper().startswith("CMAKE_") or name.upper() in (*_AMD_VARIABLES, "DTYPES")


def _words(text: str, name: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UserError(f"cannot split {name} into arguments: {error}", hint="close its quotes") from None
    if any("\n" in word or "\r" in word for word in words):
        raise UserError(f"an argument in {name} holds a line break", hint="write it on one line")
    return words


def _anchored(program: str) -> str:
    """A path that means the same from any folder and under any PATH. A missing one is reported when it is needed."""
    found = shutil.which(os.path.expanduser(program))
    return os.path.abspath(found or program) if found or "/" in program else program


def _launcher(command: str) -> list[str]:
    words = [] if command.lower() == "none" else _words(command, "the compiler launcher")
    if words and not shutil.which(words[0]):
        raise UserError(f"the compiler launcher '{words[0]}' was not found", hint="install it, or give its full path")
    return [_anchored(word) for word in words[:1]] + words[1:]
