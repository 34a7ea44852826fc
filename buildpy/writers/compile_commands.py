"""Writes compile_commands.json, for clangd and other tools built on clang. GPU code is read as its host pass."""

import msgspec

from buildpy.actions.model import Actions, Paths
from buildpy.store import files
from buildpy.toolchains import nvcc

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


def compile_commands(actions: Actions, paths: Paths, cuda: nvcc.Nvcc | None) -> bytes:
    """Also writes the empty headers that the entries for CUDA rely on."""
    folder, stand_ins = paths.absolute("."), paths.state("editor")
    before: list[str] = []
    after: list[str] = []
    if cuda:
        before, after = nvcc.editor_setup(cuda)
        for name in _STAND_INS:
            files.write_if_changed(f"{paths.absolute(stand_ins)}/{name}", b"")
    programs = {
        language: next(word for word in reversed(actions.tools[language]) if not word.startswith("-"))
        for language in {step.flags.language for step in actions.compiles.values()}
    }
    entries, stand_in_flag = [], f"-idirafter{stand_ins}"
    for step in actions.compiles.values():
        flags = step.flags
        words = flags.editor_args
        if flags.language == "cuda":
            words = [*before, *words, *after, *["-fgpu-rdc"] * ("-rdc=true" in flags.args), stand_in_flag]
        elif flags.language == "hip":
            words = [*_HIP_HOST, *(flag for flag in words if not flag.startswith(_DEVICE_ONLY))]
        entries.append(_Entry(folder, step.source, step.output, [programs[flags.language], *words, "-c", step.source]))
    # msgspec knows only plain str, and arguments from recipes are a subclass that holds their place.
    return msgspec.json.encode(entries, enc_hook=str.__str__)
