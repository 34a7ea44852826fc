"""Writes nvcc's flags for archs, and reads those that a user wrote."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from buildpy.gpu.arch import Arch, Nvidia
from buildpy.toolchains.common_flags import asks_for_lto

PREPENDED = "NVCC_PREPEND_FLAGS"
APPENDED = "NVCC_APPEND_FLAGS"
LTO = ("-dlto", "--dlink-time-opt")
_THREADS = re.compile(r"(?:--threads[= ]|-t[= ]?)([0-9]{1,9})(?: |$)").match
_FORWARDS = re.compile(r"-X\w+|--\w+-options").fullmatch  # the next word is for another tool
_DEVICE_LEVEL = re.compile(
    r"(?:^| )(?:(?:-G|--device-debug)(?: |$)|-Ofc|--Ofast-compile"
    r"|(?:-Xptxas|--ptxas-options|-Xcicc)[= ]\S*?(?:-O|--opt-level))"
).search
# gcc takes the line markers in the code that nvcc generates for an extension, and has no flag to allow just those.
_PEDANTIC = ("-Wpedantic", "-pedantic", "-pedantic-errors", "-Werror=pedantic")
sets_code_level = re.compile(r"-O\w*|-g(gdb)?\d").fullmatch  # of the host compiler's optimizer or debug information
_HOST_COMPILER = re.compile(r"(?:^|\s)(?:-ccbin|--compiler-bindir)[=\s]+(\S+)")


@cache
def gencode(archs: tuple[Arch, ...], form: str = "sm") -> tuple[str, ...]:
    """The --generate-code flags.

    -arch=sm_90a is not used, as it adds plain 90 PTX, which rejects Hopper's instructions.
    """
    flags = []
    for arch in archs:
        assert isinstance(arch, Nvidia)
        if arch.real or form == "lto":  # a device link makes machine code for every arch, also for one of PTX alone
            flags.append(f"--generate-code=arch=compute_{arch.code},code={form}_{arch.code}")
        if arch.ptx:
            flags.append(f"--generate-code=arch=compute_{arch.code},code=compute_{arch.code}")
    return tuple(flags)


def fit_for_host(flag: str) -> bool:
    """Whether nvcc's host compiler can take a flag.

    With -flto, the labels of different objects' device code would clash.
    """
    return flag not in _PEDANTIC and not asks_for_lto(flag)


def with_joined_macros(flags: Sequence[str]) -> list[str]:
    """-UNAME for -U NAME, and likewise for -D."""
    return re.sub(r"(?<=\0-[DU])\0", "", "\0".join(["", *flags])).split("\0")[1:]


def sets_level(flags: Sequence[str]) -> bool:
    """Whether the flags hold an -O for nvcc itself. One after -Xptxas or the like is for that tool."""
    return any(
        flag.startswith("-O") and not flag.startswith("-Ofc") and not _FORWARDS(before)
        for before, flag in pairwise(["", *flags])
    )


def sets_device_level(flags: Sequence[str]) -> bool:
    """Whether the flags set how device code is optimized. nvcc warns of -Ofc beside such a flag, or refuses it."""
    return bool(_DEVICE_LEVEL(" ".join(flags)))


def asked_threads(flags: Sequence[str]) -> int | None:
    """The threads that a user's own flags give nvcc. 0 stands for one on each core."""
    asked = None
    for index, flag in enumerate(flags):
        found = _THREADS(" ".join(flags[index : index + 2])) if flag.startswith(("-t", "--t")) else None
        if found and not (index and _FORWARDS(flags[index - 1])):
            asked = int(found[1])
    return asked


def asked_runtime(flags: Sequence[str]) -> str:
    """The value of the last -cudart."""
    return str(["static", *re.findall(r"\0--?cudart[=\0]([^\0]+)", "\0".join(["", *flags]))][-1])


def split_host_compiler(text: str) -> tuple[str, str]:
    """The last host compiler that the text of NVCC_PREPEND_FLAGS names, and the rest of that text."""
    return "".join(_HOST_COMPILER.findall(text)[-1:]), _HOST_COMPILER.sub("", text).strip()
