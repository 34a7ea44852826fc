"""How an installed CMake or pkg-config package finds the CUDA toolkit on its user's machine, and spells flags."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from buildpy.toolchains.cuda import nvcc_quoting
from buildpy.toolchains.languages import CUDA, CXX, HIP
from buildpy.toolchains.registry import for_any_compiler

Option = tuple[str, ...]  # a flag, with its values
_IS_NVCC = "$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>"


class ToolkitFolder(Struct, frozen=True, kw_only=True):
    variable: str  # in the package's files
    cache_variable: str  # in which a user of CMake may set it
    file: str  # a file by which to recognize the folder
    hints: str  # where CMake looks first
    root_variable: str = "CUDAToolkit_ROOT"
    environment_variable: str = "CUDA_HOME"
    usual_root: str = "/usr/local/cuda"
    suffixes: str


FOLDERS = {
    "lib": ToolkitFolder(
        variable="cuda_lib",
        cache_variable="BUILDPY_CUDA_LIB_DIR",
        file="libcudart_static.a",
        hints="${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} ${CUDAToolkit_LIBRARY_DIR}",
        suffixes="lib64 lib",
    ),
    "include": ToolkitFolder(
        variable="cuda_include",
        cache_variable="BUILDPY_CUDA_INCLUDE_DIR",
        file="cuda_runtime.h",
        hints="${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${CUDAToolkit_INCLUDE_DIRS}",
        suffixes="include",
    ),
}


def _for_nvcc(flags: Sequence[str]) -> list[str]:
    return [nvcc_quoting.define(it[2:]) if it.startswith("-D") else nvcc_quoting.to_host(it) for it in flags]


def spellings(flags: Sequence[str]) -> dict[str, Sequence[str]]:
    """Defines and flags for the host compiler, by CMake's condition for each way to give them."""
    return {f"$<NOT:{_IS_NVCC}>": flags, _IS_NVCC: _for_nvcc(flags)} if flags else {}


def in_plain_spelling(options: Mapping[str, list[Option]]) -> dict[str, list[Option]]:
    """Undo `spellings` in a package's options for each language. -Xcompiler -pthread is -Xcompiler=-pthread."""
    plain = {"=".join(_for_nvcc(each)): each for each in options[CXX.name]}
    return {**options, CUDA.name: [plain.get("=".join(each), each) for each in options[CUDA.name]]}


def for_each_compiler(flags: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """CMake's flags for each language. Where hip::device makes C++ sources HIP, theirs are for those of HIP too."""
    is_hip = any(each in ("hip", "-xhip") for each in flags[CXX.name])
    return {name: for_any_compiler(flags[CXX.name if is_hip and name == HIP.name else name]) for name in flags}


def compiler_ids(paths: Mapping[str, str]) -> dict[str, str]:
    """What the probe tells a package of the GPU compilers, going by those that the user has named."""
    return {"PROBE_CUDA_ID": "Clang" if "clang" in paths.get(CUDA.name, "").rpartition("/")[2] else "NVIDIA"}
