"""The externals that every project can name: threads, openmp, python, cuda::NAME and hip::NAME."""

import os
import re
from typing import Any

from buildpy.prepare.archs import MISSING
from buildpy.prepare.context import Context
from buildpy.prepare.packages import NotFound
from buildpy.toolchains import probe

NAMES = ("threads", "openmp", "python", "cuda::runtime", "cuda::driver", "hip::runtime")
_CUDA_HEADERS = ("runtime", "cudart", "cccl", "cub", "thrust", "nvtx3")
_CUDA_FROM_DRIVER = {"driver": "cuda", "cuda_driver": "cuda", "nvml": "nvidia-ml"}


class NoCompiler(NotFound):
    """Part of a toolchain is missing. That skips its users, as it does the sources that need it."""


def is_builtin(name: str) -> bool:
    return name in NAMES or bool(re.fullmatch(r"(cuda|hip)::[\w+-]+", name))


def find(context: Context, name: str) -> dict[str, Any]:
    """The external's public keys."""
    vendor, _, library = name.partition("::")
    if library:
        return _cuda(context, library) if vendor == "cuda" else _hip(context, library)
    if name == "threads":
        return {"host_flags": ("-pthread",), "libs": ("-pthread",)}
    if name == "python":
        import sysconfig

        folder = sysconfig.get_path("include")
        if not os.path.isfile(f"{folder}/Python.h"):
            raise NoCompiler(f"{folder}/Python.h does not exist; install Python's development headers")
        return {"system_include_dirs": (folder,)}
    cxx = context.compilers.host("cxx")
    works, _ = probe.run([cxx.path, "-fopenmp", "-x", "c++", "-include", "omp.h", "-M", os.devnull])
    if not works:
        raise NotFound(f"{cxx.path} has no omp.h; install its OpenMP library")
    return {"host_flags": ("-fopenmp",), "libs": ("-fopenmp",)}


def _cuda(context: Context, library: str) -> dict[str, Any]:
    tool = context.compilers.nvcc()
    if tool is None:
        raise NoCompiler("; ".join(MISSING["cuda"]))
    keys: dict[str, Any] = {"system_include_dirs": tool.include_dirs}
    if library in _CUDA_HEADERS:
        return keys  # the link adds the runtime, static or shared as the program asks
    if name := _CUDA_FROM_DRIVER.get(library):
        found = tool.library(name, stub=True)
        if not found:  # NVIDIA's wheels have no stubs
            _, told = probe.run([tool.host.path, f"-print-file-name=lib{name}.so.1"])
            found = os.path.normpath(told.strip()) if told.startswith("/") else None
    else:
        found = tool.library(library) or tool.library(library, static=True)
    if not found:
        raise NotFound(f"the toolkit at {tool.root} has no lib{name or library}")
    return {**keys, "libs": (found,)}


def _hip(context: Context, library: str) -> dict[str, Any]:
    tool = context.compilers.hip()
    if tool is None:
        raise NoCompiler("; ".join(MISSING["hip"]))
    found = None if library == "runtime" else tool.library(library)
    if library != "runtime" and not found and not os.path.isdir(f"{tool.root}/include/{library}"):
        raise NotFound(f"{tool.root} has neither lib{library} nor include/{library}")
    return {
        "system_include_dirs": (f"{tool.root}/include",),
        "defines": (("__HIP_PLATFORM_AMD__", "1"),),
        "libs": (found,) if found else (),
    }
