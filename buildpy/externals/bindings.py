"""The built-in externals torch, pybind11 and nanobind. They are found in Python's packages, and never imported."""

import os
import sys
from importlib.util import find_spec
from typing import Any

from buildpy.errors import NotFound
from buildpy.externals import torch
from buildpy.recipe.diagnostics import Diagnostics
from buildpy.recipe.listing import Listing
from buildpy.settings.compilers import Compilers
from buildpy.staleness import tracked
from buildpy.toolchains.languages import GPU_LANGUAGES

TORCH, PYBIND11, NANOBIND = "torch", "pybind11", "nanobind"
# The planner adds these parts of torch to the targets that need them.
TORCH_PYTHON = f"{TORCH}::python"
TORCH_GPU = {language: f"{TORCH}::{language}" for language in GPU_LANGUAGES}
_VERSION_FILES = {
    TORCH: "version.py",
    PYBIND11: "include/pybind11/detail/common.h",
    NANOBIND: "include/nanobind/nanobind.h",
}
NAMES = (*_VERSION_FILES, TORCH_PYTHON, *TORCH_GPU.values())


def installed_torch(listing: Listing) -> torch.Torch | None:
    folder = _folder(TORCH, listing)
    return _torch(folder) if folder else None


def _torch(python_folder: str) -> torch.Torch:
    """An editable torch keeps its Python files in its checkout, and what it has built in site-packages."""
    spec = find_spec(TORCH)
    others = [*((spec and spec.submodule_search_locations) or ()), *(f"{entry}/{TORCH}" for entry in sys.path if entry)]
    built = (each for each in (python_folder, *others) if tracked.exists(f"{each}/lib/libtorch_cpu.so"))
    return torch.read(next(built, python_folder), python_folder)


def find(name: str, compilers: Compilers, listing: Listing, diagnostics: Diagnostics) -> tuple[str, dict[str, Any]]:
    """The package's folder, and the external's public keys."""
    package, _, part = name.partition("::")
    folder = _folder(package, listing)
    if not folder:
        raise NotFound(f"not installed for {sys.executable}; a build by pip sees only what [build-system] requires")
    if name == TORCH_PYTHON:
        return folder, {"libs": (_torch(folder).library("torch_python"),)}
    if part:
        installed, tool = _torch(folder), compilers.need_gpu(part)
        if risk := installed.mismatch(tool):
            diagnostics.warn(risk.cause, None, risk.hint)
        return folder, installed.gpu_keys(tool) | {"deps": (f"{part}::runtime",)}
    if name == TORCH:
        keys = _torch(folder).host_keys()
    else:
        inside = ("include", "ext/robin_map/include") if name == NANOBIND else ("include",)
        keys = {"system_include_dirs": tuple(f"{folder}/{each}" for each in inside), "std": ("c++17",)}
    return folder, keys | {"deps": ("python",)}


def _folder(package: str, listing: Listing) -> str:
    spec = find_spec(package)
    if spec and spec.origin:
        folder = os.path.dirname(os.path.abspath(spec.origin))
        for place in (folder, *(spec.submodule_search_locations or ())):
            if tracked.is_file(f"{place}/{_VERSION_FILES[package]}"):
                listing.watch(f"{place}/{_VERSION_FILES[package]}")
                return folder if package == TORCH else place
    import sysconfig

    for entry in filter(None, sys.path):
        tracked.exists(f"{entry}/{package}/{_VERSION_FILES[package]}")
    tracked.names_in(sysconfig.get_path("platlib"))  # an editable install only adds a file there
    return ""
