"""How an installed CMake or pkg-config package finds the CUDA toolkit on its user's machine."""

from msgspec import Struct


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
