"""Reads an installed PyTorch, and gives the headers, flags and libraries that its extensions need."""

import os
import re
from typing import Any

from msgspec import Struct

from buildpy.builddir import files
from buildpy.errors import UserError
from buildpy.settings.torch_archs import ARCH_VARIABLES
from buildpy.staleness import tracked
from buildpy.toolchains.base import Fault
from buildpy.toolchains.gpu_base import GpuToolchain
from buildpy.toolchains.languages import HIP, LANGUAGES

# These keep the toolkit's operators for 16-bit floats from clashing with torch's own.
_CUDA_GUARDS = ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS")
_HIP_FLAGS = ("-DCUDA_HAS_FP16=1", "-D__HIP_NO_HALF_OPERATORS__=1", "-D__HIP_NO_HALF_CONVERSIONS__=1")
_MATH_HEADERS = {"cublas": "cublas_v2.h", "cusparse": "cusparse.h", "cusolver": "cusolverDn.h"}


class Torch(Struct, frozen=True):
    folder: str  # of its headers and libraries
    python_folder: str  # another one, in an editable install
    version: str
    language: str  # the GPU language that it was built for; empty for a CPU build
    toolkit: str  # the toolkit version that it was built with

    def host_keys(self) -> dict[str, Any]:
        # conda keeps the headers with those of its other packages.
        places = (f"{self.folder}/include", os.path.normpath(f"{self.folder}/../../../../include"))
        include = next((each for each in places if tracked.is_dir(f"{each}/ATen")), places[0])
        config = _text(f"{self.folder}/share/cmake/Torch/TorchConfig.cmake")
        libraries = [self.library(name) for name in ("torch_cpu", "c10")]
        return {
            "system_include_dirs": (include, f"{include}/torch/csrc/api/include"),
            "defines": (
                ("TORCH_API_INCLUDE_EXTENSION_H", None),
                *re.findall(r"-D(_GLIBCXX_USE_CXX11_ABI)=([01])", config)[:1],
                *self._pybind11_macros(),
            ),
            "std": (f"c++{(re.findall(r'(?:CXX_STANDARD |cxx_std_)([0-9]+)', config) or ['17'])[0]}",),
            # No symbol comes from this one. It loads the others, which register their operators.
            "libs": ("-Wl,--push-state,--no-as-needed", self.library("torch"), "-Wl,--pop-state", *libraries),
        }

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.version)[:2]))

    def _pybind11_macros(self) -> list[tuple[str, str]]:
        """Up to 2.8, a module shares torch's types only if it names its registry as torch's compiler did."""
        if self.release >= (2, 9) or not tracked.is_file(path := self.library("torch_python")):
            return []
        tracked.depend_on(path)
        found = re.search(rb"__pybind11_internals_v\d+(_[a-z]+)(_libstdcpp|_libcpp)(_cxxabi\d+)", files.read(path))
        parts = zip(("COMPILER_TYPE", "STDLIB", "BUILD_ABI"), found.groups() if found else (), strict=False)
        return [(f"PYBIND11_{name}", f'"{value.decode()}"') for name, value in parts]

    def named_archs(self) -> dict[str, str]:
        """What Hopper and its kin mean in TORCH_CUDA_ARCH_LIST, which differs between versions."""
        text = _text(f"{self.python_folder}/utils/cpp_extension.py").partition("named_arches = ")[2].partition("])")[0]
        return {name.lower(): archs for name, archs in re.findall(r"""['"]([\w+]+)['"], *['"](\d[^'"]*)""", text)}

    def gpu_keys(self, tool: GpuToolchain) -> dict[str, Any]:
        """The further keys for a target that has GPU code."""
        language = tool.LANGUAGE.name
        names = (f"torch_{language}", f"c10_{language}") if self.language else ()
        keys: dict[str, Any] = {"libs": tuple(map(self.library, names))}
        if language == HIP.name:
            defines = (("USE_ROCM", "1"), ("HIPBLAS_V2", None))
            newer = ["-DHIP_ENABLE_WARP_SYNC_BUILTINS=1"] if self.release >= (2, 8) else []
            return keys | {"defines": defines, "hip_flags": (*_HIP_FLAGS, *newer)}
        flags = [f"-D__CUDA_NO_{name}__" for name in _CUDA_GUARDS]
        if tool.ID == "nvcc":
            flags.append("--expt-relaxed-constexpr")
        own = tool.builtin("runtime").include_dirs
        return keys | {"cuda_flags": tuple(flags), "system_include_dirs": (*own, *self._math_headers(own))}

    def _math_headers(self, toolkit: tuple[str, ...]) -> list[str]:
        """ATen includes headers that a minimal toolkit lacks, and that NVIDIA's wheels beside torch have."""
        wheels, found = f"{os.path.dirname(self.folder)}/nvidia", []
        for part, header in _MATH_HEADERS.items():
            folders = (*toolkit, f"{wheels}/cu{self.toolkit.partition('.')[0]}/include", f"{wheels}/{part}/include")
            found += [folder for folder in folders if tracked.is_file(f"{folder}/{header}")][:1]
        return [folder for folder in dict.fromkeys(found) if folder not in toolkit]

    def mismatch(self, tool: GpuToolchain) -> Fault | None:
        """Compare the compiler with torch's toolkit.

        Raises if they cannot work together; returns a warning if they may not.
        """
        title, ours = tool.LANGUAGE.title, f"torch {self.version} ({self.folder})"
        hint = f"install a torch for {title} {'.'.join(tool.version.split('.')[:2])}"
        if not self.language:
            return Fault(f"{ours} was built without {title}, so none of its {title} interface can be used", hint)
        cause = f"{ours} was built with {LANGUAGES[self.language].title} {self.toolkit}"
        cause += f", but {tool.path} compiles for {title} {tool.version}"
        theirs, mine = self.toolkit.split("."), tool.version.split(".")
        if self.language != tool.LANGUAGE.name:
            raise UserError(cause, hint=hint)
        if theirs[:2] != mine[:2]:
            hint += f", or name a compiler of {title} {self.toolkit} with {tool.LANGUAGE.option}"
            if theirs[0] != mine[0]:
                raise UserError(cause, hint=hint)
            return Fault(cause, f"this mostly works; else {hint}")
        return None

    def library(self, name: str) -> str:
        return f"{self.folder}/lib/lib{name}.so"


def read(folder: str, python_folder: str) -> Torch:
    """Read torch's version.py as text, as importing torch takes seconds."""
    values = dict(
        re.findall(
            r"""^(\w+)[^=\n]*= *['"](.*)['"]""",
            _text(f"{folder}/version.py") or _text(f"{python_folder}/version.py"),
            re.M,
        )
    )
    language = next((name for name in ARCH_VARIABLES if name in values), "")
    return Torch(folder, python_folder, values.get("__version__", ""), language, values.get(language, ""))


def _text(path: str) -> str:
    tracked.depend_on(path)
    return files.read(path).decode(errors="replace") if tracked.is_file(path) else ""
