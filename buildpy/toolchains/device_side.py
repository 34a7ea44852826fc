"""Compiles only the device side of a source, for one arch, with the rest of its real command."""

import re
from collections.abc import Sequence

from buildpy.builddir import files
from buildpy.gpu.arch import Arch, Nvidia
from buildpy.graph.actions import Flags
from buildpy.toolchains.cuda.nvcc import Nvcc
from buildpy.toolchains.direct import Direct

_NAMES_AN_ARCH = re.compile(r"--generate-code=|--offload-arch=|--(no-)?cuda-include-ptx=").match
_LIST = "__CUDA_ARCH_LIST__"
_SPILLS = re.compile(r"properties for (\S+)\n[^\n]*?(\d+) bytes spill stores, (\d+) bytes spill loads")


def is_left_to_the_link(flags: Flags) -> bool:
    """Whether an object holds no machine code, as only its device link makes that."""
    return flags.rdc and (not isinstance(flags.archs[0], Nvidia) or any("code=lto_" in each for each in flags.args))


def compile_for(
    compiler: Direct, source: str, archs: Sequence[Arch], arch: Arch, work: str, *, as_ptx: bool, with_lines: bool
) -> tuple[bytes, dict[str, tuple[int, int]]]:
    """The code; and by function, the bytes that ptxas says it spills and refills. `archs` are those of the object."""
    program, *flags = (word for word in compiler.command if not _NAMES_AN_ARCH(word))
    if issubclass(compiler.tool, Nvcc):
        assert isinstance(arch, Nvidia)
        # CUB chooses its kernels by the list of archs, and Thrust names its namespace after it.
        listed = ",".join(f"{each}0" for each in sorted({it.number for it in archs if isinstance(it, Nvidia)}))
        files.write(header := f"{work}/archs.h", f"#undef {_LIST}\n#define {_LIST} {listed}\n".encode())
        code = f"{'compute' if as_ptx else 'sm'}_{arch.code}"
        flags = ["-include", header, *flags, f"--generate-code=arch=compute_{arch.code},code={code}"]
        flags += ["-ptx"] if as_ptx else ["-cubin", "-Xptxas=-v"]
        flags += ["-lineinfo"] if with_lines and {"-G", "--device-debug"}.isdisjoint(flags) else []
    else:
        if isinstance(arch, Nvidia):
            flags += [f"--offload-arch=sm_{arch.code}", "-Xcuda-ptxas", "-v"]
        else:  # with rdc there would be no machine code
            flags += [f"--offload-arch={arch}", "-fno-gpu-rdc"]
        flags += ["--cuda-device-only", "-S" if as_ptx else "-c", "-Wno-unused-command-line-argument"]
        flags += ["-gline-tables-only"] if with_lines and "-g" not in flags else []
    said = "".join(compiler.run([program, *flags, source, "-o", output := f"{work}/code"]))
    return files.read(output), {name: (int(stores), int(loads)) for name, stores, loads in _SPILLS.findall(said)}
