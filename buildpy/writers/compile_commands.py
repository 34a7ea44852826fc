"""Writes compile_commands.json, for clangd and other tools built on clang. GPU code is read as its host pass."""

import msgspec

from buildpy.actions.model import Actions, Flags, Paths
from buildpy.store import files

# Clang includes these in every CUDA file. CUDA 13 dropped one, and a toolkit may be installed without cuRAND.
_STAND_INS = ("texture_fetch_functions.h", "curand_mtgp32_kernel.h")
_DEVICE_ONLY = ("--offload-arch=", "--cuda-device-only", "-mcode-object-version=", "--rocm-device-lib-path=")
# Older HIP headers use the wavefront's size on the host, where newer versions of clang leave it undefined.
_HIP_HOST = ("--cuda-host-only", "-nogpulib", "-Wno-macro-redefined", "-D__AMDGCN_WAVEFRONT_SIZE=64")


class _Entry(msgspec.Struct, gc=False):
    directory: str
    file: str
    output: str
    arguments: list[str]


def compile_commands(actions: Actions, paths: Paths) -> bytes:
    """Also writes the empty headers that the entries for CUDA rely on."""
    folder, stand_ins = paths.absolute("."), paths.state("editor")
    if "cuda" in actions.tools:
        for name in _STAND_INS:
            files.write_if_changed(f"{paths.absolute(stand_ins)}/{name}", b"")
    programs = {
        language: next(word for word in reversed(actions.tools[language]) if not word.startswith("-"))
        for language in {step.flags.language for step in actions.compiles.values()}
    }
    entries = []
    for step in actions.compiles.values():
        arguments = [programs[step.flags.language], *_for_clang(step.flags, stand_ins), "-c", step.source]
        entries.append(_Entry(folder, step.source, step.output, arguments))
    # msgspec knows only plain str, and arguments from recipes are a subclass that holds their place.
    return msgspec.json.encode(entries, enc_hook=str.__str__)


def _for_clang(flags: Flags, stand_ins: str) -> list[str]:
    if flags.language == "cuda":
        return [*flags.editor_args, *["-fgpu-rdc"] * ("-rdc=true" in flags.args), f"-idirafter{stand_ins}"]
    if flags.language == "hip":
        return [*_HIP_HOST, *(flag for flag in flags.editor_args if not flag.startswith(_DEVICE_ONLY))]
    return flags.editor_args
