"""The externals that need no declaration: threads, openmp, python and the parts of each GPU toolkit."""

import re
from typing import Any

from buildpy.errors import NotFound
from buildpy.externals import bindings
from buildpy.settings.compilers import Compilers
from buildpy.staleness import tracked
from buildpy.toolchains.languages import GPU_LANGUAGES

NAMES = ("threads", "openmp", "python", "cuda::runtime", "cuda::driver", "hip::runtime")


class NoCompiler(NotFound):
    """Part of a toolchain is missing. That skips its users, as it does the sources that need it."""


def is_builtin(name: str) -> bool:
    return name in NAMES or name in bindings.NAMES or bool(toolkit_of(name))


def keys_of(name: str) -> dict[str, Any]:
    """The target keys of a built-in external. torch's extensions must use the same shared GPU runtime as torch."""
    return {"cuda_runtime": "shared"} if name in bindings.TORCH_GPU.values() else {}


def toolkit_of(name: str) -> str:
    """For a name of the form LANGUAGE::PART, the language; for any other, nothing."""
    language, _, part = name.partition("::")
    return language if language in GPU_LANGUAGES and re.fullmatch(r"[\w+-]+", part) else ""


def may_hold_device_code(name: str) -> bool:
    """Whether linking an external of this name may add device code to a binary."""
    return name not in NAMES


def find(name: str, compilers: Compilers) -> dict[str, Any]:
    """The external's public keys."""
    if language := toolkit_of(name):
        tool = compilers.gpu(language)
        if tool is None:
            raise NoCompiler(f"{GPU_LANGUAGES[language].missing}; {GPU_LANGUAGES[language].install_hint}")
        library = tool.builtin(name.partition("::")[2])
        return {"system_include_dirs": library.include_dirs, "defines": library.defines, "libs": library.libs}
    if name == "python":
        import sysconfig

        if compilers.machine().is_cross:
            raise NoCompiler("the Python that runs buildpy is not that of a cross build's target")
        folder = sysconfig.get_path("include")
        if not tracked.is_file(f"{folder}/Python.h"):
            raise NoCompiler(f"{folder}/Python.h does not exist; install Python's development headers")
        return {"system_include_dirs": (folder,)}
    flag = "-pthread" if name == "threads" else compilers.cxx().openmp_flag()
    return {"host_flags": (flag,), "libs": (flag,)}
