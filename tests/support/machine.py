"""What this machine has. A test that needs something missing is skipped for a user, and fails in CI."""

import importlib.util
import os
import shutil
import sys
from functools import cache, partial
from glob import glob

import pytest

from buildpy.system import gpus
from buildpy.toolchains.base import Search
from buildpy.toolchains.cuda.nvcc import Nvcc
from buildpy.toolchains.hip.compiler import Hip


def _first(paths):
    return next((path for path in paths if path and shutil.which(path)), None)


def _package(name):
    return next((path for path in (os.path.join(entry, name) for entry in sys.path) if os.path.isdir(path)), None)


def _existing(*patterns):
    return next((path for pattern in patterns if pattern for path in sorted(glob(pattern))), None)


_SPECIAL = {
    "nvcc": lambda: _first(Nvcc.candidates(Search(os.environ))),
    "hipcc": lambda: _first(Hip.candidates(Search(os.environ))),
    "cuobjdump": lambda: _first(["cuobjdump", f"{_package('nvidia')}/cu13/bin/cuobjdump"]),
    "nvdisasm": lambda: _first(["nvdisasm", f"{_package('nvidia')}/cu13/bin/nvdisasm"]),
    "wheel nvcc": lambda: _first([f"{_package('nvidia')}/cu13/bin/nvcc"]),
    "nvcc 12": lambda: _first([os.environ.get("BUILDPY_TEST_NVCC12")]),
    "device libs": lambda: _existing(os.environ.get("BUILDPY_TEST_DEVICE_LIBS")),
    "arm cuda": lambda: _existing(os.environ.get("BUILDPY_TEST_ARM_CUDA")),
    "libomp": lambda: _existing("/usr/lib/llvm-15/lib/libomp.so", "/opt/rocm/llvm/lib/libomp.so"),
    "gpu": lambda: any(gpu.variable.startswith("CUDA") for gpu in gpus.visible()) and "gpu",
    "system ninja": lambda: _first(["/usr/bin/ninja"]),
    "googletest sources": lambda: _existing("/usr/src/googletest"),
    "gtest": lambda: _existing("/usr/include/gtest"),
    "benchmark": lambda: _existing("/usr/include/benchmark"),
    "tbb": lambda: _existing("/usr/include/tbb"),
    "rocprim": lambda: _existing("/usr/include/rocprim", "/opt/rocm/include/rocprim"),
    "nvbench": lambda: _package("cuda/bench"),
    "cutlass": lambda: _package("cutlass_library"),
    **{name: partial(_package, name) for name in ("torch", "pybind11", "nanobind")},
    "package index": lambda: os.environ.get("CI"),  # elsewhere the tests stay offline
    "build": lambda: importlib.util.find_spec("build") and "build",
}


@cache
def find(name):
    return _SPECIAL[name]() if name in _SPECIAL else shutil.which(name)


def need(name):
    """The path of a program or library, by a name above or by the program's own."""
    if not find(name):
        (pytest.fail if os.environ.get("CI") and name != "gpu" else pytest.skip)(f"needs {name}")
    return find(name)
